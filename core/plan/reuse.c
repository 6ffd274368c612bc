#include <string.h>

#include "core/plan/schedule.h"
#include "ops/registry.h"

tw_buffer *tw_buffer_home(tw_buffer *buffer)
{
    while (buffer->home)
        buffer = buffer->home;
    return buffer;
}

/* Writes into variables are left out, so that a variable's last use is that of its old value. */
static void find_lifetimes(tw_schedule *schedule)
{
    for (size_t i = 0; i < schedule->buffers.count; i++) {
        tw_buffer *buffer = schedule->buffers.items[i];
        buffer->first_use = buffer->kind == TW_BUFFER_TEMPORARY ? SIZE_MAX : 0;
        buffer->use_before_last = buffer->last_use = 0;
    }
    for (size_t time = 1; time <= schedule->launches.count; time++) {
        const tw_launch *launch = &schedule->launches.items[time - 1];
        for (size_t i = 0; i < launch->operand_count; i++) {
            tw_buffer *buffer = tw_buffer_home(launch->places[i].buffer);
            if (buffer->kind == TW_BUFFER_VARIABLE && i >= launch->input_count)
                continue;
            if (buffer->first_use > time)
                buffer->first_use = time;
            if (buffer->last_use < time)
                buffer->use_before_last = buffer->last_use;
            buffer->last_use = time;
        }
    }
    for (size_t i = 0; i < schedule->fetch_count; i++)
        tw_buffer_home(schedule->fetches[i].place.buffer)->last_use = schedule->launches.count + 1;
}

static bool is_copy(const tw_launch *launch)
{
    return launch->node && launch->node->op == &tw_op_copy;
}

/* Whether two operands would address the same bytes if they were in one buffer. */
static bool coincide(const tw_launch *launch, size_t first, size_t second)
{
    const tw_layout *a = &launch->layouts[first];
    const tw_layout *b = &launch->layouts[second];
    return launch->places[first].offset == launch->places[second].offset &&
           tw_dtype_size(a->dtype) == tw_dtype_size(b->dtype) &&
           memcmp(a->dims, b->dims, sizeof a->dims) == 0 &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

/* Whether the launch stays right if one output lies in a buffer that it may also read. */
static bool may_share(const tw_launch *launch, size_t output, const tw_buffer *buffer)
{
    const tw_node *node = launch->node;
    for (size_t i = 0; i < launch->operand_count; i++) {
        if (i == output || tw_buffer_home(launch->places[i].buffer) != buffer)
            continue;
        if (i >= launch->input_count || !coincide(launch, i, output))
            return false;
        if (is_copy(launch))
            continue;
        if (!node || !node->op->may_overwrite ||
            !node->op->may_overwrite(node, i, output - launch->input_count))
            return false;
    }
    return true;
}

/* Makes the launch that computes a variable's new value write it there, if the old one is done
 * with by then. Variables change only in the update segment. */
static void write_through(const tw_schedule *schedule, const tw_launch *assignment)
{
    tw_buffer *value = assignment->places[0].buffer;
    tw_buffer *variable = assignment->places[1].buffer;
    if (value->kind != TW_BUFFER_TEMPORARY || value->home || value->bytes != variable->bytes ||
        !coincide(assignment, 0, 1) || variable->last_use > value->first_use)
        return;

    const tw_launch *producer = &schedule->launches.items[value->first_use - 1];
    if (producer->site.segment != TW_UPDATE)
        return;
    for (size_t i = producer->input_count; i < producer->operand_count; i++)
        if (producer->places[i].buffer == value && may_share(producer, i, variable))
            value->home = variable;
}

/* Whether nothing uses the buffer after the launch at this time, but for a collective's wait. */
static bool dies_with(const tw_schedule *schedule, size_t time, const tw_buffer *home)
{
    const tw_launch *launches = schedule->launches.items;
    if (home->last_use == time)
        return true;
    if (home->use_before_last != time || home->last_use > schedule->launches.count)
        return false;
    const tw_launch *last = &launches[home->last_use - 1];
    return last->is_wait && last->node == launches[time - 1].node;
}

static void replace_input(const tw_schedule *schedule, size_t time, size_t output)
{
    const tw_launch *launch = &schedule->launches.items[time - 1];
    tw_buffer *fresh = launch->places[output].buffer;
    if (fresh->kind != TW_BUFFER_TEMPORARY || fresh->home || fresh->first_use != time)
        return;

    for (size_t i = 0; i < launch->input_count; i++) {
        tw_buffer *dying = tw_buffer_home(launch->places[i].buffer);
        bool in_arena = dying->kind == TW_BUFFER_TEMPORARY || dying->kind == TW_BUFFER_INPUT;
        if (in_arena && dying->bytes == fresh->bytes && dies_with(schedule, time, dying) &&
            may_share(launch, output, dying)) {
            fresh->home = dying;
            dying->use_before_last = fresh->use_before_last;
            dying->last_use = fresh->last_use;
            return;
        }
    }
}

static bool copies_onto_itself(const tw_launch *launch)
{
    return is_copy(launch) && coincide(launch, 0, 1) &&
           tw_buffer_home(launch->places[0].buffer) == tw_buffer_home(launch->places[1].buffer);
}

void tw_schedule_reuse(tw_schedule *schedule)
{
    find_lifetimes(schedule);
    tw_launch *launches = schedule->launches.items;
    size_t count = schedule->launches.count;

    for (size_t i = 0; i < count; i++)
        if (is_copy(&launches[i]) && launches[i].places[1].buffer->kind == TW_BUFFER_VARIABLE)
            write_through(schedule, &launches[i]);
    for (size_t i = 0; i < count; i++)
        for (size_t output = launches[i].input_count; output < launches[i].operand_count; output++)
            replace_input(schedule, i + 1, output);

    schedule->launches.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!copies_onto_itself(&launches[i]))
            launches[schedule->launches.count++] = launches[i];
    find_lifetimes(schedule);
}

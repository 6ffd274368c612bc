#include "core/train/memory.h"

#include <inttypes.h>

#include "core/base/size.h"

/* ---- The steps to come ---- */

static tw_status expect_request(tw_trainer *trainer, const tw_step_request *request,
                                tw_planned_step **out_step)
{
    TW_TRY(tw_trainer_plan_request(trainer, request, out_step));
    (*out_step)->is_expected = true;
    return NULL;
}

tw_status tw_memory_expect(tw_trainer *trainer, tw_planned_step *step)
{
    step->is_expected = true;
    tw_step_request request = trainer->request;
    if (request.kind != TW_STEP_COUNT && request.kind != TW_STEP_ACCUMULATE)
        return NULL;
    request.kind = request.kind == TW_STEP_COUNT ? TW_STEP_ACCUMULATE : TW_STEP_COUNT;
    tw_planned_step *other;
    TW_TRY(expect_request(trainer, &request, &other));

    request.reached = request.kind == TW_STEP_ACCUMULATE ? other->reached : step->reached;
    request.kind = TW_STEP_UPDATE;
    request.has_loss = false;
    request.tensor_count = 0;
    return expect_request(trainer, &request, &other);
}

/* ---- The need ---- */

static void add_bytes(int64_t *sum, size_t bytes)
{
    if (__builtin_add_overflow(*sum, bytes, sum))
        *sum = INT64_MAX;
}

/* A variable has a device once some plan uses it. */
static void add_variable(int64_t *sum, const tw_variable *variable, const tw_target *target)
{
    if (variable->target == target)
        add_bytes(sum, tw_variable_bytes(variable));
}

static int64_t variable_bytes(const tw_weights *weights, const tw_target *target)
{
    int64_t sum = 0;
    for (size_t i = 0; i < weights->count; i++) {
        const tw_weight *weight = &weights->items[i];
        add_variable(&sum, &weight->variable, target);
        add_variable(&sum, &weight->pending, target);
        for (size_t state = 0; state < TW_COUNT_OF(weight->states); state++)
            add_variable(&sum, &weight->states[state], target);
    }
    return sum;
}

static int64_t constant_bytes(const tw_step_cache *cache, size_t device)
{
    int64_t sum = 0;
    for (size_t i = 0; i < cache->count; i++) {
        const tw_plan_memory *memory = &cache->steps[i]->plan->memory[device];
        if (memory->constants || cache->steps[i]->is_expected)
            add_bytes(&sum, memory->constant_bytes);
    }
    return sum;
}

static int64_t arena_bytes(const tw_step_cache *cache, const tw_target *target, size_t device)
{
    int64_t sum = 0;
    for (tw_arena_slot slot = TW_ARENA_SHARED; slot < TW_ARENA_SLOT_COUNT; slot++) {
        size_t largest = target->arenas[slot].memory ? target->arenas[slot].bytes : 0;
        for (size_t i = 0; i < cache->count; i++) {
            const tw_planned_step *step = cache->steps[i];
            size_t bytes = step->plan->memory[device].arena_bytes;
            if (step->is_expected && step->plan->slot == slot && bytes > largest)
                largest = bytes;
        }
        add_bytes(&sum, largest);
    }
    return sum;
}

tw_memory_need tw_memory_need_on(const tw_trainer *trainer, size_t device)
{
    const tw_target *target = trainer->devices.targets.items[device];
    tw_memory_need need = {
        .variables = variable_bytes(&trainer->state.weights, target),
        .constants = constant_bytes(&trainer->steps, device),
        .arenas = arena_bytes(&trainer->steps, target, device),
    };
    need.total = need.variables;
    add_bytes(&need.total, (size_t)need.constants);
    add_bytes(&need.total, (size_t)need.arenas);
    return need;
}

/* ---- The limit ---- */

static const char *way_out(const tw_trainer *trainer, tw_memory_need need, int64_t limit)
{
    tw_step_kind kind = trainer->request.kind;
    if ((kind == TW_STEP_EVALUATE || kind == TW_STEP_RUN) && need.variables >= limit)
        return "use a smaller model";
    if (kind == TW_STEP_EVALUATE)
        return "use smaller batches (eval-batch-size)";
    if (kind == TW_STEP_RUN)
        return "use smaller batches (run-batch-size)";
    if (need.variables >= limit)
        return "freeze some weights, or choose an optimizer with less state, such as sgd";
    if (trainer->settings->recompute)
        return "lower batch-size and any eval-batch-size, and raise gradient-accumulation-steps";
    return "set recompute, or lower batch-size and any eval-batch-size, and raise "
           "gradient-accumulation-steps";
}

static tw_status check_device(const tw_trainer *trainer, size_t device, int64_t limit)
{
    tw_memory_need need = tw_memory_need_on(trainer, device);
    if (need.total <= limit)
        return NULL;
    return tw_fail(TW_OUT_OF_MEMORY,
                   "device %s would need %s (%" PRId64 " bytes: variables %s, constants %s, arena "
                   "%s), but memory-limit is %s (%" PRId64 " bytes); raise it, or %s",
                   trainer->devices.targets.items[device]->name, tw_size_format(need.total).text,
                   need.total, tw_size_format(need.variables).text,
                   tw_size_format(need.constants).text, tw_size_format(need.arenas).text,
                   tw_size_format(limit).text, limit, way_out(trainer, need, limit));
}

tw_status tw_memory_check_limit(tw_trainer *trainer, tw_planned_step *step)
{
    if (!trainer->settings->memory_limit)
        return NULL;
    int64_t limit;
    TW_TRY(tw_size_parse(trainer->settings->memory_limit, &limit));
    tw_status status = tw_memory_expect(trainer, step);
    for (size_t device = 0; !status && device < trainer->devices.targets.count; device++)
        status = check_device(trainer, device, limit);
    for (size_t i = 0; status && i < trainer->steps.count; i++)
        trainer->steps.steps[i]->is_expected = false;
    return status;
}

/* Where variables live. Each device is tried as a family's home, with as much of the update there
 * as it takes, and the bytes that would then cross in a step are counted. */
#include <math.h>
#include <string.h>

#include "core/graph/fold.h"
#include "core/partition/partition.h"
#include "core/partition/survey.h"

typedef struct chooser {
    const tw_survey *survey;
    size_t device_count;
    /* A row for each value id, with an entry for each device. Updates do not count. */
    bool *is_read;
    bool *is_read_in_trial; /* one such row, in which they do */
    int *trial_devices;     /* by node id; they differ from the sites only within updates */
} chooser;

static tw_variable *leader_of(const tw_family *family)
{
    return tw_variable_leader(family->members.items[0]->variable);
}

static bool *readers_of(const chooser *choice, const tw_value *value)
{
    return &choice->is_read[tw_value_behind_views(value)->id * choice->device_count];
}

static void note_readers(const chooser *choice)
{
    const tw_graph *graph = choice->survey->state->graph;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        choice->trial_devices[id] = node->site.device;
        if (choice->survey->served[id] || !tw_node_draws_inputs(node))
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            readers_of(choice, node->inputs[i])[node->site.device] = true;
    }
}

static void try_home(const chooser *choice, const tw_family *family, int home)
{
    const tw_partitioner *state = choice->survey->state;
    for (size_t i = 0; i < family->update.count; i++) {
        const tw_node *node = family->update.items[i];
        tw_message refusal;
        bool follows = node->site.device != home && tw_may_attract_work(state, home) &&
                       tw_offer(state, home, node, &refusal);
        choice->trial_devices[node->id] = follows ? home : node->site.device;
    }
}

/* What it takes to have a computed value on a device. Leaves are counted apart. */
static double bytes_to_bring(const chooser *choice, const tw_value *value, int device)
{
    const tw_value *base = tw_value_behind_views(value);
    if (base->kind != TW_VALUE_COMPUTED || choice->trial_devices[base->producer->id] == device ||
        readers_of(choice, base)[device])
        return 0;
    return tw_value_bytes(base);
}

static double bytes_to_read(const chooser *choice, const tw_family *family, const tw_value *member,
                            int home)
{
    bool *is_read = choice->is_read_in_trial;
    memcpy(is_read, readers_of(choice, member), choice->device_count * sizeof *is_read);
    for (size_t i = 0; i < family->update.count; i++) {
        const tw_node *node = family->update.items[i];
        for (size_t j = 0; j < node->input_count; j++)
            if (tw_value_behind_views(node->inputs[j]) == member)
                is_read[choice->trial_devices[node->id]] = true;
    }

    double bytes = 0;
    for (int device = 0; (size_t)device < choice->device_count; device++)
        if (device != home && is_read[device])
            bytes += tw_value_bytes(member);
    return bytes;
}

/* Scalars such as the gate are left out, since all updates on a device share one copy. */
static double bytes_copied(const chooser *choice, const tw_family *family, int home)
{
    try_home(choice, family, home);
    double bytes = 0;
    for (size_t i = 0; i < family->members.count; i++) {
        const tw_value *member = family->members.items[i];
        bytes += bytes_to_read(choice, family, member, home);
        if (member->assigned)
            bytes += bytes_to_bring(choice, member->assigned, home);
    }
    for (size_t i = 0; i < family->update.count; i++) {
        const tw_node *node = family->update.items[i];
        for (size_t j = 0; j < node->input_count; j++)
            if (node->inputs[j]->shape.rank > 0)
                bytes += bytes_to_bring(choice, node->inputs[j], choice->trial_devices[node->id]);
    }
    return bytes;
}

/* A tie goes to the earlier device. */
static int best_home(const chooser *choice, const tw_family *family)
{
    const tw_variable *leader = leader_of(family);
    int best = 0;
    double fewest = INFINITY;
    for (int home = 0; (size_t)home < choice->device_count && fewest > 0; home++) {
        double bytes =
            tw_variable_fits(leader, home) ? bytes_copied(choice, family, home) : INFINITY;
        if (bytes < fewest) {
            fewest = bytes;
            best = home;
        }
    }
    return best;
}

static void settle(const chooser *choice, const tw_family *family)
{
    const tw_variable *leader = leader_of(family);
    int home = leader->target ? leader->device : best_home(choice, family);
    for (size_t i = 0; i < family->members.count; i++)
        tw_variable_place(family->members.items[i]->variable, choice->survey->state->devices, home);

    try_home(choice, family, home);
    for (size_t i = 0; i < family->update.count; i++) {
        tw_node *node = family->update.items[i];
        if (choice->trial_devices[node->id] != node->site.device) {
            node->site.device = home;
            node->site.reason = "follows its parameter";
        }
    }
}

void tw_choose_homes(const tw_survey *survey)
{
    const tw_partitioner *state = survey->state;
    const tw_graph *graph = state->graph;
    size_t device_count = state->devices->targets.count;
    chooser choice = {
        .survey = survey,
        .device_count = device_count,
        .is_read = tw_partitioner_allocate(state, graph->values.count, device_count * sizeof(bool)),
        .is_read_in_trial = tw_partitioner_allocate(state, device_count, sizeof(bool)),
        .trial_devices = tw_partitioner_allocate(state, graph->nodes.count, sizeof(int)),
    };
    if (tw_graph_failed(graph))
        return;

    note_readers(&choice);
    for (size_t i = 0; i < survey->families.count && !tw_graph_failed(graph); i++)
        settle(&choice, survey->families.items[i]);
}

/* ---- For graphs that lack the update ---- */

static bool takes_update(const tw_partitioner *state, int device, const tw_family *family)
{
    for (size_t i = 0; i < family->update.count; i++) {
        tw_message refusal;
        if (!tw_offer(state, device, family->update.items[i], &refusal))
            return false;
    }
    return true;
}

/* An update that no device takes whole has to be shared out, wherever its variable is. */
static void mark_unfit_devices(const tw_partitioner *state, const tw_family *family)
{
    int count = (int)state->devices->targets.count;
    int first_taker = 0;
    while (first_taker < count && !takes_update(state, first_taker, family))
        first_taker++;
    for (int device = 0; first_taker < count && device < count; device++) {
        bool fits = device == first_taker ||
                    (tw_may_attract_work(state, device) && takes_update(state, device, family));
        if (!fits && !tw_graph_failed(state->graph))
            tw_variable_mark_unfit(leader_of(family), device);
    }
}

tw_status tw_find_unfit_devices(tw_graph *updates, const tw_devices *devices)
{
    tw_arena arena = {.context = updates->arena.context};
    tw_partitioner state = {devices, updates, .arena = &arena};
    tw_survey survey;
    if (tw_survey_take(&state, &survey))
        for (size_t i = 0; i < survey.families.count; i++)
            if (survey.families.items[i]->update.count > 0)
                mark_unfit_devices(&state, survey.families.items[i]);
    tw_arena_release(&arena);
    return tw_graph_take_status(updates);
}

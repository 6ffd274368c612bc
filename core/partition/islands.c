/* An island is a set of nodes on one device that the tensors which they share connect. A tensor is
 * copied once for each device that touches it, beyond the first. So counting its touches on each
 * device tells what moving an island would save, from that island's own nodes alone.
 *
 * Updates are left out, since they will follow their variables. A family counts as one tensor,
 * which its readers and the makers of its gradient touch. */
#include "core/graph/fold.h"
#include "core/partition/survey.h"
#include "core/partition/work.h"

/* Providers give no figures for speed, only the user's order does. So the preferred device is taken
 * to need no time at all, and times are counted in operations of the other one, which is pictured
 * as a processor of 100 GFLOP/s. */
static const double OPERAND_BYTE_TIME = 2; /* caches and memory that give 50 GB/s */
static const double COPIED_BYTE_TIME = 8;  /* a bus that carries 12.5 GB/s */
static const double COPY_TIME = 1e6;       /* 10 microseconds to wait for a device and start */
/* A device that the user chose should not idle on so rough an estimate. So its largest island
 * moves only if that saves this much besides: 10 milliseconds. */
static const double IDLING_TIME = 1e9;

static double copy_time_of(const tw_value *value)
{
    return COPY_TIME + COPIED_BYTE_TIME * tw_value_bytes(value);
}

typedef struct tensor {
    double copy_time;
    size_t *touches;       /* for each device */
    size_t island_touches; /* by the island that is being weighed */
    struct tensor *next;   /* among those that this island touches */
    struct member *anchor; /* a node that touches it on the device whose islands are being found */
    bool is_from_host;     /* every device gets its own copy, so it connects nothing */
} tensor;

/* A node that may move. */
typedef struct member {
    tw_node *node;
    TW_VECTOR(tensor *) touched;
    struct member *parent; /* in the union-find forest; NULL for the island's root */
    struct member *next;   /* in the list of the island's members, which its root starts */
} member;

typedef struct island_finder {
    const tw_survey *survey;
    member *members;  /* by node id; without a node for views and updates */
    tensor **tensors; /* by value id, made on first use */
} island_finder;

/* ---- Who touches what ---- */

static tensor *create_tensor(const island_finder *finder, const tw_value *base)
{
    const tw_partitioner *state = finder->survey->state;
    tensor *made = tw_partitioner_allocate(state, 1, sizeof *made);
    size_t *touches = tw_partitioner_allocate(state, state->devices->targets.count, sizeof(size_t));
    if (!made || !touches)
        return NULL;
    *made = (tensor){
        .copy_time = copy_time_of(base),
        .touches = touches,
        .is_from_host = base->kind == TW_VALUE_INPUT,
    };
    if (base->variable && tw_variable_leader(base->variable)->target)
        touches[tw_variable_leader(base->variable)->device]++;
    return made;
}

/* Constants are free, since they are copied once and not in each step. */
static void touch(const island_finder *finder, member *toucher, const tw_value *value)
{
    const tw_survey *survey = finder->survey;
    const tw_value *base = tw_value_behind_views(value);
    if (base->kind == TW_VALUE_CONSTANT)
        return;
    if (survey->family_of[base->id])
        base = survey->family_of[base->id]->members.items[0];

    tensor **touched = &finder->tensors[base->id];
    if (!*touched)
        *touched = create_tensor(finder, base);
    if (*touched && TW_APPEND(survey->state->arena, &toucher->touched, *touched))
        (*touched)->touches[toucher->node->site.device]++;
    else
        tw_graph_fail_with(survey->state->graph, tw_out_of_memory());
}

static void add_member(const island_finder *finder, tw_node *node)
{
    member *added = &finder->members[node->id];
    added->node = node;
    for (size_t i = 0; i < node->output_count; i++)
        touch(finder, added, node->outputs[i]);
    for (size_t i = 0; tw_node_draws_inputs(node) && i < node->input_count; i++)
        touch(finder, added, node->inputs[i]);
}

/* A gradient, or a statistic's new value, is known by having the variable's shape. */
static void touch_family(const island_finder *finder, const tw_node *update)
{
    const tw_value *variable = finder->survey->served[update->id]->members.items[0];
    for (size_t i = 0; i < update->input_count; i++) {
        const tw_value *base = tw_value_behind_views(update->inputs[i]);
        if (base->kind == TW_VALUE_COMPUTED && base->producer->site.segment != TW_UPDATE &&
            tw_shape_equal(update->inputs[i]->shape, variable->shape))
            touch(finder, &finder->members[base->producer->id], variable);
    }
}

/* ---- Finding one device's islands ---- */

static member *root_of(member *found)
{
    while (found->parent) {
        if (found->parent->parent)
            found->parent = found->parent->parent;
        found = found->parent;
    }
    return found;
}

static void unite(member *first, member *second)
{
    first = root_of(first);
    second = root_of(second);
    if (first != second)
        second->parent = first;
}

static bool is_on(const member *candidate, int device)
{
    return candidate->node && candidate->node->site.device == device;
}

static void find_islands(const island_finder *finder, int device)
{
    const tw_graph *graph = finder->survey->state->graph;
    for (size_t id = 0; id < graph->values.count; id++)
        if (finder->tensors[id])
            finder->tensors[id]->anchor = NULL;

    for (size_t id = 0; id < graph->nodes.count; id++) {
        member *joining = &finder->members[id];
        joining->parent = joining->next = NULL;
        for (size_t i = 0; is_on(joining, device) && i < joining->touched.count; i++) {
            tensor *shared = joining->touched.items[i];
            if (shared->anchor)
                unite(shared->anchor, joining);
            else if (!shared->is_from_host)
                shared->anchor = joining;
        }
    }
    for (size_t id = 0; id < graph->nodes.count; id++) {
        member *listed = &finder->members[id];
        if (listed->parent) {
            member *root = root_of(listed);
            listed->next = root->next;
            root->next = listed;
        }
    }
}

/* ---- Weighing an island ---- */

typedef struct island {
    int device;
    member *members;
    tensor *tensors;
} island;

static double operand_bytes(const tw_node *node)
{
    double bytes = 0;
    for (size_t i = 0; i < node->input_count; i++)
        bytes += tw_value_bytes(node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++)
        bytes += tw_value_bytes(node->outputs[i]);
    return bytes;
}

/* The time that the island's nodes would take on a later device. */
static double gain_of(const member *root)
{
    double time = 0;
    for (const member *each = root; each; each = each->next)
        if (tw_node_draws_inputs(each->node))
            time += tw_node_operations(each->node) + OPERAND_BYTE_TIME * operand_bytes(each->node);
    return time;
}

/* Sets the tensors' island_touches, which the caller must clear. */
static island gather(member *root)
{
    island found = {.device = root->node->site.device, .members = root};
    for (const member *each = root; each; each = each->next) {
        for (size_t i = 0; i < each->touched.count; i++) {
            tensor *touched = each->touched.items[i];
            if (touched->island_touches++ == 0) {
                touched->next = found.tensors;
                found.tensors = touched;
            }
        }
    }
    return found;
}

static double copy_time_saved(const island *moved, int destination)
{
    double saved = 0;
    for (const tensor *each = moved->tensors; each; each = each->next) {
        if (each->touches[moved->device] == each->island_touches)
            saved += each->copy_time;
        if (each->touches[destination] == 0)
            saved -= each->copy_time;
    }
    return saved;
}

static bool takes_all(const tw_partitioner *state, int device, const island *offered)
{
    for (const member *each = offered->members; each; each = each->next) {
        tw_message refusal;
        if (!tw_offer(state, device, each->node, &refusal))
            return false;
    }
    return true;
}

/* The device where the island saves most, or its own if none saves more than gain. */
static int best_device(const tw_partitioner *state, const island *weighed, double gain)
{
    int best = weighed->device;
    double most_saved = gain;
    for (int device = 0; (size_t)device < state->devices->named_count; device++) {
        if (device == weighed->device || !tw_may_attract_work(state, device))
            continue;
        double saved = copy_time_saved(weighed, device);
        if (saved > most_saved && takes_all(state, device, weighed)) {
            most_saved = saved;
            best = device;
        }
    }
    return best;
}

static void move(const tw_partitioner *state, const island *moved, int destination)
{
    const char *reason = tw_graph_format(state->graph, "an island not worth its copies on %s",
                                         state->devices->targets.items[moved->device]->name);
    for (const member *each = moved->members; each; each = each->next) {
        each->node->site.device = destination;
        each->node->site.reason = reason;
    }
    for (tensor *each = moved->tensors; each; each = each->next) {
        each->touches[moved->device] -= each->island_touches;
        each->touches[destination] += each->island_touches;
    }
}

static void weigh(const tw_partitioner *state, member *root, double gain)
{
    island weighed = gather(root);
    int destination = best_device(state, &weighed, gain);
    if (destination != weighed.device)
        move(state, &weighed, destination);
    for (tensor *each = weighed.tensors; each; each = each->next)
        each->island_touches = 0;
}

static bool is_root_on(const member *candidate, int device)
{
    return is_on(candidate, device) && !candidate->parent;
}

static void weigh_islands(const island_finder *finder, int device)
{
    const tw_partitioner *state = finder->survey->state;
    const member *end = finder->members + state->graph->nodes.count;
    const member *largest = NULL;
    double largest_gain = 0;
    for (const member *each = finder->members; each < end; each++) {
        double gain = is_root_on(each, device) ? gain_of(each) : 0;
        if (gain > largest_gain) {
            largest_gain = gain;
            largest = each;
        }
    }
    for (member *each = finder->members; each < end; each++)
        if (is_root_on(each, device))
            weigh(state, each, gain_of(each) + (each == largest ? IDLING_TIME : 0));
}

void tw_dissolve_islands(const tw_survey *survey)
{
    const tw_partitioner *state = survey->state;
    const tw_graph *graph = state->graph;
    island_finder finder = {
        .survey = survey,
        .members = tw_partitioner_allocate(state, graph->nodes.count, sizeof(member)),
        .tensors = tw_partitioner_allocate(state, graph->values.count, sizeof(tensor *)),
    };
    for (size_t id = 0; id < graph->nodes.count && !tw_graph_failed(graph); id++) {
        tw_node *node = graph->nodes.items[id];
        if (survey->served[id])
            touch_family(&finder, node);
        else if (node->op->level != TW_VIEW)
            add_member(&finder, node);
    }
    if (tw_graph_failed(graph))
        return;

    /* In order, so that what leaves one device is weighed again with its new neighbours. */
    for (int device = 0; (size_t)device < state->devices->named_count; device++) {
        find_islands(&finder, device);
        weigh_islands(&finder, device);
    }
}

/* ---- The islands that a composite's parts would make ---- */

static double time_to_copy_operands(const tw_node *node)
{
    double time = 0;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]->kind != TW_VALUE_CONSTANT)
            time += copy_time_of(node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++)
        time += copy_time_of(node->outputs[i]);
    return time;
}

typedef bool offerer(const tw_partitioner *state, int device, const tw_node *node,
                     tw_message *out_refusal);

static bool is_taken_before(const tw_partitioner *state, int device, const tw_node *node,
                            offerer *offer)
{
    tw_message refusal;
    for (int earlier = 0; earlier < device; earlier++)
        if (offer(state, earlier, node, &refusal))
            return true;
    return false;
}

/* The estimate leans towards the whole kernel: only arithmetic is gained, and all operands of the
 * node and of the parts that stay behind are taken to be copied. */
bool tw_is_worth_breaking_up(const tw_partitioner *state, const tw_node *node, int device)
{
    tw_graph *parts = tw_parts_of(state, node);
    double gain = -time_to_copy_operands(node);
    bool reaches_kernel = false;
    for (size_t id = 0; parts && id < parts->nodes.count; id++) {
        const tw_node *part = parts->nodes.items[id];
        if (!tw_node_is_kernel(part))
            continue;
        bool moves = is_taken_before(state, device, part, tw_offer);
        gain += moves ? tw_node_operations(part) : -time_to_copy_operands(part);
        reaches_kernel |= state->keeps_islands && part->op->level == TW_COMPOSITE &&
                          is_taken_before(state, device, part, tw_offer_whole);
    }
    tw_graph_destroy(parts);
    return gain > 0 || reaches_kernel;
}

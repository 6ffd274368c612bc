#include "ops/onnx/distributed_inputs.h"

#include <inttypes.h>
#include <string.h>

#include "core/graph/budget.h"
#include "ops/onnx/distributed_nodes.h"

/* ---- What the ranks tell each other ---- */

typedef struct input_report {
    tw_dtype dtype; /* TW_NO_DTYPE if it is left out */
    tw_shape shape;
    int64_t items[TW_MAX_RANK]; /* of a list */
} input_report;

typedef struct report {
    uint64_t node;
    input_report inputs[TW_MOST_DISTRIBUTED_INPUTS];
} report;

static bool is_list(const tw_lowering *lowering, size_t input)
{
    return lowering->op->settings & TW_INPUT_BIT(input);
}

static void report_list(tw_lowering *lowering, size_t input, input_report *out_report)
{
    const char *name = lowering->node->input[input];
    tw_integers list = tw_resolve_integers(lowering, input, name);
    if (list.count > TW_MAX_RANK) {
        tw_lowering_fail(lowering, "input '%s' has length %zu; expected at most %d", name,
                         list.count, TW_MAX_RANK);
        return;
    }
    out_report->dtype = TW_I64;
    out_report->shape = TW_SHAPE((int64_t)list.count);
    for (size_t i = 0; i < list.count; i++)
        out_report->items[i] = list.items[i];
}

static void report_inputs(tw_lowering *lowering, report *out_report)
{
    const char *origin = lowering->graph->site.origin;
    out_report->node = tw_hash(origin, strlen(origin));
    for (size_t i = 0; i < lowering->input_count; i++) {
        const tw_value *input = lowering->inputs[i];
        if (!input)
            continue;
        out_report->inputs[i].dtype = input->dtype;
        out_report->inputs[i].shape = input->shape;
        if (is_list(lowering, i))
            report_list(lowering, i, &out_report->inputs[i]);
    }
}

static void compare_with_first(tw_lowering *lowering, const report *reports, int32_t rank)
{
    if (reports[rank].node != reports[0].node)
        tw_lowering_fail(lowering,
                         "ranks 0 and %d have reached different nodes; expected them to "
                         "take the same branches and iterations",
                         (int)rank);
    for (size_t i = 0; i < lowering->input_count; i++) {
        tw_dtype expected = reports[0].inputs[i].dtype;
        tw_dtype found = reports[rank].inputs[i].dtype;
        if (found != expected && !tw_lowering_failed(lowering))
            tw_lowering_fail(lowering, "input '%s' has type %s on rank %d, but %s on rank 0",
                             lowering->node->input[i], tw_dtype_name(found), (int)rank,
                             tw_dtype_name(expected));
    }
}

/* By rank. NULL on failure. */
static const report *exchange_reports(tw_lowering *lowering)
{
    const tw_peers *peers = lowering->peers;
    report *reports =
        tw_graph_allocate(lowering->graph, (size_t)peers->everyone.size, sizeof *reports);
    report *own = tw_graph_allocate(lowering->graph, 1, sizeof *own);
    if (!reports || !own)
        return NULL;
    report_inputs(lowering, own);
    if (tw_lowering_failed(lowering))
        return NULL;
    if (peers->everyone.size == 1)
        return own;

    tw_graph_fail_with(lowering->graph, peers->gather(peers->data, own, sizeof *own, reports));
    for (int32_t rank = 1; rank < peers->everyone.size && !tw_lowering_failed(lowering); rank++)
        compare_with_first(lowering, reports, rank);
    return tw_lowering_failed(lowering) ? NULL : reports;
}

/* NULL on failure. */
static const tw_shape *list_shapes(tw_lowering *lowering, const report *reports, size_t input)
{
    size_t count = (size_t)lowering->peers->everyone.size;
    tw_shape *shapes = tw_graph_allocate(lowering->graph, count, sizeof *shapes);
    for (size_t rank = 0; shapes && rank < count; rank++)
        shapes[rank] = reports[rank].inputs[input].shape;
    return shapes;
}

const tw_shape *tw_gather_input_shapes(tw_lowering *lowering)
{
    const report *reports = exchange_reports(lowering);
    return reports ? list_shapes(lowering, reports, 0) : NULL;
}

/* ---- Whole tensors ---- */

/* Consumes status, in which a bad argument is the model's fault. False on failure. */
static bool check_operand(tw_lowering *lowering, const char *kind, const char *name,
                          tw_status status)
{
    if (tw_status_code(status) == TW_INVALID_ARGUMENT) {
        tw_lowering_fail(lowering, "%s '%s': %s", kind, name, tw_status_message(status));
        tw_status_destroy(status);
    } else {
        tw_graph_fail_with(lowering->graph, tw_annotate(status, "%s '%s'", kind, name));
    }
    return !tw_lowering_failed(lowering);
}

/* Each iteration of a loop parses a node's specs and meshes again. False on failure. */
static bool count_attributes(tw_lowering *lowering)
{
    size_t bytes = 0;
    for (size_t i = 0; i < lowering->node->n_attribute; i++) {
        const Onnx__AttributeProto *list = lowering->node->attribute[i];
        bytes += list->n_ints * sizeof *list->ints;
        for (size_t j = 0; j < list->n_strings; j++)
            bytes += sizeof *list->strings + list->strings[j].len;
    }
    return tw_budget_take_bytes(lowering->graph, bytes, 1);
}

/* A mesh may name a rank many times, and the work on it is quadratic in its size. */
static tw_status check_mesh(const tw_lowering *lowering, tw_mesh mesh)
{
    const int most_places_of_a_rank = 64;
    int32_t rank_count = lowering->peers->everyone.size;
    TW_TRY(tw_mesh_require_everyone(mesh, rank_count));
    int64_t places = tw_shape_count(mesh.shape);
    if (places > (int64_t)most_places_of_a_rank * rank_count)
        return tw_fail(TW_UNSUPPORTED,
                       "the mesh has %" PRId64 " places, and the limit is %d for each rank; use a "
                       "smaller mesh",
                       places, most_places_of_a_rank);
    return NULL;
}

/* The ranks' shards must fit together, and agree where they overlap. */
static tw_status join_list(tw_lowering *lowering, const report *reports, size_t input,
                           const tw_sharding *sharding, tw_shape whole, tw_integers *out_list)
{
    int32_t rank_count = lowering->peers->everyone.size;
    size_t count = (size_t)whole.dims[0];
    int64_t *items = tw_arena_allocate(&lowering->graph->arena, count, sizeof *items);
    if (!items)
        return tw_out_of_memory();
    for (int32_t rank = rank_count - 1; rank >= 0; rank--)
        tw_sharding_put(sharding, TW_I64, whole, rank, reports[rank].inputs[input].items, items);

    for (int32_t rank = 0; rank < rank_count; rank++) {
        const input_report *found = &reports[rank].inputs[input];
        size_t length = (size_t)found->shape.dims[0];
        int64_t expected[TW_MAX_RANK] = {0};
        tw_sharding_take(sharding, TW_I64, whole, rank, items, expected);
        if (memcmp(found->items, expected, sizeof expected) != 0)
            return tw_fail(TW_INVALID_DATA, "it is %s on rank %d, but %s on lower ranks",
                           tw_lowering_format(lowering, (tw_integers){found->items, length, true}),
                           (int)rank,
                           tw_lowering_format(lowering, (tw_integers){expected, length, true}));
    }
    *out_list = (tw_integers){items, count, true};
    return NULL;
}

static tw_status read_input(tw_lowering *lowering, const report *reports, size_t input,
                            tw_sharding sharding, tw_distributed_inputs *out_inputs)
{
    const tw_peers *peers = lowering->peers;
    TW_TRY(check_mesh(lowering, sharding.mesh));
    /* A list of one may be written as a scalar. */
    if (is_list(lowering, input) && sharding.axis_count == 0)
        sharding.mesh_axes[sharding.axis_count++] = TW_UNCUT;

    const tw_shape *shapes = list_shapes(lowering, reports, input);
    if (!shapes)
        return tw_out_of_memory();
    tw_shape whole;
    TW_TRY(tw_sharding_whole_shape(&sharding, shapes, peers->everyone.size, &whole));
    if (is_list(lowering, input))
        return join_list(lowering, reports, input, &sharding, whole, &out_inputs->lists[input]);
    out_inputs->tensors[input] = (tw_sharded){
        lowering->inputs[input], tw_distribute(lowering->graph, peers, &sharding, whole)};
    return NULL;
}

bool tw_read_distributed_inputs(tw_lowering *lowering, tw_distributed_inputs *out_inputs)
{
    *out_inputs = (tw_distributed_inputs){0};
    const report *reports = exchange_reports(lowering);
    if (!reports || !count_attributes(lowering))
        return false;

    tw_graph *graph = lowering->graph;
    for (size_t i = 0; i < lowering->input_count; i++) {
        if (!lowering->inputs[i])
            continue;
        tw_sharding sharding;
        tw_graph_fail_with(graph,
                           tw_onnx_input_sharding(lowering->node, i, &graph->arena, &sharding));
        if (tw_graph_failed(graph) ||
            !check_operand(lowering, "input", lowering->node->input[i],
                           read_input(lowering, reports, i, sharding, out_inputs)))
            return false;
    }
    return true;
}

bool tw_read_distributed_output(tw_lowering *lowering, tw_shape whole,
                                tw_distribution *out_distribution)
{
    tw_graph *graph = lowering->graph;
    tw_sharding sharding;
    tw_graph_fail_with(graph, tw_onnx_output_sharding(lowering->node, &graph->arena, &sharding));
    if (tw_graph_failed(graph))
        return false;

    tw_status status = check_mesh(lowering, sharding.mesh);
    if (!status)
        status = tw_sharding_require_fit(&sharding, whole);
    if (!check_operand(lowering, "output", lowering->node->output[0], status))
        return false;
    *out_distribution = tw_distribute(graph, lowering->peers, &sharding, whole);
    return !tw_graph_failed(graph);
}

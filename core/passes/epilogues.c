/* A matmul takes in what follows it, one node after another, for as long as its device has a kernel
 * for the whole. The fused node is built in the place of the last one. */
#include "core/graph/fold.h"
#include "core/graph/view.h"
#include "core/passes/chains.h"
#include "core/passes/passes.h"
#include "ops/rules.h"

typedef struct epilogue {
    const tw_node *matmul;
    const tw_value *addend; /* NULL if there is none */
    bool rounds_bias;       /* to the result's type */
    tw_fused_matmul_attributes attributes;
    const tw_node *last;
} epilogue;

typedef struct fuser {
    tw_rewriter rewriter;
    const tw_devices *devices;
    const tw_readers *readers;
    epilogue *epilogues; /* by the id of each node that is a part of one */
} fuser;

static bool is_product_of_float_matrices(const tw_node *node)
{
    return node->op == &tw_op_matmul && node->outputs[0]->shape.rank == 2 &&
           tw_dtype_is_float(node->outputs[0]->dtype);
}

static bool is_own_or_wide(const epilogue *of, tw_dtype dtype)
{
    tw_dtype own = of->matmul->outputs[0]->dtype;
    return dtype == own || dtype == tw_dtype_accumulator(own);
}

/* To wait for a later addend would keep the matmul's operands alive. Of two products that are
 * added, this also picks the later. */
static bool is_at_hand(const tw_value *addend, const tw_node *matmul)
{
    const tw_value *base = tw_value_behind_views(addend);
    if (!base->producer || base->producer->id < matmul->id)
        return true;
    for (; addend != base; addend = addend->producer->inputs[0])
        if (addend->producer->op == &tw_op_broadcast)
            return true;
    return false;
}

/* False if the node, which reads value, is nothing that an epilogue can do next. */
static bool take_in(epilogue *grown, const tw_node *node, const tw_value *value)
{
    bool is_activated = grown->attributes.activation != TW_ACTIVATION_NONE;
    if (tw_node_applies(node, TW_EW_ADD) && !grown->addend && !is_activated) {
        grown->addend = tw_other_input(node, value);
        if (!is_at_hand(grown->addend, grown->matmul) ||
            !is_own_or_wide(grown, grown->addend->dtype))
            return false;
    } else if (tw_node_applies(node, TW_EW_RELU)) {
        grown->attributes.activation = TW_ACTIVATION_RELU;
    } else if (!tw_node_applies(node, TW_EW_CAST)) {
        return false;
    }
    grown->attributes.dtype = node->outputs[0]->dtype;
    grown->rounds_bias = false;
    grown->last = node;
    return is_own_or_wide(grown, grown->attributes.dtype);
}

static tw_dtype addend_type(const epilogue *of)
{
    return of->rounds_bias ? of->attributes.dtype : of->addend->dtype;
}

static bool has_kernel(const fuser *state, const epilogue *candidate)
{
    const tw_node *matmul = candidate->matmul;
    tw_shape shape = matmul->outputs[0]->shape;
    tw_layout layouts[4] = {tw_value_dense_layout(matmul->inputs[0]),
                            tw_value_dense_layout(matmul->inputs[1])};
    tw_node fused = {
        .op = &tw_op_fused_matmul,
        .input_count = 2,
        .output_count = 1,
        .attributes = &candidate->attributes,
        .attributes_size = sizeof candidate->attributes,
    };
    if (candidate->addend)
        layouts[fused.input_count++] = tw_layout_dense(addend_type(candidate), shape);
    layouts[fused.input_count] = tw_layout_dense(candidate->attributes.dtype, shape);

    tw_node_view view = tw_node_describe(&fused, layouts);
    tw_message reason;
    const tw_target *target = state->devices->targets.items[matmul->site.device];
    return tw_target_find_kernel(target, &view, &reason) != NULL;
}

/* The broadcast that makes the addend out of no more than a row's elements, or NULL. */
static const tw_node *bias_broadcast(const epilogue *of)
{
    const tw_value *addend = of->addend;
    while (tw_producer_if(addend, &tw_op_reshape))
        addend = addend->producer->inputs[0];
    const tw_node *broadcast = tw_producer_if(addend, &tw_op_broadcast);
    int64_t columns = of->matmul->outputs[0]->shape.dims[1];
    return broadcast && tw_shape_count(broadcast->inputs[0]->shape) <= columns ? broadcast : NULL;
}

/* A device may add only what has the result's type. Rounding the bias then costs what rounding the
 * weights did, and spares writing a wide result and narrowing it. */
static bool find_kernel(const fuser *state, epilogue *candidate)
{
    if (has_kernel(state, candidate))
        return true;
    candidate->rounds_bias =
        candidate->addend && bias_broadcast(candidate) &&
        tw_dtype_size(candidate->addend->dtype) > tw_dtype_size(candidate->attributes.dtype);
    return candidate->rounds_bias && has_kernel(state, candidate);
}

static const tw_node *next_in_chain(const fuser *state, const tw_node *node)
{
    const tw_node *next = tw_sole_reader(state->readers, node->outputs[0]);
    bool is_alongside = next && next->site.device == node->site.device &&
                        tw_sites_coincide(&next->site, &node->site);
    return is_alongside && !state->epilogues[next->id].matmul ? next : NULL;
}

static void find_epilogue(fuser *state, const tw_node *matmul)
{
    epilogue found = {.matmul = matmul, .last = matmul};
    const tw_node *node = matmul;
    for (const tw_node *next; (next = next_in_chain(state, node)); node = next) {
        if (next->op == &tw_op_reshape)
            continue;
        epilogue grown = found;
        if (!take_in(&grown, next, node->outputs[0]) || !find_kernel(state, &grown))
            break;
        found = grown;
    }
    if (found.last == matmul)
        return;
    for (node = matmul; node != found.last; node = tw_sole_reader(state->readers, node->outputs[0]))
        state->epilogues[node->id] = found;
    state->epilogues[found.last->id] = found;
}

static tw_value *build_addend(tw_rewriter *rewriter, const epilogue *found)
{
    if (!found->rounds_bias)
        return tw_rewriter_image(rewriter, found->addend);
    const tw_node *broadcast = bias_broadcast(found);
    tw_value *bias = tw_rewriter_image(rewriter, broadcast->inputs[0]);
    return tw_broadcast(tw_cast(bias, addend_type(found)), broadcast->outputs[0]->shape);
}

static void build(tw_rewriter *rewriter, const epilogue *found)
{
    const tw_node *matmul = found->matmul;
    rewriter->target->site = matmul->site;
    tw_value *addend = NULL;
    if (found->addend)
        addend = tw_reshape(build_addend(rewriter, found), matmul->outputs[0]->shape);
    tw_value *a = tw_rewriter_image(rewriter, matmul->inputs[0]);
    tw_value *b = tw_rewriter_image(rewriter, matmul->inputs[1]);
    const tw_value *result = found->last->outputs[0];
    tw_value *fused = tw_fused_matmul(a, b, addend, found->attributes);
    tw_rewriter_replace(rewriter, result, tw_reshape(fused, result->shape));
}

tw_status tw_fuse_epilogues(const tw_graph *graph, const tw_devices *devices, tw_graph **out_graph)
{
    fuser state = {.devices = devices};
    TW_TRY(tw_rewriter_start(&state.rewriter, graph));
    state.readers = tw_find_readers(&state.rewriter);
    state.epilogues = tw_rewriter_allocate(&state.rewriter, graph->nodes.count, sizeof(epilogue));
    if (!state.readers || !state.epilogues)
        return tw_rewriter_finish(&state.rewriter, out_graph);

    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        if (is_product_of_float_matrices(node))
            find_epilogue(&state, node);
        if (!state.epilogues[id].matmul)
            tw_rewriter_copy(&state.rewriter, node, node->site);
        else if (state.epilogues[id].last == node)
            build(&state.rewriter, &state.epilogues[id]);
    }
    return tw_rewriter_finish(&state.rewriter, out_graph);
}

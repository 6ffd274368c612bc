/* Pooling and its gradients through oneDNN. It vectorises over channels, so dense images are
 * reordered to channels-last where it has no fast code for them as they are. */
#include "dnn/onednn/window.h"
#include "dnn/strides.h"

typedef struct pooling {
    const tw_dnn *dnn;
    const tw_problem *problem;
    tw_onednn_window window;
    dnnl_alg_kind_t algorithm;
    tw_format x, y;                       /* as the primitives see them */
    tw_format given[TW_DNN_MAX_OPERANDS]; /* as the operands are */
} pooling;

static tw_binding operand(const pooling *p, int argument, int position)
{
    return (tw_binding){argument, position, p->given[position]};
}

static dnnl_status_t describe_forward(const pooling *p, dnnl_primitive_desc_t *out_descriptor)
{
    /* Only for training does it record where each maximum was. */
    bool trains = p->problem->op != TW_DNN_POOL;
    const tw_onednn_window *window = &p->window;
    return dnnl_pooling_forward_primitive_desc_create(
        out_descriptor, p->dnn->engine, trains ? dnnl_forward_training : dnnl_forward_inference,
        p->algorithm, p->x, p->y, window->strides, window->sizes, window->gaps, window->pads_begin,
        window->pads_end, p->dnn->attributes);
}

static dnnl_status_t add_backward(tw_sequence *sequence, const pooling *p,
                                  const_dnnl_primitive_desc_t forward, tw_binding workspace)
{
    const tw_onednn_window *window = &p->window;
    dnnl_primitive_desc_t backward = NULL;
    dnnl_status_t status = dnnl_pooling_backward_primitive_desc_create(
        &backward, p->dnn->engine, p->algorithm, p->x, p->y, window->strides, window->sizes,
        window->gaps, window->pads_begin, window->pads_end, forward, p->dnn->attributes);
    if (status != dnnl_success)
        return status;
    tw_binding dy = operand(p, DNNL_ARG_DIFF_DST, p->problem->y);
    tw_binding dx = operand(p, DNNL_ARG_DIFF_SRC, p->problem->output);
    return tw_sequence_add(sequence, backward, (tw_bindings){{dy, dx, workspace}});
}

static dnnl_status_t add_steps(tw_sequence *sequence, const pooling *p)
{
    dnnl_primitive_desc_t forward = NULL;
    dnnl_status_t status = describe_forward(p, &forward);
    if (status != dnnl_success)
        return status;

    if (p->problem->op == TW_DNN_MEAN_POOL_GRADIENT) {
        status = add_backward(sequence, p, forward, (tw_binding){0});
        dnnl_primitive_desc_destroy(forward);
        return status;
    }
    tw_binding x = operand(p, DNNL_ARG_SRC, p->problem->x);
    if (p->problem->op == TW_DNN_POOL) {
        tw_binding y = operand(p, DNNL_ARG_DST, p->problem->y);
        return tw_sequence_add(sequence, forward, (tw_bindings){{x, y}});
    }
    tw_binding y = {.argument = DNNL_ARG_DST, .operand = TW_DISCARDED};
    tw_binding maxima = {.argument = DNNL_ARG_WORKSPACE, .operand = TW_WORKSPACE};
    status = tw_sequence_add(sequence, forward, (tw_bindings){{x, y, maxima}});
    return status == dnnl_success ? add_backward(sequence, p, forward, maxima) : status;
}

static dnnl_status_t build(tw_sequence *sequence, const tw_dnn *dnn, const tw_problem *problem,
                           bool channels_last)
{
    bool takes_maximum = problem->op == TW_DNN_MAX_POOL_GRADIENT ||
                         (problem->op == TW_DNN_POOL && problem->pooling == TW_POOL_MAX);
    pooling p = {
        .dnn = dnn,
        .problem = problem,
        .algorithm = takes_maximum ? dnnl_pooling_max : dnnl_pooling_avg_include_padding,
    };
    if (!tw_onednn_window_of(problem, &p.window))
        return dnnl_unimplemented;

    tw_layout (*arrange)(const tw_layout *) = channels_last ? tw_as_channels_last : tw_as_dense;
    tw_layout x = arrange(&problem->operands[problem->x]);
    tw_layout y = arrange(&problem->operands[problem->y]);
    p.x = tw_sequence_format(sequence, &x);
    p.y = tw_sequence_format(sequence, &y);
    for (int i = 0; i <= problem->output; i++)
        p.given[i] = tw_onednn_image_format(sequence, &problem->operands[i], channels_last);
    dnnl_status_t status = tw_sequence_status(sequence);
    return status == dnnl_success ? add_steps(sequence, &p) : status;
}

static dnnl_status_t build_dense(tw_sequence *sequence, const tw_dnn *dnn,
                                 const tw_problem *problem)
{
    if (tw_is_channels_last(&problem->operands[problem->x]))
        return dnnl_unimplemented;
    return build(sequence, dnn, problem, false);
}

static dnnl_status_t build_channels_last(tw_sequence *sequence, const tw_dnn *dnn,
                                         const tw_problem *problem)
{
    /* The SSE code for means faults on an x that is aligned only to its elements. */
    if (problem->op == TW_DNN_POOL && problem->pooling == TW_POOL_MEAN &&
        dnnl_get_effective_cpu_isa() == dnnl_cpu_isa_sse41 &&
        tw_is_channels_last(&problem->operands[problem->x]))
        return dnnl_unimplemented;
    return build(sequence, dnn, problem, true);
}

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    /* Where windows overlap, oneDNN would add up a gradient in bf16. */
    if (problem->op != TW_DNN_POOL && tw_problem_dtype(problem) == TW_BF16)
        return TW_UNSUPPORTED;
    static tw_sequence_builder *const builders[] = {build_dense, build_channels_last, NULL};
    return tw_sequence_prepare(device, problem, builders, out_state, out_scratch_bytes, out_error);
}

const tw_method tw_onednn_pool = {
    .takes_halves = true,
    .prepare = prepare,
    .run = tw_sequence_run,
    .release = tw_sequence_release,
};

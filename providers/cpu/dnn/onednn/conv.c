/* Convolution and its gradients through oneDNN. Weights are always reordered as it likes. So are
 * dense images, while channels-last ones are as a rule used where they lie. */
#include "dnn/onednn/window.h"
#include "dnn/strides.h"
#include "dnn/window_methods.h"

typedef struct formats {
    tw_format x, w, y;
} formats;

/* oneDNN wants the groups as a first axis of their own. */
static tw_layout grouped_weights(const tw_problem *problem)
{
    const tw_layout *given = &problem->operands[problem->w];
    tw_layout w = tw_cpu_is_dense(given) ? tw_as_dense(given) : tw_as_channels_last(given);
    if (problem->groups == 1)
        return w;

    for (int axis = w.rank++; axis > 0; axis--) {
        w.dims[axis] = w.dims[axis - 1];
        w.strides[axis] = w.strides[axis - 1];
    }
    w.dims[0] = problem->groups;
    w.dims[1] /= problem->groups;
    w.strides[0] *= w.dims[1];
    return w;
}

static dnnl_status_t describe(const tw_dnn *dnn, const tw_problem *problem, formats wanted,
                              dnnl_primitive_desc_t *out_descriptor)
{
    tw_onednn_window window;
    if (!tw_onednn_window_of(problem, &window))
        return dnnl_unimplemented;
    if (problem->op == TW_DNN_CONV)
        return dnnl_convolution_forward_primitive_desc_create(
            out_descriptor, dnn->engine, dnnl_forward_training, dnnl_convolution_direct, wanted.x,
            wanted.w, NULL, wanted.y, window.strides, window.gaps, window.pads_begin,
            window.pads_end, dnn->attributes);
    if (problem->op == TW_DNN_CONV_INPUT_GRADIENT)
        return dnnl_convolution_backward_data_primitive_desc_create(
            out_descriptor, dnn->engine, dnnl_convolution_direct, wanted.x, wanted.w, wanted.y,
            window.strides, window.gaps, window.pads_begin, window.pads_end, NULL, dnn->attributes);
    return dnnl_convolution_backward_weights_primitive_desc_create(
        out_descriptor, dnn->engine, dnnl_convolution_direct, wanted.x, wanted.w, NULL, wanted.y,
        window.strides, window.gaps, window.pads_begin, window.pads_end, NULL, dnn->attributes);
}

static tw_bindings bindings_of(const tw_problem *problem, formats given)
{
    tw_dnn_op op = problem->op;
    return (tw_bindings){{
        {op == TW_DNN_CONV_INPUT_GRADIENT ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, problem->x, given.x},
        {op == TW_DNN_CONV_WEIGHT_GRADIENT ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, problem->w,
         given.w},
        {op == TW_DNN_CONV ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, problem->y, given.y},
    }};
}

static tw_format wanted_image(tw_sequence *sequence, const tw_layout *image, bool channels_last)
{
    if (!channels_last)
        return tw_sequence_open_format(sequence, image);
    tw_layout layout = tw_as_channels_last(image);
    return tw_sequence_format(sequence, &layout);
}

static dnnl_status_t build(tw_sequence *sequence, const tw_dnn *dnn, const tw_problem *problem,
                           bool channels_last)
{
    const tw_layout *x = &problem->operands[problem->x], *y = &problem->operands[problem->y];
    tw_layout w = grouped_weights(problem);
    formats given = {
        .x = tw_onednn_image_format(sequence, x, channels_last),
        .w = tw_sequence_format(sequence, &w),
        .y = tw_onednn_image_format(sequence, y, channels_last),
    };
    formats wanted = {
        .x = wanted_image(sequence, x, channels_last),
        .w = tw_sequence_open_format(sequence, &w),
        .y = wanted_image(sequence, y, channels_last),
    };
    dnnl_primitive_desc_t conv = NULL;
    dnnl_status_t status = tw_sequence_status(sequence);
    if (status == dnnl_success)
        status = describe(dnn, problem, wanted, &conv);
    if (status != dnnl_success)
        return status;
    return tw_sequence_add(sequence, conv, bindings_of(problem, given));
}

/* Before AVX-512, oneDNN's gradient of weights is up to a third faster in its blocked formats. That
 * pays for the reorders where each element takes part in many products. */
static bool is_worth_reordering(const tw_problem *problem)
{
    const double least_products_per_element = 100;
    unsigned avx512 = dnnl_cpu_isa_avx512_core;
    if (problem->op != TW_DNN_CONV_WEIGHT_GRADIENT ||
        ((unsigned)dnnl_get_effective_cpu_isa() & avx512) == avx512)
        return false;
    double x = (double)tw_cpu_count(&problem->operands[problem->x]);
    double y = (double)tw_cpu_count(&problem->operands[problem->y]);
    double products = y * (double)tw_count_from(&problem->operands[problem->w], 1);
    return products >= least_products_per_element * (x + y);
}

/* oneDNN 2.6's weight gradient of channels-last bf16 images goes wrong where an axis is shorter
 * than its stride, and where a volume's first axis is both strided and padded. */
static bool fails_channels_last(const tw_problem *problem)
{
    if (problem->op != TW_DNN_CONV_WEIGHT_GRADIENT || tw_problem_dtype(problem) != TW_BF16)
        return false;
    const tw_window *window = &problem->window;
    const int64_t *input_sizes = problem->operands[problem->x].dims + 2;
    for (int axis = 0; axis < window->rank; axis++)
        if (input_sizes[axis] < window->strides[axis])
            return true;
    return window->rank == 3 && window->strides[0] > 1 && window->pads_begin[0] > 0;
}

static dnnl_status_t build_channels_last(tw_sequence *sequence, const tw_dnn *dnn,
                                         const tw_problem *problem)
{
    const tw_layout *x = &problem->operands[problem->x], *y = &problem->operands[problem->y];
    if ((tw_cpu_is_dense(x) && tw_cpu_is_dense(y)) || is_worth_reordering(problem) ||
        fails_channels_last(problem))
        return dnnl_unimplemented;
    return build(sequence, dnn, problem, true);
}

static dnnl_status_t build_reordered(tw_sequence *sequence, const tw_dnn *dnn,
                                     const tw_problem *problem)
{
    return build(sequence, dnn, problem, false);
}

/* For the weight gradient of a strided pointwise convolution, oneDNN 2.6 to 3.13 gathers whole
 * vectors of channels into a scratchpad that it sizes for only as many as there are. */
static bool overruns_scratchpad(const tw_problem *problem)
{
    enum {
        WIDEST_VECTOR = 16
    };
    const tw_layout *w = &problem->operands[problem->w];
    bool is_strided = false;
    for (int axis = 0; axis < problem->window.rank; axis++)
        is_strided |= problem->window.strides[axis] > 1;
    return problem->op == TW_DNN_CONV_WEIGHT_GRADIENT && is_strided && tw_count_from(w, 2) == 1 &&
           w->dims[1] < WIDEST_VECTOR;
}

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    if (overruns_scratchpad(problem))
        return TW_UNSUPPORTED;
    static tw_sequence_builder *const builders[] = {build_channels_last, build_reordered, NULL};
    return tw_sequence_prepare(device, problem, builders, out_state, out_scratch_bytes, out_error);
}

const tw_method tw_onednn_conv = {
    .takes_halves = true,
    .prepare = prepare,
    .run = tw_sequence_run,
    .release = tw_sequence_release,
};

static tw_code prepare_bf16(const tw_device *device, const tw_problem *problem, void **out_state,
                            size_t *out_scratch_bytes, tw_message *out_error)
{
    if (tw_problem_dtype(problem) != TW_BF16 || !tw_dnn_has_fast_bf16())
        return TW_UNSUPPORTED;
    return prepare(device, problem, out_state, out_scratch_bytes, out_error);
}

const tw_method tw_onednn_bf16_conv = {
    .takes_halves = true,
    .prepare = prepare_bf16,
    .run = tw_sequence_run,
    .release = tw_sequence_release,
};

/* Convolution and its gradients. cuDNN wants all three operands packed in one order, so any that
 * lies otherwise passes through scratch. A batch that is too large for cuDNN, or for the
 * workspace, is taken in parts. What cuDNN refuses in every form runs on plain kernels. */
#include "dnn/conv_plan.h"
#include "dnn/dnn.h"
#include "elementwise/elementwise.h"
#include "layouts.h"

#define THREADS 256
#define MOST_PARTS 16

typedef struct conv {
    const tw_conv_attributes *attributes;
    tw_cuda_conv_role result;
    tw_cuda_tensor operands[TW_CUDA_CONV_ROLES];
} conv;

/* How the operands lie while the sums are taken. */
typedef struct form {
    tw_dtype dtype;
    bool is_channels_last;
    tw_cuda_margins margins; /* around x */
} form;

/* ---- Bringing operands into a form ---- */

static tw_layout layout_in_form(const conv *node, tw_cuda_conv_role role, const form *wanted)
{
    tw_layout layout = node->operands[role].layout;
    for (int axis = 2; role == TW_CUDA_CONV_X && axis < layout.rank; axis++)
        layout.dims[axis] += wanted->margins.before[axis - 2] + wanted->margins.after[axis - 2];
    return wanted->is_channels_last
               ? tw_cuda_channels_last_layout(wanted->dtype, layout.rank, layout.dims)
               : tw_cuda_dense_layout(wanted->dtype, layout.rank, layout.dims);
}

static bool is_in_form(const tw_cuda_builder *builder, const tw_cuda_tensor *operand,
                       const form *wanted)
{
    const tw_layout *layout = &operand->layout;
    return layout->dtype == wanted->dtype && tw_cuda_dnn_is_aligned(builder, operand->place) &&
           (wanted->is_channels_last ? tw_cuda_is_channels_last(layout) : tw_cuda_is_dense(layout));
}

static tw_cuda_tensor within_margins(tw_cuda_tensor padded, const tw_cuda_margins *margins)
{
    tw_layout *layout = &padded.layout;
    for (int axis = 2; axis < layout->rank; axis++) {
        const int64_t before = margins->before[axis - 2];
        padded.place.offset +=
            before * layout->strides[axis] * (int64_t)tw_dtype_size(layout->dtype);
        layout->dims[axis] -= before + margins->after[axis - 2];
    }
    return padded;
}

typedef struct staging {
    tw_cuda_place places[TW_CUDA_CONV_ROLES]; /* of the operands in the form */
    tw_cuda_tensor result;                    /* in scratch, or nowhere if it is written in place */
} staging;

static staging stage_operands(tw_cuda_builder *builder, const conv *node, const form *wanted)
{
    staging staged = {0};
    for (tw_cuda_conv_role role = 0; role < TW_CUDA_CONV_ROLES; role++) {
        const tw_cuda_tensor *operand = &node->operands[role];
        const bool has_margins = role == TW_CUDA_CONV_X && wanted->margins.are_needed;
        if (!has_margins && is_in_form(builder, operand, wanted)) {
            staged.places[role] = operand->place;
            continue;
        }
        const tw_layout layout = layout_in_form(node, role, wanted);
        tw_cuda_tensor whole = tw_cuda_temporary(builder, layout.dtype, layout.rank, layout.dims);
        if (has_margins && role != node->result)
            tw_cuda_add_zeros(builder, whole);
        whole.layout = layout;
        staged.places[role] = whole.place;

        const tw_cuda_tensor copy = has_margins ? within_margins(whole, &wanted->margins) : whole;
        if (role == node->result)
            staged.result = copy;
        else
            tw_cuda_add_copy(builder, *operand, copy);
    }
    return staged;
}

static void deliver_result(tw_cuda_builder *builder, const conv *node, const staging *staged)
{
    if (tw_cuda_is_somewhere(staged->result))
        tw_cuda_add_copy(builder, staged->result, node->operands[node->result]);
}

/* ---- On cuDNN ---- */

/* Tensor cores read channels-last, and cuDNN's other kernels read row-major. */
bool tw_cuda_prefers_channels_last(tw_device *device, const tw_node_view *node)
{
    return tw_cuda_has_tensor_cores(device, node->outputs[0].dtype);
}

/* NULL if cuDNN refuses. Sets the form's margins. */
static tw_cuda_conv_plan *find_plan(tw_cuda_builder *builder, const conv *node, form *wanted)
{
    tw_cuda_conv_problem problem = {.result = node->result,
                                    .groups = (int)node->attributes->groups};
    if (!tw_cuda_dnn_window_of(&node->attributes->window, &node->operands[TW_CUDA_CONV_X].layout,
                               &problem.window, &wanted->margins))
        return NULL;
    for (tw_cuda_conv_role role = 0; role < TW_CUDA_CONV_ROLES; role++) {
        const tw_layout layout = layout_in_form(node, role, wanted);
        if (tw_cuda_count(&layout) > INT32_MAX)
            return NULL;
        problem.tensors[role] = tw_cuda_dnn_tensor_of(&layout, wanted->is_channels_last);
    }
    return tw_cuda_conv_plan_find(builder, &problem);
}

/* There must be a plan, unless the builder has failed. */
static void add_planned_conv(tw_cuda_builder *builder, const conv *node, form wanted)
{
    tw_cuda_conv_plan *plan = find_plan(builder, node, &wanted);
    if (!plan)
        return;
    const size_t mark = tw_cuda_scratch_mark(builder);
    const staging staged = stage_operands(builder, node, &wanted);
    tw_cuda_add_planned_conv(builder, plan, staged.places);
    deliver_result(builder, node, &staged);
    tw_cuda_reuse_scratch(builder, mark);
}

static int64_t count_images(const conv *node)
{
    return node->operands[TW_CUDA_CONV_X].layout.dims[0];
}

/* The convolution of as many images, from the first on, as there are up to the count. */
static conv part_of(const conv *node, int64_t first, int64_t count)
{
    const int64_t left = count_images(node) - first;
    conv part = *node;
    for (tw_cuda_conv_role role = 0; role < TW_CUDA_CONV_ROLES; role++) {
        if (role == TW_CUDA_CONV_W)
            continue;
        tw_layout *layout = &part.operands[role].layout;
        part.operands[role].place.offset +=
            first * layout->strides[0] * (int64_t)tw_dtype_size(layout->dtype);
        layout->dims[0] = count < left ? count : left;
    }
    return part;
}

static void add_to_sum(tw_cuda_builder *builder, tw_cuda_tensor term, tw_cuda_tensor sum)
{
    const tw_dtype wide = sum.layout.dtype;
    const tw_instruction program[] = {
        {TW_EW_LOAD, wide, .args = {0}},     {TW_EW_LOAD, term.layout.dtype, .args = {1}},
        {TW_EW_CAST, wide, .args = {1}},     {TW_EW_ADD, wide, .args = {0, 2}},
        {TW_EW_STORE, wide, .args = {3, 0}},
    };
    tw_cuda_add_program(builder, program, TW_CUDA_COUNT_OF(program),
                        (tw_cuda_tensor[]){sum, term, sum}, 2);
}

static void add_weight_gradient_in_parts(tw_cuda_builder *builder, const conv *node, form wanted,
                                         int64_t images_per_part)
{
    const tw_layout layout = layout_in_form(node, TW_CUDA_CONV_W, &wanted);
    const tw_cuda_tensor sum =
        tw_cuda_temporary(builder, tw_cuda_wide_type(layout.dtype), layout.rank, layout.dims);
    tw_cuda_tensor term = tw_cuda_temporary(builder, layout.dtype, layout.rank, layout.dims);
    term.layout = layout;

    tw_cuda_add_zeros(builder, sum);
    for (int64_t first = 0; first < count_images(node); first += images_per_part) {
        conv part = part_of(node, first, images_per_part);
        part.operands[TW_CUDA_CONV_W] = term;
        add_planned_conv(builder, &part, wanted);
        add_to_sum(builder, term, sum);
    }
    tw_cuda_add_copy(builder, sum, node->operands[TW_CUDA_CONV_W]);
}

/* The most images that cuDNN takes at a time, or 0 if that would make too many parts. */
static int64_t find_part_size(tw_cuda_builder *builder, const conv *node, form wanted)
{
    const int64_t images = count_images(node);
    for (int parts = 1; parts <= MOST_PARTS; parts *= 2) {
        const int64_t size = tw_cuda_divide_up(images, parts);
        const conv first = part_of(node, 0, size);
        const conv last = part_of(node, (images - 1) / size * size, size);
        if (find_plan(builder, &first, &wanted) && find_plan(builder, &last, &wanted))
            return size;
    }
    return 0;
}

/* Returns false if cuDNN refuses, having added nothing. */
static bool add_conv_in_form(tw_cuda_builder *builder, const conv *node, form wanted)
{
    const int64_t size = find_part_size(builder, node, wanted);
    if (size == 0)
        return false;
    if (node->result == TW_CUDA_CONV_W && size < count_images(node)) {
        add_weight_gradient_in_parts(builder, node, wanted, size);
        return true;
    }
    for (int64_t first = 0; first < count_images(node); first += size) {
        const conv part = part_of(node, first, size);
        add_planned_conv(builder, &part, wanted);
    }
    return true;
}

static bool add_conv_in_type(tw_cuda_builder *builder, const conv *node, tw_dtype dtype)
{
    const bool is_channels_last = tw_cuda_has_tensor_cores(builder->device, dtype);
    return add_conv_in_form(builder, node,
                            (form){.dtype = dtype, .is_channels_last = is_channels_last}) ||
           add_conv_in_form(builder, node,
                            (form){.dtype = dtype, .is_channels_last = !is_channels_last});
}

/* ---- The last resort ---- */

static void add_direct_conv(tw_cuda_builder *builder, const conv *node)
{
    static const char *const functions[] = {
        [TW_CUDA_CONV_X] = "direct_conv_input_gradient",
        [TW_CUDA_CONV_W] = "direct_conv_weight_gradient",
        [TW_CUDA_CONV_Y] = "direct_conv",
    };
    const tw_layout *x = &node->operands[TW_CUDA_CONV_X].layout;
    const tw_layout *y = &node->operands[TW_CUDA_CONV_Y].layout;
    const int64_t groups = node->attributes->groups;
    const tw_cuda_direct_conv_arguments arguments = {
        .window = tw_cuda_window_of(&node->attributes->window, x, y),
        .images = x->dims[0],
        .groups = tw_cuda_divisor_of(groups),
        .channels = tw_cuda_divisor_of(x->dims[1] / groups),
        .filters = tw_cuda_divisor_of(y->dims[1] / groups),
    };
    const int64_t results = tw_cuda_count(&node->operands[node->result].layout);
    const int64_t results_per_block = node->result == TW_CUDA_CONV_W ? 1 : THREADS;

    const staging staged = stage_operands(builder, node, &(form){.dtype = x->dtype});
    const tw_cuda_launch launch = {
        .file = "direct_conv.cu",
        .preface = tw_cuda_preface_for(x->dtype),
        .function = functions[node->result],
        .grid = {tw_cuda_block_count(builder, results, results_per_block)},
        .block = {THREADS},
        .places = staged.places,
        .place_count = TW_CUDA_CONV_ROLES,
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };
    tw_cuda_add_launch(builder, &launch);
    deliver_result(builder, node, &staged);
}

/* ---- The kernels ---- */

/* The arguments tell what the node's inputs and its output are. */
static void build(tw_cuda_builder *builder, tw_cuda_conv_role first, tw_cuda_conv_role second,
                  tw_cuda_conv_role result)
{
    conv node = {.attributes = builder->node->attributes, .result = result};
    node.operands[first] = tw_cuda_input(builder, 0);
    node.operands[second] = tw_cuda_input(builder, 1);
    node.operands[result] = tw_cuda_output(builder, 0);
    for (tw_cuda_conv_role role = 0; role < TW_CUDA_CONV_ROLES; role++) {
        if (tw_cuda_count(&node.operands[role].layout) == 0) {
            tw_cuda_add_zeros(builder, node.operands[result]);
            return;
        }
    }

    /* cuDNN has the most algorithms for f32, which holds either 16-bit type exactly. */
    const tw_dtype dtype = node.operands[result].layout.dtype, wide = tw_cuda_wide_type(dtype);
    if (add_conv_in_type(builder, &node, dtype))
        return;
    if (wide == dtype || !add_conv_in_type(builder, &node, wide))
        add_direct_conv(builder, &node);
}

static void build_conv(tw_cuda_builder *builder)
{
    build(builder, TW_CUDA_CONV_X, TW_CUDA_CONV_W, TW_CUDA_CONV_Y);
}

static void build_input_gradient(tw_cuda_builder *builder)
{
    build(builder, TW_CUDA_CONV_Y, TW_CUDA_CONV_W, TW_CUDA_CONV_X);
}

static void build_weight_gradient(tw_cuda_builder *builder)
{
    build(builder, TW_CUDA_CONV_X, TW_CUDA_CONV_Y, TW_CUDA_CONV_W);
}

TW_CUDA_KERNEL(tw_cuda_conv_kernel, TW_OP_CONV, tw_cuda_supports_any, build_conv);
TW_CUDA_KERNEL(tw_cuda_conv_input_gradient_kernel, TW_OP_CONV_INPUT_GRADIENT, tw_cuda_supports_any,
               build_input_gradient);
TW_CUDA_KERNEL(tw_cuda_conv_weight_gradient_kernel, TW_OP_CONV_WEIGHT_GRADIENT,
               tw_cuda_supports_any, build_weight_gradient);

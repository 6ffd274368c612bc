/* Reading a box of a tensor (slice) and replacing one (insert). The attributes of both ops are a
 * canonical tw_box. */
#include <inttypes.h>
#include <string.h>

#include "ops/rules.h"

tw_box tw_box_whole(tw_shape shape)
{
    tw_box box = {0};
    for (int axis = 0; axis < shape.rank && axis < TW_MAX_RANK; axis++) {
        box.counts[axis] = shape.dims[axis];
        box.steps[axis] = 1;
    }
    return box;
}

/* Fixes the entries that choose nothing, so that boxes of the same positions are equal as bytes. */
static tw_box canonical_box(const tw_box *box, int rank)
{
    tw_box canonical = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t count = box->counts[axis];
        canonical.starts[axis] = count == 0 ? 0 : box->starts[axis];
        canonical.counts[axis] = count;
        canonical.steps[axis] = count == 0 || count == 1 ? 1 : box->steps[axis];
    }
    return canonical;
}

static bool is_whole(const tw_box *canonical, tw_shape shape)
{
    tw_box whole = tw_box_whole(shape);
    return memcmp(canonical, &whole, sizeof whole) == 0;
}

static tw_shape box_shape(const tw_box *box, int rank)
{
    tw_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = box->counts[axis];
    return shape;
}

static bool range_fits(int64_t start, int64_t count, int64_t step, int64_t size)
{
    if (count == 0)
        return true;
    int64_t span;
    if (count < 0 || step == 0 || start < 0 || start >= size ||
        __builtin_mul_overflow(count - 1, step, &span))
        return false;
    return span >= -start && span < size - start;
}

/* Checks the node's box against its first input. */
static bool expect_box(const tw_node *node, size_t input_count)
{
    const tw_box *box = node->attributes;
    if (!tw_expect_signature(node, input_count, sizeof *box))
        return false;
    tw_shape shape = node->inputs[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!range_fits(box->starts[axis], box->counts[axis], box->steps[axis], shape.dims[axis]))
            return tw_reject(node,
                             "%" PRId64 " positions from %" PRId64 " in steps of %" PRId64
                             " do not fit axis %d of shape %s",
                             box->counts[axis], box->starts[axis], box->steps[axis], axis,
                             tw_shape_format(shape).text);
    return true;
}

static tw_region box_region(const tw_box *box, const tw_layout *whole)
{
    tw_region region = {tw_layout_dense(whole->dtype, box_shape(box, whole->rank)), 0};
    if (tw_layout_count(&region.layout) == 0)
        return region;
    region.offset = tw_layout_offset(whole, box->starts);
    for (int axis = 0; axis < whole->rank; axis++)
        region.layout.strides[axis] = whole->strides[axis] * box->steps[axis];
    return region;
}

/* ---- Slice ---- */

static void infer_slice(tw_node *node)
{
    if (!expect_box(node, 1))
        return;
    const tw_value *x = node->inputs[0];
    tw_node_add_output(node, x->dtype, box_shape(node->attributes, x->shape.rank));
}

static void slice_gradient(const tw_backward *backward)
{
    const tw_box *box = backward->node->attributes;
    tw_value *x = backward->node->inputs[0];
    tw_value *dy = backward->output_gradients[0];
    /* A slice that keeps every element only reverses axes, and so undoes itself. */
    if (tw_shape_equal(dy->shape, x->shape))
        backward->input_gradients[0] = tw_slice(dy, box);
    else
        backward->input_gradients[0] = tw_insert(tw_zeros_like(x), dy, box);
}

static bool view_slice(const tw_node *node, size_t output, const tw_layout *input,
                       tw_region *out_region)
{
    (void)output;
    *out_region = box_region(node->attributes, input);
    return true;
}

const tw_op tw_op_slice = {
    .name = "slice",
    .level = TW_VIEW,
    .infer = infer_slice,
    .gradient = slice_gradient,
    .view = view_slice,
    .describe = tw_describe_box,
};

tw_value *tw_slice(tw_value *x, const tw_box *box)
{
    tw_box canonical = canonical_box(box, x->shape.rank);
    if (is_whole(&canonical, x->shape))
        return x;
    return tw_graph_apply_one(x->graph, &tw_op_slice, &x, 1, &canonical, sizeof canonical);
}

tw_value *tw_narrow(tw_value *x, int axis, int64_t start, int64_t count)
{
    if (!tw_expect_axis(x, axis))
        return tw_placeholder(x->graph);
    tw_box box = tw_box_whole(x->shape);
    box.starts[axis] = start;
    box.counts[axis] = count;
    return tw_slice(x, &box);
}

tw_value *tw_flip(tw_value *x, int axis)
{
    if (!tw_expect_axis(x, axis))
        return tw_placeholder(x->graph);
    tw_box box = tw_box_whole(x->shape);
    box.starts[axis] = x->shape.dims[axis] - 1;
    box.steps[axis] = -1;
    return tw_slice(x, &box);
}

/* ---- Insert ---- */

static void infer_insert(tw_node *node)
{
    if (!expect_box(node, 2))
        return;
    const tw_value *base = node->inputs[0];
    tw_shape patch_shape = box_shape(node->attributes, base->shape.rank);
    if (tw_expect_tensor(node, 1, "the patch", base->dtype, patch_shape))
        tw_node_add_output(node, base->dtype, base->shape);
}

static void insert_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *dy = backward->output_gradients[0];
    if (backward->wanted[0])
        backward->input_gradients[0] =
            tw_insert(dy, tw_zeros_like(node->inputs[1]), node->attributes);
    if (backward->wanted[1])
        backward->input_gradients[1] = tw_slice(dy, node->attributes);
}

static tw_region insert_destination(const tw_node *node, size_t input, const tw_layout *output)
{
    return input == 0 ? (tw_region){.layout = *output} : box_region(node->attributes, output);
}

const tw_op tw_op_insert = {
    .name = "insert",
    .level = TW_ASSEMBLY,
    .infer = infer_insert,
    .gradient = insert_gradient,
    .destination = insert_destination,
    .describe = tw_describe_box,
};

tw_value *tw_insert(tw_value *base, tw_value *patch, const tw_box *box)
{
    tw_box canonical = canonical_box(box, base->shape.rank);
    if (is_whole(&canonical, base->shape) && patch->dtype == base->dtype &&
        tw_shape_equal(patch->shape, base->shape))
        return patch;
    tw_value *inputs[] = {base, patch};
    return tw_graph_apply_one(base->graph, &tw_op_insert, inputs, TW_COUNT_OF(inputs), &canonical,
                              sizeof canonical);
}

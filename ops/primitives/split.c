/* Cutting an axis into parts (split) and joining parts along one (concat). Each is the other's
 * gradient. */
#include <inttypes.h>

#include "ops/rules.h"

/* The attributes of both ops. Part i covers the positions bounds[i] to bounds[i + 1] - 1. */
typedef struct division {
    int64_t axis;
    int64_t bounds[];
} division;

static void describe_division(const tw_node *node, tw_text *text)
{
    const division *parts = node->attributes;
    tw_text_append(text, "axis %d", (int)parts->axis);
}

static size_t division_bytes(size_t part_count)
{
    return sizeof(division) + (part_count + 1) * sizeof(int64_t);
}

/* With all bounds 0. On failure, fails the graph and returns NULL. */
static division *division_create(const tw_value *x, int axis, size_t part_count)
{
    if (!tw_expect_axis(x, axis))
        return NULL;
    division *parts = tw_graph_allocate(x->graph, 1, division_bytes(part_count));
    if (parts)
        parts->axis = axis;
    return parts;
}

static int64_t part_size(const division *parts, size_t part)
{
    return parts->bounds[part + 1] - parts->bounds[part];
}

/* Sets the size of the part that follows those already set. */
static bool set_part_size(tw_graph *graph, division *parts, size_t part, int64_t size)
{
    if (size < 0 || __builtin_add_overflow(parts->bounds[part], size, &parts->bounds[part + 1]))
        tw_graph_fail(graph, TW_INVALID_MODEL,
                      "part %zu has size %" PRId64 ", which is negative or too large", part, size);
    return !tw_graph_failed(graph);
}

static bool expect_division(const tw_node *node, size_t input_count, size_t part_count)
{
    const division *parts = node->attributes;
    if (part_count == 0)
        return tw_reject(node, "found no parts; expected at least one");
    if (!tw_expect_signature(node, input_count, division_bytes(part_count)) ||
        !tw_expect_axis(node->inputs[0], parts->axis))
        return false;
    bool ascends_from_zero = parts->bounds[0] == 0;
    for (size_t part = 0; part < part_count; part++)
        ascends_from_zero &= parts->bounds[part] <= parts->bounds[part + 1];
    return ascends_from_zero || tw_reject(node, "the parts' bounds do not ascend from 0");
}

static tw_region part_region(const tw_node *node, size_t part, const tw_layout *whole)
{
    const division *parts = node->attributes;
    tw_region region = {.layout = *whole};
    region.layout.dims[parts->axis] = part_size(parts, part);
    if (tw_layout_count(&region.layout) > 0)
        region.offset = parts->bounds[part] * whole->strides[parts->axis];
    return region;
}

/* ---- Split ---- */

static bool expect_total(const tw_value *x, const division *parts, size_t part_count)
{
    int64_t total = parts->bounds[part_count];
    if (total != x->shape.dims[parts->axis])
        tw_graph_fail(x->graph, TW_INVALID_MODEL,
                      "the parts' sizes add up to %" PRId64 "; expected %" PRId64
                      ", the size of axis %" PRId64 " of shape %s",
                      total, x->shape.dims[parts->axis], parts->axis,
                      tw_shape_format(x->shape).text);
    return !tw_graph_failed(x->graph);
}

static void infer_split(tw_node *node)
{
    const division *parts = node->attributes;
    size_t count = 0;
    if (node->attributes_size > division_bytes(0))
        count = (node->attributes_size - division_bytes(0)) / sizeof(int64_t);
    if (!expect_division(node, 1, count) || !expect_total(node->inputs[0], parts, count))
        return;
    const tw_value *x = node->inputs[0];
    for (size_t part = 0; part < count; part++)
        tw_node_add_output(node, x->dtype,
                           tw_shape_resize(x->shape, (int)parts->axis, part_size(parts, part)));
}

static void split_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value **gradients = tw_graph_allocate(node->graph, node->output_count, sizeof(tw_value *));
    if (!gradients)
        return;
    for (size_t part = 0; part < node->output_count; part++) {
        tw_value *gradient = backward->output_gradients[part];
        gradients[part] = gradient ? gradient : tw_zeros_like(node->outputs[part]);
    }
    backward->input_gradients[0] =
        tw_graph_apply_one(node->graph, &tw_op_concat, gradients, node->output_count,
                           node->attributes, node->attributes_size);
}

static bool view_split(const tw_node *node, size_t output, const tw_layout *input,
                       tw_region *out_region)
{
    *out_region = part_region(node, output, input);
    return true;
}

const tw_op tw_op_split = {
    .name = "split",
    .level = TW_VIEW,
    .infer = infer_split,
    .gradient = split_gradient,
    .view = view_split,
    .describe = describe_division,
};

void tw_split(tw_value *x, int axis, const int64_t *sizes, size_t count, tw_value **out_parts)
{
    for (size_t part = 0; part < count; part++)
        out_parts[part] = tw_placeholder(x->graph);

    division *parts = division_create(x, axis, count);
    if (!parts)
        return;
    for (size_t part = 0; part < count; part++)
        if (!set_part_size(x->graph, parts, part, sizes[part]))
            return;
    if (!expect_total(x, parts, count))
        return;

    tw_value *const *outputs = &x;
    if (count > 1)
        outputs = tw_graph_apply(x->graph, &tw_op_split, &x, 1, parts, division_bytes(count));
    for (size_t part = 0; outputs && part < count; part++)
        out_parts[part] = outputs[part];
}

/* ---- Concat ---- */

static void infer_concat(tw_node *node)
{
    const division *parts = node->attributes;
    size_t count = node->input_count;
    if (!expect_division(node, count, count))
        return;
    const tw_value *first = node->inputs[0];
    int axis = (int)parts->axis;
    for (size_t part = 0; part < count; part++)
        if (!tw_expect_tensor(node, part, "a part", first->dtype,
                              tw_shape_resize(first->shape, axis, part_size(parts, part))))
            return;
    tw_node_add_output(node, first->dtype,
                       tw_shape_resize(first->shape, axis, parts->bounds[count]));
}

static void concat_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    tw_value *const *gradients =
        tw_graph_apply(node->graph, &tw_op_split, backward->output_gradients, 1, node->attributes,
                       node->attributes_size);
    for (size_t part = 0; gradients && part < node->input_count; part++)
        if (backward->wanted[part])
            backward->input_gradients[part] = gradients[part];
}

const tw_op tw_op_concat = {
    .name = "concat",
    .level = TW_ASSEMBLY,
    .infer = infer_concat,
    .gradient = concat_gradient,
    .destination = part_region,
    .describe = describe_division,
};

tw_value *tw_concat(tw_value *const *parts, size_t count, int axis)
{
    tw_graph *graph = parts[0]->graph;
    division *attributes = division_create(parts[0], axis, count);
    if (!attributes)
        return tw_placeholder(graph);
    if (count == 1)
        return parts[0];
    for (size_t part = 0; part < count; part++)
        if (!tw_expect_axis(parts[part], axis) ||
            !set_part_size(graph, attributes, part, parts[part]->shape.dims[axis]))
            return tw_placeholder(graph);
    return tw_graph_apply_one(graph, &tw_op_concat, parts, count, attributes,
                              division_bytes(count));
}

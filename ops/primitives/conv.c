/* Convolution and its two gradients. All three come from one sum, of x * w * y over every input
 * element, weight and output element that meet: each op is that sum's derivative with respect to
 * one of the tensors, given the other two. So they share a shape rule, a gradient and an
 * evaluator. */
#include <inttypes.h>
#include <string.h>

#include "ops/primitives/access.h"
#include "ops/primitives/window.h"
#include "ops/rules.h"

typedef enum conv_role {
    ROLE_X,
    ROLE_W,
    ROLE_Y,
    ROLE_COUNT,
} conv_role;

#define OUTPUT_OPERAND 2

/* For each role, the op that computes it, and the roles of that op's inputs and output. */
static const struct {
    const tw_op *op;
    conv_role roles[ROLE_COUNT];
} forms[ROLE_COUNT] = {
    [ROLE_X] = {&tw_op_conv_input_gradient, {ROLE_Y, ROLE_W, ROLE_X}},
    [ROLE_W] = {&tw_op_conv_weight_gradient, {ROLE_X, ROLE_Y, ROLE_W}},
    [ROLE_Y] = {&tw_op_conv, {ROLE_X, ROLE_W, ROLE_Y}},
};

static const conv_role *operand_roles(const char *op_name)
{
    if (strcmp(op_name, TW_OP_CONV) == 0)
        return forms[ROLE_Y].roles;
    return forms[strcmp(op_name, TW_OP_CONV_INPUT_GRADIENT) == 0 ? ROLE_X : ROLE_W].roles;
}

/* Computes one of the tensors, which are listed by role, from the other two. */
static tw_value *apply_form(conv_role wanted, tw_value *const *tensors,
                            const tw_conv_attributes *attributes)
{
    tw_value *inputs[] = {tensors[forms[wanted].roles[0]], tensors[forms[wanted].roles[1]]};
    return tw_graph_apply_one(inputs[0]->graph, forms[wanted].op, inputs, TW_COUNT_OF(inputs),
                              attributes, sizeof *attributes);
}

/* ---- Shape rule ---- */

typedef struct conv_sizes {
    int64_t examples;
    int64_t channels; /* of x */
    int64_t filters;  /* the channels of y */
} conv_sizes;

static bool find_sizes(const tw_node *node, conv_role output, conv_sizes *out_sizes)
{
    int64_t groups = ((const tw_conv_attributes *)node->attributes)->groups;
    const int64_t *first = node->inputs[0]->shape.dims;
    const int64_t *second = node->inputs[1]->shape.dims;
    if (groups < 1)
        return tw_reject(node, "found %" PRId64 " groups; expected at least 1", groups);

    if (output == ROLE_X) {
        *out_sizes = (conv_sizes){.examples = first[0], .filters = first[1]};
        if (__builtin_mul_overflow(second[1], groups, &out_sizes->channels))
            return tw_reject(node, "%" PRId64 " groups give too many channels", groups);
    } else {
        *out_sizes = (conv_sizes){first[0], first[1], output == ROLE_Y ? second[0] : second[1]};
    }
    if (out_sizes->channels % groups != 0 || out_sizes->filters % groups != 0)
        return tw_reject(
            node, "%" PRId64 " and %" PRId64 " channels do not both divide into %" PRId64 " groups",
            out_sizes->channels, out_sizes->filters, groups);
    return true;
}

static void infer_conv(tw_node *node)
{
    const tw_conv_attributes *attributes = node->attributes;
    const conv_role *roles = operand_roles(node->op->name);
    const char *second_name = roles[1] == ROLE_W ? "the weights" : "the output's gradient";
    conv_sizes sizes = {0};
    if (!tw_expect_signature(node, 2, sizeof *attributes) ||
        !tw_expect_window(node, &attributes->window, attributes->input_sizes) ||
        !tw_expect_least_rank(node, 1, second_name, node->inputs[0]->shape.rank) ||
        !find_sizes(node, roles[OUTPUT_OPERAND], &sizes))
        return;

    const tw_window *window = &attributes->window;
    const int64_t *input_sizes = attributes->input_sizes;
    int64_t group_channels = sizes.channels / attributes->groups;
    const tw_shape shapes[ROLE_COUNT] = {
        [ROLE_X] = tw_window_shape(window, sizes.examples, sizes.channels, input_sizes),
        [ROLE_W] = tw_window_shape(window, sizes.filters, group_channels, window->sizes),
        [ROLE_Y] = tw_window_output_shape(window, sizes.examples, sizes.filters, input_sizes),
    };
    tw_dtype dtype = node->inputs[0]->dtype;
    if (tw_expect_tensor(node, 0, "the input", dtype, shapes[roles[0]]) &&
        tw_expect_tensor(node, 1, second_name, dtype, shapes[roles[1]]))
        tw_node_add_output(node, dtype, shapes[roles[OUTPUT_OPERAND]]);
}

/* ---- Gradient ---- */

static void conv_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    const conv_role *roles = operand_roles(node->op->name);
    tw_value *tensors[ROLE_COUNT] = {NULL};
    tensors[roles[0]] = node->inputs[0];
    tensors[roles[1]] = node->inputs[1];
    tensors[roles[OUTPUT_OPERAND]] = backward->output_gradients[0];
    for (size_t input = 0; input < node->input_count; input++)
        if (backward->wanted[input])
            backward->input_gradients[input] = apply_form(roles[input], tensors, node->attributes);
}

/* ---- Evaluator ---- */

/* The three tensors as dense doubles, by role. */
typedef struct dense_conv {
    const tw_layout *layouts[ROLE_COUNT];
    double *reals[ROLE_COUNT];
    conv_role output;
    int64_t groups;
} dense_conv;

/* Adds to the output what passes through one weight, between a plane of x and a plane of y. */
static void follow_links(const tw_tap *tap, conv_role output, double *x, double *weight, double *y)
{
    const tw_link *end = tap->links + tap->link_count;
    double w = *weight;
    if (output == ROLE_Y) {
        for (const tw_link *link = tap->links; link < end; link++)
            y[link->output] += w * x[link->input];
    } else if (output == ROLE_X) {
        for (const tw_link *link = tap->links; link < end; link++)
            x[link->input] += w * y[link->output];
    } else {
        for (const tw_link *link = tap->links; link < end; link++)
            w += x[link->input] * y[link->output];
        *weight = w;
    }
}

static void add_tap(const dense_conv *conv, const tw_tap *tap)
{
    int64_t examples = conv->layouts[ROLE_X]->dims[0];
    int64_t channels = conv->layouts[ROLE_X]->dims[1];
    int64_t filters = conv->layouts[ROLE_W]->dims[0];
    int64_t group_channels = conv->layouts[ROLE_W]->dims[1];
    int64_t x_plane = tw_plane_size(conv->layouts[ROLE_X]);
    int64_t w_plane = tw_plane_size(conv->layouts[ROLE_W]);
    int64_t y_plane = tw_plane_size(conv->layouts[ROLE_Y]);

    for (int64_t example = 0; example < examples; example++) {
        for (int64_t filter = 0; filter < filters; filter++) {
            int64_t first_channel = filter / (filters / conv->groups) * group_channels;
            double *x = conv->reals[ROLE_X] + (example * channels + first_channel) * x_plane;
            double *w = conv->reals[ROLE_W] + filter * group_channels * w_plane + tap->number;
            double *y = conv->reals[ROLE_Y] + (example * filters + filter) * y_plane;
            for (int64_t channel = 0; channel < group_channels; channel++)
                follow_links(tap, conv->output, &x[channel * x_plane], &w[channel * w_plane], y);
        }
    }
}

static const tw_layout *operand_layout(const tw_node_view *node, size_t operand)
{
    return operand == OUTPUT_OPERAND ? &node->outputs[0] : &node->inputs[operand];
}

/* Scratch holds the three operands as doubles, and then the links of one tap. */
static size_t conv_scratch_bytes(const tw_node_view *node)
{
    const conv_role *roles = operand_roles(node->op);
    size_t bytes = 0;
    for (size_t operand = 0; operand < ROLE_COUNT; operand++) {
        const tw_layout *layout = operand_layout(node, operand);
        bytes += (size_t)tw_layout_count(layout) * sizeof(double);
        if (roles[operand] == ROLE_Y)
            bytes += (size_t)tw_plane_size(layout) * sizeof(tw_link);
    }
    return bytes;
}

/* Each element of y meets one filter, and the scratch is filled even where there is no term. */
static double conv_operations(const tw_node_view *node)
{
    const conv_role *roles = operand_roles(node->op);
    const tw_layout *layouts[ROLE_COUNT] = {NULL};
    for (size_t operand = 0; operand < ROLE_COUNT; operand++)
        layouts[roles[operand]] = operand_layout(node, operand);
    tw_shape weights = tw_layout_shape(layouts[ROLE_W]);
    double filter = (double)tw_shape_count_between(weights, 1, weights.rank);
    return (double)tw_layout_count(layouts[ROLE_Y]) * filter +
           (double)tw_plane_size(layouts[ROLE_Y]);
}

static void evaluate_conv(const tw_evaluation *evaluation)
{
    const tw_conv_attributes *attributes = evaluation->node->attributes;
    const conv_role *roles = operand_roles(evaluation->node->op);
    dense_conv conv = {.output = roles[OUTPUT_OPERAND], .groups = attributes->groups};

    double *unused = evaluation->scratch;
    bool has_terms = true;
    for (size_t operand = 0; operand < ROLE_COUNT; operand++) {
        const tw_layout *layout = operand_layout(evaluation->node, operand);
        int64_t count = tw_layout_count(layout);
        conv.layouts[roles[operand]] = layout;
        conv.reals[roles[operand]] = unused;
        if (operand == OUTPUT_OPERAND)
            memset(unused, 0, (size_t)count * sizeof *unused);
        else
            tw_read_reals(tw_evaluation_input(evaluation, operand), unused);
        unused += count;
        has_terms &= count > 0;
    }

    if (has_terms) {
        tw_tap tap = tw_tap_first(&attributes->window, attributes->input_sizes, (tw_link *)unused);
        for (; tap.cursor.valid; tw_tap_next(&tap))
            add_tap(&conv, &tap);
    }
    tw_write_reals(tw_evaluation_output(evaluation, 0), conv.reals[conv.output]);
}

const tw_op tw_op_conv = {
    .name = TW_OP_CONV,
    .level = TW_PRIMITIVE,
    .infer = infer_conv,
    .gradient = conv_gradient,
    .evaluate = evaluate_conv,
    .scratch_bytes = conv_scratch_bytes,
    .inner_operations = conv_operations,
    .precision = {.use = TW_USES_LOW_TYPE},
    .describe = tw_describe_conv,
};

const tw_op tw_op_conv_input_gradient = {
    .name = TW_OP_CONV_INPUT_GRADIENT,
    .level = TW_PRIMITIVE,
    .infer = infer_conv,
    .gradient = conv_gradient,
    .evaluate = evaluate_conv,
    .scratch_bytes = conv_scratch_bytes,
    .inner_operations = conv_operations,
    .precision = {.use = TW_USES_LOW_TYPE},
    .describe = tw_describe_conv,
};

const tw_op tw_op_conv_weight_gradient = {
    .name = TW_OP_CONV_WEIGHT_GRADIENT,
    .level = TW_PRIMITIVE,
    .infer = infer_conv,
    .gradient = conv_gradient,
    .evaluate = evaluate_conv,
    .scratch_bytes = conv_scratch_bytes,
    .inner_operations = conv_operations,
    .precision = {.use = TW_USES_LOW_TYPE},
    .describe = tw_describe_conv,
};

/* ---- Builders ---- */

static tw_value *build(conv_role wanted, tw_value *const *tensors, const tw_window *window,
                       int64_t groups, const int64_t *input_sizes)
{
    tw_conv_attributes attributes = {.window = tw_window_canonical(window), .groups = groups};
    tw_window_copy_sizes(window, input_sizes, attributes.input_sizes);
    return apply_form(wanted, tensors, &attributes);
}

tw_value *tw_conv(tw_value *x, tw_value *w, const tw_window *window, int64_t groups)
{
    tw_value *tensors[ROLE_COUNT] = {[ROLE_X] = x, [ROLE_W] = w};
    return build(ROLE_Y, tensors, window, groups, &x->shape.dims[TW_FIRST_SPATIAL_AXIS]);
}

tw_value *tw_conv_input_gradient(tw_value *dy, tw_value *w, const tw_window *window, int64_t groups,
                                 const int64_t *input_sizes)
{
    tw_value *tensors[ROLE_COUNT] = {[ROLE_W] = w, [ROLE_Y] = dy};
    return build(ROLE_X, tensors, window, groups, input_sizes);
}

tw_value *tw_conv_weight_gradient(tw_value *x, tw_value *dy, const tw_window *window,
                                  int64_t groups)
{
    tw_value *tensors[ROLE_COUNT] = {[ROLE_X] = x, [ROLE_Y] = dy};
    return build(ROLE_W, tensors, window, groups, &x->shape.dims[TW_FIRST_SPATIAL_AXIS]);
}

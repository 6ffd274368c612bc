/* The maximum or mean of each window, and their gradients. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/primitives/access.h"
#include "ops/primitives/window.h"
#include "ops/rules.h"

/* ---- Shape rules ---- */

#define MOST_DOUBTFUL_WINDOWS 256

/* Whether the window at this position along an axis has a tap inside the input. */
static bool window_touches_input(const tw_pool_attributes *attributes, int axis, int64_t position)
{
    const tw_window *window = &attributes->window;
    int64_t dilation = window->dilations[axis];
    int64_t start = position * window->strides[axis] - window->pads_begin[axis];
    int64_t taps_before = start < 0 ? (dilation - 1 - start) / dilation : 0;
    return taps_before < window->sizes[axis] &&
           start + taps_before * dilation < attributes->input_sizes[axis];
}

/* The first and the last window are the likeliest to miss the input. Others can only if they start
 * in the leading pad, with taps so far apart that the input fits between two. */
static bool expect_maxima(const tw_node *node, int axis)
{
    const tw_pool_attributes *attributes = node->attributes;
    const tw_window *window = &attributes->window;
    int64_t input_size = attributes->input_sizes[axis];
    int64_t last = tw_window_positions(window, axis, input_size) - 1;
    int64_t last_in_pad = window->pads_begin[axis] / window->strides[axis];
    int64_t last_doubtful = last < last_in_pad ? last : last_in_pad;
    if (window->dilations[axis] <= input_size)
        last_doubtful = 0;
    if (last_doubtful > MOST_DOUBTFUL_WINDOWS) {
        tw_graph_fail(
            node->graph, TW_UNSUPPORTED,
            "the dilation on spatial axis %d is larger than the input, and then the limit "
            "is %d windows that start in the padding; use smaller pads",
            axis, MOST_DOUBTFUL_WINDOWS);
        return false;
    }

    bool all_touch = window_touches_input(attributes, axis, last);
    for (int64_t position = 0; position <= last_doubtful; position++)
        all_touch = all_touch && window_touches_input(attributes, axis, position);
    return all_touch ||
           tw_reject(node,
                     "a window on spatial axis %d holds nothing but padding, so it has "
                     "no maximum; use smaller pads",
                     axis);
}

static bool expect_pooling(const tw_node *node, size_t input_count)
{
    const tw_pool_attributes *attributes = node->attributes;
    if (!tw_expect_signature(node, input_count, sizeof *attributes) ||
        !tw_expect_window(node, &attributes->window, attributes->input_sizes))
        return false;
    if (attributes->pooling == TW_POOL_MEAN && node->op != &tw_op_max_pool_gradient)
        return true;
    if (attributes->pooling != TW_POOL_MAX || node->op == &tw_op_mean_pool_gradient)
        return tw_reject(node, "pooling %" PRId64 " is not one of this op's", attributes->pooling);
    for (int axis = 0; axis < attributes->window.rank; axis++)
        if (!expect_maxima(node, axis))
            return false;
    return true;
}

static tw_shape shape_of_x(const tw_node *node)
{
    const tw_pool_attributes *attributes = node->attributes;
    const int64_t *dims = node->inputs[0]->shape.dims;
    return tw_window_shape(&attributes->window, dims[0], dims[1], attributes->input_sizes);
}

static tw_shape shape_of_y(const tw_node *node)
{
    const tw_pool_attributes *attributes = node->attributes;
    const int64_t *dims = node->inputs[0]->shape.dims;
    return tw_window_output_shape(&attributes->window, dims[0], dims[1], attributes->input_sizes);
}

static bool expect_x(const tw_node *node)
{
    return tw_expect_tensor(node, 0, "the input", node->inputs[0]->dtype, shape_of_x(node));
}

static bool expect_dy(const tw_node *node)
{
    return tw_expect_tensor(node, node->input_count - 1, "the output's gradient",
                            node->inputs[0]->dtype, shape_of_y(node));
}

static void infer_pool(tw_node *node)
{
    if (expect_pooling(node, 1) && expect_x(node))
        tw_node_add_output(node, node->inputs[0]->dtype, shape_of_y(node));
}

static void infer_max_pool_gradient(tw_node *node)
{
    if (expect_pooling(node, 2) && expect_x(node) && expect_dy(node))
        tw_node_add_output(node, node->inputs[0]->dtype, shape_of_x(node));
}

static void infer_mean_pool_gradient(tw_node *node)
{
    if (expect_pooling(node, 1) && expect_dy(node))
        tw_node_add_output(node, node->inputs[0]->dtype, shape_of_x(node));
}

/* ---- Gradient ---- */

/* Mean pooling is linear, so it and its gradient op are each other's gradients. */
static void pool_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    const tw_pool_attributes *attributes = node->attributes;
    tw_value *dy = backward->output_gradients[0];
    if (attributes->pooling == TW_POOL_MAX) {
        tw_value *inputs[] = {node->inputs[0], dy};
        backward->input_gradients[0] =
            tw_graph_apply_one(node->graph, &tw_op_max_pool_gradient, inputs, TW_COUNT_OF(inputs),
                               attributes, sizeof *attributes);
    } else {
        const tw_op *adjoint = node->op == &tw_op_pool ? &tw_op_mean_pool_gradient : &tw_op_pool;
        backward->input_gradients[0] =
            tw_graph_apply_one(node->graph, adjoint, &dy, 1, attributes, sizeof *attributes);
    }
}

/* ---- Evaluators ---- */

/* Dense arrays in scratch, in the order of these fields. x and y also hold their gradients. */
typedef struct dense_pool {
    const tw_pool_attributes *attributes;
    int64_t planes, x_plane, y_plane;
    double *x, *y;
    int64_t *winners; /* for each element of y, the position in x of its maximum */
    tw_link *links;
} dense_pool;

static dense_pool measure_pool(const tw_node_view *node)
{
    const tw_pool_attributes *attributes = node->attributes;
    const tw_window *window = &attributes->window;
    return (dense_pool){
        .attributes = attributes,
        .planes = node->inputs[0].dims[0] * node->inputs[0].dims[1],
        .x_plane = tw_shape_count(tw_window_shape(window, 1, 1, attributes->input_sizes)),
        .y_plane = tw_shape_count(tw_window_output_shape(window, 1, 1, attributes->input_sizes)),
    };
}

static size_t pool_scratch_bytes(const tw_node_view *node)
{
    dense_pool pool = measure_pool(node);
    return (size_t)(pool.planes * pool.x_plane) * sizeof *pool.x +
           (size_t)(pool.planes * pool.y_plane) * (sizeof *pool.y + sizeof *pool.winners) +
           (size_t)pool.y_plane * sizeof *pool.links;
}

static double window_size(const tw_window *window)
{
    return (double)tw_shape_count(tw_window_shape(window, 1, 1, window->sizes));
}

static double pool_operations(const tw_node_view *node)
{
    dense_pool pool = measure_pool(node);
    return (double)pool.planes * (double)pool.y_plane * window_size(&pool.attributes->window);
}

/* With every array zeroed. */
static dense_pool place_pool(const tw_evaluation *evaluation)
{
    dense_pool pool = measure_pool(evaluation->node);
    memset(evaluation->scratch, 0, pool_scratch_bytes(evaluation->node));
    pool.x = evaluation->scratch;
    pool.y = pool.x + pool.planes * pool.x_plane;
    pool.winners = (int64_t *)(pool.y + pool.planes * pool.y_plane);
    pool.links = (tw_link *)(pool.winners + pool.planes * pool.y_plane);
    return pool;
}

typedef void link_visitor(const dense_pool *pool, int64_t in_x, int64_t in_y);

/* Visits each element of each window. Within a window the order is row-major. */
static void visit_links(const dense_pool *pool, link_visitor *visit)
{
    const tw_pool_attributes *attributes = pool->attributes;
    tw_tap tap = tw_tap_first(&attributes->window, attributes->input_sizes, pool->links);
    for (; tap.cursor.valid; tw_tap_next(&tap))
        for (int64_t plane = 0; plane < pool->planes; plane++)
            for (int64_t i = 0; i < tap.link_count; i++)
                visit(pool, plane * pool->x_plane + tap.links[i].input,
                      plane * pool->y_plane + tap.links[i].output);
}

static void add_to_y(const dense_pool *pool, int64_t in_x, int64_t in_y)
{
    pool->y[in_y] += pool->x[in_x];
}

static void add_to_x(const dense_pool *pool, int64_t in_x, int64_t in_y)
{
    pool->x[in_x] += pool->y[in_y];
}

static void challenge_winner(const dense_pool *pool, int64_t in_x, int64_t in_y)
{
    int64_t winner = pool->winners[in_y];
    if (winner < 0 || pool->x[in_x] > pool->x[winner] || isnan(pool->x[in_x]))
        pool->winners[in_y] = in_x;
}

static void find_winners(const dense_pool *pool)
{
    for (int64_t i = 0; i < pool->planes * pool->y_plane; i++)
        pool->winners[i] = -1;
    visit_links(pool, challenge_winner);
}

static void divide_y_by_window_size(const dense_pool *pool)
{
    double size = window_size(&pool->attributes->window);
    for (int64_t i = 0; i < pool->planes * pool->y_plane; i++)
        pool->y[i] /= size;
}

static void evaluate_pool(const tw_evaluation *evaluation)
{
    dense_pool pool = place_pool(evaluation);
    tw_read_reals(tw_evaluation_input(evaluation, 0), pool.x);
    if (pool.attributes->pooling == TW_POOL_MAX) {
        find_winners(&pool);
        for (int64_t i = 0; i < pool.planes * pool.y_plane; i++)
            pool.y[i] = pool.x[pool.winners[i]];
    } else {
        visit_links(&pool, add_to_y);
        divide_y_by_window_size(&pool);
    }
    tw_write_reals(tw_evaluation_output(evaluation, 0), pool.y);
}

static void evaluate_max_pool_gradient(const tw_evaluation *evaluation)
{
    dense_pool pool = place_pool(evaluation);
    tw_read_reals(tw_evaluation_input(evaluation, 0), pool.x);
    tw_read_reals(tw_evaluation_input(evaluation, 1), pool.y);
    find_winners(&pool);
    memset(pool.x, 0, (size_t)(pool.planes * pool.x_plane) * sizeof *pool.x);
    for (int64_t i = 0; i < pool.planes * pool.y_plane; i++)
        add_to_x(&pool, pool.winners[i], i);
    tw_write_reals(tw_evaluation_output(evaluation, 0), pool.x);
}

static void evaluate_mean_pool_gradient(const tw_evaluation *evaluation)
{
    dense_pool pool = place_pool(evaluation);
    tw_read_reals(tw_evaluation_input(evaluation, 0), pool.y);
    divide_y_by_window_size(&pool);
    visit_links(&pool, add_to_x);
    tw_write_reals(tw_evaluation_output(evaluation, 0), pool.x);
}

const tw_op tw_op_pool = {
    .name = TW_OP_POOL,
    .level = TW_PRIMITIVE,
    .infer = infer_pool,
    .gradient = pool_gradient,
    .evaluate = evaluate_pool,
    .scratch_bytes = pool_scratch_bytes,
    .inner_operations = pool_operations,
    .precision = {.use = TW_FOLLOWS_INPUTS},
    .describe = tw_describe_pool,
};

const tw_op tw_op_max_pool_gradient = {
    .name = TW_OP_MAX_POOL_GRADIENT,
    .level = TW_PRIMITIVE,
    .infer = infer_max_pool_gradient,
    .backward_only = true,
    .evaluate = evaluate_max_pool_gradient,
    .scratch_bytes = pool_scratch_bytes,
    .inner_operations = pool_operations,
    .precision = {.use = TW_FOLLOWS_INPUTS},
    .describe = tw_describe_pool,
};

const tw_op tw_op_mean_pool_gradient = {
    .name = TW_OP_MEAN_POOL_GRADIENT,
    .level = TW_PRIMITIVE,
    .infer = infer_mean_pool_gradient,
    .gradient = pool_gradient,
    .evaluate = evaluate_mean_pool_gradient,
    .scratch_bytes = pool_scratch_bytes,
    .inner_operations = pool_operations,
    .precision = {.use = TW_FOLLOWS_INPUTS},
    .describe = tw_describe_pool,
};

tw_value *tw_pool(tw_pooling pooling, tw_value *x, const tw_window *window)
{
    tw_pool_attributes attributes = {.window = tw_window_canonical(window), .pooling = pooling};
    tw_window_copy_sizes(window, &x->shape.dims[TW_FIRST_SPATIAL_AXIS], attributes.input_sizes);
    return tw_graph_apply_one(x->graph, &tw_op_pool, &x, 1, &attributes, sizeof attributes);
}

/* Sampling images at coordinates that are data, and making such coordinates. */
#include "ops/onnx/registry.h"
#include "ops/onnx/resampling.h"

/* ---- GridSample ---- */

#define FIRST_OPSET_WITH_ANY_RANK 20
#define MOST_TAPS 4
#define CUBIC_A (-0.75)

typedef enum padding_mode {
    ZEROS,
    BORDER,
    REFLECTION,
} padding_mode;

typedef struct grid_settings {
    tw_interpolation interpolation;
    padding_mode padding;
    bool align_corners;
} grid_settings;

/* The taps along one axis, counted from the element at or below a coordinate. Each one's weight is
 * a polynomial in the distance from that element, whose degree is one less than their number. */
typedef struct tap_filter {
    int64_t count;
    double steps[MOST_TAPS];
    double coefficients[MOST_TAPS][MOST_TAPS]; /* by falling power, and then by tap */
} tap_filter;

static const tap_filter linear_filter = {2, {0, 1}, {{-1, 1}, {1, 0}}};

static const tap_filter cubic_filter = {
    4,
    {-1, 0, 1, 2},
    {
        {CUBIC_A, CUBIC_A + 2, -CUBIC_A - 2, -CUBIC_A},
        {-2 * CUBIC_A, -CUBIC_A - 3, 2 * CUBIC_A + 3, CUBIC_A},
        {CUBIC_A, 0, -CUBIC_A, 0},
        {0, 1, 0, 0},
    },
};

/* Where each point of the grid reads, along some of the axes. All are [examples, taps, points]. */
typedef struct footprint {
    tw_value *offsets; /* row-major */
    tw_value *inside;
    tw_value *weights; /* NULL for nearest */
} footprint;

static grid_settings read_grid_settings(tw_lowering *lowering)
{
    static const char *const planar_modes[] = {"bilinear", "nearest", "bicubic", NULL};
    static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
    static const tw_interpolation interpolations[] = {TW_LINEAR, TW_NEAREST, TW_CUBIC};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};

    bool is_planar = lowering->opset < FIRST_OPSET_WITH_ANY_RANK;
    int mode = tw_attribute_choice(lowering, "mode", is_planar ? planar_modes : modes);
    grid_settings settings = {.interpolation = interpolations[mode]};
    settings.padding = (padding_mode)tw_attribute_choice(lowering, "padding_mode", paddings);
    settings.align_corners = tw_attribute_flag(lowering, "align_corners", false);
    return settings;
}

/* The distance in elements between the coordinates -1 and 1. */
static double image_span(bool align_corners, int64_t size)
{
    return (double)(align_corners ? size - 1 : size);
}

static tw_value *reflect(tw_value *coordinate, double low, double span)
{
    tw_value *period = tw_like(coordinate, 2 * span);
    tw_value *distance = tw_unary(TW_EW_ABS, tw_offset(coordinate, -low));
    tw_value *phase = tw_binary(TW_EW_REMAINDER, distance, period);
    tw_value *goes_forward = tw_less_equal(phase, tw_like(phase, span));
    return tw_offset(tw_select(goes_forward, phase, tw_subtract(period, phase)), low);
}

/* Applies the padding mode. As in PyTorch, a coordinate on the border gets no gradient. */
static tw_value *confine(const grid_settings *settings, tw_value *coordinate, int64_t size)
{
    if (settings->padding == ZEROS)
        return coordinate;
    if (settings->padding == REFLECTION && size > 1)
        coordinate = reflect(coordinate, settings->align_corners ? 0 : -0.5,
                             image_span(settings->align_corners, size));

    tw_value *first = tw_like(coordinate, 0);
    tw_value *last = tw_like(coordinate, (double)(size - 1));
    coordinate = tw_select(tw_less_equal(coordinate, first), first, coordinate);
    return tw_select(tw_less_equal(last, coordinate), last, coordinate);
}

/* A number for each tap, of model's type, shaped to broadcast over a footprint. */
static tw_value *per_tap(const tw_value *model, const tap_filter *filter, const double *numbers)
{
    tw_shape shape = TW_SHAPE(1, filter->count, 1);
    return tw_cast(tw_graph_borrow_constant(model->graph, TW_F64, shape, numbers), model->dtype);
}

static tw_value *tap_weights(const tap_filter *filter, tw_value *distance)
{
    tw_value *weights = per_tap(distance, filter, filter->coefficients[0]);
    for (int64_t term = 1; term < filter->count; term++)
        weights = tw_add(tw_multiply(weights, distance),
                         per_tap(distance, filter, filter->coefficients[term]));
    return weights;
}

/* normalized is [examples, 1, points], and runs from -1 to 1 across the image. */
static footprint axis_footprint(const grid_settings *settings, tw_value *normalized, int64_t size)
{
    double span = image_span(settings->align_corners, size);
    tw_value *coordinate =
        tw_offset(tw_scale(tw_offset(normalized, 1), span / 2), settings->align_corners ? 0 : -0.5);
    /* The cubic filter lies over the padded image, so there the taps are confined instead. */
    bool is_cubic = settings->interpolation == TW_CUBIC;
    if (!is_cubic)
        coordinate = confine(settings, coordinate, size);

    footprint result = {0};
    if (settings->interpolation == TW_NEAREST) {
        result.offsets = tw_cast(tw_unary(TW_EW_ROUND, coordinate), TW_I64);
    } else {
        const tap_filter *filter = is_cubic ? &cubic_filter : &linear_filter;
        tw_value *below = tw_unary(TW_EW_FLOOR, coordinate);
        tw_value *taps = tw_add(below, per_tap(below, filter, filter->steps));
        result.offsets = tw_cast(is_cubic ? confine(settings, taps, size) : taps, TW_I64);
        result.weights = tap_weights(filter, tw_subtract(coordinate, below));
    }
    result.inside = tw_in_range(result.offsets, 0, size);
    return result;
}

/* Combines each tap of outer with each tap of inner. */
static tw_value *cross_taps(tw_opcode opcode, tw_value *outer, tw_value *inner)
{
    tw_value *pairs = tw_binary(opcode, tw_unsqueeze(outer, 2), tw_unsqueeze(inner, 1));
    const int64_t *dims = pairs->shape.dims;
    return tw_reshape(pairs, TW_SHAPE(dims[0], dims[1] * dims[2], dims[3]));
}

/* Extends a footprint by the next axis, which has this size. */
static footprint cross_footprints(footprint outer, footprint inner, int64_t size)
{
    tw_value *starts = tw_multiply(outer.offsets, tw_integer(outer.offsets->graph, TW_I64, size));
    footprint result = {.offsets = cross_taps(TW_EW_ADD, starts, inner.offsets)};
    result.inside = cross_taps(TW_EW_AND, outer.inside, inner.inside);
    if (outer.weights && inner.weights)
        result.weights = cross_taps(TW_EW_MULTIPLY, outer.weights, inner.weights);
    return result;
}

static footprint grid_footprint(const grid_settings *settings, tw_value *grid, tw_shape image)
{
    int rank = image.rank - 2;
    int64_t points = tw_shape_count_between(grid->shape, 1, 1 + rank);
    tw_value *list = tw_reshape(tw_widen(grid), TW_SHAPE(image.dims[0], points, rank));
    tw_value *components = tw_swap_axes(list, 1, 2);

    /* A point's components name the axes from the last to the first. */
    footprint result =
        axis_footprint(settings, tw_narrow(components, 1, rank - 1, 1), image.dims[2]);
    for (int axis = 1; axis < rank; axis++) {
        int64_t size = image.dims[2 + axis];
        footprint next =
            axis_footprint(settings, tw_narrow(components, 1, rank - 1 - axis, 1), size);
        result = cross_footprints(result, next, size);
    }
    return result;
}

static bool expect_grid(tw_lowering *lowering)
{
    tw_shape image = lowering->inputs[0]->shape;
    if (!tw_lowering_expect_rank(lowering, 0, 3, TW_MAX_RANK) ||
        !tw_lowering_expect_rank(lowering, 1, image.rank, image.rank))
        return false;
    const tw_value *grid = lowering->inputs[1];
    if (!tw_dtype_is_float(grid->dtype))
        tw_lowering_fail(lowering, "the grid has type %s; expected floats",
                         tw_dtype_name(grid->dtype));
    tw_shape expected = grid->shape;
    expected.dims[0] = image.dims[0];
    expected.dims[image.rank - 1] = image.rank - 2;
    return tw_lowering_expect_shape(lowering, 1, expected);
}

/* Reads x [examples, elements, channels], and gives [examples, points, channels]. With the channels
 * last, one lookup serves them all. */
static tw_value *sample(tw_value *x, footprint reads)
{
    if (tw_graph_failed(x->graph))
        return x;
    const int64_t *dims = reads.offsets->shape.dims;
    int64_t channels = x->shape.dims[2];
    tw_value *offsets = tw_select(reads.inside, reads.offsets, tw_like(reads.offsets, -1));
    offsets = tw_broadcast(tw_reshape(offsets, TW_SHAPE(dims[0], dims[1] * dims[2], 1)),
                           TW_SHAPE(dims[0], dims[1] * dims[2], channels));
    if (!reads.weights)
        return tw_gather(x, offsets, 1);

    tw_value *samples = tw_gather(tw_as_real(x), offsets, 1);
    samples = tw_reshape(samples, TW_SHAPE(dims[0], dims[1], dims[2], channels));
    tw_value *weights = tw_unsqueeze(tw_cast(reads.weights, samples->dtype), 3);
    return tw_cast(tw_sum_taps(samples, weights), x->dtype);
}

static tw_value *lower_grid_sample(tw_lowering *lowering)
{
    grid_settings settings = read_grid_settings(lowering);
    if (!expect_grid(lowering))
        return NULL;
    tw_value *x = lowering->inputs[0];
    tw_value *grid = lowering->inputs[1];
    tw_shape shape = x->shape;
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = grid->shape.dims[axis - 1];

    tw_value *pixels = tw_swap_axes(tw_merge_axes_from(x, 2), 1, 2);
    tw_value *y = sample(pixels, grid_footprint(&settings, grid, x->shape));
    return tw_reshape(tw_swap_axes(y, 1, 2), shape);
}

/* ---- AffineGrid ---- */

/* The coordinates from -1 to 1 of an axis's elements. A single element lies at 0. */
static tw_value *normalized_positions(const tw_value *model, int64_t size, bool align_corners)
{
    tw_value *positions = tw_cast(tw_iota(model->graph, size), TW_F64);
    tw_value *centered = tw_offset(positions, -(double)(size - 1) / 2);
    double half_span = size > 1 ? image_span(align_corners, size) / 2 : 1;
    return tw_cast(tw_divide(centered, tw_like(centered, half_span)), model->dtype);
}

/* Builds [examples, components, sizes...], in which each component lies in one piece. */
static tw_value *lower_affine_grid(tw_lowering *lowering)
{
    bool align_corners = tw_attribute_flag(lowering, "align_corners", false);
    tw_shape image = tw_lowering_shape(lowering, tw_resolve_integers(lowering, 1, "size"));
    if (image.rank != 4 && image.rank != 5)
        return tw_lowering_fail(lowering, "'size' is %s; expected 4 or 5 numbers",
                                tw_shape_format(image).text);
    int rank = image.rank - 2;
    if (!tw_lowering_expect_shape(lowering, 0, TW_SHAPE(image.dims[0], rank, rank + 1)))
        return NULL;

    tw_value *theta = lowering->inputs[0];
    tw_shape column = {image.rank, {image.dims[0], rank, 1, 1, 1}};
    tw_value *grid = tw_reshape(tw_narrow(theta, 2, rank, 1), column);
    for (int axis = 0; axis < rank; axis++) {
        tw_value *slope = tw_reshape(tw_narrow(theta, 2, rank - 1 - axis, 1), column);
        tw_value *positions = normalized_positions(theta, image.dims[2 + axis], align_corners);
        grid = tw_add(grid, tw_multiply(slope, tw_along_axis(positions, 2 + axis, image.rank)));
    }
    return tw_move_axis(grid, 1, image.rank - 1);
}

const tw_onnx_op tw_onnx_sampling_ops[] = {
    {"AffineGrid", 20, {2, 2}, .lower = lower_affine_grid, .widens = true},
    {"GridSample", 16, {2, 2}, .lower = lower_grid_sample},
    {0},
};

/* The ops that draw random numbers. The step's key decides them; a seed attribute chooses among
 * streams, and does not make a node repeat itself. Only Dropout depends on the mode. */
#include <inttypes.h>
#include <math.h>

#include "ops/onnx/registry.h"

/* ---- Dropout ---- */

static uint64_t dropout_stream(tw_lowering *lowering)
{
    if (!tw_attribute_is_set(lowering, "seed"))
        return lowering->random_stream;
    int64_t seed = tw_attribute_integer(lowering, "seed", 0);
    return tw_hash_combine(lowering->random_stream, (uint64_t)seed);
}

/* The share of elements to drop. Before opset 12 a file cannot ask for training mode. */
static double dropout_ratio(tw_lowering *lowering)
{
    if (!tw_moved_to_input(lowering, "ratio", 1, 12) || !lowering->training ||
        !tw_resolve_integer(lowering, 2, "training_mode", false))
        return 0;
    double ratio = tw_resolve_real(lowering, 1, "ratio", 0.5);
    if (ratio >= 0 && ratio < 1)
        return ratio;
    tw_lowering_fail(lowering, "the ratio is %g; expected at least 0 and less than 1", ratio);
    return 0;
}

/* The elements that tw_dropout keeps. */
static tw_value *dropout_mask(tw_lowering *lowering, double ratio)
{
    const tw_value *x = lowering->inputs[0];
    if (ratio == 0)
        return tw_full(lowering->graph, lowering->opset >= 10 ? TW_BOOL : x->dtype, x->shape, 1);
    tw_value *draws = tw_random(lowering->random_key, dropout_stream(lowering), x->shape);
    return tw_less_equal(tw_like(draws, ratio), draws);
}

static tw_value *lower_dropout(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    double ratio = dropout_ratio(lowering);
    if (tw_lowering_wants(lowering, 1))
        tw_lowering_set_output(lowering, 1, dropout_mask(lowering, ratio));
    return ratio == 0 ? x : tw_dropout(x, lowering->random_key, dropout_stream(lowering), ratio);
}

/* ---- Draws ---- */

/* The spacing of tw_random's numbers. */
static const double draw_resolution = 0x1p-24;

/* Numbers in [0, 1) of the accumulation type for a float type. A node's rounds are independent. */
static tw_value *draw_uniform(tw_lowering *lowering, uint64_t round, tw_dtype dtype, tw_shape shape)
{
    double seed = tw_attribute_real(lowering, "seed", 0);
    uint64_t seeded = tw_hash_combine(lowering->random_stream, tw_hash(&seed, sizeof seed));
    uint64_t stream = tw_hash_combine(seeded, round);
    tw_value *coarse = tw_random(lowering->random_key, stream, shape);
    if (dtype != TW_F64)
        return coarse;
    tw_value *fine = tw_random(lowering->random_key, tw_hash_combine(stream, 1), shape);
    return tw_add(tw_cast(coarse, TW_F64), tw_scale(tw_cast(fine, TW_F64), draw_resolution));
}

/* ---- RandomUniform, RandomNormal and their Like forms, which have an input ---- */

static bool read_result_type(tw_lowering *lowering, tw_dtype *out_dtype, tw_shape *out_shape)
{
    const tw_value *model = tw_lowering_optional_input(lowering, 0);
    if (!model)
        tw_attribute_require(lowering, "shape");
    *out_shape = model ? model->shape
                       : tw_lowering_shape(lowering, tw_attribute_integers(lowering, "shape"));
    *out_dtype = tw_attribute_dtype(lowering, "dtype", model ? model->dtype : TW_F32);
    if (!tw_dtype_is_float(*out_dtype))
        tw_lowering_fail(lowering, "the result would be %s; expected 'dtype' to name a float type",
                         tw_dtype_name(*out_dtype));
    return !tw_lowering_failed(lowering);
}

static tw_value *lower_random_uniform(tw_lowering *lowering)
{
    tw_dtype dtype;
    tw_shape shape;
    if (!read_result_type(lowering, &dtype, &shape))
        return NULL;
    double low = tw_attribute_real(lowering, "low", 0);
    double high = tw_attribute_real(lowering, "high", 1);
    tw_value *draws = draw_uniform(lowering, 0, dtype, shape);
    tw_value *y = tw_cast(tw_offset(tw_scale(draws, high - low), low), dtype);

    /* Rounding can reach the open end, in bf16 once in 512 draws. Those wrap around. */
    return tw_select(tw_equal(y, tw_like(y, high)), tw_like(y, low), y);
}

/* The Box-Muller transform. */
static tw_value *lower_random_normal(tw_lowering *lowering)
{
    tw_dtype dtype;
    tw_shape shape;
    if (!read_result_type(lowering, &dtype, &shape))
        return NULL;
    tw_value *logarithm = tw_unary(TW_EW_LOG1P, tw_negate(draw_uniform(lowering, 0, dtype, shape)));
    tw_value *radius = tw_sqrt(tw_scale(logarithm, -2));
    tw_value *angle = tw_scale(draw_uniform(lowering, 1, dtype, shape), 2 * M_PI);
    tw_value *standard = tw_multiply(radius, tw_unary(TW_EW_COS, angle));

    tw_value *spread = tw_scale(standard, tw_attribute_real(lowering, "scale", 1));
    return tw_cast(tw_offset(spread, tw_attribute_real(lowering, "mean", 0)), dtype);
}

/* ---- Bernoulli and Multinomial ---- */

static bool expect_float_input(tw_lowering *lowering)
{
    tw_dtype dtype = lowering->inputs[0]->dtype;
    if (!tw_dtype_is_float(dtype))
        tw_lowering_fail(lowering, "input '%s' has type %s; expected a float type",
                         lowering->node->input[0], tw_dtype_name(dtype));
    return !tw_lowering_failed(lowering);
}

static tw_value *lower_bernoulli(tw_lowering *lowering)
{
    tw_value *chances = lowering->inputs[0];
    if (!expect_float_input(lowering))
        return NULL;
    tw_value *draws = draw_uniform(lowering, 0, chances->dtype, chances->shape);
    tw_dtype dtype = tw_attribute_dtype(lowering, "dtype", chances->dtype);
    return tw_cast(tw_less(draws, tw_widen(chances)), dtype);
}

/* For each target, the first position in its row of rising bounds that is above it, or else the
 * last. Bisection needs no tensor of all targets against all bounds. */
static tw_value *find_first_above(tw_value *bounds, tw_value *targets)
{
    tw_graph *graph = bounds->graph;
    tw_value *positions = tw_full(graph, TW_I64, targets->shape, 0);
    for (int64_t candidates = bounds->shape.dims[1]; candidates > 1; candidates -= candidates / 2) {
        tw_value *upper_half = tw_add(positions, tw_integer(graph, TW_I64, candidates / 2));
        tw_value *bound_below = tw_gather(bounds, tw_offset(upper_half, -1), 1);
        positions = tw_select(tw_less_equal(bound_below, targets), upper_half, positions);
    }
    return positions;
}

static tw_value *lower_multinomial(tw_lowering *lowering)
{
    tw_value *logits = lowering->inputs[0];
    tw_dtype dtype = tw_attribute_dtype(lowering, "dtype", TW_I32);
    int64_t samples = tw_attribute_integer(lowering, "sample_size", 1);
    if (!tw_lowering_expect_rank(lowering, 0, 2, 2) || !expect_float_input(lowering))
        return NULL;
    int64_t classes = logits->shape.dims[1];
    if (classes == 0)
        return tw_lowering_fail(lowering, "the input has shape %s; expected at least one class",
                                tw_shape_format(logits->shape).text);
    if (samples < 0)
        return tw_lowering_fail(
            lowering, "attribute 'sample_size' is %" PRId64 "; expected 0 or more", samples);
    if (dtype != TW_I32 && dtype != TW_I64)
        return tw_lowering_fail(lowering, "attribute 'dtype' is %s; expected i32 or i64",
                                tw_dtype_name(dtype));

    /* Scaling by the rounded total keeps the targets out of trailing classes that have no chance.
     */
    tw_value *bounds = tw_scan(TW_REDUCE_SUM, tw_softmax(tw_widen(logits), 1), 1);
    tw_shape shape = TW_SHAPE(logits->shape.dims[0], samples);
    tw_value *targets = tw_multiply(draw_uniform(lowering, 0, logits->dtype, shape),
                                    tw_narrow(bounds, 1, classes - 1, 1));
    return tw_cast(find_first_above(bounds, targets), dtype);
}

const tw_onnx_op tw_onnx_random_ops[] = {
    {"Bernoulli", 15, {1, 1}, .lower = lower_bernoulli},
    {"Dropout", 1, {1, 3}, .lower = lower_dropout, .settings = TW_INPUTS_FROM(1)},
    {"Multinomial", 7, {1, 1}, .lower = lower_multinomial},
    {"RandomNormal", 1, {0, 0}, .lower = lower_random_normal},
    {"RandomNormalLike", 1, {1, 1}, .lower = lower_random_normal},
    {"RandomUniform", 1, {0, 0}, .lower = lower_random_uniform},
    {"RandomUniformLike", 1, {1, 1}, .lower = lower_random_uniform},
    {0},
};

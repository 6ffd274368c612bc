/* The activations that take more than one instruction; elementwise.c has the others.
 *
 * Gradients come from differentiating these formulas. So the side that a comparison gives to a kink
 * is chosen to match PyTorch, and a branch that is not taken must stay finite too, since zero times
 * infinity would put NaN into the gradient. */
#include "ops/onnx/activations.h"

#include <math.h>

#include "ops/onnx/registry.h"

static tw_value *is_positive(tw_value *x)
{
    return tw_less(tw_like(x, 0), x);
}

tw_value *tw_clamp(tw_value *x, tw_value *low, tw_value *high)
{
    if (low)
        x = tw_select(tw_less(x, low), low, x);
    return high ? tw_select(tw_less(high, x), high, x) : x;
}

/* Clamps to [0, high], with no gradient at the ends. */
static tw_value *saturate(tw_value *x, double high)
{
    tw_value *limit = tw_like(x, high);
    return tw_select(tw_less_equal(limit, x), limit, tw_unary(TW_EW_RELU, x));
}

/* NULL if there is none. */
static tw_value *clip_bound(tw_lowering *lowering, const char *name, size_t index)
{
    if (tw_moved_to_input(lowering, name, index, 11))
        return tw_lowering_optional_input(lowering, index) ? tw_lowering_scalar(lowering, index)
                                                           : NULL;
    if (!tw_attribute_is_set(lowering, name))
        return NULL;
    return tw_like(lowering->inputs[0], tw_attribute_real(lowering, name, 0));
}

static tw_value *lower_clip(tw_lowering *lowering)
{
    tw_value *low = clip_bound(lowering, "min", 1);
    tw_value *high = clip_bound(lowering, "max", 2);
    return tw_clamp(lowering->inputs[0], low, high);
}

tw_value *tw_leaky_relu(tw_value *x, double alpha)
{
    return tw_select(is_positive(x), x, tw_scale(x, alpha));
}

static tw_value *lower_leaky_relu(tw_lowering *lowering)
{
    return tw_leaky_relu(lowering->inputs[0], tw_attribute_real(lowering, "alpha", 0.01F));
}

static tw_value *lower_prelu(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    tw_value *slope = tw_broadcast(lowering->inputs[1], x->shape);
    return tw_select(is_positive(x), x, tw_multiply(x, slope));
}

tw_value *tw_thresholded_relu(tw_value *x, double alpha)
{
    return tw_mask(tw_less(tw_like(x, alpha), x), x);
}

static tw_value *lower_thresholded_relu(tw_lowering *lowering)
{
    return tw_thresholded_relu(lowering->inputs[0], tw_attribute_real(lowering, "alpha", 1));
}

static tw_value *lower_shrink(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    double bias = tw_attribute_real(lowering, "bias", 0);
    double lambda = tw_attribute_real(lowering, "lambd", 0.5);
    tw_value *upper = tw_mask(tw_less(tw_like(x, lambda), x), tw_offset(x, -bias));
    return tw_select(tw_less(x, tw_like(x, -lambda)), tw_offset(x, bias), upper);
}

tw_value *tw_exponential_unit(tw_value *x, double alpha, double rate)
{
    tw_value *positive = is_positive(x);
    tw_value *exponent = tw_scale(tw_select(positive, tw_like(x, 0), x), rate);
    return tw_select(positive, x, tw_scale(tw_unary(TW_EW_EXPM1, exponent), alpha));
}

static tw_value *lower_elu(tw_lowering *lowering)
{
    return tw_exponential_unit(lowering->inputs[0], tw_attribute_real(lowering, "alpha", 1), 1);
}

static tw_value *lower_selu(tw_lowering *lowering)
{
    double alpha = tw_attribute_real(lowering, "alpha", 1.67326324F);
    double gamma = tw_attribute_real(lowering, "gamma", 1.05070099F);
    return tw_scale(tw_exponential_unit(lowering->inputs[0], alpha, 1), gamma);
}

static tw_value *lower_celu(tw_lowering *lowering)
{
    double alpha = tw_attribute_real(lowering, "alpha", 1);
    if (alpha == 0)
        return tw_lowering_fail(lowering, "attribute 'alpha' is 0; expected any other number");
    return tw_exponential_unit(lowering->inputs[0], alpha, 1 / alpha);
}

static tw_value *lower_gelu(tw_lowering *lowering)
{
    static const char *const approximations[] = {"none", "tanh", NULL};
    bool uses_tanh = tw_attribute_choice(lowering, "approximate", approximations) == 1;
    return tw_gelu(lowering->inputs[0], uses_tanh);
}

tw_value *tw_hard_sigmoid(tw_value *x, double alpha, double beta)
{
    return saturate(tw_offset(tw_scale(x, alpha), beta), 1);
}

static tw_value *lower_hard_sigmoid(tw_lowering *lowering)
{
    double alpha = tw_attribute_real(lowering, "alpha", 0.2F);
    double beta = tw_attribute_real(lowering, "beta", 0.5);
    return tw_hard_sigmoid(lowering->inputs[0], alpha, beta);
}

static tw_value *lower_hard_swish(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    return tw_multiply(x, tw_scale(saturate(tw_offset(x, 3), 6), 1.0 / 6));
}

static tw_value *lower_swish(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    double alpha = tw_attribute_real(lowering, "alpha", 1);
    return tw_multiply(x, tw_unary(TW_EW_SIGMOID, tw_scale(x, alpha)));
}

/* max(x, 0) + log(1 + exp(-|x|)), with a select for |x| so that the slope at 0 is one half. */
tw_value *tw_softplus(tw_value *x)
{
    tw_value *exponent = tw_select(is_positive(x), tw_negate(x), x);
    return tw_add(tw_unary(TW_EW_RELU, x), tw_unary(TW_EW_LOG1P, tw_exp(exponent)));
}

static tw_value *lower_softplus(tw_lowering *lowering)
{
    return tw_softplus(lowering->inputs[0]);
}

static tw_value *lower_mish(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    return tw_multiply(x, tw_unary(TW_EW_TANH, tw_softplus(x)));
}

tw_value *tw_softsign(tw_value *x)
{
    return tw_divide(x, tw_offset(tw_unary(TW_EW_ABS, x), 1));
}

static tw_value *lower_softsign(tw_lowering *lowering)
{
    return tw_softsign(lowering->inputs[0]);
}

const tw_onnx_op tw_onnx_activation_ops[] = {
    {"Celu", 12, {1, 1}, .lower = lower_celu, .widens = true},
    {"Clip", 1, {1, 3}, .lower = lower_clip, .settings = TW_INPUTS_FROM(1)},
    {"Elu", 1, {1, 1}, .lower = lower_elu, .widens = true},
    {"Gelu", 20, {1, 1}, .lower = lower_gelu},
    {"HardSigmoid", 1, {1, 1}, .lower = lower_hard_sigmoid, .widens = true},
    {"HardSwish", 14, {1, 1}, .lower = lower_hard_swish, .widens = true},
    {"LeakyRelu", 1, {1, 1}, .lower = lower_leaky_relu, .widens = true},
    {"Mish", 18, {1, 1}, .lower = lower_mish, .widens = true},
    {"PRelu", 1, {2, 2}, .lower = lower_prelu},
    {"Selu", 1, {1, 1}, .lower = lower_selu, .widens = true},
    {"Shrink", 9, {1, 1}, .lower = lower_shrink, .widens = true},
    {"Softplus", 1, {1, 1}, .lower = lower_softplus, .widens = true},
    {"Softsign", 1, {1, 1}, .lower = lower_softsign, .widens = true},
    {"Swish", 24, {1, 1}, .lower = lower_swish, .widens = true},
    {"ThresholdedRelu", 10, {1, 1}, .lower = lower_thresholded_relu, .widens = true},
    {0},
};

/* The ops that draw random numbers. The step's key decides them, so seed attributes are ignored. */
#include "ops/onnx/registry.h"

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
    tw_value *draws = tw_random(lowering->random_key, lowering->random_stream, x->shape);
    return tw_less_equal(tw_like(draws, ratio), draws);
}

static tw_value *lower_dropout(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    double ratio = dropout_ratio(lowering);
    if (tw_lowering_wants(lowering, 1))
        tw_lowering_set_output(lowering, 1, dropout_mask(lowering, ratio));
    return ratio == 0 ? x : tw_dropout(x, lowering->random_key, lowering->random_stream, ratio);
}

const tw_onnx_op tw_onnx_random_ops[] = {
    {"Dropout", 1, {1, 3}, .lower = lower_dropout, .settings = TW_INPUTS_FROM(1)},
    {0},
};

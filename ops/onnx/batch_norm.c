/* Batch normalisation, in training and evaluation mode. */
#include "ops/onnx/registry.h"

enum batch_norm_input {
    SCALE = 1,
    BIAS = 2,
    MEAN = 3,
    VARIANCE = 4,
};

/* Before opset 14, a node is in training mode if it has outputs for the statistics. */
static bool file_asks_for_training(tw_lowering *lowering)
{
    if (lowering->opset >= 14)
        return tw_attribute_flag(lowering, "training_mode", false);
    for (size_t i = 1; i < lowering->output_count; i++)
        if (lowering->node->output[i][0] != '\0')
            return true;
    return false;
}

static bool wants_statistics(const tw_lowering *lowering)
{
    for (size_t i = 1; i < lowering->output_count; i++)
        if (lowering->wanted[i])
            return true;
    return false;
}

/* An input of the node, shaped and typed to combine with x. */
static tw_value *per_channel(tw_lowering *lowering, size_t index, const tw_value *x)
{
    return tw_along_axis(tw_cast(lowering->inputs[index], x->dtype), 1, x->shape.rank);
}

static tw_value *normalize_by_running_statistics(tw_lowering *lowering, tw_value *x, double epsilon)
{
    tw_value *wide = tw_widen(x);
    tw_value *deviation = tw_sqrt(tw_offset(per_channel(lowering, VARIANCE, wide), epsilon));
    tw_value *factor = tw_divide(per_channel(lowering, SCALE, wide), deviation);
    tw_value *centered = tw_subtract(wide, per_channel(lowering, MEAN, wide));
    tw_value *y = tw_add(tw_multiply(centered, factor), per_channel(lowering, BIAS, wide));
    return tw_cast(y, x->dtype);
}

/* ONNX's momentum is the weight of the old value, which is one minus PyTorch's. */
static tw_value *moving_average(tw_value *running, tw_value *batch, double momentum)
{
    tw_value *old = tw_widen(running);
    tw_value *news = tw_scale(tw_cast(tw_stop_gradient(batch), old->dtype), 1 - momentum);
    return tw_cast(tw_add(tw_scale(old, momentum), news), running->dtype);
}

/* A statistic that several nodes share takes their updates in turn. */
static void update_statistic(tw_value *running, tw_value *batch, double momentum)
{
    if (running->kind == TW_VALUE_VARIABLE)
        tw_graph_assign(running, moving_average(tw_graph_assigned(running), batch, momentum));
}

/* As in PyTorch, the variance that is kept is the unbiased one. A single element has none, and an
 * empty batch has no statistics at all. */
static void update_statistics(tw_lowering *lowering, tw_shape shape, tw_normalized batch,
                              double momentum)
{
    double count = (double)shape.dims[0] * (double)tw_shape_count_between(shape, 2, shape.rank);
    if (count > 0)
        update_statistic(lowering->inputs[MEAN], batch.mean, momentum);
    if (count > 1)
        update_statistic(lowering->inputs[VARIANCE], tw_scale(batch.variance, count / (count - 1)),
                         momentum);
}

/* The node's own outputs follow ONNX, whose running variance is biased. */
static void set_statistics_outputs(tw_lowering *lowering, tw_normalized batch, double momentum)
{
    tw_value *const *inputs = lowering->inputs;
    tw_lowering_set_output(lowering, 1, moving_average(inputs[MEAN], batch.mean, momentum));
    tw_lowering_set_output(lowering, 2, moving_average(inputs[VARIANCE], batch.variance, momentum));
    if (lowering->opset < 14) {
        tw_dtype dtype = batch.y->dtype;
        tw_lowering_set_output(lowering, 3, tw_cast(tw_stop_gradient(batch.mean), dtype));
        tw_lowering_set_output(lowering, 4, tw_cast(tw_stop_gradient(batch.variance), dtype));
    }
}

static tw_value *normalize_by_batch(tw_lowering *lowering, tw_value *x, double epsilon)
{
    double momentum = tw_attribute_real(lowering, "momentum", 0.9F);
    tw_normalized batch =
        tw_batch_norm(x, lowering->inputs[SCALE], lowering->inputs[BIAS], epsilon);
    if (wants_statistics(lowering))
        set_statistics_outputs(lowering, batch, momentum);
    if (lowering->training)
        update_statistics(lowering, x->shape, batch, momentum);
    return batch.y;
}

static tw_value *lower_batch_normalization(tw_lowering *lowering)
{
    tw_value *input = lowering->inputs[0];
    tw_lowering_expect_rank(lowering, 0, 1, TW_MAX_RANK);
    /* A vector is a batch with one channel. */
    tw_value *x = input->shape.rank == 1 ? tw_unsqueeze(input, 1) : input;
    for (size_t i = SCALE; i <= VARIANCE; i++)
        if (!tw_lowering_expect_shape(lowering, i, TW_SHAPE(x->shape.dims[1])))
            return NULL;

    double epsilon = tw_attribute_real(lowering, "epsilon", 1e-5F);
    bool by_batch =
        file_asks_for_training(lowering) && (lowering->training || wants_statistics(lowering));
    tw_value *y = by_batch ? normalize_by_batch(lowering, x, epsilon)
                           : normalize_by_running_statistics(lowering, x, epsilon);
    return tw_reshape(y, input->shape);
}

const tw_onnx_op tw_onnx_batch_norm_ops[] = {
    {"BatchNormalization",
     1,
     {5, 5},
     .lower = lower_batch_normalization,
     .statistics = TW_INPUT_BIT(MEAN) | TW_INPUT_BIT(VARIANCE)},
    {0},
};

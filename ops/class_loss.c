/* Classification losses over any class axis, with class weights and an ignored label. */
#include <inttypes.h>

#include "ops/rules.h"

static tw_shape shape_of_labels(tw_shape scores, int class_axis)
{
    tw_shape labels = {0};
    for (int axis = 0; axis < scores.rank; axis++)
        if (axis != class_axis)
            labels.dims[labels.rank++] = scores.dims[axis];
    return labels;
}

static void expect_labels(const tw_class_loss_inputs *inputs)
{
    const tw_value *labels = inputs->labels;
    tw_shape scores = inputs->scores->shape;
    tw_shape expected = shape_of_labels(scores, inputs->class_axis);
    if (tw_dtype_is_integer(labels->dtype) && tw_shape_equal(labels->shape, expected))
        return;

    const char *remedy = "";
    if (tw_shape_equal(labels->shape, scores) && scores.dims[inputs->class_axis] > 1)
        remedy = "; convert one-hot labels to class indices";
    tw_graph_fail(labels->graph, TW_INVALID_MODEL,
                  "the labels are %s %s; expected integers of shape %s for scores of shape %s%s",
                  tw_dtype_name(labels->dtype), tw_shape_format(labels->shape).text,
                  tw_shape_format(expected).text, tw_shape_format(scores).text, remedy);
}

static bool expect_inputs(const tw_class_loss_inputs *inputs)
{
    const tw_value *scores = inputs->scores;
    const tw_value *weights = inputs->class_weights;
    tw_graph *graph = scores->graph;
    if (!tw_expect_axis(scores, inputs->class_axis))
        return false;

    if (!tw_dtype_is_float(scores->dtype))
        tw_graph_fail(graph, TW_INVALID_MODEL, "the scores are %s; expected a float type",
                      tw_dtype_name(scores->dtype));
    expect_labels(inputs);
    tw_shape classes = TW_SHAPE(scores->shape.dims[inputs->class_axis]);
    if (weights && !tw_shape_equal(weights->shape, classes))
        tw_graph_fail(graph, TW_INVALID_MODEL, "the class weights have shape %s; expected %s",
                      tw_shape_format(weights->shape).text, tw_shape_format(classes).text);
    return !tw_graph_failed(graph);
}

/* Labels as the ops take them. */
typedef struct checked_labels {
    tw_value *classes; /* i64; outside the class axis where ignored */
    tw_value *counted; /* bool; false where ignored */
} checked_labels;

static checked_labels check_labels(const tw_class_loss_inputs *inputs)
{
    tw_graph *graph = inputs->scores->graph;
    int64_t class_count = inputs->scores->shape.dims[inputs->class_axis];
    tw_value *labels = tw_cast(inputs->labels, TW_I64);
    tw_value *is_class = tw_in_range(labels, 0, class_count);
    const char *classes = tw_graph_format(graph, "0 to %" PRId64, class_count - 1);
    if (!inputs->has_ignored_label) {
        tw_check_each(labels, is_class, "label", classes);
        return (checked_labels){labels, tw_full(graph, TW_BOOL, labels->shape, 1)};
    }

    int64_t ignored_label = inputs->ignored_label;
    tw_value *is_ignored = tw_equal(labels, tw_integer(graph, TW_I64, ignored_label));
    const char *expected =
        tw_graph_format(graph, "%s, or %" PRId64 " to ignore an example", classes, ignored_label);
    tw_check_each(labels, tw_or(is_class, is_ignored), "label", expected);
    if (ignored_label < 0 || ignored_label >= class_count)
        return (checked_labels){labels, is_class};
    return (checked_labels){tw_select(is_ignored, tw_like(labels, -1), labels), tw_not(is_ignored)};
}

static tw_value *losses_of_logits(tw_value *logits, tw_value *classes, int class_axis)
{
    int64_t row_count = tw_shape_count(classes->shape);
    tw_value *rows = tw_reshape(tw_move_axis(logits, class_axis, logits->shape.rank - 1),
                                TW_SHAPE(row_count, logits->shape.dims[class_axis]));
    tw_value *losses = tw_cross_entropy(rows, tw_reshape(classes, TW_SHAPE(row_count)));
    return tw_reshape(losses, classes->shape);
}

static tw_value *losses_of_log_probabilities(tw_value *scores, tw_value *classes, int class_axis)
{
    tw_value *chosen = tw_gather(scores, tw_unsqueeze(classes, class_axis), class_axis);
    return tw_negate(tw_widen(tw_squeeze(chosen, class_axis)));
}

tw_class_loss tw_class_losses(const tw_class_loss_inputs *inputs)
{
    tw_value *scores = inputs->scores;
    if (!expect_inputs(inputs))
        return (tw_class_loss){tw_placeholder(scores->graph), tw_placeholder(scores->graph)};

    checked_labels labels = check_labels(inputs);
    tw_value *losses =
        inputs->scores_are_logits
            ? losses_of_logits(scores, labels.classes, inputs->class_axis)
            : losses_of_log_probabilities(scores, labels.classes, inputs->class_axis);
    if (!inputs->class_weights)
        return (tw_class_loss){losses, tw_cast(labels.counted, losses->dtype)};

    tw_value *weights = tw_take(tw_cast(inputs->class_weights, losses->dtype), labels.classes, 0);
    return (tw_class_loss){tw_multiply(losses, weights), weights};
}

tw_value *tw_class_loss_mean(tw_class_loss loss)
{
    tw_value *weight = tw_reduce_all(TW_REDUCE_SUM, loss.weights);
    tw_value *divisor = tw_select(tw_equal(weight, tw_like(weight, 0)), tw_like(weight, 1), weight);
    tw_value *total = tw_reduce_all(TW_REDUCE_SUM, loss.losses);
    tw_value *mean = tw_divide(total, divisor);
    mean->tally.total = total;
    mean->tally.count = weight;
    return mean;
}

tw_value *tw_mark_as_sum(tw_value *sum)
{
    if (!sum->tally.total)
        sum->tally.total = sum;
    return sum;
}

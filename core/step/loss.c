#include "core/step/loss.h"

static tw_shape without_axis(tw_shape shape, int removed)
{
    tw_shape rest = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != removed)
            rest.dims[rest.rank++] = shape.dims[axis];
    return rest;
}

static tw_shape without_unit_axes(tw_shape shape)
{
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        if (shape.dims[axis] == 1)
            shape = without_axis(shape, axis);
    return shape;
}

/* The axis that the option names, counted from 0, or 0 if it names none that may hold classes. */
static int named_class_axis(int64_t class_axis, int rank)
{
    if (class_axis == TW_NO_INTEGER || class_axis <= -rank || class_axis >= rank)
        return 0;
    return (int)(class_axis < 0 ? class_axis + rank : class_axis);
}

tw_tensor tw_loss_guess_label(const tw_loss_term *term, const tw_value *output)
{
    tw_tensor label = {NULL, tw_dtype_accumulator(output->dtype), output->shape, NULL};
    if (!tw_loss_has_classes(term->kind))
        return label;

    /* Sequence models put their classes last, and image models second. */
    int axis = named_class_axis(term->class_axis, output->shape.rank);
    if (axis == 0)
        axis = output->shape.rank == 3 ? 2 : 1;
    label.dtype = TW_I64;
    label.shape = without_axis(output->shape, axis);
    return label;
}

/* How well a label's shape suits the expected one. Labels are reshaped but never reordered. */
typedef enum fit {
    NO_FIT,
    FLATTENED, /* one of the two has the other's examples, or all its elements, flattened */
    UNIT_AXES, /* they differ in axes of size 1 */
    EXACT,
} fit;

static fit judge_fit(tw_shape label, tw_shape expected)
{
    if (tw_shape_equal(label, expected))
        return EXACT;
    if (tw_shape_equal(without_unit_axes(label), without_unit_axes(expected)))
        return UNIT_AXES;
    if (tw_shape_count(label) != tw_shape_count(expected) || label.rank == 0 || expected.rank == 0)
        return NO_FIT;
    bool same_examples = label.dims[0] == expected.dims[0];
    bool flat_examples = same_examples && (label.rank == 2 || expected.rank == 2);
    return flat_examples || expected.rank == 1 ? FLATTENED : NO_FIT;
}

/* The axis whose removal gives the label's shape, or 0 after failing the graph. */
static int find_class_axis(const tw_loss_term *term, const tw_value *scores, const tw_value *label)
{
    tw_graph *graph = scores->graph;
    tw_shape shape = scores->shape;
    int named = named_class_axis(term->class_axis, shape.rank);
    if (shape.rank < 2 || (term->class_axis != TW_NO_INTEGER && named == 0)) {
        tw_graph_fail(graph, TW_INVALID_ARGUMENT,
                      "the output has the shape %s, but the class axis must be one of its axes "
                      "after the first",
                      tw_shape_format(shape).text);
        return 0;
    }

    int best = 0;
    int rival = 0;
    fit best_fit = NO_FIT;
    for (int axis = 1; axis < shape.rank; axis++) {
        fit found =
            named && axis != named ? NO_FIT : judge_fit(label->shape, without_axis(shape, axis));
        bool wins_ties = term->prefers_last_axis && axis == shape.rank - 1 && found != NO_FIT;
        if (found > best_fit || (found == best_fit && wins_ties)) {
            best = axis;
            best_fit = found;
            rival = 0;
        } else if (found == best_fit && found != NO_FIT) {
            rival = axis;
        }
    }

    if (best == 0 || !tw_dtype_is_integer(label->dtype)) {
        tw_tensor expected = tw_loss_guess_label(term, scores);
        tw_graph_fail(graph, TW_INVALID_DATA,
                      "a batch of '%s' is %s %s, expected class indices of type i64 and shape "
                      "%s for the output %s%s",
                      label->name, tw_dtype_name(label->dtype), tw_shape_format(label->shape).text,
                      tw_shape_format(best ? label->shape : expected.shape).text,
                      tw_shape_format(shape).text,
                      tw_shape_equal(label->shape, shape) ? "; one-hot labels need an argmax" : "");
    } else if (rival) {
        tw_graph_fail(graph, TW_INVALID_ARGUMENT,
                      "with the output %s and labels %s, the classes could be on axis %d or %d; "
                      "choose with --class-axis",
                      tw_shape_format(shape).text, tw_shape_format(label->shape).text, best, rival);
    }
    return tw_graph_failed(graph) ? 0 : best;
}

static tw_loss_elements class_elements(const tw_loss_term *term, tw_value *scores, tw_value *label)
{
    int axis = find_class_axis(term, scores, label);
    label = tw_reshape(label, without_axis(scores->shape, axis));
    tw_class_loss loss = tw_class_losses(&(tw_class_loss_inputs){
        .scores = scores,
        .scores_are_logits = term->kind == TW_LOSS_CROSS_ENTROPY,
        .class_axis = axis,
        .labels = label,
        .has_ignored_label = true,
        .ignored_label = term->ignored_label,
    });
    tw_value *predicted = tw_squeeze(tw_reduce(TW_REDUCE_ARGMAX, scores, tw_axis(axis)), axis);
    tw_value *counted = tw_not(tw_equal(loss.weights, tw_like(loss.weights, 0)));
    tw_value *hits = tw_and(counted, tw_equal(predicted, tw_cast(label, TW_I64)));
    return (tw_loss_elements){loss.losses, loss.weights, hits, scores->shape.dims[axis]};
}

/* max(x, 0) - x * target + log(1 + exp(-|x|)), which neither overflows nor has a kink at 0. */
static tw_value *binary_cross_entropy(tw_value *x, tw_value *target)
{
    tw_value *tail = tw_unary(TW_EW_LOG1P, tw_exp(tw_negate(tw_unary(TW_EW_ABS, x))));
    return tw_add(tw_subtract(tw_maximum(x, tw_like(x, 0)), tw_multiply(x, target)), tail);
}

static tw_loss_elements target_elements(tw_loss_kind kind, tw_value *output, tw_value *label)
{
    if (judge_fit(label->shape, output->shape) == NO_FIT)
        tw_graph_fail(output->graph, TW_INVALID_DATA,
                      "a batch of '%s' has the shape %s, expected the output's shape %s; "
                      "labels are never broadcast",
                      label->name, tw_shape_format(label->shape).text,
                      tw_shape_format(output->shape).text);
    tw_value *x = tw_widen(output);
    tw_value *target = tw_cast(tw_reshape(label, x->shape), x->dtype);

    tw_loss_elements terms = {.weights = tw_full(x->graph, x->dtype, x->shape, 1)};
    if (kind == TW_LOSS_BCE) {
        terms.losses = binary_cross_entropy(x, target);
        terms.hits = tw_equal(tw_less(tw_like(x, 0), x), tw_less(tw_like(x, 0.5), target));
    } else {
        tw_value *error = tw_subtract(x, target);
        terms.losses = kind == TW_LOSS_MSE ? tw_square(error) : tw_unary(TW_EW_ABS, error);
    }
    return terms;
}

tw_value *tw_loss_select_positions(tw_value *output, tw_value *positions)
{
    tw_shape shape = output->shape;
    if (shape.rank < 2 || positions->shape.rank != 2 || positions->shape.dims[0] != shape.dims[0])
        return tw_graph_fail(output->graph, TW_INVALID_DATA,
                             "a batch of '%s' has the shape %s, expected [examples, positions] for "
                             "the output %s",
                             positions->name, tw_shape_format(positions->shape).text,
                             tw_shape_format(shape).text);
    tw_value *indices = tw_checked_indices(positions, shape.dims[1]);
    for (int axis = 2; axis < shape.rank; axis++)
        indices = tw_unsqueeze(indices, axis);
    shape.dims[1] = positions->shape.dims[1];
    return tw_gather(output, tw_broadcast(indices, shape), 1);
}

tw_loss_elements tw_loss_attach(const tw_loss_term *term, tw_value *output, tw_value *label)
{
    if (!tw_dtype_is_float(output->dtype))
        tw_graph_fail(output->graph, TW_INVALID_MODEL, "the output is %s, expected a float",
                      tw_dtype_name(output->dtype));
    return tw_loss_has_classes(term->kind) ? class_elements(term, output, label)
                                           : target_elements(term->kind, output, label);
}

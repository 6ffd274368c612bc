#include "core/train/loss.h"

#include <string.h>

bool tw_loss_has_classes(tw_loss_kind kind)
{
    return kind == TW_LOSS_CROSS_ENTROPY || kind == TW_LOSS_NLL;
}

bool tw_loss_classifies(tw_loss_kind kind)
{
    return tw_loss_has_classes(kind) || kind == TW_LOSS_BCE;
}

static tw_status check_attachable(const tw_model *model)
{
    if (model->outputs.count == 0)
        return tw_fail(TW_INVALID_MODEL, "%s has no output to attach a loss to", model->source);
    for (size_t i = 0; i < model->inputs.count; i++)
        if (strcmp(model->inputs.items[i].name, TW_LABEL_NAME) == 0)
            return tw_fail(TW_INVALID_ARGUMENT,
                           "%s already has an input '" TW_LABEL_NAME "', so it probably computes "
                           "its own loss; leave the loss option out, or rename the input",
                           model->source);
    return NULL;
}

tw_status tw_loss_find_output(const tw_model *model, tw_loss_kind kind, size_t *out_position)
{
    *out_position = 0;
    if (kind != TW_LOSS_IN_GRAPH)
        return check_attachable(model);

    /* An output whose shape the file leaves open may still turn out to be a scalar. */
    size_t count = model->outputs.count;
    size_t first_open = count;
    for (size_t i = 0; i < count; i++) {
        const tw_tensor *output = &model->outputs.items[i];
        if (output->dtype != TW_NO_DTYPE && !tw_dtype_is_float(output->dtype))
            continue;
        if (output->shape.rank == 0 || tw_shape_equal(output->shape, TW_SHAPE(1))) {
            *out_position = i;
            return NULL;
        }
        if (output->shape.rank == TW_FREE && first_open == count)
            first_open = i;
    }
    if (first_open == count)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s has no float output of shape [] or [1] to be the loss; attach one with "
                       "--loss cross-entropy, nll, mse, l1 or bce",
                       model->source);
    *out_position = first_open;
    return NULL;
}

static const Onnx__NodeProto *producer_of(const Onnx__GraphProto *graph, const char *name)
{
    for (size_t i = graph->n_node; i-- > 0;) {
        const Onnx__NodeProto *node = graph->node[i];
        if (node->n_output == 0 || strcmp(node->output[0], name) != 0)
            continue;
        if (!tw_onnx_node_is(node, "Identity") || node->n_input == 0)
            return node;
        name = node->input[0];
    }
    return NULL;
}

void tw_loss_warn_of_misuse(const tw_model *model, tw_loss_kind kind)
{
    bool takes_logits = kind == TW_LOSS_CROSS_ENTROPY || kind == TW_LOSS_BCE;
    if ((!takes_logits && kind != TW_LOSS_NLL) || model->outputs.count == 0)
        return;
    const Onnx__NodeProto *last = producer_of(model->proto->graph, model->outputs.items[0].name);
    if (last && (tw_onnx_node_is(last, "Softmax") || tw_onnx_node_is(last, "Sigmoid")))
        tw_log(model->context, TW_LOG_WARNING,
               "the model ends in %s '%s', which gives probabilities, but the loss takes %s, so it "
               "will learn poorly; export the model %s",
               last->op_type, tw_onnx_node_label(last),
               takes_logits ? "logits" : "log-probabilities",
               takes_logits ? "without that last op" : "with LogSoftmax");
}

tw_tensor tw_loss_describe_label(const tw_model *model, tw_loss_kind kind)
{
    tw_dtype real = model->outputs.items[0].dtype == TW_F64 ? TW_F64 : TW_F32;
    return (tw_tensor){
        .name = TW_LABEL_NAME,
        .dtype = tw_loss_has_classes(kind) ? TW_I64 : real,
        .shape.rank = TW_FREE,
    };
}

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

tw_tensor tw_loss_guess_label(tw_loss_kind kind, int64_t class_axis, const tw_value *output)
{
    tw_tensor label = {TW_LABEL_NAME, tw_dtype_accumulator(output->dtype), output->shape, NULL};
    if (!tw_loss_has_classes(kind))
        return label;

    /* Sequence models put their classes last, and image models second. */
    int axis = named_class_axis(class_axis, output->shape.rank);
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
static int find_class_axis(int64_t class_axis, const tw_value *scores, const tw_value *label)
{
    tw_graph *graph = scores->graph;
    tw_shape shape = scores->shape;
    int named = named_class_axis(class_axis, shape.rank);
    if (shape.rank < 2 || (class_axis != TW_NO_INTEGER && named == 0)) {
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
        if (found > best_fit) {
            best = axis;
            best_fit = found;
            rival = 0;
        } else if (found == best_fit && found != NO_FIT) {
            rival = axis;
        }
    }

    if (best == 0 || !tw_dtype_is_integer(label->dtype)) {
        tw_tensor expected = tw_loss_guess_label(TW_LOSS_CROSS_ENTROPY, class_axis, scores);
        tw_graph_fail(
            graph, TW_INVALID_DATA,
            "a batch of '" TW_LABEL_NAME "' is %s %s, expected class indices of type i64 and shape "
            "%s for the output %s%s",
            tw_dtype_name(label->dtype), tw_shape_format(label->shape).text,
            tw_shape_format(best ? label->shape : expected.shape).text, tw_shape_format(shape).text,
            tw_shape_equal(label->shape, shape) ? "; one-hot labels need an argmax" : "");
    } else if (rival) {
        tw_graph_fail(graph, TW_INVALID_ARGUMENT,
                      "with the output %s and labels %s, the classes could be on axis %d or %d; "
                      "choose with --class-axis",
                      tw_shape_format(shape).text, tw_shape_format(label->shape).text, best, rival);
    }
    return tw_graph_failed(graph) ? 0 : best;
}

static tw_loss_terms class_terms(tw_loss_kind kind, int64_t class_axis, tw_value *scores,
                                 tw_value *label)
{
    int axis = find_class_axis(class_axis, scores, label);
    label = tw_reshape(label, without_axis(scores->shape, axis));
    tw_class_loss loss = tw_class_losses(&(tw_class_loss_inputs){
        .scores = scores,
        .scores_are_logits = kind == TW_LOSS_CROSS_ENTROPY,
        .class_axis = axis,
        .labels = label,
        .has_ignored_label = true,
        .ignored_label = TW_IGNORED_LABEL,
    });
    tw_value *predicted = tw_squeeze(tw_reduce(TW_REDUCE_ARGMAX, scores, tw_axis(axis)), axis);
    tw_value *hits = tw_equal(predicted, tw_cast(label, TW_I64));
    return (tw_loss_terms){loss.losses, loss.weights, hits, scores->shape.dims[axis]};
}

/* max(x, 0) - x * target + log(1 + exp(-|x|)), which neither overflows nor has a kink at 0. */
static tw_value *binary_cross_entropy(tw_value *x, tw_value *target)
{
    tw_value *tail = tw_unary(TW_EW_LOG1P, tw_exp(tw_negate(tw_unary(TW_EW_ABS, x))));
    return tw_add(tw_subtract(tw_maximum(x, tw_like(x, 0)), tw_multiply(x, target)), tail);
}

static tw_loss_terms target_terms(tw_loss_kind kind, tw_value *output, tw_value *label)
{
    if (judge_fit(label->shape, output->shape) == NO_FIT)
        tw_graph_fail(output->graph, TW_INVALID_DATA,
                      "a batch of '" TW_LABEL_NAME
                      "' has the shape %s, expected the output's shape %s; "
                      "labels are never broadcast",
                      tw_shape_format(label->shape).text, tw_shape_format(output->shape).text);
    tw_value *x = tw_widen(output);
    tw_value *target = tw_cast(tw_reshape(label, x->shape), x->dtype);

    tw_loss_terms terms = {.weights = tw_full(x->graph, x->dtype, x->shape, 1)};
    if (kind == TW_LOSS_BCE) {
        terms.losses = binary_cross_entropy(x, target);
        terms.hits = tw_equal(tw_less(tw_like(x, 0), x), tw_less(tw_like(x, 0.5), target));
    } else {
        tw_value *error = tw_subtract(x, target);
        terms.losses = kind == TW_LOSS_MSE ? tw_square(error) : tw_unary(TW_EW_ABS, error);
    }
    return terms;
}

tw_loss_terms tw_loss_attach(tw_loss_kind kind, int64_t class_axis, tw_value *output,
                             tw_value *label)
{
    if (!tw_dtype_is_float(output->dtype))
        tw_graph_fail(output->graph, TW_INVALID_MODEL,
                      "the model's first output is %s, expected a float",
                      tw_dtype_name(output->dtype));
    return tw_loss_has_classes(kind) ? class_terms(kind, class_axis, output, label)
                                     : target_terms(kind, output, label);
}

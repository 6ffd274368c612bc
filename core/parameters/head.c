/* The option num-classes: a new last layer, for another number of classes. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/scalar.h"
#include "core/parameters/class_axis.h"
#include "core/parameters/steps.h"

typedef struct head {
    tw_survey *survey;
    tw_edit *edit;
    const Onnx__NodeProto *layer;
    tw_text_list addends; /* what Add nodes between the layer and the output add */
    tw_class_change change;
    int64_t fan_in;
} head;

/* ---- Finding the layer ---- */

static bool is_class_loss(const Onnx__NodeProto *node)
{
    return tw_onnx_node_is(node, "SoftmaxCrossEntropyLoss") ||
           tw_onnx_node_is(node, "NegativeLogLikelihoodLoss");
}

static tw_status find_layer(head *self)
{
    const tw_survey *survey = self->survey;
    const char *output = survey->model->outputs.items[0].name;
    const Onnx__NodeProto *node = tw_uses_of(&survey->uses, output)->producer;
    while (node && !tw_onnx_node_is_layer(node)) {
        const char *scores =
            is_class_loss(node) ? tw_onnx_input(node, 0) : tw_class_input(survey, node);
        if (scores[0] == '\0')
            return tw_fail(TW_INVALID_ARGUMENT,
                           "the output '%s' comes from %s '%s', expected a Gemm, MatMul or Conv "
                           "with only changes of shape and activations after it",
                           output, node->op_type, tw_onnx_node_label(node));
        if (tw_onnx_node_is(node, "Add") &&
            !TW_APPEND(survey->arena, &self->addends, node->input[scores == node->input[0]]))
            return tw_out_of_memory();
        node = tw_uses_of(&survey->uses, scores)->producer;
    }
    self->layer = node;
    if (!node)
        return tw_fail(TW_INVALID_ARGUMENT, "no Gemm, MatMul or Conv leads to the output '%s'",
                       output);
    return NULL;
}

/* ---- Finding its weights ---- */

static bool has_one_consumer(const tw_survey *survey, const char *name)
{
    const tw_usage *usage = tw_uses_of(&survey->uses, name);
    size_t count = 0;
    for (size_t i = 0; i < usage->uses.count; i++)
        count += !tw_use_reads_only_shape(usage->uses.items[i]);
    return count == 1;
}

static bool is_tied(const tw_survey *survey, size_t index)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->choices[i].role == TW_ROLE_TIED &&
            (i == index || survey->choices[i].owner == index))
            return true;
    return false;
}

static bool swaps_axes(const Onnx__NodeProto *node)
{
    const Onnx__AttributeProto *order = tw_onnx_attribute(node, "perm");
    return tw_onnx_node_is(node, "Transpose") &&
           (!order || (order->n_ints == 2 && order->ints[0] == 1));
}

typedef struct stored_operand {
    size_t index; /* TW_NO_INITIALIZER if the operand is computed */
    bool is_transposed, is_shared;
} stored_operand;

static stored_operand find_stored(const tw_survey *survey, const char *name)
{
    stored_operand found = {0};
    for (;;) {
        found.is_shared |= !has_one_consumer(survey, name);
        const Onnx__NodeProto *node = tw_uses_of(&survey->uses, name)->producer;
        if (!node || !(swaps_axes(node) || tw_onnx_node_keeps_values(node)))
            break;
        found.is_transposed ^= swaps_axes(node);
        name = tw_onnx_input(node, 0);
    }
    found.index = tw_survey_find(survey, name);
    if (found.index != TW_NO_INITIALIZER)
        found.is_shared |= is_tied(survey, found.index);
    return found;
}

/* ---- Replacing them ---- */

/* As PyTorch's Linear and Conv do, for weights and biases alike. */
static void draw_uniform(const head *self, const tw_tensor *tensor, void *elements)
{
    uint64_t stream =
        tw_hash_combine((uint64_t)self->survey->seed, tw_hash(tensor->name, strlen(tensor->name)));
    double bound = 1 / sqrt((double)self->fan_in);
    int64_t count = tw_shape_count(tensor->shape);
    for (int64_t i = 0; i < count; i++) {
        double unit = ldexp((double)tw_hash_combine(stream, (uint64_t)i), -64);
        tw_store_real(tensor->dtype, elements, i, (2 * unit - 1) * bound);
    }
}

static tw_status replace(head *self, stored_operand stored, int axis)
{
    tw_tensor tensor = *tw_survey_tensor(self->survey, stored.index);
    if (stored.is_shared)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "'%s' of the last layer is tied, or shared with other nodes; give the layer "
                       "a copy of its own with --untie '%s'",
                       self->survey->choices[stored.index].name, tensor.name);
    tensor.shape.dims[axis] = self->change.new_count;
    if (!tw_shape_is_valid(tensor.shape))
        return tw_fail(TW_INVALID_ARGUMENT, "'%s' would have the shape %s, which is too large",
                       tensor.name, tw_shape_format(tensor.shape).text);

    void *elements = tw_edit_resize_initializer(self->edit, stored.index, tensor.shape);
    if (!elements || !TW_APPEND(self->survey->arena, &self->change.resized, tensor.name))
        return tw_out_of_memory();
    draw_uniform(self, &tensor, elements);
    return NULL;
}

static int64_t integer_attribute(const Onnx__NodeProto *node, const char *name, int64_t fallback)
{
    const Onnx__AttributeProto *attribute = tw_onnx_attribute(node, name);
    return attribute ? attribute->i : fallback;
}

static bool is_plain_weight(const head *self, stored_operand stored)
{
    if (stored.index == TW_NO_INITIALIZER)
        return false;
    const tw_tensor *weight = tw_survey_tensor(self->survey, stored.index);
    if (!tw_dtype_is_float(weight->dtype) || tw_shape_count(weight->shape) == 0)
        return false;
    if (!tw_onnx_node_is(self->layer, "Conv"))
        return weight->shape.rank == 2;
    return weight->shape.rank > 2 && !stored.is_transposed &&
           integer_attribute(self->layer, "group", 1) == 1;
}

static tw_status replace_weight(head *self)
{
    const Onnx__NodeProto *layer = self->layer;
    stored_operand stored = find_stored(self->survey, tw_onnx_input(layer, TW_LAYER_WEIGHT));
    if (!is_plain_weight(self, stored))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "the last layer, %s '%s', has the weight '%s'; expected an initializer that "
                       "is a float matrix, or a kernel without groups",
                       layer->op_type, tw_onnx_node_label(layer),
                       tw_onnx_input(layer, TW_LAYER_WEIGHT));

    bool is_conv = tw_onnx_node_is(layer, "Conv");
    bool has_class_rows = stored.is_transposed != (integer_attribute(layer, "transB", 0) != 0);
    int axis = is_conv || has_class_rows ? 0 : 1;
    tw_shape shape = tw_survey_tensor(self->survey, stored.index)->shape;
    self->change.scores = tw_onnx_output(layer, 0);
    self->change.axis = is_conv ? 1 : -1;
    self->change.old_count = shape.dims[axis];
    self->fan_in = tw_shape_count(shape) / shape.dims[axis];
    return replace(self, stored, axis);
}

/* A bias that is computed, or that is one number for all classes, stays. */
static tw_status replace_bias(head *self, const char *name)
{
    stored_operand stored = find_stored(self->survey, name);
    if (stored.index == TW_NO_INITIALIZER)
        return NULL;
    const tw_tensor *bias = tw_survey_tensor(self->survey, stored.index);
    for (int axis = bias->shape.rank; axis-- > 0 && tw_dtype_is_float(bias->dtype);)
        if (bias->shape.dims[axis] == self->change.old_count)
            return replace(self, stored, axis);
    return NULL;
}

static tw_status replace_layer(head *self)
{
    TW_TRY(find_layer(self));
    TW_TRY(replace_weight(self));
    TW_TRY(replace_bias(self, tw_onnx_input(self->layer, TW_LAYER_BIAS)));
    for (size_t i = 0; i < self->addends.count; i++)
        TW_TRY(replace_bias(self, self->addends.items[i]));
    TW_TRY(tw_carry_classes(self->survey, &self->change, self->edit));
    self->survey->new_head = self->change.resized;
    TW_TRY(tw_survey_remark(self->survey, TW_LOG_NOTICE,
                            "%s '%s' starts afresh, with %" PRId64 " classes in place of %" PRId64,
                            self->layer->op_type, tw_onnx_node_label(self->layer),
                            self->change.new_count, self->change.old_count));
    tw_remarks *remarks = &self->survey->remarks;
    remarks->items[remarks->count - 1].announces_new_head = true;
    return NULL;
}

tw_status tw_replace_head(tw_survey *survey, tw_edit *edit)
{
    head self = {.survey = survey, .edit = edit, .change.new_count = survey->options->class_count};
    return tw_annotate(replace_layer(&self), "num-classes");
}

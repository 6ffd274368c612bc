#include "core/parameters/class_axis.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/scalar.h"

enum {
    NO_AXIS = -1,
    RESHAPE_SIZES = 1,
    RESIZE_SIZES = 3,
};

/* A tensor whose shape may have changed. */
typedef struct affected {
    const char *name;
    bool has_classes;
    int axis; /* where they most likely are, since shapes are not known yet */
} affected;

typedef struct carrier {
    tw_survey *survey;
    const tw_class_change *change;
    tw_edit *edit;
    tw_map by_name;
} carrier;

static bool is_stored(const tw_survey *survey, const char *name)
{
    const char *source = tw_survey_source(survey, name);
    const Onnx__NodeProto *node = tw_uses_of(&survey->uses, source)->producer;
    return node ? tw_onnx_node_is(node, "Constant")
                : tw_survey_find(survey, source) != TW_NO_INITIALIZER;
}

static bool keeps_classes(const Onnx__NodeProto *node)
{
    static const char *const views[] = {"Dropout", "Flatten",   "Reshape",   "Slice",
                                        "Squeeze", "Transpose", "Unsqueeze", NULL};
    static const char *const activations[] = {"Clip", "LeakyRelu", "Log",     "LogSoftmax",
                                              "Relu", "Sigmoid",   "Softmax", "Softplus",
                                              "Tanh", NULL};
    static const char *const spatial[] = {"AveragePool", "GlobalAveragePool", "GlobalMaxPool",
                                          "MaxPool",     "ReduceMean",        "Resize",
                                          NULL};
    return tw_onnx_node_keeps_values(node) || tw_is_one_of(node->op_type, views) ||
           tw_is_one_of(node->op_type, activations) || tw_is_one_of(node->op_type, spatial);
}

const char *tw_class_input(const tw_survey *survey, const Onnx__NodeProto *node)
{
    static const char *const binary[] = {"Add", "Div", "Mul", "Sub", NULL};
    if (!tw_onnx_domain_is_default(node->domain))
        return "";
    const char *first = tw_onnx_input(node, 0);
    const char *second = tw_onnx_input(node, 1);
    if (!tw_is_one_of(node->op_type, binary))
        return keeps_classes(node) ? first : "";
    if (is_stored(survey, first) == is_stored(survey, second))
        return "";
    return is_stored(survey, first) ? second : first;
}

/* Of the axes that have the old number of classes, the likely one, or else the nearest to it. */
static int find_axis(tw_shape shape, int likely, int64_t old_count)
{
    likely += likely < 0 ? shape.rank : 0;
    int found = NO_AXIS;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == old_count &&
            (found == NO_AXIS || abs(axis - likely) <= abs(found - likely)))
            found = axis;
    return found;
}

/* ---- Operands that give a shape ---- */

/* The sizes in such an operand, each with the constant that it is an element of. */
typedef struct size_list {
    tw_shape sizes; /* TW_FREE where they are computed */
    struct {
        tw_use use;
        tw_tensor piece;
        int64_t position;
    } places[TW_MAX_RANK];
} size_list;

static tw_status add_sizes(const carrier *self, tw_use use, size_list *list)
{
    tw_tensor piece;
    TW_TRY(tw_survey_constant(self->survey, tw_onnx_input(use.node, use.input), &piece));
    int64_t count = piece.data ? tw_shape_count(piece.shape) : 1;
    for (int64_t i = 0; i < count && list->sizes.rank < TW_MAX_RANK; i++) {
        int axis = list->sizes.rank++;
        list->sizes.dims[axis] = piece.data ? tw_load_integer(piece.dtype, piece.data, i) : TW_FREE;
        list->places[axis].use = use;
        list->places[axis].piece = piece;
        list->places[axis].position = i;
    }
    return NULL;
}

/* Where some sizes are free, exporters concatenate them with the constant ones. */
static tw_status read_sizes(const carrier *self, tw_use use, size_list *list)
{
    const char *source = tw_survey_source(self->survey, tw_onnx_input(use.node, use.input));
    const tw_usage *usage = tw_uses_of(&self->survey->uses, source);
    if (!usage->producer || !tw_onnx_node_is(usage->producer, "Concat"))
        return add_sizes(self, use, list);
    for (size_t i = 0; i < usage->producer->n_input; i++)
        TW_TRY(add_sizes(self, (tw_use){usage->producer, usage->producer_index, i}, list));
    return NULL;
}

/* Other nodes may need the constant as it is, and then this use gets a new one. */
static void write_size(const carrier *self, tw_use use, tw_tensor piece, int64_t position)
{
    int64_t sizes[TW_MAX_RANK];
    int64_t count = tw_shape_count(piece.shape);
    if (count > TW_MAX_RANK)
        return;
    for (int64_t i = 0; i < count; i++)
        sizes[i] = tw_load_integer(piece.dtype, piece.data, i);
    sizes[position] = self->change->new_count;

    const char *name = use.node->input[use.input];
    size_t index = tw_survey_find(self->survey, name);
    if (index != TW_NO_INITIALIZER && piece.dtype == TW_I64 &&
        tw_uses_of(&self->survey->uses, name)->uses.count == 1) {
        void *elements = tw_edit_resize_initializer(self->edit, index, piece.shape);
        if (elements)
            memcpy(elements, sizes, (size_t)count * sizeof *sizes);
        return;
    }
    tw_tensor added = {tw_edit_new_name(self->edit, name), TW_I64, TW_SHAPE(count), sizes};
    tw_edit_add_tensor(self->edit, &added);
    tw_edit_set_input(self->edit, use, added.name);
}

/* A target without the old number gets its size from the input, as with -1, and needs no change. */
static tw_status correct_sizes(const carrier *self, tw_use use, int *axis)
{
    size_list list = {0};
    TW_TRY(read_sizes(self, use, &list));
    int found = find_axis(list.sizes, *axis, self->change->old_count);
    if (found == NO_AXIS)
        return NULL;
    write_size(self, list.places[found].use, list.places[found].piece, list.places[found].position);
    *axis = found - list.sizes.rank;
    return NULL;
}

/* ---- Following the tensors ---- */

static int transposed_axis(const Onnx__NodeProto *node, int axis)
{
    const Onnx__AttributeProto *order = tw_onnx_attribute(node, "perm");
    if (!order)
        return -1 - axis;
    int64_t source = axis < 0 ? axis + (int64_t)order->n_ints : axis;
    for (size_t i = 0; i < order->n_ints && i < TW_MAX_RANK; i++)
        if (order->ints[i] == source)
            return (int)i;
    return axis;
}

static tw_status pass_through(const carrier *self, tw_use use, int *axis)
{
    if (tw_onnx_node_is(use.node, "Transpose"))
        *axis = transposed_axis(use.node, *axis);
    if (tw_onnx_node_is(use.node, "Reshape"))
        return correct_sizes(self, (tw_use){use.node, use.node_index, RESHAPE_SIZES}, axis);
    if (tw_onnx_node_is(use.node, "Resize"))
        return correct_sizes(self, (tw_use){use.node, use.node_index, RESIZE_SIZES}, axis);
    return NULL;
}

static tw_status add_affected(carrier *self, affected tensor)
{
    if (tensor.name[0] == '\0' || tw_map_find_name(&self->by_name, tensor.name))
        return NULL;
    tw_arena *arena = self->survey->arena;
    affected *copy = tw_arena_copy(arena, &tensor, sizeof tensor);
    if (!copy || !tw_map_put_name(&self->by_name, arena, tensor.name, copy))
        return tw_out_of_memory();
    return NULL;
}

static bool reads_affected(const carrier *self, const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_input; i++)
        if (tw_map_find_name(&self->by_name, node->input[i]))
            return true;
    return false;
}

static tw_status follow(carrier *self, const Onnx__NodeProto *node, size_t node_index)
{
    const affected *input = tw_map_find_name(&self->by_name, tw_class_input(self->survey, node));
    if (input && input->has_classes) {
        affected output = {tw_onnx_output(node, 0), true, input->axis};
        TW_TRY(pass_through(self, (tw_use){node, node_index, 0}, &output.axis));
        TW_TRY(add_affected(self, output));
    }
    for (size_t i = 0; i < node->n_output; i++)
        TW_TRY(add_affected(self, (affected){.name = node->output[i]}));
    return NULL;
}

/* ---- Declarations ---- */

/* Where the classes are not found, each size that may come from their number becomes free. */
static tw_shape corrected_shape(const tw_class_change *change, const affected *tensor,
                                tw_shape shape)
{
    int found = tensor->has_classes ? find_axis(shape, tensor->axis, change->old_count) : NO_AXIS;
    if (found != NO_AXIS) {
        shape.dims[found] = change->new_count;
        return shape;
    }
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] % change->old_count == 0)
            shape.dims[axis] = TW_FREE;
    return shape;
}

static void correct_declarations(const carrier *self)
{
    Onnx__GraphProto *graph = self->edit->graph;
    for (size_t i = 0; i < graph->n_output; i++) {
        const tw_tensor *output = &self->survey->model->outputs.items[i];
        const affected *tensor = tw_map_find_name(&self->by_name, output->name);
        if (tensor)
            tw_edit_declare_shape(self->edit, graph->output[i],
                                  corrected_shape(self->change, tensor, output->shape));
    }

    size_t kept = 0;
    for (size_t i = 0; i < graph->n_value_info; i++) {
        const char *name = graph->value_info[i]->name;
        if (!tw_map_find_name(&self->by_name, name) ||
            tw_survey_find(self->survey, name) != TW_NO_INITIALIZER)
            graph->value_info[kept++] = graph->value_info[i];
    }
    graph->n_value_info = kept;
}

tw_status tw_carry_classes(tw_survey *survey, const tw_class_change *change, tw_edit *edit)
{
    carrier self = {.survey = survey, .change = change, .edit = edit};
    TW_TRY(add_affected(&self, (affected){change->scores, true, change->axis}));
    for (size_t i = 0; i < change->resized.count; i++)
        TW_TRY(add_affected(&self, (affected){.name = change->resized.items[i]}));

    const Onnx__GraphProto *graph = survey->model->proto->graph;
    for (size_t i = 0; i < graph->n_node; i++)
        if (reads_affected(&self, graph->node[i]))
            TW_TRY(follow(&self, graph->node[i], i));
    correct_declarations(&self);
    return NULL;
}

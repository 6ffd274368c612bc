/* Outside training mode, PyTorch's TorchScript exporter keeps one of all initializers that are
 * equal, and gives the others' names to Identity nodes that read it. A tied parameter has one name
 * and so no such node, but each use of it that was folded gets a nameless tensor of its own. */
#include <string.h>

#include "core/parameters/steps.h"
#include "core/parameters/values.h"

#define DIGITS "0123456789"

typedef struct splitter {
    tw_survey *survey;
    tw_edit *edit;
    tw_map nodes; /* by name */
    /* For each initializer, the bias_after it. NULL until that has been looked for. */
    const char **biases;
} splitter;

static bool stands_for_initializer(const tw_survey *survey, const Onnx__NodeProto *node)
{
    if (!tw_onnx_node_is(node, "Identity") || !tw_starts_with(node->name, "Identity_"))
        return false;
    const char *name = tw_onnx_output(node, 0);
    size_t survivor = tw_survey_find(survey, tw_onnx_input(node, 0));
    return survivor != TW_NO_INITIALIZER &&
           tw_dtype_is_float(tw_survey_tensor(survey, survivor)->dtype) &&
           name[strspn(name, DIGITS)] != '\0' && !tw_uses_of(&survey->uses, name)->is_output;
}

static bool are_equal(const tw_survey *survey, const char *a, const char *b)
{
    return strcmp(tw_uses_origin(&survey->uses, a), tw_uses_origin(&survey->uses, b)) == 0;
}

/* The first that computes with it. Its node is NULL if there is none. */
static tw_use first_use(const tw_survey *survey, const char *name)
{
    const tw_usage *usage = tw_uses_of(&survey->uses, name);
    for (size_t i = 0; i < usage->uses.count; i++)
        if (!stands_for_initializer(survey, usage->uses.items[i].node))
            return usage->uses.items[i];
    return (tw_use){0};
}

/* A module's later calls have nodes like /fc_1/MatMul, where its first has /fc/MatMul. Gives the
 * name that the first call's node has for the same values, or NULL if this is no later call. */
static tw_status find_first_call(const splitter *self, const char *name, const char **out_name)
{
    *out_name = NULL;
    tw_use use = first_use(self->survey, name);
    const char *op = use.node ? strrchr(use.node->name, '/') : NULL;
    const char *number = op;
    while (number && number > use.node->name && strchr(DIGITS, number[-1]))
        number--;
    if (number == op || number == use.node->name || number[-1] != '_')
        return NULL;

    const char *first_name = tw_arena_format(
        self->survey->arena, "%.*s%s", (int)(number - 1 - use.node->name), use.node->name, op);
    if (!first_name)
        return tw_out_of_memory();
    const Onnx__NodeProto *first = tw_map_find_name(&self->nodes, first_name);
    if (first && are_equal(self->survey, tw_onnx_input(first, use.input), name))
        *out_name = first->input[use.input];
    return NULL;
}

/* The name of what is added to the product with this weight, or "". */
static const char *bias_after(const tw_survey *survey, const char *weight)
{
    tw_use product = first_use(survey, weight);
    if (!product.node || !tw_onnx_node_is(product.node, "MatMul"))
        return "";
    tw_use sum = first_use(survey, tw_onnx_output(product.node, 0));
    if (!sum.node || !tw_onnx_node_is(sum.node, "Add"))
        return "";
    const char *bias = tw_onnx_input(sum.node, sum.input == 0 ? 1 : 0);
    bool is_stored =
        tw_survey_find(survey, tw_uses_origin(&survey->uses, bias)) != TW_NO_INITIALIZER;
    return is_stored ? bias : "";
}

/* For two modules' nameless tensors. Equal random numbers are a tie or a deep copy, and in a deep
 * copy the biases are equal too, under names of their own. */
static bool was_separate(const splitter *self, const tw_tensor *survivor, const char *name)
{
    tw_survey *survey = self->survey;
    if (tw_is_uniform(survivor))
        return true;
    const char *bias = bias_after(survey, name);
    const char **other_bias = &self->biases[tw_survey_find(survey, survivor->name)];
    if (!*other_bias)
        *other_bias = bias_after(survey, survivor->name);
    if (bias[0] != '\0' && (*other_bias)[0] != '\0')
        return strcmp(bias, *other_bias) != 0 && are_equal(survey, bias, *other_bias);
    tw_examples_add(&survey->merges.unclear, survivor->name);
    return false;
}

static tw_status split(const splitter *self, size_t node_index)
{
    tw_survey *survey = self->survey;
    const Onnx__NodeProto *node = survey->model->proto->graph->node[node_index];
    const char *name = node->output[0];
    const tw_initializer *survivor =
        tw_map_find_name(&survey->model->initializers_by_name, node->input[0]);

    if (tw_starts_with(name, TW_NAMELESS_PREFIX)) {
        const char *shared;
        TW_TRY(find_first_call(self, name, &shared));
        if (shared && strcmp(shared, node->input[0]) != 0 && strcmp(shared, name) != 0)
            tw_edit_set_input(self->edit, (tw_use){node, node_index, 0}, shared);
        if (shared || !was_separate(self, &survivor->tensor, name))
            return NULL;
    }
    tw_edit_remove_node(self->edit, node_index);
    tw_edit_share_tensor(self->edit, survivor->proto, name);
    tw_examples_add(&survey->merges.restored, name);
    return NULL;
}

tw_status tw_split_at_identities(tw_survey *survey, tw_edit *edit)
{
    const Onnx__GraphProto *graph = survey->model->proto->graph;
    if (!tw_survey_is_torchscript(survey))
        return NULL;

    splitter self = {.survey = survey, .edit = edit};
    self.biases = tw_arena_allocate(survey->arena, survey->count, sizeof *self.biases);
    if (!self.biases)
        return tw_out_of_memory();
    for (size_t i = 0; i < graph->n_node; i++)
        if (!tw_map_put_name(&self.nodes, survey->arena, graph->node[i]->name, graph->node[i]))
            return tw_out_of_memory();
    for (size_t i = 0; i < graph->n_node; i++)
        if (stands_for_initializer(survey, graph->node[i]))
            TW_TRY(split(&self, i));
    return NULL;
}

#include "core/parameters/survey.h"

#include <string.h>

#include "core/onnx/elements.h"

enum {
    SHOWN_EXAMPLES = 3
};

tw_status tw_survey_read(tw_survey *survey, const tw_model *model)
{
    survey->model = model;
    survey->count = model->initializers.count;
    survey->choices = tw_arena_allocate(survey->arena, survey->count, sizeof *survey->choices);
    survey->untied = tw_arena_allocate(survey->arena, survey->count, sizeof *survey->untied);
    survey->doubtful = tw_arena_allocate(survey->arena, survey->count, sizeof *survey->doubtful);
    if (!survey->choices || !survey->untied || !survey->doubtful)
        return tw_out_of_memory();
    TW_TRY(tw_uses_index(model, survey->arena, &survey->uses));
    TW_TRY(tw_find_operand_roles(model, survey->arena, &survey->roles));
    return tw_marks_read(model, survey->arena, &survey->marks);
}

const tw_tensor *tw_survey_tensor(const tw_survey *survey, size_t index)
{
    return &survey->model->initializers.items[index].tensor;
}

size_t tw_survey_find(const tw_survey *survey, const char *name)
{
    const tw_initializer *found = tw_map_find_name(&survey->model->initializers_by_name, name);
    return found ? (size_t)(found - survey->model->initializers.items) : TW_NO_INITIALIZER;
}

tw_status tw_survey_resolve(const tw_survey *survey, const char *option, const char *name,
                            size_t *out_index)
{
    *out_index = tw_survey_find(survey, tw_uses_origin(&survey->uses, name));
    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < survey->count && *out_index == TW_NO_INITIALIZER; i++) {
        if (strcmp(survey->choices[i].name, name) == 0)
            *out_index = i;
        tw_suggestion_offer(&suggestion, survey->choices[i].name);
        tw_suggestion_offer(&suggestion, tw_survey_tensor(survey, i)->name);
    }
    if (*out_index != TW_NO_INITIALIZER)
        return NULL;
    if (!suggestion.nearest)
        return tw_fail(TW_INVALID_ARGUMENT, "%s: there is no initializer '%s', nor any other",
                       option, name);
    return tw_fail(TW_INVALID_ARGUMENT, "%s: there is no initializer '%s'; did you mean '%s'?",
                   option, name, suggestion.nearest);
}

bool tw_survey_is_torchscript(const tw_survey *survey)
{
    return !survey->marks.present && strcmp(survey->model->proto->producer_name, "pytorch") == 0;
}

bool tw_survey_is_folded(const tw_survey *survey, size_t index)
{
    return survey->marks.items[index].folded_from.count > 0 ||
           tw_starts_with(tw_survey_tensor(survey, index)->name, "onnx::MatMul_");
}

const char *tw_survey_source(const tw_survey *survey, const char *name)
{
    const Onnx__NodeProto *node;
    while ((node = tw_uses_of(&survey->uses, name)->producer) && tw_onnx_node_keeps_values(node))
        name = tw_onnx_input(node, 0);
    return name;
}

tw_status tw_read_constant_node(const tw_model *model, const Onnx__NodeProto *node, tw_arena *arena,
                                tw_tensor *out_value)
{
    *out_value = (tw_tensor){0};
    const char *name = tw_onnx_output(node, 0);
    if (!tw_onnx_node_is(node, "Constant") || node->n_attribute != 1 || name[0] == '\0')
        return NULL;

    const Onnx__AttributeProto *value = node->attribute[0];
    if (strcmp(value->name, "value") == 0 && value->t)
        TW_TRY(tw_decode_tensor(model, value->t, arena, out_value));
    else if (value->t)
        return NULL;
    else if (strcmp(value->name, "value_float") == 0)
        *out_value = (tw_tensor){name, TW_F32, TW_SCALAR_SHAPE, &value->f};
    else if (strcmp(value->name, "value_int") == 0)
        *out_value = (tw_tensor){name, TW_I64, TW_SCALAR_SHAPE, &value->i};
    else if (strcmp(value->name, "value_floats") == 0)
        *out_value = (tw_tensor){name, TW_F32, TW_SHAPE((int64_t)value->n_floats), value->floats};
    else if (strcmp(value->name, "value_ints") == 0)
        *out_value = (tw_tensor){name, TW_I64, TW_SHAPE((int64_t)value->n_ints), value->ints};
    out_value->name = name;
    return NULL;
}

tw_status tw_survey_constant(const tw_survey *survey, const char *name, tw_tensor *out_value)
{
    const Onnx__NodeProto *node;
    while ((node = tw_uses_of(&survey->uses, name)->producer) &&
           (tw_onnx_node_keeps_values(node) || tw_onnx_node_is(node, "Unsqueeze") ||
            tw_onnx_node_is(node, "Reshape")))
        name = tw_onnx_input(node, 0);
    if (node)
        return tw_read_constant_node(survey->model, node, survey->arena, out_value);

    size_t index = tw_survey_find(survey, name);
    *out_value = index == TW_NO_INITIALIZER ? (tw_tensor){0} : *tw_survey_tensor(survey, index);
    return NULL;
}

tw_status tw_survey_tie(tw_survey *survey, size_t index, size_t owner, bool transposed,
                        const char *cause)
{
    tw_choice *choice = &survey->choices[index];
    choice->role = TW_ROLE_TIED;
    choice->owner = owner;
    choice->transposed = transposed;
    choice->reason =
        tw_arena_format(survey->arena, "tied to '%s'%s: %s", tw_survey_tensor(survey, owner)->name,
                        transposed ? ", transposed" : "", cause);
    return choice->reason ? NULL : tw_out_of_memory();
}

size_t tw_survey_fused_weight(const tw_survey *survey, tw_use use)
{
    if (!tw_onnx_node_is_layer(use.node) || use.input != TW_LAYER_BIAS)
        return TW_NO_INITIALIZER;
    size_t weight = tw_survey_find(survey, use.node->input[TW_LAYER_WEIGHT]);
    if (weight == TW_NO_INITIALIZER || !tw_mark_is_stripped(&survey->marks.items[weight]))
        return TW_NO_INITIALIZER;
    return weight;
}

tw_status tw_survey_remark(tw_survey *survey, tw_log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tw_remark remark = {.level = level,
                        .message = tw_arena_format_list(survey->arena, format, arguments)};
    va_end(arguments);
    if (!remark.message || !TW_APPEND(survey->arena, &survey->remarks, remark))
        return tw_out_of_memory();
    return NULL;
}

void tw_examples_add(tw_examples *examples, const char *name)
{
    if (tw_map_find_name(&examples->seen, name))
        return;
    if (!tw_map_put_name(&examples->seen, examples->arena, name, (char *)name) ||
        !TW_APPEND(examples->arena, &examples->names, name))
        examples->failed = true;
}

tw_status tw_examples_remark(const tw_examples *examples, tw_survey *survey, tw_log_level level,
                             const char *opening, const char *closing)
{
    const tw_text_list *names = &examples->names;
    if (examples->failed)
        return tw_out_of_memory();
    if (names->count == 0)
        return NULL;
    tw_text list = {.arena = survey->arena};
    size_t shown = 0;
    for (; shown < names->count && shown < SHOWN_EXAMPLES; shown++) {
        const char *separator = shown + 1 == names->count ? " and " : ", ";
        tw_text_append(&list, "%s'%s'", shown == 0 ? "" : separator, names->items[shown]);
    }
    if (shown < names->count)
        tw_text_append(&list, " and %zu more", names->count - shown);
    if (list.failed)
        return tw_out_of_memory();
    return tw_survey_remark(survey, level, "%s %s%s", opening, tw_text_get(&list), closing);
}

bool tw_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool tw_is_one_of(const char *text, const char *const *list)
{
    for (; *list; list++)
        if (strcmp(text, *list) == 0)
            return true;
    return false;
}

#include "core/parameters/survey.h"

#include <string.h>

enum layer_input {
    WEIGHT = 1,
    BIAS = 2,
};

tw_status tw_survey_read(tw_survey *survey, const tw_model *model)
{
    survey->model = model;
    survey->count = model->initializers.count;
    survey->choices = tw_arena_allocate(survey->arena, survey->count, sizeof *survey->choices);
    if (!survey->choices)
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

size_t tw_survey_fused_weight(const tw_survey *survey, tw_use use)
{
    bool is_layer = tw_onnx_node_is(use.node, "Conv") || tw_onnx_node_is(use.node, "Gemm") ||
                    tw_onnx_node_is(use.node, "ConvTranspose");
    if (!is_layer || use.input != BIAS)
        return TW_NO_INITIALIZER;
    size_t weight = tw_survey_find(survey, use.node->input[WEIGHT]);
    if (weight == TW_NO_INITIALIZER || !tw_mark_is_stripped(&survey->marks.items[weight]))
        return TW_NO_INITIALIZER;
    return weight;
}

tw_status tw_survey_remark(tw_survey *survey, tw_log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tw_remark remark = {level, tw_arena_format_list(survey->arena, format, arguments)};
    va_end(arguments);
    if (!remark.message || !TW_APPEND(survey->arena, &survey->remarks, remark))
        return tw_out_of_memory();
    return NULL;
}

void tw_examples_add(tw_examples *examples, const char *name)
{
    if (examples->count < TW_COUNT_OF(examples->first))
        examples->first[examples->count] = name;
    examples->count++;
}

tw_status tw_examples_remark(const tw_examples *examples, tw_survey *survey, tw_log_level level,
                             const char *opening, const char *closing)
{
    if (examples->count == 0)
        return NULL;
    tw_text list = {.arena = survey->arena};
    size_t shown = 0;
    for (; shown < examples->count && shown < TW_COUNT_OF(examples->first); shown++) {
        const char *separator = shown + 1 == examples->count ? " and " : ", ";
        tw_text_append(&list, "%s'%s'", shown == 0 ? "" : separator, examples->first[shown]);
    }
    if (shown < examples->count)
        tw_text_append(&list, " and %zu more", examples->count - shown);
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

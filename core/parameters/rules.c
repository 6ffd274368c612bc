/* What each initializer is, by the file alone. */
#include <string.h>

#include "core/parameters/steps.h"
#include "core/parameters/values.h"

static tw_choice constant(const char *reason)
{
    return (tw_choice){.role = TW_ROLE_CONSTANT, .reason = reason};
}

static tw_choice parameter(const char *reason)
{
    return (tw_choice){.role = TW_ROLE_PARAMETER, .reason = reason};
}

static bool is_fused_bias(const tw_survey *survey, const char *name)
{
    const tw_usage *usage = tw_uses_of(&survey->uses, name);
    for (size_t i = 0; i < usage->uses.count; i++)
        if (tw_survey_fused_weight(survey, usage->uses.items[i]) != TW_NO_INITIALIZER)
            return true;
    return false;
}

static tw_choice choose_by_mark(const tw_survey *survey, size_t index)
{
    const tw_mark *mark = &survey->marks.items[index];
    if (mark->kind && strcmp(mark->kind, TW_PARAMETER_KIND) == 0)
        return parameter("the exporter marked it as a parameter");
    if (mark->kind)
        return constant("the exporter marked it as a buffer or constant");
    if (mark->folded_from.count > 0)
        return mark->sources.count > 0 ? parameter("the exporter folded it from a parameter")
                                       : constant("the exporter folded it from constants");
    if (mark->sources.count > 0)
        return parameter("the exporter's signature lists it as a parameter");
    if (is_fused_bias(survey, tw_survey_tensor(survey, index)->name))
        return parameter("the bias of a layer that a batch norm was folded into");
    return constant("an exporter's constant");
}

static tw_choice choose_by_value(const tw_tensor *tensor)
{
    if (tensor->shape.rank == 0)
        return constant("a scalar");
    if (tw_holds_infinity(tensor))
        return constant("it holds infinities, as masks do");
    return parameter("a float tensor");
}

static tw_choice choose(const tw_survey *survey, size_t index)
{
    const tw_tensor *tensor = tw_survey_tensor(survey, index);
    if (!tw_dtype_is_float(tensor->dtype))
        return constant("not a float");
    if (tw_is_used_as(&survey->roles, tensor->name, TW_OPERAND_STATISTIC))
        return (tw_choice){.role = TW_ROLE_STATISTIC, .reason = "a running statistic"};
    if (tw_is_used_as(&survey->roles, tensor->name, TW_OPERAND_SETTING))
        return constant("it configures an op");
    return survey->marks.present ? choose_by_mark(survey, index) : choose_by_value(tensor);
}

tw_status tw_apply_rules(tw_survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        const tw_text_list *sources = &survey->marks.items[i].sources;
        tw_choice choice = choose(survey, i);
        choice.name = sources->count > 0 ? sources->items[0] : tw_survey_tensor(survey, i)->name;
        choice.owner = i;
        survey->choices[i] = choice;
    }
    return NULL;
}

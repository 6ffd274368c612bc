#include "core/parameters/parameters.h"

#include "core/parameters/steps.h"

static tw_status choose(tw_survey *survey, tw_parameters *parameters)
{
    TW_TRY(tw_survey_read(survey, parameters->model));
    TW_TRY(tw_apply_rules(survey));
    TW_TRY(tw_find_ties(survey));
    return tw_apply_patterns(survey);
}

/* Copies the outcome out of the survey's arena. */
static tw_status keep(const tw_survey *survey, tw_arena *arena, tw_parameters *parameters)
{
    tw_choice *choices = tw_arena_copy(arena, survey->choices, survey->count * sizeof *choices);
    if (!choices)
        return tw_out_of_memory();
    parameters->choices = choices;
    for (size_t i = 0; i < survey->count; i++) {
        choices[i].name = tw_arena_copy_text(arena, choices[i].name);
        choices[i].reason = tw_arena_copy_text(arena, choices[i].reason);
        if (!choices[i].name || !choices[i].reason)
            return tw_out_of_memory();
    }
    for (size_t i = 0; i < survey->remarks.count; i++) {
        tw_remark remark = survey->remarks.items[i];
        remark.message = tw_arena_copy_text(arena, remark.message);
        if (!remark.message || !TW_APPEND(arena, &parameters->remarks, remark))
            return tw_out_of_memory();
    }
    return NULL;
}

tw_status tw_parameters_choose(tw_model *model, const tw_parameter_options *options,
                               tw_arena *arena, tw_parameters *out_parameters)
{
    *out_parameters = (tw_parameters){.model = tw_model_retain(model)};
    tw_arena scratch = {.context = arena->context};
    tw_survey survey = {.options = options, .arena = &scratch};
    tw_status status = choose(&survey, out_parameters);
    if (!status)
        status = keep(&survey, arena, out_parameters);
    tw_arena_release(&scratch);
    return status;
}

void tw_parameters_release(tw_parameters *parameters)
{
    tw_model_destroy(parameters->model);
    parameters->model = NULL;
}

#include "core/parameters/parameters.h"

#include "core/parameters/steps.h"

typedef tw_status (*editing_step)(tw_survey *survey, tw_edit *edit);

/* Replaces *model, and surveys the new one, if the step changes anything. */
static tw_status apply_edit(tw_survey *survey, editing_step step, tw_model **model)
{
    tw_edit edit;
    TW_TRY(tw_edit_begin(*model, &edit));
    TW_TRY(tw_edit_finish(&edit, step(survey, &edit), model));
    return *model == survey->model ? NULL : tw_survey_read(survey, *model);
}

static tw_status make_choices(tw_survey *survey)
{
    tw_apply_rules(survey);
    TW_TRY(tw_name_by_scopes(survey));
    TW_TRY(tw_find_ties(survey));
    return tw_apply_tie_options(survey);
}

/* For a step that needs the choices, which are made anew if it changes the model. */
static tw_status revise(tw_survey *survey, editing_step step, tw_model **model)
{
    const tw_model *before = *model;
    TW_TRY(apply_edit(survey, step, model));
    return *model == before ? NULL : make_choices(survey);
}

static tw_status choose(tw_survey *survey, tw_arena *arena, tw_parameters *parameters)
{
    const tw_parameter_options *options = survey->options;
    tw_model **model = &parameters->model;
    TW_TRY(tw_survey_read(survey, *model));
    editing_step split = survey->marks.present ? tw_split_by_calls : tw_split_at_identities;
    TW_TRY(apply_edit(survey, split, model));
    TW_TRY(make_choices(survey));

    if (options->untie.count > 0)
        TW_TRY(revise(survey, tw_copy_for_consumers, model));
    if (options->class_count > 0)
        TW_TRY(revise(survey, tw_replace_head, model));
    if (options->train.count > 0)
        TW_TRY(revise(survey, tw_lift_constants, model));

    TW_TRY(tw_remark_on_export(survey));
    TW_TRY(tw_apply_patterns(survey));
    TW_TRY(tw_remark_on_choices(survey));
    return tw_find_gradient_stops(survey, arena, &parameters->stops);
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
    for (size_t i = 0; i < survey->new_head.count; i++)
        choices[tw_survey_find(survey, survey->new_head.items[i])].is_new_head = true;
    for (size_t i = 0; i < survey->remarks.count; i++) {
        tw_remark remark = survey->remarks.items[i];
        remark.message = tw_arena_copy_text(arena, remark.message);
        if (!remark.message || !TW_APPEND(arena, &parameters->remarks, remark))
            return tw_out_of_memory();
    }
    return NULL;
}

tw_status tw_parameters_choose(tw_model *model, const tw_parameter_options *options, int64_t seed,
                               tw_arena *arena, tw_parameters *out_parameters)
{
    *out_parameters = (tw_parameters){.model = tw_model_retain(model)};
    tw_arena scratch = {.context = arena->context};
    tw_examples none = {.arena = &scratch};
    tw_survey survey = {
        .options = options,
        .seed = seed,
        .arena = &scratch,
        .merges = {none, none, none},
    };
    tw_status status = choose(&survey, arena, out_parameters);
    if (!status)
        status = keep(&survey, arena, out_parameters);
    tw_arena_release(&scratch);
    return status;
}

void tw_parameters_note_loaded_head(tw_parameters *parameters)
{
    tw_remarks *remarks = &parameters->remarks;
    size_t kept = 0;
    for (size_t i = 0; i < remarks->count; i++)
        if (!remarks->items[i].announces_new_head)
            remarks->items[kept++] = remarks->items[i];
    remarks->count = kept;
}

void tw_parameters_release(tw_parameters *parameters)
{
    tw_model_destroy(parameters->model);
    parameters->model = NULL;
}

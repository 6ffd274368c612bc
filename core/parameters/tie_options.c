/* The options tie and untie. */
#include <string.h>

#include "core/parameters/steps.h"
#include "core/parameters/values.h"

static void release(tw_survey *survey, size_t index)
{
    tw_choice *choice = &survey->choices[index];
    *choice = (tw_choice){
        .role = TW_ROLE_PARAMETER,
        .name = choice->name,
        .reason = "untied by --untie",
        .owner = index,
    };
}

/* An owner gives up all its ties. */
static tw_status undo_tie(tw_survey *survey, const char *name)
{
    size_t named;
    TW_TRY(tw_survey_resolve(survey, "untie", name, &named));
    for (size_t i = 0; i < survey->count; i++) {
        const tw_choice *choice = &survey->choices[i];
        if (choice->role == TW_ROLE_TIED && (i == named || choice->owner == named)) {
            survey->untied[i] = survey->untied[choice->owner] = true;
            release(survey, i);
        }
    }
    return NULL;
}

static tw_status resolve_owner(const tw_survey *survey, const char *name, size_t *out_owner)
{
    size_t named;
    TW_TRY(tw_survey_resolve(survey, "tie", name, &named));
    *out_owner = survey->choices[named].owner;
    const tw_choice *choice = &survey->choices[*out_owner];
    if (choice->role != TW_ROLE_PARAMETER)
        return tw_fail(TW_INVALID_ARGUMENT, "tie: '%s' is no parameter (%s)", name, choice->reason);
    return NULL;
}

/* A square matrix's values may show how it is meant. If not, folding has transposed it. */
static bool is_meant_transposed(const tw_survey *survey, size_t kept, size_t replaced)
{
    const tw_tensor *a = tw_survey_tensor(survey, kept);
    const tw_tensor *b = tw_survey_tensor(survey, replaced);
    if (!tw_have_transposed_shapes(a, b) || !tw_shape_equal(a->shape, b->shape))
        return !tw_shape_equal(a->shape, b->shape);
    bool are_transposes = tw_are_transposes(a, b);
    if (are_transposes != tw_same_elements(a, b))
        return are_transposes;
    return tw_survey_is_folded(survey, kept) != tw_survey_is_folded(survey, replaced);
}

static tw_status join(tw_survey *survey, size_t kept, size_t replaced)
{
    const tw_tensor *a = tw_survey_tensor(survey, kept);
    const tw_tensor *b = tw_survey_tensor(survey, replaced);
    bool fits = a->dtype == b->dtype && tw_shape_equal(a->shape, b->shape);
    if (!fits && !tw_have_transposed_shapes(a, b))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "tie: '%s' is %s %s and '%s' is %s %s; expected one type, and equal or "
                       "transposed shapes",
                       a->name, tw_dtype_name(a->dtype), tw_shape_format(a->shape).text, b->name,
                       tw_dtype_name(b->dtype), tw_shape_format(b->shape).text);

    bool transposed = is_meant_transposed(survey, kept, replaced);
    for (size_t i = 0; i < survey->count; i++)
        if (survey->choices[i].owner == replaced)
            TW_TRY(tw_survey_tie(survey, i, kept, transposed != survey->choices[i].transposed,
                                 "--tie gives it those values"));
    return NULL;
}

static tw_status make_tie(tw_survey *survey, const char *pair)
{
    const char *sign = strchr(pair, '=');
    if (!sign)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "tie: found '%s', expected two names joined by =", pair);
    const char *first = tw_arena_format(survey->arena, "%.*s", (int)(sign - pair), pair);
    if (!first)
        return tw_out_of_memory();

    size_t kept;
    size_t replaced;
    TW_TRY(resolve_owner(survey, first, &kept));
    TW_TRY(resolve_owner(survey, sign + 1, &replaced));
    return kept == replaced ? NULL : join(survey, kept, replaced);
}

tw_status tw_apply_tie_options(tw_survey *survey)
{
    const tw_parameter_options *options = survey->options;
    for (size_t i = 0; i < options->untie.count; i++)
        TW_TRY(undo_tie(survey, options->untie.items[i]));
    for (size_t i = 0; i < options->tie.count; i++)
        TW_TRY(make_tie(survey, options->tie.items[i]));
    return NULL;
}

/* The first consumer keeps the initializer. */
static tw_status copy_for_consumers(tw_survey *survey, size_t index, tw_edit *edit)
{
    const Onnx__TensorProto *proto = survey->model->initializers.items[index].proto;
    const tw_choice *choice = &survey->choices[index];
    bool is_parameter = choice->role == TW_ROLE_PARAMETER || choice->role == TW_ROLE_TIED;
    const tw_usage *usage = tw_uses_of(&survey->uses, proto->name);

    size_t consumer_count = 0;
    for (size_t i = 0; i < usage->uses.count; i++) {
        tw_use use = usage->uses.items[i];
        if (tw_use_reads_only_shape(use) || use.node_index == TW_IN_SUBGRAPH ||
            consumer_count++ == 0)
            continue;
        const char *name = tw_edit_new_name(edit, proto->name);
        Onnx__TensorProto *copy = tw_edit_share_tensor(edit, proto, name);
        if (is_parameter && survey->marks.present)
            tw_edit_add_metadata(edit, copy, TW_KIND_KEY, TW_PARAMETER_KIND);
        tw_edit_set_input(edit, use, name);
    }
    if (consumer_count < 2)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "untie: '%s' is not tied, and no two nodes of the main graph read it",
                       proto->name);
    survey->untied[index] = true;
    return NULL;
}

tw_status tw_copy_for_consumers(tw_survey *survey, tw_edit *edit)
{
    for (size_t i = 0; i < survey->options->untie.count; i++) {
        size_t named;
        TW_TRY(tw_survey_resolve(survey, "untie", survey->options->untie.items[i], &named));
        if (!survey->untied[named])
            TW_TRY(copy_for_consumers(survey, named, edit));
    }
    return NULL;
}

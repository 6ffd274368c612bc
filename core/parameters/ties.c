/* Finding the initializers into which the export split one tied weight. */
#include <string.h>

#include "core/parameters/steps.h"
#include "core/parameters/values.h"

/* A parameter that may become the owner of later ones. */
typedef struct candidate {
    size_t index;
    struct candidate *next;
} candidate;

/* The candidates under one key, from the oldest on. */
typedef struct candidates {
    uint64_t key;
    candidate *first;
    candidate **end; /* the link that is NULL */
} candidates;

static tw_status offer_as_owner(tw_survey *survey, tw_map *lists, size_t index, uint64_t key)
{
    candidates *list = tw_map_find(lists, &key, sizeof key);
    if (!list) {
        list = tw_arena_copy(survey->arena, &(candidates){.key = key}, sizeof *list);
        if (!list || !tw_map_put(lists, survey->arena, &list->key, sizeof key, list))
            return tw_out_of_memory();
        list->end = &list->first;
    }
    candidate *added = tw_arena_copy(survey->arena, &(candidate){.index = index}, sizeof *added);
    if (!added)
        return tw_out_of_memory();
    *list->end = added;
    list->end = &added->next;
    return NULL;
}

static bool may_tie(const tw_survey *survey, size_t index)
{
    return survey->choices[index].role == TW_ROLE_PARAMETER;
}

/* ---- Forms of one PyTorch parameter ---- */

/* Initializers that are neither equal nor transposes hold different parts of their source. */
static tw_status tie_if_related(tw_survey *survey, size_t index, size_t owner)
{
    const tw_tensor *tensor = tw_survey_tensor(survey, index);
    const tw_tensor *held = tw_survey_tensor(survey, owner);
    bool equal = tw_same_elements(tensor, held);
    bool transposed = tw_are_transposes(tensor, held);

    /* A symmetric matrix is both. Folding has transposed it, as it does a linear layer's weight. */
    if (equal && transposed && tw_shape_equal(tensor->shape, held->shape))
        transposed = !tw_survey_is_folded(survey, owner);
    if (!equal && !transposed)
        return NULL;
    return tw_survey_tie(survey, index, owner, transposed, "both come from one parameter");
}

/* Parts whose elements are all the same may be equal and yet be different parts. */
static tw_status tie_by_source(tw_survey *survey, tw_map *by_source, size_t index)
{
    const tw_mark *mark = &survey->marks.items[index];
    const tw_tensor *tensor = tw_survey_tensor(survey, index);
    const char *source = mark->sources.items[0];
    uint64_t key = tw_hash_combine(tw_hash(source, strlen(source)), tw_hash_ends(tensor));
    const candidates *list = tw_map_find(by_source, &key, sizeof key);
    if (list && !(mark->is_part && tw_is_uniform(tensor)))
        for (const candidate *other = list->first; other && may_tie(survey, index);
             other = other->next)
            TW_TRY(tie_if_related(survey, index, other->index));
    return may_tie(survey, index) ? offer_as_owner(survey, by_source, index, key) : NULL;
}

/* Those that were not folded go first, so that they are the owners. */
static tw_status tie_forms(tw_survey *survey)
{
    tw_map by_source = {0};
    for (int folded = 0; folded <= 1; folded++)
        for (size_t i = 0; i < survey->count; i++)
            if (may_tie(survey, i) && survey->marks.items[i].sources.count == 1 &&
                tw_survey_is_folded(survey, i) == folded)
                TW_TRY(tie_by_source(survey, &by_source, i));
    return NULL;
}

/* ---- Exact transposes ---- */

/* Where the exporter names a parameter's source, that says whether it is tied. */
static bool may_tie_by_value(const tw_survey *survey, size_t index)
{
    const tw_tensor *tensor = tw_survey_tensor(survey, index);
    return may_tie(survey, index) && survey->marks.items[index].sources.count == 0 &&
           tensor->shape.rank == 2 && !tw_is_uniform(tensor);
}

/* Takes the matrix that the one at index is the transpose of out of a list, if it is there. */
static tw_status tie_to_transpose(tw_survey *survey, size_t index, candidates *list)
{
    const tw_tensor *tensor = tw_survey_tensor(survey, index);
    for (candidate **link = &list->first; *link; link = &(*link)->next) {
        size_t owner = (*link)->index;
        if (!tw_are_transposes(tensor, tw_survey_tensor(survey, owner)))
            continue;
        *link = (*link)->next;
        if (!*link)
            list->end = link;
        return tw_survey_tie(survey, index, owner, true, "they hold the same values");
    }
    return NULL;
}

/* Ties go by pairs, so that equal copies of a tied pair stay apart: the first matrix gets the
 * first of its transposes, and so on. */
static tw_status tie_transposes(tw_survey *survey)
{
    tw_map unpaired = {0};
    for (size_t i = 0; i < survey->count; i++) {
        if (!may_tie_by_value(survey, i))
            continue;
        /* Equal symmetric matrices, such as two identities, are no sign of a tie. */
        tw_fingerprints prints = tw_fingerprint(tw_survey_tensor(survey, i));
        if (prints.own == prints.transposed)
            continue;
        candidates *list = tw_map_find(&unpaired, &prints.transposed, sizeof prints.transposed);
        if (list)
            TW_TRY(tie_to_transpose(survey, i, list));
        if (may_tie(survey, i))
            TW_TRY(offer_as_owner(survey, &unpaired, i, prints.own));
    }
    return NULL;
}

tw_status tw_find_ties(tw_survey *survey)
{
    TW_TRY(tie_forms(survey));
    return tie_transposes(survey);
}

/* The options that take patterns: freeze, train, parameter-group and shard. */
#include <fnmatch.h>
#include <string.h>

#include "core/parameters/steps.h"
#include "core/parameters/values.h"

/* What a pattern matches of an initializer, from the weakest to the strongest. */
typedef enum match {
    NO_MATCH,
    A_CONSUMER,
    ITS_NAME,
    ITS_NAME_IN_FULL,
} match;

typedef struct entry {
    tw_text_list names, consumers;
    match latest;          /* by the pattern in hand */
    match frozen, trained; /* the strongest so far; a tied weight's are kept by its owner */
} entry;

/* Of initializers, in their order. */
typedef TW_VECTOR(size_t) index_list;

typedef struct matcher {
    tw_survey *survey;
    entry *entries;
    tw_map by_name;     /* to the index_list of the entries that have it, if only as a consumer's */
    index_list matches; /* of the pattern in hand; it has room for all */
} matcher;

/* ---- Names ---- */

static bool only_rearranges(tw_use use)
{
    static const char *const ops[] = {"Cast",    "Expand",    "Flatten",   "Identity", "Reshape",
                                      "Squeeze", "Transpose", "Unsqueeze", NULL};
    return use.input == 0 && tw_is_one_of(use.node->op_type, ops);
}

/* Includes the nodes behind those that only rearrange it. False when memory runs out. */
static bool list_consumers(const tw_survey *survey, const char *name, tw_text_list *consumers)
{
    tw_text_list forms = {0};
    bool has_memory = TW_APPEND(survey->arena, &forms, name);
    for (size_t i = 0; i < forms.count; i++) {
        const tw_usage *usage = tw_uses_of(&survey->uses, forms.items[i]);
        for (size_t j = 0; j < usage->uses.count; j++) {
            tw_use use = usage->uses.items[j];
            if (use.node->name[0] != '\0')
                has_memory &= TW_APPEND(survey->arena, consumers, use.node->name);
            if (only_rearranges(use) && use.node_index != TW_IN_SUBGRAPH)
                has_memory &= TW_APPEND(survey->arena, &forms, tw_onnx_output(use.node, 0));
        }
    }
    return has_memory;
}

static tw_status list_names(const tw_survey *survey, size_t index, entry *listed)
{
    const char *name = tw_survey_tensor(survey, index)->name;
    const tw_choice *choice = &survey->choices[index];
    const tw_text_list *sources = &survey->marks.items[index].sources;
    bool has_memory = TW_APPEND(survey->arena, &listed->names, name);
    has_memory &= TW_APPEND(survey->arena, &listed->names, choice->name);
    for (size_t i = 0; i < sources->count && choice->role != TW_ROLE_CONSTANT; i++)
        has_memory &= TW_APPEND(survey->arena, &listed->names, sources->items[i]);
    if (choice->is_constant_node) {
        size_t position = index - (survey->count - survey->lifted.count);
        has_memory &=
            TW_APPEND(survey->arena, &listed->names, survey->lifted.items[position].node->name);
    }
    has_memory &= list_consumers(survey, name, &listed->consumers);
    return has_memory ? NULL : tw_out_of_memory();
}

/* False when memory runs out. */
static bool index_names(matcher *self, const tw_text_list *names, size_t index)
{
    tw_arena *arena = self->survey->arena;
    for (size_t i = 0; i < names->count; i++) {
        index_list *list = tw_map_find_name(&self->by_name, names->items[i]);
        if (!list) {
            list = tw_arena_allocate(arena, 1, sizeof *list);
            if (!list || !tw_map_put_name(&self->by_name, arena, names->items[i], list))
                return false;
        }
        bool is_listed = list->count > 0 && list->items[list->count - 1] == index;
        if (!is_listed && !TW_APPEND(arena, list, index))
            return false;
    }
    return true;
}

static tw_status list_entries(matcher *self)
{
    const tw_survey *survey = self->survey;
    self->entries = tw_arena_allocate(survey->arena, survey->count, sizeof *self->entries);
    self->matches.items = tw_arena_allocate(survey->arena, survey->count, sizeof(size_t));
    if (!self->entries || !self->matches.items)
        return tw_out_of_memory();
    for (size_t i = 0; i < survey->count; i++) {
        entry *listed = &self->entries[i];
        TW_TRY(list_names(survey, i, listed));
        if (!index_names(self, &listed->names, i) || !index_names(self, &listed->consumers, i))
            return tw_out_of_memory();
    }
    return NULL;
}

/* ---- Matching ---- */

static match match_entry(const entry *listed, const char *pattern, const char *glob)
{
    match best = NO_MATCH;
    for (size_t i = 0; i < listed->consumers.count; i++) {
        const char *name = listed->consumers.items[i];
        if (strcmp(pattern, name) == 0 || fnmatch(glob, name, 0) == 0)
            best = A_CONSUMER;
    }
    for (size_t i = 0; i < listed->names.count; i++) {
        if (strcmp(pattern, listed->names.items[i]) == 0)
            return ITS_NAME_IN_FULL;
        if (fnmatch(glob, listed->names.items[i], 0) == 0)
            best = ITS_NAME;
    }
    return best;
}

static void try_entry(matcher *self, size_t index, const char *pattern, const char *glob)
{
    self->entries[index].latest = match_entry(&self->entries[index], pattern, glob);
    if (self->entries[index].latest != NO_MATCH)
        self->matches.items[self->matches.count++] = index;
}

/* A plain name is looked up, since a caller may give one for each of thousands of weights. */
static void match_entries(matcher *self, const char *pattern, const char *glob)
{
    while (self->matches.count > 0)
        self->entries[self->matches.items[--self->matches.count]].latest = NO_MATCH;

    if (strpbrk(pattern, "*?[\\")) {
        for (size_t i = 0; i < self->survey->count; i++)
            try_entry(self, i, pattern, glob);
        return;
    }
    const index_list *named = tw_map_find_name(&self->by_name, pattern);
    for (size_t i = 0; named && i < named->count; i++)
        try_entry(self, named->items[i], pattern, glob);
}

/* NULL when memory runs out. */
static const char *escape_brackets(const char *pattern, tw_arena *arena)
{
    char *escaped = tw_arena_allocate(arena, strlen(pattern) + 1, 2);
    for (size_t length = 0; escaped && *pattern != '\0'; pattern++) {
        if (*pattern == '[')
            escaped[length++] = '\\';
        escaped[length++] = *pattern;
    }
    return escaped;
}

static tw_status refuse_unmatched(const matcher *self, const char *option, const char *pattern)
{
    tw_suggestion suggestion = {.wanted = pattern};
    for (size_t i = 0; i < self->survey->count; i++) {
        const entry *listed = &self->entries[i];
        if (!tw_dtype_is_float(tw_survey_tensor(self->survey, i)->dtype))
            continue;
        for (size_t j = 0; j < listed->names.count; j++)
            tw_suggestion_offer(&suggestion, listed->names.items[j]);
        for (size_t j = 0; j < listed->consumers.count; j++)
            tw_suggestion_offer(&suggestion, listed->consumers.items[j]);
    }
    if (!suggestion.nearest)
        return tw_fail(TW_INVALID_ARGUMENT, "%s: '%s' matches nothing, since %s has no weights",
                       option, pattern, self->survey->model->source);
    return tw_fail(TW_INVALID_ARGUMENT,
                   "%s: '%s' matches no initializer and no node that reads one; did you mean '%s'?",
                   option, pattern, suggestion.nearest);
}

/* Sets the matches, of which there is then at least one, and each entry's latest. Brackets stand
 * for themselves if anything matches that way. */
static tw_status match_pattern(matcher *self, const char *option, const char *pattern)
{
    const char *escaped = escape_brackets(pattern, self->survey->arena);
    if (!escaped)
        return tw_out_of_memory();
    match_entries(self, pattern, escaped);
    if (self->matches.count == 0)
        match_entries(self, pattern, pattern);
    return self->matches.count == 0 ? refuse_unmatched(self, option, pattern) : NULL;
}

/* ---- Deciding ---- */

/* A statistic goes by its own name alone, so that freezing a node leaves it in its mode. */
static bool is_matched(const matcher *self, size_t index)
{
    bool is_statistic = self->survey->choices[index].role == TW_ROLE_STATISTIC;
    return self->entries[index].latest >= (is_statistic ? ITS_NAME : A_CONSUMER);
}

static void strengthen(match *strongest, match latest)
{
    if (latest > *strongest)
        *strongest = latest;
}

static entry *owner_entry(const matcher *self, size_t index)
{
    return &self->entries[self->survey->choices[index].owner];
}

static tw_status mark_frozen(matcher *self, const char *pattern)
{
    TW_TRY(match_pattern(self, "freeze", pattern));
    for (size_t i = 0; i < self->matches.count; i++) {
        size_t index = self->matches.items[i];
        if (is_matched(self, index))
            strengthen(&owner_entry(self, index)->frozen, self->entries[index].latest);
    }
    return NULL;
}

static bool can_train(const tw_survey *survey, size_t index)
{
    const tw_tensor *tensor = tw_survey_tensor(survey, index);
    if (tw_is_used_as(&survey->roles, tensor->name, TW_OPERAND_STATISTIC))
        return survey->choices[index].role == TW_ROLE_STATISTIC;
    return tw_dtype_is_float(tensor->dtype) &&
           !tw_is_used_as(&survey->roles, tensor->name, TW_OPERAND_SETTING);
}

/* A pattern for a layer also matches its epsilons, factors and masks, which it hardly means. */
static bool is_surely_meant(const matcher *self, size_t index)
{
    const tw_tensor *tensor = tw_survey_tensor(self->survey, index);
    return self->survey->choices[index].role != TW_ROLE_CONSTANT ||
           self->entries[index].latest == ITS_NAME_IN_FULL ||
           (tw_shape_count(tensor->shape) > 1 && !tw_holds_infinity(tensor));
}

/* Returns whether it marked any. */
static bool mark_matches_trained(const matcher *self, bool only_surely_meant)
{
    bool marked = false;
    for (size_t i = 0; i < self->matches.count; i++) {
        size_t index = self->matches.items[i];
        if (!is_matched(self, index) || !can_train(self->survey, index) ||
            (only_surely_meant && !is_surely_meant(self, index)))
            continue;
        strengthen(&owner_entry(self, index)->trained, self->entries[index].latest);
        marked = true;
    }
    return marked;
}

static tw_status mark_trained(matcher *self, const char *pattern)
{
    TW_TRY(match_pattern(self, "train", pattern));
    if (mark_matches_trained(self, true) || mark_matches_trained(self, false))
        return NULL;

    const tw_tensor *tensor = tw_survey_tensor(self->survey, self->matches.items[0]);
    if (!tw_dtype_is_float(tensor->dtype))
        return tw_fail(TW_INVALID_ARGUMENT, "train: '%s' is %s, and only floats can be trained",
                       tensor->name, tw_dtype_name(tensor->dtype));
    return tw_fail(TW_INVALID_ARGUMENT, "train: '%s' configures an op, so it has no gradient",
                   tensor->name);
}

/* A name in full beats a pattern. Otherwise train beats freeze. */
static bool ends_frozen(const entry *listed)
{
    if (listed->frozen == ITS_NAME_IN_FULL)
        return listed->trained != ITS_NAME_IN_FULL;
    return listed->frozen != NO_MATCH && listed->trained == NO_MATCH;
}

static void decide(const entry *listed, tw_choice *choice, tw_examples *unnamed)
{
    if (ends_frozen(listed)) {
        if (choice->role == TW_ROLE_CONSTANT)
            return;
        bool is_statistic = choice->role == TW_ROLE_STATISTIC;
        choice->role = is_statistic ? TW_ROLE_FROZEN_STATISTIC : TW_ROLE_FROZEN;
        choice->reason = "frozen by --freeze";
    } else if (listed->trained != NO_MATCH && choice->role != TW_ROLE_STATISTIC) {
        if (choice->role == TW_ROLE_CONSTANT && listed->trained != ITS_NAME_IN_FULL)
            tw_examples_add(unnamed, choice->name);
        choice->role = TW_ROLE_PARAMETER;
        choice->reason = "chosen by --train";
    }
}

/* Frozen parameters count, so that freezing does not invalidate a run's groups or specs. */
static bool is_matched_parameter(const matcher *self, size_t index)
{
    const tw_choice *choices = self->survey->choices;
    tw_role role = choices[choices[index].owner].role;
    return (role == TW_ROLE_PARAMETER || role == TW_ROLE_FROZEN) && is_matched(self, index);
}

/* Like match_pattern, but fails unless a parameter matches. */
static tw_status match_parameters(matcher *self, const char *option, const char *pattern)
{
    TW_TRY(match_pattern(self, option, pattern));
    for (size_t i = 0; i < self->matches.count; i++)
        if (is_matched_parameter(self, self->matches.items[i]))
            return NULL;
    return tw_fail(TW_INVALID_ARGUMENT,
                   "%s: '%s' matches '%s' but no parameter; inspect shows which initializers are "
                   "trained",
                   option, pattern, self->survey->choices[self->matches.items[0]].name);
}

static tw_status assign_group(matcher *self, tw_group_pattern member)
{
    TW_TRY(match_parameters(self, "parameter-group", member.pattern));
    tw_choice *choices = self->survey->choices;
    for (size_t i = 0; i < self->matches.count; i++) {
        size_t index = self->matches.items[i];
        if (is_matched_parameter(self, index))
            choices[choices[index].owner].group = member.group;
    }
    return NULL;
}

/* A tied weight also goes by its owner's name, though its axes may be the other way round. */
static bool yields_to_owner(const matcher *self, size_t index)
{
    const entry *owner = owner_entry(self, index);
    return owner != &self->entries[index] && owner->latest >= self->entries[index].latest;
}

static tw_status assign_spec(matcher *self, const char *text)
{
    const char *equals = strrchr(text, '=');
    if (!equals)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "shard: found '%s'; expected NAME=SPEC, such as fc.weight=RS[0]", text);
    const char *pattern = tw_arena_format(self->survey->arena, "%.*s", (int)(equals - text), text);
    if (!pattern)
        return tw_out_of_memory();
    TW_TRY(match_parameters(self, "shard", pattern));
    for (size_t i = 0; i < self->matches.count; i++) {
        size_t index = self->matches.items[i];
        if (is_matched_parameter(self, index) && !yields_to_owner(self, index))
            self->survey->choices[index].spec = equals + 1;
    }
    return NULL;
}

tw_status tw_apply_patterns(tw_survey *survey)
{
    const tw_parameter_options *options = survey->options;
    if (options->freeze.count == 0 && options->train.count == 0 &&
        options->group_patterns.count == 0 && options->shard.count == 0)
        return NULL;
    matcher self = {.survey = survey};
    TW_TRY(list_entries(&self));

    for (size_t i = 0; i < options->freeze.count; i++)
        TW_TRY(mark_frozen(&self, options->freeze.items[i]));
    for (size_t i = 0; i < options->train.count; i++)
        TW_TRY(mark_trained(&self, options->train.items[i]));

    tw_examples unnamed = {.arena = survey->arena};
    for (size_t i = 0; i < survey->count; i++) {
        const entry *listed = &self.entries[i];
        decide(listed, &survey->choices[i], &unnamed);
        if (listed->frozen != NO_MATCH || listed->trained != NO_MATCH)
            survey->doubtful[i] = false;
    }
    for (size_t i = 0; i < options->group_patterns.count; i++)
        TW_TRY(assign_group(&self, options->group_patterns.items[i]));
    for (size_t i = 0; i < options->shard.count; i++)
        TW_TRY(assign_spec(&self, options->shard.items[i]));
    return tw_examples_remark(&unnamed, survey, TW_LOG_NOTICE, "--train also makes parameters of",
                              "; name any that should stay constant in --freeze");
}

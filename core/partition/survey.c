#include "core/partition/survey.h"

#include "core/base/map.h"
#include "ops/descriptors.h"

bool tw_node_draws_inputs(const tw_node *node)
{
    return node->op->level != TW_VIEW && node->op != &tw_op_gradient_norm;
}

double tw_value_bytes(const tw_value *value)
{
    return (double)tw_shape_bytes(value->shape, value->dtype);
}

/* These return false when memory runs out. */

static bool join_family(tw_survey *survey, tw_map *by_leader, const tw_value *value)
{
    tw_arena *arena = survey->state->arena;
    const tw_variable *leader = tw_variable_leader(value->variable);
    tw_family *family = tw_map_find(by_leader, &leader, sizeof(tw_variable *));
    if (!family) {
        const void *key = tw_arena_copy(arena, &leader, sizeof(tw_variable *));
        family = tw_arena_allocate(arena, 1, sizeof *family);
        if (!key || !family || !tw_map_put(by_leader, arena, key, sizeof(tw_variable *), family) ||
            !TW_APPEND(arena, &survey->families, family))
            return false;
    }
    survey->family_of[value->id] = family;
    return TW_APPEND(arena, &family->members, value);
}

static bool find_families(tw_survey *survey)
{
    const tw_graph *graph = survey->state->graph;
    tw_map by_leader = {0};
    for (size_t id = 0; id < graph->values.count; id++) {
        const tw_value *value = graph->values.items[id];
        if (value->variable && !join_family(survey, &by_leader, value))
            return false;
    }
    return true;
}

/* Who needs a value or a node: nobody yet, one family alone, or others too. */
typedef struct claim {
    tw_family *family;
    bool is_shared;
} claim;

static void add_claim(claim *held, claim added)
{
    held->is_shared |=
        added.is_shared || (held->family && added.family && held->family != added.family);
    if (added.family)
        held->family = added.family;
}

static void claim_effects(const tw_survey *survey, claim *claims)
{
    const tw_graph *graph = survey->state->graph;
    for (size_t i = 0; i < graph->results.count; i++)
        claims[graph->results.items[i]->id].is_shared = true;
    for (size_t i = 0; i < graph->checks.count; i++)
        claims[graph->checks.items[i].offender->id].is_shared = true;
    for (size_t i = 0; i < graph->assigned.count; i++) {
        const tw_value *variable = graph->assigned.items[i];
        add_claim(&claims[variable->assigned->id],
                  (claim){.family = survey->family_of[variable->id]});
    }
}

static bool find_updates(const tw_survey *survey)
{
    const tw_graph *graph = survey->state->graph;
    tw_arena *arena = survey->state->arena;
    claim *claims = tw_arena_allocate(arena, graph->values.count, sizeof *claims);
    if (!claims)
        return false;
    claim_effects(survey, claims);

    for (size_t id = graph->nodes.count; id-- > 0;) {
        tw_node *node = graph->nodes.items[id];
        claim held = {.is_shared =
                          node->site.segment != TW_UPDATE || node->op->level == TW_COLLECTIVE};
        for (size_t i = 0; i < node->output_count; i++)
            add_claim(&held, claims[node->outputs[i]->id]);
        for (size_t i = 0; i < node->input_count; i++)
            add_claim(&claims[node->inputs[i]->id], held);

        if (held.is_shared || !held.family || node->op->level == TW_VIEW)
            continue;
        survey->served[id] = held.family;
        if (!TW_APPEND(arena, &held.family->update, node))
            return false;
    }
    return true;
}

bool tw_survey_take(const tw_partitioner *state, tw_survey *out_survey)
{
    tw_graph *graph = state->graph;
    *out_survey = (tw_survey){
        .state = state,
        .family_of = tw_partitioner_allocate(state, graph->values.count, sizeof(tw_family *)),
        .served = tw_partitioner_allocate(state, graph->nodes.count, sizeof(tw_family *)),
    };
    if (tw_graph_failed(graph))
        return false;

    if (!find_families(out_survey) || !find_updates(out_survey))
        tw_graph_fail_with(graph, tw_out_of_memory());
    return !tw_graph_failed(graph);
}

#include "core/step/tensor_shards.h"

#include "core/shard/blocks.h"
#include "core/shard/propagate.h"

static bool can_be_cut(const tw_weight *weight)
{
    bool is_weight =
        weight->choice.role == TW_ROLE_PARAMETER || weight->choice.role == TW_ROLE_FROZEN;
    return is_weight && tw_shape_count(weight->whole_shape) > 0;
}

/* One place for each rank. The world's first ranks have the numbers of a group's positions. */
static tw_mesh plain_mesh(const tw_team *team)
{
    return (tw_mesh){TW_SHAPE(team->tensor_group.size), team->everyone.ranks};
}

static tw_status keep(const tw_sharding *sharding, tw_arena *arena, const tw_sharding **out_kept)
{
    *out_kept = tw_arena_copy(arena, sharding, sizeof *sharding);
    return *out_kept ? NULL : tw_out_of_memory();
}

/* ---- From the option shard ---- */

/* The sharding of the weight's owner that its spec asks for. */
static tw_status read_spec(const tw_weight *weight, const tw_weight *owner, tw_mesh mesh,
                           tw_sharding *out_sharding)
{
    TW_TRY(tw_sharding_parse(weight->choice.spec, mesh, out_sharding));
    TW_TRY(tw_sharding_require_fit(out_sharding, weight->whole_shape));
    if (weight->choice.transposed && weight->whole_shape.rank == 2) {
        int first = out_sharding->mesh_axes[0];
        out_sharding->mesh_axes[0] = out_sharding->mesh_axes[1];
        out_sharding->mesh_axes[1] = first;
    } else if (!tw_shape_equal(weight->whole_shape, owner->whole_shape)) {
        return tw_fail(TW_INVALID_ARGUMENT, "it is tied to '%s', of shape %s; name that instead",
                       owner->choice.name, tw_shape_format(owner->whole_shape).text);
    }
    return NULL;
}

static tw_status follow_spec(const tw_training_state *state, const tw_weight *weight,
                             tw_arena *arena, const tw_sharding **shardings)
{
    const tw_weight *owner = &state->weights.items[weight->choice.owner];
    const tw_sharding **chosen = &shardings[weight->choice.owner];
    tw_sharding sharding;
    TW_TRY(read_spec(weight, owner, plain_mesh(&state->team), &sharding));
    if (*chosen && !tw_sharding_equal(*chosen, &sharding))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "it shares its elements with a tied weight, and their specs would cut '%s' "
                       "as both %s and %s; give one of them, or use --untie",
                       owner->choice.name, tw_sharding_format(*chosen).text,
                       tw_sharding_format(&sharding).text);
    return keep(&sharding, arena, chosen);
}

static tw_status follow_specs(const tw_training_state *state, tw_arena *arena,
                              const tw_sharding **shardings)
{
    const tw_weights *weights = &state->weights;
    for (size_t i = 0; i < weights->count; i++) {
        const tw_weight *weight = &weights->items[i];
        if (weight->choice.spec)
            TW_TRY(tw_annotate(follow_spec(state, weight, arena, shardings), "shard: '%s'",
                               weight->choice.name));
    }
    for (size_t i = 0; i < weights->count; i++)
        if (shardings[i] &&
            (!can_be_cut(&weights->items[i]) || tw_sharding_is_replicated(shardings[i])))
            shardings[i] = NULL;
    return NULL;
}

/* ---- From the model's structure ---- */

static tw_status describe_cut(const tw_team *team, const tw_value *variable, tw_cut cut,
                              tw_arena *arena, const tw_sharding **out_sharding)
{
    tw_sharding sharding = {.mesh = plain_mesh(team), .axis_count = variable->shape.rank};
    for (int axis = 0; axis < sharding.axis_count; axis++)
        sharding.mesh_axes[axis] = axis == cut.axis ? 0 : TW_UNCUT;
    if (tw_cut_equal(cut, tw_cut_of_sharding(variable->graph, &sharding, variable->shape)))
        return keep(&sharding, arena, out_sharding);

    int64_t block_count = variable->shape.dims[cut.axis] / cut.grain;
    int32_t *ranks = tw_arena_allocate(arena, (size_t)block_count, sizeof *ranks);
    if (!ranks)
        return tw_out_of_memory();
    for (int64_t block = 0; block < block_count; block++)
        ranks[block] = cut.owners[block % cut.period];
    sharding.mesh = (tw_mesh){TW_SHAPE(block_count), ranks};
    return keep(&sharding, arena, out_sharding);
}

static tw_status follow_blocks(const tw_training_state *state, const tw_graph *survey,
                               const tw_blocks *blocks, tw_arena *arena,
                               const tw_sharding **shardings)
{
    const tw_weights *weights = &state->weights;
    for (size_t id = 0; id < survey->values.count; id++) {
        const tw_value *value = survey->values.items[id];
        if (!tw_is_cut(blocks->cuts[id]))
            continue;
        size_t index = tw_weight_of(weights, value);
        if (can_be_cut(&weights->items[index]))
            TW_TRY(describe_cut(&state->team, value, blocks->cuts[id], arena, &shardings[index]));
    }
    return NULL;
}

/* ---- Both ---- */

static void announce(const tw_training_state *state, const tw_blocks *blocks,
                     const tw_sharding *const *shardings)
{
    const tw_weights *weights = &state->weights;
    size_t cut_count = 0;
    double cut_elements = 0;
    double elements = 0;
    for (size_t i = 0; i < weights->count; i++) {
        double count = (double)tw_shape_count(weights->items[i].whole_shape);
        elements += can_be_cut(&weights->items[i]) ? count : 0;
        cut_elements += shardings[i] ? count : 0;
        cut_count += shardings[i] != NULL;
    }

    tw_context *context = weights->model->context;
    int size = state->team.tensor_group.size;
    if (cut_count == 0)
        tw_log(context, TW_LOG_NOTICE,
               "no weight is cut, so the %d tensor-parallel ranks only repeat each other's work; "
               "name weights to cut with --shard",
               size);
    else if (blocks->cuts)
        tw_log(context, TW_LOG_NOTICE,
               "%zu attention and %zu feed-forward blocks are cut over %d ranks, with %.0f%% of "
               "the weights' elements",
               blocks->attention_count, blocks->feed_forward_count, size,
               100 * cut_elements / elements);
    else
        tw_log(context, TW_LOG_NOTICE, "%zu %s cut over %d ranks, with %.0f%% of the elements",
               cut_count, cut_count == 1 ? "weight is" : "weights are", size,
               100 * cut_elements / elements);
}

tw_status tw_choose_tensor_shards(const tw_training_state *state, tw_graph *survey, tw_arena *arena,
                                  const tw_sharding **out_shardings)
{
    tw_blocks blocks = {0};
    if (state->settings->parameters.shard.count > 0) {
        TW_TRY(follow_specs(state, arena, out_shardings));
    } else {
        blocks = tw_find_blocks(survey, state->team.tensor_group.size);
        TW_TRY(tw_graph_take_status(survey));
        tw_status status = follow_blocks(state, survey, &blocks, arena, out_shardings);
        TW_TRY(tw_first_error(status, tw_graph_take_status(survey)));
    }
    if (state->team.rank == 0)
        announce(state, &blocks, out_shardings);
    return NULL;
}

void tw_follow_tensor_shards(const tw_team *team, tw_graph *graph, tw_value **kept,
                             size_t kept_count)
{
    const tw_tensor_ranks ranks = {team->everyone, team->tensor_group, team->tensor_rank};
    if (team->tensor_group.size > 1)
        tw_propagate_cuts(graph, &ranks, kept, kept_count);
}

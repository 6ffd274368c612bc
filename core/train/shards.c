#include "core/train/shards.h"

#include "core/shard/sharded_model.h"
#include "core/train/holders.h"
#include "core/train/unmarked_shards.h"

static tw_status shard_weight(tw_trainer *trainer, tw_weight *weight, const tw_sharding *sharding,
                              tw_shape *locals)
{
    const tw_peers *peers = &trainer->state.peers;
    if (weight->choice.role == TW_ROLE_TIED)
        return tw_fail(TW_UNSUPPORTED, "a weight that is tied to another cannot be sharded");
    TW_TRY(tw_mesh_require_everyone(sharding->mesh, peers->everyone.size));
    TW_TRY(peers->gather(peers->data, &weight->variable.shape, sizeof(tw_shape), locals));
    TW_TRY(tw_sharding_whole_shape(sharding, locals, peers->everyone.size, &weight->whole_shape));
    weight->sharding = sharding;
    return tw_find_holders(&trainer->state.team, 0, &trainer->arena, weight);
}

/* If only some do, tw_require_accord will say how they differ. */
static tw_status find_whether_all_span_ranks(const tw_trainer *trainer, bool *out_all_do)
{
    tw_world *world = trainer->world;
    *out_all_do = trainer->state.team.spans_ranks;
    TW_TRY(tw_world_exchange(world, "opening its model", NULL,
                             &(tw_span){out_all_do, sizeof *out_all_do}, 1));
    for (int32_t rank = 0; rank < world->size; rank++)
        *out_all_do &= *(const bool *)tw_world_message(world, rank).start;
    return NULL;
}

tw_status tw_trainer_find_shards(tw_trainer *trainer)
{
    bool all_span_ranks = trainer->state.team.spans_ranks;
    if (trainer->world)
        TW_TRY(find_whether_all_span_ranks(trainer, &all_span_ranks));
    if (!all_span_ranks)
        return NULL;
    tw_weights *weights = &trainer->state.weights;
    tw_arena *arena = &trainer->arena;
    const tw_sharding **shardings = tw_arena_allocate(arena, weights->count, sizeof(tw_sharding *));
    tw_shape *locals =
        tw_arena_allocate(arena, (size_t)trainer->state.peers.everyone.size, sizeof *locals);
    if (!shardings || !locals)
        return tw_out_of_memory();
    TW_TRY(tw_model_find_shardings(trainer->model, arena, shardings));
    if (trainer->world)
        TW_TRY(tw_find_unmarked_shards(trainer, shardings));

    for (size_t i = 0; i < weights->count; i++) {
        tw_weight *weight = &weights->items[i];
        if (shardings[i] && weight->choice.role != TW_ROLE_CONSTANT)
            TW_TRY(tw_annotate(shard_weight(trainer, weight, shardings[i], locals),
                               "the initializer '%s'", weight->initializer->tensor.name));
    }
    return NULL;
}

/* ---- Saving the model ---- */

static bool has_own_shards(const tw_trainer *trainer)
{
    const tw_weights *weights = &trainer->state.weights;
    for (size_t i = 0; trainer->state.team.spans_ranks && i < weights->count; i++)
        if (weights->items[i].sharding)
            return true;
    return false;
}

bool tw_trainer_writes_model(const tw_trainer *trainer)
{
    return tw_trainer_writes(trainer) || has_own_shards(trainer);
}

tw_status tw_require_own_model_path(const tw_trainer *trainer, const char *path)
{
    tw_world *world = trainer->world;
    if (!has_own_shards(trainer))
        return NULL;
    TW_TRY(
        tw_world_exchange(world, "comparing paths", NULL, &(tw_span){path, strlen(path) + 1}, 1));
    for (int rank = 1; rank < world->size; rank++) {
        const char *other = tw_world_message(world, rank).start;
        for (int earlier = 0; earlier < rank; earlier++)
            if (strcmp(tw_world_message(world, earlier).start, other) == 0)
                return tw_mark_shared(
                    tw_fail(TW_INVALID_ARGUMENT,
                            "ranks %d and %d would both save their shards to %s; give each rank a "
                            "path of its own, or save the whole weights with save-weights",
                            earlier, rank, other));
    }
    return NULL;
}

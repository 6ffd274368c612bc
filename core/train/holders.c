#include "core/train/holders.h"

/* Running statistics are small, and every stage keeps them. So it does what no stage reads. */
static bool is_on_stage(const tw_weight *weight, uint64_t stages, int32_t stage)
{
    return stages == 0 || weight->choice.role == TW_ROLE_STATISTIC || (stages >> stage & 1);
}

static tw_shard_relation compare_shards(const tw_team *team, const tw_weight *weight, int32_t rank)
{
    if (!weight->sharding)
        return TW_SHARDS_SAME;
    return tw_sharding_compare(weight->sharding, weight->whole_shape,
                               tw_team_shard_index(team, team->rank),
                               tw_team_shard_index(team, rank));
}

tw_status tw_find_holders(const tw_team *team, uint64_t stages, tw_arena *arena, tw_weight *weight)
{
    int32_t *ranks = tw_arena_allocate(arena, (size_t)team->everyone.size, sizeof *ranks);
    if (!ranks)
        return tw_out_of_memory();
    weight->holders = (tw_group){ranks, 0};
    weight->is_absent = !is_on_stage(weight, stages, team->stage);
    for (int32_t rank = 0; !weight->is_absent && rank < team->everyone.size; rank++) {
        tw_shard_relation relation = compare_shards(team, weight, rank);
        if (relation == TW_SHARDS_OVERLAP)
            return tw_fail(TW_UNSUPPORTED,
                           "the shards of ranks %d and %d overlap in part; a weight's must be "
                           "equal or disjoint",
                           (int)team->rank, (int)rank);
        if (relation == TW_SHARDS_SAME && is_on_stage(weight, stages, tw_team_stage_of(team, rank)))
            ranks[weight->holders.size++] = rank;
    }
    return NULL;
}

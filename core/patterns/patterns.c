#include "core/patterns/patterns.h"

#include "core/patterns/catalog.h"

/* In order, since each sees what the earlier ones have built. */
static const struct {
    tw_fusion fusion;
    tw_pattern match;
} patterns[] = {
    {TW_FUSE_ATTENTION, tw_match_attention},
    {TW_FUSE_GELU, tw_match_gelu},
    /* A layer norm is also an RMS norm, of the centered input. */
    {TW_FUSE_LAYER_NORM, tw_match_layer_norm},
    {TW_FUSE_RMS_NORM, tw_match_rms_norm},
    {TW_FUSE_BATCH_NORM_RELU, tw_match_batch_norm_relu},
    {TW_FUSE_ALGEBRA, tw_match_unit_factor},
    {TW_FUSE_CROSS_ENTROPY, tw_match_cross_entropy},
    {TW_FUSE_LINEAR_CROSS_ENTROPY, tw_match_linear_cross_entropy},
    {TW_FUSE_ALGEBRA, tw_match_slices},
    {TW_FUSE_ALGEBRA, tw_match_rearrangement},
};

void tw_recognize_patterns(tw_graph *graph, tw_fusions disabled, tw_value **kept, size_t kept_count)
{
    for (size_t i = 0; i < TW_COUNT_OF(patterns) && !tw_graph_failed(graph); i++)
        if (!(disabled & patterns[i].fusion))
            tw_sweep_pattern(graph, patterns[i].match, kept, kept_count);
}

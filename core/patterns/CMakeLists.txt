target_sources(tw_core PRIVATE
    attention.c attention_mask.c batch_norm_relu.c cross_entropy.c gelu.c match.c matcher.c norms.c
    patterns.c rearrangements.c rows.c slices.c unit_factors.c)

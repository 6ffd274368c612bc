target_sources(tw_core PRIVATE
    chains.c dead_code.c duplicates.c epilogues.c factored_updates.c fuse.c loss_gradient.c lower.c
    lower_functions.c lower_outline.c lower_roles.c multi_tensor.c overlap.c pipeline_order.c
    precision.c recompute.c scatter_sums.c unsupported.c wide_sums.c)

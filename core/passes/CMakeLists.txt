target_sources(tw_core PRIVATE
    dead_code.c duplicates.c fuse.c loss_gradient.c lower.c lower_outline.c lower_roles.c
    precision.c recompute.c unsupported.c)

# The framework.
target_sources(tw_core PRIVATE attributes.c lowering.c registry.c resolve.c window.c)

# The families of ops.
target_sources(tw_core PRIVATE
    activations.c
    constants.c
    elementwise.c
    indexing.c
    linear.c
    losses.c
    normalization.c
    pooling.c
    random.c
    reductions.c
    shapes.c)

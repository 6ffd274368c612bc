target_sources(tw_core PRIVATE
    adam.c attention.c cross_entropy.c dropout.c linear_cross_entropy.c gradient_norm.c
    norms.c optimizer.c
    sgd.c softmax.c)

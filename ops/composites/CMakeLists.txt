target_sources(tw_core PRIVATE
    adam.c batch_norm.c cross_entropy.c dropout.c optimizer.c sgd.c softmax.c)

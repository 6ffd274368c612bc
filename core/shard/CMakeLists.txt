target_sources(tw_core PRIVATE
    blocks.c classes.c cut.c dimensions.c division.c expand.c moves.c node_queue.c propagate.c
    readers.c sharded_model.c whole.c)

target_sources(tw_core PRIVATE
    decoder.c loss.c loss_parts.c loss_scale.c low_type.c objective.c optimizer.c schedule.c
    step.c step_cache.c step_loss.c update.c weights.c)

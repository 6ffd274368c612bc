target_sources(tw_core PRIVATE
    csv_log.c evaluate.c feeder.c fit.c loss.c loss_parts.c option_file.c option_table.c option_values.c
    options.c request.c step.c step_cache.c trainer.c update.c weights.c)

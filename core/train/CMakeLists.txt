target_sources(tw_core PRIVATE
    access.c accord.c arrangement.c batched_run.c checkpointing.c csv_data.c diagnostics.c
    evaluate.c execute.c feeder.c fit.c holders.c homes.c imagined_ranks.c joint_window.c lockstep.c
    memory.c outputs.c request.c saved_model.c shards.c sharers.c snapshot.c split.c spread.c
    standardize.c stepping.c teaming.c token_data.c trainer.c training_record.c unmarked_shards.c
    weight_files.c window.c)

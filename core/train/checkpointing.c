#include "core/train/checkpointing.h"

#include <inttypes.h>

#include "core/checkpoint/checkpoint.h"
#include "core/train/csv_data.h"
#include "core/train/training_record.h"

/* -1 if there is none. */
static int64_t newest_step(const tw_series *series)
{
    return series->steps.count > 0 ? series->steps.items[series->steps.count - 1] : -1;
}

/* Names decide which checkpoint is the newest, and whether a step has been saved already. So a
 * wrong one would lose later progress. */
static tw_status load_step(tw_trainer *trainer, tw_series *series, int64_t step)
{
    const char *path = tw_series_path(series, step, &series->arena);
    TW_TRY(path ? tw_trainer_load_checkpoint(trainer, path) : tw_out_of_memory());
    int64_t found = trainer->counters.updates;
    if (found == step) {
        tw_log(trainer->arena.context, TW_LOG_NOTICE, "resuming after step %" PRId64 " from %s",
               step, path);
        return NULL;
    }
    const char *right_path = tw_series_path(series, found, &series->arena);
    if (!right_path)
        return tw_out_of_memory();
    return tw_fail(TW_INVALID_ARGUMENT,
                   "checkpoint %s is of step %" PRId64 ", unlike its name; rename it to %s", path,
                   found, right_path);
}

/* Gives how many checkpoints are left without the damaged ones that follow the one loaded. */
static tw_status load_newest_whole(tw_trainer *trainer, tw_series *series, size_t *out_count)
{
    tw_context *context = trainer->arena.context;
    for (*out_count = series->steps.count; *out_count > 0; --*out_count) {
        tw_status status = load_step(trainer, series, series->steps.items[*out_count - 1]);
        if (tw_status_code(status) != TW_INVALID_DATA)
            return status;
        tw_log(context, TW_LOG_WARNING, "%s", tw_status_message(status));
        tw_status_destroy(status);
    }
    return tw_fail(TW_INVALID_DATA,
                   "every checkpoint in %s is damaged; choose another folder to start afresh",
                   series->path);
}

static tw_status resume(tw_trainer *trainer, tw_series *series)
{
    if (series->steps.count == 0) {
        tw_log(trainer->arena.context, TW_LOG_NOTICE,
               "%s holds no checkpoint, so training starts afresh", series->path);
        return NULL;
    }
    /* The data is bound already, and options may have chosen other columns than the checkpoint's.
     */
    const char *schema = tw_csv_data_schema(trainer);
    size_t count;
    TW_TRY(load_newest_whole(trainer, series, &count));
    TW_TRY(tw_csv_data_adopt(trainer, schema));
    while (series->steps.count > count)
        TW_TRY(tw_series_set_aside(series));
    return NULL;
}

/* A trainer that fits again goes on with its own series. */
static bool is_own(const tw_trainer *trainer, const tw_series *series)
{
    return trainer->started_checkpoints && newest_step(series) <= trainer->counters.updates;
}

/* From the newest manifest that is whole. Damage is reported when the checkpoints are loaded. */
static tw_status adopt_schema(tw_trainer *trainer, tw_series *series)
{
    for (size_t i = series->steps.count; i-- > 0;) {
        const char *path = tw_series_path(series, series->steps.items[i], &series->arena);
        if (!path)
            return tw_out_of_memory();
        tw_checkpoint checkpoint;
        tw_status status = tw_checkpoint_open_manifest(path, &series->arena, &checkpoint);
        if (!status)
            status = tw_csv_data_adopt(trainer, tw_training_record_csv_schema(checkpoint.training));
        tw_checkpoint_close(&checkpoint);
        if (tw_status_code(status) != TW_INVALID_DATA)
            return status;
        tw_status_destroy(status);
    }
    return NULL;
}

static tw_status check_outputs_lie_outside(const tw_trainer *trainer, const tw_series *series)
{
    static const char *const outputs[] = {"save-model",  "save-weights",  "log-csv",
                                          "tensorboard", "profile-trace", "dump-dir"};
    for (size_t i = 0; i < TW_COUNT_OF(outputs); i++) {
        const char *path = tw_options_get(trainer->options, outputs[i], 0);
        if (path && tw_series_claims(series, path))
            return tw_fail(
                TW_INVALID_ARGUMENT,
                "%s: %s would be part of a checkpoint, and be removed with it; choose another path",
                outputs[i], path);
    }
    return NULL;
}

static tw_status open_own_series(const tw_trainer *trainer, tw_series *series)
{
    const char *path = trainer->settings->checkpoint_dir;
    TW_TRY(tw_annotate(tw_series_open(series, trainer->arena.context, path), "checkpoint-dir"));
    return check_outputs_lie_outside(trainer, series);
}

/* The folder is rank 0's, which tells the others what it holds. */
static tw_status open_series(const tw_trainer *trainer, tw_series *series)
{
    tw_status status = tw_trainer_writes(trainer) ? open_own_series(trainer, series) : NULL;
    if (!trainer->world)
        return status;
    tw_span steps = {series->steps.items, series->steps.count * sizeof(int64_t)};
    TW_TRY(tw_world_exchange(trainer->world, "listing the checkpoints", status, &steps, 1));
    if (tw_trainer_writes(trainer))
        return NULL;
    steps = tw_world_message(trainer->world, 0);
    return tw_series_mirror(series, trainer->arena.context, trainer->settings->checkpoint_dir,
                            steps.start, steps.size / sizeof(int64_t));
}

tw_status tw_checkpointing_open(tw_trainer *trainer, tw_series *series)
{
    const tw_settings *settings = trainer->settings;
    if (!settings->checkpoint_dir) {
        if (!settings->resume && settings->checkpoint_every == TW_NO_INTEGER)
            return NULL;
        return tw_fail(TW_INVALID_ARGUMENT, "%s needs checkpoint-dir",
                       settings->resume ? "resume" : "checkpoint-every");
    }
    TW_TRY(open_series(trainer, series));
    return settings->resume && !is_own(trainer, series) ? adopt_schema(trainer, series) : NULL;
}

tw_status tw_checkpointing_start(tw_trainer *trainer, tw_series *series)
{
    const tw_settings *settings = trainer->settings;
    if (!settings->checkpoint_dir || is_own(trainer, series))
        return NULL;
    if (settings->resume)
        TW_TRY(resume(trainer, series));
    else if (series->steps.count > 0)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "checkpoint-dir: %s already holds checkpoints, up to step %" PRId64
                       "; set resume, or choose another folder",
                       series->path, newest_step(series));
    trainer->started_checkpoints = true;
    return NULL;
}

bool tw_checkpointing_is_due(const tw_trainer *trainer)
{
    int64_t interval = trainer->settings->checkpoint_every;
    return interval != TW_NO_INTEGER && trainer->counters.updates % interval == 0;
}

tw_status tw_checkpointing_save(tw_trainer *trainer, tw_series *series)
{
    int64_t step = trainer->counters.updates;
    if (step == newest_step(series))
        return NULL;

    tw_arena arena = {.context = trainer->arena.context};
    const char *path = tw_series_path(series, step, &arena);
    tw_status status = path ? tw_trainer_save_checkpoint(trainer, path) : tw_out_of_memory();
    if (!status)
        status = tw_series_add(series, step, (size_t)trainer->settings->keep_checkpoints, &arena);
    tw_arena_release(&arena);
    status = tw_world_agree_on(trainer->world, "removing old checkpoints", status);
    return tw_annotate(status, "the checkpoint of step %" PRId64, step);
}

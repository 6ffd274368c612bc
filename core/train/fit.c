/* The training loop. Where it is in the data follows from the number of updates alone. */
#include <inttypes.h>
#include <time.h>

#include "core/base/file.h"
#include "core/data/dataset.h"
#include "core/data/shuffle.h"
#include "core/onnx/write.h"
#include "core/train/csv_log.h"
#include "core/train/feeder.h"

typedef struct fit {
    tw_trainer *trainer;
    tw_feeder train, test;
    tw_csv_log log;
    tw_progress_handler handler;
    void *user_data;

    int64_t steps_per_epoch;
    int64_t total_steps;
    bool stopped;
} fit;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int64_t divide_up(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static tw_status check_outputs(const tw_trainer *trainer)
{
    const char *model_path = trainer->settings->save_model;
    const char *log_path = trainer->settings->log_csv;
    if (model_path)
        TW_TRY(tw_annotate(tw_model_check_target(trainer->model, model_path), "save-model"));
    if (!log_path)
        return NULL;

    bool clashes = model_path && tw_same_file(log_path, model_path);
    if (clashes || tw_same_file(log_path, trainer->model->source))
        return tw_fail(TW_INVALID_ARGUMENT, "log-csv: %s is also the path of a model", log_path);
    return tw_annotate(tw_model_check_target(trainer->model, log_path), "log-csv");
}

static tw_status check_spares_data(const tw_settings *settings, const tw_dataset *data)
{
    const tw_array *array;
    for (size_t i = 0; data && (array = tw_dataset_at(data, i)); i++) {
        bool is_model = settings->save_model && tw_same_file(settings->save_model, array->path);
        if (is_model || (settings->log_csv && tw_same_file(settings->log_csv, array->path)))
            return tw_fail(TW_INVALID_ARGUMENT, "%s: %s holds data; choose another path",
                           is_model ? "save-model" : "log-csv", array->path);
    }
    return NULL;
}

static tw_status count_steps(fit *run)
{
    const tw_feeder *data = &run->train;
    int64_t left_over = data->example_count % data->batch_size;
    run->steps_per_epoch = data->batch_is_fixed ? data->example_count / data->batch_size
                                                : divide_up(data->example_count, data->batch_size);
    if (run->steps_per_epoch == 0)
        return tw_fail(TW_INVALID_DATA,
                       "the training data has %" PRId64 " examples, fewer than the model's fixed "
                       "batch size of %" PRId64,
                       data->example_count, data->batch_size);
    if (data->batch_is_fixed && left_over > 0)
        tw_log(run->trainer->arena.context, TW_LOG_NOTICE,
               "the model's batch size is fixed at %" PRId64 ", so each epoch leaves out a short "
               "last batch of %" PRId64 " examples",
               data->batch_size, left_over);

    const tw_settings *settings = run->trainer->settings;
    bool has_steps = settings->steps != TW_NO_INTEGER;
    int64_t epochs = settings->epochs;
    if (epochs == TW_NO_INTEGER)
        epochs = has_steps ? INT64_MAX : 1;
    if (__builtin_mul_overflow(epochs, run->steps_per_epoch, &run->total_steps))
        run->total_steps = INT64_MAX;
    if (has_steps && settings->steps < run->total_steps)
        run->total_steps = settings->steps;
    return NULL;
}

static void report(fit *run, const tw_progress *progress)
{
    if (run->handler && !run->handler(run->user_data, progress))
        run->stopped = true;
}

/* Makes the next update of the epoch, and describes it in progress. */
static tw_status update(fit *run, tw_progress *progress)
{
    tw_trainer *trainer = run->trainer;
    const tw_feeder *data = &run->train;
    int64_t first = trainer->updates % run->steps_per_epoch * data->batch_size;
    int64_t remaining = data->example_count - first;
    progress->examples = remaining < data->batch_size ? remaining : data->batch_size;
    progress->learning_rate = trainer->learning_rate;

    double start = now();
    const tw_batch *batch;
    TW_TRY(tw_loader_gather(data->loader, data->order + first, progress->examples, &batch));
    TW_TRY(tw_trainer_step(trainer, batch, &progress->loss));
    progress->seconds = now() - start;
    progress->step = trainer->updates;

    tw_csv_log_write(&run->log, progress);
    report(run, progress);
    return NULL;
}

static tw_status train_epoch(fit *run)
{
    tw_trainer *trainer = run->trainer;
    int64_t epoch = trainer->updates / run->steps_per_epoch;
    if (trainer->settings->shuffle)
        tw_shuffle(run->train.order, run->train.example_count, (uint64_t)trainer->settings->seed,
                   epoch);

    tw_progress latest = {
        .event = TW_EVENT_UPDATE,
        .total_steps = run->total_steps,
        .epoch = epoch + 1,
        .total_epochs = divide_up(run->total_steps, run->steps_per_epoch),
    };
    tw_progress whole = latest;
    do {
        tw_status status = update(run, &latest);
        TW_TRY(tw_annotate(status, "step %" PRId64, trainer->updates + 1));
        whole.examples += latest.examples;
        whole.loss += latest.loss * (double)latest.examples;
        whole.seconds += latest.seconds;
    } while (!run->stopped && trainer->updates < run->total_steps &&
             trainer->updates % run->steps_per_epoch != 0);
    if (run->stopped)
        return NULL;

    whole.event = TW_EVENT_EPOCH_END;
    whole.step = latest.step;
    whole.learning_rate = latest.learning_rate;
    whole.loss /= (double)whole.examples;
    if (run->test.loader) {
        TW_TRY(tw_feeder_evaluate(&run->test, &trainer->metrics));
        whole.test = &trainer->metrics;
    }
    report(run, &whole);
    return NULL;
}

static tw_status train(fit *run, const tw_dataset *train_data, const tw_dataset *test_data)
{
    tw_trainer *trainer = run->trainer;
    TW_TRY(check_outputs(trainer));
    TW_TRY(check_spares_data(trainer->settings, train_data));
    TW_TRY(check_spares_data(trainer->settings, test_data));
    TW_TRY(tw_feeder_open(&run->train, trainer, TW_STEP_TRAIN, train_data));
    TW_TRY(count_steps(run));
    if (test_data)
        TW_TRY(tw_feeder_open(&run->test, trainer, TW_STEP_EVALUATE, test_data));

    if (trainer->updates > 0 && trainer->updates >= run->total_steps)
        tw_log(trainer->arena.context, TW_LOG_WARNING,
               "nothing is left to train: the options ask for %" PRId64
               " updates in all, and %" PRId64 " have been made",
               run->total_steps, trainer->updates);
    while (trainer->updates < run->total_steps && !run->stopped)
        TW_TRY(train_epoch(run));
    if (trainer->settings->save_model)
        TW_TRY(tw_trainer_save_model(trainer, trainer->settings->save_model));
    return NULL;
}

tw_status tw_trainer_fit(tw_trainer *trainer, const tw_dataset *train_data,
                         const tw_dataset *test_data, tw_progress_handler handler, void *user_data)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(train_data);
    fit run = {
        .trainer = trainer,
        .log = {.path = trainer->settings->log_csv,
                .append = trainer->started_log,
                .gradient_norms = trainer->gradient_norms},
        .handler = handler,
        .user_data = user_data,
    };
    tw_status status = train(&run, train_data, test_data);
    trainer->started_log |= run.log.file != NULL;
    status = tw_first_error(status, tw_csv_log_close(&run.log));
    tw_feeder_close(&run.train);
    tw_feeder_close(&run.test);

    if (!status && run.stopped)
        return tw_fail(TW_CANCELLED, "training was stopped after step %" PRId64, trainer->updates);
    return status;
}

/* Pre-trains BERT with the command line, data files and report of onnxruntime_training_bert. */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "batches.h"
#include "errors.h"
#include "schedule.h"
#include "setup.h"

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static _Noreturn void cannot_write(int exit_status, const char *path)
{
    fail(exit_status, "cannot write %s: %s", path, strerror(errno));
}

/* A mistake in this path should not come to light only after training. */
static void check_model_path(const char *path)
{
    struct stat found;
    if (stat(path, &found) == 0 && S_ISDIR(found.st_mode))
        fail(EXIT_BAD_INPUT, "cannot write %s: it is a folder", path);

    size_t size = strlen(path) + 1;
    char *copy = memcpy(allocate(size, 1), path, size);
    if (access(dirname(copy), W_OK) != 0)
        cannot_write(EXIT_BAD_INPUT, path);
    free(copy);
}

/* NULL if none is asked for. */
static FILE *open_csv(const char *path)
{
    if (!*path)
        return NULL;
    FILE *csv = fopen(path, "w");
    if (!csv)
        cannot_write(EXIT_BAD_INPUT, path);
    fputs("step,total_loss," MASKED_WORD_LOSS "," NEXT_SENTENCE_LOSS "\n", csv);
    return csv;
}

/* Reports the latest micro-batch. csv may be NULL. */
static void report_losses(const tw_trainer *trainer, int64_t update, FILE *csv)
{
    double masked_word, next_sentence;
    check(tw_trainer_last_loss(trainer, MASKED_WORD_LOSS, &masked_word));
    check(tw_trainer_last_loss(trainer, NEXT_SENTENCE_LOSS, &next_sentence));
    double total = masked_word + next_sentence;

    printf("step %" PRId64 ": total_loss %g, mlm_loss %g, nsp_loss %g, learning rate %g\n", update,
           total, masked_word, next_sentence, tw_trainer_last_update(trainer)->learning_rate);
    if (csv)
        fprintf(csv, "%" PRId64 ",%g,%g,%g\n", update, total, masked_word, next_sentence);
    fflush(NULL);
}

/* The trainer averages the gradients of its steps, and updates after the last. */
static void train_update(tw_trainer *trainer, batch_source *batches, const bert_flags *flags,
                         int64_t update)
{
    int64_t last_micro_batch = (update + 1) * flags->gradient_accumulation_steps;
    check(tw_trainer_set_learning_rate(trainer, scheduled_rate(flags, last_micro_batch)));
    for (int64_t i = 0; i < flags->gradient_accumulation_steps; i++)
        check(tw_trainer_step(trainer, next_batch(batches), NULL));
}

static void train(tw_trainer *trainer, batch_source *batches, const bert_flags *flags)
{
    FILE *csv = open_csv(flags->convergence_test_output_file);
    double start = seconds_now();
    int64_t update_count = flags->num_train_steps / flags->gradient_accumulation_steps;
    for (int64_t update = 0; update < update_count; update++) {
        train_update(trainer, batches, flags, update);
        if (flags->mode == MODE_TRAIN && update % flags->display_loss_steps == 0)
            report_losses(trainer, update, csv);
    }
    double samples = (double)flags->num_train_steps * (double)flags->train_batch_size;
    printf("trained on %.0f samples at %.1f per second\n", samples,
           samples / (seconds_now() - start));

    if (*flags->save_model)
        check(tw_trainer_save_model(trainer, flags->save_model));
    if (csv && (ferror(csv) || fclose(csv) != 0))
        cannot_write(EXIT_FAILURE, flags->convergence_test_output_file);
}

static void evaluate(tw_trainer *trainer, const tw_dataset *data)
{
    const tw_metrics *metrics;
    check(tw_trainer_evaluate(trainer, data, &metrics));
    printf("test: %" PRId64 " samples, total_loss %g, masked-word accuracy %g\n", metrics->examples,
           metrics->loss, metrics->accuracy);
}

int main(int argc, char **argv)
{
    bert_flags flags = parse_flags(argc, argv);
    if (*flags.save_model)
        check_model_path(flags.save_model);

    tw_context *context;
    check(tw_context_create(NULL, &context));
    show_notices(context, true);
    tw_trainer *trainer = create_trainer(context, &flags);
    batch_source batches = open_batches(context, trainer, &flags);
    tw_dataset *test_data = flags.do_eval ? load_records(context, flags.test_data_dir) : NULL;

    train(trainer, &batches, &flags);
    if (test_data)
        evaluate(trainer, test_data);

    tw_dataset_destroy(test_data);
    close_batches(&batches);
    tw_trainer_destroy(trainer);
    tw_context_destroy(context);
    return EXIT_SUCCESS;
}

/* Resuming a run. The parts are a manifest, which gets the tensor files of the version 1 fixture
 * beside it; the name of a further folder in the run's; and the CSV log that is to be continued. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "core/checkpoint/checkpoint.h"
#include "tests/fuzz/training.h"

#define FIXTURE TW_TEST_SOURCE_FOLDER "/tests/checkpoint/version1/"
#define CHECKPOINT "run/step-00000007/"
#define SEAL_START ",\n  \"crc32\": \""

enum {
    LAST_MISNAMED_STEP = 9
};

/* A table, so that the columns and classes in the manifest are read too. */
static const char table[] = "a,b,c,d,label\n1,0,0,2,x\n0,1,0,3,y\n0,0,1,4,z\n";

/* A manifest that has the start of a seal gets the right checksum after it. */
static void write_manifest(const tw_fuzz_input *input, char *text)
{
    const char *seal = strstr(text, SEAL_START);
    if (seal) {
        unsigned length = (unsigned)(seal - text);
        uint32_t checksum = (uint32_t)crc32(0, (const unsigned char *)text, length);
        text[length] = '\0';
        text =
            tw_arena_format(input->arena, "%s" SEAL_START "%08" PRIx32 "\"\n}\n", text, checksum);
        TW_FUZZ_CHECK(text);
    }
    tw_fuzz_write_file(input, CHECKPOINT "manifest.json", text, strlen(text));
}

static void copy_file(const tw_fuzz_input *input, const char *source, const char *name)
{
    tw_mapping file;
    tw_fuzz_expect_ok(tw_mapping_open(source, &file));
    tw_fuzz_write_file(input, name, file.bytes, file.size);
    tw_mapping_close(&file);
}

static void write_run(const tw_fuzz_input *input)
{
    tw_fuzz_input rest = *input;
    tw_fuzz_remove(input, "run");
    write_manifest(input, tw_fuzz_take_text(&rest));
    copy_file(input, FIXTURE CHECKPOINT "weights.safetensors", CHECKPOINT "weights.safetensors");
    copy_file(input, FIXTURE CHECKPOINT "optimizer.safetensors",
              CHECKPOINT "optimizer.safetensors");

    const char *name = tw_fuzz_take_text(&rest);
    if (!strchr(name, '/'))
        mkdir(tw_fuzz_path(input, tw_arena_format(input->arena, "run/%s", name)), S_IRWXU);
    tw_fuzz_write_file(input, "log.csv", rest.bytes, rest.size);
}

static tw_trainer *create_trainer(const tw_fuzz_input *input)
{
    tw_options *options = tw_fuzz_create_options(input);
    tw_fuzz_expect_ok(tw_options_set(options, "checkpoint-dir", tw_fuzz_path(input, "run")));
    tw_fuzz_expect_ok(tw_options_set(options, "log-csv", tw_fuzz_path(input, "log.csv")));
    tw_fuzz_expect_ok(tw_options_set(options, "resume", "true"));
    tw_fuzz_expect_ok(tw_options_set(options, "fusion", "false"));
    tw_fuzz_expect_ok(tw_options_set(options, "steps", "9223372036854775807"));

    tw_model *model;
    tw_trainer *trainer;
    tw_fuzz_expect_ok(tw_model_load(input->context, FIXTURE "model.onnx", &model));
    tw_fuzz_expect_ok(tw_trainer_create(model, options, &trainer));
    tw_model_destroy(model);
    tw_options_destroy(options);
    return trainer;
}

static const char *path_of_step(const tw_fuzz_input *input, int64_t step)
{
    return tw_fuzz_path(input, tw_arena_format(input->arena, "run/step-%08" PRId64, step));
}

/* Whatever the run has resumed from, the checkpoint that it ends with must be whole. */
static void load_latest(const tw_fuzz_input *input, tw_trainer *trainer)
{
    int64_t updates = tw_trainer_update_count(trainer);
    tw_fuzz_expect_ok(tw_trainer_load_checkpoint(trainer, path_of_step(input, updates)));
    TW_FUZZ_CHECK(tw_trainer_update_count(trainer) == updates);
}

static tw_status resume(const tw_fuzz_input *input, tw_trainer *trainer)
{
    const char *data = tw_fuzz_write_file(input, "table.csv", table, strlen(table));
    TW_TRY(tw_fuzz_fit_briefly(input, trainer, data));
    /* A manifest may count this many attempts, which no real run comes near, but not one more. */
    if (tw_trainer_attempt_count(trainer) <= INT64_MAX / 2)
        load_latest(input, trainer);
    return NULL;
}

static tw_status check_syntax(const tw_fuzz_input *input, const char *path)
{
    tw_checkpoint checkpoint;
    tw_status status = tw_checkpoint_open_manifest(path, input->arena, &checkpoint);
    tw_checkpoint_close(&checkpoint);
    return status;
}

/* Each stage takes far longer than the one before, so a refusal ends the execution. */
tw_status tw_fuzz_checkpoint(const tw_fuzz_input *input)
{
    const char *path = tw_fuzz_path(input, CHECKPOINT);
    write_run(input);
    TW_TRY(check_syntax(input, path));

    tw_trainer *loading = create_trainer(input);
    tw_status status = tw_trainer_load_checkpoint(loading, path);
    int64_t step = tw_trainer_update_count(loading);
    tw_trainer_destroy(loading);
    TW_TRY(status);

    /* A checkpoint under another step's name is refused. Small steps are left to test that. */
    if (step > LAST_MISNAMED_STEP)
        rename(path, path_of_step(input, step));

    tw_trainer *resuming = create_trainer(input);
    status = resume(input, resuming);
    tw_trainer_destroy(resuming);
    return status;
}

/* Every call that opens, writes, syncs, closes or renames a file fails in turn. */
#include <errno.h>

#include "tests/endurance/disk.h"
#include "tests/endurance/inputs.h"
#include "tests/endurance/resources.h"
#include "tests/endurance/sweep.h"
#include "tests/support/faults.h"

static const struct {
    const char *name;
    tw_disk_fault fault;
} faults[] = {
    {"ENOSPC at call", {ENOSPC}},
    {"EIO at call", {EIO}},
    {"EINTR at call", {EINTR}},
    {"a full disk from call", {ENOSPC, .persistent = true}},
    {"short write", {.is_short = true}},
    {"a full disk from within write", {ENOSPC, .persistent = true, .is_short = true}},
};

static const tw_disk_fault *current;

static void begin(size_t number, const void *fault)
{
    current = fault;
    tw_disk_fail(number, *current);
}

static tw_blow end(void)
{
    tw_disk_outcome outcome = tw_disk_recover();
    if (!outcome.call)
        return TW_BLOW_MISSED;
    if (current->error_number == 0)
        return TW_BLOW_HARMLESS;
    return outcome.risks_data ? TW_BLOW_FATAL : TW_BLOW_BEARABLE;
}

static tw_fault_kind kind_of(int fault)
{
    return (tw_fault_kind){faults[fault].name, TW_IO_ERROR, begin, end, &faults[fault].fault};
}

static void sweep(int fault, int64_t width, const tw_call *calls)
{
    tw_inputs_create(width);
    tw_sweep("reference", calls, kind_of(fault));
}

START_TEST(saving_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_create_trainer},
        {tw_job_save_weights, "out/weights"},
        {tw_job_save_model, "out/model.onnx"},
        {tw_job_step, "4"},
        {tw_job_save_model, "out/model.onnx", "exporting"},
        {tw_job_save_weights, "out/weights", "saving the weights"},
        {tw_job_save_checkpoint, "out/checkpoint", "saving a checkpoint"},
        {0},
    };
    sweep(_i, TW_NARROW, calls);
}
END_TEST

START_TEST(exporting_over_a_model_with_external_data_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_create_trainer},
        {tw_job_save_model, "out/model.onnx"},
        {tw_job_step, "4"},
        {tw_job_save_model, "out/model.onnx", "exporting"},
        {0},
    };
    sweep(_i, TW_WIDE, calls);
}
END_TEST

START_TEST(new_logs_and_a_trace_survive)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_set, "log-csv=out/log.csv"},
        {tw_job_set, "tensorboard=out/board"},
        {tw_job_set, "profile-trace=out/trace.json"},
        {tw_job_set, "steps=2"},
        {tw_job_create_trainer},
        {tw_job_evaluate},
        {tw_job_step, "4"},
        {tw_job_fit, NULL, "fitting"},
        {0},
    };
    sweep(_i, TW_NARROW, calls);
}
END_TEST

START_TEST(a_resumed_fit_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_set, "checkpoint-dir=out/checkpoints"},
        {tw_job_set, "keep-checkpoints=1"},
        {tw_job_set, "resume=true"},
        {tw_job_set, "log-csv=out/log.csv"},
        {tw_job_set, "steps=1"},
        {tw_job_create_trainer},
        {tw_job_fit},
        {tw_job_set, "steps=3"},
        {tw_job_create_trainer},
        {tw_job_evaluate},
        {tw_job_prepare, "4"},
        {tw_job_fit, NULL, "resuming"},
        {0},
    };
    sweep(_i, TW_NARROW, calls);
}
END_TEST

START_TEST(dumping_a_graph_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},     {tw_job_set, "dump-graph=fuse"},
        {tw_job_set, "dump-dir=out"},       {tw_job_create_trainer},
        {tw_job_evaluate, NULL, "dumping"}, {0},
    };
    sweep(_i, TW_NARROW, calls);
}
END_TEST

START_TEST(temporary_files_survive)
{
    const tw_call calls[] = {
        {tw_job_configure, "options.json"},
        {tw_job_set, "run-batch-size=1024"},
        {tw_job_load_model, "model.onnx"},
        {tw_job_create_trainer},
        {tw_job_add_data, "x=large.npy.gz", "decoding"},
        {tw_job_run_data, NULL, "joining outputs"},
        {0},
    };
    tw_inputs_create(TW_NARROW);
    tw_inputs_add_large();
    tw_sweep("cpu", calls, kind_of(_i));
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("write faults");
    TCase *writes = tw_test_case(suite, "writes");
    /* All failures take the same paths through memory. */
    const int count = TW_IS_SANITIZED && !tw_test_is_large() ? 1 : TW_COUNT_OF(faults);
    tcase_add_loop_test(writes, saving_survives, 0, count);
    tcase_add_loop_test(writes, exporting_over_a_model_with_external_data_survives, 0, count);
    tcase_add_loop_test(writes, new_logs_and_a_trace_survive, 0, count);
    tcase_add_loop_test(writes, a_resumed_fit_survives, 0, count);
    tcase_add_loop_test(writes, dumping_a_graph_survives, 0, count);
    tcase_add_loop_test(tw_test_case(suite, "temporary"), temporary_files_survive, 0, count);
    return suite;
}

/* Every allocation fails in turn. Under AddressSanitizer, each request to an arena is one. */
#include "tests/endurance/heap.h"
#include "tests/endurance/inputs.h"
#include "tests/endurance/sweep.h"
#include "tests/support/faults.h"

static const char *const devices[] = {"reference", "cpu"};

/* Each tensor in a file takes the same allocations. */
static const char FEW_PARAMETERS[] = "freeze=s*";

static void begin(size_t number, const void *persistent)
{
    tw_heap_fail(number, *(const bool *)persistent);
}

static tw_blow end(void)
{
    return tw_heap_recover() ? TW_BLOW_BEARABLE : TW_BLOW_MISSED;
}

static void sweep_both_ways(const char *device, const tw_call *calls)
{
    tw_sweep(device, calls,
             (tw_fault_kind){"allocation", TW_OUT_OF_MEMORY, begin, end, &(bool){false}});
    tw_sweep(device, calls,
             (tw_fault_kind){"allocations from", TW_OUT_OF_MEMORY, begin, end, &(bool){true}});
}

static void sweep(const char *device, int64_t width, const tw_call *calls)
{
    tw_inputs_create(width);
    sweep_both_ways(device, calls);
}

START_TEST(loading_survives)
{
    const tw_call calls[] = {
        {tw_job_configure, "options.json", "reading options"},
        {tw_job_load_model, "model.onnx", "loading the model"},
        {tw_job_add_data, "x=x.npy.gz", "opening a gzipped array"},
        {tw_job_add_data, "label=label.npy", "opening an array"},
        {tw_job_create_trainer, NULL, "creating the trainer"},
        {tw_job_step, "4"},
        {0},
    };
    sweep("cpu", TW_NARROW, calls);
}
END_TEST

/* libzip 1.7 loses a block if it cannot allocate the next while it opens a member. */
START_TEST(opening_an_archive_survives)
{
    const tw_call calls[] = {
        {tw_job_configure, "options.json"},
        {tw_job_load_model, "model.onnx"},
        {tw_job_create_trainer},
        {tw_job_add_data, "train.npz", "opening an archive", .lost_bytes = 1024},
        {tw_job_evaluate},
        {0},
    };
    sweep("reference", TW_NARROW, calls);
}
END_TEST

/* The first run makes the plan, since planning has a test of its own. */
START_TEST(temporary_files_survive)
{
    const tw_call calls[] = {
        {tw_job_configure, "options.json"},
        {tw_job_set, "run-batch-size=1024"},
        {tw_job_load_model, "model.onnx"},
        {tw_job_create_trainer},
        {tw_job_add_data, "x=large.npy.gz", "decoding"},
        {tw_job_run_data},
        {tw_job_run_data, NULL, "joining outputs"},
        {0},
    };
    tw_inputs_create(TW_NARROW);
    tw_inputs_add_large();
    sweep_both_ways("cpu", calls);
}
END_TEST

START_TEST(planning_and_stepping_survive)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_create_trainer},
        {tw_job_prepare, "4", "planning"},
        {tw_job_step, "4", "the first step"},
        {tw_job_step, "4"},
        {0},
    };
    sweep(devices[_i], TW_NARROW, calls);
}
END_TEST

/* The update has a plan of its own, whose failure must not leave the batch counted. */
START_TEST(the_last_batch_of_an_update_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_set, "gradient-accumulation-steps=2"},
        {tw_job_create_trainer},
        {_i ? tw_job_step_outputs : tw_job_step, "4"},
        {_i ? tw_job_step_outputs : tw_job_step, "4", "the last batch"},
        {0},
    };
    sweep("cpu", TW_NARROW, calls);
}
END_TEST

START_TEST(saving_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_set, FEW_PARAMETERS},
        {tw_job_create_trainer},
        {tw_job_save_weights, "out/weights"},
        {tw_job_step, "4"},
        {tw_job_save_weights, "out/weights", "saving the weights"},
        {tw_job_save_checkpoint, "out/checkpoint", "saving a checkpoint"},
        {0},
    };
    sweep("reference", TW_NARROW, calls);
}
END_TEST

START_TEST(restoring_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_set, FEW_PARAMETERS},
        {tw_job_create_trainer},
        {tw_job_step, "4"},
        {_i ? tw_job_save_checkpoint : tw_job_save_weights, "out/saved"},
        {tw_job_create_trainer},
        {_i ? tw_job_load_checkpoint : tw_job_load_weights, "out/saved", "restoring"},
        {0},
    };
    sweep("reference", TW_NARROW, calls);
}
END_TEST

START_TEST(exporting_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.npz"},
        {tw_job_create_trainer},
        {tw_job_save_model, "out/model.onnx"},
        {tw_job_step, "4"},
        {tw_job_save_model, "out/model.onnx", "exporting"},
        {tw_job_load_model, "out/model.onnx", _i ? "loading external data" : NULL},
        {tw_job_create_trainer},
        {0},
    };
    sweep("reference", _i ? TW_WIDE : TW_NARROW, calls);
}
END_TEST

/* The trainer has its plans before it fits, since planning has a test of its own. */
START_TEST(a_fit_from_csv_with_logs_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.csv"},
        {tw_job_set, "log-csv=out/log.csv"},
        {tw_job_set, "tensorboard=out/board"},
        {tw_job_create_trainer},
        {tw_job_evaluate},
        {tw_job_prepare, "4"},
        {tw_job_fit, NULL, "fitting"},
        {0},
    };
    sweep("cpu", TW_NARROW, calls);
}
END_TEST

START_TEST(a_resumed_fit_survives)
{
    const tw_call calls[] = {
        {tw_job_load_all, "train.csv"},
        {tw_job_set, "checkpoint-dir=out/checkpoints"},
        {tw_job_set, "keep-checkpoints=1"},
        {tw_job_set, "resume=true"},
        {tw_job_set, "log-csv=out/log.csv"},
        {tw_job_set, "tensorboard=out/board"},
        {tw_job_set, "save-model=out/model.onnx"},
        {tw_job_set, "steps=1"},
        {tw_job_create_trainer},
        {tw_job_fit},
        {tw_job_set, "steps=3"},
        {tw_job_create_trainer},
        {tw_job_evaluate},
        {tw_job_prepare, "4"},
        {tw_job_fit, NULL, "fitting"},
        {0},
    };
    sweep("cpu", TW_NARROW, calls);
}
END_TEST

/* The long form has no time limit, since under AddressSanitizer a plan has thousands of points. */
static TCase *add_case(Suite *suite, const char *name)
{
    TCase *test_case = tw_test_case(suite, name);
    if (tw_test_is_large())
        tcase_set_timeout(test_case, 0);
    return test_case;
}

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("allocation faults");
    TCase *load = add_case(suite, "load");
    tcase_add_test(load, loading_survives);
    tcase_add_test(load, opening_an_archive_survives);
    tcase_add_test(add_case(suite, "temporary"), temporary_files_survive);
    TCase *plan = add_case(suite, "plan");
    tcase_add_loop_test(plan, planning_and_stepping_survive, 0, TW_COUNT_OF(devices));
    tcase_add_loop_test(add_case(suite, "update"), the_last_batch_of_an_update_survives, 0, 2);
    TCase *checkpoint = add_case(suite, "checkpoint");
    tcase_add_test(checkpoint, saving_survives);
    tcase_add_loop_test(checkpoint, restoring_survives, 0, 2);
    tcase_add_loop_test(add_case(suite, "export"), exporting_survives, 0, 2);
    tcase_add_test(add_case(suite, "fit"), a_fit_from_csv_with_logs_survives);
    /* This one mostly repeats the others' calls, at a higher cost. */
    if (tw_test_is_large())
        tcase_add_test(add_case(suite, "resume"), a_resumed_fit_survives);
    return suite;
}

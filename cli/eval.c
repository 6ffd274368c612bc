/* The eval command. */
#include <inttypes.h>
#include <math.h>

#include "load.h"
#include "report.h"

static void print_text(const tw_metrics *metrics)
{
    tw_console_result("loss      %.6g", metrics->loss);
    tw_console_result("examples  %" PRId64, metrics->examples);
    if (!isnan(metrics->accuracy))
        tw_console_result("accuracy  %.6g", metrics->accuracy);
}

static void print_json(const tw_metrics *metrics)
{
    /* JSON has no number for NaN or infinity. */
    json_t *loss = tw_cli_require(isfinite(metrics->loss) ? json_real(metrics->loss) : json_null());
    json_t *accuracy =
        isnan(metrics->accuracy) ? NULL : tw_cli_require(json_real(metrics->accuracy));
    json_t *root = tw_cli_require(json_pack("{s:o, s:I, s:o*}", "loss", loss, "examples",
                                            (json_int_t)metrics->examples, "accuracy", accuracy));
    tw_cli_print_json(root);
    json_decref(root);
}

tw_exit tw_cli_eval(tw_job *job)
{
    TW_CLI_TRY(tw_job_create_trainer(job));
    TW_CLI_TRY(tw_job_open_data(job, "test-data", &job->test_data));

    const tw_metrics *metrics;
    TW_CLI_TRY(tw_console_check(tw_trainer_evaluate(job->trainer, job->test_data, &metrics)));
    if (tw_job_flag(job, "json"))
        print_json(metrics);
    else
        print_text(metrics);
    return TW_EXIT_DONE;
}

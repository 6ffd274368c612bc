#include "tests/endurance/sweep.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/endurance/outputs.h"
#include "tests/endurance/resources.h"
#include "tests/support/faults.h"

static const char FOLDER[] = "out";
static const size_t SAMPLING_FACTOR = 7;
static const int KEPT_HEAP_BYTES = 32 << 20;

/* What a job has come to. */
typedef struct stage {
    uint64_t state;
    double loss;
    tw_outputs outputs;
} stage;

/* What a child tells its parent. */
typedef struct verdict {
    bool has_missed;
    char complaint[512];
} verdict;

static struct {
    tw_fault_kind kind;
    tw_job job;
    stage before, after; /* the call that is swept */
    stage end;           /* of the undisturbed job */
    stage now;
    tw_resources resources; /* without a job */
    verdict *verdict;       /* shared with the child */
} sweep;

static void record(stage *out_stage)
{
    out_stage->state = tw_job_state(&sweep.job);
    out_stage->loss = sweep.job.loss;
    tw_outputs_read(FOLDER, &out_stage->outputs);
}

/* ---- In the child ---- */

TW_PRINTF(2, 3) static void require(bool condition, const char *format, ...)
{
    if (condition)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sweep.verdict->complaint, sizeof sweep.verdict->complaint, format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

static void require_success(tw_status status, const char *what)
{
    require(!status, "%s fails: %s", what, tw_status_message(status));
}

/* Requires that each of the files is in one of the other two copies. */
static void require_among(const tw_outputs *files, const tw_outputs *first,
                          const tw_outputs *second, bool with_logs, const char *otherwise)
{
    for (size_t i = 0; i < files->count; i++) {
        const tw_saved_file *file = &files->files[i];
        bool is_known = tw_outputs_hold(first, file) || tw_outputs_hold(second, file);
        require(is_known || (file->is_log && !with_logs), "%s %s", file->path, otherwise);
    }
}

static void require_same(const stage *expected, const char *otherwise)
{
    const tw_outputs *now = &sweep.now.outputs;
    require_among(now, &expected->outputs, &expected->outputs, true, otherwise);
    require_among(&expected->outputs, now, now, true, otherwise);
}

/* A file may give way to others in its folder of out/, as an old checkpoint does. */
static void require_successors(const tw_saved_file *old)
{
    const tw_outputs *after = &sweep.after.outputs;
    require(!tw_outputs_find(after, old->path), "%s is lost", old->path);
    size_t length = sizeof FOLDER + strcspn(old->path + sizeof FOLDER, "/");
    for (size_t i = 0; i < after->count; i++) {
        const tw_saved_file *file = &after->files[i];
        if (strncmp(file->path, old->path, length) == 0)
            require(tw_outputs_hold(&sweep.now.outputs, file), "%s is gone before %s is there",
                    old->path, file->path);
    }
}

static void require_whole_files(void)
{
    const tw_outputs *before = &sweep.before.outputs;
    const tw_outputs *now = &sweep.now.outputs;
    require_among(now, before, &sweep.after.outputs, false, "is neither the old file nor the new");
    for (size_t i = 0; i < before->count; i++) {
        const tw_saved_file *old = &before->files[i];
        const tw_saved_file *kept = tw_outputs_find(now, old->path);
        if (!kept) {
            require_successors(old);
        } else if (old->is_log) {
            const char *rows = before->bytes + old->start;
            bool has_rows =
                kept->size >= old->size && memcmp(now->bytes + kept->start, rows, old->size) == 0;
            require(has_rows, "%s has lost rows", old->path);
        }
    }
}

static void require_refusals(void)
{
    static const tw_call uses[] = {
        {tw_job_step, "4", "a step"},
        {tw_job_evaluate_batch, "4", "an evaluation"},
        {tw_job_save_checkpoint, "out/refused", "a checkpoint"},
        {tw_job_save_weights, "out/refused", "saving the weights"},
        {tw_job_save_model, "out/refused", "an export"},
    };
    for (size_t i = 0; i < TW_COUNT_OF(uses); i++) {
        tw_status status = uses[i].action(&sweep.job, uses[i].argument);
        require(strstr(tw_status_message(status), "part of what it was loading"),
                "%s is not refused after a partial load", uses[i].name);
        tw_status_destroy(status);
    }
}

static void check_failure(const tw_call *call, tw_status status)
{
    require(tw_status_code(status) == sweep.kind.code, "the code is %d: %s",
            (int)tw_status_code(status), tw_status_message(status));
    record(&sweep.now);
    /* A fit writes its files one after another, and keeps the updates that it has made. */
    if (call->action == tw_job_fit) {
        require_whole_files();
        return;
    }
    require_same(&sweep.before, "has changed");
    bool loads = call->action == tw_job_load_checkpoint || call->action == tw_job_load_weights;
    if (loads && sweep.now.state == 0)
        require_refusals();
    else
        require(sweep.now.state == sweep.before.state, "the trainer has changed: %s",
                tw_status_message(status));
}

/* Unless is_exact, logs may be incomplete and files that are due for removal may remain. */
static void check_end(bool is_exact)
{
    record(&sweep.now);
    require(sweep.now.state == sweep.end.state, "the weights end differently");
    require(sweep.now.loss == sweep.end.loss, "the last loss differs");
    const tw_outputs *now = &sweep.now.outputs;
    const tw_outputs *tolerated = is_exact ? &sweep.end.outputs : &sweep.before.outputs;
    require_among(now, &sweep.end.outputs, tolerated, is_exact, "ends differently");
    require_among(&sweep.end.outputs, now, now, is_exact, "is missing in the end");
}

static void check_resources(size_t lost_bytes)
{
    tw_job_end(&sweep.job);
    tw_resources held = tw_resources_measure();
    require(held.heap_bytes <= sweep.resources.heap_bytes + lost_bytes, "%zd bytes leak",
            (ssize_t)(held.heap_bytes - sweep.resources.heap_bytes));
    require(held.descriptors == sweep.resources.descriptors, "a descriptor leaks");
    require(held.mapped_files == sweep.resources.mapped_files, "a mapping leaks");
}

static void strike(const tw_call *call, size_t number)
{
    tw_job *job = &sweep.job;
    job->warning_count = 0;
    sweep.kind.begin(number, sweep.kind.data);
    tw_status status = call->action(job, call->argument);
    tw_blow blow = sweep.kind.end();
    sweep.verdict->has_missed = blow == TW_BLOW_MISSED;

    if (blow == TW_BLOW_MISSED || blow == TW_BLOW_HARMLESS)
        require_success(status, "the call");
    bool has_failed = status != NULL;
    require(has_failed || blow != TW_BLOW_FATAL, "the call hides the failure");
    /* An export that cannot read the model it replaces says that a data file may stay behind. */
    bool has_warned = !has_failed && job->warning_count > 0;
    bool exports = call->action == tw_job_save_model;
    require(!has_warned || (exports && sweep.kind.code == TW_IO_ERROR), "the call gives a warning");
    if (has_failed) {
        check_failure(call, status);
        tw_status_destroy(status);
        require_success(call->action(job, call->argument), "the second attempt");
    }
    require_success(tw_job_run(job, call + 1), "a later call");
    check_end(!has_warned && !(has_failed && call->action == tw_job_fit));
    check_resources(call->lost_bytes);
}

/* ---- In the parent ---- */

/* False if the call has fewer points. */
static bool strike_in_child(const tw_call *call, size_t number)
{
    *sweep.verdict = (verdict){0};
    pid_t child = fork();
    if (child == 0) {
        strike(call, number);
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (status != 0)
        ck_abort_msg("%s on %s, %s %zu: %s", call->name, sweep.job.device, sweep.kind.name, number,
                     WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : sweep.verdict->complaint);
    tw_outputs_restore(FOLDER, &sweep.before.outputs);
    return !sweep.verdict->has_missed;
}

static void sweep_call(const tw_call *call)
{
    /* Under AddressSanitizer there are far more points, and each costs far more. */
    bool is_sampled = TW_IS_SANITIZED && !tw_test_is_large();
    size_t number = 1;
    while (strike_in_child(call, number))
        number = is_sampled ? number * SAMPLING_FACTOR : number + 1;
    ck_assert_msg(number > 1, "%s gives no chance of %s", call->name, sweep.kind.name);
}

/* Runs the calls before this one on an empty folder. */
static void run_until(const tw_call *calls, const tw_call *end)
{
    tw_job_end(&sweep.job);
    tw_outputs_clear(FOLDER);
    for (const tw_call *call = calls; call != end; call++)
        TW_ASSERT_OK(call->action(&sweep.job, call->argument));
}

void tw_sweep(const char *device, const tw_call *calls, tw_fault_kind kind)
{
    /* Fresh pages are most of a child's time, so it keeps those that it has had. */
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP_BYTES);
    sweep.kind = kind;
    sweep.job.device = device;
    sweep.verdict =
        mmap(NULL, sizeof(verdict), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(sweep.verdict, MAP_FAILED);

    for (const tw_call *call = calls; call->action; call++) {
        if (!call->name)
            continue;
        run_until(calls, call + 1);
        record(&sweep.after);
        TW_ASSERT_OK(tw_job_run(&sweep.job, call + 1));
        record(&sweep.end);
        tw_job_end(&sweep.job);
        sweep.resources = tw_resources_measure();

        run_until(calls, call);
        record(&sweep.before);
        sweep_call(call);
    }
    tw_job_end(&sweep.job);
    munmap(sweep.verdict, sizeof(verdict));
}

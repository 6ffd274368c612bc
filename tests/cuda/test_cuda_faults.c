/* Each call of the driver and of NVRTC fails in turn. */
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "core/device/plugin.h"
#include "core/device/provider_options.h"
#include "tests/plugins/training.h"

enum {
    ELEMENTS = 8,
    BYTES = ELEMENTS * sizeof(int32_t),
};

#define TRY(call)                          \
    do {                                   \
        const tw_code tried_code = (call); \
        if (tried_code != TW_OK)           \
            return tried_code;             \
    } while (0)

/* ---- A tour that uses every entry of the provider ---- */

typedef struct tour {
    tw_provider cuda;
    tw_device_config config;
    const tw_kernel_def *copy;
    tw_message error;

    tw_device *device;
    tw_stream *stream;
    tw_stream_event *event;
    tw_kernel *kernel;
    tw_recording *recording;
    void *operands[2];
    void *pinned;
    int32_t result[ELEMENTS];
} tour;

static tour new_tour(void)
{
    tour self = {0};
    tw_plugin plugin;
    TW_ASSERT_OK(tw_plugin_find(tw_test_arena(), "cuda", &plugin));
    TW_ASSERT_OK(tw_plugin_load(&plugin, &self.cuda));
    TW_ASSERT_OK(
        tw_provider_configure(&self.cuda, (tw_text_list){0}, 0, tw_test_arena(), &self.config));
    for (size_t i = 0; !self.copy; i++)
        if (strcmp(self.cuda.kernels[i]->op, TW_OP_COPY) == 0)
            self.copy = self.cuda.kernels[i];
    return self;
}

static tw_code create_objects(tour *self)
{
    const tw_provider *cuda = &self->cuda;
    tw_message *error = &self->error;
    size_t count, scratch_bytes;
    TRY(cuda->probe(&self->config, &count, error));
    TRY(cuda->open_device(0, &self->config, &self->device, error));
    TRY(cuda->create_stream(self->device, &self->stream, error));
    TRY(cuda->create_event(self->device, &self->event, error));
    TRY(cuda->allocate(self->device, BYTES, &self->operands[0], error));
    TRY(cuda->allocate(self->device, BYTES, &self->operands[1], error));
    TRY(cuda->allocate_host(self->device, BYTES, &self->pinned, error));

    const tw_layout layout = {.dtype = TW_I32, .rank = 1, .dims = {ELEMENTS}, .strides = {1}};
    const tw_node_view node = {.struct_size = sizeof node,
                               .op = TW_OP_COPY,
                               .inputs = &layout,
                               .input_count = 1,
                               .outputs = &layout,
                               .output_count = 1};
    return self->copy->prepare(self->device, &node, &self->kernel, &scratch_bytes, error);
}

static tw_code record_copy(tour *self)
{
    const tw_provider *cuda = &self->cuda;
    TRY(cuda->begin_recording(self->device, self->stream, &self->error));
    tw_code launched =
        self->copy->launch(self->kernel, self->operands, NULL, self->stream, &self->error);
    TRY(cuda->end_recording(self->device, self->stream, &self->recording, &self->error));
    return launched;
}

static tw_code copy_through_gpu(tour *self)
{
    const tw_provider *cuda = &self->cuda;
    tw_device *device = self->device;
    tw_message *error = &self->error;
    for (int32_t i = 0; i < ELEMENTS; i++)
        ((int32_t *)self->pinned)[i] = i + 1;

    TRY(cuda->upload(device, self->operands[0], self->pinned, BYTES, self->stream, error));
    TRY(cuda->signal_event(device, self->event, self->stream, error));
    TRY(cuda->wait_for_event(device, self->event, self->stream, error));
    TRY(cuda->synchronize_event(device, self->event, error));
    TRY(record_copy(self));
    TRY(cuda->replay(device, self->recording, self->stream, error));
    return cuda->download(device, self->result, self->operands[1], BYTES, self->stream, error);
}

static void destroy_objects(tour *self)
{
    const tw_provider *cuda = &self->cuda;
    if (self->recording)
        cuda->destroy_recording(self->device, self->recording);
    if (self->kernel)
        self->copy->release(self->kernel);
    if (self->pinned)
        cuda->deallocate_host(self->device, self->pinned);
    for (size_t i = 0; i < TW_COUNT_OF(self->operands); i++)
        if (self->operands[i])
            cuda->deallocate(self->device, self->operands[i]);
    if (self->event)
        cuda->destroy_event(self->device, self->event);
}

/* Keeps the first failure and its message. */
static tw_code synchronize(tour *self, tw_code code)
{
    tw_message later;
    if (!self->stream)
        return code;
    tw_code waited =
        self->cuda.synchronize(self->device, self->stream, code == TW_OK ? &self->error : &later);
    return code == TW_OK ? waited : code;
}

/* A call that fails after the last synchronize has no entry left to report it. */
static tw_code run_tour(tour *self, bool *out_is_reportable)
{
    tw_code code = create_objects(self);
    if (code == TW_OK)
        code = copy_through_gpu(self);
    code = synchronize(self, code);
    destroy_objects(self);
    code = synchronize(self, code);
    *out_is_reportable = tw_stand_in_failed_call() != NULL;

    if (self->stream)
        self->cuda.destroy_stream(self->device, self->stream);
    if (self->device)
        self->cuda.close_device(self->device);
    return code;
}

/* ---- What a failure may leave behind ---- */

static size_t objects_not_given_back(tw_stand_in_counts counts)
{
    return counts.live_objects + counts.abandoned;
}

/* Whether the call is itself the way to give something back, or to make that possible. */
static bool gives_back(const char *call)
{
    static const char *const verbs[] = {"Destroy", "Free",       "Unload",
                                        "Release", "EndCapture", "StreamSynchronize"};
    for (size_t i = 0; i < TW_COUNT_OF(verbs); i++)
        if (strstr(call, verbs[i]))
            return true;
    return false;
}

static void assert_nothing_leaked(const char *call, tw_stand_in_counts before)
{
    CUcontext current;
    if (strcmp(call, "cuCtxPopCurrent") == 0)
        ck_assert_int_eq(cuCtxPopCurrent(&current), CUDA_SUCCESS);
    ck_assert_int_eq(cuCtxGetCurrent(&current), CUDA_SUCCESS);
    ck_assert_msg(!current, "a context is left current after %s failed", call);

    tw_stand_in_counts after = tw_stand_in_count();
    /* Without the context, the driver refuses the call that would give something back. */
    bool was_refused =
        strcmp(call, "cuCtxPushCurrent") == 0 && after.complaints > before.complaints;
    if (!gives_back(call) && !was_refused)
        ck_assert_msg(objects_not_given_back(after) == objects_not_given_back(before),
                      "objects leak after %s failed", call);
}

/* ---- Tests ---- */

static bool tells_of(const char *message, const char *call)
{
    if (strstr(message, call))
        return true;
    /* An entry that must do its work in any case goes on without the context. */
    if (strcmp(call, "cuCtxPushCurrent") == 0)
        return strstr(message, "CUDA_ERROR_INVALID_CONTEXT");
    return strcmp(call, "nvrtcCompileProgram") == 0 && strstr(message, "cannot compile copy.cu");
}

static const char *const libraries[] = {"cu", "nvrtc"};

START_TEST(every_entry_reports_a_failed_call_and_leaks_nothing)
{
    tw_stand_in_silence();
    if (strcmp(libraries[_i], "nvrtc") == 0)
        setenv("TRAINWRIGHT_CUDA_CACHE", "off", 1);

    ck_assert_int_eq(cuInit(0), CUDA_SUCCESS); /* for the checks, if the provider's call fails */
    const tour fresh = new_tour();
    for (size_t n = 1;; n++) {
        tour self = fresh;
        tw_stand_in_counts before = tw_stand_in_count();
        bool is_reportable;
        tw_stand_in_fail_call(libraries[_i], n, CUDA_ERROR_UNKNOWN);
        tw_code code = run_tour(&self, &is_reportable);

        const char *call = tw_stand_in_failed_call();
        if (!call) {
            ck_assert_msg(code == TW_OK, "%s", self.error.text);
            ck_assert_int_eq(self.result[ELEMENTS - 1], ELEMENTS);
            ck_assert_uint_gt(n, 1);
            break;
        }
        ck_assert_msg(!is_reportable || code != TW_OK, "call %zu, of %s, is not checked", n, call);
        ck_assert_msg(!is_reportable || tells_of(self.error.text, call),
                      "%s failed, but the cause is: %s", call, self.error.text);
        assert_nothing_leaked(call, before);
    }
}
END_TEST

static tw_status train(tw_test_weights *out_weights)
{
    tw_trainer *trainer;
    TW_TRY(tw_test_try_trainer("cuda", NULL, &trainer));
    tw_batch *batch = tw_test_examples(16);
    tw_status status = NULL;
    for (int i = 0; i < TW_TEST_STEPS && !status; i++)
        status = tw_trainer_step(trainer, batch, NULL);
    if (!status)
        status = tw_trainer_get(trainer, TW_WEIGHTS, NULL, out_weights, sizeof *out_weights);
    tw_batch_destroy(batch);
    tw_trainer_destroy(trainer);
    return status;
}

static const char *const calls_of_training[] = {
    "cuMemAlloc",         "cuMemHostAlloc", "cuMemcpy",
    "cuModuleLoadData",   "cuLaunchKernel", "cuStreamBeginCapture",
    "cuGraphInstantiate", "cuGraphLaunch",  "cublasLt",
};

/* The core does without a recording, and then gives the same weights. */
START_TEST(training_fails_with_a_status_or_gives_the_right_weights)
{
    tw_stand_in_silence();
    tw_test_weights expected = tw_test_train("cuda");
    for (size_t n = 1;; n *= 2) {
        tw_stand_in_counts before = tw_stand_in_count();
        tw_stand_in_fail_call(calls_of_training[_i], n, CUDA_ERROR_OUT_OF_MEMORY);
        tw_test_weights weights;
        tw_status status = train(&weights);
        if (!status)
            tw_test_assert_weights(weights, expected, 0);

        const char *call = tw_stand_in_failed_call();
        if (!call) {
            TW_ASSERT_OK(status);
            ck_assert_uint_gt(n, 1);
            break;
        }
        tw_status_destroy(status);
        assert_nothing_leaked(call, before);
    }
}
END_TEST

START_TEST(too_much_memory_is_refused_with_what_is_free)
{
    tour self = new_tour();
    ck_assert_int_eq(create_objects(&self), TW_OK);
    void *memory;
    ck_assert_int_eq(self.cuda.allocate(self.device, (size_t)1 << 50, &memory, &self.error),
                     TW_OUT_OF_MEMORY);
    ck_assert_ptr_nonnull(strstr(self.error.text, "out of GPU memory for 1073741824.0 MiB"));
    ck_assert_ptr_nonnull(strstr(self.error.text, "are free"));
    ck_assert_int_eq(self.cuda.allocate_host(self.device, (size_t)1 << 50, &memory, &self.error),
                     TW_OUT_OF_MEMORY);

    ck_assert_int_eq(synchronize(&self, copy_through_gpu(&self)), TW_OK);
    ck_assert_int_eq(self.result[0], 1);
    destroy_objects(&self);
    self.cuda.destroy_stream(self.device, self.stream);
    self.cuda.close_device(self.device);
    ck_assert_uint_eq(objects_not_given_back(tw_stand_in_count()), 0);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cuda_faults");
    TCase *tests = tw_test_case(suite, "faults");
    tcase_add_loop_test(tests, every_entry_reports_a_failed_call_and_leaks_nothing, 0,
                        TW_COUNT_OF(libraries));
    tcase_add_loop_test(tests, training_fails_with_a_status_or_gives_the_right_weights, 0,
                        TW_COUNT_OF(calls_of_training));
    tcase_add_test(tests, too_much_memory_is_refused_with_what_is_free);
    return suite;
}

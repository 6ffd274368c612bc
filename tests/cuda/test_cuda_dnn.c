/* The paths of convolution, pooling and batch norm that check-provider does not reach. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/graph/view.h"
#include "tests/cpu/images.h"
#include "tests/cuda/compare.h"
#include "tests/cuda/stand_ins/control.h"
#include "tests/cuda/stand_ins/cudnn/record.h"

#define FUSED_BATCH_NORM "cuda.batch-norm=fused"

static const tw_window THREE_BY_THREE = {2, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
static const tw_window HALVING = {2, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
static const double EPSILON = 1e-3;

/* What has been asked of cuDNN. */
typedef struct usage {
    int heuristics, convolutions, poolings, norms, row_major_calls;
} usage;

static usage usage_since(usage start)
{
    tw_stand_in_cudnn_record record = tw_stand_in_cudnn_read_record();
    size_t poolings = tw_stand_in_count_calls("cudnnPoolingForward") +
                      tw_stand_in_count_calls("cudnnPoolingBackward");
    size_t norms = tw_stand_in_count_calls("cudnnBatchNormalizationForwardTrainingEx") +
                   tw_stand_in_count_calls("cudnnBatchNormalizationBackwardEx");
    return (usage){
        .heuristics = record.heuristic_count - start.heuristics,
        .convolutions = record.convolution_count - start.convolutions,
        .poolings = (int)poolings - start.poolings,
        .norms = (int)norms - start.norms,
        .row_major_calls = record.row_major_count - start.row_major_calls,
    };
}

/* Gives the usage of this one run. */
static usage compare(tw_graph *graph, const char *setting, double tolerance)
{
    const tw_tensor *expected = tw_test_run(graph, "reference");
    usage start = usage_since((usage){0});
    const tw_tensor *actual = tw_test_run_with_setting(graph, "cuda", setting);
    ck_assert_uint_gt(graph->results.count, 0);
    for (size_t i = 0; i < graph->results.count; i++)
        tw_test_assert_close(&actual[i], &expected[i], tolerance);
    return usage_since(start);
}

static const char *workspace_setting(size_t bytes)
{
    static char setting[64];
    ck_assert_int_gt(snprintf(setting, sizeof setting, "cuda.workspace=%zu", bytes), 0);
    return setting;
}

/* For runs in which the tests share a process. */
static void restore_stand_ins(void)
{
    unsetenv("TW_STAND_IN_CUDNN_REFUSES_CONVOLUTIONS");
    unsetenv("TW_STAND_IN_CUDNN_RESERVE_SPACE");
}

/* ---- Convolution ---- */

typedef enum direction {
    FORWARD,
    TO_INPUT,
    TO_WEIGHT,
    DIRECTIONS,
} direction;

/* Makes one convolution between 4 channels and 6 filters a result. */
static void add_conv(tw_graph *graph, direction to, tw_dtype dtype, int64_t images)
{
    tw_test_random random = {graph->results.count};
    tw_value *x = tw_cuda_unit_input(graph, &random, dtype, TW_SHAPE(images, 4, 5, 6));
    tw_value *w = tw_cuda_unit_input(graph, &random, dtype, TW_SHAPE(6, 4, 3, 3));
    tw_value *dy = tw_cuda_unit_input(graph, &random, dtype, TW_SHAPE(images, 6, 5, 6));
    if (to == FORWARD)
        tw_graph_add_result(tw_conv(x, w, &THREE_BY_THREE, 1));
    else if (to == TO_INPUT)
        tw_graph_add_result(tw_conv_input_gradient(dy, w, &THREE_BY_THREE, 1, &x->shape.dims[2]));
    else
        tw_graph_add_result(tw_conv_weight_gradient(x, dy, &THREE_BY_THREE, 1));
}

static tw_graph *conv_graph(direction to, tw_dtype dtype, int64_t images)
{
    tw_graph *graph = tw_test_graph();
    add_conv(graph, to, dtype, images);
    return graph;
}

/* The stand-in has no timed search, so the provider could not even load with one. */
START_TEST(each_shape_asks_the_heuristics_once)
{
    const int64_t batches[] = {2, 3, 2, 3, 2};
    tw_graph *graph = tw_test_graph();
    for (size_t i = 0; i < TW_COUNT_OF(batches); i++)
        add_conv(graph, _i, TW_F32, batches[i]);

    usage used = compare(graph, NULL, TW_CUDA_F32_TOLERANCE);
    ck_assert_int_eq(used.convolutions, TW_COUNT_OF(batches));
    ck_assert_int_eq(used.heuristics, 2);
    tw_graph_destroy(graph);
}
END_TEST

typedef struct prepared_conv {
    const tw_kernel_def *definition;
    tw_kernel *kernel;
    bool has_asked_heuristics;
} prepared_conv;

static prepared_conv prepare_conv(const tw_target *gpu, int64_t images)
{
    tw_graph *graph = conv_graph(FORWARD, TW_F32, images);
    const tw_node *node = graph->results.items[0]->producer;
    tw_node_view view = tw_node_describe(node, tw_node_dense_layouts(node, &graph->arena));
    tw_message message;
    prepared_conv conv = {.definition = tw_target_find_kernel(gpu, &view, &message)};
    ck_assert_msg(conv.definition, "%s", message.text);

    usage start = usage_since((usage){0});
    size_t scratch_bytes;
    tw_code code =
        conv.definition->prepare(gpu->device, &view, &conv.kernel, &scratch_bytes, &message);
    ck_assert_msg(code == TW_OK, "%s", message.text);
    conv.has_asked_heuristics = usage_since(start).heuristics > 0;
    tw_graph_destroy(graph);
    return conv;
}

static bool is_looked_up(const tw_target *gpu, int64_t images)
{
    prepared_conv conv = prepare_conv(gpu, images);
    conv.definition->release(conv.kernel);
    return conv.has_asked_heuristics;
}

START_TEST(changing_shapes_push_out_only_old_plans_that_nothing_runs)
{
    const int64_t in_use = 1, oldest = 2, newest = 300;
    tw_devices devices = {0};
    tw_device_request request = {.list = "cuda", .strict = true};
    TW_ASSERT_OK(tw_devices_open(&devices, tw_test_context(), &request));
    const tw_target *gpu = devices.targets.items[0];

    prepared_conv held = prepare_conv(gpu, in_use);
    for (int64_t images = oldest; images <= newest; images++)
        ck_assert(is_looked_up(gpu, images));
    ck_assert(!is_looked_up(gpu, in_use));
    ck_assert(!is_looked_up(gpu, newest));
    ck_assert(is_looked_up(gpu, oldest));
    held.definition->release(held.kernel);
    tw_devices_close(&devices);
}
END_TEST

/* Lowers the cap to just below each choice in turn, until nothing is left to save. */
START_TEST(the_workspace_stays_under_its_cap)
{
    tw_graph *graph = conv_graph(_i, TW_F32, 2);
    compare(graph, NULL, TW_CUDA_F32_TOLERANCE);
    size_t bytes = tw_stand_in_cudnn_read_record().workspace_size;
    ck_assert_uint_gt(bytes, 0);
    ck_assert_uint_ge(tw_test_scratch_bytes(), bytes);

    while (bytes > 0) {
        size_t cap = bytes - 1;
        usage used = compare(graph, workspace_setting(cap), TW_CUDA_F32_TOLERANCE);
        bytes = used.convolutions > 0 ? tw_stand_in_cudnn_read_record().workspace_size : 0;
        ck_assert_uint_le(bytes, cap);
    }
    ck_assert_uint_eq(tw_test_scratch_bytes(), 0);
    tw_graph_destroy(graph);
}
END_TEST

/* In f64 each deterministic algorithm for a gradient needs a workspace that grows with the batch.
 */
START_TEST(a_batch_too_large_for_the_workspace_is_taken_in_parts)
{
    tw_graph *part = conv_graph(_i, TW_F64, 2);
    compare(part, NULL, tw_cuda_tolerance_of(TW_F64));
    size_t cap = tw_stand_in_cudnn_read_record().workspace_size;
    tw_graph_destroy(part);

    tw_graph *graph = conv_graph(_i, TW_F64, 7);
    usage used = compare(graph, workspace_setting(cap), tw_cuda_tolerance_of(TW_F64));
    ck_assert_int_eq(used.convolutions, 4);
    ck_assert_uint_lt(tw_test_scratch_bytes(), 2 * cap);
    tw_graph_destroy(graph);
}
END_TEST

static bool gives_the_same_bits_twice(tw_graph *graph, const char *setting)
{
    const tw_tensor *first = tw_test_run_with_setting(graph, "cuda", setting);
    const tw_tensor *second = tw_test_run_with_setting(graph, "cuda", setting);
    size_t bytes = (size_t)tw_shape_count(first->shape) * tw_dtype_size(first->dtype);
    return memcmp(first->data, second->data, bytes) == 0;
}

/* The heuristics put an algorithm with atomic additions first for both gradients of this one. */
START_TEST(gradients_are_deterministic_unless_that_is_turned_off)
{
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_cuda_unit_input(graph, &random, TW_F32, TW_SHAPE(3, 4, 9, 9));
    tw_value *w = tw_cuda_unit_input(graph, &random, TW_F32, TW_SHAPE(6, 4, 3, 3));
    tw_value *dy = tw_cuda_unit_input(graph, &random, TW_F32, TW_SHAPE(3, 6, 5, 5));
    tw_graph_add_result(_i == TO_INPUT
                            ? tw_conv_input_gradient(dy, w, &HALVING, 1, &x->shape.dims[2])
                            : tw_conv_weight_gradient(x, dy, &HALVING, 1));

    ck_assert(gives_the_same_bits_twice(graph, NULL));
    ck_assert(tw_stand_in_cudnn_read_record().deterministic);
    ck_assert(!gives_the_same_bits_twice(graph, "cuda.deterministic=off"));
    ck_assert(!tw_stand_in_cudnn_read_record().deterministic);
    compare(graph, "cuda.deterministic=off", TW_CUDA_F32_TOLERANCE);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(f32_takes_tensor_cores_and_channels_last_only_with_tf32)
{
    tw_graph *graph = conv_graph(_i, TW_F32, 2);
    ck_assert_int_eq(compare(graph, NULL, TW_CUDA_F32_TOLERANCE).row_major_calls, 1);
    ck_assert_int_eq(tw_stand_in_cudnn_read_record().math, CUDNN_FMA_MATH);
    ck_assert_int_eq(compare(graph, "cuda.tf32=on", 1e-2).row_major_calls, 0);
    ck_assert_int_eq(tw_stand_in_cudnn_read_record().math, CUDNN_DEFAULT_MATH);
    tw_graph_destroy(graph);
}
END_TEST

static const struct {
    tw_dtype dtype;
    tw_window window;
    tw_shape x;
    int64_t groups;
} refused[] = {
    {TW_F32, {1, {4}, {3}, {2}, {7}, {1}}, {3, {2, 6, 11}}, 3},
    {TW_F32, {2, {3, 2}, {2, 1}, {1, 3}, {1, 0}, {0, 2}}, {4, {3, 2, 23, 9}}, 1},
    {TW_F32, {3, {2, 3, 1}, {1, 2, 2}, {2, 1, 1}, {1, 1, 0}, {0, 1, 1}}, {5, {2, 4, 4, 5, 3}}, 2},
    {TW_BF16, {2, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, {4, {2, 4, 5, 5}}, 4},
};

START_TEST(what_cudnn_refuses_runs_on_plain_kernels)
{
    setenv("TW_STAND_IN_CUDNN_REFUSES_CONVOLUTIONS", "1", 1);
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_dtype dtype = refused[_i].dtype;
    int64_t groups = refused[_i].groups;
    tw_shape w = {refused[_i].x.rank, {2 * groups, refused[_i].x.dims[1] / groups}};
    for (int axis = 2; axis < w.rank; axis++)
        w.dims[axis] = refused[_i].window.sizes[axis - 2];
    tw_value *inputs[] = {tw_conform_input(graph, &random, dtype, refused[_i].x, -1, 1),
                          tw_conform_input(graph, &random, dtype, w, -1, 1)};
    tw_value *y = tw_conv(inputs[0], inputs[1], &refused[_i].window, groups);
    tw_cuda_add_with_gradients(&random, y, inputs, TW_COUNT_OF(inputs));

    ck_assert_int_eq(compare(graph, NULL, tw_cuda_tolerance_of(dtype)).convolutions, 0);
    tw_graph_destroy(graph);
}
END_TEST

/* ---- Pooling ---- */

/* The winner of such a window does not fit in the byte that packs of channels have for it. */
START_TEST(the_maximum_of_more_than_256_taps_gets_its_gradient)
{
    const tw_window window = {2, {17, 16}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_image(graph, &random, TW_F32, TW_SHAPE(2, 32, 17, 17), 1);
    tw_cuda_add_with_gradients(&random, tw_pool(TW_POOL_MAX, x, &window), &x, 1);
    tw_cuda_compare(graph, TW_OP_MAX_POOL_GRADIENT, TW_CUDA_F32_TOLERANCE);
}
END_TEST

START_TEST(more_images_than_cudnn_pools_run_on_plain_kernels)
{
    const tw_window window = {1, {2}, {2}, {1}, {0}, {0}};
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_cuda_unit_input(graph, &random, TW_F32, TW_SHAPE(65536, 1, 2));
    tw_graph_add_result(tw_pool(TW_POOL_MAX, x, &window));
    ck_assert_int_eq(compare(graph, NULL, 0).poolings, 0);
    tw_graph_destroy(graph);
}
END_TEST

/* ---- Batch norm ---- */

typedef enum norm_kind {
    PLAIN,
    RECTIFIED,
    RECTIFIED_SUM,
    NORM_KINDS,
} norm_kind;

static void add_norm(tw_test_random *random, norm_kind kind, tw_value *x)
{
    tw_value *scale = tw_cuda_unit_input(x->graph, random, TW_F32, TW_SHAPE(x->shape.dims[1]));
    tw_value *bias = tw_cuda_unit_input(x->graph, random, TW_F32, scale->shape);
    tw_value *addend =
        kind == RECTIFIED_SUM ? tw_cuda_unit_input(x->graph, random, x->dtype, x->shape) : NULL;
    tw_normalized normalized = kind == PLAIN ? tw_batch_norm(x, scale, bias, EPSILON)
                                             : tw_batch_norm_relu(x, scale, bias, addend, EPSILON);
    tw_graph_add_result(normalized.mean);
    tw_graph_add_result(normalized.variance);
    tw_cuda_add_with_gradients(random, normalized.y, (tw_value *[]){x, scale, bias, addend},
                               addend ? 4 : 3);
}

/* In each order, by packs and by elements, with several blocks for a channel. */
START_TEST(cudnn_and_the_fused_kernels_agree_with_the_reference)
{
    norm_kind kind = _i % NORM_KINDS;
    tw_dtype dtype = _i < NORM_KINDS ? TW_F32 : TW_BF16;
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    add_norm(&random, kind, tw_test_image(graph, &random, dtype, TW_SHAPE(3, 72, 7, 13), 1));
    add_norm(&random, kind, tw_test_image(graph, &random, dtype, TW_SHAPE(2, 19, 9, 11), 1));
    add_norm(&random, kind, tw_cuda_unit_input(graph, &random, dtype, TW_SHAPE(3, 2, 88)));
    add_norm(&random, kind, tw_cuda_unit_input(graph, &random, dtype, TW_SHAPE(3, 2, 701)));

    ck_assert_int_eq(compare(graph, NULL, tw_cuda_tolerance_of(dtype)).norms, 8);
    ck_assert_int_eq(compare(graph, FUSED_BATCH_NORM, tw_cuda_tolerance_of(dtype)).norms, 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_norm_that_cudnn_needs_too_much_room_for_is_fused)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    add_norm(&random, PLAIN, tw_test_image(graph, &random, TW_F32, TW_SHAPE(2, 4, 3, 3), 1));
    ck_assert_int_eq(compare(graph, workspace_setting(0), TW_CUDA_F32_TOLERANCE).norms, 0);
    setenv("TW_STAND_IN_CUDNN_RESERVE_SPACE", "64", 1);
    ck_assert_int_eq(compare(graph, NULL, TW_CUDA_F32_TOLERANCE).norms, 0);
    tw_graph_destroy(graph);
}
END_TEST

/* A variance that came from the inverse deviation, or from the mean square, would have no digits.
 */
START_TEST(a_variance_far_below_epsilon_and_the_mean_keeps_its_digits)
{
    const double step = 0x1p-20, elements[] = {1 - step, 1 + step, 1 - step, 1 + step};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, TW_F32, TW_SHAPE(2, 1, 2), elements);
    tw_value *one = tw_test_input(graph, TW_F32, TW_SHAPE(1), (double[]){1});
    tw_graph_add_result(tw_batch_norm(x, one, one, EPSILON).variance);

    const tw_tensor *variance =
        tw_test_run_with_setting(graph, "cuda", _i ? FUSED_BATCH_NORM : NULL);
    ck_assert_double_eq_tol(*(const float *)variance->data / (step * step), 1, 1e-3);
    tw_graph_destroy(graph);
}
END_TEST

/* ---- Together ---- */

/* A stem, a pooling and a residual block, with the gradients of all their parameters. */
static tw_graph *residual_network(tw_dtype dtype)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *parameters[] = {
        tw_cuda_unit_input(graph, &random, dtype, TW_SHAPE(8, 3, 3, 3)),
        tw_cuda_unit_input(graph, &random, dtype, TW_SHAPE(8, 8, 3, 3)),
        tw_cuda_unit_input(graph, &random, TW_F32, TW_SHAPE(8)),
        tw_cuda_unit_input(graph, &random, TW_F32, TW_SHAPE(8)),
    };
    tw_value *x = tw_cuda_unit_input(graph, &random, dtype, TW_SHAPE(2, 3, 6, 6));
    x = tw_conv(x, parameters[0], &THREE_BY_THREE, 1);
    x = tw_batch_norm_relu(x, parameters[2], parameters[2], NULL, EPSILON).y;
    tw_value *shortcut = tw_pool(TW_POOL_MAX, x, &HALVING);
    x = tw_conv(shortcut, parameters[1], &THREE_BY_THREE, 1);
    x = tw_batch_norm_relu(x, parameters[3], parameters[3], shortcut, EPSILON).y;
    tw_cuda_add_with_gradients(&random, x, parameters, TW_COUNT_OF(parameters));
    return graph;
}

START_TEST(a_residual_network_stays_channels_last_on_cudnn)
{
    tw_graph *graph = residual_network(TW_BF16);
    /* Each of the six layers rounds. */
    usage used = compare(graph, NULL, 6 * tw_cuda_tolerance_of(TW_BF16));
    ck_assert_int_eq(used.convolutions, 5);
    ck_assert_int_eq(used.poolings, 1);
    ck_assert_int_eq(used.norms, 4);
    ck_assert_int_eq(used.row_major_calls, 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(a_failure_of_any_call_of_cudnn_is_reported)
{
    tw_graph *graph = residual_network(TW_BF16);
    size_t n = 1;
    for (;; n++) {
        const tw_tensor *results;
        tw_stand_in_fail_call("cudnn", n, CUDA_ERROR_UNKNOWN);
        tw_status status = tw_test_try_run(graph, "cuda", &results);
        if (!tw_stand_in_failed_call()) {
            TW_ASSERT_OK(status);
            break;
        }
        TW_ASSERT_FAILS(status, TW_DEVICE_ERROR, "cuDNN");
        ck_assert_uint_eq(tw_stand_in_count().live_objects, 0);
    }
    tw_stand_in_fail_call("", 0, CUDA_SUCCESS);
    ck_assert_uint_gt(n, 50);
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cuda_dnn");
    TCase *convolution = tw_test_case(suite, "convolution");
    tcase_add_checked_fixture(convolution, NULL, restore_stand_ins);
    tcase_add_loop_test(convolution, each_shape_asks_the_heuristics_once, 0, DIRECTIONS);
    tcase_add_test(convolution, changing_shapes_push_out_only_old_plans_that_nothing_runs);
    tcase_add_loop_test(convolution, the_workspace_stays_under_its_cap, 0, DIRECTIONS);
    tcase_add_loop_test(convolution, a_batch_too_large_for_the_workspace_is_taken_in_parts,
                        TO_INPUT, DIRECTIONS);
    tcase_add_loop_test(convolution, gradients_are_deterministic_unless_that_is_turned_off,
                        TO_INPUT, DIRECTIONS);
    tcase_add_loop_test(convolution, f32_takes_tensor_cores_and_channels_last_only_with_tf32, 0,
                        DIRECTIONS);
    tcase_add_loop_test(convolution, what_cudnn_refuses_runs_on_plain_kernels, 0,
                        TW_COUNT_OF(refused));

    TCase *pooling = tw_test_case(suite, "pooling");
    tcase_add_test(pooling, the_maximum_of_more_than_256_taps_gets_its_gradient);
    tcase_add_test(pooling, more_images_than_cudnn_pools_run_on_plain_kernels);

    TCase *norm = tw_test_case(suite, "batch_norm");
    tcase_add_checked_fixture(norm, NULL, restore_stand_ins);
    tcase_add_loop_test(norm, cudnn_and_the_fused_kernels_agree_with_the_reference, 0,
                        2 * NORM_KINDS);
    tcase_add_test(norm, a_norm_that_cudnn_needs_too_much_room_for_is_fused);
    tcase_add_loop_test(norm, a_variance_far_below_epsilon_and_the_mean_keeps_its_digits, 0, 2);

    TCase *network = tw_test_case(suite, "network");
    tcase_add_test(network, a_residual_network_stays_channels_last_on_cudnn);
    tcase_add_test(network, a_failure_of_any_call_of_cudnn_is_reported);
    return suite;
}

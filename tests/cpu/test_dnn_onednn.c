/* That ordinary nodes run on oneDNN's fast code, as its own log of executions shows. */
#include <oneapi/dnnl/dnnl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/cpu/windows.h"

#ifdef __x86_64__
static const bool is_x86 = true;
#else
static const bool is_x86 = false;
#endif

/* How many executions in one launch had this text in their line. */
static int count_executions(const tw_direct_case *test, const char *text)
{
    const char *path = tw_test_write_file("log", "", 0);
    FILE *log = fopen(path, "r+");
    ck_assert_ptr_nonnull(log);

    fflush(stdout);
    int original = dup(STDOUT_FILENO);
    ck_assert_int_ge(dup2(fileno(log), STDOUT_FILENO), 0);
    ck_assert_int_eq(dnnl_set_verbose(1), dnnl_success);
    tw_direct_assert(test, &(tw_test_random){1});
    ck_assert_int_eq(dnnl_set_verbose(0), dnnl_success);
    fflush(stdout);
    ck_assert_int_ge(dup2(original, STDOUT_FILENO), 0);
    close(original);

    rewind(log);
    int count = 0;
    for (char line[1024]; fgets(line, sizeof line, log);)
        count += strstr(line, "exec,cpu,") && strstr(line, text);
    fclose(log);
    return count / TW_DIRECT_LAUNCHES;
}

START_TEST(multiplies_views_where_they_lie)
{
    static const int64_t strides[][2][3] = {
        {{60, 10, 1}, {70, 7, 1}}, /* dense */
        {{60, 1, 6}, {70, 1, 10}}, /* transposed */
        {{96, 16, 1}, {90, 9, 1}}, /* cut from wider matrices */
        {{60, 10, 1}, {0, 1, 10}}, /* one b for all */
        {{0, 10, 1}, {70, 7, 1}},  /* one a for all */
        {{10, 30, 1}, {7, 21, 1}}, /* interleaved, like the heads of attention */
    };
    tw_graph *graph = tw_test_graph();
    tw_value *a = tw_direct_input(graph, TW_F32, TW_SHAPE(3, 6, 10));
    tw_value *b = tw_direct_input(graph, TW_F32, TW_SHAPE(3, 10, 7));
    tw_direct_case test = tw_direct_case_of(tw_matmul(a, b), 10);
    for (size_t i = 0; i < sizeof strides / sizeof *strides; i++) {
        for (int operand = 0; operand < 2; operand++)
            memcpy(test.layouts[operand].strides, strides[i][operand], sizeof strides[i][operand]);
        ck_assert_msg(count_executions(&test, ",matmul,") == 1, "view %zu", i);
        ck_assert_int_eq(count_executions(&test, "ref"), 0);
    }
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(runs_windows_of_every_type_but_f64)
{
    static const tw_dtype types[] = {TW_F32, TW_F16, TW_BF16};
    tw_graph *graph = tw_test_graph();
    tw_windowed sizes = tw_windowed_square(16, 6, 3, 2, 1);
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        tw_direct_case test = tw_windowed_case(graph, _i, types[i], &sizes);
        const char *primitive = _i < TW_WINDOWED_MAX_POOL ? ",convolution," : ",pooling";
        ck_assert_int_ge(count_executions(&test, primitive), 1);
    }
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(reorders_no_channels_last_image)
{
    tw_graph *graph = tw_test_graph();
    tw_windowed sizes = tw_windowed_square(16, 6, 3, 2, 1);
    sizes.images = 2;
    tw_direct_case test = tw_windowed_case(graph, _i, TW_F32, &sizes);
    for (size_t i = 0; i <= test.node->input_count; i++)
        tw_make_channels_last(&test.layouts[i]);
    int weights = _i < TW_WINDOWED_MAX_POOL ? 1 : 0;
    ck_assert_int_le(count_executions(&test, ",reorder,"), weights);
    /* The provider has its own code for that gradient. */
    ck_assert_int_eq(count_executions(&test, ":acdb:") > 0, _i != TW_WINDOWED_MAX_POOL_GRADIENT);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(leaves_wide_3x3_windows_to_winograds_method)
{
    tw_graph *graph = tw_test_graph();
    tw_windowed sizes = tw_windowed_square(32, 16, 3, 1, 1);
    tw_direct_case test = tw_windowed_case(graph, _i, TW_F32, &sizes);
    for (size_t i = 0; i <= test.node->input_count; i++)
        tw_make_channels_last(&test.layouts[i]);
    ck_assert_int_eq(count_executions(&test, ",convolution,"), 0);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(leaves_matmuls_to_openblas_rather_than_run_its_reference_gemm)
{
    tw_graph *graph = tw_test_graph();
    tw_value *a = tw_direct_input(graph, TW_F32, TW_SHAPE(40, 40));
    tw_direct_case test = tw_direct_case_of(tw_matmul(a, a), 40);
    ck_assert_int_eq(count_executions(&test, ",gemm:jit,"), 0);
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("dnn_onednn");
    TCase *tests = tw_test_case(suite, "onednn");
    tcase_add_loop_test(tests, leaves_wide_3x3_windows_to_winograds_method, 0,
                        TW_WINDOWED_MAX_POOL);
    /* Elsewhere, what oneDNN has fast code for depends on the processor and on its build. */
    if (!is_x86) {
        tcase_add_test(tests, leaves_matmuls_to_openblas_rather_than_run_its_reference_gemm);
        return suite;
    }
    tcase_add_test(tests, multiplies_views_where_they_lie);
    tcase_add_loop_test(tests, runs_windows_of_every_type_but_f64, 0, TW_WINDOWED_OP_COUNT);
    /* With SSE alone, the mean of a channels-last image is kept from oneDNN. */
    if (dnnl_get_effective_cpu_isa() != dnnl_cpu_isa_sse41)
        tcase_add_loop_test(tests, reorders_no_channels_last_image, 0, TW_WINDOWED_OP_COUNT);
    return suite;
}

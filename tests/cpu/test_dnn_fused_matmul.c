/* The CPU provider's fused matmul, and its own products for thin matrices. */
#include <math.h>

#include "tests/cpu/direct.h"
#include "tests/cpu/sweep.h"

typedef struct sides {
    int64_t rows, depth, columns;
} sides;

typedef enum addend_kind {
    NO_ADDEND,
    BIAS,
    COLUMN,
    MATRIX,
    /* A temporary, which the result replaces. */
    DYING_MATRIX,
    ADDEND_KINDS,
} addend_kind;

static tw_value *matrix(tw_graph *graph, tw_test_random *random, tw_dtype dtype, int64_t rows,
                        int64_t columns)
{
    double bound = 2 / sqrt((double)(rows + columns));
    if (tw_test_integer(random, 0, 1))
        return tw_test_random_input(graph, random, dtype, TW_SHAPE(rows, columns), -bound, bound);
    return tw_swap_axes(
        tw_test_random_input(graph, random, dtype, TW_SHAPE(columns, rows), -bound, bound), 0, 1);
}

static tw_value *addend_of(tw_graph *graph, tw_test_random *random, tw_dtype dtype, tw_shape shape,
                           addend_kind kind)
{
    if (kind == NO_ADDEND)
        return NULL;
    if (kind == MATRIX)
        return tw_conform_input(graph, random, dtype, shape, -1, 1);
    tw_shape own = TW_SHAPE(kind == BIAS ? 1 : shape.dims[0], kind == COLUMN ? 1 : shape.dims[1]);
    tw_value *addend = tw_test_random_input(graph, random, dtype, own, -1, 1);
    return kind == DYING_MATRIX ? tw_negate(addend) : tw_broadcast(addend, shape);
}

static tw_dtype own_or_wide(tw_test_random *random, tw_dtype dtype)
{
    return tw_test_integer(random, 0, 1) ? dtype : tw_dtype_accumulator(dtype);
}

START_TEST(adds_every_kind_of_addend_in_every_type)
{
    static const sides cases[] = {{1, 1, 1},   {5, 3, 1},    {1, 40, 35},
                                  {7, 130, 9}, {33, 35, 37}, {70, 90, 101}};
    tw_dtype dtype = tw_conform_types[_i];
    tw_test_random random = {700 + _i};
    for (size_t i = 0; i < TW_COUNT_OF(cases) * ADDEND_KINDS * 2; i++) {
        sides of = cases[i % TW_COUNT_OF(cases)];
        tw_graph *graph = tw_test_graph();
        tw_value *a = matrix(graph, &random, dtype, of.rows, of.depth);
        tw_value *b = matrix(graph, &random, dtype, of.depth, of.columns);
        tw_value *addend =
            addend_of(graph, &random, own_or_wide(&random, dtype), TW_SHAPE(of.rows, of.columns),
                      i / TW_COUNT_OF(cases) % ADDEND_KINDS);
        tw_fused_matmul_attributes attributes = {.dtype = own_or_wide(&random, dtype)};
        tw_conform_assert_value(tw_fused_matmul(a, b, addend, attributes), TW_OP_FUSED_MATMUL,
                                tw_conform_tolerance(attributes.dtype));
    }
}
END_TEST

static void multiply_and_add(const tw_evaluation *evaluation)
{
    tw_strided a = tw_evaluation_input(evaluation, 0), b = tw_evaluation_input(evaluation, 1);
    tw_strided addend = tw_evaluation_input(evaluation, 2), c = tw_evaluation_output(evaluation, 0);
    for (tw_cursor at = tw_cursor_start(tw_layout_shape(c.layout)); at.valid; tw_cursor_next(&at)) {
        tw_scalar sum = tw_strided_load(addend, at.index);
        for (int64_t k = 0; k < a.layout->dims[1]; k++)
            sum.real += tw_strided_load(a, (int64_t[TW_MAX_RANK]){at.index[0], k}).real *
                        tw_strided_load(b, (int64_t[TW_MAX_RANK]){k, at.index[1]}).real;
        tw_strided_store(c, at.index, sum);
    }
}

static void set_strides(tw_layout *matrix, int64_t row_stride, int64_t column_stride)
{
    matrix->strides[0] = row_stride;
    matrix->strides[1] = column_stride;
}

/* The loop's bits choose a thin product, and bf16 for the factors, the addend and the result. */
START_TEST(the_result_may_be_transposed_or_cut_from_a_wider_matrix)
{
    static const int64_t addend_strides[][2] = {{0, 1}, {1, 0}, {0, 0}, {41, 1}};
    static const int64_t result_strides[][2] = {{37, 1}, {50, 1}, {1, 40}};
    tw_test_random random = {_i};
    int64_t depth = _i & 1 ? 5 : 33;
    tw_dtype dtype = _i & 2 ? TW_BF16 : TW_F32;
    tw_graph *graph = tw_test_graph();
    tw_value *c = tw_fused_matmul(tw_direct_input(graph, dtype, TW_SHAPE(35, depth)),
                                  tw_direct_input(graph, dtype, TW_SHAPE(depth, 37)),
                                  tw_direct_input(graph, _i & 4 ? dtype : TW_F32, TW_SHAPE(35, 37)),
                                  (tw_fused_matmul_attributes){.dtype = _i & 8 ? dtype : TW_F32});
    tw_direct_case test = tw_direct_case_of(c, depth);
    test.oracle = multiply_and_add;
    for (size_t i = 0; i < TW_COUNT_OF(addend_strides); i++) {
        for (size_t j = 0; j < TW_COUNT_OF(result_strides); j++) {
            set_strides(&test.layouts[2], addend_strides[i][0], addend_strides[i][1]);
            set_strides(&test.layouts[3], result_strides[j][0], result_strides[j][1]);
            tw_direct_assert(&test, &random);
        }
    }
    tw_graph_destroy(graph);
}
END_TEST

static void assert_thin_product(tw_test_random *random, sides of)
{
    tw_graph *graph = tw_test_graph();
    tw_value *a = matrix(graph, random, TW_F32, of.rows, of.depth);
    tw_value *b = matrix(graph, random, TW_F32, of.depth, of.columns);
    tw_value *addend = addend_of(graph, random, TW_F32, TW_SHAPE(of.rows, of.columns),
                                 tw_test_integer(random, 0, ADDEND_KINDS - 1));
    tw_fused_matmul_attributes attributes = {TW_F32, tw_test_integer(random, 0, 1)};
    tw_sweep_assert_value(tw_fused_matmul(a, b, addend, attributes), TW_OP_FUSED_MATMUL,
                          tw_conform_tolerance(TW_F32));
}

START_TEST(thin_products_are_right_at_every_edge)
{
    tw_test_random random = {800};
    for (int i = 0; i < 120; i++) {
        int64_t depth = tw_test_integer(&random, 1, 20) + (i % 2 ? 127 : 0);
        assert_thin_product(&random, (sides){1 + i % 15, depth, tw_test_integer(&random, 1, 130)});
    }
}
END_TEST

START_TEST(thin_products_are_divided_among_threads)
{
    static const sides cases[] = {{20, 390, 251}, {251, 20, 900}, {301, 290, 10}};
    tw_test_random random = {900};
    for (size_t i = 0; i < 4 * TW_COUNT_OF(cases); i++)
        assert_thin_product(&random, cases[i % TW_COUNT_OF(cases)]);
}
END_TEST

START_TEST(the_activation_keeps_nan)
{
    tw_test_random random = {1000};
    for (int i = 0; i < 16; i++) {
        int64_t depth = i % 2 ? 3 : 128;
        tw_graph *graph = tw_test_graph();
        tw_value *bias = tw_test_input(graph, TW_F32, TW_SHAPE(3), (double[]){-9, NAN, 9});
        tw_value *c = tw_fused_matmul(matrix(graph, &random, TW_F32, 2, depth),
                                      matrix(graph, &random, TW_F32, depth, 3),
                                      tw_broadcast(bias, TW_SHAPE(2, 3)),
                                      (tw_fused_matmul_attributes){TW_F32, TW_ACTIVATION_RELU});
        tw_graph_add_result(c);
        tw_sweep_assert_with_nans(graph, TW_OP_FUSED_MATMUL, tw_conform_tolerance(TW_F32));
    }
}
END_TEST

START_TEST(an_empty_product_leaves_the_addend)
{
    tw_graph *graph = tw_test_graph();
    tw_value *a = tw_test_input(graph, TW_F32, TW_SHAPE(1, 0), (double[]){0});
    tw_value *b = tw_test_input(graph, TW_F32, TW_SHAPE(0, 2), (double[]){0});
    tw_value *addend = tw_test_input(graph, TW_F32, TW_SHAPE(1, 2), (double[]){3, -4});
    tw_graph_add_result(
        tw_fused_matmul(a, b, addend, (tw_fused_matmul_attributes){.dtype = TW_F32}));
    tw_test_assert_elements(tw_test_run(graph, "cpu"), (double[]){3, -4}, 2, 0);
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("dnn_fused_matmul");
    TCase *tests = tw_test_case(suite, "fused_matmul");
    tcase_add_loop_test(tests, adds_every_kind_of_addend_in_every_type, 0, TW_CONFORM_FLOAT_TYPES);
    tcase_add_test(tests, thin_products_are_right_at_every_edge);
    tcase_add_test(tests, thin_products_are_divided_among_threads);
    tcase_add_test(tests, the_activation_keeps_nan);
    tcase_add_test(tests, an_empty_product_leaves_the_addend);
    TCase *layouts = tw_test_case(suite, "layouts");
    tcase_add_loop_test(layouts, the_result_may_be_transposed_or_cut_from_a_wider_matrix, 0, 16);
    return suite;
}

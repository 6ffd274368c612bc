/* The CPU provider's matmul. */
#include <omp.h>

#include "ops/registry.h"
#include "tests/cpu/direct.h"

#define FLOAT_CASES 150
#define INTEGER_CASES 30

typedef struct shapes {
    tw_shape a, b;
} shapes;

static int64_t random_side(tw_test_random *random)
{
    static const int64_t sides[] = {1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 33};
    if (tw_test_integer(random, 1, 40) == 1)
        return 0;
    return sides[tw_test_integer(random, 0, sizeof sides / sizeof *sides - 1)];
}

static shapes random_shapes(tw_test_random *random)
{
    int rank = (int)tw_test_integer(random, 2, 5);
    tw_shape a = {.rank = rank};
    for (int axis = 0; axis < rank - 2; axis++)
        a.dims[axis] = tw_test_integer(random, 1, 3);
    tw_shape b = a;
    a.dims[rank - 2] = random_side(random);
    a.dims[rank - 1] = b.dims[rank - 2] = random_side(random);
    b.dims[rank - 1] = random_side(random);
    return (shapes){a, b};
}

static tw_direct_case dense_case(tw_graph *graph, tw_dtype dtype, shapes of)
{
    tw_value *inputs[] = {tw_direct_input(graph, dtype, of.a), tw_direct_input(graph, dtype, of.b)};
    tw_value *product = tw_graph_apply_one(graph, tw_op_find(TW_OP_MATMUL), inputs, 2, NULL, 0);
    return tw_direct_case_of(product, of.a.dims[of.a.rank - 1]);
}

static void make_column_major(tw_layout *layout)
{
    layout->strides[layout->rank - 2] = 1;
    layout->strides[layout->rank - 1] = layout->dims[layout->rank - 2];
}

/* One of the matrix's axes is innermost. The others come in any order, some with gaps after them,
 * and an input's batch axes may be broadcast. */
static void scramble(tw_layout *layout, bool is_input, tw_test_random *random)
{
    int rank = layout->rank, order[TW_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        order[i] = rank - 1 - i;
    bool shuffles = tw_test_integer(random, 1, 3) == 1;
    for (int i = 0; i < (shuffles ? rank - 1 : 1); i++) {
        int64_t other = tw_test_integer(random, i, i == 0 ? 1 : rank - 1);
        int axis = order[other];
        order[other] = order[i];
        order[i] = axis;
    }

    int64_t stride = 1;
    for (int i = 0; i < rank; i++) {
        bool repeats = is_input && order[i] < rank - 2 && tw_test_integer(random, 1, 3) == 1;
        layout->strides[order[i]] = repeats ? 0 : stride;
        if (!repeats)
            stride *= layout->dims[order[i]] + (tw_test_integer(random, 1, 5) == 1 ? 3 : 0);
    }
    tw_layout_normalize(layout);
}

START_TEST(takes_plain_matrices_of_every_type)
{
    tw_dtype dtype = tw_conform_types[_i];
    tw_test_random random = {100 + _i};
    tw_graph *graph = tw_test_graph();
    for (int i = 0; i < (tw_dtype_is_float(dtype) ? FLOAT_CASES : INTEGER_CASES); i++) {
        tw_direct_case test = dense_case(graph, dtype, random_shapes(&random));
        for (int operand = 0; operand < TW_DIRECT_MAX_OPERANDS; operand++)
            if (tw_test_integer(&random, 1, 3) > 1)
                scramble(&test.layouts[operand], operand < 2, &random);
        tw_direct_assert(&test, &random);
    }
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(agrees_with_the_reference_on_any_view)
{
    tw_dtype dtype = tw_conform_types[_i];
    double low = tw_dtype_is_float(dtype) ? -1 : 0, high = tw_dtype_is_float(dtype) ? 1 : 100;
    tw_test_random random = {200 + _i};
    for (int i = 0; i < 15; i++) {
        tw_graph *graph = tw_test_graph();
        shapes of = random_shapes(&random);
        tw_value *a = tw_conform_input(graph, &random, dtype, of.a, low, high);
        tw_value *b = tw_conform_input(graph, &random, dtype, of.b, low, high);
        tw_conform_assert_value(tw_matmul(a, b), TW_OP_MATMUL, tw_conform_tolerance(dtype));
    }
}
END_TEST

START_TEST(divides_large_products_among_threads)
{
    const shapes large[] = {
        {TW_SHAPE(20, 131), TW_SHAPE(131, 170)},
        {TW_SHAPE(250, 20), TW_SHAPE(20, 79)},
        {TW_SHAPE(2, 61, 70), TW_SHAPE(2, 70, 47)},
        {TW_SHAPE(2, 30011), TW_SHAPE(30011, 1)},
    };
    tw_test_random random = {300 + _i};
    tw_graph *graph = tw_test_graph();
    for (size_t i = 0; i < sizeof large / sizeof *large; i++) {
        tw_direct_case test = dense_case(graph, tw_conform_types[_i], large[i]);
        make_column_major(&test.layouts[i % 2]);
        tw_layout_normalize(&test.layouts[i % 2]);
        tw_direct_assert(&test, &random);
    }
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(an_empty_sum_is_zero)
{
    tw_test_random random = {400};
    tw_graph *graph = tw_test_graph();
    shapes of = {TW_SHAPE(2, 3, 0), TW_SHAPE(2, 0, 5)};
    tw_direct_case test = dense_case(graph, tw_conform_types[_i], of);
    tw_direct_assert(&test, &random);
    make_column_major(&test.layouts[2]);
    tw_direct_assert(&test, &random);
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(declines_strides_that_would_be_slow)
{
    static const int64_t slow[][3] = {
        {40, 10, 2}, {20, 0, 1}, {20, 1, 0}, {20, 5, -1}, {-20, 5, 1}, {20, 2, 1},
    };
    tw_graph *graph = tw_test_graph();
    for (size_t i = 0; i < sizeof slow / sizeof *slow; i++) {
        shapes of = {TW_SHAPE(3, 4, 5), TW_SHAPE(3, 5, 6)};
        tw_direct_case test = dense_case(graph, TW_F32, of);
        for (int axis = 0; axis < 3; axis++)
            test.layouts[0].strides[axis] = slow[i][axis];
        ck_assert(!tw_direct_supports(&test));
    }
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(leaves_the_hosts_openmp_settings_alone)
{
    omp_set_num_threads(7);
    omp_set_dynamic(1);
    tw_test_random random = {500};
    tw_graph *graph = tw_test_graph();
    shapes of = {TW_SHAPE(80, 80), TW_SHAPE(80, 80)};
    tw_direct_case test = dense_case(graph, tw_conform_types[_i], of);
    tw_direct_assert(&test, &random);
    ck_assert_int_eq(omp_get_max_threads(), 7);
    ck_assert(omp_get_dynamic());
    tw_graph_destroy(graph);
}
END_TEST

START_TEST(works_inside_the_hosts_parallel_region)
{
    tw_graph *graph = tw_test_graph();
    shapes of = {TW_SHAPE(80, 80), TW_SHAPE(80, 80)};
    tw_direct_case test = dense_case(graph, tw_conform_types[_i], of);
#pragma omp parallel num_threads(2)
#pragma omp single
    tw_direct_assert(&test, &(tw_test_random){600});
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    enum {
        WIDE_FLOAT_TYPES = 2,
        FLOATS_AND_AN_INTEGER = TW_CONFORM_FLOAT_TYPES + 1
    };
    Suite *suite = suite_create("dnn_matmul");
    TCase *tests = tw_test_case(suite, "matmul");
    tcase_add_loop_test(tests, takes_plain_matrices_of_every_type, 0, TW_CONFORM_NUMBER_TYPES);
    tcase_add_loop_test(tests, agrees_with_the_reference_on_any_view, 0, FLOATS_AND_AN_INTEGER);
    tcase_add_loop_test(tests, divides_large_products_among_threads, 0, FLOATS_AND_AN_INTEGER);
    tcase_add_loop_test(tests, an_empty_sum_is_zero, 0, FLOATS_AND_AN_INTEGER);
    tcase_add_test(tests, declines_strides_that_would_be_slow);
    tcase_add_loop_test(tests, leaves_the_hosts_openmp_settings_alone, 0, WIDE_FLOAT_TYPES);
    tcase_add_loop_test(tests, works_inside_the_hosts_parallel_region, 0, WIDE_FLOAT_TYPES);
    return suite;
}

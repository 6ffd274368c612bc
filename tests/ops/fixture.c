#include "tests/ops/fixture.h"

#include "core/autodiff/autodiff.h"

static tw_graph *graph;
static tw_test_random generator;

static void create_graph(void)
{
    graph = tw_test_graph();
    generator = (tw_test_random){7};
}

static void destroy_graph(void)
{
    tw_graph_destroy(graph);
}

TCase *tw_graph_case(Suite *suite, const char *name)
{
    TCase *test_case = tw_test_case(suite, name);
    tcase_add_checked_fixture(test_case, create_graph, destroy_graph);
    return test_case;
}

tw_graph *tw_case_graph(void)
{
    return graph;
}

tw_value *tw_given(tw_dtype dtype, tw_shape shape, tw_numbers elements)
{
    ck_assert_int_eq(tw_shape_count(shape), (int64_t)elements.count);
    return tw_test_input(graph, dtype, shape, elements.items);
}

tw_value *tw_given_vector(tw_dtype dtype, tw_numbers elements)
{
    return tw_given(dtype, TW_SHAPE((int64_t)elements.count), elements);
}

tw_value *tw_given_counting(tw_shape shape)
{
    size_t count = (size_t)tw_shape_count(shape);
    double *elements = tw_arena_allocate(tw_test_arena(), count, sizeof *elements);
    ck_assert_ptr_nonnull(elements);
    for (size_t i = 0; i < count; i++)
        elements[i] = (double)i + 1;
    return tw_test_input(graph, TW_F64, shape, elements);
}

tw_value *tw_given_random(tw_dtype dtype, tw_shape shape, double low, double high)
{
    return tw_test_random_input(graph, &generator, dtype, shape, low, high);
}

tw_value *tw_given_reals(tw_shape shape)
{
    return tw_given_random(TW_F64, shape, -1, 1);
}

const tw_tensor *tw_computed(tw_value *value)
{
    graph->results.count = 0;
    tw_graph_add_result(value);
    return tw_test_run(graph, "reference");
}

tw_value *tw_gradient_of_sum(tw_value *y, tw_value *x)
{
    tw_seed seed = {y, tw_full(graph, y->dtype, y->shape, 1)};
    tw_value *gradient;
    tw_differentiate(graph, &seed, 1, &x, 1, &gradient);
    return gradient ? gradient : tw_zeros_like(x);
}

void tw_assert_tensor(tw_value *value, tw_shape shape, tw_numbers expected)
{
    const tw_tensor *actual = tw_computed(value);
    ck_assert_msg(tw_shape_equal(actual->shape, shape), "found shape %s, expected %s",
                  tw_shape_format(actual->shape).text, tw_shape_format(shape).text);
    double tolerance = actual->dtype == TW_F32 ? 1e-6 : 1e-12;
    tw_test_assert_elements(actual, expected.items, expected.count, tolerance);
}

void tw_assert_vector(tw_value *value, tw_numbers expected)
{
    tw_assert_tensor(value, TW_SHAPE((int64_t)expected.count), expected);
}

void tw_assert_all_nan(tw_value *value)
{
    const tw_tensor *actual = tw_computed(value);
    ck_assert_int_gt(tw_shape_count(actual->shape), 0);
    for (int64_t i = 0; i < tw_shape_count(actual->shape); i++)
        ck_assert_double_nan(tw_load_real(actual->dtype, actual->data, i));
}

void tw_assert_rejected(const tw_value *value, const char *text)
{
    TW_ASSERT_FAILS(tw_graph_take_status(graph), TW_INVALID_MODEL, text);
    ck_assert_ptr_eq(value, &graph->placeholder);
}

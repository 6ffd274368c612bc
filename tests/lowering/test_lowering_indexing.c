/* What the indexing ops and Einsum are lowered to, where that decides their cost. Their results are
 * tested against NumPy, in tests/conformance. */
#include "ops/rules.h"
#include "tests/lowering/fixture.h"

static void add_indices(const char *name, tw_shape shape)
{
    static const int64_t zeros[16];
    tw_fixture_bind(name, tw_graph_input(tw_fixture.graph, name, TW_I64, shape, zeros));
}

static size_t count_nodes(const tw_op *op)
{
    size_t count = 0;
    for (size_t i = 0; i < tw_fixture.graph->nodes.count; i++)
        count += tw_fixture.graph->nodes.items[i]->op == op;
    return count;
}

static void assert_nothing_specialized(void)
{
    for (size_t i = 0; i < tw_fixture.graph->inputs.count; i++)
        ck_assert(!tw_fixture.graph->inputs.items[i]->specialized);
}

static void assert_indices_are_broadcast(void)
{
    ck_assert_uint_eq(count_nodes(&tw_op_gather) + count_nodes(&tw_op_scatter), 1);
    for (size_t i = 0; i < tw_fixture.graph->nodes.count; i++) {
        const tw_node *node = tw_fixture.graph->nodes.items[i];
        if (node->op == &tw_op_gather || node->op == &tw_op_scatter)
            ck_assert_ptr_nonnull(tw_producer_if(node->inputs[1], &tw_op_broadcast));
    }
}

/* Ops and their inputs. */
static const char *const row_nodes[][2] = {
    {"GatherND", "x column"},
    {"ScatterND", "x column updates"},
    {"GatherElements", "x expanded"},
    {"ScatterElements", "x expanded updates"},
    {"ReverseSequence", "cube lengths"},
};

START_TEST(whole_rows_have_broadcast_indices_that_stay_data)
{
    tw_fixture_start(18);
    tw_fixture_input("x", TW_SHAPE(5, 3), NULL);
    tw_fixture_input("updates", TW_SHAPE(2, 3), NULL);
    tw_fixture_input("cube", TW_SHAPE(3, 2, 4), NULL);
    add_indices("column", TW_SHAPE(2, 1));
    add_indices("lengths", TW_SHAPE(2));
    tw_fixture_vector("shape", TW_I64, TW_NUMBERS(2, 3));
    tw_fixture_node("Expand", "column shape", "expanded");
    tw_fixture_node(row_nodes[_i][0], row_nodes[_i][1], "y");
    TW_ASSERT_OK(tw_fixture_lower());

    assert_indices_are_broadcast();
    assert_nothing_specialized();
    ck_assert_uint_eq(tw_fixture.graph->checks.count, 1);
}
END_TEST

START_TEST(the_diagonal_of_trilu_stays_data)
{
    tw_fixture_start(14);
    tw_fixture_input("x", TW_SHAPE(2, 2), (double[]){1, 2, 3, 4});
    add_indices("k", TW_SCALAR_SHAPE);
    tw_fixture_node("Trilu", "x k", "y");
    TW_ASSERT_OK(tw_fixture_lower());
    assert_nothing_specialized();
    tw_fixture_expect(0, TW_SHAPE(2, 2), TW_NUMBERS(1, 2, 0, 4));
}
END_TEST

START_TEST(einsum_makes_nothing_larger_than_an_input)
{
    /* In the written order, the first two would make an outer product. */
    tw_fixture_start(17);
    tw_fixture_input("a", TW_SHAPE(4, 4), NULL);
    tw_fixture_input("b", TW_SHAPE(4, 4), NULL);
    tw_fixture_input("c", TW_SHAPE(4, 4), NULL);
    tw_test_set_string(tw_fixture_node("Einsum", "a b c", "y"), "equation", "ij,kl,jk->il");
    TW_ASSERT_OK(tw_fixture_lower());

    ck_assert_uint_eq(count_nodes(&tw_op_matmul), 2);
    for (size_t i = 0; i < tw_fixture.graph->values.count; i++)
        ck_assert_int_le(tw_shape_count(tw_fixture.graph->values.items[i]->shape), 16);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("lowering_indexing");
    TCase *tests = tw_fixture_case(suite, "indexing");
    tcase_add_loop_test(tests, whole_rows_have_broadcast_indices_that_stay_data, 0,
                        TW_COUNT_OF(row_nodes));
    tcase_add_test(tests, the_diagonal_of_trilu_stays_data);
    tcase_add_test(tests, einsum_makes_nothing_larger_than_an_input);
    return suite;
}

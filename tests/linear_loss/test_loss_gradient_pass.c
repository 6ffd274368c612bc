/* Joining a head's losses with their gradient, against the graph in which they stay apart. */
#include "core/graph/verify.h"
#include "core/passes/passes.h"
#include "ops/descriptors.h"
#include "tests/linear_loss/heads.h"

enum {
    ROWS = 40,
    WIDTH = 8,
    CLASSES = 70,
};

static tw_graph *graph;
static tw_test_random generator;

static void start(void)
{
    graph = tw_test_graph();
    generator = (tw_test_random){1};
}

static void finish(void)
{
    tw_graph_destroy(graph);
}

static tw_test_head head_with(int64_t classes)
{
    return tw_test_head_of(graph, &generator, TW_F32, ROWS, WIDTH, classes);
}

/* As in a model, the count comes after the losses. */
static tw_value *mean_loss(const tw_test_head *head)
{
    tw_value *losses = tw_test_head_losses(head);
    tw_value *counted = tw_in_range(head->labels, 0, head->weights->shape.dims[1]);
    return tw_class_loss_mean((tw_class_loss){losses, tw_cast(counted, TW_F32)});
}

static void add_gradients(tw_value *loss, tw_value *const *sources, size_t count)
{
    tw_test_add_gradients(loss, tw_like(loss, 1), sources, count);
}

static size_t count_nodes(const tw_graph *of, const tw_op *op)
{
    size_t count = 0;
    for (size_t id = 0; id < of->nodes.count; id++)
        count += of->nodes.items[id]->op == op;
    return count;
}

static void assert_joins(size_t joined_count, size_t apart_count)
{
    tw_graph *joined;
    TW_ASSERT_OK(tw_graph_take_status(graph));
    TW_ASSERT_OK(tw_join_loss_and_gradient(graph, &joined));
    TW_ASSERT_OK(tw_graph_verify(joined));
    ck_assert_uint_eq(count_nodes(joined, &tw_op_linear_cross_entropy_with_gradient), joined_count);
    ck_assert_uint_eq(count_nodes(joined, &tw_op_linear_cross_entropy), apart_count);
    tw_graph_destroy(joined);
}

/* Gives the joined run. Both compute the logits in the same way, so no bit differs. */
static tw_test_outcome assert_same_when_apart(tw_compile_options options)
{
    tw_test_outcome joined = tw_test_run_heads(graph, options);
    options.disabled_fusions |= TW_FUSE_LOSS_GRADIENT;
    tw_test_outcome apart = tw_test_run_heads(graph, options);
    ck_assert_uint_eq(apart.joined_launches, 0);
    tw_test_assert_results(graph, joined.results, apart.results, 0);
    return joined;
}

START_TEST(a_mean_is_joined)
{
    tw_test_head head = head_with(CLASSES);
    add_gradients(mean_loss(&head), (tw_value *[]){head.x, head.weights, head.bias}, 3);
    assert_joins(1, 0);
    ck_assert_uint_eq(assert_same_when_apart((tw_compile_options){0}).joined_launches, 1);
}
END_TEST

/* The second head is so small that the CPU decomposes it. */
START_TEST(several_heads_are_joined)
{
    tw_test_head first = head_with(CLASSES), second = head_with(2), third = head_with(CLASSES);
    second.x = third.x = first.x;
    tw_value *first_loss = mean_loss(&first);
    tw_graph_add_result(first_loss);
    tw_value *loss = tw_add(first_loss, tw_scale(mean_loss(&second), 0.5));
    loss = tw_add(loss, tw_reduce_all(TW_REDUCE_SUM, tw_test_head_losses(&third)));
    add_gradients(loss, (tw_value *[]){first.x, first.weights, second.weights, third.bias}, 4);
    assert_joins(3, 0);
    ck_assert_uint_eq(assert_same_when_apart((tw_compile_options){0}).joined_launches, 2);
}
END_TEST

START_TEST(a_gradient_that_needs_the_losses_stays_apart)
{
    tw_test_head head = head_with(CLASSES);
    add_gradients(tw_unary(TW_EW_SQRT, mean_loss(&head)), &head.x, 1);
    assert_joins(0, 1);
    assert_same_when_apart((tw_compile_options){0});
}
END_TEST

START_TEST(heads_that_weigh_each_other_stay_apart)
{
    tw_test_head first = head_with(CLASSES), second = head_with(CLASSES);
    tw_value *first_loss = mean_loss(&first);
    add_gradients(tw_multiply(first_loss, mean_loss(&second)), (tw_value *[]){first.x, second.x},
                  2);
    assert_joins(0, 2);
    assert_same_when_apart((tw_compile_options){0});
}
END_TEST

/* The second head is weighted by the first's loss, so both of its nodes are put off. */
START_TEST(a_head_may_wait_for_a_joined_one)
{
    tw_test_head first = head_with(CLASSES), second = head_with(CLASSES);
    tw_value *first_loss = mean_loss(&first);
    second.x = tw_multiply(second.x, tw_stop_gradient(first_loss));
    add_gradients(tw_add(first_loss, mean_loss(&second)), (tw_value *[]){first.x, second.weights},
                  2);
    assert_joins(1, 1);
    assert_same_when_apart((tw_compile_options){0});
}
END_TEST

START_TEST(a_log_sum_that_is_read_keeps_its_node)
{
    tw_test_head head = head_with(CLASSES);
    tw_value *losses = tw_test_head_losses(&head);
    tw_graph_add_result(losses->producer->outputs[1]);
    add_gradients(tw_reduce_all(TW_REDUCE_SUM, losses), &head.x, 1);
    assert_joins(0, 1);
}
END_TEST

START_TEST(a_graph_without_a_gradient_is_left_alone)
{
    tw_test_head head = head_with(CLASSES);
    tw_graph_add_result(mean_loss(&head));
    tw_graph *joined = graph;
    TW_ASSERT_OK(tw_join_loss_and_gradient(graph, &joined));
    ck_assert_ptr_null(joined);
}
END_TEST

START_TEST(recomputation_saves_memory_and_runs_the_head_once)
{
    const int64_t rows = 2000;
    tw_test_head head = tw_test_head_of(graph, &generator, TW_F32, rows, WIDTH, CLASSES);
    tw_value *layer =
        tw_test_random_input(graph, &generator, TW_F32, TW_SHAPE(WIDTH, WIDTH), -1, 1);
    for (int depth = 0; depth < 36; depth++)
        head.x = tw_unary(TW_EW_TANH, tw_matmul(head.x, layer));
    add_gradients(mean_loss(&head), (tw_value *[]){layer, head.weights}, 2);

    tw_test_outcome kept = tw_test_run_heads(graph, (tw_compile_options){0});
    tw_test_outcome rebuilt = tw_test_run_heads(graph, (tw_compile_options){.recompute = true});
    ck_assert_uint_eq(rebuilt.joined_launches, 1);
    ck_assert_uint_eq(rebuilt.forward_launches + rebuilt.gradient_launches, 0);
    ck_assert_uint_lt(rebuilt.arena_bytes, kept.arena_bytes / 2);
    tw_test_assert_results(graph, rebuilt.results, kept.results, 0);
}
END_TEST

START_TEST(mixed_precision_leaves_the_parameters_gradients_in_f32)
{
    tw_dtype low_type = _i ? TW_F16 : TW_BF16;
    tw_test_head head = head_with(CLASSES);
    add_gradients(mean_loss(&head), (tw_value *[]){head.bias, head.x, head.weights}, 3);
    tw_test_outcome outcome = assert_same_when_apart((tw_compile_options){.low_type = low_type});
    tw_test_assert_results(graph, outcome.results, tw_test_run(graph, "reference"),
                           tw_conform_tolerance(low_type));

    tw_graph *joined, *mixed;
    TW_ASSERT_OK(tw_join_loss_and_gradient(graph, &joined));
    TW_ASSERT_OK(tw_mix_precision(joined, low_type, &mixed));
    const tw_node *node = mixed->results.items[1]->producer;
    ck_assert_ptr_eq(node->op, &tw_op_linear_cross_entropy_with_gradient);
    const tw_dtype expected[] = {TW_F32, low_type, TW_F32, TW_F32};
    for (size_t i = 0; i < TW_COUNT_OF(expected); i++)
        ck_assert_int_eq(node->outputs[i]->dtype, expected[i]);
    tw_graph_destroy(mixed);
    tw_graph_destroy(joined);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("loss_gradient_pass");
    TCase *all = tw_test_case(suite, "all");
    tcase_add_checked_fixture(all, start, finish);
    tcase_add_test(all, a_mean_is_joined);
    tcase_add_test(all, several_heads_are_joined);
    tcase_add_test(all, a_gradient_that_needs_the_losses_stays_apart);
    tcase_add_test(all, heads_that_weigh_each_other_stay_apart);
    tcase_add_test(all, a_head_may_wait_for_a_joined_one);
    tcase_add_test(all, a_log_sum_that_is_read_keeps_its_node);
    tcase_add_test(all, a_graph_without_a_gradient_is_left_alone);
    tcase_add_test(all, recomputation_saves_memory_and_runs_the_head_once);
    tcase_add_loop_test(all, mixed_precision_leaves_the_parameters_gradients_in_f32, 0, 2);
    return suite;
}

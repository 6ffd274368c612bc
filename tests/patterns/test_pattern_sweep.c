/* What a sweep does with a graph's effects and sites, whatever the pattern. */
#include "core/graph/verify.h"
#include "tests/patterns/spelling.h"
#include "tests/support/faults.h"

typedef struct head {
    tw_value *logits, *losses;
} head;

static head build_head(tw_graph *graph)
{
    tw_value *x = tw_graph_input(graph, "x", TW_F32, TW_SHAPE(4, 3), NULL);
    tw_value *weights = tw_graph_variable(graph, "weights", TW_F32, TW_SHAPE(3, 5), NULL);
    graph->site.origin = "the layer";
    tw_value *logits = tw_matmul(x, weights);
    graph->site.origin = "the loss";
    tw_value *labels = tw_graph_input(graph, "labels", TW_I64, TW_SHAPE(4), NULL);
    return (head){logits, tw_cross_entropy(logits, labels)};
}

static void recognize(tw_graph *graph, tw_value **kept, size_t kept_count)
{
    tw_recognize_patterns(graph, 0, kept, kept_count);
    TW_ASSERT_OK(tw_graph_take_status(graph));
    TW_ASSERT_OK(tw_graph_verify(graph));
}

START_TEST(effects_and_kept_values_get_the_replacement)
{
    tw_graph *graph = tw_test_graph();
    tw_value *losses = build_head(graph).losses;
    tw_value *variable = tw_graph_variable(graph, "last", TW_F32, losses->shape, NULL);
    tw_graph_assign(variable, losses);
    tw_graph_add_result(losses);
    tw_value *kept[] = {NULL, losses};
    recognize(graph, kept, TW_COUNT_OF(kept));

    ck_assert_ptr_null(kept[0]);
    ck_assert_ptr_eq(kept[1]->producer->op, &tw_op_linear_cross_entropy);
    ck_assert_ptr_eq(graph->results.items[0], kept[1]);
    ck_assert_ptr_eq(variable->assigned, kept[1]);
    ck_assert_str_eq(kept[1]->producer->site.origin, "the layer");
    ck_assert_str_eq(graph->site.origin, "the loss");
    tw_graph_destroy(graph);
}
END_TEST

enum {
    KEPT,
    ASSIGNED,
    CHECKED,
    USE_COUNT,
};

START_TEST(any_live_use_counts)
{
    tw_graph *graph = tw_test_graph();
    head built = build_head(graph);
    tw_value *kept[] = {built.losses, _i == KEPT ? built.logits : NULL};
    if (_i == ASSIGNED)
        tw_graph_assign(tw_graph_variable(graph, "last", TW_F32, built.logits->shape, NULL),
                        built.logits);
    if (_i == CHECKED)
        tw_graph_add_check(tw_cast(tw_reduce_all(TW_REDUCE_MAX, built.logits), TW_I64), "", "");
    recognize(graph, kept, TW_COUNT_OF(kept));
    ck_assert_ptr_eq(kept[0], built.losses);
    tw_graph_destroy(graph);
}
END_TEST

static tw_value *attend_to_itself(tw_value *x, tw_value *visible)
{
    tw_value *scores = tw_scale(tw_matmul(x, tw_swap_axes(x, 1, 2)), 0.5);
    return tw_matmul(tw_softmax(tw_select(visible, scores, tw_like(x, -1e9)), 2), x);
}

static tw_value *rms_normed(tw_value *x)
{
    return tw_divide(x, tw_sqrt(tw_offset(tw_mean(tw_square(x), tw_axis(2)), 0.125)));
}

/* x is [2, 4, 3]. */
static tw_value *spell_other_patterns(tw_value *x, tw_value *labels)
{
    x = rms_normed(tw_subtract(x, tw_mean(x, tw_axis(2))));
    x = tw_multiply(tw_scale(x, 0.5), tw_offset(tw_unary(TW_EW_ERF, tw_scale(x, M_SQRT1_2)), 1));
    x = tw_multiply(x, tw_add(tw_narrow(x, 1, 0, 1), tw_narrow(x, 1, 2, 1)));
    tw_value *ones = tw_full(x->graph, TW_F32, TW_SHAPE(4), 1);
    x = tw_unary(TW_EW_RELU, tw_batch_norm(x, ones, ones, 0.125).y);
    x = tw_reshape(tw_reshape(tw_swap_axes(x, 0, 1), TW_SHAPE(8, 3)), TW_SHAPE(4, 2, 3));
    x = tw_swap_axes(x, 0, 1);
    tw_value *logits = tw_matmul(x, tw_full(x->graph, TW_F32, TW_SHAPE(3, 5), 1));
    return tw_add(x, tw_gather(tw_log_softmax(logits, 2), labels, 2));
}

/* Enough that memory runs out at many different points of a match. Under AddressSanitizer an arena
 * allocates each item apart, so one layer reaches every point. */
#ifdef __SANITIZE_ADDRESS__
#define LAYERS 1
#else
#define LAYERS 40
#endif

static tw_status recognize_layers(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_arena names = {.context = context};
    tw_graph *graph;
    TW_TRY(tw_graph_create(&names, &graph));
    tw_value *x = tw_graph_input(graph, "x", TW_F32, TW_SHAPE(2, 4, 3), NULL);
    tw_value *visible = tw_graph_input(graph, "visible", TW_BOOL, TW_SHAPE(2, 1, 4), NULL);
    tw_value *labels = tw_graph_input(graph, "labels", TW_I64, TW_SHAPE(2, 4, 1), NULL);
    for (int layer = 0; layer < LAYERS; layer++)
        x = rms_normed(attend_to_itself(spell_other_patterns(x, labels), visible));
    tw_recognize_patterns(graph, 0, &x, 1);
    tw_status status = tw_graph_take_status(graph);
    if (!status)
        ck_assert_ptr_eq(x->producer->op, &tw_op_rms_norm);
    tw_graph_destroy(graph);
    tw_arena_release(&names);
    return status;
}

START_TEST(running_out_of_memory_is_reported)
{
    tw_test_sweep_allocations(recognize_layers, NULL);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("pattern sweeps");
    TCase *tests = tw_test_case(suite, "sweeps");
    tcase_add_test(tests, effects_and_kept_values_get_the_replacement);
    tcase_add_loop_test(tests, any_live_use_counts, 0, USE_COUNT);
    tcase_add_test(tests, running_out_of_memory_is_reported);
    return suite;
}

#include "tests/patterns/spelling.h"

#include "core/autodiff/autodiff.h"
#include "core/graph/verify.h"
#include "core/passes/passes.h"
#include "core/patterns/match.h"

static struct {
    tw_graph *graph;
    tw_test_random random;
} current;

tw_value *tw_drawn(tw_dtype dtype, tw_shape shape, double low, double high)
{
    return tw_test_random_input(current.graph, &current.random, dtype, shape, low, high);
}

tw_value *tw_drawn_reals(tw_shape shape)
{
    return tw_drawn(TW_F64, shape, -2, 2);
}

tw_value *tw_listed(tw_dtype dtype, tw_shape shape, const double *elements)
{
    return tw_test_input(current.graph, dtype, shape, elements);
}

tw_value *tw_also_read(tw_value *value)
{
    tw_graph_add_result(value);
    return value;
}

tw_value *tw_spell(tw_spelling spelling, int variant, tw_fusions disabled)
{
    tw_graph *graph = current.graph = tw_test_graph();
    current.random = (tw_test_random){1};
    size_t position = tw_graph_add_result(spelling(variant));
    tw_recognize_patterns(graph, disabled, NULL, 0);
    TW_ASSERT_OK(tw_graph_take_status(graph));
    TW_ASSERT_OK(tw_graph_verify(graph));
    return graph->results.items[position];
}

/* Those of a random weighting of y. */
static void add_gradients(tw_value *y)
{
    tw_graph *graph = y->graph;
    size_t count = graph->inputs.count;
    tw_seed seed = {y, tw_drawn(y->dtype, y->shape, 0.5, 1.5)};
    tw_value **gradients = tw_graph_allocate(graph, count, sizeof(tw_value *));
    ck_assert_ptr_nonnull(gradients);
    tw_differentiate(graph, &seed, 1, graph->inputs.items, count, gradients);
    for (size_t i = 0; i < count; i++)
        tw_graph_add_result(gradients[i] ? gradients[i] : tw_zeros_like(graph->inputs.items[i]));
}

static double tolerance_of(const tw_graph *graph)
{
    tw_dtype dtype = graph->inputs.items[0]->dtype;
    return dtype == TW_F64 ? 1e-12 : dtype == TW_F32 ? 1e-5 : 1e-2;
}

void tw_assert_same_meaning(tw_spelling spelling, int variant)
{
    tw_value *plain = tw_spell(spelling, variant, TW_ALL_FUSIONS);
    add_gradients(plain);
    tw_value *fused = tw_spell(spelling, variant, 0);
    add_gradients(fused);

    const tw_tensor *expected = tw_test_run(plain->graph, "reference");
    const tw_tensor *actual = tw_test_run(fused->graph, "reference");
    for (size_t i = 0; i < plain->graph->results.count; i++)
        tw_test_assert_close(&actual[i], &expected[i], tolerance_of(plain->graph));
    tw_graph_destroy(plain->graph);
    tw_graph_destroy(fused->graph);
}

tw_census tw_take_census(tw_spelling spelling, int variant, tw_fusions disabled, const tw_op *op)
{
    tw_graph *graph = tw_spell(spelling, variant, disabled)->graph;
    tw_graph *live;
    TW_ASSERT_OK(tw_drop_dead_code(graph, &live));
    tw_census census = {0};
    for (size_t id = 0; id < live->nodes.count; id++) {
        const tw_node *node = live->nodes.items[id];
        if (node->op != op)
            continue;
        census.count++;
        census.input_count = node->input_count;
        census.attributes = tw_arena_copy(tw_test_arena(), node->attributes, node->attributes_size);
        for (size_t i = 0; i < node->input_count && i < TW_COUNT_OF(census.sources); i++)
            census.sources[i] = tw_before_broadcasts(node->inputs[i])->shape;
    }
    tw_graph_destroy(live);
    tw_graph_destroy(graph);
    return census;
}

tw_census tw_assert_recognized(tw_spelling spelling, int variant, tw_fusion fusion, const tw_op *op)
{
    tw_census census = tw_take_census(spelling, variant, 0, op);
    ck_assert_uint_eq(census.count, 1);
    ck_assert_uint_eq(tw_take_census(spelling, variant, fusion, op).count, 0);
    tw_assert_same_meaning(spelling, variant);
    return census;
}

void tw_assert_left_alone(tw_spelling spelling, int variant, const tw_op *op)
{
    ck_assert_uint_eq(tw_take_census(spelling, variant, 0, op).count, 0);
    tw_assert_same_meaning(spelling, variant);
}

#include "tests/cpu/sweep.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "core/autodiff/autodiff.h"
#include "tests/cpu/isa_caps.h"

enum {
    FEW_THREADS = 3,
    MANY_THREADS = 13,
};

/* Asserts that the two have NaNs in the same places, and replaces them with zeros. */
static void cancel_nans(tw_tensor *actual, tw_tensor *expected)
{
    tw_dtype dtype = expected->dtype;
    size_t bytes = tw_shape_bytes(expected->shape, dtype);
    void *found = tw_arena_copy(tw_test_arena(), actual->data, bytes);
    void *wanted = tw_arena_copy(tw_test_arena(), expected->data, bytes);

    for (int64_t i = 0; i < tw_shape_count(expected->shape); i++) {
        if (!isnan(tw_load_real(dtype, wanted, i)))
            continue;
        double element = tw_load_real(dtype, found, i);
        if (!isnan(element))
            ck_abort_msg("element %" PRId64 " is %g, expected NaN", i, element);
        tw_store_real(dtype, found, i, 0);
        tw_store_real(dtype, wanted, i, 0);
    }
    actual->data = found;
    expected->data = wanted;
}

/* The provider takes its default number of threads from OpenMP. */
static const tw_tensor *run_on_threads(tw_graph *graph, int threads)
{
    omp_set_num_threads(threads);
    return tw_test_run(graph, "cpu");
}

static const tw_tensor *run_with_threads_refused(tw_graph *graph)
{
    int levels = omp_get_max_active_levels();
    omp_set_max_active_levels(0);
    const tw_tensor *results = run_on_threads(graph, MANY_THREADS);
    omp_set_max_active_levels(levels);
    return results;
}

static void assert_same_bits(const tw_graph *graph, const tw_tensor *actual,
                             const tw_tensor *expected)
{
    for (size_t i = 0; i < graph->results.count; i++) {
        size_t bytes = tw_shape_bytes(expected[i].shape, expected[i].dtype);
        if (bytes > 0 && memcmp(actual[i].data, expected[i].data, bytes) != 0)
            ck_abort_msg("result %zu depends on the number of threads", i);
    }
}

static void assert_reproducible(tw_graph *graph, const tw_tensor *expected)
{
    assert_same_bits(graph, run_on_threads(graph, 1), expected);
    assert_same_bits(graph, run_on_threads(graph, MANY_THREADS), expected);
    assert_same_bits(graph, run_with_threads_refused(graph), expected);
}

/* Smaller graphs never reach the thread pool. */
static bool may_use_threads(const tw_graph *graph)
{
    for (size_t i = 0; i < graph->values.count; i++) {
        if (tw_shape_count(graph->values.items[i]->shape) > 2000)
            return true;
    }
    return false;
}

static void sweep(tw_graph *graph, const char *op, double tolerance, bool allows_nans)
{
    const tw_tensor *reference = tw_test_run(graph, "reference");
    const tw_tensor *results = NULL;
    bool has_elements = false;

    for (size_t cap = 0; cap < TW_COUNT_OF(tw_isa_caps); cap++) {
        setenv("TRAINWRIGHT_CPU_ISA", tw_isa_caps[cap], 1);
        results = run_on_threads(graph, FEW_THREADS);
        for (size_t i = 0; i < graph->results.count; i++) {
            tw_tensor actual = results[i], expected = reference[i];
            if (allows_nans)
                cancel_nans(&actual, &expected);
            tw_test_assert_close(&actual, &expected, tolerance);
            has_elements |= tw_shape_count(expected.shape) > 0;
        }
    }
    ck_assert_uint_gt(graph->results.count, 0);
    ck_assert_msg(!has_elements || tw_test_launch_count(op) > 0, "the CPU never launched %s", op);
    if (may_use_threads(graph))
        assert_reproducible(graph, results);
    tw_graph_destroy(graph);
}

void tw_sweep_assert(tw_graph *graph, const char *op, double tolerance)
{
    sweep(graph, op, tolerance, false);
}

void tw_sweep_assert_value(tw_value *value, const char *op, double tolerance)
{
    tw_graph_add_result(value);
    sweep(value->graph, op, tolerance, false);
}

void tw_sweep_assert_with_nans(tw_graph *graph, const char *op, double tolerance)
{
    sweep(graph, op, tolerance, true);
}

tw_value *tw_sweep_input(tw_graph *graph, tw_test_random *random, tw_dtype dtype, tw_shape shape)
{
    if (tw_dtype_is_float(dtype))
        return tw_conform_input(graph, random, dtype, shape, -1.5, 1.5);
    double low = tw_dtype_is_signed(dtype) ? -100 : 0;
    return tw_conform_input(graph, random, dtype, shape, low, dtype == TW_BOOL ? 1 : 100);
}

void tw_sweep_add_with_gradients(tw_test_random *random, tw_value *y, tw_value *const *sources,
                                 size_t count)
{
    tw_value **gradients = tw_graph_allocate(y->graph, count, sizeof(tw_value *));
    ck_assert_ptr_nonnull(gradients);
    tw_seed seed = {y, tw_sweep_input(y->graph, random, y->dtype, y->shape)};
    tw_graph_add_result(y);
    tw_differentiate(y->graph, &seed, 1, sources, count, gradients);
    for (size_t i = 0; i < count; i++)
        if (sources[i])
            tw_graph_add_result(gradients[i] ? gradients[i] : tw_zeros_like(sources[i]));
}

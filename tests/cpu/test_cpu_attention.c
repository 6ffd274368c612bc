/* The CPU's attention kernels against their decompositions on the reference device. */
#include <float.h>
#include <math.h>

#include "tests/cpu/sweep.h"

/* The reference rounds each of a decomposition's several steps to f32. */
static const double F32_TOLERANCE = 1e-5;

static const tw_dtype types[] = {TW_F32, TW_BF16, TW_F16};

typedef struct sizes {
    int64_t batch, heads, groups, queries, keys, key_size, value_size;
} sizes;

static double tolerance_of(tw_dtype dtype)
{
    return dtype == TW_F32 ? F32_TOLERANCE : tw_conform_tolerance(dtype);
}

static bool one_in(tw_test_random *random, int64_t odds)
{
    return tw_test_integer(random, 1, odds) == 1;
}

static tw_attention_inputs random_inputs(tw_graph *graph, tw_test_random *random, tw_dtype dtype,
                                         sizes n)
{
    tw_attention_inputs inputs = {.key = tw_sweep_input(graph, random, TW_I64, TW_SCALAR_SHAPE)};
    inputs.q =
        tw_sweep_input(graph, random, dtype, TW_SHAPE(n.batch, n.heads, n.queries, n.key_size));
    inputs.k =
        tw_sweep_input(graph, random, dtype, TW_SHAPE(n.batch, n.groups, n.keys, n.key_size));
    inputs.v =
        tw_sweep_input(graph, random, dtype, TW_SHAPE(n.batch, n.groups, n.keys, n.value_size));
    return inputs;
}

/* Makes results of y, log_sum and the gradients. */
static void add_attention(tw_test_random *random, tw_attention_inputs inputs,
                          tw_attention_attributes attributes, bool trains_mask)
{
    tw_value *y = tw_attention(&inputs, attributes);
    TW_ASSERT_OK(tw_graph_take_status(y->graph));
    tw_graph_add_result(y->producer->outputs[1]);
    tw_value *sources[] = {inputs.q, inputs.k, inputs.v, trains_mask ? inputs.mask : NULL};
    tw_sweep_add_with_gradients(random, y, sources, TW_COUNT_OF(sources));
}

static void assert_agreement(tw_graph *graph, tw_dtype dtype)
{
    tw_sweep_assert(graph, TW_OP_ATTENTION, tolerance_of(dtype));
    ck_assert_uint_gt(tw_test_launch_count(TW_OP_ATTENTION_GRADIENT), 0);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_MATMUL), 0);
}

/* ---- Shapes ---- */

static int64_t random_length(tw_test_random *random)
{
    return tw_test_integer(random, 1, one_in(random, 3) ? 90 : 20);
}

static void add_random_attention(tw_graph *graph, tw_test_random *random, tw_dtype dtype)
{
    sizes n = {.batch = tw_test_integer(random, 1, 2)};
    n.groups = tw_test_integer(random, 1, 2);
    n.heads = n.groups * tw_test_integer(random, 1, 2);
    n.queries = random_length(random);
    n.keys = random_length(random);
    n.key_size = tw_test_integer(random, 1, 19);
    n.value_size = tw_test_integer(random, 1, 19);
    tw_attention_inputs inputs = random_inputs(graph, random, dtype, n);
    if (one_in(random, 2))
        inputs.mask =
            tw_sweep_input(graph, random, dtype, TW_SHAPE(n.batch, n.heads, n.queries, n.keys));

    tw_attention_attributes attributes = {.scale = tw_test_real(random, -1, 1)};
    attributes.causal = one_in(random, 2);
    attributes.causal_offset = tw_test_integer(random, -n.queries, n.keys);
    if (one_in(random, 2))
        attributes.dropout = (tw_dropout_attributes){0.3, random->state};
    add_attention(random, inputs, attributes, one_in(random, 2));
}

START_TEST(odd_and_strided_shapes_agree)
{
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (int trial = 0; trial < 16; trial++)
        add_random_attention(graph, &random, types[_i]);
    assert_agreement(graph, types[_i]);
}
END_TEST

/* With few groups and many threads, the gradient takes two passes. */
static const struct {
    tw_dtype dtype;
    sizes n;
    tw_attention_attributes attributes;
} large_cases[] = {
    {TW_F32, {3, 2, 2, 35, 35, 100, 100}, {.scale = 0.1, .causal = true, .dropout = {0.2, 1}}},
    {TW_F32, {1, 2, 1, 131, 203, 9, 7}, {.scale = 0.3, .causal = true, .causal_offset = 72}},
    {TW_F32, {1, 1, 1, 70, 531, 5, 6}, {.scale = 0.5, .dropout = {0.5, UINT64_MAX}}},
    {TW_F32, {1, 3, 3, 150, 141, 8, 3}, {.scale = 1, .causal = true, .causal_offset = -40}},
    {TW_BF16, {1, 2, 2, 66, 130, 70, 67}, {.scale = 0.1, .dropout = {0.1, 2}}},
    {TW_F16, {1, 1, 1, 3, 5, 520, 515}, {.scale = 0.05}},
};

START_TEST(large_shapes_agree)
{
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    add_attention(&random, random_inputs(graph, &random, large_cases[_i].dtype, large_cases[_i].n),
                  large_cases[_i].attributes, false);
    assert_agreement(graph, large_cases[_i].dtype);
}
END_TEST

START_TEST(extreme_offsets_agree)
{
    const int64_t offsets[] = {INT64_MIN, INT64_MAX};
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    for (size_t i = 0; i < TW_COUNT_OF(offsets); i++) {
        tw_attention_attributes attributes = {1, .causal = true, .causal_offset = offsets[i]};
        add_attention(&random, random_inputs(graph, &random, TW_F32, (sizes){1, 2, 1, 3, 5, 2, 2}),
                      attributes, false);
    }
    assert_agreement(graph, TW_F32);
}
END_TEST

START_TEST(empty_operands_and_doubles_are_decomposed)
{
    const sizes empty[] = {{0, 2, 1, 3, 4, 2, 2}, {1, 0, 1, 3, 4, 2, 2}, {1, 2, 1, 0, 4, 2, 2},
                           {1, 2, 1, 3, 0, 2, 2}, {1, 2, 1, 3, 4, 0, 2}, {1, 2, 1, 3, 4, 2, 0}};
    const tw_attention_attributes attributes = {.scale = 1};
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    for (size_t i = 0; i < TW_COUNT_OF(empty); i++)
        add_attention(&random, random_inputs(graph, &random, TW_F32, empty[i]), attributes, false);
    add_attention(&random, random_inputs(graph, &random, TW_F64, (sizes){1, 2, 1, 3, 4, 2, 2}),
                  attributes, false);
    tw_sweep_assert(graph, TW_OP_MATMUL, F32_TOLERANCE);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_ATTENTION), 0);
}
END_TEST

/* ---- Masks that hide keys ---- */

enum {
    LENGTH = 101
};

/* Whether a query sees a key, in one of several masks that make up a tensor. */
typedef bool pattern(int64_t mask, int64_t query, int64_t key);

static bool right_padding(int64_t mask, int64_t query, int64_t key)
{
    (void)query;
    return key < 20 + 27 * mask;
}

/* The first queries see nothing. */
static bool causal_with_left_padding(int64_t mask, int64_t query, int64_t key)
{
    return key <= query && key >= 37 * mask;
}

static bool sliding_window(int64_t mask, int64_t query, int64_t key)
{
    return key <= query && key > query - 3 - 9 * mask;
}

static bool future(int64_t mask, int64_t query, int64_t key)
{
    return key > query + 5 * mask;
}

static tw_value *mask_of(tw_graph *graph, tw_dtype dtype, tw_shape shape, pattern *sees,
                         double hidden)
{
    int64_t count = tw_shape_count(shape), queries = shape.dims[2], keys = shape.dims[3];
    double *elements = tw_graph_allocate(graph, (size_t)count, sizeof *elements);
    ck_assert_ptr_nonnull(elements);
    for (int64_t i = 0; i < count; i++)
        elements[i] = sees(i / keys / queries, i / keys % queries, i % keys) ? 0 : hidden;
    return tw_test_input(graph, dtype, shape, elements);
}

static const struct {
    pattern *sees;
    tw_shape shape;
    bool is_causal;
} masks[] = {
    {right_padding, {4, {2, 1, 1, LENGTH}}, false},
    {causal_with_left_padding, {4, {2, 1, LENGTH, LENGTH}}, false},
    {sliding_window, {4, {1, 2, LENGTH, LENGTH}}, false},
    {right_padding, {4, {2, 2, 1, LENGTH}}, true},
    /* Causality hides every key that the mask favours. */
    {future, {4, {2, 1, LENGTH, LENGTH}}, true},
};

/* Each of these swallows a score whole, or the scores are small integers, so that adding the mask
 * rounds alike on both devices. */
static const struct {
    tw_dtype dtype;
    double value;
} hiders[] = {
    {TW_F32, -INFINITY},    {TW_F32, -FLT_MAX}, {TW_F32, -10000},
    {TW_BF16, -0x1.fep127}, {TW_F16, -65504},
};

static tw_value *rounded(tw_value *x)
{
    return tw_cast(tw_cast(x, TW_I32), x->dtype);
}

START_TEST(hidden_keys_agree)
{
    tw_test_random random = {_i};
    tw_dtype dtype = hiders[_i].dtype;
    tw_graph *graph = tw_test_graph();
    for (size_t i = 0; i < TW_COUNT_OF(masks); i++) {
        tw_attention_inputs inputs =
            random_inputs(graph, &random, dtype, (sizes){2, 2, 1, LENGTH, LENGTH, 3, 2});
        inputs.q = rounded(inputs.q);
        inputs.k = rounded(inputs.k);
        inputs.mask = mask_of(graph, dtype, masks[i].shape, masks[i].sees, hiders[_i].value);
        tw_attention_attributes attributes = {.scale = 0.5, .causal = masks[i].is_causal};
        attributes.dropout.ratio = i % 2 == 0 ? 0.25 : 0;
        add_attention(&random, inputs, attributes, dtype == TW_F32);
    }
    assert_agreement(graph, dtype);
}
END_TEST

/* A column [1, 1, LENGTH, 1] of ordinary numbers, with another from one position on. */
static tw_value *column(tw_graph *graph, double ordinary, int64_t position, double other)
{
    double elements[LENGTH];
    for (int64_t i = 0; i < LENGTH; i++)
        elements[i] = i < position ? ordinary : other;
    return tw_test_input(graph, TW_F32, TW_SHAPE(1, 1, LENGTH, 1), elements);
}

/* The first 20 keys have the value 1 and are not masked. */
static tw_attention_inputs padded_inputs(tw_graph *graph, double hider, double late_key,
                                         double late_value)
{
    return (tw_attention_inputs){
        .q = column(graph, 1, LENGTH, 0),
        .k = column(graph, 1, 64, late_key),
        .v = column(graph, 1, 64, late_value),
        .mask = mask_of(graph, TW_F32, TW_SHAPE(1, 1, 1, LENGTH), right_padding, hider),
    };
}

static void assert_all_outputs(tw_attention_inputs inputs, double expected)
{
    tw_graph *graph = inputs.q->graph;
    tw_graph_add_result(tw_attention(&inputs, (tw_attention_attributes){.scale = 1}));
    double elements[LENGTH];
    for (int64_t i = 0; i < LENGTH; i++)
        elements[i] = expected;
    tw_test_assert_elements(tw_test_run(graph, "cpu"), elements, LENGTH, F32_TOLERANCE);
    tw_graph_destroy(graph);
}

/* A product would turn these values' weights of 0 into NaN. */
START_TEST(hidden_values_are_skipped)
{
    assert_all_outputs(padded_inputs(tw_test_graph(), hiders[_i].value, 1, NAN), 1);
}
END_TEST

START_TEST(large_scores_outweigh_a_finite_mask)
{
    assert_all_outputs(padded_inputs(tw_test_graph(), -10000, 10100, 7), 7);
    assert_all_outputs(padded_inputs(tw_test_graph(), -FLT_MAX, FLT_MAX, 7),
                       (20 * M_E + 7 * (LENGTH - 64)) / (20 * M_E + LENGTH - 64));
}
END_TEST

START_TEST(nans_in_hidden_keys_and_in_masks_spread)
{
    tw_graph *graph = tw_test_graph();
    tw_attention_inputs inputs[] = {padded_inputs(graph, -FLT_MAX, NAN, 1),
                                    padded_inputs(graph, -INFINITY, INFINITY, 1),
                                    padded_inputs(graph, NAN, 1, 1), padded_inputs(graph, 0, 1, 1)};
    inputs[3].q = column(graph, 1, 50, NAN);
    for (size_t i = 0; i < TW_COUNT_OF(inputs); i++)
        tw_graph_add_result(tw_attention(&inputs[i], (tw_attention_attributes){.scale = 1}));
    tw_sweep_assert_with_nans(graph, TW_OP_ATTENTION, F32_TOLERANCE);
}
END_TEST

/* ---- Precision ---- */

/* Values that share a large part cancel in the gradient of the scores, where y's rounding would
 * not. */
START_TEST(gradients_of_halves_survive_a_large_mean_value)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_attention_inputs inputs =
        random_inputs(graph, &random, TW_BF16, (sizes){1, 1, 1, 9, 21, 4, 8});
    inputs.v = tw_test_random_input(graph, &random, TW_BF16, inputs.v->shape, 120, 127);
    add_attention(&random, inputs, (tw_attention_attributes){.scale = 1}, false);
    assert_agreement(graph, TW_BF16);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_attention");
    TCase *all = tw_test_case(suite, "all");
    tcase_add_loop_test(all, odd_and_strided_shapes_agree, 0, TW_COUNT_OF(types));
    tcase_add_loop_test(all, large_shapes_agree, 0, TW_COUNT_OF(large_cases));
    tcase_add_test(all, extreme_offsets_agree);
    tcase_add_test(all, empty_operands_and_doubles_are_decomposed);
    tcase_add_loop_test(all, hidden_keys_agree, 0, TW_COUNT_OF(hiders));
    tcase_add_loop_test(all, hidden_values_are_skipped, 0, TW_COUNT_OF(hiders));
    tcase_add_test(all, large_scores_outweigh_a_finite_mask);
    tcase_add_test(all, nans_in_hidden_keys_and_in_masks_spread);
    tcase_add_test(all, gradients_of_halves_survive_a_large_mean_value);
    return suite;
}

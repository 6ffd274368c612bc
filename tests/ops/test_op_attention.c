/* Attention and its gradient, through their decompositions. */
#include "core/autodiff/autodiff.h"
#include "tests/ops/fixture.h"

enum {
    BATCH = 2,
    HEADS = 4,
    QUERIES = 3,
    KEYS = 4,
    SIZE = 2,
    VALUE_SIZE = 3,
};

static const struct variant {
    int64_t groups;
    tw_shape mask; /* of rank 0 for none */
    tw_attention_attributes attributes;
} variants[] = {
    {HEADS, {0}, {.scale = 0.7}},
    {2, {3, {HEADS, QUERIES, KEYS}}, {.scale = -1.5}},
    {1, {4, {BATCH, 1, 1, KEYS}}, {.scale = 1, .causal = true, .causal_offset = 1}},
    {2, {0}, {.scale = 2, .causal = true, .dropout = {0.3, 5}}},
};

static tw_attention_inputs given_inputs(tw_dtype dtype, const struct variant *variant)
{
    int64_t groups = variant->groups;
    tw_attention_inputs inputs = {.key = tw_given(TW_I64, TW_SCALAR_SHAPE, TW_NUMBERS(42))};
    inputs.q = tw_given_random(dtype, TW_SHAPE(BATCH, HEADS, QUERIES, SIZE), -1, 1);
    inputs.k = tw_given_random(dtype, TW_SHAPE(BATCH, groups, KEYS, SIZE), -1, 1);
    inputs.v = tw_given_random(dtype, TW_SHAPE(BATCH, groups, KEYS, VALUE_SIZE), -1, 1);
    if (variant->mask.rank > 0)
        inputs.mask = tw_given_random(dtype, variant->mask, -1, 1);
    return inputs;
}

static tw_value *repeat_heads(tw_value *x)
{
    const int64_t *dims = x->shape.dims;
    tw_shape repeated = TW_SHAPE(BATCH, dims[1], HEADS / dims[1], KEYS, dims[3]);
    return tw_reshape(tw_broadcast(tw_unsqueeze(x, 2), repeated),
                      TW_SHAPE(BATCH, HEADS, KEYS, dims[3]));
}

/* As an exporter would write it. */
static tw_value *spelled_out(const tw_attention_inputs *inputs, tw_attention_attributes attributes)
{
    tw_value *product = tw_matmul(inputs->q, tw_swap_axes(repeat_heads(inputs->k), 2, 3));
    tw_value *scores = tw_scale(product, attributes.scale);
    if (inputs->mask)
        scores = tw_add(scores, inputs->mask);
    if (attributes.causal) {
        double triangle[QUERIES][KEYS];
        for (int i = 0; i < QUERIES; i++)
            for (int j = 0; j < KEYS; j++)
                triangle[i][j] = j > i + attributes.causal_offset ? -INFINITY : 0;
        scores = tw_add(
            scores, tw_graph_constant(scores->graph, TW_F64, TW_SHAPE(QUERIES, KEYS), triangle));
    }
    tw_value *weights = tw_dropout(tw_softmax(scores, 3), inputs->key, attributes.dropout.stream,
                                   attributes.dropout.ratio);
    return tw_matmul(weights, repeat_heads(inputs->v));
}

START_TEST(equals_the_spelled_out_form)
{
    tw_attention_inputs inputs = given_inputs(TW_F64, &variants[_i]);
    tw_test_assert_close(tw_computed(tw_attention(&inputs, variants[_i].attributes)),
                         tw_computed(spelled_out(&inputs, variants[_i].attributes)), 1e-14);
}
END_TEST

START_TEST(has_gradients)
{
    tw_attention_inputs inputs = given_inputs(TW_F64, &variants[_i]);
    tw_test_assert_gradients(tw_attention(&inputs, variants[_i].attributes));
}
END_TEST

START_TEST(gradient_shares_the_forward_probabilities)
{
    tw_attention_inputs inputs = given_inputs(TW_F32, &variants[_i]);
    tw_value *y = tw_attention(&inputs, variants[_i].attributes);
    tw_graph_add_result(y);
    tw_value *sources[] = {inputs.q, inputs.k, inputs.v};
    tw_value *gradients[TW_COUNT_OF(sources)];
    tw_differentiate(y->graph, &(tw_seed){y, y}, 1, sources, TW_COUNT_OF(sources), gradients);
    for (size_t i = 0; i < TW_COUNT_OF(gradients); i++)
        tw_graph_add_result(gradients[i]);

    const tw_tensor *expected = tw_test_run(y->graph, "reference");
    /* Softmax reduces twice, and its gradient once. */
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_REDUCE), 3);
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_MATMUL), 6);

    const tw_tensor *found = tw_test_run(y->graph, "cpu");
    for (size_t i = 0; i < y->graph->results.count; i++)
        tw_test_assert_close(&found[i], &expected[i], 1e-5);
}
END_TEST

START_TEST(halves_are_rounded_once)
{
    tw_attention_inputs narrow = given_inputs(TW_BF16, &variants[1]);
    tw_attention_inputs wide = {tw_widen(narrow.q), tw_widen(narrow.k), tw_widen(narrow.v),
                                .mask = tw_widen(narrow.mask)};
    tw_value *expected = tw_cast(tw_attention(&wide, variants[1].attributes), TW_BF16);
    tw_test_assert_close(tw_computed(tw_attention(&narrow, variants[1].attributes)),
                         tw_computed(expected), 0);
}
END_TEST

static tw_value *given_column(tw_numbers elements)
{
    return tw_given(TW_F64, TW_SHAPE(1, 1, 2, 1), elements);
}

/* The first query sees no key: because of the mask, of causality, or of the two together. */
START_TEST(a_row_that_is_masked_entirely_gives_zeros)
{
    const tw_numbers masks[] = {TW_NUMBERS(-INFINITY, -INFINITY, 0, -INFINITY), TW_NO_NUMBERS,
                                TW_NUMBERS(-INFINITY, 0, 0, -INFINITY)};
    tw_attention_attributes attributes = {.scale = 1, .causal = _i > 0};
    attributes.causal_offset = _i == 1 ? -1 : 0;
    tw_attention_inputs inputs = {
        .q = given_column(TW_NUMBERS(1, 2)),
        .k = given_column(TW_NUMBERS(3, 4)),
        .v = given_column(TW_NUMBERS(5, 6)),
        .mask = masks[_i].count > 0 ? tw_given(TW_F64, TW_SHAPE(2, 2), masks[_i]) : NULL,
    };
    tw_value *y = tw_attention(&inputs, attributes);
    tw_assert_tensor(y, y->shape, TW_NUMBERS(0, 5));
    tw_assert_tensor(y->producer->outputs[1], TW_SHAPE(1, 1, 2, 2), TW_NUMBERS(0, 0, 6, 0));
    tw_test_assert_gradients(y);
}
END_TEST

START_TEST(log_sum_survives_a_mask_of_the_lowest_float)
{
    tw_value *zeros = given_column(TW_NUMBERS(0, 0));
    tw_value *mask = tw_given(TW_F64, TW_SHAPE(2, 2), TW_NUMBERS(-1e300, -1e300, log(3), 0));
    tw_attention_inputs inputs = {zeros, zeros, given_column(TW_NUMBERS(4, 8)), .mask = mask};
    tw_value *y = tw_attention(&inputs, (tw_attention_attributes){.scale = 1});
    tw_assert_tensor(y, y->shape, TW_NUMBERS(6, 5));
    tw_assert_tensor(y->producer->outputs[1], TW_SHAPE(1, 1, 2, 2),
                     TW_NUMBERS(-1e300, M_LN2, log(3), log(4.0 / 3)));
    tw_assert_tensor(tw_gradient_of_sum(y, inputs.v), y->shape, TW_NUMBERS(1.25, 0.75));
}
END_TEST

START_TEST(no_keys_give_zeros)
{
    tw_value *q = given_column(TW_NUMBERS(1, 2));
    tw_value *none = tw_given(TW_F64, TW_SHAPE(1, 1, 0, 1), TW_NO_NUMBERS);
    tw_attention_inputs inputs = {.q = q, .k = none, .v = none};
    tw_value *y = tw_attention(&inputs, (tw_attention_attributes){.scale = 1});
    tw_assert_tensor(y, q->shape, TW_NUMBERS(0, 0));
    tw_assert_tensor(tw_gradient_of_sum(y, q), q->shape, TW_NUMBERS(0, 0));
}
END_TEST

static void assert_rejected(tw_value *q, tw_value *k, tw_value *v, tw_value *mask, const char *text)
{
    tw_attention_inputs inputs = {q, k, v, .mask = mask};
    tw_assert_rejected(tw_attention(&inputs, (tw_attention_attributes){.scale = 1}), text);
}

START_TEST(bad_arguments_are_rejected)
{
    tw_attention_inputs inputs = given_inputs(TW_F64, &variants[0]);
    tw_value *q = inputs.q;
    tw_value *k = inputs.k;
    tw_value *v = inputs.v;
    assert_rejected(tw_unsqueeze(q, 0), k, v, NULL, "expected [batch, heads, length, size]");
    assert_rejected(tw_cast(q, TW_I32), k, v, NULL, "expected a float type");
    assert_rejected(q, tw_narrow(k, 1, 0, 3), v, NULL, "3 heads; expected a divisor of 4");
    assert_rejected(q, tw_narrow(k, 1, 0, 0), v, NULL, "0 heads");
    assert_rejected(q, v, v, NULL, "the keys; expected f64 [2, 4, 4, 2]");
    assert_rejected(q, k, tw_narrow(v, 2, 0, 1), NULL, "the values; expected f64 [2, 4, 4, 3]");
    assert_rejected(q, k, v, q, "does not broadcast to [2, 4, 3, 4]");
    tw_assert_rejected(tw_attention(&inputs, (tw_attention_attributes){.dropout.ratio = 1}),
                       "the ratio is 1");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("op_attention");
    TCase *all = tw_graph_case(suite, "all");
    tcase_add_loop_test(all, equals_the_spelled_out_form, 0, TW_COUNT_OF(variants));
    tcase_add_loop_test(all, has_gradients, 0, TW_COUNT_OF(variants));
    tcase_add_loop_test(all, gradient_shares_the_forward_probabilities, 0, TW_COUNT_OF(variants));
    tcase_add_test(all, halves_are_rounded_once);
    tcase_add_loop_test(all, a_row_that_is_masked_entirely_gives_zeros, 0, 3);
    tcase_add_test(all, log_sum_survives_a_mask_of_the_lowest_float);
    tcase_add_test(all, no_keys_give_zeros);
    tcase_add_test(all, bad_arguments_are_rejected);
    return suite;
}

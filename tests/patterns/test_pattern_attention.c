#include <float.h>

#include "tests/patterns/spelling.h"

enum {
    BATCH = 2,
    HEADS = 4,
    QUERIES = 3,
    KEYS = 5,
    SIZE = 6,
    STACK = BATCH * HEADS,
};

/* The inputs of the composite. */
enum {
    K_INPUT = 1,
    MASK_INPUT = 4,
};

/* A variant is a set of these. */
enum {
    SCALED_QUERIES = 1 << 0,
    SCALED_KEYS = 1 << 1,
    DIVIDED_SCORES = 1 << 2,
    SCALED_AFTER_MASKS = 1 << 3,

    PADDING = 1 << 4,       /* the lowest float, on all keys of the second example */
    POSITION_BIAS = 1 << 5, /* learned, and subtracted */
    TRIANGLE = 1 << 6,
    FILLED_TRIANGLE = 1 << 7,
    FILLED_PADDING = 1 << 8, /* a finite fill, likewise */
    INFINITE_PADDING = 1 << 9,

    GUARDED = 1 << 10,
    DROPOUT = 1 << 11,
    STACKED = 1 << 12, /* the products have three axes */
    STACKED_MASK = 1 << 13,
    GROUPED = 1 << 14,
    KEYS_TURNED_AS_STACK = 1 << 15,
    SOFTMAX_IN_F32 = 1 << 16,
    DENTED = 1 << 17, /* the triangle is not quite one */

    PROBABILITIES_ARE_READ = 1 << 18,
    SCORES_ARE_READ = 1 << 19,
    OTHER_AXIS = 1 << 20,
    LOG_SOFTMAX = 1 << 21,
    MILD_FILL = 1 << 22,
    GUARDED_WITH_ONE = 1 << 23,
    CAPPED = 1 << 24,
};

static const int spellings[] = {
    0,
    SCALED_QUERIES,
    SCALED_KEYS,
    SCALED_QUERIES | SCALED_KEYS | GUARDED | PADDING,
    DIVIDED_SCORES | PADDING | DROPOUT,
    SCALED_AFTER_MASKS | POSITION_BIAS,
    SCALED_AFTER_MASKS | FILLED_TRIANGLE | FILLED_PADDING,
    POSITION_BIAS | TRIANGLE | PADDING | GUARDED | DROPOUT,
    POSITION_BIAS | FILLED_TRIANGLE,
    DIVIDED_SCORES | FILLED_PADDING | DROPOUT,
    STACKED | SCALED_QUERIES | TRIANGLE | DROPOUT,
    STACKED | PADDING | POSITION_BIAS | DROPOUT,
    STACKED | STACKED_MASK | PADDING,
    STACKED | STACKED_MASK | FILLED_TRIANGLE | POSITION_BIAS,
    GROUPED | KEYS_TURNED_AS_STACK | SCALED_KEYS | PADDING | DROPOUT,
    SOFTMAX_IN_F32 | DIVIDED_SCORES | TRIANGLE,
};

static const int misses[] = {
    PROBABILITIES_ARE_READ,
    PROBABILITIES_ARE_READ | GUARDED,
    SCORES_ARE_READ,
    OTHER_AXIS,
    LOG_SOFTMAX,
    FILLED_PADDING | MILD_FILL,
    FILLED_PADDING | POSITION_BIAS,
    GUARDED | GUARDED_WITH_ONE,
    CAPPED,
};

static tw_dtype dtype_of(int variant)
{
    if (variant & INFINITE_PADDING)
        return TW_F32;
    return variant & SOFTMAX_IN_F32 ? TW_F16 : TW_F64;
}

static tw_value *as_stack(tw_value *x)
{
    return tw_reshape(x, TW_SHAPE(STACK, x->shape.dims[2], x->shape.dims[3]));
}

static tw_value *from_stack(tw_value *x)
{
    return tw_reshape(x, TW_SHAPE(BATCH, HEADS, x->shape.dims[1], x->shape.dims[2]));
}

static tw_value *heads_of(int64_t count, int64_t length, int variant)
{
    tw_value *x = tw_drawn(dtype_of(variant), TW_SHAPE(BATCH, length, count, SIZE), -1, 1);
    return tw_swap_axes(x, 1, 2);
}

static tw_value *keys_or_values(int variant)
{
    if (!(variant & GROUPED))
        return heads_of(HEADS, KEYS, variant);
    tw_value *groups = tw_unsqueeze(heads_of(2, KEYS, variant), 2);
    return tw_reshape(tw_broadcast(groups, TW_SHAPE(BATCH, 2, HEADS / 2, KEYS, SIZE)),
                      TW_SHAPE(BATCH, HEADS, KEYS, SIZE));
}

static tw_value *scores_of(int variant)
{
    tw_value *q = heads_of(HEADS, QUERIES, variant);
    tw_value *k = keys_or_values(variant);
    k = variant & KEYS_TURNED_AS_STACK ? from_stack(tw_swap_axes(as_stack(k), 1, 2))
                                       : tw_swap_axes(k, 2, 3);
    if (variant & STACKED) {
        q = as_stack(q);
        k = as_stack(k);
    }
    tw_value *scores = tw_matmul(tw_scale(q, variant & SCALED_QUERIES ? 0.6 : 1),
                                 tw_scale(k, variant & SCALED_KEYS ? 0.7 : 1));
    if (variant & DIVIDED_SCORES)
        scores = tw_divide(scores, tw_like(scores, 3));
    if (variant & CAPPED)
        scores = tw_unary(TW_EW_TANH, scores);
    return variant & SCORES_ARE_READ ? tw_also_read(scores) : scores;
}

/* A constant, in which the last query sees every key. */
static tw_value *is_past(tw_graph *graph, int variant)
{
    bool elements[QUERIES][KEYS];
    for (int query = 0; query < QUERIES; query++)
        for (int key = 0; key < KEYS; key++)
            elements[query][key] = key - query <= KEYS - QUERIES;
    elements[1][1] = !(variant & DENTED);
    return tw_graph_constant(graph, TW_BOOL, TW_SHAPE(QUERIES, KEYS), elements);
}

static tw_value *is_padding(void)
{
    return tw_listed(TW_BOOL, TW_SHAPE(BATCH, 1, 1, KEYS),
                     (double[]){0, 0, 1, 0, 1, 1, 1, 1, 1, 1});
}

static tw_value *add_term(tw_value *scores, tw_value *term, int variant)
{
    if (variant & STACKED_MASK)
        return tw_add(as_stack(tw_broadcast(term, TW_SHAPE(BATCH, HEADS, 1, KEYS))), scores);
    return tw_add(scores, term);
}

static tw_value *masked(tw_value *scores, int variant)
{
    tw_graph *graph = scores->graph;
    tw_value *zero = tw_like(scores, 0);
    tw_value *hidden = tw_like(scores, -INFINITY);
    if (variant & TRIANGLE)
        scores = tw_add(tw_select(is_past(graph, variant), zero, hidden), scores);
    if (variant & FILLED_TRIANGLE)
        scores = tw_select(is_past(graph, variant), scores, hidden);
    if (variant & (PADDING | INFINITE_PADDING)) {
        tw_value *lowest = variant & PADDING ? tw_like(scores, -FLT_MAX) : hidden;
        scores = add_term(scores, tw_select(is_padding(), lowest, zero), variant);
    }
    if (variant & POSITION_BIAS) {
        if (scores->shape.rank == 3)
            scores = from_stack(scores);
        scores = tw_subtract(scores, tw_drawn_reals(TW_SHAPE(HEADS, QUERIES, KEYS)));
    }
    if (variant & FILLED_PADDING)
        scores = tw_select(is_padding(), tw_like(scores, variant & MILD_FILL ? -5 : -1e9), scores);
    return variant & SCALED_AFTER_MASKS ? tw_scale(scores, 0.5) : scores;
}

static tw_value *probabilities_of(tw_value *scores, int variant)
{
    int axis = scores->shape.rank - (variant & OTHER_AXIS ? 2 : 1);
    tw_value *wide = variant & SOFTMAX_IN_F32 ? tw_widen(scores) : scores;
    tw_value *p = variant & LOG_SOFTMAX ? tw_log_softmax(wide, axis) : tw_softmax(wide, axis);
    if (variant & PROBABILITIES_ARE_READ)
        tw_also_read(p);
    if (variant & GUARDED)
        p = tw_select(tw_not(tw_equal(p, p)), tw_like(p, variant & GUARDED_WITH_ONE ? 1 : 0), p);
    p = tw_cast(p, scores->dtype);
    if (variant & STACKED && p->shape.rank == 4)
        p = as_stack(p);
    if (variant & DROPOUT)
        p = tw_dropout(p, tw_drawn(TW_I64, TW_SCALAR_SHAPE, 1, 1000), 7, 0.3);
    return p;
}

static tw_value *attention(int variant)
{
    tw_value *scores = scores_of(variant);
    if (variant & STACKED && variant & PADDING && !(variant & STACKED_MASK))
        scores = from_stack(scores);
    tw_value *p = probabilities_of(masked(scores, variant), variant);
    tw_value *v = keys_or_values(variant);
    return tw_matmul(p, variant & STACKED ? as_stack(v) : v);
}

static tw_census recognized(int variant)
{
    return tw_assert_recognized(attention, variant, TW_FUSE_ATTENTION, &tw_op_attention);
}

START_TEST(every_spelling_is_recognized)
{
    recognized(spellings[_i]);
    ck_assert_uint_eq(tw_take_census(attention, spellings[_i], 0, &tw_op_matmul).count, 0);
}
END_TEST

START_TEST(a_near_miss_is_left_alone)
{
    tw_assert_left_alone(attention, misses[_i], &tw_op_attention);
}
END_TEST

START_TEST(scales_become_an_attribute)
{
    int variant = SCALED_QUERIES | SCALED_KEYS | DIVIDED_SCORES;
    const tw_attention_attributes *attributes = recognized(variant).attributes;
    ck_assert_double_eq_tol(attributes->scale, 0.6 * 0.7 / 3, 1e-15);
    ck_assert_uint_eq(tw_take_census(attention, variant, 0, &tw_op_elementwise).count, 0);
}
END_TEST

START_TEST(a_mask_is_not_repeated_for_heads_or_queries)
{
    tw_census found = recognized(_i ? STACKED | PADDING : PADDING);
    ck_assert(tw_shape_equal(found.sources[MASK_INPUT], TW_SHAPE(BATCH, 1, 1, KEYS)));
}
END_TEST

START_TEST(a_constant_triangle_is_causal)
{
    int triangle = _i ? FILLED_TRIANGLE : TRIANGLE;
    tw_census found = recognized(triangle);
    const tw_attention_attributes *attributes = found.attributes;
    ck_assert_int_eq(attributes->causal, 1);
    ck_assert_int_eq(attributes->causal_offset, KEYS - QUERIES);
    ck_assert_uint_eq(found.input_count, MASK_INPUT);

    attributes = recognized(triangle | DENTED).attributes;
    ck_assert_int_eq(attributes->causal, 0);
}
END_TEST

START_TEST(grouped_heads_are_not_repeated)
{
    tw_census found = recognized(_i ? GROUPED | KEYS_TURNED_AS_STACK : GROUPED);
    ck_assert(tw_shape_equal(found.sources[K_INPUT], TW_SHAPE(BATCH, 2, KEYS, SIZE)));
}
END_TEST

START_TEST(a_hidden_row_is_nan_unless_it_is_guarded)
{
    bool is_guarded = _i % 2;
    int variant = INFINITE_PADDING | (is_guarded ? GUARDED : 0);
    ck_assert_uint_eq(tw_take_census(attention, variant, 0, &tw_op_attention).count, 1);
    tw_graph *graph = tw_spell(attention, variant, 0)->graph;
    const tw_tensor *y = tw_test_run(graph, _i / 2 ? "cpu" : "reference");

    int64_t per_example = tw_shape_count(y->shape) / BATCH;
    for (int64_t i = 0; i < per_example; i++) {
        double hidden = tw_load_real(y->dtype, y->data, per_example + i);
        ck_assert(isfinite(tw_load_real(y->dtype, y->data, i)));
        ck_assert(is_guarded ? hidden == 0 : isnan(hidden));
    }
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("attention pattern");
    TCase *tests = tw_test_case(suite, "attention");
    tcase_add_loop_test(tests, every_spelling_is_recognized, 0, TW_COUNT_OF(spellings));
    tcase_add_loop_test(tests, a_near_miss_is_left_alone, 0, TW_COUNT_OF(misses));
    tcase_add_test(tests, scales_become_an_attribute);
    tcase_add_loop_test(tests, a_mask_is_not_repeated_for_heads_or_queries, 0, 2);
    tcase_add_loop_test(tests, a_constant_triangle_is_causal, 0, 2);
    tcase_add_loop_test(tests, grouped_heads_are_not_repeated, 0, 2);
    tcase_add_loop_test(tests, a_hidden_row_is_nan_unless_it_is_guarded, 0, 4);
    return suite;
}

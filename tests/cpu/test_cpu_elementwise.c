/* Elementwise programs on the CPU: every opcode and cast, and how programs meet strides. */
#include <math.h>

#include "ops/registry.h"
#include "tests/cpu/sweep.h"

/* Ties and ends of the 16-bit floats' ranges, the integers' ends, and the functions' edges. */
static const double hard_reals[] = {
    0,
    -0.0,
    0.5,
    -0.5,
    1,
    -1,
    1.5,
    2.5,
    -2.5,
    3,
    0.1,
    -0.7,
    20,
    -20,
    89,
    -104,
    127.9,
    -128.9,
    255.5,
    65504,
    65519,
    65520,
    0x1p-14,
    0x1p-24,
    0x1p-25,
    0x1.8p-24,
    0x1p-140,
    0x1p31,
    -0x1p31,
    0x1p63,
    0x1p64,
    0x1.002p0,
    0x1.006p0,
    0x1.01p0,
    0x1.03p0,
    1e30,
    -1e30,
    3e38,
    NAN,
    INFINITY,
    -INFINITY,
    0x1.0020000001p0,
    0x1.0100000001p0,
};

/* Cast to a type, these become its ends, and shift counts around its width. */
static const double hard_integers[] = {0,  1,  -1, 2,  -2, 3,  7,   -7,   8,    15,
                                       16, 31, 32, 63, 64, 65, 1e9, 1e30, -1e30};

static tw_value *hard_input(tw_graph *graph, tw_dtype dtype)
{
    if (tw_dtype_is_float(dtype))
        return tw_test_input(graph, dtype, TW_SHAPE(TW_COUNT_OF(hard_reals)), hard_reals);
    return tw_test_input(graph, dtype, TW_SHAPE(TW_COUNT_OF(hard_integers)), hard_integers);
}

static bool applies(tw_opcode opcode, tw_dtype dtype)
{
    if (opcode >= TW_EW_EQUAL)
        return true;
    if (opcode == TW_EW_NOT || (opcode >= TW_EW_AND && opcode <= TW_EW_XOR))
        return !tw_dtype_is_float(dtype);
    if (opcode == TW_EW_SHIFT_LEFT || opcode == TW_EW_SHIFT_RIGHT)
        return tw_dtype_is_integer(dtype);
    if (opcode >= TW_EW_FLOOR && opcode < TW_EW_ADD)
        return tw_dtype_is_float(dtype);
    return dtype != TW_BOOL;
}

static tw_value *build(tw_opcode opcode, tw_value *a, tw_value *b)
{
    if (opcode == TW_EW_SELECT)
        return tw_select(tw_less(a, b), a, b);
    return tw_opcode_arity(opcode) == 1 ? tw_unary(opcode, a) : tw_binary(opcode, a, b);
}

START_TEST(opcodes_agree_on_every_pair_of_hard_values)
{
    tw_dtype dtype = tw_conform_types[_i];
    for (tw_opcode opcode = TW_EW_NOT; opcode <= TW_EW_SELECT; opcode++) {
        if (!applies(opcode, dtype))
            continue;
        tw_graph *graph = tw_test_graph();
        tw_value *x = hard_input(graph, dtype);
        tw_graph_add_result(build(opcode, x, tw_unsqueeze(x, 1)));
        tw_sweep_assert_with_nans(graph, TW_OP_ELEMENTWISE, tw_conform_tolerance(dtype));
    }
}
END_TEST

START_TEST(opcodes_agree_on_random_operands)
{
    tw_dtype dtype = tw_conform_types[_i];
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    for (tw_opcode opcode = TW_EW_NOT; opcode <= TW_EW_SELECT; opcode++) {
        if (!applies(opcode, dtype))
            continue;
        tw_shape shape = tw_conform_shape(&random, 0, 3);
        tw_value *a = tw_sweep_input(graph, &random, dtype, shape);
        tw_value *b = tw_sweep_input(graph, &random, dtype, shape);
        tw_graph_add_result(build(opcode, a, b));
    }
    tw_sweep_assert_with_nans(graph, TW_OP_ELEMENTWISE, tw_conform_tolerance(dtype));
}
END_TEST

START_TEST(casts_are_exact)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = hard_input(graph, tw_conform_types[_i]);
    tw_graph_add_result(tw_equal(x, x));
    for (int i = 0; i < TW_CONFORM_TYPES; i++)
        tw_graph_add_result(tw_cast(x, tw_conform_types[i]));
    tw_sweep_assert_with_nans(graph, TW_OP_ELEMENTWISE, 0);
}
END_TEST

START_TEST(bitcasts_are_exact)
{
    tw_test_random random = {_i};
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_sweep_input(graph, &random, tw_conform_types[_i], TW_SHAPE(7, 9));
    for (int i = 0; i < TW_CONFORM_NUMBER_TYPES; i++) {
        if (tw_dtype_size(tw_conform_types[i]) == tw_dtype_size(x->dtype))
            tw_graph_add_result(tw_bitcast(x, tw_conform_types[i]));
    }
    tw_sweep_assert_with_nans(graph, TW_OP_ELEMENTWISE, 0);
}
END_TEST

START_TEST(every_16_bit_float_survives_f32)
{
    tw_dtype dtype = _i ? TW_BF16 : TW_F16;
    static uint16_t patterns[UINT16_MAX + 1];
    for (size_t i = 0; i < TW_COUNT_OF(patterns); i++)
        patterns[i] = (uint16_t)i;

    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_graph_input(graph, "x", dtype, TW_SHAPE(TW_COUNT_OF(patterns)), patterns);
    tw_value *wide = tw_cast(x, TW_F32);
    tw_graph_add_result(wide);
    tw_graph_add_result(tw_cast(tw_negate(wide), dtype));
    tw_sweep_assert_with_nans(graph, TW_OP_ELEMENTWISE, 0);
}
END_TEST

START_TEST(narrow_integers_wrap_within_a_program)
{
    tw_dtype dtype = tw_conform_types[_i];
    tw_graph *graph = tw_test_graph();
    tw_value *x = hard_input(graph, dtype);
    tw_value *product = tw_multiply(x, tw_unsqueeze(x, 1));
    tw_value *sum = tw_add(product, tw_integer(graph, dtype, 100));
    tw_graph_add_result(tw_less(sum, product));
    tw_graph_add_result(tw_binary(TW_EW_SHIFT_RIGHT, sum, tw_integer(graph, dtype, 3)));
    tw_sweep_assert_value(tw_divide(sum, tw_integer(graph, dtype, 7)), TW_OP_ELEMENTWISE, 0);
}
END_TEST

/* Has constants, work on a scalar alone, masks, casts and several outputs. */
static void assert_long_program(tw_test_random *random, tw_shape shape)
{
    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_sweep_input(graph, random, TW_F32, shape);
    tw_value *bias = tw_sweep_input(graph, random, TW_F32, TW_SHAPE(shape.dims[shape.rank - 1]));
    tw_value *scalar = tw_sweep_input(graph, random, TW_F32, TW_SCALAR_SHAPE);
    tw_value *keep = tw_sweep_input(graph, random, TW_BOOL, shape);

    tw_value *shifted = tw_add(x, bias);
    tw_value *gate = tw_offset(tw_unary(TW_EW_ERF, tw_scale(shifted, M_SQRT1_2)), 1);
    tw_value *gelu = tw_multiply(tw_scale(shifted, 0.5), gate);
    tw_value *positive = tw_and(keep, tw_less(tw_like(x, 0), x));
    tw_graph_add_result(positive);
    tw_graph_add_result(tw_multiply(tw_cast(positive, TW_F32), gelu));
    tw_graph_add_result(tw_select(keep, gelu, tw_exp(tw_broadcast(scalar, shape))));
    tw_sweep_assert(graph, TW_OP_ELEMENTWISE, tw_conform_tolerance(TW_F32));
}

START_TEST(programs_take_any_strides)
{
    tw_test_random random = {_i};
    for (int trial = 0; trial < 20; trial++)
        assert_long_program(&random, tw_conform_shape(&random, 1, 5));
}
END_TEST

START_TEST(programs_span_tiles_and_threads)
{
    const tw_shape shapes[] = {TW_SHAPE(20011), TW_SHAPE(23, 777), TW_SHAPE(41, 131, 3)};
    tw_test_random random = {_i};
    assert_long_program(&random, shapes[_i]);
}
END_TEST

/* x is computed by another kernel, so that an output may replace it. The first output is ready
 * while x is still needed, and the second is read again after it has been written. */
START_TEST(outputs_wait_for_the_inputs_that_they_replace)
{
    tw_test_random random = {1};
    tw_graph *graph = tw_test_graph();
    tw_value *x =
        tw_softmax(tw_test_random_input(graph, &random, TW_F32, TW_SHAPE(401, 3), -1, 1), 1);
    tw_value *first = tw_offset(x, 1);
    tw_value *second = tw_multiply(first, x);
    tw_value *outputs[] = {first, second, tw_add(second, x)};
    for (size_t i = 0; i < TW_COUNT_OF(outputs); i++)
        tw_graph_add_result(tw_sum(outputs[i], tw_axis(1)));
    tw_sweep_assert(graph, TW_OP_ELEMENTWISE, tw_conform_tolerance(TW_F32));
    ck_assert_uint_eq(tw_test_launch_count(TW_OP_ELEMENTWISE), 1);
}
END_TEST

START_TEST(tails_have_the_bits_of_whole_vectors)
{
    enum {
        COUNT = 77
    };
    double same[COUNT];
    for (int i = 0; i < COUNT; i++)
        same[i] = 0.7310585;

    tw_graph *graph = tw_test_graph();
    tw_value *x = tw_test_input(graph, TW_F32, TW_SHAPE(COUNT), same);
    for (tw_opcode opcode = TW_EW_SQRT; opcode <= TW_EW_POWER; opcode++)
        tw_graph_add_result(build(opcode, tw_offset(x, opcode == TW_EW_ACOSH), tw_scale(x, 3)));

    const tw_tensor *results = tw_test_run(graph, "cpu");
    for (size_t i = 0; i < graph->results.count; i++) {
        const float *elements = results[i].data;
        ck_assert_mem_eq(elements, elements + 1, (COUNT - 1) * sizeof(float));
    }
    tw_graph_destroy(graph);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_elementwise");
    TCase *opcodes = tw_test_case(suite, "opcodes");
    tcase_add_loop_test(opcodes, opcodes_agree_on_every_pair_of_hard_values, 0, TW_CONFORM_TYPES);
    tcase_add_loop_test(opcodes, opcodes_agree_on_random_operands, 0, TW_CONFORM_TYPES);
    tcase_add_loop_test(opcodes, casts_are_exact, 0, TW_CONFORM_TYPES);
    tcase_add_loop_test(opcodes, bitcasts_are_exact, 0, TW_CONFORM_NUMBER_TYPES);
    tcase_add_loop_test(opcodes, every_16_bit_float_survives_f32, 0, 2);
    tcase_add_test(opcodes, tails_have_the_bits_of_whole_vectors);

    TCase *programs = tw_test_case(suite, "programs");
    tcase_add_loop_test(programs, narrow_integers_wrap_within_a_program, TW_CONFORM_FLOAT_TYPES,
                        TW_CONFORM_NUMBER_TYPES);
    tcase_add_loop_test(programs, programs_take_any_strides, 0, 2);
    tcase_add_loop_test(programs, programs_span_tiles_and_threads, 0, 3);
    tcase_add_test(programs, outputs_wait_for_the_inputs_that_they_replace);
    return suite;
}

/* The relative accuracy of the CPU's inline functions, which a sweep's tolerance is blind to near
 * zero. The oracle is the C library in f64. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cpu/isa_caps.h"
#include "tests/cpu/sweep.h"

enum {
    SAMPLES = 30011
};

/* Even samples are evenly spaced from low to high. Odd ones are too, in the logarithm of their
 * size, down to the subnormals. */
static tw_value *samples(tw_graph *graph, double low, double high)
{
    static double elements[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        double share = (double)i / (SAMPLES - 1);
        double end = i % 4 == 1 ? low : high;
        elements[i] = i % 2 ? end * exp2(-150 * share) : low + share * (high - low);
    }
    return tw_test_input(graph, TW_F32, TW_SHAPE(SAMPLES), elements);
}

static double last_place(double value)
{
    return fabs(value) < 0x1p-126 ? 0x1p-149 : ldexp(1, ilogb(value) - 23);
}

/* Asserts that y is function of x to so many units in the last place. Destroys the graph. */
static void assert_within_units(tw_value *x, tw_value *y, double function(double), double units)
{
    tw_graph_add_result(x);
    tw_graph_add_result(y);
    for (size_t cap = 0; cap < TW_COUNT_OF(tw_isa_caps); cap++) {
        setenv("TRAINWRIGHT_CPU_ISA", tw_isa_caps[cap], 1);
        const tw_tensor *results = tw_test_run(x->graph, "cpu");
        const float *arguments = results[0].data, *found = results[1].data;
        for (int i = 0; i < SAMPLES; i++) {
            double expected = function(arguments[i]);
            if (!(fabs(found[i] - expected) <= units * last_place(expected)))
                ck_abort_msg("%s gives %.9g at %.9g, expected %.9g", tw_isa_caps[cap], found[i],
                             arguments[i], expected);
        }
    }
    tw_graph_destroy(x->graph);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static const struct {
    tw_opcode opcode;
    double (*function)(double);
    double limit, units;
} opcodes[] = {
    {TW_EW_ERF, erf, 5, 2.5},
    {TW_EW_TANH, tanh, 11, 2},
    {TW_EW_SIGMOID, sigmoid, 86, 3},
};

START_TEST(opcodes_are_accurate)
{
    tw_value *x = samples(tw_test_graph(), -opcodes[_i].limit, opcodes[_i].limit);
    assert_within_units(x, tw_unary(opcodes[_i].opcode, x), opcodes[_i].function,
                        opcodes[_i].units);
}
END_TEST

static double flushed_exp(double x)
{
    return x < -87 ? 0 : exp(x);
}

/* Beside a 0, these are too small to change the sum, so softmax gives their exponentials. */
START_TEST(exponentials_are_accurate_until_they_become_zero)
{
    tw_graph *graph = tw_test_graph();
    static double elements[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        double x = -20 - 90.0 * i / SAMPLES;
        elements[i] = x < -86.98 && x > -87.01 ? -INFINITY : x;
    }
    tw_value *x = tw_test_input(graph, TW_F32, TW_SHAPE(SAMPLES, 1), elements);
    tw_value *rows = tw_concat((tw_value *[]){x, tw_zeros_like(x)}, 2, 1);
    assert_within_units(x, tw_narrow(tw_softmax(rows, 1), 1, 0, 1), flushed_exp, 1.5);
}
END_TEST

static double erf_gelu(double x)
{
    return x / 2 * erfc(-x * M_SQRT1_2);
}

static double tanh_gelu(double x)
{
    return x * sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
}

/* Far below 0 the formula with erf or tanh cancels to nothing in f32. Here only the rounding of the
 * exponent, which grows with it, is lost. */
START_TEST(gelu_keeps_its_digits_in_the_tail)
{
    double (*const function)(double) = _i ? tanh_gelu : erf_gelu;
    tw_value *x = samples(tw_test_graph(), -1, 20);
    assert_within_units(x, tw_gelu(x, _i), function, 8);
    x = samples(tw_test_graph(), -9, 0);
    assert_within_units(x, tw_gelu(x, _i), function, 200);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("cpu_elementary");
    TCase *all = tw_test_case(suite, "all");
    tcase_add_loop_test(all, opcodes_are_accurate, 0, TW_COUNT_OF(opcodes));
    tcase_add_test(all, exponentials_are_accurate_until_they_become_zero);
    tcase_add_loop_test(all, gelu_keeps_its_digits_in_the_tail, 0, 2);
    return suite;
}

/* GELU, as x * (1 + curve(p(x))) / 2, where the curve is erf or tanh and p is a polynomial. The
 * constants are multiplied out, so that neither their order nor their grouping matters. */
#include <math.h>

#include "core/patterns/catalog.h"

#define COEFFICIENT_COUNT 4

/* By rising powers of x. */
typedef struct polynomial {
    double coefficients[COEFFICIENT_COUNT];
} polynomial;

static const polynomial ERF_ARGUMENT = {{0, M_SQRT1_2}};
static const polynomial TANH_ARGUMENT = {
    {0, (M_2_SQRTPI * M_SQRT1_2), 0, (M_2_SQRTPI * M_SQRT1_2 * 0.044715)}};

/* ---- The curve's argument ---- */

typedef struct term {
    const tw_value *value;
    size_t use_count; /* within the argument */
    polynomial in_x;
} term;

/* The values between x and the argument, from the last that is computed back to the first. */
typedef struct argument {
    const tw_value *x;
    size_t term_count;
    term terms[TW_LONGEST_CHAIN];
} argument;

static bool is_arithmetic(const tw_node *node)
{
    double factor;
    return tw_computes(node, TW_EW_ADD) || tw_computes(node, TW_EW_MULTIPLY) ||
           tw_scaled_input(node, &factor) || tw_changes_precision(node);
}

/* Records one use of a value. False if it cannot be part of a polynomial. */
static bool add_use(argument *found, const tw_value *value)
{
    double number;
    if (value == found->x || tw_is_number(value, &number))
        return true;
    if (!is_arithmetic(value->producer))
        return false;

    size_t position = 0;
    while (position < found->term_count &&
           found->terms[position].value->producer->id > value->producer->id)
        position++;
    if (position == found->term_count || found->terms[position].value != value) {
        if (found->term_count == TW_COUNT_OF(found->terms))
            return false;
        for (size_t i = found->term_count++; i > position; i--)
            found->terms[i] = found->terms[i - 1];
        found->terms[position] = (term){.value = value};
    }
    found->terms[position].use_count++;
    return true;
}

/* False also if a term has a use outside the argument. */
static bool find_terms(const tw_matcher *matcher, argument *found, const tw_value *last)
{
    if (!add_use(found, last))
        return false;
    for (size_t i = 0; i < found->term_count; i++) {
        const tw_value *value = found->terms[i].value;
        if (found->terms[i].use_count != tw_use_count(matcher, value))
            return false;
        for (size_t input = 0; input < value->producer->input_count; input++)
            if (!add_use(found, value->producer->inputs[input]))
                return false;
    }
    return true;
}

/* For x, a number, or a term that has been expanded. */
static polynomial polynomial_of(const argument *found, const tw_value *value)
{
    for (size_t i = 0; i < found->term_count; i++)
        if (found->terms[i].value == value)
            return found->terms[i].in_x;
    double number;
    return tw_is_number(value, &number) ? (polynomial){{number}} : (polynomial){{0, 1}};
}

/* A product of too high a degree is all NaN, and so matches nothing. */
static polynomial multiply(polynomial a, polynomial b)
{
    polynomial product = {0};
    for (int i = 0; i < COEFFICIENT_COUNT; i++) {
        for (int j = 0; j < COEFFICIENT_COUNT; j++) {
            double coefficient = a.coefficients[i] * b.coefficients[j];
            if (i + j < COEFFICIENT_COUNT)
                product.coefficients[i + j] += coefficient;
            else if (coefficient != 0)
                return (polynomial){{NAN, NAN, NAN, NAN}};
        }
    }
    return product;
}

static polynomial expand(const argument *found, const tw_node *node)
{
    polynomial first = polynomial_of(found, node->inputs[0]);
    if (node->input_count == 1)
        return first;
    polynomial second = polynomial_of(found, node->inputs[1]);
    if (tw_computes(node, TW_EW_DIVIDE))
        return multiply(first, (polynomial){{1 / second.coefficients[0]}});
    if (tw_computes(node, TW_EW_MULTIPLY))
        return multiply(first, second);
    for (int i = 0; i < COEFFICIENT_COUNT; i++)
        first.coefficients[i] += second.coefficients[i];
    return first;
}

static bool is_curve_of(const tw_matcher *matcher, const tw_node *curve, const tw_value *x)
{
    argument found = {.x = x};
    if (!find_terms(matcher, &found, curve->inputs[0]))
        return false;
    for (size_t i = found.term_count; i-- > 0;)
        found.terms[i].in_x = expand(&found, found.terms[i].value->producer);

    polynomial actual = polynomial_of(&found, curve->inputs[0]);
    const polynomial *expected = tw_computes(curve, TW_EW_TANH) ? &TANH_ARGUMENT : &ERF_ARGUMENT;
    for (int i = 0; i < COEFFICIENT_COUNT; i++)
        if (!tw_is_about(actual.coefficients[i], expected->coefficients[i], x->dtype))
            return false;
    return true;
}

/* ---- The product ---- */

/* A value that is offset + factor * curve. */
typedef struct gate {
    tw_value *value;
    double offset, factor;
} gate;

static gate follow_curve(const tw_matcher *matcher, const tw_node *curve)
{
    gate found = {curve->outputs[0], 0, 1};
    for (;;) {
        found.value = tw_after_casts(matcher, found.value);
        const tw_node *user = tw_sole_user(matcher, found.value);
        double number;
        if (tw_scaled_input(user, &number))
            found = (gate){user->outputs[0], found.offset * number, found.factor * number};
        else if (tw_offset_input(user, &number))
            found = (gate){user->outputs[0], found.offset + number, found.factor};
        else
            return found;
    }
}

void tw_match_gelu(tw_matcher *matcher, const tw_node *anchor)
{
    if (!tw_computes(anchor, TW_EW_ERF) && !tw_computes(anchor, TW_EW_TANH))
        return;
    gate found = follow_curve(matcher, anchor);
    const tw_node *product = tw_sole_user(matcher, found.value);
    if (!tw_computes(product, TW_EW_MULTIPLY) || found.offset != found.factor)
        return;

    /* The half may be on the gate, on x or on their product. */
    double factor = found.factor;
    double number;
    tw_value *x = tw_other_input(product, found.value);
    if (!is_curve_of(matcher, anchor, x)) {
        x = tw_scaled_input(x->producer, &number);
        if (!x || !is_curve_of(matcher, anchor, x))
            return;
        factor *= number;
    }
    tw_value *y = product->outputs[0];
    const tw_node *user = tw_sole_user(matcher, y);
    if (factor != 0.5 && tw_scaled_input(user, &number)) {
        y = user->outputs[0];
        factor *= number;
    }
    if (factor == 0.5)
        tw_replace(matcher, y, tw_gelu(x, tw_computes(anchor, TW_EW_TANH)));
}

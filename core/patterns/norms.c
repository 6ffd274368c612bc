/* RMS norm, as x / sqrt(mean(x * x) + epsilon) * scale over the last axes; and layer norm, as that
 * of x - mean(x), plus a bias. The scale and the bias are optional. The anchor is the square root.
 */
#include "core/patterns/catalog.h"

typedef struct norm {
    tw_value *squared; /* the input of the square */
    tw_value *divided; /* and of the division; a model may compute the same thing twice */
    int axis;          /* the first that is normalized */
    double epsilon;
    tw_value *y; /* as far as it has been followed */
} norm;

/* ---- Back from the root ---- */

static tw_value *before_casts(tw_value *value)
{
    while (tw_changes_precision(value->producer))
        value = value->producer->inputs[0];
    return value;
}

/* The same numbers, in the narrowest type that they have had. */
static tw_value *before_widening(tw_value *value)
{
    bool is_widened = tw_changes_precision(value->producer) && value->dtype == TW_F32;
    return is_widened ? value->producer->inputs[0] : value;
}

/* Statistics keep their order, however they are shaped on the way. */
static bool passes_statistic_on(const tw_node *node)
{
    return tw_changes_precision(node) || tw_applies(node, &tw_op_reshape);
}

static const tw_node *source_of_statistic(const tw_value *statistic)
{
    while (passes_statistic_on(statistic->producer))
        statistic = statistic->producer->inputs[0];
    return statistic->producer;
}

/* What the value is the mean of, over the last axes from *out_axis on. Otherwise NULL. */
static tw_value *averaged_by(const tw_value *mean, int *out_axis)
{
    double factor;
    const tw_value *total = tw_scaled_input(source_of_statistic(mean), &factor);
    const tw_node *sum = total ? source_of_statistic(total) : NULL;
    if (!tw_applies(sum, &tw_op_reduce))
        return NULL;
    const tw_reduce_attributes *attributes = sum->attributes;
    tw_shape shape = sum->inputs[0]->shape;
    *out_axis = __builtin_ctz(attributes->axes);
    double count = (double)tw_shape_count_between(shape, *out_axis, shape.rank);
    bool is_mean = attributes->reduction == TW_REDUCE_SUM &&
                   attributes->axes == tw_axes_between(*out_axis, shape.rank) &&
                   tw_is_about(factor * count, 1, tw_dtype_accumulator(total->dtype));
    return is_mean ? sum->inputs[0] : NULL;
}

static bool find_square(const tw_matcher *matcher, const tw_node *root, norm *found)
{
    const tw_value *mean = tw_offset_input(source_of_statistic(root->inputs[0]), &found->epsilon);
    tw_value *squares = mean ? averaged_by(mean, &found->axis) : NULL;
    if (!squares || !tw_has_floats(squares) || !(found->epsilon >= 0))
        return false;
    squares = before_casts(squares);
    const tw_node *square = squares->producer;
    if (!tw_computes(square, TW_EW_MULTIPLY) || square->inputs[0] != square->inputs[1] ||
        tw_use_count(matcher, squares) != 1)
        return false;
    found->squared = square->inputs[0];
    return true;
}

/* Whether the value repeats one number for each row of the norm along that row. */
static bool is_spread_over_rows(const norm *found, tw_value *value)
{
    return tw_shape_equal(value->shape, found->squared->shape) &&
           tw_spans_only(value, 0, found->axis);
}

/* The x of x - mean(x), or NULL. */
static tw_value *centered_in(const norm *found, tw_value *value)
{
    const tw_node *difference = before_widening(value)->producer;
    if (!tw_computes(difference, TW_EW_SUBTRACT) ||
        !is_spread_over_rows(found, difference->inputs[1]))
        return NULL;
    int axis;
    tw_value *x = before_widening(difference->inputs[0]);
    tw_value *averaged = averaged_by(tw_before_broadcasts(difference->inputs[1]), &axis);
    return averaged && before_widening(averaged) == x && axis == found->axis ? x : NULL;
}

/* Whether only the square and the division read the centered input. */
static bool is_centered_privately(const tw_matcher *matcher, const norm *found)
{
    const tw_value *squared = before_widening(found->squared);
    const tw_value *divided = before_widening(found->divided);
    size_t reads_by_square = squared == found->squared ? 2 : 1;
    if (squared == divided)
        return tw_use_count(matcher, squared) == reads_by_square + 1;
    return tw_use_count(matcher, squared) == reads_by_square && tw_use_count(matcher, divided) == 1;
}

/* ---- On from the root ---- */

static bool find_division(const tw_matcher *matcher, const tw_node *root, norm *found)
{
    bool is_inverse = tw_computes(root, TW_EW_POWER);
    const tw_node *user = tw_sole_user(matcher, root->outputs[0]);
    for (; !tw_applies(user, &tw_op_broadcast); user = tw_sole_user(matcher, user->outputs[0])) {
        if (tw_computes(user, TW_EW_DIVIDE) && tw_is_exactly(user->inputs[0], 1))
            is_inverse = !is_inverse;
        else if (!passes_statistic_on(user))
            return false;
    }
    tw_value *spread = user->outputs[0];
    const tw_node *division = tw_sole_user(matcher, spread);
    bool divides = is_inverse
                       ? tw_computes(division, TW_EW_MULTIPLY)
                       : tw_computes(division, TW_EW_DIVIDE) && division->inputs[1] == spread;
    if (!divides || !is_spread_over_rows(found, spread))
        return false;
    found->divided = tw_other_input(division, spread);
    found->y = division->outputs[0];
    return true;
}

static bool find_norm(const tw_matcher *matcher, const tw_node *root, norm *out_found)
{
    bool is_root = tw_computes(root, TW_EW_SQRT) ||
                   (tw_computes(root, TW_EW_POWER) && tw_is_exactly(root->inputs[1], -0.5));
    return is_root && find_square(matcher, root, out_found) &&
           find_division(matcher, root, out_found);
}

/* Follows y through this operation with a parameter, and builds that as a vector. Where there is
 * none, the vector holds the operation's identity. */
static tw_value *take_parameter(const tw_matcher *matcher, norm *found, tw_opcode opcode,
                                double identity)
{
    tw_value *y = found->y = tw_after_casts(matcher, found->y);
    const tw_node *user = tw_sole_user(matcher, y);
    if (tw_computes(user, opcode) &&
        tw_spans_only(tw_other_input(user, y), found->axis, y->shape.rank)) {
        found->y = user->outputs[0];
        return tw_as_vector(tw_other_input(user, y));
    }
    int64_t count = tw_shape_count_between(y->shape, found->axis, y->shape.rank);
    return tw_full(y->graph, y->dtype, TW_SHAPE(count), identity);
}

/* ---- The patterns ---- */

/* With the normalized axes as one, in a type that loses none of y's digits. */
static tw_value *as_rows(const norm *found, tw_value *x)
{
    return tw_merge_axes_from(x->dtype == found->y->dtype ? x : tw_widen(x), found->axis);
}

static void replace_output(tw_matcher *matcher, const norm *found, tw_value *rows)
{
    tw_replace(matcher, found->y, tw_cast(tw_reshape(rows, found->y->shape), found->y->dtype));
}

void tw_match_layer_norm(tw_matcher *matcher, const tw_node *anchor)
{
    norm found;
    if (!find_norm(matcher, anchor, &found))
        return;
    tw_value *x = centered_in(&found, found.squared);
    if (!x || x != centered_in(&found, found.divided) || !is_centered_privately(matcher, &found))
        return;
    tw_value *scale = take_parameter(matcher, &found, TW_EW_MULTIPLY, 1);
    tw_value *bias = take_parameter(matcher, &found, TW_EW_ADD, 0);
    replace_output(matcher, &found,
                   tw_layer_norm(as_rows(&found, x), scale, bias, found.epsilon).y);
}

void tw_match_rms_norm(tw_matcher *matcher, const tw_node *anchor)
{
    norm found;
    if (!find_norm(matcher, anchor, &found))
        return;
    tw_value *x = before_widening(found.squared);
    if (x != before_widening(found.divided))
        return;
    tw_value *scale = take_parameter(matcher, &found, TW_EW_MULTIPLY, 1);
    replace_output(matcher, &found, tw_rms_norm(as_rows(&found, x), scale, found.epsilon));
}

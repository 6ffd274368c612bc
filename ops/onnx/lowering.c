#include "ops/onnx/lowering.h"

#include <inttypes.h>
#include <limits.h>

#include "core/base/text.h"

tw_value *tw_lowering_fail(tw_lowering *lowering, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tw_status status = tw_fail_list(TW_INVALID_MODEL, format, arguments);
    va_end(arguments);
    return tw_graph_fail_with(lowering->graph, status);
}

static bool takes_sequence(const tw_onnx_op *op, size_t input)
{
    const size_t last_bit = CHAR_BIT * sizeof op->sequences - 1;
    return op->sequences & TW_INPUT_BIT(input < last_bit ? input : last_bit);
}

static void check_inputs(tw_lowering *lowering)
{
    const tw_onnx_op *op = lowering->op;
    if (lowering->input_count < op->inputs.required)
        tw_lowering_fail(lowering, "the number of inputs is %zu; expected at least %zu",
                         lowering->input_count, op->inputs.required);
    if (lowering->input_count > op->inputs.most)
        tw_lowering_fail(lowering, "the number of inputs is %zu; expected at most %zu",
                         lowering->input_count, op->inputs.most);
    for (size_t i = 0; i < lowering->input_count; i++)
        if (lowering->input_sequences[i] && !takes_sequence(op, i))
            tw_lowering_fail(lowering, "input '%s' is a sequence; expected a tensor",
                             lowering->node->input[i]);
    for (size_t i = 0; i < op->inputs.required; i++)
        tw_lowering_operand(lowering, i);
}

static void check_outputs(tw_lowering *lowering)
{
    for (size_t i = 0; i < lowering->output_count; i++)
        if (lowering->wanted[i] && !lowering->outputs[i] && !lowering->output_sequences[i])
            tw_lowering_fail(lowering, "output %zu ('%s') is used, but the op gives no such output",
                             i, lowering->node->output[i]);
}

static tw_value *lower_widened(tw_lowering *lowering)
{
    tw_dtype dtype = lowering->inputs[0]->dtype;
    lowering->inputs[0] = tw_as_real(lowering->inputs[0]);
    tw_value *y = lowering->op->lower(lowering);
    return y ? tw_cast(y, dtype) : NULL;
}

void tw_lowering_run(tw_lowering *lowering)
{
    check_inputs(lowering);
    if (tw_lowering_failed(lowering))
        return;
    const tw_onnx_op *op = lowering->op;
    tw_lowering_set_output(lowering, 0, op->widens ? lower_widened(lowering) : op->lower(lowering));
    check_outputs(lowering);
}

tw_value *tw_lowering_optional_input(const tw_lowering *lowering, size_t index)
{
    return index < lowering->input_count ? lowering->inputs[index] : NULL;
}

tw_value *tw_lowering_input(tw_lowering *lowering, size_t index)
{
    tw_value *input = tw_lowering_optional_input(lowering, index);
    return input ? input : tw_lowering_fail(lowering, "input %zu is required but left out", index);
}

/* Fails over the shape of an input that is present. Returns false. */
static bool reject_shape(tw_lowering *lowering, size_t index, const char *expected)
{
    tw_lowering_fail(lowering, "input '%s' has shape %s; expected %s", lowering->node->input[index],
                     tw_shape_format(lowering->inputs[index]->shape).text, expected);
    return false;
}

bool tw_lowering_expect_shape(tw_lowering *lowering, size_t index, tw_shape shape)
{
    const tw_value *input = tw_lowering_input(lowering, index);
    if (tw_lowering_failed(lowering))
        return false;
    return tw_shape_equal(input->shape, shape) ||
           reject_shape(lowering, index, tw_shape_format(shape).text);
}

bool tw_lowering_expect_rank(tw_lowering *lowering, size_t index, int least, int most)
{
    int rank = tw_lowering_input(lowering, index)->shape.rank;
    if (tw_lowering_failed(lowering))
        return false;
    if (rank >= least && rank <= most)
        return true;

    const char *bound = rank < least ? "at least " : "at most ";
    return reject_shape(lowering, index,
                        tw_graph_format(lowering->graph, "a rank of %s%d",
                                        least == most ? "" : bound, rank < least ? least : most));
}

tw_value *tw_lowering_scalar(tw_lowering *lowering, size_t index)
{
    tw_value *input = tw_lowering_input(lowering, index);
    if (tw_shape_count(input->shape) != 1)
        reject_shape(lowering, index, "one element");
    return tw_reshape(input, TW_SCALAR_SHAPE);
}

bool tw_lowering_wants(const tw_lowering *lowering, size_t output)
{
    return output < lowering->output_count && lowering->wanted[output];
}

void tw_lowering_set_output(tw_lowering *lowering, size_t output, tw_value *value)
{
    if (output < lowering->output_count)
        lowering->outputs[output] = value;
}

tw_operand tw_lowering_operand(tw_lowering *lowering, size_t index)
{
    if (index < lowering->input_count && lowering->input_sequences[index])
        return (tw_operand){.sequence = lowering->input_sequences[index]};
    return (tw_operand){.tensor = tw_lowering_input(lowering, index)};
}

void tw_lowering_set_operand(tw_lowering *lowering, size_t output, tw_operand operand)
{
    tw_lowering_set_output(lowering, output, operand.tensor);
    if (output < lowering->output_count)
        lowering->output_sequences[output] = operand.sequence;
}

tw_value *tw_as_real(tw_value *x)
{
    return tw_dtype_is_integer(x->dtype) ? tw_cast(x, TW_F64) : tw_widen(x);
}

int tw_lowering_axis(tw_lowering *lowering, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    tw_lowering_fail(lowering, "axis %" PRId64 " is out of range for a tensor of rank %d", axis,
                     rank);
    return 0;
}

tw_axes tw_lowering_axes(tw_lowering *lowering, tw_integers axes, int rank)
{
    tw_axes set = 0;
    for (size_t i = 0; i < axes.count; i++) {
        int axis = tw_lowering_axis(lowering, axes.items[i], rank);
        if (set & tw_axis(axis))
            tw_lowering_fail(lowering, "the axes %s name axis %d twice",
                             tw_lowering_format(lowering, axes), axis);
        if (tw_lowering_failed(lowering))
            return 0;
        set |= tw_axis(axis);
    }
    return set;
}

bool tw_lowering_allow_rank(tw_lowering *lowering, size_t rank)
{
    if (rank <= TW_MAX_RANK)
        return true;
    tw_graph_fail(lowering->graph, TW_UNSUPPORTED,
                  "the result has %zu axes; at most %d are supported, so merge some with Reshape",
                  rank, TW_MAX_RANK);
    return false;
}

tw_shape tw_lowering_shape(tw_lowering *lowering, tw_integers sizes)
{
    if (!tw_lowering_allow_rank(lowering, sizes.count))
        return TW_SCALAR_SHAPE;
    tw_shape shape = {.rank = (int)sizes.count};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = sizes.items[axis];
    if (tw_shape_is_valid(shape))
        return shape;
    tw_lowering_fail(lowering, "the shape %s has a negative size or too many elements",
                     tw_lowering_format(lowering, sizes));
    return TW_SCALAR_SHAPE;
}

const char *tw_lowering_format(tw_lowering *lowering, tw_integers list)
{
    tw_text text = {.arena = &lowering->graph->arena};
    tw_text_append(&text, "[");
    const size_t most_shown = (size_t)2 * TW_MAX_RANK;
    for (size_t i = 0; i < list.count && i < most_shown; i++)
        tw_text_append(&text, "%s%" PRId64, i > 0 ? ", " : "", list.items[i]);
    if (list.count > most_shown)
        tw_text_append(&text, " and %zu more", list.count - most_shown);
    tw_text_append(&text, "]");
    if (text.failed)
        tw_graph_fail_with(lowering->graph, tw_out_of_memory());
    return tw_text_get(&text);
}

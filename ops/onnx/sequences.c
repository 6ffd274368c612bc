#include "ops/onnx/sequences.h"

#include <inttypes.h>
#include <string.h>

#include "ops/onnx/registry.h"

tw_operand tw_onnx_sequence_operand(tw_graph *graph, tw_onnx_sequence sequence)
{
    tw_onnx_sequence *copy = tw_graph_allocate(graph, 1, sizeof *copy);
    if (!copy)
        return (tw_operand){.tensor = &graph->placeholder};
    *copy = sequence;
    return (tw_operand){.sequence = copy};
}

tw_onnx_sequence tw_lowering_sequence(tw_lowering *lowering, size_t index)
{
    tw_operand operand = tw_lowering_operand(lowering, index);
    if (operand.sequence)
        return *operand.sequence;
    if (!tw_lowering_failed(lowering))
        tw_lowering_fail(lowering, "input '%s' is a tensor; expected a sequence",
                         lowering->node->input[index]);
    return (tw_onnx_sequence){0};
}

/* Whether there is room after the last item that no copy has taken. */
static bool can_grow_in_place(const tw_onnx_sequence *sequence)
{
    return sequence->count < sequence->capacity && !sequence->items[sequence->count];
}

void tw_onnx_sequence_append(tw_onnx_sequence *sequence, tw_value *item)
{
    tw_graph *graph = item->graph;
    if (sequence->dtype != TW_NO_DTYPE && item->dtype != sequence->dtype)
        tw_graph_fail(graph, TW_INVALID_MODEL, "a tensor of type %s cannot join those of type %s",
                      tw_dtype_name(item->dtype), tw_dtype_name(sequence->dtype));
    if (tw_graph_failed(graph))
        return;

    if (!can_grow_in_place(sequence)) {
        size_t capacity = 2 * sequence->count + 1;
        tw_value **items = tw_graph_allocate(graph, capacity, sizeof *items);
        if (!items)
            return;
        if (sequence->count > 0)
            memcpy(items, sequence->items, sequence->count * sizeof *items);
        sequence->items = items;
        sequence->capacity = capacity;
    }
    sequence->dtype = item->dtype;
    sequence->items[sequence->count++] = item;
}

bool tw_allow_steps(tw_graph *graph, uint64_t count)
{
    if (count > TW_MOST_STEPS)
        tw_graph_fail(graph, TW_UNSUPPORTED,
                      "a tensor is cut into %" PRIu64
                      " steps or parts, and the limit is %d; use a shorter axis",
                      count, TW_MOST_STEPS);
    return !tw_graph_failed(graph);
}

static tw_onnx_sequence split(tw_value *x, int axis, const int64_t *sizes, size_t count)
{
    tw_onnx_sequence none = {.dtype = x->dtype};
    if (!tw_allow_steps(x->graph, count) || (count == 0 && x->shape.dims[axis] == 0))
        return none;
    tw_value **parts = tw_graph_allocate(x->graph, count, sizeof *parts);
    if (!parts)
        return none;
    tw_split(x, axis, sizes, count, parts);
    return (tw_onnx_sequence){x->dtype, parts, count, count};
}

tw_onnx_sequence tw_onnx_sequence_cut(tw_value *x, int axis, int64_t size)
{
    if (tw_graph_failed(x->graph))
        return (tw_onnx_sequence){0};
    int64_t total = x->shape.dims[axis];
    int64_t count = total / size + (total % size != 0);
    if (!tw_allow_steps(x->graph, (uint64_t)count))
        return (tw_onnx_sequence){0};
    int64_t *sizes = tw_graph_allocate(x->graph, (size_t)count, sizeof *sizes);
    for (int64_t i = 0; sizes && i < count; i++)
        sizes[i] = i < total / size ? size : total % size;
    return split(x, axis, sizes, (size_t)count);
}

tw_value *tw_onnx_sequence_stack(tw_lowering *lowering, tw_onnx_sequence sequence, int64_t axis)
{
    tw_shape shape = sequence.items[0]->shape;
    tw_lowering_allow_rank(lowering, (size_t)shape.rank + 1);
    int new_axis = tw_lowering_axis(lowering, axis, shape.rank + 1);
    tw_value **parts = tw_graph_allocate(lowering->graph, sequence.count, sizeof *parts);
    if (tw_lowering_failed(lowering))
        return &lowering->graph->placeholder;

    for (size_t i = 0; i < sequence.count; i++) {
        if (!tw_shape_equal(sequence.items[i]->shape, shape))
            return tw_lowering_fail(
                lowering, "of the tensors to stack, number %zu has shape %s; expected %s", i,
                tw_shape_format(sequence.items[i]->shape).text, tw_shape_format(shape).text);
        parts[i] = tw_unsqueeze(sequence.items[i], new_axis);
    }
    return tw_concat(parts, sequence.count, new_axis);
}

/* ---- The ops ---- */

/* For a lowering to return. */
static tw_value *give_sequence(tw_lowering *lowering, tw_onnx_sequence sequence)
{
    tw_lowering_set_operand(lowering, 0, tw_onnx_sequence_operand(lowering->graph, sequence));
    return NULL;
}

/* Reads a position from -count to last, which is also the default, and counts it from 0. */
static size_t read_position(tw_lowering *lowering, size_t index, size_t count, int64_t last)
{
    const tw_value *input = tw_lowering_optional_input(lowering, index);
    if (input && !tw_dtype_is_integer(input->dtype))
        tw_lowering_fail(lowering, "the position has type %s; expected an integer",
                         tw_dtype_name(input->dtype));
    int64_t position = tw_resolve_integer(lowering, index, "position", last);
    if (position < -(int64_t)count || position > last)
        tw_lowering_fail(lowering,
                         "position %" PRId64 " is out of range for a sequence of length %zu",
                         position, count);
    return (size_t)(position < 0 ? position + (int64_t)count : position);
}

static tw_onnx_sequence first_items(tw_onnx_sequence sequence, size_t count)
{
    sequence.count = count;
    return sequence;
}

static void append_from(tw_onnx_sequence *target, tw_onnx_sequence source, size_t first)
{
    for (size_t i = first; i < source.count; i++)
        tw_onnx_sequence_append(target, source.items[i]);
}

static tw_value *lower_sequence_empty(tw_lowering *lowering)
{
    tw_dtype dtype = tw_attribute_dtype(lowering, "dtype", TW_F32);
    return give_sequence(lowering, (tw_onnx_sequence){.dtype = dtype});
}

static tw_value *lower_sequence_construct(tw_lowering *lowering)
{
    tw_onnx_sequence sequence = {0};
    for (size_t i = 0; i < lowering->input_count; i++)
        tw_onnx_sequence_append(&sequence, tw_lowering_input(lowering, i));
    return give_sequence(lowering, sequence);
}

static tw_value *lower_sequence_insert(tw_lowering *lowering)
{
    tw_onnx_sequence old = tw_lowering_sequence(lowering, 0);
    size_t position = read_position(lowering, 2, old.count, (int64_t)old.count);
    if (tw_lowering_failed(lowering))
        return NULL;
    tw_onnx_sequence result = first_items(old, position);
    tw_onnx_sequence_append(&result, lowering->inputs[1]);
    append_from(&result, old, position);
    return give_sequence(lowering, result);
}

static tw_value *lower_sequence_erase(tw_lowering *lowering)
{
    tw_onnx_sequence old = tw_lowering_sequence(lowering, 0);
    size_t position = read_position(lowering, 1, old.count, (int64_t)old.count - 1);
    if (tw_lowering_failed(lowering))
        return NULL;
    tw_onnx_sequence result = first_items(old, position);
    append_from(&result, old, position + 1);
    return give_sequence(lowering, result);
}

static tw_value *lower_sequence_at(tw_lowering *lowering)
{
    tw_onnx_sequence sequence = tw_lowering_sequence(lowering, 0);
    size_t position = read_position(lowering, 1, sequence.count, (int64_t)sequence.count - 1);
    return position < sequence.count ? sequence.items[position] : NULL;
}

static tw_value *lower_sequence_length(tw_lowering *lowering)
{
    return tw_integer(lowering->graph, TW_I64, (int64_t)tw_lowering_sequence(lowering, 0).count);
}

static tw_onnx_sequence split_as_told(tw_lowering *lowering, tw_value *x, int axis)
{
    tw_integers sizes = tw_resolve_integers(lowering, 1, "split");
    if (tw_lowering_failed(lowering))
        return (tw_onnx_sequence){0};
    if (lowering->inputs[1]->shape.rank == 1)
        return split(x, axis, sizes.items, sizes.count);
    if (sizes.items[0] < 1)
        tw_lowering_fail(lowering, "'split' is %" PRId64 "; expected at least 1", sizes.items[0]);
    return tw_onnx_sequence_cut(x, axis, sizes.items[0]);
}

static tw_value *lower_split_to_sequence(tw_lowering *lowering)
{
    tw_value *x = lowering->inputs[0];
    int axis = tw_attribute_axis(lowering, "axis", 0, x->shape.rank);
    if (tw_lowering_optional_input(lowering, 1))
        return give_sequence(lowering, split_as_told(lowering, x, axis));

    tw_onnx_sequence rows = tw_onnx_sequence_cut(x, axis, 1);
    if (!tw_attribute_flag(lowering, "keepdims", true))
        for (size_t i = 0; i < rows.count; i++)
            rows.items[i] = tw_squeeze(rows.items[i], axis);
    return give_sequence(lowering, rows);
}

static tw_value *lower_concat_from_sequence(tw_lowering *lowering)
{
    tw_onnx_sequence sequence = tw_lowering_sequence(lowering, 0);
    tw_attribute_require(lowering, "axis");
    int64_t axis = tw_attribute_integer(lowering, "axis", 0);
    if (sequence.count == 0)
        return tw_lowering_fail(lowering, "the sequence is empty; expected at least one tensor");
    if (tw_attribute_flag(lowering, "new_axis", false))
        return tw_onnx_sequence_stack(lowering, sequence, axis);
    return tw_concat(sequence.items, sequence.count,
                     tw_lowering_axis(lowering, axis, sequence.items[0]->shape.rank));
}

#define FIRST TW_INPUT_BIT(0)

const tw_onnx_op tw_onnx_sequence_ops[] = {
    {"ConcatFromSequence", 11, {1, 1}, .lower = lower_concat_from_sequence, .sequences = FIRST},
    {"SequenceAt", 11, {2, 2}, .lower = lower_sequence_at, .sequences = FIRST},
    {"SequenceConstruct", 11, {1, TW_VARIADIC}, .lower = lower_sequence_construct},
    {"SequenceEmpty", 11, {0, 0}, .lower = lower_sequence_empty},
    {"SequenceErase", 11, {1, 2}, .lower = lower_sequence_erase, .sequences = FIRST},
    {"SequenceInsert", 11, {2, 3}, .lower = lower_sequence_insert, .sequences = FIRST},
    {"SequenceLength", 11, {1, 1}, .lower = lower_sequence_length, .sequences = FIRST},
    {"SplitToSequence", 11, {1, 2}, .lower = lower_split_to_sequence, .settings = TW_INPUT_BIT(1)},
    {0},
};

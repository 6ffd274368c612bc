/* The op that runs a small program for each element: its checker and its interpreter. */
#include <string.h>

#include "ops/primitives/opcodes.h"
#include "ops/rules.h"

/* ---- Shape rule ---- */

static bool expect_earlier_arguments(const tw_node *node, size_t position)
{
    const tw_instruction *program = node->attributes;
    const tw_instruction *instruction = &program[position];
    for (int i = 0; i < tw_opcode_arity(instruction->opcode); i++) {
        size_t argument = instruction->args[i];
        if (argument >= position || program[argument].opcode == TW_EW_STORE)
            return tw_reject(node, "instruction %zu reads %zu, which is no earlier result",
                             position, argument);
    }
    return true;
}

static bool expect_load(const tw_node *node, const tw_instruction *load)
{
    size_t input = load->args[0];
    if (input >= node->input_count)
        return tw_reject(node, "input %zu is loaded, but there are %zu", input, node->input_count);
    return tw_expect_tensor(node, input, "a loaded input", load->dtype, node->inputs[0]->shape);
}

/* Checks the types of an instruction that has arguments. */
static bool expect_operation(const tw_node *node, const tw_instruction *instruction)
{
    const tw_instruction *program = node->attributes;
    tw_opcode opcode = instruction->opcode;
    const char *name = tw_opcode_name(opcode);
    tw_dtype condition = program[instruction->args[0]].dtype;
    tw_dtype first = program[instruction->args[opcode == TW_EW_SELECT ? 1 : 0]].dtype;
    tw_dtype last = program[instruction->args[tw_opcode_arity(opcode) - 1]].dtype;

    if (opcode == TW_EW_SELECT && condition != TW_BOOL)
        return tw_reject(node, "the condition of select is %s; expected bool",
                         tw_dtype_name(condition));
    if (first != last)
        return tw_reject(node, "the arguments of %s are %s and %s; expected one type", name,
                         tw_dtype_name(first), tw_dtype_name(last));
    if (!tw_opcode_accepts(opcode, first))
        return tw_reject(node, "%s is applied to %s; expected %s", name, tw_dtype_name(first),
                         tw_opcode_accepted_types(opcode));

    tw_dtype result = instruction->dtype;
    bool result_fits = result == (tw_opcode_compares(opcode) ? TW_BOOL : first);
    if (opcode == TW_EW_CAST || opcode == TW_EW_BITCAST)
        result_fits = opcode == TW_EW_CAST || tw_dtype_size(result) == tw_dtype_size(first);
    return result_fits || tw_reject(node, "%s of %s cannot give %s", name, tw_dtype_name(first),
                                    tw_dtype_name(result));
}

static bool expect_instruction(const tw_node *node, size_t position)
{
    const tw_instruction *instruction = (const tw_instruction *)node->attributes + position;
    if (!tw_opcode_is_known(instruction->opcode))
        return tw_reject(node, "opcode %d is unknown", (int)instruction->opcode);
    if (tw_dtype_size(instruction->dtype) == 0)
        return tw_reject(node, "element type %d is unknown", (int)instruction->dtype);
    if (instruction->opcode == TW_EW_CONSTANT)
        return true;
    if (instruction->opcode == TW_EW_LOAD)
        return expect_load(node, instruction);
    return expect_earlier_arguments(node, position) && expect_operation(node, instruction);
}

static bool expect_program(const tw_node *node)
{
    const tw_instruction *program = node->attributes;
    size_t length = node->attributes_size / sizeof *program;
    if (node->attributes_size % sizeof *program != 0 || length > TW_MAX_INSTRUCTIONS)
        return tw_reject(node, "found %zu bytes of attributes; expected at most %d instructions",
                         node->attributes_size, TW_MAX_INSTRUCTIONS);

    bool has_stored = false;
    for (size_t position = 0; position < length; position++) {
        if (!expect_instruction(node, position))
            return false;
        if (has_stored && program[position].opcode == TW_EW_LOAD)
            return tw_reject(node, "instruction %zu loads after a store", position);
        has_stored |= program[position].opcode == TW_EW_STORE;
    }
    return has_stored || tw_reject(node, "the program stores nothing");
}

/* The outputs must be numbered from 0, and each stored once. */
static void add_outputs(tw_node *node)
{
    const tw_instruction *program = node->attributes;
    tw_dtype types[TW_MAX_INSTRUCTIONS] = {TW_NO_DTYPE};
    size_t store_count = 0;
    for (size_t position = 0; position < node->attributes_size / sizeof *program; position++) {
        const tw_instruction *instruction = &program[position];
        if (instruction->opcode != TW_EW_STORE)
            continue;
        store_count++;
        if (instruction->args[1] < TW_MAX_INSTRUCTIONS)
            types[instruction->args[1]] = instruction->dtype;
    }
    for (size_t output = 0; output < store_count; output++) {
        if (types[output] == TW_NO_DTYPE) {
            tw_reject(node, "none of the %zu stores writes output %zu", store_count, output);
            return;
        }
        tw_node_add_output(node, types[output], node->inputs[0]->shape);
    }
}

static void infer_elementwise(tw_node *node)
{
    if (node->input_count == 0) {
        tw_reject(node, "found no inputs; expected at least one, to give the shape");
        return;
    }
    for (size_t input = 1; input < node->input_count; input++)
        if (!tw_expect_tensor(node, input, "an input", node->inputs[input]->dtype,
                              node->inputs[0]->shape))
            return;
    if (expect_program(node))
        add_outputs(node);
}

/* ---- Gradient ---- */

/* Whether the program loads each input in order, applies one opcode to them, and stores that. */
static bool is_single_operation(const tw_node *node)
{
    const tw_instruction *program = node->attributes;
    size_t arity = node->input_count;
    if (node->attributes_size != (arity + 2) * sizeof *program)
        return false;
    const tw_instruction *operation = &program[arity];
    const tw_instruction *store = &program[arity + 1];
    if ((size_t)tw_opcode_arity(operation->opcode) != arity || store->opcode != TW_EW_STORE ||
        store->args[0] != arity)
        return false;
    for (size_t i = 0; i < arity; i++)
        if (program[i].opcode != TW_EW_LOAD || program[i].args[0] != i || operation->args[i] != i)
            return false;
    return true;
}

tw_opcode tw_elementwise_opcode(const tw_node *node)
{
    const tw_instruction *program = node->attributes;
    return program[node->input_count].opcode;
}

static void elementwise_gradient(const tw_backward *backward)
{
    const tw_node *node = backward->node;
    if (is_single_operation(node))
        tw_opcode_gradient(tw_elementwise_opcode(node), backward);
    else
        tw_graph_fail(node->graph, TW_INTERNAL,
                      "an elementwise program was fused before it was differentiated");
}

/* ---- Evaluator ---- */

/* Results are held as the bytes of one element of their type. That narrows each of them, and lets
 * bitcast and select keep every bit of a NaN. */
typedef uint64_t element_bits;

static char *element_address(tw_strided tensor, const int64_t *index)
{
    int64_t size = (int64_t)tw_dtype_size(tensor.layout->dtype);
    return (char *)tensor.data + tw_layout_offset(tensor.layout, index) * size;
}

static element_bits encode(tw_dtype dtype, tw_scalar value)
{
    element_bits bits = 0;
    tw_scalar_store(dtype, &bits, 0, value);
    return bits;
}

static element_bits operate(const tw_instruction *program, const tw_instruction *instruction,
                            const element_bits *results)
{
    const uint16_t *args = instruction->args;
    if (instruction->opcode == TW_EW_SELECT)
        return results[args[results[args[0]] ? 1 : 2]];
    if (instruction->opcode == TW_EW_BITCAST)
        return instruction->dtype == TW_BOOL ? results[args[0]] != 0 : results[args[0]];

    tw_dtype dtype = program[args[0]].dtype;
    tw_scalar a = tw_scalar_load(dtype, &results[args[0]], 0);
    if (instruction->opcode == TW_EW_CAST)
        return encode(instruction->dtype, tw_scalar_cast(a, dtype, instruction->dtype));
    bool is_binary = tw_opcode_arity(instruction->opcode) == 2;
    tw_scalar b = is_binary ? tw_scalar_load(dtype, &results[args[1]], 0) : a;
    return encode(instruction->dtype, tw_opcode_compute(instruction->opcode, dtype, a, b));
}

static void run_program(const tw_evaluation *evaluation, const int64_t *index,
                        element_bits *results)
{
    const tw_instruction *program = evaluation->node->attributes;
    size_t length = evaluation->node->attributes_size / sizeof *program;
    for (size_t position = 0; position < length; position++) {
        const tw_instruction *instruction = &program[position];
        const uint16_t *args = instruction->args;
        size_t size = tw_dtype_size(instruction->dtype);
        switch (instruction->opcode) {
        case TW_EW_LOAD:
            memcpy(&results[position],
                   element_address(tw_evaluation_input(evaluation, args[0]), index), size);
            break;
        case TW_EW_CONSTANT:
            results[position] = encode(instruction->dtype, instruction->immediate);
            break;
        case TW_EW_STORE:
            memcpy(element_address(tw_evaluation_output(evaluation, args[1]), index),
                   &results[args[0]], size);
            break;
        default:
            results[position] = operate(program, instruction, results);
        }
    }
}

static void evaluate_elementwise(const tw_evaluation *evaluation)
{
    element_bits results[TW_MAX_INSTRUCTIONS] = {0};
    tw_shape shape = tw_layout_shape(&evaluation->node->outputs[0]);
    for (tw_cursor at = tw_cursor_start(shape); at.valid; tw_cursor_next(&at))
        run_program(evaluation, at.index, results);
}

static bool overwrites_any_input(const tw_node *node, size_t input, size_t output)
{
    return tw_dtype_size(node->inputs[input]->dtype) == tw_dtype_size(node->outputs[output]->dtype);
}

const tw_op tw_op_elementwise = {
    .name = TW_OP_ELEMENTWISE,
    .level = TW_PRIMITIVE,
    .infer = infer_elementwise,
    .gradient = elementwise_gradient,
    .may_overwrite = overwrites_any_input,
    .evaluate = evaluate_elementwise,
    .precision = {.use = TW_WIDENS_LOADS},
    .describe = tw_describe_program,
};

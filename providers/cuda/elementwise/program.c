/* Elementwise programs, each of which becomes a kernel of its own. */
#include <string.h>

#include "elementwise/elementwise.h"
#include "elementwise/map.h"
#include "elementwise/program_source.h"
#include "layouts.h"

/* Limits on a pack, which a thread holds in registers and for which the code is unrolled. */
enum {
    MOST_PACK_ELEMENTS = 8,
    MOST_PACK_BYTES = 192, /* of all operands together */
    MOST_LONG_FUNCTIONS = 4,
};

/* Copies the instructions on which a store depends, and returns their number. */
static size_t keep_live_instructions(const tw_instruction *program, size_t length,
                                     tw_instruction *out_live)
{
    bool is_live[TW_MAX_INSTRUCTIONS] = {false};
    for (size_t i = length; i-- > 0;) {
        is_live[i] |= program[i].opcode == TW_EW_STORE;
        for (int j = 0; is_live[i] && j < tw_cuda_opcode_arity(program[i].opcode); j++)
            is_live[program[i].args[j]] = true;
    }

    uint16_t moved[TW_MAX_INSTRUCTIONS] = {0};
    uint16_t count = 0;
    for (size_t i = 0; i < length; i++) {
        if (!is_live[i])
            continue;
        out_live[count] = program[i];
        for (int j = 0; j < tw_cuda_opcode_arity(program[i].opcode); j++)
            out_live[count].args[j] = moved[program[i].args[j]];
        moved[i] = count++;
    }
    return count;
}

/* Those that take about a hundred instructions or more, and so gain nothing from wide accesses. */
static bool is_long_function(const tw_instruction *instruction)
{
    switch (instruction->opcode) {
    case TW_EW_SIN:
    case TW_EW_COS:
    case TW_EW_TAN:
    case TW_EW_REMAINDER:
    case TW_EW_POWER:
        return true;
    default:
        return false;
    }
}

/* One access stores the widest output's pack, since a warp's stores then fill whole sectors. */
static int choose_pack_size(const tw_instruction *program, size_t length)
{
    int size = MOST_PACK_ELEMENTS, element_bytes = 0, long_functions = 0;
    for (const tw_instruction *at = program; at < program + length; at++) {
        if (at->opcode == TW_EW_STORE && tw_cuda_pack_size(at->dtype) < size)
            size = tw_cuda_pack_size(at->dtype);
        if (at->opcode == TW_EW_LOAD || at->opcode == TW_EW_STORE)
            element_bytes += (int)tw_dtype_size(at->dtype);
        long_functions += is_long_function(at);
    }
    while (size > 1 &&
           (size * element_bytes > MOST_PACK_BYTES || size * long_functions > MOST_LONG_FUNCTIONS))
        size /= 2;
    return size;
}

/* The immediate as a number of the wide type. */
static uint64_t constant_bits(const tw_instruction *constant)
{
    if (constant->dtype == TW_BOOL)
        return constant->immediate.integer != 0;
    if (tw_cuda_wide_type(constant->dtype) != TW_F32)
        return (uint64_t)constant->immediate.integer;
    float value = (float)constant->immediate.real;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

void tw_cuda_add_program(tw_cuda_builder *builder, const tw_instruction *program, size_t length,
                         const tw_cuda_tensor *operands, size_t input_count)
{
    tw_instruction live[TW_MAX_INSTRUCTIONS];
    size_t live_count = keep_live_instructions(program, length, live);

    tw_cuda_tensor accessed[TW_MAX_INSTRUCTIONS];
    uint64_t constants[TW_MAX_INSTRUCTIONS];
    tw_cuda_program_source source;
    tw_cuda_map map = {
        .file = "elementwise.cu",
        .preface = source.text,
        .function = "elementwise",
        .pack_size = choose_pack_size(live, live_count),
        .operands = accessed,
        .constants = constants,
    };
    for (const tw_instruction *at = live; at < live + live_count; at++) {
        if (at->opcode == TW_EW_LOAD)
            accessed[map.operand_count++] = operands[at->args[0]];
        else if (at->opcode == TW_EW_STORE)
            accessed[map.operand_count++] = operands[input_count + at->args[1]];
        else if (at->opcode == TW_EW_CONSTANT)
            constants[map.constant_count++] = constant_bits(at);
    }
    tw_cuda_program_source_write(live, live_count, map.pack_size, &source);
    tw_cuda_add_map(builder, &map);
}

static bool supports_program(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_instruction *program = node->attributes;
    size_t length = node->attributes_size / sizeof *program;
    if (length > TW_MAX_INSTRUCTIONS || node->input_count > TW_MAX_INSTRUCTIONS)
        return tw_cuda_decline(out_reason, "it takes at most %d instructions and as many inputs",
                               TW_MAX_INSTRUCTIONS);
    for (const tw_instruction *at = program; at < program + length; at++)
        if (!tw_cuda_opcode_is_known(at->opcode) || !tw_cuda_type_name(at->dtype))
            return tw_cuda_decline(out_reason, "it does not know the opcode %d in the type %d",
                                   (int)at->opcode, (int)at->dtype);
    return tw_cuda_supports_any(device, node, out_reason);
}

static void build_program(tw_cuda_builder *builder)
{
    const tw_node_view *node = builder->node;
    tw_cuda_tensor operands[2 * TW_MAX_INSTRUCTIONS];
    for (size_t i = 0; i < node->input_count; i++)
        operands[i] = tw_cuda_input(builder, i);
    for (size_t i = 0; i < node->output_count; i++)
        operands[node->input_count + i] = tw_cuda_output(builder, i);
    tw_cuda_add_program(builder, node->attributes, node->attributes_size / sizeof(tw_instruction),
                        operands, node->input_count);
}

TW_CUDA_KERNEL(tw_cuda_elementwise_kernel, TW_OP_ELEMENTWISE, supports_program, build_program);

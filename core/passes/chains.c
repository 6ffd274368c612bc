#include "core/passes/chains.h"

#include "ops/registry.h"

const tw_readers *tw_find_readers(tw_rewriter *rewriter)
{
    const tw_graph *graph = rewriter->source;
    const size_t *effects = tw_rewriter_count_effects(rewriter);
    tw_readers *readers = tw_rewriter_allocate(rewriter, graph->values.count, sizeof *readers);
    if (!effects || !readers)
        return NULL;

    for (size_t id = 0; id < graph->values.count; id++)
        readers[id].count = effects[id];
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const tw_node *node = graph->nodes.items[id];
        for (size_t i = 0; i < node->input_count; i++) {
            readers[node->inputs[i]->id].count++;
            readers[node->inputs[i]->id].last = node;
        }
    }
    return readers;
}

static bool gives_input(const tw_instruction *program, size_t position, size_t input)
{
    const tw_instruction *found = &program[position];
    if (found->opcode == TW_EW_CAST &&
        found->dtype == tw_dtype_accumulator(program[found->args[0]].dtype))
        found = &program[found->args[0]];
    return found->opcode == TW_EW_LOAD && found->args[0] == input;
}

bool tw_node_applies(const tw_node *node, tw_opcode opcode)
{
    if (node->op != &tw_op_elementwise || node->output_count != 1 ||
        node->input_count != (size_t)tw_opcode_arity(opcode))
        return false;
    const tw_instruction *program = node->attributes;
    const tw_instruction *store = &program[node->attributes_size / sizeof *program - 1];
    if (store->opcode != TW_EW_STORE || program[store->args[0]].opcode != opcode)
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (!gives_input(program, program[store->args[0]].args[i], i))
            return false;
    return true;
}

#include "primitives/program.h"

#include "spans/operations.h"

#define NO_STEP (-1)

/* The steps that hold an instruction's result: as its own type stores it, and in its compute type.
 * Either is made from the other when it is first needed. */
typedef struct result {
    int stored, computed;
} result;

typedef struct translator {
    const tw_cpu_vectors *vectors;
    const tw_node_view *node;
    const tw_instruction *instructions;
    tw_cpu_order order;
    tw_cpu_program *program;
    result results[TW_MAX_INSTRUCTIONS];
} translator;

static size_t instruction_count(const tw_node_view *node)
{
    return node->attributes_size / sizeof(tw_instruction);
}

/* For opcodes that have a span. */
static int arity(tw_opcode opcode)
{
    if (opcode == TW_EW_SELECT)
        return 3;
    return opcode >= TW_EW_ADD ? 2 : 1;
}

static tw_cpu_span *find_span(const tw_cpu_vectors *vectors, const tw_instruction *instructions,
                              const tw_instruction *instruction)
{
    int last_arg = instruction->args[arity(instruction->opcode) - 1];
    return tw_cpu_operation(vectors, instruction->opcode, instructions[last_arg].dtype);
}

bool tw_cpu_program_is_known(const tw_cpu_vectors *vectors, const tw_node_view *node,
                             tw_message *out_reason)
{
    const tw_instruction *instructions = node->attributes;
    size_t count = instruction_count(node);
    if (count > TW_MAX_INSTRUCTIONS)
        return tw_cpu_decline(out_reason, "the program has %zu instructions; expected at most %d",
                              count, TW_MAX_INSTRUCTIONS);

    for (const tw_instruction *at = instructions; at < instructions + count; at++) {
        unsigned opcode = at->opcode;
        bool known = opcode <= TW_EW_BITCAST ||
                     (opcode < TW_CPU_OPCODES && find_span(vectors, instructions, at));
        if (!known || tw_dtype_size(at->dtype) == 0)
            return tw_cpu_decline(out_reason, "opcode %u is unknown for element type %d", opcode,
                                  (int)at->dtype);
    }
    return true;
}

/* ---- Making steps ---- */

static int add_step(tw_cpu_program *program, tw_cpu_program_step step)
{
    program->steps[program->step_count] = step;
    return program->step_count++;
}

static int apply(tw_cpu_program *program, tw_cpu_span *span, const int *args, int arg_count)
{
    tw_cpu_program_step step = {
        .action = TW_CPU_APPLY, .is_invariant = true, .span = span, .arg_count = arg_count};
    for (int i = 0; i < arg_count; i++) {
        step.args[i] = args[i];
        step.is_invariant &= program->steps[args[i]].is_invariant;
    }
    return add_step(program, step);
}

static int convert(translator *self, int step, tw_dtype from, tw_dtype to)
{
    tw_cpu_conversion conversion = tw_cpu_conversion_plan(self->vectors, from, to);
    for (int i = 0; i < conversion.count; i++)
        step = apply(self->program, conversion.hops[i], &step, 1);
    return step;
}

static int stored(translator *self, int instruction)
{
    result *found = &self->results[instruction];
    tw_dtype dtype = self->instructions[instruction].dtype;
    if (found->stored == NO_STEP)
        found->stored = convert(self, found->computed, tw_cpu_compute_type(dtype), dtype);
    return found->stored;
}

static int computed(translator *self, int instruction)
{
    result *found = &self->results[instruction];
    tw_dtype dtype = self->instructions[instruction].dtype;
    if (found->computed == NO_STEP)
        found->computed = convert(self, found->stored, dtype, tw_cpu_compute_type(dtype));
    return found->computed;
}

/* ---- Translating instructions ---- */

static result translate_load(translator *self, const tw_instruction *instruction)
{
    tw_cpu_program *program = self->program;
    size_t input = instruction->args[0];
    tw_cpu_walk walk = tw_cpu_walk_plan(&self->node->inputs[input], &self->order);
    tw_cpu_program_step step = {.action = TW_CPU_READ,
                                .is_invariant = walk.rank == 1 && walk.strides[0] == 0,
                                .access = program->read_count};
    program->reads[program->read_count++] = (tw_cpu_access){walk, input, program->step_count};
    return (result){add_step(program, step), NO_STEP};
}

static result translate_constant(translator *self, const tw_instruction *instruction)
{
    tw_dtype dtype = instruction->dtype;
    tw_cpu_element immediate = {.scalar = instruction->immediate};
    tw_cpu_program_step step = {
        .action = TW_CPU_FILL,
        .is_invariant = true,
        .constant =
            tw_cpu_convert_element(self->vectors, immediate, tw_cpu_wide_type(dtype), dtype),
        .constant_size = tw_dtype_size(dtype),
    };
    return (result){add_step(self->program, step), NO_STEP};
}

static result translate_store(translator *self, const tw_instruction *instruction)
{
    tw_cpu_program *program = self->program;
    size_t output = instruction->args[1];
    int step = stored(self, instruction->args[0]);
    program->steps[step].must_copy = self->node->output_count > 1;
    program->writes[program->write_count++] =
        (tw_cpu_access){tw_cpu_walk_plan(&self->node->outputs[output], &self->order),
                        self->node->input_count + output, step};
    return (result){NO_STEP, NO_STEP};
}

static result translate_cast(translator *self, const tw_instruction *instruction)
{
    int source = instruction->args[0];
    tw_dtype from = tw_cpu_compute_type(self->instructions[source].dtype);
    return (result){convert(self, computed(self, source), from, instruction->dtype), NO_STEP};
}

static result translate_bitcast(translator *self, const tw_instruction *instruction)
{
    /* A bool holds 0 or 1, whatever the byte was. */
    if (instruction->dtype == TW_BOOL)
        return translate_cast(self, instruction);
    return (result){stored(self, instruction->args[0]), NO_STEP};
}

/* An integer in 64 bits, with zeros where its compute type would repeat the sign. */
static int zero_extended(translator *self, int instruction)
{
    static const tw_dtype unsigned_types[] = {
        [1] = TW_U8, [2] = TW_U16, [4] = TW_U32, [8] = TW_U64};
    size_t size = tw_dtype_size(self->instructions[instruction].dtype);
    return convert(self, stored(self, instruction), unsigned_types[size], TW_U64);
}

static result translate_operation(translator *self, const tw_instruction *instruction)
{
    int args[3];
    int arg_count = arity(instruction->opcode);
    for (int i = 0; i < arg_count; i++) {
        bool is_shifted = i == 0 && instruction->opcode == TW_EW_SHIFT_RIGHT;
        args[i] = is_shifted ? zero_extended(self, instruction->args[i])
                             : computed(self, instruction->args[i]);
    }
    tw_cpu_span *span = find_span(self->vectors, self->instructions, instruction);
    int step = apply(self->program, span, args, arg_count);

    /* A float may keep its extra precision, but an integer must wrap. */
    tw_dtype dtype = instruction->dtype;
    if (tw_dtype_is_float(dtype))
        return (result){NO_STEP, step};
    return (result){convert(self, step, tw_cpu_compute_type(dtype), dtype), NO_STEP};
}

static result translate(translator *self, const tw_instruction *instruction)
{
    switch (instruction->opcode) {
    case TW_EW_LOAD:
        return translate_load(self, instruction);
    case TW_EW_CONSTANT:
        return translate_constant(self, instruction);
    case TW_EW_STORE:
        return translate_store(self, instruction);
    case TW_EW_CAST:
        return translate_cast(self, instruction);
    case TW_EW_BITCAST:
        return translate_bitcast(self, instruction);
    default:
        return translate_operation(self, instruction);
    }
}

/* ---- Sharing buffers, so that a long program stays in the first-level cache ---- */

static void find_last_uses(tw_cpu_program *program)
{
    tw_cpu_program_step *steps = program->steps;
    for (int i = 0; i < program->step_count; i++) {
        steps[i].last_use = i;
        for (int arg = 0; arg < steps[i].arg_count; arg++)
            steps[steps[i].args[arg]].last_use = i;
    }
    for (int i = 0; i < program->write_count; i++)
        steps[program->writes[i].step].last_use = program->step_count;
}

static void assign_slots(tw_cpu_program *program)
{
    int busy_until[TW_CPU_MAX_STEPS] = {0};
    for (int i = 0; i < program->step_count; i++) {
        tw_cpu_program_step *step = &program->steps[i];
        /* An invariant outlives the tile, so it has a slot to itself. */
        int slot = step->is_invariant ? program->slot_count : 0;
        while (slot < program->slot_count && busy_until[slot] >= i)
            slot++;
        if (slot == program->slot_count)
            program->slot_count++;
        step->slot = slot;
        busy_until[slot] = step->is_invariant ? program->step_count : step->last_use;
    }
}

/* ---- Storage: the reads, the writes and the steps ---- */

size_t tw_cpu_program_bytes(const tw_node_view *node)
{
    return instruction_count(node) *
           (sizeof(tw_cpu_access) + TW_CPU_STEPS_PER_INSTRUCTION * sizeof(tw_cpu_program_step));
}

tw_cpu_program tw_cpu_program_translate(const tw_cpu_vectors *vectors, const tw_node_view *node,
                                        void *storage)
{
    const tw_instruction *instructions = node->attributes;
    size_t count = instruction_count(node);
    size_t loads = 0;
    for (size_t i = 0; i < count; i++)
        loads += instructions[i].opcode == TW_EW_LOAD;

    tw_cpu_access *accesses = storage;
    tw_cpu_program program = {
        .reads = accesses,
        .writes = accesses + loads,
        .steps = (tw_cpu_program_step *)(accesses + count),
    };
    translator self = {
        .vectors = vectors,
        .node = node,
        .instructions = instructions,
        .order = tw_cpu_order_by_stride(&node->outputs[0], TW_CPU_ALL_AXES),
        .program = &program,
    };
    for (size_t i = 0; i < count; i++)
        self.results[i] = translate(&self, &instructions[i]);
    find_last_uses(&program);
    assign_slots(&program);
    return program;
}

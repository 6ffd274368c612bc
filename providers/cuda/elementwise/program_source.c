/* The text for the sum of a bf16 tensor and a constant ends like this:
 *
 *     __device__ __forceinline__ void run_program(const map_cursor<N, OPERANDS> &cursor)
 *     {
 *         const auto p0 = cursor.load<bf16>(0);
 *         packed<bf16, N> p3 = {};
 *     #pragma unroll
 *         for (int i = 0; i < N; i++) {
 *             const bf16 v0 = p0.get(i);
 *             const bf16 v1 = cursor.constant<bf16>(0);
 *             const f32 v2 = add(widen(v0), widen(v1));
 *             p3.put(i, narrow<bf16>(v2));
 *         }
 *         cursor.store(1, p3);
 *     }
 */
#include "elementwise/program_source.h"

#include <stdarg.h>
#include <stdio.h>

#include "layouts.h"
#include "messages.h"

typedef struct spelling {
    const char *function; /* of kernels/opcodes.cuh */
    const char *math;     /* for floats instead, if given: that of f64, to which f32 adds an f */
    const char *infix;
} spelling;

static const spelling spellings[] = {
    [TW_EW_NOT] = {.function = "invert"},
    [TW_EW_NEGATE] = {.function = "negate"},
    [TW_EW_ABS] = {.function = "magnitude", .math = "fabs"},
    [TW_EW_SIGN] = {.function = "sign"},
    [TW_EW_RELU] = {.function = "relu"},

    [TW_EW_FLOOR] = {.math = "floor"},
    [TW_EW_CEIL] = {.math = "ceil"},
    [TW_EW_ROUND] = {.math = "rint"},
    [TW_EW_SQRT] = {.math = "sqrt"},
    [TW_EW_EXP] = {.math = "exp"},
    [TW_EW_EXPM1] = {.math = "expm1"},
    [TW_EW_LOG] = {.math = "log"},
    [TW_EW_LOG1P] = {.math = "log1p"},
    [TW_EW_SIGMOID] = {.math = "sigmoid"},
    [TW_EW_ERF] = {.math = "erf"},
    [TW_EW_SIN] = {.math = "sin"},
    [TW_EW_COS] = {.math = "cos"},
    [TW_EW_TAN] = {.math = "tan"},
    [TW_EW_ASIN] = {.math = "asin"},
    [TW_EW_ACOS] = {.math = "acos"},
    [TW_EW_ATAN] = {.math = "atan"},
    [TW_EW_SINH] = {.math = "sinh"},
    [TW_EW_COSH] = {.math = "cosh"},
    [TW_EW_TANH] = {.math = "tanh"},
    [TW_EW_ASINH] = {.math = "asinh"},
    [TW_EW_ACOSH] = {.math = "acosh"},
    [TW_EW_ATANH] = {.math = "atanh"},

    [TW_EW_ADD] = {.function = "add"},
    [TW_EW_SUBTRACT] = {.function = "subtract"},
    [TW_EW_MULTIPLY] = {.function = "multiply"},
    [TW_EW_DIVIDE] = {.function = "divide"},
    [TW_EW_REMAINDER] = {.function = "modulo", .math = "fmod"},
    [TW_EW_POWER] = {.function = "power", .math = "pow"},
    [TW_EW_MAXIMUM] = {.function = "maximum"},
    [TW_EW_MINIMUM] = {.function = "minimum"},

    [TW_EW_AND] = {.infix = "&"},
    [TW_EW_OR] = {.infix = "|"},
    [TW_EW_XOR] = {.infix = "^"},
    [TW_EW_SHIFT_LEFT] = {.function = "shift_left"},
    [TW_EW_SHIFT_RIGHT] = {.function = "shift_right"},

    [TW_EW_EQUAL] = {.infix = "=="},
    [TW_EW_LESS] = {.infix = "<"},
    [TW_EW_LESS_EQUAL] = {.infix = "<="},
    [TW_EW_SELECT] = {.function = "choose"},
};

bool tw_cuda_opcode_is_known(tw_opcode opcode)
{
    return (size_t)opcode < TW_CUDA_COUNT_OF(spellings);
}

int tw_cuda_opcode_arity(tw_opcode opcode)
{
    if (opcode == TW_EW_LOAD || opcode == TW_EW_CONSTANT)
        return 0;
    if (opcode == TW_EW_SELECT)
        return 3;
    return opcode < TW_EW_ADD ? 1 : 2;
}

typedef struct writer {
    const tw_instruction *program;
    size_t length;
    tw_cuda_program_source *source;
} writer;

/* The text has more room for each instruction than the longest one needs. */
__attribute__((format(printf, 2, 3))) static void print(const writer *self, const char *format, ...)
{
    tw_cuda_program_source *source = self->source;
    size_t room = sizeof source->text - source->length;
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(source->text + source->length, room, format, arguments);
    va_end(arguments);
    source->length += length < room ? length : room - 1;
}

static size_t count_before(const writer *self, size_t position, tw_opcode opcode)
{
    size_t count = 0;
    for (size_t i = 0; i < position; i++)
        count += self->program[i].opcode == opcode;
    return count;
}

static size_t operands_before(const writer *self, size_t position)
{
    return count_before(self, position, TW_EW_LOAD) + count_before(self, position, TW_EW_STORE);
}

/* ---- Expressions ---- */

/* Arithmetic leaves its result in the wide type, until that is cast or stored. */
static tw_dtype held_type(const tw_instruction *instruction)
{
    bool is_arithmetic = instruction->opcode > TW_EW_BITCAST;
    return is_arithmetic ? tw_cuda_wide_type(instruction->dtype) : instruction->dtype;
}

/* wanted is the result's own type or its wide type. */
static void print_result(const writer *self, unsigned position, tw_dtype wanted)
{
    const tw_instruction *instruction = &self->program[position];
    if (held_type(instruction) == wanted)
        print(self, "v%u", position);
    else if (instruction->dtype == wanted)
        print(self, "narrow<%s>(v%u)", tw_cuda_type_name(wanted), position);
    else
        print(self, "widen(v%u)", position);
}

static void print_rounded_argument(const writer *self, const tw_instruction *instruction)
{
    print_result(self, instruction->args[0], self->program[instruction->args[0]].dtype);
}

static void print_arithmetic(const writer *self, const tw_instruction *instruction)
{
    const spelling *spelled = &spellings[instruction->opcode];
    if (spelled->math && tw_dtype_is_float(instruction->dtype))
        print(self, "%s%s", spelled->math, instruction->dtype == TW_F64 ? "" : "f");
    else if (spelled->function)
        print(self, "%s", spelled->function);

    print(self, "(");
    for (int i = 0; i < tw_cuda_opcode_arity(instruction->opcode); i++) {
        if (i > 0 && spelled->infix)
            print(self, " %s ", spelled->infix);
        else if (i > 0)
            print(self, ", ");
        unsigned argument = instruction->args[i];
        print_result(self, argument, tw_cuda_wide_type(self->program[argument].dtype));
    }
    print(self, ")");
}

static void print_expression(const writer *self, size_t position)
{
    const tw_instruction *instruction = &self->program[position];
    const char *type = tw_cuda_type_name(instruction->dtype);
    switch (instruction->opcode) {
    case TW_EW_LOAD:
        print(self, "p%zu.get(i)", position);
        break;
    case TW_EW_CONSTANT:
        print(self, "cursor.constant<%s>(%zu)", type, count_before(self, position, TW_EW_CONSTANT));
        break;
    case TW_EW_CAST:
    case TW_EW_BITCAST:
        print(self, "%s<%s>(", instruction->opcode == TW_EW_CAST ? "cast" : "bit_cast", type);
        print_rounded_argument(self, instruction);
        print(self, ")");
        break;
    default:
        print_arithmetic(self, instruction);
    }
}

/* ---- Statements ---- */

static void print_packs(const writer *self)
{
    for (size_t i = 0; i < self->length; i++) {
        const char *type = tw_cuda_type_name(self->program[i].dtype);
        if (self->program[i].opcode == TW_EW_LOAD)
            print(self, "    const auto p%zu = cursor.load<%s>(%zu);\n", i, type,
                  operands_before(self, i));
        else if (self->program[i].opcode == TW_EW_STORE)
            print(self, "    packed<%s, N> p%zu = {};\n", type, i);
    }
}

static void print_loop(const writer *self)
{
    print(self, "#pragma unroll\n    for (int i = 0; i < N; i++) {\n");
    for (size_t i = 0; i < self->length; i++) {
        const tw_instruction *instruction = &self->program[i];
        if (instruction->opcode == TW_EW_STORE) {
            print(self, "        p%zu.put(i, ", i);
            print_rounded_argument(self, instruction);
            print(self, ");\n");
        } else {
            print(self, "        const %s v%zu = ", tw_cuda_type_name(held_type(instruction)), i);
            print_expression(self, i);
            print(self, ";\n");
        }
    }
    print(self, "    }\n");
}

static void print_stores(const writer *self)
{
    for (size_t i = 0; i < self->length; i++)
        if (self->program[i].opcode == TW_EW_STORE)
            print(self, "    cursor.store(%zu, p%zu);\n", operands_before(self, i), i);
}

void tw_cuda_program_source_write(const tw_instruction *program, size_t length, int pack_size,
                                  tw_cuda_program_source *out_source)
{
    const writer self = {program, length, out_source};
    out_source->length = 0;
    print(&self,
          "#include \"map.cuh\"\n"
          "#include \"opcodes.cuh\"\n"
          "constexpr int N = %d, OPERANDS = %zu, CONSTANTS = %zu;\n"
          "__device__ __forceinline__ void run_program(const map_cursor<N, OPERANDS> &cursor)\n"
          "{\n",
          pack_size, operands_before(&self, length), count_before(&self, length, TW_EW_CONSTANT));
    print_packs(&self);
    print_loop(&self);
    print_stores(&self);
    print(&self, "}\n");
}

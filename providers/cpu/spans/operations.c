#include "spans/operations.h"

tw_dtype tw_cpu_compute_type(tw_dtype dtype)
{
    if (dtype == TW_F64 || dtype == TW_U64 || dtype == TW_BOOL)
        return dtype;
    return tw_dtype_is_float(dtype) ? TW_F32 : TW_I64;
}

tw_dtype tw_cpu_wide_type(tw_dtype dtype)
{
    if (tw_dtype_is_float(dtype))
        return TW_F64;
    return dtype == TW_U64 ? TW_U64 : TW_I64;
}

tw_cpu_span *tw_cpu_operation(const tw_cpu_vectors *vectors, tw_opcode opcode, tw_dtype dtype)
{
    if ((unsigned)opcode >= TW_CPU_OPCODES)
        return NULL;

    switch (tw_cpu_compute_type(dtype)) {
    case TW_F32:
        return vectors->operations[opcode];
    case TW_F64:
        return tw_cpu_double_operations[opcode];
    case TW_BOOL:
        return tw_cpu_bool_operations[opcode];
    default:
        if (tw_cpu_integer_operations[opcode])
            return tw_cpu_integer_operations[opcode];
        return (dtype == TW_U64 ? tw_cpu_unsigned_operations : tw_cpu_signed_operations)[opcode];
    }
}

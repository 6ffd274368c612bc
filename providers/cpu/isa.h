/* Tables of loops that are compiled once for each instruction set; see tw_add_cpu_isa_source in
 * CMakeLists.txt. Such a source defines its table as TW_CPU_FOR_THIS_ISA(name). */
#ifndef TW_CPU_ISA_H
#define TW_CPU_ISA_H

#include "device.h"

#if defined(TW_CPU_COMPILES_AVX512)
#define TW_CPU_FOR_THIS_ISA(name) name##_avx512
#elif defined(TW_CPU_COMPILES_AVX2)
#define TW_CPU_FOR_THIS_ISA(name) name##_avx2
#else
#define TW_CPU_FOR_THIS_ISA(name) name##_baseline
#endif

/* Declares every version of a table. */
#define TW_CPU_DECLARE_TABLES(type, name) \
    extern const type name##_baseline, name##_avx2, name##_avx512

/* The address of the version for a device. */
#ifdef __x86_64__
#define TW_CPU_TABLE_OF(device, name)                \
    ((device)->isa == TW_CPU_AVX512 ? &name##_avx512 \
     : (device)->isa == TW_CPU_AVX2 ? &name##_avx2   \
                                    : &name##_baseline)
#else
#define TW_CPU_TABLE_OF(device, name) ((void)(device), &name##_baseline)
#endif

#endif

/* The values of TRAINWRIGHT_CPU_ISA that may choose different code on this architecture. */
#ifndef TW_TESTS_CPU_ISA_CAPS_H
#define TW_TESTS_CPU_ISA_CAPS_H

#ifdef __x86_64__
static const char *const tw_isa_caps[] = {"baseline", "avx2", "avx512"};
#else
static const char *const tw_isa_caps[] = {"baseline"};
#endif

#endif

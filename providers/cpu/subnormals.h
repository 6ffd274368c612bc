/* Taking subnormal floats for zeros. Many x86 processors need a hundred cycles or more for each
 * operation on one; elsewhere they cost little, and these calls do nothing. */
#ifndef TW_CPU_SUBNORMALS_H
#define TW_CPU_SUBNORMALS_H

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

typedef unsigned tw_cpu_float_mode;

/* Affects the calling thread, which must restore the mode that this returns. The compiler may move
 * arithmetic across either call, so what is meant belongs in a function of another file. */
static inline tw_cpu_float_mode tw_cpu_flush_subnormals(void)
{
#ifdef __x86_64__
    tw_cpu_float_mode mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return mode;
#else
    return 0;
#endif
}

static inline void tw_cpu_restore_float_mode(tw_cpu_float_mode mode)
{
#ifdef __x86_64__
    _mm_setcsr(mode);
#else
    (void)mode;
#endif
}

#endif

/* What all of the CPU provider's kernels share. Every call has finished when it returns, so there
 * are no streams. */
#ifndef TW_CPU_DEVICE_H
#define TW_CPU_DEVICE_H

#include <trainwright/provider.h>

/* The instruction set of the vector code, chosen when the device is opened. */
typedef enum tw_cpu_isa {
    TW_CPU_BASELINE,
    TW_CPU_AVX2,
    TW_CPU_AVX512,
} tw_cpu_isa;

struct tw_device {
    int threads; /* at least 1 */
    tw_cpu_isa isa;
    struct tw_dnn *dnn; /* see dnn/dnn.h */
};

/* Writes the cause and returns code, for prepare and launch. */
tw_code tw_cpu_fail(tw_message *out_error, tw_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Writes the reason and returns false, for supports. */
bool tw_cpu_decline(tw_message *out_reason, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif

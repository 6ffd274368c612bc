/* Striking a job at every point in turn. */
#ifndef TW_TESTS_ENDURANCE_SWEEP_H
#define TW_TESTS_ENDURANCE_SWEEP_H

#include "tests/endurance/job.h"

typedef enum tw_blow {
    TW_BLOW_MISSED,   /* the call ended before the fault was due */
    TW_BLOW_HARMLESS, /* the call must succeed */
    TW_BLOW_BEARABLE, /* it may */
    TW_BLOW_FATAL,    /* it must not */
} tw_blow;

typedef struct tw_fault_kind {
    const char *name;
    tw_code code;                                   /* of the calls that it fails */
    void (*begin)(size_t number, const void *data); /* number counts from 1 */
    tw_blow (*end)(void);
    const void *data;
} tw_fault_kind;

/* For each of the calls that has a name, strikes the first point in it, then the second, and so on,
 * each time in a process of its own. Asserts that
 *
 *   - the call gives the kind's code, or succeeds without a warning;
 *   - a failure leaves the trainer and the folder out/ as they were, except that a partly
 *     loaded trainer refuses all use, and that tw_job_fit leaves each file old or new;
 *   - after repeating a call that failed, the job ends with the bits of an undisturbed one;
 *   - it then holds no memory, descriptor, mapping or thread. */
void tw_sweep(const char *device, const tw_call *calls, tw_fault_kind kind);

#endif

/* Ending one of the benchmark's programs with a message. */
#ifndef TW_BENCH_FAILURE_H
#define TW_BENCH_FAILURE_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <trainwright/trainwright.h>

static inline _Noreturn void fail(const char *message)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
    exit(EXIT_FAILURE);
}

static inline void check(tw_status status)
{
    if (status)
        fail(tw_status_message(status));
}

#endif

/* Timing, for the benchmark's programs. */
#ifndef TW_BENCH_TIMING_H
#define TW_BENCH_TIMING_H

/* Seconds since some fixed moment. */
double seconds_now(void);

/* The processor's seconds that all threads have used, in the system too. */
double cpu_seconds_now(void);

/* Calls work once to warm up, then again for about this long, and returns a call's median time. */
double median_seconds(void (*work)(void *subject), void *subject, double duration);

#endif

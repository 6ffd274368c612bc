#include "timing.h"

#include <stdlib.h>
#include <time.h>

enum {
    FEWEST_CALLS = 3,
    MOST_CALLS = 1000
};

static double read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double seconds_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double cpu_seconds_now(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

static int shortest_first(const void *first, const void *second)
{
    double a = *(const double *)first;
    double b = *(const double *)second;
    return (a > b) - (a < b);
}

double median_seconds(void (*work)(void *subject), void *subject, double duration)
{
    work(subject);

    double times[MOST_CALLS];
    size_t count = 0;
    double end = seconds_now() + duration;
    while (count < FEWEST_CALLS || (count < MOST_CALLS && seconds_now() < end)) {
        double start = seconds_now();
        work(subject);
        times[count++] = seconds_now() - start;
    }
    qsort(times, count, sizeof *times, shortest_first);
    return times[count / 2];
}

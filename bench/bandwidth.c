/* Prints the GB/s, read and written together, at which all threads update arrays in place.
 *
 * The pattern is an optimizer's: several arrays stream side by side, which lets a core keep more
 * loads under way than one array does. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "timing.h"

#define DURATION_SECONDS 0.3

enum {
    STREAMS = 3,
    /* Far beyond any cache. It is no power of two, lest the streams compete for the cache's sets.
     */
    STREAM_LENGTH = 90 * 1000 * 1000
};

static void update(void *subject)
{
    float *restrict first = subject;
    float *restrict second = first + STREAM_LENGTH;
    float *restrict third = second + STREAM_LENGTH;
#pragma omp parallel for simd schedule(static)
    for (size_t i = 0; i < STREAM_LENGTH; i++) {
        first[i] += 1;
        second[i] += 1;
        third[i] += 1;
    }
}

int main(void)
{
    size_t bytes = sizeof(float) * STREAMS * STREAM_LENGTH;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        perror("bandwidth");
        return EXIT_FAILURE;
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    printf("%f\n", 2e-9 * (double)bytes / median_seconds(update, memory, DURATION_SECONDS));
    return EXIT_SUCCESS;
}

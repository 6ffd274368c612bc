/* Copying between any strides, as a kernel and as a part of others. */
#ifndef TW_CPU_PRIMITIVES_COPY_H
#define TW_CPU_PRIMITIVES_COPY_H

#include "parallel.h"
#include "walk.h"

/* The tensors are stacks of planes, and each task moves one block of one plane. */
typedef struct tw_cpu_copy_plan {
    tw_cpu_walk target_planes, source_planes;
    tw_cpu_run rows, columns;
    int64_t block_height, block_width;
} tw_cpu_copy_plan;

tw_cpu_copy_plan tw_cpu_copy_prepare(const tw_layout *target, const tw_layout *source);
tw_cpu_work tw_cpu_copy_work(const tw_cpu_copy_plan *plan, int threads);
/* Carries out the tasks from begin to end - 1. */
void tw_cpu_copy_blocks(const tw_cpu_copy_plan *plan, char *target, const char *source,
                        int64_t begin, int64_t end);

#endif

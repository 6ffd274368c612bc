/* Copying between any strides, as a kernel and as a part of others. */
#ifndef TW_CPU_COPY_H
#define TW_CPU_COPY_H

#include "parallel.h"
#include "walk.h"

/* The tensors are stacks of planes, and each task moves one block of one plane. */
typedef struct tw_cpu_copy_plan {
    tw_cpu_walk target_planes, source_planes;
    tw_cpu_run rows, columns;
    int64_t block_height, block_width;
    tw_cpu_work work;
} tw_cpu_copy_plan;

tw_cpu_copy_plan tw_cpu_copy_prepare(int threads, const tw_layout *target, const tw_layout *source);
void tw_cpu_copy_run(const tw_cpu_copy_plan *plan, void *target, void *source);

#endif

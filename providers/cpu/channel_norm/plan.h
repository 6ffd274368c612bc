/* Batch norm, with or without a ReLU, group norm and their gradients, on channels-first or
 * channels-last tensors. Batch norm is taken as the group norm of one sample, the whole batch, with
 * a group for each channel.
 *
 * All take three steps: sum two moments of each channel in parts, turn each group's sums into a few
 * coefficients, and apply those to every element. The parts depend on the shape alone, and so does
 * the result. */
#ifndef TW_CPU_CHANNEL_NORM_PLAN_H
#define TW_CPU_CHANNEL_NORM_PLAN_H

#include "floats.h"
#include "kernels.h"
#include "port.h"

/* The inputs of the forward ops and of the gradients, and then the outputs of each. */
enum {
    X,
    SCALE,
    BIAS,
    ADDEND
};
enum {
    MEAN = SCALE + 1,
    VARIANCE,
    DY,
    SAVED_Y
};
enum {
    Y,
    NEW_MEAN,
    NEW_VARIANCE
};
enum {
    DX,
    DSCALE,
    DBIAS,
    DADDEND
};

/* x is [samples, rows, channels, plane] in memory. A task is one part of a sample's rows for one
 * block of channels: up to a tile of them if plane is 1, and otherwise one. A slot is one channel
 * of one sample; slots and groups are numbered through all samples. */
typedef struct tw_norm_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    tw_cpu_floats type; /* of the operands that are shaped like x */
    size_t input_count;
    bool is_gradient, rectifies;
    tw_norm_attributes attributes;
    int64_t samples, rows, channels, plane;
    int64_t slots, groups, group_size;
    int64_t width, blocks;
    int64_t parts, part_rows;
    int64_t strip_rows; /* short rows of interleaved channels are taken several at a time */
} tw_norm_plan;

static inline void *tw_norm_output_at(const tw_cpu_share *share, size_t output)
{
    const tw_norm_plan *plan = share->plan;
    return share->operands[plan->input_count + output];
}

/* ---- Scratch ---- */

typedef struct tw_norm_workspace {
    double *sums, *products; /* [parts, slots]; the first part comes to hold the totals */
    /* [slots]. In the forward op, centers holds what the moments are taken about until the mean is
     * known. */
    float *centers, *slopes, *offsets, *gains;
} tw_norm_workspace;

static inline size_t tw_norm_workspace_bytes(const tw_norm_plan *plan)
{
    return plan->slots * (2 * plan->parts * sizeof(double) + 4 * sizeof(float));
}

static inline tw_norm_workspace tw_norm_workspace_of(const tw_cpu_share *share)
{
    const tw_norm_plan *plan = share->plan;
    tw_norm_workspace space = {.sums = share->scratch};
    space.products = space.sums + plan->parts * plan->slots;
    space.centers = (float *)(space.products + plan->parts * plan->slots);
    space.slopes = space.centers + plan->slots;
    space.offsets = space.slopes + plan->slots;
    space.gains = space.offsets + plan->slots;
    return space;
}

/* ---- The steps ---- */

/* The first and the last, on tasks. */
tw_cpu_worker tw_norm_sum_moments, tw_norm_apply_coefficients;
/* The one between, on groups. */
tw_cpu_worker tw_norm_find_coefficients;
/* The gradients of the scale and the bias, on channels, once the coefficients are found. */
tw_cpu_worker tw_norm_sum_over_samples;

#endif

/* Visiting strided tensors. A kernel chooses an order of axes, and gives each operand a walk in
 * that order. The operands then agree on every element's position, its number in the visit, however
 * differently their own axes merge. Strides and offsets count elements. */
#ifndef TW_CPU_WALK_H
#define TW_CPU_WALK_H

#include <trainwright/provider.h>

/* Elements that kernels handle at a time, so that several buffers fit the first-level cache. */
#define TW_CPU_TILE 512

/* A set of axes, in which bit i stands for axis i. */
#define TW_CPU_ALL_AXES UINT32_MAX

int64_t tw_cpu_count(const tw_layout *layout);
/* The number of lines along an axis: the product of the other sizes. */
int64_t tw_cpu_line_count(const tw_layout *layout, int axis);

/* Axes from the outermost to the innermost. */
typedef struct tw_cpu_order {
    int count;
    int axes[TW_MAX_RANK];
} tw_cpu_order;

/* The given axes, less those of size 1, in the order that is kindest to the layout's memory. */
tw_cpu_order tw_cpu_order_by_stride(const tw_layout *layout, uint32_t axes);
tw_cpu_order tw_cpu_order_row_major(const tw_layout *layout);
/* The axes of outer, and within them those of inner. */
tw_cpu_order tw_cpu_order_join(tw_cpu_order outer, tw_cpu_order inner);
/* Every axis, with this one innermost, so that each line along it has consecutive positions. */
tw_cpu_order tw_cpu_order_lines(const tw_layout *layout, int axis);
uint32_t tw_cpu_order_axes(const tw_cpu_order *order);

/* Elements that are evenly spaced in each of two tensors. */
typedef struct tw_cpu_run {
    int64_t length;
    int64_t target_stride, source_stride;
} tw_cpu_run;

/* Removes from the end of order as many axes as form one run. Sizes are the target's. */
tw_cpu_run tw_cpu_order_take_run(tw_cpu_order *order, const tw_layout *target,
                                 const tw_layout *source);

/* An order's axes in one tensor, merged where its strides allow. */
typedef struct tw_cpu_walk {
    tw_dtype dtype;
    int rank; /* at least 1 */
    int64_t count;
    int64_t dims[TW_MAX_RANK];
    int64_t strides[TW_MAX_RANK];
} tw_cpu_walk;

tw_cpu_walk tw_cpu_walk_plan(const tw_layout *layout, const tw_cpu_order *order);

static inline bool tw_cpu_walk_is_contiguous(const tw_cpu_walk *walk)
{
    return walk->rank == 1 && walk->strides[0] == 1;
}

/* Whether the elements fill their memory without gaps, in row-major order. */
bool tw_cpu_is_dense(const tw_layout *layout);
/* Whether they do so with the axes in any order, and the same order as model's. */
bool tw_cpu_is_packed_like(const tw_layout *layout, const tw_layout *model);

int64_t tw_cpu_walk_offset(const tw_cpu_walk *walk, int64_t position);
/* The offsets of count consecutive positions. */
void tw_cpu_walk_offsets(const tw_cpu_walk *walk, int64_t position, int64_t count,
                         int64_t *out_offsets);

/* Finds count consecutive elements: in the tensor if they are adjacent there, and otherwise in
 * buffer, into which it gathers them. */
const void *tw_cpu_walk_read(const tw_cpu_walk *walk, const void *tensor, int64_t position,
                             int64_t count, void *buffer);
void tw_cpu_walk_write(const tw_cpu_walk *walk, void *tensor, int64_t position, int64_t count,
                       const void *elements);

/* Copies a block of elements of this size. The two sides are apart, or are the same elements. */
void tw_cpu_move(size_t size, void *target, const void *source, tw_cpu_run rows,
                 tw_cpu_run columns);

#define TW_CPU_ONE_ROW ((tw_cpu_run){.length = 1})

#endif

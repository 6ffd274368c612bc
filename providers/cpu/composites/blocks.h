/* Cutting many tensors into blocks, which are numbered end to end and serve as tasks. The blocks
 * depend on the tensors' sizes alone, and so do sums that are taken a block at a time. */
#ifndef TW_CPU_COMPOSITES_BLOCKS_H
#define TW_CPU_COMPOSITES_BLOCKS_H

#include "parallel.h"
#include "walk.h"

#define TW_CPU_BLOCK_SIZE 2048

typedef struct tw_cpu_blocked_tensor {
    int64_t count;       /* of elements */
    tw_cpu_range blocks; /* all are full but the last */
} tw_cpu_blocked_tensor;

typedef struct tw_cpu_blocking {
    int64_t count, mean_size; /* of the blocks */
} tw_cpu_blocking;

/* Fills count tensors, whose layouts are spacing apart in their array. */
static inline tw_cpu_blocking tw_cpu_cut_into_blocks(tw_cpu_blocked_tensor *out_tensors,
                                                     const tw_layout *layouts, size_t count,
                                                     size_t spacing)
{
    int64_t blocks = 0, elements = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t size = tw_cpu_count(&layouts[i * spacing]);
        int64_t end = blocks + tw_cpu_pieces(size, TW_CPU_BLOCK_SIZE);
        out_tensors[i] = (tw_cpu_blocked_tensor){size, {blocks, end}};
        blocks = end;
        elements += size;
    }
    return (tw_cpu_blocking){blocks, elements / tw_cpu_max(blocks, 1)};
}

/* Consecutive elements of one tensor. */
typedef struct tw_cpu_block {
    size_t tensor;
    int64_t first, count;
} tw_cpu_block;

/* Finds a block, which lies in the tensor numbered earliest or in a later one. */
static inline tw_cpu_block tw_cpu_block_at(const tw_cpu_blocked_tensor *tensors, int64_t index,
                                           size_t earliest)
{
    size_t tensor = earliest;
    while (tensors[tensor].blocks.end <= index)
        tensor++;
    int64_t first = (index - tensors[tensor].blocks.begin) * TW_CPU_BLOCK_SIZE;
    int64_t count = tw_cpu_min(tensors[tensor].count - first, TW_CPU_BLOCK_SIZE);
    return (tw_cpu_block){tensor, first, count};
}

#endif

/* Launching the kernels that visit their operands through kernels/map.cuh. */
#ifndef TW_CUDA_MAP_H
#define TW_CUDA_MAP_H

#include "elementwise/traversal.h"

typedef struct tw_cuda_map {
    const char *file, *preface, *function; /* as in a tw_cuda_launch */
    int pack_size;                         /* the function's N */
    /* Of one shape, with an output last. With the constants, at most TW_CUDA_MOST_OPERANDS. */
    const tw_cuda_tensor *operands;
    size_t operand_count;
    const uint64_t *constants;
    size_t constant_count;
} tw_cuda_map;

void tw_cuda_add_map(tw_cuda_builder *builder, const tw_cuda_map *map);

#endif

/* Standing in for an operand with a copy in scratch, of another type or with other strides. */
#ifndef TW_CPU_DNN_STAGE_H
#define TW_CPU_DNN_STAGE_H

#include "parallel.h"
#include "port.h"
#include "primitives/copy.h"

/* Zeroed for an operand that is used where it is. */
typedef struct tw_stage {
    bool is_copied;
    size_t offset; /* of the copy in scratch */
    /* Elements that keep their type move in blocks, which suit a transpose; others in tiles. */
    bool moves_blocks;
    tw_cpu_copy_plan blocks;
    tw_cpu_port source, target;
    tw_cpu_work work;
} tw_stage;

/* Plans to move operand to copy, or back for an output, unless the layouts are the same. Adds the
 * copy to *scratch_bytes. */
tw_stage tw_stage_plan(const tw_device *device, const tw_layout *operand, const tw_layout *copy,
                       bool is_output, size_t *scratch_bytes);
/* The move alone, between two tensors that have their memory. */
tw_stage tw_stage_plan_move(const tw_device *device, const tw_layout *source,
                            const tw_layout *target);

/* Where the operand's stand-in is, which may be the operand itself. */
static inline void *tw_stage_address(const tw_stage *stage, void *operand, void *scratch)
{
    return stage->is_copied ? (char *)scratch + stage->offset : operand;
}

void tw_stage_move(const tw_stage *stage, void *source, void *target);

#endif

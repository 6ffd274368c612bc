/* Gather. A task is one index, with its row. */
#include <string.h>

#include "kernels.h"
#include "primitives/rows.h"

/* The cost of finding a row, in the units of tw_cpu_work_plan. */
enum {
    LOOKUP_COST = 8
};

typedef struct gather_plan {
    tw_cpu_schedule schedule;
    tw_cpu_rows rows;
    tw_cpu_run row;
    int64_t axis_size, axis_stride; /* in x */
} gather_plan;

static void gather_rows(const tw_cpu_share *share)
{
    const gather_plan *plan = share->plan;
    const char *x = share->operands[0];
    char *y = share->operands[2];
    int64_t size = (int64_t)tw_dtype_size(plan->rows.target.dtype);

    for (int64_t position = share->begin; position < share->end; position += TW_CPU_TILE) {
        tw_cpu_row_tile tile;
        tw_cpu_rows_read(&plan->rows, share->operands[1], position, share->end, &tile);
        for (int64_t i = 0; i < tile.count; i++) {
            int64_t index = tile.indices[i];
            char *target = y + tile.targets[i] * size;
            if (index >= 0 && index < plan->axis_size)
                tw_cpu_move(size, target, x + (tile.sources[i] + index * plan->axis_stride) * size,
                            TW_CPU_ONE_ROW, plan->row);
            else
                memset(target, 0, plan->row.length * size);
        }
    }
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    int axis = ((const tw_axis_attributes *)node->attributes)->axis;
    const tw_layout *x = &node->inputs[0], *indices = &node->inputs[1], *y = &node->outputs[0];
    tw_layout origins = tw_cpu_rows_origins(x, indices, axis);

    gather_plan plan = {.axis_size = x->dims[axis], .axis_stride = x->strides[axis]};
    uint32_t other_axes;
    plan.row = tw_cpu_rows_find(y, &origins, indices, axis, &other_axes);
    tw_cpu_order order = tw_cpu_order_by_stride(y, other_axes);
    plan.rows = tw_cpu_rows_plan(y, &origins, indices, &order);

    tw_cpu_work work = tw_cpu_work_plan(device->threads, plan.rows.indices.count,
                                        LOOKUP_COST + 2 * plan.row.length);
    plan.schedule.passes[0] = (tw_cpu_pass){gather_rows, work};
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_gather = TW_CPU_KERNEL(TW_OP_GATHER, tw_cpu_supports_any, prepare);

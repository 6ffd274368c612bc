#include "primitives/rows.h"

#include "parallel.h"

tw_layout tw_cpu_rows_origins(const tw_layout *indexed, const tw_layout *indices, int axis)
{
    tw_layout origins = *indexed;
    origins.dims[axis] = indices->dims[axis];
    origins.strides[axis] = 0;
    return origins;
}

tw_cpu_run tw_cpu_rows_find(const tw_layout *target, const tw_layout *source,
                            const tw_layout *indices, int axis, uint32_t *out_other_axes)
{
    uint32_t broadcast_axes = 0;
    for (int i = 0; i < indices->rank; i++) {
        if (i != axis && indices->strides[i] == 0)
            broadcast_axes |= 1U << i;
    }
    tw_cpu_order broadcast = tw_cpu_order_by_stride(target, broadcast_axes);
    tw_cpu_run row = tw_cpu_order_take_run(&broadcast, target, source);
    if (row.target_stride != 1) {
        *out_other_axes = TW_CPU_ALL_AXES;
        return (tw_cpu_run){1, 1, 1};
    }
    *out_other_axes = ~broadcast_axes | tw_cpu_order_axes(&broadcast);
    return row;
}

tw_cpu_rows tw_cpu_rows_plan(const tw_layout *target, const tw_layout *source,
                             const tw_layout *indices, const tw_cpu_order *order)
{
    return (tw_cpu_rows){tw_cpu_walk_plan(indices, order), tw_cpu_walk_plan(target, order),
                         tw_cpu_walk_plan(source, order)};
}

void tw_cpu_rows_read(const tw_cpu_rows *rows, const void *indices, int64_t position, int64_t end,
                      tw_cpu_row_tile *out_tile)
{
    int64_t count = tw_cpu_min(end - position, TW_CPU_TILE);
    out_tile->count = count;
    out_tile->indices =
        tw_cpu_walk_read(&rows->indices, indices, position, count, out_tile->buffer);
    tw_cpu_walk_offsets(&rows->target, position, count, out_tile->targets);
    tw_cpu_walk_offsets(&rows->source, position, count, out_tile->sources);
}

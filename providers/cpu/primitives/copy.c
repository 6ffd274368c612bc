#include "primitives/copy.h"

#include <stdlib.h>

#include "kernels.h"
#include "transpose.h"

enum {
    BLOCK_ELEMENTS = 8192,
    /* A transposed block is narrow, so that the source lines which it crosses stay cached. */
    TRANSPOSED_WIDTH = 32,
    TRANSPOSED_HEIGHT = 64,
};

tw_cpu_copy_plan tw_cpu_copy_prepare(const tw_layout *target, const tw_layout *source)
{
    tw_cpu_copy_plan plan;
    tw_cpu_order order = tw_cpu_order_by_stride(target, TW_CPU_ALL_AXES);
    plan.columns = tw_cpu_order_take_run(&order, target, source);

    /* Where columns lie apart in the source, rows follow the source's closest axis. */
    bool transposes = order.count > 0 && llabs(plan.columns.source_stride) > 1;
    if (transposes)
        order = tw_cpu_order_by_stride(source, tw_cpu_order_axes(&order));
    plan.rows = tw_cpu_order_take_run(&order, target, source);
    plan.target_planes = tw_cpu_walk_plan(target, &order);
    plan.source_planes = tw_cpu_walk_plan(source, &order);

    int64_t width = tw_cpu_max(plan.columns.length, 1);
    int64_t height = tw_cpu_max(plan.rows.length, 1);
    int64_t area = transposes ? TRANSPOSED_WIDTH * TRANSPOSED_HEIGHT : BLOCK_ELEMENTS;
    plan.block_width = tw_cpu_min(width, transposes ? TRANSPOSED_WIDTH : area);
    plan.block_height = tw_cpu_min(height, area / plan.block_width);
    return plan;
}

tw_cpu_work tw_cpu_copy_work(const tw_cpu_copy_plan *plan, int threads)
{
    int64_t blocks = plan->target_planes.count *
                     tw_cpu_pieces(plan->rows.length, plan->block_height) *
                     tw_cpu_pieces(plan->columns.length, plan->block_width);
    return tw_cpu_work_plan(threads, blocks, 2 * plan->block_height * plan->block_width);
}

void tw_cpu_copy_blocks(const tw_cpu_copy_plan *plan, char *target, const char *source,
                        int64_t begin, int64_t end)
{
    int64_t size = (int64_t)tw_dtype_size(plan->target_planes.dtype);
    int64_t across = tw_cpu_pieces(plan->columns.length, plan->block_width);
    int64_t down = tw_cpu_pieces(plan->rows.length, plan->block_height);

    for (int64_t block = begin; block < end; block++) {
        int64_t plane = block / across / down;
        int64_t row = block / across % down * plan->block_height;
        int64_t column = block % across * plan->block_width;

        tw_cpu_run rows = plan->rows;
        tw_cpu_run columns = plan->columns;
        rows.length = tw_cpu_min(rows.length - row, plan->block_height);
        columns.length = tw_cpu_min(columns.length - column, plan->block_width);

        int64_t to = tw_cpu_walk_offset(&plan->target_planes, plane) + row * rows.target_stride +
                     column * columns.target_stride;
        int64_t from = tw_cpu_walk_offset(&plan->source_planes, plane) + row * rows.source_stride +
                       column * columns.source_stride;
        tw_cpu_move_transposed(size, target + to * size, source + from * size, rows, columns);
    }
}

typedef struct copy_kernel {
    tw_cpu_schedule schedule;
    tw_cpu_copy_plan copy;
} copy_kernel;

static void copy_share(const tw_cpu_share *share)
{
    const copy_kernel *kernel = share->plan;
    tw_cpu_copy_blocks(&kernel->copy, share->operands[1], share->operands[0], share->begin,
                       share->end);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    copy_kernel kernel = {.copy = tw_cpu_copy_prepare(node->outputs, node->inputs)};
    kernel.schedule.passes[0] =
        (tw_cpu_pass){copy_share, tw_cpu_copy_work(&kernel.copy, device->threads)};
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&kernel, sizeof kernel, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_copy = TW_CPU_KERNEL(TW_OP_COPY, tw_cpu_supports_any, prepare);

/* Scatter. The updates are combined into a target: y itself or, if the arithmetic needs a wider
 * type than y's, a copy in scratch.
 *
 * Each element of the target belongs to one thread, which applies its updates in order. Threads own
 * whole lines along the axis. Where lines are few and rows are long, as in an embedding's gradient,
 * they instead all read every index, and own the indices with certain remainders. */
#include <string.h>

#include "kernels.h"
#include "port.h"
#include "primitives/copy.h"
#include "primitives/rows.h"
#include "spans/operations.h"

enum {
    X,
    INDICES,
    UPDATES,
    Y,
};

enum {
    /* A row this long is worth far more than reading its index, and shares few cache lines. */
    LONG_ROW = 32,
    /* The cost of finding a row, in the units of tw_cpu_work_plan. */
    LOOKUP_COST = 16,
};

typedef struct scatter_plan {
    tw_cpu_schedule schedule;
    tw_cpu_rows rows;
    tw_cpu_run row;
    int64_t axis_size, axis_stride; /* in the target */
    int64_t line_length;
    int64_t owners; /* if not 0, a task is a remainder by this number rather than a line */

    tw_cpu_span *combine; /* NULL replaces */
    tw_cpu_port row_of_updates;

    bool uses_scratch;
    tw_cpu_port x, y;      /* if so */
    tw_cpu_copy_plan copy; /* if not */
} scatter_plan;

/* ---- Before and after ---- */

static void copy_x(const tw_cpu_share *share)
{
    const scatter_plan *plan = share->plan;
    if (share->operands[Y] != share->operands[X])
        tw_cpu_copy_blocks(&plan->copy, share->operands[Y], share->operands[X], share->begin,
                           share->end);
}

static void widen_x(const tw_cpu_share *share)
{
    const scatter_plan *plan = share->plan;
    size_t size = tw_dtype_size(plan->rows.target.dtype);
    for (int64_t position = share->begin; position < share->end; position += TW_CPU_TILE) {
        tw_cpu_tile buffer;
        int64_t count = tw_cpu_min(share->end - position, TW_CPU_TILE);
        const void *x = tw_cpu_port_read(&plan->x, share->operands[X], position, count, &buffer);
        memcpy((char *)share->scratch + position * size, x, count * size);
    }
}

static void narrow_to_y(const tw_cpu_share *share)
{
    const scatter_plan *plan = share->plan;
    size_t size = tw_dtype_size(plan->rows.target.dtype);
    for (int64_t position = share->begin; position < share->end; position += TW_CPU_TILE)
        tw_cpu_port_write(&plan->y, share->operands[Y], position,
                          tw_cpu_min(share->end - position, TW_CPU_TILE),
                          (char *)share->scratch + position * size);
}

/* ---- Combining ---- */

static void combine_row(const scatter_plan *plan, char *target, const void *updates)
{
    size_t size = tw_dtype_size(plan->rows.target.dtype);
    if (!plan->combine) {
        tw_cpu_move(size, target, updates, TW_CPU_ONE_ROW, plan->row);
        return;
    }
    for (int64_t done = 0; done < plan->row.length; done += TW_CPU_TILE) {
        tw_cpu_tile buffer;
        int64_t count = tw_cpu_min(plan->row.length - done, TW_CPU_TILE);
        const void *elements =
            tw_cpu_port_read(&plan->row_of_updates, updates, done, count, &buffer);
        char *part = target + done * size;
        plan->combine(part, (const void *[]){part, elements}, count);
    }
}

static bool owns(const tw_cpu_share *share, int64_t index)
{
    const scatter_plan *plan = share->plan;
    if (index < 0 || index >= plan->axis_size)
        return false;
    if (plan->owners == 0)
        return true;
    int64_t owner = index % plan->owners;
    return owner >= share->begin && owner < share->end;
}

static void combine_rows(const tw_cpu_share *share)
{
    const scatter_plan *plan = share->plan;
    char *target = plan->uses_scratch ? share->scratch : share->operands[Y];
    const char *updates = share->operands[UPDATES];
    int64_t target_size = (int64_t)tw_dtype_size(plan->rows.target.dtype);
    int64_t update_size = (int64_t)tw_dtype_size(plan->rows.source.dtype);

    tw_cpu_range range = {0, plan->rows.indices.count};
    if (plan->owners == 0)
        range = tw_cpu_share_range(share, plan->line_length, range.end);

    for (int64_t position = range.begin; position < range.end; position += TW_CPU_TILE) {
        tw_cpu_row_tile tile;
        tw_cpu_rows_read(&plan->rows, share->operands[INDICES], position, range.end, &tile);
        for (int64_t i = 0; i < tile.count; i++) {
            if (!owns(share, tile.indices[i]))
                continue;
            int64_t offset = tile.targets[i] + tile.indices[i] * plan->axis_stride;
            combine_row(plan, target + offset * target_size,
                        updates + tile.sources[i] * update_size);
        }
    }
}

/* ---- Planning ---- */

/* Plans the first and last passes, and returns the target's layout. */
static tw_layout plan_target(scatter_plan *plan, const tw_device *device, const tw_node_view *node)
{
    const tw_layout *x = &node->inputs[X], *y = &node->outputs[0];
    tw_cpu_pass *passes = plan->schedule.passes;
    tw_layout target = *y;
    if (plan->combine)
        target.dtype = tw_cpu_compute_type(y->dtype);

    plan->uses_scratch = target.dtype != y->dtype;
    if (!plan->uses_scratch) {
        plan->copy = tw_cpu_copy_prepare(y, x);
        passes[0] = (tw_cpu_pass){copy_x, tw_cpu_copy_work(&plan->copy, device->threads)};
        return target;
    }

    tw_cpu_order order = tw_cpu_order_by_stride(y, TW_CPU_ALL_AXES);
    int64_t count = 1;
    for (int i = order.count - 1; i >= 0; i--) {
        target.strides[order.axes[i]] = count;
        count *= target.dims[order.axes[i]];
    }
    plan->x = tw_cpu_port_for_input(tw_cpu_vectors_of(device), x, &order, target.dtype);
    plan->y = tw_cpu_port_for_output(tw_cpu_vectors_of(device), y, &order, target.dtype);
    passes[0] = (tw_cpu_pass){widen_x, tw_cpu_work_plan(device->threads, count, 2)};
    passes[2] = (tw_cpu_pass){narrow_to_y, passes[0].work};
    return target;
}

static void plan_rows(scatter_plan *plan, const tw_device *device, const tw_node_view *node,
                      const tw_layout *target, int axis)
{
    const tw_layout *indices = &node->inputs[INDICES], *updates = &node->inputs[UPDATES];
    tw_layout origins = tw_cpu_rows_origins(target, indices, axis);
    plan->axis_size = target->dims[axis];
    plan->axis_stride = target->strides[axis];
    plan->line_length = indices->dims[axis];

    uint32_t other_axes;
    plan->row = tw_cpu_rows_find(&origins, updates, indices, axis, &other_axes);
    tw_cpu_order lines = tw_cpu_order_by_stride(target, other_axes & ~(1U << axis));
    tw_cpu_order order = tw_cpu_order_join(lines, (tw_cpu_order){1, {axis}});
    plan->rows = tw_cpu_rows_plan(&origins, updates, indices, &order);

    tw_layout row = {updates->dtype, 1, {plan->row.length}, {plan->row.source_stride}};
    plan->row_of_updates = tw_cpu_port_for_input(tw_cpu_vectors_of(device), &row,
                                                 &(tw_cpu_order){1, {0}}, target->dtype);
}

static tw_cpu_work plan_ownership(scatter_plan *plan, int threads)
{
    int64_t row_count = plan->rows.indices.count;
    int64_t row_cost = LOOKUP_COST + 3 * plan->row.length;
    int64_t lines = row_count == 0 ? 0 : row_count / plan->line_length;
    if (lines >= threads || plan->row.length < LONG_ROW)
        return tw_cpu_work_plan(threads, lines, plan->line_length * row_cost);
    plan->owners = threads;
    return tw_cpu_work_plan(threads, threads, row_count / threads * row_cost);
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_scatter_attributes *attributes = node->attributes;
    if ((unsigned)attributes->combiner > TW_COMBINE_MIN)
        return tw_cpu_decline(out_reason, "combiner %d is unknown", (int)attributes->combiner);
    return tw_cpu_supports_any(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    static const tw_opcode opcodes[] = {
        [TW_COMBINE_ADD] = TW_EW_ADD,
        [TW_COMBINE_MULTIPLY] = TW_EW_MULTIPLY,
        [TW_COMBINE_MAX] = TW_EW_MAXIMUM,
        [TW_COMBINE_MIN] = TW_EW_MINIMUM,
    };
    const tw_scatter_attributes *attributes = node->attributes;
    scatter_plan plan = {0};
    if (attributes->combiner != TW_COMBINE_REPLACE)
        plan.combine = tw_cpu_operation(tw_cpu_vectors_of(device), opcodes[attributes->combiner],
                                        node->inputs[X].dtype);

    tw_layout target = plan_target(&plan, device, node);
    plan_rows(&plan, device, node, &target, attributes->axis);
    plan.schedule.passes[1] = (tw_cpu_pass){combine_rows, plan_ownership(&plan, device->threads)};
    *out_scratch_bytes =
        plan.uses_scratch ? tw_cpu_count(&target) * tw_dtype_size(target.dtype) : 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_scatter = TW_CPU_KERNEL(TW_OP_SCATTER, supports, prepare);

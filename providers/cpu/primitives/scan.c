/* Running sums and products, computed in the wide type. A task is one line along the axis. */
#include "kernels.h"
#include "port.h"
#include "spans/operations.h"

typedef struct scan_plan {
    tw_cpu_schedule schedule;
    tw_cpu_port x, y;
    int64_t length;
    bool is_real, multiplies;
} scan_plan;

/* Each continues from total, and returns the new one. */

static double scan_reals(bool multiplies, double total, const double *x, int64_t count, double *y)
{
    for (int64_t i = 0; i < count; i++) {
        total = multiplies ? total * x[i] : total + x[i];
        y[i] = total;
    }
    return total;
}

static uint64_t scan_integers(bool multiplies, uint64_t total, const uint64_t *x, int64_t count,
                              uint64_t *y)
{
    for (int64_t i = 0; i < count; i++) {
        total = multiplies ? total * x[i] : total + x[i];
        y[i] = total;
    }
    return total;
}

static void scan_lines(const tw_cpu_share *share)
{
    const scan_plan *plan = share->plan;
    for (int64_t line = share->begin; line < share->end; line++) {
        double real = plan->multiplies ? 1 : 0;
        uint64_t integer = plan->multiplies ? 1 : 0;
        int64_t end = (line + 1) * plan->length;

        for (int64_t position = line * plan->length; position < end; position += TW_CPU_TILE) {
            tw_cpu_tile tile;
            int64_t count = tw_cpu_min(end - position, TW_CPU_TILE);
            const void *x = tw_cpu_port_read(&plan->x, share->operands[0], position, count, &tile);
            if (plan->is_real)
                real = scan_reals(plan->multiplies, real, x, count, tile.f64);
            else
                integer = scan_integers(plan->multiplies, integer, x, count, tile.u64);
            tw_cpu_port_write(&plan->y, share->operands[1], position, count, &tile);
        }
    }
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_scan_attributes *attributes = node->attributes;
    if (attributes->reduction != TW_REDUCE_SUM && attributes->reduction != TW_REDUCE_PRODUCT)
        return tw_cpu_decline(out_reason, "reduction %d is no sum or product",
                              (int)attributes->reduction);
    return tw_cpu_supports_any(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_scan_attributes *attributes = node->attributes;
    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    const tw_layout *x = &node->inputs[0];
    tw_cpu_order order = tw_cpu_order_lines(x, attributes->axis);
    tw_dtype wide = tw_cpu_wide_type(x->dtype);

    scan_plan plan = {
        .x = tw_cpu_port_for_input(vectors, x, &order, wide),
        .y = tw_cpu_port_for_output(vectors, &node->outputs[0], &order, wide),
        .length = x->dims[attributes->axis],
        .is_real = wide == TW_F64,
        .multiplies = attributes->reduction == TW_REDUCE_PRODUCT,
    };
    int64_t lines = tw_cpu_line_count(x, attributes->axis);
    plan.schedule.passes[0] =
        (tw_cpu_pass){scan_lines, tw_cpu_work_plan(device->threads, lines, 4 * plan.length)};
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_scan = TW_CPU_KERNEL(TW_OP_SCAN, supports, prepare);

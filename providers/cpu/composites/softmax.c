/* Softmax and cross-entropy, with their gradients. A task is one row, which stays in the cache
 * between the passes over it. */
#include <string.h>

#include "composites/float_rows.h"
#include "kernels.h"

/* The cost of an element, in the units of tw_cpu_work_plan. */
enum {
    ELEMENT_COST = 8
};

typedef struct row_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    tw_cpu_float_rows rows;
    bool logarithm;
} row_plan;

/* The rows are those of the first input. A worker has a buffer for each input with such rows. */
static row_plan plan_rows(const tw_device *device, const tw_node_view *node, tw_cpu_worker *worker,
                          int buffers, size_t *out_scratch_bytes)
{
    row_plan plan = {.vectors = tw_cpu_vectors_of(device)};
    plan.rows = tw_cpu_float_rows_plan(plan.vectors, node->inputs, buffers);
    tw_cpu_work work =
        tw_cpu_work_plan(device->threads, plan.rows.count, ELEMENT_COST * plan.rows.length);
    plan.schedule.passes[0] = (tw_cpu_pass){worker, work};
    *out_scratch_bytes = tw_cpu_float_rows_scratch(&plan.rows, work.workers);
    return plan;
}

static const float *read_row(const tw_cpu_share *share, int input, int64_t row)
{
    const row_plan *plan = share->plan;
    return tw_cpu_float_row_read(&plan->rows, share, share->operands[input], row, input);
}

/* The output shares the first input's buffer. */
static float *place_row(const tw_cpu_share *share, int operand, int64_t row)
{
    const row_plan *plan = share->plan;
    return tw_cpu_float_row_place(&plan->rows, share, share->operands[operand], row, 0);
}

/* ---- Softmax ---- */

static void softmax_rows(const tw_cpu_share *share)
{
    const row_plan *plan = share->plan;
    for (int64_t row = share->begin; row < share->end; row++) {
        const float *x = read_row(share, 0, row);
        float *y = place_row(share, 1, row);
        if (plan->logarithm)
            plan->vectors->log_softmax(y, x, plan->rows.length);
        else
            plan->vectors->softmax(y, x, plan->rows.length);
        tw_cpu_float_row_write(&plan->rows, share->operands[1], row, y);
    }
}

static void softmax_gradient_rows(const tw_cpu_share *share)
{
    const row_plan *plan = share->plan;
    for (int64_t row = share->begin; row < share->end; row++) {
        const float *y = read_row(share, 0, row), *dy = read_row(share, 1, row);
        float *dx = place_row(share, 2, row);
        if (plan->logarithm)
            plan->vectors->log_softmax_gradient(dx, y, dy, plan->rows.length);
        else
            plan->vectors->softmax_gradient(dx, y, dy, plan->rows.length);
        tw_cpu_float_row_write(&plan->rows, share->operands[2], row, dx);
    }
}

static tw_code prepare_softmax(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                               size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_softmax_attributes *attributes = node->attributes;
    bool is_gradient = strcmp(node->op, TW_OP_SOFTMAX_GRADIENT) == 0;
    row_plan plan = plan_rows(device, node, is_gradient ? softmax_gradient_rows : softmax_rows,
                              (int)node->input_count, out_scratch_bytes);
    plan.logarithm = attributes->logarithm != 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_softmax =
    TW_CPU_KERNEL(TW_OP_SOFTMAX, tw_cpu_supports_dense_up_to_f32, prepare_softmax);
const tw_kernel_def tw_cpu_softmax_gradient =
    TW_CPU_KERNEL(TW_OP_SOFTMAX_GRADIENT, tw_cpu_supports_dense_up_to_f32, prepare_softmax);

/* ---- Cross-entropy ---- */

static void cross_entropy_rows(const tw_cpu_share *share)
{
    const row_plan *plan = share->plan;
    const int64_t *labels = share->operands[1];
    float *losses = share->operands[2], *log_sums = share->operands[3];

    for (int64_t row = share->begin; row < share->end; row++) {
        losses[row] = log_sums[row] = 0;
        if (labels[row] < 0 || labels[row] >= plan->rows.length)
            continue;
        const float *logits = read_row(share, 0, row);
        float largest;
        float logarithm = plan->vectors->log_sum(logits, plan->rows.length, &largest);
        log_sums[row] = largest + logarithm;
        /* In this order a small loss is not lost in large logits. */
        losses[row] = largest - logits[labels[row]] + logarithm;
    }
}

static void cross_entropy_gradient_rows(const tw_cpu_share *share)
{
    const row_plan *plan = share->plan;
    const int64_t *labels = share->operands[1];
    const float *log_sums = share->operands[2], *dlosses = share->operands[3];

    for (int64_t row = share->begin; row < share->end; row++) {
        float *dlogits = place_row(share, 4, row);
        if (labels[row] < 0 || labels[row] >= plan->rows.length) {
            memset(dlogits, 0, plan->rows.length * sizeof(float));
        } else {
            plan->vectors->scaled_exp(dlogits, read_row(share, 0, row), log_sums[row], dlosses[row],
                                      plan->rows.length);
            dlogits[labels[row]] -= dlosses[row];
        }
        tw_cpu_float_row_write(&plan->rows, share->operands[4], row, dlogits);
    }
}

static tw_code prepare_cross_entropy(tw_device *device, const tw_node_view *node,
                                     tw_kernel **out_kernel, size_t *out_scratch_bytes,
                                     tw_message *out_error)
{
    bool is_gradient = strcmp(node->op, TW_OP_CROSS_ENTROPY_GRADIENT) == 0;
    tw_cpu_worker *worker = is_gradient ? cross_entropy_gradient_rows : cross_entropy_rows;
    row_plan plan = plan_rows(device, node, worker, 1, out_scratch_bytes);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_cross_entropy =
    TW_CPU_KERNEL(TW_OP_CROSS_ENTROPY, tw_cpu_supports_dense_up_to_f32, prepare_cross_entropy);
const tw_kernel_def tw_cpu_cross_entropy_gradient = TW_CPU_KERNEL(
    TW_OP_CROSS_ENTROPY_GRADIENT, tw_cpu_supports_dense_up_to_f32, prepare_cross_entropy);

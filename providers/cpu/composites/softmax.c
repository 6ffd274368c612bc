/* Softmax and cross-entropy, with their gradients. A task is one row, which stays in the cache
 * between the passes over it. */
#include <string.h>

#include "kernels.h"
#include "vector/vectors.h"
#include "walk.h"

/* The cost of an element, in the units of tw_cpu_work_plan. */
enum {
    ELEMENT_COST = 8
};

typedef struct row_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    int64_t length;
    bool logarithm;
} row_plan;

/* The rows are those of the first input. */
static tw_code prepare_rows(const tw_device *device, const tw_node_view *node,
                            tw_cpu_worker *worker, bool logarithm, tw_kernel **out_kernel,
                            tw_message *out_error)
{
    const tw_layout *x = &node->inputs[0];
    row_plan plan = {.vectors = tw_cpu_vectors_of(device),
                     .length = x->dims[x->rank - 1],
                     .logarithm = logarithm};
    int64_t rows = tw_cpu_line_count(x, x->rank - 1);
    plan.schedule.passes[0] =
        (tw_cpu_pass){worker, tw_cpu_work_plan(device->threads, rows, ELEMENT_COST * plan.length)};
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

static float *row_of(const tw_cpu_share *share, int operand, int64_t row)
{
    const row_plan *plan = share->plan;
    return (float *)share->operands[operand] + row * plan->length;
}

/* ---- Softmax ---- */

static void softmax_rows(const tw_cpu_share *share)
{
    const row_plan *plan = share->plan;
    for (int64_t row = share->begin; row < share->end; row++) {
        const float *x = row_of(share, 0, row);
        float *y = row_of(share, 1, row);
        if (plan->logarithm)
            plan->vectors->log_softmax(y, x, plan->length);
        else
            plan->vectors->softmax(y, x, plan->length);
    }
}

static void softmax_gradient_rows(const tw_cpu_share *share)
{
    const row_plan *plan = share->plan;
    for (int64_t row = share->begin; row < share->end; row++) {
        const float *y = row_of(share, 0, row), *dy = row_of(share, 1, row);
        float *dx = row_of(share, 2, row);
        if (plan->logarithm)
            plan->vectors->log_softmax_gradient(dx, y, dy, plan->length);
        else
            plan->vectors->softmax_gradient(dx, y, dy, plan->length);
    }
}

static tw_code prepare_softmax(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                               size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_softmax_attributes *attributes = node->attributes;
    bool is_gradient = strcmp(node->op, TW_OP_SOFTMAX_GRADIENT) == 0;
    *out_scratch_bytes = 0;
    return prepare_rows(device, node, is_gradient ? softmax_gradient_rows : softmax_rows,
                        attributes->logarithm != 0, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_softmax =
    TW_CPU_KERNEL(TW_OP_SOFTMAX, tw_cpu_supports_dense_f32, prepare_softmax);
const tw_kernel_def tw_cpu_softmax_gradient =
    TW_CPU_KERNEL(TW_OP_SOFTMAX_GRADIENT, tw_cpu_supports_dense_f32, prepare_softmax);

/* ---- Cross-entropy ---- */

static void cross_entropy_rows(const tw_cpu_share *share)
{
    const row_plan *plan = share->plan;
    const int64_t *labels = share->operands[1];
    float *losses = share->operands[2], *log_sums = share->operands[3];

    for (int64_t row = share->begin; row < share->end; row++) {
        losses[row] = log_sums[row] = 0;
        if (labels[row] < 0 || labels[row] >= plan->length)
            continue;
        const float *logits = row_of(share, 0, row);
        float largest;
        float logarithm = plan->vectors->log_sum(logits, plan->length, &largest);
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
        float *dlogits = row_of(share, 4, row);
        if (labels[row] < 0 || labels[row] >= plan->length) {
            memset(dlogits, 0, plan->length * sizeof(float));
            continue;
        }
        plan->vectors->scaled_exp(dlogits, row_of(share, 0, row), log_sums[row], dlosses[row],
                                  plan->length);
        dlogits[labels[row]] -= dlosses[row];
    }
}

static tw_code prepare_cross_entropy(tw_device *device, const tw_node_view *node,
                                     tw_kernel **out_kernel, size_t *out_scratch_bytes,
                                     tw_message *out_error)
{
    bool is_gradient = strcmp(node->op, TW_OP_CROSS_ENTROPY_GRADIENT) == 0;
    *out_scratch_bytes = 0;
    return prepare_rows(device, node,
                        is_gradient ? cross_entropy_gradient_rows : cross_entropy_rows, false,
                        out_kernel, out_error);
}

const tw_kernel_def tw_cpu_cross_entropy =
    TW_CPU_KERNEL(TW_OP_CROSS_ENTROPY, tw_cpu_supports_dense_f32, prepare_cross_entropy);
const tw_kernel_def tw_cpu_cross_entropy_gradient =
    TW_CPU_KERNEL(TW_OP_CROSS_ENTROPY_GRADIENT, tw_cpu_supports_dense_f32, prepare_cross_entropy);

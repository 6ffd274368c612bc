/* Layer norm, RMS norm and their gradients. A row stays in the cache between the loops over it.
 * The parameters' gradients are summed in parts of the rows, which depend on the shape alone. */
#include <math.h>
#include <string.h>

#include "composites/partial_sums.h"
#include "kernels.h"
#include "vector/vectors.h"
#include "walk.h"

enum {
    /* The rows are cut into parts until there are this many, or they have this few elements. */
    ENOUGH_PARTS = 128,
    SMALLEST_PART = 16384,
    /* The cost of an element, in the units of tw_cpu_work_plan. */
    ELEMENT_COST = 4,
};

typedef struct row_norm_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    tw_norm_attributes attributes;
    bool is_centered;
    int64_t rows, length;
    int64_t parts, part_rows;
} row_norm_plan;

/* Takes the next operand, unless it is one that RMS norm lacks. */
static float *take(void *const **cursor, bool is_present)
{
    return is_present ? *(*cursor)++ : NULL;
}

static float inverse_deviation(const row_norm_plan *plan, float variance)
{
    return (float)(1 / sqrt(variance + plan->attributes.epsilon));
}

/* ---- Forward ---- */

static void normalize_rows(const tw_cpu_share *share)
{
    const row_norm_plan *plan = share->plan;
    void *const *cursor = share->operands;
    const float *x = take(&cursor, true);
    const float *scales = take(&cursor, true);
    const float *biases = take(&cursor, plan->is_centered);
    float *y = take(&cursor, true);
    float *means = take(&cursor, plan->is_centered);
    float *variances = take(&cursor, true);

    double count = (double)plan->length;
    for (int64_t index = share->begin; index < share->end; index++) {
        tw_cpu_norm_row row = {plan->length, x + index * plan->length, scales, 0, 0};
        if (means)
            row.mean = means[index] = (float)(plan->vectors->sum(row.x, row.count) / count);
        variances[index] =
            (float)(plan->vectors->sum_of_squares(row.x, row.mean, row.count) / count);
        row.factor = inverse_deviation(plan, variances[index]);
        plan->vectors->normalize_row(&row, biases, y + index * plan->length);
    }
}

/* ---- Backward ---- */

typedef struct gradient_operands {
    const float *x, *scales, *means, *variances, *dy;
    float *dx, *dscales, *dbiases;
} gradient_operands;

/* Those that are absent or not wanted are NULL. */
static gradient_operands operands_of(const tw_cpu_share *share)
{
    const row_norm_plan *plan = share->plan;
    void *const *cursor = share->operands;
    gradient_operands found;
    found.x = take(&cursor, true);
    found.scales = take(&cursor, true);
    found.means = take(&cursor, plan->is_centered);
    found.variances = take(&cursor, true);
    found.dy = take(&cursor, true);
    uint64_t wanted = plan->attributes.wanted;
    found.dx = wanted & TW_NORM_DX ? cursor[0] : NULL;
    found.dscales = wanted & TW_NORM_DSCALE ? cursor[1] : NULL;
    found.dbiases = wanted & TW_NORM_DBIAS ? cursor[2] : NULL;
    return found;
}

/* Scratch holds a matrix [parts, length] for each parameter whose gradient is wanted. */
static int64_t matrix_count(uint64_t wanted)
{
    return ((wanted & TW_NORM_DSCALE) != 0) + ((wanted & TW_NORM_DBIAS) != 0);
}

static double *partial_sums(const tw_cpu_share *share, tw_norm_output output, int64_t part)
{
    const row_norm_plan *plan = share->plan;
    int64_t matrix = matrix_count(plan->attributes.wanted & (output - 1));
    return (double *)share->scratch + (matrix * plan->parts + part) * plan->length;
}

static double *start_sums(const tw_cpu_share *share, tw_norm_output output, int64_t part)
{
    const row_norm_plan *plan = share->plan;
    if (!(plan->attributes.wanted & output) || plan->length == 0)
        return NULL;
    return memset(partial_sums(share, output, part), 0, plan->length * sizeof(double));
}

static void differentiate_part(const tw_cpu_share *share, int64_t part)
{
    const row_norm_plan *plan = share->plan;
    gradient_operands operands = operands_of(share);
    double *dscales = start_sums(share, TW_NORM_DSCALE, part);
    double *dbiases = start_sums(share, TW_NORM_DBIAS, part);

    int64_t end = tw_cpu_min((part + 1) * plan->part_rows, plan->rows);
    for (int64_t index = part * plan->part_rows; index < end; index++) {
        int64_t start = index * plan->length;
        const float *dy = operands.dy + start;
        tw_cpu_norm_row row = {
            .count = plan->length,
            .x = operands.x + start,
            .scales = operands.scales,
            .mean = operands.means ? operands.means[index] : 0,
            .factor = inverse_deviation(plan, operands.variances[index]),
        };
        if (dscales)
            plan->vectors->accumulate_row_products(&row, dy, dscales);
        if (dbiases)
            plan->vectors->accumulate(dbiases, dy, row.count);
        if (operands.dx)
            plan->vectors->row_gradient(&row, plan->is_centered, dy, operands.dx + start);
    }
}

static void differentiate_parts(const tw_cpu_share *share)
{
    for (int64_t part = share->begin; part < share->end; part++)
        differentiate_part(share, part);
}

static void sum_parts(const tw_cpu_share *share)
{
    const row_norm_plan *plan = share->plan;
    gradient_operands operands = operands_of(share);
    tw_cpu_range columns = {share->begin, share->end};
    if (operands.dscales)
        tw_cpu_sum_rows(operands.dscales, partial_sums(share, TW_NORM_DSCALE, 0), plan->parts,
                        plan->length, columns);
    if (operands.dbiases)
        tw_cpu_sum_rows(operands.dbiases, partial_sums(share, TW_NORM_DBIAS, 0), plan->parts,
                        plan->length, columns);
}

/* ---- Planning ---- */

static row_norm_plan start_plan(const tw_device *device, const tw_node_view *node)
{
    const tw_layout *x = &node->inputs[0];
    return (row_norm_plan){
        .vectors = tw_cpu_vectors_of(device),
        .attributes = *(const tw_norm_attributes *)node->attributes,
        .is_centered = strcmp(node->op, TW_OP_LAYER_NORM) == 0 ||
                       strcmp(node->op, TW_OP_LAYER_NORM_GRADIENT) == 0,
        .rows = tw_cpu_line_count(x, x->rank - 1),
        .length = x->dims[x->rank - 1],
    };
}

static tw_code prepare_forward(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                               size_t *out_scratch_bytes, tw_message *out_error)
{
    row_norm_plan plan = start_plan(device, node);
    plan.schedule.passes[0] = (tw_cpu_pass){
        normalize_rows, tw_cpu_work_plan(device->threads, plan.rows, ELEMENT_COST * plan.length)};
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

static tw_code prepare_gradient(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                                size_t *out_scratch_bytes, tw_message *out_error)
{
    row_norm_plan plan = start_plan(device, node);
    int64_t parts = tw_cpu_min(plan.rows * plan.length / SMALLEST_PART, ENOUGH_PARTS);
    plan.part_rows = tw_cpu_max(tw_cpu_pieces(plan.rows, tw_cpu_max(parts, 1)), 1);
    plan.parts = tw_cpu_pieces(plan.rows, plan.part_rows);

    int64_t matrices = matrix_count(plan.attributes.wanted);
    int64_t part_cost = (ELEMENT_COST + matrices) * plan.part_rows * plan.length;
    plan.schedule.passes[0] = (tw_cpu_pass){
        differentiate_parts, tw_cpu_work_plan(device->threads, plan.parts, part_cost)};
    if (matrices > 0)
        plan.schedule.passes[1] = (tw_cpu_pass){
            sum_parts, tw_cpu_work_plan(device->threads, plan.length, matrices * plan.parts)};
    *out_scratch_bytes = matrices * plan.parts * plan.length * sizeof(double);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_layer_norm =
    TW_CPU_KERNEL(TW_OP_LAYER_NORM, tw_cpu_supports_dense_f32, prepare_forward);
const tw_kernel_def tw_cpu_layer_norm_gradient =
    TW_CPU_KERNEL(TW_OP_LAYER_NORM_GRADIENT, tw_cpu_supports_dense_f32, prepare_gradient);
const tw_kernel_def tw_cpu_rms_norm =
    TW_CPU_KERNEL(TW_OP_RMS_NORM, tw_cpu_supports_dense_f32, prepare_forward);
const tw_kernel_def tw_cpu_rms_norm_gradient =
    TW_CPU_KERNEL(TW_OP_RMS_NORM_GRADIENT, tw_cpu_supports_dense_f32, prepare_gradient);

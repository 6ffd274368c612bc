/* Layer norm, RMS norm and their gradients. A row stays in the cache between the loops over it.
 * The parameters' gradients are summed in parts of the rows, which depend on the shape alone. */
#include <math.h>
#include <string.h>

#include "composites/float_rows.h"
#include "composites/partial_sums.h"
#include "kernels.h"

enum {
    /* The rows are cut into parts until there are this many, or they have this few elements. */
    ENOUGH_PARTS = 128,
    SMALLEST_PART = 16384,
    /* So many rows are summed in f32 before their sums are carried into f64. */
    RUN_ROWS = 32,
    /* The cost of an element, in the units of tw_cpu_work_plan. */
    ELEMENT_COST = 4,
};

typedef struct row_norm_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    tw_norm_attributes attributes;
    bool is_centered;
    tw_cpu_float_rows rows;
    int64_t parts, part_rows;
    /* In the gradient's scratch, the rows' buffers are followed by two rows of f32 for each worker,
     * and by a matrix [parts, length] of f64 for each parameter whose gradient is wanted. */
    size_t runs_offset, matrices_offset;
} row_norm_plan;

/* Takes the next operand, unless it is one that RMS norm lacks. */
static void *take(void *const **cursor, bool is_present)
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
    const void *x = take(&cursor, true);
    const float *scales = take(&cursor, true);
    const float *biases = take(&cursor, plan->is_centered);
    void *y = take(&cursor, true);
    float *means = take(&cursor, plan->is_centered);
    float *variances = take(&cursor, true);

    const tw_cpu_float_rows *rows = &plan->rows;
    double count = (double)rows->length;
    for (int64_t index = share->begin; index < share->end; index++) {
        tw_cpu_norm_row row = {.count = rows->length,
                               .x = tw_cpu_float_row_read(rows, share, x, index, 0),
                               .scales = scales};
        if (means)
            row.mean = means[index] = (float)(plan->vectors->sum(row.x, row.count) / count);
        variances[index] =
            (float)(plan->vectors->sum_of_squares(row.x, row.mean, row.count) / count);
        row.factor = inverse_deviation(plan, variances[index]);

        float *results = tw_cpu_float_row_place(rows, share, y, index, 0);
        plan->vectors->normalize_row(&row, biases, results);
        tw_cpu_float_row_write(rows, y, index, results);
    }
}

/* ---- Backward ---- */

typedef struct gradient_operands {
    const void *x, *dy;
    const float *scales, *means, *variances;
    void *dx;
    float *dscales, *dbiases;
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

static int64_t matrix_count(uint64_t wanted)
{
    return ((wanted & TW_NORM_DSCALE) != 0) + ((wanted & TW_NORM_DBIAS) != 0);
}

static double *partial_sums(const tw_cpu_share *share, tw_norm_output output, int64_t part)
{
    const row_norm_plan *plan = share->plan;
    int64_t matrix = matrix_count(plan->attributes.wanted & (output - 1));
    double *matrices = (double *)((char *)share->scratch + plan->matrices_offset);
    return matrices + (matrix * plan->parts + part) * plan->rows.length;
}

static double *start_sums(const tw_cpu_share *share, tw_norm_output output, int64_t part)
{
    const row_norm_plan *plan = share->plan;
    if (!(plan->attributes.wanted & output))
        return NULL;
    return memset(partial_sums(share, output, part), 0, plan->rows.length * sizeof(double));
}

/* Finds dx for some rows, and leaves their sums for the parameters' gradients. */
static void differentiate_run(const tw_cpu_share *share, tw_cpu_range run, float *out_dscales,
                              float *out_dbiases)
{
    const row_norm_plan *plan = share->plan;
    const tw_cpu_float_rows *rows = &plan->rows;
    gradient_operands operands = operands_of(share);
    memset(out_dscales, 0, rows->length * sizeof(float));
    memset(out_dbiases, 0, rows->length * sizeof(float));

    for (int64_t index = run.begin; index < run.end; index++) {
        const float *dy = tw_cpu_float_row_read(rows, share, operands.dy, index, 0);
        tw_cpu_norm_row row = {
            .count = rows->length,
            .x = tw_cpu_float_row_read(rows, share, operands.x, index, 1),
            .scales = operands.scales,
            .mean = operands.means ? operands.means[index] : 0,
            .factor = inverse_deviation(plan, operands.variances[index]),
        };
        tw_cpu_row_sums sums = plan->vectors->sum_row_gradients(&row, dy, out_dscales, out_dbiases);
        if (!operands.dx)
            continue;
        if (!plan->is_centered)
            sums.gradients = 0;
        float *dx = tw_cpu_float_row_place(rows, share, operands.dx, index, 0);
        plan->vectors->row_gradient(&row, sums, dy, dx);
        tw_cpu_float_row_write(rows, operands.dx, index, dx);
    }
}

static void differentiate_part(const tw_cpu_share *share, int64_t part)
{
    const row_norm_plan *plan = share->plan;
    size_t row_bytes = tw_cpu_float_row_bytes(&plan->rows);
    char *own = (char *)share->scratch + plan->runs_offset + 2 * row_bytes * share->worker;
    float *run_dscales = (float *)own, *run_dbiases = (float *)(own + row_bytes);
    double *dscales = start_sums(share, TW_NORM_DSCALE, part);
    double *dbiases = start_sums(share, TW_NORM_DBIAS, part);

    int64_t end = tw_cpu_min((part + 1) * plan->part_rows, plan->rows.count);
    for (int64_t first = part * plan->part_rows; first < end; first += RUN_ROWS) {
        tw_cpu_range run = {first, tw_cpu_min(first + RUN_ROWS, end)};
        differentiate_run(share, run, run_dscales, run_dbiases);
        if (dscales)
            plan->vectors->accumulate(dscales, run_dscales, plan->rows.length);
        if (dbiases)
            plan->vectors->accumulate(dbiases, run_dbiases, plan->rows.length);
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
                        plan->rows.length, columns);
    if (operands.dbiases)
        tw_cpu_sum_rows(operands.dbiases, partial_sums(share, TW_NORM_DBIAS, 0), plan->parts,
                        plan->rows.length, columns);
}

/* ---- Planning ---- */

static row_norm_plan start_plan(const tw_device *device, const tw_node_view *node, int buffers)
{
    const tw_cpu_vectors *vectors = tw_cpu_vectors_of(device);
    return (row_norm_plan){
        .vectors = vectors,
        .attributes = *(const tw_norm_attributes *)node->attributes,
        .is_centered = strcmp(node->op, TW_OP_LAYER_NORM) == 0 ||
                       strcmp(node->op, TW_OP_LAYER_NORM_GRADIENT) == 0,
        .rows = tw_cpu_float_rows_plan(vectors, node->inputs, buffers),
    };
}

static tw_code prepare_forward(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                               size_t *out_scratch_bytes, tw_message *out_error)
{
    row_norm_plan plan = start_plan(device, node, 1);
    tw_cpu_work work =
        tw_cpu_work_plan(device->threads, plan.rows.count, ELEMENT_COST * plan.rows.length);
    plan.schedule.passes[0] = (tw_cpu_pass){normalize_rows, work};
    *out_scratch_bytes = tw_cpu_float_rows_scratch(&plan.rows, work.workers);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

static tw_code prepare_gradient(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                                size_t *out_scratch_bytes, tw_message *out_error)
{
    row_norm_plan plan = start_plan(device, node, 2);
    int64_t rows = plan.rows.count, length = plan.rows.length;
    int64_t parts = tw_cpu_min(rows * length / SMALLEST_PART, ENOUGH_PARTS);
    plan.part_rows = tw_cpu_max(tw_cpu_pieces(rows, tw_cpu_max(parts, 1)), 1);
    plan.parts = length > 0 ? tw_cpu_pieces(rows, plan.part_rows) : 0;

    int64_t matrices = matrix_count(plan.attributes.wanted);
    int64_t part_cost = (ELEMENT_COST + matrices) * plan.part_rows * length;
    tw_cpu_work work = tw_cpu_work_plan(device->threads, plan.parts, part_cost);
    plan.schedule.passes[0] = (tw_cpu_pass){differentiate_parts, work};
    if (matrices > 0)
        plan.schedule.passes[1] = (tw_cpu_pass){
            sum_parts, tw_cpu_work_plan(device->threads, length, matrices * plan.parts)};

    plan.runs_offset = tw_cpu_float_rows_scratch(&plan.rows, work.workers);
    plan.matrices_offset = plan.runs_offset + 2 * tw_cpu_float_row_bytes(&plan.rows) * work.workers;
    *out_scratch_bytes = plan.matrices_offset + matrices * plan.parts * length * sizeof(double);
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_layer_norm =
    TW_CPU_KERNEL(TW_OP_LAYER_NORM, tw_cpu_supports_dense_up_to_f32, prepare_forward);
const tw_kernel_def tw_cpu_layer_norm_gradient =
    TW_CPU_KERNEL(TW_OP_LAYER_NORM_GRADIENT, tw_cpu_supports_dense_up_to_f32, prepare_gradient);
const tw_kernel_def tw_cpu_rms_norm =
    TW_CPU_KERNEL(TW_OP_RMS_NORM, tw_cpu_supports_dense_up_to_f32, prepare_forward);
const tw_kernel_def tw_cpu_rms_norm_gradient =
    TW_CPU_KERNEL(TW_OP_RMS_NORM_GRADIENT, tw_cpu_supports_dense_up_to_f32, prepare_gradient);

/* Matmul through oneDNN, on the operands where they lie. An addend is a bias or a sum post-op. */
#include "dnn/onednn/sequence.h"
#include "dnn/strides.h"
#include "parallel.h"

/* oneDNN is fast only if a broadcast axis is given as one of size 1, and if the strides of such
 * axes look like those of real ones. Batch axes of size 1 in the result are left out. */
static tw_layout describe(const tw_layout *operand, const tw_layout *result)
{
    tw_layout described = {.dtype = operand->dtype};
    for (int axis = 0; axis < operand->rank - 2; axis++) {
        if (result->dims[axis] == 1)
            continue;
        described.dims[described.rank] = operand->strides[axis] == 0 ? 1 : operand->dims[axis];
        described.strides[described.rank++] = operand->strides[axis];
    }
    tw_matrix matrix = tw_matrix_of(operand);
    described.dims[described.rank] = matrix.rows;
    described.strides[described.rank++] = matrix.row_stride;
    described.dims[described.rank] = matrix.columns;
    described.strides[described.rank++] = matrix.column_stride;

    int64_t extent = 0;
    for (int axis = described.rank - 1; axis >= 0; axis--) {
        if (described.strides[axis] == 0)
            described.strides[axis] = extent;
        extent = tw_cpu_max(extent, described.dims[axis] * described.strides[axis]);
    }
    return described;
}

/* The caller destroys the result, even after a failure. */
static dnnl_status_t create_attributes(const tw_dnn *dnn, const tw_problem *problem,
                                       dnnl_primitive_attr_t *out_attributes)
{
    dnnl_status_t status = dnnl_primitive_attr_clone(out_attributes, dnn->attributes);
    if (status != dnnl_success || !problem->accumulates)
        return status;
    dnnl_post_ops_t steps = NULL;
    status = dnnl_post_ops_create(&steps);
    if (status != dnnl_success)
        return status;
    status = tw_onednn_append_sum(steps);
    if (status == dnnl_success)
        status = dnnl_primitive_attr_set_post_ops(*out_attributes, steps);
    dnnl_post_ops_destroy(steps);
    return status;
}

/* NULL if there is none. */
static tw_format bias_format(tw_sequence *sequence, const tw_problem *problem)
{
    if (problem->addend < 0 || problem->accumulates)
        return NULL;
    tw_layout bias = problem->operands[problem->addend];
    bias.dims[0] = 1;
    bias = tw_as_dense(&bias);
    return tw_sequence_format(sequence, &bias);
}

static dnnl_status_t build(tw_sequence *sequence, const tw_dnn *dnn, const tw_problem *problem)
{
    const tw_layout *result = &problem->operands[problem->y];
    tw_layout a = describe(&problem->operands[problem->x], result);
    tw_layout b = describe(&problem->operands[problem->w], result);
    tw_layout c = describe(result, result);
    for (int axis = 0; axis < c.rank - 2; axis++)
        if (a.dims[axis] == 1 && b.dims[axis] == 1)
            return dnnl_unimplemented;

    tw_format x = tw_sequence_format(sequence, &a), w = tw_sequence_format(sequence, &b);
    tw_format y = tw_sequence_format(sequence, &c), bias = bias_format(sequence, problem);
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_primitive_desc_t matmul = NULL;
    dnnl_status_t status = tw_sequence_status(sequence);
    if (status == dnnl_success)
        status = create_attributes(dnn, problem, &attributes);
    if (status == dnnl_success)
        status = dnnl_matmul_primitive_desc_create(&matmul, dnn->engine, x, w, bias, y, attributes);
    if (attributes)
        dnnl_primitive_attr_destroy(attributes);
    if (status != dnnl_success)
        return status;
    tw_bindings bindings = {{
        {DNNL_ARG_SRC, problem->x, x},
        {DNNL_ARG_WEIGHTS, problem->w, w},
        {DNNL_ARG_DST, problem->y, y},
        {bias ? DNNL_ARG_BIAS : 0, problem->addend, bias},
    }};
    return tw_sequence_add(sequence, matmul, bindings);
}

static void arrange(tw_problem *problem)
{
    if (problem->addend < 0)
        return;
    tw_matrix addend = tw_matrix_of(&problem->operands[problem->addend]);
    problem->accumulates = addend.row_stride != 0 || addend.column_stride != 1;
}

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    static tw_sequence_builder *const builders[] = {build, NULL};
    return tw_sequence_prepare(device, problem, builders, out_state, out_scratch_bytes, out_error);
}

const tw_method tw_onednn_matmul = {
    .takes_halves = true,
    .arrange = arrange,
    .prepare = prepare,
    .run = tw_sequence_run,
    .release = tw_sequence_release,
};

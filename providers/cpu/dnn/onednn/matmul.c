/* Matmul through oneDNN, on the operands where they lie. */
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
    tw_format y = tw_sequence_format(sequence, &c);
    dnnl_primitive_desc_t matmul = NULL;
    dnnl_status_t status = tw_sequence_status(sequence);
    if (status == dnnl_success)
        status =
            dnnl_matmul_primitive_desc_create(&matmul, dnn->engine, x, w, NULL, y, dnn->attributes);
    if (status != dnnl_success)
        return status;
    tw_bindings bindings = {{
        {DNNL_ARG_SRC, problem->x, x},
        {DNNL_ARG_WEIGHTS, problem->w, w},
        {DNNL_ARG_DST, problem->y, y},
    }};
    return tw_sequence_add(sequence, matmul, bindings);
}

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    static tw_sequence_builder *const builders[] = {build, NULL};
    return tw_sequence_prepare(device, problem, builders, out_state, out_scratch_bytes, out_error);
}

const tw_method tw_onednn_matmul = {
    .takes_halves = true,
    .prepare = prepare,
    .run = tw_sequence_run,
    .release = tw_sequence_release,
};

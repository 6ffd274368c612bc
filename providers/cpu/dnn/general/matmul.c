/* Batched matmul as one GEMM for each matrix, cut into bands where threads outnumber matrices. */
#include "dnn/general/gemm.h"
#include "dnn/problem.h"
#include "parallel.h"

/* The address of an element of the matrix with this row-major number. */
static char *locate(const tw_layout *layout, char *data, int64_t matrix, int64_t row,
                    int64_t column)
{
    int64_t offset = row * layout->strides[layout->rank - 2];
    offset += column * layout->strides[layout->rank - 1];
    for (int axis = layout->rank - 3; axis >= 0; axis--) {
        offset += matrix % layout->dims[axis] * layout->strides[axis];
        matrix /= layout->dims[axis];
    }
    return data + offset * (int64_t)tw_dtype_size(layout->dtype);
}

/* Bands divide the result's longer side. */
static void multiply_band(const tw_problem *problem, void *const *operands, int64_t matrix,
                          int64_t band, int64_t band_count)
{
    const tw_layout *x = &problem->operands[problem->x];
    const tw_layout *w = &problem->operands[problem->w];
    const tw_layout *y = &problem->operands[problem->y];
    tw_gemm gemm = {
        .dtype = y->dtype,
        .accumulates = problem->accumulates,
        .a = tw_matrix_of(x),
        .b = tw_matrix_of(w),
        .c_row_stride = tw_matrix_of(y).row_stride,
    };
    bool divides_rows = gemm.a.rows >= gemm.b.columns;
    int64_t *side = divides_rows ? &gemm.a.rows : &gemm.b.columns;
    int64_t width = tw_cpu_pieces(*side, band_count), start = band * width;
    if (start >= *side)
        return;
    *side = tw_cpu_min(width, *side - start);

    int64_t row = divides_rows ? start : 0, column = divides_rows ? 0 : start;
    tw_gemm_run(&gemm, locate(x, operands[problem->x], matrix, row, 0),
                locate(w, operands[problem->w], matrix, 0, column),
                locate(y, operands[problem->y], matrix, row, column));
}

static tw_code run(const tw_problem *problem, void *state, void *const *operands, void *scratch,
                   tw_message *out_error)
{
    (void)state, (void)scratch, (void)out_error;
    const tw_layout *y = &problem->operands[problem->y];
    int64_t matrices = tw_cpu_count(y) / tw_count_from(y, y->rank - 2);
    int64_t bands = tw_cpu_pieces(problem->threads, matrices);

    tw_gemm_begin();
#pragma omp parallel for num_threads(problem->threads) schedule(static)
    for (int64_t task = 0; task < matrices * bands; task++)
        multiply_band(problem, operands, task / bands, task % bands, bands);
    tw_gemm_end();
    return TW_OK;
}

static void arrange(tw_problem *problem)
{
    problem->accumulates = problem->addend >= 0;
}

const tw_method tw_general_matmul = {.arrange = arrange, .run = run};

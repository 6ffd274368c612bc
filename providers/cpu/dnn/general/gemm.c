#include "dnn/general/gemm.h"

#include <cblas.h>
#include <limits.h>
#include <omp.h>
#include <pthread.h>

/* The pthread build of OpenBLAS has one thread count for the whole process. It is 1 while any
 * launch is under way, and the host application's own otherwise. */
static struct {
    pthread_mutex_t lock;
    int launches;
    int host_threads;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

void tw_gemm_begin(void)
{
    omp_set_num_threads(1);
    if (openblas_get_parallel() != OPENBLAS_THREAD)
        return;
    pthread_mutex_lock(&pool.lock);
    if (pool.launches++ == 0) {
        pool.host_threads = openblas_get_num_threads();
        openblas_set_num_threads(1);
    }
    pthread_mutex_unlock(&pool.lock);
}

void tw_gemm_end(void)
{
    if (openblas_get_parallel() != OPENBLAS_THREAD)
        return;
    pthread_mutex_lock(&pool.lock);
    if (--pool.launches == 0)
        openblas_set_num_threads(pool.host_threads);
    pthread_mutex_unlock(&pool.lock);
}

/* Integers are multiplied as unsigned ones no narrower than int, which wrap. */
#define DEFINE_LOOPS(name, element, product)                                                 \
    static void name(const tw_gemm *gemm, const element a[], const element b[], element c[]) \
    {                                                                                        \
        int64_t columns = gemm->b.columns, column_stride = gemm->b.column_stride;            \
        for (int64_t i = 0; i < gemm->a.rows; i++, c += gemm->c_row_stride) {                \
            for (int64_t j = 0; j < columns && !gemm->accumulates; j++)                      \
                c[j] = 0;                                                                    \
            for (int64_t k = 0; k < gemm->a.columns; k++) {                                  \
                product factor = a[i * gemm->a.row_stride + k * gemm->a.column_stride];      \
                const element *row = &b[k * gemm->b.row_stride];                             \
                for (int64_t j = 0; j < columns; j++)                                        \
                    c[j] += factor * row[j * column_stride];                                 \
            }                                                                                \
        }                                                                                    \
    }

DEFINE_LOOPS(loops_8, uint8_t, uint32_t)
DEFINE_LOOPS(loops_16, uint16_t, uint32_t)
DEFINE_LOOPS(loops_32, uint32_t, uint32_t)
DEFINE_LOOPS(loops_64, uint64_t, uint64_t)
DEFINE_LOOPS(loops_f32, float, float)
DEFINE_LOOPS(loops_f64, double, double)

static void run_loops(const tw_gemm *gemm, const void *a, const void *b, void *c)
{
    size_t size = tw_dtype_size(gemm->dtype);
    if (gemm->dtype == TW_F32)
        loops_f32(gemm, a, b, c);
    else if (gemm->dtype == TW_F64)
        loops_f64(gemm, a, b, c);
    else if (size == sizeof(uint8_t))
        loops_8(gemm, a, b, c);
    else if (size == sizeof(uint16_t))
        loops_16(gemm, a, b, c);
    else if (size == sizeof(uint32_t))
        loops_32(gemm, a, b, c);
    else
        loops_64(gemm, a, b, c);
}

static CBLAS_TRANSPOSE transposition(tw_matrix matrix)
{
    return matrix.column_stride == 1 ? CblasNoTrans : CblasTrans;
}

static int64_t leading_stride(tw_matrix matrix)
{
    return matrix.column_stride == 1 ? matrix.row_stride : matrix.column_stride;
}

/* OpenBLAS counts in int. */
static bool blas_takes(tw_matrix matrix)
{
    return tw_matrix_is_plain(matrix) && matrix.rows <= INT_MAX && matrix.columns <= INT_MAX &&
           leading_stride(matrix) <= INT_MAX;
}

static void run_blas(const tw_gemm *gemm, const void *a, const void *b, void *c)
{
    int m = (int)gemm->a.rows, n = (int)gemm->b.columns, k = (int)gemm->a.columns;
    int a_stride = (int)leading_stride(gemm->a), b_stride = (int)leading_stride(gemm->b);
    int c_stride = (int)gemm->c_row_stride;
    float kept = gemm->accumulates ? 1 : 0;
    if (gemm->dtype == TW_F32)
        cblas_sgemm(CblasRowMajor, transposition(gemm->a), transposition(gemm->b), m, n, k, 1, a,
                    a_stride, b, b_stride, kept, c, c_stride);
    else
        cblas_dgemm(CblasRowMajor, transposition(gemm->a), transposition(gemm->b), m, n, k, 1, a,
                    a_stride, b, b_stride, kept, c, c_stride);
}

void tw_gemm_run(const tw_gemm *gemm, const void *a, const void *b, void *c)
{
    if (tw_dtype_is_float(gemm->dtype) && blas_takes(gemm->a) && blas_takes(gemm->b) &&
        gemm->c_row_stride <= INT_MAX)
        run_blas(gemm, a, b, c);
    else
        run_loops(gemm, a, b, c);
}

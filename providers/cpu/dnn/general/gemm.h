/* Matrix products on the calling thread. Callers split their work over OpenMP's threads themselves,
 * so that it does not matter which threading OpenBLAS was built with. */
#ifndef TW_CPU_DNN_GENERAL_GEMM_H
#define TW_CPU_DNN_GENERAL_GEMM_H

#include "dnn/strides.h"

/* c = a b, or c += a b. The columns of c are adjacent, and no matrix is empty. */
typedef struct tw_gemm {
    tw_dtype dtype; /* f32, f64 or an integer */
    bool accumulates;
    tw_matrix a, b;
    int64_t c_row_stride;
} tw_gemm;

void tw_gemm_run(const tw_gemm *gemm, const void *a, const void *b, void *c);

/* Keep OpenBLAS from starting threads of its own. Call them around the parallel region, and give
 * that a num_threads clause: the first sets OpenMP's default to 1. */
void tw_gemm_begin(void);
void tw_gemm_end(void);

#endif

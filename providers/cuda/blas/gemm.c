/* One call of cuBLASLt. To it, a row-major matrix is its own transpose. So it is asked for the
 * transpose of c, which makes b its A and a its B. */
#include <stdlib.h>
#include <string.h>

#include "blas/handle.h"
#include "blas/product.h"
#include "layouts.h"

/* A call's places are those of the matrices, and then these. */
enum {
    BIAS = TW_CUDA_GEMM_MATRICES,
    WORKSPACE,
    PLACE_COUNT,
};

typedef struct prepared_call {
    tw_device *device;
    const tw_cuda_cublas *library;
    tw_cuda_gemm_choice choice;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[TW_CUDA_GEMM_MATRICES];
} prepared_call;

/* Gives an attribute of a descriptor the value of a variable, which has the attribute's type. */
#define SET(library, out_error, kind, descriptor, attribute, variable)                           \
    TW_CUDA_CUBLAS_CALL(library, out_error, cublasLt##kind##SetAttribute, descriptor, attribute, \
                        &(variable), sizeof(variable))

/* ---- The product in cuBLASLt's terms ---- */

static tw_cuda_gemm_matrix matrix_of(const tw_cuda_builder *builder, tw_cuda_tensor tensor)
{
    const tw_layout *layout = &tensor.layout;
    int64_t rows = tw_cuda_row_count(layout), columns = tw_cuda_column_count(layout);
    bool is_row_major = tw_cuda_is_row_major(layout);
    return (tw_cuda_gemm_matrix){
        .dtype = layout->dtype,
        .rows = is_row_major ? columns : rows,
        .columns = is_row_major ? rows : columns,
        .leading_dimension = tw_cuda_leading_dimension(layout),
        .batch_stride = layout->rank > 2 && layout->dims[0] > 1 ? layout->strides[0] : 0,
        .alignment = (int64_t)tw_cuda_matrix_alignment(builder, tensor),
        .is_transposed = !is_row_major,
    };
}

static tw_cuda_gemm describe(const tw_cuda_builder *builder, const tw_cuda_product *product,
                             tw_cuda_place *out_places)
{
    bool has_addend = tw_cuda_is_somewhere(product->addend);
    bool has_bias = tw_cuda_is_bias(product->addend);
    tw_cuda_gemm gemm = {.batch = product->c.layout.dims[0], .beta = has_addend && !has_bias};

    const tw_cuda_tensor tensors[] = {
        [TW_CUDA_GEMM_A] = product->b,
        [TW_CUDA_GEMM_B] = product->a,
        [TW_CUDA_GEMM_C] = gemm.beta ? product->addend : product->c,
        [TW_CUDA_GEMM_D] = product->c,
    };
    for (int i = 0; i < TW_CUDA_GEMM_MATRICES; i++) {
        gemm.matrices[i] = matrix_of(builder, tensors[i]);
        out_places[i] = tensors[i].place;
    }
    if (has_bias) {
        gemm.bias_alignment = (int64_t)tw_cuda_alignment(builder, product->addend.place);
        out_places[BIAS] = product->addend.place;

        /* The preference has no alignment for the bias, which kernels read as they write D. */
        int64_t *of_d = &gemm.matrices[TW_CUDA_GEMM_D].alignment;
        if (*of_d > gemm.bias_alignment)
            *of_d = gemm.bias_alignment;
    }
    return gemm;
}

/* The descriptors hold 64 bits, but the library's kernels count rows and columns in 32. */
static bool has_usable_sizes(const tw_cuda_gemm *gemm)
{
    for (int i = 0; i < TW_CUDA_GEMM_MATRICES; i++)
        if (gemm->matrices[i].leading_dimension > INT32_MAX ||
            gemm->matrices[i].columns > INT32_MAX)
            return false;
    return true;
}

/* The heuristics may call a bias invalid, and not merely unsupported, if b is one row or column. */
static bool may_ask_for_epilogue(const tw_cuda_gemm *gemm)
{
    const tw_cuda_gemm_matrix *b = &gemm->matrices[TW_CUDA_GEMM_A];
    return b->rows > 1 && b->columns > 1;
}

static cudaDataType data_type(tw_dtype dtype)
{
    switch (dtype) {
    case TW_F16:
        return CUDA_R_16F;
    case TW_BF16:
        return CUDA_R_16BF;
    case TW_F64:
        return CUDA_R_64F;
    default:
        return CUDA_R_32F;
    }
}

static tw_dtype input_type(const tw_cuda_gemm *gemm)
{
    return (tw_dtype)gemm->matrices[TW_CUDA_GEMM_A].dtype;
}

static cublasComputeType_t compute_type(const tw_device *device, tw_dtype dtype)
{
    if (dtype == TW_F32 && device->settings.allows_tf32)
        return CUBLAS_COMPUTE_32F_FAST_TF32;
    return dtype == TW_F64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
}

/* ---- Descriptors ---- */

static tw_code create_layout(prepared_call *call, int index, tw_message *out_error)
{
    const tw_cuda_cublas *library = call->library;
    const tw_cuda_gemm_matrix *matrix = &call->choice.gemm.matrices[index];
    cublasLtMatrixLayout_t layout;
    TW_CUDA_TRY(TW_CUDA_CUBLAS_CALL(library, out_error, cublasLtMatrixLayoutCreate, &layout,
                                    data_type((tw_dtype)matrix->dtype), (uint64_t)matrix->rows,
                                    (uint64_t)matrix->columns, matrix->leading_dimension));
    call->layouts[index] = layout;

    int32_t batch = (int32_t)call->choice.gemm.batch;
    TW_CUDA_TRY(
        SET(library, out_error, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch));
    return SET(library, out_error, MatrixLayout, layout,
               CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix->batch_stride);
}

static tw_code set_bias(const prepared_call *call, const void *bias, tw_message *out_error)
{
    return SET(call->library, out_error, MatmulDesc, call->operation,
               CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
}

static tw_code create_operation(prepared_call *call, tw_message *out_error)
{
    const tw_cuda_cublas *library = call->library;
    const tw_cuda_gemm *gemm = &call->choice.gemm;
    cublasLtMatmulDesc_t operation;
    TW_CUDA_TRY(TW_CUDA_CUBLAS_CALL(library, out_error, cublasLtMatmulDescCreate, &operation,
                                    compute_type(call->device, input_type(gemm)),
                                    data_type(tw_cuda_wide_type(input_type(gemm)))));
    call->operation = operation;

    int32_t on_a = gemm->matrices[TW_CUDA_GEMM_A].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    int32_t on_b = gemm->matrices[TW_CUDA_GEMM_B].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    TW_CUDA_TRY(SET(library, out_error, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSA, on_a));
    TW_CUDA_TRY(SET(library, out_error, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSB, on_b));
    if (gemm->bias_alignment == 0)
        return TW_OK;

    uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    TW_CUDA_TRY(
        SET(library, out_error, MatmulDesc, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the heuristics read only the alignment off it */
    return set_bias(call, (const void *)(uintptr_t)gemm->bias_alignment, out_error);
}

static void destroy_call(void *state)
{
    prepared_call *call = state;
    if (call->operation)
        TW_CUDA_BLAS_CLEAN_UP(call->device, cublasLtMatmulDescDestroy, call->operation);
    for (int i = 0; i < TW_CUDA_GEMM_MATRICES; i++)
        if (call->layouts[i])
            TW_CUDA_BLAS_CLEAN_UP(call->device, cublasLtMatrixLayoutDestroy, call->layouts[i]);
    free(call);
}

/* ---- The algorithm ---- */

static tw_code state_limits(const prepared_call *call, cublasLtMatmulPreference_t preference,
                            tw_message *out_error)
{
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        [TW_CUDA_GEMM_A] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
        [TW_CUDA_GEMM_B] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        [TW_CUDA_GEMM_C] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
        [TW_CUDA_GEMM_D] = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
    };
    const tw_cuda_cublas *library = call->library;
    const tw_cuda_gemm_matrix *matrices = call->choice.gemm.matrices;
    for (int i = 0; i < TW_CUDA_GEMM_MATRICES; i++) {
        uint32_t bytes = (uint32_t)matrices[i].alignment;
        TW_CUDA_TRY(SET(library, out_error, MatmulPreference, preference, alignments[i], bytes));
    }

    /* The other schemes keep partial sums in the result's type. */
    tw_dtype result = (tw_dtype)matrices[TW_CUDA_GEMM_D].dtype;
    uint32_t schemes = result == tw_cuda_wide_type(result) ? CUBLASLT_REDUCTION_SCHEME_MASK
                                                           : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    TW_CUDA_TRY(SET(library, out_error, MatmulPreference, preference,
                    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes));

    uint64_t workspace = call->device->settings.workspace_bytes;
    return SET(library, out_error, MatmulPreference, preference,
               CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace);
}

static tw_code ask_heuristics(prepared_call *call, cublasLtMatmulPreference_t preference,
                              tw_message *out_error)
{
    const cublasLtMatrixLayout_t *layouts = call->layouts;
    cublasLtMatmulHeuristicResult_t best = {0};
    int count = 0;
    cublasStatus_t status = call->library->cublasLtMatmulAlgoGetHeuristic(
        call->device->blas->handle, call->operation, layouts[TW_CUDA_GEMM_A],
        layouts[TW_CUDA_GEMM_B], layouts[TW_CUDA_GEMM_C], layouts[TW_CUDA_GEMM_D], preference, 1,
        &best, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
        return TW_OK;
    TW_CUDA_TRY(
        tw_cuda_cublas_check(call->library, status, "cublasLtMatmulAlgoGetHeuristic", out_error));
    call->choice.has_algorithm = count > 0 && best.state == CUBLAS_STATUS_SUCCESS;
    call->choice.algorithm = best.algo;
    call->choice.workspace_bytes = best.workspaceSize;
    return TW_OK;
}

/* Nothing is timed, so every run on one kind of GPU chooses alike and gives the same bits. */
static tw_code choose_algorithm(prepared_call *call, tw_message *out_error)
{
    tw_cuda_gemm_choice *kept = tw_cuda_blas_slot(call->device->blas, &call->choice.gemm);
    if (memcmp(&kept->gemm, &call->choice.gemm, sizeof kept->gemm) == 0) {
        call->choice = *kept;
        return TW_OK;
    }

    cublasLtMatmulPreference_t preference;
    TW_CUDA_TRY(
        TW_CUDA_CUBLAS_CALL(call->library, out_error, cublasLtMatmulPreferenceCreate, &preference));
    tw_code code = state_limits(call, preference, out_error);
    if (code == TW_OK)
        code = ask_heuristics(call, preference, out_error);
    TW_CUDA_BLAS_CLEAN_UP(call->device, cublasLtMatmulPreferenceDestroy, preference);
    if (code == TW_OK)
        *kept = call->choice;
    return code;
}

/* ---- The call ---- */

static tw_code prepare_call(prepared_call *call, tw_message *out_error)
{
    TW_CUDA_TRY(tw_cuda_blas_open(call->device, out_error));
    call->library = &call->device->blas->library;
    TW_CUDA_TRY(create_operation(call, out_error));
    for (int i = 0; i < TW_CUDA_GEMM_MATRICES; i++)
        TW_CUDA_TRY(create_layout(call, i, out_error));
    return choose_algorithm(call, out_error);
}

static const void *zero_or_one(int64_t value, tw_dtype dtype)
{
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    return dtype == TW_F64 ? (const void *)&doubles[value] : &floats[value];
}

static tw_code run_call(void *state, void *const *addresses, CUstream stream, tw_message *out_error)
{
    const prepared_call *call = state;
    const tw_cuda_gemm *gemm = &call->choice.gemm;
    if (gemm->bias_alignment != 0)
        TW_CUDA_TRY(set_bias(call, addresses[BIAS], out_error));

    const cublasLtMatrixLayout_t *layouts = call->layouts;
    void *c = addresses[TW_CUDA_GEMM_C], *d = addresses[TW_CUDA_GEMM_D];
    /* In place, C and D must have one descriptor. */
    cublasLtMatrixLayout_t c_layout = layouts[c == d ? TW_CUDA_GEMM_D : TW_CUDA_GEMM_C];
    return TW_CUDA_CUBLAS_CALL(
        call->library, out_error, cublasLtMatmul, call->device->blas->handle, call->operation,
        zero_or_one(1, input_type(gemm)), addresses[TW_CUDA_GEMM_A], layouts[TW_CUDA_GEMM_A],
        addresses[TW_CUDA_GEMM_B], layouts[TW_CUDA_GEMM_B],
        zero_or_one(gemm->beta, input_type(gemm)), c, c_layout, d, layouts[TW_CUDA_GEMM_D],
        &call->choice.algorithm, addresses[WORKSPACE], call->choice.workspace_bytes, stream);
}

bool tw_cuda_add_gemm(tw_cuda_builder *builder, const tw_cuda_product *product)
{
    tw_cuda_place places[PLACE_COUNT] = {0};
    tw_cuda_gemm gemm = describe(builder, product, places);
    if (builder->code != TW_OK || !tw_dtype_is_float(input_type(&gemm)) || !has_usable_sizes(&gemm))
        return false;
    if (gemm.bias_alignment != 0 && !may_ask_for_epilogue(&gemm))
        return false;

    prepared_call *call = malloc(sizeof *call);
    if (!call)
        return tw_cuda_keep_code(builder, tw_cuda_out_of_memory(builder->error));
    *call = (prepared_call){.device = builder->device, .choice.gemm = gemm};
    if (!tw_cuda_keep_code(builder, prepare_call(call, builder->error)) ||
        !call->choice.has_algorithm) {
        destroy_call(call);
        return false;
    }

    size_t mark = tw_cuda_scratch_mark(builder);
    if (call->choice.workspace_bytes > 0)
        places[WORKSPACE] = tw_cuda_reserve(builder, call->choice.workspace_bytes);
    tw_cuda_add_call(builder, &(tw_cuda_call){run_call, destroy_call, call, places, PLACE_COUNT});
    tw_cuda_reuse_scratch(builder, mark);
    return true;
}

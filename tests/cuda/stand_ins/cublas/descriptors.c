/* Handles and versions, and the functions that the real cuBLASLt can serve without a GPU. */
#include <cublasLt.h>

#include "library.h"

#define FORWARD(...) TW_FORWARD_OR_FAIL(cublasStatus_t, CUBLAS_STATUS_INTERNAL_ERROR, __VA_ARGS__)

const char *const tw_real_library_files[] = {TW_REAL_LIBRARY, NULL};

TW_STAND_IN_EXPORT size_t cublasLtGetVersion(void)
{
    return (size_t)tw_stand_in_setting("TW_STAND_IN_CUBLAS_VERSION", CUBLAS_VERSION);
}

TW_STAND_IN_EXPORT cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    TW_REQUIRE(lightHandle, CUBLAS_STATUS_INVALID_VALUE, "%s: the result is NULL", __func__);
    *lightHandle = (cublasLtHandle_t)tw_library_handle_create(__func__);
    return *lightHandle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

TW_STAND_IN_EXPORT cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle)
{
    bool destroyed = tw_library_handle_destroy(__func__, (tw_library_handle *)lightHandle);
    return destroyed ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

TW_FORWARD(const char *, cublasLtGetStatusName, (cublasStatus_t status), status)
TW_FORWARD(const char *, cublasLtGetStatusString, (cublasStatus_t status), status)

FORWARD(cublasLtMatrixLayoutCreate,
        (cublasLtMatrixLayout_t * matLayout, cudaDataType type, uint64_t rows, uint64_t cols,
         int64_t ld),
        matLayout, type, rows, cols, ld)
TW_FORWARD(cublasStatus_t, cublasLtMatrixLayoutDestroy, (cublasLtMatrixLayout_t matLayout),
           matLayout)
FORWARD(cublasLtMatrixLayoutSetAttribute,
        (cublasLtMatrixLayout_t matLayout, cublasLtMatrixLayoutAttribute_t attr, const void *buf,
         size_t sizeInBytes),
        matLayout, attr, buf, sizeInBytes)

FORWARD(cublasLtMatmulDescCreate,
        (cublasLtMatmulDesc_t * matmulDesc, cublasComputeType_t computeType,
         cudaDataType_t scaleType),
        matmulDesc, computeType, scaleType)
TW_FORWARD(cublasStatus_t, cublasLtMatmulDescDestroy, (cublasLtMatmulDesc_t matmulDesc), matmulDesc)
FORWARD(cublasLtMatmulDescSetAttribute,
        (cublasLtMatmulDesc_t matmulDesc, cublasLtMatmulDescAttributes_t attr, const void *buf,
         size_t sizeInBytes),
        matmulDesc, attr, buf, sizeInBytes)

FORWARD(cublasLtMatmulPreferenceCreate, (cublasLtMatmulPreference_t * pref), pref)
TW_FORWARD(cublasStatus_t, cublasLtMatmulPreferenceDestroy, (cublasLtMatmulPreference_t pref), pref)
FORWARD(cublasLtMatmulPreferenceSetAttribute,
        (cublasLtMatmulPreference_t pref, cublasLtMatmulPreferenceAttributes_t attr,
         const void *buf, size_t sizeInBytes),
        pref, attr, buf, sizeInBytes)

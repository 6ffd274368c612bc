/* Handles and versions, and the functions that the real cuDNN can serve without a GPU. */
#include <cudnn.h>

#include "library.h"

#define FORWARD(...) TW_FORWARD_OR_FAIL(cudnnStatus_t, CUDNN_STATUS_INTERNAL_ERROR, __VA_ARGS__)

/* cuDNN finds its parts through its run path, which AddressSanitizer's dlopen ignores. */
const char *const tw_real_library_files[] = {
    TW_REAL_FOLDER "/libcudnn_graph.so.9",
    TW_REAL_FOLDER "/libcudnn_ops.so.9",
    TW_REAL_FOLDER "/libcudnn_cnn.so.9",
    TW_REAL_LIBRARY,
    NULL,
};

TW_STAND_IN_EXPORT size_t cudnnGetVersion(void)
{
    return (size_t)tw_stand_in_setting("TW_STAND_IN_CUDNN_VERSION", CUDNN_VERSION);
}

TW_STAND_IN_EXPORT cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    TW_REQUIRE(handle, CUDNN_STATUS_BAD_PARAM, "%s: the result is NULL", __func__);
    *handle = (cudnnHandle_t)tw_library_handle_create(__func__);
    return *handle ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}

TW_STAND_IN_EXPORT cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    bool destroyed = tw_library_handle_destroy(__func__, (tw_library_handle *)handle);
    return destroyed ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}

TW_STAND_IN_EXPORT cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    if (!tw_library_handle_is_usable(__func__, (tw_library_handle *)handle))
        return CUDNN_STATUS_NOT_INITIALIZED;
    ((tw_library_handle *)handle)->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

TW_FORWARD(const char *, cudnnGetErrorString, (cudnnStatus_t status), status)

FORWARD(cudnnCreateTensorDescriptor, (cudnnTensorDescriptor_t * tensorDesc), tensorDesc)
FORWARD(cudnnSetTensorNdDescriptor,
        (cudnnTensorDescriptor_t tensorDesc, cudnnDataType_t dataType, int nbDims, const int dimA[],
         const int strideA[]),
        tensorDesc, dataType, nbDims, dimA, strideA)
FORWARD(cudnnSetTensorNdDescriptorEx,
        (cudnnTensorDescriptor_t tensorDesc, cudnnTensorFormat_t format, cudnnDataType_t dataType,
         int nbDims, const int dimA[]),
        tensorDesc, format, dataType, nbDims, dimA)
TW_FORWARD(cudnnStatus_t, cudnnDestroyTensorDescriptor, (cudnnTensorDescriptor_t tensorDesc),
           tensorDesc)

FORWARD(cudnnCreateFilterDescriptor, (cudnnFilterDescriptor_t * filterDesc), filterDesc)
FORWARD(cudnnSetFilterNdDescriptor,
        (cudnnFilterDescriptor_t filterDesc, cudnnDataType_t dataType, cudnnTensorFormat_t format,
         int nbDims, const int filterDimA[]),
        filterDesc, dataType, format, nbDims, filterDimA)
TW_FORWARD(cudnnStatus_t, cudnnDestroyFilterDescriptor, (cudnnFilterDescriptor_t filterDesc),
           filterDesc)

FORWARD(cudnnCreateConvolutionDescriptor, (cudnnConvolutionDescriptor_t * convDesc), convDesc)
FORWARD(cudnnSetConvolutionNdDescriptor,
        (cudnnConvolutionDescriptor_t convDesc, int arrayLength, const int padA[],
         const int filterStrideA[], const int dilationA[], cudnnConvolutionMode_t mode,
         cudnnDataType_t computeType),
        convDesc, arrayLength, padA, filterStrideA, dilationA, mode, computeType)
FORWARD(cudnnSetConvolutionGroupCount, (cudnnConvolutionDescriptor_t convDesc, int groupCount),
        convDesc, groupCount)
FORWARD(cudnnSetConvolutionMathType,
        (cudnnConvolutionDescriptor_t convDesc, cudnnMathType_t mathType), convDesc, mathType)
TW_FORWARD(cudnnStatus_t, cudnnDestroyConvolutionDescriptor,
           (cudnnConvolutionDescriptor_t convDesc), convDesc)

FORWARD(cudnnCreatePoolingDescriptor, (cudnnPoolingDescriptor_t * poolingDesc), poolingDesc)
FORWARD(cudnnSetPoolingNdDescriptor,
        (cudnnPoolingDescriptor_t poolingDesc, cudnnPoolingMode_t mode,
         cudnnNanPropagation_t maxpoolingNanOpt, int nbDims, const int windowDimA[],
         const int paddingA[], const int strideA[]),
        poolingDesc, mode, maxpoolingNanOpt, nbDims, windowDimA, paddingA, strideA)
TW_FORWARD(cudnnStatus_t, cudnnDestroyPoolingDescriptor, (cudnnPoolingDescriptor_t poolingDesc),
           poolingDesc)

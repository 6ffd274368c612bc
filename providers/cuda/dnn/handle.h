/* A device's use of cuDNN, and the tensors that cuDNN takes. */
#ifndef TW_CUDA_DNN_HANDLE_H
#define TW_CUDA_DNN_HANDLE_H

#include "libraries/cudnn.h"
#include "routine.h"

typedef struct tw_cuda_dnn {
    tw_cuda_cudnn cudnn;
    cudnnHandle_t handle;
    struct tw_cuda_conv_plan *conv_plans; /* a list, newest first */
} tw_cuda_dnn;

/* Loads cuDNN if no kernel of the device has needed it yet. NULL if the builder has failed. */
tw_cuda_dnn *tw_cuda_dnn_get(tw_cuda_builder *builder);

/* As tw_cuda_keep_code. action is such as "describe a pooling". */
bool tw_cuda_dnn_keep_status(tw_cuda_builder *builder, cudnnStatus_t status, const char *action);

/* Zeroed memory for the state of a call, or NULL after failing the builder. */
void *tw_cuda_dnn_allocate(tw_cuda_builder *builder, size_t bytes);

/* ---- Tensors ---- */

/* cuDNN's kernels move 16 bytes at a time. */
bool tw_cuda_dnn_is_aligned(const tw_cuda_builder *builder, tw_cuda_place place);

/* Whether pooling and batch norm take the tensor as it lies, given that it is packed. They may
 * refuse one only at launch, so this keeps to what every release of cuDNN 9 takes. */
bool tw_cuda_dnn_takes_in_place(const tw_cuda_builder *builder, const tw_cuda_tensor *tensor);

/* A packed tensor or filter of at least 4 axes. It has no padding between its fields. */
typedef struct tw_cuda_dnn_tensor {
    cudnnDataType_t type;
    cudnnTensorFormat_t format;
    int rank;
    int dims[2 + TW_MAX_SPATIAL_RANK];
} tw_cuda_dnn_tensor;

/* The layout has 3 to 5 axes and fewer than 2^31 elements. Its strides are ignored. */
tw_cuda_dnn_tensor tw_cuda_dnn_tensor_of(const tw_layout *layout, bool is_channels_last);

/* The descriptor needs destroying even after a failure, and must start as NULL. */
cudnnStatus_t tw_cuda_dnn_describe(const tw_cuda_dnn *dnn, const tw_cuda_dnn_tensor *tensor,
                                   cudnnTensorDescriptor_t *out_descriptor);
/* Takes NULL. */
void tw_cuda_dnn_destroy_descriptor(const tw_cuda_dnn *dnn, cudnnTensorDescriptor_t descriptor);

/* The factors alpha and beta with which a call overwrites its output. */
typedef struct tw_cuda_dnn_factors {
    const void *one, *zero;
} tw_cuda_dnn_factors;

tw_cuda_dnn_factors tw_cuda_dnn_factors_for(cudnnDataType_t type);

#endif

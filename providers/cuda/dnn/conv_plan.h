/* How cuDNN runs one convolution: its descriptors and its algorithm. */
#ifndef TW_CUDA_DNN_CONV_PLAN_H
#define TW_CUDA_DNN_CONV_PLAN_H

#include "dnn/handle.h"
#include "dnn/windows.h"

/* The three convolutions share their operands, or the gradients of those, and differ in which of
 * them they compute. */
typedef enum tw_cuda_conv_role {
    TW_CUDA_CONV_X,
    TW_CUDA_CONV_W,
    TW_CUDA_CONV_Y,
    TW_CUDA_CONV_ROLES,
} tw_cuda_conv_role;

/* Compared by its bytes. */
typedef struct tw_cuda_conv_problem {
    tw_cuda_conv_role result;
    tw_cuda_dnn_tensor tensors[TW_CUDA_CONV_ROLES];
    tw_cuda_dnn_window window;
    int groups;
} tw_cuda_conv_problem;

typedef struct tw_cuda_conv_plan tw_cuda_conv_plan;

/* The plan belongs to the device, and lasts until the next search unless a routine runs it. NULL if
 * cuDNN has no algorithm that the settings allow, or if the builder has failed. */
tw_cuda_conv_plan *tw_cuda_conv_plan_find(tw_cuda_builder *builder,
                                          const tw_cuda_conv_problem *problem);

/* places has one for each role. The workspace is taken from scratch. */
void tw_cuda_add_planned_conv(tw_cuda_builder *builder, tw_cuda_conv_plan *plan,
                              const tw_cuda_place *places);

/* Destroys a device's list, which may be NULL. */
void tw_cuda_conv_plans_destroy(tw_cuda_conv_plan *first);

#endif

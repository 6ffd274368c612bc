/* The ONNX ops that can be lowered, by family and by name. */
#ifndef TW_OPS_ONNX_REGISTRY_H
#define TW_OPS_ONNX_REGISTRY_H

#include "ops/onnx/lowering.h"

extern const tw_onnx_op tw_onnx_activation_ops[];
extern const tw_onnx_op tw_onnx_constant_ops[];
extern const tw_onnx_op tw_onnx_elementwise_ops[];
extern const tw_onnx_op tw_onnx_indexing_ops[];
extern const tw_onnx_op tw_onnx_linear_ops[];
extern const tw_onnx_op tw_onnx_loss_ops[];
extern const tw_onnx_op tw_onnx_normalization_ops[];
extern const tw_onnx_op tw_onnx_pooling_ops[];
extern const tw_onnx_op tw_onnx_random_ops[];
extern const tw_onnx_op tw_onnx_reduction_ops[];
extern const tw_onnx_op tw_onnx_shape_ops[];

/* All of the tables above. Ends with NULL. */
extern const tw_onnx_op *const tw_onnx_families[];

/* NULL unless the node is a default-domain op that has a lowering. */
const tw_onnx_op *tw_onnx_op_find(const Onnx__NodeProto *node);

/* Why a node's op is out of scope, or NULL if it is not one of those. */
const char *tw_onnx_refusal(const Onnx__NodeProto *node);

#endif

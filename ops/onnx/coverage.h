/* What the lowerings do not cover, and why. */
#ifndef TW_OPS_ONNX_COVERAGE_H
#define TW_OPS_ONNX_COVERAGE_H

#include "ops/onnx/lowering.h"

typedef struct tw_refused_op {
    const char *name, *reason;
} tw_refused_op;

/* Every default-domain op up to TW_NEWEST_OPSET that has no lowering. Ends with a zeroed entry. */
extern const tw_refused_op tw_refused_ops[];

/* Why a node's op is refused, or NULL if it is not one of those. */
const char *tw_onnx_refusal(const Onnx__NodeProto *node);

/* Lowerings are written for TW_OLDEST_OPSET and later. They also serve older opsets, back to this
 * one, in which the op was the same apart from its types. */
int tw_onnx_op_oldest_opset(const tw_onnx_op *op);

/* Fails as unsupported if the op does not exist in a model's opset, or has an obsolete form. */
TW_MUST_USE tw_status tw_onnx_op_check_opset(const tw_onnx_op *op, int opset);

/* False if no output varies smoothly with a float input, so that no gradient passes the op. */
bool tw_onnx_op_has_gradient(const tw_onnx_op *op);

#endif

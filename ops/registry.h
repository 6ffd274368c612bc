/* The ops below ONNX's level: all of them as a list, and by name those that stages refer to. */
#ifndef TW_OPS_REGISTRY_H
#define TW_OPS_REGISTRY_H

#include "core/graph/op.h"

extern const tw_op tw_op_copy;
extern const tw_op tw_op_elementwise;
extern const tw_op tw_op_broadcast;
extern const tw_op tw_op_reshape;

/* Ends with NULL. */
extern const tw_op *const tw_all_ops[];

/* NULL if there is none. */
const tw_op *tw_op_find(const char *name);

/* How many of an instruction's args are positions of earlier instructions. */
int tw_opcode_arity(tw_opcode opcode);
/* The one operation of an elementwise node that has not been fused. */
tw_opcode tw_elementwise_opcode(const tw_node *node);
const char *tw_opcode_name(tw_opcode opcode);

#endif

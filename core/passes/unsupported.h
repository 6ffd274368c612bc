/* Deciding which nodes cannot be lowered, and reporting them together. */
#ifndef TW_PASSES_UNSUPPORTED_H
#define TW_PASSES_UNSUPPORTED_H

#include "core/base/text.h"
#include "ops/onnx/lowering.h"

/* The node's op, with the domain unless that is the default. NULL when memory runs out. */
const char *tw_onnx_node_op(const Onnx__NodeProto *node, tw_arena *arena);

/* What is known of a model before any shape is. */
typedef struct tw_support {
    const tw_model *model;
    tw_map unusable; /* from the name of an input or initializer to why it cannot be used */
} tw_support;

/* Borrows model. The result lies in arena. */
TW_MUST_USE tw_status tw_support_survey(const tw_model *model, tw_arena *arena,
                                        tw_support *out_support);

/* These fail with TW_UNSUPPORTED, whose message is the reason alone. */
TW_MUST_USE tw_status tw_support_check_value(const tw_support *support, const char *name);
TW_MUST_USE tw_status tw_support_check_node(const tw_support *support, const Onnx__NodeProto *node,
                                            const tw_onnx_op **out_op);

/* Start one as {.lines = {.arena = arena}}. */
typedef struct tw_refusals {
    tw_text lines;
    size_t count;
} tw_refusals;

/* Takes a TW_UNSUPPORTED error that names its node into the list, and passes any other status on.
 */
TW_MUST_USE tw_status tw_refusals_collect(tw_refusals *refusals, tw_status status);
/* One error with all of them, or success if there are none. */
TW_MUST_USE tw_status tw_refusals_report(const tw_refusals *refusals);

#endif

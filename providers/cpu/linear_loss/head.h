/* A node of any of the three linear cross-entropy ops, in the one form that they share. */
#ifndef TW_CPU_LINEAR_LOSS_HEAD_H
#define TW_CPU_LINEAR_LOSS_HEAD_H

#include "device.h"

typedef enum tw_head_role {
    TW_HEAD_X,
    TW_HEAD_WEIGHTS,
    TW_HEAD_LABELS,
    TW_HEAD_BIAS,
    TW_HEAD_DLOSSES,

    TW_HEAD_LOSSES,
    TW_HEAD_LOG_SUM,
    TW_HEAD_DX,
    TW_HEAD_DWEIGHTS,
    TW_HEAD_DBIAS,
    TW_HEAD_ROLES,
} tw_head_role;

/* The gradient op's log_sum has no role: it comes free with the exponentials. */
typedef struct tw_head {
    int64_t rows, width, classes;
    bool has[TW_HEAD_ROLES];
    size_t positions[TW_HEAD_ROLES];  /* among the operands */
    tw_layout layouts[TW_HEAD_ROLES]; /* with the weights and their gradient as [classes, width] */
} tw_head;

tw_head tw_head_of(const tw_node_view *node);

/* The type in which the products take their operands. No processor's matmuls are faster in f16 than
 * in f32, and small probabilities would underflow in it. */
static inline tw_dtype tw_head_product_type(const tw_head *head)
{
    return head->layouts[TW_HEAD_X].dtype == TW_BF16 ? TW_BF16 : TW_F32;
}

tw_layout tw_head_transposed(tw_layout matrix);

#endif

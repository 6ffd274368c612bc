/* A node in the form that all ways of computing it share. */
#ifndef TW_CPU_DNN_PROBLEM_H
#define TW_CPU_DNN_PROBLEM_H

#include "device.h"

typedef enum tw_dnn_op {
    TW_DNN_MATMUL,
    TW_DNN_CONV,
    TW_DNN_CONV_INPUT_GRADIENT,
    TW_DNN_CONV_WEIGHT_GRADIENT,
    TW_DNN_POOL,
    TW_DNN_MAX_POOL_GRADIENT,
    TW_DNN_MEAN_POOL_GRADIENT,
} tw_dnn_op;

#define TW_DNN_MAX_OPERANDS 4

/* x, w and y are the positions of the forward op's data, weights and result among the operands;
 * in a gradient op, a tensor's gradient may stand in for it. Pooling has no w. A matmul is y = x w,
 * transposed as a whole where that makes the rows of y contiguous. */
typedef struct tw_problem {
    tw_dnn_op op;
    int output;                              /* the position of the last operand */
    tw_layout operands[TW_DNN_MAX_OPERANDS]; /* all of one type, except in a fused matmul */
    int x, w, y;

    int addend;       /* of a fused matmul, or -1 */
    bool accumulates; /* y starts as a copy of the addend, which the method then does not read */
    bool rectifies;

    tw_window window;
    int64_t groups;
    int64_t pooling; /* a tw_pooling */
    int threads;     /* 1, or all that the device can have */
} tw_problem;

tw_problem tw_problem_of(const tw_device *device, const tw_node_view *node);
/* Whether an operand has no elements, which leaves the output all zeros. */
bool tw_problem_is_empty(const tw_problem *problem);

static inline tw_dtype tw_problem_dtype(const tw_problem *problem)
{
    return problem->operands[0].dtype;
}

/* The operand from which a method reads the addend. */
static inline int tw_problem_summand(const tw_problem *problem)
{
    return problem->accumulates ? problem->y : problem->addend;
}

/* One way of computing problems. Both entries run with OpenMP set to the problem's threads. */
typedef struct tw_method {
    bool needs_dense;  /* whether operands with other strides must be copied first */
    bool takes_halves; /* whether to offer it f16 and bf16 before widening them */

    /* Changes strides to those that it needs, and sets accumulates. May be NULL. */
    void (*arrange)(tw_problem *problem);
    /* The problem lasts as long as the state. Gives TW_UNSUPPORTED to leave the problem to the next
     * method. Both results start as 0. NULL if the method takes every problem and needs neither. */
    tw_code (*prepare)(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error);
    tw_code (*run)(const tw_problem *problem, void *state, void *const *operands, void *scratch,
                   tw_message *out_error);
    /* NULL if prepare makes no state. */
    void (*release)(void *state);
} tw_method;

/* The one method that rectifies. What it takes does not depend on strides. */
extern const tw_method tw_thin_matmul;
bool tw_matmul_is_thin(const tw_problem *problem);
/* These take f32 and bf16, where oneDNN has a fast implementation. */
extern const tw_method tw_onednn_matmul, tw_onednn_conv, tw_onednn_pool;
/* These take every problem that is not empty. */
extern const tw_method tw_general_matmul, tw_general_conv, tw_general_pool;

/* In the order in which they are tried. Each list ends with NULL. */
extern const tw_method *const tw_conv_methods[], *const tw_pool_methods[];
bool tw_window_operand_is_supported(const tw_layout *layout, tw_message *out_reason);

#endif

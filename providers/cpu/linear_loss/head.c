#include "linear_loss/head.h"

#include <string.h>

#include "kernels.h"

tw_layout tw_head_transposed(tw_layout matrix)
{
    return (tw_layout){.dtype = matrix.dtype,
                       .rank = 2,
                       .dims = {matrix.dims[1], matrix.dims[0]},
                       .strides = {matrix.strides[1], matrix.strides[0]}};
}

/* Gives roles to a node's operands in their order. */
typedef struct reader {
    const tw_node_view *node;
    size_t next;
    tw_head head;
} reader;

static void take_if(reader *state, bool is_present, tw_head_role role)
{
    if (!is_present)
        return;
    state->head.has[role] = true;
    state->head.layouts[role] = *tw_cpu_operand(state->node, state->next);
    state->head.positions[role] = state->next++;
}

tw_head tw_head_of(const tw_node_view *node)
{
    bool is_forward = strcmp(node->op, TW_OP_LINEAR_CROSS_ENTROPY) == 0;
    bool is_gradient = strcmp(node->op, TW_OP_LINEAR_CROSS_ENTROPY_GRADIENT) == 0;
    tw_linear_gradient_attributes wanted = {0};
    if (!is_forward)
        wanted = *(const tw_linear_gradient_attributes *)node->attributes;

    reader state = {.node = node, .next = is_gradient ? 1 : 0};
    take_if(&state, !is_forward, TW_HEAD_DLOSSES);
    take_if(&state, true, TW_HEAD_X);
    take_if(&state, true, TW_HEAD_WEIGHTS);
    take_if(&state, true, TW_HEAD_LABELS);
    take_if(&state, state.next < node->input_count, TW_HEAD_BIAS);
    take_if(&state, !is_gradient, TW_HEAD_LOSSES);
    take_if(&state, is_forward, TW_HEAD_LOG_SUM);
    take_if(&state, wanted.x_gradient, TW_HEAD_DX);
    take_if(&state, wanted.weights_gradient, TW_HEAD_DWEIGHTS);
    take_if(&state, wanted.bias_gradient, TW_HEAD_DBIAS);

    tw_head head = state.head;
    head.layouts[TW_HEAD_WEIGHTS] = tw_head_transposed(head.layouts[TW_HEAD_WEIGHTS]);
    if (!wanted.transposed)
        head.layouts[TW_HEAD_DWEIGHTS] = tw_head_transposed(head.layouts[TW_HEAD_DWEIGHTS]);
    head.rows = head.layouts[TW_HEAD_X].dims[0];
    head.width = head.layouts[TW_HEAD_X].dims[1];
    head.classes = head.layouts[TW_HEAD_WEIGHTS].dims[0];
    return head;
}

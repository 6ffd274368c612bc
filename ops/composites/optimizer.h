/* What the optimizer ops share: the order of their operands, the gradient's scale and the gate.
 * state_count is the number of state tensors that an optimizer keeps for each parameter. */
#ifndef TW_OPS_OPTIMIZER_H
#define TW_OPS_OPTIMIZER_H

#include "ops/ops.h"

/* Appends one node for all the updates, if there are any, and gives them its outputs. On failure
 * they stay as they were. */
void tw_optimizer_apply(const tw_op *op, const void *attributes, size_t attributes_size,
                        size_t state_count, const tw_update_scalars *scalars, tw_update *updates,
                        size_t count);

/* Check that a setting is finite and not negative, or that it is in [0, 1). */
bool tw_expect_amount(const tw_node *node, const char *name, double value);
bool tw_expect_fraction(const tw_node *node, const char *name, double value);

/* Checks the inputs and declares the outputs. */
void tw_optimizer_infer(tw_node *node, size_t state_count);

bool tw_optimizer_may_overwrite(const tw_node *node, size_t input, size_t output);

/* Gives one parameter, whose gradient is already scaled, its new weights and states. */
typedef void tw_update_rule(const void *context, tw_update *update);

/* Builds the node's outputs with a rule, behind the gate. */
void tw_optimizer_decompose(const tw_node *node, tw_value *const *inputs, tw_value **outputs,
                            tw_update_rule *rule, const void *context);

#endif

#include "ops/composites/optimizer.h"

#include <math.h>

#include "ops/rules.h"

/* Where a parameter's tensors are among its own inputs. Its outputs are the same without the
 * gradient. */
enum {
    GRADIENT,
    WEIGHTS,
    FIRST_STATE,
};

static size_t first_input(size_t parameter, size_t state_count)
{
    return TW_OPTIMIZER_SCALAR_COUNT + parameter * (FIRST_STATE + state_count);
}

static size_t first_output(size_t parameter, size_t state_count)
{
    return parameter * (1 + state_count);
}

/* These two need the node's outputs. */
static size_t parameter_count_of(const tw_node *node)
{
    return node->input_count - TW_OPTIMIZER_SCALAR_COUNT - node->output_count;
}

static size_t state_count_of(const tw_node *node)
{
    return node->output_count / parameter_count_of(node) - 1;
}

static tw_value *const *apply_to_all(const tw_op *op, const void *attributes,
                                     size_t attributes_size, size_t state_count,
                                     const tw_update_scalars *scalars, const tw_update *updates,
                                     size_t count)
{
    tw_graph *graph = scalars->gate->graph;
    size_t input_count = first_input(count, state_count);
    tw_value **inputs = tw_graph_allocate(graph, input_count, sizeof(tw_value *));
    if (!inputs)
        return NULL;

    inputs[TW_OPTIMIZER_GATE] = scalars->gate;
    inputs[TW_OPTIMIZER_LEARNING_RATE] = scalars->learning_rate;
    inputs[TW_OPTIMIZER_GRADIENT_SCALE] = scalars->gradient_scale;
    inputs[TW_OPTIMIZER_STEP] = scalars->step;
    for (size_t parameter = 0; parameter < count; parameter++) {
        tw_value **own = &inputs[first_input(parameter, state_count)];
        own[GRADIENT] = updates[parameter].gradient;
        own[WEIGHTS] = updates[parameter].weights;
        for (size_t state = 0; state < state_count; state++)
            own[FIRST_STATE + state] = updates[parameter].states[state];
    }
    return tw_graph_apply(graph, op, inputs, input_count, attributes, attributes_size);
}

void tw_optimizer_apply(const tw_op *op, const void *attributes, size_t attributes_size,
                        size_t state_count, const tw_update_scalars *scalars, tw_update *updates,
                        size_t count)
{
    if (count == 0)
        return;
    tw_value *const *outputs =
        apply_to_all(op, attributes, attributes_size, state_count, scalars, updates, count);
    for (size_t parameter = 0; outputs && parameter < count; parameter++) {
        tw_value *const *own = &outputs[first_output(parameter, state_count)];
        updates[parameter].weights = own[0];
        for (size_t state = 0; state < state_count; state++)
            updates[parameter].states[state] = own[1 + state];
    }
}

bool tw_expect_amount(const tw_node *node, const char *name, double value)
{
    if (isfinite(value) && value >= 0)
        return true;
    return tw_reject(node, "%s is %g; expected a finite number of at least 0", name, value);
}

bool tw_expect_fraction(const tw_node *node, const char *name, double value)
{
    if (value >= 0 && value < 1)
        return true;
    return tw_reject(node, "%s is %g; expected at least 0 and less than 1", name, value);
}

static bool expect_scalars(const tw_node *node)
{
    tw_dtype dtype = node->inputs[TW_OPTIMIZER_LEARNING_RATE]->dtype;
    tw_shape scalar = TW_SCALAR_SHAPE;
    if (dtype != TW_F32 && dtype != TW_F64)
        return tw_reject(node, "found %s for the learning rate; expected f32 or f64",
                         tw_dtype_name(dtype));
    return tw_expect_tensor(node, TW_OPTIMIZER_GATE, "the gate", TW_BOOL, scalar) &&
           tw_expect_tensor(node, TW_OPTIMIZER_LEARNING_RATE, "the learning rate", dtype, scalar) &&
           tw_expect_tensor(node, TW_OPTIMIZER_GRADIENT_SCALE, "the scale", dtype, scalar) &&
           tw_expect_tensor(node, TW_OPTIMIZER_STEP, "the step", TW_I64, scalar);
}

static bool infer_parameter(tw_node *node, size_t first, size_t state_count)
{
    tw_dtype dtype = node->inputs[TW_OPTIMIZER_LEARNING_RATE]->dtype;
    tw_shape shape = node->inputs[first + WEIGHTS]->shape;
    if (!tw_expect_tensor(node, first + WEIGHTS, "the weights", dtype, shape) ||
        !tw_expect_tensor(node, first + GRADIENT, "the gradient", dtype, shape))
        return false;
    tw_node_add_output(node, dtype, shape);
    for (size_t state = 0; state < state_count; state++) {
        if (!tw_expect_tensor(node, first + FIRST_STATE + state, "a state", dtype, shape))
            return false;
        tw_node_add_output(node, dtype, shape);
    }
    return true;
}

void tw_optimizer_infer(tw_node *node, size_t state_count)
{
    size_t group_size = FIRST_STATE + state_count;
    if (node->input_count < first_input(1, state_count) ||
        (node->input_count - TW_OPTIMIZER_SCALAR_COUNT) % group_size != 0) {
        tw_reject(node, "found %zu inputs; expected %d scalars and %zu tensors for each parameter",
                  node->input_count, TW_OPTIMIZER_SCALAR_COUNT, group_size);
        return;
    }
    if (!expect_scalars(node))
        return;
    for (size_t first = TW_OPTIMIZER_SCALAR_COUNT; first < node->input_count; first += group_size)
        if (!infer_parameter(node, first, state_count))
            return;
}

bool tw_optimizer_may_overwrite(const tw_node *node, size_t input, size_t output)
{
    size_t state_count = state_count_of(node);
    size_t parameter = output / (1 + state_count);
    return input == first_input(parameter, state_count) + WEIGHTS + output % (1 + state_count);
}

void tw_optimizer_decompose(const tw_node *node, tw_value *const *inputs, tw_value **outputs,
                            tw_update_rule *rule, const void *context)
{
    tw_value *gate = inputs[TW_OPTIMIZER_GATE];
    size_t state_count = state_count_of(node);
    for (size_t parameter = 0; parameter < parameter_count_of(node); parameter++) {
        tw_value *const *old = &inputs[first_input(parameter, state_count)];
        tw_update update = {
            .gradient = tw_multiply(old[GRADIENT], inputs[TW_OPTIMIZER_GRADIENT_SCALE]),
            .weights = old[WEIGHTS],
        };
        for (size_t state = 0; state < state_count; state++)
            update.states[state] = old[FIRST_STATE + state];
        rule(context, &update);

        /* A select, unlike a product with the gate, lets no NaN through. */
        tw_value **own = &outputs[first_output(parameter, state_count)];
        own[0] = tw_select(gate, update.weights, old[WEIGHTS]);
        for (size_t state = 0; state < state_count; state++)
            own[1 + state] = tw_select(gate, update.states[state], old[FIRST_STATE + state]);
    }
}

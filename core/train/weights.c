#include "core/train/weights.h"

#include "core/onnx/write.h"

/* Constants above this size are shared by all plans instead of being copied into each. */
enum {
    MOST_COPIED_BYTES = 16 * 1024
};

tw_status tw_weights_create(const tw_model *model, tw_arena *arena, tw_weights *out_weights)
{
    *out_weights = (tw_weights){.model = model};
    tw_choice *choices;
    TW_TRY(tw_choose_parameters(model, arena, &choices));
    out_weights->items = tw_arena_allocate(arena, model->initializers.count, sizeof(tw_weight));
    if (!out_weights->items)
        return tw_out_of_memory();
    out_weights->count = model->initializers.count;

    for (size_t i = 0; i < out_weights->count; i++) {
        tw_weight *weight = &out_weights->items[i];
        weight->initializer = &model->initializers.items[i];
        weight->choice = choices[i];

        const tw_tensor *tensor = &weight->initializer->tensor;
        bool is_parameter = choices[i].role == TW_ROLE_PARAMETER;
        tw_variable zeros = {
            .dtype = is_parameter ? tw_dtype_accumulator(tensor->dtype) : tensor->dtype,
            .shape = tensor->shape,
        };
        for (size_t state = 0; state < TW_MAX_OPTIMIZER_STATES; state++)
            weight->states[state] = zeros;
        weight->variable = zeros;
        weight->variable.initial = tensor->data;
        weight->variable.initial_dtype = tensor->dtype;
    }
    return NULL;
}

void tw_weights_release(tw_weights *weights)
{
    for (size_t i = 0; i < weights->count; i++) {
        tw_variable_release(&weights->items[i].variable);
        for (size_t state = 0; state < TW_MAX_OPTIMIZER_STATES; state++)
            tw_variable_release(&weights->items[i].states[state]);
    }
}

static tw_value *declare(tw_weight *weight, tw_graph *graph)
{
    const tw_tensor *tensor = &weight->initializer->tensor;
    tw_variable *variable = &weight->variable;
    if (weight->choice.role != TW_ROLE_CONSTANT)
        return tw_graph_variable(graph, tensor->name, variable->dtype, variable->shape, variable);

    tw_value *constant =
        tw_graph_borrow_constant(graph, tensor->dtype, tensor->shape, tensor->data);
    if (tw_variable_bytes(variable) > MOST_COPIED_BYTES && !tw_graph_failed(graph))
        constant->variable = variable;
    return constant;
}

tw_weight_values tw_weights_declare(tw_weights *weights, tw_graph *graph)
{
    tw_weight_values values = {
        .initializers = tw_graph_allocate(graph, weights->count, sizeof(tw_value *)),
        .parameters = tw_graph_allocate(graph, weights->count, sizeof(tw_value *)),
    };
    for (size_t i = 0; i < weights->count && !tw_graph_failed(graph); i++) {
        tw_weight *weight = &weights->items[i];
        tw_dtype dtype = weight->initializer->tensor.dtype;
        if (dtype == TW_NO_DTYPE)
            continue;
        tw_value *stored = declare(weight, graph);
        values.initializers[i] = tw_cast(stored, dtype);
        if (weight->choice.role == TW_ROLE_PARAMETER)
            values.parameters[i] = stored;
    }
    return values;
}

void tw_weights_evict_originals(const tw_weights *weights)
{
    for (size_t i = 0; i < weights->count; i++)
        if (weights->items[i].variable.memory)
            tw_model_evict(weights->model, weights->items[i].initializer);
}

/* The current elements in the file's type, or NULL if they are still the file's. */
static tw_status read_changed(const tw_weight *weight, tw_arena *arena, const void **out_elements)
{
    const tw_variable *variable = &weight->variable;
    if (weight->choice.role == TW_ROLE_CONSTANT || !variable->memory)
        return NULL;
    void *elements = tw_arena_allocate(arena, tw_variable_bytes(variable), 1);
    if (!elements)
        return tw_out_of_memory();
    TW_TRY(tw_variable_read(variable, elements));

    /* Narrowing in place is safe, since each element moves towards the start. */
    if (variable->initial_dtype != variable->dtype) {
        int64_t count = tw_shape_count(variable->shape);
        for (int64_t i = 0; i < count; i++)
            tw_store_real(variable->initial_dtype, elements, i,
                          tw_load_real(variable->dtype, elements, i));
    }
    *out_elements = elements;
    return NULL;
}

tw_status tw_weights_save(const tw_weights *weights, const char *path)
{
    tw_arena arena = {.context = weights->model->context};
    const void **values = tw_arena_allocate(&arena, weights->count, sizeof *values);
    if (!values)
        return tw_out_of_memory();

    tw_status status = NULL;
    for (size_t i = 0; i < weights->count && !status; i++)
        status = read_changed(&weights->items[i], &arena, &values[i]);
    if (!status)
        status = tw_model_write(weights->model, values, path);
    tw_arena_release(&arena);
    return status;
}

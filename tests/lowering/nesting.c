#include "tests/lowering/nesting.h"

#include "core/autodiff/autodiff.h"
#include "tests/support/faults.h"

Onnx__GraphProto *tw_nested_graph(Onnx__NodeProto *node, const char *attribute, const char *inputs,
                                  const char *outputs)
{
    Onnx__GraphProto *graph = tw_test_set_graph(node, attribute);
    Onnx__GraphProto unused = ONNX__GRAPH_PROTO__INIT;
    const Onnx__NodeProto *names = tw_test_node(&unused, "", inputs, outputs);
    for (size_t i = 0; i < names->n_input; i++)
        tw_test_model_input(graph, names->input[i], TW_NO_DTYPE, TW_TEST_ANY_SHAPE);
    for (size_t i = 0; i < names->n_output; i++)
        tw_test_model_output(graph, names->output[i], TW_NO_DTYPE, TW_TEST_ANY_SHAPE);
    return graph;
}

void tw_nested_scalar(Onnx__GraphProto *graph, const char *name, tw_dtype dtype, double value)
{
    tw_test_set_tensor(tw_test_node(graph, "Constant", "", name), "value", dtype, TW_SCALAR_SHAPE,
                       &value);
}

Onnx__NodeProto *tw_nested_call(Onnx__GraphProto *graph, const char *function, const char *inputs,
                                const char *outputs)
{
    Onnx__NodeProto *node = tw_test_node(graph, function, inputs, outputs);
    node->domain = "local";
    return node;
}

tw_value *tw_nested_gradient(size_t input)
{
    if (!tw_fixture.model)
        TW_ASSERT_OK(tw_fixture_lower());
    tw_value *y = tw_fixture.outputs[0];
    tw_seed seed = {y, tw_full(tw_fixture.graph, y->dtype, y->shape, 1)};
    tw_value *gradient;
    tw_differentiate(tw_fixture.graph, &seed, 1, &tw_fixture.inputs[input], 1, &gradient);
    TW_ASSERT_OK(tw_graph_take_status(tw_fixture.graph));
    ck_assert_ptr_nonnull(gradient);
    return gradient;
}

static tw_status lower_again(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_arena names = {.context = context};
    tw_graph *graph;
    TW_TRY(tw_graph_create(&names, &graph));

    const tw_model *model = tw_fixture.model;
    ck_assert_uint_eq(model->initializers.count, 0);
    tw_value *inputs[TW_FIXTURE_CAPACITY];
    tw_value *outputs[TW_FIXTURE_CAPACITY];
    for (size_t i = 0; i < model->inputs.count; i++) {
        const tw_value *first = tw_fixture.inputs[i];
        inputs[i] = tw_graph_input(graph, first->name, first->dtype, first->shape, first->data);
    }
    tw_lower_request request = {
        .model = model, .inputs = inputs, .wanted_outputs = tw_fixture.wanted};
    tw_status status = tw_lower(&request, graph, outputs);
    tw_graph_destroy(graph);
    tw_arena_release(&names);
    return status;
}

void tw_nested_sweep_allocations(tw_code outcome)
{
    tw_test_sweep_allocations_with((tw_test_sweep){.outcome = outcome}, lower_again, NULL);
}

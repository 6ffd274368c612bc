#include "tests/lowering/fixture.h"

tw_lowering_fixture tw_fixture;

static void clear(void)
{
    tw_graph_destroy(tw_fixture.graph);
    tw_model_destroy(tw_fixture.model);
    tw_fixture = (tw_lowering_fixture){0};
}

TCase *tw_fixture_case(Suite *suite, const char *name)
{
    TCase *test_case = tw_test_case(suite, name);
    tcase_add_checked_fixture(test_case, NULL, clear);
    return test_case;
}

void tw_fixture_start(int opset)
{
    clear();
    tw_fixture.proto = tw_test_model(opset);
    tw_fixture.graph = tw_test_graph();
}

tw_value *tw_fixture_bind(const char *name, tw_value *value)
{
    Onnx__GraphProto *graph = tw_fixture.proto->graph;
    ck_assert_uint_lt(graph->n_input, TW_FIXTURE_CAPACITY);
    tw_fixture.inputs[graph->n_input] = value;
    tw_test_model_input(graph, name, value->dtype, value->shape);
    return value;
}

tw_value *tw_fixture_input(const char *name, tw_shape shape, const double *elements)
{
    if (!elements) {
        size_t count = (size_t)tw_shape_count(shape);
        double *ramp = tw_arena_allocate(tw_test_arena(), count, sizeof *ramp);
        ck_assert_ptr_nonnull(ramp);
        for (size_t i = 0; i < count; i++)
            ramp[i] = (double)i;
        elements = ramp;
    }
    return tw_fixture_bind(name, tw_test_input(tw_fixture.graph, TW_F64, shape, elements));
}

void tw_fixture_vector(const char *name, tw_dtype dtype, const double *elements, size_t count)
{
    tw_test_initializer(tw_fixture.proto->graph, name, dtype, TW_SHAPE((int64_t)count), elements);
}

Onnx__NodeProto *tw_fixture_node(const char *op, const char *inputs, const char *outputs)
{
    return tw_test_node(tw_fixture.proto->graph, op, inputs, outputs);
}

void tw_fixture_output(const char *name)
{
    Onnx__GraphProto *graph = tw_fixture.proto->graph;
    ck_assert_uint_lt(graph->n_output, TW_FIXTURE_CAPACITY);
    tw_fixture.wanted[graph->n_output] = true;
    tw_test_model_output(graph, name, TW_NO_DTYPE, TW_TEST_ANY_SHAPE);
}

tw_status tw_fixture_lower(void)
{
    if (tw_fixture.proto->graph->n_output == 0)
        tw_fixture_output("y");
    tw_model *model = tw_test_model_load(tw_fixture.proto);
    tw_fixture.model = model;

    tw_value *initializers[TW_FIXTURE_CAPACITY] = {0};
    ck_assert_uint_le(model->initializers.count, TW_FIXTURE_CAPACITY);
    for (size_t i = 0; i < model->initializers.count; i++) {
        const tw_tensor *tensor = &model->initializers.items[i].tensor;
        if (tensor->dtype != TW_NO_DTYPE)
            initializers[i] = tw_graph_borrow_constant(tw_fixture.graph, tensor->dtype,
                                                       tensor->shape, tensor->data);
    }
    tw_lower_request request = {
        .model = model,
        .training = tw_fixture.training,
        .inputs = tw_fixture.inputs,
        .initializers = initializers,
        .random_key = tw_integer(tw_fixture.graph, TW_I64, 1234),
        .wanted_outputs = tw_fixture.wanted,
    };
    return tw_lower(&request, tw_fixture.graph, tw_fixture.outputs);
}

const tw_tensor *tw_fixture_evaluate(tw_value *value)
{
    size_t position = tw_graph_add_result(value);
    return &tw_test_run(tw_fixture.graph, "reference")[position];
}

void tw_fixture_expect(size_t output, tw_shape shape, const double *elements, size_t count)
{
    if (!tw_fixture.model)
        TW_ASSERT_OK(tw_fixture_lower());
    tw_value *value = tw_fixture.outputs[output];
    ck_assert_msg(tw_shape_equal(value->shape, shape), "the shape is %s; expected %s",
                  tw_shape_format(value->shape).text, tw_shape_format(shape).text);
    /* Attributes are f32, whatever the data is. */
    tw_test_assert_elements(tw_fixture_evaluate(value), elements, count, 1e-6);
}

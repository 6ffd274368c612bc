#include "tests/onnx/samples.h"

#include "core/base/scalar.h"
#include "core/base/text.h"

Onnx__ModelProto *tw_sample_frame(int opset)
{
    Onnx__ModelProto *proto = tw_test_model(opset);
    tw_test_model_input(proto->graph, "x", TW_F32, TW_SHAPE(TW_FREE, TW_SAMPLE_WEIGHTS));
    tw_test_model_output(proto->graph, "y", TW_F32, TW_TEST_ANY_SHAPE);
    return proto;
}

Onnx__ModelProto *tw_sample_affine(void)
{
    double weights[TW_SAMPLE_WEIGHTS];
    for (int i = 0; i < TW_SAMPLE_WEIGHTS; i++)
        weights[i] = i;

    Onnx__ModelProto *proto = tw_sample_frame(17);
    tw_test_initializer(proto->graph, "w", TW_F32, TW_SHAPE(TW_SAMPLE_WEIGHTS), weights);
    tw_test_initializer(proto->graph, "b", TW_F32, TW_SCALAR_SHAPE, (double[]){7});
    tw_test_node(proto->graph, "Mul", "x w", "product");
    tw_test_node(proto->graph, "Add", "product b", "y");
    return proto;
}

Onnx__ModelProto *tw_sample_varied(void)
{
    Onnx__ModelProto *proto = tw_sample_frame(17);
    Onnx__GraphProto *graph = proto->graph;
    static ProtobufCMessageUnknownField documentation = {6, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 5,
                                                         (uint8_t *)"\4text"};
    proto->base.n_unknown_fields = 1;
    proto->base.unknown_fields = &documentation;
    tw_test_add_entry(&proto->metadata_props, &proto->n_metadata_props, "author", "someone");

    static int32_t half_one = 0x3c00;
    Onnx__TensorProto *half = tw_test_initializer(graph, "h", TW_F16, TW_SCALAR_SHAPE, NULL);
    half->has_raw_data = false;
    half->n_int32_data = 1;
    half->int32_data = &half_one;

    tw_test_initializer(graph, "s", TW_F32, TW_SHAPE(2), (double[]){1, 2});
    tw_test_set_tensor(tw_test_node(graph, "Constant", "", "on"), "value", TW_BOOL, TW_SCALAR_SHAPE,
                       (double[]){1});
    tw_test_set_int(tw_test_node(graph, "BatchNormalization", "x s s s s", "normal mean variance"),
                    "training_mode", 1);

    Onnx__GraphProto *branch =
        tw_test_set_graph(tw_test_node(graph, "If", "on", "chosen"), "then_branch");
    tw_test_node(branch, "Dropout", "normal - on", "dropped");
    tw_test_model_output(branch, "dropped", TW_F32, TW_TEST_ANY_SHAPE);

    Onnx__GraphProto body = ONNX__GRAPH_PROTO__INIT;
    tw_test_node(&body, "Dropout", "a ratio mode", "b");
    tw_test_function(proto, "Drop", "a ratio mode", "b", &body);
    tw_test_node(graph, "Drop", "chosen mean on", "y")->domain = "local";
    return proto;
}

void tw_sample_refer(Onnx__TensorProto *tensor, const char *location, const char *offset,
                     const char *length)
{
    tensor->has_raw_data = false;
    tensor->has_data_location = true;
    tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    tw_test_add_entry(&tensor->external_data, &tensor->n_external_data, "location", location);
    if (offset)
        tw_test_add_entry(&tensor->external_data, &tensor->n_external_data, "offset", offset);
    if (length)
        tw_test_add_entry(&tensor->external_data, &tensor->n_external_data, "length", length);
}

const char *tw_sample_external(const char *name, const char *data_name)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__TensorProto *weights = proto->graph->initializer[0];
    tw_test_write_file(data_name, weights->raw_data.data, weights->raw_data.len);
    tw_sample_refer(weights, data_name, NULL, NULL);
    return tw_test_model_file(proto, name);
}

tw_model *tw_sample_load(const char *path)
{
    tw_model *model;
    TW_ASSERT_OK(tw_model_load(tw_test_context(), path, &model));
    return model;
}

void tw_sample_assert_weights(const tw_model *model, float first)
{
    const tw_initializer *weights = tw_map_find_name(&model->initializers_by_name, "w");
    ck_assert(tw_shape_equal(weights->tensor.shape, TW_SHAPE(TW_SAMPLE_WEIGHTS)));
    for (int i = 0; i < TW_SAMPLE_WEIGHTS; i++) {
        double found = tw_load_real(TW_F32, weights->tensor.data, i);
        if (found != first + i)
            ck_abort_msg("w[%d] is %g, expected %g", i, found, first + i);
    }
}

void tw_sample_assert_refused(const Onnx__ModelProto *proto, tw_code code, const char *text)
{
    tw_model *model;
    TW_ASSERT_FAILS(tw_test_model_try_load(proto, &model), code, text);
    ck_assert_ptr_null(model);
}

static void append_names(tw_text *text, char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tw_text_append(text, "%s%s", i > 0 ? " " : "", names[i][0] != '\0' ? names[i] : "-");
}

const char *tw_sample_format_nodes(Onnx__NodeProto *const *nodes, size_t count)
{
    tw_text text = {.arena = tw_test_arena()};
    for (size_t i = 0; i < count; i++) {
        tw_text_append_item(&text, nodes[i]->op_type);
        tw_text_append(&text, "(");
        append_names(&text, nodes[i]->input, nodes[i]->n_input);
        tw_text_append(&text, ")->");
        append_names(&text, nodes[i]->output, nodes[i]->n_output);
    }
    return tw_text_get(&text);
}

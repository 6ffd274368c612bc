#include "tests/ranks/pipeline_models.h"

/* Scales h1 by the count of x's positive elements, as a shape has it, over the same count. */
static void add_counting(Onnx__GraphProto *graph)
{
    tw_test_initializer(graph, "zero", TW_F64, TW_SCALAR_SHAPE, NULL);
    tw_test_initializer(graph, "one", TW_F64, TW_SCALAR_SHAPE, (double[]){1});
    tw_test_initializer(graph, "always", TW_BOOL, TW_SCALAR_SHAPE, (double[]){1});
    tw_test_node(graph, "Greater", "x zero", "is_positive");
    tw_test_node(graph, "Where", "is_positive one zero", "marks");
    tw_test_set_int(tw_test_node(graph, "ReduceSum", "marks", "count"), "keepdims", 0);
    tw_test_node(graph, "Range", "zero count one", "range");
    tw_test_node(graph, "Size", "range", "size");
    tw_test_set_int(tw_test_node(graph, "Cast", "size", "length"), "to", TW_F64);
    tw_test_node(graph, "Div", "length count", "factor");
    Onnx__NodeProto *choice = tw_test_node(graph, "If", "always", "t1");
    Onnx__GraphProto *taken = tw_test_set_graph(choice, "then_branch");
    tw_test_node(taken, "Mul", "h1 factor", "scaled");
    tw_test_model_output(taken, "scaled", TW_F64, TW_TEST_ANY_SHAPE);
    Onnx__GraphProto *other = tw_test_set_graph(choice, "else_branch");
    tw_test_node(other, "Identity", "h1", "same");
    tw_test_model_output(other, "same", TW_F64, TW_TEST_ANY_SHAPE);
}

static void add_middle(Onnx__GraphProto *graph, pipeline_variant kind, tw_test_random *random)
{
    if (kind == BATCH_NORM) {
        static const char *const names[] = {"scale", "shift", "mean", "variance"};
        for (size_t i = 0; i < TW_COUNT_OF(names); i++)
            tw_test_random_initializer(graph, names[i], random, TW_F64, TW_SHAPE(WIDTH), 0.5, 1);
        tw_test_set_int(
            tw_test_node(graph, "BatchNormalization", "h1 scale shift mean variance", "t1 m v"),
            "training_mode", 1);
    } else if (kind == DROPOUT) {
        tw_test_initializer(graph, "ratio", TW_F64, TW_SCALAR_SHAPE, (double[]){0.5});
        tw_test_initializer(graph, "on", TW_BOOL, TW_SCALAR_SHAPE, (double[]){1});
        tw_test_node(graph, "Dropout", "h1 ratio on", "t1");
    } else if (kind == CHECKED) {
        tw_test_random_initializer(graph, "table", random, TW_F64, TW_SHAPE(20), -1, 1);
        tw_test_set_int(tw_test_node(graph, "Cast", "h0", "index"), "to", TW_I64);
        tw_test_node(graph, "Gather", "table index", "looked_up");
        tw_test_node(graph, "Add", "h1 looked_up", "t1");
    } else if (kind == COUNTING) {
        add_counting(graph);
    } else {
        tw_test_node(graph, "Tanh", "h1", "t1");
    }
}

ProtobufCBinaryData build_pipeline_model(pipeline_variant kind)
{
    tw_test_random random = {1};
    Onnx__ModelProto *model = tw_test_model(17);
    Onnx__GraphProto *graph = model->graph;
    bool is_time_major = kind == TIME_MAJOR;
    tw_shape shape = is_time_major ? TW_SHAPE(WIDTH, TW_FREE) : TW_SHAPE(TW_FREE, WIDTH);
    tw_test_model_input(graph, "x", TW_F64, shape);
    static const char *const matrices[] = {"tied", "second", "third"};
    for (size_t i = 0; i < TW_COUNT_OF(matrices); i++)
        tw_test_random_initializer(graph, matrices[i], &random, TW_F64, TW_SHAPE(WIDTH, WIDTH), -1,
                                   1);
    const char *arrange = is_time_major ? "Transpose" : "Identity";
    tw_test_node(graph, "Transpose", "tied", "last");
    tw_test_node(graph, arrange, "x", "rows");
    tw_test_node(graph, "MatMul", "rows tied", "h0");
    tw_test_node(graph, "Tanh", "h0", "onnx::t-0");
    tw_test_node(graph, "MatMul", "onnx::t-0 second", "h1");
    add_middle(graph, kind, &random);
    tw_test_node(graph, "MatMul", "t1 third", "h2");
    tw_test_node(graph, "Add", "h2 onnx::t-0", "/skip/sum");
    tw_test_node(graph, "MatMul", "/skip/sum last", "y");
    tw_test_node(graph, arrange, "y", "shown");
    tw_test_model_output(graph, "y", TW_F64, TW_SHAPE(TW_FREE, WIDTH));
    tw_test_model_output(graph, "shown", TW_F64, shape);
    return tw_test_model_bytes(model);
}

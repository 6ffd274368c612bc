/* The model that the choice of parameters derives: what it shares, and what it leaves alone. */
#include <string.h>

#include "core/parameters/marks.h"
#include "core/parameters/parameters.h"
#include "tests/support/faults.h"
#include "tests/support/models.h"

#define LIST(...)                           \
    {                                       \
        (const char *[]){__VA_ARGS__}, 1, 1 \
    }

static void set_call(Onnx__NodeProto *node, const char *call)
{
    tw_test_add_entry(&node->metadata_props, &node->n_metadata_props, "pkg.torch.onnx.fx_node",
                      call);
}

static void add_marks(Onnx__GraphProto *graph)
{
    tw_test_add_entry(&graph->metadata_props, &graph->n_metadata_props,
                      "pkg.torch.export.ExportedProgram.graph_signature",
                      "p_table: PARAMETER target='table'\np_a: PARAMETER target='a'\n"
                      "p_b: PARAMETER target='b'\np_w: PARAMETER target='w'\n");
    for (size_t i = 0; i < graph->n_initializer; i++) {
        Onnx__TensorProto *tensor = graph->initializer[i];
        bool is_folded = strcmp(tensor->name, "turned") == 0;
        tw_test_add_entry(&tensor->metadata_props, &tensor->n_metadata_props,
                          is_folded ? TW_FOLDED_FROM_KEY : TW_KIND_KEY,
                          is_folded ? "['table']" : TW_PARAMETER_KIND);
    }
}

/* Its table is split in two, and the gain b is merged with a, in the way of either exporter. */
static Onnx__ModelProto *exported_model(bool has_marks)
{
    Onnx__ModelProto *model = tw_test_model(17);
    Onnx__GraphProto *graph = model->graph;
    model->producer_name = "pytorch";
    tw_test_model_input(graph, "x", TW_I64, TW_SHAPE(4));
    tw_test_initializer(graph, "table", TW_F32, TW_SHAPE(3, 2), (double[]){1, 2, 3, 4, 5, 6});
    tw_test_initializer(graph, "turned", TW_F32, TW_SHAPE(2, 3), (double[]){1, 3, 5, 2, 4, 6});
    tw_test_initializer(graph, "a", TW_F32, TW_SHAPE(3), (double[]){1, 1, 1});
    tw_test_initializer(graph, "w", TW_F32, TW_SHAPE(3, 5), NULL);
    if (has_marks)
        add_marks(graph);
    else
        tw_test_node(graph, "Identity", "a", "b")->name = "Identity_0";

    tw_test_set_tensor(tw_test_node(graph, "Constant", "", "shift"), "value", TW_F32, TW_SHAPE(3),
                       NULL);
    TW_TEST_SET_INTS(tw_test_node(graph, "Constant", "", "sizes"), "value_ints", 4, 5);
    tw_test_node(graph, "Gather", "table x", "rows");
    tw_test_node(graph, "Gemm", "rows turned shift", "h");
    tw_test_node(graph, "Mul", "h a", "once");
    set_call(tw_test_node(graph, "Mul", has_marks ? "once a" : "once b", "twice"),
             "[target=torch.ops.aten.mul.Tensor](args = (%once, %p_b), kwargs = {})");
    tw_test_node(graph, "Mul", "twice a", "thrice");
    tw_test_node(graph, "MatMul", "thrice w", "scores");
    tw_test_node(graph, "Reshape", "scores sizes", "y");
    tw_test_model_output(graph, "y", TW_F32, TW_SHAPE(4, 5));
    return model;
}

static const tw_parameter_options all_options = {
    .freeze = LIST("b"),
    .train = LIST("shift"),
    .tie = LIST("a=b"),
    .untie = LIST("table"),
    .stop_gradient = LIST("once"),
    .padding_index = LIST("table=0"),
    .class_count = 7,
};

static const tw_tensor *tensor_named(const tw_model *model, const char *name)
{
    const tw_initializer *found = tw_map_find_name(&model->initializers_by_name, name);
    ck_assert_ptr_nonnull(found);
    return &found->tensor;
}

START_TEST(a_derived_model_shares_its_sources_weights_and_leaves_it_alone)
{
    tw_model *source = tw_test_model_load(exported_model(_i));
    ProtobufCBinaryData before = tw_test_model_bytes(source->proto);
    tw_arena arena = {.context = source->context};
    tw_parameters parameters;
    TW_ASSERT_OK(tw_parameters_choose(source, &all_options, 0, &arena, &parameters));

    ProtobufCBinaryData after = tw_test_model_bytes(source->proto);
    ck_assert_uint_eq(after.len, before.len);
    ck_assert_mem_eq(after.data, before.data, before.len);
    ck_assert_ptr_eq(tensor_named(parameters.model, "b")->data, tensor_named(source, "a")->data);
    ck_assert_int_eq(source->outputs.items[0].shape.dims[1], 5);
    ck_assert_int_eq(parameters.model->outputs.items[0].shape.dims[1], 7);

    tw_model_destroy(source);
    ck_assert_float_eq(((const float *)tensor_named(parameters.model, "table")->data)[5], 6);
    tw_parameters_release(&parameters);
    tw_arena_release(&arena);
}
END_TEST

START_TEST(a_model_that_needs_no_repair_is_used_as_it_is)
{
    Onnx__ModelProto *proto = exported_model(false);
    proto->producer_name = "another";
    tw_model *source = tw_test_model_load(proto);
    tw_arena arena = {.context = source->context};
    tw_parameters parameters;
    TW_ASSERT_OK(tw_parameters_choose(source, &(tw_parameter_options){0}, 0, &arena, &parameters));
    ck_assert_ptr_eq(parameters.model, source);
    tw_parameters_release(&parameters);
    tw_arena_release(&arena);
    tw_model_destroy(source);
}
END_TEST

static tw_status write_unchanged(const tw_parameters *parameters, tw_arena *arena)
{
    size_t count = parameters->model->initializers.count;
    const void **values = tw_arena_allocate(arena, count, sizeof *values);
    if (!values)
        return tw_out_of_memory();
    for (size_t i = 0; i < count; i++)
        values[i] = parameters->model->initializers.items[i].tensor.data;
    return tw_parameters_write(parameters, values, tw_test_path("saved.onnx"));
}

static tw_status choose_and_write(tw_context *context, void *user_data)
{
    const ProtobufCBinaryData *bytes = user_data;
    tw_model *model;
    TW_TRY(tw_model_load_memory(context, bytes->data, bytes->len, &model));
    tw_arena arena = {.context = context};
    tw_parameters parameters;
    tw_status status = tw_parameters_choose(model, &all_options, 0, &arena, &parameters);
    if (!status)
        status = write_unchanged(&parameters, &arena);
    tw_parameters_release(&parameters);
    tw_arena_release(&arena);
    tw_model_destroy(model);
    return status;
}

START_TEST(running_out_of_memory_is_reported_and_leaks_nothing)
{
    ProtobufCBinaryData bytes = tw_test_model_bytes(exported_model(_i));
    tw_test_sweep_allocations(choose_and_write, &bytes);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("parameters");
    TCase *tests = tw_test_case(suite, "derived models");
    tcase_add_loop_test(tests, a_derived_model_shares_its_sources_weights_and_leaves_it_alone, 0,
                        2);
    tcase_add_test(tests, a_model_that_needs_no_repair_is_used_as_it_is);
    tcase_add_loop_test(tests, running_out_of_memory_is_reported_and_leaks_nothing, 0, 2);
    return suite;
}

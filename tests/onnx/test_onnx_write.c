/* Saving models: what is kept, what changes, and which files are touched. */
#include <string.h>
#include <unistd.h>

#include "core/onnx/storage.h"
#include "core/onnx/write.h"
#include "tests/base/files.h"
#include "tests/onnx/samples.h"
#include "tests/support/faults.h"

/* Limits for tw_model_write_within. */
#define ONE_FILE SIZE_MAX
#define WITH_DATA_FILE 0

static const void *const unchanged[4];

static void assert_same_bytes(ProtobufCBinaryData actual, ProtobufCBinaryData expected)
{
    ck_assert_uint_eq(actual.len, expected.len);
    ck_assert(memcmp(actual.data, expected.data, actual.len) == 0);
}

/* Saves and loads again, and asserts that the source is none the worse. */
static tw_model *round_trip(const Onnx__ModelProto *proto, size_t limit)
{
    tw_model *source = tw_test_model_load(proto);
    TW_ASSERT_OK(tw_model_write_within(source, unchanged, tw_test_path("out"), limit));
    assert_same_bytes(tw_test_model_bytes(source->proto), tw_test_model_bytes(proto));
    tw_model_destroy(source);
    return tw_sample_load(tw_test_path("out"));
}

/* Saves an affine model as "out", with a w that counts from first. */
static tw_status save_weights(const tw_model *model, float first, size_t limit)
{
    float weights[TW_SAMPLE_WEIGHTS];
    for (int i = 0; i < TW_SAMPLE_WEIGHTS; i++)
        weights[i] = first + (float)i;
    return tw_model_write_within(model, (const void *[]){weights, NULL}, tw_test_path("out"),
                                 limit);
}

static void assert_saved(float first, const char *listing)
{
    tw_model *model = tw_sample_load(tw_test_path("out"));
    tw_sample_assert_weights(model, first);
    tw_model_destroy(model);
    ck_assert_str_eq(tw_test_listing(), listing);
}

#define ASSERT_NODES(body, expected) \
    ck_assert_str_eq(tw_sample_format_nodes((body)->node, (body)->n_node), expected)

START_TEST(a_model_without_training_modes_keeps_every_byte)
{
    Onnx__ModelProto *proto = tw_sample_varied();
    proto->graph->node[1]->op_type = "Other";
    proto->graph->node[2]->attribute[0]->g->node[0]->domain = "local";
    proto->functions[0]->node[0]->n_input = 2;
    proto->graph->node[1]->attribute[0]->type = 99;

    tw_model *saved = round_trip(proto, ONE_FILE);
    const tw_mapping *file = &saved->storage->file;
    assert_same_bytes((ProtobufCBinaryData){file->size, (uint8_t *)file->bytes},
                      tw_test_model_bytes(proto));
    tw_model_destroy(saved);
}
END_TEST

START_TEST(new_values_replace_lists)
{
    tw_model *source = tw_test_model_load(tw_sample_varied());
    const uint16_t half = 0x4000;
    TW_ASSERT_OK(tw_model_write(source, (const void *[]){&half, NULL}, tw_test_path("out")));
    tw_model *saved = tw_sample_load(tw_test_path("out"));
    ck_assert_mem_eq(saved->initializers.items[0].tensor.data, &half, sizeof half);
    ck_assert_uint_eq(saved->initializers.items[0].proto->n_int32_data, 0);
    ck_assert_mem_eq(saved->initializers.items[1].tensor.data, ((float[]){1, 2}),
                     2 * sizeof(float));
    tw_model_destroy(saved);
    tw_model_destroy(source);
}
END_TEST

START_TEST(training_modes_end_everywhere)
{
    tw_model *saved = round_trip(tw_sample_varied(), ONE_FILE);
    const Onnx__GraphProto *graph = saved->proto->graph;
    ASSERT_NODES(graph, "Constant()->on, BatchNormalization(x s s s s)->normal, Identity(s)->mean, "
                        "If(on)->chosen, Drop(chosen mean on)->y");
    ck_assert_int_eq(tw_onnx_attribute(graph->node[1], "training_mode")->i, 0);
    ASSERT_NODES(graph->node[3]->attribute[0]->g, "Dropout(normal -)->dropped");
    ASSERT_NODES(saved->proto->functions[0], "Dropout(a ratio)->b");
    tw_model_destroy(saved);
}
END_TEST

START_TEST(statistics_leave_the_outputs_and_value_info)
{
    Onnx__ModelProto *proto = tw_sample_frame(9);
    Onnx__GraphProto *graph = proto->graph;
    tw_test_node(graph, "BatchNormalization", "x x x x x", "y mean variance - saved_variance");
    tw_test_model_output(graph, "mean", TW_F32, TW_TEST_ANY_SHAPE);
    tw_test_model_output(graph, "saved_variance", TW_F32, TW_TEST_ANY_SHAPE);
    graph->value_info = graph->output;
    graph->n_value_info = graph->n_output;

    tw_model *saved = round_trip(proto, ONE_FILE);
    ASSERT_NODES(saved->proto->graph, "BatchNormalization(x x x x x)->y");
    ck_assert_uint_eq(saved->outputs.count, 1);
    ck_assert_uint_eq(saved->proto->graph->n_value_info, 1);
    tw_model_destroy(saved);
}
END_TEST

START_TEST(a_function_keeps_its_outputs)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__GraphProto body = ONNX__GRAPH_PROTO__INIT;
    Onnx__NodeProto *norm = tw_test_node(&body, "BatchNormalization", "x s b m v", "y new_m new_v");
    tw_test_set_int(norm, "training_mode", 1);
    norm->attribute[0]->has_i = false;
    norm->attribute[0]->ref_attr_name = "mode";
    tw_test_function(proto, "Norm", "x s b m v", "y new_v", &body);

    tw_model *saved = round_trip(proto, ONE_FILE);
    const Onnx__FunctionProto *function = saved->proto->functions[0];
    ASSERT_NODES(function, "BatchNormalization(x s b m v)->y, Identity(v)->new_v");
    ck_assert(function->node[0]->attribute[0]->has_i);
    ck_assert_str_eq(function->node[0]->attribute[0]->ref_attr_name, "");
    tw_model_destroy(saved);
}
END_TEST

START_TEST(external_data_moves_into_a_model_that_fits)
{
    tw_model *source = tw_sample_load(tw_sample_external("in", "in.data"));
    ck_assert_int_eq(unlink(tw_test_path("in.data")), 0);
    TW_ASSERT_OK(tw_model_write(source, unchanged, tw_test_path("out")));
    assert_saved(0, "in, out");
    ck_assert_str_eq(tw_test_log(), "");
    tw_model_destroy(source);
}
END_TEST

START_TEST(large_tensors_go_to_aligned_external_data)
{
    static int32_t numbers[TW_SAMPLE_WEIGHTS] = {[TW_SAMPLE_WEIGHTS - 1] = 5};
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__TensorProto *list =
        tw_test_set_tensor(tw_test_node(proto->graph, "Constant", "", "c"), "value", TW_I32,
                           TW_SHAPE(TW_SAMPLE_WEIGHTS), NULL);
    list->has_raw_data = false;
    list->n_int32_data = TW_SAMPLE_WEIGHTS;
    list->int32_data = numbers;

    tw_model *saved = round_trip(proto, WITH_DATA_FILE);
    assert_saved(0, "out, out.data");
    ck_assert_ptr_nonnull(strstr(tw_test_log(), "out.data; keep the two together"));
    ck_assert(!tw_tensor_is_external(saved->initializers.items[1].proto));

    list = saved->proto->graph->node[2]->attribute[0]->t;
    ck_assert_str_eq(tw_onnx_metadata(list->external_data, list->n_external_data, "offset"),
                     "8192");
    tw_tensor value;
    TW_ASSERT_OK(tw_model_read_tensor(saved, list, tw_test_arena(), &value));
    ck_assert(memcmp(value.data, numbers, sizeof numbers) == 0);
    tw_model_destroy(saved);
}
END_TEST

START_TEST(saving_again_removes_the_replaced_data)
{
    tw_model *source = tw_test_model_load(tw_sample_affine());
    TW_ASSERT_OK(save_weights(source, 1, WITH_DATA_FILE));
    TW_ASSERT_OK(save_weights(source, 2, WITH_DATA_FILE));
    assert_saved(2, "out, out.1.data");
    TW_ASSERT_OK(save_weights(source, 3, ONE_FILE));
    assert_saved(3, "out");
    tw_model_destroy(source);
}
END_TEST

START_TEST(other_data_files_are_left_alone)
{
    tw_sample_external("out", "out.v2.data");
    tw_test_write_file("out.data", "not ours", 8);
    tw_model *source = tw_test_model_load(tw_sample_affine());
    TW_ASSERT_OK(save_weights(source, 1, WITH_DATA_FILE));
    assert_saved(1, "out, out.1.data, out.data, out.v2.data");
    tw_model_destroy(source);
}
END_TEST

START_TEST(new_data_may_take_the_name_of_lost_data)
{
    tw_sample_external("out", "out.data");
    ck_assert_int_eq(unlink(tw_test_path("out.data")), 0);
    tw_model *source = tw_test_model_load(tw_sample_affine());
    TW_ASSERT_OK(save_weights(source, 1, WITH_DATA_FILE));
    assert_saved(1, "out, out.data");
    tw_model_destroy(source);
}
END_TEST

START_TEST(saving_over_the_source_keeps_its_data)
{
    tw_model *source = tw_sample_load(tw_sample_external("out", "out.data"));
    TW_ASSERT_OK(save_weights(source, 1, WITH_DATA_FILE));
    TW_ASSERT_OK(save_weights(source, 2, WITH_DATA_FILE));
    assert_saved(2, "out, out.2.data, out.data");
    tw_sample_assert_weights(source, 0);
    tw_model_destroy(source);
}
END_TEST

START_TEST(the_sources_data_is_no_target)
{
    tw_model *source = tw_sample_load(tw_sample_external("in", "in.data"));
    ck_assert_int_eq(symlink("in.data", tw_test_path("out")), 0);
    TW_ASSERT_FAILS(tw_model_check_target(source, tw_test_path("in.data")), TW_INVALID_ARGUMENT,
                    "it holds the weights of");
    TW_ASSERT_FAILS(save_weights(source, 1, ONE_FILE), TW_INVALID_ARGUMENT, "holds the weights of");
    TW_ASSERT_FAILS(tw_model_check_target(source, tw_test_path("absent/out")), TW_INVALID_ARGUMENT,
                    "absent/out");
    TW_ASSERT_OK(tw_model_check_target(source, tw_test_path("in")));
    ck_assert_str_eq(tw_test_listing(), "in, in.data, out");
    tw_model_destroy(source);
}
END_TEST

START_TEST(a_failure_after_the_data_leaves_the_old_model_whole)
{
    const int room = 100000;
    Onnx__ModelProto *proto = tw_sample_affine();
    proto->producer_name = tw_arena_format(tw_test_arena(), "%*s", room, "");
    tw_model *source = tw_test_model_load(proto);
    TW_ASSERT_OK(save_weights(source, 1, WITH_DATA_FILE));

    tw_test_limit_file_size(room);
    TW_ASSERT_FAILS(save_weights(source, 2, WITH_DATA_FILE), TW_IO_ERROR, "out: File too large");
    tw_test_limit_file_size(SIZE_MAX);
    assert_saved(1, "out, out.data");
    tw_model_destroy(source);
}
END_TEST

static tw_status load_and_save(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_model *source;
    TW_TRY(tw_model_load(context, tw_test_path("in"), &source));
    tw_status status =
        tw_model_write_within(source, unchanged, tw_test_path("out"), WITH_DATA_FILE);
    tw_model_destroy(source);
    assert_saved(0, status ? "in, out, out.data" : "in, out, out.1.data");
    return status;
}

START_TEST(every_allocation_may_fail)
{
    Onnx__ModelProto *proto = tw_sample_varied();
    Onnx__TensorProto *weights =
        tw_test_initializer(proto->graph, "w", TW_F32, TW_SHAPE(TW_SAMPLE_WEIGHTS), NULL);
    weights->raw_data = tw_sample_affine()->graph->initializer[0]->raw_data;
    tw_test_model_file(proto, "in");
    tw_sample_external("out", "out.data");
    tw_test_sweep_allocations(load_and_save, NULL);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("onnx_write");
    TCase *tests = tw_test_case(suite, "write");
    tcase_add_test(tests, a_model_without_training_modes_keeps_every_byte);
    tcase_add_test(tests, new_values_replace_lists);
    tcase_add_test(tests, training_modes_end_everywhere);
    tcase_add_test(tests, statistics_leave_the_outputs_and_value_info);
    tcase_add_test(tests, a_function_keeps_its_outputs);
    tcase_add_test(tests, external_data_moves_into_a_model_that_fits);
    tcase_add_test(tests, large_tensors_go_to_aligned_external_data);
    tcase_add_test(tests, saving_again_removes_the_replaced_data);
    tcase_add_test(tests, other_data_files_are_left_alone);
    tcase_add_test(tests, new_data_may_take_the_name_of_lost_data);
    tcase_add_test(tests, saving_over_the_source_keeps_its_data);
    tcase_add_test(tests, the_sources_data_is_no_target);
    tcase_add_test(tests, a_failure_after_the_data_leaves_the_old_model_whole);
    tcase_add_test(tests, every_allocation_may_fail);
    return suite;
}

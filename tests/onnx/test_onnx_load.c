/* Loading models, and files that are none. */
#include <string.h>

#include "core/onnx/storage.h"
#include "core/onnx/wire.h"
#include "tests/onnx/samples.h"
#include "tests/support/faults.h"

START_TEST(inputs_and_outputs_are_described)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    tw_test_model_input(proto->graph, "b", TW_F32, TW_SCALAR_SHAPE);
    tw_test_model_input(proto->graph, "untyped", TW_F32, TW_SCALAR_SHAPE)->type = NULL;
    proto->graph->input[0]->type->tensor_type->shape->dim[0]->has_dim_value = true; /* as -1 */
    tw_model *model = tw_test_model_load(proto);

    const tw_tensor *x = tw_model_input(model, 0);
    ck_assert_str_eq(x->name, "x");
    ck_assert_int_eq(x->dtype, TW_F32);
    ck_assert(tw_shape_equal(x->shape, TW_SHAPE(TW_FREE, TW_SAMPLE_WEIGHTS)));
    ck_assert_ptr_null(x->data);
    ck_assert_str_eq(tw_model_input(model, 1)->name, "untyped");
    ck_assert_int_eq(tw_model_input(model, 1)->dtype, TW_NO_DTYPE);
    ck_assert_ptr_null(tw_model_input(model, 2));
    ck_assert_int_eq(tw_model_output(model, 0)->shape.rank, TW_FREE);
    ck_assert_ptr_null(tw_model_output(model, 1));
    tw_model_destroy(model);
}
END_TEST

START_TEST(nodes_answer_questions)
{
    tw_model *model = tw_test_model_load(tw_sample_varied());
    const Onnx__ModelProto *proto = model->proto;
    const Onnx__NodeProto *norm = proto->graph->node[1];
    ck_assert_str_eq(norm->name, "");
    ck_assert_str_eq(tw_onnx_node_label(norm), "normal");
    ck_assert(tw_onnx_node_is(norm, "BatchNormalization"));
    ck_assert(!tw_onnx_node_is(proto->graph->node[3], "Drop"));
    ck_assert_int_eq(tw_onnx_attribute(norm, "training_mode")->i, 1);
    ck_assert_ptr_null(tw_onnx_attribute(norm, "epsilon"));
    ck_assert_str_eq(tw_onnx_metadata(proto->metadata_props, proto->n_metadata_props, "author"),
                     "someone");
    ck_assert_ptr_null(tw_onnx_metadata(proto->metadata_props, proto->n_metadata_props, "date"));
    tw_model_destroy(model);
}
END_TEST

START_TEST(large_weights_stay_in_the_file)
{
    /* A subgraph's initializer, which comes first in the file, must not be taken for w. */
    Onnx__ModelProto *proto = tw_sample_affine();
    tw_test_initializer(tw_test_set_graph(proto->graph->node[0], "body"), "inner", TW_F32,
                        TW_SHAPE(TW_SAMPLE_WEIGHTS), NULL);
    tw_model *model = tw_sample_load(tw_test_model_file(proto, "m.onnx"));

    const tw_mapping *file = &model->storage->file;
    const unsigned char *weights = model->initializers.items[0].tensor.data;
    ck_assert(weights > file->bytes && weights < file->bytes + file->size);
    tw_model_evict(model, &model->initializers.items[0]);
    tw_model_evict(model, &model->initializers.items[1]);
    tw_sample_assert_weights(model, 0);
    ck_assert_mem_eq(model->initializers.items[1].tensor.data, &(float){7}, sizeof(float));
    tw_model_destroy(model);
}
END_TEST

/* In bytes, on both sides of the smallest that stays in the file, and of a varint's widths. */
static const int64_t mixed_sizes[] = {1 << 21, 4095, 4096, 1, 16383, 16384, 0, 300000};

static unsigned char mixed_byte(size_t tensor, size_t position)
{
    return (unsigned char)(tensor + position % 251);
}

static const char *save_mixed_sizes(void)
{
    Onnx__ModelProto *proto = tw_sample_frame(17);
    tw_test_node(proto->graph, "Relu", "x", "y");
    for (size_t i = 0; i < TW_COUNT_OF(mixed_sizes); i++) {
        const char *name = tw_arena_format(tw_test_arena(), "w%zu", i);
        Onnx__TensorProto *tensor =
            tw_test_initializer(proto->graph, name, TW_U8, TW_SHAPE(mixed_sizes[i]), NULL);
        tw_test_add_entry(&tensor->metadata_props, &tensor->n_metadata_props, "place", "last");
        for (size_t j = 0; j < tensor->raw_data.len; j++)
            tensor->raw_data.data[j] = mixed_byte(i, j);
    }
    return tw_test_model_file(proto, "mixed.onnx");
}

static tw_status check_mixed_sizes(tw_context *context, void *path)
{
    tw_model *model;
    TW_TRY(tw_model_load(context, path, &model));
    ck_assert_uint_eq(model->initializers.count, TW_COUNT_OF(mixed_sizes));
    for (size_t i = 0; i < model->initializers.count; i++) {
        const tw_initializer *initializer = &model->initializers.items[i];
        const unsigned char *bytes = initializer->tensor.data;
        size_t matches = 0;
        for (size_t j = 0; j < (size_t)mixed_sizes[i]; j++)
            matches += bytes[j] == mixed_byte(i, j);
        ck_assert_uint_eq(matches, initializer->proto->raw_data.len);
        ck_assert_str_eq(initializer->proto->metadata_props[0]->value, "last");
    }
    tw_model_destroy(model);
    return NULL;
}

START_TEST(large_weights_are_not_copied_even_while_parsing)
{
    size_t largest_bytes;
    void *path = (void *)save_mixed_sizes();
    TW_ASSERT_OK(tw_test_watch_allocations(check_mixed_sizes, path, &largest_bytes));
    ck_assert_uint_lt(largest_bytes, 100000);
}
END_TEST

START_TEST(a_model_outlives_its_bytes_and_its_first_owner)
{
    ProtobufCBinaryData bytes = tw_test_model_bytes(tw_sample_affine());
    tw_model *model;
    TW_ASSERT_OK(tw_model_load_memory(tw_test_context(), bytes.data, bytes.len, &model));
    memset(bytes.data, 0, bytes.len);
    tw_model_destroy(tw_model_retain(model));
    tw_model_evict(model, &model->initializers.items[0]);
    tw_sample_assert_weights(model, 0);
    tw_model_destroy(model);
}
END_TEST

START_TEST(the_default_domain_has_two_names)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    proto->opset_import[0]->domain = "ai.onnx";
    proto->graph->node[0]->domain = "ai.onnx";
    tw_model *model = tw_test_model_load(proto);
    ck_assert_int_eq(model->opset, 17);
    ck_assert(tw_onnx_node_is(model->proto->graph->node[0], "Mul"));
    tw_model_destroy(model);
}
END_TEST

START_TEST(opsets_out_of_range_are_unsupported)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    proto->opset_import[0]->version = TW_NEWEST_OPSET + 1;
    tw_sample_assert_refused(proto, TW_UNSUPPORTED, "opset 27, and 9 to 26");
    proto->opset_import[0]->domain = "ai.onnx.ml";
    tw_sample_assert_refused(proto, TW_UNSUPPORTED, "'ai.onnx.ml'");
    proto->n_opset_import = 0;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "names no opset");
}
END_TEST

static const struct {
    const char *bytes;
    const char *diagnosis;
} other_files[] = {
    {"", "it is empty"},
    {"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"},
    {"PK\3\4\x14", "it is a zip archive"},
    {"\x1f\x8b\x08", "it is compressed with gzip"},
    {"<!DOCTYPE html>", "it is HTML"},
    {"ir_version: 8\n", "it is text"},
    {"hi", "it is text"}, /* which happens to parse */
    {"\x08\x01", "it has no graph"},
    {"\x38\x01", "it is damaged"}, /* a number where the graph belongs */
    {"\x0b\x0b\x0c\x0c", "the field at byte 0 of 4 is cut off or damaged"}, /* groups */
    {"\x3a\x02\x18\x01\x3a\x02\x18\x01", "it has a second 'graph'"},
    {"\x3a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "the field at byte 0 of 11 is cut off"},
};

START_TEST(other_files_are_diagnosed)
{
    const char *path =
        tw_test_write_file("m.onnx", other_files[_i].bytes, strlen(other_files[_i].bytes));
    const char *message = tw_arena_format(tw_test_arena(), "%s is not a valid ONNX file: %s", path,
                                          other_files[_i].diagnosis);
    tw_model *model;
    TW_ASSERT_FAILS(tw_model_load(tw_test_context(), path, &model), TW_INVALID_MODEL, message);
    ck_assert_ptr_null(model);
}
END_TEST

START_TEST(missing_files_and_arguments_are_named)
{
    tw_model *model;
    TW_ASSERT_FAILS(tw_model_load(tw_test_context(), tw_test_path("absent.onnx"), &model),
                    TW_NOT_FOUND, "absent.onnx");
    TW_ASSERT_FAILS(tw_model_load(tw_test_context(), NULL, &model), TW_INVALID_ARGUMENT, "path");
    TW_ASSERT_FAILS(tw_model_load_memory(NULL, "", 0, &model), TW_INVALID_ARGUMENT, "context");
}
END_TEST

static Onnx__ModelProto *nest_subgraphs(int levels)
{
    Onnx__ModelProto *proto = tw_sample_frame(17);
    Onnx__GraphProto *graph = proto->graph;
    for (int i = 0; i < levels; i++)
        graph = tw_test_set_graph(tw_test_node(graph, "If", "x", "y"), "then_branch");
    return proto;
}

START_TEST(nesting_is_bounded)
{
    tw_model_destroy(tw_test_model_load(nest_subgraphs(TW_DEEPEST_NESTING / 3)));
    tw_sample_assert_refused(nest_subgraphs(TW_DEEPEST_NESTING / 3 + 1), TW_UNSUPPORTED,
                             "If 'y': its parts are nested more than 200 deep");
}
END_TEST

/* Loads from a block of just this size, so that a sanitizer sees any overrun. */
static tw_code try_bytes(const uint8_t *bytes, size_t size)
{
    void *copy = tw_allocate_uninitialized(tw_test_context(), size);
    tw_model *model;
    tw_status status =
        tw_model_load_memory(tw_test_context(), memcpy(copy, bytes, size), size, &model);
    tw_code code = tw_status_code(status);
    tw_status_destroy(status);
    tw_model_destroy(model);
    tw_free(tw_test_context(), copy);
    return code;
}

START_TEST(truncation_is_noticed_until_only_optional_fields_are_lost)
{
    Onnx__ModelProto *proto = tw_sample_varied();
    ProtobufCBinaryData bytes = tw_test_model_bytes(proto);
    size_t loaded = 0;
    for (size_t size = 0; size < bytes.len; size++) {
        tw_code code = try_bytes(bytes.data, size);
        ck_assert(code == TW_OK || code == TW_INVALID_MODEL);
        loaded += code == TW_OK;
    }
    /* Once after each of the fields that follow the graph, but for the last. */
    ck_assert_uint_eq(loaded, proto->n_opset_import + proto->n_metadata_props + proto->n_functions);
}
END_TEST

START_TEST(any_flipped_bit_loads_or_is_refused)
{
    ProtobufCBinaryData bytes = tw_test_model_bytes(tw_sample_varied());
    for (size_t bit = 0; bit < 8 * bytes.len; bit++) {
        bytes.data[bit / 8] ^= 1U << bit % 8;
        tw_code code = try_bytes(bytes.data, bytes.len);
        ck_assert_msg(code == TW_OK || code == TW_INVALID_MODEL || code == TW_UNSUPPORTED,
                      "bit %zu gives code %d", bit, (int)code);
        bytes.data[bit / 8] ^= 1U << bit % 8;
    }
}
END_TEST

static tw_status load_file(tw_context *context, void *path)
{
    tw_model *model;
    TW_TRY(tw_model_load(context, path, &model));
    tw_model_destroy(model);
    return NULL;
}

START_TEST(every_allocation_may_fail)
{
    tw_test_sweep_allocations(load_file, (void *)tw_test_model_file(tw_sample_varied(), "a.onnx"));
    tw_test_sweep_allocations(load_file, (void *)tw_test_model_file(tw_sample_affine(), "b.onnx"));
    tw_test_sweep_allocations(load_file, (void *)tw_sample_external("c.onnx", "c.bin"));
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("onnx_load");
    TCase *tests = tw_test_case(suite, "load");
    tcase_add_test(tests, inputs_and_outputs_are_described);
    tcase_add_test(tests, nodes_answer_questions);
    tcase_add_test(tests, large_weights_stay_in_the_file);
    tcase_add_test(tests, large_weights_are_not_copied_even_while_parsing);
    tcase_add_test(tests, a_model_outlives_its_bytes_and_its_first_owner);
    tcase_add_test(tests, the_default_domain_has_two_names);
    tcase_add_test(tests, opsets_out_of_range_are_unsupported);
    tcase_add_loop_test(tests, other_files_are_diagnosed, 0, TW_COUNT_OF(other_files));
    tcase_add_test(tests, missing_files_and_arguments_are_named);
    tcase_add_test(tests, nesting_is_bounded);
    tcase_add_test(tests, truncation_is_noticed_until_only_optional_fields_are_lost);
    tcase_add_test(tests, any_flipped_bit_loads_or_is_refused);
    tcase_add_test(tests, every_allocation_may_fail);
    return suite;
}

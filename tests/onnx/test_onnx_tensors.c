/* A model's tensors: as bytes, as lists of numbers, and in other files. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/scalar.h"
#include "core/onnx/storage.h"
#include "tests/onnx/samples.h"

static Onnx__TensorProto *add_pair(Onnx__ModelProto *proto, tw_dtype dtype)
{
    return tw_test_initializer(proto->graph, "t", dtype, TW_SHAPE(2), NULL);
}

static tw_tensor find_pair(const tw_model *model)
{
    return ((tw_initializer *)tw_map_find_name(&model->initializers_by_name, "t"))->tensor;
}

/* Moves a pair's elements to the list that ONNX prescribes for its type. */
static void list_pair(Onnx__TensorProto *tensor, double second)
{
    void *items = tw_arena_allocate(tw_test_arena(), 2, sizeof(double));
    tensor->has_raw_data = false;
    switch (tensor->data_type) {
    case TW_F32:
        tensor->n_float_data = 2;
        tw_store_real(TW_F32, tensor->float_data = items, 1, second);
        break;
    case TW_F64:
        tensor->n_double_data = 2;
        tw_store_real(TW_F64, tensor->double_data = items, 1, second);
        break;
    case TW_I64:
        tensor->n_int64_data = 2;
        tw_store_real(TW_I64, tensor->int64_data = items, 1, second);
        break;
    case TW_U32:
    case TW_U64:
        tensor->n_uint64_data = 2;
        tw_store_real(TW_U64, tensor->uint64_data = items, 1, second);
        break;
    default:
        tensor->n_int32_data = 2;
        tw_store_real(TW_I32, tensor->int32_data = items, 1, second);
    }
}

static const struct {
    tw_dtype dtype;
    double listed, meant;
} lists[] = {
    {TW_F32, 1.5, 1.5},   {TW_F64, 0.1, 0.1}, {TW_F16, 0xc000, -2},   {TW_BF16, 0x3fc0, 1.5},
    {TW_I8, -128, -128},  {TW_U8, 255, 255},  {TW_I16, -300, -300},   {TW_U16, 65535, 65535},
    {TW_I32, -7e8, -7e8}, {TW_U32, 4e9, 4e9}, {TW_I64, -1e15, -1e15}, {TW_U64, 1e19, 1e19},
    {TW_BOOL, 1, 1},
};

START_TEST(lists_of_every_type_are_read)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    list_pair(add_pair(proto, lists[_i].dtype), lists[_i].listed);
    tw_model *model = tw_test_model_load(proto);
    tw_tensor pair = find_pair(model);
    ck_assert_int_eq(pair.dtype, lists[_i].dtype);
    ck_assert(tw_load_real(pair.dtype, pair.data, 0) == 0);
    ck_assert(tw_load_real(pair.dtype, pair.data, 1) == lists[_i].meant);
    tw_model_destroy(model);
}
END_TEST

START_TEST(elements_must_fit_their_type)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__TensorProto *pair = add_pair(proto, TW_BOOL);
    pair->raw_data.data[1] = 2;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "'t': its element 1 is 2, which no bool");
    list_pair(pair, 3);
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "'t': its element 1 is 3, which no bool");
    pair->data_type = TW_I8;
    list_pair(pair, 128);
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "is 128, which no i8");
}
END_TEST

START_TEST(data_must_fit_the_shape)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__TensorProto *pair = add_pair(proto, TW_F32);
    pair->dims[0] = 3;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL,
                             "initializer 't': it has 8 bytes of data, expected 12 for f32 [3]");
    pair->dims[0] = 1;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "8 bytes of data, expected 4");
    list_pair(pair, 1);
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "2 elements in float_data, expected 1");

    proto = tw_sample_varied();
    proto->graph->node[0]->attribute[0]->t->data_type = TW_I64;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL,
                             "the tensor of Constant 'on': it has 1 bytes");
}
END_TEST

START_TEST(short_lists_of_every_type_are_refused)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__TensorProto *pair = add_pair(proto, lists[_i].dtype);
    pair->dims[0] = 3;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "bytes of data, expected");
    list_pair(pair, lists[_i].listed);
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "initializer 't': it has 2 elements in");
}
END_TEST

START_TEST(short_data_is_found_wherever_it_lies)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__NodeProto *node = tw_test_node(proto->graph, "Holder", "", "c");
    Onnx__TensorProto *inner =
        tw_test_initializer(tw_test_set_graph(node, "g"), "inner", TW_U8, TW_SHAPE(2), NULL);
    inner->dims[0] = 3;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "tensor 'inner': it has 2 bytes of data");

    Onnx__SparseTensorProto sparse = ONNX__SPARSE_TENSOR_PROTO__INIT;
    sparse.values = inner;
    node->attribute[0]->g->n_initializer = 0;
    node->attribute[0]->sparse_tensor = &sparse;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "the tensor of Holder 'c': it has 2 bytes");

    /* This one is large enough to be left in the file while that is parsed. */
    proto = tw_sample_affine();
    proto->graph->initializer[0]->dims[0]++;
    tw_model *model;
    TW_ASSERT_FAILS(tw_model_load(tw_test_context(), tw_test_model_file(proto, "m.onnx"), &model),
                    TW_INVALID_MODEL, "initializer 'w': it has 6000 bytes of data, expected 6004");
}
END_TEST

START_TEST(impossible_shapes_are_refused)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    proto->graph->input[0]->type->tensor_type->shape->dim[1]->dim_value = -2;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "input 'x': its shape [?, -2] is negative");

    Onnx__TensorProto *pair = add_pair(proto, TW_F32);
    pair->dims[0] = -2;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "'t': its shape [-2] is negative");
    pair->dims = (int64_t[TW_MAX_RANK + 1]){INT64_C(1) << 32, INT64_C(1) << 32};
    pair->n_dims = 2;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "too large");
    pair->n_dims = TW_MAX_RANK + 1;
    tw_sample_assert_refused(proto, TW_UNSUPPORTED, "'t': it has 13 axes");
}
END_TEST

START_TEST(an_empty_tensor_has_an_address)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    tw_test_initializer(proto->graph, "t", TW_I64, TW_SHAPE(0), NULL)->has_raw_data = false;
    tw_model *model = tw_test_model_load(proto);
    ck_assert_ptr_nonnull(find_pair(model).data);
    tw_model_destroy(model);
}
END_TEST

START_TEST(unsupported_types_load_but_cannot_be_read)
{
    Onnx__ModelProto *proto = tw_sample_affine();
    Onnx__TensorProto *pair = add_pair(proto, TW_U8);
    pair->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT8E5M2;
    tw_model *model = tw_test_model_load(proto);
    ck_assert_int_eq(find_pair(model).dtype, TW_NO_DTYPE);
    ck_assert_ptr_null(find_pair(model).data);

    tw_tensor tensor;
    TW_ASSERT_FAILS(
        tw_model_read_tensor(model, model->initializers.items[2].proto, tw_test_arena(), &tensor),
        TW_UNSUPPORTED, "tensor 't': the element type FLOAT8E5M2");
    TW_ASSERT_FAILS(tw_onnx_dtype(99, &tensor.dtype), TW_UNSUPPORTED, "number 99");
    TW_ASSERT_FAILS(tw_onnx_dtype((INT64_C(1) << 32) + TW_F32, &tensor.dtype), TW_INVALID_MODEL,
                    "no element type");
    tw_model_destroy(model);

    pair->has_data_type = false;
    tw_sample_assert_refused(proto, TW_INVALID_MODEL, "'t': it has no element type");
}
END_TEST

START_TEST(external_tensors_share_one_mapping)
{
    ck_assert_int_eq(mkdir(tw_test_path("sub"), 0700), 0);
    tw_test_write_file("sub/data", "\1\2\3\4\5", 5);
    Onnx__ModelProto *proto = tw_sample_affine();
    tw_sample_refer(add_pair(proto, TW_U8), "sub/data", "1", "2");
    Onnx__NodeProto *constant = tw_test_node(proto->graph, "Constant", "", "c");
    tw_sample_refer(tw_test_set_tensor(constant, "value", TW_U8, TW_SHAPE(2), NULL),
                    "./sub/../sub/data", "3", NULL);

    tw_model *model = tw_sample_load(tw_test_model_file(proto, "m.onnx"));
    ck_assert_uint_eq(model->storage->data_files.count, 1);
    tw_model_evict(model, &model->initializers.items[2]);
    ck_assert_mem_eq(find_pair(model).data, "\2\3", 2);
    tw_tensor value;
    TW_ASSERT_OK(tw_model_read_tensor(model, model->proto->graph->node[2]->attribute[0]->t,
                                      tw_test_arena(), &value));
    ck_assert_mem_eq(value.data, "\4\5", 2);
    tw_model_destroy(model);

    tw_sample_assert_refused(proto, TW_INVALID_ARGUMENT, "load the model from its path");
}
END_TEST

/* The model lies in a folder "model", with a "data" of 4 bytes and links to what lies outside. */
static const struct {
    const char *location, *offset, *length;
    tw_code code;
    const char *message;
} bad_references[] = {
    {"absent", NULL, NULL, TW_NOT_FOUND, "model/absent is missing"},
    {"data", "3", "2", TW_INVALID_MODEL, "2 bytes at offset 3 pass the end of data, which has 4"},
    {"data", "3", NULL, TW_INVALID_MODEL, "pass the end"},
    {"data", "18446744073709551615", "2", TW_INVALID_MODEL, "pass the end"},
    {"data", "18446744073709551616", "2", TW_INVALID_MODEL, "expected a number of bytes"},
    {"data", "-1", "2", TW_INVALID_MODEL, "offset is '-1'"},
    {"data", "0", "3", TW_INVALID_MODEL, "3 bytes of data, expected 2"},
    {".", NULL, NULL, TW_INVALID_MODEL, "model's folder"},
    {"", NULL, NULL, TW_INVALID_MODEL, "expected a relative path"},
    {"/trainwright-absent", NULL, NULL, TW_INVALID_MODEL, "expected a relative path"},
    {"../model-secret", NULL, NULL, TW_INVALID_MODEL, "expected a relative path"},
    {".//sub/../../model-secret", NULL, NULL, TW_INVALID_MODEL, "expected a relative path"},
    {"link", NULL, NULL, TW_INVALID_MODEL, "is a link out of the model's folder"},
    {"up/model-secret", NULL, NULL, TW_INVALID_MODEL, "is a link out of the model's folder"},
};

START_TEST(bad_external_references_are_refused)
{
    ck_assert_int_eq(mkdir(tw_test_path("model"), 0700), 0);
    tw_test_write_file("model/data", "abcd", 4);
    tw_test_write_file("model-secret", "ab", 2);
    ck_assert_int_eq(symlink("../model-secret", tw_test_path("model/link")), 0);
    ck_assert_int_eq(symlink("..", tw_test_path("model/up")), 0);

    Onnx__ModelProto *proto = tw_sample_affine();
    tw_sample_refer(add_pair(proto, TW_U8), bad_references[_i].location, bad_references[_i].offset,
                    bad_references[_i].length);
    tw_model *model;
    tw_status status =
        tw_model_load(tw_test_context(), tw_test_model_file(proto, "model/m.onnx"), &model);
    ck_assert_ptr_nonnull(strstr(tw_status_message(status), "initializer 't': "));
    TW_ASSERT_FAILS(status, bad_references[_i].code, bad_references[_i].message);
}
END_TEST

/* As in Hugging Face's cache. */
START_TEST(a_link_may_lead_beside_the_models_own_target)
{
    tw_sample_external("blob", "m.data");
    ck_assert_int_eq(mkdir(tw_test_path("snapshot"), 0700), 0);
    ck_assert_int_eq(symlink("../blob", tw_test_path("snapshot/m.onnx")), 0);
    ck_assert_int_eq(symlink("../m.data", tw_test_path("snapshot/m.data")), 0);
    tw_model *model = tw_sample_load(tw_test_path("snapshot/m.onnx"));
    tw_sample_assert_weights(model, 0);
    tw_model_destroy(model);
}
END_TEST

START_TEST(a_bare_file_name_finds_its_data)
{
    tw_sample_external("m.onnx", "m.data");
    ck_assert_int_eq(chdir(tw_test_path(".")), 0);
    tw_model *model = tw_sample_load("m.onnx");
    ck_assert_int_eq(chdir(TW_TEST_SOURCE_FOLDER), 0);
    tw_sample_assert_weights(model, 0);
    tw_model_destroy(model);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("onnx_tensors");
    TCase *tests = tw_test_case(suite, "tensors");
    tcase_add_loop_test(tests, lists_of_every_type_are_read, 0, TW_COUNT_OF(lists));
    tcase_add_test(tests, elements_must_fit_their_type);
    tcase_add_test(tests, data_must_fit_the_shape);
    tcase_add_loop_test(tests, short_lists_of_every_type_are_refused, 0, TW_COUNT_OF(lists));
    tcase_add_test(tests, short_data_is_found_wherever_it_lies);
    tcase_add_test(tests, impossible_shapes_are_refused);
    tcase_add_test(tests, an_empty_tensor_has_an_address);
    tcase_add_test(tests, unsupported_types_load_but_cannot_be_read);
    tcase_add_test(tests, external_tensors_share_one_mapping);
    tcase_add_loop_test(tests, bad_external_references_are_refused, 0, TW_COUNT_OF(bad_references));
    tcase_add_test(tests, a_link_may_lead_beside_the_models_own_target);
    tcase_add_test(tests, a_bare_file_name_finds_its_data);
    return suite;
}

/* Reading IDX, .npy and .npz files, sound and damaged, and writing .npy files. */
#include <string.h>

#include "core/base/file.h"
#include "core/base/scalar.h"
#include "tests/data/files.h"

#define BYTES(literal) literal, sizeof(literal) - 1

/* ---- Helpers ---- */

typedef enum container {
    PLAIN,
    GZIPPED,
    STORED,
    DEFLATED,
    CONTAINER_COUNT
} container;

static tw_test_bytes pack(container kind, tw_test_bytes content)
{
    if (kind == STORED || kind == DEFLATED)
        return tw_test_zip(&(tw_test_member){"x.npy", content, kind == DEFLATED}, 1);
    return kind == GZIPPED ? tw_test_gzip(content) : content;
}

/* The file's name does not tell its format. */
static tw_status add_file(container kind, tw_test_bytes file)
{
    const char *name = kind == STORED || kind == DEFLATED ? NULL : "x";
    return tw_dataset_add(tw_test_dataset(), tw_test_source(name, "data.file", file));
}

static const tw_array *load(container kind, tw_test_bytes content)
{
    TW_ASSERT_OK(add_file(kind, pack(kind, content)));
    return tw_dataset_find(tw_test_dataset(), "x");
}

static void assert_refused(container kind, tw_test_bytes file, tw_code code, const char *text)
{
    tw_status status = add_file(kind, file);
    ck_assert_msg(strstr(tw_status_message(status), "data.file: "), "no file is named in \"%s\"",
                  tw_status_message(status));
    TW_ASSERT_FAILS(status, code, text);
    ck_assert_ptr_null(tw_dataset_at(tw_test_dataset(), 0));
}

static void assert_array(const tw_array *array, tw_dtype dtype, tw_shape shape,
                         const double *elements)
{
    ck_assert_int_eq(array->dtype, dtype);
    tw_test_assert_shape(array->shape, shape);
    for (int64_t i = 0; i < tw_shape_count(shape); i++)
        ck_assert_double_eq(tw_load_real(dtype, array->elements.start, i), elements[i]);
}

static tw_test_bytes npy_header(const char *type, const char *order, const char *shape)
{
    return tw_test_npy_header(
        1, tw_arena_format(tw_test_arena(), "{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n",
                           type, order, shape));
}

static tw_test_bytes small_idx(void)
{
    return TW_TEST_LITERAL("\0\0\x08\2\0\0\0\2\0\0\0\3abcdef");
}

static tw_test_bytes small_npy(void)
{
    return tw_test_npy(TW_I16, TW_SHAPE(2, 3), NULL);
}

/* ---- IDX ---- */

static const struct {
    const char *bytes;
    size_t size;
    tw_dtype dtype;
    double elements[2];
} idx_files[] = {
    {BYTES("\0\0\x08\1\0\0\0\2\x01\xff"), TW_U8, {1, 255}},
    {BYTES("\0\0\x09\1\0\0\0\2\x01\xff"), TW_I8, {1, -1}},
    {BYTES("\0\0\x0b\1\0\0\0\2\x01\x02\xff\xfe"), TW_I16, {258, -2}},
    {BYTES("\0\0\x0c\1\0\0\0\2\0\1\0\2\xff\xff\xff\xfd"), TW_I32, {65538, -3}},
    {BYTES("\0\0\x0d\1\0\0\0\2\x3f\xc0\0\0\xc0\0\0\0"), TW_F32, {1.5, -2}},
    {BYTES("\0\0\x0e\1\0\0\0\2\x3f\xf8\0\0\0\0\0\0\xc0\0\0\0\0\0\0\0"), TW_F64, {1.5, -2}},
};

START_TEST(idx_has_six_types_plain_or_gzipped)
{
    int row = _i / 2;
    tw_test_bytes file =
        tw_test_append((tw_test_bytes){0}, idx_files[row].bytes, idx_files[row].size);
    assert_array(load(_i % 2 ? GZIPPED : PLAIN, file), idx_files[row].dtype, TW_SHAPE(2),
                 idx_files[row].elements);
}
END_TEST

START_TEST(bad_idx_headers_are_refused)
{
    assert_refused(PLAIN, TW_TEST_LITERAL("\0\0\x08\1\xff\xff\xff\xff"), TW_INVALID_DATA,
                   "negative size -1");
    assert_refused(PLAIN, TW_TEST_LITERAL("\0\0\x08\3\x7f\0\0\0\x7f\0\0\0\x7f\0\0\0"),
                   TW_INVALID_DATA, "oversized shape");
    assert_refused(PLAIN, TW_TEST_LITERAL("\0\0\x08\x0d"), TW_INVALID_DATA, "13 axes");
    assert_refused(PLAIN, TW_TEST_LITERAL("\0\0\x0a\1\0\0\0\0"), TW_INVALID_DATA, "unknown format");
}
END_TEST

START_TEST(gzip_members_are_joined)
{
    tw_test_bytes first = tw_test_gzip(TW_TEST_LITERAL("\0\0\x08\1\0\0"));
    tw_test_bytes second = tw_test_gzip(TW_TEST_LITERAL("\0\2\7\6"));
    assert_array(load(PLAIN, tw_test_append(first, second.start, second.size)), TW_U8, TW_SHAPE(2),
                 (double[]){7, 6});
}
END_TEST

/* ---- .npy and .npz ---- */

static const struct {
    const char *type;
    const char *bytes;
    size_t size;
    tw_dtype dtype;
    double value;
} npy_scalars[] = {
    {"'|b1'", BYTES("\1"), TW_BOOL, 1},
    {"'|i1'", BYTES("\xfe"), TW_I8, -2},
    {"'|u1'", BYTES("\xfe"), TW_U8, 254},
    {"'<i2'", BYTES("\xfe\xff"), TW_I16, -2},
    {"'>u2'", BYTES("\1\2"), TW_U16, 258},
    {"'>i4'", BYTES("\xff\xff\xff\xfe"), TW_I32, -2},
    {"'<u4'", BYTES("\0\0\0\x80"), TW_U32, 0x1p31},
    {"'>i8'", BYTES("\0\0\0\1\0\0\0\0"), TW_I64, 0x1p32},
    {"'<u8'", BYTES("\0\0\0\0\0\0\0\x80"), TW_U64, 0x1p63},
    {"'>f2'", BYTES("\x3e\0"), TW_F16, 1.5},
    {"'<f4'", BYTES("\0\0\xc0\x3f"), TW_F32, 1.5},
    {"'=f8'", BYTES("\0\0\0\0\0\0\xf8\x3f"), TW_F64, 1.5},
};

START_TEST(npy_has_every_type_in_either_byte_order)
{
    tw_test_bytes file = tw_test_append(npy_header(npy_scalars[_i].type, "False", "()"),
                                        npy_scalars[_i].bytes, npy_scalars[_i].size);
    assert_array(load(PLAIN, file), npy_scalars[_i].dtype, TW_SCALAR_SHAPE, &npy_scalars[_i].value);
}
END_TEST

START_TEST(npy_versions_and_spellings_are_read)
{
    tw_test_bytes header =
        tw_test_npy_header(_i, "{\"shape\":(1L, 2L),\"fortran_order\":False,\"descr\":\"u1\"}");
    assert_array(load(PLAIN, tw_test_append(header, BYTES("\4\5"))), TW_U8, TW_SHAPE(1, 2),
                 (double[]){4, 5});
}
END_TEST

START_TEST(fortran_order_becomes_row_major)
{
    tw_test_bytes file = npy_header("'>i2'", "True", "(2, 3, 2)");
    for (unsigned char i = 0; i < 12; i++)
        file = tw_test_append(file, (unsigned char[]){0, i}, 2);
    assert_array(load(_i, file), TW_I16, TW_SHAPE(2, 3, 2),
                 (double[]){0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11});
}
END_TEST

START_TEST(bools_become_zero_or_one)
{
    tw_test_bytes file = tw_test_append(npy_header("'|b1'", "False", "(4,)"), BYTES("\0\1\2\xff"));
    ck_assert_mem_eq(load(_i, file)->elements.start, "\0\1\1\1", 4);
}
END_TEST

START_TEST(uncompressed_elements_stay_mapped)
{
    const tw_array *array = load(_i, small_npy());
    assert_array(array, TW_I16, TW_SHAPE(2, 3), (double[]){0, 1, 2, 3, 4, 5});
    ck_assert_int_eq(array->elements.owned == NULL, _i == PLAIN || _i == STORED);
}
END_TEST

START_TEST(an_empty_array_is_read)
{
    const tw_array *array = load(_i, npy_header("'>f4'", "True", "(0, 3)"));
    tw_test_assert_shape(array->shape, TW_SHAPE(0, 3));
}
END_TEST

START_TEST(highly_compressed_data_is_read_whole)
{
    enum {
        SIZE = 5000001
    };
    unsigned char *elements = tw_arena_allocate(tw_test_arena(), SIZE, 1);
    for (size_t i = 0; i < SIZE; i += 50000)
        elements[i] = (unsigned char)(i / 50000 + 1);
    tw_test_bytes file = tw_test_append(npy_header("'|u1'", "False", "(5000001,)"), elements, SIZE);
    ck_assert_int_eq(memcmp(load(_i, file)->elements.start, elements, SIZE), 0);
}
END_TEST

static const struct {
    const char *type, *order, *shape;
    tw_code code;
    const char *message;
} bad_npy_headers[] = {
    {"'|O'", "False", "()", TW_UNSUPPORTED, "object arrays"},
    {"'<U3'", "False", "()", TW_UNSUPPORTED, "string arrays"},
    {"'|S3'", "False", "()", TW_UNSUPPORTED, "string arrays"},
    {"'<c8'", "False", "()", TW_UNSUPPORTED, "complex arrays"},
    {"[('a', '<f4')]", "False", "()", TW_UNSUPPORTED, "structured arrays"},
    {"'<f16'", "False", "()", TW_UNSUPPORTED, "extended-precision arrays"},
    {"'<f3'", "False", "()", TW_INVALID_DATA, "unknown element type 'f3'"},
    {"'<i3'", "False", "()", TW_INVALID_DATA, "unknown element type 'i3'"},
    {"4", "False", "()", TW_INVALID_DATA, "expected an element type"},
    {"'<f4'", "0", "()", TW_INVALID_DATA, "expected True or False"},
    {"'<f4'", "False", "3", TW_INVALID_DATA, "expected a shape"},
    {"'<f4'", "False", "(1 2)", TW_INVALID_DATA, "expected ',' or ')'"},
    {"'<f4'", "False", "(,)", TW_INVALID_DATA, "expected a size"},
    {"'<f4'", "False", "(2, -1)", TW_INVALID_DATA, "axis 1 the negative size -1"},
    {"'<f4'", "False", "(9223372036854775808,)", TW_INVALID_DATA, "overflows"},
    {"'<f4'", "False", "(4294967296, 4294967296)", TW_INVALID_DATA, "oversized"},
    {"'<f4'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,1)", TW_INVALID_DATA, "more than 12 axes"},
    {"'<f4'", "False", "(), 'shape': ()", TW_INVALID_DATA, "repeated key 'shape'"},
    {"'<f4'", "False", "()} x", TW_INVALID_DATA, "only spaces after '}'"},
    {"'<f4'", "False", "(1000000000000000,)", TW_INVALID_DATA, "bytes, expected 4000000000000000"},
};

START_TEST(bad_npy_headers_are_refused)
{
    for (size_t row = 0; row < TW_COUNT_OF(bad_npy_headers); row++) {
        tw_test_bytes header = npy_header(bad_npy_headers[row].type, bad_npy_headers[row].order,
                                          bad_npy_headers[row].shape);
        assert_refused(_i, pack(_i, header), bad_npy_headers[row].code,
                       bad_npy_headers[row].message);
    }
    assert_refused(_i, pack(_i, npy_header("'<f4'", "False", "(3,)")), TW_INVALID_DATA,
                   "data.file: array 'x': the data is cut short");
    assert_refused(_i, pack(_i, tw_test_npy_header(4, "{}")), TW_INVALID_DATA, "version 4.0");
    assert_refused(_i, pack(_i, tw_test_npy_header(1, "{}")), TW_INVALID_DATA, "key 'descr'");
}
END_TEST

START_TEST(an_archive_holds_several_arrays)
{
    const tw_test_member members[] = {
        {"folder/", TW_TEST_LITERAL(""), false},
        {"folder/a.b:0.npy", tw_test_npy(TW_F32, TW_SHAPE(2), (double[]){1, 2}), true},
        {"bare", tw_test_npy(TW_I64, TW_SHAPE(1), (double[]){3}), false},
    };
    TW_ASSERT_OK(add_file(STORED, tw_test_zip(members, TW_COUNT_OF(members))));
    assert_array(tw_dataset_find(tw_test_dataset(), "folder/a.b:0"), TW_F32, TW_SHAPE(2),
                 (double[]){1, 2});
    assert_array(tw_dataset_find(tw_test_dataset(), "bare"), TW_I64, TW_SHAPE(1), (double[]){3});
    ck_assert_ptr_null(tw_dataset_at(tw_test_dataset(), 2));
}
END_TEST

START_TEST(other_archives_are_refused)
{
    const tw_test_member twins[] = {{"x.npy", small_npy(), false}, {"x", small_npy(), false}};
    assert_refused(STORED, tw_test_zip(twins, 2), TW_INVALID_DATA, "'x': the file has two arrays");
    assert_refused(STORED, tw_test_zip(NULL, 0), TW_INVALID_DATA, "holds no arrays");
    assert_refused(STORED, pack(STORED, small_idx()), TW_INVALID_DATA, "not in .npy format");
    assert_refused(STORED, tw_test_gzip(pack(STORED, small_npy())), TW_UNSUPPORTED, "gunzip it");
}
END_TEST

/* ---- Damage ---- */

static void assert_truncations_refused(container kind, tw_test_bytes content)
{
    for (tw_test_bytes part = pack(kind, content); part.size-- > 0;)
        assert_refused(kind, part, TW_INVALID_DATA, "");
    for (tw_test_bytes part = content; part.size-- > 0;)
        assert_refused(kind, pack(kind, part), TW_INVALID_DATA, "");
}

START_TEST(every_truncation_is_refused)
{
    assert_truncations_refused(_i, small_npy());
    if (_i == PLAIN || _i == GZIPPED)
        assert_truncations_refused(_i, small_idx());
}
END_TEST

static void assert_stray_bytes_refused(container kind, tw_test_bytes content)
{
    assert_refused(kind, tw_test_append(pack(kind, content), "?", 1), TW_INVALID_DATA, "stray");
    assert_refused(kind, pack(kind, tw_test_append(content, "?", 1)), TW_INVALID_DATA, "stray");
}

START_TEST(stray_bytes_are_refused)
{
    assert_stray_bytes_refused(_i, small_npy());
    if (_i == PLAIN || _i == GZIPPED)
        assert_stray_bytes_refused(_i, small_idx());
}
END_TEST

static void assert_wrong_checksum_refused(container kind, tw_test_bytes content)
{
    enum {
        FROM_GZIP_END = 8,
        IN_DIRECTORY_ENTRY = 16
    };
    tw_test_bytes file = pack(kind, content);
    if (kind == GZIPPED)
        file.start[file.size - FROM_GZIP_END] ^= 1;
    else
        ((unsigned char *)memmem(file.start, file.size, "PK\1\2", 4))[IN_DIRECTORY_ENTRY] ^= 1;
    assert_refused(kind, file, TW_INVALID_DATA,
                   kind == GZIPPED ? "data check" : "checksum is wrong");
}

START_TEST(wrong_checksums_are_refused)
{
    assert_wrong_checksum_refused(_i, small_npy());
    assert_wrong_checksum_refused(_i, npy_header("'<c8'", "False", "(0,)"));
}
END_TEST

START_TEST(no_changed_byte_gives_wrong_elements)
{
    tw_test_bytes file = pack(_i, small_npy());
    for (size_t i = 0; i < file.size; i++) {
        file.start[i] ^= 0xff;
        const char *source = tw_test_source(_i == GZIPPED ? "x" : NULL, "data.file", file);
        file.start[i] ^= 0xff;

        tw_dataset *dataset;
        TW_ASSERT_OK(tw_dataset_create(tw_test_context(), &dataset));
        tw_status status = tw_dataset_add(dataset, source);
        if (status)
            TW_ASSERT_FAILS(status, TW_INVALID_DATA, "data.file");
        else
            assert_array(tw_dataset_at(dataset, 0), TW_I16, TW_SHAPE(2, 3),
                         (double[]){0, 1, 2, 3, 4, 5});
        tw_dataset_destroy(dataset);
    }
}
END_TEST

/* ---- Writing ---- */

static const struct {
    tw_dtype dtype;
    tw_shape shape;
    const char *dictionary;
} saved_headers[] = {
    {TW_F32, {2, {2, 3}}, "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }"},
    {TW_U8, {1, {5}}, "{'descr': '|u1', 'fortran_order': False, 'shape': (5,), }"},
    {TW_I64, {0}, "{'descr': '<i8', 'fortran_order': False, 'shape': (), }"},
    {TW_BOOL, {1, {0}}, "{'descr': '|b1', 'fortran_order': False, 'shape': (0,), }"},
};

START_TEST(tensors_are_saved_as_numpy_does)
{
    static const char elements[] = "abcdefghijklmnopqrstuvwx";
    tw_tensor tensor = {"x", saved_headers[_i].dtype, saved_headers[_i].shape, elements};
    TW_ASSERT_OK(tw_tensor_save(tw_test_context(), &tensor, tw_test_path("out.npy")));

    const char *padded = tw_arena_format(tw_test_arena(), "%-117s\n", saved_headers[_i].dictionary);
    tw_test_bytes expected = tw_test_append(tw_test_npy_header(1, padded), elements,
                                            tw_shape_bytes(tensor.shape, tensor.dtype));
    tw_mapping saved;
    TW_ASSERT_OK(tw_mapping_open(tw_test_path("out.npy"), &saved));
    ck_assert_uint_eq(saved.size, expected.size);
    ck_assert_mem_eq(saved.bytes, expected.start, expected.size);
    tw_mapping_close(&saved);
}
END_TEST

START_TEST(bf16_is_saved_as_f32)
{
    enum {
        COUNT = 2500
    };
    uint16_t halves[COUNT];
    double expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        expected[i] = (i % 251 - 125) / 4.0;
        tw_store_real(TW_BF16, halves, i, expected[i]);
    }
    const char *path = tw_test_path("out.npy");
    TW_ASSERT_OK(tw_tensor_save(tw_test_context(),
                                &(tw_tensor){"x", TW_BF16, TW_SHAPE(COUNT), halves}, path));
    TW_ASSERT_OK(tw_dataset_add(tw_test_dataset(), tw_arena_format(tw_test_arena(), "x=%s", path)));
    assert_array(tw_dataset_at(tw_test_dataset(), 0), TW_F32, TW_SHAPE(COUNT), expected);
}
END_TEST

START_TEST(saving_needs_data_and_a_writable_path)
{
    tw_tensor tensor = {"x", TW_U8, TW_SHAPE(2), NULL};
    TW_ASSERT_FAILS(tw_tensor_save(tw_test_context(), &tensor, tw_test_path("out.npy")),
                    TW_INVALID_ARGUMENT, "'x' is a description");
    tensor.data = "ab";
    TW_ASSERT_FAILS(tw_tensor_save(tw_test_context(), &tensor, tw_test_path("absent/out.npy")),
                    TW_INVALID_ARGUMENT, "absent/out.npy");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("data formats");

    TCase *idx = tw_test_data_case(suite, "idx");
    tcase_add_loop_test(idx, idx_has_six_types_plain_or_gzipped, 0, 2 * TW_COUNT_OF(idx_files));
    tcase_add_test(idx, bad_idx_headers_are_refused);
    tcase_add_test(idx, gzip_members_are_joined);

    TCase *numpy = tw_test_data_case(suite, "numpy");
    tcase_add_loop_test(numpy, npy_has_every_type_in_either_byte_order, 0,
                        TW_COUNT_OF(npy_scalars));
    tcase_add_loop_test(numpy, npy_versions_and_spellings_are_read, 1, 4);
    tcase_add_loop_test(numpy, fortran_order_becomes_row_major, 0, CONTAINER_COUNT);
    tcase_add_loop_test(numpy, bools_become_zero_or_one, 0, CONTAINER_COUNT);
    tcase_add_loop_test(numpy, uncompressed_elements_stay_mapped, 0, CONTAINER_COUNT);
    tcase_add_loop_test(numpy, an_empty_array_is_read, 0, CONTAINER_COUNT);
    tcase_add_loop_test(numpy, highly_compressed_data_is_read_whole, 0, CONTAINER_COUNT);
    tcase_add_loop_test(numpy, bad_npy_headers_are_refused, 0, CONTAINER_COUNT);
    tcase_add_test(numpy, an_archive_holds_several_arrays);
    tcase_add_test(numpy, other_archives_are_refused);

    TCase *damage = tw_test_data_case(suite, "damage");
    tcase_add_loop_test(damage, every_truncation_is_refused, 0, CONTAINER_COUNT);
    tcase_add_loop_test(damage, stray_bytes_are_refused, 0, CONTAINER_COUNT);
    tcase_add_loop_test(damage, wrong_checksums_are_refused, GZIPPED, CONTAINER_COUNT);
    tcase_add_loop_test(damage, no_changed_byte_gives_wrong_elements, GZIPPED, CONTAINER_COUNT);

    TCase *writing = tw_test_data_case(suite, "writing");
    tcase_add_loop_test(writing, tensors_are_saved_as_numpy_does, 0, TW_COUNT_OF(saved_headers));
    tcase_add_test(writing, bf16_is_saved_as_f32);
    tcase_add_test(writing, saving_needs_data_and_a_writable_path);
    return suite;
}

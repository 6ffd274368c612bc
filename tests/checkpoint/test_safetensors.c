/* The safetensors reader on files that are made by hand. */
#include <stdio.h>
#include <string.h>

#include "core/data/safetensors.h"
#include "tests/support/faults.h"

#define TENSOR(name, type, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" type "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

static const unsigned char elements[] = {1, 2, 3, 4};

static const char *write_file(const char *entries, size_t cut)
{
    char bytes[512];
    uint64_t length = (uint64_t)snprintf(bytes + 8, sizeof bytes - 8, "{%s}", entries);
    memcpy(bytes, &length, 8);
    memcpy(bytes + 8 + length, elements, sizeof elements);
    return tw_test_write_file("file", bytes, 8 + length + sizeof elements - cut);
}

static const char valid[] = TENSOR("b", "U8", "3", "1,4") "," TENSOR("a", "I8", "", "0,1");

static tw_status read_valid(tw_context *context, void *path)
{
    tw_data_file *file;
    TW_TRY(tw_safetensors_open(context, path, &file));
    const tw_array *array = tw_map_find_name(&file->arrays_by_name, "b");
    ck_assert_uint_eq(file->arrays.count, 2);
    ck_assert(array->dtype == TW_U8 && tw_shape_equal(array->shape, TW_SHAPE(3)));
    ck_assert_mem_eq(array->elements.start, elements + 1, 3);
    ck_assert_ptr_null(array->elements.owned);
    tw_data_file_close(file);
    return NULL;
}

START_TEST(tensors_are_mapped_in_any_order)
{
    tw_test_sweep_allocations(read_valid, (void *)write_file(valid, 0));
}
END_TEST

START_TEST(every_truncation_is_refused)
{
    for (size_t cut = 1; cut <= strlen(valid) + 2 + 8 + sizeof elements; cut++) {
        tw_data_file *file;
        TW_ASSERT_FAILS(tw_safetensors_open(tw_test_context(), write_file(valid, cut), &file),
                        TW_INVALID_DATA, "file: ");
    }
}
END_TEST

static const struct {
    const char *entries;
    tw_code code;
    const char *message;
} malformed[] = {
    {"oops", TW_INVALID_DATA, "not valid JSON"},
    {"\"a\":1", TW_INVALID_DATA, "tensor 'a': malformed"},
    {TENSOR("a", "F8_E4M3", "4", "0,4"), TW_UNSUPPORTED, "F8_E4M3"},
    {TENSOR("a", "U8", "-4", "0,4"), TW_INVALID_DATA, "impossible"},
    {TENSOR("a", "U8", "4294967296,4294967296", "0,0"), TW_INVALID_DATA, "impossible"},
    {TENSOR("a", "U8", "1,1,1,1,1,1,1,1,1,1,1,1,4", "0,4"), TW_INVALID_DATA, "12 axes"},
    {TENSOR("a", "F32", "4", "0,4"), TW_INVALID_DATA, "expected 16 bytes"},
    {TENSOR("a", "U8", "3", "1,4"), TW_INVALID_DATA, "offset 1, expected 0"},
    {TENSOR("a", "U8", "3", "0,3"), TW_INVALID_DATA, "file: "},
    {TENSOR("a", "U8", "3", "0,3") "," TENSOR("b", "U8", "2", "2,4"), TW_INVALID_DATA, "overlap"},
    {TENSOR("a", "U8", "2", "0,2") "," TENSOR("a", "U8", "2", "2,4"), TW_INVALID_DATA, "duplicate"},
};

START_TEST(malformed_header_is_refused)
{
    tw_data_file *file;
    const char *path = write_file(malformed[_i].entries, 0);
    TW_ASSERT_FAILS(tw_safetensors_open(tw_test_context(), path, &file), malformed[_i].code,
                    malformed[_i].message);
    ck_assert_ptr_null(file);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("safetensors");
    TCase *tests = tw_test_case(suite, "reading");
    tcase_add_test(tests, tensors_are_mapped_in_any_order);
    tcase_add_test(tests, every_truncation_is_refused);
    tcase_add_loop_test(tests, malformed_header_is_refused, 0, TW_COUNT_OF(malformed));
    return suite;
}

/* Errors and the context. */
#include <errno.h>
#include <string.h>

#include "tests/support/suite.h"

START_TEST(success_is_null)
{
    ck_assert_int_eq(tw_status_code(NULL), TW_OK);
    ck_assert_str_eq(tw_status_message(NULL), "");
    ck_assert_ptr_null(tw_annotate(NULL, "while reading"));
    ck_assert_ptr_null(tw_first_error(NULL, NULL));
}
END_TEST

START_TEST(errors_gather_context)
{
    tw_status status = tw_fail(TW_INVALID_MODEL, "found %d", 3);
    status = tw_annotate(tw_annotate(status, "node '%s'", "a"), "m.onnx");
    TW_ASSERT_FAILS(status, TW_INVALID_MODEL, "m.onnx: node 'a': found 3");
    TW_ASSERT_FAILS(tw_annotate(tw_out_of_memory(), "planning"), TW_OUT_OF_MEMORY,
                    "planning: out of memory");
    TW_ASSERT_FAILS(tw_fail_system(TW_IO_ERROR, EACCES, "cannot open %s", "x"), TW_IO_ERROR,
                    "cannot open x: Permission denied");
}
END_TEST

START_TEST(long_messages_are_whole)
{
    tw_status status = tw_fail(TW_INTERNAL, "%100000s", "end");
    ck_assert_uint_eq(strlen(tw_status_message(status)), 100000);
    TW_ASSERT_FAILS(status, TW_INTERNAL, " end");
}
END_TEST

START_TEST(the_first_error_wins)
{
    TW_ASSERT_FAILS(tw_first_error(tw_fail(TW_NOT_FOUND, "one"), tw_fail(TW_IO_ERROR, "two")),
                    TW_NOT_FOUND, "one");
    TW_ASSERT_FAILS(tw_first_error(NULL, tw_fail(TW_IO_ERROR, "two")), TW_IO_ERROR, "two");
}
END_TEST

START_TEST(incomplete_allocators_are_refused)
{
    tw_context *context;
    TW_ASSERT_FAILS(
        tw_context_create(&(tw_allocator){.struct_size = sizeof(tw_allocator)}, &context),
        TW_INVALID_ARGUMENT, "both functions");
    ck_assert_ptr_null(context);
    TW_ASSERT_FAILS(tw_context_create(NULL, NULL), TW_INVALID_ARGUMENT, "out_context is NULL");
}
END_TEST

START_TEST(allocation_sizes_are_checked)
{
    ck_assert_ptr_null(tw_allocate(tw_test_context(), SIZE_MAX / 2 + 2, 2));
    ck_assert_ptr_null(tw_allocate_uninitialized(tw_test_context(), SIZE_MAX));
    void *nothing = tw_allocate(tw_test_context(), 0, 8);
    ck_assert_ptr_nonnull(nothing);
    tw_free(tw_test_context(), nothing);
}
END_TEST

START_TEST(notices_reach_the_handler)
{
    tw_log(tw_test_context(), TW_LOG_NOTICE, "chose %d", 4);
    tw_log(tw_test_context(), TW_LOG_WARNING, "odd");
    ck_assert_str_eq(tw_test_log(), "notice: chose 4\nwarning: odd\n");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("status");
    TCase *tests = tw_test_case(suite, "status");
    tcase_add_test(tests, success_is_null);
    tcase_add_test(tests, errors_gather_context);
    tcase_add_test(tests, long_messages_are_whole);
    tcase_add_test(tests, the_first_error_wins);
    tcase_add_test(tests, incomplete_allocators_are_refused);
    tcase_add_test(tests, allocation_sizes_are_checked);
    tcase_add_test(tests, notices_reach_the_handler);
    return suite;
}

/* The syntax of data sources, and what a data set does with several. */
#include <string.h>

#include "tests/data/files.h"

static tw_test_bytes npy(void)
{
    return tw_test_npy(TW_F32, TW_SHAPE(2), NULL);
}

static tw_test_bytes npz(void)
{
    const tw_test_member members[] = {{"a.npy", npy(), false}, {"b.npy", npy(), true}};
    return tw_test_zip(members, TW_COUNT_OF(members));
}

static tw_status add(const char *source)
{
    return tw_dataset_add(tw_test_dataset(), source);
}

static const char *const names[] = {"input", "/encoder/input.1:0", "a=b"};

START_TEST(names_and_paths_may_hold_punctuation)
{
    TW_ASSERT_OK(add(tw_test_source(names[_i], "rate=0.1.npy", npy())));
    const tw_array *array = tw_dataset_at(tw_test_dataset(), 0);
    ck_assert_str_eq(array->name, names[_i]);
    ck_assert_str_eq(array->path, tw_test_path("rate=0.1.npy"));
}
END_TEST

START_TEST(an_existing_path_is_not_split)
{
    TW_ASSERT_OK(add(tw_test_source(NULL, "split=train.npz", npz())));
    ck_assert_ptr_nonnull(tw_dataset_find(tw_test_dataset(), "b"));
}
END_TEST

START_TEST(a_single_array_needs_a_name)
{
    tw_test_bytes content = _i ? npy() : tw_test_gzip(TW_TEST_LITERAL("\0\0\x08\1\0\0\0\1a"));
    const char *path = tw_test_source(NULL, "bare", content);
    TW_ASSERT_FAILS(add(path), TW_INVALID_ARGUMENT,
                    tw_arena_format(tw_test_arena(), "NAME=%s", path));
}
END_TEST

START_TEST(bad_sources_are_refused)
{
    TW_ASSERT_FAILS(add(tw_test_source("x", "data.npz", npz())), TW_INVALID_ARGUMENT,
                    "leave out 'x='");
    TW_ASSERT_FAILS(add(tw_test_source("", "x.npy", npy())), TW_INVALID_ARGUMENT, "NAME=FILE");
    TW_ASSERT_FAILS(add("x="), TW_INVALID_ARGUMENT, "NAME=FILE");
    TW_ASSERT_FAILS(add(""), TW_INVALID_ARGUMENT, "NAME=FILE");
    TW_ASSERT_FAILS(add(NULL), TW_INVALID_ARGUMENT, "source is NULL");
    TW_ASSERT_FAILS(add(tw_test_path("absent.npz")), TW_NOT_FOUND, "absent.npz");
    TW_ASSERT_FAILS(add(tw_test_path("split=absent.npz")), TW_NOT_FOUND, "split=absent.npz");
    TW_ASSERT_FAILS(add(tw_test_path("")), TW_INVALID_ARGUMENT, tw_test_path(""));
    TW_ASSERT_FAILS(add(tw_test_source(NULL, "text.npz", TW_TEST_LITERAL("a,b\n"))),
                    TW_INVALID_DATA, "text.npz: unknown format");
}
END_TEST

START_TEST(a_repeated_name_changes_nothing)
{
    TW_ASSERT_OK(add(tw_test_source("b", "first.npy", npy())));
    tw_status status = add(tw_test_source(NULL, "second.npz", npz()));
    ck_assert_ptr_nonnull(strstr(tw_status_message(status), "first.npy"));
    TW_ASSERT_FAILS(status, TW_INVALID_DATA, "second.npz give an array 'b'");
    ck_assert_ptr_null(tw_dataset_find(tw_test_dataset(), "a"));
    ck_assert_ptr_null(tw_dataset_at(tw_test_dataset(), 1));
}
END_TEST

START_TEST(a_data_set_outlives_its_context)
{
    tw_context *context;
    tw_dataset *dataset;
    TW_ASSERT_OK(tw_context_create(NULL, &context));
    TW_ASSERT_OK(tw_dataset_create(context, &dataset));
    tw_context_destroy(context);
    TW_ASSERT_OK(tw_dataset_add(dataset, tw_test_source(NULL, "data.npz", npz())));
    tw_dataset_destroy(dataset);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("data sources");
    TCase *sources = tw_test_data_case(suite, "sources");
    tcase_add_loop_test(sources, names_and_paths_may_hold_punctuation, 0, TW_COUNT_OF(names));
    tcase_add_test(sources, an_existing_path_is_not_split);
    tcase_add_loop_test(sources, a_single_array_needs_a_name, 0, 2);
    tcase_add_test(sources, bad_sources_are_refused);
    tcase_add_test(sources, a_repeated_name_changes_nothing);
    tcase_add_test(sources, a_data_set_outlives_its_context);
    return suite;
}

/* Mapping files, and replacing them whole or not at all. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"
#include "tests/base/files.h"
#include "tests/support/faults.h"

enum {
    LARGE_BYTES = 1 << 20
};

static void assert_contents(const char *path, const void *expected, size_t size)
{
    tw_mapping mapping;
    TW_ASSERT_OK(tw_mapping_open(path, &mapping));
    ck_assert_uint_eq(mapping.size, size);
    ck_assert(memcmp(mapping.bytes, expected, size) == 0);
    tw_mapping_close(&mapping);
}

static tw_status replace(tw_context *context, const char *path, const void *bytes, size_t size)
{
    tw_output *output;
    TW_TRY(tw_output_create(context, path, &output));
    tw_output_write(output, bytes, size);
    tw_status status = tw_output_commit(output);
    tw_output_destroy(output);
    return status;
}

static unsigned char *large_pattern(void)
{
    unsigned char *bytes = tw_arena_allocate(tw_test_arena(), LARGE_BYTES, 1);
    for (size_t i = 0; i < LARGE_BYTES; i++)
        bytes[i] = (unsigned char)(i % 251);
    return bytes;
}

START_TEST(only_regular_files_are_mapped)
{
    assert_contents(tw_test_write_file("empty", "", 0), "", 0);

    tw_mapping mapping;
    TW_ASSERT_FAILS(tw_mapping_open(tw_test_path("absent"), &mapping), TW_NOT_FOUND, "absent");
    TW_ASSERT_FAILS(tw_mapping_open(tw_test_path("."), &mapping), TW_INVALID_ARGUMENT, "folder");
    ck_assert_int_eq(mkfifo(tw_test_path("pipe"), 0600), 0);
    TW_ASSERT_FAILS(tw_mapping_open(tw_test_path("pipe"), &mapping), TW_INVALID_ARGUMENT,
                    "expected a regular file");
    tw_mapping_close(&mapping);
}
END_TEST

START_TEST(eviction_loses_nothing)
{
    const unsigned char *pattern = large_pattern();
    tw_mapping mapping;
    TW_ASSERT_OK(tw_mapping_open(tw_test_write_file("large", pattern, LARGE_BYTES), &mapping));
    tw_mapping_evict(&mapping, mapping.bytes + 5, LARGE_BYTES - 5);
    tw_mapping_evict(&mapping, pattern, LARGE_BYTES);
    ck_assert(memcmp(mapping.bytes, pattern, LARGE_BYTES) == 0);
    tw_mapping_close(&mapping);
}
END_TEST

START_TEST(the_target_changes_only_at_commit)
{
    const char *path = tw_test_write_file("out", "old", 3);
    const unsigned char *pattern = large_pattern();
    tw_output *output;
    TW_ASSERT_OK(tw_output_create(tw_test_context(), path, &output));

    tw_test_random random = {1};
    for (int64_t done = 0, size; done < LARGE_BYTES; done += size) {
        size = tw_test_integer(&random, 0, 100000);
        size = size < LARGE_BYTES - done ? size : LARGE_BYTES - done;
        tw_output_write(output, pattern + done, (size_t)size);
    }
    assert_contents(path, "old", 3);
    TW_ASSERT_OK(tw_output_commit(output));
    tw_output_destroy(output);
    assert_contents(path, pattern, LARGE_BYTES);
    ck_assert_str_eq(tw_test_listing(), "out");
}
END_TEST

START_TEST(a_failed_write_leaves_the_target_whole)
{
    const char *path = tw_test_write_file("out", "old", 3);
    tw_test_limit_file_size(LARGE_BYTES / 2);
    TW_ASSERT_FAILS(replace(tw_test_context(), path, large_pattern(), LARGE_BYTES), TW_IO_ERROR,
                    "out: File too large");
    tw_test_limit_file_size(SIZE_MAX);
    assert_contents(path, "old", 3);
    ck_assert_str_eq(tw_test_listing(), "out");
}
END_TEST

START_TEST(checking_leaves_nothing_behind)
{
    const char *path = tw_test_write_file("out", "old", 3);
    TW_ASSERT_OK(tw_output_check(tw_test_context(), path));
    TW_ASSERT_OK(tw_output_check(tw_test_context(), tw_test_path("new")));
    assert_contents(path, "old", 3);
    ck_assert_str_eq(tw_test_listing(), "out");
}
END_TEST

START_TEST(impossible_paths_are_refused)
{
    tw_test_write_file("file", "", 0);
    ck_assert_int_eq(symlink("loop", tw_test_path("loop")), 0);
    const char *too_long = tw_arena_format(tw_test_arena(), "%0300d", 0);
    const char *names[] = {".", "absent/out", "absent/", "file/out", "loop", too_long};
    for (size_t i = 0; i < TW_COUNT_OF(names); i++)
        TW_ASSERT_FAILS(tw_output_check(tw_test_context(), tw_test_path(names[i])),
                        TW_INVALID_ARGUMENT, tw_test_path(names[i]));
    TW_ASSERT_FAILS(tw_output_check(tw_test_context(), ""), TW_INVALID_ARGUMENT, "cannot write");
    ck_assert_str_eq(tw_test_listing(), "file, loop");
}
END_TEST

START_TEST(write_protection_is_respected)
{
    const char *path = tw_test_write_file("out", "old", 3);
    ck_assert_int_eq(chmod(path, 0444), 0);
    bool privileged = access(path, W_OK) == 0;
    TW_ASSERT_FAILS(tw_output_check(tw_test_context(), path),
                    privileged ? TW_OK : TW_INVALID_ARGUMENT, privileged ? "" : "denied");
}
END_TEST

START_TEST(links_are_followed_and_permissions_kept)
{
    const char *link = tw_test_path("link");
    const char *target = tw_test_path("folder/target");
    ck_assert_int_eq(mkdir(tw_test_path("folder"), 0700), 0);
    ck_assert_int_eq(symlink("folder/step", link), 0);
    ck_assert_int_eq(symlink("target", tw_test_path("folder/step")), 0);
    ck_assert(!tw_same_file(link, target));
    ck_assert(tw_same_file(target, tw_test_path("folder/./target")));

    TW_ASSERT_OK(replace(tw_test_context(), link, "one", 3));
    ck_assert_int_eq(chmod(target, 0662), 0);
    TW_ASSERT_OK(replace(tw_test_context(), link, "two", 3));

    struct stat info;
    ck_assert_int_eq(stat(target, &info), 0);
    ck_assert_uint_eq(info.st_mode & ACCESSPERMS, 0662);
    assert_contents(target, "two", 3);
    ck_assert(tw_same_file(link, target));
    ck_assert(!tw_same_file(link, tw_test_path("folder")));
}
END_TEST

START_TEST(a_pipe_is_written_directly)
{
    const char *path = tw_test_path("pipe");
    ck_assert_int_eq(mkfifo(path, 0600), 0);
    TW_ASSERT_OK(tw_output_check(tw_test_context(), path));

    int reader = open(path, O_RDONLY | O_NONBLOCK);
    ck_assert_int_ge(reader, 0);
    TW_ASSERT_OK(replace(tw_test_context(), path, "new", 3));
    char received[8] = {0};
    ck_assert_int_eq(read(reader, received, sizeof received), 3);
    ck_assert_str_eq(received, "new");
    close(reader);
}
END_TEST

static tw_status replace_out(tw_context *context, void *user_data)
{
    (void)user_data;
    tw_status status = replace(context, tw_test_path("out"), "new", 3);
    assert_contents(tw_test_path("out"), status ? "old" : "new", 3);
    ck_assert_str_eq(tw_test_listing(), "out");
    return status;
}

START_TEST(every_allocation_may_fail)
{
    tw_test_write_file("out", "old", 3);
    tw_test_sweep_allocations(replace_out, NULL);
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("file");
    TCase *tests = tw_test_case(suite, "file");
    tcase_add_test(tests, only_regular_files_are_mapped);
    tcase_add_test(tests, eviction_loses_nothing);
    tcase_add_test(tests, the_target_changes_only_at_commit);
    tcase_add_test(tests, a_failed_write_leaves_the_target_whole);
    tcase_add_test(tests, checking_leaves_nothing_behind);
    tcase_add_test(tests, impossible_paths_are_refused);
    tcase_add_test(tests, write_protection_is_respected);
    tcase_add_test(tests, links_are_followed_and_permissions_kept);
    tcase_add_test(tests, a_pipe_is_written_directly);
    tcase_add_test(tests, every_allocation_may_fail);
    return suite;
}

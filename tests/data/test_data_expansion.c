/* Compressed files that expand far, or claim to, read under caps on memory and CPU time. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "core/base/text.h"
#include "tests/data/files.h"

#define MIB ((size_t)1 << 20)

enum {
    CAP_SECONDS = 5,
    /* Offsets in a zip archive's directory entry and end record. */
    ENTRY_SIZE_FIELD = 24,
    END_COUNT_FIELDS = 8,
    END_SIZE_FIELD = 12,
    END_RECORD_BYTES = 22
};

static size_t mapped_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    char pages[32];
    ck_assert(file && fgets(pages, sizeof pages, file));
    fclose(file);
    return strtoull(pages, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

/* Gives the limit that was in force. */
static rlim_t set_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(resource, &limit), 0);
    rlim_t before = limit.rlim_cur;
    limit.rlim_cur = value;
    ck_assert_int_eq(setrlimit(resource, &limit), 0);
    return before;
}

/* The process may map the file and spare_bytes besides, and can write no larger file than that. */
static tw_status add_capped(const char *source, size_t spare_bytes)
{
    struct stat info;
    ck_assert_int_eq(stat(tw_test_path("data"), &info), 0);
    rlim_t memory = set_limit(RLIMIT_AS, mapped_bytes() + (size_t)info.st_size + spare_bytes);
    rlim_t seconds = set_limit(RLIMIT_CPU, (rlim_t)(clock() / CLOCKS_PER_SEC + CAP_SECONDS));
    rlim_t file_size = set_limit(RLIMIT_FSIZE, spare_bytes);
    tw_status status = tw_dataset_add(tw_test_dataset(), source);
    set_limit(RLIMIT_AS, memory);
    set_limit(RLIMIT_CPU, seconds);
    set_limit(RLIMIT_FSIZE, file_size);
    return status;
}

static void assert_refused(const char *name, tw_test_bytes file, tw_code code, const char *text)
{
    TW_ASSERT_FAILS(add_capped(tw_test_source(name, "data", file), 32 * MIB), code, text);
}

static tw_test_bytes npy_header(const char *type, size_t count)
{
    const char *dictionary = tw_arena_format(
        tw_test_arena(), "{'descr': '%s', 'fortran_order': False, 'shape': (%zu,)}", type, count);
    return tw_test_npy_header(1, dictionary);
}

static tw_test_bytes zeros(size_t count)
{
    return (tw_test_bytes){tw_arena_allocate(tw_test_arena(), count, 1), count};
}

static tw_test_bytes npy_of_zeros(size_t count)
{
    return tw_test_append(npy_header("u1", count), zeros(count).start, count);
}

/* A gzip file of start and then zeros, which repeats one member for them. */
static tw_test_bytes gzip_with_zeros(tw_test_bytes start, size_t mebibytes)
{
    tw_test_bytes member = tw_test_gzip(zeros(MIB));
    tw_test_bytes members = zeros(mebibytes * member.size);
    for (size_t i = 0; i < mebibytes; i++)
        memcpy(members.start + i * member.size, member.start, member.size);
    return tw_test_append(tw_test_gzip(start), members.start, members.size);
}

START_TEST(zeros_at_the_best_compression_are_read)
{
    const size_t count = 16 * MIB;
    tw_test_bytes content = npy_of_zeros(count);
    tw_test_bytes file =
        _i ? tw_test_zip(&(tw_test_member){"x", content, true}, 1) : tw_test_gzip(content);
    ck_assert_uint_gt(count / file.size, 1000);
    TW_ASSERT_OK(add_capped(tw_test_source(_i ? NULL : "x", "data", file), 48 * MIB));
    tw_test_assert_shape(tw_dataset_find(tw_test_dataset(), "x")->shape, TW_SHAPE((int64_t)count));
}
END_TEST

START_TEST(a_shape_that_the_file_cannot_fill_is_refused_unread)
{
    assert_refused("x", gzip_with_zeros(npy_header("u1", 8192 * MIB), 4096), TW_INVALID_DATA,
                   "data: array 'x': the data is cut short: the compressed file can hold at most");
}
END_TEST

START_TEST(what_follows_a_refusal_is_not_read)
{
    assert_refused("x", gzip_with_zeros(npy_header("u1", 1), 16384), TW_INVALID_DATA,
                   "stray bytes");
    assert_refused("x", gzip_with_zeros(npy_header("c8", 1), 16384), TW_UNSUPPORTED, "complex");
}
END_TEST

START_TEST(a_long_header_is_refused)
{
    const char *text = "the header has 268435456 bytes, expected at most 1048576";
    tw_test_bytes npy = TW_TEST_LITERAL("\x93NUMPY\2\0\0\0\0\x10{");
    tw_test_bytes safetensors = TW_TEST_LITERAL("\0\0\0\x10\0\0\0\0{");
    assert_refused("x", gzip_with_zeros(npy, 256), TW_INVALID_DATA, text);
    assert_refused(NULL, gzip_with_zeros(safetensors, 256), TW_INVALID_DATA, text);
}
END_TEST

START_TEST(more_than_the_disk_holds_is_refused_unread)
{
    const char *folder = tw_test_path(".");
    struct statvfs disk;
    ck_assert_int_eq(statvfs(folder, &disk), 0);
    size_t count = 2 * disk.f_blocks * disk.f_frsize;
    ck_assert_int_eq(setenv("TMPDIR", folder, 1), 0);

    /* A hole makes the file large enough for its claim, and takes no room. */
    const char *source = tw_test_source("x", "data", gzip_with_zeros(npy_header("u1", count), 64));
    ck_assert_int_eq(truncate(tw_test_path("data"), (off_t)(count / 1000)), 0);
    tw_status status = add_capped(source, 32 * MIB);
    unsetenv("TMPDIR");
    TW_ASSERT_FAILS(status, TW_IO_ERROR,
                    tw_arena_format(tw_test_arena(), "array 'x': the data expands to %zu", count));
}
END_TEST

static unsigned char *find_directory(tw_test_bytes archive)
{
    return memmem(archive.start, archive.size, "PK\1\2", 4);
}

/* An archive whose directory lists the bytes of one member under many names. */
static tw_test_bytes overlapping_archive(size_t member_bytes, uint16_t count)
{
    const char name[] = "00000";
    tw_test_bytes one = tw_test_zip(&(tw_test_member){name, npy_of_zeros(member_bytes), true}, 1);
    unsigned char *entry = find_directory(one);
    unsigned char *end = one.start + one.size - END_RECORD_BYTES;
    size_t entry_bytes = (size_t)(end - entry);

    tw_test_bytes archive = {one.start, (size_t)(entry - one.start)};
    for (unsigned i = 0; i < count; i++) {
        memcpy(end - strlen(name), tw_arena_format(tw_test_arena(), "%05u", i), strlen(name));
        archive = tw_test_append(archive, entry, entry_bytes);
    }
    const uint16_t counts[] = {count, count};
    uint32_t directory_bytes = (uint32_t)(count * entry_bytes);
    memcpy(end + END_COUNT_FIELDS, counts, sizeof counts);
    memcpy(end + END_SIZE_FIELD, &directory_bytes, sizeof directory_bytes);
    return tw_test_append(archive, end, END_RECORD_BYTES);
}

START_TEST(overlapping_members_are_refused_unread)
{
    assert_refused(NULL, overlapping_archive(4 * MIB, 200), TW_INVALID_DATA,
                   "claims to expand to more than 1032 times its size plus 64 MiB");
}
END_TEST

START_TEST(a_member_is_not_read_past_its_listed_size)
{
    tw_test_bytes archive = tw_test_zip(&(tw_test_member){"x", npy_of_zeros(MIB), true}, 1);
    const uint32_t listed = 1000;
    memcpy(find_directory(archive) + ENTRY_SIZE_FIELD, &listed, sizeof listed);
    assert_refused(NULL, archive, TW_INVALID_DATA, "array 'x': the data is cut short");
}
END_TEST

START_TEST(many_small_arrays_do_not_fill_the_memory)
{
    const size_t count = 1024;
    tw_text json = {.arena = tw_test_arena()};
    for (size_t i = 0; i < count; i++)
        tw_text_append(&json,
                       "%c\"%zu\":{\"dtype\":\"U8\",\"shape\":[%zu],\"data_offsets\":[%zu,%zu]}",
                       i == 0 ? '{' : ',', i, MIB, i * MIB, (i + 1) * MIB);
    tw_text_append(&json, "}");
    uint64_t length = json.length;
    tw_test_bytes header = tw_test_append((tw_test_bytes){0}, &length, sizeof length);
    header = tw_test_append(header, json.characters, json.length);

    const char *source = tw_test_source(NULL, "data", gzip_with_zeros(header, count));
    TW_ASSERT_FAILS(add_capped(source, 512 * MIB), TW_INVALID_DATA,
                    "first 129 arrays expand to more than 128 MiB");
}
END_TEST

Suite *tw_test_suite(void)
{
    Suite *suite = suite_create("data expansion");
    TCase *limits = tw_test_data_case(suite, "limits");
    tcase_add_loop_test(limits, zeros_at_the_best_compression_are_read, 0, 2);
    tcase_add_test(limits, a_shape_that_the_file_cannot_fill_is_refused_unread);
    tcase_add_test(limits, what_follows_a_refusal_is_not_read);
    tcase_add_test(limits, a_long_header_is_refused);
    tcase_add_test(limits, more_than_the_disk_holds_is_refused_unread);
    tcase_add_test(limits, overlapping_members_are_refused_unread);
    tcase_add_test(limits, a_member_is_not_read_past_its_listed_size);
    tcase_add_test(limits, many_small_arrays_do_not_fill_the_memory);
    return suite;
}

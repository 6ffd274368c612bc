#include "tests/data/files.h"

#include <string.h>

#include <zlib.h>

#include "core/base/scalar.h"
#include "core/base/text.h"
#include "core/data/npy_header.h"

enum {
    RAW_WINDOW = -MAX_WBITS,
    GZIP_WINDOW = MAX_WBITS + 16,
    ZIP64_VERSION = 45
};

static tw_dataset *dataset;
static tw_loader *loader;

static tw_test_bytes allocate(size_t size)
{
    tw_test_bytes bytes = {tw_arena_allocate(tw_test_arena(), size, 1), size};
    ck_assert_ptr_nonnull(bytes.start);
    return bytes;
}

tw_test_bytes tw_test_append(tw_test_bytes first, const void *more, size_t size)
{
    tw_test_bytes joined = allocate(first.size + size);
    if (first.size > 0)
        memcpy(joined.start, first.start, first.size);
    if (size > 0)
        memcpy(joined.start + first.size, more, size);
    return joined;
}

static void put_number(tw_test_bytes *bytes, uint64_t number, size_t size)
{
    *bytes = tw_test_append(*bytes, &number, size);
}

static void put_text(tw_test_bytes *bytes, const char *text)
{
    *bytes = tw_test_append(*bytes, text, strlen(text));
}

static tw_test_bytes deflate_bytes(tw_test_bytes content, int window)
{
    z_stream stream = {.next_in = content.start, .avail_in = (unsigned)content.size};
    ck_assert_int_eq(deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, window, MAX_MEM_LEVEL,
                                  Z_DEFAULT_STRATEGY),
                     Z_OK);
    tw_test_bytes result = allocate(deflateBound(&stream, content.size) + 1);
    stream.next_out = result.start;
    stream.avail_out = (unsigned)result.size;
    ck_assert_int_eq(deflate(&stream, Z_FINISH), Z_STREAM_END);
    result.size = stream.total_out;
    deflateEnd(&stream);
    return result;
}

tw_test_bytes tw_test_gzip(tw_test_bytes content)
{
    return deflate_bytes(content, GZIP_WINDOW);
}

tw_test_bytes tw_test_npy_header(int version, const char *dictionary)
{
    tw_test_bytes bytes = TW_TEST_LITERAL("\x93NUMPY");
    put_number(&bytes, (uint64_t)version, 2);
    put_number(&bytes, strlen(dictionary), version == 1 ? 2 : 4);
    put_text(&bytes, dictionary);
    return bytes;
}

tw_test_bytes tw_test_npy(tw_dtype dtype, tw_shape shape, const double *elements)
{
    tw_test_bytes data = allocate(tw_shape_bytes(shape, dtype));
    int64_t count = tw_shape_count(shape);
    for (int64_t i = 0; i < count; i++)
        tw_store_real(dtype, data.start, i, elements ? elements[i] : (double)i);

    /* An odd length leaves the mapped elements unaligned. */
    tw_text dictionary = {.arena = tw_test_arena()};
    tw_npy_header_format(&dictionary, dtype, shape);
    tw_text_append(&dictionary, "%s\n", dictionary.length % 2 ? " " : "");
    return tw_test_append(tw_test_npy_header(1, tw_text_get(&dictionary)), data.start, data.size);
}

/* The fields that a member's own header and the directory share. */
static void put_member_fields(tw_test_bytes *bytes, const tw_test_member *member,
                              uint64_t stored_size, uint64_t size)
{
    put_number(bytes, ZIP64_VERSION, 2);
    put_number(bytes, 0, 2); /* flags */
    put_number(bytes, member->deflated ? Z_DEFLATED : 0, 2);
    put_number(bytes, 0, 4); /* time */
    put_number(bytes, crc32_z(0, member->content.start, member->content.size), 4);
    put_number(bytes, stored_size, 4);
    put_number(bytes, size, 4);
    put_number(bytes, strlen(member->name), 2);
}

static void put_member(tw_test_bytes *archive, tw_test_bytes *directory,
                       const tw_test_member *member)
{
    tw_test_bytes stored =
        member->deflated ? deflate_bytes(member->content, RAW_WINDOW) : member->content;

    put_text(directory, "PK\1\2");
    put_number(directory, ZIP64_VERSION, 2);
    put_member_fields(directory, member, stored.size, member->content.size);
    put_number(directory, 0, 8); /* no extra field, comment, disk or internal attributes */
    put_number(directory, 0, 4); /* external attributes */
    put_number(directory, archive->size, 4);
    put_text(directory, member->name);

    put_text(archive, "PK\3\4");
    put_member_fields(archive, member, UINT32_MAX, UINT32_MAX);
    put_number(archive, 20, 2); /* the length of the extra field */
    put_text(archive, member->name);
    put_number(archive, 1, 2);  /* it is zip64's */
    put_number(archive, 16, 2); /* and holds two sizes */
    put_number(archive, member->content.size, 8);
    put_number(archive, stored.size, 8);
    *archive = tw_test_append(*archive, stored.start, stored.size);
}

tw_test_bytes tw_test_zip(const tw_test_member *members, size_t count)
{
    tw_test_bytes archive = {0};
    tw_test_bytes directory = {0};
    for (size_t i = 0; i < count; i++)
        put_member(&archive, &directory, &members[i]);

    size_t directory_offset = archive.size;
    archive = tw_test_append(archive, directory.start, directory.size);
    put_text(&archive, "PK\5\6");
    put_number(&archive, 0, 4);     /* disk numbers */
    put_number(&archive, count, 2); /* on this disk */
    put_number(&archive, count, 2); /* in all */
    put_number(&archive, directory.size, 4);
    put_number(&archive, directory_offset, 4);
    put_number(&archive, 0, 2); /* no comment */
    return archive;
}

const char *tw_test_source(const char *name, const char *file_name, tw_test_bytes content)
{
    const char *path = tw_test_write_file(file_name, content.start, content.size);
    return name ? tw_arena_format(tw_test_arena(), "%s=%s", name, path) : path;
}

static void create_dataset(void)
{
    loader = NULL;
    TW_ASSERT_OK(tw_dataset_create(tw_test_context(), &dataset));
}

static void destroy_dataset(void)
{
    tw_loader_destroy(loader);
    tw_dataset_destroy(dataset);
}

TCase *tw_test_data_case(Suite *suite, const char *name)
{
    TCase *test_case = tw_test_case(suite, name);
    tcase_add_checked_fixture(test_case, create_dataset, destroy_dataset);
    return test_case;
}

tw_dataset *tw_test_dataset(void)
{
    return dataset;
}

void tw_test_add_array(const char *name, tw_test_bytes content)
{
    const char *file_name = tw_arena_format(tw_test_arena(), "%s.npy", name);
    TW_ASSERT_OK(tw_dataset_add(dataset, tw_test_source(name, file_name, content)));
}

tw_status tw_test_create_loader(const tw_loader_config *config, bool is_whole,
                                tw_loader **out_loader)
{
    ck_assert_ptr_null(loader);
    tw_status status = is_whole
                           ? tw_loader_create_whole(tw_test_context(), dataset, config, &loader)
                           : tw_loader_create(tw_test_context(), dataset, config, &loader);
    *out_loader = loader;
    return status;
}

void tw_test_assert_shape(tw_shape actual, tw_shape expected)
{
    ck_assert_msg(tw_shape_equal(actual, expected), "found shape %s, expected %s",
                  tw_shape_format(actual).text, tw_shape_format(expected).text);
}

/* NumPy's .npz format: a zip archive of .npy files, each named after its array. libzip takes no
 * allocator, so its own bookkeeping is the one use of memory here that bypasses the context. */
#include <errno.h>
#include <string.h>

#include <zip.h>
#include <zlib.h>

#include "core/data/npy.h"

#define MEMBER_SIGNATURE "PK\3\4"
#define END_SIGNATURE "PK\5\6"
#define MEMBER_SUFFIX ".npy"

enum {
    SIGNATURE_BYTES = 4,
    END_RECORD_BYTES = 22, /* without the archive's comment, which follows it */
    FREE_EXPANSION_MIB = 64
};

typedef struct npz_archive {
    tw_data_file *file;
    zip_t *zip;
    zip_source_t *source; /* over the file's mapping; zip owns it */
} npz_archive;

/* An archive without members begins with its end. */
static bool recognize(const unsigned char *signature, size_t size)
{
    return size >= SIGNATURE_BYTES && (memcmp(signature, MEMBER_SIGNATURE, SIGNATURE_BYTES) == 0 ||
                                       memcmp(signature, END_SIGNATURE, SIGNATURE_BYTES) == 0);
}

static tw_status archive_error(zip_error_t *error)
{
    /* libzip takes some failures to allocate for damage. */
    if (errno == ENOMEM)
        return tw_out_of_memory();
    switch (zip_error_code_zip(error)) {
    case ZIP_ER_MEMORY:
        return tw_out_of_memory();
    case ZIP_ER_NOZIP:
        return tw_fail(TW_INVALID_DATA, "the archive is cut short or damaged: it has no directory");
    case ZIP_ER_CRC:
        return tw_fail(TW_INVALID_DATA, "the archive is damaged: the checksum is wrong");
    default:
        return tw_fail(TW_INVALID_DATA, "cannot read the archive: %s", zip_error_strerror(error));
    }
}

static tw_status decompress(void *member, void *buffer, uint32_t size, size_t *out_count)
{
    zip_int64_t count = zip_fread(member, buffer, size);
    if (count < 0)
        return archive_error(zip_file_get_error(member));
    *out_count = (size_t)count;
    return NULL;
}

/* Where an uncompressed member lies in the mapping, or NULL if it has to be read through libzip,
 * which will then report any damage. libzip does not tell the offset, but reading one byte leaves
 * its source just after it, and the member's checksum proves the place right. */
static const unsigned char *locate_stored(const npz_archive *archive, const zip_stat_t *entry)
{
    if (entry->comp_method != ZIP_CM_STORE || entry->encryption_method != ZIP_EM_NONE)
        return NULL;
    zip_file_t *member = zip_fopen_index(archive->zip, entry->index, 0);
    if (!member)
        return NULL;
    unsigned char first;
    zip_int64_t position = zip_fread(member, &first, 1) == 1 ? zip_source_tell(archive->source) : 0;
    zip_fclose(member);

    tw_mapping mapping = archive->file->mapping;
    size_t offset = (size_t)position - 1;
    if (position < 1 || offset > mapping.size || entry->size > mapping.size - offset)
        return NULL;
    const unsigned char *start = mapping.bytes + offset;
    return crc32_z(0, start, entry->size) == entry->crc ? start : NULL;
}

static tw_status read_member(const npz_archive *archive, const zip_stat_t *entry, const char *name)
{
    tw_data_file *file = archive->file;
    tw_reader reader = {.context = file->arena.context, .next = locate_stored(archive, entry)};
    if (reader.next) {
        reader.size = entry->size;
        return tw_npy_read(file, name, &reader);
    }

    zip_file_t *member = zip_fopen_index(archive->zip, entry->index, 0);
    if (!member)
        return archive_error(zip_get_error(archive->zip));
    reader.size = entry->size;
    reader.decompress = decompress;
    reader.decompressor = member;
    tw_status status = tw_npy_read(file, name, &reader);
    zip_fclose(member);
    return status;
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

static tw_status read_entry(const npz_archive *archive, zip_uint64_t index)
{
    zip_stat_t entry;
    if (zip_stat_index(archive->zip, index, 0, &entry) != 0)
        return archive_error(zip_get_error(archive->zip));
    bool is_folder = ends_with(entry.name, "/") && entry.size == 0;
    if (is_folder)
        return NULL;

    char *name = tw_arena_copy_text(&archive->file->arena, entry.name);
    if (!name)
        return tw_out_of_memory();
    if (ends_with(name, MEMBER_SUFFIX))
        name[strlen(name) - strlen(MEMBER_SUFFIX)] = '\0';
    return tw_annotate(read_member(archive, &entry, name), "array '%s'", name);
}

/* libzip searches backwards for the end record and passes over whatever follows it. */
static bool ends_with_end_record(const npz_archive *archive)
{
    int comment_length = 0;
    zip_get_archive_comment(archive->zip, &comment_length, ZIP_FL_ENC_RAW);
    size_t record_size = END_RECORD_BYTES + (size_t)comment_length;
    tw_mapping mapping = archive->file->mapping;
    return mapping.size >= record_size &&
           memcmp(mapping.bytes + mapping.size - record_size, END_SIGNATURE, SIGNATURE_BYTES) == 0;
}

/* NumPy's archives stay within deflate's bound. Members that overlap, or that use a stronger method
 * such as bzip2, could expand without one. No member is read past the size in the directory. */
static tw_status check_expansion(const npz_archive *archive, zip_uint64_t count)
{
    size_t limit =
        archive->file->mapping.size * TW_MOST_EXPANSION + ((size_t)FREE_EXPANSION_MIB << 20);
    size_t total = 0;
    size_t spooled = 0;
    for (zip_uint64_t index = 0; index < count; index++) {
        zip_stat_t entry;
        if (zip_stat_index(archive->zip, index, 0, &entry) != 0)
            return archive_error(zip_get_error(archive->zip));
        if (entry.size > limit - total)
            return tw_fail(TW_INVALID_DATA,
                           "with '%s', the archive claims to expand to more than %d times its size "
                           "plus %d MiB; unless it is damaged, save it again with numpy.savez",
                           entry.name, TW_MOST_EXPANSION, FREE_EXPANSION_MIB);
        total += entry.size;
        if (entry.comp_method != ZIP_CM_STORE && entry.size > TW_SPOOL_HEAP_BYTES)
            spooled += entry.size;
    }
    return tw_spool_check_room(spooled);
}

static tw_status read_entries(const npz_archive *archive)
{
    if (!ends_with_end_record(archive))
        return tw_fail(TW_INVALID_DATA, "stray bytes follow the archive");
    zip_uint64_t count = (zip_uint64_t)zip_get_num_entries(archive->zip, 0);
    TW_TRY(check_expansion(archive, count));
    for (zip_uint64_t index = 0; index < count; index++)
        TW_TRY(read_entry(archive, index));
    if (archive->file->arrays.count == 0)
        return tw_fail(TW_INVALID_DATA, "the archive holds no arrays");
    return NULL;
}

static tw_status read_file(tw_data_file *file, tw_reader *reader)
{
    if (reader->decompress)
        return tw_fail(TW_UNSUPPORTED, "a gzipped .npz file cannot be read; gunzip it first");

    zip_error_t error;
    zip_error_init(&error);
    errno = 0;
    npz_archive archive = {.file = file};
    archive.source = zip_source_buffer_create(file->mapping.bytes, file->mapping.size, 0, &error);
    if (archive.source)
        archive.zip = zip_open_from_source(archive.source, ZIP_RDONLY, &error);

    tw_status status;
    if (archive.zip) {
        status = read_entries(&archive);
        zip_discard(archive.zip);
    } else {
        status = archive_error(&error);
        zip_source_free(archive.source);
    }
    zip_error_fini(&error);
    return status;
}

const tw_data_format tw_npz_format = {
    .name = ".npz", .names_its_arrays = true, .recognize = recognize, .read = read_file};

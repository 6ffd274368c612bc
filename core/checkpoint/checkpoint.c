#include "core/checkpoint/checkpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/json_parser.h"
#include "core/checkpoint/folder.h"

static const json_int_t FORMAT_VERSION = 1;
static const char MANIFEST_NAME[] = "manifest.json";
static const char *const part_names[TW_CHECKPOINT_PART_COUNT] = {
    [TW_CHECKPOINT_WEIGHTS] = "weights.safetensors",
    [TW_CHECKPOINT_MOMENTS] = "optimizer.safetensors",
};

/* In every version a manifest ends with the checksum of all before it, so that damage is never
 * taken for a newer format. */
#define SEAL_START ",\n  \"crc32\": \""
#define SEAL_END "\"\n}\n"

typedef struct seal {
    char text[sizeof(SEAL_START "01234567" SEAL_END)];
} seal;

static const size_t SEAL_LENGTH = sizeof(seal) - 1;

static seal seal_of(const void *bytes, size_t size)
{
    tw_digest digest = {0};
    tw_digest_add(&digest, bytes, size);
    seal made;
    snprintf(made.text, sizeof made.text, SEAL_START "%08" PRIx32 SEAL_END, (uint32_t)digest.crc);
    return made;
}

/* ---- Writing ---- */

static tw_status write_manifest(const char *folder, const json_t *manifest, tw_arena *arena)
{
    /* Seventeen digits give back every bit of a double. */
    const size_t flags = JSON_INDENT(2) | JSON_REAL_PRECISION(17);
    size_t length = json_dumpb(manifest, NULL, 0, flags);
    char *text = length > 0 ? tw_arena_allocate(arena, length, 1) : NULL;
    const char *path = tw_arena_format(arena, "%s/%s", folder, MANIFEST_NAME);
    if (!text || !path || json_dumpb(manifest, text, length, flags) != length)
        return tw_out_of_memory();
    length -= strlen("\n}");

    tw_output *output;
    TW_TRY(tw_output_create(arena->context, path, &output));
    tw_output_write(output, text, length);
    tw_output_write(output, seal_of(text, length).text, SEAL_LENGTH);
    tw_status status = tw_output_commit(output);
    tw_output_destroy(output);
    return status;
}

static tw_status write_files(const char *folder, json_t *manifest, json_t *metadata,
                             const tw_variable_list *parts, tw_arena *arena)
{
    for (size_t i = 0; i < TW_CHECKPOINT_PART_COUNT; i++) {
        const char *path = tw_arena_format(arena, "%s/%s", folder, part_names[i]);
        if (!path)
            return tw_out_of_memory();
        tw_digest digest;
        json_t *own_metadata = i == TW_CHECKPOINT_WEIGHTS ? metadata : NULL;
        TW_TRY(tw_variable_file_write(&parts[i], own_metadata, path, arena, &digest));
        json_t *record = json_pack("{s:I, s:I}", "bytes", (json_int_t)digest.size, "crc32",
                                   (json_int_t)digest.crc);
        if (json_object_set_new(json_object_get(manifest, "files"), part_names[i], record) != 0)
            return tw_out_of_memory();
    }
    return write_manifest(folder, manifest, arena);
}

tw_status tw_checkpoint_write(const char *path, json_t *training, json_t *metadata,
                              const tw_variable_list parts[TW_CHECKPOINT_PART_COUNT],
                              tw_arena *arena)
{
    const char *partial;
    TW_TRY(tw_folder_begin(path, arena, &partial));
    json_t *manifest = json_pack("{s:I, s:{}, s:O}", "format_version", FORMAT_VERSION, "files",
                                 "training", training);
    tw_status status =
        manifest ? write_files(partial, manifest, metadata, parts, arena) : tw_out_of_memory();
    json_decref(manifest);
    if (!status)
        status = tw_folder_publish(partial, path);
    if (status)
        tw_folder_discard(partial);
    return status;
}

/* ---- Reading ---- */

static tw_status map_file(const char *path, const char *name, tw_mapping *out_mapping)
{
    tw_status status = path ? tw_mapping_open(path, out_mapping) : tw_out_of_memory();
    if (tw_status_code(status) != TW_NOT_FOUND)
        return status;
    tw_status_destroy(status);
    return tw_fail(TW_INVALID_DATA, "%s is missing", name);
}

static tw_status parse_manifest(tw_mapping text, json_t **out_manifest)
{
    size_t length = text.size - SEAL_LENGTH;
    if (text.size < SEAL_LENGTH ||
        memcmp(text.bytes + length, seal_of(text.bytes, length).text, SEAL_LENGTH) != 0)
        return tw_fail(TW_INVALID_DATA, "%s is cut short or fails its checksum", MANIFEST_NAME);

    json_error_t error;
    TW_TRY(tw_json_parse(text.bytes, text.size, 0, out_manifest, &error));
    return *out_manifest ? NULL : tw_fail(TW_INVALID_DATA, "%s: %s", MANIFEST_NAME, error.text);
}

tw_status tw_checkpoint_open_manifest(const char *path, tw_arena *arena,
                                      tw_checkpoint *out_checkpoint)
{
    *out_checkpoint = (tw_checkpoint){0};
    tw_mapping text;
    TW_TRY(map_file(tw_arena_format(arena, "%s/%s", path, MANIFEST_NAME), MANIFEST_NAME, &text));
    tw_status status = parse_manifest(text, &out_checkpoint->manifest);
    tw_mapping_close(&text);
    TW_TRY(status);

    json_int_t version =
        json_integer_value(json_object_get(out_checkpoint->manifest, "format_version"));
    if (version < 1)
        return tw_fail(TW_INVALID_DATA, "%s has no valid format_version", MANIFEST_NAME);
    if (version != FORMAT_VERSION)
        return tw_fail(TW_UNSUPPORTED,
                       "checkpoint %s has format version %lld, expected %lld; use a newer "
                       "Trainwright",
                       path, version, FORMAT_VERSION);
    out_checkpoint->training = json_object_get(out_checkpoint->manifest, "training");
    return NULL;
}

static tw_status verify_part(const char *path, const char *name, const json_t *record)
{
    tw_mapping mapping;
    TW_TRY(map_file(path, name, &mapping));
    tw_digest found = {0};
    tw_digest_add(&found, mapping.bytes, mapping.size);
    tw_mapping_close(&mapping);

    int64_t size = json_integer_value(json_object_get(record, "bytes"));
    if (found.size != size)
        return tw_fail(TW_INVALID_DATA, "%s has %" PRId64 " bytes, expected %" PRId64, name,
                       found.size, size);
    if (found.crc != json_integer_value(json_object_get(record, "crc32")))
        return tw_fail(TW_INVALID_DATA, "%s fails its checksum", name);
    return NULL;
}

static tw_status read_files(const char *folder, tw_arena *arena, tw_checkpoint *checkpoint)
{
    TW_TRY(tw_checkpoint_open_manifest(folder, arena, checkpoint));
    const json_t *records = json_object_get(checkpoint->manifest, "files");
    for (size_t i = 0; i < TW_CHECKPOINT_PART_COUNT; i++) {
        const char *path = tw_arena_format(arena, "%s/%s", folder, part_names[i]);
        TW_TRY(verify_part(path, part_names[i], json_object_get(records, part_names[i])));
        TW_TRY(tw_safetensors_open(arena->context, path, &checkpoint->parts[i]));
    }
    return NULL;
}

tw_status tw_checkpoint_open(const char *path, tw_arena *arena, tw_checkpoint *out_checkpoint)
{
    *out_checkpoint = (tw_checkpoint){0};
    if (access(path, F_OK) != 0)
        return tw_fail_system(TW_NOT_FOUND, errno, "cannot read the checkpoint %s", path);
    tw_status status = read_files(path, arena, out_checkpoint);
    if (tw_status_code(status) == TW_INVALID_DATA)
        return tw_annotate(status, "checkpoint %s is damaged", path);
    return status;
}

void tw_checkpoint_close(tw_checkpoint *checkpoint)
{
    json_decref(checkpoint->manifest);
    for (size_t i = 0; i < TW_CHECKPOINT_PART_COUNT; i++)
        tw_data_file_close(checkpoint->parts[i]);
}

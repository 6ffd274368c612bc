/* Reading whole files, and writing them so that a reader never sees half of one. */
#ifndef TW_BASE_FILE_H
#define TW_BASE_FILE_H

#include "core/base/context.h"

/* The code for an errno value from using a path: TW_INVALID_ARGUMENT if the path is at fault, and
 * TW_IO_ERROR or TW_OUT_OF_MEMORY if the system is. */
tw_code tw_path_error_code(int error_number);

/* A file's contents, read-only. Empty when zeroed. */
typedef struct tw_mapping {
    const unsigned char *bytes;
    size_t size;
} tw_mapping;

/* Maps a regular file. A missing one is TW_NOT_FOUND; a folder or a forbidden file is
 * TW_INVALID_ARGUMENT. The error names the path. */
TW_MUST_USE tw_status tw_mapping_open(const char *path, tw_mapping *out_mapping);
void tw_mapping_close(tw_mapping *mapping);
/* Lets the pages that hold part of the mapping leave memory. They are read again if needed. */
void tw_mapping_evict(const tw_mapping *mapping, const void *start, size_t size);

/* A file that is being written under a temporary name beside its target. A symbolic link is
 * followed, and a replaced file's permissions are kept. A device or pipe is written directly. */
typedef struct tw_output tw_output;

/* A path that cannot be written is TW_INVALID_ARGUMENT. */
TW_MUST_USE tw_status tw_output_create(tw_context *context, const char *path,
                                       tw_output **out_output);
/* A failure is remembered, and reported by tw_output_commit. */
void tw_output_write(tw_output *output, const void *bytes, size_t size);
/* Syncs the file and moves it over the target. After a failure the target is as it was. */
TW_MUST_USE tw_status tw_output_commit(tw_output *output);
/* Removes the file unless it was committed. Accepts NULL. */
void tw_output_destroy(tw_output *output);

/* Fails as tw_output_create would, and leaves nothing behind. */
TW_MUST_USE tw_status tw_output_check(tw_context *context, const char *path);

/* Makes a folder, and those above it that are missing. An existing one is fine. */
TW_MUST_USE tw_status tw_make_folders(const char *path);

/* Whether both paths lead to one file, or would once it is created. */
bool tw_same_file(const char *first, const char *second);

#endif

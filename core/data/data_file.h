/* One file of a data set, and the interface to its format. A new format is a tw_data_format in a
 * file of its own, and a line in the list in data_file.c. */
#ifndef TW_DATA_DATA_FILE_H
#define TW_DATA_DATA_FILE_H

#include "core/base/file.h"
#include "core/base/map.h"
#include "core/data/array.h"

typedef struct tw_data_file {
    tw_arena arena;
    const char *path;
    const char *given_name; /* the NAME of NAME=FILE, or NULL */
    tw_mapping mapping;
    TW_VECTOR(tw_mapping) members; /* in its place, if the path is a folder of records */
    tw_bytes samples;              /* where each sample lies in those */
    TW_VECTOR(tw_array *) arrays;
    tw_map arrays_by_name;
    size_t expanded_heap_bytes; /* of the compressed arrays that are too small for a file each */
    tw_map metadata;            /* text by its key, from the formats that have any */
    bool is_csv;                /* and so without arrays; see csv.h */
} tw_data_file;

/* Reads every array in the file, whose format its content decides. Copies given_name and path, and
 * borrows the context. Errors name the file. */
TW_MUST_USE tw_status tw_data_file_open(tw_context *context, const char *given_name,
                                        const char *path, tw_data_file **out_file);
void tw_data_file_close(tw_data_file *file);

/* ---- For formats ---- */

enum {
    TW_SIGNATURE_BYTES = 16
};

typedef struct tw_data_format {
    const char *name;
    /* Otherwise the file holds one array, which takes given_name. */
    bool names_its_arrays;
    /* Judges the first TW_SIGNATURE_BYTES bytes, or all that there are, after any gunzipping. */
    bool (*recognize)(const unsigned char *signature, size_t size);
    /* Adds the file's arrays. The reader stands at the start. Errors need not name the file. */
    tw_status (*read)(tw_data_file *file, tw_reader *reader);
} tw_data_format;

extern const tw_data_format tw_idx_format, tw_npy_format, tw_npz_format;

/* Adds an array for the caller to fill in. The file owns it, and borrows name. */
TW_MUST_USE tw_status tw_data_file_add_array(tw_data_file *file, const char *name,
                                             tw_array **out_array);
/* The same for an array whose elements come next in the reader. */
TW_MUST_USE tw_status tw_data_file_read_array(tw_data_file *file, const char *name,
                                              tw_reader *reader, const tw_array_encoding *encoding);

#endif

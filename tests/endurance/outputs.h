/* Copies of a folder that jobs write to. They take no memory from the heap, which is watched. */
#ifndef TW_TESTS_ENDURANCE_OUTPUTS_H
#define TW_TESTS_ENDURANCE_OUTPUTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tw_saved_file {
    char path[128];
    bool is_folder;
    bool is_log;        /* it grows in place, and is not replaced as a whole */
    size_t start, size; /* in the copy's bytes */
    uint64_t hash;      /* of the path and the contents, without the times in either */
} tw_saved_file;

typedef struct tw_outputs {
    size_t count;
    tw_saved_file files[64];
    char bytes[256 * 1024];
} tw_outputs;

/* These end the process if the files do not allow it. */
void tw_outputs_read(const char *folder, tw_outputs *out_copy);
void tw_outputs_clear(const char *folder);
void tw_outputs_restore(const char *folder, const tw_outputs *copy);

/* NULL if there is none. */
const tw_saved_file *tw_outputs_find(const tw_outputs *copy, const char *path);
/* Whether the copy has a file of the same hash. */
bool tw_outputs_hold(const tw_outputs *copy, const tw_saved_file *file);

#endif

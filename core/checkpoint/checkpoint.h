/* One checkpoint on disk: a folder with two safetensors files, and a manifest that vouches for them
 * and for itself. docs/checkpoints.md has the format. */
#ifndef TW_CHECKPOINT_CHECKPOINT_H
#define TW_CHECKPOINT_CHECKPOINT_H

#include <jansson.h>

#include "core/checkpoint/variable_file.h"

typedef enum tw_checkpoint_part {
    TW_CHECKPOINT_WEIGHTS,
    TW_CHECKPOINT_MOMENTS,
    TW_CHECKPOINT_PART_COUNT
} tw_checkpoint_part;

typedef struct tw_checkpoint {
    json_t *manifest;
    json_t *training; /* as it was given to tw_checkpoint_write; belongs to the manifest */
    tw_data_file *parts[TW_CHECKPOINT_PART_COUNT];
} tw_checkpoint;

/* Makes a new folder at path, whole or not at all. metadata goes into the file of weights. Takes
 * scratch memory from arena. */
TW_MUST_USE tw_status tw_checkpoint_write(const char *path, json_t *training, json_t *metadata,
                                          const tw_variable_list parts[TW_CHECKPOINT_PART_COUNT],
                                          tw_arena *arena);

/* Verifies every byte. Damage, and nothing else, is TW_INVALID_DATA. Close the checkpoint even
 * after a failure. */
TW_MUST_USE tw_status tw_checkpoint_open(const char *path, tw_arena *arena,
                                         tw_checkpoint *out_checkpoint);
/* The same for the manifest alone, which leaves the parts NULL. */
TW_MUST_USE tw_status tw_checkpoint_open_manifest(const char *path, tw_arena *arena,
                                                  tw_checkpoint *out_checkpoint);
void tw_checkpoint_close(tw_checkpoint *checkpoint);

#endif

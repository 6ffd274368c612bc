/* Folders of plain files that appear and disappear all at once. */
#ifndef TW_CHECKPOINT_FOLDER_H
#define TW_CHECKPOINT_FOLDER_H

#include "core/base/arena.h"

/* Ends the name of a folder that is being written or removed. */
#define TW_PARTIAL_SUFFIX ".partial"

/* Makes an empty folder that is to become path, in place of any that a killed writer left. Fails if
 * path exists. The folder's path lies in arena. */
TW_MUST_USE tw_status tw_folder_begin(const char *path, tw_arena *arena, const char **out_partial);
/* Renames it to path, so that this outlasts a power cut. Its files must have been synced. */
TW_MUST_USE tw_status tw_folder_publish(const char *partial, const char *path);
/* Removes a partial folder with its files, as far as it can. Follows no link. */
void tw_folder_discard(const char *partial);

/* Removes a published folder. */
TW_MUST_USE tw_status tw_folder_remove(const char *path, tw_arena *arena);

#endif

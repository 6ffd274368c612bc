/* Where a CSV file's table starts, and what its columns are called. Errors do not name the file. */
#ifndef TW_DATA_CSV_LAYOUT_H
#define TW_DATA_CSV_LAYOUT_H

#include "core/base/file.h"
#include "core/base/map.h"
#include "core/base/text.h"

#define TW_NO_COLUMN SIZE_MAX

typedef struct tw_csv_layout {
    tw_arena *arena;
    char delimiter;
    bool has_title, has_header;
    int64_t first_line; /* of the header, or else of the first example */
    tw_text_list names; /* of all columns; without a header, their numbers from 1 */
    tw_map by_name, by_folded_name;
} tw_csv_layout;

/* expected lists names that a header may hold. The layout lies in arena. */
TW_MUST_USE tw_status tw_csv_layout_detect(const tw_mapping *file, const tw_text_list *expected,
                                           tw_arena *arena, tw_csv_layout *out_layout);

/* The column of this name, or else of this name in another letter case, or else of this number.
 * Gives TW_NO_COLUMN if there is none, and fails if there are several. */
TW_MUST_USE tw_status tw_csv_layout_find(const tw_csv_layout *layout, const char *name,
                                         size_t *out_column);

/* The error for a name that was not found. option is the one that chooses such columns. */
TW_MUST_USE tw_status tw_csv_layout_unknown(const tw_csv_layout *layout, const char *name,
                                            const char *option);

#endif

/* Numbering labels that are text. */
#ifndef TW_DATA_CSV_CLASSES_H
#define TW_DATA_CSV_CLASSES_H

#include "core/base/map.h"
#include "core/base/text.h"

/* Start one as {.arena = arena}, add the names, and number them. */
typedef struct tw_csv_classes {
    tw_arena *arena;
    tw_text_list names;
    tw_map by_name; /* once they are numbered, to the name's place in that list */
} tw_csv_classes;

/* Copies a name unless it is there already. */
TW_MUST_USE tw_status tw_csv_classes_add(tw_csv_classes *classes, const char *name);
/* Puts the names in the order of their code points. */
void tw_csv_classes_sort(tw_csv_classes *classes);
/* Numbers the names in their present order, from 0. */
TW_MUST_USE tw_status tw_csv_classes_number(tw_csv_classes *classes);

/* Falls back on another letter case. The error for an unknown name suggests the nearest. */
TW_MUST_USE tw_status tw_csv_classes_find(tw_csv_classes *classes, const char *name,
                                          double *out_number);

/* Logs the numbering, and warns of names that may be two spellings of one class. */
TW_MUST_USE tw_status tw_csv_classes_report(const tw_csv_classes *classes, const char *path);

#endif

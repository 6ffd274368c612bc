/* A value for every option, and parsing text into one. */
#ifndef TW_OPTIONS_OPTION_VALUES_H
#define TW_OPTIONS_OPTION_VALUES_H

#include "core/options/option_table.h"

typedef struct tw_option_values {
    tw_arena *arena; /* borrowed; holds all text */
    tw_settings settings;
    const char **given; /* by row of the table: the text last assigned, or NULL */
} tw_option_values;

/* Gives every option its default. */
TW_MUST_USE tw_status tw_option_values_init(tw_option_values *values, tw_arena *arena);

/* A copy in the same arena to try changes on. The original stays as it is, whatever is assigned to
 * the copy, but only one of the two may be changed from then on. */
TW_MUST_USE tw_status tw_option_values_draft(const tw_option_values *values,
                                             tw_option_values *out_draft);

/* Copies and parses text, adding to a list and replacing any other value. NULL restores the
 * default. A failure changes nothing. */
TW_MUST_USE tw_status tw_option_values_assign(tw_option_values *values, const tw_option *option,
                                              const char *text);

/* The index-th text that was assigned and still counts, or NULL. Only a list has more than one. */
const char *tw_option_values_given(const tw_option_values *values, const tw_option *option,
                                   size_t index);

#endif

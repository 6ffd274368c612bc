/* Configuration files: one JSON object that maps the names of options to their values. */
#ifndef TW_OPTIONS_OPTION_FILE_H
#define TW_OPTIONS_OPTION_FILE_H

#include "core/options/option_values.h"

/* Replaces the value of each option in the file, lists included. Errors name the file and the
 * line. After a failure some of the options may have been assigned. */
TW_MUST_USE tw_status tw_option_file_read(const char *path, tw_option_values *values);

#endif

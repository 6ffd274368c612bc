/* Reading the texts of the option parameter-group. */
#ifndef TW_OPTIONS_GROUPS_H
#define TW_OPTIONS_GROUPS_H

#include "core/options/option_values.h"

/* Fills in the settings' groups and their patterns, which lie in the values' arena. The values must
 * neither change nor move from then on. */
TW_MUST_USE tw_status tw_groups_read(tw_option_values *values);

#endif

/* The one table of options, which drives the setter, the flags, configuration files and the
 * reference page. */
#ifndef TW_OPTIONS_OPTION_TABLE_H
#define TW_OPTIONS_OPTION_TABLE_H

#include "core/options/options.h"

typedef struct tw_option {
    tw_option_info info;
    size_t offset;            /* of its field in tw_settings, whose C type follows from info.type */
    uint32_t optimizers;      /* a bit for each tw_optimizer_kind that it bears on; 0 for all */
    uint32_t schedules;       /* likewise for each tw_schedule_kind */
    const char *lamb_default; /* where it differs from info's */
    bool per_group;           /* whether a parameter group may have its own value */
    bool has_pairs;           /* whether its values are of the form KEY=VALUE,... */
    tw_status (*check)(const char *text); /* a further test of a value, or NULL */
} tw_option;

/* Has tw_option_count() rows. */
extern const tw_option tw_option_table[];

/* Names may use _ for -. NULL if there is no such option. */
const tw_option *tw_option_named(const char *name);
/* The same, with an error that suggests the nearest name. */
TW_MUST_USE tw_status tw_option_lookup(const char *name, const tw_option **out_option);

#endif

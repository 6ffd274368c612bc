/* The rules that hold between options. */
#ifndef TW_OPTIONS_OPTION_RULES_H
#define TW_OPTIONS_OPTION_RULES_H

#include "core/options/option_values.h"

/* Fails if options of the optimizer contradict each other, as momentum does with Adam. */
TW_MUST_USE tw_status tw_check_optimizer_options(const tw_option_values *values);
/* The same for those of the schedule. */
TW_MUST_USE tw_status tw_check_schedule_options(const tw_option_values *values);

#endif

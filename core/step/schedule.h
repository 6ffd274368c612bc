/* Learning-rate schedules. docs/optimizers.md has the formulas. */
#ifndef TW_STEP_SCHEDULE_H
#define TW_STEP_SCHEDULE_H

#include "core/options/options.h"

/* What every rate is multiplied by once so many updates have been made. Fails if the schedule needs
 * total_updates and that is TW_NO_INTEGER. */
TW_MUST_USE tw_status tw_schedule_factor(const tw_settings *settings, int64_t updates,
                                         int64_t total_updates, double *out_factor);

#endif

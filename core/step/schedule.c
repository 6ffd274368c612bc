#include "core/step/schedule.h"

#include <math.h>

static double poly_factor(const tw_settings *settings, double progress)
{
    double end = settings->lr_end / settings->learning_rate;
    return progress > 1 ? end : end + (1 - end) * pow(1 - progress, settings->lr_power);
}

/* Both counts are of the updates after the warm-up. */
static double factor_after_warmup(const tw_settings *settings, double done, double total)
{
    switch (settings->lr_schedule) {
    case TW_SCHEDULE_LINEAR:
        return fmax(0, (total - done) / fmax(1, total));
    case TW_SCHEDULE_COSINE:
        return (1 + cos(2 * M_PI * settings->lr_cycles * done / fmax(1, total))) / 2;
    case TW_SCHEDULE_POLY:
        return poly_factor(settings, done / total);
    default:
        return 1;
    }
}

tw_status tw_schedule_factor(const tw_settings *settings, int64_t updates, int64_t total_updates,
                             double *out_factor)
{
    *out_factor = 1;
    if (settings->lr_schedule == TW_SCHEDULE_CONSTANT && settings->warmup_ratio == 0)
        return NULL;
    if (total_updates == TW_NO_INTEGER)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "option '%s' needs the total number of updates; set the option steps to it",
                       settings->warmup_ratio > 0 ? "warmup-ratio" : "lr-schedule");

    double done = (double)updates, total = (double)total_updates;
    double warmup = settings->warmup_ratio * total;
    *out_factor = done < warmup ? done / fmax(1, warmup)
                                : factor_after_warmup(settings, done - warmup, total - warmup);
    return NULL;
}

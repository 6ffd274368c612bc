/* The factor that keeps small gradients from vanishing in f16. */
#ifndef TW_STEP_LOSS_SCALE_H
#define TW_STEP_LOSS_SCALE_H

#include "core/options/options.h"

typedef struct tw_loss_scale {
    double value;
    int64_t finite_updates; /* in a row, since it last changed */
} tw_loss_scale;

bool tw_loss_scale_is_used(const tw_settings *settings);
tw_loss_scale tw_loss_scale_initial(const tw_settings *settings);

/* After each attempt at an update. Returns whether a dynamic scale answered an overflow by
 * shrinking, so that the next attempt may well succeed. */
bool tw_loss_scale_adjust(tw_loss_scale *scale, const tw_settings *settings, bool was_finite);

#endif

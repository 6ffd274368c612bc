#include "core/step/loss_scale.h"

#include <math.h>

static const double SMALLEST_SCALE = 1;
static const double LARGEST_SCALE = 0x1p24;

static bool is_dynamic(const tw_settings *settings)
{
    return settings->precision == TW_PRECISION_F16 && settings->loss_scale == 0;
}

bool tw_loss_scale_is_used(const tw_settings *settings)
{
    return is_dynamic(settings) || settings->loss_scale != 0;
}

tw_loss_scale tw_loss_scale_initial(const tw_settings *settings)
{
    if (is_dynamic(settings))
        return (tw_loss_scale){.value = settings->initial_loss_scale};
    return (tw_loss_scale){.value = settings->loss_scale != 0 ? settings->loss_scale : 1};
}

bool tw_loss_scale_adjust(tw_loss_scale *scale, const tw_settings *settings, bool was_finite)
{
    if (!is_dynamic(settings))
        return false;
    double before = scale->value;
    if (!was_finite)
        *scale = (tw_loss_scale){.value = fmax(before / 2, SMALLEST_SCALE)};
    else if (++scale->finite_updates >= settings->loss_scale_window)
        *scale = (tw_loss_scale){.value = fmin(before * 2, LARGEST_SCALE)};
    return scale->value < before;
}

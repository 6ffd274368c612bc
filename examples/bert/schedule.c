#include "schedule.h"

#include <math.h>

static double factor(enum warmup_mode mode, double warmup_ratio, double progress)
{
    if (mode != WARMUP_NONE && progress < warmup_ratio)
        return progress / warmup_ratio;
    switch (mode) {
    case WARMUP_LINEAR:
        return progress < 1 ? (1 - progress) / (1 - warmup_ratio) : 0;
    case WARMUP_COSINE:
        return (1 + cos(M_PI * progress)) / 2;
    case WARMUP_POLY:
        return sqrt(1 - progress);
    default:
        return 1;
    }
}

double scheduled_rate(const bert_flags *flags, int64_t micro_batch)
{
    double progress = (double)micro_batch / (double)flags->num_train_steps;
    return flags->learning_rate * factor(flags->warmup_mode, flags->warmup_ratio, progress);
}

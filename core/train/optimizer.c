#include "core/train/optimizer.h"

tw_status tw_optimizer_create(const tw_settings *settings, const tw_weights *weights,
                              tw_arena *arena, tw_optimizer *out_optimizer)
{
    (void)weights;
    (void)arena;
    *out_optimizer = (tw_optimizer){.settings = settings, .group_count = 1};
    return NULL;
}

tw_status tw_optimizer_rates(const tw_optimizer *optimizer, double base, int64_t updates,
                             int64_t total_updates, double *out_rates)
{
    (void)optimizer;
    (void)updates;
    (void)total_updates;
    out_rates[0] = base;
    return NULL;
}

size_t tw_optimizer_state_count(const tw_optimizer *optimizer, size_t weight)
{
    (void)weight;
    if (optimizer->settings->optimizer != TW_SGD)
        return 2;
    return optimizer->settings->momentum != 0 ? 1 : 0;
}

void tw_optimizer_update(const tw_optimizer *optimizer, size_t weight, tw_update_scalars scalars,
                         tw_update *update)
{
    (void)weight;
    const tw_settings *settings = optimizer->settings;
    scalars.learning_rate = tw_squeeze(tw_narrow(scalars.learning_rate, 0, 0, 1), 0);
    if (settings->optimizer == TW_SGD) {
        tw_sgd_attributes sgd = {settings->momentum, settings->weight_decay, settings->nesterov};
        tw_sgd(&scalars, &sgd, update, 1);
        return;
    }
    tw_adam_attributes adam = {
        .beta1 = settings->beta1,
        .beta2 = settings->beta2,
        .epsilon = settings->epsilon,
        .weight_decay = settings->weight_decay,
        .decay = settings->optimizer == TW_ADAMW ? TW_ADAM_DECAY_WEIGHTS : TW_ADAM_DECAY_GRADIENT,
    };
    tw_adam(&scalars, &adam, update, 1);
}

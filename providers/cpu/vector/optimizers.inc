/* The optimizers, each in one pass. Working on copies of the arguments tells the compiler that the
 * stores leave them alone. */

static inline float decayed_gradient(const tw_cpu_step *step, float gradient, float weight)
{
    return gradient * step->gradient_scale + step->gradient_decay * weight;
}

SPECIALIZED void descend(tw_cpu_step step, tw_cpu_update update, bool has_velocity, bool nesterov)
{
#pragma omp simd
    for (int64_t i = 0; i < update.count; i++) {
        float weight = update.old[0][i];
        float direction = decayed_gradient(&step, update.gradient[i], weight);
        if (has_velocity) {
            float velocity = step.momentum * update.old[1][i] + direction;
            update.updated[1][i] = velocity;
            direction = nesterov ? direction + step.momentum * velocity : velocity;
        }
        update.updated[0][i] = weight - step.rate * direction;
    }
}

static void sgd(const tw_cpu_step *step, const tw_cpu_update *update)
{
    descend(*step, *update, false, false);
}

static void sgd_with_momentum(const tw_cpu_step *step, const tw_cpu_update *update)
{
    if (step->nesterov)
        descend(*step, *update, true, true);
    else
        descend(*step, *update, true, false);
}

static void adam(const tw_cpu_step *shared_step, const tw_cpu_update *shared_update)
{
    tw_cpu_step step = *shared_step;
    tw_cpu_update update = *shared_update;
#pragma omp simd
    for (int64_t i = 0; i < update.count; i++) {
        float weight = update.old[0][i];
        float gradient = decayed_gradient(&step, update.gradient[i], weight);
        float first = step.beta1 * update.old[1][i] + step.one_minus_beta1 * gradient;
        float second = step.beta2 * update.old[2][i] + step.one_minus_beta2 * gradient * gradient;
        float spread = sqrtf(second) * step.root_correction + step.epsilon;

        update.updated[0][i] = weight * step.weight_factor - step.rate * first / spread;
        update.updated[1][i] = first;
        update.updated[2][i] = second;
    }
}

/* The optimizers: LAMB in two passes, and the others in one. Working on copies of the arguments
 * tells the compiler that the stores leave them alone. */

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

static inline float quotient_of(const tw_cpu_step *step, float first, float second)
{
    return first / (sqrtf(second) * step->root_correction + step->epsilon);
}

/* Stores the new moments of element i, and returns their quotient. */
SPECIALIZED float advance_moments(const tw_cpu_step *step, const tw_cpu_update *update, int64_t i,
                                  float gradient)
{
    float first = step->beta1 * update->old[1][i] + step->one_minus_beta1 * gradient;
    float second = step->beta2 * update->old[2][i] + step->one_minus_beta2 * gradient * gradient;
    update->updated[1][i] = first;
    update->updated[2][i] = second;
    return quotient_of(step, first, second);
}

static void adam(const tw_cpu_step *shared_step, const tw_cpu_update *shared_update)
{
    tw_cpu_step step = *shared_step;
    tw_cpu_update update = *shared_update;
#pragma omp simd
    for (int64_t i = 0; i < update.count; i++) {
        float weight = update.old[0][i];
        float gradient = decayed_gradient(&step, update.gradient[i], weight);
        float quotient = advance_moments(&step, &update, i, gradient);
        update.updated[0][i] = weight * step.weight_factor - step.rate * quotient;
    }
}

static inline float lamb_direction(const tw_cpu_step *step, float quotient, float weight)
{
    return quotient * step->first_correction + step->direction_decay * weight;
}

static tw_cpu_squares lamb_moments(const tw_cpu_step *shared_step,
                                   const tw_cpu_update *shared_update)
{
    tw_cpu_step step = *shared_step;
    tw_cpu_update update = *shared_update;
    tw_cpu_squares squares = {0};
    for (int64_t done = 0; done < update.count; done += TW_CPU_TILE) {
        float directions[TW_CPU_TILE];
        int64_t size = tw_cpu_min(update.count - done, TW_CPU_TILE);
#pragma omp simd
        for (int64_t i = done; i < done + size; i++) {
            float gradient = update.gradient[i] * step.gradient_scale;
            float quotient = advance_moments(&step, &update, i, gradient);
            directions[i - done] = lamb_direction(&step, quotient, update.old[0][i]);
        }
        squares.weights += sum_of_squares(update.old[0] + done, 0, size);
        squares.direction += sum_of_squares(directions, 0, size);
    }
    return squares;
}

static void lamb_weights(const tw_cpu_step *shared_step, const tw_cpu_update *shared_update)
{
    tw_cpu_step step = *shared_step;
    tw_cpu_update update = *shared_update;
#pragma omp simd
    for (int64_t i = 0; i < update.count; i++) {
        float weight = update.old[0][i];
        float quotient = quotient_of(&step, update.updated[1][i], update.updated[2][i]);
        update.updated[0][i] = weight - step.rate * lamb_direction(&step, quotient, weight);
    }
}

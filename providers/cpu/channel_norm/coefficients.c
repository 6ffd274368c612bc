/* From the sums of a norm's moments to its statistics, coefficients and parameters' gradients. */
#include <math.h>

#include "channel_norm/plan.h"
#include "composites/partial_sums.h"

static tw_cpu_range slots_of(const tw_norm_plan *plan, int64_t group)
{
    return (tw_cpu_range){group * plan->group_size, (group + 1) * plan->group_size};
}

static void find_statistics(const tw_cpu_share *share, const tw_norm_workspace *space,
                            int64_t group)
{
    const tw_norm_plan *plan = share->plan;
    const float *scales = share->operands[SCALE], *biases = share->operands[BIAS];
    tw_cpu_range slots = slots_of(plan, group);
    double slot_count = (double)(plan->rows * plan->plane);
    double count = slot_count * (double)plan->group_size;

    double mean = 0, variance = 0;
    for (int64_t slot = slots.begin; slot < slots.end; slot++)
        mean += space->centers[slot] * slot_count + space->sums[slot];
    mean /= count;
    for (int64_t slot = slots.begin; slot < slots.end; slot++) {
        double shift = space->centers[slot] - mean;
        variance += space->products[slot] + shift * (2 * space->sums[slot] + shift * slot_count);
    }
    variance = variance < 0 ? 0 : variance / count;
    ((float *)tw_norm_output_at(share, NEW_MEAN))[group] = (float)mean;
    ((float *)tw_norm_output_at(share, NEW_VARIANCE))[group] = (float)variance;

    double factor = 1 / sqrt(variance + plan->attributes.epsilon);
    for (int64_t slot = slots.begin; slot < slots.end; slot++) {
        space->centers[slot] = (float)mean;
        space->slopes[slot] = (float)(scales[slot % plan->channels] * factor);
        space->offsets[slot] = biases[slot % plan->channels];
    }
}

/* With n the normalized x and g = dy * scale: dx = (g - mean(g) - n * mean(g * n)) / deviation.
 * Leaves each slot's sum of dy * n in products. */
static void find_slopes(const tw_cpu_share *share, const tw_norm_workspace *space, int64_t group)
{
    const tw_norm_plan *plan = share->plan;
    const float *scales = share->operands[SCALE];
    const float *means = share->operands[MEAN], *variances = share->operands[VARIANCE];
    tw_cpu_range slots = slots_of(plan, group);
    double count = (double)(plan->rows * plan->plane * plan->group_size);
    double factor = count > 0 ? 1 / sqrt(variances[group] + plan->attributes.epsilon) : 0;

    double sum = 0, product = 0;
    for (int64_t slot = slots.begin; slot < slots.end; slot++) {
        space->products[slot] *= factor;
        sum += scales[slot % plan->channels] * space->sums[slot];
        product += scales[slot % plan->channels] * space->products[slot];
    }
    for (int64_t slot = slots.begin; slot < slots.end; slot++) {
        space->centers[slot] = means[group];
        space->gains[slot] = (float)(scales[slot % plan->channels] * factor);
        space->slopes[slot] = (float)(-factor * factor * product / count);
        space->offsets[slot] = (float)(-factor * sum / count);
    }
}

void tw_norm_find_coefficients(const tw_cpu_share *share)
{
    const tw_norm_plan *plan = share->plan;
    tw_norm_workspace space = tw_norm_workspace_of(share);
    tw_cpu_range slots = tw_cpu_share_range(share, plan->group_size, plan->slots);
    tw_cpu_add_rows(space.sums, plan->parts, plan->slots, slots);
    tw_cpu_add_rows(space.products, plan->parts, plan->slots, slots);
    for (int64_t group = share->begin; group < share->end; group++) {
        if (plan->is_gradient)
            find_slopes(share, &space, group);
        else
            find_statistics(share, &space, group);
    }
}

void tw_norm_sum_over_samples(const tw_cpu_share *share)
{
    const tw_norm_plan *plan = share->plan;
    tw_norm_workspace space = tw_norm_workspace_of(share);
    tw_cpu_range channels = {share->begin, share->end};
    if (plan->attributes.wanted & TW_NORM_DSCALE)
        tw_cpu_sum_rows(tw_norm_output_at(share, DSCALE), space.products, plan->samples,
                        plan->channels, channels);
    if (plan->attributes.wanted & TW_NORM_DBIAS)
        tw_cpu_sum_rows(tw_norm_output_at(share, DBIAS), space.sums, plan->samples, plan->channels,
                        channels);
}

/* The two passes of batch norm, group norm and their gradients. */

static void plane_moments(const tw_cpu_strip *strip, double *sums, double *products)
{
    float center = strip->centers[0];
    for (int64_t done = 0; done < strip->count; done += TW_CPU_TILE) {
        float deviations[TW_CPU_TILE];
        int64_t size = tw_cpu_min(strip->count - done, TW_CPU_TILE);
        const float *x = strip->x + done;
#pragma omp simd
        for (int64_t i = 0; i < size; i++)
            deviations[i] = x[i] - center;

        const float *weights = strip->dy ? strip->dy + done : deviations;
        *sums += sum(weights, size);
        *products += dot(weights, deviations, size);
    }
}

SPECIALIZED void interleaved_moments(tw_cpu_strip strip, bool has_dy, double *sums,
                                     double *products)
{
#pragma omp simd
    for (int64_t i = 0; i < strip.count; i++) {
        float deviation = strip.x[i] - strip.centers[i];
        float weight = has_dy ? strip.dy[i] : deviation;
        sums[i] += weight;
        products[i] += weight * deviation;
    }
}

static void moments(const tw_cpu_strip *strip, double *sums, double *products)
{
    if (!strip->interleaved)
        plane_moments(strip, sums, products);
    else if (strip->dy)
        interleaved_moments(*strip, true, sums, products);
    else
        interleaved_moments(*strip, false, sums, products);
}

SPECIALIZED void normalize_strip(tw_cpu_strip strip, bool interleaved, bool has_dy,
                                 const float *slopes, const float *offsets, const float *gains,
                                 float *y)
{
#pragma omp simd
    for (int64_t i = 0; i < strip.count; i++) {
        int64_t channel = interleaved ? i : 0;
        float result = (strip.x[i] - strip.centers[channel]) * slopes[channel] + offsets[channel];
        y[i] = has_dy ? result + strip.dy[i] * gains[channel] : result;
    }
}

static void normalize(const tw_cpu_strip *strip, const float *slopes, const float *offsets,
                      const float *gains, float *y)
{
    if (strip->interleaved && strip->dy)
        normalize_strip(*strip, true, true, slopes, offsets, gains, y);
    else if (strip->interleaved)
        normalize_strip(*strip, true, false, slopes, offsets, gains, y);
    else if (strip->dy)
        normalize_strip(*strip, false, true, slopes, offsets, gains, y);
    else
        normalize_strip(*strip, false, false, slopes, offsets, gains, y);
}

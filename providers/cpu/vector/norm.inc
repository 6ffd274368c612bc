/* The two passes of batch norm, group norm and their gradients. */

/* The strip with a dy that has passed back through the ReLU, if there is one. */
SPECIALIZED tw_cpu_strip behind_relu(tw_cpu_strip strip, float *buffer)
{
    if (!strip.y)
        return strip;
    float *passed = strip.daddend ? strip.daddend : buffer;
#pragma omp simd
    for (int64_t i = 0; i < strip.count; i++) {
        float dy = strip.dy[i];
        passed[i] = strip.y[i] <= 0 ? 0 : dy;
    }
    strip.dy = passed;
    return strip;
}

SPECIALIZED void plane_moments(tw_cpu_strip strip, double *sums, double *products)
{
    float deviations[TW_CPU_TILE];
    float center = strip.centers[0];
#pragma omp simd
    for (int64_t i = 0; i < strip.count; i++)
        deviations[i] = strip.x[i] - center;

    const float *weights = strip.dy ? strip.dy : deviations;
    *sums += sum(weights, strip.count);
    *products += dot(weights, deviations, strip.count);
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

static void moments(const tw_cpu_strip *given, double *sums, double *products)
{
    _Alignas(lanes) float buffer[TW_CPU_TILE];
    tw_cpu_strip strip = behind_relu(*given, buffer);
    if (!strip.interleaved)
        plane_moments(strip, sums, products);
    else if (strip.dy)
        interleaved_moments(strip, true, sums, products);
    else
        interleaved_moments(strip, false, sums, products);
}

/* What follows (x - center) * slope + offset. */
typedef enum norm_ending {
    NOTHING_MORE,
    PLUS_GAINED_DY,
    RECTIFIED,
    PLUS_ADDEND_RECTIFIED,
} norm_ending;

typedef struct norm_coefficients {
    const float *slopes, *offsets, *gains;
} norm_coefficients;

SPECIALIZED void normalize_strip(tw_cpu_strip strip, bool interleaved, norm_ending ending,
                                 norm_coefficients by, float *y)
{
#pragma omp simd
    for (int64_t i = 0; i < strip.count; i++) {
        int64_t channel = interleaved ? i : 0;
        float result =
            (strip.x[i] - strip.centers[channel]) * by.slopes[channel] + by.offsets[channel];
        if (ending == PLUS_GAINED_DY)
            result += strip.dy[i] * by.gains[channel];
        if (ending == PLUS_ADDEND_RECTIFIED)
            result += strip.addend[i];
        y[i] = ending >= RECTIFIED && result < 0 ? 0 : result;
    }
}

SPECIALIZED void normalize_and_end(tw_cpu_strip strip, bool interleaved, norm_coefficients by,
                                   float *y)
{
    if (strip.dy)
        normalize_strip(strip, interleaved, PLUS_GAINED_DY, by, y);
    else if (strip.addend)
        normalize_strip(strip, interleaved, PLUS_ADDEND_RECTIFIED, by, y);
    else if (strip.rectifies)
        normalize_strip(strip, interleaved, RECTIFIED, by, y);
    else
        normalize_strip(strip, interleaved, NOTHING_MORE, by, y);
}

static void normalize(const tw_cpu_strip *given, const float *slopes, const float *offsets,
                      const float *gains, float *y)
{
    _Alignas(lanes) float buffer[TW_CPU_TILE];
    tw_cpu_strip strip = behind_relu(*given, buffer);
    norm_coefficients by = {slopes, offsets, gains};
    if (strip.interleaved)
        normalize_and_end(strip, true, by, y);
    else
        normalize_and_end(strip, false, by, y);
}

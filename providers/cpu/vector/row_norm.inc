/* The loops of layer and RMS norm. Working on a copy of the row tells the compiler that the stores
 * leave it alone. */

static inline float normalized_at(const tw_cpu_norm_row *row, int64_t i)
{
    return (row->x[i] - row->mean) * row->factor;
}

static void normalize_row(const tw_cpu_norm_row *shared_row, const float *biases, float *y)
{
    tw_cpu_norm_row row = *shared_row;
    if (biases) {
#pragma omp simd
        for (int64_t i = 0; i < row.count; i++)
            y[i] = normalized_at(&row, i) * row.scales[i] + biases[i];
    } else {
#pragma omp simd
        for (int64_t i = 0; i < row.count; i++)
            y[i] = normalized_at(&row, i) * row.scales[i];
    }
}

static void accumulate_row_products(const tw_cpu_norm_row *shared_row, const float *dy,
                                    double *sums)
{
    tw_cpu_norm_row row = *shared_row;
#pragma omp simd
    for (int64_t i = 0; i < row.count; i++)
        sums[i] += dy[i] * normalized_at(&row, i);
}

/* With n the normalized x and g = dy * scale: dx = (g - mean(g) - n * mean(g * n)) * factor. */
static void row_gradient(const tw_cpu_norm_row *shared_row, bool is_centered, const float *dy,
                         float *dx)
{
    tw_cpu_norm_row row = *shared_row;
    double total = 0, product = 0;
    for (int64_t done = 0; done < row.count; done += TW_CPU_TILE) {
        float scaled[TW_CPU_TILE], normalized[TW_CPU_TILE];
        int64_t size = tw_cpu_min(row.count - done, TW_CPU_TILE);
#pragma omp simd
        for (int64_t i = 0; i < size; i++) {
            scaled[i] = dy[done + i] * row.scales[done + i];
            normalized[i] = normalized_at(&row, done + i);
        }
        if (is_centered)
            total += sum(scaled, size);
        product += dot(scaled, normalized, size);
    }

    float offset = (float)(total / (double)row.count);
    float slope = (float)(product / (double)row.count);
#pragma omp simd
    for (int64_t i = 0; i < row.count; i++)
        dx[i] = (dy[i] * row.scales[i] - offset - normalized_at(&row, i) * slope) * row.factor;
}

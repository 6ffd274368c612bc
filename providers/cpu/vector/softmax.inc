/* Rows of softmax and cross-entropy. */

/* Passes over a NaN, which reaches the result through the sum that follows. */
static float largest(const float *x, int64_t count)
{
    lanes lowest = all_lanes(-INFINITY);
    lanes chains[CHAINS] = {lowest, lowest, lowest, lowest};
    int64_t i = 0;
    for (; i + CHAINED_LANES <= count; i += CHAINED_LANES) {
#pragma GCC unroll 4
        for (int chain = 0; chain < CHAINS; chain++)
            chains[chain] = max_lanes(load_lanes(x + i + chain * LANES, LANES), chains[chain]);
    }
    lanes result = max_lanes(max_lanes(chains[0], chains[1]), max_lanes(chains[2], chains[3]));
    for (; i < count; i += LANES)
        result = max_lanes(load_lanes_or(x + i, count - i, -INFINITY), result);
    return largest_of_lanes(result);
}

typedef struct exponentials {
    const float *x;
    float shift, scale;
} exponentials;

SPECIALIZED lanes exponentials_at(const void *arguments, int64_t i, int64_t left)
{
    const exponentials *of = arguments;
    return exp_lanes(load_lanes(of->x + i, left) - of->shift) * of->scale;
}

static void scaled_exp(float *y, const float *x, float shift, float scale, int64_t count)
{
    map_lanes(y, exponentials_at, &(exponentials){x, shift, scale}, count);
}

static float log_sum(const float *x, int64_t count, float *out_largest)
{
    *out_largest = largest(x, count);
    double total = 0;
    for (int64_t done = 0; done < count; done += TW_CPU_TILE) {
        float terms[TW_CPU_TILE];
        int64_t size = tw_cpu_min(count - done, TW_CPU_TILE);
        scaled_exp(terms, x + done, *out_largest, 1, size);
        total += sum(terms, size);
    }
    return (float)log(total);
}

static void softmax(float *y, const float *x, int64_t count)
{
    scaled_exp(y, x, largest(x, count), 1, count);
    float scale = (float)(1 / sum(y, count));
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        y[i] *= scale;
}

static void log_softmax(float *y, const float *x, int64_t count)
{
    float shift;
    float logarithm = log_sum(x, count, &shift);
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        y[i] = x[i] - shift - logarithm;
}

static void softmax_gradient(float *dx, const float *y, const float *dy, int64_t count)
{
    float expected = (float)dot(y, dy, count);
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        dx[i] = y[i] * (dy[i] - expected);
}

static void log_softmax_gradient(float *dx, const float *y, const float *dy, int64_t count)
{
    float total = (float)sum(dy, count);
    for (int64_t i = 0; i < count; i += LANES) {
        lanes probabilities = exp_lanes(load_lanes(y + i, count - i));
        store_lanes(dx + i, count - i, load_lanes(dy + i, count - i) - probabilities * total);
    }
}

/* Rows of softmax and cross-entropy. */

/* Passes over a NaN in b, which reaches the result through the sum that follows. */
static inline float larger(float a, float b)
{
    return b > a ? b : a;
}

static float largest(const float *x, int64_t count)
{
    float chains[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
        chains[chain] = -INFINITY;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS) {
#pragma omp simd
        for (int chain = 0; chain < CHAINS; chain++)
            chains[chain] = larger(chains[chain], x[i + chain]);
    }

    float result = -INFINITY;
    for (int chain = 0; chain < CHAINS; chain++)
        result = larger(result, chains[chain]);
    for (; i < count; i++)
        result = larger(result, x[i]);
    return result;
}

static void scaled_exp(float *y, const float *x, float shift, float scale, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        lanes exponentials = SLEEF(exp, u10)(load_lanes(x + i, count - i) - shift);
        store_lanes(y + i, count - i, exponentials * scale);
    }
}

static float log_sum(const float *x, int64_t count, float *out_largest)
{
    *out_largest = largest(x, count);
    double total = 0;
    for (int64_t done = 0; done < count; done += TW_CPU_TILE) {
        float exponentials[TW_CPU_TILE];
        int64_t size = tw_cpu_min(count - done, TW_CPU_TILE);
        scaled_exp(exponentials, x + done, *out_largest, 1, size);
        total += sum(exponentials, size);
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
        lanes probabilities = SLEEF(exp, u10)(load_lanes(y + i, count - i));
        store_lanes(dx + i, count - i, load_lanes(dy + i, count - i) - probabilities * total);
    }
}

/* Sums, carried in f64. C fixes their order, so they have the same bits on every processor. */

/* Running sums that do not wait for each other: enough to fill the widest vectors twice. */
#define CHAINS 16

static inline double sum_of_chains(double *chains)
{
#pragma GCC unroll 4
    for (int half = CHAINS / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; i++)
            chains[i] += chains[i + half];
    }
    return chains[0];
}

SPECIALIZED float term(const float *x, const float *y, float center, int64_t i)
{
    return y ? (x[i] - center) * (y[i] - center) : x[i] - center;
}

/* The sum of x, times y unless that is NULL. Both are taken about center. */
SPECIALIZED double weighted_sum(const float *x, const float *y, float center, int64_t count)
{
    double chains[CHAINS] = {0};
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS) {
#pragma omp simd
        for (int chain = 0; chain < CHAINS; chain++)
            chains[chain] += term(x, y, center, i + chain);
    }
    double total = sum_of_chains(chains);
    for (; i < count; i++)
        total += term(x, y, center, i);
    return total;
}

static double sum(const float *x, int64_t count)
{
    return weighted_sum(x, NULL, 0, count);
}

__attribute__((nonnull)) static double dot(const float *x, const float *y, int64_t count)
{
    return weighted_sum(x, y, 0, count);
}

__attribute__((nonnull)) static double sum_of_squares(const float *x, float center, int64_t count)
{
    return weighted_sum(x, x, center, count);
}

static void accumulate(double *sums, const float *x, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] += x[i];
}

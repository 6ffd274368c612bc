/* Sums. Each tile is summed in f32, where a lane takes so few terms that it loses little, and the
 * tiles' sums are carried in f64. The order depends on the count and the instruction set alone. */

typedef enum summand {
    ELEMENTS, /* x */
    PRODUCTS, /* x * y */
    SQUARES,  /* (x - center)^2 */
} summand;

typedef struct series {
    summand summand;
    const float *x, *y;
    float center;
} series;

SPECIALIZED lanes add_terms(lanes sums, series terms, int64_t i, int64_t left)
{
    if (terms.summand == ELEMENTS)
        return sums + load_lanes(terms.x + i, left);
    if (terms.summand == PRODUCTS)
        return fma_lanes(load_lanes(terms.x + i, left), load_lanes(terms.y + i, left), sums);
    lanes deviations = load_lanes_or(terms.x + i, left, terms.center) - terms.center;
    return fma_lanes(deviations, deviations, sums);
}

SPECIALIZED float sum_of_tile(series terms, int64_t begin, int64_t end)
{
    lanes chains[CHAINS] = {0};
    int64_t i = begin;
    for (; i + CHAINED_LANES <= end; i += CHAINED_LANES) {
#pragma GCC unroll 4
        for (int chain = 0; chain < CHAINS; chain++)
            chains[chain] = add_terms(chains[chain], terms, i + chain * LANES, LANES);
    }
    lanes sums = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    for (; i < end; i += LANES)
        sums = add_terms(sums, terms, i, end - i);
    return sum_of_lanes(sums);
}

SPECIALIZED double sum_of_series(series terms, int64_t count)
{
    double total = 0;
    for (int64_t done = 0; done < count; done += TW_CPU_TILE)
        total += sum_of_tile(terms, done, tw_cpu_min(done + TW_CPU_TILE, count));
    return total;
}

static double sum(const float *x, int64_t count)
{
    return sum_of_series((series){ELEMENTS, .x = x}, count);
}

static double dot(const float *x, const float *y, int64_t count)
{
    return sum_of_series((series){PRODUCTS, .x = x, .y = y}, count);
}

static double sum_of_squares(const float *x, float center, int64_t count)
{
    return sum_of_series((series){SQUARES, .x = x, .center = center}, count);
}

static void accumulate(double *sums, const float *x, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] += x[i];
}

static void accumulate_stack(double *sums, const float *const *rows, int64_t count)
{
    const float *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] += (a[i] + b[i]) + (c[i] + d[i]);
}

/* GELU is x times a distribution function: the normal one, or a logistic curve that is close to it.
 * Both are found from their tail beyond |x|, so that nothing cancels where x is far below 0. */

typedef struct distribution {
    lanes cumulative, density;
} distribution;

SPECIALIZED distribution normal_distribution(lanes x)
{
    lanes bell = exp_lanes(x * x * -0.5F);
    lanes tail = bell * scaled_normal_tail_lanes(abs_lanes(x));
    return (distribution){select_lanes(x < 0, tail, 1 - tail),
                          bell * (float)(M_2_SQRTPI * M_SQRT1_2 / 2)};
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2 u. */
SPECIALIZED distribution logistic_distribution(lanes x)
{
    const double slope = M_2_SQRTPI * M_SQRT2, cubic = slope * 0.044715;
    lanes square = x * x;
    lanes exponent = fma_lanes(square, all_lanes((float)-cubic), all_lanes((float)-slope));
    lanes odds = exp_lanes(exponent * abs_lanes(x));
    lanes body = 1 / (1 + odds), tail = odds * body;
    /* The tail is 0 long before this bound, and an infinite square would make NaN of that. */
    lanes bounded = min_lanes(all_lanes(1e4F), square);
    lanes steepness = fma_lanes(bounded, all_lanes((float)(3 * cubic)), all_lanes((float)slope));
    return (distribution){select_lanes(x < 0, tail, body), tail * body * steepness};
}

typedef struct gelu_arguments {
    bool uses_tanh, is_gradient;
    const float *x, *dy;
} gelu_arguments;

SPECIALIZED lanes gelu_at(const void *arguments, int64_t i, int64_t left)
{
    const gelu_arguments *of = arguments;
    lanes x = load_lanes(of->x + i, left);
    distribution at_x = of->uses_tanh ? logistic_distribution(x) : normal_distribution(x);
    if (!of->is_gradient)
        return x * at_x.cumulative;
    return fma_lanes(x, at_x.density, at_x.cumulative) * load_lanes(of->dy + i, left);
}

static void erf_gelu(void *out, const void *const *args, int64_t count)
{
    map_lanes(out, gelu_at, &(gelu_arguments){false, false, args[0], NULL}, count);
}

static void tanh_gelu(void *out, const void *const *args, int64_t count)
{
    map_lanes(out, gelu_at, &(gelu_arguments){true, false, args[0], NULL}, count);
}

static void erf_gelu_gradient(void *out, const void *const *args, int64_t count)
{
    map_lanes(out, gelu_at, &(gelu_arguments){false, true, args[0], args[1]}, count);
}

static void tanh_gelu_gradient(void *out, const void *const *args, int64_t count)
{
    map_lanes(out, gelu_at, &(gelu_arguments){true, true, args[0], args[1]}, count);
}

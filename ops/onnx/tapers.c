/* The window functions of signal processing, which are sums of cosines. */
#include <inttypes.h>
#include <math.h>

#include "ops/onnx/registry.h"

enum taper_variant {
    BLACKMAN,
    HAMMING,
    HANN,
};

enum {
    HARMONIC_COUNT = 3
};

/* The weights of cos(0), cos(angle) and cos(2 angle). */
static const double weights[][HARMONIC_COUNT] = {
    [BLACKMAN] = {0.42, -0.5, 0.08},
    [HAMMING] = {25.0 / 46, -21.0 / 46, 0},
    [HANN] = {0.5, -0.5, 0},
};

static tw_value *lower_taper(tw_lowering *lowering)
{
    tw_graph *graph = lowering->graph;
    tw_dtype dtype = tw_attribute_dtype(lowering, "output_datatype", TW_F32);
    int64_t size = tw_resolve_integer(lowering, 0, "size", 0);
    if (size < 0)
        return tw_lowering_fail(lowering, "'size' is %" PRId64 "; expected 0 or more", size);

    /* The formula would divide by zero. A lone point is the peak, as in NumPy. */
    int64_t period = tw_attribute_flag(lowering, "periodic", true) ? size : size - 1;
    if (period < 1)
        return tw_full(graph, dtype, TW_SHAPE(size), 1);

    const double *weight = weights[lowering->op->variant];
    tw_value *angles = tw_scale(tw_cast(tw_iota(graph, size), TW_F64), 2 * M_PI / (double)period);
    tw_value *sum = tw_like(angles, weight[0]);
    for (int harmonic = 1; harmonic < HARMONIC_COUNT; harmonic++) {
        tw_value *wave = tw_unary(TW_EW_COS, tw_scale(angles, harmonic));
        sum = tw_add(sum, tw_scale(wave, weight[harmonic]));
    }
    return tw_cast(sum, dtype);
}

#define TAPER(name, kind)                                                                      \
    {                                                                                          \
        name, 17, {1, 1}, .lower = lower_taper, .variant = (kind), .settings = TW_INPUT_BIT(0) \
    }

const tw_onnx_op tw_onnx_taper_ops[] = {
    TAPER("BlackmanWindow", BLACKMAN),
    TAPER("HammingWindow", HAMMING),
    TAPER("HannWindow", HANN),
    {0},
};

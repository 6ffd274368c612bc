/* Interpolation as a weighted sum of taps. For Resize, the host works out along each axis which
 * elements of the input each element of the output reads, and with what weights. */
#ifndef TW_OPS_ONNX_RESAMPLING_H
#define TW_OPS_ONNX_RESAMPLING_H

#include "ops/ops.h"

typedef enum tw_interpolation {
    TW_NEAREST,
    TW_LINEAR,
    TW_CUBIC,
} tw_interpolation;

/* ONNX's coordinate_transformation_mode. */
typedef enum tw_alignment {
    TW_HALF_PIXEL,
    TW_HALF_PIXEL_SYMMETRIC,
    TW_PYTORCH_HALF_PIXEL,
    TW_TF_HALF_PIXEL,
    TW_ALIGN_CORNERS,
    TW_ASYMMETRIC,
    TW_CROP_AND_RESIZE,
} tw_alignment;

typedef enum tw_rounding {
    TW_ROUND_HALF_DOWN,
    TW_ROUND_HALF_UP,
    TW_ROUND_DOWN,
    TW_ROUND_UP,
    TW_ROUND_UP_IF_SHRINKING, /* and otherwise down */
} tw_rounding;

typedef struct tw_resampler {
    tw_interpolation interpolation;
    tw_alignment alignment;
    tw_rounding rounding;
    double cubic_coefficient;
    bool antialias, exclude_outside;
} tw_resampler;

/* A quotient of whole numbers. With scales in this form, a coordinate that lies on an element, or
 * halfway between two, comes out exactly there. */
typedef struct tw_fraction {
    double numerator, denominator;
} tw_fraction;

/* What the exporter meant by a positive, finite scale: 7/10 for the float just below 0.7. */
tw_fraction tw_fraction_of_scale(float scale);

static inline double tw_fraction_times(tw_fraction fraction, double factor)
{
    return factor * fraction.numerator / fraction.denominator;
}

typedef struct tw_resized_axis {
    int64_t input_size, output_size;
    tw_fraction scale;
    double crop_start, crop_end; /* 0 and 1 are the input's first and last element */
} tw_resized_axis;

/* The arrays last as long as the graph. */
typedef struct tw_taps {
    int64_t count;    /* for each element of the output */
    int64_t *indices; /* [count, output_size]; -1 where the weight is 0 */
    double *weights;  /* [count, output_size] */
    bool *outside;    /* [output_size]: where a crop leaves the input; NULL if it never does */
} tw_taps;

/* Neither size is 0. Returns false if the graph has failed. */
bool tw_find_taps(tw_graph *graph, const tw_resampler *resampler, const tw_resized_axis *axis,
                  tw_taps *out_taps);

/* The sum over the taps of samples [outer, taps, points, inner] times weights, which have that rank
 * and broadcast to them on the first and last axis. */
tw_value *tw_sum_taps(tw_value *samples, tw_value *weights);

#endif

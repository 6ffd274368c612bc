/* Winograd's F(2x2, 3x3), which gives 2x2 results of a 3x3 convolution with 16 multiplications
 * rather than 36. With d a 4x4 patch of the image, g the filter and * elementwise:
 *
 *     y  = A' (B' d B * G g G') A
 *     dg = G' (B' d B * A dy A') G
 *
 * Summed over channels, or over patches, each of the 16 points of * is a product of matrices. */
#ifndef TW_CPU_DNN_WINOGRAD_TRANSFORMS_H
#define TW_CPU_DNN_WINOGRAD_TRANSFORMS_H

#include "isa.h"

/* The sides of the squares, and the elements in two of them. */
enum {
    TW_WINOGRAD_TILE = 2,
    TW_WINOGRAD_FILTER = 3,
    TW_WINOGRAD_PATCH = 4,
    TW_WINOGRAD_TAPS = TW_WINOGRAD_FILTER * TW_WINOGRAD_FILTER,
    TW_WINOGRAD_POINTS = TW_WINOGRAD_PATCH * TW_WINOGRAD_PATCH,
};

/* Transforms count squares at once. For each element of a square, in row-major order, there is an
 * array that holds that element of all of them. */
typedef void tw_winograd_transform(const float *const *sources, float *const *targets,
                                   int64_t count);

typedef struct tw_winograd_transforms {
    tw_winograd_transform *from_patch;  /* B' d B */
    tw_winograd_transform *from_filter; /* G g G' */
    tw_winograd_transform *from_tile;   /* A dy A' */
    tw_winograd_transform *to_tile;     /* A' points A */
    tw_winograd_transform *to_filter;   /* G' points G */
} tw_winograd_transforms;

TW_CPU_DECLARE_TABLES(tw_winograd_transforms, tw_winograd_transforms);

#endif

/* Channels-last inputs for tests. */
#ifndef TW_TESTS_CPU_IMAGES_H
#define TW_TESTS_CPU_IMAGES_H

#include "tests/support/graphs.h"

/* Random numbers within the bound, of shape [N, C, H, W] but stored as [N, H, W, C]. */
static inline tw_value *tw_test_image(tw_graph *graph, tw_test_random *random, tw_dtype dtype,
                                      tw_shape shape, double bound)
{
    tw_shape stored = TW_SHAPE(shape.dims[0], shape.dims[2], shape.dims[3], shape.dims[1]);
    tw_value *pixels = tw_test_random_input(graph, random, dtype, stored, -bound, bound);
    return tw_transpose(pixels, (int[]){0, 3, 1, 2});
}

#endif

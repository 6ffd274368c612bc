/* What norms.c shares with batch_norm_relu.c. */
#ifndef TW_OPS_COMPOSITES_NORMS_H
#define TW_OPS_COMPOSITES_NORMS_H

#include "core/graph/graph.h"

/* Under mixed precision, a norm over channels reads and writes the low type only where x comes from
 * a convolution or a matmul, perhaps with a bias, and so has had no more digits than that. */
bool tw_channel_norm_needs_f32(const tw_node *node);

/* The scale and the bias, or in a gradient the scale and both statistics, stay in f32. */
#define TW_CHANNEL_NORM_PRECISION                                                 \
    {                                                                             \
        .use = TW_USES_LOW_TYPE, .f32_inputs = TW_INPUT_BIT(1) | TW_INPUT_BIT(2), \
        .needs_f32 = tw_channel_norm_needs_f32                                    \
    }
#define TW_CHANNEL_NORM_GRADIENT_PRECISION                                 \
    {                                                                      \
        .use = TW_USES_LOW_TYPE,                                           \
        .f32_inputs = TW_INPUT_BIT(1) | TW_INPUT_BIT(2) | TW_INPUT_BIT(3), \
        .needs_f32 = tw_channel_norm_needs_f32                             \
    }

#endif

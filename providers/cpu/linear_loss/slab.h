/* The three matrix products of a chunk of rows with a slab of classes.
 *
 * Logits and their gradient are [classes, height], so that a slab of them is contiguous and the
 * library repacks the small operand rather than the weights. x is [height, width], and dx is
 * [width, height], whose rows fill whole vectors whatever the width. x and dlogits have the head's
 * product type; logits, dx and dweights are f32. */
#ifndef TW_CPU_LINEAR_LOSS_SLAB_H
#define TW_CPU_LINEAR_LOSS_SLAB_H

#include "dnn/stage.h"
#include "linear_loss/head.h"

/* A kernel is NULL if the head does not need it. */
typedef struct tw_slab_products {
    tw_kernel *logits, *dx, *dweights;
    tw_stage widening;     /* of the slab's weights */
    size_t library_offset; /* of the kernels' part of the scratch */
    size_t scratch_bytes;
} tw_slab_products;

/* The weights and dweights start at the slab's first class. */
typedef struct tw_slab_operands {
    void *x, *weights, *logits, *dlogits, *dx, *dweights;
    void *scratch;
} tw_slab_operands;

/* The caller releases the products, even after a failure. */
tw_code tw_slab_prepare(tw_device *device, const tw_head *head, int64_t height, int64_t classes,
                        tw_slab_products *out_products, tw_message *out_error);
/* Accepts zeroed products. */
void tw_slab_release(const tw_slab_products *products);

/* Leaves out the bias. */
tw_code tw_slab_find_logits(const tw_slab_products *products, const tw_slab_operands *operands,
                            tw_message *out_error);
/* Adds to those of dx and dweights that the head has. */
tw_code tw_slab_add_gradients(const tw_slab_products *products, const tw_slab_operands *operands,
                              tw_message *out_error);

#endif

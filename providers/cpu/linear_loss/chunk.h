/* The work on one chunk of counted rows.
 *
 * The classes are swept twice, in slabs that fit the caches. The first sweep makes the logits and
 * leaves their exponentials in memory. The second reads those back as dlogits, for the gradients'
 * products. So the chunk's logits are written to memory once and read once. */
#ifndef TW_CPU_LINEAR_LOSS_CHUNK_H
#define TW_CPU_LINEAR_LOSS_CHUNK_H

#include "linear_loss/loops.h"
#include "linear_loss/slab.h"

/* What the chunks of a head have in common. */
typedef struct tw_chunk_plan {
    tw_head head;
    int threads;
    const tw_chunk_loops *loops;
    tw_cpu_span *narrow; /* to the product type; NULL for f32 */
    tw_cpu_port x, bias, dx;
    int64_t slab_classes; /* of all slabs but the last */

    /* Where the parts of the scratch start. */
    struct {
        size_t x, dx, scores, levels, sums, dlogits;
        size_t products; /* the last part, as large as tw_slab_products asks */
    } offsets;
} tw_chunk_plan;

/* The products for chunks of one height. */
typedef struct tw_chunk_products {
    int64_t height;
    tw_slab_products whole; /* zeroed if the last slab is the only one */
    tw_slab_products last;
} tw_chunk_products;

/* For chunks of up to this height. */
tw_chunk_plan tw_chunk_plan_of(const tw_device *device, const tw_head *head, int64_t height);

/* The caller releases the products, even after a failure. */
tw_code tw_chunk_prepare(tw_device *device, const tw_chunk_plan *plan, int64_t height,
                         tw_chunk_products *out_products, tw_message *out_error);
void tw_chunk_release(const tw_chunk_products *products);

typedef struct tw_chunk {
    const tw_chunk_plan *plan;
    const tw_chunk_products *products;
    tw_chunk_rows *rows;   /* with their positions, labels and dlosses */
    void *const *operands; /* by role */
    char *scratch;
    bool is_first; /* then it sets dweights and dbias, to which later chunks add */
} tw_chunk;

/* Writes the rows' elements of the outputs that go by row. */
tw_code tw_chunk_run(const tw_chunk *chunk, tw_message *out_error);

#endif

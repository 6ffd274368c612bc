/* Products of f32 blocks on the calling thread, with no packing and no set-up. They are for
 * operands that fit the cache, where a library's own costs outweigh the arithmetic. */
#ifndef TW_CPU_PRODUCTS_PRODUCTS_H
#define TW_CPU_PRODUCTS_PRODUCTS_H

#include "isa.h"

/* Blocks whose sides are multiples of these lose nothing at their edges, in any instruction set. */
#define TW_CPU_PRODUCT_ROWS 6
#define TW_CPU_PRODUCT_COLUMNS 64

/* c [rows, columns] = a [rows, depth] times b [depth, columns], plus the addend. Strides count
 * elements. An element's result does not depend on the block that it is computed in. */
typedef struct tw_cpu_product {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_row_stride, a_depth_stride;
    const float *b;
    int64_t b_stride; /* between its rows; in multiply_transposed, between its columns */
    float *c;
    int64_t c_stride;
    const float *addend;   /* may be NULL, or c itself */
    int64_t addend_stride; /* between its rows; 0 for a bias */
    bool rectifies;        /* whether a ReLU comes last */
} tw_cpu_product;

typedef struct tw_cpu_products {
    /* The rows of b are contiguous, and a has any strides. */
    void (*multiply)(const tw_cpu_product *product);
    /* The columns of b and the rows of a are contiguous. Each element ends with a sum across a
     * vector, so below a depth of about 256 it is quicker to transpose b first. */
    void (*multiply_transposed)(const tw_cpu_product *product);
} tw_cpu_products;

TW_CPU_DECLARE_TABLES(tw_cpu_products, tw_cpu_products);

static inline const tw_cpu_products *tw_cpu_products_of(const tw_device *device)
{
    return TW_CPU_TABLE_OF(device, tw_cpu_products);
}

#endif

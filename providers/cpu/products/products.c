/* Each product is cut into tiles whose sums stay in registers. A tile's loop is written once, and
 * specialized for every size that the edges need. */
#include "products/products.h"

#include "parallel.h"
#include "vector/arithmetic.h"

/* A tile of multiply is ROWS by VECTORS vectors, and one of multiply_transposed DOT_ROWS by
 * DOT_COLUMNS elements. With their operands they fill the 32 or 16 vector registers. */
#define ROWS TW_CPU_PRODUCT_ROWS
#define VECTORS (LANES == 16 ? 4 : 2)
#define DOT_ROWS 4
#define DOT_COLUMNS (LANES == 16 ? 6 : 3)

#define UNROLLED _Pragma("GCC unroll 8")

/* ---- Rows of b times elements of a ---- */

/* All of it is constant where it is used, except how many columns a ragged last vector has. */
typedef struct tile_shape {
    int rows, vectors;
    bool is_ragged;
    int64_t last_count;
} tile_shape;

SPECIALIZED bool is_partial(tile_shape shape, int vector)
{
    return shape.is_ragged && vector == shape.vectors - 1;
}

SPECIALIZED lanes load_vector(tile_shape shape, const float *row, int vector)
{
    const float *source = row + vector * LANES;
    return is_partial(shape, vector) ? load_part(source, shape.last_count)
                                     : load_lanes(source, LANES);
}

SPECIALIZED void finish_row(const tw_cpu_product *product, int64_t row, int64_t column,
                            tile_shape shape, const lanes *sums)
{
    float *c = product->c + row * product->c_stride + column;
    UNROLLED
    for (int j = 0; j < shape.vectors; j++) {
        lanes result = sums[j];
        if (product->addend)
            result +=
                load_vector(shape, product->addend + row * product->addend_stride + column, j);
        if (product->rectifies)
            result = zero_below(result, all_lanes(0));
        if (is_partial(shape, j))
            store_part(c + j * LANES, shape.last_count, result);
        else
            store_lanes(c + j * LANES, LANES, result);
    }
}

SPECIALIZED void multiply_tile(const tw_cpu_product *product, int64_t row, int64_t column,
                               tile_shape shape)
{
    const float *a = product->a + row * product->a_row_stride;
    const float *b = product->b + column;
    lanes sums[ROWS][VECTORS] = {{{0}}};
#pragma GCC unroll 2
    for (int64_t k = 0; k < product->depth; k++) {
        lanes factors[VECTORS];
        UNROLLED
        for (int j = 0; j < shape.vectors; j++)
            factors[j] = load_vector(shape, b + k * product->b_stride, j);
        UNROLLED
        for (int i = 0; i < shape.rows; i++) {
            lanes element = all_lanes(a[i * product->a_row_stride + k * product->a_depth_stride]);
            UNROLLED
            for (int j = 0; j < shape.vectors; j++)
                sums[i][j] = fma_lanes(element, factors[j], sums[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < shape.rows; i++)
        finish_row(product, row + i, column, shape, sums[i]);
}

/* Whole tiles along a band of rows, then single vectors. */
SPECIALIZED void multiply_band(const tw_cpu_product *product, int64_t row, int rows)
{
    int64_t column = 0;
    for (; column + VECTORS * LANES <= product->columns; column += VECTORS * LANES)
        multiply_tile(product, row, column, (tile_shape){.rows = rows, .vectors = VECTORS});
    for (; VECTORS > 2 && column + 2 * LANES <= product->columns; column += 2 * LANES)
        multiply_tile(product, row, column, (tile_shape){.rows = rows, .vectors = 2});

    int64_t left = product->columns - column;
    if (left > LANES)
        multiply_tile(product, row, column, (tile_shape){rows, 2, true, left - LANES});
    else if (left > 0)
        multiply_tile(product, row, column, (tile_shape){rows, 1, true, left});
}

/* Working on a copy of the product tells the compiler that the stores leave it alone. */
static void multiply(const tw_cpu_product *shared_product)
{
    const tw_cpu_product product = *shared_product;
    int64_t row = 0;
    /* Two bands of four rows hide the multiplier's latency, and one of two does not. */
    for (; product.rows - row >= ROWS && product.rows - row != ROWS + 2; row += ROWS)
        multiply_band(&product, row, ROWS);
    for (; product.rows - row >= 4; row += 4)
        multiply_band(&product, row, 4);
    for (; product.rows - row >= 2; row += 2)
        multiply_band(&product, row, 2);
    if (row < product.rows)
        multiply_band(&product, row, 1);
}

/* ---- Rows of a times columns of b ---- */

/* A tile that hangs over an edge repeats the last row or column there. */
typedef struct dot_tile {
    const float *rows[DOT_ROWS], *columns[DOT_COLUMNS];
    lanes sums[DOT_ROWS][DOT_COLUMNS];
} dot_tile;

SPECIALIZED void add_products(dot_tile *tile, int64_t k, bool is_ragged, int64_t count)
{
    lanes factors[DOT_COLUMNS];
    UNROLLED
    for (int j = 0; j < DOT_COLUMNS; j++)
        factors[j] = is_ragged ? load_part(tile->columns[j] + k, count)
                               : load_lanes(tile->columns[j] + k, LANES);
    UNROLLED
    for (int i = 0; i < DOT_ROWS; i++) {
        lanes elements =
            is_ragged ? load_part(tile->rows[i] + k, count) : load_lanes(tile->rows[i] + k, LANES);
        UNROLLED
        for (int j = 0; j < DOT_COLUMNS; j++)
            tile->sums[i][j] = fma_lanes(elements, factors[j], tile->sums[i][j]);
    }
}

static inline void finish_element(const tw_cpu_product *product, int64_t row, int64_t column,
                                  float result)
{
    if (product->addend)
        result += product->addend[row * product->addend_stride + column];
    product->c[row * product->c_stride + column] = product->rectifies && result < 0 ? 0 : result;
}

static inline void multiply_dot_tile(const tw_cpu_product *product, int64_t row, int64_t column)
{
    dot_tile tile = {0};
    UNROLLED
    for (int i = 0; i < DOT_ROWS; i++)
        tile.rows[i] = product->a + tw_cpu_min(row + i, product->rows - 1) * product->a_row_stride;
    UNROLLED
    for (int j = 0; j < DOT_COLUMNS; j++)
        tile.columns[j] =
            product->b + tw_cpu_min(column + j, product->columns - 1) * product->b_stride;

    int64_t k = 0;
    for (; k + LANES <= product->depth; k += LANES)
        add_products(&tile, k, false, LANES);
    if (k < product->depth)
        add_products(&tile, k, true, product->depth - k);

    UNROLLED
    for (int i = 0; i < DOT_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < DOT_COLUMNS; j++)
            if (row + i < product->rows && column + j < product->columns)
                finish_element(product, row + i, column + j, sum_of_lanes(tile.sums[i][j]));
    }
}

static void multiply_transposed(const tw_cpu_product *shared_product)
{
    const tw_cpu_product product = *shared_product;
    for (int64_t column = 0; column < product.columns; column += DOT_COLUMNS)
        for (int64_t row = 0; row < product.rows; row += DOT_ROWS)
            multiply_dot_tile(&product, row, column);
}

const tw_cpu_products TW_CPU_FOR_THIS_ISA(tw_cpu_products) = {multiply, multiply_transposed};

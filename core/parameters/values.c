#include "core/parameters/values.h"

#include <string.h>

#include "core/base/map.h"

/* The functions that take an element's size are given a constant, which makes each memcpy a move.
 */
#define SPECIALIZED static inline __attribute__((always_inline))

enum {
    TILE = 32,            /* rows and columns that are transposed together, within the cache */
    SAMPLES_PER_AXIS = 8, /* for a fingerprint */
};

/* A float's bits without its sign, which is shifted out. The format is little-endian. */
SPECIALIZED uint64_t magnitude_bits(const char *element, size_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, element, size);
    return bits << (1 + 8 * (sizeof bits - size));
}

SPECIALIZED bool find_infinity(const tw_tensor *tensor, size_t size, int exponent_bits)
{
    const uint64_t infinity = ~(UINT64_MAX >> exponent_bits);
    const char *elements = tensor->data;
    size_t count = (size_t)tw_shape_count(tensor->shape);
    for (size_t i = 0; i < count; i++)
        if (magnitude_bits(elements + i * size, size) == infinity)
            return true;
    return false;
}

bool tw_holds_infinity(const tw_tensor *tensor)
{
    switch (tensor->dtype) {
    case TW_F16:
        return find_infinity(tensor, sizeof(uint16_t), 5);
    case TW_BF16:
        return find_infinity(tensor, sizeof(uint16_t), 8);
    case TW_F32:
        return find_infinity(tensor, sizeof(float), 8);
    default:
        return find_infinity(tensor, sizeof(double), 11);
    }
}

static size_t byte_count(const tw_tensor *tensor)
{
    return tw_shape_bytes(tensor->shape, tensor->dtype);
}

bool tw_is_uniform(const tw_tensor *tensor)
{
    size_t size = tw_dtype_size(tensor->dtype);
    size_t bytes = byte_count(tensor);
    return bytes == 0 || memcmp(tensor->data, (const char *)tensor->data + size, bytes - size) == 0;
}

bool tw_same_elements(const tw_tensor *a, const tw_tensor *b)
{
    return a->dtype == b->dtype && byte_count(a) == byte_count(b) &&
           memcmp(a->data, b->data, byte_count(a)) == 0;
}

bool tw_have_transposed_shapes(const tw_tensor *a, const tw_tensor *b)
{
    return a->dtype == b->dtype && a->shape.rank == 2 &&
           tw_shape_equal(b->shape, TW_SHAPE(a->shape.dims[1], a->shape.dims[0]));
}

/* Part of a matrix. */
typedef struct tile {
    size_t row, column;
    size_t row_count, column_count;
} tile;

static size_t tile_size(int64_t axis_size, size_t start)
{
    size_t rest = (size_t)axis_size - start;
    return rest < TILE ? rest : TILE;
}

/* Moves to the next tile, or to the first from a zeroed one. False after the last. */
static bool next_tile(tw_shape shape, tile *part)
{
    part->column += part->column_count;
    if (part->column == (size_t)shape.dims[1]) {
        part->column = 0;
        part->row += part->row_count;
    }
    part->row_count = tile_size(shape.dims[0], part->row);
    part->column_count = tile_size(shape.dims[1], part->column);
    return part->row_count > 0 && part->column_count > 0;
}

SPECIALIZED void transpose_sized(const tw_tensor *matrix, tile part, size_t size, char *target,
                                 size_t target_columns)
{
    size_t columns = (size_t)matrix->shape.dims[1];
    const char *source = (const char *)matrix->data + (part.row * columns + part.column) * size;
    for (size_t j = 0; j < part.column_count; j++)
        for (size_t i = 0; i < part.row_count; i++)
            memcpy(target + (j * target_columns + i) * size, source + (i * columns + j) * size,
                   size);
}

static void transpose_tile(const tw_tensor *matrix, tile part, char *target, size_t target_columns)
{
    if (matrix->dtype == TW_F64)
        transpose_sized(matrix, part, sizeof(double), target, target_columns);
    else if (matrix->dtype == TW_F32)
        transpose_sized(matrix, part, sizeof(float), target, target_columns);
    else
        transpose_sized(matrix, part, sizeof(uint16_t), target, target_columns);
}

/* Where a row of a tile's transpose starts within the whole matrix's transpose, in bytes. */
static size_t transposed_offset(const tw_tensor *matrix, tile part, size_t row)
{
    size_t element = (part.column + row) * (size_t)matrix->shape.dims[0] + part.row;
    return element * tw_dtype_size(matrix->dtype);
}

bool tw_are_transposes(const tw_tensor *a, const tw_tensor *b)
{
    if (!tw_have_transposed_shapes(a, b))
        return false;
    char buffer[sizeof(double) * TILE * TILE];
    for (tile part = {0}; next_tile(a->shape, &part);) {
        transpose_tile(a, part, buffer, part.row_count);
        size_t row_bytes = part.row_count * tw_dtype_size(a->dtype);
        for (size_t row = 0; row < part.column_count; row++) {
            const char *found = (const char *)b->data + transposed_offset(a, part, row);
            if (memcmp(buffer + row * row_bytes, found, row_bytes) != 0)
                return false;
        }
    }
    return true;
}

void tw_transpose_elements(const tw_tensor *matrix, void *out_elements)
{
    for (tile part = {0}; next_tile(matrix->shape, &part);)
        transpose_tile(matrix, part, (char *)out_elements + transposed_offset(matrix, part, 0),
                       (size_t)matrix->shape.dims[0]);
}

uint64_t tw_hash_ends(const tw_tensor *tensor)
{
    size_t size = tw_dtype_size(tensor->dtype);
    size_t bytes = byte_count(tensor);
    if (bytes == 0)
        return 0;
    const char *elements = tensor->data;
    return tw_hash_combine(tw_hash(elements, size), tw_hash(elements + bytes - size, size));
}

/* Sums over a grid of elements, so that one walk serves both orientations. */
static tw_fingerprints hash_grid(const tw_tensor *matrix, size_t row_step, size_t column_step)
{
    size_t rows = (size_t)matrix->shape.dims[0];
    size_t columns = (size_t)matrix->shape.dims[1];
    size_t size = tw_dtype_size(matrix->dtype);
    tw_fingerprints sums = {tw_hash_combine(rows, columns), tw_hash_combine(columns, rows)};
    for (size_t i = 0; i < rows; i += row_step) {
        for (size_t j = 0; j < columns; j += column_step) {
            uint64_t element = tw_hash((const char *)matrix->data + (i * columns + j) * size, size);
            sums.own += tw_hash_combine(element, i * columns + j);
            sums.transposed += tw_hash_combine(element, j * rows + i);
        }
    }
    return sums;
}

tw_fingerprints tw_fingerprint(const tw_tensor *matrix)
{
    const int64_t *sizes = matrix->shape.dims;
    tw_fingerprints sampled = hash_grid(matrix, (size_t)sizes[0] / SAMPLES_PER_AXIS + 1,
                                        (size_t)sizes[1] / SAMPLES_PER_AXIS + 1);
    /* A sample that is symmetric, as a sparse matrix's is, cannot tell the two apart. */
    return sampled.own != sampled.transposed ? sampled : hash_grid(matrix, 1, 1);
}

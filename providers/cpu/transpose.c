#include "transpose.h"

#include <string.h>

enum {
    LINE_BYTES = 16,
    MAX_SIDE = LINE_BYTES / sizeof(uint16_t),
};

/* One row or column of a square. */
typedef uint16_t line __attribute__((vector_size(LINE_BYTES)));
typedef uint32_t line_of_words __attribute__((vector_size(LINE_BYTES)));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif

/* Takes elements from a and b by turns, to fill two lines. */
static inline void interleave(int64_t size, line a, line b, line out_lines[2])
{
    if (size == sizeof(uint16_t)) {
        out_lines[0] = SHUFFLE(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        out_lines[1] = SHUFFLE(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else {
        out_lines[0] = (line)SHUFFLE((line_of_words)a, (line_of_words)b, 0, 4, 1, 5);
        out_lines[1] = (line)SHUFFLE((line_of_words)a, (line_of_words)b, 2, 6, 3, 7);
    }
}

/* Interleaving the two halves of a square rotates the bits of each element's position by one. It
 * takes log2(side) such rounds to swap the row with the column. Strides count bytes. */
static inline __attribute__((always_inline)) void transpose_square(int64_t size, char *target,
                                                                   int64_t target_stride,
                                                                   const char *source,
                                                                   int64_t source_stride)
{
    int64_t side = LINE_BYTES / size;
    line lines[MAX_SIDE], mixed[MAX_SIDE];
    for (int64_t i = 0; i < side; i++)
        memcpy(&lines[i], source + i * source_stride, LINE_BYTES);
    for (int64_t span = 1; span < side; span *= 2) {
        for (int64_t i = 0; i < side / 2; i++)
            interleave(size, lines[i], lines[i + side / 2], &mixed[2 * i]);
        for (int64_t i = 0; i < side; i++)
            lines[i] = mixed[i];
    }
    for (int64_t i = 0; i < side; i++)
        memcpy(target + i * target_stride, &lines[i], LINE_BYTES);
}

static inline __attribute__((always_inline)) void
transpose_block(int64_t size, char *target, const char *source, tw_cpu_run rows, tw_cpu_run columns)
{
    int64_t side = LINE_BYTES / size;
    int64_t height = rows.length / side * side, width = columns.length / side * side;
    int64_t target_stride = rows.target_stride * size, source_stride = columns.source_stride * size;
    for (int64_t row = 0; row < height; row += side) {
        for (int64_t column = 0; column < width; column += side)
            transpose_square(size, target + row * target_stride + column * size, target_stride,
                             source + column * source_stride + row * size, source_stride);
    }

    /* What the squares leave: the last columns, and the last rows of the others. */
    columns.length -= width;
    if (columns.length > 0)
        tw_cpu_move(size, target + width * size, source + width * source_stride, rows, columns);
    columns.length = width;
    rows.length -= height;
    if (rows.length > 0)
        tw_cpu_move(size, target + height * target_stride, source + height * size, rows, columns);
}

void tw_cpu_move_transposed(size_t size, void *target, const void *source, tw_cpu_run rows,
                            tw_cpu_run columns)
{
    bool has_squares = rows.source_stride == 1 && columns.target_stride == 1;
    if (has_squares && size == sizeof(uint16_t))
        transpose_block(sizeof(uint16_t), target, source, rows, columns);
    else if (has_squares && size == sizeof(uint32_t))
        transpose_block(sizeof(uint32_t), target, source, rows, columns);
    else
        tw_cpu_move(size, target, source, rows, columns);
}

/* Following class scores through the nodes that only move, drop or repeat whole rows of them. The
 * same moves can then be made before whatever computes the rows. */
#ifndef TW_PATTERNS_ROWS_H
#define TW_PATTERNS_ROWS_H

#include "core/patterns/match.h"

/* A value, and the axis along which its rows lie. */
typedef struct tw_rows {
    tw_value *value;
    int axis;
} tw_rows;

/* Start one as {.start = rows, .end = rows}. */
typedef struct tw_row_path {
    tw_rows start, end;
    size_t move_count;
    tw_rows moves[TW_LONGEST_CHAIN]; /* the output of each */
} tw_row_path;

/* Extends the path for as long as its end has a sole user that moves rows or changes precision. */
void tw_follow_rows(const tw_matcher *matcher, tw_row_path *path);

/* Makes the path's moves on x, which is shaped like its start but for the length of a row. Gives
 * the resulting rows as a matrix. */
tw_value *tw_repeat_moves(const tw_row_path *path, tw_value *x);

#endif

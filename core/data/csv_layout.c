#include "core/data/csv_layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/data/csv_number.h"
#include "core/data/csv_rows.h"

enum {
    SAMPLE_ROWS = 64,
    SAMPLE_BYTES = 1 << 22,
    FEWEST_NUMBERED_COLUMNS = 3,
    DECIMAL = 10,
};

/* Commas come last, since they also occur in the numbers of files with the other delimiters. */
static const char DELIMITERS[] = {'\t', ';', '|', ','};

/* ---- The delimiter ---- */

static int compare_sizes(const void *first, const void *second)
{
    size_t a = *(const size_t *)first;
    size_t b = *(const size_t *)second;
    return (a > b) - (a < b);
}

/* The median number of cells in the first rows. */
static tw_status measure_width(tw_context *context, const tw_mapping *file, char delimiter,
                               size_t *out_width)
{
    /* With the wrong delimiter, a quoted cell can run on to the end of the file. */
    tw_mapping sample = {file->bytes, file->size < SAMPLE_BYTES ? file->size : SAMPLE_BYTES};
    size_t widths[SAMPLE_ROWS] = {0};
    size_t count = 0;
    tw_csv_rows rows;
    tw_csv_rows_open(&rows, context, &sample, delimiter, false);
    tw_status status = NULL;
    while (count < SAMPLE_ROWS && !(status = tw_csv_rows_next(&rows)) && rows.count > 0)
        widths[count++] = rows.extent;
    tw_csv_rows_close(&rows);

    qsort(widths, count, sizeof *widths, compare_sizes);
    *out_width = widths[count / 2];
    return status;
}

/* ---- Titles and the header ---- */

static bool is_title(const tw_csv_rows *row, size_t width)
{
    size_t filled = 0;
    for (size_t i = 0; i < row->extent; i++) {
        const char *cell = tw_csv_cell(row, i);
        if (filled == 0 && tw_csv_is_number(cell))
            return false;
        filled += *cell != '\0';
    }
    return row->count < width || 2 * filled <= width;
}

static bool is_word(const char *cell)
{
    return !tw_csv_is_number(cell) && !tw_csv_is_missing(cell);
}

/* A header has no numbers, or else a word above a number or in the usual label's name. */
static bool is_header(const tw_text_list *first, const tw_csv_rows *second)
{
    bool has_number = false;
    for (size_t i = 0; i < first->count; i++) {
        const char *cell = first->items[i];
        if (is_word(cell) && tw_csv_is_number(tw_csv_cell(second, i)))
            return true;
        if (strcasecmp(cell, "label") == 0)
            return true;
        has_number |= tw_csv_is_number(cell);
    }
    return !has_number;
}

/* The value of a text of digits alone, or else TW_NO_COLUMN. */
static size_t read_index(const char *text)
{
    bool is_index = *text != '\0' && text[strspn(text, "0123456789")] == '\0';
    return is_index ? (size_t)strtoull(text, NULL, DECIMAL) : TW_NO_COLUMN;
}

/* As pandas heads columns that have no names, perhaps after one for its index. */
static bool counts_columns(const tw_text_list *cells)
{
    size_t first = *cells->items[0] == '\0';
    for (size_t i = first; i < cells->count; i++)
        if (read_index(cells->items[i]) != i - first)
            return false;
    return cells->count >= FEWEST_NUMBERED_COLUMNS;
}

static tw_status number_columns(tw_csv_layout *layout, tw_arena *arena)
{
    if (counts_columns(&layout->names))
        return tw_fail(TW_INVALID_DATA,
                       "line %" PRId64 " counts 0, 1, 2 and so on, so it may be a header or an "
                       "example; give the file a header of names",
                       layout->first_line);
    for (size_t i = 0; i < layout->names.count; i++) {
        layout->names.items[i] = tw_arena_format(arena, "%zu", i + 1);
        if (!layout->names.items[i])
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status read_top(tw_csv_rows *rows, size_t width, tw_arena *arena, tw_csv_layout *layout)
{
    TW_TRY(tw_csv_rows_next(rows));
    while (rows->count > 0 && is_title(rows, width)) {
        layout->has_title = true;
        TW_TRY(tw_csv_rows_next(rows));
    }
    if (rows->count == 0)
        return tw_fail(TW_INVALID_DATA, "found no table; expected a header and rows of numbers");

    layout->first_line = rows->line;
    for (size_t i = 0; i < rows->extent; i++) {
        const char *name = tw_arena_copy_text(arena, tw_csv_cell(rows, i));
        if (!name || !TW_APPEND(arena, &layout->names, name))
            return tw_out_of_memory();
    }
    TW_TRY(tw_csv_rows_next(rows));
    layout->has_header = is_header(&layout->names, rows);
    return layout->has_header ? NULL : number_columns(layout, arena);
}

tw_status tw_csv_layout_detect(const tw_mapping *file, tw_arena *arena, tw_csv_layout *out_layout)
{
    *out_layout = (tw_csv_layout){0};
    size_t width = 0;
    for (size_t i = 0; i < TW_COUNT_OF(DELIMITERS) && width <= 1; i++) {
        out_layout->delimiter = DELIMITERS[i];
        TW_TRY(measure_width(arena->context, file, DELIMITERS[i], &width));
    }

    tw_csv_rows rows;
    tw_csv_rows_open(&rows, arena->context, file, out_layout->delimiter, true);
    tw_status status = read_top(&rows, width, arena, out_layout);
    tw_csv_rows_close(&rows);
    return status;
}

/* ---- Columns by name ---- */

static tw_status find_equal(const tw_csv_layout *layout, const char *name,
                            int (*compare)(const char *, const char *), size_t *out_column)
{
    *out_column = TW_NO_COLUMN;
    for (size_t i = 0; i < layout->names.count; i++) {
        if (compare(layout->names.items[i], name) != 0)
            continue;
        if (*out_column != TW_NO_COLUMN)
            return tw_fail(TW_INVALID_DATA,
                           "line %" PRId64 ": columns %zu and %zu are both called '%s'; rename one",
                           layout->first_line, *out_column + 1, i + 1, name);
        *out_column = i;
    }
    return NULL;
}

tw_status tw_csv_layout_find(const tw_csv_layout *layout, const char *name, size_t *out_column)
{
    TW_TRY(find_equal(layout, name, strcmp, out_column));
    if (*out_column == TW_NO_COLUMN)
        TW_TRY(find_equal(layout, name, strcasecmp, out_column));
    size_t number = read_index(name);
    if (*out_column == TW_NO_COLUMN && number >= 1 && number <= layout->names.count)
        *out_column = number - 1;
    return NULL;
}

tw_status tw_csv_layout_unknown(const tw_csv_layout *layout, const char *name, const char *option)
{
    if (!layout->has_header)
        return tw_fail(TW_INVALID_DATA,
                       "no column '%s', since line %" PRId64 " holds numbers and no header; add "
                       "one, or give --%s by number, from 1 to %zu",
                       name, layout->first_line, option, layout->names.count);

    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < layout->names.count; i++)
        tw_suggestion_offer(&suggestion, layout->names.items[i]);
    return tw_fail(TW_INVALID_DATA,
                   "no column '%s' among the %zu on line %" PRId64
                   "; the nearest is '%s'; choose with --%s",
                   name, layout->names.count, layout->first_line, suggestion.nearest, option);
}

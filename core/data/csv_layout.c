#include "core/data/csv_layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

/* ---- The index of names ---- */

/* The first two columns that have a name. */
typedef struct namesakes {
    size_t first, second;
} namesakes;

/* ASCII alone, whatever the locale. NULL when memory runs out. */
static char *fold_case(tw_arena *arena, const char *name)
{
    char *folded = tw_arena_copy_text(arena, name);
    for (char *letter = folded; letter && *letter != '\0'; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter = (char)(*letter - 'A' + 'a');
    return folded;
}

static bool index_name(tw_map *index, tw_arena *arena, const char *name, size_t column)
{
    namesakes *known = tw_map_find_name(index, name);
    if (known) {
        if (known->second == TW_NO_COLUMN)
            known->second = column;
        return true;
    }
    known = tw_arena_copy(arena, &(namesakes){column, TW_NO_COLUMN}, sizeof *known);
    return known && tw_map_put_name(index, arena, name, known);
}

static tw_status index_names(tw_csv_layout *layout)
{
    layout->by_name = layout->by_folded_name = (tw_map){0};
    for (size_t i = 0; i < layout->names.count; i++) {
        const char *name = layout->names.items[i];
        const char *folded = fold_case(layout->arena, name);
        if (!folded || !index_name(&layout->by_name, layout->arena, name, i) ||
            !index_name(&layout->by_folded_name, layout->arena, folded, i))
            return tw_out_of_memory();
    }
    return NULL;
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

/* The value of a text of digits alone, or else TW_NO_COLUMN. */
static size_t read_index(const char *text)
{
    bool is_index = *text != '\0' && text[strspn(text, "0123456789")] == '\0';
    return is_index ? (size_t)strtoull(text, NULL, DECIMAL) : TW_NO_COLUMN;
}

/* A cell that is an expected name makes its row the header. One that is a number counts only where
 * the row cannot be a sound example, and where it is not meant as a column's position. */
static tw_status look_for_names(tw_csv_layout *layout, const tw_text_list *expected,
                                bool counts_numbers)
{
    for (size_t i = 0; i < expected->count && !layout->has_header; i++) {
        const char *name = fold_case(layout->arena, expected->items[i]);
        if (!name)
            return tw_out_of_memory();
        bool counts = is_word(name) || (counts_numbers && read_index(name) > layout->names.count);
        layout->has_header = counts && tw_map_find_name(&layout->by_folded_name, name);
    }
    return NULL;
}

/* layout holds the first row as its names. A few words among numbers may be a header, or an example
 * with a mistake in it, which must not be dropped. */
static tw_status find_header(tw_csv_layout *layout, const tw_csv_rows *second,
                             const tw_text_list *expected)
{
    size_t numbers = 0;
    size_t numbers_below = 0;
    size_t words_above_numbers = 0;
    const char *first_such_word = NULL;
    for (size_t i = 0; i < layout->names.count; i++) {
        const char *cell = layout->names.items[i];
        numbers += tw_csv_is_number(cell);
        if (!tw_csv_is_number(tw_csv_cell(second, i)))
            continue;
        numbers_below++;
        words_above_numbers += is_word(cell);
        if (is_word(cell) && !first_such_word)
            first_such_word = cell;
    }
    layout->has_header = words_above_numbers > numbers || numbers + numbers_below == 0;
    TW_TRY(look_for_names(layout, expected, first_such_word != NULL));
    if (layout->has_header || !first_such_word)
        return NULL;
    return tw_fail(TW_INVALID_DATA,
                   "line %" PRId64 " has '%.80s' among numbers, so it may be a header or an "
                   "example; correct the value, or name a column of the header with "
                   "--label-column or --feature-columns",
                   layout->first_line, first_such_word);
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

static tw_status number_columns(tw_csv_layout *layout)
{
    if (counts_columns(&layout->names))
        return tw_fail(TW_INVALID_DATA,
                       "line %" PRId64 " counts 0, 1, 2 and so on, so it may be a header or an "
                       "example; give the file a header of names",
                       layout->first_line);
    for (size_t i = 0; i < layout->names.count; i++) {
        layout->names.items[i] = tw_arena_format(layout->arena, "%zu", i + 1);
        if (!layout->names.items[i])
            return tw_out_of_memory();
    }
    return index_names(layout);
}

static tw_status read_top(tw_csv_rows *rows, size_t width, const tw_text_list *expected,
                          tw_csv_layout *layout)
{
    tw_arena *arena = layout->arena;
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
    TW_TRY(index_names(layout));
    TW_TRY(find_header(layout, rows, expected));
    return layout->has_header ? NULL : number_columns(layout);
}

tw_status tw_csv_layout_detect(const tw_mapping *file, const tw_text_list *expected,
                               tw_arena *arena, tw_csv_layout *out_layout)
{
    *out_layout = (tw_csv_layout){.arena = arena};
    size_t width = 0;
    for (size_t i = 0; i < TW_COUNT_OF(DELIMITERS) && width <= 1; i++) {
        out_layout->delimiter = DELIMITERS[i];
        TW_TRY(measure_width(arena->context, file, DELIMITERS[i], &width));
    }

    tw_csv_rows rows;
    tw_csv_rows_open(&rows, arena->context, file, out_layout->delimiter, true);
    tw_status status = read_top(&rows, width, expected, out_layout);
    tw_csv_rows_close(&rows);
    return status;
}

/* ---- Columns by name ---- */

tw_status tw_csv_layout_find(const tw_csv_layout *layout, const char *name, size_t *out_column)
{
    const namesakes *found = tw_map_find_name(&layout->by_name, name);
    if (!found) {
        const char *folded = fold_case(layout->arena, name);
        if (!folded)
            return tw_out_of_memory();
        found = tw_map_find_name(&layout->by_folded_name, folded);
    }
    if (found && found->second != TW_NO_COLUMN)
        return tw_fail(TW_INVALID_DATA,
                       "line %" PRId64 ": columns %zu and %zu are both called '%s'; rename one",
                       layout->first_line, found->first + 1, found->second + 1, name);

    size_t number = read_index(name);
    *out_column = found ? found->first : TW_NO_COLUMN;
    if (!found && number >= 1 && number <= layout->names.count)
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

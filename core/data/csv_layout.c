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

typedef struct row_makeup {
    size_t filled, numbers;
    bool starts_with_value; /* a number, or a spelling of a missing one */
} row_makeup;

static row_makeup count_cells(const tw_csv_rows *row)
{
    row_makeup cells = {0};
    for (size_t i = 0; i < row->extent; i++) {
        const char *cell = tw_csv_cell(row, i);
        if (*cell == '\0')
            continue;
        bool is_number = tw_csv_is_number(cell);
        cells.starts_with_value |= cells.filled == 0 && (is_number || tw_csv_is_missing(cell));
        cells.filled++;
        cells.numbers += is_number;
    }
    return cells;
}

/* ---- The delimiter ---- */

static int compare_sizes(const void *first, const void *second)
{
    size_t a = *(const size_t *)first;
    size_t b = *(const size_t *)second;
    return (a > b) - (a < b);
}

/* How a delimiter splits the first rows. */
typedef struct splitting {
    size_t width;      /* the median number of cells, without empty ones at the end */
    size_t even_count; /* of the rows that have the median number with them */
    size_t numbers;    /* among all cells */
} splitting;

static size_t find_median(size_t *sizes, size_t count)
{
    qsort(sizes, count, sizeof *sizes, compare_sizes);
    return sizes[count / 2];
}

static tw_status try_delimiter(tw_context *context, const tw_mapping *file, char delimiter,
                               splitting *out_splitting)
{
    /* With the wrong delimiter, a quoted cell can run on to the end of the file. */
    tw_mapping sample = {file->bytes, file->size < SAMPLE_BYTES ? file->size : SAMPLE_BYTES};
    size_t extents[SAMPLE_ROWS] = {0};
    size_t lengths[SAMPLE_ROWS] = {0};
    size_t count = 0;
    size_t numbers = 0;
    tw_csv_rows rows;
    tw_csv_rows_open(&rows, context, &sample, delimiter, false);
    tw_status status = NULL;
    while (count < SAMPLE_ROWS && !(status = tw_csv_rows_next(&rows)) && rows.count > 0) {
        numbers += count_cells(&rows).numbers;
        extents[count] = rows.extent;
        lengths[count++] = rows.count;
    }
    tw_csv_rows_close(&rows);

    *out_splitting = (splitting){.width = find_median(extents, count), .numbers = numbers};
    size_t usual_length = find_median(lengths, count);
    for (size_t i = 0; i < count; i++)
        out_splitting->even_count += lengths[i] == usual_length;
    return status;
}

/* A column of text may hold an earlier delimiter in most rows. */
static bool is_better(splitting later, splitting earlier)
{
    if (earlier.width <= 1)
        return true;
    return later.width > 1 && later.even_count >= earlier.even_count &&
           later.numbers > earlier.numbers;
}

static tw_status choose_delimiter(const tw_mapping *file, tw_csv_layout *layout, size_t *out_width)
{
    splitting best = {0};
    for (size_t i = 0; i < TW_COUNT_OF(DELIMITERS); i++) {
        splitting tried;
        TW_TRY(try_delimiter(layout->arena->context, file, DELIMITERS[i], &tried));
        if (is_better(tried, best)) {
            best = tried;
            layout->delimiter = DELIMITERS[i];
        }
    }
    *out_width = best.width;
    return NULL;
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
    row_makeup cells = count_cells(row);
    return !cells.starts_with_value && (row->count < width || 2 * cells.filled <= width);
}

static bool is_word(const char *cell)
{
    return !tw_csv_is_number(cell) && !tw_csv_is_missing(cell);
}

/* Rows without numbers that hold an expected name. Lines are 0 where there is none. */
typedef struct named_rows {
    int64_t header_line;
    int64_t narrow_line; /* of one with the shape of a title */
    size_t narrow_count; /* of its names */
} named_rows;

/* Each word leads to the latest line that held it. */
static tw_status index_words(const tw_text_list *names, tw_arena *arena, tw_map *out_index)
{
    *out_index = (tw_map){0};
    for (size_t i = 0; i < names->count; i++) {
        char *name = fold_case(arena, names->items[i]);
        int64_t *line = tw_arena_allocate(arena, 1, sizeof *line);
        if (!name || !line || (is_word(name) && !tw_map_put_name(out_index, arena, name, line)))
            return tw_out_of_memory();
    }
    return NULL;
}

/* A name counts once in a row. */
static tw_status count_names(tw_csv_rows *row, const tw_map *words, size_t *out_count)
{
    *out_count = 0;
    for (size_t i = 0; i < row->extent; i++) {
        const char *cell = fold_case(&row->arena, tw_csv_cell(row, i));
        if (!cell)
            return tw_out_of_memory();
        int64_t *line = tw_map_find_name(words, cell);
        if (line && *line != row->line) {
            *line = row->line;
            ++*out_count;
        }
    }
    return NULL;
}

/* Looks past titles of any width, but not past a row that seems to be an example. A title may hold
 * a column's name too, so the row with the most is the header. */
static tw_status find_named_rows(tw_csv_rows *rows, size_t width, const tw_text_list *expected,
                                 named_rows *out_named)
{
    *out_named = (named_rows){0};
    tw_map words;
    TW_TRY(index_words(expected, &rows->arena, &words));
    size_t most_names = 0;
    for (size_t i = 0; i < SAMPLE_ROWS && rows->position < SAMPLE_BYTES; i++) {
        TW_TRY(tw_csv_rows_next(rows));
        row_makeup cells = count_cells(rows);
        bool is_narrow = is_title(rows, width);
        bool is_example = cells.starts_with_value || 2 * cells.numbers > cells.filled;
        if (rows->count == 0 || (is_example && !is_narrow))
            break;
        size_t names;
        TW_TRY(count_names(rows, &words, &names));
        if (is_narrow && names > 0 && cells.numbers == 0) {
            out_named->narrow_line = rows->line;
            out_named->narrow_count = cells.filled;
        } else if (!is_narrow && names > most_names) {
            most_names = names;
            out_named->header_line = cells.numbers == 0 ? rows->line : 0;
        }
    }
    return NULL;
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

/* Whether several expected names are numbers but not positions, such as years or wavelengths, and
 * the row has them all. */
static bool has_numbers_for_names(const tw_csv_layout *layout, const tw_text_list *expected)
{
    size_t found = 0;
    for (size_t i = 0; i < expected->count; i++) {
        const char *name = expected->items[i];
        if (!tw_csv_is_number(name) || read_index(name) <= layout->names.count)
            continue;
        if (!tw_map_find_name(&layout->by_name, name))
            return false;
        found++;
    }
    return found > 1;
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
    layout->has_header = words_above_numbers > numbers || numbers + numbers_below == 0 ||
                         has_numbers_for_names(layout, expected);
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
                          named_rows named, tw_csv_layout *layout)
{
    tw_arena *arena = layout->arena;
    TW_TRY(tw_csv_rows_next(rows));
    while (rows->count > 0 && (rows->line < named.header_line || is_title(rows, width))) {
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
    if (!layout->has_header && named.narrow_line > 0)
        return tw_fail(
            TW_INVALID_DATA,
            "line %" PRId64 " looks like the header, but names %zu columns where line %" PRId64
            " has %zu; name every column, and quote numbers that hold the delimiter",
            named.narrow_line, named.narrow_count, layout->first_line, layout->names.count);
    return layout->has_header ? NULL : number_columns(layout);
}

tw_status tw_csv_layout_detect(const tw_mapping *file, const tw_text_list *expected,
                               tw_arena *arena, tw_csv_layout *out_layout)
{
    *out_layout = (tw_csv_layout){.arena = arena};
    size_t width;
    TW_TRY(choose_delimiter(file, out_layout, &width));

    named_rows named;
    tw_csv_rows rows;
    tw_csv_rows_open(&rows, arena->context, file, out_layout->delimiter, true);
    tw_status status = find_named_rows(&rows, width, expected, &named);
    tw_csv_rows_close(&rows);
    TW_TRY(status);

    tw_csv_rows_open(&rows, arena->context, file, out_layout->delimiter, true);
    status = read_top(&rows, width, expected, named, out_layout);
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

#include "core/data/csv_rows.h"

#include <inttypes.h>
#include <string.h>

#include "core/data/spool.h"

enum {
    PARSER_GROWTH_BYTES = 1 << 16,
    EVICTION_BYTES = 1 << 22,
};

_Static_assert((size_t)EVICTION_BYTES > TW_SPOOL_HEAP_BYTES,
               "converted text may lie in the heap, where evicting would erase it");

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

/* libcsv would count a tab as a space, even where it is the delimiter. */
static int is_space(unsigned char character)
{
    return character == ' ';
}

static void take_cell(void *cell, size_t length, void *user_data)
{
    tw_csv_rows *rows = user_data;
    size_t start = rows->text.count;
    if (!TW_APPEND(&rows->arena, &rows->starts, start) ||
        !tw_arena_reserve(&rows->arena, &rows->text.items, &rows->text.capacity,
                          start + TW_CSV_TEXT_GROWTH * length + 1, 1)) {
        rows->failed = true;
        return;
    }
    length = tw_csv_decode(&rows->decoder, cell, length, rows->text.items + start);
    rows->text.count = start + length + 1;
    if (length > 0)
        rows->extent = rows->starts.count;
}

static void end_row(int terminator, void *user_data)
{
    (void)terminator;
    tw_csv_rows *rows = user_data;
    rows->row_ended = true;
}

void tw_csv_rows_open(tw_csv_rows *rows, tw_context *context, const tw_mapping *file,
                      char delimiter, bool is_strict)
{
    *rows = (tw_csv_rows){.arena.context = context, .file = file, .next_line = 1};
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    if (file->size >= mark_size && memcmp(file->bytes, BYTE_ORDER_MARK, mark_size) == 0)
        rows->position = mark_size;

    csv_init(&rows->parser, CSV_REPALL_NL | (is_strict ? CSV_STRICT | CSV_STRICT_FINI : 0));
    csv_set_delim(&rows->parser, (unsigned char)delimiter);
    csv_set_space_func(&rows->parser, is_space);
    csv_set_blk_size(&rows->parser, PARSER_GROWTH_BYTES);
}

void tw_csv_rows_close(tw_csv_rows *rows)
{
    csv_free(&rows->parser);
    tw_csv_decoder_close(&rows->decoder);
    tw_arena_release(&rows->arena);
}

static tw_status parser_error(tw_csv_rows *rows)
{
    if (csv_error(&rows->parser) != CSV_EPARSE)
        return tw_out_of_memory();
    return tw_fail(TW_INVALID_DATA,
                   "line %" PRId64 ": a quote is misplaced or never closed; put the whole cell in "
                   "quotes, and write a quote inside it as \"\"",
                   rows->line);
}

/* Gives the parser one line, which can end at most one row. */
static tw_status parse_line(tw_csv_rows *rows)
{
    const unsigned char *line = rows->file->bytes + rows->position;
    size_t left = rows->file->size - rows->position;
    size_t length = 0;
    while (length < left && line[length] != '\n' && line[length] != '\r')
        length++;
    if (memchr(line, '\0', length))
        return tw_fail(TW_INVALID_DATA,
                       "line %" PRId64 " holds binary data, or UTF-16 without a byte-order mark; "
                       "unpack the file if it is compressed, or save it as CSV in UTF-8",
                       rows->next_line);

    bool has_crlf = length + 1 < left && line[length] == '\r' && line[length + 1] == '\n';
    length += length < left;
    if (csv_parse(&rows->parser, line, length, take_cell, end_row, rows) != length)
        return parser_error(rows);
    rows->position += length + has_crlf;
    rows->next_line++;
    return NULL;
}

static tw_status read_row(tw_csv_rows *rows)
{
    rows->text.count = rows->starts.count = rows->extent = 0;
    rows->row_ended = false;
    rows->line = rows->next_line;
    while (!rows->row_ended && rows->position < rows->file->size)
        TW_TRY(parse_line(rows));
    if (!rows->row_ended && csv_fini(&rows->parser, take_cell, end_row, rows) != 0)
        return parser_error(rows);
    return rows->failed ? tw_out_of_memory() : NULL;
}

tw_status tw_csv_rows_next(tw_csv_rows *rows)
{
    do
        TW_TRY(read_row(rows));
    while (rows->extent == 0 && rows->position < rows->file->size);
    rows->count = rows->extent > 0 ? rows->starts.count : 0;

    if (rows->position - rows->evicted >= EVICTION_BYTES) {
        tw_mapping_evict(rows->file, rows->file->bytes + rows->evicted,
                         rows->position - rows->evicted);
        rows->evicted = rows->position;
    }
    return NULL;
}

const char *tw_csv_cell(const tw_csv_rows *rows, size_t column)
{
    return column < rows->count ? rows->text.items + rows->starts.items[column] : "";
}

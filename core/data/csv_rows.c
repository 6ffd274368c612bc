#include "core/data/csv_rows.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

enum {
    PARSER_GROWTH_BYTES = 1 << 16,
    EVICTION_BYTES = 1 << 22,
    FIRST_NON_ASCII = 0x80,
    UTF8_TWO_BYTE_LEAD = 0xC0,
    UTF8_PAYLOAD_BITS = 6,
};

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

/* libcsv would count a tab as a space, even where it is the delimiter. */
static int is_space(unsigned char character)
{
    return character == ' ';
}

static bool is_padding(char character)
{
    return character == ' ' || character == '\t';
}

static bool is_utf8(const char *text, size_t length)
{
    size_t ascii = 0;
    while (ascii < length && (unsigned char)text[ascii] < FIRST_NON_ASCII)
        ascii++;
    if (ascii == length)
        return true;
    json_t *checked = json_stringn(text, length);
    bool is_valid = checked != NULL;
    json_decref(checked);
    return is_valid;
}

/* Text that is not UTF-8 is taken as Latin-1. Writes at most 2 * length bytes. */
static char *copy_as_utf8(char *target, const char *text, size_t length)
{
    bool is_latin1 = !is_utf8(text, length);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (is_latin1 && byte >= FIRST_NON_ASCII) {
            *target++ = (char)(UTF8_TWO_BYTE_LEAD | byte >> UTF8_PAYLOAD_BITS);
            byte = FIRST_NON_ASCII | byte % (1U << UTF8_PAYLOAD_BITS);
        }
        *target++ = (char)byte;
    }
    return target;
}

static void take_cell(void *cell, size_t length, void *user_data)
{
    tw_csv_rows *rows = user_data;
    const char *text = cell;
    for (; length > 0 && is_padding(text[0]); length--)
        text++;
    while (length > 0 && is_padding(text[length - 1]))
        length--;

    size_t start = rows->text.count;
    if (!TW_APPEND(&rows->arena, &rows->starts, start) ||
        !tw_arena_reserve(&rows->arena, &rows->text.items, &rows->text.capacity,
                          start + 2 * length + 1, 1)) {
        rows->failed = true;
        return;
    }
    char *end = copy_as_utf8(rows->text.items + start, text, length);
    *end = '\0';
    rows->text.count = (size_t)(end + 1 - rows->text.items);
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
                       "line %" PRId64 " holds binary data or UTF-16 text; unpack the file if it "
                       "is compressed, or save it as CSV in UTF-8",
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

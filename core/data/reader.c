#include "core/data/reader.h"

#include <string.h>

enum {
    LARGEST_PIECE_BYTES = 1 << 30, /* zlib counts in 32 bits */
    SPOOLED_PIECE_BYTES = 1 << 15,
    MOST_COMPRESSED_HEADER_BYTES = 1 << 20,
    MOST_VERIFIED_BYTES = 1 << 26
};

static tw_status cut_short(const char *part, size_t found, size_t expected)
{
    return tw_fail(TW_INVALID_DATA, "the %s is cut short: found %zu bytes, expected %zu", part,
                   found, expected);
}

static const unsigned char *advance(tw_reader *reader, size_t size)
{
    const unsigned char *start = reader->next;
    reader->next += size;
    reader->size -= size;
    return start;
}

tw_status tw_reader_read_some(tw_reader *reader, void *buffer, size_t size, size_t *out_count)
{
    if (!reader->decompress) {
        *out_count = size < reader->size ? size : reader->size;
        memcpy(buffer, advance(reader, *out_count), *out_count);
        return NULL;
    }

    *out_count = 0;
    while (*out_count < size) {
        size_t wanted = size - *out_count;
        uint32_t piece = wanted < LARGEST_PIECE_BYTES ? (uint32_t)wanted : LARGEST_PIECE_BYTES;
        size_t count = 0;
        TW_TRY(reader->decompress(reader->decompressor, (unsigned char *)buffer + *out_count, piece,
                                  &count));
        if (count == 0)
            break;
        *out_count += count;
        reader->size -= count < reader->size ? count : reader->size;
    }
    return NULL;
}

tw_status tw_reader_read(tw_reader *reader, const char *part, void *buffer, size_t size)
{
    size_t count;
    TW_TRY(tw_reader_read_some(reader, buffer, size, &count));
    return count < size ? cut_short(part, count, size) : NULL;
}

static tw_status decompress_into(tw_spool *spool, tw_reader *reader, const char *part, size_t size)
{
    unsigned char piece[SPOOLED_PIECE_BYTES];
    while (spool->size < size) {
        size_t wanted = size - spool->size < sizeof piece ? size - spool->size : sizeof piece;
        size_t count;
        TW_TRY(tw_reader_read_some(reader, piece, wanted, &count));
        if (count < wanted)
            return cut_short(part, spool->size + count, size);
        TW_TRY(tw_spool_write(spool, piece, count));
    }
    return NULL;
}

tw_status tw_reader_take(tw_reader *reader, const char *part, size_t size, tw_bytes *out_bytes)
{
    *out_bytes = (tw_bytes){0};
    if (!reader->decompress) {
        if (size > reader->size)
            return cut_short(part, reader->size, size);
        out_bytes->start = advance(reader, size);
        return NULL;
    }

    if (size > reader->size)
        return tw_fail(TW_INVALID_DATA,
                       "the %s is cut short: the compressed file can hold at most %zu bytes, "
                       "expected %zu",
                       part, reader->size, size);
    TW_TRY(tw_spool_check_room(size));
    tw_spool spool = {.context = reader->context};
    return tw_spool_finish(&spool, decompress_into(&spool, reader, part, size), out_bytes);
}

tw_status tw_reader_take_header(tw_reader *reader, size_t size, tw_bytes *out_bytes)
{
    *out_bytes = (tw_bytes){0};
    if (reader->decompress && size > MOST_COMPRESSED_HEADER_BYTES && size <= reader->size)
        return tw_fail(TW_INVALID_DATA,
                       "the header has %zu bytes, expected at most %d in a compressed file; "
                       "save it without compression",
                       size, MOST_COMPRESSED_HEADER_BYTES);
    return tw_reader_take(reader, "header", size, out_bytes);
}

tw_status tw_reader_finish(tw_reader *reader)
{
    unsigned char extra;
    size_t count;
    TW_TRY(tw_reader_read_some(reader, &extra, sizeof extra, &count));
    if (count > 0)
        return tw_fail(TW_INVALID_DATA, "stray bytes follow the data that the header describes");
    return NULL;
}

tw_status tw_reader_verify(tw_reader *reader)
{
    unsigned char discarded[4096];
    size_t count = reader->decompress ? sizeof discarded : 0;
    for (size_t total = 0; count > 0 && total < MOST_VERIFIED_BYTES; total += count)
        TW_TRY(tw_reader_read_some(reader, discarded, sizeof discarded, &count));
    return NULL;
}

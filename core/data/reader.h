/* Bytes in order, from a mapped file or from a decompressor, so that a format need not know which.
 * Errors leave it to the caller to name the file. */
#ifndef TW_DATA_READER_H
#define TW_DATA_READER_H

#include "core/data/spool.h"

enum {
    /* Deflate can do no better than two bits for 258 bytes, even on zeros. */
    TW_MOST_EXPANSION = 1032
};

/* Gives from 1 to size bytes, or 0 at the end once the checksum has been verified. */
typedef tw_status (*tw_decompress)(void *decompressor, void *buffer, uint32_t size,
                                   size_t *out_count);

/* Set either next or decompress. */
typedef struct tw_reader {
    tw_context *context;
    const unsigned char *next;
    size_t size; /* of what is left at next, or the most that decompress can still give */
    tw_decompress decompress;
    void *decompressor;
} tw_reader;

/* Copies size bytes, or fewer if the data ends first. */
TW_MUST_USE tw_status tw_reader_read_some(tw_reader *reader, void *buffer, size_t size,
                                          size_t *out_count);
/* Copies size bytes. part, such as "header", says in an error what is cut short. */
TW_MUST_USE tw_status tw_reader_read(tw_reader *reader, const char *part, void *buffer,
                                     size_t size);
/* The same for a size that the file itself claims. Mapped bytes are not copied. Nothing is
 * decompressed for a claim that the data cannot meet, or that the disk has no room for. */
TW_MUST_USE tw_status tw_reader_take(tw_reader *reader, const char *part, size_t size,
                                     tw_bytes *out_bytes);
/* The same for text that is to be parsed in memory, and so may not expand far. */
TW_MUST_USE tw_status tw_reader_take_header(tw_reader *reader, size_t size, tw_bytes *out_bytes);
/* Fails if any bytes are left, or if the checksum of compressed data is wrong. */
TW_MUST_USE tw_status tw_reader_finish(tw_reader *reader);
/* Reads on through compressed data, as far as that is quick, and fails if it is damaged. */
TW_MUST_USE tw_status tw_reader_verify(tw_reader *reader);

#endif

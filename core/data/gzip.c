#include "core/data/gzip.h"

#include <limits.h>

#define ZLIB_CONST
#include <zlib.h>

/* Added to the window size, this makes zlib expect gzip's header and checksum. */
enum {
    GZIP_WRAPPER = 16
};

typedef struct inflater {
    z_stream stream;
    const unsigned char *end;
    bool member_ended;
} inflater;

bool tw_gzip_recognize(const unsigned char *bytes, size_t size)
{
    return size >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b;
}

static void *allocate_for_zlib(void *context, unsigned count, unsigned item_size)
{
    return tw_allocate(context, count, item_size);
}

static void free_for_zlib(void *context, void *memory)
{
    tw_free(context, memory);
}

static tw_status inflate_error(const z_stream *stream, int result)
{
    if (result == Z_MEM_ERROR)
        return tw_out_of_memory();
    if (result == Z_BUF_ERROR)
        return tw_fail(TW_INVALID_DATA, "the gzip data is cut short");
    return tw_fail(TW_INVALID_DATA, "the gzip data is damaged: %s",
                   stream->msg ? stream->msg : zError(result));
}

static tw_status decompress(void *decompressor, void *buffer, uint32_t size, size_t *out_count)
{
    inflater *gzip = decompressor;
    z_stream *stream = &gzip->stream;
    stream->next_out = buffer;
    stream->avail_out = size;

    while (stream->avail_out == size) {
        size_t left = (size_t)(gzip->end - stream->next_in);
        if (gzip->member_ended) {
            if (left == 0)
                break;
            if (!tw_gzip_recognize(stream->next_in, left))
                return tw_fail(TW_INVALID_DATA, "stray bytes follow the gzip data");
            inflateReset(stream);
        }
        stream->avail_in = left < UINT_MAX ? (unsigned)left : UINT_MAX;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END)
            return inflate_error(stream, result);
        gzip->member_ended = result == Z_STREAM_END;
    }
    *out_count = size - stream->avail_out;
    return NULL;
}

tw_status tw_gzip_open(tw_context *context, const unsigned char *bytes, size_t size,
                       tw_reader *out_reader)
{
    inflater *gzip = tw_allocate(context, 1, sizeof *gzip);
    if (!gzip)
        return tw_out_of_memory();
    gzip->stream = (z_stream){
        .next_in = bytes, .zalloc = allocate_for_zlib, .zfree = free_for_zlib, .opaque = context};
    gzip->end = bytes + size;

    int result = inflateInit2(&gzip->stream, MAX_WBITS + GZIP_WRAPPER);
    if (result != Z_OK) {
        tw_free(context, gzip);
        if (result == Z_MEM_ERROR)
            return tw_out_of_memory();
        return tw_fail(TW_INTERNAL, "cannot start zlib: %s", zError(result));
    }
    *out_reader = (tw_reader){.context = context,
                              .size = size * TW_MOST_EXPANSION,
                              .decompress = decompress,
                              .decompressor = gzip};
    return NULL;
}

void tw_gzip_close(tw_reader *reader)
{
    inflater *gzip = reader->decompressor;
    inflateEnd(&gzip->stream);
    tw_free(reader->context, gzip);
}

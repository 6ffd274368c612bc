/* Decoded data of any size, kept out of the heap. Past TW_SPOOL_HEAP_BYTES it goes to an unlinked
 * temporary file, which is then mapped like a data file that needed no decoding. */
#ifndef TW_DATA_SPOOL_H
#define TW_DATA_SPOOL_H

#include "core/base/context.h"

enum {
    TW_SPOOL_HEAP_BYTES = 1 << 20
};

/* Bytes that are borrowed, such as part of a mapped file, or else came from a spool. */
typedef struct tw_bytes {
    const unsigned char *start;
    unsigned char *owned; /* start or NULL */
    size_t mapped_size;   /* of owned, or 0 if it lies in the heap */
} tw_bytes;

/* Leaves the bytes zeroed. Accepts borrowed and zeroed ones. */
void tw_bytes_release(tw_context *context, tw_bytes *bytes);

/* Start one as {.context = context}, and end it with tw_spool_finish whatever happens. */
typedef struct tw_spool {
    tw_context *context;
    size_t size; /* of all that has been written */

    unsigned char *buffer;
    size_t buffered, capacity;
    const char *folder; /* of the file; NULL while there is none */
    int file;
} tw_spool;

/* Fails with TW_IO_ERROR if a spool of this size would fill the temporary folder. */
TW_MUST_USE tw_status tw_spool_check_room(size_t size);

/* A temporary folder that is full or cannot be written is TW_IO_ERROR. */
TW_MUST_USE tw_status tw_spool_write(tw_spool *spool, const void *bytes, size_t size);

/* Consumes and returns outcome, the status of filling the spool, or else fails itself. Success
 * gives all that was written, aligned for any type; failure leaves *out_bytes zeroed. */
TW_MUST_USE tw_status tw_spool_finish(tw_spool *spool, tw_status outcome, tw_bytes *out_bytes);

#endif

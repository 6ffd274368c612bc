/* The file is filled with write and not through its mapping, where a full disk would be SIGBUS. */
#include "core/data/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 256
};

void tw_bytes_release(tw_context *context, tw_bytes *bytes)
{
    if (bytes->mapped_size > 0)
        munmap(bytes->owned, bytes->mapped_size);
    else
        tw_free(context, bytes->owned);
    *bytes = (tw_bytes){0};
}

/* ---- The file ---- */

static tw_status cannot_store(const char *folder, int error_number)
{
    return tw_fail_system(TW_IO_ERROR, error_number,
                          "cannot keep a temporary file in %s (TMPDIR chooses another folder)",
                          folder);
}

/* /tmp comes last, since it often lies in memory. */
static const char *temporary_folder(void)
{
    const char *chosen = secure_getenv("TMPDIR");
    if (chosen && *chosen != '\0')
        return chosen;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

tw_status tw_spool_check_room(size_t size)
{
    if (size <= TW_SPOOL_HEAP_BYTES)
        return NULL;
    const char *folder = temporary_folder();
    struct statvfs disk;
    /* Not every file system tells its size. Writing will then show whether there is room. */
    if (statvfs(folder, &disk) != 0 || disk.f_blocks == 0)
        return NULL;
    size_t free_bytes = disk.f_bfree * disk.f_frsize;
    if (size <= free_bytes)
        return NULL;
    return tw_fail(TW_IO_ERROR,
                   "the data expands to %zu bytes, but %s has room for %zu; TMPDIR chooses "
                   "another folder",
                   size, folder, free_bytes);
}

static tw_status create_file(tw_spool *spool)
{
    const char *folder = temporary_folder();
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.trainwright-XXXXXX", folder) >= (int)sizeof path)
        return cannot_store(folder, ENAMETOOLONG);
    spool->file = mkostemp(path, O_CLOEXEC);
    if (spool->file < 0)
        return cannot_store(folder, errno);
    unlink(path);
    spool->folder = folder;
    return NULL;
}

static tw_status flush(tw_spool *spool)
{
    if (!spool->folder)
        TW_TRY(create_file(spool));
    for (size_t done = 0; done < spool->buffered;) {
        ssize_t written = write(spool->file, spool->buffer + done, spool->buffered - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            return cannot_store(spool->folder, written == 0 ? EIO : errno);
    }
    spool->buffered = 0;
    return NULL;
}

static tw_status map_file(tw_spool *spool, tw_bytes *out_bytes)
{
    TW_TRY(flush(spool));
    unsigned char *start = mmap(NULL, spool->size, PROT_READ, MAP_PRIVATE, spool->file, 0);
    if (start == MAP_FAILED)
        return errno == ENOMEM ? tw_out_of_memory() : cannot_store(spool->folder, errno);
    *out_bytes = (tw_bytes){start, start, spool->size};
    return NULL;
}

/* ---- The buffer ---- */

/* Makes room for more bytes, as far as the heap's share allows. */
static tw_status grow(tw_spool *spool, size_t more)
{
    size_t capacity = spool->capacity > 0 ? spool->capacity : FIRST_CAPACITY;
    while (capacity - spool->buffered < more && capacity < TW_SPOOL_HEAP_BYTES)
        capacity *= 2;
    if (capacity == spool->capacity)
        return NULL;

    unsigned char *grown = tw_allocate_uninitialized(spool->context, capacity);
    if (!grown)
        return tw_out_of_memory();
    if (spool->buffer)
        memcpy(grown, spool->buffer, spool->buffered);
    tw_free(spool->context, spool->buffer);
    spool->buffer = grown;
    spool->capacity = capacity;
    return NULL;
}

static tw_status hand_over_buffer(tw_spool *spool, tw_bytes *out_bytes)
{
    TW_TRY(grow(spool, 0)); /* so that even no bytes have an address */
    *out_bytes = (tw_bytes){.start = spool->buffer, .owned = spool->buffer};
    spool->buffer = NULL;
    return NULL;
}

tw_status tw_spool_write(tw_spool *spool, const void *bytes, size_t size)
{
    TW_TRY(grow(spool, size));
    for (size_t done = 0; done < size;) {
        if (spool->buffered == spool->capacity)
            TW_TRY(flush(spool));
        size_t room = spool->capacity - spool->buffered;
        size_t piece = size - done < room ? size - done : room;
        memcpy(spool->buffer + spool->buffered, (const unsigned char *)bytes + done, piece);
        spool->buffered += piece;
        spool->size += piece;
        done += piece;
    }
    return NULL;
}

tw_status tw_spool_finish(tw_spool *spool, tw_status outcome, tw_bytes *out_bytes)
{
    *out_bytes = (tw_bytes){0};
    if (!outcome)
        outcome = spool->folder ? map_file(spool, out_bytes) : hand_over_buffer(spool, out_bytes);
    /* A network file system may report a failed write only now. */
    if (spool->folder && close(spool->file) != 0 && errno != EINTR && !outcome) {
        outcome = cannot_store(spool->folder, errno);
        tw_bytes_release(spool->context, out_bytes);
    }
    tw_free(spool->context, spool->buffer);
    *spool = (tw_spool){.context = spool->context};
    return outcome;
}

/* The linker sends the core's calls of NAME to __wrap_NAME; see CMakeLists.txt. */
#include "tests/endurance/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/endurance/wrapping.h"

enum {
    MOST_DESCRIPTORS = 1024
};

/* What a call does. */
typedef enum effect {
    READS,
    TAKES_ROOM,
    STORES_DATA,
} effect;

static struct {
    tw_disk_fault fault;
    size_t number; /* 0 while nothing is to fail */
    size_t count;
    tw_disk_outcome outcome;
} disk;

void tw_disk_fail(size_t number, tw_disk_fault fault)
{
    disk.fault = fault;
    disk.number = number;
    disk.count = 0;
    disk.outcome = (tw_disk_outcome){0};
}

tw_disk_outcome tw_disk_recover(void)
{
    disk.number = 0;
    return disk.outcome;
}

/* Sets errno if it does. */
static bool fails(const char *call, effect what)
{
    if (disk.number == 0)
        return false;
    bool is_first = !disk.fault.is_short && ++disk.count == disk.number;
    if (is_first)
        disk.outcome.call = call;
    else if (!disk.outcome.call || !disk.fault.persistent || what == READS)
        return false;
    disk.outcome.risks_data |= what == STORES_DATA && disk.fault.error_number != EINTR;
    errno = disk.fault.error_number;
    return true;
}

static effect effect_of_flushing(int file)
{
    struct stat info;
    bool has_data = (fcntl(file, F_GETFL) & O_ACCMODE) != O_RDONLY && fstat(file, &info) == 0 &&
                    info.st_size > 0;
    return has_data ? STORES_DATA : READS;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */

/* ---- Descriptors ---- */

TW_WRAPS(open);
TW_WRAPS(openat);
TW_WRAPS(mkostemp);
TW_WRAPS(write);
TW_WRAPS(fsync);
TW_WRAPS(fdatasync);
TW_WRAPS(close);

static int open_in(int folder, const char *path, int flags, va_list arguments)
{
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    bool is_for_removal = flags & O_NOFOLLOW;
    if (!is_for_removal && fails("open", flags & O_CREAT ? TAKES_ROOM : READS))
        return -1;
    return __real_openat(folder, path, flags, mode);
}

int __wrap_open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int file = open_in(AT_FDCWD, path, flags, arguments);
    va_end(arguments);
    return file;
}

int __wrap_openat(int folder, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int file = open_in(folder, path, flags, arguments);
    va_end(arguments);
    return file;
}

int __wrap_mkostemp(char *path, int flags)
{
    return fails("mkostemp", TAKES_ROOM) ? -1 : __real_mkostemp(path, flags);
}

ssize_t __wrap_write(int file, const void *bytes, size_t size)
{
    if (disk.number > 0 && disk.fault.is_short && ++disk.count == disk.number) {
        disk.outcome.call = "write";
        return __real_write(file, bytes, (size + 1) / 2);
    }
    return fails("write", STORES_DATA) ? -1 : __real_write(file, bytes, size);
}

/* Waiting for the real disk would only take time. */
int __wrap_fsync(int file)
{
    return fails("fsync", effect_of_flushing(file)) ? -1 : 0;
}

int __wrap_fdatasync(int file)
{
    return __wrap_fsync(file);
}

/* As on Linux, the descriptor is gone even after a failure. */
int __wrap_close(int file)
{
    effect what = effect_of_flushing(file);
    int result = __real_close(file);
    return fails("close", what) ? -1 : result;
}

/* ---- Paths ---- */

TW_WRAPS(rename);
TW_WRAPS(renameat);
TW_WRAPS(mkdir);
TW_WRAPS(truncate);

int __wrap_rename(const char *from, const char *to)
{
    return __wrap_renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int __wrap_renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return fails("rename", STORES_DATA) ? -1 : __real_renameat(from_folder, from, to_folder, to);
}

int __wrap_mkdir(const char *path, mode_t mode)
{
    return fails("mkdir", TAKES_ROOM) ? -1 : __real_mkdir(path, mode);
}

int __wrap_truncate(const char *path, off_t size)
{
    return fails("truncate", STORES_DATA) ? -1 : __real_truncate(path, size);
}

/* ---- Streams. The C library's own calls cannot be reached, so its streams get other ones. ---- */

TW_WRAPS(fopen);
TW_WRAPS(fileno);

/* By descriptor. The address of an entry is its stream's cookie. */
static FILE *streams[MOST_DESCRIPTORS];

static int descriptor_of(const void *cookie)
{
    return (int)((FILE *const *)cookie - streams);
}

/* As the C library does, it goes on after a short write and stops at any error. */
static ssize_t write_stream(void *cookie, const char *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t written = __wrap_write(descriptor_of(cookie), bytes + done, size - done);
        if (written < 0)
            break;
        done += (size_t)written;
    }
    return (ssize_t)done;
}

static int close_stream(void *cookie)
{
    streams[descriptor_of(cookie)] = NULL;
    return __wrap_close(descriptor_of(cookie));
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
    if (disk.number == 0 || mode[0] == 'r')
        return __real_fopen(path, mode);
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (mode[0] == 'a' ? O_APPEND : O_TRUNC);
    int file = __wrap_open(path, flags | (strchr(mode, 'x') ? O_EXCL : 0), DEFFILEMODE);
    if (file < 0 || file >= MOST_DESCRIPTORS)
        return NULL;
    cookie_io_functions_t functions = {.write = write_stream, .close = close_stream};
    streams[file] = fopencookie(&streams[file], "w", functions);
    return streams[file];
}

int __wrap_fileno(FILE *stream)
{
    for (int file = 0; file < MOST_DESCRIPTORS; file++)
        if (streams[file] == stream)
            return file;
    return __real_fileno(stream);
}

/* NOLINTEND(bugprone-reserved-identifier) */

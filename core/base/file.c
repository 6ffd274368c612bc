#include "core/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/arena.h"

enum {
    BUFFER_BYTES = 64 * 1024,
    MOST_LINKS = 40 /* as in Linux */
};

struct tw_output {
    tw_arena arena;
    const char *path; /* as given, for messages */
    int file;
    int error_number; /* of the first failure */

    /* Holding the folder open lets the process change its working folder meanwhile. */
    int folder;         /* -1 where the target is written directly */
    const char *name;   /* of the target, in folder */
    char temporary[64]; /* in folder; empty unless that file exists */

    size_t buffered;
    unsigned char buffer[BUFFER_BYTES];
};

tw_code tw_path_error_code(int error_number)
{
    switch (error_number) {
    case ENOMEM:
        return TW_OUT_OF_MEMORY;
    case EINTR:
    case EIO:
    case ENOSPC:
    case EDQUOT:
    case EMFILE:
    case ENFILE:
        return TW_IO_ERROR;
    default:
        return TW_INVALID_ARGUMENT;
    }
}

static tw_status cannot_read(const char *path, int error_number)
{
    bool missing = error_number == ENOENT || error_number == ENOTDIR;
    return tw_fail_system(missing ? TW_NOT_FOUND : tw_path_error_code(error_number), error_number,
                          "cannot read %s", path);
}

static tw_status cannot_write(const char *path, int error_number)
{
    return tw_fail_system(tw_path_error_code(error_number), error_number, "cannot write %s", path);
}

static tw_status map_file(int file, const char *path, tw_mapping *out_mapping)
{
    struct stat info;
    if (fstat(file, &info) != 0)
        return cannot_read(path, errno);
    if (!S_ISREG(info.st_mode))
        return tw_fail(TW_INVALID_ARGUMENT, "cannot read %s: it is a %s, expected a regular file",
                       path, S_ISDIR(info.st_mode) ? "folder" : "device or pipe");

    /* Nothing can be mapped for an empty file, but its readers still get a valid address. */
    size_t size = (size_t)info.st_size;
    const void *bytes = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : "";
    if (bytes == MAP_FAILED)
        return cannot_read(path, errno);
    *out_mapping = (tw_mapping){bytes, size};
    return NULL;
}

tw_status tw_mapping_open(const char *path, tw_mapping *out_mapping)
{
    *out_mapping = (tw_mapping){0};
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return cannot_read(path, errno);
    tw_status status = map_file(file, path, out_mapping);
    close(file);
    return status;
}

void tw_mapping_close(tw_mapping *mapping)
{
    if (mapping->size > 0)
        munmap((void *)mapping->bytes, mapping->size);
    *mapping = (tw_mapping){0};
}

void tw_mapping_evict(const tw_mapping *mapping, const void *start, size_t size)
{
    /* Outside a file's mapping, this advice would discard data. */
    size_t offset = (uintptr_t)start - (uintptr_t)mapping->bytes;
    if (offset >= mapping->size || size > mapping->size - offset)
        return;
    size_t lead = offset % (size_t)sysconf(_SC_PAGESIZE);
    madvise((void *)(mapping->bytes + offset - lead), lead + size, MADV_DONTNEED);
}

/* Sets the output's folder and name to those of path, which may be relative to its present folder.
 * Keeps and cuts path. Like the next three functions, returns an errno value or 0. */
static int enter_folder(tw_output *output, char *path)
{
    char *slash = strrchr(path, '/');
    const char *folder_path = ".";
    if (slash) {
        folder_path = slash == path ? "/" : path;
        *slash = '\0';
    }
    output->name = slash ? slash + 1 : path;
    if (output->name[0] == '\0')
        return ENOENT;

    int folder = openat(output->folder >= 0 ? output->folder : AT_FDCWD, folder_path,
                        O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno;
    if (output->folder >= 0)
        close(output->folder);
    output->folder = folder;
    return 0;
}

/* Follows symbolic links to the target, which need not exist yet. */
static int find_target(tw_output *output)
{
    char link[PATH_MAX + 1];
    const char *next = output->path;
    for (int links = 0; links <= MOST_LINKS; links++) {
        char *path = tw_arena_copy_text(&output->arena, next);
        int error_number = path ? enter_folder(output, path) : ENOMEM;
        if (error_number)
            return error_number;

        ssize_t length = readlinkat(output->folder, output->name, link, PATH_MAX);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT ? 0 : errno;
        link[length] = '\0';
        next = link;
    }
    return ELOOP;
}

static int create_temporary(tw_output *output, mode_t mode)
{
    static atomic_uint serial;
    do {
        snprintf(output->temporary, sizeof output->temporary, ".trainwright-%ld-%u.tmp",
                 (long)getpid(), atomic_fetch_add(&serial, 1));
        output->file = openat(output->folder, output->temporary,
                              O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (output->file < 0 && errno == EEXIST);

    if (output->file >= 0)
        return 0;
    output->temporary[0] = '\0';
    return errno;
}

static int open_output(tw_output *output)
{
    struct stat info;
    bool exists = stat(output->path, &info) == 0;
    if (exists && !S_ISREG(info.st_mode)) {
        output->file = open(output->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return output->file < 0 ? errno : 0;
    }
    /* Renaming would replace even a write-protected file. */
    if (exists && faccessat(AT_FDCWD, output->path, W_OK, AT_EACCESS) != 0)
        return errno;

    mode_t mode = exists ? info.st_mode & ACCESSPERMS : DEFFILEMODE;
    int error_number = find_target(output);
    if (!error_number)
        error_number = create_temporary(output, mode);
    /* Undoes the umask. A file system without permissions refuses, which does no harm. */
    if (!error_number && exists)
        fchmod(output->file, mode);
    return error_number;
}

tw_status tw_output_create(tw_context *context, const char *path, tw_output **out_output)
{
    *out_output = NULL;
    tw_output *output = tw_allocate(context, 1, sizeof *output);
    if (!output)
        return tw_out_of_memory();
    output->arena.context = context;
    output->file = -1;
    output->folder = -1;
    output->path = tw_arena_copy_text(&output->arena, path);

    int error_number = output->path ? open_output(output) : ENOMEM;
    if (error_number) {
        tw_output_destroy(output);
        return cannot_write(path, error_number);
    }
    *out_output = output;
    return NULL;
}

static void write_through(tw_output *output, const unsigned char *bytes, size_t size)
{
    while (size > 0 && !output->error_number) {
        ssize_t written = write(output->file, bytes, size);
        if (written > 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (written == 0 || errno != EINTR) {
            output->error_number = written == 0 ? EIO : errno;
        }
    }
}

static void flush(tw_output *output)
{
    write_through(output, output->buffer, output->buffered);
    output->buffered = 0;
}

void tw_output_write(tw_output *output, const void *bytes, size_t size)
{
    if (size > BUFFER_BYTES - output->buffered)
        flush(output);
    if (size >= BUFFER_BYTES) {
        write_through(output, bytes, size);
    } else if (size > 0) {
        memcpy(output->buffer + output->buffered, bytes, size);
        output->buffered += size;
    }
}

/* Makes a rename outlast a power cut, where the folder allows it. */
static void sync_folder(int folder)
{
    int readable = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    if (readable < 0)
        return;
    fsync(readable);
    close(readable);
}

/* Returns an errno value or 0. */
static int finish_output(tw_output *output)
{
    bool direct = output->folder < 0;
    if (!direct && fsync(output->file) != 0 && errno != EINVAL)
        return errno;

    int file = output->file;
    output->file = -1;
    if (close(file) != 0)
        return errno;
    if (direct)
        return 0;

    if (renameat(output->folder, output->temporary, output->folder, output->name) != 0)
        return errno;
    output->temporary[0] = '\0';
    sync_folder(output->folder);
    return 0;
}

tw_status tw_output_commit(tw_output *output)
{
    flush(output);
    if (!output->error_number)
        output->error_number = finish_output(output);
    if (output->error_number)
        return tw_fail_system(TW_IO_ERROR, output->error_number, "cannot write %s", output->path);
    return NULL;
}

void tw_output_destroy(tw_output *output)
{
    if (!output)
        return;
    if (output->file >= 0)
        close(output->file);
    if (output->temporary[0] != '\0')
        unlinkat(output->folder, output->temporary, 0);
    if (output->folder >= 0)
        close(output->folder);

    tw_context *context = output->arena.context;
    tw_arena_release(&output->arena);
    tw_free(context, output);
}

tw_status tw_output_check(tw_context *context, const char *path)
{
    /* Opening a pipe would wait for its reader, and closing it would tell the reader to stop. */
    struct stat info;
    if (stat(path, &info) == 0 && S_ISFIFO(info.st_mode))
        return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 ? NULL : cannot_write(path, errno);

    tw_output *output;
    TW_TRY(tw_output_create(context, path, &output));
    tw_output_destroy(output);
    return NULL;
}

tw_status tw_make_folders(const char *path)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/", path) >= (int)sizeof folder)
        return tw_fail_system(TW_INVALID_ARGUMENT, ENAMETOOLONG, "cannot create %s", path);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(folder, F_OK) != 0 && mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
            return tw_fail_system(tw_path_error_code(errno), errno, "cannot create %s", path);
        *slash = '/';
    }
    return NULL;
}

static bool same_existing_file(const char *first, const char *second)
{
    struct stat first_info;
    struct stat second_info;
    return stat(first, &first_info) == 0 && stat(second, &second_info) == 0 &&
           first_info.st_dev == second_info.st_dev && first_info.st_ino == second_info.st_ino;
}

/* Writes the path of the folder that holds path, and returns the name in that folder. */
static const char *split_path(const char *path, char folder[PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    snprintf(folder, PATH_MAX, "%.*s.", (int)(name - path), path);
    return name;
}

bool tw_same_file(const char *first, const char *second)
{
    char first_folder[PATH_MAX];
    char second_folder[PATH_MAX];
    bool same_name =
        strcmp(split_path(first, first_folder), split_path(second, second_folder)) == 0;
    return same_existing_file(first, second) ||
           (same_name && same_existing_file(first_folder, second_folder));
}

#include "core/checkpoint/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"

enum {
    ENTRIES_AT_ONCE = 8
};

/* NULL when memory runs out. */
static const char *partial_path(const char *path, tw_arena *arena)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return tw_arena_format(arena, "%.*s" TW_PARTIAL_SUFFIX, (int)length, path);
}

tw_status tw_folder_begin(const char *path, tw_arena *arena, const char **out_partial)
{
    struct stat info;
    if (lstat(path, &info) == 0)
        return tw_fail(TW_INVALID_ARGUMENT, "%s exists already; choose a new path", path);
    *out_partial = partial_path(path, arena);
    if (!*out_partial)
        return tw_out_of_memory();

    tw_folder_discard(*out_partial);
    if (mkdir(*out_partial, ACCESSPERMS) == 0)
        return NULL;
    return tw_fail_system(tw_path_error_code(errno), errno, "cannot create %s", *out_partial);
}

tw_status tw_folder_publish(const char *partial, const char *path)
{
    if (rename(partial, path) != 0)
        return tw_fail_system(TW_IO_ERROR, errno, "cannot rename %s to %s", partial, path);

    /* Not every folder can be opened and synced, and the rename stands either way. */
    char parent_path[PATH_MAX];
    snprintf(parent_path, sizeof parent_path, "%s/..", path);
    int parent = open(parent_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent >= 0) {
        fsync(parent);
        close(parent);
    }
    return NULL;
}

/* Unlike readdir, this works when memory has run out. */
static void empty_folder(int folder)
{
    struct dirent64 room[ENTRIES_AT_ONCE];
    for (ssize_t size; (size = getdents64(folder, room, sizeof room)) > 0;) {
        for (const char *next = (const char *)room; next < (const char *)room + size;) {
            const struct dirent64 *entry = (const struct dirent64 *)next;
            unlinkat(folder, entry->d_name, 0);
            next += entry->d_reclen;
        }
    }
}

void tw_folder_discard(const char *partial)
{
    int folder = open(partial, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) {
        if (errno == ELOOP || errno == ENOTDIR)
            unlink(partial);
        return;
    }
    empty_folder(folder);
    close(folder);
    rmdir(partial);
}

tw_status tw_folder_remove(const char *path, tw_arena *arena)
{
    const char *partial = partial_path(path, arena);
    if (!partial)
        return tw_out_of_memory();
    if (rename(path, partial) != 0)
        return tw_fail_system(TW_IO_ERROR, errno, "cannot remove %s", path);
    tw_folder_discard(partial);
    return NULL;
}

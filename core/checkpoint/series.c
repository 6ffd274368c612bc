#include "core/checkpoint/series.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/checkpoint/folder.h"

#define NAME_PREFIX "step-"
#define NAME_FORMAT NAME_PREFIX "%08" PRId64

const char *tw_series_path(const tw_series *series, int64_t step, tw_arena *arena)
{
    return tw_arena_format(arena, "%s/" NAME_FORMAT, series->path, step);
}

/* What follows a checkpoint's name at the start of name, or NULL if there is none. */
static const char *parse_name(const char *name, int64_t *out_step)
{
    if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
        return NULL;
    *out_step = strtoll(name + strlen(NAME_PREFIX), NULL, 10);
    char own_name[sizeof NAME_PREFIX "-9223372036854775808"];
    size_t length = (size_t)snprintf(own_name, sizeof own_name, NAME_FORMAT, *out_step);
    return *out_step >= 0 && strncmp(name, own_name, length) == 0 ? name + length : NULL;
}

/* Like realpath, but the end of path need not exist. */
static bool resolve(const char *path, char resolved[PATH_MAX])
{
    char whole[PATH_MAX];
    char start[PATH_MAX];
    if (snprintf(whole, PATH_MAX, "%s%s", path[0] == '/' ? "" : "./", path) >= PATH_MAX)
        return false;
    for (size_t length = strlen(whole); length > 0; length--) {
        char real[PATH_MAX];
        if (whole[length] != '/' && whole[length] != '\0')
            continue;
        snprintf(start, PATH_MAX, "%.*s", (int)length, whole);
        if (realpath(start, real))
            return snprintf(resolved, PATH_MAX, "%s%s", real, whole + length) < PATH_MAX;
    }
    return false;
}

bool tw_series_claims(const tw_series *series, const char *path)
{
    char folder[PATH_MAX];
    char file[PATH_MAX];
    if (!resolve(series->path, folder) || !resolve(path, file))
        return false;
    size_t length = strlen(folder);
    if (strncmp(file, folder, length) != 0 || file[length] != '/')
        return false;

    char *name = file + length + strspn(file + length, "/");
    name[strcspn(name, "/")] = '\0';
    int64_t step;
    const char *suffix = parse_name(name, &step);
    return suffix && (*suffix == '\0' || strcmp(suffix, TW_PARTIAL_SUFFIX) == 0);
}

static tw_status visit(tw_series *series, const char *name)
{
    int64_t step;
    const char *suffix = parse_name(name, &step);
    if (suffix && *suffix == '\0')
        return TW_APPEND(&series->arena, &series->steps, step) ? NULL : tw_out_of_memory();
    if (!suffix || strcmp(suffix, TW_PARTIAL_SUFFIX) != 0)
        return NULL;

    const char *leftover = tw_arena_format(&series->arena, "%s/%s", series->path, name);
    if (!leftover)
        return tw_out_of_memory();
    tw_folder_discard(leftover);
    return NULL;
}

static int compare_steps(const void *first, const void *second)
{
    int64_t a = *(const int64_t *)first;
    int64_t b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

static tw_status survey(tw_series *series)
{
    for (;;) {
        errno = 0;
        /* NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream */
        const struct dirent *entry = readdir(series->folder);
        if (!entry)
            break;
        TW_TRY(visit(series, entry->d_name));
    }
    if (errno != 0)
        return tw_fail_system(TW_IO_ERROR, errno, "cannot read %s", series->path);
    if (series->steps.count > 0)
        qsort(series->steps.items, series->steps.count, sizeof(int64_t), compare_steps);
    return NULL;
}

static tw_status check_writable(tw_series *series)
{
    const char *trial = tw_series_path(series, INT64_MAX, &series->arena);
    if (!trial)
        return tw_out_of_memory();
    const char *partial;
    TW_TRY(tw_folder_begin(trial, &series->arena, &partial));
    tw_folder_discard(partial);
    return NULL;
}

tw_status tw_series_open(tw_series *series, tw_context *context, const char *path)
{
    *series = (tw_series){.arena = {.context = context}, .path = path};
    TW_TRY(tw_make_folders(series->path));
    series->folder = opendir(path);
    if (!series->folder)
        return tw_fail_system(tw_path_error_code(errno), errno, "cannot open %s", path);
    /* A file system without locks is still of use. */
    if (flock(dirfd(series->folder), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return tw_fail(TW_INVALID_ARGUMENT, "another run is using %s; choose another folder", path);
    TW_TRY(check_writable(series));
    return survey(series);
}

tw_status tw_series_mirror(tw_series *series, tw_context *context, const char *path,
                           const int64_t *steps, size_t count)
{
    *series = (tw_series){.arena = {.context = context}, .path = path};
    for (size_t i = 0; i < count; i++)
        if (!TW_APPEND(&series->arena, &series->steps, steps[i]))
            return tw_out_of_memory();
    return NULL;
}

void tw_series_close(tw_series *series)
{
    if (series->folder)
        closedir(series->folder);
    tw_arena_release(&series->arena);
}

tw_status tw_series_add(tw_series *series, int64_t step, size_t kept_count, tw_arena *scratch)
{
    if (!TW_APPEND(&series->arena, &series->steps, step))
        return tw_out_of_memory();
    int64_t *steps = series->steps.items;
    while (series->steps.count > kept_count) {
        const char *oldest = tw_series_path(series, steps[0], scratch);
        if (!oldest)
            return tw_out_of_memory();
        /* The user may have moved it away. */
        if (series->folder && access(oldest, F_OK) == 0)
            TW_TRY(tw_folder_remove(oldest, scratch));
        series->steps.count--;
        memmove(steps, steps + 1, series->steps.count * sizeof *steps);
    }
    return NULL;
}

tw_status tw_series_set_aside(tw_series *series)
{
    int64_t step = series->steps.items[--series->steps.count];
    if (!series->folder)
        return NULL;
    const char *path = tw_series_path(series, step, &series->arena);
    for (int number = 1;; number++) {
        char *aside = path ? tw_arena_format(&series->arena, "%s.damaged-%d", path, number) : NULL;
        if (!aside)
            return tw_out_of_memory();
        if (access(aside, F_OK) != 0)
            return tw_folder_publish(path, aside);
    }
}

#include "tests/endurance/outputs.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/map.h"

enum {
    OPEN_FOLDERS = 4,
    SECONDS_COLUMN = 3,
};

static const char EVENTS[] = "events.out.tfevents";

/* nftw passes nothing along. */
static tw_outputs *growing;

static uint64_t hash_csv_log(const char *text, size_t size)
{
    uint64_t hash = 0;
    size_t column = 0;
    for (size_t i = 0; i < size; i++) {
        column = text[i] == '\n' ? 0 : column + (text[i] == ',');
        if (column != SECONDS_COLUMN)
            hash = tw_hash_combine(hash, (uint64_t)text[i]);
    }
    return hash;
}

static bool is_json(const char *text, size_t size)
{
    json_t *value = json_loadb(text, size, 0, NULL);
    bool is_valid = value != NULL;
    json_decref(value);
    return is_valid;
}

static void describe(tw_saved_file *file, const char *contents)
{
    bool is_events = strstr(file->path, EVENTS);
    bool is_csv = strstr(file->path, ".csv");
    file->is_log = is_events || is_csv;
    uint64_t hash = tw_hash(contents, file->size);
    if (is_events)
        hash = file->size;
    else if (is_csv)
        hash = hash_csv_log(contents, file->size);
    else if (strstr(file->path, "trace"))
        hash = is_json(contents, file->size);
    const char *name = is_events ? EVENTS : file->path;
    /* A dump's name starts with the number of plans that have been tried. */
    if (strstr(name, ".txt"))
        name = strchr(name, '-');
    file->hash = tw_hash_combine(hash, tw_hash(name, strlen(name)));
}

static int read_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    if (place->level == 0)
        return 0;
    if (growing->count == TW_COUNT_OF(growing->files))
        return -1;
    tw_saved_file *file = &growing->files[growing->count++];
    *file = (tw_saved_file){.is_folder = kind == FTW_D};
    snprintf(file->path, sizeof file->path, "%s", path);
    if (growing->count > 1)
        file->start = file[-1].start + file[-1].size;

    char *contents = growing->bytes + file->start;
    if (!file->is_folder) {
        int source = open(path, O_RDONLY);
        file->size = (size_t)read(source, contents, sizeof growing->bytes - file->start);
        if (close(source) != 0 || file->size != (size_t)info->st_size)
            return -1;
    }
    describe(file, contents);
    return 0;
}

void tw_outputs_read(const char *folder, tw_outputs *out_copy)
{
    out_copy->count = 0;
    growing = out_copy;
    if (nftw(folder, read_entry, OPEN_FOLDERS, FTW_PHYS) != 0)
        err(EXIT_FAILURE, "cannot copy %s", folder);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind;
    return place->level > 0 ? remove(path) : 0;
}

static bool write_entry(const tw_saved_file *file, const char *contents)
{
    if (file->is_folder)
        return mkdir(file->path, ACCESSPERMS) == 0;
    int target = open(file->path, O_WRONLY | O_CREAT, DEFFILEMODE);
    return write(target, contents, file->size) == (ssize_t)file->size && close(target) == 0;
}

void tw_outputs_clear(const char *folder)
{
    if (nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) != 0)
        err(EXIT_FAILURE, "cannot clear %s", folder);
}

void tw_outputs_restore(const char *folder, const tw_outputs *copy)
{
    tw_outputs_clear(folder);
    for (size_t i = 0; i < copy->count; i++)
        if (!write_entry(&copy->files[i], copy->bytes + copy->files[i].start))
            err(EXIT_FAILURE, "cannot restore %s", copy->files[i].path);
}

const tw_saved_file *tw_outputs_find(const tw_outputs *copy, const char *path)
{
    for (size_t i = 0; i < copy->count; i++)
        if (strcmp(copy->files[i].path, path) == 0)
            return &copy->files[i];
    return NULL;
}

bool tw_outputs_hold(const tw_outputs *copy, const tw_saved_file *file)
{
    for (size_t i = 0; i < copy->count; i++)
        if (copy->files[i].hash == file->hash)
            return true;
    return false;
}

#include "core/device/plugin_files.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/device/library_file.h"

#define FILE_SUFFIX ".so"
#define PATH_VARIABLE "TRAINWRIGHT_PLUGIN_PATH"

static const tw_plugin *find_listed(const tw_plugins *plugins, const char *name)
{
    for (size_t i = 0; i < plugins->count; i++)
        if (strcmp(plugins->items[i].name, name) == 0)
            return &plugins->items[i];
    return NULL;
}

/* False when memory runs out. */
static bool add_if_plugin(tw_arena *arena, const tw_plugin_kind *kind, const char *folder,
                          const char *file, tw_plugins *plugins)
{
    size_t length = strlen(file);
    size_t frame = strlen(kind->file_prefix) + strlen(FILE_SUFFIX);
    if (length <= frame || strncmp(file, kind->file_prefix, strlen(kind->file_prefix)) != 0 ||
        strcmp(file + length - strlen(FILE_SUFFIX), FILE_SUFFIX) != 0)
        return true;

    tw_plugin plugin = {
        .name =
            tw_arena_format(arena, "%.*s", (int)(length - frame), file + strlen(kind->file_prefix)),
        .path = tw_arena_format(arena, "%s/%s", folder, file),
    };
    if (!plugin.name || !plugin.path)
        return false;
    return find_listed(plugins, plugin.name) || TW_APPEND(arena, plugins, plugin);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const tw_plugin *)a)->name, ((const tw_plugin *)b)->name);
}

/* A folder that cannot be read holds no plugins. */
static tw_status scan_folder(tw_arena *arena, const tw_plugin_kind *kind, const char *folder,
                             tw_plugins *plugins)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOMEM ? tw_out_of_memory() : NULL;
    size_t first = plugins->count;
    bool has_memory = true;
    for (struct dirent *entry = readdir(listing); entry && has_memory; entry = readdir(listing))
        has_memory = add_if_plugin(arena, kind, folder, entry->d_name, plugins);
    closedir(listing);

    if (plugins->count > first)
        qsort(plugins->items + first, plugins->count - first, sizeof(tw_plugin), compare_names);
    return has_memory ? NULL : tw_out_of_memory();
}

/* Unlike in PATH, an empty entry does not stand for the working directory. */
static tw_status scan_search_path(tw_arena *arena, const tw_plugin_kind *kind, tw_plugins *plugins)
{
    const char *variable = secure_getenv(PATH_VARIABLE);
    if (!variable)
        return NULL;
    char *rest = tw_arena_copy_text(arena, variable);
    if (!rest)
        return tw_out_of_memory();
    while (rest) {
        const char *folder = strsep(&rest, ":");
        if (*folder)
            TW_TRY(scan_folder(arena, kind, folder, plugins));
    }
    return NULL;
}

static tw_status scan_library_folder(tw_arena *arena, const tw_plugin_kind *kind,
                                     tw_plugins *plugins)
{
    static const char anchor = 0;
    Dl_info library;
    char path[PATH_MAX];
    if (!dladdr(&anchor, &library))
        return NULL;
    if (!realpath(library.dli_fname, path))
        return errno == ENOMEM ? tw_out_of_memory() : NULL;
    char *last_slash = strrchr(path, '/');
    if (last_slash)
        *last_slash = '\0';
    return scan_folder(arena, kind, path, plugins);
}

tw_status tw_plugin_files_list(tw_arena *arena, const tw_plugin_kind *kind, tw_plugins *out_plugins)
{
    *out_plugins = (tw_plugins){0};
    TW_TRY(scan_search_path(arena, kind, out_plugins));
    TW_TRY(scan_library_folder(arena, kind, out_plugins));
    if (kind->built_in && !TW_APPEND(arena, out_plugins, (tw_plugin){.name = kind->built_in}))
        return tw_out_of_memory();
    return NULL;
}

static tw_status report_missing(tw_arena *arena, const tw_plugin_kind *kind, const char *name,
                                const tw_plugins *plugins)
{
    if (strstr(name, FILE_SUFFIX))
        return tw_fail(TW_NOT_FOUND, "no plugin for the %s '%s': a path needs a slash, as in ./%s",
                       kind->purpose, name, name);

    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < plugins->count; i++)
        tw_suggestion_offer(&suggestion, plugins->items[i].name);
    tw_text hint = {.arena = arena};
    if (suggestion.nearest)
        tw_text_append(&hint, " (the nearest is '%s')", suggestion.nearest);
    return tw_fail(TW_NOT_FOUND,
                   "no plugin for the %s '%s'%s: %s%s" FILE_SUFFIX
                   " is neither beside the library nor on " PATH_VARIABLE,
                   kind->purpose, name, tw_text_get(&hint), kind->file_prefix, name);
}

tw_status tw_plugin_file_find(tw_arena *arena, const tw_plugin_kind *kind, const char *name,
                              tw_plugin *out_plugin)
{
    if (strchr(name, '/')) {
        *out_plugin = (tw_plugin){name, name};
        if (access(name, F_OK) != 0)
            return tw_fail(TW_NOT_FOUND, "the plugin %s does not exist", name);
        return NULL;
    }

    tw_plugins plugins;
    TW_TRY(tw_plugin_files_list(arena, kind, &plugins));
    const tw_plugin *found = find_listed(&plugins, name);
    if (!found)
        return report_missing(arena, kind, name, &plugins);
    *out_plugin = *found;
    return NULL;
}

tw_status tw_plugin_file_open(const tw_plugin_kind *kind, const char *path, void **out_entry)
{
    TW_TRY(tw_library_file_check(path));
    errno = 0;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library && errno == ENOMEM)
        return tw_out_of_memory();
    if (!library)
        return tw_library_load_failure(dlerror());
    *out_entry = dlsym(library, kind->entry);
    return *out_entry ? NULL : tw_fail(TW_UNAVAILABLE, "it does not export %s", kind->entry);
}

tw_status tw_plugin_check_name(const tw_plugin_kind *kind, const tw_plugin *plugin,
                               const char *name)
{
    if (strchr(plugin->name, '/') || strcmp(plugin->name, name) == 0)
        return NULL;
    return tw_fail(TW_UNAVAILABLE,
                   "its %s table has the name '%s', expected the file's '%s'; rename one of them, "
                   "or give the plugin's path",
                   kind->table, name, plugin->name);
}

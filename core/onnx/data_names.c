#include "core/onnx/data_names.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "core/onnx/storage.h"
#include "core/onnx/wire.h"

#define SUFFIX ".data"

typedef struct location_search {
    const char *model_name;
    const char *location; /* in the model's bytes, without a terminator; NULL until found */
    size_t length;
} location_search;

tw_status tw_data_path_choose(const char *model_path, tw_arena *arena, const char **out_path)
{
    struct stat info;
    *out_path = tw_arena_format(arena, "%s" SUFFIX, model_path);
    for (size_t number = 1; *out_path && lstat(*out_path, &info) == 0; number++)
        *out_path = tw_arena_format(arena, "%s.%zu" SUFFIX, model_path, number);
    return *out_path ? NULL : tw_out_of_memory();
}

static bool is_data_name(const char *name, size_t length, const char *model_name)
{
    size_t stem = strlen(model_name);
    if (length < stem + strlen(SUFFIX))
        return false;
    size_t suffix = length - strlen(SUFFIX);
    if (memcmp(name, model_name, stem) != 0 || memcmp(name + suffix, SUFFIX, strlen(SUFFIX)) != 0)
        return false;

    for (size_t i = stem + 1; i < suffix; i++)
        if (!isdigit((unsigned char)name[i]))
            return false;
    return suffix == stem || (name[stem] == '.' && suffix > stem + 1);
}

static void note_location(void *user_data, const tw_wire_field *field)
{
    location_search *search = user_data;
    const char *text = (const char *)field->bytes;
    if (tw_wire_field_is(field, "value") && tw_wire_field_is(field->parent, "external_data") &&
        is_data_name(text, field->size, search->model_name)) {
        search->location = text;
        search->length = field->size;
    }
}

static bool succeeded(tw_status status)
{
    bool success = !status;
    tw_status_destroy(status);
    return success;
}

/* Consumes status. An old model that cannot be read must not keep the new one from being saved. */
static tw_status do_without(tw_context *context, tw_status status)
{
    if (tw_status_code(status) == TW_OUT_OF_MEMORY)
        return status;
    tw_log(context, TW_LOG_WARNING, "%s; if it has a data file, that stays behind",
           tw_status_message(status));
    tw_status_destroy(status);
    return NULL;
}

tw_status tw_data_path_in_use(const char *model_path, tw_arena *arena, const char **out_path)
{
    *out_path = NULL;
    struct stat info;
    tw_mapping file;
    if (stat(model_path, &info) != 0 || !S_ISREG(info.st_mode))
        return NULL;
    tw_status status = tw_mapping_open(model_path, &file);
    if (status)
        return do_without(arena->context, status);

    int folder_length = tw_folder_length(model_path);
    location_search search = {.model_name = model_path + folder_length};
    bool found =
        succeeded(tw_wire_scan(file.bytes, file.size, note_location, &search)) && search.location;
    const char *path = found ? tw_arena_format(arena, "%.*s%.*s", folder_length, model_path,
                                               (int)search.length, search.location)
                             : NULL;
    tw_mapping_close(&file);
    if (found && !path)
        return tw_out_of_memory();
    if (found && lstat(path, &info) == 0 && S_ISREG(info.st_mode))
        *out_path = path;
    return NULL;
}

#include "core/data/csv_schema.h"

#include <string.h>

#include "core/base/json_parser.h"

static tw_status malformed(void)
{
    return tw_fail(TW_INVALID_MODEL,
                   "the model's metadata '" TW_CSV_SCHEMA_KEY "' is malformed; expected a JSON "
                   "object with the lists of text 'features' and 'classes'");
}

static tw_status read_list(const json_t *array, tw_arena *arena, tw_text_list *list)
{
    if (!json_is_array(array))
        return malformed();
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *text = json_string_value(json_array_get(array, i));
        if (!text)
            return malformed();
        const char *copy = tw_arena_copy_text(arena, text);
        if (!copy || !TW_APPEND(arena, list, copy))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status read_schema(const json_t *object, tw_arena *arena, tw_csv_schema *schema)
{
    TW_TRY(read_list(json_object_get(object, "features"), arena, &schema->features));
    TW_TRY(read_list(json_object_get(object, "classes"), arena, &schema->classes));
    const char *label = json_string_value(json_object_get(object, "label"));
    schema->label = label ? tw_arena_copy_text(arena, label) : NULL;
    return label && !schema->label ? tw_out_of_memory() : NULL;
}

tw_status tw_csv_schema_parse(const char *json, tw_arena *arena, tw_csv_schema *out_schema)
{
    *out_schema = (tw_csv_schema){0};
    json_t *object;
    json_error_t error;
    TW_TRY(tw_json_parse(json, strlen(json), 0, &object, &error));
    tw_status status = read_schema(object, arena, out_schema);
    json_decref(object);
    return status;
}

/* NULL when memory runs out. */
static json_t *make_list(const tw_text_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        if (json_array_append_new(array, json_string(list->items[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

tw_status tw_csv_schema_format(const tw_csv_schema *schema, tw_arena *arena, const char **out_json)
{
    json_t *object = json_pack("{s:o, s:s?, s:o}", "features", make_list(&schema->features),
                               "label", schema->label, "classes", make_list(&schema->classes));
    size_t size = object ? json_dumpb(object, NULL, 0, 0) : 0;
    char *json = tw_arena_allocate(arena, size + 1, 1);
    bool is_whole = json && size > 0 && json_dumpb(object, json, size, 0) == size;
    json_decref(object);
    *out_json = json;
    return is_whole ? NULL : tw_out_of_memory();
}

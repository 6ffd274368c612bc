/* jansson's tree records neither where a value stood nor how a number was written. So the file is
 * first checked as a whole, and then decoded one member at a time. */
#include "core/train/option_file.h"

#include <jansson.h>
#include <limits.h>
#include <string.h>

#include "core/base/file.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Numbers are parsed from their text, so jansson need not find them to fit an integer. */
#define DECODING (JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL)

typedef struct reader {
    const char *path;
    const char *next, *end;
    size_t line;
    bool *seen; /* by row of the table */
    tw_option_values *values;
} reader;

static tw_status check_syntax(const reader *file)
{
    json_error_t error;
    json_t *root = json_loadb(file->next, (size_t)(file->end - file->next), DECODING, &error);
    if (!root) {
        if (error.text[0] == '\0' || json_error_code(&error) == json_error_out_of_memory)
            return tw_out_of_memory();
        return tw_fail(TW_INVALID_ARGUMENT, "%s:%d: invalid JSON: %s", file->path, error.line,
                       error.text);
    }
    bool is_object = json_is_object(root);
    json_decref(root);
    if (!is_object)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s:1: expected one JSON object, such as {\"epochs\": 3}", file->path);
    return NULL;
}

static void advance(reader *file, size_t bytes)
{
    for (; bytes > 0; bytes--, file->next++)
        file->line += *file->next == '\n';
}

static void skip_any_of(reader *file, const char *characters)
{
    while (file->next < file->end && strchr(characters, *file->next))
        advance(file, 1);
}

/* The value at the reader, which moves past it. The syntax is known to be right, so NULL means that
 * memory ran out. */
static json_t *decode(reader *file)
{
    json_error_t error;
    json_t *value = json_loadb(file->next, (size_t)(file->end - file->next),
                               DECODING | JSON_DISABLE_EOF_CHECK, &error);
    if (value)
        advance(file, (size_t)error.position);
    return value;
}

static tw_status assign_items(tw_option_values *values, const tw_option *option,
                              const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        if (!item)
            return tw_fail(TW_INVALID_ARGUMENT, "option '%s': item %zu is not a string",
                           option->info.name, i + 1);
        TW_TRY(tw_option_values_assign(values, option, item));
    }
    return NULL;
}

static const char *expected_json(tw_option_type type)
{
    switch (type) {
    case TW_OPTION_FLAG:
        return "true or false";
    case TW_OPTION_INTEGER:
    case TW_OPTION_REAL:
        return "a number";
    case TW_OPTION_LIST:
        return "a string or an array of strings";
    default:
        return "a string";
    }
}

/* source is the value as the file spells it. */
static tw_status assign_json(tw_option_values *values, const tw_option *option, const json_t *value,
                             const char *source)
{
    TW_TRY(tw_option_values_assign(values, option, NULL));
    if (json_is_null(value))
        return NULL;
    if (json_is_string(value))
        return tw_option_values_assign(values, option, json_string_value(value));

    tw_option_type type = option->info.type;
    if (type == TW_OPTION_LIST && json_is_array(value))
        return assign_items(values, option, value);
    bool takes_number = type == TW_OPTION_INTEGER || type == TW_OPTION_REAL;
    if ((takes_number && json_is_number(value)) ||
        (type == TW_OPTION_FLAG && json_is_boolean(value)))
        return tw_option_values_assign(values, option, source);

    const char *found = json_is_array(value) ? "an array" : source;
    return tw_fail(TW_INVALID_ARGUMENT, "option '%s': found %s, expected %s", option->info.name,
                   json_is_object(value) ? "an object" : found, expected_json(type));
}

static tw_status read_value(reader *file, const tw_option *option)
{
    const char *start = file->next;
    json_t *value = decode(file);
    if (!value)
        return tw_out_of_memory();
    const char *source =
        tw_arena_format(file->values->arena, "%.*s", (int)(file->next - start), start);
    tw_status status =
        source ? assign_json(file->values, option, value, source) : tw_out_of_memory();
    json_decref(value);
    return status;
}

static tw_status mark_seen(reader *file, const tw_option *option)
{
    bool *seen = &file->seen[option - tw_option_table];
    if (*seen)
        return tw_fail(TW_INVALID_ARGUMENT, "option '%s' appears twice", option->info.name);
    *seen = true;
    return NULL;
}

static tw_status read_member(reader *file)
{
    json_t *key = decode(file);
    if (!key)
        return tw_out_of_memory();
    const tw_option *option;
    tw_status lookup = tw_option_lookup(json_string_value(key), &option);
    json_decref(key);
    TW_TRY(lookup);
    if (option->offset == offsetof(tw_settings, config))
        return tw_fail(TW_INVALID_ARGUMENT, "a configuration file cannot name another");
    TW_TRY(mark_seen(file, option));

    skip_any_of(file, " \t\r\n:");
    return read_value(file, option);
}

static tw_status read_object(const char *path, const tw_mapping *mapping, tw_option_values *values)
{
    if (mapping->size == 0 || mapping->size > INT_MAX)
        return tw_fail(TW_INVALID_ARGUMENT, "%s: the file is %s; expected one JSON object", path,
                       mapping->size == 0 ? "empty" : "too large");

    reader file = {.path = path, .next = (const char *)mapping->bytes, .line = 1, .values = values};
    file.end = file.next + mapping->size;
    file.seen = tw_arena_allocate(values->arena, tw_option_count(), sizeof *file.seen);
    if (!file.seen)
        return tw_out_of_memory();

    const size_t mark_size = strlen(BYTE_ORDER_MARK);
    if (mapping->size >= mark_size && memcmp(file.next, BYTE_ORDER_MARK, mark_size) == 0)
        advance(&file, mark_size);
    TW_TRY(check_syntax(&file));

    skip_any_of(&file, " \t\r\n{");
    while (file.next < file.end && *file.next != '}') {
        size_t line = file.line;
        TW_TRY(tw_annotate(read_member(&file), "%s:%zu", path, line));
        skip_any_of(&file, " \t\r\n,");
    }
    return NULL;
}

tw_status tw_option_file_read(const char *path, tw_option_values *values)
{
    tw_mapping mapping;
    TW_TRY(tw_mapping_open(path, &mapping));
    tw_status status = read_object(path, &mapping, values);
    tw_mapping_close(&mapping);
    return status;
}

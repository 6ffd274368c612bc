/* jansson's tree records neither where a value stood nor how a number was written. So the file is
 * first checked as a whole, and then decoded one member at a time. */
#include "core/options/option_file.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "core/base/file.h"
#include "core/base/json_parser.h"
#include "core/base/number.h"
#include "core/data/wide_text.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Numbers are parsed from their text, so jansson need not find them to fit an integer. */
#define DECODING JSON_DECODE_INT_AS_REAL

typedef struct reader {
    const char *path;
    const char *next, *end;
    size_t line;
    bool *seen; /* by row of the table */
    tw_option_values *values;
} reader;

/* For the slips that jansson's own words do not name. */
static const char *remedy_for(const reader *file, const json_error_t *error)
{
    size_t size = (size_t)(file->end - file->next);
    if (json_error_code(error) == json_error_invalid_utf8 || memchr(file->next, '\0', size))
        return "; save the file as UTF-8";
    if (error->position <= 0 || (size_t)error->position > size)
        return "";
    const char *last = file->next + error->position - 1;
    if (*last == '/' || *last == '#')
        return "; JSON has no comments";
    if (*last == '\'')
        return "; JSON takes double quotes";
    if (*last != '}' && *last != ']')
        return "";
    while (last > file->next && strchr(" \t\r\n", last[-1]))
        last--;
    return last > file->next && last[-1] == ',' ? "; remove the comma before it" : "";
}

static tw_status check_syntax(const reader *file)
{
    json_error_t error;
    json_t *root;
    TW_TRY(tw_json_parse(file->next, (size_t)(file->end - file->next), DECODING, &root, &error));
    if (!root)
        return tw_fail(TW_INVALID_ARGUMENT, "%s:%d: invalid JSON: %s%s", file->path, error.line,
                       error.text, remedy_for(file, &error));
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

/* The bytes of the value that starts here, inside an object whose syntax is known to be right. */
static size_t length_of_value(const char *start)
{
    const char *next = start;
    size_t depth = 0;
    bool is_in_string = false;
    for (; is_in_string || depth > 0 || !strchr(",:]} \t\r\n", *next); next++) {
        if (*next == '"')
            is_in_string = !is_in_string;
        else if (is_in_string)
            next += *next == '\\';
        else if (*next == '[' || *next == '{')
            depth++;
        else if (*next == ']' || *next == '}')
            depth--;
    }
    return (size_t)(next - start);
}

/* Moves past the value at the reader, and gives a string's characters, or any other value as the
 * file spells it. */
static tw_status read_text(reader *file, json_type *out_type, const char **out_text)
{
    const char *start = file->next;
    size_t length = length_of_value(start);
    json_t *value;
    json_error_t error;
    TW_TRY(tw_json_parse(start, length, DECODING, &value, &error));
    if (!value)
        return tw_fail(TW_INVALID_ARGUMENT, "invalid JSON: %s", error.text);
    advance(file, length);
    tw_arena *arena = file->values->arena;
    *out_type = json_typeof(value);
    *out_text = json_is_string(value) ? tw_arena_copy_text(arena, json_string_value(value))
                                      : tw_arena_format(arena, "%.*s", (int)length, start);
    json_decref(value);
    return *out_text ? NULL : tw_out_of_memory();
}

/* Moves past the opening bracket, if that is the next character. */
static bool enter(reader *file, char opening)
{
    if (*file->next != opening)
        return false;
    advance(file, 1);
    return true;
}

/* Moves to the next entry of an array or object, or else past its end. */
static bool has_entry(reader *file)
{
    skip_any_of(file, " \t\r\n,");
    if (*file->next != ']' && *file->next != '}')
        return true;
    advance(file, 1);
    return false;
}

static tw_status read_key(reader *file, const char **out_key)
{
    json_type type;
    TW_TRY(read_text(file, &type, out_key));
    skip_any_of(file, " \t\r\n:");
    return NULL;
}

/* ---- Objects, as another spelling of KEY=VALUE,... ---- */

static tw_status read_pair(reader *file, const char *key, tw_text *pairs)
{
    json_type type;
    const char *value;
    TW_TRY(read_text(file, &type, &value));
    if (type == JSON_OBJECT || type == JSON_ARRAY || type == JSON_NULL)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "key '%s': found %s, expected a string, a number, true or false", key,
                       value);
    if (strpbrk(key, ",=") || strchr(value, ','))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "key '%s' with '%s': a key can hold no comma or =, and a value no comma; "
                       "give several values as an array, and write ? for a comma in a pattern",
                       key, value);
    tw_text_append(pairs, "%s%s=%s", pairs->length > 0 ? "," : "", key, value);
    return NULL;
}

/* An array repeats its key. */
static tw_status read_pairs(reader *file, tw_text *pairs)
{
    while (has_entry(file)) {
        const char *key;
        TW_TRY(read_key(file, &key));
        if (enter(file, '[')) {
            while (has_entry(file))
                TW_TRY(read_pair(file, key, pairs));
        } else {
            TW_TRY(read_pair(file, key, pairs));
        }
    }
    return pairs->failed ? tw_out_of_memory() : NULL;
}

/* ---- Options ---- */

/* number counts from 1. */
static tw_status read_item(reader *file, const tw_option *option, size_t number)
{
    const char *name = option->info.name;
    if (option->has_pairs && enter(file, '{')) {
        tw_text pairs = {.arena = file->values->arena};
        TW_TRY(tw_annotate(read_pairs(file, &pairs), "option '%s': item %zu", name, number));
        return tw_option_values_assign(file->values, option, tw_text_get(&pairs));
    }

    json_type type;
    const char *text;
    TW_TRY(read_text(file, &type, &text));
    if (type != JSON_STRING)
        return tw_fail(TW_INVALID_ARGUMENT, "option '%s': item %zu is not a string%s", name, number,
                       option->has_pairs ? " or an object" : "");
    return tw_option_values_assign(file->values, option, text);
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

/* JSON has one kind of number, so 2.0 and 1e5 are whole. Any other text is left as it is. */
static tw_status spell_as_integer(tw_arena *arena, const char **text)
{
    const double largest_exact = 0x1p53;
    double number;
    tw_status status = tw_parse_real(*text, &number);
    bool is_whole = !status && number == trunc(number) && fabs(number) < largest_exact;
    tw_status_destroy(status);
    if (is_whole)
        *text = tw_arena_format(arena, "%.0f", number);
    return *text ? NULL : tw_out_of_memory();
}

static tw_status read_single_value(reader *file, const tw_option *option)
{
    json_type found;
    const char *text;
    TW_TRY(read_text(file, &found, &text));
    if (found == JSON_NULL)
        return NULL;

    tw_option_type type = option->info.type;
    if (type == TW_OPTION_INTEGER && found == JSON_REAL && strpbrk(text, ".eE"))
        TW_TRY(spell_as_integer(file->values->arena, &text));
    bool takes_number = type == TW_OPTION_INTEGER || type == TW_OPTION_REAL;
    if (found == JSON_STRING || (takes_number && found == JSON_REAL) ||
        (type == TW_OPTION_FLAG && (found == JSON_TRUE || found == JSON_FALSE)))
        return tw_option_values_assign(file->values, option, text);

    if (found == JSON_ARRAY || found == JSON_OBJECT)
        text = found == JSON_ARRAY ? "an array" : "an object";
    return tw_fail(TW_INVALID_ARGUMENT, "option '%s': found %s, expected %s", option->info.name,
                   text, expected_json(type));
}

static tw_status read_value(reader *file, const tw_option *option)
{
    TW_TRY(tw_option_values_assign(file->values, option, NULL));
    if (option->has_pairs && *file->next == '{')
        return read_item(file, option, 1);
    if (option->info.type != TW_OPTION_LIST || !enter(file, '['))
        return read_single_value(file, option);
    for (size_t number = 1; has_entry(file); number++)
        TW_TRY(read_item(file, option, number));
    return NULL;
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
    const char *key;
    TW_TRY(read_key(file, &key));
    const tw_option *option;
    TW_TRY(tw_option_lookup(key, &option));
    if (option->offset == offsetof(tw_settings, config))
        return tw_fail(TW_INVALID_ARGUMENT, "a configuration file cannot name another");
    TW_TRY(mark_seen(file, option));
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
    while (has_entry(&file)) {
        size_t line = file.line;
        TW_TRY(tw_annotate(read_member(&file), "%s:%zu", path, line));
    }
    return NULL;
}

tw_status tw_option_file_read(const char *path, tw_option_values *values)
{
    tw_mapping mapping;
    TW_TRY(tw_mapping_open(path, &mapping));
    tw_context *context = values->arena->context;
    tw_mapping text = mapping;
    tw_bytes copy;
    tw_status status = tw_annotate(tw_wide_text_decode(context, &text, &copy), "%s", path);
    if (!status)
        status = read_object(path, &text, values);
    tw_bytes_release(context, &copy);
    tw_mapping_close(&mapping);
    return status;
}

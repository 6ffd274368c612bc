#include "core/data/npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    LONGEST_QUOTATION = 40,
    /* NumPy pads the first size to this width, so that a file can grow in place. */
    GROWING_SIZE_DIGITS = 21
};

static const struct {
    const char *code;
    tw_dtype dtype;
} element_types[] = {
    {"b1", TW_BOOL}, {"i1", TW_I8},  {"i2", TW_I16}, {"i4", TW_I32}, {"i8", TW_I64}, {"u1", TW_U8},
    {"u2", TW_U16},  {"u4", TW_U32}, {"u8", TW_U64}, {"f2", TW_F16}, {"f4", TW_F32}, {"f8", TW_F64},
};

/* The characters from next up to end. */
typedef struct span {
    const char *next, *end;
} span;

static size_t length_of(span text)
{
    return (size_t)(text.end - text.next);
}

static int quoted_length(span text)
{
    return length_of(text) < LONGEST_QUOTATION ? (int)length_of(text) : LONGEST_QUOTATION;
}

static bool equals(span text, const char *word)
{
    return length_of(text) == strlen(word) && memcmp(text.next, word, strlen(word)) == 0;
}

static bool starts_with_any(span text, const char *characters)
{
    return text.next < text.end && *text.next != '\0' && strchr(characters, *text.next);
}

static void skip_spaces(span *text)
{
    while (starts_with_any(*text, " \t\r\n"))
        text->next++;
}

/* Steps over token if it comes next. */
static bool accept(span *text, const char *token)
{
    skip_spaces(text);
    size_t length = strlen(token);
    if (length_of(*text) < length || memcmp(text->next, token, length) != 0)
        return false;
    text->next += length;
    return true;
}

static tw_status malformed(const char *expected)
{
    return tw_fail(TW_INVALID_DATA, "the header is damaged: expected %s", expected);
}

static bool accept_string(span *text, span *out_content)
{
    if (!accept(text, "'") && !accept(text, "\""))
        return false;
    const char *closing = memchr(text->next, text->next[-1], length_of(*text));
    if (!closing)
        return false;
    *out_content = (span){text->next, closing};
    text->next = closing + 1;
    return true;
}

static const char *unsupported_kind(span code)
{
    static const struct {
        const char *letters, *name;
    } kinds[] = {
        {"O", "object"},         {"SUa", "string"},   {"c", "complex"},
        {"Mm", "date and time"}, {"V", "structured"},
    };
    for (size_t i = 0; i < TW_COUNT_OF(kinds); i++)
        if (starts_with_any(code, kinds[i].letters))
            return kinds[i].name;
    return equals(code, "f12") || equals(code, "f16") ? "extended-precision" : NULL;
}

static tw_status refuse_type(const char *kind)
{
    return tw_fail(TW_UNSUPPORTED,
                   "%s arrays are not supported; save an array of bools, integers or floats of up "
                   "to 64 bits",
                   kind);
}

static tw_status parse_type(span *text, tw_array_encoding *encoding)
{
    if (accept(text, "["))
        return refuse_type("structured");
    span code;
    if (!accept_string(text, &code))
        return malformed("an element type");

    encoding->big_endian = starts_with_any(code, ">");
    if (starts_with_any(code, "<>|="))
        code.next++;
    for (size_t i = 0; i < TW_COUNT_OF(element_types); i++) {
        if (equals(code, element_types[i].code)) {
            encoding->dtype = element_types[i].dtype;
            return NULL;
        }
    }
    const char *kind = unsupported_kind(code);
    if (kind)
        return refuse_type(kind);
    return tw_fail(TW_INVALID_DATA, "the header gives the unknown element type '%.*s'",
                   quoted_length(code), code.next);
}

static tw_status parse_order(span *text, tw_array_encoding *encoding)
{
    encoding->column_major = accept(text, "True");
    return encoding->column_major || accept(text, "False") ? NULL : malformed("True or False");
}

static tw_status parse_size(span *text, int64_t *out_size)
{
    static const char digits[] = "0123456789";
    bool negative = accept(text, "-");
    if (!starts_with_any(*text, digits))
        return malformed("a size");

    int64_t size = 0;
    for (; starts_with_any(*text, digits); text->next++)
        if (__builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, *text->next - '0', &size))
            return tw_fail(TW_INVALID_DATA, "the header gives a size that overflows 64 bits");
    accept(text, "L"); /* as Python 2 wrote long integers */
    *out_size = negative ? -size : size;
    return NULL;
}

static tw_status parse_shape(span *text, tw_array_encoding *encoding)
{
    if (!accept(text, "("))
        return malformed("a shape");
    tw_shape *shape = &encoding->shape;
    for (bool more = true; !accept(text, ")"); more = accept(text, ",")) {
        if (!more)
            return malformed("',' or ')' after a size");
        if (shape->rank == TW_MAX_RANK)
            return tw_fail(TW_INVALID_DATA, "the array has more than %d axes", TW_MAX_RANK);
        TW_TRY(parse_size(text, &shape->dims[shape->rank++]));
    }
    return NULL;
}

static const struct {
    const char *key;
    tw_status (*parse)(span *text, tw_array_encoding *encoding);
} entries[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};

static tw_status parse_entry(span *text, bool *seen, tw_array_encoding *encoding)
{
    span key;
    if (!accept_string(text, &key) || !accept(text, ":"))
        return malformed("a key and ':'");
    for (size_t i = 0; i < TW_COUNT_OF(entries); i++) {
        if (!seen[i] && equals(key, entries[i].key)) {
            seen[i] = true;
            return entries[i].parse(text, encoding);
        }
    }
    return tw_fail(TW_INVALID_DATA, "the header has the unknown or repeated key '%.*s'",
                   quoted_length(key), key.next);
}

tw_status tw_npy_header_parse(const char *characters, size_t length,
                              tw_array_encoding *out_encoding)
{
    *out_encoding = (tw_array_encoding){0};
    span text = {characters, characters + length};
    if (!accept(&text, "{"))
        return malformed("'{'");

    bool seen[TW_COUNT_OF(entries)] = {false};
    for (bool more = true; !accept(&text, "}"); more = accept(&text, ",")) {
        if (!more)
            return malformed("',' or '}' after a value");
        TW_TRY(parse_entry(&text, seen, out_encoding));
    }
    skip_spaces(&text);
    if (length_of(text) > 0)
        return malformed("only spaces after '}'");

    for (size_t i = 0; i < TW_COUNT_OF(entries); i++)
        if (!seen[i])
            return tw_fail(TW_INVALID_DATA, "the header lacks the key '%s'", entries[i].key);
    return NULL;
}

void tw_npy_header_format(tw_text *text, tw_dtype dtype, tw_shape shape)
{
    tw_text_append(text, "{'descr': '%c", tw_dtype_size(dtype) > 1 ? '<' : '|');
    for (size_t i = 0; i < TW_COUNT_OF(element_types); i++)
        if (element_types[i].dtype == dtype)
            tw_text_append(text, "%s", element_types[i].code);

    tw_text_append(text, "', 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < shape.rank; axis++)
        tw_text_append(text, "%s%" PRId64, axis > 0 ? ", " : "", shape.dims[axis]);
    tw_text_append(text, "%s), }", shape.rank == 1 ? "," : "");

    if (shape.rank > 0) {
        int digits = snprintf(NULL, 0, "%" PRId64, shape.dims[0]);
        tw_text_append(text, "%*s", GROWING_SIZE_DIGITS - digits, "");
    }
}

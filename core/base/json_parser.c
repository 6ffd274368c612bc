/* jansson 2.14 ignores a failure to grow its buffer for the current token. It then drops a
 * character, overruns the buffer or aborts, and it reports most other failures as bad syntax. So it
 * is given ["   ",TEXT], whose string makes room for any token while failing is still harmless. */
#include "core/base/json_parser.h"

#include <errno.h>
#include <string.h>

typedef struct piece {
    const char *text; /* NULL for spaces */
    size_t size;
} piece;

/* No token reaches past a quote that is not escaped. */
static size_t longest_token(const char *text, size_t size)
{
    size_t longest = 0;
    size_t start = 0;
    for (size_t i = 0; i < size; i++) {
        if (i - start > longest)
            longest = i - start;
        if (text[i] == '"')
            start = i;
        else if (text[i] == '\\')
            i++;
    }
    return longest + 2;
}

/* jansson asks only when it has used up what it was given. So it never sees the end of the string
 * after a failure within it. */
static size_t read_piece(void *buffer, size_t room, void *data)
{
    piece **next = data;
    piece *current = *next;
    if (errno == ENOMEM)
        return 0;
    size_t size = current->size < room ? current->size : room;
    if (current->text) {
        memcpy(buffer, current->text, size);
        current->text += size;
    } else {
        memset(buffer, ' ', size);
    }
    current->size -= size;
    if (size > 0 && current->size == 0)
        ++*next;
    return size;
}

static json_t *parse_padded(const char *text, size_t size, size_t flags)
{
    /* The buffer grows at powers of two, so the quote that ends an odd length finds room. */
    size_t spaces = longest_token(text, size) | 1;
    piece pieces[] = {{"[\"", 2}, {NULL, spaces}, {"\",", 2}, {text, size}, {"]", 1}, {"", 0}};
    piece *next = pieces;
    json_t *pair = json_load_callback(read_piece, &next, flags, NULL);
    json_t *value = json_array_size(pair) == 2 ? json_incref(json_array_get(pair, 1)) : NULL;
    json_decref(pair);
    return value;
}

tw_status tw_json_parse(const void *text, size_t size, size_t flags, json_t **out_value,
                        json_error_t *out_error)
{
    errno = 0;
    *out_value = parse_padded(text, size, flags);
    /* Only the text alone gives a message that fits it. */
    if (!*out_value && errno != ENOMEM)
        *out_value = json_loadb(text, size, flags | JSON_DECODE_ANY, out_error);
    return !*out_value && errno == ENOMEM ? tw_out_of_memory() : NULL;
}

#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"

enum {
    MOST_LIVE_BYTES = 256 << 20,
    OPEN_FOLDERS = 16
};

#define TARGET_ENTRY(name) {#name, tw_fuzz_##name},
static const struct {
    const char *name;
    tw_fuzz_target run;
} targets[] = {TW_FUZZ_TARGETS(TARGET_ENTRY)};

tw_fuzz_target tw_fuzz_find_target(const char *name)
{
    for (size_t i = 0; i < TW_COUNT_OF(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            return targets[i].run;
    return NULL;
}

/* ---- Findings ---- */

void tw_fuzz_report_finding(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("finding: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    abort();
}

tw_code tw_fuzz_consume(tw_status status)
{
    tw_code code = tw_status_code(status);
    const char *message = tw_status_message(status);
    if (code == TW_INTERNAL || (status && message[0] == '\0'))
        tw_fuzz_report_finding("code %d with the message \"%s\"", (int)code, message);
    tw_status_destroy(status);
    return code;
}

void tw_fuzz_expect_ok(tw_status status)
{
    if (status)
        tw_fuzz_report_finding("unexpected error: %s", tw_status_message(status));
}

/* ---- One execution ---- */

static void *allocate(void *user_data, size_t bytes)
{
    atomic_size_t *live_bytes = user_data;
    if (bytes > MOST_LIVE_BYTES || *live_bytes + bytes > MOST_LIVE_BYTES)
        return NULL;
    void *memory = malloc(bytes);
    *live_bytes += malloc_usable_size(memory);
    return memory;
}

static void deallocate(void *user_data, void *memory)
{
    atomic_size_t *live_bytes = user_data;
    *live_bytes -= malloc_usable_size(memory);
    free(memory);
}

/* Without a handler, no notice would be formatted. */
static void check_notice(void *user_data, tw_log_level level, const char *message)
{
    (void)user_data;
    (void)level;
    TW_FUZZ_CHECK(message[0] != '\0');
}

tw_code tw_fuzz_execute(tw_fuzz_target target, const unsigned char *bytes, size_t size)
{
    atomic_size_t live_bytes = 0;
    tw_allocator allocator = {sizeof allocator, &live_bytes, allocate, deallocate};
    tw_context *context;
    tw_fuzz_expect_ok(tw_context_create(&allocator, &context));
    tw_context_set_log_handler(context, check_notice, NULL);

    tw_arena arena = {.context = context};
    tw_code code = tw_fuzz_consume(target(&(tw_fuzz_input){context, &arena, bytes, size}));
    tw_arena_release(&arena);
    tw_context_destroy(context);
    TW_FUZZ_CHECK(live_bytes == 0);
    return code;
}

/* ---- Parts of an input ---- */

tw_fuzz_input tw_fuzz_take_part(tw_fuzz_input *rest)
{
    tw_fuzz_input part = *rest;
    const unsigned char *end = rest->size > 0 ? memchr(rest->bytes, '\f', rest->size) : NULL;
    rest->size = 0;
    if (end) {
        rest->bytes = end + 1;
        rest->size = part.size - (size_t)(rest->bytes - part.bytes);
        part.size = (size_t)(end - part.bytes);
    }
    return part;
}

char *tw_fuzz_take_text(tw_fuzz_input *rest)
{
    tw_fuzz_input part = tw_fuzz_take_part(rest);
    const char *characters = part.size > 0 ? (const char *)part.bytes : "";
    char *text =
        tw_arena_format(part.arena, "%.*s", (int)strnlen(characters, part.size), characters);
    TW_FUZZ_CHECK(text);
    return text;
}

/* ---- Files ---- */

static char folder[PATH_MAX];

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *tw_fuzz_path(const tw_fuzz_input *input, const char *name)
{
    if (folder[0] == '\0') {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/trainwright-XXXXXX", parent ? parent : "/tmp");
        TW_FUZZ_CHECK(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    const char *path = tw_arena_format(input->arena, "%s/%s", folder, name);
    TW_FUZZ_CHECK(path);
    return path;
}

static int create_file(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

const char *tw_fuzz_write_file(const tw_fuzz_input *input, const char *name, const void *bytes,
                               size_t size)
{
    const char *path = tw_fuzz_path(input, name);
    int file = create_file(path);
    if (file < 0) {
        int parent_length = (int)(strrchr(path, '/') - path);
        const char *parent = tw_arena_format(input->arena, "%.*s", parent_length, path);
        TW_FUZZ_CHECK(parent);
        tw_fuzz_expect_ok(tw_make_folders(parent));
        file = create_file(path);
    }
    TW_FUZZ_CHECK(file >= 0 && write(file, bytes, size) == (ssize_t)size && close(file) == 0);
    return path;
}

void tw_fuzz_remove(const tw_fuzz_input *input, const char *name)
{
    nftw(tw_fuzz_path(input, name), remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

/* What a fuzz target is, and what the targets share. docs/fuzzing.md says how to run them. */
#ifndef TW_TESTS_FUZZ_H
#define TW_TESTS_FUZZ_H

#include "core/base/arena.h"

/* One execution. All of it is gone afterwards. */
typedef struct tw_fuzz_input {
    tw_context *context; /* refuses to hold more than 256 MiB */
    tw_arena *arena;
    const unsigned char *bytes;
    size_t size;
} tw_fuzz_input;

/* Gives the status with which the input was accepted or refused. A finding ends the process. */
typedef tw_status (*tw_fuzz_target)(const tw_fuzz_input *input);

#define TW_FUZZ_TARGETS(X) \
    X(model) X(npy) X(idx) X(safetensors) X(records) X(csv) X(checkpoint) X(sharding) X(options)

#define TW_FUZZ_DECLARE(name) tw_status tw_fuzz_##name(const tw_fuzz_input *input);
TW_FUZZ_TARGETS(TW_FUZZ_DECLARE)

/* NULL if there is none of this name. */
tw_fuzz_target tw_fuzz_find_target(const char *name);

/* Runs a target, and checks its status and that the context has all its memory back. */
tw_code tw_fuzz_execute(tw_fuzz_target target, const unsigned char *bytes, size_t size);

/* ---- For targets ---- */

__attribute__((noreturn)) void tw_fuzz_report_finding(const char *format, ...) TW_PRINTF(1, 2);

#define TW_FUZZ_CHECK(condition) \
    ((condition) ? (void)0 : tw_fuzz_report_finding("%s:%d: %s", __FILE__, __LINE__, #condition))

/* Consumes status. An error without a message is a finding, and so is TW_INTERNAL. */
tw_code tw_fuzz_consume(tw_status status);
/* Any error is a finding. */
void tw_fuzz_expect_ok(tw_status status);

/* Form feeds divide an input that has several parts. Takes the next off rest; it may be empty. */
tw_fuzz_input tw_fuzz_take_part(tw_fuzz_input *rest);
/* The same as text, which ends at any zero byte. */
char *tw_fuzz_take_text(tw_fuzz_input *rest);

/* The path of name in a folder that lasts, with its files, as long as the process. */
const char *tw_fuzz_path(const tw_fuzz_input *input, const char *name);
/* Writes a file there, with the folders that name has, and returns its path. */
const char *tw_fuzz_write_file(const tw_fuzz_input *input, const char *name, const void *bytes,
                               size_t size);
/* Removes a file or folder there, if it exists. */
void tw_fuzz_remove(const tw_fuzz_input *input, const char *name);

#endif

/* The library returns its errors. This program prints the first and exits, with the status 2 for
 * bad usage or input and 1 for anything else. */
#ifndef BERT_ERRORS_H
#define BERT_ERRORS_H

#include <trainwright/trainwright.h>

enum {
    EXIT_BAD_INPUT = 2
};

_Noreturn void fail(int exit_status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns only on success. */
void check(tw_status status);

/* Whether the library's notices and warnings go to standard error. */
void show_notices(tw_context *context, bool are_shown);

/* Zeroed memory, for free. */
void *allocate(size_t count, size_t item_size);

#endif

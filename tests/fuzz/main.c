/* libFuzzer's entry points. The program takes --target=NAME besides libFuzzer's own flags. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

#define TARGET_FLAG "--target="
#define TARGET_LINE(name) #name "\n"

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static tw_fuzz_target target;

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    for (int i = 1; i < *count; i++) {
        const char *argument = (*arguments)[i];
        if (strcmp(argument, "--list") == 0) {
            fputs(TW_FUZZ_TARGETS(TARGET_LINE), stdout);
            exit(EXIT_SUCCESS);
        }
        if (strncmp(argument, TARGET_FLAG, strlen(TARGET_FLAG)) == 0)
            target = tw_fuzz_find_target(argument + strlen(TARGET_FLAG));
    }
    if (!target) {
        fputs("expected " TARGET_FLAG "NAME, with one of the names that --list gives\n", stderr);
        exit(EXIT_FAILURE);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    tw_fuzz_execute(target, bytes, size);
    return 0;
}

/* Far more than an execution frees. The default of 256 MiB spends much time on page faults. */
TW_EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "quarantine_size_mb=16";
}

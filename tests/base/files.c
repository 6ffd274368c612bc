#include "tests/base/files.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "core/base/text.h"

const char *tw_test_listing(void)
{
    struct dirent **entries;
    int count = scandir(tw_test_path("."), &entries, NULL, alphasort);
    ck_assert_int_ge(count, 0);

    tw_text names = {.arena = tw_test_arena()};
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            tw_text_append_item(&names, name);
        free(entries[i]);
    }
    free(entries);
    return tw_text_get(&names);
}

void tw_test_limit_file_size(size_t bytes)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

/* Loading the real library that a stand-in forwards to. */
#include <dlfcn.h>
#include <stdlib.h>

#include "library.h"

/* A full path keeps the loader from taking the stand-in, which has the same soname. */
static void *load_real_library(void)
{
    void *last = NULL;
    for (const char *const *path = tw_real_library_files; *path; path++) {
        last = dlopen(*path, RTLD_LAZY | RTLD_LOCAL);
        if (!last)
            break;
    }
    return last;
}

void *tw_real_function(const char *name)
{
    static void *_Atomic library;
    if (!library)
        library = load_real_library();
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        tw_stand_in_complain("%s needs the real library: %s", name, dlerror());
        abort();
    }
    return function;
}

/* Mappings and threads' stacks run out together with the heap. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "tests/endurance/heap.h"
#include "tests/endurance/wrapping.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */

TW_WRAPS(mmap);
TW_WRAPS(pthread_create);

void *__wrap_mmap(void *start, size_t size, int protection, int flags, int file, off_t offset)
{
    if (tw_heap_refuses())
        return MAP_FAILED;
    return __real_mmap(start, size, protection, flags, file, offset);
}

int __wrap_pthread_create(pthread_t *out_thread, const pthread_attr_t *attributes,
                          void *(*work)(void *), void *argument)
{
    if (tw_heap_refuses())
        return EAGAIN;
    return __real_pthread_create(out_thread, attributes, work, argument);
}

/* NOLINTEND(bugprone-reserved-identifier) */

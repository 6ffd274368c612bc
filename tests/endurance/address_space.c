/* Mappings and threads' stacks run out together with the heap. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "tests/endurance/heap.h"
#include "tests/endurance/wrapping.h"

/* It lies on the creator's stack, which waits until the thread has copied it. */
typedef struct thread_start {
    void *(*work)(void *);
    void *argument;
    sem_t copied;
} thread_start;

static void *work_exposed(void *data)
{
    thread_start *start = data;
    void *(*work)(void *) = start->work;
    void *argument = start->argument;
    sem_post(&start->copied);
    tw_heap_expose_thread();
    return work(argument);
}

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
    thread_start start = {.work = work, .argument = argument};
    sem_init(&start.copied, 0, 0);
    int error = __real_pthread_create(out_thread, attributes, work_exposed, &start);
    while (!error && sem_wait(&start.copied) != 0)
        continue;
    sem_destroy(&start.copied);
    return error;
}

/* NOLINTEND(bugprone-reserved-identifier) */

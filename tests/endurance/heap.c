/* Replacing malloc in the program replaces it for every library. The sanitizers call it before they
 * are ready, so this file is built without them. */
#include "tests/endurance/heap.h"

#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/status.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the allocators' own names */
void *__libc_malloc(size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void *__libc_calloc(size_t count, size_t item_size);
void *__libc_realloc(void *memory, size_t bytes);
void __libc_free(void *memory);

/* NULL unless AddressSanitizer is linked in. */
__attribute__((weak)) void *__interceptor_malloc(size_t bytes);
__attribute__((weak)) void *__interceptor_memalign(size_t alignment, size_t bytes);
__attribute__((weak)) void *__interceptor_calloc(size_t count, size_t item_size);
__attribute__((weak)) void *__interceptor_realloc(void *memory, size_t bytes);
__attribute__((weak)) void __interceptor_free(void *memory);
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);
/* NOLINTEND(bugprone-reserved-identifier) */

#define REAL(function) (__interceptor_free ? __interceptor_##function : __libc_##function)

/* oneDNN lets C++'s exception through its C interface, and the others print a message and exit. */
static const char *const spared_libraries[] = {"libdnnl.", "libstdc++.", "libgomp.", "libomp.",
                                               "libopenblas"};

typedef struct code_range {
    uintptr_t start, end;
} code_range;

static atomic_size_t live_bytes, request_count;

static struct {
    size_t number; /* 0 while nothing is to fail */
    bool persistent;
    atomic_size_t count;
    code_range spared[TW_COUNT_OF(spared_libraries)];
} fault;

/* AddressSanitizer allocates while it starts a thread, and ends the process if it cannot. */
static _Thread_local bool is_thread_exposed;

/* ---- Failing ---- */

static int note_if_spared(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size, (void)data;
    for (size_t i = 0; i < TW_COUNT_OF(spared_libraries); i++) {
        for (size_t j = 0; j < library->dlpi_phnum; j++) {
            const ElfW(Phdr) *segment = &library->dlpi_phdr[j];
            uintptr_t start = library->dlpi_addr + segment->p_vaddr;
            if ((segment->p_flags & PF_X) && segment->p_type == PT_LOAD &&
                strstr(library->dlpi_name, spared_libraries[i]))
                fault.spared[i] = (code_range){start, start + segment->p_memsz};
        }
    }
    return 0;
}

void tw_heap_expose_thread(void)
{
    is_thread_exposed = true;
}

void tw_heap_fail(size_t number, bool persistent)
{
    tw_heap_expose_thread();
    dl_iterate_phdr(note_if_spared, NULL);
    fault.count = 0;
    fault.persistent = persistent;
    fault.number = number;
}

bool tw_heap_recover(void)
{
    bool has_failed = fault.count >= fault.number;
    fault.number = 0;
    return has_failed;
}

bool tw_heap_refuses(void)
{
    if (fault.number == 0 || !is_thread_exposed)
        return false;
    size_t count = ++fault.count;
    if (count < fault.number || (count > fault.number && !fault.persistent))
        return false;
    errno = ENOMEM;
    return true;
}

static bool refuses(const void *caller)
{
    request_count++;
    for (size_t i = 0; i < TW_COUNT_OF(fault.spared); i++)
        if ((uintptr_t)caller >= fault.spared[i].start && (uintptr_t)caller < fault.spared[i].end)
            return false;
    return tw_heap_refuses();
}

/* ---- Counting ---- */

/* AddressSanitizer does its own counting, since its strdup and new pass this file by. */
static size_t size_of(void *memory)
{
    return __interceptor_free ? 0 : malloc_usable_size(memory);
}

static void *counted(void *memory)
{
    live_bytes += size_of(memory);
    return memory;
}

size_t tw_heap_live_bytes(void)
{
    return __interceptor_free ? __sanitizer_get_current_allocated_bytes() : live_bytes;
}

size_t tw_heap_request_count(void)
{
    return request_count;
}

/* ---- The replacements ---- */

static void *allocate_aligned(const void *caller, size_t alignment, size_t bytes)
{
    return refuses(caller) ? NULL : counted(REAL(memalign)(alignment, bytes));
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */

TW_EXPORT void *malloc(size_t bytes)
{
    return refuses(__builtin_return_address(0)) ? NULL : counted(REAL(malloc)(bytes));
}

TW_EXPORT void *aligned_alloc(size_t alignment, size_t bytes)
{
    return allocate_aligned(__builtin_return_address(0), alignment, bytes);
}

TW_EXPORT void *memalign(size_t alignment, size_t bytes)
{
    return allocate_aligned(__builtin_return_address(0), alignment, bytes);
}

TW_EXPORT int posix_memalign(void **out_memory, size_t alignment, size_t bytes)
{
    void *memory = allocate_aligned(__builtin_return_address(0), alignment, bytes);
    if (!memory)
        return ENOMEM;
    *out_memory = memory;
    return 0;
}

TW_EXPORT void *calloc(size_t count, size_t item_size)
{
    return refuses(__builtin_return_address(0)) ? NULL : counted(REAL(calloc)(count, item_size));
}

TW_EXPORT void *realloc(void *memory, size_t bytes)
{
    if (refuses(__builtin_return_address(0)))
        return NULL;
    size_t former_bytes = size_of(memory);
    void *moved = counted(REAL(realloc)(memory, bytes));
    if (moved || bytes == 0)
        live_bytes -= former_bytes;
    return moved;
}

TW_EXPORT void free(void *memory)
{
    live_bytes -= size_of(memory);
    REAL(free)(memory);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

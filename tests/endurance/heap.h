/* The process's own malloc, which counts what is in use and fails on request. */
#ifndef TW_TESTS_ENDURANCE_HEAP_H
#define TW_TESTS_ENDURANCE_HEAP_H

#include <stdbool.h>
#include <stddef.h>

size_t tw_heap_live_bytes(void);
/* How many allocations have been asked for so far. */
size_t tw_heap_request_count(void);

/* Makes one of the allocations from now on fail, counted from 1, and if persistent all later ones
 * too. Those of the libraries that end the process when malloc fails are left out. */
void tw_heap_fail(size_t number, bool persistent);
/* Lets the calling thread's allocations fail too, like those of tw_heap_fail's caller. */
void tw_heap_expose_thread(void);
/* Ends failing, and tells whether any has failed. */
bool tw_heap_recover(void);
/* Whether the caller is to fail something that takes memory in another way. It counts as an
 * allocation. */
bool tw_heap_refuses(void);

#endif

/* The calls by which the core opens and writes files, made to fail on request. */
#ifndef TW_TESTS_ENDURANCE_DISK_H
#define TW_TESTS_ENDURANCE_DISK_H

#include <stdbool.h>
#include <stddef.h>

typedef struct tw_disk_fault {
    int error_number; /* 0 for a write that is only short */
    bool persistent;  /* all later calls that need room on the disk fail too */
    bool is_short;    /* only writes are struck, and the first still takes half of its bytes */
} tw_disk_fault;

typedef struct tw_disk_outcome {
    const char *call; /* the first that was struck, or NULL */
    bool risks_data;  /* it failed, so a file may not hold what was written */
} tw_disk_outcome;

/* Strikes one of the calls from now on, counted from 1. Calls that remove files are left out. */
void tw_disk_fail(size_t number, tw_disk_fault fault);
/* Ends that. */
tw_disk_outcome tw_disk_recover(void);

#endif

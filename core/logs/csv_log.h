/* A CSV file with a row for each update, written as training goes. */
#ifndef TW_LOGS_CSV_LOG_H
#define TW_LOGS_CSV_LOG_H

#include <stdio.h>

#include "core/base/status.h"

/* Set the first two fields and zero the rest. */
typedef struct tw_csv_log {
    const char *path; /* NULL for no log */
    bool append;

    FILE *file;
    double unflushed_seconds;
    int error_number;
} tw_csv_log;

/* Before the first row: continues an existing log after last_step, and drops any later rows. Fails,
 * changing nothing, if it has other columns than these details call for. */
TW_MUST_USE tw_status tw_csv_log_resume(tw_csv_log *log, const tw_batch *details,
                                        int64_t last_step);

/* The first row opens the file, so a run that fails before it leaves an older log whole. A failure
 * ends the log but not the training, and is reported by tw_csv_log_close. */
void tw_csv_log_write(tw_csv_log *log, const tw_progress *update);
/* Puts the rows so far on the disk. */
void tw_csv_log_sync(tw_csv_log *log);
TW_MUST_USE tw_status tw_csv_log_close(tw_csv_log *log);

#endif

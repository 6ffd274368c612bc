/* A TensorBoard event file with the scalars of each update and test, written as training goes. */
#ifndef TW_LOGS_EVENT_LOG_H
#define TW_LOGS_EVENT_LOG_H

#include <stdio.h>

#include "core/base/text.h"

/* Writes nothing while zeroed. */
typedef struct tw_event_log {
    tw_arena arena;
    FILE *file;
    const char *path;
    TW_VECTOR(uint8_t) record;
    tw_text tag;
    bool has_scalars;
    double flushed_at;
    int error_number;
} tw_event_log;

/* Makes the folder if needed, and a new file in it. A NULL folder asks for no log. Close the log
 * even after a failure. */
TW_MUST_USE tw_status tw_event_log_open(tw_event_log *log, tw_context *context, const char *folder);
/* A failure ends the log but not the training, and is reported by tw_event_log_close. */
void tw_event_log_write(tw_event_log *log, const tw_progress *progress);
/* Removes a file that got no scalars. */
TW_MUST_USE tw_status tw_event_log_close(tw_event_log *log);

#endif

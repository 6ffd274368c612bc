/* Shows how training goes, on standard error: a bar on a terminal, otherwise occasional lines. */
#ifndef TW_CLI_PROGRESS_H
#define TW_CLI_PROGRESS_H

#include <trainwright/trainwright.h>

/* Start one zeroed. The sums fade, so that their ratios follow recent updates. */
typedef struct tw_progress_meter {
    bool has_started;
    bool is_bar;
    double last_event, next_display; /* on the monotonic clock, in seconds */
    double loss_sum, loss_weight;
    double updates, examples, seconds;
} tw_progress_meter;

/* Call for every event. */
void tw_progress_meter_record(tw_progress_meter *meter, const tw_progress *progress);

#endif

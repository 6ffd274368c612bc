#include "progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "console.h"

#define BAR_INTERVAL_SECONDS 0.1
#define LINE_INTERVAL_SECONDS 5.0
#define SPEED_MEMORY_SECONDS 5.0
#define LOSS_MEMORY 0.98 /* the weight that earlier losses keep at each update */

enum {
    SECONDS_PER_MINUTE = 60,
    SECONDS_PER_HOUR = 3600,
    MOST_HOURS_SHOWN = 999,
    NARROWEST_BAR = 5,
    WIDEST_BAR = 40,
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void record_loss(tw_progress_meter *meter, double loss)
{
    if (!isfinite(meter->loss_sum))
        meter->loss_sum = meter->loss_weight = 0;
    meter->loss_sum = LOSS_MEMORY * meter->loss_sum + loss;
    meter->loss_weight = LOSS_MEMORY * meter->loss_weight + 1;
}

static void record_speed(tw_progress_meter *meter, int64_t examples, double seconds)
{
    double kept = exp(-seconds / SPEED_MEMORY_SECONDS);
    meter->updates = kept * meter->updates + 1;
    meter->examples = kept * meter->examples + (double)examples;
    meter->seconds = kept * meter->seconds + seconds;
}

static char *format_duration(double seconds)
{
    if (seconds > (double)MOST_HOURS_SHOWN * SECONDS_PER_HOUR)
        return tw_cli_format("over %d hours", MOST_HOURS_SHOWN);
    int whole = (int)lround(seconds);
    int hours = whole / SECONDS_PER_HOUR;
    int minutes = whole % SECONDS_PER_HOUR / SECONDS_PER_MINUTE;
    if (hours > 0)
        return tw_cli_format("%d:%02d:%02d", hours, minutes, whole % SECONDS_PER_MINUTE);
    return tw_cli_format("%d:%02d", minutes, whole % SECONDS_PER_MINUTE);
}

static char *format_figures(const tw_progress_meter *meter, const tw_progress *progress)
{
    char *position =
        tw_cli_format("epoch %" PRId64 "/%" PRId64 "  step %" PRId64 "/%" PRId64 "  loss %#.4g",
                      progress->epoch, progress->total_epochs, progress->step,
                      progress->total_steps, meter->loss_sum / meter->loss_weight);
    if (meter->seconds <= 0)
        return position;

    double updates_left = (double)(progress->total_steps - progress->step);
    double speed = meter->examples / meter->seconds;
    char *time_left = format_duration(updates_left * meter->seconds / meter->updates);
    char *figures =
        tw_cli_format("%s  %.*f ex/s  %s left", position, speed < 100 ? 1 : 0, speed, time_left);
    free(time_left);
    free(position);
    return figures;
}

/* The last column stays empty, since some terminals wrap as soon as it is filled. */
static void draw_bar(const char *figures, double fraction)
{
    const int columns = tw_console_columns() - 1;
    int width = columns - (int)strlen(figures) - (int)strlen("[] ");
    if (width > WIDEST_BAR)
        width = WIDEST_BAR;

    char *line;
    if (width < NARROWEST_BAR) {
        line = tw_cli_format("%.*s", columns, figures);
    } else {
        char bar[WIDEST_BAR];
        for (int i = 0; i < width; i++)
            bar[i] = i + 1 <= fraction * width ? '#' : '.';
        line = tw_cli_format("[%.*s] %s", width, bar, figures);
    }
    tw_console_show_transient(line);
    free(line);
}

static void display(const tw_progress_meter *meter, const tw_progress *progress)
{
    char *figures = format_figures(meter, progress);
    if (meter->is_bar)
        draw_bar(figures, (double)progress->step / (double)progress->total_steps);
    else
        fprintf(stderr, "%s\n", figures);
    free(figures);
}

void tw_progress_meter_record(tw_progress_meter *meter, const tw_progress *progress)
{
    /* Time is counted from the last event, which leaves out planning and the epochs' tests. */
    const double time = now();
    const double seconds = time - meter->last_event;
    meter->last_event = time;
    if (progress->event != TW_EVENT_UPDATE)
        return;

    record_loss(meter, progress->loss);
    if (meter->has_started)
        record_speed(meter, progress->examples, seconds);
    else
        meter->is_bar = tw_console_columns() > 0;
    meter->has_started = true;

    if (time >= meter->next_display) {
        display(meter, progress);
        meter->next_display = time + (meter->is_bar ? BAR_INTERVAL_SECONDS : LINE_INTERVAL_SECONDS);
    }
}

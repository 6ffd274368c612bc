/* A profile's events as a Chrome trace. They are written one at a time, since a tree of them all
 * would be many times the size of the file. */
#include <math.h>
#include <string.h>

#include "core/base/file.h"
#include "core/base/json.h"
#include "core/base/utf8.h"
#include "core/graph/print.h"
#include "core/runtime/profile.h"

/* A model's names are cut to this many bytes, so that they cannot swell the file. */
#define LONGEST_NAME 200
/* Enough for the nanoseconds of ten days, and too few to show a double's rounding. */
#define TIME_DIGITS 15

static void write_text(tw_output *output, const char *text)
{
    tw_output_write(output, text, strlen(text));
}

static int write_piece(const char *piece, size_t size, void *output)
{
    tw_output_write(output, piece, size);
    return 0;
}

/* Consumes value. NULL stands for having run out of memory. */
static tw_status write_json(tw_output *output, json_t *value)
{
    const size_t style = JSON_COMPACT | JSON_REAL_PRECISION(TIME_DIGITS);
    bool written = value && json_dump_callback(value, write_piece, output, style) == 0;
    json_decref(value);
    return written ? NULL : tw_out_of_memory();
}

/* To the nearest nanosecond. */
static double microseconds(double seconds)
{
    return round(seconds * 1e9) / 1e3;
}

/* Cuts between characters. */
static void shorten(const char *name, char out_name[LONGEST_NAME + 1])
{
    size_t length = 0;
    for (const char *next = name; *next != '\0';) {
        tw_utf8_take(&next, TW_ESCAPE_INVALID);
        if (next - name > LONGEST_NAME)
            break;
        length = (size_t)(next - name);
    }
    memcpy(out_name, name, length);
    out_name[length] = '\0';
}

static json_t *describe_event(const tw_profile *profile, const tw_profile_event *event)
{
    tw_context *context = profile->arena->context;
    const tw_profile_row *row = event->row;
    char name[LONGEST_NAME + 1];
    shorten(row->origin, name);
    double start = microseconds(event->start - profile->events[0].start);
    double duration = microseconds(event->seconds);

    json_t *node = tw_json_text(context, name);
    json_t *device = tw_json_text(context, row->device_name);
    return json_pack("{s:o, s:s, s:s, s:f, s:f, s:i, s:i, s:{s:s, s:o}}", "name", node, "cat",
                     tw_segment_name(row->segment), "ph", "X", "ts", start, "dur", duration, "pid",
                     0, "tid", row->device, "args", "op", row->op, "device", device);
}

static tw_status write_trace(const tw_profile *profile, tw_output *output)
{
    json_int_t left_out = profile->launches - (int64_t)profile->event_count;
    write_text(output, "{\"otherData\":");
    TW_TRY(write_json(output, json_pack("{s:I}", "launches_left_out", left_out)));
    write_text(output, ",\"traceEvents\":[");
    for (size_t i = 0; i < profile->event_count; i++) {
        write_text(output, i > 0 ? ",\n" : "\n");
        TW_TRY(write_json(output, describe_event(profile, &profile->events[i])));
    }
    write_text(output, "\n]}\n");
    return tw_output_commit(output);
}

tw_status tw_profile_write_trace(const tw_profile *profile, const char *path)
{
    tw_output *output;
    TW_TRY(tw_output_create(profile->arena->context, path, &output));
    tw_status status = write_trace(profile, output);
    tw_output_destroy(output);
    return status;
}

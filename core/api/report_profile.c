/* The report behind `trainwright train --profile`. */
#include <stdlib.h>

#include "core/api/report.h"
#include "core/graph/print.h"
#include "core/runtime/profile.h"
#include "core/train/trainer.h"

static int compare_slowest_first(const void *first, const void *second)
{
    double a = (*(const tw_profile_row *const *)first)->seconds;
    double b = (*(const tw_profile_row *const *)second)->seconds;
    return (a < b) - (a > b);
}

static json_t *describe_row(tw_context *context, const tw_profile_row *row, double total)
{
    json_t *node = tw_json_text(context, row->origin);
    json_t *device = tw_json_text(context, row->device_name);
    double share = total > 0 ? row->seconds / total : 0;
    return json_pack("{s:o, s:s, s:s, s:o, s:I, s:f, s:f}", "node", node, "op", row->op, "segment",
                     tw_segment_name(row->segment), "device", device, "launches",
                     (json_int_t)row->launches, "seconds", row->seconds, "share", share);
}

static json_t *describe_profile(tw_context *context, const tw_profile *profile)
{
    double total = 0;
    for (size_t i = 0; i < profile->rows.count; i++)
        total += profile->rows.items[i]->seconds;

    json_t *rows = json_array();
    for (size_t i = 0; i < profile->rows.count; i++)
        if (profile->rows.items[i]->launches > 0)
            tw_json_append(&rows, describe_row(context, profile->rows.items[i], total));
    return json_pack("{s:I, s:f, s:o}", "launches", (json_int_t)profile->launches, "seconds", total,
                     "rows", rows);
}

tw_status tw_report_profile(tw_trainer *trainer, tw_report **out_report)
{
    TW_REQUIRE(out_report);
    *out_report = NULL;
    TW_REQUIRE(trainer);
    tw_profile *profile = trainer->profile;
    if (!profile)
        return tw_fail(TW_INVALID_ARGUMENT, "a profile needs the profile option");

    if (profile->rows.count > 0)
        qsort(profile->rows.items, profile->rows.count, sizeof(tw_profile_row *),
              compare_slowest_first);
    tw_context *context = trainer->arena.context;
    return tw_report_create(context, describe_profile(context, profile), out_report);
}

/* The report behind `trainwright train --profile`. */
#include <stdlib.h>
#include <string.h>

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

static double share_of(const tw_profile_row *row, double total)
{
    return total > 0 ? row->seconds / total : 0;
}

static json_t *describe_row(tw_context *context, const tw_profile_row *row, double total)
{
    json_t *node = tw_json_text(context, row->origin);
    json_t *device = tw_json_text(context, row->device_name);
    return json_pack("{s:o, s:s, s:s, s:o, s:I, s:f, s:f}", "node", node, "op", row->op, "segment",
                     tw_segment_name(row->segment), "device", device, "launches",
                     (json_int_t)row->launches, "seconds", row->seconds, "share",
                     share_of(row, total));
}

static int compare_slowest_sum_first(const void *first, const void *second)
{
    const tw_profile_row *a = first, *b = second;
    return compare_slowest_first(&a, &b);
}

/* Fills a row for each op that was launched, and returns their number. */
static size_t sum_by_op(const tw_profile *profile, tw_profile_row *out_sums)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->rows.count; i++) {
        const tw_profile_row *row = profile->rows.items[i];
        if (row->launches == 0)
            continue;
        size_t position = 0;
        while (position < count && strcmp(out_sums[position].op, row->op) != 0)
            position++;
        if (position == count)
            out_sums[count++] = (tw_profile_row){.op = row->op};
        out_sums[position].launches += row->launches;
        out_sums[position].seconds += row->seconds;
    }
    qsort(out_sums, count, sizeof *out_sums, compare_slowest_sum_first);
    return count;
}

static json_t *describe_ops(tw_context *context, const tw_profile *profile, double total)
{
    tw_profile_row *sums = tw_allocate(context, profile->rows.count, sizeof *sums);
    if (!sums)
        return NULL;
    json_t *ops = json_array();
    size_t count = sum_by_op(profile, sums);
    for (const tw_profile_row *sum = sums; sum < sums + count; sum++)
        tw_json_append(&ops, json_pack("{s:s, s:I, s:f, s:f}", "op", sum->op, "launches",
                                       (json_int_t)sum->launches, "seconds", sum->seconds, "share",
                                       share_of(sum, total)));
    tw_free(context, sums);
    return ops;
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
    return json_pack("{s:I, s:f, s:o, s:o}", "launches", (json_int_t)profile->launches, "seconds",
                     total, "ops", describe_ops(context, profile, total), "rows", rows);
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

#include "core/api/report.h"

#include <string.h>

struct tw_report {
    tw_context *context;
    char json[];
};

json_t *tw_json_text(tw_context *context, const char *text)
{
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    if (string)
        return string;

    size_t length = strlen(text);
    char *ascii = tw_allocate(context, length + 1, 1);
    if (!ascii)
        return NULL;
    for (size_t i = 0; i < length; i++)
        ascii[i] = (char)(text[i] & 0x80 ? '?' : text[i]);
    string = json_string(ascii);
    tw_free(context, ascii);
    return string;
}

void tw_json_append(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

tw_status tw_report_create(tw_context *context, json_t *root, tw_report **out_report)
{
    const size_t flags = JSON_INDENT(2);
    size_t length = root ? json_dumpb(root, NULL, 0, flags) : 0;
    tw_report *report = length > 0 ? tw_allocate(context, 1, sizeof *report + length + 1) : NULL;
    bool written = report && json_dumpb(root, report->json, length, flags) == length;
    json_decref(root);
    if (!written) {
        tw_free(context, report);
        return tw_out_of_memory();
    }
    report->context = tw_context_retain(context);
    *out_report = report;
    return NULL;
}

const char *tw_report_json(const tw_report *report)
{
    return report ? report->json : "";
}

void tw_report_destroy(tw_report *report)
{
    if (!report)
        return;
    tw_context *context = report->context;
    tw_free(context, report);
    tw_context_destroy(context);
}

#include "profile.h"

#include "report.h"
#include "table.h"

#define MOST_ROWS 40
#define FIGURE_COUNT 3
#define MILLISECONDS_PER_SECOND 1e3

static const char *const text_columns[] = {"segment", "device", "op", "node"};
#define TEXT_COLUMN_COUNT (sizeof text_columns / sizeof *text_columns)

static double real_member(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void add_headings(tw_table *table)
{
    tw_table_add(table, "%6s", "share");
    tw_table_add(table, "%10s", "ms");
    tw_table_add(table, "%8s", "launches");
}

static void add_figures(tw_table *table, const json_t *row)
{
    tw_table_add(table, "%5.1f%%", 100 * real_member(row, "share"));
    tw_table_add(table, "%10.3f", MILLISECONDS_PER_SECOND * real_member(row, "seconds"));
    tw_table_add(table, "%8lld", tw_cli_integer_member(row, "launches"));
}

static void print_ops(const json_t *ops)
{
    tw_table table = {.column_count = FIGURE_COUNT + 1};
    add_headings(&table);
    tw_table_add(&table, "op");
    for (size_t i = 0; i < json_array_size(ops); i++) {
        add_figures(&table, json_array_get(ops, i));
        tw_table_add(&table, "%s", tw_cli_text_member(json_array_get(ops, i), "op"));
    }
    tw_table_print(&table, "Profile by op");
}

static void print_rows(const json_t *rows)
{
    tw_table table = {.column_count = FIGURE_COUNT + TEXT_COLUMN_COUNT};
    add_headings(&table);
    for (size_t column = 0; column < TEXT_COLUMN_COUNT; column++)
        tw_table_add(&table, "%s", text_columns[column]);

    double share_shown = 0;
    for (size_t i = 0; i < json_array_size(rows) && i < MOST_ROWS; i++) {
        const json_t *row = json_array_get(rows, i);
        share_shown += real_member(row, "share");
        add_figures(&table, row);
        for (size_t column = 0; column < TEXT_COLUMN_COUNT; column++)
            tw_table_add(&table, "%s", tw_cli_text_member(row, text_columns[column]));
    }
    tw_table_print(&table, "Profile");
    if (json_array_size(rows) > MOST_ROWS)
        tw_console_result("  %5.1f%% in %zu more rows", 100 * (1 - share_shown),
                          json_array_size(rows) - MOST_ROWS);
}

tw_exit tw_cli_print_profile(tw_trainer *trainer)
{
    tw_report *report;
    json_t *root;
    TW_CLI_TRY(tw_console_check(tw_report_profile(trainer, &report)));
    TW_CLI_TRY(tw_cli_report_parse(report, &root));

    long long launches = tw_cli_integer_member(root, "launches");
    if (launches > 0) {
        print_ops(json_object_get(root, "ops"));
        print_rows(json_object_get(root, "rows"));
        tw_console_result("  %lld launches took %.3f ms", launches,
                          MILLISECONDS_PER_SECOND * real_member(root, "seconds"));
    } else {
        tw_console_result("The profile is empty: a plan's first run is left out, so train longer");
    }
    json_decref(root);
    return TW_EXIT_DONE;
}

/* The inspect command. */
#include <string.h>

#include "load.h"
#include "report.h"
#include "table.h"

#define KIBIBYTE 1024.0

static void add_shape(tw_table *table, const json_t *shape)
{
    if (!json_is_array(shape) || json_array_size(shape) > TW_MAX_RANK) {
        tw_table_add_shape(table, TW_FREE, NULL);
        return;
    }
    int64_t dims[TW_MAX_RANK];
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        const json_t *size = json_array_get(shape, axis);
        dims[axis] = json_is_integer(size) ? json_integer_value(size) : TW_FREE;
    }
    tw_table_add_shape(table, (int)json_array_size(shape), dims);
}

static void add_member(tw_table *table, const json_t *object, const char *key)
{
    tw_table_add(table, "%s", tw_cli_text_member(object, key));
}

/* A folded weight goes by its source's name, with its own after that. */
static void add_name(tw_table *table, const json_t *tensor)
{
    const char *name = tw_cli_text_member(tensor, "name");
    const char *source = tw_cli_text_member(tensor, "source");
    if (source[0] == '\0' || strcmp(source, name) == 0)
        tw_table_add(table, "%s", name);
    else
        tw_table_add(table, "%s (%s)", source, name);
}

static void add_tensor(tw_table *table, const json_t *tensor)
{
    add_name(table, tensor);
    add_member(table, tensor, "dtype");
    add_shape(table, json_object_get(tensor, "shape"));
}

static void add_size(tw_table *table, const char *label, long long bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    double size = (double)bytes;
    for (; size >= KIBIBYTE && unit + 1 < sizeof units / sizeof *units; unit++)
        size /= KIBIBYTE;
    tw_table_add(table, "%s %.*f %s", label, unit > 0 ? 1 : 0, size, units[unit]);
}

static void print_summary(const json_t *root)
{
    tw_table table = {.column_count = 2};
    tw_table_add(&table, "Model");
    add_member(&table, root, "model");
    tw_table_add(&table, "Format");
    tw_table_add(&table, "IR version %lld, opset %lld", tw_cli_integer_member(root, "ir_version"),
                 tw_cli_integer_member(root, "opset"));
    if (tw_cli_text_member(root, "producer")[0] != '\0') {
        tw_table_add(&table, "Producer");
        add_member(&table, root, "producer");
    }
    tw_table_add(&table, "Parameters");
    tw_table_add(&table, "%lld", tw_cli_integer_member(root, "parameter_count"));
    tw_table_print(&table, NULL);
}

static void print_tensors(const json_t *tensors, const char *heading)
{
    tw_table table = {.column_count = 3};
    for (size_t i = 0; i < json_array_size(tensors); i++)
        add_tensor(&table, json_array_get(tensors, i));
    tw_table_print(&table, heading);
}

static void print_initializers(const json_t *initializers)
{
    tw_table table = {.column_count = 5};
    for (size_t i = 0; i < json_array_size(initializers); i++) {
        const json_t *initializer = json_array_get(initializers, i);
        const bool is_trained = json_is_true(json_object_get(initializer, "trained"));
        add_tensor(&table, initializer);
        tw_table_add(&table, "%s", is_trained ? "trained" : "not trained");
        add_member(&table, initializer, "reason");
    }
    tw_table_print(&table, "Initializers");
}

static void print_messages(const json_t *messages, const char *heading)
{
    tw_table table = {.column_count = 1};
    for (size_t i = 0; i < json_array_size(messages); i++)
        tw_table_add(&table, "%s", json_string_value(json_array_get(messages, i)));
    tw_table_print(&table, heading);
}

static void print_unsupported(const json_t *nodes)
{
    tw_table table = {.column_count = 3};
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        add_member(&table, node, "node");
        add_member(&table, node, "op");
        add_member(&table, node, "reason");
    }
    tw_table_print(&table, "Unsupported nodes");
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    return strcmp(tw_cli_text_member(object, key), text) == 0;
}

static size_t count_launches(const json_t *launches, const char *device, const char *segment)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(launches); i++) {
        const json_t *launch = json_array_get(launches, i);
        count += has_text(launch, "device", device) && has_text(launch, "segment", segment);
    }
    return count;
}

static bool is_first_on_its_device(const json_t *launches, size_t index)
{
    const char *device = tw_cli_text_member(json_array_get(launches, index), "device");
    while (index-- > 0) {
        if (has_text(json_array_get(launches, index), "device", device))
            return false;
    }
    return true;
}

static void print_launch_counts(const json_t *launches)
{
    tw_table table = {.column_count = 4};
    for (size_t i = 0; i < json_array_size(launches); i++) {
        if (!is_first_on_its_device(launches, i))
            continue;
        const char *device = tw_cli_text_member(json_array_get(launches, i), "device");
        tw_table_add(&table, "%s", device);
        tw_table_add(&table, "forward %zu", count_launches(launches, device, "forward"));
        tw_table_add(&table, "backward %zu", count_launches(launches, device, "backward"));
        tw_table_add(&table, "update %zu", count_launches(launches, device, "update"));
    }
    tw_table_print(&table, "Kernel launches");
}

static void print_placement_reasons(const json_t *launches)
{
    tw_table table = {.column_count = 5};
    for (size_t i = 0; i < json_array_size(launches); i++) {
        const json_t *launch = json_array_get(launches, i);
        if (!json_is_string(json_object_get(launch, "reason")))
            continue;
        add_member(&table, launch, "node");
        add_member(&table, launch, "op");
        add_member(&table, launch, "segment");
        add_member(&table, launch, "device");
        add_member(&table, launch, "reason");
    }
    tw_table_print(&table, "Nodes placed for a reason");
}

static void print_memory(const json_t *devices)
{
    tw_table table = {.column_count = 5};
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        add_member(&table, device, "device");
        add_size(&table, "variables", tw_cli_integer_member(device, "variable_bytes"));
        add_size(&table, "constants", tw_cli_integer_member(device, "constant_bytes"));
        add_size(&table, "arena", tw_cli_integer_member(device, "arena_bytes"));
        add_size(&table, "total", tw_cli_integer_member(device, "total_bytes"));
    }
    tw_table_print(&table, "Memory");
}

static void print_plan(const json_t *plan, const char *note)
{
    putchar('\n');
    tw_console_result("Plan: %s", json_is_object(plan) ? tw_cli_text_member(plan, "kind") : "none");
    if (note[0] != '\0')
        tw_console_result("  %s", note);
    print_tensors(json_object_get(plan, "inputs"), "Planned inputs");
    print_launch_counts(json_object_get(plan, "placement"));
    print_placement_reasons(json_object_get(plan, "placement"));
    print_memory(json_object_get(plan, "memory"));
}

static void print_text(const json_t *root)
{
    print_summary(root);
    print_tensors(json_object_get(root, "inputs"), "Inputs");
    print_tensors(json_object_get(root, "outputs"), "Outputs");
    print_initializers(json_object_get(root, "initializers"));
    print_messages(json_object_get(root, "notices"), "Notices");
    print_messages(json_object_get(root, "warnings"), "Warnings");
    print_unsupported(json_object_get(root, "unsupported"));
    print_plan(json_object_get(root, "plan"), tw_cli_text_member(root, "plan_note"));
}

tw_exit tw_cli_inspect(tw_job *job)
{
    tw_report *report;
    json_t *root;
    TW_CLI_TRY(tw_job_load_model(job));
    TW_CLI_TRY(tw_console_check(tw_report_model(job->model, job->options, &report)));
    TW_CLI_TRY(tw_cli_report_parse(report, &root));

    if (tw_job_flag(job, "json"))
        tw_cli_print_json(root);
    else
        print_text(root);
    const size_t unsupported = json_array_size(json_object_get(root, "unsupported"));
    json_decref(root);

    if (unsupported > 0)
        return tw_console_fail(TW_EXIT_BAD_INPUT, "%s has %zu unsupported node%s", job->model_path,
                               unsupported, unsupported == 1 ? "" : "s");
    return TW_EXIT_DONE;
}

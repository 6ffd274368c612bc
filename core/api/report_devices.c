/* The report behind `trainwright devices`. */
#include "core/api/report.h"
#include "core/device/plugin.h"

static json_t *describe_devices(tw_arena *arena, const tw_plugin *plugin,
                                const tw_provider *provider, size_t count)
{
    json_t *devices = json_array();
    for (size_t i = 0; i < count; i++) {
        tw_message description = {""};
        provider->describe_device(i, &description);
        description.text[sizeof description.text - 1] = '\0';

        const char *name =
            count > 1 ? tw_arena_format(arena, "%s:%zu", plugin->name, i) : plugin->name;
        tw_json_append(&devices,
                       json_pack("{s:o, s:o}", "name",
                                 name ? tw_json_text(arena->context, name) : NULL, "description",
                                 tw_json_text(arena->context, description.text)));
    }
    return devices;
}

static json_t *describe_provider(tw_arena *arena, const tw_plugin *plugin)
{
    const tw_provider *provider;
    tw_message detail = {""};
    size_t count = 0;
    tw_status status = tw_plugin_load(plugin, &provider);
    if (!status)
        status = tw_provider_status(provider->probe(&count, &detail), &detail);
    detail.text[sizeof detail.text - 1] = '\0';

    tw_context *context = arena->context;
    json_t *entry =
        json_pack("{s:o, s:o, s:b, s:o, s:o}", "name", tw_json_text(context, plugin->name), "path",
                  tw_json_text(context, plugin->path), "available", !status, "detail",
                  tw_json_text(context, status ? tw_status_message(status) : detail.text),
                  "devices", describe_devices(arena, plugin, provider, status ? 0 : count));
    tw_status_destroy(status);
    return entry;
}

tw_status tw_report_devices(tw_context *context, tw_report **out_report)
{
    TW_REQUIRE(out_report);
    *out_report = NULL;
    TW_REQUIRE(context);

    tw_arena arena = {.context = context};
    tw_plugins plugins;
    tw_status status = tw_plugins_list(&arena, &plugins);
    if (!status) {
        json_t *providers = json_array();
        for (size_t i = 0; i < plugins.count; i++)
            tw_json_append(&providers, describe_provider(&arena, &plugins.items[i]));
        status = tw_report_create(context, json_pack("{s:o}", "providers", providers), out_report);
    }
    tw_arena_release(&arena);
    return status;
}

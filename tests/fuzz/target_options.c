/* Options. A part is a JSON configuration if it has a {, and otherwise NAME=VALUE for the setter.
 * Name patterns, loss terms, cut points and the like are read only against a model, so the options
 * go on to inspect and train decoder.onnx, which predicts the next of 8 tokens. */
#include <string.h>

#include "core/device/provider_options.h"
#include "core/options/options.h"
#include "tests/fuzz/training.h"

#define MODEL TW_TEST_SOURCE_FOLDER "/tests/fuzz/decoder.onnx"

/* Above these, an execution would take long for no other reason than its size. */
enum {
    MOST_CLASSES = 64,
    MOST_RANKS = 16
};

static tw_status set_option(const tw_fuzz_input *input, tw_options *options, char *text)
{
    if (strchr(text, '{'))
        return tw_options_load(options, tw_fuzz_write_file(input, "config", text, strlen(text)));
    const char *name = strsep(&text, "=");
    /* Its value would be the path of a file to read. */
    if (strcmp(name, "config") == 0)
        return NULL;
    return tw_options_set(options, name, text);
}

/* Whatever the getter gives, the setter must take. */
static void check_getter(const tw_fuzz_input *input, const tw_options *options)
{
    tw_options *copy;
    tw_fuzz_expect_ok(tw_options_create(input->context, &copy));
    for (size_t row = 0; row < tw_option_count(); row++) {
        const tw_option_info *info = tw_option_at(row);
        if (strcmp(info->name, "config") == 0)
            continue;
        const char *value;
        for (size_t i = 0; (value = tw_options_get(options, info->name, i)); i++) {
            tw_fuzz_expect_ok(tw_options_set(copy, info->name, value));
            TW_FUZZ_CHECK(strcmp(tw_options_get(copy, info->name, i), value) == 0);
        }
    }
    tw_options_destroy(copy);
}

static void configure_provider(const tw_fuzz_input *input, const tw_settings *settings)
{
    static const char *const modes[] = {"fast", "exact", NULL};
    static const tw_provider_option known[] = {{.key = "mode", .choices = modes}, {.key = "size"}};
    const tw_provider provider = {
        .name = "mock", .options = known, .option_count = TW_COUNT_OF(known)};
    tw_device_config config;
    tw_fuzz_consume(
        tw_provider_configure(&provider, settings->provider_option, 1, input->arena, &config));
}

static bool names_files(const tw_option_info *info)
{
    const char *kind = info->value_name ? info->value_name : "";
    return strcmp(kind, "FILE") == 0 || strcmp(kind, "DIR") == 0;
}

/* No input may choose a file to read or write, or a library to load. */
static void confine(const tw_fuzz_input *input, tw_options *options)
{
    for (size_t row = 0; row < tw_option_count(); row++)
        if (names_files(tw_option_at(row)))
            tw_fuzz_expect_ok(tw_options_set(options, tw_option_at(row)->name, NULL));
    tw_fuzz_expect_ok(tw_options_set(options, "dump-dir", tw_fuzz_path(input, "dumps")));
    if (strchr(tw_options_settings(options)->device, '/'))
        tw_fuzz_expect_ok(tw_options_set(options, "device", "reference"));
}

static int64_t rank_count(const tw_settings *settings)
{
    int64_t needed = settings->tensor_parallel_size * settings->pipeline_parallel_size;
    return settings->world_size > needed ? settings->world_size : needed;
}

static tw_status inspect(tw_model *model, const tw_options *options)
{
    tw_report *report;
    TW_TRY(tw_report_model(model, options, &report));
    TW_FUZZ_CHECK(tw_report_json(report)[0] == '{');
    tw_report_destroy(report);
    return NULL;
}

static tw_status train(const tw_fuzz_input *input, tw_model *model, const tw_options *options)
{
    static const uint32_t tokens[] = {1, 7, 0, 3, 2, 6, 5, 4, 1};
    const char *path = tw_fuzz_write_file(input, "tokens.bin", tokens, sizeof tokens);
    tw_trainer *trainer;
    TW_TRY(tw_trainer_create(model, options, &trainer));
    tw_status status = tw_fuzz_fit_briefly(input, trainer, path);
    tw_trainer_destroy(trainer);
    return status;
}

static tw_status use_options(const tw_fuzz_input *input, tw_options *options)
{
    const tw_settings *settings = tw_options_settings(options);
    check_getter(input, options);
    configure_provider(input, settings);
    if (settings->parameters.class_count > MOST_CLASSES || rank_count(settings) > MOST_RANKS)
        return NULL;

    confine(input, options);
    tw_model *model;
    tw_fuzz_expect_ok(tw_model_load(input->context, MODEL, &model));
    tw_status status =
        rank_count(settings) > 1 ? inspect(model, options) : train(input, model, options);
    tw_model_destroy(model);
    return status;
}

tw_status tw_fuzz_options(const tw_fuzz_input *input)
{
    tw_options *options = tw_fuzz_create_options(input);
    tw_fuzz_expect_ok(tw_options_set(options, "sequence-length", "3"));
    tw_status status = NULL;
    for (tw_fuzz_input rest = *input; rest.size > 0 && !status;)
        status = set_option(input, options, tw_fuzz_take_text(&rest));
    if (!status)
        status = use_options(input, options);
    tw_options_destroy(options);
    return status;
}

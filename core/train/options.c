#include "core/train/options.h"

#include "core/train/option_file.h"

struct tw_options {
    tw_arena arena; /* whose context the options keep alive */
    tw_option_values values;
};

tw_status tw_options_create(tw_context *context, tw_options **out_options)
{
    TW_REQUIRE(out_options);
    *out_options = NULL;
    TW_REQUIRE(context);

    tw_options *options = tw_allocate(context, 1, sizeof *options);
    if (!options)
        return tw_out_of_memory();
    options->arena.context = tw_context_retain(context);
    tw_status status = tw_option_values_init(&options->values, &options->arena);
    if (status) {
        tw_options_destroy(options);
        return status;
    }
    *out_options = options;
    return NULL;
}

void tw_options_destroy(tw_options *options)
{
    if (!options)
        return;
    tw_context *context = options->arena.context;
    tw_arena_release(&options->arena);
    tw_free(context, options);
    tw_context_destroy(context);
}

tw_status tw_options_set(tw_options *options, const char *name, const char *value)
{
    TW_REQUIRE(options);
    TW_REQUIRE(name);

    const tw_option *option;
    TW_TRY(tw_option_lookup(name, &option));
    if (value && option->offset == offsetof(tw_settings, config))
        return tw_options_load(options, value);
    return tw_option_values_assign(&options->values, option, value);
}

tw_status tw_options_load(tw_options *options, const char *path)
{
    TW_REQUIRE(options);
    TW_REQUIRE(path);

    tw_option_values draft;
    TW_TRY(tw_option_values_draft(&options->values, &draft));
    TW_TRY(tw_option_values_assign(&draft, tw_option_named("config"), path));
    TW_TRY(tw_option_file_read(path, &draft));
    options->values = draft;
    return NULL;
}

const char *tw_options_get(const tw_options *options, const char *name, size_t index)
{
    const tw_option *option = options && name ? tw_option_named(name) : NULL;
    if (!option)
        return NULL;
    const char *given = tw_option_values_given(&options->values, option, index);
    return given || index > 0 ? given : option->info.default_value;
}

const tw_settings *tw_options_settings(const tw_options *options)
{
    return &options->values.settings;
}

/* A flag that was switched off asks for nothing, so it suits any optimizer. */
static bool is_asked_for(const tw_options *options, const tw_option *option)
{
    if (option->info.type == TW_OPTION_FLAG)
        return *(const bool *)((const char *)tw_options_settings(options) + option->offset);
    return tw_option_values_given(&options->values, option, 0) != NULL;
}

static tw_status refuse_for_optimizer(const tw_option *option, int optimizer)
{
    const char *const *names = tw_option_named("optimizer")->info.choices;
    const int first_suitable = __builtin_ctz(option->optimizers);
    return tw_fail(TW_INVALID_ARGUMENT,
                   "option '%s' has no effect with optimizer %s; leave it out, or choose an "
                   "optimizer such as %s",
                   option->info.name, names[optimizer], names[first_suitable]);
}

static tw_status check_consistency(const tw_options *options)
{
    const tw_settings *settings = tw_options_settings(options);
    const uint32_t chosen = UINT32_C(1) << settings->optimizer;
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option *option = &tw_option_table[i];
        if (option->optimizers && !(option->optimizers & chosen) && is_asked_for(options, option))
            return refuse_for_optimizer(option, settings->optimizer);
    }
    if (settings->nesterov && settings->momentum == 0)
        return tw_fail(TW_INVALID_ARGUMENT, "option 'nesterov' has no effect without momentum; "
                                            "leave it out, or set momentum above 0");
    return NULL;
}

static tw_status copy_given(const tw_options *source, tw_options *target)
{
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option *option = &tw_option_table[i];
        const char *text;
        for (size_t item = 0; (text = tw_option_values_given(&source->values, option, item));
             item++)
            TW_TRY(tw_option_values_assign(&target->values, option, text));
    }
    return NULL;
}

tw_status tw_options_snapshot(tw_context *context, const tw_options *options,
                              tw_options **out_options)
{
    *out_options = NULL;
    if (options)
        TW_TRY(check_consistency(options));

    tw_options *snapshot;
    TW_TRY(tw_options_create(context, &snapshot));
    tw_status status = options ? copy_given(options, snapshot) : NULL;
    if (status) {
        tw_options_destroy(snapshot);
        return status;
    }
    *out_options = snapshot;
    return NULL;
}

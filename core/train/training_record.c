#include "core/train/training_record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/base/json.h"
#include "core/base/utf8.h"
#include "core/checkpoint/variable_file.h"
#include "core/options/option_table.h"
#include "core/train/csv_data.h"

/* Options, and groups of them, that a resumed run may change without a warning. Every other option
 * of training is recorded, so a new one is by default. */
static const char *const free_settings[] = {
    "Output",
    "Checkpoints",
    "Devices",
    "Memory",
    "Diagnostics",
    "Configuration",
    "train-data",
    "test-data",
    "eval-batch-size",
    "max-skipped-steps",
    "epochs",
    "steps",
    "batch-size",
    "gradient-accumulation-steps",
    "input-gradients",
    "Ranks",
    "Model parallelism",
};

/* ---- The model ---- */

static uint64_t add_text(uint64_t hash, const char *text)
{
    return tw_hash_combine(hash, tw_hash(text, strlen(text)));
}

static uint64_t add_node(uint64_t hash, const Onnx__NodeProto *node)
{
    hash = add_text(hash, node->op_type);
    for (size_t i = 0; i < node->n_input; i++)
        hash = add_text(hash, node->input[i]);
    for (size_t i = 0; i < node->n_output; i++)
        hash = add_text(hash, node->output[i]);
    return hash;
}

typedef struct fingerprint {
    char text[sizeof "0123456789abcdef"];
} fingerprint;

/* The model as its file has it, which no option changes. */
static const tw_model *original(const tw_model *model)
{
    while (model->base)
        model = model->base;
    return model;
}

/* The start of each tensor tells models apart, and spares reading a large file for every
 * checkpoint. Part of the format. */
static json_int_t weights_checksum(const tw_model *model)
{
    const size_t most_bytes = 4096;
    tw_digest digest = {0};
    for (size_t i = 0; i < model->initializers.count; i++) {
        const tw_tensor *tensor = &model->initializers.items[i].tensor;
        size_t bytes = tensor->data ? tw_shape_bytes(tensor->shape, tensor->dtype) : 0;
        tw_digest_add(&digest, tensor->data, bytes < most_bytes ? bytes : most_bytes);
    }
    return digest.crc;
}

static void warn_of_other_weights(const tw_model *model, const json_t *checksum, const char *path)
{
    if (checksum && json_integer_value(checksum) != weights_checksum(model))
        tw_log(model->context, TW_LOG_WARNING,
               "%s has other weights than the model that checkpoint %s started from, and the "
               "checkpoint's replace them; to train this model's, start afresh in another folder",
               model->source, path);
}

/* Of the graph. Part of the format, so it must stay as is. */
static fingerprint fingerprint_of(const tw_model *model)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < model->initializers.count; i++) {
        const tw_tensor *tensor = &model->initializers.items[i].tensor;
        hash = add_text(hash, tensor->name);
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            hash = tw_hash_combine(hash, (uint64_t)tensor->shape.dims[axis]);
    }
    for (size_t i = 0; i < model->proto->graph->n_node; i++)
        hash = add_node(hash, model->proto->graph->node[i]);

    fingerprint made;
    snprintf(made.text, sizeof made.text, "%016" PRIx64, hash);
    return made;
}

/* ---- The settings. Functions that make JSON give NULL when memory runs out. ---- */

static bool is_recorded(const tw_option_info *info)
{
    for (size_t i = 0; i < TW_COUNT_OF(free_settings); i++)
        if (strcmp(info->name, free_settings[i]) == 0 || strcmp(info->group, free_settings[i]) == 0)
            return false;
    return (info->commands & TW_COMMAND_TRAIN) != 0;
}

/* Text that is not UTF-8, as JSON's must be, is recorded by its hash. */
static json_t *describe_text(const char *text)
{
    if (tw_utf8_is_valid(text, strlen(text)))
        return json_string(text);
    return json_sprintf("%016" PRIx64, add_text(0, text));
}

static json_t *describe_list(const tw_options *options, const char *name)
{
    json_t *list = json_array();
    const char *item;
    for (size_t i = 0; (item = tw_options_get(options, name, i)); i++) {
        if (json_array_append_new(list, describe_text(item)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* Numbers go by their values, since they have many spellings. */
static json_t *describe_option(const tw_trainer *trainer, const tw_option *option)
{
    if (option->info.type == TW_OPTION_LIST)
        return describe_list(trainer->options, option->info.name);
    const char *text = tw_options_get(trainer->options, option->info.name, 0);
    if (!text)
        return json_null();

    const void *field = (const char *)trainer->settings + option->offset;
    switch (option->info.type) {
    case TW_OPTION_FLAG:
        return json_boolean(*(const bool *)field);
    case TW_OPTION_INTEGER:
        return json_integer(*(const int64_t *)field);
    case TW_OPTION_REAL:
        return json_real(*(const double *)field);
    default:
        return describe_text(text);
    }
}

/* With the size of the data, the examples in an update decide where each attempt reads. How they
 * are split into batches does not. */
static json_t *describe_global_batch(const tw_trainer *trainer)
{
    int64_t size;
    if (trainer->fitted_examples == 0 ||
        __builtin_mul_overflow(trainer->fitted_batch_size,
                               trainer->settings->gradient_accumulation_steps, &size) ||
        __builtin_mul_overflow(size, trainer->state.team.data_size, &size))
        return json_object();
    return json_pack("{s:I, s:I}", "the global batch size", (json_int_t)size,
                     "the number of training examples", (json_int_t)trainer->fitted_examples);
}

/* The number of updates in all may change freely, unless the rates follow from it. */
static bool add_schedule_length(const tw_trainer *trainer, json_t *settings)
{
    bool is_scheduled = trainer->settings->lr_schedule != TW_SCHEDULE_CONSTANT ||
                        trainer->settings->warmup_ratio > 0;
    if (!is_scheduled || trainer->total_updates == TW_NO_INTEGER)
        return true;
    return json_object_set_new(settings, "the length of the schedule",
                               json_integer(trainer->total_updates)) == 0;
}

static bool add_options(const tw_trainer *trainer, json_t *settings)
{
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option *option = &tw_option_table[i];
        if (is_recorded(&option->info) &&
            json_object_set_new(settings, option->info.name, describe_option(trainer, option)))
            return false;
    }
    return true;
}

static json_t *describe_settings(const tw_trainer *trainer)
{
    json_t *settings = describe_global_batch(trainer);
    if (add_schedule_length(trainer, settings) && add_options(trainer, settings))
        return settings;
    json_decref(settings);
    return NULL;
}

typedef struct value_text {
    char text[200];
} value_text;

/* For a message; cut short if it is long. */
static value_text format_value(const json_t *value)
{
    value_text shown = {0};
    const size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
    if (json_is_null(value))
        return (value_text){"not set"};
    if (json_dumpb(value, shown.text, sizeof shown.text - 1, flags) >= sizeof shown.text)
        return (value_text){"a long value"};
    return shown;
}

/* A setting that either side lacks is not known to differ. */
static bool differs(const json_t *before, const json_t *now, const char *name)
{
    const json_t *old_value = json_object_get(before, name);
    const json_t *new_value = json_object_get(now, name);
    return old_value && new_value && !json_equal(old_value, new_value);
}

static void warn_of_changes(tw_context *context, const json_t *before, json_t *now,
                            const char *path)
{
    for (void *item = json_object_iter(now); item; item = json_object_iter_next(now, item)) {
        const char *name = json_object_iter_key(item);
        if (differs(before, now, name))
            tw_log(context, TW_LOG_WARNING,
                   "%s is %s, but was %s in checkpoint %s; results will differ from those of an "
                   "unbroken run",
                   name, format_value(json_object_iter_value(item)).text,
                   format_value(json_object_get(before, name)).text, path);
    }
}

/* ---- The record ---- */

#define COUNTERS_FORMAT "{s:I, s:I, s:I, s:f, s:f, s:I}"

tw_status tw_training_record_create(const tw_trainer *trainer, json_t **out_record)
{
    const tw_counters *counters = &trainer->counters;
    json_t *described = json_pack(
        COUNTERS_FORMAT, "updates", (json_int_t)counters->updates, "attempts",
        (json_int_t)counters->attempts, "skips_in_a_row", (json_int_t)counters->skips_in_a_row,
        "learning_rate", counters->learning_rate, "loss_scale", counters->loss_scale.value,
        "finite_updates", (json_int_t)counters->loss_scale.finite_updates);
    const tw_model *model = original(trainer->model);
    json_t *schema = tw_json_text(model->context, tw_csv_data_schema(trainer));
    *out_record = json_pack("{s:s, s:I, s:o, s:o, s:o}", "model", fingerprint_of(model).text,
                            "initial_weights", weights_checksum(model), "csv", schema, "counters",
                            described, "settings", describe_settings(trainer));
    return *out_record ? NULL : tw_out_of_memory();
}

const char *tw_training_record_csv_schema(const json_t *record)
{
    return json_string_value(json_object_get(record, "csv"));
}

static tw_status read_counters(json_t *record, const char *path, tw_counters *out_counters)
{
    json_int_t updates = 0;
    json_int_t attempts = 0;
    json_int_t skips = 0;
    json_int_t finite_updates = 0;
    double rate = 0;
    double scale = 0;
    json_error_t error;
    bool is_complete =
        json_unpack_ex(json_object_get(record, "counters"), &error, 0, COUNTERS_FORMAT, "updates",
                       &updates, "attempts", &attempts, "skips_in_a_row", &skips, "learning_rate",
                       &rate, "loss_scale", &scale, "finite_updates", &finite_updates) == 0;
    if (!is_complete && json_error_code(&error) == json_error_out_of_memory)
        return tw_out_of_memory();
    if (!is_complete || updates < 0 || attempts < updates || attempts > INT64_MAX / 2 ||
        skips < 0 || skips > attempts || finite_updates < 0 || finite_updates > updates ||
        rate < 0 || scale <= 0)
        return tw_fail(TW_INVALID_DATA, "checkpoint %s is damaged: its counters are impossible",
                       path);
    *out_counters = (tw_counters){
        .updates = updates,
        .attempts = attempts,
        .skips_in_a_row = skips,
        .learning_rate = rate,
        .loss_scale = {scale, finite_updates},
    };
    return NULL;
}

static tw_status accept_settings(const tw_trainer *trainer, const json_t *before, json_t *now,
                                 const char *path, tw_counters *counters)
{
    if (differs(before, now, "optimizer"))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "checkpoint %s is another optimizer's: found %s, expected %s; to change "
                       "optimizers, start afresh with load-weights",
                       path, format_value(json_object_get(before, "optimizer")).text,
                       format_value(json_object_get(now, "optimizer")).text);
    warn_of_changes(trainer->arena.context, before, now, path);

    /* A changed option takes the place of the counter that started from it. */
    if (differs(before, now, "learning-rate"))
        counters->learning_rate = trainer->settings->learning_rate;
    if (differs(before, now, "precision") || differs(before, now, "loss-scale"))
        counters->loss_scale = tw_loss_scale_initial(trainer->settings);
    return NULL;
}

static tw_status accept_model(const tw_trainer *trainer, const json_t *record, const char *path)
{
    const char *found = json_string_value(json_object_get(record, "model"));
    fingerprint expected = fingerprint_of(original(trainer->model));
    if (!found || strcmp(found, expected.text) != 0)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "checkpoint %s is another model's: its fingerprint is %s, and that of %s is "
                       "%s",
                       path, found ? found : "missing", trainer->model->source, expected.text);
    warn_of_other_weights(original(trainer->model), json_object_get(record, "initial_weights"),
                          path);
    return NULL;
}

tw_status tw_training_record_accept(const tw_trainer *trainer, json_t *record, const char *path,
                                    tw_counters *out_counters)
{
    TW_TRY(read_counters(record, path, out_counters));
    /* The others' models are known to match rank 0's, though their shards may differ in shape. */
    if (tw_trainer_writes(trainer))
        TW_TRY(accept_model(trainer, record, path));

    json_t *now = describe_settings(trainer);
    if (!now)
        return tw_out_of_memory();
    tw_status status =
        accept_settings(trainer, json_object_get(record, "settings"), now, path, out_counters);
    json_decref(now);
    return status;
}

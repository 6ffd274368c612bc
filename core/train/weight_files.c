#include "core/train/weight_files.h"

#include <inttypes.h>

#include "core/base/json.h"
#include "core/data/csv_schema.h"
#include "core/onnx/write.h"
#include "core/train/arrangement.h"
#include "core/train/csv_data.h"
#include "core/train/spread.h"
#include "core/train/standardize.h"

#define SAME_STRUCTURE "give num-classes, tie, untie and train as when the file was saved"

enum {
    MOST_NAMES_SHOWN = 8
};

bool tw_weight_is_frozen(const tw_weight *weight)
{
    return weight->choice.role == TW_ROLE_FROZEN || weight->choice.role == TW_ROLE_FROZEN_STATISTIC;
}

tw_weight *tw_weights_find_stored(const tw_weights *weights, const char *name)
{
    const tw_model *model = weights->model;
    const tw_initializer *found = tw_map_find_name(&model->initializers_by_name, name);
    tw_weight *weight = found ? &weights->items[found - model->initializers.items] : NULL;
    return weight && tw_weight_is_stored(weight) ? weight : NULL;
}

tw_status tw_trainer_require_whole_weights(const tw_trainer *trainer)
{
    if (trainer->partial_load == TW_NO_PARTIAL_LOAD)
        return tw_trainer_require_weights(trainer);
    const char *what = trainer->partial_load == TW_PARTIAL_WEIGHTS ? "weights" : "a checkpoint";
    return tw_fail(TW_INVALID_ARGUMENT,
                   "a failure has left the trainer with part of what it was loading; load %s again",
                   what);
}

tw_status tw_trainer_require_between_updates(const tw_trainer *trainer)
{
    TW_TRY(tw_trainer_require_weights(trainer));
    if (trainer->window.has_gradients || trainer->window.announced_examples > 0)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "an update is under way; finish it, or clear its gradients");
    return NULL;
}

/* ---- Weights alone ---- */

/* NULL text adds nothing. */
static bool add_entry(json_t *metadata, tw_context *context, const char *key, const char *text)
{
    return !text || json_object_set_new(metadata, key, tw_json_text(context, text)) == 0;
}

json_t *tw_weight_file_metadata(const tw_trainer *trainer)
{
    tw_context *context = trainer->arena.context;
    const char *standardizes = tw_model_standardizes(trainer->model) ? "true" : NULL;
    json_t *metadata = json_object();
    if (add_entry(metadata, context, TW_CSV_SCHEMA_KEY, tw_csv_data_schema(trainer)) &&
        add_entry(metadata, context, TW_STANDARDIZATION_KEY, standardizes))
        return metadata;
    json_decref(metadata);
    return NULL;
}

static tw_status save(const tw_trainer *trainer, json_t *metadata, const char *path,
                      tw_arena *arena)
{
    tw_variable_list variables = {0};
    for (size_t i = 0; i < trainer->state.weights.count; i++) {
        const tw_weight *weight = &trainer->state.weights.items[i];
        if (tw_weight_is_stored(weight))
            TW_TRY(tw_list_for_file(trainer, weight, &weight->variable,
                                    weight->initializer->tensor.name, arena, &variables));
    }
    if (!tw_trainer_writes(trainer))
        return tw_send_to_writer(&variables);
    tw_digest digest;
    return tw_variable_file_write(&variables, metadata, path, arena, &digest);
}

static tw_status check_spares_model(const tw_model *model, const char *path)
{
    if (tw_same_file(path, model->source))
        return tw_fail(TW_INVALID_ARGUMENT, "%s is the model; choose another path", path);
    return tw_model_check_target(model, path);
}

static tw_status save_weights(tw_trainer *trainer, const char *path)
{
    TW_TRY(tw_trainer_require_whole_weights(trainer));
    TW_TRY(check_spares_model(trainer->model, path));
    tw_arena arena = {.context = trainer->arena.context};
    json_t *metadata = tw_weight_file_metadata(trainer);
    tw_status status = metadata ? save(trainer, metadata, path, &arena) : tw_out_of_memory();
    json_decref(metadata);
    tw_arena_release(&arena);
    return status;
}

tw_status tw_trainer_save_weights(tw_trainer *trainer, const char *path)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(path);
    return tw_world_agree_on(trainer->world, "saving the weights", save_weights(trainer, path));
}

typedef struct name_list {
    tw_text text;
    size_t count;
} name_list;

static void add_name(name_list *list, const char *name)
{
    if (list->count < MOST_NAMES_SHOWN)
        tw_text_append(&list->text, "%s'%s'", list->count > 0 ? ", " : "", name);
    else if (list->count == MOST_NAMES_SHOWN)
        tw_text_append(&list->text, " and more");
    list->count++;
}

static const tw_array *find_array(const tw_data_file *file, const tw_weight *weight)
{
    return tw_map_find_name(&file->arrays_by_name, weight->initializer->tensor.name);
}

/* Whether num-classes has made a last layer that the file does not have, whole and in its shape. */
static bool lacks_new_head(const tw_weights *weights, const tw_data_file *file)
{
    for (size_t i = 0; i < weights->count; i++) {
        const tw_weight *weight = &weights->items[i];
        if (!weight->choice.is_new_head || !tw_weight_is_stored(weight))
            continue;
        const tw_array *array = find_array(file, weight);
        if (!array || !tw_shape_equal(array->shape, weight->whole_shape))
            return true;
    }
    return false;
}

/* What the options have added to the model, and the file need not have. */
typedef struct omissions {
    bool head, statistics;
} omissions;

static bool is_loaded(const tw_weight *weight, omissions omitted)
{
    return tw_weight_is_stored(weight) && !(omitted.head && weight->choice.is_new_head) &&
           !(omitted.statistics && tw_standardizes(weight->initializer));
}

static tw_status warn_of_extras(const tw_weights *weights, tw_data_file *file)
{
    name_list extra = {.text = {.arena = &file->arena}};
    for (size_t i = 0; i < file->arrays.count; i++)
        if (!tw_weights_find_stored(weights, file->arrays.items[i]->name))
            add_name(&extra, file->arrays.items[i]->name);
    if (extra.text.failed)
        return tw_out_of_memory();
    if (extra.count > 0)
        tw_log(file->arena.context, TW_LOG_WARNING,
               "%s: ignoring tensors that are no weights of the model, or are tied to others: "
               "%s; " SAME_STRUCTURE,
               file->path, tw_text_get(&extra.text));
    return NULL;
}

static tw_status check_tensor(const tw_weight *weight, const tw_array *array)
{
    tw_status misfit = tw_check_whole(weight, array);
    if (!misfit || tw_shape_equal(array->shape, weight->whole_shape))
        return misfit;
    tw_status status =
        tw_fail(tw_status_code(misfit), "%s; " SAME_STRUCTURE, tw_status_message(misfit));
    tw_status_destroy(misfit);
    return status;
}

static tw_status check_fit(const tw_weights *weights, tw_data_file *file, omissions omitted)
{
    name_list missing = {.text = {.arena = &file->arena}};
    for (size_t i = 0; i < weights->count; i++) {
        const tw_weight *weight = &weights->items[i];
        if (!is_loaded(weight, omitted))
            continue;
        const tw_array *array = find_array(file, weight);
        if (array)
            TW_TRY(check_tensor(weight, array));
        else
            add_name(&missing, weight->initializer->tensor.name);
    }
    if (missing.text.failed)
        return tw_out_of_memory();
    if (missing.count > 0)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s lacks %zu of the model's weights: %s; " SAME_STRUCTURE, file->path,
                       missing.count, tw_text_get(&missing.text));
    return NULL;
}

bool tw_weight_file_standardizes(const tw_data_file *file)
{
    return tw_map_find_name(&file->metadata, TW_STANDARDIZATION_KEY) != NULL;
}

static tw_status check_metadata(const tw_trainer *trainer, tw_data_file *file)
{
    if (tw_weight_file_standardizes(file) && !tw_model_standardizes(trainer->model))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s holds weights for a standardised input; create the trainer with "
                       "standardize, or with load-weights",
                       file->path);
    const char *json = tw_map_find_name(&file->metadata, TW_CSV_SCHEMA_KEY);
    tw_csv_schema schema;
    return json ? tw_annotate(tw_csv_schema_parse(json, &file->arena, &schema), "%s", file->path)
                : NULL;
}

/* The file's classes go with its last layer. */
static tw_status settle_head(tw_trainer *trainer, const tw_data_file *file, omissions omitted)
{
    if (omitted.head) {
        tw_log(trainer->arena.context, TW_LOG_NOTICE,
               "%s has no last layer for %" PRId64 " classes, so only the other weights are loaded",
               file->path, trainer->settings->parameters.class_count);
        return NULL;
    }
    TW_TRY(tw_csv_data_adopt(trainer, tw_map_find_name(&file->metadata, TW_CSV_SCHEMA_KEY)));
    tw_parameters_note_loaded_head(&trainer->state.weights.parameters);
    return NULL;
}

tw_status tw_weight_file_load(tw_trainer *trainer, tw_data_file *file)
{
    const tw_weights *weights = &trainer->state.weights;
    const char *unmeasured = trainer->standardization.mean;
    omissions omitted = {
        .head = lacks_new_head(weights, file),
        .statistics = unmeasured && !tw_weight_file_standardizes(file) &&
                      !tw_map_find_name(&file->arrays_by_name, unmeasured),
    };
    TW_TRY(check_metadata(trainer, file));
    TW_TRY(warn_of_extras(weights, file));
    TW_TRY(check_fit(weights, file, omitted));
    TW_TRY(settle_head(trainer, file, omitted));

    trainer->steps.awaiting_backward = NULL;
    if (trainer->partial_load == TW_NO_PARTIAL_LOAD)
        trainer->partial_load = TW_PARTIAL_WEIGHTS;
    for (size_t i = 0; i < weights->count && !trainer->only_plans; i++) {
        tw_weight *weight = &weights->items[i];
        if (is_loaded(weight, omitted))
            TW_TRY(tw_restore_part(trainer, weight, &weight->variable, file,
                                   find_array(file, weight)));
    }
    if (trainer->partial_load == TW_PARTIAL_WEIGHTS)
        trainer->partial_load = TW_NO_PARTIAL_LOAD;
    if (!omitted.statistics)
        trainer->standardization = (tw_standardization){0};
    return NULL;
}

tw_status tw_trainer_load_weights(tw_trainer *trainer, const char *path)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(path);
    TW_TRY(tw_trainer_require_between_updates(trainer));
    tw_data_file *file;
    TW_TRY(tw_safetensors_open(trainer->arena.context, path, &file));
    tw_status status = tw_weight_file_load(trainer, file);
    tw_data_file_close(file);
    return status;
}

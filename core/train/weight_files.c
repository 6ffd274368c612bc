#include "core/train/weight_files.h"

#include "core/onnx/write.h"

enum {
    MOST_NAMES_SHOWN = 8
};

bool tw_weight_is_stored(const tw_weight *weight)
{
    return weight->choice.role != TW_ROLE_CONSTANT && weight->choice.role != TW_ROLE_TIED;
}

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

tw_status tw_trainer_require_between_updates(const tw_trainer *trainer)
{
    if (trainer->window.has_gradients || trainer->window.announced_examples > 0)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "an update is under way; finish it, or clear its gradients");
    return NULL;
}

/* ---- Weights alone ---- */

static tw_status save(const tw_weights *weights, const char *path, tw_arena *arena)
{
    tw_variable_list variables = {0};
    for (size_t i = 0; i < weights->count; i++) {
        const tw_weight *weight = &weights->items[i];
        tw_named_variable named = {weight->initializer->tensor.name, &weight->variable};
        if (tw_weight_is_stored(weight) && !TW_APPEND(arena, &variables, named))
            return tw_out_of_memory();
    }
    tw_digest digest;
    return tw_variable_file_write(&variables, path, arena, &digest);
}

static tw_status check_spares_model(const tw_model *model, const char *path)
{
    if (tw_same_file(path, model->source))
        return tw_fail(TW_INVALID_ARGUMENT, "%s is the model; choose another path", path);
    return tw_model_check_target(model, path);
}

tw_status tw_trainer_save_weights(tw_trainer *trainer, const char *path)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(path);
    TW_TRY(check_spares_model(trainer->model, path));
    tw_arena arena = {.context = trainer->arena.context};
    tw_status status = save(&trainer->state.weights, path, &arena);
    tw_arena_release(&arena);
    return status;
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

static tw_status check_fit(const tw_weights *weights, tw_data_file *file)
{
    name_list extra = {.text = {.arena = &file->arena}};
    for (size_t i = 0; i < file->arrays.count; i++) {
        const tw_array *array = file->arrays.items[i];
        const tw_weight *weight = tw_weights_find_stored(weights, array->name);
        if (weight)
            TW_TRY(tw_variable_check_source(&weight->variable, array));
        else
            add_name(&extra, array->name);
    }
    name_list missing = {.text = {.arena = &file->arena}};
    for (size_t i = 0; i < weights->count; i++) {
        const char *name = weights->items[i].initializer->tensor.name;
        if (tw_weight_is_stored(&weights->items[i]) &&
            !tw_map_find_name(&file->arrays_by_name, name))
            add_name(&missing, name);
    }
    if (extra.text.failed || missing.text.failed)
        return tw_out_of_memory();

    if (extra.count > 0)
        tw_log(file->arena.context, TW_LOG_WARNING,
               "%s: ignoring tensors that are no weights of the model, or are tied to others: %s",
               file->path, tw_text_get(&extra.text));
    if (missing.count > 0)
        return tw_fail(TW_INVALID_ARGUMENT, "%s lacks %zu of the model's weights: %s", file->path,
                       missing.count, tw_text_get(&missing.text));
    return NULL;
}

static tw_status load(tw_trainer *trainer, tw_data_file *file)
{
    const tw_weights *weights = &trainer->state.weights;
    TW_TRY(check_fit(weights, file));
    trainer->steps.awaiting_backward = NULL;
    for (size_t i = 0; i < file->arrays.count; i++) {
        tw_weight *weight = tw_weights_find_stored(weights, file->arrays.items[i]->name);
        if (weight)
            TW_TRY(tw_variable_restore(&weight->variable, file, file->arrays.items[i]));
    }
    return NULL;
}

tw_status tw_trainer_load_weights(tw_trainer *trainer, const char *path)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(path);
    TW_TRY(tw_trainer_require_between_updates(trainer));
    tw_data_file *file;
    TW_TRY(tw_safetensors_open(trainer->arena.context, path, &file));
    tw_status status = load(trainer, file);
    tw_data_file_close(file);
    return status;
}

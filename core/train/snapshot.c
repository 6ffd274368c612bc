/* Saving all of a trainer's state as one checkpoint, and loading it. */
#include <string.h>

#include "core/base/utf8.h"
#include "core/checkpoint/checkpoint.h"
#include "core/train/csv_data.h"
#include "core/train/spread.h"
#include "core/train/training_record.h"
#include "core/train/weight_files.h"

/* The record's checksums of the frozen weights that are left to the model's file. */
static const char OMITTED_KEY[] = "unchanged_weights";

static const char *name_of(const tw_weight *weight)
{
    return weight->initializer->tensor.name;
}

/* NULL when memory runs out. */
static const char *moment_name(const tw_weight *weight, size_t state, tw_arena *arena)
{
    return tw_arena_format(arena, "%s.moment%zu", name_of(weight), state + 1);
}

static size_t moment_count(const tw_training_state *state, const tw_weight *weight)
{
    if (weight->choice.role != TW_ROLE_PARAMETER)
        return 0;
    return tw_optimizer_state_count(&state->optimizer, (size_t)(weight - state->weights.items));
}

static json_int_t original_checksum(const tw_model *model, const tw_weight *weight)
{
    const tw_tensor *tensor = &weight->initializer->tensor;
    tw_digest digest = {0};
    tw_digest_add(&digest, tensor->data, tw_shape_bytes(tensor->shape, tensor->dtype));
    tw_model_evict(model, weight->initializer);
    return digest.crc;
}

/* ---- Saving ---- */

static tw_status add_weight(const tw_trainer *trainer, const tw_weight *weight, tw_arena *arena,
                            tw_variable_list *parts, json_t *omitted)
{
    const tw_training_state *state = &trainer->state;
    bool is_omitted = false;
    if (tw_weight_is_frozen(weight) && !weight->sharding && !tw_is_dealt_out(trainer, weight))
        TW_TRY(tw_variable_is_initial(&weight->variable, arena->context, &is_omitted));
    /* A name that JSON cannot hold goes on to be refused as a tensor's. */
    const char *name = name_of(weight);
    if (is_omitted && tw_utf8_is_valid(name, strlen(name))) {
        json_t *checksum = json_integer(original_checksum(state->weights.model, weight));
        return json_object_set_new(omitted, name, checksum) == 0 ? NULL : tw_out_of_memory();
    }

    TW_TRY(tw_list_for_file(trainer, weight, &weight->variable, name, arena,
                            &parts[TW_CHECKPOINT_WEIGHTS]));
    for (size_t i = 0; i < moment_count(state, weight); i++)
        TW_TRY(tw_list_for_file(trainer, weight, &weight->states[i], moment_name(weight, i, arena),
                                arena, &parts[TW_CHECKPOINT_MOMENTS]));
    return NULL;
}

static tw_status save(const tw_trainer *trainer, const char *path, json_t *record, json_t *metadata,
                      tw_arena *arena)
{
    const tw_training_state *state = &trainer->state;
    json_t *omitted = json_object();
    if (json_object_set_new(record, OMITTED_KEY, omitted) != 0)
        return tw_out_of_memory();
    tw_variable_list parts[TW_CHECKPOINT_PART_COUNT] = {0};
    for (size_t i = 0; i < state->weights.count; i++)
        if (tw_weight_is_stored(&state->weights.items[i]))
            TW_TRY(add_weight(trainer, &state->weights.items[i], arena, parts, omitted));
    if (tw_trainer_writes(trainer))
        return tw_checkpoint_write(path, record, metadata, parts, arena);
    for (tw_checkpoint_part part = 0; part < TW_CHECKPOINT_PART_COUNT; part++)
        TW_TRY(tw_send_to_writer(&parts[part]));
    return NULL;
}

static tw_status save_checkpoint(const tw_trainer *trainer, const char *path)
{
    TW_TRY(tw_trainer_require_between_updates(trainer));
    TW_TRY(tw_trainer_require_whole_weights(trainer));
    json_t *record;
    TW_TRY(tw_training_record_create(trainer, &record));
    tw_arena arena = {.context = trainer->arena.context};
    json_t *metadata = tw_weight_file_metadata(trainer);
    tw_status status =
        metadata ? save(trainer, path, record, metadata, &arena) : tw_out_of_memory();
    json_decref(metadata);
    tw_arena_release(&arena);
    json_decref(record);
    return status;
}

tw_status tw_trainer_save_checkpoint(tw_trainer *trainer, const char *path)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(path);
    return tw_world_agree_on(trainer->world, "saving a checkpoint", save_checkpoint(trainer, path));
}

/* ---- Loading ---- */

/* What a variable is to become. */
typedef struct assignment {
    const tw_weight *weight;
    tw_variable *variable;
    const tw_data_file *file;
    const tw_array *array; /* NULL for its initial elements */
} assignment;

typedef struct loading {
    tw_arena arena;
    const char *path;
    tw_checkpoint checkpoint;
    tw_counters counters;
    TW_VECTOR(assignment) assignments;
} loading;

static const tw_array *find_array(const loading *load, tw_checkpoint_part part, const char *name)
{
    return tw_map_find_name(&load->checkpoint.parts[part]->arrays_by_name, name);
}

/* variable is the weight's own or one of its states. */
static tw_status plan_variable(loading *load, const tw_weight *weight, tw_variable *variable,
                               const char *name)
{
    if (!name)
        return tw_out_of_memory();
    bool is_state = variable != &weight->variable;
    tw_checkpoint_part part = is_state ? TW_CHECKPOINT_MOMENTS : TW_CHECKPOINT_WEIGHTS;
    assignment planned = {weight, variable, load->checkpoint.parts[part],
                          find_array(load, part, name)};
    if (planned.array)
        TW_TRY(tw_check_whole(weight, planned.array));
    return TW_APPEND(&load->arena, &load->assignments, planned) ? NULL : tw_out_of_memory();
}

static tw_status check_omitted(const loading *load, const tw_model *model, const tw_weight *weight)
{
    const json_t *omitted = json_object_get(load->checkpoint.training, OMITTED_KEY);
    const json_t *checksum = json_object_get(omitted, name_of(weight));
    if (!checksum)
        tw_log(load->arena.context, TW_LOG_WARNING,
               "checkpoint %s lacks '%s', which starts from the model's value", load->path,
               name_of(weight));
    else if (json_integer_value(checksum) != original_checksum(model, weight))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "checkpoint %s is another model's: its frozen weight '%s' had other values "
                       "than in %s",
                       load->path, name_of(weight), model->source);
    return NULL;
}

static tw_status plan_weight(loading *load, const tw_training_state *state, tw_weight *weight)
{
    if (!find_array(load, TW_CHECKPOINT_WEIGHTS, name_of(weight)))
        TW_TRY(check_omitted(load, state->weights.model, weight));
    TW_TRY(plan_variable(load, weight, &weight->variable, name_of(weight)));
    for (size_t i = 0; i < moment_count(state, weight); i++)
        TW_TRY(
            plan_variable(load, weight, &weight->states[i], moment_name(weight, i, &load->arena)));
    return NULL;
}

static tw_status plan(loading *load, const tw_training_state *state)
{
    const tw_data_file *file = load->checkpoint.parts[TW_CHECKPOINT_WEIGHTS];
    for (size_t i = 0; i < file->arrays.count; i++)
        if (!tw_weights_find_stored(&state->weights, file->arrays.items[i]->name))
            return tw_fail(TW_INVALID_ARGUMENT,
                           "checkpoint %s holds '%s', which is now absent, constant or tied; give "
                           "standardize, train, tie and untie as they were",
                           load->path, file->arrays.items[i]->name);
    for (size_t i = 0; i < state->weights.count; i++)
        if (tw_weight_is_stored(&state->weights.items[i]))
            TW_TRY(plan_weight(load, state, &state->weights.items[i]));
    return NULL;
}

static tw_status examine(tw_trainer *trainer, loading *load)
{
    TW_TRY(tw_trainer_require_between_updates(trainer));
    TW_TRY(tw_checkpoint_open(load->path, &load->arena, &load->checkpoint));
    TW_TRY(
        tw_training_record_accept(trainer, load->checkpoint.training, load->path, &load->counters));
    return plan(load, &trainer->state);
}

/* Rank 0 goes first. What it finds whole is not damaged, whatever another host sees of it. */
static tw_status examine_together(tw_trainer *trainer, loading *load)
{
    static const char topic[] = "loading a checkpoint";
    bool is_first = tw_trainer_writes(trainer);
    TW_TRY(tw_world_agree_on(trainer->world, topic, is_first ? examine(trainer, load) : NULL));
    tw_status status = is_first ? NULL : examine(trainer, load);
    if (tw_status_code(status) == TW_INVALID_DATA || tw_status_code(status) == TW_NOT_FOUND) {
        tw_status cause = status;
        status = tw_fail(TW_IO_ERROR, "%s; every rank must see the files that rank 0 does",
                         tw_status_message(cause));
        tw_status_destroy(cause);
    }
    return tw_world_agree_on(trainer->world, topic, status);
}

static tw_status restore(tw_trainer *trainer, loading *load)
{
    TW_TRY(examine_together(trainer, load));
    trainer->partial_load = TW_PARTIAL_CHECKPOINT;
    TW_TRY(tw_csv_data_adopt(trainer, tw_training_record_csv_schema(load->checkpoint.training)));

    trainer->steps.awaiting_backward = NULL;
    for (size_t i = 0; i < load->assignments.count; i++) {
        const assignment *next = &load->assignments.items[i];
        TW_TRY(next->array
                   ? tw_restore_part(trainer, next->weight, next->variable, next->file, next->array)
                   : tw_reset_part(trainer, next->weight, next->variable));
    }
    trainer->standardization = (tw_standardization){0};
    trainer->counters = load->counters;
    trainer->forward_steps = 0;
    trainer->was_restored = true;
    return NULL;
}

tw_status tw_trainer_load_checkpoint(tw_trainer *trainer, const char *path)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(path);
    loading load = {.arena = {.context = trainer->arena.context}, .path = path};
    tw_status status =
        tw_world_agree_on(trainer->world, "loading a checkpoint", restore(trainer, &load));
    if (!status)
        trainer->partial_load = TW_NO_PARTIAL_LOAD;
    tw_checkpoint_close(&load.checkpoint);
    tw_arena_release(&load.arena);
    return status;
}

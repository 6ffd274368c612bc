/* Writing the model with the trained values. */
#include "core/parameters/values.h"
#include "core/train/shards.h"
#include "core/train/spread.h"
#include "core/train/weight_files.h"

/* Narrowing in place is safe, since each element moves towards the start. */
static void narrow(void *elements, tw_dtype from, tw_dtype to, int64_t count)
{
    for (int64_t i = 0; from != to && i < count; i++)
        tw_store_real(to, elements, i, tw_load_real(from, elements, i));
}

/* The current elements in the file's type, or NULL if they are still the file's or this rank does
 * not write. */
static tw_status read_changed(const tw_trainer *trainer, const tw_weight *weight, tw_arena *arena,
                              const void **out_elements)
{
    const tw_variable *variable = &weight->variable;
    const tw_tensor *original = &weight->initializer->tensor;
    bool is_dealt_out = tw_is_dealt_out(trainer, weight);
    if (!tw_trainer_writes_model(trainer))
        return is_dealt_out ? tw_gather_whole(trainer, weight, variable, NULL) : NULL;
    if (!tw_weight_is_stored(weight) || (!is_dealt_out && !tw_variable_may_have_changed(variable)))
        return NULL;

    void *elements = tw_arena_allocate(arena, tw_shape_bytes(original->shape, variable->dtype), 1);
    if (!elements)
        return tw_out_of_memory();
    TW_TRY(is_dealt_out ? tw_gather_whole(trainer, weight, variable, elements)
                        : tw_variable_read(variable, elements));
    narrow(elements, variable->dtype, original->dtype, tw_shape_count(original->shape));
    *out_elements = elements;
    return NULL;
}

/* changed is as read_changed gives it for the weight's owner. */
static tw_status read_tied(const tw_weights *weights, const tw_weight *weight, const void *changed,
                           tw_arena *arena, const void **out_elements)
{
    tw_tensor owner = weights->items[weight->choice.owner].initializer->tensor;
    if (changed)
        owner.data = changed;
    *out_elements = owner.data;
    if (!weight->choice.transposed)
        return NULL;

    void *elements = tw_arena_allocate(arena, tw_shape_bytes(owner.shape, owner.dtype), 1);
    if (!elements)
        return tw_out_of_memory();
    tw_transpose_elements(&owner, elements);
    *out_elements = elements;
    return NULL;
}

static tw_status save(const tw_trainer *trainer, const char *path, tw_arena *arena)
{
    TW_TRY(tw_trainer_require_whole_weights(trainer));
    const tw_weights *weights = &trainer->state.weights;
    const void **values = tw_arena_allocate(arena, weights->count, sizeof *values);
    if (!values)
        return tw_out_of_memory();
    for (size_t i = 0; i < weights->count; i++)
        TW_TRY(read_changed(trainer, &weights->items[i], arena, &values[i]));
    if (!tw_trainer_writes_model(trainer))
        return NULL;

    for (size_t i = 0; i < weights->count; i++) {
        const tw_weight *weight = &weights->items[i];
        if (weight->choice.role == TW_ROLE_TIED)
            TW_TRY(read_tied(weights, weight, values[weight->choice.owner], arena, &values[i]));
    }
    return tw_parameters_write(&weights->parameters, values, path);
}

tw_status tw_trainer_save_model(tw_trainer *trainer, const char *path)
{
    TW_REQUIRE(trainer);
    TW_REQUIRE(path);
    TW_TRY(tw_require_own_model_path(trainer, path));
    tw_arena arena = {.context = trainer->arena.context};
    tw_status status = save(trainer, path, &arena);
    tw_arena_release(&arena);
    return tw_world_agree_on(trainer->world, "saving the model", status);
}

#include "core/train/arrangement.h"

#include "core/base/size.h"
#include "core/step/micro_batches.h"
#include "core/step/stages.h"
#include "core/step/tensor_shards.h"
#include "core/train/holders.h"
#include "core/train/spread.h"
#include "core/train/weight_files.h"

static const char TOPIC[] = "dealing the model out";

/* ---- The batch to decide by ---- */

/* A rank without examples takes the shapes of the first that has some. */
static tw_status borrow_shapes(const tw_trainer *trainer, tw_span message, tw_arena *scratch,
                               tw_step_request *request)
{
    size_t wanted_bytes = request->output_count * sizeof(bool);
    size_t tensor_bytes = message.size - wanted_bytes - sizeof(bool);
    const bool *flags = (const bool *)message.start + tensor_bytes;
    request->tensors = tw_arena_copy(scratch, message.start, tensor_bytes);
    request->tensor_count = tensor_bytes / sizeof(tw_tensor);
    request->has_loss = flags[0];
    request->wanted = tw_arena_copy(scratch, flags + 1, wanted_bytes);
    if (!request->tensors || !request->wanted)
        return tw_out_of_memory();
    for (size_t i = 0; i < request->tensor_count; i++) {
        request->tensors[i].name = tw_trainer_declared_tensor(trainer, i)->name;
        request->tensors[i].data = NULL;
    }
    return NULL;
}

static tw_status find_batch(const tw_trainer *trainer, tw_arena *scratch, tw_step_request *request)
{
    tw_world *world = trainer->world;
    if (!world)
        return NULL;
    bool is_idle = tw_request_is_idle(request);
    const tw_span parts[] = {
        {request->tensors, request->tensor_count * sizeof(tw_tensor)},
        {&request->has_loss, sizeof(bool)},
        {request->wanted, request->output_count * sizeof(bool)},
    };
    TW_TRY(tw_world_exchange(world, TOPIC, NULL, parts, is_idle ? 0 : TW_COUNT_OF(parts)));
    if (!is_idle)
        return NULL;
    for (int32_t rank = 0; rank < world->size; rank++)
        if (tw_world_message(world, rank).size > 0)
            return borrow_shapes(trainer, tw_world_message(world, rank), scratch, request);
    return tw_mark_shared(tw_fail(TW_INVALID_ARGUMENT, "no rank has examples or gradients"));
}

/* ---- Deciding ---- */

static tw_status survey(tw_trainer *trainer, tw_step_request request, tw_arena *scratch,
                        tw_arrangement *made)
{
    tw_training_state *state = &trainer->state;
    request.kind = TW_STEP_SURVEY;
    if (state->team.pipeline_group.size > 1)
        TW_TRY(tw_slicing_review(state, scratch, &request));
    tw_step_graph step;
    TW_TRY(tw_step_build(state, &request, scratch, &step));

    tw_status status = NULL;
    if (state->team.tensor_group.size > 1)
        status = tw_choose_tensor_shards(state, step.graph, &trainer->arena, made->shardings);
    if (!status && state->team.pipeline_group.size > 1)
        status = tw_choose_stages(state, step.graph, made->node_stages);
    tw_graph_destroy(step.graph);
    return status;
}

static uint64_t hash_shardings(const tw_weights *weights, const tw_arrangement *made)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < weights->count; i++) {
        const tw_sharding *sharding = made->shardings[i];
        if (!sharding)
            continue;
        size_t mesh_bytes = (size_t)tw_shape_count(sharding->mesh.shape) * sizeof(int32_t);
        size_t axes_bytes = (size_t)sharding->axis_count * sizeof *sharding->mesh_axes;
        hash = tw_hash_combine(hash, i);
        hash = tw_hash_combine(hash, tw_hash(sharding->mesh.ranks, mesh_bytes));
        hash = tw_hash_combine(hash, tw_hash(sharding->mesh_axes, axes_bytes));
    }
    return hash;
}

/* Costs follow a rank's own shapes, so all take rank 0's stages. Consumes status. */
static tw_status agree(const tw_trainer *trainer, tw_status status, tw_arrangement *made)
{
    tw_world *world = trainer->world;
    if (!world)
        return status;
    uint64_t hash = status ? 0 : hash_shardings(&trainer->state.weights, made);
    size_t stage_bytes = trainer->model->proto->graph->n_node * sizeof *made->node_stages;
    const tw_span parts[] = {{&hash, sizeof hash}, {made->node_stages, stage_bytes}};
    TW_TRY(tw_world_exchange(world, TOPIC, status, parts, TW_COUNT_OF(parts)));

    const uint64_t *first = tw_world_message(world, 0).start;
    for (int rank = 1; rank < world->size; rank++)
        if (*(const uint64_t *)tw_world_message(world, rank).start != *first)
            return tw_mark_shared(tw_fail(TW_INVALID_ARGUMENT,
                                          "ranks 0 and %d would cut the weights differently; give "
                                          "them first batches of the same shapes",
                                          rank));
    memcpy(made->node_stages, first + 1, stage_bytes);
    return NULL;
}

static tw_status make_room(tw_trainer *trainer, tw_arrangement *made)
{
    tw_arena *arena = &trainer->arena;
    size_t count = trainer->state.weights.count;
    size_t node_count = trainer->model->proto->graph->n_node;
    *made = (tw_arrangement){
        .shardings = tw_arena_allocate(arena, count, sizeof(tw_sharding *)),
        .stages = tw_arena_allocate(arena, count, sizeof *made->stages),
        .node_stages = tw_arena_allocate(arena, node_count, sizeof *made->node_stages),
    };
    return made->shardings && made->stages && made->node_stages ? NULL : tw_out_of_memory();
}

static tw_status decide(tw_trainer *trainer, tw_step_request request, tw_arena *scratch)
{
    tw_arrangement *made = &trainer->arrangement;
    tw_status status = find_batch(trainer, scratch, &request);
    if (!status)
        status = make_room(trainer, made);
    if (!status)
        status = survey(trainer, request, scratch, made);
    TW_TRY(agree(trainer, status, made));
    if (trainer->state.team.pipeline_group.size == 1)
        return NULL;
    return tw_find_weight_stages(&trainer->state, made->node_stages, scratch, made->stages);
}

/* ---- Applying ---- */

static tw_status place_weight(const tw_team *team, const tw_sharding *sharding, uint64_t stages,
                              tw_arena *arena, tw_weight *weight)
{
    weight->sharding = sharding;
    TW_TRY(tw_find_holders(team, stages, arena, weight));

    tw_shape shape = sharding
                         ? tw_sharding_local_shape(sharding, weight->whole_shape, team->tensor_rank)
                         : weight->whole_shape;
    weight->variable.shape = weight->pending.shape = shape;
    for (size_t state = 0; state < TW_COUNT_OF(weight->states); state++)
        weight->states[state].shape = shape;
    return NULL;
}

static tw_status fill_buckets(tw_trainer *trainer)
{
    tw_team *team = &trainer->state.team;
    team->splits_state = trainer->settings->zero_stage > 0;
    int64_t bucket_bytes;
    TW_TRY(tw_size_parse(trainer->settings->bucket_size, &bucket_bytes));
    return tw_team_fill_buckets(team, &trainer->state.weights, bucket_bytes, &trainer->arena);
}

/* variable has its new shape, but still the elements that it had when it was whole. No plan has
 * run, so they are on the host. */
static tw_status cut_down(const tw_trainer *trainer, const tw_weight *weight, tw_variable *variable)
{
    bool is_whole = !weight->is_absent && tw_shape_equal(variable->shape, weight->whole_shape);
    if (is_whole || (!variable->initial && !variable->written))
        return NULL;
    tw_variable whole = *variable;
    variable->initial = variable->written = NULL;
    variable->initial_file = NULL;

    tw_status status =
        whole.written
            ? tw_write_part(trainer, weight, variable, whole.dtype, whole.written)
            : tw_write_part(trainer, weight, variable, whole.initial_dtype, whole.initial);
    tw_variable_release(&whole);
    return status;
}

static tw_status cut_weights(tw_trainer *trainer)
{
    tw_weights *weights = &trainer->state.weights;
    for (size_t i = 0; i < weights->count; i++) {
        tw_weight *weight = &weights->items[i];
        if (!tw_weight_is_stored(weight))
            continue;
        TW_TRY(cut_down(trainer, weight, &weight->variable));
        for (size_t state = 0; state < TW_COUNT_OF(weight->states); state++)
            TW_TRY(cut_down(trainer, weight, &weight->states[state]));
        tw_model_evict(weights->model, weight->initializer);
    }
    return NULL;
}

tw_status tw_trainer_rearrange(tw_trainer *trainer)
{
    const tw_arrangement *made = &trainer->arrangement;
    tw_weights *weights = &trainer->state.weights;
    trainer->state.team.node_stages = made->node_stages;
    for (size_t i = 0; i < weights->count; i++)
        if (tw_weight_is_stored(&weights->items[i]))
            TW_TRY(place_weight(&trainer->state.team, made->shardings[i], made->stages[i],
                                &trainer->arena, &weights->items[i]));
    TW_TRY(fill_buckets(trainer));
    return trainer->only_plans ? NULL : cut_weights(trainer);
}

static bool is_pending(const tw_trainer *trainer)
{
    return tw_team_divides_model(&trainer->state.team) && !trainer->arrangement.is_made;
}

tw_status tw_trainer_arrange(tw_trainer *trainer, const tw_step_request *request)
{
    if (!is_pending(trainer))
        return NULL;
    TW_TRY(tw_trainer_require_weights(trainer));
    tw_arena scratch = {.context = trainer->arena.context};
    tw_status status = decide(trainer, *request, &scratch);
    tw_arena_release(&scratch);
    TW_TRY(tw_world_agree_on(trainer->world, TOPIC, status));

    status =
        tw_world_agree_on(trainer->world, "cutting the weights", tw_trainer_rearrange(trainer));
    trainer->arrangement.is_made = !status;
    trainer->arrangement.has_lost_weights = !trainer->arrangement.is_made;
    return status;
}

tw_status tw_trainer_give_up_arranging(tw_trainer *trainer, tw_status status)
{
    return status && is_pending(trainer) ? tw_world_agree_on(trainer->world, TOPIC, status)
                                         : status;
}

tw_status tw_trainer_require_weights(const tw_trainer *trainer)
{
    if (!trainer->arrangement.has_lost_weights)
        return NULL;
    return tw_fail(TW_OUT_OF_MEMORY, "a rank failed while the weights were cut, and they are lost; "
                                     "create the trainer again");
}

tw_status tw_trainer_arrange_data(tw_trainer *trainer)
{
    return tw_team_divides_model(&trainer->state.team) ? NULL : fill_buckets(trainer);
}

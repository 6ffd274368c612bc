#include "core/train/step_cache.h"

#include <string.h>

static bool tensor_matches(const tw_tensor *planned, const tw_tensor *given)
{
    if (planned->dtype != given->dtype || !tw_shape_equal(planned->shape, given->shape))
        return false;
    size_t bytes = tw_shape_bytes(planned->shape, planned->dtype);
    if (!planned->data || bytes == 0)
        return true;
    return given->data && memcmp(planned->data, given->data, bytes) == 0;
}

static bool request_matches(const tw_step_request *planned, const tw_step_request *given)
{
    if (planned->kind != given->kind || planned->filler_count != given->filler_count)
        return false;
    for (size_t i = 0; i < planned->tensor_count; i++)
        if (!tensor_matches(&planned->tensors[i], &given->tensors[i]))
            return false;
    return true;
}

/* Shifts the steps before position back by one, over the step at position. */
static const tw_planned_step *put_first(tw_step_cache *cache, size_t position, tw_planned_step step)
{
    memmove(cache->steps + 1, cache->steps, position * sizeof step);
    cache->steps[0] = step;
    return &cache->steps[0];
}

const tw_planned_step *tw_step_cache_find(tw_step_cache *cache, const tw_step_request *request)
{
    for (size_t i = 0; i < cache->count; i++)
        if (request_matches(&cache->steps[i].request, request))
            return put_first(cache, i, cache->steps[i]);
    return NULL;
}

/* Copies the request into the plan's memory. False when that runs out. */
static bool keep_request(tw_planned_step *planned, const tw_graph *graph)
{
    tw_arena *arena = &planned->plan->arena;
    tw_step_request *request = &planned->request;
    request->refusals = NULL;
    request->tensors =
        tw_arena_copy(arena, request->tensors, request->tensor_count * sizeof(tw_tensor));
    for (size_t i = 0; request->tensors && i < request->tensor_count; i++) {
        tw_tensor *tensor = &request->tensors[i];
        const tw_value *input = graph->inputs.items[TW_INPUT_FIRST_TENSOR + i];
        tensor->data = NULL;
        if (!input->specialized)
            continue;
        tensor->data =
            tw_arena_copy(arena, input->data, tw_shape_bytes(tensor->shape, tensor->dtype));
        if (!tensor->data)
            return false;
    }
    return request->tensors != NULL;
}

tw_status tw_step_cache_add(tw_step_cache *cache, const tw_step_request *request,
                            const tw_step_graph *step, const tw_devices *devices,
                            tw_compile_options options, const tw_planned_step **out_planned)
{
    tw_planned_step planned = {
        .request = *request,
        .learning_rate_dtype = step->graph->inputs.items[TW_INPUT_LEARNING_RATE]->dtype,
        .class_count = step->class_count,
    };
    TW_TRY(tw_plan_create(step->graph, devices, options, &planned.plan));
    if (!keep_request(&planned, step->graph)) {
        tw_plan_destroy(planned.plan);
        return tw_out_of_memory();
    }

    if (cache->count == TW_CACHED_STEP_COUNT)
        tw_plan_destroy(cache->steps[--cache->count].plan);
    *out_planned = put_first(cache, cache->count++, planned);
    return NULL;
}

void tw_step_cache_release(tw_step_cache *cache)
{
    while (cache->count > 0)
        tw_plan_destroy(cache->steps[--cache->count].plan);
}

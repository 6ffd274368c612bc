#include "core/base/tensor.h"

#include <string.h>

#include "core/base/map.h"

struct tw_batch {
    tw_arena arena;
    TW_VECTOR(tw_tensor *) tensors;
    tw_map by_name;
};

const char *tw_tensor_name(const tw_tensor *tensor)
{
    return tensor->name;
}

tw_dtype tw_tensor_dtype(const tw_tensor *tensor)
{
    return tensor->dtype;
}

int tw_tensor_rank(const tw_tensor *tensor)
{
    return tensor->shape.rank;
}

const int64_t *tw_tensor_dims(const tw_tensor *tensor)
{
    return tensor->shape.dims;
}

const void *tw_tensor_data(const tw_tensor *tensor)
{
    return tensor->data;
}

tw_status tw_batch_create(tw_context *context, tw_batch **out_batch)
{
    TW_REQUIRE(out_batch);
    *out_batch = NULL;
    TW_REQUIRE(context);

    tw_batch *batch = tw_allocate(context, 1, sizeof *batch);
    if (!batch)
        return tw_out_of_memory();
    batch->arena.context = tw_context_retain(context);
    *out_batch = batch;
    return NULL;
}

void tw_batch_destroy(tw_batch *batch)
{
    if (!batch)
        return;
    tw_context *context = batch->arena.context;
    tw_arena_release(&batch->arena);
    tw_free(context, batch);
    tw_context_destroy(context);
}

/* A tensor without a type is known by name but not listed. NULL when memory runs out. */
static tw_tensor *find_or_list(tw_batch *batch, const char *name)
{
    tw_tensor *tensor = tw_map_find_name(&batch->by_name, name);
    if (!tensor) {
        tensor = tw_arena_allocate(&batch->arena, 1, sizeof *tensor);
        if (!tensor)
            return NULL;
        tensor->name = tw_arena_copy_text(&batch->arena, name);
        if (!tensor->name || !tw_map_put_name(&batch->by_name, &batch->arena, tensor->name, tensor))
            return NULL;
    }
    bool is_listed = tensor->dtype != TW_NO_DTYPE;
    return is_listed || TW_APPEND(&batch->arena, &batch->tensors, tensor) ? tensor : NULL;
}

void tw_batch_clear(tw_batch *batch)
{
    while (batch->tensors.count > 0)
        batch->tensors.items[--batch->tensors.count]->dtype = TW_NO_DTYPE;
}

tw_status tw_batch_set(tw_batch *batch, const char *name, tw_dtype dtype, int rank,
                       const int64_t *dims, const void *data)
{
    TW_REQUIRE(batch);
    TW_REQUIRE(name);
    if (tw_dtype_size(dtype) == 0)
        return tw_fail(TW_INVALID_ARGUMENT, "tensor '%s': %d is no element type", name, (int)dtype);
    if (rank < 0 || rank > TW_MAX_RANK)
        return tw_fail(TW_INVALID_ARGUMENT, "tensor '%s' has rank %d, expected 0 to %d", name, rank,
                       TW_MAX_RANK);

    tw_shape shape = {.rank = rank};
    if (rank > 0) {
        TW_REQUIRE(dims);
        memcpy(shape.dims, dims, (size_t)rank * sizeof *dims);
    }
    if (!tw_shape_is_valid(shape))
        return tw_fail(TW_INVALID_ARGUMENT, "tensor '%s' has the negative or oversized shape %s",
                       name, tw_shape_format(shape).text);
    if (tw_shape_count(shape) > 0)
        TW_REQUIRE(data);

    tw_tensor *tensor = find_or_list(batch, name);
    if (!tensor)
        return tw_out_of_memory();
    *tensor = (tw_tensor){tensor->name, dtype, shape, data};
    return NULL;
}

size_t tw_batch_count(const tw_batch *batch)
{
    return batch ? batch->tensors.count : 0;
}

const tw_tensor *tw_batch_at(const tw_batch *batch, size_t index)
{
    return index < tw_batch_count(batch) ? batch->tensors.items[index] : NULL;
}

const tw_tensor *tw_batch_find(const tw_batch *batch, const char *name)
{
    const tw_tensor *tensor = batch && name ? tw_map_find_name(&batch->by_name, name) : NULL;
    return tensor && tensor->dtype != TW_NO_DTYPE ? tensor : NULL;
}

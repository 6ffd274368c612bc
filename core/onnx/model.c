/* A model's life: from bytes to parsed messages, and its public functions. */
#include "core/onnx/model.h"

#include "core/onnx/index.h"
#include "core/onnx/outline.h"
#include "core/onnx/storage.h"
#include "core/onnx/wire.h"

/* protobuf-c's view of a model's memory. */
typedef struct parser_memory {
    const tw_model *model;
    bool ran_out;
} parser_memory;

static void *parser_allocate(void *user_data, size_t bytes)
{
    parser_memory *memory = user_data;
    void *block = tw_allocate_uninitialized(memory->model->context, bytes);
    if (!block)
        memory->ran_out = true;
    return block;
}

/* Passes over the raw_data that points into the file. */
static void parser_free(void *user_data, void *block)
{
    const tw_model *model = ((parser_memory *)user_data)->model;
    const tw_mapping *file = &model->storage->file;
    if ((uintptr_t)block - (uintptr_t)file->bytes >= file->size)
        tw_free(model->context, block);
}

/* The bytes have passed tw_wire_scan. */
static tw_status unpack(tw_model *model, const unsigned char *bytes, size_t size)
{
    parser_memory memory = {.model = model};
    ProtobufCAllocator allocator = {parser_allocate, parser_free, &memory};
    model->proto = onnx__model_proto__unpack(&allocator, size, bytes);
    if (memory.ran_out)
        return tw_out_of_memory();
    if (!model->proto)
        return tw_fail(TW_INVALID_MODEL, "it is damaged or holds something else");

    /* A file that is cut between two fields still parses. */
    if (!model->proto->graph)
        return tw_fail(TW_INVALID_MODEL, "it has no graph, so it is cut off or something else");
    if (model->proto->n_opset_import == 0)
        return tw_fail(TW_INVALID_MODEL, "it names no opset, so it is probably cut off");
    return NULL;
}

static tw_status parse_memory(tw_model *model, const unsigned char *bytes, size_t size)
{
    TW_TRY(tw_wire_scan(bytes, size, NULL, NULL));
    return unpack(model, bytes, size);
}

/* Large initializers are read from the file's mapping, and are never copied. */
static tw_status parse_file(tw_model *model, const tw_mapping *file)
{
    ProtobufCBinaryData outline;
    TW_TRY(tw_outline_create(model->context, file, &outline));
    tw_status status = unpack(model, outline.data, outline.len);
    tw_free(model->context, outline.data);
    return status ? status : tw_outline_fill_in(file, model->proto->graph);
}

/* Takes the status of parsing the bytes, and says what they are if they are no model. */
static tw_status explain(const tw_model *model, tw_status status, const unsigned char *bytes,
                         size_t size)
{
    if (tw_status_code(status) != TW_INVALID_MODEL)
        return tw_annotate(status, "%s", model->source);

    const char *mix_up = tw_wire_recognize(bytes, size);
    if (mix_up) {
        tw_status_destroy(status);
        status = tw_fail(TW_INVALID_MODEL, "%s", mix_up);
    }
    return tw_annotate(status, "%s is not a valid ONNX file", model->source);
}

static tw_status read_file(tw_model *model, const char *path)
{
    model->source = model->storage->path = tw_arena_copy_text(&model->arena, path);
    if (!model->source)
        return tw_out_of_memory();

    tw_mapping *file = &model->storage->file;
    TW_TRY(tw_mapping_open(path, file));
    TW_TRY(explain(model, parse_file(model, file), file->bytes, file->size));
    tw_mapping_evict(file, file->bytes, file->size);
    return NULL;
}

/* NULL when memory runs out. */
static tw_model *create_model(tw_context *context)
{
    tw_model *model = tw_allocate(context, 1, sizeof *model);
    tw_model_storage *storage = tw_allocate(context, 1, sizeof *storage);
    if (!model || !storage) {
        tw_free(context, model);
        tw_free(context, storage);
        return NULL;
    }
    atomic_init(&model->references, 1);
    model->context = model->arena.context = tw_context_retain(context);
    model->source = "the model";
    model->storage = storage;
    return model;
}

/* Takes the model, and the status of reading it. */
static tw_status finish_loading(tw_model *model, tw_status status, tw_model **out_model)
{
    if (!status)
        status = tw_annotate(tw_model_index(model), "%s", model->source);
    if (status)
        tw_model_destroy(model);
    else
        *out_model = model;
    return status;
}

tw_status tw_model_load(tw_context *context, const char *path, tw_model **out_model)
{
    TW_REQUIRE(out_model);
    *out_model = NULL;
    TW_REQUIRE(context);
    TW_REQUIRE(path);

    tw_model *model = create_model(context);
    if (!model)
        return tw_out_of_memory();
    return finish_loading(model, read_file(model, path), out_model);
}

tw_status tw_model_load_memory(tw_context *context, const void *bytes, size_t size,
                               tw_model **out_model)
{
    TW_REQUIRE(out_model);
    *out_model = NULL;
    TW_REQUIRE(context);
    TW_REQUIRE(bytes);

    tw_model *model = create_model(context);
    if (!model)
        return tw_out_of_memory();
    tw_status status = explain(model, parse_memory(model, bytes, size), bytes, size);
    return finish_loading(model, status, out_model);
}

tw_model *tw_model_retain(tw_model *model)
{
    atomic_fetch_add(&model->references, 1);
    return model;
}

tw_model *tw_model_derive(tw_model *base)
{
    tw_model *model = tw_allocate(base->context, 1, sizeof *model);
    if (!model)
        return NULL;
    atomic_init(&model->references, 1);
    model->context = model->arena.context = tw_context_retain(base->context);
    model->source = base->source;
    model->storage = base->storage;
    model->base = tw_model_retain(base);
    return model;
}

static void release_file(tw_model *model)
{
    ProtobufCAllocator allocator = {parser_allocate, parser_free, &(parser_memory){.model = model}};
    if (model->proto)
        onnx__model_proto__free_unpacked(model->proto, &allocator);
    tw_storage_close(model->storage);
    tw_free(model->context, model->storage);
}

void tw_model_destroy(tw_model *model)
{
    while (model && atomic_fetch_sub(&model->references, 1) == 1) {
        tw_model *base = model->base;
        tw_context *context = model->context;
        if (!base)
            release_file(model);
        tw_arena_release(&model->arena);
        tw_free(context, model);
        tw_context_destroy(context);
        model = base;
    }
}

const tw_tensor *tw_model_input(const tw_model *model, size_t index)
{
    return model && index < model->inputs.count ? &model->inputs.items[index] : NULL;
}

const tw_tensor *tw_model_output(const tw_model *model, size_t index)
{
    return model && index < model->outputs.count ? &model->outputs.items[index] : NULL;
}

const tw_mapping *tw_model_mapping(const tw_model *model, const tw_initializer *initializer)
{
    return tw_storage_mapping(model->storage, initializer->proto);
}

void tw_model_evict(const tw_model *model, const tw_initializer *initializer)
{
    const tw_tensor *tensor = &initializer->tensor;
    tw_mapping_evict(tw_model_mapping(model, initializer), tensor->data,
                     tw_shape_bytes(tensor->shape, tensor->dtype));
}

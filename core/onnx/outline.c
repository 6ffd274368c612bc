#include "core/onnx/outline.h"

#include <string.h>

#include "core/onnx/wire.h"

enum {
    SMALLEST_OMITTED_BYTES = 4096
};

static bool is_main_initializer(const tw_wire_field *field)
{
    return tw_wire_field_is(field, "initializer") && tw_wire_field_is(field->parent, "graph");
}

static bool is_omitted(const tw_wire_field *field)
{
    return field->size >= SMALLEST_OMITTED_BYTES && tw_wire_field_is(field, "raw_data") &&
           is_main_initializer(field->parent);
}

/* ---- Writing ---- */

typedef struct writer {
    const unsigned char *file;
    unsigned char *outline;
    size_t consumed; /* of the file's bytes */
    size_t omitted;  /* of those */
} writer;

static void count_omitted(void *user_data, const tw_wire_field *field)
{
    if (is_omitted(field))
        *(size_t *)user_data += field->size;
}

static void copy_up_to(writer *self, size_t end)
{
    memcpy(self->outline + self->consumed - self->omitted, self->file + self->consumed,
           end - self->consumed);
    self->consumed = end;
}

/* Gives a field that has been copied a smaller size. The varint is padded to the width that it had,
 * so that nothing after it moves. */
static void resize(const writer *self, const tw_wire_field *field, size_t omitted_before,
                   size_t size)
{
    unsigned char *varint = self->outline + (field->size_varint - self->file) - omitted_before;
    size_t width = (size_t)(field->bytes - field->size_varint);
    for (size_t i = 0; i < width; i++, size >>= 7)
        varint[i] = (unsigned char)((size & 0x7f) | (i + 1 < width ? 0x80 : 0));
}

/* The scan has made sure that a model has one graph, and a tensor one raw_data. */
static void omit(void *user_data, const tw_wire_field *field)
{
    if (!is_omitted(field))
        return;
    writer *self = user_data;
    const tw_wire_field *tensor = field->parent;
    const tw_wire_field *graph = tensor->parent;
    copy_up_to(self, (size_t)(field->bytes - self->file));
    resize(self, field, self->omitted, 0);
    resize(self, tensor, self->omitted, tensor->size - field->size);
    self->consumed += field->size;
    self->omitted += field->size;
    resize(self, graph, 0, graph->size - self->omitted);
}

tw_status tw_outline_create(tw_context *context, const tw_mapping *file,
                            ProtobufCBinaryData *out_outline)
{
    *out_outline = (ProtobufCBinaryData){0};
    size_t omitted = 0;
    TW_TRY(tw_wire_scan(file->bytes, file->size, count_omitted, &omitted));

    size_t size = file->size - omitted;
    writer self = {.file = file->bytes, .outline = tw_allocate_uninitialized(context, size)};
    if (!self.outline)
        return tw_out_of_memory();
    tw_status status = tw_wire_scan(file->bytes, file->size, omit, &self);
    if (status) {
        tw_free(context, self.outline);
        return status;
    }
    copy_up_to(&self, file->size);
    *out_outline = (ProtobufCBinaryData){size, self.outline};
    return NULL;
}

/* ---- Filling in ---- */

typedef struct initializer_cursor {
    Onnx__GraphProto *graph;
    size_t count; /* of its initializers so far */
} initializer_cursor;

static void point_into_file(void *user_data, const tw_wire_field *field)
{
    initializer_cursor *cursor = user_data;
    if (is_main_initializer(field))
        cursor->count++;
    if (is_omitted(field))
        cursor->graph->initializer[cursor->count - 1]->raw_data =
            (ProtobufCBinaryData){field->size, (uint8_t *)field->bytes};
}

tw_status tw_outline_fill_in(const tw_mapping *file, Onnx__GraphProto *parsed)
{
    return tw_wire_scan(file->bytes, file->size, point_into_file, &(initializer_cursor){parsed, 0});
}

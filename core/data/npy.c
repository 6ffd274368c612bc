#include "core/data/npy.h"

#include <string.h>

#include "core/base/tensor.h"
#include "core/data/npy_header.h"

static const unsigned char magic[] = {0x93, 'N', 'U', 'M', 'P', 'Y'};

enum {
    NEWEST_VERSION = 3,
    DATA_ALIGNMENT = 64
};

/* ---- Reading ---- */

static bool recognize(const unsigned char *signature, size_t size)
{
    return size >= sizeof magic && memcmp(signature, magic, sizeof magic) == 0;
}

static tw_status read_header_length(tw_reader *reader, uint32_t *out_length)
{
    unsigned char signature[sizeof magic];
    size_t size;
    TW_TRY(tw_reader_read_some(reader, signature, sizeof signature, &size));
    if (!recognize(signature, size))
        return tw_fail(TW_INVALID_DATA, "the content is not in .npy format");

    unsigned char version[2];
    TW_TRY(tw_reader_read(reader, "version", version, sizeof version));
    if (version[0] < 1 || version[0] > NEWEST_VERSION || version[1] != 0)
        return tw_fail(TW_INVALID_DATA, "found .npy version %d.%d, expected 1.0 to %d.0",
                       version[0], version[1], NEWEST_VERSION);

    *out_length = 0;
    return tw_reader_read(reader, "header's length", out_length,
                          version[0] == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
}

static tw_status read_header(tw_reader *reader, tw_array_encoding *out_encoding)
{
    uint32_t length = 0;
    TW_TRY(read_header_length(reader, &length));
    tw_bytes header;
    TW_TRY(tw_reader_take_header(reader, length, &header));
    tw_status status = tw_npy_header_parse((const char *)header.start, length, out_encoding);
    tw_bytes_release(reader->context, &header);

    /* Damage to compressed data can spell a type that the array never had. */
    if (tw_status_code(status) == TW_UNSUPPORTED)
        return tw_first_error(tw_reader_verify(reader), status);
    return status;
}

tw_status tw_npy_read(tw_data_file *file, const char *name, tw_reader *reader)
{
    tw_array_encoding encoding;
    TW_TRY(read_header(reader, &encoding));
    TW_TRY(tw_data_file_read_array(file, name, reader, &encoding));
    return tw_reader_finish(reader);
}

static tw_status read_file(tw_data_file *file, tw_reader *reader)
{
    return tw_npy_read(file, file->given_name, reader);
}

const tw_data_format tw_npy_format = {.name = ".npy", .recognize = recognize, .read = read_file};

/* ---- Writing ---- */

/* Version 1.0 is enough, since no header of TW_MAX_RANK axes comes near its 16-bit length. */
static tw_status write_header(tw_output *output, tw_arena *arena, tw_dtype dtype, tw_shape shape)
{
    static const unsigned char version[] = {1, 0};
    tw_text header = {.arena = arena};
    tw_npy_header_format(&header, dtype, shape);
    size_t unpadded = sizeof magic + sizeof version + sizeof(uint16_t) + header.length + 1;
    tw_text_append(&header, "%*s\n", (int)(DATA_ALIGNMENT - unpadded % DATA_ALIGNMENT), "");
    if (header.failed)
        return tw_out_of_memory();

    uint16_t length = (uint16_t)header.length;
    tw_output_write(output, magic, sizeof magic);
    tw_output_write(output, version, sizeof version);
    tw_output_write(output, &length, sizeof length);
    tw_output_write(output, header.characters, header.length);
    return NULL;
}

/* A bf16 is the upper half of an f32. */
static void write_widened(tw_output *output, const tw_tensor *tensor)
{
    const unsigned char *next = tensor->data;
    uint32_t widened[1024];
    for (size_t left = (size_t)tw_shape_count(tensor->shape); left > 0;) {
        size_t count = left < TW_COUNT_OF(widened) ? left : TW_COUNT_OF(widened);
        for (size_t i = 0; i < count; i++, next += sizeof(uint16_t)) {
            uint16_t half;
            memcpy(&half, next, sizeof half);
            widened[i] = (uint32_t)half << 16;
        }
        tw_output_write(output, widened, count * sizeof *widened);
        left -= count;
    }
}

static tw_status write_file(tw_output *output, tw_arena *arena, const tw_tensor *tensor)
{
    bool widens = tensor->dtype == TW_BF16;
    TW_TRY(write_header(output, arena, widens ? TW_F32 : tensor->dtype, tensor->shape));
    if (widens)
        write_widened(output, tensor);
    else if (tensor->data)
        tw_output_write(output, tensor->data, tw_shape_bytes(tensor->shape, tensor->dtype));
    return tw_output_commit(output);
}

tw_status tw_tensor_save(tw_context *context, const tw_tensor *tensor, const char *path)
{
    TW_REQUIRE(context);
    TW_REQUIRE(tensor);
    TW_REQUIRE(path);
    if (tw_dtype_size(tensor->dtype) == 0 || !tw_shape_is_valid(tensor->shape) ||
        (!tensor->data && tw_shape_count(tensor->shape) > 0))
        return tw_fail(TW_INVALID_ARGUMENT,
                       "cannot write %s: tensor '%s' is a description and has no data", path,
                       tensor->name);

    tw_output *output;
    TW_TRY(tw_output_create(context, path, &output));
    tw_arena arena = {.context = context};
    tw_status status = write_file(output, &arena, tensor);
    tw_arena_release(&arena);
    tw_output_destroy(output);
    return status;
}

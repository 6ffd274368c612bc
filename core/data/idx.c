/* IDX, the format of MNIST: two zero bytes, a byte each for the type and the rank, a 32-bit size
 * for each axis, and the elements. All numbers are big-endian. */
#include <endian.h>

#include "core/data/data_file.h"

enum {
    TYPE_OFFSET = 2,
    RANK_OFFSET = 3,
    PREFIX_BYTES = 4
};

static tw_dtype dtype_of(unsigned char code)
{
    static const tw_dtype dtypes[] = {
        [0x08] = TW_U8,  [0x09] = TW_I8,  [0x0b] = TW_I16,
        [0x0c] = TW_I32, [0x0d] = TW_F32, [0x0e] = TW_F64,
    };
    return code < TW_COUNT_OF(dtypes) ? dtypes[code] : TW_NO_DTYPE;
}

static bool recognize(const unsigned char *signature, size_t size)
{
    return size > TYPE_OFFSET && signature[0] == 0 && signature[1] == 0 &&
           dtype_of(signature[TYPE_OFFSET]) != TW_NO_DTYPE;
}

static tw_status read_header(tw_reader *reader, tw_array_encoding *encoding)
{
    unsigned char prefix[PREFIX_BYTES];
    TW_TRY(tw_reader_read(reader, "header", prefix, sizeof prefix));
    int rank = prefix[RANK_OFFSET];
    if (rank > TW_MAX_RANK)
        return tw_fail(TW_INVALID_DATA, "the array has %d axes, expected at most %d", rank,
                       TW_MAX_RANK);

    uint32_t sizes[TW_MAX_RANK];
    TW_TRY(tw_reader_read(reader, "list of sizes", sizes, (size_t)rank * sizeof *sizes));
    encoding->dtype = dtype_of(prefix[TYPE_OFFSET]);
    encoding->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        encoding->shape.dims[axis] = (int32_t)be32toh(sizes[axis]);
    return NULL;
}

static tw_status read_file(tw_data_file *file, tw_reader *reader)
{
    tw_array_encoding encoding = {.big_endian = true};
    TW_TRY(read_header(reader, &encoding));
    TW_TRY(tw_data_file_read_array(file, file->given_name, reader, &encoding));
    return tw_reader_finish(reader);
}

const tw_data_format tw_idx_format = {.name = "IDX", .recognize = recognize, .read = read_file};

#include "elementwise/map.h"

#include "kernels/map.h"
#include "layouts.h"

enum {
    PARAMETER_LIMIT = 4096, /* in bytes */
    WIDEST_BAND = 4,        /* in packs */
};

/* A launch passes only the slots that are in use. */
typedef struct map_arguments {
    tw_cuda_map_shape shape;
    tw_cuda_map_slot slots[TW_CUDA_MOST_OPERANDS];
} map_arguments;

_Static_assert(TW_CUDA_MAP_AXES == TW_MAX_RANK, "kernels take every rank");
_Static_assert(sizeof(void *[TW_CUDA_MOST_OPERANDS]) + sizeof(map_arguments) <= PARAMETER_LIMIT,
               "the longest program's parameters fit a launch");

/* A warp that ran along a row would use one element of each sector that it reads of a transposed
 * operand. So it runs down a band of a few packs instead, which suits both orders of axes. */
static void cut_into_bands(tw_cuda_traversal *traversal, int64_t pack_size)
{
    int crossing = 0;
    for (size_t i = 0; i < traversal->operand_count && crossing == 0; i++)
        crossing = tw_cuda_traversal_crossing_axis(traversal, i);
    if (crossing == 0 || traversal->rank == TW_MAX_RANK)
        return;

    for (int64_t width = WIDEST_BAND * pack_size; width > pack_size; width /= 2) {
        if (traversal->sizes[0] % width == 0) {
            tw_cuda_traversal_split_rows(traversal, width);
            tw_cuda_traversal_pull_in(traversal, crossing + 1);
            return;
        }
    }
}

static bool has_aligned_packs(const tw_cuda_builder *builder, const tw_cuda_traversal *piece,
                              size_t operand, int64_t pack_size)
{
    const tw_cuda_track *track = &piece->operands[operand];
    int64_t bytes = pack_size * track->element_bytes;
    if (bytes > TW_CUDA_PACK_BYTES)
        bytes = TW_CUDA_PACK_BYTES;
    for (int axis = 1; axis < piece->rank; axis++)
        if (track->strides[axis] * track->element_bytes % bytes != 0)
            return false;
    return track->strides[0] == 1 && (int64_t)tw_cuda_alignment(builder, track->place) >= bytes;
}

static tw_cuda_map_shape describe_shape(const tw_cuda_builder *builder,
                                        const tw_cuda_traversal *piece, int64_t pack_size)
{
    int64_t row_length = piece->sizes[0];
    int64_t row_packs = tw_cuda_divide_up(row_length, pack_size);
    tw_cuda_map_shape shape = {
        .pack_count = (uint32_t)(tw_cuda_traversal_count(piece) / row_length * row_packs),
        .row_length = (int32_t)row_length,
        .rank = piece->rank,
    };
    for (int axis = 0; axis < piece->rank; axis++)
        shape.sizes[axis] = tw_cuda_divisor32_of(axis == 0 ? row_packs : piece->sizes[axis]);

    if (!has_aligned_packs(builder, piece, piece->operand_count - 1, pack_size)) {
        /* Accesses of single elements are coalesced if the packs interleave. */
        shape.pack_spacing = 1;
        shape.element_spacing = (int32_t)row_packs;
        return shape;
    }
    shape.pack_spacing = (int32_t)pack_size;
    shape.element_spacing = 1;
    for (size_t i = 0; i < piece->operand_count; i++)
        shape.aligned_operands |= (uint64_t)has_aligned_packs(builder, piece, i, pack_size) << i;
    return shape;
}

static void add_piece(tw_cuda_builder *builder, const tw_cuda_map *map,
                      const tw_cuda_traversal *piece)
{
    map_arguments arguments = {.shape = describe_shape(builder, piece, map->pack_size)};
    tw_cuda_place places[TW_CUDA_MOST_OPERANDS];
    for (size_t i = 0; i < piece->operand_count; i++) {
        places[i] = piece->operands[i].place;
        for (int axis = 0; axis < piece->rank; axis++)
            arguments.slots[i].strides[axis] = (int32_t)piece->operands[i].strides[axis];
    }
    for (size_t i = 0; i < map->constant_count; i++)
        arguments.slots[map->operand_count + i].constant = map->constants[i];

    size_t slot_count = map->operand_count + map->constant_count;
    tw_cuda_launch launch = {
        .file = map->file,
        .preface = map->preface,
        .function = map->function,
        .grid = {(unsigned)tw_cuda_divide_up(arguments.shape.pack_count, TW_CUDA_MAP_THREADS)},
        .block = {TW_CUDA_MAP_THREADS},
        .places = places,
        .place_count = map->operand_count,
        .pointer_array_length = map->operand_count,
        .arguments = &arguments,
        .argument_bytes = offsetof(map_arguments, slots) + slot_count * sizeof *arguments.slots,
    };
    tw_cuda_add_launch(builder, &launch);
}

void tw_cuda_add_map(tw_cuda_builder *builder, const tw_cuda_map *map)
{
    tw_cuda_traversal whole, piece;
    tw_cuda_traversal_plan(map->operands, map->operand_count, &whole);
    cut_into_bands(&whole, map->pack_size);
    for (int64_t number = 0; tw_cuda_traversal_piece(&whole, number, &piece); number++)
        add_piece(builder, map, &piece);
}

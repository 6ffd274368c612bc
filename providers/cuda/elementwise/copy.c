/* Moving and clearing elements. */
#include "elementwise/elementwise.h"
#include "elementwise/map.h"
#include "kernels/map.h"
#include "layouts.h"

enum {
    SOURCE,
    TARGET,
    OPERAND_COUNT,
};

static const char *preface_for_size(tw_dtype dtype)
{
    static const tw_dtype of_size[] = {[1] = TW_U8, [2] = TW_U16, [4] = TW_U32, [8] = TW_U64};
    return tw_cuda_preface_for(of_size[tw_dtype_size(dtype)]);
}

static void add_move(tw_cuda_builder *builder, const char *function, const tw_cuda_tensor *operands,
                     size_t operand_count)
{
    tw_cuda_map map = {
        .file = "copy.cu",
        .preface = preface_for_size(operands[0].layout.dtype),
        .function = function,
        .pack_size = tw_cuda_pack_size(operands[0].layout.dtype),
        .operands = operands,
        .operand_count = operand_count,
    };
    tw_cuda_add_map(builder, &map);
}

/* Whether the copy is a transposition whose tiles would be full enough to pay. */
static bool suits_tiles(const tw_cuda_traversal *traversal, int crossing_axis)
{
    const int64_t shortest = TW_CUDA_TILE_SIZE / 2;
    return crossing_axis != 0 && traversal->operands[TARGET].strides[0] == 1 &&
           traversal->sizes[0] >= shortest && traversal->sizes[crossing_axis] >= shortest;
}

static void add_transposition(tw_cuda_builder *builder, tw_dtype dtype,
                              const tw_cuda_traversal *piece)
{
    const tw_cuda_track *source = &piece->operands[SOURCE], *target = &piece->operands[TARGET];
    tw_cuda_transpose_arguments arguments = {
        .lengths = {(int32_t)piece->sizes[0], (int32_t)piece->sizes[1]},
        .rank = piece->rank,
    };
    int64_t tile_count = 1;
    for (int axis = 0; axis < piece->rank; axis++) {
        int64_t size = tw_cuda_divide_up(piece->sizes[axis], axis < 2 ? TW_CUDA_TILE_SIZE : 1);
        arguments.sizes[axis] = tw_cuda_divisor32_of(size);
        arguments.source_strides[axis] = (int32_t)source->strides[axis];
        arguments.target_strides[axis] = (int32_t)target->strides[axis];
        tile_count *= size;
    }

    tw_cuda_launch launch = {
        .file = "copy.cu",
        .preface = preface_for_size(dtype),
        .function = "transpose",
        .grid = {(unsigned)tile_count},
        .block = {TW_CUDA_TILE_SIZE, TW_CUDA_TILE_THREAD_ROWS},
        .places = (tw_cuda_place[]){source->place, target->place},
        .place_count = OPERAND_COUNT,
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };
    tw_cuda_add_launch(builder, &launch);
}

static void add_cast(tw_cuda_builder *builder, const tw_cuda_tensor *operands)
{
    const tw_instruction program[] = {
        {TW_EW_LOAD, operands[SOURCE].layout.dtype, .args = {0}},
        {TW_EW_CAST, operands[TARGET].layout.dtype, .args = {0}},
        {TW_EW_STORE, operands[TARGET].layout.dtype, .args = {1, 0}},
    };
    tw_cuda_add_program(builder, program, TW_CUDA_COUNT_OF(program), operands, 1);
}

void tw_cuda_add_copy(tw_cuda_builder *builder, tw_cuda_tensor source, tw_cuda_tensor target)
{
    const tw_cuda_tensor operands[] = {[SOURCE] = source, [TARGET] = target};
    if (source.layout.dtype != target.layout.dtype) {
        add_cast(builder, operands);
        return;
    }

    tw_cuda_traversal whole, piece;
    tw_cuda_traversal_plan(operands, OPERAND_COUNT, &whole);
    int crossing_axis = tw_cuda_traversal_crossing_axis(&whole, SOURCE);
    if (!suits_tiles(&whole, crossing_axis)) {
        add_move(builder, "copy", operands, OPERAND_COUNT);
        return;
    }
    tw_cuda_traversal_pull_in(&whole, crossing_axis);
    for (int64_t number = 0; tw_cuda_traversal_piece(&whole, number, &piece); number++)
        add_transposition(builder, source.layout.dtype, &piece);
}

void tw_cuda_add_zeros(tw_cuda_builder *builder, tw_cuda_tensor target)
{
    add_move(builder, "clear", &target, 1);
}

static void build_copy(tw_cuda_builder *builder)
{
    tw_cuda_add_copy(builder, tw_cuda_input(builder, 0), tw_cuda_output(builder, 0));
}

TW_CUDA_KERNEL(tw_cuda_copy_kernel, TW_OP_COPY, tw_cuda_supports_any, build_copy);

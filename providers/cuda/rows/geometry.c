#include "rows/geometry.h"

#include <inttypes.h>

#include "layouts.h"

enum {
    /* This many threads read a whole cache line at once. */
    LINE_THREADS = 128 / TW_CUDA_PACK_BYTES,
    USUAL_BLOCK_THREADS = 128,
    /* It keeps positions within an int, and a row's tiles within a grid's second dimension. */
    LONGEST_ROW = 1 << 27,
};

/* ---- Tensors as rows ---- */

bool tw_cuda_supports_row_sizes(int64_t count, int64_t length, tw_message *out_reason)
{
    if (length > LONGEST_ROW)
        return tw_cuda_decline(out_reason, "it takes rows of up to %d elements, not %" PRId64,
                               LONGEST_ROW, length);
    if (count > INT32_MAX)
        return tw_cuda_decline(out_reason, "it takes up to %d rows, not %" PRId64, INT32_MAX,
                               count);
    return true;
}

/* That of the innermost axis that tells rows apart; 0 if there is only one row. */
static int64_t row_stride(const tw_layout *layout)
{
    for (int axis = layout->rank - 2; axis >= 0; axis--)
        if (layout->dims[axis] != 1)
            return layout->strides[axis];
    return 0;
}

static bool has_even_rows(const tw_layout *layout)
{
    int last = layout->rank - 1;
    if (layout->dims[last] != 1 && layout->strides[last] != 1)
        return false;
    int64_t expected = row_stride(layout);
    for (int axis = last - 1; axis >= 0; axis--) {
        if (layout->dims[axis] != 1 && layout->strides[axis] != expected)
            return false;
        expected *= layout->dims[axis];
    }
    return true;
}

bool tw_cuda_supports_rows(const tw_layout *layout, tw_message *out_reason)
{
    if (tw_cuda_count(layout) > 0 && !has_even_rows(layout))
        return tw_cuda_decline(out_reason, "it takes evenly spaced rows of adjacent elements only");
    int last = layout->rank - 1;
    return tw_cuda_supports_row_sizes(tw_cuda_extent(layout, 0, last), layout->dims[last],
                                      out_reason);
}

bool tw_cuda_supports_statistics(const tw_layout *layouts, size_t count, tw_message *out_reason)
{
    for (size_t i = 0; i < count; i++)
        if (!tw_cuda_is_dense(&layouts[i]))
            return tw_cuda_decline(out_reason, "it takes dense statistics and parameters only");
    return true;
}

tw_cuda_rows tw_cuda_rows_of(const tw_layout *input, const tw_layout *gradient,
                             const tw_layout *result)
{
    int last = input->rank - 1;
    return (tw_cuda_rows){
        .count = tw_cuda_extent(input, 0, last),
        .input_stride = row_stride(input),
        .gradient_stride = gradient ? row_stride(gradient) : 0,
        .result_stride = result ? row_stride(result) : 0,
        .length = (int32_t)input->dims[last],
    };
}

int64_t tw_cuda_aligned_pack_count(const tw_cuda_rows *rows, tw_dtype dtype)
{
    int pack_size = tw_cuda_pack_size(dtype);
    int longest_lead = rows->input_stride % pack_size == 0 ? 0 : pack_size - 1;
    return tw_cuda_divide_up(longest_lead + rows->length, pack_size);
}

/* ---- Rows among threads ---- */

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    int64_t capped = value < high ? value : high;
    return capped > low ? capped : low;
}

static int64_t round_up(int64_t count, int64_t multiple)
{
    return tw_cuda_divide_up(count, multiple) * multiple;
}

static int64_t choose_width(int64_t packs, int packs_per_thread)
{
    int64_t needed = tw_cuda_divide_up(packs, packs_per_thread);
    if (needed > TW_CUDA_WARP)
        return clamp(round_up(needed, TW_CUDA_WARP), TW_CUDA_WARP, TW_CUDA_ROW_THREADS);
    int64_t width = 1;
    while (width < needed || (width < packs && width < LINE_THREADS))
        width *= 2;
    return width;
}

tw_cuda_row_grid tw_cuda_deal_rows(const tw_cuda_builder *builder, tw_cuda_row_demand demand)
{
    int packs_per_thread = demand.packs_per_thread ? demand.packs_per_thread : TW_CUDA_ROW_PACKS;
    int block_threads = demand.block_threads ? demand.block_threads : USUAL_BLOCK_THREADS;
    int64_t width = choose_width(demand.packs, packs_per_thread);

    /* Few rows go to as many multiprocessors as they can. */
    int64_t fair_share = tw_cuda_divide_up(demand.rows, builder->device->multiprocessors);
    int64_t height = clamp(fair_share, 1, block_threads / width);
    if (width < TW_CUDA_WARP)
        height = round_up(height, TW_CUDA_WARP / width);

    int64_t tiles = tw_cuda_divide_up(demand.packs, width * packs_per_thread);
    return (tw_cuda_row_grid){
        .width = (unsigned)width,
        .height = (unsigned)height,
        .blocks = (unsigned)tw_cuda_divide_up(demand.rows, height),
        .tiles = tiles > 1 ? (unsigned)tiles : 1,
    };
}

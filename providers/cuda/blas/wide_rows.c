#include "blas/wide_rows.h"

#include "layouts.h"
#include "rows/geometry.h"

void tw_cuda_add_wide_row_launch(tw_cuda_builder *builder, tw_cuda_launch launch, tw_dtype dtype,
                                 int64_t rows, int64_t pitch)
{
    int pack_size = tw_cuda_pack_size(dtype);
    tw_cuda_row_demand demand = {
        .rows = rows,
        .packs = pitch / pack_size,
        .packs_per_thread = TW_CUDA_ROW_PACKS * tw_cuda_pack_size(TW_F32) / pack_size,
    };
    tw_cuda_row_grid grid = tw_cuda_deal_rows(builder, demand);
    launch.preface = tw_cuda_preface_for(dtype);
    launch.grid[0] = grid.blocks;
    launch.block[0] = grid.width;
    launch.block[1] = grid.height;
    tw_cuda_add_launch(builder, &launch);
}

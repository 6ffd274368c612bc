/* Group norm and its gradient, row-major or channels-last. kernels/group_norm.cu tells how. */
#include "layouts.h"
#include "rows/geometry.h"
#include "rows/norms.h"
#include "rows/rows.h"

static const char FILE_NAME[] = "group_norm.cu";

enum {
    /* Planes are divided until there are about this many blocks for each multiprocessor. */
    BLOCKS_PER_MULTIPROCESSOR = 8,
    /* The packs of a pixel that a block takes: a cache line. More would mean more summaries. */
    PIXEL_PACKS = 8,
};

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_layout *x = &node->inputs[0], *like_x[3];
    if (!tw_cuda_supports_norm(device, node, like_x, out_reason))
        return false;
    if (tw_cuda_extent(x, 1, x->rank) == 0)
        return tw_cuda_decline(out_reason, "it takes no empty groups");

    bool (*has_layout)(const tw_layout *) =
        tw_cuda_is_dense(x) ? tw_cuda_is_dense : tw_cuda_is_channels_last;
    bool agree = has_layout(x);
    for (size_t i = 0; like_x[i]; i++)
        agree = agree && has_layout(like_x[i]);
    if (!agree)
        return tw_cuda_decline(out_reason, "it takes all images row-major or all channels-last");

    int64_t channels = x->dims[1], pixels = tw_cuda_extent(x, 2, x->rank);
    return tw_cuda_supports_row_sizes(x->dims[0] * channels, pixels > channels ? pixels : channels,
                                      out_reason);
}

/* ---- Planning ---- */

typedef struct layout_functions {
    const char *summarize, *summarize_gradients, *apply;
} layout_functions;

static const layout_functions ROW_MAJOR = {"summarize_planes", "summarize_plane_gradients",
                                           "apply_to_planes"};
static const layout_functions CHANNELS_LAST = {"summarize_pixels", "summarize_pixel_gradients",
                                               "apply_to_pixels"};

typedef struct plan {
    tw_cuda_norm norm;
    tw_cuda_group_norm_arguments arguments;
    const layout_functions *functions;
    tw_cuda_row_grid image_grid; /* of those functions */
} plan;

static tw_cuda_row_grid deal_planes(const tw_cuda_builder *builder, const plan *p)
{
    tw_cuda_rows rows = {.input_stride = p->arguments.pixels, .length = p->arguments.pixels};
    int64_t packs = tw_cuda_aligned_pack_count(&rows, p->norm.x.layout.dtype);
    return tw_cuda_deal_rows(builder,
                             (tw_cuda_row_demand){.rows = p->arguments.planes, .packs = packs});
}

static tw_cuda_row_grid deal_pixels(const plan *p)
{
    const tw_layout *x = &p->norm.x.layout;
    int64_t packs = tw_cuda_divide_up(p->arguments.channels, tw_cuda_pack_size(x->dtype));
    int64_t width = packs < PIXEL_PACKS ? packs : PIXEL_PACKS;
    int64_t threads_down = tw_cuda_divide_up(p->arguments.pixels, TW_CUDA_ROW_PACKS);
    int64_t room = TW_CUDA_PIXEL_THREADS / width;
    int64_t height = threads_down < room ? threads_down : room;
    return (tw_cuda_row_grid){
        .width = (unsigned)width,
        .height = (unsigned)height,
        .blocks = (unsigned)(x->dims[0] * tw_cuda_divide_up(packs, width)),
        .tiles = (unsigned)tw_cuda_divide_up(threads_down, height),
    };
}

/* All parts but the last have equally many tiles. */
static int32_t count_parts(const tw_cuda_builder *builder, tw_cuda_row_grid grid)
{
    int64_t blocks = (int64_t)BLOCKS_PER_MULTIPROCESSOR * builder->device->multiprocessors;
    int64_t wanted = tw_cuda_divide_up(blocks, grid.blocks > 0 ? grid.blocks : 1);
    return (int32_t)tw_cuda_divide_up(grid.tiles, tw_cuda_divide_up(grid.tiles, wanted));
}

static plan make_plan(const tw_cuda_builder *builder)
{
    const tw_norm_attributes *attributes = builder->node->attributes;
    const tw_layout *x = &builder->node->inputs[0];
    plan p = {.norm = tw_cuda_norm_of(builder)};
    p.arguments = (tw_cuda_group_norm_arguments){
        .planes = (int32_t)(x->dims[0] * x->dims[1]),
        .channels = (int32_t)x->dims[1],
        .group_channels = (int32_t)(x->dims[1] / attributes->groups),
        .pixels = (int32_t)tw_cuda_extent(x, 2, x->rank),
        .epsilon = p.norm.epsilon,
    };
    /* A tensor with one pixel is both, and its planes would be very short rows. */
    bool is_row_major = tw_cuda_is_dense(x) && p.arguments.pixels > 1;
    p.functions = is_row_major ? &ROW_MAJOR : &CHANNELS_LAST;
    p.image_grid = is_row_major ? deal_planes(builder, &p) : deal_pixels(&p);
    p.arguments.parts = count_parts(builder, p.image_grid);
    return p;
}

/* ---- Launches ---- */

static tw_cuda_launch launch_of(const plan *p, const char *function, tw_cuda_row_grid grid,
                                const tw_cuda_place *places, size_t place_count)
{
    return (tw_cuda_launch){
        .file = FILE_NAME,
        .preface = p->norm.preface,
        .function = function,
        .grid = {grid.blocks},
        .block = {grid.width, grid.height},
        .places = places,
        .place_count = place_count,
        .arguments = &p->arguments,
        .argument_bytes = sizeof p->arguments,
    };
}

static void add_over_images(tw_cuda_builder *builder, const plan *p, const char *function,
                            const tw_cuda_place *places, size_t place_count)
{
    tw_cuda_launch launch = launch_of(p, function, p->image_grid, places, place_count);
    launch.grid[1] = (unsigned)p->arguments.parts;
    tw_cuda_add_launch(builder, &launch);
}

static void add_over_groups(tw_cuda_builder *builder, const plan *p, const char *function,
                            const tw_cuda_place *places, size_t place_count)
{
    tw_cuda_row_demand demand = {
        .rows = p->arguments.planes / p->arguments.group_channels,
        .packs = (int64_t)p->arguments.parts * p->arguments.group_channels,
        .packs_per_thread = 1,
    };
    tw_cuda_row_grid grid = tw_cuda_deal_rows(builder, demand);
    tw_cuda_launch launch = launch_of(p, function, grid, places, place_count);
    tw_cuda_add_launch(builder, &launch);
}

static tw_cuda_place reserve_summaries(tw_cuda_builder *builder, const plan *p, size_t each_bytes)
{
    return tw_cuda_reserve(builder, each_bytes * p->arguments.parts * p->arguments.planes);
}

static tw_cuda_place reserve_formulas(tw_cuda_builder *builder, const plan *p)
{
    return tw_cuda_reserve(builder, sizeof(tw_cuda_channel_formula) * p->arguments.planes);
}

static void add_application(tw_cuda_builder *builder, const plan *p, tw_cuda_place formulas)
{
    tw_cuda_place places[] = {p->norm.x.place, p->norm.dy.place, formulas, p->norm.result.place};
    add_over_images(builder, p, p->functions->apply, places, TW_CUDA_COUNT_OF(places));
}

static void build_norm(tw_cuda_builder *builder)
{
    plan p = make_plan(builder);
    const tw_cuda_norm *norm = &p.norm;
    tw_cuda_place summaries = reserve_summaries(builder, &p, sizeof(tw_cuda_moments));
    tw_cuda_place formulas = reserve_formulas(builder, &p);

    tw_cuda_place first[] = {norm->x.place, summaries};
    add_over_images(builder, &p, p.functions->summarize, first, TW_CUDA_COUNT_OF(first));
    tw_cuda_place second[] = {summaries,  norm->scale,    norm->bias,
                              norm->mean, norm->variance, formulas};
    add_over_groups(builder, &p, "derive_formulas", second, TW_CUDA_COUNT_OF(second));
    add_application(builder, &p, formulas);
}

static void build_gradient(tw_cuda_builder *builder)
{
    plan p = make_plan(builder);
    const tw_cuda_norm *norm = &p.norm;
    tw_cuda_place summaries = reserve_summaries(builder, &p, sizeof(tw_cuda_gradient_sums));

    tw_cuda_place first[] = {norm->x.place, norm->mean, norm->variance, norm->dy.place, summaries};
    add_over_images(builder, &p, p.functions->summarize_gradients, first, TW_CUDA_COUNT_OF(first));
    if (tw_cuda_norm_wants_dx(norm)) {
        tw_cuda_place formulas = reserve_formulas(builder, &p);
        tw_cuda_place second[] = {summaries, norm->scale, norm->mean, norm->variance, formulas};
        add_over_groups(builder, &p, "derive_gradient_formulas", second, TW_CUDA_COUNT_OF(second));
        add_application(builder, &p, formulas);
    }
    if (tw_cuda_norm_wants_parameters(norm))
        tw_cuda_add_parameter_sums(builder, norm, FILE_NAME, summaries,
                                   p.arguments.parts * norm->x.layout.dims[0],
                                   p.arguments.channels);
}

TW_CUDA_KERNEL(tw_cuda_group_norm_kernel, TW_OP_GROUP_NORM, supports, build_norm);
TW_CUDA_KERNEL(tw_cuda_group_norm_gradient_kernel, TW_OP_GROUP_NORM_GRADIENT, supports,
               build_gradient);

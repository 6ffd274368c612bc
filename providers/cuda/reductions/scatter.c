/* Scatter: a copy of x, a sort of the indices, and then the launches that scatter.cu describes.
 * Elements that share their indices, as the columns of an embedding do, share one sorted line. */
#include "kernels/scatter.h"
#include "elementwise/elementwise.h"
#include "layouts.h"
#include "reductions/elements.h"
#include "reductions/nest.h"
#include "reductions/reductions.h"
#include "reductions/sort.h"

enum {
    X,
    INDICES,
    UPDATES,
};

enum {
    /* A thread gets through this many spans sooner than another launch would total them. */
    MOST_TOP_SPANS = 64,
};

typedef struct scatter_plan {
    tw_cuda_tensor order, updates, y;
    tw_cuda_place sorted_indices, totals;
    int64_t pack_size;
    /* Its nest lacks the loop along the axis, which differs from launch to launch. */
    tw_cuda_scatter_arguments arguments;
} scatter_plan;

static void add_copy_unless_in_place(tw_cuda_builder *builder, tw_cuda_tensor x, tw_cuda_tensor y)
{
    builder->skip_if_equal[0] = x.place;
    builder->skip_if_equal[1] = y.place;
    tw_cuda_add_copy(builder, x, y);
    builder->skip_if_equal[0] = builder->skip_if_equal[1] = (tw_cuda_place){0};
}

/* Sorts each distinct line once, into adjacent elements. */
static void add_sorted_indices(tw_cuda_builder *builder, scatter_plan *plan, int axis)
{
    tw_cuda_tensor indices = tw_cuda_input(builder, INDICES);
    tw_layout *lines = &indices.layout;
    lines->dtype = TW_U64; /* so that one comparison finds those that are outside the axis */
    for (int other = 0; other < lines->rank; other++)
        if (other != axis && lines->strides[other] == 0)
            lines->dims[other] = 1;

    plan->sorted_indices = tw_cuda_temporary(builder, TW_U64, lines->rank, lines->dims).place;
    plan->order = tw_cuda_temporary(builder, TW_I64, lines->rank, lines->dims);
    int64_t line_stride = lines->dims[axis];
    for (int other = lines->rank - 1; other >= 0; other--) {
        plan->order.layout.strides[other] = lines->dims[other] == 1 ? 0 : line_stride;
        line_stride *= other == axis ? 1 : lines->dims[other];
    }
    plan->order.layout.strides[axis] = 1;
    tw_cuda_add_sort(builder, (tw_sort_attributes){.axis = axis}, indices, plan->order,
                     plan->sorted_indices);
}

static int64_t choose_pack_size(const tw_cuda_builder *builder, const scatter_plan *plan)
{
    const tw_cuda_scatter_arguments *arguments = &plan->arguments;
    const tw_cuda_nest *columns = &arguments->items;
    int64_t size = tw_cuda_usable_pack_size(builder, &plan->y);
    bool fits = arguments->operation.kind == TW_CUDA_ADD &&
                columns->loops[0].strides[TW_CUDA_SCATTER_SORTED] == 0 &&
                tw_cuda_usable_pack_size(builder, &plan->updates) == size &&
                tw_cuda_nest_has_packs(columns, TW_CUDA_SCATTER_Y, size) &&
                tw_cuda_nest_has_packs(columns, TW_CUDA_SCATTER_UPDATES, size) &&
                arguments->table_stride % size == 0 && arguments->update_stride % size == 0;
    return fits ? size : 1;
}

static void plan_columns(const tw_cuda_builder *builder, scatter_plan *plan,
                         const tw_scatter_attributes *attributes)
{
    static const tw_cuda_operator operators[] = {
        [TW_COMBINE_REPLACE] = TW_CUDA_ADD, /* unused, but it allows packs */
        [TW_COMBINE_ADD] = TW_CUDA_ADD,     [TW_COMBINE_MULTIPLY] = TW_CUDA_MULTIPLY,
        [TW_COMBINE_MAX] = TW_CUDA_MAXIMUM, [TW_COMBINE_MIN] = TW_CUDA_MINIMUM,
    };
    int axis = attributes->axis;
    const tw_layout *y = &plan->y.layout, *updates = &plan->updates.layout;
    const tw_layout layouts[] = {
        [TW_CUDA_SCATTER_Y] = *y,
        [TW_CUDA_SCATTER_UPDATES] = *updates,
        [TW_CUDA_SCATTER_SORTED] = plan->order.layout,
    };
    tw_cuda_nest columns =
        tw_cuda_nest_over(tw_cuda_axes_other_than(axis), layouts, TW_CUDA_COUNT_OF(layouts));
    tw_cuda_nest_make_dense(&columns, TW_CUDA_SCATTER_TOTALS, 1);
    plan->arguments = (tw_cuda_scatter_arguments){
        .items = columns,
        .length = updates->dims[axis],
        .update_stride = updates->strides[axis],
        .table_length = y->dims[axis],
        .table_stride = y->strides[axis],
        .span_stride = columns.count,
        .replaces = attributes->combiner == TW_COMBINE_REPLACE,
        .operation = tw_cuda_operation_of(operators[attributes->combiner], y->dtype),
        .type = tw_cuda_element_type_of(y->dtype),
    };
    plan->pack_size = choose_pack_size(builder, plan);
    tw_cuda_nest_step_by_packs(&plan->arguments.items, plan->pack_size);
}

static int64_t span_count(const tw_cuda_scatter_arguments *arguments, int level)
{
    return arguments->length >> TW_CUDA_SCATTER_LEVEL_BITS * level;
}

/* Returns the number of levels that get totals. */
static int reserve_totals(tw_cuda_builder *builder, scatter_plan *plan)
{
    tw_cuda_scatter_arguments *arguments = &plan->arguments;
    int level = 0;
    int64_t count = 0;
    while (!arguments->replaces && span_count(arguments, level) > MOST_TOP_SPANS) {
        arguments->level_offsets[++level] = count;
        count += span_count(arguments, level) * arguments->span_stride;
    }
    tw_dtype dtype = tw_cuda_partial_type(plan->y.layout.dtype);
    plan->totals = tw_cuda_temporary(builder, dtype, 1, &count).place;
    return level;
}

/* The loops that go through a row of y. Neighbouring threads take those before the next index. */
static int64_t loops_in_row(const tw_cuda_scatter_arguments *arguments)
{
    const tw_cuda_nest *columns = &arguments->items;
    int64_t count = 0;
    while (count < columns->depth && columns->loops[count].strides[TW_CUDA_SCATTER_SORTED] == 0 &&
           columns->loops[count].strides[TW_CUDA_SCATTER_Y] < arguments->table_stride)
        count++;
    return count;
}

/* Has a thread for each column and each span of the level. */
static void add_pass(tw_cuda_builder *builder, const scatter_plan *plan, int level, tw_cuda_place y)
{
    tw_cuda_scatter_arguments arguments = plan->arguments;
    tw_cuda_loop spans = {
        .size = tw_cuda_divisor_of(span_count(&arguments, level)),
        .strides[TW_CUDA_SCATTER_POSITION] = INT64_C(1) << TW_CUDA_SCATTER_LEVEL_BITS * level,
    };
    tw_cuda_nest_insert(&arguments.items, loops_in_row(&arguments), spans);

    tw_cuda_launch launch = {
        .file = "scatter.cu",
        .preface = tw_cuda_preface_for(tw_cuda_program_type(plan->y.layout.dtype)),
        .function = plan->pack_size > 1 ? "scatter_packs" : "scatter_elements",
        .grid = {tw_cuda_block_count(builder, arguments.items.count, TW_CUDA_SCATTER_THREADS)},
        .block = {TW_CUDA_SCATTER_THREADS},
        .places = (tw_cuda_place[]){plan->sorted_indices, plan->order.place, plan->updates.place,
                                    plan->totals, y},
        .place_count = 5,
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
    };
    tw_cuda_add_launch(builder, &launch);
}

static bool supports_scatter(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_scatter_attributes *attributes = node->attributes;
    if ((unsigned)attributes->combiner > TW_COMBINE_MIN)
        return tw_cuda_decline(out_reason, "it does not know the combiner %d",
                               (int)attributes->combiner);
    return tw_cuda_supports_any(device, node, out_reason);
}

static void build_scatter(tw_cuda_builder *builder)
{
    const tw_scatter_attributes *attributes = builder->node->attributes;
    scatter_plan plan = {.updates = tw_cuda_input(builder, UPDATES),
                         .y = tw_cuda_output(builder, 0)};
    add_copy_unless_in_place(builder, tw_cuda_input(builder, X), plan.y);
    if (tw_cuda_count(&plan.updates.layout) == 0)
        return;

    add_sorted_indices(builder, &plan, attributes->axis);
    plan_columns(builder, &plan, attributes);
    int levels = reserve_totals(builder, &plan);
    for (int level = 1; level <= levels; level++) {
        add_pass(builder, &plan, level, (tw_cuda_place){0});
        plan.arguments.top_level = level;
    }
    add_pass(builder, &plan, 0, plan.y.place);
}

TW_CUDA_KERNEL(tw_cuda_scatter_kernel, TW_OP_SCATTER, supports_scatter, build_scatter);

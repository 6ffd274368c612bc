/* Sums, products and extremes, computed in the wide type but for short runs of a sum in f32.
 *
 * A task reduces one part of the reduced positions for one block of outputs. It reads tiles of
 * depth rows by width outputs, combines each into a tile of running results, and at the end folds
 * that tile's rows together. The blocks and parts depend on the shape alone, and so does the
 * result. */
#include <math.h>
#include <string.h>

#include "kernels.h"
#include "port.h"
#include "spans/operations.h"

enum {
    /* With fewer elements to reduce, vectors are better filled across outputs. */
    SHORT_REDUCTION = 16,
    /* Reductions are cut into parts until there are this many tasks, or they get this small. */
    ENOUGH_TASKS = 256,
    SMALLEST_PART = 32768,
};

typedef struct reduce_plan {
    tw_cpu_schedule schedule;
    const tw_cpu_vectors *vectors;
    tw_cpu_port x, y;
    tw_cpu_span *combine;
    tw_cpu_element identity;
    bool sums_f32; /* x is read as f32, and widened as it is added */

    int64_t outputs, length;           /* length is the number of elements in each */
    int64_t output_step, reduced_step; /* in x's positions */
    int64_t width, depth;
    int64_t blocks, parts, part_length; /* with several parts, scratch holds [parts, outputs] */
} reduce_plan;

static void combine_into(const reduce_plan *plan, int64_t *results, const void *elements,
                         int64_t count)
{
    plan->combine(results, (const void *[]){results, elements}, count);
}

static void fold_rows(const reduce_plan *plan, int64_t *rows, int64_t depth, int64_t width)
{
    while (depth > 1) {
        int64_t folded = depth / 2;
        depth -= folded;
        combine_into(plan, rows, rows + depth * width, folded * width);
    }
}

/* Adds tiles of f32 to sums several at a time, while the part has that many whole ones left.
 * Returns the first row of the rest. */
static int64_t sum_stacks(const reduce_plan *plan, const void *x, int64_t first, int64_t width,
                          tw_cpu_range part, double *sums)
{
    int64_t count = plan->depth * width;
    int64_t row = part.begin;
    while (part.end - row >= TW_CPU_STACKED_ROWS * plan->depth) {
        tw_cpu_tile buffers[TW_CPU_STACKED_ROWS];
        const float *tiles[TW_CPU_STACKED_ROWS];
        for (int i = 0; i < TW_CPU_STACKED_ROWS; i++, row += plan->depth) {
            int64_t position = first * plan->output_step + row * plan->reduced_step;
            tiles[i] = tw_cpu_port_read(&plan->x, x, position, count, &buffers[i]);
        }
        plan->vectors->accumulate_stack(sums, tiles, count);
    }
    return row;
}

/* Leaves the results for width outputs at the start of out_results. */
static void reduce_block(const reduce_plan *plan, const void *x, int64_t first, int64_t width,
                         tw_cpu_range part, tw_cpu_tile *out_results)
{
    bool is_one_sum = plan->sums_f32 && plan->width == 1;
    int64_t depth = is_one_sum ? 1 : tw_cpu_max(tw_cpu_min(part.end - part.begin, plan->depth), 1);
    tw_cpu_move(sizeof(int64_t), out_results, &plan->identity, TW_CPU_ONE_ROW,
                (tw_cpu_run){depth * width, 1, 0});

    if (plan->sums_f32 && !is_one_sum)
        part.begin = sum_stacks(plan, x, first, width, part, out_results->f64);
    for (int64_t row = part.begin; row < part.end; row += plan->depth) {
        tw_cpu_tile buffer;
        int64_t position = first * plan->output_step + row * plan->reduced_step;
        int64_t count = tw_cpu_min(part.end - row, plan->depth) * width;
        const void *elements = tw_cpu_port_read(&plan->x, x, position, count, &buffer);
        if (is_one_sum)
            out_results->f64[0] += plan->vectors->sum(elements, count);
        else if (plan->sums_f32)
            plan->vectors->accumulate(out_results->f64, elements, count);
        else
            combine_into(plan, out_results->i64, elements, count);
    }
    fold_rows(plan, out_results->i64, depth, width);
}

static void reduce_parts(const tw_cpu_share *share)
{
    const reduce_plan *plan = share->plan;
    for (int64_t task = share->begin; task < share->end; task++) {
        int64_t part = task / plan->blocks;
        int64_t first = task % plan->blocks * plan->width;
        int64_t width = tw_cpu_min(plan->outputs - first, plan->width);
        tw_cpu_range rows = {part * plan->part_length,
                             tw_cpu_min((part + 1) * plan->part_length, plan->length)};

        tw_cpu_tile results;
        reduce_block(plan, share->operands[0], first, width, rows, &results);
        if (plan->parts == 1)
            tw_cpu_port_write(&plan->y, share->operands[1], first, width, &results);
        else
            memcpy((int64_t *)share->scratch + part * plan->outputs + first, &results,
                   width * sizeof(int64_t));
    }
}

static void join_parts(const tw_cpu_share *share)
{
    const reduce_plan *plan = share->plan;
    for (int64_t first = share->begin; first < share->end; first += TW_CPU_TILE) {
        int64_t count = tw_cpu_min(share->end - first, TW_CPU_TILE);
        int64_t *results = (int64_t *)share->scratch + first;
        for (int64_t part = 1; part < plan->parts; part++)
            combine_into(plan, results, results + part * plan->outputs, count);
        tw_cpu_port_write(&plan->y, share->operands[1], first, count, results);
    }
}

static void plan_arithmetic(reduce_plan *plan, tw_reduction reduction, tw_dtype dtype)
{
    static const struct {
        tw_opcode opcode;
        double identity;
    } meanings[] = {
        [TW_REDUCE_SUM] = {TW_EW_ADD, 0},
        [TW_REDUCE_PRODUCT] = {TW_EW_MULTIPLY, 1},
        [TW_REDUCE_MAX] = {TW_EW_MAXIMUM, -INFINITY},
        [TW_REDUCE_MIN] = {TW_EW_MINIMUM, INFINITY},
    };
    tw_dtype wide = tw_cpu_wide_type(dtype);
    plan->combine = tw_cpu_operation(plan->vectors, meanings[reduction].opcode, wide);
    plan->sums_f32 = reduction == TW_REDUCE_SUM && tw_cpu_compute_type(dtype) == TW_F32;

    /* Casting an infinity to an integer type gives an end of its range. */
    tw_cpu_element identity = {.scalar.real = meanings[reduction].identity};
    if (dtype == TW_BOOL && reduction == TW_REDUCE_MAX)
        identity.scalar.real = 0;
    identity = tw_cpu_convert_element(plan->vectors, identity, TW_F64, dtype);
    plan->identity = tw_cpu_convert_element(plan->vectors, identity, dtype, wide);
}

static void plan_tiles(reduce_plan *plan, const tw_layout *x, const tw_layout *y, uint32_t axes)
{
    tw_cpu_order kept = tw_cpu_order_by_stride(x, ~axes);
    tw_cpu_order reduced = tw_cpu_order_by_stride(x, axes);
    plan->outputs = tw_cpu_count(y);
    plan->length = tw_cpu_walk_plan(x, &reduced).count;

    tw_cpu_order all = tw_cpu_order_by_stride(x, TW_CPU_ALL_AXES);
    bool across = plan->length < SHORT_REDUCTION || !(axes >> all.axes[all.count - 1] & 1);
    plan->output_step = across ? 1 : plan->length;
    plan->reduced_step = across ? plan->outputs : 1;
    plan->width = across ? tw_cpu_max(tw_cpu_min(plan->outputs, TW_CPU_TILE), 1) : 1;
    plan->depth = TW_CPU_TILE / plan->width;

    tw_dtype wide = tw_cpu_wide_type(x->dtype);
    tw_cpu_order order =
        across ? tw_cpu_order_join(reduced, kept) : tw_cpu_order_join(kept, reduced);
    plan->x = tw_cpu_port_for_input(plan->vectors, x, &order, plan->sums_f32 ? TW_F32 : wide);
    plan->y = tw_cpu_port_for_output(plan->vectors, y, &kept, wide);
}

static void plan_tasks(reduce_plan *plan, int threads)
{
    plan->blocks = tw_cpu_pieces(plan->outputs, plan->width);
    int64_t parts = tw_cpu_min(ENOUGH_TASKS / tw_cpu_max(plan->blocks, 1),
                               plan->length * plan->width / SMALLEST_PART);
    plan->parts = tw_cpu_max(parts, 1);
    plan->part_length = tw_cpu_pieces(plan->length, plan->parts);

    tw_cpu_pass *passes = plan->schedule.passes;
    int64_t cost = (plan->part_length + 1) * plan->width;
    passes[0] =
        (tw_cpu_pass){reduce_parts, tw_cpu_work_plan(threads, plan->blocks * plan->parts, cost)};
    if (plan->parts > 1)
        passes[1] =
            (tw_cpu_pass){join_parts, tw_cpu_work_plan(threads, plan->outputs, plan->parts)};
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_reduce_attributes *attributes = node->attributes;
    if ((unsigned)attributes->reduction > TW_REDUCE_MIN)
        return tw_cpu_decline(out_reason, "reduction %d is no sum, product or extreme",
                              (int)attributes->reduction);
    return tw_cpu_supports_any(device, node, out_reason);
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_reduce_attributes *attributes = node->attributes;
    reduce_plan plan = {.vectors = tw_cpu_vectors_of(device)};
    plan_arithmetic(&plan, attributes->reduction, node->inputs[0].dtype);
    plan_tiles(&plan, node->inputs, node->outputs, attributes->axes);
    plan_tasks(&plan, device->threads);
    *out_scratch_bytes = plan.parts > 1 ? plan.parts * plan.outputs * sizeof(int64_t) : 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_reduce = TW_CPU_KERNEL(TW_OP_REDUCE, supports, prepare);

/* Sort, argmax and argmin. Elements of every type become unsigned keys that compare as they should,
 * so that each algorithm is written once. A task is one line along the axis. */
#include <math.h>
#include <string.h>

#include "kernels.h"
#include "port.h"
#include "spans/operations.h"

#define SIGN_BIT (UINT64_C(1) << 63)

/* The cost of an element, in the units of tw_cpu_work_plan. */
enum {
    SEARCH_COST = 4,
    SORT_COST = 64,
};

typedef struct ranking_plan {
    tw_cpu_schedule schedule;
    tw_cpu_port x;
    tw_cpu_walk y;
    tw_dtype wide_type;
    int64_t length;
    /* Whether greater numbers have the lower keys, and whether NaN has the lowest or the highest.
     */
    bool descending, nan_first;
} ranking_plan;

/* ---- Keys ---- */

static uint64_t key_of_real(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t magnitude = bits & ~SIGN_BIT;
    return value < 0 ? SIGN_BIT - magnitude : SIGN_BIT + magnitude;
}

static void read_keys(const ranking_plan *plan, const void *x, int64_t position, int64_t count,
                      uint64_t *out_keys)
{
    tw_cpu_tile buffer;
    const void *elements = tw_cpu_port_read(&plan->x, x, position, count, &buffer);
    uint64_t reversal = plan->descending ? UINT64_MAX : 0;

    if (plan->wide_type == TW_F64) {
        const double *reals = elements;
        uint64_t nan_key = plan->nan_first ? 0 : UINT64_MAX;
        for (int64_t i = 0; i < count; i++)
            out_keys[i] = isnan(reals[i]) ? nan_key : key_of_real(reals[i]) ^ reversal;
    } else {
        const uint64_t *integers = elements;
        uint64_t bias = plan->wide_type == TW_I64 ? SIGN_BIT : 0;
        for (int64_t i = 0; i < count; i++)
            out_keys[i] = (integers[i] + bias) ^ reversal;
    }
}

/* y is walked like x, and so has a position for each element, or for each line if it is reduced. */
static ranking_plan plan_keys(const tw_device *device, const tw_node_view *node, int axis)
{
    const tw_layout *x = &node->inputs[0];
    tw_cpu_order order = tw_cpu_order_lines(x, axis);
    tw_dtype wide = tw_cpu_wide_type(x->dtype);
    return (ranking_plan){
        .x = tw_cpu_port_for_input(tw_cpu_vectors_of(device), x, &order, wide),
        .y = tw_cpu_walk_plan(&node->outputs[0], &order),
        .wide_type = wide,
        .length = x->dims[axis],
    };
}

/* ---- Argmax and argmin ---- */

static int64_t find_lowest_key(const ranking_plan *plan, const void *x, int64_t line)
{
    uint64_t lowest = UINT64_MAX;
    int64_t found = 0;
    for (int64_t done = 0; done < plan->length; done += TW_CPU_TILE) {
        uint64_t keys[TW_CPU_TILE];
        int64_t count = tw_cpu_min(plan->length - done, TW_CPU_TILE);
        read_keys(plan, x, line * plan->length + done, count, keys);
        for (int64_t i = 0; i < count; i++) {
            if (keys[i] < lowest) {
                lowest = keys[i];
                found = done + i;
            }
        }
    }
    return found;
}

static void search_lines(const tw_cpu_share *share)
{
    const ranking_plan *plan = share->plan;
    int64_t *y = share->operands[1];
    for (int64_t line = share->begin; line < share->end; line++)
        y[tw_cpu_walk_offset(&plan->y, line)] = find_lowest_key(plan, share->operands[0], line);
}

static bool supports_search(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_reduce_attributes *attributes = node->attributes;
    if (attributes->reduction != TW_REDUCE_ARGMAX && attributes->reduction != TW_REDUCE_ARGMIN)
        return tw_cpu_decline(out_reason, "reduction %d is no argmax or argmin",
                              (int)attributes->reduction);
    return tw_cpu_supports_any(device, node, out_reason);
}

static tw_code prepare_search(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                              size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_reduce_attributes *attributes = node->attributes;
    ranking_plan plan = plan_keys(device, node, __builtin_ctz(attributes->axes));
    plan.descending = attributes->reduction == TW_REDUCE_ARGMAX;
    plan.nan_first = true;
    tw_cpu_work work = tw_cpu_work_plan(device->threads, plan.y.count, SEARCH_COST * plan.length);
    plan.schedule.passes[0] = (tw_cpu_pass){search_lines, work};
    *out_scratch_bytes = 0;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_arg_reduce =
    TW_CPU_KERNEL(TW_OP_REDUCE, supports_search, prepare_search);

/* ---- Sort: a merge sort, which is stable. The C library's sorts are not, and allocate. ---- */

/* A worker's scratch holds a line's keys, and two orders of it to merge between. */
enum {
    SORT_ARRAYS = 3
};

static void merge(const uint64_t *keys, const int64_t *from, int64_t begin, int64_t middle,
                  int64_t end, int64_t *to)
{
    int64_t left = begin, right = middle;
    for (int64_t i = begin; i < end; i++) {
        bool takes_left = right == end || (left < middle && keys[from[left]] <= keys[from[right]]);
        to[i] = from[takes_left ? left++ : right++];
    }
}

/* Returns whichever of the two arrays ends up with the order. */
static const int64_t *sort_keys(const uint64_t *keys, int64_t count, int64_t *order, int64_t *spare)
{
    for (int64_t i = 0; i < count; i++)
        order[i] = i;
    for (int64_t width = 1; width < count; width *= 2) {
        for (int64_t begin = 0; begin < count; begin += 2 * width)
            merge(keys, order, begin, tw_cpu_min(begin + width, count),
                  tw_cpu_min(begin + 2 * width, count), spare);
        int64_t *merged = spare;
        spare = order;
        order = merged;
    }
    return order;
}

static void sort_lines(const tw_cpu_share *share)
{
    const ranking_plan *plan = share->plan;
    int64_t length = plan->length;
    uint64_t *keys = (uint64_t *)share->scratch + SORT_ARRAYS * length * share->worker;
    int64_t *orders = (int64_t *)(keys + length);

    for (int64_t line = share->begin; line < share->end; line++) {
        for (int64_t done = 0; done < length; done += TW_CPU_TILE)
            read_keys(plan, share->operands[0], line * length + done,
                      tw_cpu_min(length - done, TW_CPU_TILE), keys + done);
        const int64_t *order = sort_keys(keys, length, orders, orders + length);
        tw_cpu_walk_write(&plan->y, share->operands[1], line * length, length, order);
    }
}

static tw_code prepare_sort(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                            size_t *out_scratch_bytes, tw_message *out_error)
{
    const tw_sort_attributes *attributes = node->attributes;
    ranking_plan plan = plan_keys(device, node, attributes->axis);
    plan.descending = plan.nan_first = attributes->descending != 0;

    /* This bound covers the scratch as well as the cost. */
    if (plan.y.count > INT64_MAX / SORT_COST)
        return tw_cpu_out_of_memory(out_error);
    int64_t lines = tw_cpu_line_count(&node->inputs[0], attributes->axis);
    tw_cpu_work work = tw_cpu_work_plan(device->threads, lines, SORT_COST * plan.length);
    plan.schedule.passes[0] = (tw_cpu_pass){sort_lines, work};
    *out_scratch_bytes = sizeof(int64_t) * SORT_ARRAYS * plan.length * work.workers;
    return tw_cpu_keep(&plan, sizeof plan, out_kernel, out_error);
}

const tw_kernel_def tw_cpu_sort = TW_CPU_KERNEL(TW_OP_SORT, tw_cpu_supports_any, prepare_sort);

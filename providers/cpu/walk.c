#include "walk.h"

#include <stdlib.h>
#include <string.h>

#include "parallel.h"

int64_t tw_cpu_count(const tw_layout *layout)
{
    int64_t count = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        count *= layout->dims[axis];
    return count;
}

int64_t tw_cpu_line_count(const tw_layout *layout, int axis)
{
    tw_layout starts = *layout;
    starts.dims[axis] = 1;
    return tw_cpu_count(&starts);
}

/* ---- Orders ---- */

/* A broadcast axis belongs outside, where it breaks no run. */
static int64_t distance(const tw_layout *layout, int axis)
{
    return layout->strides[axis] == 0 ? INT64_MAX : llabs(layout->strides[axis]);
}

tw_cpu_order tw_cpu_order_by_stride(const tw_layout *layout, uint32_t axes)
{
    tw_cpu_order order = {0};
    for (int axis = 0; axis < layout->rank; axis++) {
        if (!(axes >> axis & 1) || layout->dims[axis] == 1)
            continue;
        int place = order.count++;
        while (place > 0 && distance(layout, order.axes[place - 1]) < distance(layout, axis)) {
            order.axes[place] = order.axes[place - 1];
            place--;
        }
        order.axes[place] = axis;
    }
    return order;
}

tw_cpu_order tw_cpu_order_row_major(const tw_layout *layout)
{
    tw_cpu_order order = {.count = layout->rank};
    for (int axis = 0; axis < layout->rank; axis++)
        order.axes[axis] = axis;
    return order;
}

tw_cpu_order tw_cpu_order_join(tw_cpu_order outer, tw_cpu_order inner)
{
    for (int i = 0; i < inner.count; i++)
        outer.axes[outer.count++] = inner.axes[i];
    return outer;
}

tw_cpu_order tw_cpu_order_lines(const tw_layout *layout, int axis)
{
    tw_cpu_order order = tw_cpu_order_by_stride(layout, ~(1U << axis));
    order.axes[order.count++] = axis;
    return order;
}

uint32_t tw_cpu_order_axes(const tw_cpu_order *order)
{
    uint32_t axes = 0;
    for (int i = 0; i < order->count; i++)
        axes |= 1U << order->axes[i];
    return axes;
}

tw_cpu_run tw_cpu_order_take_run(tw_cpu_order *order, const tw_layout *target,
                                 const tw_layout *source)
{
    if (order->count == 0)
        return (tw_cpu_run){1, 1, 1};

    int axis = order->axes[--order->count];
    tw_cpu_run run = {target->dims[axis], target->strides[axis], source->strides[axis]};
    for (; order->count > 0; order->count--) {
        axis = order->axes[order->count - 1];
        if (target->strides[axis] != run.length * run.target_stride ||
            source->strides[axis] != run.length * run.source_stride)
            break;
        run.length *= target->dims[axis];
    }
    return run;
}

/* ---- Walks ---- */

tw_cpu_walk tw_cpu_walk_plan(const tw_layout *layout, const tw_cpu_order *order)
{
    tw_cpu_walk walk = {.dtype = layout->dtype, .count = 1};
    for (int i = 0; i < order->count; i++) {
        int64_t size = layout->dims[order->axes[i]];
        int64_t stride = layout->strides[order->axes[i]];
        if (size == 1)
            continue;
        if (walk.rank > 0 && walk.strides[walk.rank - 1] == size * stride)
            walk.dims[walk.rank - 1] *= size;
        else
            walk.dims[walk.rank++] = size;
        walk.strides[walk.rank - 1] = stride;
        walk.count *= size;
    }
    if (walk.count > 1)
        return walk;
    return (tw_cpu_walk){layout->dtype, 1, walk.count, {walk.count}, {1}};
}

bool tw_cpu_is_dense(const tw_layout *layout)
{
    tw_cpu_order order = tw_cpu_order_row_major(layout);
    tw_cpu_walk walk = tw_cpu_walk_plan(layout, &order);
    return tw_cpu_walk_is_contiguous(&walk);
}

bool tw_cpu_is_packed_like(const tw_layout *layout, const tw_layout *model)
{
    tw_cpu_order order = tw_cpu_order_by_stride(model, TW_CPU_ALL_AXES);
    tw_cpu_walk walk = tw_cpu_walk_plan(layout, &order);
    return tw_cpu_walk_is_contiguous(&walk);
}

/* Consecutive positions that make up part of one row of a walk, or several whole rows. The runs'
 * source is the tensor, and their target a contiguous buffer. */
typedef struct block {
    int64_t offset;
    tw_cpu_run rows, columns;
} block;

/* The largest that starts at position and has at most limit elements. */
static block block_at(const tw_cpu_walk *walk, int64_t position, int64_t limit)
{
    int64_t index[TW_MAX_RANK];
    int last = walk->rank - 1;
    int64_t offset = 0;
    for (int axis = last; axis > 0; axis--) {
        index[axis] = position % walk->dims[axis];
        position /= walk->dims[axis];
        offset += index[axis] * walk->strides[axis];
    }
    index[0] = position;
    offset += position * walk->strides[0];

    int64_t width = tw_cpu_min(walk->dims[last] - index[last], limit);
    block found = {offset, TW_CPU_ONE_ROW, {width, 1, walk->strides[last]}};
    if (last > 0 && width == walk->dims[last]) {
        int64_t height = tw_cpu_min(walk->dims[last - 1] - index[last - 1], limit / width);
        found.rows = (tw_cpu_run){height, width, walk->strides[last - 1]};
    }
    return found;
}

int64_t tw_cpu_walk_offset(const tw_cpu_walk *walk, int64_t position)
{
    return block_at(walk, position, 1).offset;
}

void tw_cpu_walk_offsets(const tw_cpu_walk *walk, int64_t position, int64_t count,
                         int64_t *out_offsets)
{
    for (int64_t done = 0; done < count;) {
        block next = block_at(walk, position + done, count - done);
        for (int64_t row = 0; row < next.rows.length; row++) {
            int64_t start = next.offset + row * next.rows.source_stride;
            for (int64_t column = 0; column < next.columns.length; column++)
                out_offsets[done++] = start + column * next.columns.source_stride;
        }
    }
}

const void *tw_cpu_walk_read(const tw_cpu_walk *walk, const void *tensor, int64_t position,
                             int64_t count, void *buffer)
{
    int64_t size = (int64_t)tw_dtype_size(walk->dtype);
    if (tw_cpu_walk_is_contiguous(walk))
        return (const char *)tensor + position * size;

    for (int64_t done = 0; done < count;) {
        block next = block_at(walk, position + done, count - done);
        const char *source = (const char *)tensor + next.offset * size;
        if (next.columns.length == count && next.columns.source_stride == 1)
            return source;
        tw_cpu_move(size, (char *)buffer + done * size, source, next.rows, next.columns);
        done += next.rows.length * next.columns.length;
    }
    return buffer;
}

static tw_cpu_run reversed(tw_cpu_run run)
{
    return (tw_cpu_run){run.length, run.source_stride, run.target_stride};
}

void tw_cpu_walk_write(const tw_cpu_walk *walk, void *tensor, int64_t position, int64_t count,
                       const void *elements)
{
    int64_t size = (int64_t)tw_dtype_size(walk->dtype);
    if (tw_cpu_walk_is_contiguous(walk) && elements == (char *)tensor + position * size)
        return;

    for (int64_t done = 0; done < count;) {
        block next = block_at(walk, position + done, count - done);
        tw_cpu_move(size, (char *)tensor + next.offset * size, (const char *)elements + done * size,
                    reversed(next.rows), reversed(next.columns));
        done += next.rows.length * next.columns.length;
    }
}

/* ---- Moving elements. Inlining makes size a constant, and each memmove of it one move. ---- */

/* A call of memmove pays from about this many elements. */
enum {
    LONG_ROW = 8
};

static inline __attribute__((always_inline)) void fill_row(int64_t size, char *target,
                                                           const char *source, int64_t length)
{
    uint64_t element = 0;
    memcpy(&element, source, size);
    /* The C library knows how to clear a line without reading it first. */
    if (element == 0 && length >= LONG_ROW) {
        memset(target, 0, length * size);
        return;
    }
    for (int64_t i = 0; i < length; i++)
        memcpy(target + i * size, &element, size);
}

static inline __attribute__((always_inline)) void move_row(int64_t size, char *target,
                                                           const char *source, tw_cpu_run row)
{
    if (row.target_stride == 1 && row.source_stride == 1 && row.length >= LONG_ROW) {
        memmove(target, source, row.length * size);
    } else if (row.target_stride == 1 && row.source_stride == 0) {
        fill_row(size, target, source, row.length);
    } else {
        for (int64_t i = 0; i < row.length; i++)
            memmove(target + i * row.target_stride * size, source + i * row.source_stride * size,
                    size);
    }
}

static inline __attribute__((always_inline)) void
move_block(int64_t size, char *target, const char *source, tw_cpu_run rows, tw_cpu_run columns)
{
    for (int64_t i = 0; i < rows.length; i++)
        move_row(size, target + i * rows.target_stride * size,
                 source + i * rows.source_stride * size, columns);
}

void tw_cpu_move(size_t size, void *target, const void *source, tw_cpu_run rows, tw_cpu_run columns)
{
    if (size == 1)
        move_block(1, target, source, rows, columns);
    else if (size == 2)
        move_block(2, target, source, rows, columns);
    else if (size == 4)
        move_block(4, target, source, rows, columns);
    else
        move_block(8, target, source, rows, columns);
}

/* Slices that divide one axis of a value among them, as one split. Its gradient is a concatenation,
 * where each slice's is a tensor of the whole value's size, to be summed with the others. */
#include <stdlib.h>

#include "core/patterns/catalog.h"

#define NO_AXIS (-1)

typedef struct piece {
    int64_t start, end;
    const tw_value *value;
    size_t part; /* its position among the split's outputs */
} piece;

/* The axis of which the node takes adjacent positions, if it is a slice that does nothing else. */
static int narrowed_axis(const tw_node *node)
{
    if (node->op != &tw_op_slice || !tw_has_floats(node->outputs[0]))
        return NO_AXIS;
    const tw_box *box = node->attributes;
    tw_shape shape = node->inputs[0]->shape;
    int narrowed = NO_AXIS;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_whole = box->counts[axis] == shape.dims[axis];
        if (box->steps[axis] != 1 || (!is_whole && narrowed != NO_AXIS))
            return NO_AXIS;
        if (!is_whole)
            narrowed = axis;
    }
    return narrowed;
}

static int compare_starts(const void *a, const void *b)
{
    const piece *first = a, *second = b;
    return (first->start > second->start) - (first->start < second->start);
}

/* Lists the uses that narrow this axis, by their starts. Returns how many there are. */
static size_t find_pieces(const tw_use *use, int axis, piece *out_pieces)
{
    size_t count = 0;
    for (; use; use = use->next) {
        if (narrowed_axis(use->node) != axis)
            continue;
        const tw_box *box = use->node->attributes;
        out_pieces[count++] = (piece){.start = box->starts[axis],
                                      .end = box->starts[axis] + box->counts[axis],
                                      .value = use->node->outputs[0]};
    }
    qsort(out_pieces, count, sizeof *out_pieces, compare_starts);
    return count;
}

/* Gives a part to each piece and each gap. Returns the number of parts, or 0 if pieces overlap. */
static size_t assign_parts(piece *pieces, size_t count, int64_t length, int64_t *out_sizes)
{
    size_t part_count = 0;
    int64_t covered = 0;
    for (size_t i = 0; i < count; i++) {
        if (pieces[i].start < covered)
            return 0;
        if (pieces[i].start > covered)
            out_sizes[part_count++] = pieces[i].start - covered;
        pieces[i].part = part_count;
        out_sizes[part_count++] = pieces[i].end - pieces[i].start;
        covered = pieces[i].end;
    }
    if (covered < length)
        out_sizes[part_count++] = length - covered;
    return part_count;
}

/* The anchor is the first of the slices. */
void tw_match_slices(tw_matcher *matcher, const tw_node *anchor)
{
    int axis = narrowed_axis(anchor);
    if (axis == NO_AXIS)
        return;
    tw_value *x = anchor->inputs[0];
    if (!tw_is_first_visit(matcher, x))
        return;

    size_t most_pieces = tw_use_count(matcher, x);
    piece *pieces = tw_graph_allocate(x->graph, most_pieces, sizeof *pieces);
    int64_t *sizes = tw_graph_allocate(x->graph, 2 * most_pieces + 1, sizeof *sizes);
    tw_value **parts = tw_graph_allocate(x->graph, 2 * most_pieces + 1, sizeof(tw_value *));
    if (!pieces || !sizes || !parts)
        return;
    size_t count = find_pieces(tw_first_use(matcher, x), axis, pieces);
    size_t part_count = assign_parts(pieces, count, x->shape.dims[axis], sizes);
    if (count < 2 || part_count == 0)
        return;

    tw_split(x, axis, sizes, part_count, parts);
    for (size_t i = 0; i < count; i++)
        tw_replace(matcher, pieces[i].value, parts[pieces[i].part]);
}

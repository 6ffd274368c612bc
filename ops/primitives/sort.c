/* The positions that sort a tensor along an axis. */
#include <math.h>
#include <stdlib.h>

#include "ops/primitives/access.h"
#include "ops/rules.h"

static void infer_sort(tw_node *node)
{
    const tw_sort_attributes *attributes = node->attributes;
    if (tw_expect_signature(node, 1, sizeof *attributes) &&
        tw_expect_axis(node->inputs[0], attributes->axis))
        tw_node_add_output(node, TW_I64, node->inputs[0]->shape);
}

typedef struct sort_entry {
    uint64_t key;
    int64_t position;
} sort_entry;

/* An unsigned number that is ordered as the element is. */
static uint64_t ascending_key(tw_dtype dtype, tw_scalar element)
{
    const uint64_t sign_bit = UINT64_C(1) << 63;
    uint64_t bits = (uint64_t)element.integer;
    if (!tw_dtype_is_float(dtype))
        return tw_dtype_is_signed(dtype) ? bits ^ sign_bit : bits;
    if (isnan(element.real))
        return UINT64_MAX;
    /* -0 is not below 0, and so gets the same key. */
    return element.real < 0 ? ~bits : bits | sign_bit;
}

static int compare_entries(const void *first, const void *second)
{
    const sort_entry *a = first;
    const sort_entry *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void sort_line(tw_line x, tw_line order, bool descending, sort_entry *entries)
{
    for (int64_t position = 0; position < x.count; position++) {
        uint64_t key = ascending_key(x.dtype, tw_line_load(&x, position));
        entries[position] = (sort_entry){descending ? ~key : key, position};
    }
    qsort(entries, (size_t)x.count, sizeof *entries, compare_entries);
    for (int64_t place = 0; place < x.count; place++)
        tw_line_store(&order, place, (tw_scalar){.integer = entries[place].position});
}

static size_t sort_scratch_bytes(const tw_node_view *node)
{
    const tw_sort_attributes *attributes = node->attributes;
    return (size_t)node->inputs[0].dims[attributes->axis] * sizeof(sort_entry);
}

static void evaluate_sort(const tw_evaluation *evaluation)
{
    const tw_sort_attributes *attributes = evaluation->node->attributes;
    int axis = attributes->axis;
    tw_strided x = tw_evaluation_input(evaluation, 0);
    tw_strided order = tw_evaluation_output(evaluation, 0);
    for (tw_cursor at = tw_cursor_over_lines(x.layout, axis); at.valid; tw_cursor_next(&at))
        sort_line(tw_line_at(x, at.index, axis), tw_line_at(order, at.index, axis),
                  attributes->descending, evaluation->scratch);
}

const tw_op tw_op_sort = {
    .name = TW_OP_SORT,
    .level = TW_PRIMITIVE,
    .infer = infer_sort,
    .evaluate = evaluate_sort,
    .scratch_bytes = sort_scratch_bytes,
    .describe = tw_describe_sort,
};

tw_value *tw_sort_order(tw_value *x, int axis, bool descending)
{
    tw_sort_attributes attributes = {.axis = axis, .descending = descending};
    return tw_graph_apply_one(x->graph, &tw_op_sort, &x, 1, &attributes, sizeof attributes);
}

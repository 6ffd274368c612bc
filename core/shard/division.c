#include "core/shard/division.h"

#include "core/base/map.h"
#include "core/shard/moves.h"
#include "ops/collectives/collectives.h"
#include "ops/rules.h"

/* Of an attention. */
enum {
    HEAD_AXIS = 1,
    KEYS = 1,
    VALUES = 2,
};

/* ---- Finding the cuts ---- */

static int64_t size_of(const tw_node *node, size_t operand, int axis)
{
    return tw_operand_of(node, operand)->shape.dims[axis];
}

/* Keys whose groups would straddle ranks stay whole. */
static bool divide_dimension(const tw_node *node, size_t given, tw_cut cut, int32_t rank_count,
                             tw_cut *cuts)
{
    int dimension = tw_dimension_of(node, given, cut.axis);
    int64_t size = size_of(node, given, cut.axis);
    if (node->op == &tw_op_gather && dimension == TW_LOOKUP_DIMENSION &&
        !tw_cut_has_one_run_each(cut, size, rank_count))
        return false;

    for (size_t operand = 0; operand < tw_operand_count(node); operand++) {
        const tw_value *value = tw_operand_of(node, operand);
        for (int axis = 0; axis < value->shape.rank; axis++)
            if (tw_dimension_of(node, operand, axis) == dimension)
                cuts[operand] =
                    tw_cut_rescale(tw_cut_on_axis(cut, axis), size, value->shape.dims[axis]);
        bool is_partial = operand >= node->input_count && !tw_is_cut(cuts[operand]);
        if (is_partial && !tw_collectives_can_sum(value->dtype))
            return false;
    }
    return true;
}

/* The operand that a split, a concatenation or a slice relates to parts of itself. */
static size_t joined_operand(const tw_node *node)
{
    return node->op == &tw_op_concat ? node->input_count : 0;
}

static bool divide_parts(const tw_node *node, tw_cut cut, int32_t rank_count, tw_cut *cuts)
{
    const tw_box *box = node->op == &tw_op_slice ? node->attributes : NULL;
    if (box && box->steps[cut.axis] != 1)
        return false;
    int64_t start = box ? box->starts[cut.axis] : 0;
    for (size_t operand = 0; operand < tw_operand_count(node); operand++) {
        if (operand == joined_operand(node))
            continue;
        tw_run part = {start, size_of(node, operand, cut.axis)};
        cuts[operand] = tw_cut_part(node->graph, cut, part);
        if (!tw_cut_serves_all(cuts[operand], rank_count))
            return false;
        start += part.count;
    }
    return true;
}

static bool has_rule(const tw_node *node, size_t operand, int axis)
{
    const tw_op *op = node->op;
    if (op == &tw_op_reshape || tw_dimension_of(node, operand, axis) != TW_NO_DIMENSION)
        return true;
    bool has_parts = op == &tw_op_split || op == &tw_op_concat || op == &tw_op_slice;
    return has_parts && operand == joined_operand(node);
}

static bool fill_cuts(const tw_node *node, size_t operand, int32_t rank_count, tw_cut *cuts)
{
    tw_cut cut = cuts[operand];
    if (node->op == &tw_op_reshape) {
        size_t other = 1 - operand;
        cuts[other] = tw_cut_reshape(cut, tw_operand_of(node, operand)->shape,
                                     tw_operand_of(node, other)->shape);
        return tw_is_cut(cuts[other]);
    }
    if (tw_dimension_of(node, operand, cut.axis) != TW_NO_DIMENSION)
        return divide_dimension(node, operand, cut, rank_count, cuts);
    return divide_parts(node, cut, rank_count, cuts);
}

const tw_cut *tw_divide_node(const tw_node *node, size_t operand, tw_cut cut, int32_t rank_count)
{
    if (!tw_cut_serves_all(cut, rank_count) || !has_rule(node, operand, cut.axis))
        return NULL;
    tw_cut *cuts = tw_graph_allocate(node->graph, tw_operand_count(node), sizeof *cuts);
    if (!cuts)
        return NULL;
    cuts[operand] = cut;
    return fill_cuts(node, operand, rank_count, cuts) ? cuts : NULL;
}

const tw_cut *tw_divide_by_parts(const tw_node *node, const tw_cut *part_cuts, int32_t rank_count)
{
    bool is_split = node->op == &tw_op_split;
    if ((!is_split && node->op != &tw_op_concat) || !tw_is_cut(part_cuts[0]))
        return NULL;
    int axis = part_cuts[0].axis;
    if (tw_dimension_of(node, 0, axis) != TW_NO_DIMENSION)
        return NULL;
    tw_cut joined = tw_cut_join(node->graph, axis, is_split ? node->outputs : node->inputs,
                                part_cuts, tw_operand_count(node) - 1);
    return tw_divide_node(node, joined_operand(node), joined, rank_count);
}

/* ---- Building a rank's part ---- */

typedef struct part {
    const tw_node *node;
    const tw_cut *cuts;
    int32_t rank;
    tw_value **inputs, **outputs;
} part;

static tw_shape output_shape(const part *self, size_t output)
{
    const tw_node *node = self->node;
    return tw_cut_local_shape(self->cuts[node->input_count + output], node->outputs[output]->shape,
                              self->rank);
}

static void apply(const part *self, const void *attributes)
{
    const tw_node *node = self->node;
    tw_value *const *outputs = tw_graph_apply(node->graph, node->op, self->inputs,
                                              node->input_count, attributes, node->attributes_size);
    for (size_t i = 0; outputs && i < node->output_count; i++)
        self->outputs[i] = outputs[i];
}

static tw_box local_box(const part *self)
{
    tw_box box = *(const tw_box *)self->node->attributes;
    tw_cut cut = self->cuts[0];
    int axis = cut.axis;
    int64_t end = tw_cut_held_before(cut, self->rank, box.starts[axis] + box.counts[axis]);
    box.starts[axis] = tw_cut_held_before(cut, self->rank, box.starts[axis]);
    box.counts[axis] = end - box.starts[axis];
    return box;
}

static void split_parts(const part *self)
{
    const tw_node *node = self->node;
    int axis = self->cuts[0].axis;
    int64_t *sizes = tw_graph_allocate(node->graph, node->output_count, sizeof *sizes);
    if (!sizes)
        return;
    for (size_t i = 0; i < node->output_count; i++)
        sizes[i] = output_shape(self, i).dims[axis];
    tw_split(self->inputs[0], axis, sizes, node->output_count, self->outputs);
}

/* The indices stay a broadcast, by which kernels know that whole rows are looked up. */
static void look_up_own_rows(const part *self)
{
    tw_value *indices = self->inputs[1];
    tw_value *distinct = tw_unbroadcast(indices);
    int64_t first = tw_cut_next_run(self->cuts[0], self->rank, 0).start;
    tw_value *local = tw_subtract(distinct, tw_integer(indices->graph, TW_I64, first));
    self->inputs[1] = tw_broadcast(local, indices->shape);
    apply(self, self->node->attributes);
}

/* Masks are indexed by local element, so the ranks' would be equal on one stream. */
static tw_dropout_attributes own_dropout(const part *self, tw_dropout_attributes dropout)
{
    if (dropout.ratio > 0)
        dropout.stream = tw_hash_combine(dropout.stream, (uint64_t)self->rank);
    return dropout;
}

/* Gives each of this rank's heads its own copy of the group that it reads. */
static tw_value *repeat_for_own_heads(const part *self, tw_value *groups)
{
    const int64_t *dims = groups->shape.dims;
    int64_t heads = size_of(self->node, 0, HEAD_AXIS);
    tw_shape repeats = TW_SHAPE(dims[0], dims[1], heads / dims[1], dims[2], dims[3]);
    tw_value *repeated = tw_broadcast(tw_unsqueeze(groups, HEAD_AXIS + 1), repeats);
    return tw_take_own_part(tw_reshape(repeated, tw_shape_resize(groups->shape, HEAD_AXIS, heads)),
                            self->cuts[0], self->rank);
}

static void attend(const part *self)
{
    bool has_whole_groups =
        !tw_is_cut(self->cuts[KEYS]) && size_of(self->node, KEYS, HEAD_AXIS) > 1;
    if (has_whole_groups) {
        self->inputs[KEYS] = repeat_for_own_heads(self, self->inputs[KEYS]);
        self->inputs[VALUES] = repeat_for_own_heads(self, self->inputs[VALUES]);
    }
    tw_attention_attributes attributes = *(const tw_attention_attributes *)self->node->attributes;
    attributes.dropout = own_dropout(self, attributes.dropout);
    apply(self, &attributes);
}

void tw_build_divided(const tw_node *node, const tw_cut *division, int32_t rank, tw_value **inputs,
                      tw_value **out_outputs)
{
    const part self = {node, division, rank, inputs, out_outputs};
    const tw_op *op = node->op;
    tw_cut first = division[0];
    bool cuts_parts = tw_is_cut(first) && tw_dimension_of(node, 0, first.axis) == TW_NO_DIMENSION;

    if (op == &tw_op_reshape) {
        out_outputs[0] = tw_reshape(inputs[0], output_shape(&self, 0));
    } else if (op == &tw_op_broadcast) {
        out_outputs[0] = tw_broadcast(inputs[0], output_shape(&self, 0));
    } else if (op == &tw_op_slice || op == &tw_op_insert) {
        tw_box box = local_box(&self);
        out_outputs[0] =
            op == &tw_op_slice ? tw_slice(inputs[0], &box) : tw_insert(inputs[0], inputs[1], &box);
    } else if (op == &tw_op_split && cuts_parts) {
        split_parts(&self);
    } else if (op == &tw_op_concat && cuts_parts) {
        out_outputs[0] = tw_concat(inputs, node->input_count, first.axis);
    } else if (op == &tw_op_gather && !tw_is_cut(division[1])) {
        look_up_own_rows(&self);
    } else if (op == &tw_op_dropout) {
        const tw_dropout_attributes *shared = node->attributes;
        tw_dropout_attributes own = own_dropout(&self, *shared);
        apply(&self, &own);
    } else if (op == &tw_op_attention) {
        attend(&self);
    } else {
        apply(&self, node->attributes);
    }
}

/* Einsum, as matrix products of two factors at a time. */
#include "ops/onnx/einsum_equation.h"
#include "ops/onnx/registry.h"

/* Choosing the order takes a time that is cubic in their number. */
#define MOST_FACTORS 64

/* Bit i stands for label i. */
typedef uint64_t label_set;
_Static_assert(TW_EINSUM_LABEL_COUNT <= 64, "a label_set has a bit for each label");

/* A tensor whose axes have different labels, none of size 1. */
typedef struct factor {
    tw_value *value;
    tw_einsum_term term;
} factor;

/* The factors that remain to be multiplied. */
typedef struct product {
    tw_lowering *lowering;
    const tw_einsum_equation *equation;
    factor *factors;
    size_t count;
} product;

/* ---- Labels ---- */

static label_set label_bit(int label)
{
    return (label_set)1 << label;
}

static label_set labels_of(const tw_einsum_term *term)
{
    label_set labels = 0;
    for (int axis = 0; axis < term->rank; axis++)
        labels |= label_bit(term->labels[axis]);
    return labels;
}

/* Appends those of source's labels that are chosen, in their order. */
static void append_labels(tw_einsum_term *term, const tw_einsum_term *source, label_set chosen)
{
    for (int axis = 0; axis < source->rank; axis++)
        if (chosen & label_bit(source->labels[axis]))
            term->labels[term->rank++] = source->labels[axis];
}

/* The first axis that has the label, which the term holds. */
static int axis_of(const tw_einsum_term *term, int label)
{
    int axis = 0;
    while (term->labels[axis] != label)
        axis++;
    return axis;
}

static tw_shape shape_of(const tw_einsum_equation *equation, const tw_einsum_term *term)
{
    tw_shape shape = {.rank = term->rank};
    for (int axis = 0; axis < term->rank; axis++)
        shape.dims[axis] = equation->sizes[term->labels[axis]];
    return shape;
}

/* ---- One factor ---- */

/* Forgets axes that have size 1. */
static factor without_axes(factor x, tw_axes axes)
{
    factor smaller = {.value = tw_drop_axes(x.value, axes)};
    for (int axis = 0; axis < x.term.rank; axis++)
        if (!(axes & tw_axis(axis)))
            smaller.term.labels[smaller.term.rank++] = x.term.labels[axis];
    return smaller;
}

/* Leaves the diagonal in the first of two axes, and a size of 1 in the second, which is later. */
static tw_value *take_diagonal(tw_value *x, int first, int second)
{
    tw_value *adjacent = tw_move_axis(x, second, first + 1);
    if (tw_graph_failed(x->graph))
        return adjacent;
    int64_t size = x->shape.dims[first];
    tw_shape merged = adjacent->shape;
    merged.dims[first] = size * size;
    merged.dims[first + 1] = 1;

    tw_box diagonal = tw_box_whole(merged);
    diagonal.counts[first] = size;
    diagonal.steps[first] = size + 1;
    return tw_move_axis(tw_slice(tw_reshape(adjacent, merged), &diagonal), first + 1, second);
}

/* Dropping the axes of size 1 is all that broadcasting them takes. */
static factor make_factor(tw_value *input, const tw_einsum_term *term)
{
    factor x = {input, *term};
    tw_axes dropped = 0;
    for (int axis = 0; axis < term->rank; axis++) {
        int first = axis_of(term, term->labels[axis]);
        if (first != axis)
            x.value = take_diagonal(x.value, first, axis);
        if (first != axis || input->shape.dims[axis] == 1)
            dropped |= tw_axis(axis);
    }
    return without_axes(x, dropped);
}

static factor sum_all_but(factor x, label_set kept)
{
    tw_axes axes = 0;
    for (int axis = 0; axis < x.term.rank; axis++)
        if (!(kept & label_bit(x.term.labels[axis])))
            axes |= tw_axis(axis);
    x.value = tw_sum(x.value, axes);
    return without_axes(x, axes);
}

/* Transposes a factor to the order of a term that has all of its labels, and perhaps others. */
static tw_value *arrange(const factor *x, const tw_einsum_term *order)
{
    tw_einsum_term own = {0};
    append_labels(&own, order, labels_of(&x->term));
    int permutation[TW_MAX_RANK] = {0};
    for (int axis = 0; axis < own.rank; axis++)
        permutation[axis] = axis_of(&x->term, own.labels[axis]);
    return tw_transpose(x->value, permutation);
}

/* ---- Two factors ---- */

/* Views a factor as a stack of matrices, given the labels that go to each part. The stack's axes
 * stay apart while there is room, since merging them may cost a copy. */
static tw_value *as_matrices(const factor *x, const tw_einsum_term *stack,
                             const tw_einsum_term *rows, const tw_einsum_term *columns)
{
    tw_einsum_term order = *stack;
    append_labels(&order, rows, labels_of(rows));
    append_labels(&order, columns, labels_of(columns));
    tw_value *arranged = arrange(x, &order);
    if (tw_graph_failed(arranged->graph))
        return arranged;

    tw_shape apart = arranged->shape;
    tw_shape shape = apart;
    shape.rank = stack->rank;
    if (stack->rank + 2 > TW_MAX_RANK)
        shape = TW_SHAPE(tw_shape_count_between(apart, 0, stack->rank));
    int first_column = stack->rank + rows->rank;
    shape.dims[shape.rank++] = tw_shape_count_between(apart, stack->rank, first_column);
    shape.dims[shape.rank++] = tw_shape_count_between(apart, first_column, apart.rank);
    return tw_reshape(arranged, shape);
}

/* Sums over the labels that are not kept, which both factors have. */
static factor contract(const product *all, const factor *a, const factor *b, label_set kept)
{
    label_set shared = labels_of(&a->term) & labels_of(&b->term);
    tw_einsum_term stack = {0}, rows = {0}, inner = {0}, columns = {0};
    append_labels(&stack, &a->term, shared & kept);
    append_labels(&rows, &a->term, ~shared);
    append_labels(&inner, &a->term, shared & ~kept);
    append_labels(&columns, &b->term, ~shared);
    int rank = stack.rank + rows.rank + columns.rank;
    if (!tw_lowering_allow_rank(all->lowering, (size_t)rank))
        return *a;

    tw_value *left = as_matrices(a, &stack, &rows, &inner);
    tw_value *right = as_matrices(b, &stack, &inner, &columns);
    /* With nothing to sum, these are columns and rows, and an elementwise product can be fused. */
    tw_value *matrices = inner.rank == 0 ? tw_multiply(left, right) : tw_matmul(left, right);

    factor result = {.term = stack};
    append_labels(&result.term, &rows, kept);
    append_labels(&result.term, &columns, kept);
    result.value = tw_reshape(matrices, shape_of(all->equation, &result.term));
    return result;
}

/* ---- All factors ---- */

/* The labels that occur at least twice, and at least three times, in the factors and the output. */
typedef struct repeats {
    label_set twice, thrice;
} repeats;

static repeats find_repeats(const product *all)
{
    label_set once = labels_of(&all->equation->output);
    repeats found = {0};
    for (size_t i = 0; i < all->count; i++) {
        label_set labels = labels_of(&all->factors[i].term);
        found.thrice |= found.twice & labels;
        found.twice |= once & labels;
        once |= labels;
    }
    return found;
}

static double element_count(const product *all, label_set labels)
{
    double count = 1;
    for (; labels; labels &= labels - 1)
        count *= (double)all->equation->sizes[__builtin_ctzll(labels)];
    return count;
}

typedef struct pairing {
    size_t first, second; /* in this order */
    label_set kept;
    double growth; /* the result's elements, less the two factors' */
} pairing;

static pairing pair_up(const product *all, repeats repeated, size_t first, size_t second)
{
    label_set a = labels_of(&all->factors[first].term);
    label_set b = labels_of(&all->factors[second].term);
    label_set kept = ((a ^ b) & repeated.twice) | (a & b & repeated.thrice);
    double growth = element_count(all, kept) - element_count(all, a) - element_count(all, b);
    return (pairing){first, second, kept, growth};
}

/* Greedy, since the written order may make a product far larger than any input or the output. */
static void contract_best_pair(product *all)
{
    repeats repeated = find_repeats(all);
    pairing best = pair_up(all, repeated, 0, 1);
    for (size_t second = 2; second < all->count; second++)
        for (size_t first = 0; first < second; first++) {
            pairing candidate = pair_up(all, repeated, first, second);
            if (candidate.growth < best.growth)
                best = candidate;
        }
    factor *factors = all->factors;
    factors[best.first] = contract(all, &factors[best.first], &factors[best.second], best.kept);
    factors[best.second] = factors[--all->count];
}

static void check_types(tw_lowering *lowering)
{
    tw_dtype expected = lowering->inputs[0]->dtype;
    for (size_t i = 1; i < lowering->input_count; i++) {
        tw_dtype found = tw_lowering_input(lowering, i)->dtype;
        if (found != expected)
            tw_lowering_fail(lowering, "input '%s' has type %s; expected %s, like the first",
                             lowering->node->input[i], tw_dtype_name(found),
                             tw_dtype_name(expected));
    }
}

static tw_value *lower_einsum(tw_lowering *lowering)
{
    check_types(lowering);
    size_t count = lowering->input_count;
    factor *factors = tw_graph_allocate(lowering->graph, count, sizeof *factors);
    tw_einsum_equation equation;
    if (!tw_einsum_read_equation(lowering, &equation))
        return NULL;

    product all = {lowering, &equation, factors, count};
    for (size_t i = 0; i < count; i++)
        factors[i] = make_factor(lowering->inputs[i], &equation.inputs[i]);
    label_set needed_elsewhere = find_repeats(&all).twice;
    for (size_t i = 0; i < count; i++)
        factors[i] = sum_all_but(factors[i], needed_elsewhere);
    while (all.count > 1 && !tw_lowering_failed(lowering))
        contract_best_pair(&all);
    if (tw_lowering_failed(lowering))
        return NULL;
    return tw_reshape(arrange(&factors[0], &equation.output),
                      shape_of(&equation, &equation.output));
}

static tw_status check_factor_count(const Onnx__NodeProto *node)
{
    if (node->n_input <= MOST_FACTORS)
        return NULL;
    return tw_fail(TW_UNSUPPORTED, "it has %zu inputs, and the limit is %d; use several nodes",
                   node->n_input, MOST_FACTORS);
}

const tw_onnx_op tw_onnx_einsum_ops[] = {
    {"Einsum", 12, {1, TW_VARIADIC}, .lower = lower_einsum, .check = check_factor_count},
    {0},
};

/* Batched matrix products. */
#include <inttypes.h>

#include "ops/primitives/transpose.h"
#include "ops/rules.h"

/* ---- Shape rule ---- */

static bool expect_matrices(const tw_value *a, const tw_value *b)
{
    tw_shape_text left = tw_shape_format(a->shape);
    tw_shape_text right = tw_shape_format(b->shape);
    if (a->dtype != b->dtype || a->dtype == TW_BOOL)
        tw_graph_fail(a->graph, TW_INVALID_MODEL,
                      "cannot multiply matrices of %s and %s; expected one float or integer type",
                      tw_dtype_name(a->dtype), tw_dtype_name(b->dtype));
    else if (a->shape.rank < 2 || b->shape.rank < 2)
        tw_graph_fail(a->graph, TW_INVALID_MODEL,
                      "cannot multiply %s by %s; expected at least two axes in each", left.text,
                      right.text);
    else if (a->shape.dims[a->shape.rank - 1] != b->shape.dims[b->shape.rank - 2])
        tw_graph_fail(a->graph, TW_INVALID_MODEL,
                      "cannot multiply %s by %s: the inner sizes %" PRId64 " and %" PRId64
                      " differ",
                      left.text, right.text, a->shape.dims[a->shape.rank - 1],
                      b->shape.dims[b->shape.rank - 2]);
    return !tw_graph_failed(a->graph);
}

/* A stack of matrices is described by two shapes: its leading axes, and its last two. */
static tw_shape leading_axes(tw_shape shape)
{
    shape.rank -= 2;
    return shape;
}

static tw_shape stack_of(tw_shape leading, int64_t rows, int64_t columns)
{
    leading.dims[leading.rank++] = rows;
    leading.dims[leading.rank++] = columns;
    return leading;
}

static int64_t row_count(const tw_value *x)
{
    return x->shape.dims[x->shape.rank - 2];
}

static int64_t column_count(const tw_value *x)
{
    return x->shape.dims[x->shape.rank - 1];
}

static void infer_matmul(tw_node *node)
{
    if (!tw_expect_signature(node, 2, 0) || !expect_matrices(node->inputs[0], node->inputs[1]))
        return;
    const tw_value *a = node->inputs[0];
    const tw_value *b = node->inputs[1];
    tw_shape leading = leading_axes(a->shape);
    if (tw_expect_tensor(node, 1, "the right operand", a->dtype,
                         stack_of(leading, row_count(b), column_count(b))))
        tw_node_add_output(node, a->dtype, stack_of(leading, row_count(a), column_count(b)));
}

static tw_value *apply_matmul(tw_value *a, tw_value *b)
{
    tw_value *inputs[] = {a, b};
    return tw_graph_apply_one(a->graph, &tw_op_matmul, inputs, TW_COUNT_OF(inputs), NULL, 0);
}

/* ---- Gradient ---- */

static tw_value *transposed(tw_value *x)
{
    return tw_swap_axes(x, x->shape.rank - 2, x->shape.rank - 1);
}

bool tw_is_column_major(const tw_value *x)
{
    const tw_node *transpose = tw_producer_if(x, &tw_op_transpose);
    if (!transpose)
        return false;
    const tw_transpose_attributes *attributes = transpose->attributes;
    return attributes->permutation[x->shape.rank - 2] == x->shape.rank - 1;
}

/* left times right, laid out like operand. The gradient of a weight that is used transposed then
 * comes out in the weight's own order, and the optimizer needs no copy of it. */
static tw_value *product_like(const tw_value *operand, tw_value *left, tw_value *right)
{
    if (tw_is_column_major(operand))
        return transposed(apply_matmul(transposed(right), transposed(left)));
    return apply_matmul(left, right);
}

static void matmul_gradient(const tw_backward *backward)
{
    tw_value *a = backward->node->inputs[0];
    tw_value *b = backward->node->inputs[1];
    tw_value *dy = backward->output_gradients[0];
    if (backward->wanted[0])
        backward->input_gradients[0] = product_like(a, dy, transposed(b));
    if (backward->wanted[1])
        backward->input_gradients[1] = product_like(b, transposed(a), dy);
}

/* ---- Evaluator ---- */

/* How many columns of b are unpacked into scratch at a time. */
#define PANEL_WIDTH 128

/* One matrix of a stack, or some adjacent columns of one. */
typedef struct matrix {
    tw_dtype dtype;
    void *data;
    int64_t offset;
    int64_t rows, row_stride;
    int64_t columns, column_stride;
} matrix;

/* index is 0 along the last two axes. */
static matrix matrix_at(tw_strided stack, const int64_t *index)
{
    const tw_layout *layout = stack.layout;
    return (matrix){
        .dtype = layout->dtype,
        .data = stack.data,
        .offset = tw_layout_offset(layout, index),
        .rows = layout->dims[layout->rank - 2],
        .row_stride = layout->strides[layout->rank - 2],
        .columns = layout->dims[layout->rank - 1],
        .column_stride = layout->strides[layout->rank - 1],
    };
}

static int64_t panel_width(int64_t remaining_columns)
{
    return remaining_columns < PANEL_WIDTH ? remaining_columns : PANEL_WIDTH;
}

static matrix panel_at(matrix whole, int64_t first_column)
{
    whole.offset += first_column * whole.column_stride;
    whole.columns = panel_width(whole.columns - first_column);
    return whole;
}

static int64_t offset_of(const matrix *x, int64_t row, int64_t column)
{
    return x->offset + row * x->row_stride + column * x->column_stride;
}

static void add_multiple(tw_dtype dtype, tw_scalar *restrict sums, tw_scalar factor,
                         const tw_scalar *restrict terms, int64_t count)
{
    if (tw_dtype_is_float(dtype)) {
        for (int64_t i = 0; i < count; i++)
            sums[i].real += factor.real * terms[i].real;
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        uint64_t product = (uint64_t)factor.integer * (uint64_t)terms[i].integer;
        sums[i].integer = (int64_t)((uint64_t)sums[i].integer + product);
    }
}

static void multiply_panel(matrix a, matrix b, matrix c, tw_scalar *unpacked)
{
    for (int64_t row = 0; row < b.rows; row++)
        for (int64_t column = 0; column < b.columns; column++)
            unpacked[row * b.columns + column] =
                tw_scalar_load(b.dtype, b.data, offset_of(&b, row, column));

    for (int64_t row = 0; row < a.rows; row++) {
        tw_scalar sums[PANEL_WIDTH] = {0};
        for (int64_t inner = 0; inner < a.columns; inner++) {
            tw_scalar factor = tw_scalar_load(a.dtype, a.data, offset_of(&a, row, inner));
            add_multiple(a.dtype, sums, factor, &unpacked[inner * b.columns], b.columns);
        }
        for (int64_t column = 0; column < b.columns; column++)
            tw_scalar_store(c.dtype, c.data, offset_of(&c, row, column), sums[column]);
    }
}

static size_t matmul_scratch_bytes(const tw_node_view *node)
{
    const tw_layout *b = &node->inputs[1];
    return (size_t)(b->dims[b->rank - 2] * panel_width(b->dims[b->rank - 1])) * sizeof(tw_scalar);
}

static double matmul_operations(const tw_node_view *node)
{
    const tw_layout *a = &node->inputs[0];
    return (double)tw_layout_count(&node->outputs[0]) * (double)a->dims[a->rank - 1];
}

static void evaluate_matmul(const tw_evaluation *evaluation)
{
    tw_strided output = tw_evaluation_output(evaluation, 0);
    if (tw_layout_count(output.layout) == 0)
        return;
    tw_shape corners = stack_of(leading_axes(tw_layout_shape(output.layout)), 1, 1);
    for (tw_cursor at = tw_cursor_start(corners); at.valid; tw_cursor_next(&at)) {
        matrix a = matrix_at(tw_evaluation_input(evaluation, 0), at.index);
        matrix b = matrix_at(tw_evaluation_input(evaluation, 1), at.index);
        matrix c = matrix_at(output, at.index);
        for (int64_t column = 0; column < c.columns; column += PANEL_WIDTH)
            multiply_panel(a, panel_at(b, column), panel_at(c, column), evaluation->scratch);
    }
}

/* It gains nothing from a low type, and is how models turn positions into rotary angles. */
static bool is_outer_product(const tw_node *node)
{
    tw_shape shape = node->inputs[0]->shape;
    return shape.dims[shape.rank - 1] == 1;
}

const tw_op tw_op_matmul = {
    .name = TW_OP_MATMUL,
    .level = TW_PRIMITIVE,
    .infer = infer_matmul,
    .gradient = matmul_gradient,
    .evaluate = evaluate_matmul,
    .scratch_bytes = matmul_scratch_bytes,
    .inner_operations = matmul_operations,
    .precision = {.use = TW_USES_LOW_TYPE, .needs_f32 = is_outer_product},
};

/* ---- Builder ---- */

static tw_value *as_one_matrix(tw_value *x)
{
    int64_t rows = tw_shape_count_between(x->shape, 0, x->shape.rank - 1);
    return tw_reshape(x, TW_SHAPE(rows, column_count(x)));
}

static tw_value *as_stack(tw_value *x, tw_shape leading)
{
    return tw_broadcast(x, stack_of(leading, row_count(x), column_count(x)));
}

tw_value *tw_matmul(tw_value *a, tw_value *b)
{
    if (!expect_matrices(a, b))
        return tw_placeholder(a->graph);
    tw_shape leading;
    if (!tw_shape_broadcast(leading_axes(a->shape), leading_axes(b->shape), &leading))
        return tw_graph_fail(a->graph, TW_INVALID_MODEL,
                             "cannot multiply %s by %s: the leading axes do not broadcast",
                             tw_shape_format(a->shape).text, tw_shape_format(b->shape).text);
    if (tw_shape_count(leading_axes(b->shape)) != 1)
        return apply_matmul(as_stack(a, leading), as_stack(b, leading));

    /* All of a's rows meet the same matrix, whose gradient is then one product and needs no sum. */
    tw_value *product = apply_matmul(as_one_matrix(a), as_one_matrix(b));
    return tw_reshape(product, stack_of(leading, row_count(a), column_count(b)));
}

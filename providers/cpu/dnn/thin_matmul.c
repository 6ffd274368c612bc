/* f32 matmuls with one short side, such as a small batch's. A library would spend as long packing
 * the operands as multiplying them, so these are read where they lie. */
#include <stdlib.h>

#include "dnn/problem.h"
#include "dnn/strides.h"
#include "kernels.h"
#include "products/products.h"

enum {
    LONGEST_SHORT_SIDE = 32,
    /* Larger matrices leave the cache, and then packing pays. */
    MOST_ELEMENTS = 1 << 20,
    /* With less, it is quicker to transpose a column-major w than to take dot products. */
    LEAST_DOT_DEPTH = 128,
    /* The part of w that all rows of x meet before the next part is read. */
    BLOCK_ELEMENTS = 16384,
    /* Multiply-adds in one unit of tw_cpu_work_plan. */
    PRODUCTS_PER_COST = 4,
};

/* A task is a band of rows or, where rows are few, of columns. Either way a layer's weights go to
 * the same threads in its forward product and in its update, and stay in their caches. */
typedef struct thin_plan {
    const tw_problem *problem;
    void (*multiply)(const tw_cpu_product *product);
    tw_cpu_product whole; /* without addresses */
    int64_t b_column_stride;
    int64_t block_width;
    bool divides_rows;
    int64_t band_size;
    tw_cpu_work work;
} thin_plan;

bool tw_matmul_is_thin(const tw_problem *problem)
{
    const tw_layout *x = &problem->operands[problem->x], *y = &problem->operands[problem->y];
    if (x->dtype != TW_F32 || x->rank != 2)
        return false;
    for (int i = 0; i <= problem->output; i++)
        if (tw_cpu_count(&problem->operands[i]) > MOST_ELEMENTS)
            return false;
    return tw_cpu_min(tw_cpu_min(y->dims[0], y->dims[1]), x->dims[1]) <= LONGEST_SHORT_SIDE;
}

static bool has_contiguous_rows(const tw_layout *layout)
{
    return tw_matrix_of(layout).column_stride == 1;
}

static void arrange(tw_problem *problem)
{
    tw_layout *x = &problem->operands[problem->x], *w = &problem->operands[problem->w];
    bool suits_dots = has_contiguous_rows(x) && tw_matrix_of(x).columns >= LEAST_DOT_DEPTH;
    if (!has_contiguous_rows(w) && !suits_dots)
        *w = tw_as_dense(w);
    problem->accumulates =
        problem->addend >= 0 && !has_contiguous_rows(&problem->operands[problem->addend]);
}

static void divide(thin_plan *plan)
{
    const tw_cpu_product *whole = &plan->whole;
    int64_t blocks = BLOCK_ELEMENTS / (whole->depth * TW_CPU_PRODUCT_COLUMNS);
    plan->block_width = tw_cpu_max(blocks, 1) * TW_CPU_PRODUCT_COLUMNS;
    plan->band_size = TW_CPU_PRODUCT_ROWS;
    plan->divides_rows = whole->rows > LONGEST_SHORT_SIDE || whole->rows >= whole->columns;
    if (plan->b_column_stride != 1)
        plan->block_width = whole->columns;
    else if (!plan->divides_rows)
        plan->band_size = TW_CPU_PRODUCT_COLUMNS;

    int64_t divided = plan->divides_rows ? whole->rows : whole->columns;
    int64_t band_elements = plan->band_size * (plan->divides_rows ? whole->columns : whole->rows);
    plan->work = tw_cpu_work_plan(plan->problem->threads, tw_cpu_pieces(divided, plan->band_size),
                                  band_elements * (1 + whole->depth / PRODUCTS_PER_COST));
}

static tw_code prepare(const tw_device *device, const tw_problem *problem, void **out_state,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    if (!tw_matmul_is_thin(problem))
        return TW_UNSUPPORTED;
    thin_plan *plan = malloc(sizeof *plan);
    if (!plan)
        return tw_cpu_out_of_memory(out_error);

    tw_matrix x = tw_matrix_of(&problem->operands[problem->x]);
    tw_matrix w = tw_matrix_of(&problem->operands[problem->w]);
    const tw_cpu_products *products = tw_cpu_products_of(device);
    bool takes_dots = w.column_stride != 1;
    *plan = (thin_plan){
        .problem = problem,
        .multiply = takes_dots ? products->multiply_transposed : products->multiply,
        .whole = {.rows = x.rows,
                  .columns = w.columns,
                  .depth = x.columns,
                  .a_row_stride = x.row_stride,
                  .a_depth_stride = x.column_stride,
                  .b_stride = takes_dots ? w.column_stride : w.row_stride,
                  .c_stride = tw_matrix_of(&problem->operands[problem->y]).row_stride,
                  .rectifies = problem->rectifies},
        .b_column_stride = w.column_stride,
    };
    if (problem->addend >= 0)
        plan->whole.addend_stride =
            tw_matrix_of(&problem->operands[tw_problem_summand(problem)]).row_stride;
    divide(plan);
    *out_state = plan;
    *out_scratch_bytes = 0;
    return TW_OK;
}

static void multiply_block(const tw_cpu_share *share, tw_cpu_range rows, tw_cpu_range columns)
{
    const thin_plan *plan = share->plan;
    const tw_problem *problem = plan->problem;
    void *const *operands = share->operands;
    tw_cpu_product block = plan->whole;
    block.rows = rows.end - rows.begin;
    block.columns = columns.end - columns.begin;
    block.a = (const float *)operands[problem->x] + rows.begin * block.a_row_stride;
    block.b = (const float *)operands[problem->w] + columns.begin * plan->b_column_stride;
    block.c = (float *)operands[problem->y] + rows.begin * block.c_stride + columns.begin;
    if (problem->addend >= 0)
        block.addend = (const float *)operands[tw_problem_summand(problem)] +
                       rows.begin * block.addend_stride + columns.begin;
    plan->multiply(&block);
}

static void multiply_bands(const tw_cpu_share *share)
{
    const thin_plan *plan = share->plan;
    tw_cpu_range rows = {0, plan->whole.rows}, columns = {0, plan->whole.columns};
    tw_cpu_range *divided = plan->divides_rows ? &rows : &columns;
    *divided = tw_cpu_share_range(share, plan->band_size, divided->end);
    for (int64_t first = columns.begin; first < columns.end; first += plan->block_width)
        multiply_block(share, rows,
                       (tw_cpu_range){first, tw_cpu_min(first + plan->block_width, columns.end)});
}

static tw_code run(const tw_problem *problem, void *state, void *const *operands, void *scratch,
                   tw_message *out_error)
{
    (void)problem, (void)out_error;
    const thin_plan *plan = state;
    tw_cpu_work_run(plan->work, multiply_bands, plan, operands, scratch);
    return TW_OK;
}

const tw_method tw_thin_matmul = {
    .arrange = arrange,
    .prepare = prepare,
    .run = run,
    .release = free,
};

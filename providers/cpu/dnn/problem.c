#include "dnn/problem.h"

#include <omp.h>
#include <string.h>

#include "dnn/strides.h"
#include "parallel.h"

/* Work is counted in multiply-adds of a vectorised loop, and touching an element is worth several.
 * Below the threshold one core is done in about 10 microseconds, and waking others costs more than
 * it saves. */
#define ELEMENT_WORK 8.0
#define THREADED_WORK 500e3

static const struct {
    const char *name;
    int x, w, y;
} roles[] = {
    [TW_DNN_MATMUL] = {TW_OP_MATMUL, .x = 0, .w = 1, .y = 2},
    [TW_DNN_CONV] = {TW_OP_CONV, .x = 0, .w = 1, .y = 2},
    [TW_DNN_CONV_INPUT_GRADIENT] = {TW_OP_CONV_INPUT_GRADIENT, .y = 0, .w = 1, .x = 2},
    [TW_DNN_CONV_WEIGHT_GRADIENT] = {TW_OP_CONV_WEIGHT_GRADIENT, .x = 0, .y = 1, .w = 2},
    [TW_DNN_POOL] = {TW_OP_POOL, .x = 0, .y = 1, .w = -1},
    [TW_DNN_MAX_POOL_GRADIENT] = {TW_OP_MAX_POOL_GRADIENT, .x = 0, .y = 1, .w = -1},
    [TW_DNN_MEAN_POOL_GRADIENT] = {TW_OP_MEAN_POOL_GRADIENT, .y = 0, .x = 1, .w = -1},
};

static void transpose(tw_layout *layout)
{
    int rows = layout->rank - 2, columns = layout->rank - 1;
    tw_layout original = *layout;
    layout->dims[rows] = original.dims[columns];
    layout->dims[columns] = original.dims[rows];
    layout->strides[rows] = original.strides[columns];
    layout->strides[columns] = original.strides[rows];
}

static void read_epilogue(tw_problem *problem, const tw_node_view *node)
{
    const tw_fused_matmul_attributes *attributes = node->attributes;
    problem->rectifies = attributes->activation == TW_ACTIVATION_RELU;
    if (problem->output > problem->y)
        problem->addend = problem->y++;
}

/* Each reader returns the work that one element of y takes. */

static double read_matmul(tw_problem *problem)
{
    if (tw_matrix_of(&problem->operands[problem->y]).column_stride != 1) {
        for (int i = 0; i <= problem->output; i++)
            transpose(&problem->operands[i]);
        problem->x = 1;
        problem->w = 0;
    }
    return (double)tw_matrix_of(&problem->operands[problem->x]).columns;
}

static double read_conv(tw_problem *problem, const tw_conv_attributes *attributes)
{
    problem->window = attributes->window;
    problem->groups = attributes->groups;
    return (double)tw_count_from(&problem->operands[problem->w], 1);
}

static double read_pool(tw_problem *problem, const tw_pool_attributes *attributes)
{
    problem->window = attributes->window;
    problem->pooling = attributes->pooling;
    double work = ELEMENT_WORK;
    for (int axis = 0; axis < problem->window.rank; axis++)
        work *= (double)problem->window.sizes[axis];
    return work;
}

static double read_op(tw_problem *problem, const void *attributes)
{
    if (problem->op == TW_DNN_MATMUL)
        return read_matmul(problem);
    return problem->w >= 0 ? read_conv(problem, attributes) : read_pool(problem, attributes);
}

/* oneDNN leaves work undone if OpenMP grants fewer threads than it planned for. */
static int available_threads(const tw_device *device)
{
    if (omp_in_parallel() || omp_get_max_active_levels() == 0)
        return 1;
    return (int)tw_cpu_min(device->threads, omp_get_thread_limit());
}

tw_problem tw_problem_of(const tw_device *device, const tw_node_view *node)
{
    bool is_fused = strcmp(node->op, TW_OP_FUSED_MATMUL) == 0;
    tw_dnn_op op = TW_DNN_MATMUL;
    while (!is_fused && op < TW_DNN_MEAN_POOL_GRADIENT && strcmp(roles[op].name, node->op) != 0)
        op++;
    tw_problem problem = {
        .op = op,
        .output = (int)node->input_count,
        .x = roles[op].x,
        .w = roles[op].w,
        .y = roles[op].y,
        .addend = -1,
    };
    if (is_fused)
        read_epilogue(&problem, node);
    memcpy(problem.operands, node->inputs, node->input_count * sizeof(tw_layout));
    problem.operands[problem.output] = node->outputs[0];

    double work = read_op(&problem, node->attributes);
    work *= (double)tw_cpu_count(&problem.operands[problem.y]);
    for (int i = 0; i <= problem.output; i++)
        work += ELEMENT_WORK * (double)tw_cpu_count(&problem.operands[i]);
    /* Never a number in between: GNU OpenMP ends the threads that a smaller team leaves out. */
    problem.threads = work < THREADED_WORK ? 1 : available_threads(device);
    return problem;
}

bool tw_problem_is_empty(const tw_problem *problem)
{
    for (int i = 0; i <= problem->output; i++)
        if (tw_cpu_count(&problem->operands[i]) == 0)
            return true;
    return false;
}

/* The entries that all of this folder's kernels share. A node goes to the first method that takes
 * it, with its operands widened or made dense in scratch where the method needs that. */
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "dnn/dnn.h"
#include "dnn/problem.h"
#include "dnn/stage.h"
#include "dnn/strides.h"
#include "kernels.h"
#include "scratch.h"

/* ---- Which nodes are taken. prepare copes with all, whatever oneDNN makes of them. ---- */

static bool supports_matmul_operand(const tw_layout *layout, tw_message *out_reason)
{
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->strides[axis] < 0)
            return tw_cpu_decline(out_reason, "an operand has a negative stride");
    return tw_matrix_is_plain(tw_matrix_of(layout)) ||
           tw_cpu_decline(out_reason, "a matrix is neither row-major nor column-major");
}

static bool supports(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    if (!tw_cpu_supports_any(device, node, out_reason))
        return false;
    tw_problem problem = tw_problem_of(device, node);
    if (problem.pooling != TW_POOL_MAX && problem.pooling != TW_POOL_MEAN)
        return tw_cpu_decline(out_reason, "pooling %lld is unknown", (long long)problem.pooling);

    for (int i = 0; i <= problem.output; i++) {
        const tw_layout *layout = &problem.operands[i];
        if (tw_cpu_count(layout) == 0 || i == problem.addend)
            continue;
        if (problem.op == TW_DNN_MATMUL ? !supports_matmul_operand(layout, out_reason)
                                        : !tw_window_operand_is_supported(layout, out_reason))
            return false;
    }
    return true;
}

/* oneDNN's own ReLU would turn a NaN into 0, and so hide it from the update's gate. */
static bool supports_fused(tw_device *device, const tw_node_view *node, tw_message *out_reason)
{
    const tw_fused_matmul_attributes *attributes = node->attributes;
    if ((unsigned)attributes->activation > TW_ACTIVATION_RELU)
        return tw_cpu_decline(out_reason, "activation %d is unknown", (int)attributes->activation);
    tw_problem problem = tw_problem_of(device, node);
    if (tw_problem_is_empty(&problem))
        return tw_cpu_decline(out_reason, "an operand is empty");
    if (problem.rectifies && !tw_matmul_is_thin(&problem))
        return tw_cpu_decline(out_reason, "only thin f32 products take an activation");
    if (problem.addend >= 0) {
        tw_matrix addend = tw_matrix_of(&problem.operands[problem.addend]);
        if (addend.row_stride < 0 || addend.column_stride < 0)
            return tw_cpu_decline(out_reason, "the addend has a negative stride");
    }
    return supports(device, node, out_reason);
}

/* ---- Choosing a method ---- */

typedef struct dnn_kernel {
    tw_problem problem; /* with the layouts that the method sees */
    const tw_method *method;
    void *state;
    tw_stage stages[TW_DNN_MAX_OPERANDS];
    tw_stage start;       /* from the addend to the output, if the method accumulates */
    size_t scratch_bytes; /* the method's part comes first */
} dnn_kernel;

static tw_code fill_with_zeros(const tw_problem *problem, void *state, void *const *operands,
                               void *scratch, tw_message *out_error)
{
    (void)state, (void)scratch, (void)out_error;
    const tw_layout *output = &problem->operands[problem->output];
    memset(operands[problem->output], 0, (size_t)tw_span(output) * tw_dtype_size(output->dtype));
    return TW_OK;
}

static const tw_method zeros = {.needs_dense = true, .takes_halves = true, .run = fill_with_zeros};

static void widen(tw_layout *layout)
{
    if (layout->dtype == TW_F16 || layout->dtype == TW_BF16) {
        *layout = tw_as_packed(layout);
        layout->dtype = TW_F32;
    }
}

static void arrange(const tw_method *method, bool widens, tw_problem *problem)
{
    for (int i = 0; i <= problem->output; i++) {
        if (method->needs_dense)
            problem->operands[i] = tw_as_dense(&problem->operands[i]);
        if (widens)
            widen(&problem->operands[i]);
    }
    if (method->arrange)
        method->arrange(problem);
    /* An addend in f32 is rounded once, with the product. */
    if (problem->accumulates && problem->operands[problem->addend].dtype == TW_F32)
        widen(&problem->operands[problem->output]);
}

static tw_code offer(const tw_device *device, const tw_method *method, const tw_problem *problem,
                     bool widens, dnn_kernel *kernel, tw_message *out_error)
{
    *kernel = (dnn_kernel){.problem = *problem, .method = method};
    arrange(method, widens, &kernel->problem);
    if (!method->prepare)
        return TW_OK;

    size_t bytes = 0;
    tw_code code = method->prepare(device, &kernel->problem, &kernel->state, &bytes, out_error);
    tw_scratch_reserve(&kernel->scratch_bytes, bytes);
    return code;
}

static tw_code try_method(const tw_device *device, const tw_method *method,
                          const tw_problem *problem, dnn_kernel *kernel, tw_message *out_error)
{
    tw_dtype dtype = tw_problem_dtype(problem);
    bool is_half = dtype == TW_F16 || dtype == TW_BF16;
    tw_code code = TW_UNSUPPORTED;
    if (!is_half || method->takes_halves)
        code = offer(device, method, problem, false, kernel, out_error);
    if (is_half && code == TW_UNSUPPORTED)
        code = offer(device, method, problem, true, kernel, out_error);
    return code;
}

static const tw_method *const matmul_methods[] = {
    &tw_thin_matmul,
#if TW_HAS_ONEDNN
    &tw_onednn_matmul,
#endif
    &tw_general_matmul,
    NULL,
};

static const tw_method *const *methods_for(const tw_problem *problem)
{
    if (problem->op == TW_DNN_MATMUL)
        return matmul_methods;
    return problem->w >= 0 ? tw_conv_methods : tw_pool_methods;
}

static tw_code find_method(const tw_device *device, const tw_problem *problem, dnn_kernel *kernel,
                           tw_message *out_error)
{
    if (tw_problem_is_empty(problem))
        return try_method(device, &zeros, problem, kernel, out_error);
    tw_code code = TW_UNSUPPORTED;
    for (const tw_method *const *next = methods_for(problem); *next && code == TW_UNSUPPORTED;
         next++)
        code = try_method(device, *next, problem, kernel, out_error);
    return code;
}

/* ---- The entries ---- */

/* The libraries read their thread count from the calling thread's OpenMP settings, which belong to
 * the host application. oneDNN also counts on getting all the threads that it asks for. */
typedef struct openmp_settings {
    int threads;
    int dynamic;
} openmp_settings;

/* Returns the settings that were in force. */
static openmp_settings exchange_settings(openmp_settings settings)
{
    openmp_settings previous = {omp_get_max_threads(), omp_get_dynamic()};
    omp_set_num_threads(settings.threads);
    omp_set_dynamic(settings.dynamic);
    return previous;
}

static void release(tw_kernel *handle)
{
    dnn_kernel *kernel = (dnn_kernel *)handle;
    if (kernel->state)
        kernel->method->release(kernel->state);
    free(kernel);
}

static void plan_stages(const tw_device *device, const tw_problem *given, dnn_kernel *kernel)
{
    const tw_problem *arranged = &kernel->problem;
    for (int i = 0; i <= given->output; i++) {
        if (i == given->addend && arranged->accumulates)
            kernel->start =
                tw_stage_plan_move(device, &given->operands[i], &arranged->operands[given->output]);
        else
            kernel->stages[i] = tw_stage_plan(device, &given->operands[i], &arranged->operands[i],
                                              i == given->output, &kernel->scratch_bytes);
    }
}

static tw_code prepare(tw_device *device, const tw_node_view *node, tw_kernel **out_kernel,
                       size_t *out_scratch_bytes, tw_message *out_error)
{
    *out_kernel = NULL;
    dnn_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return tw_cpu_fail(out_error, TW_OUT_OF_MEMORY, "out of memory for a %s kernel", node->op);

    tw_problem problem = tw_problem_of(device, node);
    openmp_settings host = exchange_settings((openmp_settings){.threads = problem.threads});
    tw_code code = find_method(device, &problem, kernel, out_error);
    exchange_settings(host);
    if (code != TW_OK) {
        free(kernel);
        return code;
    }

    plan_stages(device, &problem, kernel);
    *out_kernel = (tw_kernel *)kernel;
    *out_scratch_bytes = kernel->scratch_bytes;
    return TW_OK;
}

static tw_code launch(tw_kernel *handle, void *const *operands, void *scratch, tw_stream *stream,
                      tw_message *out_error)
{
    (void)stream;
    const dnn_kernel *kernel = (const dnn_kernel *)handle;
    const tw_problem *problem = &kernel->problem;
    const int output = problem->output;
    void *staged[TW_DNN_MAX_OPERANDS] = {NULL};
    for (int i = 0; i <= output; i++)
        staged[i] = tw_stage_address(&kernel->stages[i], operands[i], scratch);
    for (int i = 0; i < output; i++)
        tw_stage_move(&kernel->stages[i], operands[i], staged[i]);
    if (problem->accumulates && operands[problem->addend] != staged[output])
        tw_stage_move(&kernel->start, operands[problem->addend], staged[output]);

    openmp_settings host = exchange_settings((openmp_settings){.threads = problem->threads});
    tw_code code = kernel->method->run(problem, kernel->state, staged, scratch, out_error);
    exchange_settings(host);
    if (code == TW_OK)
        tw_stage_move(&kernel->stages[output], staged[output], operands[output]);
    return code;
}

#define DEFINITION(op) TW_CPU_CUSTOM_KERNEL(op, supports, prepare, launch, release)

const tw_kernel_def tw_cpu_matmul = DEFINITION(TW_OP_MATMUL);
const tw_kernel_def tw_cpu_fused_matmul =
    TW_CPU_CUSTOM_KERNEL(TW_OP_FUSED_MATMUL, supports_fused, prepare, launch, release);
const tw_kernel_def tw_cpu_conv = DEFINITION(TW_OP_CONV);
const tw_kernel_def tw_cpu_conv_input_gradient = DEFINITION(TW_OP_CONV_INPUT_GRADIENT);
const tw_kernel_def tw_cpu_conv_weight_gradient = DEFINITION(TW_OP_CONV_WEIGHT_GRADIENT);
const tw_kernel_def tw_cpu_pool = DEFINITION(TW_OP_POOL);
const tw_kernel_def tw_cpu_max_pool_gradient = DEFINITION(TW_OP_MAX_POOL_GRADIENT);
const tw_kernel_def tw_cpu_mean_pool_gradient = DEFINITION(TW_OP_MEAN_POOL_GRADIENT);

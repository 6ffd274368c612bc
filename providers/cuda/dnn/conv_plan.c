/* Algorithms come from cuDNN's heuristics and never from a timed search, which would take time and
 * memory for each new shape, and choose differently from run to run. */
#include "dnn/conv_plan.h"

#include <stdlib.h>
#include <string.h>

/* The heuristics may list each algorithm under two math types. */
#define MOST_SUGGESTIONS (2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT)

/* Plans that no routine runs are kept for shapes that come back, but a model whose shapes vary must
 * not make the list grow without end. */
#define MOST_IDLE_PLANS 256

struct tw_cuda_conv_plan {
    tw_cuda_conv_plan *next;
    const tw_cuda_dnn *dnn;
    tw_cuda_conv_problem problem;
    bool is_refused;
    size_t users; /* the steps of routines that run it */

    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t conv;
    int algorithm;
    size_t workspace_bytes;
};

/* What the three kinds of heuristics say alike. */
typedef struct suggestion {
    int algorithm;
    cudnnStatus_t status;
    cudnnDeterminism_t determinism;
    cudnnMathType_t math;
} suggestion;

#define SUGGESTION_OF(entry)                                                     \
    (suggestion)                                                                 \
    {                                                                            \
        (int)(entry).algo, (entry).status, (entry).determinism, (entry).mathType \
    }

/* ---- cuDNN's three families of functions ---- */

/* Best first. */
static cudnnStatus_t ask_heuristics(const tw_cuda_conv_plan *plan, suggestion *out_suggestions,
                                    int *out_count)
{
    const tw_cuda_cudnn *cudnn = &plan->dnn->cudnn;
    cudnnHandle_t handle = plan->dnn->handle;
    if (plan->problem.result == TW_CUDA_CONV_Y) {
        cudnnConvolutionFwdAlgoPerf_t entries[MOST_SUGGESTIONS];
        TW_CUDNN_TRY(cudnn->cudnnGetConvolutionForwardAlgorithm_v7(
            handle, plan->x, plan->w, plan->conv, plan->y, MOST_SUGGESTIONS, out_count, entries));
        for (int i = 0; i < *out_count; i++)
            out_suggestions[i] = SUGGESTION_OF(entries[i]);
    } else if (plan->problem.result == TW_CUDA_CONV_X) {
        cudnnConvolutionBwdDataAlgoPerf_t entries[MOST_SUGGESTIONS];
        TW_CUDNN_TRY(cudnn->cudnnGetConvolutionBackwardDataAlgorithm_v7(
            handle, plan->w, plan->y, plan->conv, plan->x, MOST_SUGGESTIONS, out_count, entries));
        for (int i = 0; i < *out_count; i++)
            out_suggestions[i] = SUGGESTION_OF(entries[i]);
    } else {
        cudnnConvolutionBwdFilterAlgoPerf_t entries[MOST_SUGGESTIONS];
        TW_CUDNN_TRY(cudnn->cudnnGetConvolutionBackwardFilterAlgorithm_v7(
            handle, plan->x, plan->y, plan->conv, plan->w, MOST_SUGGESTIONS, out_count, entries));
        for (int i = 0; i < *out_count; i++)
            out_suggestions[i] = SUGGESTION_OF(entries[i]);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t measure_workspace(tw_cuda_conv_plan *plan)
{
    const tw_cuda_cudnn *cudnn = &plan->dnn->cudnn;
    cudnnHandle_t handle = plan->dnn->handle;
    size_t *bytes = &plan->workspace_bytes;
    if (plan->problem.result == TW_CUDA_CONV_Y)
        return cudnn->cudnnGetConvolutionForwardWorkspaceSize(handle, plan->x, plan->w, plan->conv,
                                                              plan->y, plan->algorithm, bytes);
    if (plan->problem.result == TW_CUDA_CONV_X)
        return cudnn->cudnnGetConvolutionBackwardDataWorkspaceSize(
            handle, plan->w, plan->y, plan->conv, plan->x, plan->algorithm, bytes);
    return cudnn->cudnnGetConvolutionBackwardFilterWorkspaceSize(
        handle, plan->x, plan->y, plan->conv, plan->w, plan->algorithm, bytes);
}

static cudnnStatus_t enqueue(const tw_cuda_conv_plan *plan, void *const *addresses, CUstream stream)
{
    const tw_cuda_cudnn *cudnn = &plan->dnn->cudnn;
    cudnnHandle_t handle = plan->dnn->handle;
    const tw_cuda_dnn_factors factors = tw_cuda_dnn_factors_for(plan->problem.tensors->type);
    void *x = addresses[TW_CUDA_CONV_X], *w = addresses[TW_CUDA_CONV_W];
    void *y = addresses[TW_CUDA_CONV_Y], *workspace = addresses[TW_CUDA_CONV_ROLES];

    TW_CUDNN_TRY(cudnn->cudnnSetStream(handle, stream));
    if (plan->problem.result == TW_CUDA_CONV_Y)
        return cudnn->cudnnConvolutionForward(handle, factors.one, plan->x, x, plan->w, w,
                                              plan->conv, plan->algorithm, workspace,
                                              plan->workspace_bytes, factors.zero, plan->y, y);
    if (plan->problem.result == TW_CUDA_CONV_X)
        return cudnn->cudnnConvolutionBackwardData(handle, factors.one, plan->w, w, plan->y, y,
                                                   plan->conv, plan->algorithm, workspace,
                                                   plan->workspace_bytes, factors.zero, plan->x, x);
    return cudnn->cudnnConvolutionBackwardFilter(handle, factors.one, plan->x, x, plan->y, y,
                                                 plan->conv, plan->algorithm, workspace,
                                                 plan->workspace_bytes, factors.zero, plan->w, w);
}

/* ---- Which algorithms will do ---- */

typedef enum method {
    UNKNOWN_METHOD,
    PLAIN_SUMS,
    MILD_TRANSFORM, /* Fourier's, or Winograd's on small tiles */
    LARGE_WINOGRAD_TILES,
} method;

static method method_of(tw_cuda_conv_role result, int algorithm)
{
    static const method methods[TW_CUDA_CONV_ROLES][CUDNN_CONVOLUTION_FWD_ALGO_COUNT] = {
        [TW_CUDA_CONV_Y][CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM] = PLAIN_SUMS,
        [TW_CUDA_CONV_Y][CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM] = PLAIN_SUMS,
        [TW_CUDA_CONV_Y][CUDNN_CONVOLUTION_FWD_ALGO_GEMM] = PLAIN_SUMS,
        [TW_CUDA_CONV_Y][CUDNN_CONVOLUTION_FWD_ALGO_FFT] = MILD_TRANSFORM,
        [TW_CUDA_CONV_Y][CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING] = MILD_TRANSFORM,
        [TW_CUDA_CONV_Y][CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD] = MILD_TRANSFORM,
        [TW_CUDA_CONV_Y][CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED] = LARGE_WINOGRAD_TILES,
        [TW_CUDA_CONV_X][CUDNN_CONVOLUTION_BWD_DATA_ALGO_0] = PLAIN_SUMS,
        [TW_CUDA_CONV_X][CUDNN_CONVOLUTION_BWD_DATA_ALGO_1] = PLAIN_SUMS,
        [TW_CUDA_CONV_X][CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT] = MILD_TRANSFORM,
        [TW_CUDA_CONV_X][CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING] = MILD_TRANSFORM,
        [TW_CUDA_CONV_X][CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD] = MILD_TRANSFORM,
        [TW_CUDA_CONV_X][CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED] = LARGE_WINOGRAD_TILES,
        [TW_CUDA_CONV_W][CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0] = PLAIN_SUMS,
        [TW_CUDA_CONV_W][CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1] = PLAIN_SUMS,
        [TW_CUDA_CONV_W][CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3] = PLAIN_SUMS,
        [TW_CUDA_CONV_W][CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT] = MILD_TRANSFORM,
        [TW_CUDA_CONV_W][CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING] = MILD_TRANSFORM,
        [TW_CUDA_CONV_W][CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED] =
            LARGE_WINOGRAD_TILES,
    };
    const bool is_listed = algorithm >= 0 && algorithm < CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
    return is_listed ? methods[result][algorithm] : UNKNOWN_METHOD;
}

static bool has_16_bits(const tw_cuda_conv_problem *problem)
{
    const cudnnDataType_t type = problem->tensors->type;
    return type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16;
}

/* Transformed operands may be stored in the operands' type, which 16 bits are too few for. Large
 * tiles lose digits fast as the window grows beyond 3 by 3. */
static bool is_exact_enough(const tw_cuda_conv_problem *problem, int algorithm)
{
    switch (method_of(problem->result, algorithm)) {
    case PLAIN_SUMS:
        return true;
    case MILD_TRANSFORM:
        return !has_16_bits(problem);
    case LARGE_WINOGRAD_TILES:
        return !has_16_bits(problem) && problem->window.sizes[0] <= 3;
    default:
        return false;
    }
}

/* The default math lets f32 use TF32, so it takes CUDNN_FMA_MATH to forbid that. */
static cudnnMathType_t math_for(const tw_cuda_conv_problem *problem,
                                const tw_cuda_settings *settings)
{
    if (has_16_bits(problem))
        return CUDNN_TENSOR_OP_MATH;
    const bool forbids_tf32 = problem->tensors->type == CUDNN_DATA_FLOAT && !settings->allows_tf32;
    return forbids_tf32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

/* The heuristics' own figures for the workspace are not reliable, so it is measured. */
static cudnnStatus_t adopt(tw_cuda_conv_plan *plan, const suggestion *suggested,
                           const tw_cuda_settings *settings)
{
    const tw_cuda_conv_problem *problem = &plan->problem;
    if (suggested->status != CUDNN_STATUS_SUCCESS ||
        !is_exact_enough(problem, suggested->algorithm))
        return CUDNN_STATUS_NOT_SUPPORTED;
    if (settings->is_deterministic && suggested->determinism != CUDNN_DETERMINISTIC)
        return CUDNN_STATUS_NOT_SUPPORTED;

    /* Only 16 bits are as exact under one math type as under another. */
    const cudnnMathType_t math =
        has_16_bits(problem) ? suggested->math : math_for(problem, settings);
    plan->algorithm = suggested->algorithm;
    TW_CUDNN_TRY(plan->dnn->cudnn.cudnnSetConvolutionMathType(plan->conv, math));
    TW_CUDNN_TRY(measure_workspace(plan));
    return plan->workspace_bytes <= settings->workspace_bytes ? CUDNN_STATUS_SUCCESS
                                                              : CUDNN_STATUS_NOT_SUPPORTED;
}

/* ---- Plans ---- */

static cudnnStatus_t describe(tw_cuda_conv_plan *plan, const tw_cuda_settings *settings)
{
    const tw_cuda_cudnn *cudnn = &plan->dnn->cudnn;
    const tw_cuda_conv_problem *problem = &plan->problem;
    const tw_cuda_dnn_tensor *w = &problem->tensors[TW_CUDA_CONV_W];
    const tw_cuda_dnn_window *window = &problem->window;

    TW_CUDNN_TRY(tw_cuda_dnn_describe(plan->dnn, &problem->tensors[TW_CUDA_CONV_X], &plan->x));
    TW_CUDNN_TRY(tw_cuda_dnn_describe(plan->dnn, &problem->tensors[TW_CUDA_CONV_Y], &plan->y));
    TW_CUDNN_TRY(cudnn->cudnnCreateFilterDescriptor(&plan->w));
    TW_CUDNN_TRY(cudnn->cudnnSetFilterNdDescriptor(plan->w, w->type, w->format, w->rank, w->dims));

    const cudnnDataType_t sum_type = has_16_bits(problem) ? CUDNN_DATA_FLOAT : w->type;
    TW_CUDNN_TRY(cudnn->cudnnCreateConvolutionDescriptor(&plan->conv));
    TW_CUDNN_TRY(cudnn->cudnnSetConvolutionNdDescriptor(plan->conv, window->rank, window->pads,
                                                        window->strides, window->dilations,
                                                        CUDNN_CROSS_CORRELATION, sum_type));
    TW_CUDNN_TRY(cudnn->cudnnSetConvolutionGroupCount(plan->conv, problem->groups));
    return cudnn->cudnnSetConvolutionMathType(plan->conv, math_for(problem, settings));
}

static cudnnStatus_t choose_algorithm(tw_cuda_conv_plan *plan, const tw_cuda_settings *settings)
{
    suggestion suggestions[MOST_SUGGESTIONS];
    int count = 0;
    TW_CUDNN_TRY(describe(plan, settings));
    TW_CUDNN_TRY(ask_heuristics(plan, suggestions, &count));
    for (int i = 0; i < count; i++) {
        const cudnnStatus_t status = adopt(plan, &suggestions[i], settings);
        if (!tw_cuda_cudnn_is_refusal(status))
            return status;
    }
    return CUDNN_STATUS_NOT_SUPPORTED;
}

static void destroy(tw_cuda_conv_plan *plan)
{
    tw_cuda_dnn_destroy_descriptor(plan->dnn, plan->x);
    tw_cuda_dnn_destroy_descriptor(plan->dnn, plan->y);
    if (plan->w)
        (void)plan->dnn->cudnn.cudnnDestroyFilterDescriptor(plan->w);
    if (plan->conv)
        (void)plan->dnn->cudnn.cudnnDestroyConvolutionDescriptor(plan->conv);
    free(plan);
}

static void drop_oldest_idle_plans(tw_cuda_dnn *dnn)
{
    size_t idle_count = 0;
    for (tw_cuda_conv_plan **link = &dnn->conv_plans; *link;) {
        tw_cuda_conv_plan *plan = *link;
        idle_count += plan->users == 0;
        if (plan->users == 0 && idle_count > MOST_IDLE_PLANS) {
            *link = plan->next;
            destroy(plan);
        } else {
            link = &plan->next;
        }
    }
}

static tw_cuda_conv_plan *add_plan(tw_cuda_builder *builder, tw_cuda_dnn *dnn,
                                   const tw_cuda_conv_problem *problem)
{
    tw_cuda_conv_plan *plan = tw_cuda_dnn_allocate(builder, sizeof *plan);
    if (!plan)
        return NULL;
    plan->dnn = dnn;
    plan->problem = *problem;
    const cudnnStatus_t status = choose_algorithm(plan, &builder->device->settings);
    plan->is_refused = tw_cuda_cudnn_is_refusal(status);
    if (!plan->is_refused && !tw_cuda_dnn_keep_status(builder, status, "plan a convolution")) {
        destroy(plan);
        return NULL;
    }
    plan->next = dnn->conv_plans;
    dnn->conv_plans = plan;
    drop_oldest_idle_plans(dnn);
    return plan;
}

tw_cuda_conv_plan *tw_cuda_conv_plan_find(tw_cuda_builder *builder,
                                          const tw_cuda_conv_problem *problem)
{
    tw_cuda_dnn *dnn = tw_cuda_dnn_get(builder);
    if (!dnn)
        return NULL;
    tw_cuda_conv_plan *plan = dnn->conv_plans;
    while (plan && memcmp(&plan->problem, problem, sizeof *problem) != 0)
        plan = plan->next;
    if (!plan)
        plan = add_plan(builder, dnn, problem);
    return plan && !plan->is_refused ? plan : NULL;
}

static tw_code run(void *state, void *const *addresses, CUstream stream, tw_message *out_error)
{
    const tw_cuda_conv_plan *plan = state;
    return tw_cuda_cudnn_check(&plan->dnn->cudnn, enqueue(plan, addresses, stream),
                               "run a convolution", out_error);
}

static void let_go(void *state)
{
    tw_cuda_conv_plan *plan = state;
    plan->users--;
}

void tw_cuda_add_planned_conv(tw_cuda_builder *builder, tw_cuda_conv_plan *plan,
                              const tw_cuda_place *places)
{
    tw_cuda_place with_workspace[TW_CUDA_CONV_ROLES + 1] = {0};
    memcpy(with_workspace, places, TW_CUDA_CONV_ROLES * sizeof *places);
    if (plan->workspace_bytes > 0)
        with_workspace[TW_CUDA_CONV_ROLES] = tw_cuda_reserve(builder, plan->workspace_bytes);
    plan->users++;
    tw_cuda_add_call(builder, &(tw_cuda_call){.run = run,
                                              .destroy = let_go,
                                              .state = plan,
                                              .places = with_workspace,
                                              .place_count = TW_CUDA_CONV_ROLES + 1});
}

void tw_cuda_conv_plans_destroy(tw_cuda_conv_plan *first)
{
    while (first) {
        tw_cuda_conv_plan *plan = first;
        first = plan->next;
        destroy(plan);
    }
}

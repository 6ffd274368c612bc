/* Batch norm on cuDNN. The ReLU is a pass of its own: cuDNN would fuse it only by keeping a mask
 * for the gradient, and the ops have no operand for one. */
#include "dnn/batch_norm.h"

#include <stdlib.h>

#include "dnn/handle.h"
#include "dnn/packing.h"
#include "elementwise/elementwise.h"
#include "layouts.h"

/* The places of both calls. The source is x or dy, and the result is y or dx. */
enum {
    X,
    SOURCE,
    RESULT,
    SPARE_RESULT, /* needed only if the result may replace the source */
    SCALE,
    MEAN,
    INVERSE_DEVIATION,
    WORKSPACE,
    SHARED_PLACES,
};
enum {
    BIAS = SHARED_PLACES,
    RUNNING_MEAN,
    RUNNING_VARIANCE,
    FORWARD_PLACES,
};
enum {
    DSCALE = SHARED_PLACES,
    DBIAS,
    GRADIENT_PLACES,
};

typedef struct call {
    const tw_cuda_driver *driver;
    const tw_cuda_dnn *dnn;
    bool is_gradient;
    cudnnBatchNormMode_t mode;
    double epsilon;
    cudnnTensorDescriptor_t images, channels;
    size_t image_bytes, workspace_bytes;
} call;

/* ---- Launching ---- */

static cudnnStatus_t enqueue(const call *norm, void *const *at, void *result, CUstream stream)
{
    const tw_cuda_cudnn *cudnn = &norm->dnn->cudnn;
    cudnnHandle_t handle = norm->dnn->handle;
    cudnnTensorDescriptor_t images = norm->images;
    const tw_cuda_dnn_factors factors = tw_cuda_dnn_factors_for(CUDNN_DATA_FLOAT);
    const void *one = factors.one, *zero = factors.zero;

    TW_CUDNN_TRY(cudnn->cudnnSetStream(handle, stream));
    /* The nulls stand for an activation, an addend and reserved space, and what goes with them. */
    if (norm->is_gradient)
        return cudnn->cudnnBatchNormalizationBackwardEx(
            handle, norm->mode, CUDNN_BATCHNORM_OPS_BN, one, zero, one, zero, images, at[X], NULL,
            NULL, images, at[SOURCE], NULL, NULL, images, result, norm->channels, at[SCALE], NULL,
            at[DSCALE], at[DBIAS], norm->epsilon, at[MEAN], at[INVERSE_DEVIATION], NULL,
            at[WORKSPACE], norm->workspace_bytes, NULL, 0);
    return cudnn->cudnnBatchNormalizationForwardTrainingEx(
        handle, norm->mode, CUDNN_BATCHNORM_OPS_BN, one, zero, images, at[X], NULL, NULL, images,
        result, norm->channels, at[SCALE], at[BIAS], 1, at[RUNNING_MEAN], at[RUNNING_VARIANCE],
        norm->epsilon, at[MEAN], at[INVERSE_DEVIATION], NULL, at[WORKSPACE], norm->workspace_bytes,
        NULL, 0);
}

/* cuDNN does not promise to work in place. */
static tw_code run(void *state, void *const *at, CUstream stream, tw_message *out_error)
{
    const call *norm = state;
    const bool is_in_place = at[RESULT] == at[SOURCE];
    const cudnnStatus_t status = enqueue(norm, at, at[is_in_place ? SPARE_RESULT : RESULT], stream);
    TW_CUDA_TRY(tw_cuda_cudnn_check(&norm->dnn->cudnn, status, "run a batch norm", out_error));
    if (!is_in_place)
        return TW_OK;
    return TW_CUDA_CALL(norm->driver, out_error, cuMemcpyDtoDAsync, (CUdeviceptr)at[RESULT],
                        (CUdeviceptr)at[SPARE_RESULT], norm->image_bytes, stream);
}

/* ---- Asking cuDNN ---- */

static void destroy(void *state)
{
    call *norm = state;
    tw_cuda_dnn_destroy_descriptor(norm->dnn, norm->images);
    tw_cuda_dnn_destroy_descriptor(norm->dnn, norm->channels);
    free(norm);
}

static cudnnStatus_t describe(call *state, const tw_layout *x, bool is_channels_last)
{
    const int64_t image_dims[] = {x->dims[0], x->dims[1], tw_cuda_extent(x, 2, x->rank), 1};
    const int64_t channel_dims[] = {1, x->dims[1], 1, 1};
    const tw_layout image_layout = tw_cuda_dense_layout(x->dtype, 4, image_dims);
    const tw_layout channel_layout = tw_cuda_dense_layout(TW_F32, 4, channel_dims);
    const tw_cuda_dnn_tensor images = tw_cuda_dnn_tensor_of(&image_layout, is_channels_last);
    const tw_cuda_dnn_tensor channels = tw_cuda_dnn_tensor_of(&channel_layout, false);
    /* The persistent mode is the fast one. In row-major order it limits the values' range. */
    state->mode = is_channels_last ? CUDNN_BATCHNORM_SPATIAL_PERSISTENT : CUDNN_BATCHNORM_SPATIAL;
    state->image_bytes = (size_t)tw_cuda_count(x) * tw_dtype_size(x->dtype);
    TW_CUDNN_TRY(tw_cuda_dnn_describe(state->dnn, &images, &state->images));
    return tw_cuda_dnn_describe(state->dnn, &channels, &state->channels);
}

/* Refuses a workspace above the cap, and any space that the gradient would need kept. */
static cudnnStatus_t measure_workspace(call *state, size_t cap)
{
    const tw_cuda_cudnn *cudnn = &state->dnn->cudnn;
    cudnnHandle_t handle = state->dnn->handle;
    cudnnTensorDescriptor_t images = state->images;
    size_t kept_bytes;
    TW_CUDNN_TRY(cudnn->cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
        handle, state->mode, CUDNN_BATCHNORM_OPS_BN, NULL, images, &kept_bytes));
    if (state->is_gradient)
        TW_CUDNN_TRY(cudnn->cudnnGetBatchNormalizationBackwardExWorkspaceSize(
            handle, state->mode, CUDNN_BATCHNORM_OPS_BN, images, images, images, NULL, images,
            state->channels, NULL, &state->workspace_bytes));
    else
        TW_CUDNN_TRY(cudnn->cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
            handle, state->mode, CUDNN_BATCHNORM_OPS_BN, images, images, images, state->channels,
            NULL, &state->workspace_bytes));
    const bool fits = kept_bytes == 0 && state->workspace_bytes <= cap;
    return fits ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

/* Images of one position would be in both orders at once. Ruling them out also leaves each channel
 * at least two values, which cuDNN's unbiased variance needs. */
static bool suits_cudnn(const tw_cuda_builder *builder, const tw_cuda_batch_norm *norm)
{
    const tw_node_view *node = builder->node;
    const tw_layout *x = &norm->x.layout;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const tw_cuda_place place = {.base = TW_CUDA_OPERAND, .operand = (int32_t)i};
        if (tw_cuda_count(tw_cuda_operand_layout(node, i)) > 0 &&
            !tw_cuda_dnn_is_aligned(builder, place))
            return false;
    }
    return !builder->device->settings.fuses_batch_norm && norm->epsilon >= CUDNN_BN_MIN_EPSILON &&
           tw_cuda_extent(x, 2, x->rank) > 1 && tw_cuda_dnn_takes_in_place(builder, &norm->x);
}

/* NULL if cuDNN refuses, or if the builder has failed. */
static call *create_call(tw_cuda_builder *builder, const tw_cuda_batch_norm *norm, bool is_gradient)
{
    const tw_cuda_dnn *dnn = suits_cudnn(builder, norm) ? tw_cuda_dnn_get(builder) : NULL;
    call *state = dnn ? tw_cuda_dnn_allocate(builder, sizeof *state) : NULL;
    if (!state)
        return NULL;
    *state = (call){.driver = builder->device->driver,
                    .dnn = dnn,
                    .is_gradient = is_gradient,
                    .epsilon = norm->epsilon};

    const bool is_channels_last = !tw_cuda_are_images_dense(builder->node);
    cudnnStatus_t status = describe(state, &norm->x.layout, is_channels_last);
    if (status == CUDNN_STATUS_SUCCESS)
        status = measure_workspace(state, builder->device->settings.workspace_bytes);
    if (!tw_cuda_cudnn_is_refusal(status) &&
        tw_cuda_dnn_keep_status(builder, status, "plan a batch norm"))
        return state;
    destroy(state);
    return NULL;
}

/* Takes over the state, and fills in the places that both calls give alike. */
static void add_call(tw_cuda_builder *builder, call *state, const tw_cuda_batch_norm *norm,
                     tw_cuda_place *places)
{
    places[X] = norm->x.place;
    places[SCALE] = norm->scale.place;
    places[MEAN] = norm->mean.place;
    if (!norm->has_relu)
        places[SPARE_RESULT] = tw_cuda_reserve(builder, state->image_bytes);
    if (state->workspace_bytes > 0)
        places[WORKSPACE] = tw_cuda_reserve(builder, state->workspace_bytes);
    const size_t place_count = state->is_gradient ? GRADIENT_PLACES : FORWARD_PLACES;
    tw_cuda_add_call(builder, &(tw_cuda_call){run, destroy, state, places, place_count});
}

/* ---- The passes around the calls ---- */

/* The model is packed, in any order. */
static tw_cuda_tensor temporary_like(tw_cuda_builder *builder, const tw_cuda_tensor *model)
{
    const tw_layout *layout = &model->layout;
    return (tw_cuda_tensor){
        tw_cuda_temporary(builder, layout->dtype, layout->rank, layout->dims).place, *layout};
}

static void add_biased_variance(tw_cuda_builder *builder, const tw_cuda_batch_norm *norm,
                                tw_cuda_tensor unbiased)
{
    const double members = (double)tw_cuda_count(&norm->x.layout) / (double)norm->x.layout.dims[1];
    const tw_instruction program[] = {
        {TW_EW_LOAD, TW_F32, .args = {0}},
        {TW_EW_CONSTANT, TW_F32, .immediate.real = (members - 1) / members},
        {TW_EW_MULTIPLY, TW_F32, .args = {0, 1}},
        {TW_EW_STORE, TW_F32, .args = {2, 0}},
    };
    tw_cuda_add_program(builder, program, TW_CUDA_COUNT_OF(program),
                        (tw_cuda_tensor[]){unbiased, norm->variance}, 1);
}

static tw_cuda_place add_inverse_deviation(tw_cuda_builder *builder, const tw_cuda_batch_norm *norm)
{
    const tw_cuda_tensor inverse_deviation = temporary_like(builder, &norm->variance);
    const tw_instruction program[] = {
        {TW_EW_LOAD, TW_F32, .args = {0}},
        {TW_EW_CONSTANT, TW_F32, .immediate.real = norm->epsilon},
        {TW_EW_ADD, TW_F32, .args = {0, 1}},
        {TW_EW_SQRT, TW_F32, .args = {2}},
        {TW_EW_CONSTANT, TW_F32, .immediate.real = 1},
        {TW_EW_DIVIDE, TW_F32, .args = {4, 3}},
        {TW_EW_STORE, TW_F32, .args = {5, 0}},
    };
    tw_cuda_add_program(builder, program, TW_CUDA_COUNT_OF(program),
                        (tw_cuda_tensor[]){norm->variance, inverse_deviation}, 1);
    return inverse_deviation.place;
}

static void add_relu(tw_cuda_builder *builder, const tw_cuda_batch_norm *norm,
                     tw_cuda_tensor normalized)
{
    const tw_dtype dtype = normalized.layout.dtype;
    const bool has_addend = tw_cuda_is_somewhere(norm->addend);
    /* Without an addend the sum is dead, and is dropped. */
    const tw_instruction program[] = {
        {TW_EW_LOAD, dtype, .args = {0}},     {TW_EW_LOAD, dtype, .args = {1}},
        {TW_EW_ADD, dtype, .args = {0, 1}},   {TW_EW_RELU, dtype, .args = {has_addend ? 2 : 0}},
        {TW_EW_STORE, dtype, .args = {3, 0}},
    };
    tw_cuda_add_program(builder, program, TW_CUDA_COUNT_OF(program),
                        (tw_cuda_tensor[]){normalized, norm->addend, norm->y}, 2);
}

/* Returns where dy lies as it is before the ReLU. */
static tw_cuda_place add_relu_gradient(tw_cuda_builder *builder, const tw_cuda_batch_norm *norm)
{
    const tw_dtype dtype = norm->dy.layout.dtype;
    const tw_cuda_tensor masked =
        tw_cuda_is_somewhere(norm->daddend) ? norm->daddend : temporary_like(builder, &norm->dy);
    const tw_instruction program[] = {
        {TW_EW_LOAD, dtype, .args = {0}},
        {TW_EW_LOAD, dtype, .args = {1}},
        {TW_EW_CONSTANT, dtype, .immediate.real = 0},
        {TW_EW_LESS_EQUAL, TW_BOOL, .args = {0, 2}},
        {TW_EW_SELECT, dtype, .args = {3, 2, 1}},
        {TW_EW_STORE, dtype, .args = {4, 0}},
    };
    tw_cuda_add_program(builder, program, TW_CUDA_COUNT_OF(program),
                        (tw_cuda_tensor[]){norm->y, norm->dy, masked}, 2);
    return masked.place;
}

/* ---- The two directions ---- */

/* A variance far below epsilon cannot be had back from the inverse deviation. So it is taken from
 * the running variance, which a factor of 1 sets to this batch's unbiased one. */
bool tw_cuda_add_cudnn_batch_norm(tw_cuda_builder *builder, const tw_cuda_batch_norm *norm)
{
    call *state = create_call(builder, norm, false);
    if (!state)
        return false;
    /* The old running values are multiplied by 0, which would keep a NaN. */
    const int64_t channels = norm->x.layout.dims[1];
    const int64_t row = tw_cuda_divide_up(channels, TW_DEVICE_ALIGNMENT) * TW_DEVICE_ALIGNMENT;
    const tw_cuda_tensor running = tw_cuda_temporary(builder, TW_F32, 2, (int64_t[]){2, row});
    tw_cuda_add_zeros(builder, running);
    tw_cuda_tensor unbiased = {running.place, norm->variance.layout};
    unbiased.place.offset += row * (int64_t)sizeof(float);

    const tw_cuda_tensor normalized = norm->has_relu ? temporary_like(builder, &norm->y) : norm->y;
    tw_cuda_place places[FORWARD_PLACES] = {
        [SOURCE] = norm->x.place,
        [RESULT] = normalized.place,
        [INVERSE_DEVIATION] = temporary_like(builder, &norm->variance).place,
        [BIAS] = norm->bias.place,
        [RUNNING_MEAN] = running.place,
        [RUNNING_VARIANCE] = unbiased.place,
    };
    add_call(builder, state, norm, places);
    add_biased_variance(builder, norm, unbiased);
    if (norm->has_relu)
        add_relu(builder, norm, normalized);
    return true;
}

bool tw_cuda_add_cudnn_batch_norm_gradient(tw_cuda_builder *builder, const tw_cuda_batch_norm *norm)
{
    /* cuDNN always computes dx, which is most of the work. */
    call *state = tw_cuda_is_somewhere(norm->dx) ? create_call(builder, norm, true) : NULL;
    if (!state)
        return false;
    tw_cuda_place places[GRADIENT_PLACES] = {
        [RESULT] = norm->dx.place,
        [DSCALE] = norm->dscale.place,
        [DBIAS] = norm->dbias.place,
    };
    places[INVERSE_DEVIATION] = add_inverse_deviation(builder, norm);
    places[SOURCE] = norm->has_relu ? add_relu_gradient(builder, norm) : norm->dy.place;
    add_call(builder, state, norm, places);
    return true;
}

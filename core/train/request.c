/* Turning batches and a model's declared inputs into requests for steps. */
#include <inttypes.h>

#include "core/base/text.h"
#include "core/train/loss.h"
#include "core/train/trainer.h"

enum {
    DEFAULT_BATCH_SIZE = 32
};

int64_t tw_trainer_fixed_batch_size(const tw_trainer *trainer)
{
    for (size_t i = 0; i < trainer->model->inputs.count; i++) {
        const tw_shape *shape = &trainer->model->inputs.items[i].shape;
        if (shape->rank > 0 && shape->dims[0] != TW_FREE)
            return shape->dims[0];
    }
    return TW_FREE;
}

tw_status tw_trainer_batch_size(const tw_trainer *trainer, tw_step_kind kind, int64_t *out_size)
{
    const tw_settings *settings = trainer->settings;
    bool own_size = kind != TW_STEP_TRAIN && settings->eval_batch_size != TW_NO_INTEGER;
    int64_t asked = own_size ? settings->eval_batch_size : settings->batch_size;
    int64_t fixed = tw_trainer_fixed_batch_size(trainer);

    *out_size = fixed;
    if (fixed == TW_FREE)
        *out_size = asked != TW_NO_INTEGER ? asked : DEFAULT_BATCH_SIZE;
    else if (fixed == 0)
        return tw_fail(TW_INVALID_MODEL, "%s has a fixed batch size of 0", trainer->model->source);
    else if (asked != TW_NO_INTEGER && asked != fixed)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s is %" PRId64 ", but %s was exported with a fixed batch size of %" PRId64
                       "; leave the option out, or export the model with a dynamic batch axis",
                       own_size ? "eval-batch-size" : "batch-size", asked, trainer->model->source,
                       fixed);
    return NULL;
}

static tw_step_request *start_request(tw_trainer *trainer, tw_step_kind kind)
{
    bool has_label = kind != TW_STEP_RUN && trainer->settings->loss != TW_LOSS_IN_GRAPH;
    tw_step_request *request = &trainer->request;
    request->kind = kind;
    request->tensor_count = trainer->model->inputs.count + (has_label ? 1 : 0);
    request->filler_count = 0;
    return request;
}

static tw_status report_missing(const tw_batch *batch, const char *name)
{
    tw_suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < tw_batch_count(batch); i++)
        tw_suggestion_offer(&suggestion, tw_batch_at(batch, i)->name);
    if (!suggestion.nearest)
        return tw_fail(TW_INVALID_DATA, "the batch has no tensor '%s'; it is empty", name);
    return tw_fail(TW_INVALID_DATA, "the batch has no tensor '%s'; the nearest is '%s'", name,
                   suggestion.nearest);
}

static tw_status take_tensor(const tw_batch *batch, const tw_tensor *declared,
                             tw_tensor *out_tensor)
{
    const tw_tensor *given = tw_batch_find(batch, declared->name);
    if (!given)
        return report_missing(batch, declared->name);
    tw_dtype expected = declared->dtype != TW_NO_DTYPE ? declared->dtype : given->dtype;
    if (given->dtype != expected || !tw_shape_fits(given->shape, declared->shape))
        return tw_fail(TW_INVALID_DATA, "the input '%s' is %s %s, expected %s %s", declared->name,
                       tw_dtype_name(given->dtype), tw_shape_format(given->shape).text,
                       tw_dtype_name(expected), tw_shape_format(declared->shape).text);
    *out_tensor = (tw_tensor){declared->name, given->dtype, given->shape, given->data};
    return NULL;
}

tw_status tw_trainer_request(tw_trainer *trainer, tw_step_kind kind, const tw_batch *batch)
{
    static const tw_tensor any_label = {.name = TW_LABEL_NAME, .shape.rank = TW_FREE};
    const tw_model *model = trainer->model;
    tw_step_request *request = start_request(trainer, kind);
    for (size_t i = 0; i < request->tensor_count; i++) {
        const tw_tensor *declared = i < model->inputs.count ? &model->inputs.items[i] : &any_label;
        TW_TRY(take_tensor(batch, declared, &request->tensors[i]));
    }
    return NULL;
}

tw_status tw_trainer_request_declared(tw_trainer *trainer, tw_step_kind kind, int64_t free_size,
                                      bool *out_guessed)
{
    *out_guessed = false;
    int64_t batch_size;
    TW_TRY(tw_trainer_batch_size(trainer, kind, &batch_size));

    const tw_model *model = trainer->model;
    tw_step_request *request = start_request(trainer, kind);
    request->tensors[model->inputs.count] = (tw_tensor){.name = TW_LABEL_NAME};
    for (size_t i = 0; i < model->inputs.count; i++) {
        tw_tensor tensor = model->inputs.items[i];
        if (tensor.shape.rank == TW_FREE || tensor.dtype == TW_NO_DTYPE) {
            *out_guessed = true;
            tensor = (tw_tensor){tensor.name, TW_F32, TW_SHAPE(TW_FREE, TW_FREE), NULL};
        }
        for (int axis = 0; axis < tensor.shape.rank; axis++) {
            if (tensor.shape.dims[axis] != TW_FREE)
                continue;
            tensor.shape.dims[axis] = axis == 0 ? batch_size : free_size;
            *out_guessed |= axis > 0;
        }
        request->tensors[i] = tensor;
    }
    return NULL;
}

/* Turning batches and a model's declared inputs into requests for steps. */
#include <inttypes.h>

#include "core/base/text.h"
#include "core/step/decoder.h"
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

/* In a pipeline's training, the size that a model fixes is that of each micro-batch. */
static bool fills_micro_batches(const tw_trainer *trainer, int64_t size, int64_t fixed)
{
    return fixed > 0 && size > 0 && size % fixed == 0 &&
           size / fixed <= trainer->settings->pipeline_micro_batches;
}

static bool is_for_training(tw_step_kind kind)
{
    return kind == TW_STEP_TRAIN || kind == TW_STEP_ACCUMULATE || kind == TW_STEP_COUNT;
}

static tw_status refuse_batch_size(const tw_trainer *trainer, bool is_for_tests, int64_t asked)
{
    int64_t fixed = tw_trainer_fixed_batch_size(trainer);
    bool is_sliced = !is_for_tests && trainer->settings->pipeline_micro_batches > 1;
    return tw_fail(TW_INVALID_ARGUMENT,
                   "%s is %" PRId64 ", but %s was exported with a fixed batch size of %" PRId64
                   "; %s, or export the model with a dynamic batch axis",
                   is_for_tests ? "eval-batch-size" : "batch-size", asked, trainer->model->source,
                   fixed,
                   is_sliced ? "give that times pipeline-micro-batches" : "leave the option out");
}

tw_status tw_trainer_batch_size(const tw_trainer *trainer, tw_step_kind kind, int64_t *out_size)
{
    const tw_settings *settings = trainer->settings;
    bool own_size = (kind == TW_STEP_EVALUATE || kind == TW_STEP_RUN) &&
                    settings->eval_batch_size != TW_NO_INTEGER;
    int64_t asked = own_size ? settings->eval_batch_size : settings->batch_size;
    int64_t fixed = tw_trainer_fixed_batch_size(trainer);
    if (asked == TW_NO_INTEGER)
        asked = fixed == TW_FREE ? DEFAULT_BATCH_SIZE : fixed;

    *out_size = fixed == TW_FREE || is_for_training(kind) ? asked : fixed;
    if (fixed == 0)
        return tw_fail(TW_INVALID_MODEL, "%s has a fixed batch size of 0", trainer->model->source);
    if (fixed == TW_FREE || asked == fixed ||
        (!own_size && fills_micro_batches(trainer, asked, fixed)))
        return NULL;
    return refuse_batch_size(trainer, own_size, asked);
}

tw_step_kind tw_trainer_training_kind(const tw_trainer *trainer)
{
    const tw_window_state *window = &trainer->window;
    bool is_whole = trainer->settings->gradient_accumulation_steps == 1 && !window->has_gradients &&
                    window->announced_examples == 0 && window->stage == TW_WINDOW_CLOSED;
    return is_whole ? TW_STEP_TRAIN : TW_STEP_ACCUMULATE;
}

int64_t tw_request_examples(const tw_step_request *request)
{
    for (size_t i = 0; i < request->tensor_count; i++)
        if (request->tensors[i].shape.rank > 0)
            return request->tensors[i].shape.dims[0];
    return 1;
}

bool tw_request_is_idle(const tw_step_request *request)
{
    return request->kind == TW_STEP_UPDATE ||
           (request->kind == TW_STEP_TRAIN && tw_request_examples(request) == 0);
}

/* An update without examples would still move the weights, by momentum and decay. */
tw_status tw_trainer_require_examples(const tw_trainer *trainer)
{
    if (tw_request_examples(&trainer->request) > 0)
        return NULL;
    return tw_fail(TW_INVALID_DATA, "the batch has no examples: the size of its axis 0 is 0");
}

const tw_tensor *tw_trainer_declared_tensor(const tw_trainer *trainer, size_t index)
{
    const tw_model *model = trainer->model;
    return index < model->inputs.count
               ? &model->inputs.items[index]
               : &trainer->state.objective.labels.items[index - model->inputs.count];
}

const tw_tensor *tw_trainer_input(const tw_trainer *trainer, size_t index)
{
    if (!trainer || index >= trainer->model->inputs.count + trainer->state.objective.labels.count)
        return NULL;
    return tw_trainer_declared_tensor(trainer, index);
}

/* Its tensors are all absent. */
static tw_step_request *start_request(tw_trainer *trainer, tw_step_kind kind, bool has_loss)
{
    tw_step_request *request = &trainer->request;
    *request = (tw_step_request){
        .kind = kind,
        .tensors = request->tensors,
        .has_loss = has_loss,
        .wanted = request->wanted,
        .reached = trainer->window.reached,
        .weight_count = trainer->state.weights.count,
        .is_idle = kind == TW_STEP_UPDATE && !trainer->window.has_gradients,
        .output_count = trainer->model->outputs.count,
    };
    if (kind != TW_STEP_UPDATE)
        request->tensor_count =
            trainer->model->inputs.count + (has_loss ? trainer->state.objective.labels.count : 0);

    for (size_t i = 0; i < request->tensor_count; i++)
        request->tensors[i] = (tw_tensor){.name = tw_trainer_declared_tensor(trainer, i)->name};
    for (size_t i = 0; i < request->output_count; i++)
        request->wanted[i] = kind == TW_STEP_RUN || kind == TW_STEP_SPLIT;
    return request;
}

static tw_status start_whole_request(tw_trainer *trainer, tw_step_kind kind)
{
    bool has_loss = kind != TW_STEP_RUN && kind != TW_STEP_UPDATE;
    start_request(trainer, kind, has_loss);
    return has_loss ? tw_objective_require(&trainer->state.objective, trainer->model) : NULL;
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

static bool has_fitting_shape(const tw_trainer *trainer, tw_shape given, tw_shape declared)
{
    if (is_for_training(trainer->request.kind) && given.rank > 0 && declared.rank > 0 &&
        fills_micro_batches(trainer, given.dims[0], declared.dims[0]))
        given.dims[0] = declared.dims[0];
    return tw_shape_fits(given, declared);
}

/* A label's type and shape are for its loss to judge. */
static tw_status take_tensor(tw_trainer *trainer, size_t index, const tw_tensor *given)
{
    const tw_tensor *declared = tw_trainer_declared_tensor(trainer, index);
    bool is_label = index >= trainer->model->inputs.count;
    tw_dtype expected = is_label || declared->dtype == TW_NO_DTYPE ? given->dtype : declared->dtype;
    if (given->dtype != expected || !has_fitting_shape(trainer, given->shape, declared->shape))
        return tw_fail(TW_INVALID_DATA, "the input '%s' is %s %s, expected %s %s", declared->name,
                       tw_dtype_name(given->dtype), tw_shape_format(given->shape).text,
                       tw_dtype_name(expected), tw_shape_format(declared->shape).text);
    trainer->request.tensors[index] =
        (tw_tensor){declared->name, given->dtype, given->shape, given->data};
    return NULL;
}

tw_status tw_trainer_request(tw_trainer *trainer, tw_step_kind kind, const tw_batch *batch)
{
    TW_TRY(start_whole_request(trainer, kind));
    for (size_t i = 0; i < trainer->request.tensor_count; i++) {
        const char *name = trainer->request.tensors[i].name;
        const tw_tensor *given = tw_batch_find(batch, name);
        TW_TRY(given ? take_tensor(trainer, i, given) : report_missing(batch, name));
    }
    return NULL;
}

tw_status tw_trainer_request_examples(tw_trainer *trainer, tw_step_kind kind, const tw_batch *batch)
{
    TW_TRY(tw_trainer_request(trainer, kind, batch));
    return tw_trainer_require_examples(trainer);
}

void tw_trainer_request_update_after(tw_trainer *trainer, const tw_planned_step *last)
{
    size_t weight_count = trainer->state.weights.count;
    for (size_t i = 0; i < weight_count; i++)
        trainer->coming_update.reached[i] = trainer->window.reached[i] || last->reached[i];
    trainer->request = (tw_step_request){
        .kind = TW_STEP_UPDATE,
        .tensors = trainer->request.tensors,
        .wanted = trainer->coming_update.wanted,
        .output_count = trainer->model->outputs.count,
        .reached = trainer->coming_update.reached,
        .weight_count = weight_count,
    };
}

tw_status tw_trainer_request_outputs(tw_trainer *trainer, tw_step_kind kind, const tw_batch *batch,
                                     const char *const *names)
{
    if (!names && (kind == TW_STEP_RUN || trainer->state.objective.terms.count > 0))
        return tw_trainer_request(trainer, kind, batch);

    tw_step_request *request = start_request(trainer, kind, false);
    for (size_t i = 0; names && i < request->output_count; i++)
        request->wanted[i] = false;
    for (; names && *names; names++) {
        size_t position;
        TW_TRY(tw_find_output(trainer->model, *names, &position));
        request->wanted[position] = true;
    }

    for (size_t i = 0; i < request->tensor_count; i++) {
        const tw_tensor *given = tw_batch_find(batch, request->tensors[i].name);
        if (given)
            TW_TRY(take_tensor(trainer, i, given));
    }
    return NULL;
}

/* An input as the model declares it, with the sizes that the sequence-length option gives. */
static tw_status describe_input(const tw_trainer *trainer, size_t index, tw_tensor *out_input)
{
    const tw_tensor *input = &trainer->model->inputs.items[index];
    *out_input = *input;
    if (trainer->settings->sequence_length == TW_NO_INTEGER)
        return NULL;
    tw_decoder decoder;
    TW_TRY(tw_decoder_describe(trainer->model, trainer->settings->sequence_length, &decoder));
    return tw_decoder_size_input(&decoder, input, out_input);
}

tw_status tw_trainer_request_declared(tw_trainer *trainer, tw_step_kind kind, int64_t free_size,
                                      bool *out_guessed)
{
    *out_guessed = false;
    int64_t batch_size;
    TW_TRY(tw_trainer_batch_size(trainer, kind, &batch_size));

    const tw_model *model = trainer->model;
    int64_t fixed = tw_trainer_fixed_batch_size(trainer);
    TW_TRY(start_whole_request(trainer, kind));
    for (size_t i = 0; i < model->inputs.count; i++) {
        tw_tensor tensor;
        TW_TRY(describe_input(trainer, i, &tensor));
        if (tensor.shape.rank == TW_FREE || tensor.dtype == TW_NO_DTYPE) {
            *out_guessed = true;
            tensor = (tw_tensor){tensor.name, TW_F32, TW_SHAPE(TW_FREE, TW_FREE), NULL};
        }
        if (tensor.shape.rank > 0 && tensor.shape.dims[0] == fixed)
            tensor.shape.dims[0] = batch_size;
        for (int axis = 0; axis < tensor.shape.rank; axis++) {
            if (tensor.shape.dims[axis] != TW_FREE)
                continue;
            tensor.shape.dims[axis] = axis == 0 ? batch_size : free_size;
            *out_guessed |= axis > 0;
        }
        trainer->request.tensors[i] = tensor;
    }
    return NULL;
}

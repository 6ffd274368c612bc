/* Forward and backward passes on their own. */
#include <math.h>

#include "core/train/trainer.h"

static size_t first_output_result(const tw_trainer *trainer, const tw_planned_step *step)
{
    return step->request.has_loss ? tw_step_loss_result_count(&trainer->state.objective) : 0;
}

static tw_status hand_out(tw_batch *batch, const char *name, const tw_tensor *result)
{
    return tw_batch_set(batch, name, result->dtype, result->shape.rank, result->shape.dims,
                        result->data);
}

static tw_status run_forward(tw_trainer *trainer, tw_planned_step **out_step,
                             const tw_batch **out_outputs)
{
    TW_TRY(tw_trainer_execute(trainer, out_step));
    const tw_planned_step *step = *out_step;
    const tw_tensor *result = &step->plan->results.items[first_output_result(trainer, step)];
    tw_batch_clear(trainer->outputs);
    for (size_t i = 0; i < trainer->model->outputs.count; i++)
        if (step->request.wanted[i])
            TW_TRY(hand_out(trainer->outputs, trainer->model->outputs.items[i].name, result++));
    if (out_outputs)
        *out_outputs = trainer->outputs;
    return NULL;
}

tw_status tw_trainer_run_outputs(tw_trainer *trainer, const tw_batch *inputs,
                                 const char *const *names, const tw_batch **out_outputs)
{
    TW_REQUIRE(out_outputs);
    *out_outputs = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(inputs);
    tw_planned_step *step;
    TW_TRY(names ? tw_trainer_request_outputs(trainer, TW_STEP_RUN, inputs, names)
                 : tw_trainer_request(trainer, TW_STEP_RUN, inputs));
    return run_forward(trainer, &step, out_outputs);
}

tw_status tw_trainer_run(tw_trainer *trainer, const tw_batch *inputs, const tw_batch **out_outputs)
{
    return tw_trainer_run_outputs(trainer, inputs, NULL, out_outputs);
}

tw_status tw_trainer_forward(tw_trainer *trainer, const tw_batch *batch, const char *const *names,
                             const tw_batch **out_outputs, double *out_loss)
{
    if (out_outputs)
        *out_outputs = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(batch);
    tw_planned_step *step;
    TW_TRY(tw_trainer_request_outputs(trainer, TW_STEP_SPLIT, batch, names));
    TW_TRY(run_forward(trainer, &step, out_outputs));
    if (out_loss)
        *out_loss = step->request.has_loss ? tw_step_result(step, 0) : NAN;
    tw_window_note_terms(trainer, step);
    trainer->steps.awaiting_backward = step;
    return NULL;
}

static tw_status make_zeros(tw_planned_step *step)
{
    size_t largest = 0;
    for (size_t i = 0; !step->zeros && i < step->plan->uploads.count; i++) {
        const tw_plan_exchange *upload = &step->plan->uploads.items[i];
        if (upload->position >= step->forward_input_count && upload->bytes > largest)
            largest = upload->bytes;
    }
    if (!step->zeros)
        step->zeros = tw_arena_allocate(&step->plan->arena, largest, 1);
    return step->zeros ? NULL : tw_out_of_memory();
}

/* Puts a gradient from the caller in the place of its output's zeros. */
static tw_status set_gradient(const tw_trainer *trainer, tw_planned_step *step,
                              const tw_tensor *gradient)
{
    size_t position;
    TW_TRY(tw_find_output(trainer->model, gradient->name, &position));
    if (!step->request.wanted[position])
        return tw_fail(TW_INVALID_ARGUMENT, "the forward pass was not asked for the output '%s'",
                       gradient->name);

    const tw_tensor *output = &step->plan->results.items[first_output_result(trainer, step)];
    size_t input = step->forward_input_count + (step->request.has_loss ? 1 : 0);
    for (size_t i = 0; i < position; i++)
        if (step->request.wanted[i])
            input += tw_dtype_is_float(output++->dtype) ? 1 : 0;
    if (!tw_dtype_is_float(output->dtype))
        return tw_fail(TW_INVALID_ARGUMENT, "the output '%s' is %s, which has no gradient",
                       gradient->name, tw_dtype_name(output->dtype));
    if (gradient->dtype != output->dtype || !tw_shape_equal(gradient->shape, output->shape))
        return tw_fail(TW_INVALID_DATA, "the gradient of '%s' is %s %s, expected %s %s",
                       gradient->name, tw_dtype_name(gradient->dtype),
                       tw_shape_format(gradient->shape).text, tw_dtype_name(output->dtype),
                       tw_shape_format(output->shape).text);
    step->inputs[input] = gradient->data;
    return NULL;
}

/* one is room for the gradient that flows into the loss. */
static tw_status set_gradients(const tw_trainer *trainer, tw_planned_step *step,
                               const tw_batch *gradients, tw_scalar *one)
{
    if (!gradients && !step->request.has_loss)
        return tw_fail(TW_INVALID_ARGUMENT, "the forward pass had no loss, so the backward pass "
                                            "needs gradients for its outputs");
    TW_TRY(make_zeros(step));
    for (size_t i = 0; i < step->input_count; i++)
        step->inputs[i] = i < step->forward_input_count ? NULL : step->zeros;
    for (size_t i = 0; i < tw_batch_count(gradients); i++)
        TW_TRY(set_gradient(trainer, step, tw_batch_at(gradients, i)));
    if (!gradients) {
        tw_store_real(step->plan->results.items[0].dtype, one, 0, 1);
        step->inputs[step->forward_input_count] = one;
    }
    return NULL;
}

static tw_status hand_out_input_gradients(tw_trainer *trainer, const tw_planned_step *step)
{
    const tw_tensor *result = &step->plan->results.items[first_output_result(trainer, step)];
    for (size_t i = 0; i < trainer->model->outputs.count; i++)
        result += step->request.wanted[i];
    tw_batch_clear(trainer->input_gradients);
    for (size_t i = 0; i < trainer->model->inputs.count; i++) {
        const tw_tensor *input = &step->request.tensors[i];
        if (tw_dtype_is_float(input->dtype))
            TW_TRY(hand_out(trainer->input_gradients, input->name, result++));
    }
    return NULL;
}

tw_status tw_trainer_backward(tw_trainer *trainer, const tw_batch *output_gradients,
                              const tw_batch **out_input_gradients)
{
    if (out_input_gradients)
        *out_input_gradients = NULL;
    TW_REQUIRE(trainer);
    tw_planned_step *step = trainer->steps.awaiting_backward;
    if (!step)
        return tw_fail(TW_INVALID_ARGUMENT, "a backward pass needs a forward pass of its own, with "
                                            "no training or change of weights since");
    if (out_input_gradients && !trainer->settings->input_gradients)
        return tw_fail(TW_INVALID_ARGUMENT, "input gradients need the input-gradients option");
    tw_scalar one;
    TW_TRY(set_gradients(trainer, step, output_gradients, &one));

    trainer->steps.awaiting_backward = NULL;
    TW_TRY(tw_plan_run_segments(step->plan, step->inputs, TW_BACKWARD, TW_UPDATE));
    tw_window_add(trainer, step);
    if (!out_input_gradients)
        return NULL;
    TW_TRY(hand_out_input_gradients(trainer, step));
    *out_input_gradients = trainer->input_gradients;
    return NULL;
}

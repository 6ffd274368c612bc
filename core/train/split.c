/* Forward and backward passes on their own. */
#include <math.h>

#include "core/train/sharers.h"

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
    TW_TRY(tw_sharers_get_ready(trainer,
                                tw_trainer_request_outputs(trainer, TW_STEP_RUN, inputs, names)));
    return run_forward(trainer, &step, out_outputs);
}

tw_status tw_trainer_run(tw_trainer *trainer, const tw_batch *inputs, const tw_batch **out_outputs)
{
    return tw_trainer_run_outputs(trainer, inputs, NULL, out_outputs);
}

static tw_status request_forward(tw_trainer *trainer, const tw_batch *batch,
                                 const char *const *names)
{
    TW_TRY(tw_trainer_request_outputs(trainer, TW_STEP_SPLIT, batch, names));
    /* Where the model's own nodes span the ranks, this one's shard of the batch may be empty. */
    if (trainer->request.has_loss || !trainer->state.team.spans_ranks)
        return tw_trainer_require_examples(trainer);
    return NULL;
}

tw_status tw_trainer_forward(tw_trainer *trainer, const tw_batch *batch, const char *const *names,
                             const tw_batch **out_outputs, double *out_loss)
{
    if (out_outputs)
        *out_outputs = NULL;
    TW_REQUIRE(trainer);
    TW_REQUIRE(batch);
    tw_planned_step *step;
    TW_TRY(tw_sharers_get_ready(trainer, request_forward(trainer, batch, names)));
    if (trainer->request.has_loss)
        TW_TRY(tw_window_open(trainer));
    TW_TRY(run_forward(trainer, &step, out_outputs));
    if (out_loss)
        *out_loss = step->request.has_loss ? tw_step_result(step, 0) : NAN;
    tw_window_note_terms(trainer, step);
    trainer->steps.awaiting_backward = step;
    return NULL;
}

static tw_status check_gradient(const char *name, const tw_tensor *gradient,
                                const tw_tensor *output)
{
    if (!gradient)
        return tw_fail(
            TW_INVALID_ARGUMENT,
            "the output '%s' has no gradient; give one, or name only the other outputs in "
            "the forward pass",
            name);
    if (gradient->dtype != output->dtype || !tw_shape_equal(gradient->shape, output->shape))
        return tw_fail(TW_INVALID_DATA, "the gradient of '%s' is %s %s, expected %s %s", name,
                       tw_dtype_name(gradient->dtype), tw_shape_format(gradient->shape).text,
                       tw_dtype_name(output->dtype), tw_shape_format(output->shape).text);
    return NULL;
}

/* Makes the caller's gradients the step's only inputs that remain to be uploaded. */
static tw_status set_gradients(const tw_trainer *trainer, tw_planned_step *step,
                               const tw_batch *gradients)
{
    if (step->request.has_loss && gradients)
        return tw_fail(TW_INVALID_ARGUMENT, "the forward pass was made for the loss; to give "
                                            "gradients for outputs, name those outputs in it");
    size_t input = 0;
    while (input < step->forward_input_count)
        step->inputs[input++] = NULL;
    if (step->request.has_loss)
        return NULL;

    const tw_tensor *next_output = step->plan->results.items;
    for (size_t i = 0; i < trainer->model->outputs.count; i++) {
        const tw_tensor *output = step->request.wanted[i] ? next_output++ : NULL;
        if (!output || !tw_dtype_is_float(output->dtype))
            continue;
        const char *name = trainer->model->outputs.items[i].name;
        const tw_tensor *gradient = tw_batch_find(gradients, name);
        TW_TRY(check_gradient(name, gradient, output));
        step->inputs[input++] = gradient->data;
    }
    size_t expected = input - step->forward_input_count;
    if (tw_batch_count(gradients) > expected)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "found %zu gradients, but the forward pass gave %zu float outputs",
                       tw_batch_count(gradients), expected);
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

static tw_status request_backward(const tw_trainer *trainer, const tw_batch *output_gradients,
                                  bool wants_input_gradients)
{
    if (!trainer->steps.awaiting_backward)
        return tw_fail(TW_INVALID_ARGUMENT, "a backward pass needs a forward pass of its own, with "
                                            "no training or change of weights since");
    if (wants_input_gradients && !trainer->settings->input_gradients)
        return tw_fail(TW_INVALID_ARGUMENT, "input gradients need the input-gradients option");
    return set_gradients(trainer, trainer->steps.awaiting_backward, output_gradients);
}

tw_status tw_trainer_backward(tw_trainer *trainer, const tw_batch *output_gradients,
                              const tw_batch **out_input_gradients)
{
    if (out_input_gradients)
        *out_input_gradients = NULL;
    TW_REQUIRE(trainer);
    tw_status status = request_backward(trainer, output_gradients, out_input_gradients != NULL);
    tw_planned_step *step = trainer->steps.awaiting_backward;
    /* The batch only points to the results, and nothing may fail once they have been counted. */
    if (!status && out_input_gradients)
        status = hand_out_input_gradients(trainer, step);
    TW_TRY(tw_sharers_start_backward(trainer, status));

    trainer->steps.awaiting_backward = NULL;
    TW_TRY(tw_plan_run_segments(step->plan, step->inputs, TW_BACKWARD, TW_UPDATE));
    tw_window_add(trainer, step);
    if (out_input_gradients)
        *out_input_gradients = trainer->input_gradients;
    return NULL;
}

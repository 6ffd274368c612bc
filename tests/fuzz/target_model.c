/* ONNX files: loading, the choice of parameters, planning, a step, a run and the export.
 *
 * A model's metadata may hold the options that model/options.c lists. Work that a model is right to
 * ask for is cut short by the memory limit, by an allocator that runs out, and by a device that
 * does. */
#include <string.h>

#include "core/graph/budget.h"
#include "core/train/trainer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/model/metered_device.h"
#include "tests/fuzz/model/options.h"

enum {
    MOST_ALLOCATIONS = 100000,
    LARGEST_ALLOCATION = 4 << 20,
    MOST_ELEMENTS = 4096, /* of a tensor of the batch */
    FREE_SIZE = 2,
    RUN_ODDS = 4, /* a run repeats most of the step's planning, so few inputs get one */
};

typedef struct run {
    const tw_fuzz_input *input;
    size_t allocations;
    tw_context *context;
    tw_model *model;
    tw_options *options;
    tw_trainer *trainer;
    tw_batch *batch, *output_gradients;
} run;

static void *allocate(void *user_data, size_t bytes)
{
    run *self = user_data;
    if (bytes > 2 * TW_MOST_LOWERED_BYTES)
        tw_fuzz_report_finding("a small model asks for %zu bytes at once", bytes);
    if (bytes > LARGEST_ALLOCATION || ++self->allocations > MOST_ALLOCATIONS)
        return NULL;
    return tw_allocate_uninitialized(self->input->context, bytes);
}

static void deallocate(void *user_data, void *memory)
{
    tw_free(((run *)user_data)->input->context, memory);
}

static void pass_on(void *user_data, tw_log_level level, const char *message)
{
    tw_log(((run *)user_data)->input->context, level, "%s", message);
}

/* A model that may have external data comes from a file, beside one of zeros. */
static tw_status load(run *self)
{
    static const unsigned char zeros[256];
    const tw_fuzz_input *input = self->input;
    if (input->size == 0 || !memmem(input->bytes, input->size, "location", strlen("location")))
        return tw_model_load_memory(self->context, input->size > 0 ? input->bytes : zeros,
                                    input->size, &self->model);
    tw_fuzz_write_file(input, "model/weights", zeros, sizeof zeros);
    const char *path = tw_fuzz_write_file(input, "model/model.onnx", input->bytes, input->size);
    return tw_model_load(self->context, path, &self->model);
}

/* Adds a tensor that fits a description, with integers that are valid as most indices. */
static tw_status add_tensor(const run *self, tw_batch *batch, const tw_tensor *description)
{
    tw_dtype dtype = description->dtype == TW_NO_DTYPE ? TW_F32 : description->dtype;
    tw_shape shape = description->shape.rank == TW_FREE ? TW_SHAPE(TW_FREE) : description->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == TW_FREE)
            shape.dims[axis] = FREE_SIZE;
    if (!tw_shape_is_valid(shape) || tw_shape_count(shape) > MOST_ELEMENTS)
        return tw_out_of_memory();

    void *elements = tw_arena_allocate(self->input->arena, tw_shape_bytes(shape, dtype), 1);
    if (!elements)
        return tw_out_of_memory();
    for (int64_t i = 0; i < tw_shape_count(shape); i++) {
        double value = tw_dtype_is_float(dtype) ? (double)(i % 7 + 1) / 8 : (double)(~i & 1);
        tw_store_real(dtype, elements, i, value);
    }
    return tw_batch_set(batch, description->name, dtype, shape.rank, shape.dims, elements);
}

/* The split calls train a model that has no loss. */
static tw_status train_on_outputs(run *self)
{
    const tw_model *model = self->model;
    const char **names =
        tw_arena_allocate(self->input->arena, model->outputs.count + 1, sizeof *names);
    if (!names)
        return tw_out_of_memory();
    for (size_t i = 0; i < model->outputs.count; i++)
        names[i] = model->outputs.items[i].name;

    const tw_batch *outputs;
    TW_TRY(tw_trainer_forward(self->trainer, self->batch, names, &outputs, NULL));
    TW_TRY(tw_batch_create(self->context, &self->output_gradients));
    for (size_t i = 0; i < tw_batch_count(outputs); i++)
        if (tw_dtype_is_float(tw_batch_at(outputs, i)->dtype))
            TW_TRY(add_tensor(self, self->output_gradients, tw_batch_at(outputs, i)));
    TW_TRY(tw_trainer_backward(self->trainer, self->output_gradients, NULL));
    return tw_trainer_update(self->trainer);
}

static tw_status train(run *self)
{
    if (self->trainer->state.objective.terms.count > 0)
        return tw_trainer_step(self->trainer, self->batch, NULL);
    return train_on_outputs(self);
}

/* A model that has loaded can be saved, and what is saved loads. */
static void export_model(const run *self)
{
    const char *path = tw_fuzz_path(self->input, "saved.onnx");
    tw_model *saved = NULL;
    tw_status status = tw_trainer_save_model(self->trainer, path);
    if (!status)
        status = tw_model_load(self->context, path, &saved);
    tw_model_destroy(saved);
    if (tw_status_code(status) == TW_OUT_OF_MEMORY)
        tw_status_destroy(status);
    else
        tw_fuzz_expect_ok(status);
}

static tw_status inspect(const run *self)
{
    tw_report *report;
    TW_TRY(tw_report_model(self->model, self->options, &report));
    tw_report_destroy(report);
    return NULL;
}

/* A label whose shape is open gets the first output's, without the classes if it is an index. */
static tw_tensor describe_input(const run *self, size_t index)
{
    tw_tensor input = *tw_trainer_input(self->trainer, index);
    if (index < self->model->inputs.count || input.shape.rank != TW_FREE)
        return input;
    input.shape = self->model->outputs.items[0].shape;
    if (tw_dtype_is_integer(input.dtype) && input.shape.rank > 0)
        input.shape.rank--;
    return input;
}

/* Gives the status of the step. Whatever that is, the trainer must stay usable. */
static tw_status use_trainer(run *self)
{
    TW_TRY(tw_batch_create(self->context, &self->batch));
    for (size_t i = 0; tw_trainer_input(self->trainer, i); i++) {
        tw_tensor input = describe_input(self, i);
        tw_status status = add_tensor(self, self->batch, &input);
        if (status) {
            tw_fuzz_consume(status);
            return inspect(self);
        }
    }
    tw_status status = train(self);
    const tw_batch *outputs;
    if (tw_hash(self->input->bytes, self->input->size) % RUN_ODDS == 0)
        tw_fuzz_consume(tw_trainer_run(self->trainer, self->batch, &outputs));
    export_model(self);
    return status;
}

static tw_status use_model(run *self)
{
    tw_allocator allocator = {sizeof allocator, self, allocate, deallocate};
    TW_TRY(tw_context_create(&allocator, &self->context));
    tw_context_set_log_handler(self->context, pass_on, self);
    TW_TRY(load(self));

    bool only_inspects;
    TW_TRY(tw_options_create(self->context, &self->options));
    TW_TRY(tw_fuzz_read_model_options(self->model, self->options, &only_inspects));
    if (only_inspects)
        return inspect(self);
    TW_TRY(tw_trainer_create(self->model, self->options, &self->trainer));
    tw_fuzz_meter_device(self->trainer->devices.targets.items[0]);
    return use_trainer(self);
}

tw_status tw_fuzz_model(const tw_fuzz_input *input)
{
    run self = {.input = input};
    tw_status status = use_model(&self);
    tw_batch_destroy(self.output_gradients);
    tw_batch_destroy(self.batch);
    tw_trainer_destroy(self.trainer);
    tw_options_destroy(self.options);
    tw_model_destroy(self.model);
    tw_context_destroy(self.context);
    return status;
}

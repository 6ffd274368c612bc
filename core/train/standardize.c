#include "core/train/standardize.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/scalar.h"
#include "core/data/csv_feeds.h"
#include "core/onnx/edit.h"

/* ---- The nodes ---- */

bool tw_model_standardizes(const tw_model *model)
{
    for (size_t i = 0; i < model->initializers.count; i++)
        if (tw_standardizes(&model->initializers.items[i]))
            return true;
    return false;
}

/* The first float input that takes no labels. */
static tw_status choose_input(const tw_model *model, size_t *out_input)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        const tw_tensor *input = &model->inputs.items[i];
        *out_input = i;
        if (tw_dtype_is_float(input->dtype) && !tw_is_label_name(input->name))
            return NULL;
    }
    return tw_fail(TW_INVALID_ARGUMENT, "standardize: %s has no float input", model->source);
}

/* One example's shape, with an axis of 1 for the batch. */
static tw_status choose_shape(const tw_tensor *input, tw_shape *out_shape)
{
    *out_shape = input->shape;
    out_shape->dims[0] = 1;
    if (out_shape->rank >= 1 && tw_shape_is_valid(*out_shape))
        return NULL;
    return tw_fail(TW_INVALID_ARGUMENT,
                   "standardize: input '%s' has the shape %s, expected fixed sizes after axis 0; "
                   "export the model with only its batch size free",
                   input->name, tw_shape_format(input->shape).text);
}

static const char *name_after(tw_edit *edit, const tw_tensor *input, const char *suffix)
{
    const char *name = tw_arena_format(&edit->draft->arena, "%s_%s", input->name, suffix);
    edit->failed |= !name;
    return tw_edit_new_name(edit, name);
}

static const char *add_statistic(tw_edit *edit, const tw_tensor *input, tw_shape shape,
                                 const char *kind, double value)
{
    void *elements = tw_arena_allocate(&edit->draft->arena, tw_shape_bytes(shape, input->dtype), 1);
    tw_tensor tensor = {name_after(edit, input, kind), input->dtype, shape, elements};
    edit->failed |= !elements;
    if (edit->failed)
        return NULL;
    for (int64_t i = 0; i < tw_shape_count(shape); i++)
        tw_store_real(input->dtype, elements, i, value);
    tw_edit_add_metadata(edit, tw_edit_add_tensor(edit, &tensor), TW_STANDARDIZATION_KEY, kind);
    return tensor.name;
}

static void add_nodes(tw_edit *edit, const tw_tensor *input, tw_shape shape,
                      tw_standardization *added)
{
    added->mean = add_statistic(edit, input, shape, "mean", 0);
    added->deviation = add_statistic(edit, input, shape, "deviation", 1);
    const char *centered = name_after(edit, input, "centered");
    const char *standardized = name_after(edit, input, "standardized");
    tw_edit_redirect(edit, input->name, standardized);
    tw_edit_prepend_node(edit, "Div", centered, added->deviation, standardized);
    tw_edit_prepend_node(edit, "Sub", input->name, added->mean, centered);
}

tw_status tw_standardize_model(tw_trainer *trainer)
{
    if (tw_model_standardizes(trainer->model)) {
        if (trainer->settings->standardize)
            tw_log(
                trainer->arena.context, TW_LOG_NOTICE,
                "%s already standardises its input, and keeps the mean and deviation that it has",
                trainer->model->source);
        return NULL;
    }

    tw_standardization *added = &trainer->standardization;
    TW_TRY(choose_input(trainer->model, &added->input));
    const tw_tensor *input = &trainer->model->inputs.items[added->input];
    tw_shape shape;
    TW_TRY(choose_shape(input, &shape));
    tw_edit edit;
    TW_TRY(tw_edit_begin(trainer->model, &edit));
    add_nodes(&edit, input, shape, added);
    return tw_edit_finish(&edit, NULL, &trainer->model);
}

/* ---- The statistics ---- */

typedef struct moments {
    double mean, squares; /* the latter is the sum of squared distances from the mean */
} moments;

/* Welford's method, under which a constant column has no deviation at all. */
static tw_status accumulate(tw_loader *training, size_t feed, moments *columns)
{
    for (int64_t example = 0; example < tw_loader_example_count(training); example++) {
        const tw_tensor *row;
        TW_TRY(tw_loader_gather_feed(training, feed, &example, 1, &row));
        int64_t width = tw_shape_count(row->shape);
        for (int64_t i = 0; i < width; i++) {
            double value = tw_load_real(row->dtype, row->data, i);
            if (!isfinite(value))
                return tw_fail(TW_INVALID_DATA,
                               "standardize: %s: example %" PRId64 " holds %g as %s, expected "
                               "finite numbers",
                               tw_loader_source(training, feed), example, value,
                               tw_dtype_name(row->dtype));
            double distance = value - columns[i].mean;
            columns[i].mean += distance / (double)(example + 1);
            columns[i].squares += distance * (value - columns[i].mean);
        }
    }
    return NULL;
}

static tw_status measure(tw_trainer *trainer, tw_loader *training, tw_arena *scratch)
{
    const tw_standardization *added = &trainer->standardization;
    const tw_tensor *input = &trainer->model->inputs.items[added->input];
    tw_shape shape;
    TW_TRY(choose_shape(input, &shape));
    int64_t width = tw_shape_count(shape);
    size_t bytes = tw_shape_bytes(shape, input->dtype);
    moments *columns = tw_arena_allocate(scratch, (size_t)width, sizeof *columns);
    void *means = tw_arena_allocate(scratch, bytes, 1);
    void *deviations = tw_arena_allocate(scratch, bytes, 1);
    if (!columns || !means || !deviations)
        return tw_out_of_memory();

    TW_TRY(accumulate(training, added->input, columns));
    double count = (double)tw_loader_example_count(training);
    for (int64_t i = 0; i < width; i++) {
        tw_store_real(input->dtype, means, i, columns[i].mean);
        tw_store_real(input->dtype, deviations, i, sqrt(columns[i].squares / count));
        if (tw_load_real(input->dtype, deviations, i) == 0)
            tw_store_real(input->dtype, deviations, i, 1);
    }
    TW_TRY(tw_trainer_set(trainer, TW_WEIGHTS, added->mean, means, bytes));
    return tw_trainer_set(trainer, TW_WEIGHTS, added->deviation, deviations, bytes);
}

tw_status tw_standardize_measure(tw_trainer *trainer, tw_loader *training)
{
    if (!trainer->standardization.mean)
        return NULL;
    tw_arena scratch = {.context = trainer->arena.context};
    tw_status status = measure(trainer, training, &scratch);
    tw_arena_release(&scratch);
    if (!status)
        trainer->standardization = (tw_standardization){0};
    return status;
}

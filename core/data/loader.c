#include "core/data/loader.h"

#include <inttypes.h>

#include "core/data/convert.h"
#include "core/data/csv_feeds.h"
#include "core/data/dataset.h"
#include "core/data/fit.h"
#include "core/data/match.h"

/* A cache line, and the widest vector register. */
#define BATCH_ALIGNMENT ((size_t)64)

typedef struct buffer {
    void *memory;
    unsigned char *start; /* the aligned part of memory */
    size_t capacity;      /* from there, in bytes */
} buffer;

/* One feed, with the array that supplies it and the memory for its part of a batch. */
typedef struct column {
    const tw_array *array;
    tw_shape shape; /* of the whole array, after fitting */
    tw_conversion conversion;
    tw_arena scratch; /* for the latest example, if its array has to decode it */
    int64_t example_count, elements_per_example;
    buffer current, spare;
} column;

struct tw_loader {
    tw_arena arena;
    tw_dataset *dataset;
    tw_csv_table *csv;
    column *columns;
    size_t column_count;
    tw_batch *batch;
};

typedef tw_status (*fit_function)(tw_shape array, tw_shape description, tw_fit *out_fit);

/* The elements last until scratch is used again. */
static tw_status find_example(const column *self, int64_t example, tw_arena *scratch,
                              const void **out_elements)
{
    const tw_array *array = self->array;
    if (array->find_example) {
        tw_arena_release(scratch);
        return array->find_example(array, example, scratch, out_elements);
    }
    size_t offset = (size_t)(example * self->elements_per_example) * tw_dtype_size(array->dtype);
    *out_elements = array->elements.start + offset;
    return NULL;
}

/* ---- Setting up ---- */

static tw_status check_range(column *self)
{
    if (!tw_conversion_narrows(&self->conversion) || self->elements_per_example == 0)
        return NULL;
    for (int64_t example = 0; example < self->example_count; example++) {
        const void *elements;
        TW_TRY(find_example(self, example, &self->scratch, &elements));
        TW_TRY(tw_conversion_check_range(&self->conversion, elements, self->elements_per_example,
                                         example));
    }
    return NULL;
}

static tw_status set_up_column(column *self, tw_arena *arena, const tw_feed *feed,
                               tw_normalization normalization, fit_function fit_shape)
{
    const tw_array *array = self->array;
    self->scratch.context = arena->context;
    /* Examples that are found one by one have to stay on axis 0. */
    if (array->find_example)
        fit_shape = tw_fit_examples;
    tw_fit fit;
    TW_TRY(fit_shape(array->shape, feed->description.shape, &fit));
    self->shape = fit.shape;
    self->example_count = fit.shape.rank > 0 ? fit.shape.dims[0] : 1;
    self->elements_per_example = tw_shape_count_between(fit.shape, 1, fit.shape.rank);

    tw_conversion_request request = {.from = array->dtype,
                                     .to = feed->description.dtype,
                                     .is_label = feed->is_label,
                                     .normalization = normalization,
                                     .channel_count = fit.channel_count};
    TW_TRY(tw_conversion_choose(arena, &request, &self->conversion));
    return check_range(self);
}

static tw_status set_up_columns(tw_loader *loader, const tw_dataset *dataset,
                                const tw_loader_config *config, fit_function fit_shape)
{
    tw_arena *arena = &loader->arena;
    tw_normalization normalization;
    TW_TRY(tw_normalization_parse(arena, config->normalize, &normalization));
    TW_TRY(tw_csv_feeds_read(arena, dataset, config, &loader->csv));
    if (!loader->csv)
        TW_TRY(tw_match_require_arrays(arena, dataset, config));
    TW_TRY(tw_batch_create(arena->context, &loader->batch));
    loader->columns = tw_arena_allocate(arena, config->feed_count, sizeof *loader->columns);
    if (!loader->columns)
        return tw_out_of_memory();
    loader->column_count = config->feed_count;

    for (size_t i = 0; i < config->feed_count; i++) {
        const tw_feed *feed = &config->feeds[i];
        column *self = &loader->columns[i];
        self->array = tw_csv_feeds_find(loader->csv, dataset, feed->description.name);
        TW_TRY(tw_annotate(set_up_column(self, arena, feed, normalization, fit_shape),
                           "%s: array '%s'", self->array->path, self->array->name));

        /* An empty tensor holds the feed's place, whichever feed is gathered first. */
        const int64_t no_examples = 0;
        TW_TRY(tw_batch_set(loader->batch, self->array->name, self->conversion.to, 1, &no_examples,
                            NULL));
    }
    return NULL;
}

/* One input may be empty, but without any elements nothing would bound the number of examples. */
static bool has_elements(const tw_loader *loader)
{
    for (size_t i = 0; i < loader->column_count; i++)
        if (loader->columns[i].elements_per_example > 0)
            return true;
    return false;
}

static tw_status check_example_counts(const tw_loader *loader)
{
    if (loader->column_count == 0)
        return tw_fail(TW_INVALID_DATA, "the model has no inputs to feed examples to");

    const column *first = &loader->columns[0];
    for (size_t i = 1; i < loader->column_count; i++) {
        const column *other = &loader->columns[i];
        if (other->example_count != first->example_count)
            return tw_fail(TW_INVALID_DATA,
                           "%s: array '%s' has %" PRId64 " examples, but '%s' in %s has %" PRId64,
                           other->array->path, other->array->name, other->example_count,
                           first->array->name, first->array->path, first->example_count);
    }
    if (first->example_count == 0)
        return tw_fail(TW_INVALID_DATA, "%s: array '%s' has no examples", first->array->path,
                       first->array->name);
    if (!has_elements(loader))
        return tw_fail(
            TW_INVALID_DATA, "%s: array '%s' has the shape %s, so its examples are empty",
            first->array->path, first->array->name, tw_shape_format(first->array->shape).text);
    return NULL;
}

static bool normalizes(const tw_loader *loader)
{
    for (size_t i = 0; i < loader->column_count; i++)
        if (loader->columns[i].conversion.tables)
            return true;
    return false;
}

static tw_status create(tw_context *context, const tw_dataset *dataset,
                        const tw_loader_config *config, bool is_whole, tw_loader **out_loader)
{
    *out_loader = NULL;
    tw_loader *loader = tw_allocate(context, 1, sizeof *loader);
    if (!loader)
        return tw_out_of_memory();
    loader->arena.context = tw_context_retain(context);
    loader->dataset = tw_dataset_retain(dataset);

    tw_status status =
        set_up_columns(loader, dataset, config, is_whole ? tw_fit_whole : tw_fit_examples);
    if (!status && !is_whole)
        status = check_example_counts(loader);
    if (status) {
        tw_loader_destroy(loader);
        return status;
    }

    tw_match_report_unused(context, dataset, config);
    if (config->normalize && !normalizes(loader))
        tw_log(context, TW_LOG_WARNING,
               "normalize has no effect, since it applies only to u8 arrays for float inputs");
    *out_loader = loader;
    return NULL;
}

tw_status tw_loader_create(tw_context *context, const tw_dataset *dataset,
                           const tw_loader_config *config, tw_loader **out_loader)
{
    return create(context, dataset, config, false, out_loader);
}

tw_status tw_loader_create_whole(tw_context *context, const tw_dataset *dataset,
                                 const tw_loader_config *config, tw_loader **out_loader)
{
    return create(context, dataset, config, true, out_loader);
}

void tw_loader_destroy(tw_loader *loader)
{
    if (!loader)
        return;
    tw_context *context = loader->arena.context;
    for (size_t i = 0; i < loader->column_count; i++) {
        tw_free(context, loader->columns[i].current.memory);
        tw_free(context, loader->columns[i].spare.memory);
        tw_arena_release(&loader->columns[i].scratch);
    }
    tw_csv_table_release(context, loader->csv);
    tw_dataset_destroy(loader->dataset);
    tw_batch_destroy(loader->batch);
    tw_arena_release(&loader->arena);
    tw_free(context, loader);
    tw_context_destroy(context);
}

int64_t tw_loader_example_count(const tw_loader *loader)
{
    return loader && loader->column_count > 0 ? loader->columns[0].example_count : 0;
}

const tw_csv_table *tw_loader_csv(const tw_loader *loader)
{
    return loader->csv;
}

const char *tw_loader_source(const tw_loader *loader, size_t feed)
{
    return loader->columns[feed].array->path;
}

/* ---- Gathering ---- */

static tw_status reserve(tw_context *context, buffer *self, size_t bytes)
{
    if (self->memory && bytes <= self->capacity)
        return NULL;
    unsigned char *memory = tw_allocate_uninitialized(context, bytes + BATCH_ALIGNMENT - 1);
    if (!memory)
        return tw_out_of_memory();
    tw_free(context, self->memory);
    self->memory = memory;
    self->start = memory + -(uintptr_t)memory % BATCH_ALIGNMENT;
    self->capacity = bytes;
    return NULL;
}

/* Makes the column's buffer the batch's tensor, of this shape. */
static tw_status place_in_batch(tw_loader *loader, column *self, const tw_shape *shape)
{
    tw_dtype dtype = self->conversion.to;
    TW_TRY(reserve(loader->arena.context, &self->current, tw_shape_bytes(*shape, dtype)));
    return tw_batch_set(loader->batch, self->array->name, dtype, shape->rank, shape->dims,
                        self->current.start);
}

static tw_status convert_example(const column *self, int64_t example, tw_arena *scratch,
                                 const buffer *target, int64_t row)
{
    const tw_conversion *conversion = &self->conversion;
    int64_t count = self->elements_per_example;
    const void *source;
    TW_TRY(find_example(self, example, scratch, &source));
    size_t target_offset = (size_t)(row * count) * tw_dtype_size(conversion->to);
    conversion->run(conversion, source, target->start + target_offset, count);
    return NULL;
}

static tw_status place_examples(tw_loader *loader, column *self, int64_t count)
{
    tw_shape shape = self->shape;
    shape.dims[0] = count;
    if (!tw_shape_is_valid(shape))
        return tw_fail(TW_INVALID_ARGUMENT, "cannot gather a batch of %" PRId64 " examples", count);
    return place_in_batch(loader, self, &shape);
}

static tw_status gather_column(tw_loader *loader, column *self, const int64_t *examples,
                               int64_t count)
{
    TW_TRY(place_examples(loader, self, count));
    for (int64_t row = 0; row < count; row++) {
        if (examples[row] < 0 || examples[row] >= self->example_count)
            return tw_fail(TW_INVALID_ARGUMENT,
                           "cannot gather example %" PRId64 ", expected 0 to %" PRId64,
                           examples[row], self->example_count - 1);
        TW_TRY(convert_example(self, examples[row], &self->scratch, &self->current, row));
    }
    return NULL;
}

tw_status tw_loader_gather(tw_loader *loader, const int64_t *examples, int64_t count,
                           const tw_batch **out_batch)
{
    TW_REQUIRE(out_batch);
    *out_batch = NULL;
    TW_REQUIRE(loader);
    if (count > 0)
        TW_REQUIRE(examples);
    for (size_t i = 0; i < loader->column_count; i++)
        TW_TRY(gather_column(loader, &loader->columns[i], examples, count));
    *out_batch = loader->batch;
    return NULL;
}

tw_status tw_loader_gather_feed(tw_loader *loader, size_t feed, const int64_t *examples,
                                int64_t count, const tw_tensor **out_tensor)
{
    *out_tensor = NULL;
    TW_TRY(gather_column(loader, &loader->columns[feed], examples, count));
    *out_tensor = tw_batch_at(loader->batch, feed);
    return NULL;
}

tw_status tw_loader_gather_some(tw_loader *loader, const bool *wanted, const int64_t *examples,
                                int64_t count, const tw_batch **out_batch)
{
    *out_batch = NULL;
    for (size_t i = 0; i < loader->column_count; i++) {
        column *self = &loader->columns[i];
        TW_TRY(wanted[i] ? gather_column(loader, self, examples, count)
                         : place_examples(loader, self, count));
    }
    *out_batch = loader->batch;
    return NULL;
}

tw_status tw_loader_whole(tw_loader *loader, const tw_batch **out_batch)
{
    *out_batch = NULL;
    for (size_t i = 0; i < loader->column_count; i++) {
        column *self = &loader->columns[i];
        TW_TRY(place_in_batch(loader, self, &self->shape));
        /* A file of no elements can claim any number of examples. */
        if (self->elements_per_example == 0)
            continue;
        for (int64_t example = 0; example < self->example_count; example++)
            TW_TRY(convert_example(self, example, &self->scratch, &self->current, example));
    }
    *out_batch = loader->batch;
    return NULL;
}

/* ---- The spare buffers ---- */

tw_status tw_loader_reserve_both(tw_loader *loader, int64_t count)
{
    for (size_t i = 0; i < loader->column_count; i++) {
        column *self = &loader->columns[i];
        TW_TRY(place_examples(loader, self, count));
        TW_TRY(reserve(loader->arena.context, &self->spare, self->current.capacity));
    }
    return NULL;
}

bool tw_loader_fill_spare(const tw_loader *loader, const int64_t *examples, int64_t count)
{
    tw_arena no_memory = {0};
    tw_status status = NULL;
    for (size_t i = 0; i < loader->column_count; i++) {
        const column *self = &loader->columns[i];
        for (int64_t row = 0; row < count && !status; row++)
            status = convert_example(self, examples[row], &no_memory, &self->spare, row);
    }
    bool is_filled = !status;
    tw_status_destroy(status);
    return is_filled;
}

const void *tw_loader_spare_elements(const tw_loader *loader, size_t feed)
{
    return loader->columns[feed].spare.start;
}

tw_status tw_loader_take_spare(tw_loader *loader, int64_t count, const tw_batch **out_batch)
{
    *out_batch = NULL;
    for (size_t i = 0; i < loader->column_count; i++) {
        column *self = &loader->columns[i];
        buffer filled = self->spare;
        self->spare = self->current;
        self->current = filled;
        TW_TRY(place_examples(loader, self, count));
    }
    *out_batch = loader->batch;
    return NULL;
}

#include "tests/fuzz/arrays.h"

#include <string.h>

#include "core/base/map.h"
#include "core/data/loader.h"

enum {
    MOST_ARRAYS_USED = 4,
    /* A small compressed file can hold many elements, and converting them would only take time. */
    MOST_ELEMENTS_CONVERTED = 4096
};

tw_status tw_fuzz_open_data(const tw_fuzz_input *input, const char *name, const char *path,
                            tw_dataset **out_dataset)
{
    tw_fuzz_expect_ok(tw_dataset_create(input->context, out_dataset));
    const char *source = name ? tw_arena_format(input->arena, "%s=%s", name, path) : path;
    tw_status status = tw_dataset_add(*out_dataset, source);
    if (!status)
        return NULL;
    tw_dataset_destroy(*out_dataset);
    *out_dataset = NULL;
    if (!strstr(tw_status_message(status), path))
        tw_fuzz_report_finding("the error does not name the file: %s", tw_status_message(status));
    return status;
}

static uint64_t hash_batch(const tw_batch *batch)
{
    const tw_tensor *tensor = tw_batch_at(batch, 0);
    return tw_hash(tensor->data, tw_shape_bytes(tensor->shape, tensor->dtype));
}

static uint64_t hash_elements(const tw_fuzz_input *input, const tw_dataset *dataset,
                              const tw_array *array)
{
    TW_FUZZ_CHECK(tw_shape_is_valid(array->shape));
    if (!array->find_example)
        return tw_hash(array->elements.start, tw_shape_bytes(array->shape, array->dtype));

    tw_feed feed = {.description = {array->name, array->dtype, array->shape, NULL}};
    tw_loader_config config = {.feeds = &feed, .feed_count = 1};
    tw_loader *loader;
    const tw_batch *batch;
    tw_fuzz_expect_ok(tw_loader_create_whole(input->context, dataset, &config, &loader));
    tw_fuzz_expect_ok(tw_loader_whole(loader, &batch));
    uint64_t hash = hash_batch(batch);
    tw_loader_destroy(loader);
    return hash;
}

/* An input of a model, which the array may or may not fit. */
static tw_feed choose_feed(const tw_array *array, uint64_t choice)
{
    static const tw_dtype dtypes[] = {TW_F32, TW_F64, TW_F16, TW_BF16, TW_I64,
                                      TW_I32, TW_U8,  TW_U64, TW_BOOL};
    const tw_shape shapes[] = {
        {.rank = TW_FREE},
        array->shape,
        TW_SCALAR_SHAPE,
        TW_SHAPE(TW_FREE),
        TW_SHAPE(TW_FREE, 6),
        TW_SHAPE(TW_FREE, 1, 3, 2),
        TW_SHAPE(TW_FREE, TW_FREE, TW_FREE, TW_FREE),
    };
    return (tw_feed){
        .description.name = array->name,
        .description.dtype = dtypes[tw_hash_combine(choice, 1) % TW_COUNT_OF(dtypes)],
        .description.shape = shapes[tw_hash_combine(choice, 2) % TW_COUNT_OF(shapes)],
        .is_label = choice % 2,
    };
}

/* Once a loader has accepted the data, gathering from it must work. */
static void gather_examples(const tw_fuzz_input *input, const tw_dataset *dataset,
                            const tw_loader_config *config)
{
    tw_loader *loader;
    if (tw_fuzz_consume(tw_loader_create(input->context, dataset, config, &loader)) != TW_OK)
        return;
    int64_t count = tw_loader_example_count(loader);
    const int64_t examples[] = {count - 1, 0, count / 2};
    const tw_batch *batch;
    tw_fuzz_expect_ok(tw_loader_gather(loader, examples, TW_COUNT_OF(examples), &batch));
    TW_FUZZ_CHECK(tw_batch_at(batch, 0)->shape.dims[0] == TW_COUNT_OF(examples));
    hash_batch(batch);
    tw_loader_destroy(loader);
}

static void gather_whole(const tw_fuzz_input *input, const tw_dataset *dataset,
                         const tw_loader_config *config, const tw_array *array)
{
    tw_loader *loader;
    if (tw_fuzz_consume(tw_loader_create_whole(input->context, dataset, config, &loader)) != TW_OK)
        return;
    const tw_batch *batch;
    tw_fuzz_expect_ok(tw_loader_whole(loader, &batch));
    TW_FUZZ_CHECK(tw_shape_count(tw_batch_at(batch, 0)->shape) == tw_shape_count(array->shape));
    hash_batch(batch);
    tw_loader_destroy(loader);
}

void tw_fuzz_use_data(const tw_fuzz_input *input, const tw_dataset *dataset)
{
    static const char *const normalizations[] = {NULL, "0.5,2", "0,1:1,2:2,3"};
    const tw_array *array;
    for (size_t i = 0; i < MOST_ARRAYS_USED && (array = tw_dataset_at(dataset, i)); i++) {
        uint64_t choice = tw_hash_combine(hash_elements(input, dataset, array), input->size);
        if (tw_shape_count(array->shape) > MOST_ELEMENTS_CONVERTED)
            continue;
        tw_feed feed = choose_feed(array, choice);
        tw_loader_config config = {
            .feeds = &feed,
            .feed_count = 1,
            .normalize = normalizations[choice % TW_COUNT_OF(normalizations)],
        };
        gather_examples(input, dataset, &config);
        gather_whole(input, dataset, &config, array);
    }
}

static void expect_same_arrays(const tw_fuzz_input *input, const tw_dataset *first,
                               const tw_dataset *second)
{
    size_t count = 0;
    for (const tw_array *array; (array = tw_dataset_at(first, count)); count++) {
        const tw_array *other = tw_dataset_find(second, array->name);
        TW_FUZZ_CHECK(other && other->dtype == array->dtype);
        TW_FUZZ_CHECK(tw_shape_equal(other->shape, array->shape));
        TW_FUZZ_CHECK(hash_elements(input, second, other) == hash_elements(input, first, array));
    }
    TW_FUZZ_CHECK(!tw_dataset_at(second, count));
}

void tw_fuzz_expect_same_data(const tw_fuzz_input *input, const tw_dataset *dataset,
                              const char *name, const char *path)
{
    tw_dataset *other;
    tw_status status = tw_fuzz_open_data(input, name, path, &other);
    if (!dataset) {
        TW_FUZZ_CHECK(tw_fuzz_consume(status) != TW_OK);
        return;
    }
    tw_fuzz_expect_ok(status);
    expect_same_arrays(input, dataset, other);
    tw_dataset_destroy(other);
}

/* CSV files. The parts are a file, feature-columns, label-column, and the JSON in which a model
 * remembers its columns and classes. An empty part is left unset. */
#include "core/base/map.h"
#include "core/data/csv.h"
#include "core/data/loader.h"
#include "tests/fuzz/arrays.h"

static const char *take_option(tw_fuzz_input *rest)
{
    const char *text = tw_fuzz_take_text(rest);
    return text[0] != '\0' ? text : NULL;
}

static uint64_t hash_table(tw_loader *loader)
{
    uint64_t hash = 0;
    for (int64_t example = 0; example < tw_loader_example_count(loader); example++) {
        const tw_batch *batch;
        tw_fuzz_expect_ok(tw_loader_gather(loader, &example, 1, &batch));
        const tw_tensor *tensor;
        for (size_t i = 0; (tensor = tw_batch_at(batch, i)); i++) {
            size_t size = tw_shape_bytes(tensor->shape, tensor->dtype);
            hash = tw_hash_combine(hash, tw_hash(tensor->data, size));
        }
    }
    return hash;
}

/* A model that has been trained on the file must read it the same way again. */
static tw_status read_twice(const tw_fuzz_input *input, const tw_dataset *dataset,
                            tw_loader_config config)
{
    tw_loader *first;
    tw_loader *second;
    TW_TRY(tw_loader_create(input->context, dataset, &config, &first));
    const tw_csv_schema *schema = &tw_loader_csv(first)->schema;
    tw_fuzz_expect_ok(tw_csv_schema_format(schema, input->arena, &config.csv.known_schema));
    tw_fuzz_expect_ok(tw_loader_create(input->context, dataset, &config, &second));
    TW_FUZZ_CHECK(hash_table(first) == hash_table(second));
    tw_loader_destroy(first);
    tw_loader_destroy(second);
    return NULL;
}

/* The status is that for a classifier with any number of features. */
static tw_status read_for_models(const tw_fuzz_input *input, const tw_dataset *dataset,
                                 tw_csv_options options)
{
    const tw_feed classifier[] = {{{"x", TW_F32, TW_SHAPE(TW_FREE, TW_FREE), NULL}, false},
                                  {{"label", TW_I64, TW_SHAPE(TW_FREE), NULL}, true}};
    const tw_feed regression[] = {{{"x", TW_F16, TW_SHAPE(TW_FREE, 3), NULL}, false},
                                  {{"label", TW_F32, TW_SHAPE(TW_FREE, 1), NULL}, true}};
    const tw_feed unlabelled[] = {{{"x", TW_I32, TW_SHAPE(TW_FREE, 1, 3), NULL}, false}};
    tw_fuzz_consume(read_twice(input, dataset, (tw_loader_config){regression, 2, NULL, options}));
    tw_fuzz_consume(read_twice(input, dataset, (tw_loader_config){unlabelled, 1, NULL, options}));
    options.classifies = true;
    return read_twice(input, dataset, (tw_loader_config){classifier, 2, NULL, options});
}

tw_status tw_fuzz_csv(const tw_fuzz_input *input)
{
    tw_fuzz_input rest = *input;
    tw_fuzz_input file = tw_fuzz_take_part(&rest);
    tw_csv_options options = {.feature_columns = take_option(&rest)};
    options.label_column = take_option(&rest);
    options.known_schema = take_option(&rest);

    const char *path = tw_fuzz_write_file(input, "input.csv", file.bytes, file.size);
    tw_dataset *dataset;
    TW_TRY(tw_fuzz_open_data(input, NULL, path, &dataset));
    tw_status status = tw_dataset_csv(dataset) ? read_for_models(input, dataset, options) : NULL;
    tw_dataset_destroy(dataset);
    return status;
}

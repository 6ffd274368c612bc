#include "core/train/csv_data.h"

#include <inttypes.h>
#include <string.h>

#include "core/data/csv.h"

/* A new last layer is for other data than the model has seen. */
const char *tw_csv_data_schema(const tw_trainer *trainer)
{
    const char *learned = trainer->state.weights.parameters.csv_schema;
    if (learned || trainer->settings->parameters.class_count > 0)
        return learned;
    const Onnx__ModelProto *proto = trainer->model->proto;
    return tw_onnx_metadata(proto->metadata_props, proto->n_metadata_props, TW_CSV_SCHEMA_KEY);
}

tw_status tw_csv_data_adopt(tw_trainer *trainer, const char *json)
{
    const char **remembered = &trainer->state.weights.parameters.csv_schema;
    if (!json || (*remembered && strcmp(*remembered, json) == 0))
        return NULL;
    const char *copy = tw_arena_copy_text(&trainer->arena, json);
    if (!copy)
        return tw_out_of_memory();
    *remembered = copy;
    return NULL;
}

tw_csv_options tw_csv_data_options(const tw_trainer *trainer)
{
    tw_csv_options options = {.feature_columns = trainer->settings->feature_columns,
                              .label_column = trainer->settings->label_column,
                              .known_schema = tw_csv_data_schema(trainer)};
    const tw_objective *objective = &trainer->state.objective;
    for (size_t i = 0; i < objective->terms.count; i++)
        options.classifies |= tw_loss_classifies(objective->terms.items[i].kind);
    return options;
}

/* A trainer that is fitted again and again keeps one copy. */
static tw_status adopt_schema(tw_trainer *trainer, const tw_csv_schema *schema)
{
    tw_arena scratch = {.context = trainer->arena.context};
    const char *json;
    tw_status status = tw_csv_schema_format(schema, &scratch, &json);
    if (!status)
        status = tw_csv_data_adopt(trainer, json);
    tw_arena_release(&scratch);
    return status;
}

tw_status tw_csv_data_remember(const tw_feeder *training)
{
    tw_trainer *trainer = training->trainer;
    const tw_csv_table *table = tw_loader_csv(training->loader);
    if (table)
        return adopt_schema(trainer, &table->schema);

    const Onnx__ModelProto *proto = trainer->model->proto;
    bool is_outdated =
        !tw_csv_data_schema(trainer) &&
        tw_onnx_metadata(proto->metadata_props, proto->n_metadata_props, TW_CSV_SCHEMA_KEY);
    return is_outdated ? adopt_schema(trainer, &(tw_csv_schema){0}) : NULL;
}

tw_status tw_csv_data_check_classes(const tw_feeder *feeder, int64_t class_count)
{
    const tw_csv_table *table = tw_loader_csv(feeder->loader);
    if (!table || !table->numbered_classes)
        return NULL;
    int64_t count = (int64_t)table->schema.classes.count;
    bool has_gaps = count < class_count && feeder->kind == TW_STEP_EVALUATE;
    if (count <= class_count && !has_gaps)
        return NULL;
    return tw_fail(TW_INVALID_DATA, "%s: found %" PRId64 " classes, expected %" PRId64 "; %s",
                   table->label.path, count, class_count,
                   has_gaps ? "the model does not record their names, so give the labels as numbers"
                            : "correct any misspelt labels, or train with --num-classes");
}

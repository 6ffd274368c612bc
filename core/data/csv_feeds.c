#include "core/data/csv_feeds.h"

#include <string.h>

#include "core/data/data_file.h"
#include "core/data/dataset.h"

bool tw_is_label_name(const char *name)
{
    return strcmp(name, "label") == 0 || strcmp(name, "labels") == 0;
}

static bool takes_labels(const tw_feed *feed, const tw_csv_options *options)
{
    const char *name = feed->description.name;
    return feed->is_label || tw_is_label_name(name) ||
           (options->label_column && strcmp(name, options->label_column) == 0);
}

static tw_status assign_feed(tw_csv_request *request, const tw_feed *feed, bool is_label)
{
    const tw_tensor **slot = is_label ? &request->label : &request->features;
    if (*slot)
        return tw_fail(TW_INVALID_DATA,
                       "%s: a CSV file fills one input and one label, but both '%s' and '%s' need "
                       "data; add one of them as NAME=FILE.npy",
                       request->path, (*slot)->name, feed->description.name);
    *slot = &feed->description;
    return NULL;
}

static tw_status assign_feeds(tw_csv_request *request, const tw_data_file *file,
                              const tw_dataset *dataset, const tw_loader_config *config)
{
    for (size_t i = 0; i < config->feed_count; i++) {
        const tw_feed *feed = &config->feeds[i];
        if (!tw_dataset_find(dataset, feed->description.name))
            TW_TRY(assign_feed(request, feed, takes_labels(feed, &config->csv)));
    }
    if (!request->features)
        return tw_fail(TW_INVALID_DATA,
                       "%s: no input is left for this file to fill; leave it or another source out",
                       file->path);
    if (file->given_name && strcmp(file->given_name, request->features->name) != 0)
        return tw_fail(TW_INVALID_ARGUMENT, "%s: the file fills the input '%s', so leave out '%s='",
                       file->path, request->features->name, file->given_name);
    return NULL;
}

tw_status tw_csv_feeds_read(tw_arena *arena, const tw_dataset *dataset,
                            const tw_loader_config *config, tw_csv_table **out_table)
{
    *out_table = NULL;
    const tw_csv_options *options = &config->csv;
    const tw_data_file *file = tw_dataset_csv(dataset);
    if (!file) {
        if (options->feature_columns || options->label_column)
            tw_log(arena->context, TW_LOG_WARNING,
                   "feature-columns and label-column have no effect on data without a CSV file");
        return NULL;
    }

    tw_csv_request request = {.path = file->path,
                              .file = &file->mapping,
                              .feature_columns = options->feature_columns,
                              .label_column = options->label_column};
    TW_TRY(assign_feeds(&request, file, dataset, config));
    request.label_is_class =
        request.label && (options->classifies || !tw_dtype_is_float(request.label->dtype));
    if (options->known_schema)
        TW_TRY(tw_csv_schema_parse(options->known_schema, arena, &request.known));

    *out_table = tw_arena_allocate(arena, 1, sizeof **out_table);
    return *out_table ? tw_csv_read(&request, arena, *out_table) : tw_out_of_memory();
}

const tw_array *tw_csv_feeds_find(const tw_csv_table *table, const tw_dataset *dataset,
                                  const char *name)
{
    if (table && strcmp(table->features.name, name) == 0)
        return &table->features;
    if (table && table->label.name && strcmp(table->label.name, name) == 0)
        return &table->label;
    return tw_dataset_find(dataset, name);
}

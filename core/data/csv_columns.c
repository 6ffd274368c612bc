#include "core/data/csv_columns.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_LISTED_COLUMNS = 20
};

typedef struct chooser {
    const tw_csv_request *request;
    const tw_csv_layout *layout;
    tw_arena *arena;
    tw_csv_columns *columns;
} chooser;

static tw_status choose_label(const chooser *self)
{
    const tw_csv_request *request = self->request;
    size_t *label = &self->columns->label;
    const char *name = request->label_column ? request->label_column : request->known.label;
    if (name)
        TW_TRY(tw_csv_layout_find(self->layout, name, label));
    if (*label == TW_NO_COLUMN && !request->label_column)
        TW_TRY(tw_csv_layout_find(self->layout, "label", label));

    if (*label == TW_NO_COLUMN && (request->label || request->label_column))
        return tw_csv_layout_unknown(self->layout, name ? name : "label", "label-column");
    return NULL;
}

static tw_status add_feature(const chooser *self, size_t column)
{
    if (column == self->columns->label)
        return tw_fail(TW_INVALID_DATA,
                       "column '%s' is the label, so it cannot be a feature too; choose others "
                       "with --feature-columns",
                       self->layout->names.items[column]);
    return TW_APPEND(self->arena, &self->columns->features, column) ? NULL : tw_out_of_memory();
}

static tw_status add_named(const chooser *self, const char *name)
{
    size_t column;
    TW_TRY(tw_csv_layout_find(self->layout, name, &column));
    if (column == TW_NO_COLUMN)
        return tw_csv_layout_unknown(self->layout, name, "feature-columns");
    return add_feature(self, column);
}

/* Appends the names in the text of --feature-columns. */
static tw_status split_list(const char *list, tw_arena *arena, tw_text_list *names)
{
    char *rest = tw_arena_copy_text(arena, list);
    if (!rest)
        return tw_out_of_memory();
    while (rest) {
        char *name = strsep(&rest, ",");
        name += strspn(name, " ");
        for (size_t length = strlen(name); length > 0 && name[length - 1] == ' '; length--)
            name[length - 1] = '\0';
        if (!TW_APPEND(arena, names, name))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status add_each(const chooser *self, const tw_text_list *names)
{
    for (size_t i = 0; i < names->count; i++)
        TW_TRY(add_named(self, names->items[i]));
    return NULL;
}

static tw_status add_listed(const chooser *self, const char *list)
{
    tw_text_list names = {0};
    TW_TRY(split_list(list, self->arena, &names));
    return add_each(self, &names);
}

/* A file without a header can follow only training data that had none either. */
static bool follows_training_data(const chooser *self)
{
    const tw_text_list *known = &self->request->known.features;
    for (size_t i = 0; i < known->count && !self->layout->has_header; i++)
        if (!tw_map_find_name(&self->layout->by_name, known->items[i]))
            return false;
    return known->count > 0;
}

/* pandas and R write row numbers in a column without a name, which pandas reads back as this. */
static bool is_unnamed(const char *name)
{
    return *name == '\0' || strcmp(name, "Unnamed: 0") == 0;
}

static tw_status add_all(const chooser *self)
{
    for (size_t i = 0; i < self->layout->names.count; i++) {
        const char *name = self->layout->names.items[i];
        if (i == self->columns->label)
            continue;
        if (is_unnamed(name))
            tw_log(self->arena->context, TW_LOG_NOTICE,
                   "%s: column %zu is left out, since it has no name", self->request->path, i + 1);
        else
            TW_TRY(add_named(self, name));
    }
    return NULL;
}

/* The elements in one example of the input, or TW_FREE. */
static int64_t input_width(tw_shape shape)
{
    if (shape.rank < 1)
        return TW_FREE;
    shape.dims[0] = 1;
    return tw_shape_is_valid(shape) ? tw_shape_count(shape) : TW_FREE;
}

/* NULL when memory runs out. */
static const char *list_features(const chooser *self)
{
    size_t count = self->columns->features.count;
    tw_text names = {.arena = self->arena};
    for (size_t i = 0; i < count && i < MOST_LISTED_COLUMNS; i++)
        tw_text_append_item(&names, self->layout->names.items[self->columns->features.items[i]]);
    if (count > MOST_LISTED_COLUMNS)
        tw_text_append_item(&names, "...");
    return names.failed ? NULL : tw_text_get(&names);
}

/* Nothing else would show that the file has its columns in another order than the model. */
static tw_status report_order(const chooser *self)
{
    if (self->columns->features.count < 2)
        return NULL;
    const char *names = list_features(self);
    if (!names)
        return tw_out_of_memory();
    tw_log(self->arena->context, TW_LOG_NOTICE,
           "%s: the input '%s' takes the columns in the file's order (%s); --feature-columns "
           "chooses another",
           self->request->path, self->request->features->name, names);
    return NULL;
}

static tw_status check_width(const chooser *self)
{
    const tw_tensor *input = self->request->features;
    int64_t width = input_width(input->shape);
    size_t count = self->columns->features.count;
    if (count == 0)
        return tw_fail(TW_INVALID_DATA, "no column is left to fill the input '%s'", input->name);
    if (width == TW_FREE || (size_t)width == count)
        return NULL;

    const char *names = list_features(self);
    if (!names)
        return tw_out_of_memory();
    return tw_fail(TW_INVALID_DATA,
                   "found %zu feature columns (%s), expected %" PRId64 " for the input '%s'; "
                   "choose them with --feature-columns",
                   count, names, width, input->name);
}

tw_status tw_csv_columns_expect(const tw_csv_request *request, tw_arena *arena,
                                tw_text_list *out_names)
{
    *out_names = (tw_text_list){0};
    const char *labels[] = {"label", request->label_column, request->known.label};
    for (size_t i = 0; i < TW_COUNT_OF(labels); i++)
        if (labels[i] && !TW_APPEND(arena, out_names, labels[i]))
            return tw_out_of_memory();
    for (size_t i = 0; i < request->known.features.count; i++)
        if (!TW_APPEND(arena, out_names, request->known.features.items[i]))
            return tw_out_of_memory();
    return request->feature_columns ? split_list(request->feature_columns, arena, out_names) : NULL;
}

tw_status tw_csv_columns_choose(const tw_csv_request *request, const tw_csv_layout *layout,
                                tw_arena *arena, tw_csv_columns *out_columns)
{
    *out_columns = (tw_csv_columns){.label = TW_NO_COLUMN};
    const chooser self = {request, layout, arena, out_columns};
    TW_TRY(choose_label(&self));
    if (request->feature_columns) {
        TW_TRY(add_listed(&self, request->feature_columns));
        return check_width(&self);
    }
    if (follows_training_data(&self)) {
        TW_TRY(tw_annotate(add_each(&self, &request->known.features),
                           "looking for the training columns"));
        return check_width(&self);
    }
    TW_TRY(add_all(&self));
    TW_TRY(check_width(&self));
    return report_order(&self);
}

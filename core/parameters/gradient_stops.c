#include "core/parameters/gradient_stops.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/parameters/steps.h"
#include "ops/ops.h"

enum {
    EMBEDDING_PADDING = 2 /* among the arguments of embedding */
};

typedef struct stop {
    bool is_whole;
    int64_t
        padding_row; /* otherwise: the tensor is a lookup, which stops where it gives this row */
} stop;

typedef struct collector {
    tw_survey *survey;
    tw_arena *arena;
    tw_gradient_stops *stops;
} collector;

/* Borrows name, and replaces an earlier stop. */
static tw_status add_stop(const collector *self, const char *name, stop added)
{
    stop *copy = tw_arena_copy(self->arena, &added, sizeof added);
    if (!copy || !tw_map_put_name(&self->stops->by_name, self->arena, name, copy))
        return tw_out_of_memory();
    return NULL;
}

/* A number that is too large comes out as the largest. */
static bool parse_row(const char *text, int64_t *out_row)
{
    char *end;
    *out_row = strtoll(text, &end, 10);
    return end != text && *end == '\0';
}

static bool is_lookup(const Onnx__NodeProto *node)
{
    const Onnx__AttributeProto *axis = tw_onnx_attribute(node, "axis");
    return tw_onnx_node_is(node, "Gather") && (!axis || axis->i == 0);
}

/* The owner of the initializer that a lookup reads. */
static size_t table_of(const tw_survey *survey, const Onnx__NodeProto *lookup)
{
    size_t table = tw_survey_find(survey, tw_survey_source(survey, tw_onnx_input(lookup, 0)));
    return table == TW_NO_INITIALIZER ? table : survey->choices[table].owner;
}

/* A table that does not train needs no stop. */
static tw_status add_padding(const collector *self, const Onnx__NodeProto *lookup, int64_t row)
{
    size_t table = table_of(self->survey, lookup);
    if (table != TW_NO_INITIALIZER && self->survey->choices[table].role != TW_ROLE_PARAMETER)
        return NULL;
    return add_stop(self, tw_onnx_output(lookup, 0), (stop){.padding_row = row});
}

static tw_status add_recorded_padding(const collector *self, const Onnx__NodeProto *lookup)
{
    tw_call call;
    TW_TRY(tw_call_read(lookup, self->survey->arena, &call));
    int64_t row;
    if (strcmp(call.op, "embedding") != 0 || call.arguments.count <= EMBEDDING_PADDING ||
        !parse_row(call.arguments.items[EMBEDDING_PADDING], &row) || row < 0)
        return NULL;
    return add_padding(self, lookup, row);
}

static tw_status parse_padding(tw_survey *survey, const char *text, size_t *out_table,
                               int64_t *out_row)
{
    const char *sign = strrchr(text, '=');
    if (!sign || !parse_row(sign + 1, out_row))
        return tw_fail(TW_INVALID_ARGUMENT, "padding-index: found '%s', expected NAME=ROW", text);
    const char *name = tw_arena_format(survey->arena, "%.*s", (int)(sign - text), text);
    if (!name)
        return tw_out_of_memory();
    TW_TRY(tw_survey_resolve(survey, "padding-index", name, out_table));

    tw_shape shape = tw_survey_tensor(survey, *out_table)->shape;
    int64_t rows = shape.rank > 0 ? shape.dims[0] : 0;
    if (*out_row < -rows || *out_row >= rows)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "padding-index: '%s' has %" PRId64 " rows, so it has no row %s", name, rows,
                       sign + 1);
    if (*out_row < 0)
        *out_row += rows;
    return NULL;
}

static tw_status add_declared_padding(const collector *self, const char *text)
{
    tw_survey *survey = self->survey;
    size_t table;
    int64_t row;
    TW_TRY(parse_padding(survey, text, &table, &row));

    const Onnx__GraphProto *graph = survey->model->proto->graph;
    bool is_looked_up = false;
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        if (is_lookup(node) && table_of(survey, node) == survey->choices[table].owner) {
            is_looked_up = true;
            TW_TRY(add_padding(self, node, row));
        }
    }
    if (!is_looked_up)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "padding-index: no Gather node of the main graph takes rows of '%s'",
                       tw_survey_tensor(survey, table)->name);
    return NULL;
}

static tw_status refuse_unknown_tensor(const tw_model *model, const char *name)
{
    const Onnx__GraphProto *graph = model->proto->graph;
    tw_suggestion suggestion = {.wanted = name};
    tw_suggestion_offer(&suggestion, graph->output[0]->name);
    for (size_t i = 0; i < graph->n_initializer; i++)
        tw_suggestion_offer(&suggestion, graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            tw_suggestion_offer(&suggestion, graph->node[i]->output[j]);
    return tw_fail(TW_INVALID_ARGUMENT,
                   "stop-gradient: the main graph has no tensor '%s'; did you mean '%s'?", name,
                   suggestion.nearest);
}

tw_status tw_find_gradient_stops(tw_survey *survey, tw_arena *arena, tw_gradient_stops *out_stops)
{
    *out_stops = (tw_gradient_stops){0};
    const collector self = {survey, arena, out_stops};
    const tw_parameter_options *options = survey->options;
    const Onnx__GraphProto *graph = survey->model->proto->graph;
    for (size_t i = 0; i < graph->n_node; i++)
        if (is_lookup(graph->node[i]))
            TW_TRY(add_recorded_padding(&self, graph->node[i]));
    for (size_t i = 0; i < options->padding_index.count; i++)
        TW_TRY(add_declared_padding(&self, options->padding_index.items[i]));

    for (size_t i = 0; i < options->stop_gradient.count; i++) {
        const char *name = options->stop_gradient.items[i];
        if (!tw_uses_defines(&survey->uses, name))
            return refuse_unknown_tensor(survey->model, name);
        TW_TRY(add_stop(&self, name, (stop){.is_whole = true}));
    }
    return NULL;
}

/* Works on the rows that were looked up, which are far fewer than the table's. */
static tw_value *stop_at_row(tw_value *table, tw_value *indices, int64_t row, tw_value *rows)
{
    tw_graph *graph = rows->graph;
    tw_shape shape = indices->shape;
    while (shape.rank < rows->shape.rank)
        shape.dims[shape.rank++] = 1;
    tw_value *wide = tw_reshape(tw_cast(indices, TW_I64), shape);
    tw_value *is_padding =
        tw_or(tw_equal(wide, tw_integer(graph, TW_I64, row)),
              tw_equal(wide, tw_integer(graph, TW_I64, row - table->shape.dims[0])));
    return tw_select(is_padding, tw_stop_gradient(rows), rows);
}

tw_value *tw_apply_gradient_stop(const void *stops, const char *name, tw_value *const *inputs,
                                 tw_value *value)
{
    const stop *found = tw_map_find_name(&((const tw_gradient_stops *)stops)->by_name, name);
    if (!found)
        return value;
    if (found->is_whole)
        return tw_stop_gradient(value);
    return stop_at_row(inputs[0], inputs[1], found->padding_row, value);
}

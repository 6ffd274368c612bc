/* Training the values of Constant nodes: they are initializers until the model is saved. */
#include "core/data/csv_schema.h"
#include "core/onnx/write.h"
#include "core/parameters/steps.h"

tw_status tw_lift_constants(tw_survey *survey, tw_edit *edit)
{
    const Onnx__GraphProto *graph = survey->model->proto->graph;
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        tw_tensor value;
        TW_TRY(tw_read_constant_node(survey->model, node, survey->arena, &value));
        if (!value.data)
            continue;
        if (node->attribute[0]->t)
            tw_edit_share_tensor(edit, node->attribute[0]->t, value.name);
        else
            tw_edit_add_tensor(edit, &value);
        tw_edit_remove_node(edit, i);
        if (!TW_APPEND(survey->arena, &survey->lifted, (tw_lifted_node){node, i}))
            return tw_out_of_memory();
    }
    return NULL;
}

static tw_status restore_constants(const tw_parameters *parameters, const void *const *values,
                                   tw_model **model)
{
    tw_edit edit;
    TW_TRY(tw_edit_begin(*model, &edit));
    for (size_t i = 0; i < parameters->model->initializers.count; i++) {
        tw_tensor value = parameters->model->initializers.items[i].tensor;
        value.data = values[i];
        if (parameters->choices[i].is_constant_node && value.data)
            tw_edit_set_constant(&edit, parameters->choices[i].node_index, &value);
    }
    return tw_edit_finish(&edit, NULL, model);
}

static tw_status record_schema(const char *schema, tw_model **model)
{
    tw_edit edit;
    TW_TRY(tw_edit_begin(*model, &edit));
    tw_edit_set_model_metadata(&edit, TW_CSV_SCHEMA_KEY, schema);
    return tw_edit_finish(&edit, NULL, model);
}

tw_status tw_parameters_write(const tw_parameters *parameters, const void *const *values,
                              const char *path)
{
    size_t count = parameters->model->initializers.count;
    bool has_lifted = count > 0 && parameters->choices[count - 1].is_constant_node;

    /* Lifting was the last edit, so the model before it has all the other initializers. */
    tw_model *model = tw_model_retain(has_lifted ? parameters->model->base : parameters->model);
    tw_status status = has_lifted ? restore_constants(parameters, values, &model) : NULL;
    if (!status && parameters->csv_schema)
        status = record_schema(parameters->csv_schema, &model);
    if (!status)
        status = tw_model_write(model, values, path);
    tw_model_destroy(model);
    return status;
}

/* Telling the user what was repaired, and what the export has lost for good. */
#include <string.h>

#include "core/base/scalar.h"
#include "core/parameters/steps.h"

enum {
    DROPOUT_RATIO = 1,
    DROPOUT_MODE = 2,
    ATTENTION_DROPOUT = 4, /* among the arguments of scaled_dot_product_attention */
};

static tw_status remark_on_sharing(tw_survey *survey)
{
    TW_TRY(tw_examples_remark(
        &survey->merges.guessed, survey, TW_LOG_WARNING, "the file lacks",
        ", which is taken to have been merged with an equal parameter of its module and is "
        "separated from it; that is wrong if it is tied or unused" TW_EXPORT_REMEDY));
    TW_TRY(tw_examples_remark(
        &survey->merges.unclear, survey, TW_LOG_WARNING, "several nodes share",
        ", and the file does not show whether that is a tie or the export merged equal values; if "
        "it is no tie, use --untie NAME" TW_EXPORT_REMEDY));

    for (size_t i = 0; i < survey->count; i++)
        if (survey->choices[i].role == TW_ROLE_TIED)
            TW_TRY(tw_survey_remark(survey, TW_LOG_NOTICE,
                                    "'%s' is %s; they train as one parameter",
                                    tw_survey_tensor(survey, i)->name, survey->choices[i].reason));
    return NULL;
}

/* ---- Parameters that were folded or deleted ---- */

/* The second name is the TorchScript exporter's for a weight that it has computed. */
static bool has_absorbed_batch_norm(const tw_survey *survey, size_t index)
{
    const tw_tensor *tensor = tw_survey_tensor(survey, index);
    return tensor->shape.rank > 1 && (tw_mark_is_stripped(&survey->marks.items[index]) ||
                                      tw_starts_with(tensor->name, "onnx::Conv_"));
}

/* Whether it is folded from a parameter that is also there in a form to which it is not tied. */
static bool has_come_loose(const tw_survey *survey, size_t index)
{
    const tw_choice *choice = &survey->choices[index];
    size_t source = tw_survey_find(survey, choice->name);
    return source != TW_NO_INITIALIZER && source != index && !survey->untied[index];
}

static tw_status warn_of_folding(tw_survey *survey)
{
    tw_examples fused = {.arena = survey->arena};
    tw_examples computed = {.arena = survey->arena};
    for (size_t i = 0; i < survey->count; i++) {
        if (survey->choices[i].role != TW_ROLE_PARAMETER)
            continue;
        if (has_absorbed_batch_norm(survey, i))
            tw_examples_add(&fused, survey->choices[i].name);
        else if (survey->marks.items[i].is_computed || has_come_loose(survey, i))
            tw_examples_add(&computed, survey->choices[i].name);
    }
    TW_TRY(tw_examples_remark(&fused, survey, TW_LOG_WARNING, "the export folded batch norms into",
                              ", so those layers train without normalisation" TW_EXPORT_REMEDY));
    return tw_examples_remark(&computed, survey, TW_LOG_WARNING, "the export folded",
                              " into something else, which trains in its place" TW_EXPORT_REMEDY);
}

/* The optimizer leaves no Constant nodes. Without it, only unused and tied names are left out. */
static bool is_unoptimized(const tw_survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->marks.items[i].folded_from.count > 0)
            return false;
    const Onnx__GraphProto *graph = survey->model->proto->graph;
    for (size_t i = 0; i < graph->n_node; i++)
        if (tw_onnx_node_is(graph->node[i], "Constant"))
            return true;
    return survey->lifted.count > 0;
}

static tw_status warn_of_absences(tw_survey *survey)
{
    const tw_marks *marks = &survey->marks;
    TW_TRY(tw_marks_trace(survey->model, survey->arena, marks));
    bool may_have_vanished = !is_unoptimized(survey);
    tw_examples deleted = {.arena = survey->arena};
    tw_examples vanished = {.arena = survey->arena};
    for (size_t i = 0; i < marks->tensors.count; i++) {
        const tw_module_tensor *tensor = marks->tensors.items[i];
        if (!tensor->is_parameter || tensor->is_in_file)
            continue;
        if (tensor->trace == TW_TRACE_READ)
            tw_examples_add(&deleted, tensor->name);
        else if (tensor->trace == TW_NO_TRACE && may_have_vanished)
            tw_examples_add(&vanished, tensor->name);
    }
    TW_TRY(tw_examples_remark(&deleted, survey, TW_LOG_WARNING, "the export deleted",
                              ", as it does biases that are all zero, so that training cannot "
                              "change them" TW_EXPORT_REMEDY));
    return tw_examples_remark(&vanished, survey, TW_LOG_WARNING, "the export left out",
                              ", which training cannot change; that is harmless if they are unused "
                              "or other names for tied weights, but it also removes ops that add "
                              "0, multiply by 1 or repeat another" TW_EXPORT_REMEDY);
}

/* ---- Modes ---- */

/* PyTorch calls this op for a batch norm that is in training mode. */
static bool has_lost_training_mode(const tw_call *call, const Onnx__NodeProto *node)
{
    const Onnx__AttributeProto *mode = tw_onnx_attribute(node, "training_mode");
    return strcmp(call->op, "_native_batch_norm_legit_functional") == 0 &&
           tw_onnx_node_is(node, "BatchNormalization") && !(mode && mode->i);
}

typedef struct dropout_tally {
    bool any_on;
    tw_examples off;
    const char *call;    /* that the latest nodes come from */
    const char *lacking; /* its name, while it is an attention that waits for its Dropout */
} dropout_tally;

/* Sets *out_zero only if the operand is a known 0 or false. */
static tw_status is_known_zero(tw_survey *survey, const char *name, bool *out_zero)
{
    tw_tensor value;
    TW_TRY(tw_survey_constant(survey, name, &value));
    *out_zero = value.data && tw_shape_count(value.shape) == 1 &&
                tw_load_real(value.dtype, value.data, 0) == 0;
    return NULL;
}

static tw_status tally_dropout(tw_survey *survey, const Onnx__NodeProto *node, dropout_tally *tally)
{
    const char *mode = tw_onnx_input(node, DROPOUT_MODE);
    bool drops_nothing;
    bool is_off;
    TW_TRY(is_known_zero(survey, tw_onnx_input(node, DROPOUT_RATIO), &drops_nothing));
    TW_TRY(is_known_zero(survey, mode, &is_off));
    if (drops_nothing)
        return NULL;
    if (is_off || mode[0] == '\0')
        tw_examples_add(&tally->off, tw_onnx_node_label(node));
    else
        tally->any_on = true;
    return NULL;
}

static bool asks_for_attention_dropout(const tw_call *call)
{
    return strcmp(call->op, "scaled_dot_product_attention") == 0 &&
           call->arguments.count > ATTENTION_DROPOUT &&
           strpbrk(call->arguments.items[ATTENTION_DROPOUT], "123456789") != NULL;
}

static void end_call(dropout_tally *tally)
{
    if (tally->lacking)
        tw_examples_add(&tally->off, tally->lacking);
    tally->lacking = NULL;
}

/* The optimizer removes a Dropout that is off, and then only the call shows that one was asked for.
 * A call's nodes are adjacent. */
static void follow_attention(const tw_call *call, const Onnx__NodeProto *node, dropout_tally *tally)
{
    if (!tally->call || strcmp(call->text, tally->call) != 0) {
        end_call(tally);
        tally->call = call->text;
        if (asks_for_attention_dropout(call))
            tally->lacking = call->module[0] != '\0' ? call->module : tw_onnx_node_label(node);
    }
    if (tw_onnx_node_is(node, "Dropout"))
        tally->lacking = NULL;
}

static tw_status warn_of_nodes(tw_survey *survey)
{
    const Onnx__GraphProto *graph = survey->model->proto->graph;
    tw_examples evaluating = {.arena = survey->arena};
    dropout_tally dropout = {.off.arena = survey->arena};
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        tw_call call;
        TW_TRY(tw_call_read(node, survey->arena, &call));
        if (has_lost_training_mode(&call, node))
            tw_examples_add(&evaluating, call.module);
        if (call.text)
            follow_attention(&call, node, &dropout);
        if (tw_onnx_node_is(node, "Dropout"))
            TW_TRY(tally_dropout(survey, node, &dropout));
    }
    end_call(&dropout);

    TW_TRY(tw_examples_remark(&evaluating, survey, TW_LOG_WARNING,
                              "the export put the batch norm of",
                              " in evaluation mode, though the module was training; export with "
                              "dynamo=False and training=TrainingMode.TRAINING"));
    if (!dropout.any_on)
        return NULL;
    return tw_examples_remark(&dropout.off, survey, TW_LOG_WARNING, "dropout is off in",
                              ", though it is on elsewhere; exporters lose the dropout of "
                              "scaled_dot_product_attention, so load a Hugging Face model with "
                              "attn_implementation=\"eager\"");
}

tw_status tw_remark_on_export(tw_survey *survey)
{
    TW_TRY(remark_on_sharing(survey));
    TW_TRY(warn_of_folding(survey));
    TW_TRY(warn_of_absences(survey));
    return warn_of_nodes(survey);
}

/* ---- The final choices ---- */

static bool changes_in_training(const tw_survey *survey, size_t index)
{
    tw_role role = survey->choices[survey->choices[index].owner].role;
    return role == TW_ROLE_PARAMETER || role == TW_ROLE_STATISTIC;
}

tw_status tw_remark_on_choices(tw_survey *survey)
{
    const tw_examples *restored = &survey->merges.restored;
    if (restored->failed)
        return tw_out_of_memory();
    tw_examples separated = {.arena = survey->arena};
    tw_examples scalars = {.arena = survey->arena};
    for (size_t i = 0; i < survey->count; i++) {
        const char *own_name = tw_survey_tensor(survey, i)->name;
        if (tw_map_find_name(&restored->seen, own_name) && changes_in_training(survey, i))
            tw_examples_add(&separated, survey->choices[i].name);
        if (survey->doubtful[i])
            tw_examples_add(&scalars, own_name);
    }
    TW_TRY(tw_examples_remark(&separated, survey, TW_LOG_NOTICE, "separated",
                              " from equal tensors that the export had merged them with"));
    return tw_examples_remark(&scalars, survey, TW_LOG_NOTICE, "not training",
                              ", since the file does not show whether a scalar is a parameter; if "
                              "it is one, use --train NAME");
}

#include "core/step/decoder.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "core/base/scalar.h"
#include "core/options/options.h"

static tw_decoder_role role_of_name(const char *name)
{
    static const struct {
        const char *pattern;
        tw_decoder_role role;
    } roles[] = {
        {"input_ids", TW_DECODER_TOKENS},
        {"labels", TW_DECODER_LABELS},
        {"attention_mask", TW_DECODER_MASK},
        {"position_ids", TW_DECODER_POSITIONS},
        {"token_type_ids", TW_DECODER_TOKEN_TYPES},
        {"past_key_values*", TW_DECODER_PAST},
        {"use_cache_branch", TW_DECODER_CACHE_SWITCH},
    };
    for (size_t i = 0; i < TW_COUNT_OF(roles); i++)
        if (fnmatch(roles[i].pattern, name, 0) == 0)
            return roles[i].role;
    return TW_DECODER_UNKNOWN;
}

static bool can_take_tokens(const tw_tensor *input)
{
    return tw_dtype_is_integer(input->dtype) &&
           (input->shape.rank == 2 || input->shape.rank == TW_FREE);
}

/* input_ids, or else the first input that could be it under another name. */
static const tw_tensor *find_token_input(const tw_model *model)
{
    const tw_tensor *first = NULL;
    for (size_t i = 0; i < model->inputs.count; i++) {
        const tw_tensor *input = &model->inputs.items[i];
        tw_decoder_role role = role_of_name(input->name);
        if (role == TW_DECODER_TOKENS)
            return can_take_tokens(input) ? input : NULL;
        if (!first && role == TW_DECODER_UNKNOWN && can_take_tokens(input))
            first = input;
    }
    return first;
}

tw_status tw_decoder_describe(const tw_model *model, int64_t length, tw_decoder *out_decoder)
{
    const tw_tensor *tokens = find_token_input(model);
    if (!tokens)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s has no input for tokens; expected integers of the shape [batch, "
                       "sequence], such as 'input_ids'",
                       model->source);

    int64_t fixed = tokens->shape.rank == TW_FREE ? TW_FREE : tokens->shape.dims[1];
    *out_decoder = (tw_decoder){model, tokens, length == TW_NO_INTEGER ? fixed : length};
    if (out_decoder->length < 1)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "%s leaves the length of '%s' open; give one with --sequence-length",
                       model->source, tokens->name);
    if (fixed != TW_FREE && fixed != out_decoder->length)
        return tw_fail(TW_INVALID_ARGUMENT,
                       "sequence-length is %" PRId64 ", but %s was exported with a fixed length of "
                       "%" PRId64 "; leave the option out, or export it with a dynamic length",
                       length, model->source, fixed);
    return NULL;
}

tw_decoder_role tw_decoder_role_of(const tw_decoder *decoder, const tw_tensor *input)
{
    return input == decoder->tokens ? TW_DECODER_TOKENS : role_of_name(input->name);
}

/* The one free axis after the batch's counts past tokens. */
static tw_status empty_the_past(const tw_decoder *decoder, tw_tensor *past)
{
    tw_shape declared = past->shape;
    int empty_axes = 0;
    for (int axis = 1; axis < declared.rank; axis++) {
        if (declared.dims[axis] == TW_FREE)
            past->shape.dims[axis] = 0;
        empty_axes += past->shape.dims[axis] == 0;
    }
    if (empty_axes == 1)
        return NULL;
    return tw_fail(TW_INVALID_MODEL,
                   "%s: cannot make an empty past for '%s' of the shape %s; export the model "
                   "without a past, or with its length as the only dynamic axis after the batch",
                   decoder->model->source, past->name, tw_shape_format(declared).text);
}

tw_status tw_decoder_size_input(const tw_decoder *decoder, const tw_tensor *input,
                                tw_tensor *out_sized)
{
    *out_sized = *input;
    tw_decoder_role role = tw_decoder_role_of(decoder, input);
    if (role == TW_DECODER_UNKNOWN)
        return NULL;
    if (role == TW_DECODER_PAST)
        return empty_the_past(decoder, out_sized);

    int64_t batch_size = input->shape.rank > 0 ? input->shape.dims[0] : TW_FREE;
    out_sized->shape = role == TW_DECODER_CACHE_SWITCH ? TW_SHAPE(batch_size)
                                                       : TW_SHAPE(batch_size, decoder->length);
    return NULL;
}

static bool passes_elements_on(const Onnx__NodeProto *node)
{
    static const char *const ops[] = {"Identity", "Cast",    "Reshape",
                                      "Flatten",  "Squeeze", "Unsqueeze"};
    for (size_t i = 0; i < TW_COUNT_OF(ops); i++)
        if (tw_onnx_node_is(node, ops[i]))
            return node->n_input > 0 && node->n_output > 0;
    return false;
}

/* NULL unless the node selects rows of an initializer. */
static const tw_tensor *gathered_table(const tw_model *model, const Onnx__NodeProto *node)
{
    if (!tw_onnx_node_is(node, "Gather") || node->n_input != 2)
        return NULL;
    const Onnx__AttributeProto *axis = tw_onnx_attribute(node, "axis");
    const tw_initializer *table = tw_map_find_name(&model->initializers_by_name, node->input[0]);
    bool takes_rows = table && table->tensor.shape.rank > 0 && (!axis || axis->i == 0);
    return takes_rows ? &table->tensor : NULL;
}

tw_status tw_decoder_find_embedding(const tw_decoder *decoder, tw_arena *arena,
                                    const tw_tensor **out_embedding)
{
    *out_embedding = NULL;
    const Onnx__GraphProto *graph = decoder->model->proto->graph;
    tw_map carriers = {0}; /* the names of the values that hold the tokens */
    if (!tw_map_put_name(&carriers, arena, decoder->tokens->name, &carriers))
        return tw_out_of_memory();

    for (size_t i = 0; i < graph->n_node && !*out_embedding; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        const tw_tensor *table = gathered_table(decoder->model, node);
        if (table && tw_map_find_name(&carriers, node->input[1]))
            *out_embedding = table;
        if (passes_elements_on(node) && tw_map_find_name(&carriers, node->input[0]) &&
            !tw_map_put_name(&carriers, arena, node->output[0], &carriers))
            return tw_out_of_memory();
    }
    return NULL;
}

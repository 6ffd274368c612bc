/* The TorchScript exporter's constant folding leaves weights with names like onnx::MatMul_107. The
 * node that reads one, such as /layers.0/fc/MatMul, still tells its module. */
#include <string.h>

#include "core/parameters/steps.h"

/* The first whose node is named after its scopes. Its node is NULL if there is none. */
static tw_use first_scoped_use(const tw_survey *survey, const char *name)
{
    const tw_usage *usage = tw_uses_of(&survey->uses, name);
    for (size_t i = 0; i < usage->uses.count; i++) {
        const char *node_name = usage->uses.items[i].node->name;
        if (node_name[0] == '/' && strchr(node_name + 1, '/'))
            return usage->uses.items[i];
    }
    return (tw_use){0};
}

/* Appends each scope and a dot. A container's items repeat its name, as in /layer1/layer1.0/Conv,
 * and then it is left out. */
static void append_scopes(tw_text *text, const char *node_name)
{
    const char *scope = node_name + 1;
    for (const char *end; (end = strchr(scope, '/')); scope = end + 1) {
        size_t length = (size_t)(end - scope);
        const char *next = end + 1;
        if (strncmp(next, scope, length) != 0 || next[length] != '.')
            tw_text_append(text, "%.*s.", (int)length, scope);
    }
}

/* What PyTorch's layers call this operand, or NULL. */
static const char *usual_leaf(tw_use use)
{
    if (tw_onnx_node_is_layer(use.node) && use.input == TW_LAYER_BIAS)
        return "bias";
    bool multiplies = tw_onnx_node_is_layer(use.node) || tw_onnx_node_is(use.node, "MatMul");
    return multiplies ? "weight" : NULL;
}

/* Ends in the node's own name unless it is the module's first of its op and the usual one is free.
 */
static tw_status name_by_use(tw_survey *survey, tw_use use, const char **out_name)
{
    tw_text module = {.arena = survey->arena};
    append_scopes(&module, use.node->name);
    if (module.failed)
        return tw_out_of_memory();

    const char *own_leaf = strrchr(use.node->name, '/') + 1;
    const char *leaf = strcmp(own_leaf, use.node->op_type) == 0 ? usual_leaf(use) : NULL;
    const char *name =
        tw_arena_format(survey->arena, "%s%s", tw_text_get(&module), leaf ? leaf : own_leaf);
    if (name && tw_survey_find(survey, name) != TW_NO_INITIALIZER)
        name = tw_arena_format(survey->arena, "%s%s", tw_text_get(&module), own_leaf);
    if (!name)
        return tw_out_of_memory();
    *out_name = name;
    return NULL;
}

tw_status tw_name_by_scopes(tw_survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        tw_choice *choice = &survey->choices[i];
        if (choice->role != TW_ROLE_PARAMETER || !tw_starts_with(choice->name, TW_NAMELESS_PREFIX))
            continue;
        tw_use use = first_scoped_use(survey, choice->name);
        if (use.node)
            TW_TRY(name_by_use(survey, use, &choice->name));
    }
    return NULL;
}

#include "core/passes/lower_functions.h"

#include <string.h>

#include "ops/onnx/registry.h"

typedef struct identity {
    const char *domain, *name, *overload;
} identity;

static identity identify(const char *domain, const char *name, const char *overload)
{
    return (identity){tw_onnx_domain_is_default(domain) ? "" : domain, name, overload};
}

static identity identify_function(const Onnx__FunctionProto *proto)
{
    return identify(proto->domain, proto->name, proto->overload);
}

static uint64_t key_of(identity id)
{
    uint64_t key = tw_hash(id.domain, strlen(id.domain));
    key = tw_hash_combine(key, tw_hash(id.name, strlen(id.name)));
    return tw_hash_combine(key, tw_hash(id.overload, strlen(id.overload)));
}

static bool are_equal(identity a, identity b)
{
    return strcmp(a.domain, b.domain) == 0 && strcmp(a.name, b.name) == 0 &&
           strcmp(a.overload, b.overload) == 0;
}

static tw_function *find(const tw_functions *functions, identity wanted)
{
    uint64_t key = key_of(wanted);
    tw_function *function = tw_map_find(&functions->by_key, &key, sizeof key);
    while (function && !are_equal(identify_function(function->proto), wanted))
        function = function->next;
    return function;
}

static tw_status add_function(tw_functions *functions, tw_arena *arena,
                              const Onnx__FunctionProto *proto)
{
    if (find(functions, identify_function(proto)))
        return tw_fail(TW_INVALID_MODEL, "the function '%s' of the domain '%s' is defined twice",
                       proto->name, proto->domain);
    uint64_t key = key_of(identify_function(proto));
    tw_function entry = {proto, key, .next = tw_map_find(&functions->by_key, &key, sizeof key)};
    tw_function *added = tw_arena_copy(arena, &entry, sizeof entry);
    if (!added || !tw_map_put(&functions->by_key, arena, &added->key, sizeof key, added))
        return tw_out_of_memory();
    return NULL;
}

tw_status tw_functions_index(const tw_model *model, tw_arena *arena, tw_functions *out_functions)
{
    *out_functions = (tw_functions){0};
    for (size_t i = 0; i < model->proto->n_functions; i++)
        TW_TRY(add_function(out_functions, arena, model->proto->functions[i]));
    return NULL;
}

tw_function *tw_functions_find(const tw_functions *functions, const Onnx__NodeProto *node)
{
    return find(functions, identify(node->domain, node->op_type, node->overload));
}

/* NOLINTBEGIN(misc-no-recursion): levels bounds it. */

static double count_nodes(const tw_functions *functions, Onnx__NodeProto *const *nodes,
                          size_t count, int levels)
{
    double total = (double)count;
    for (size_t i = 0; i < count && levels > 1; i++) {
        const Onnx__NodeProto *node = nodes[i];
        tw_function *callee = tw_functions_find(functions, node);
        if (callee && !tw_onnx_op_find(node))
            total += tw_function_least_nodes(functions, callee, levels - 1);
        for (size_t j = 0; j < node->n_attribute && !callee; j++) {
            const Onnx__GraphProto *graph = node->attribute[j]->g;
            if (graph && node->attribute[j]->ref_attr_name[0] == '\0')
                total += count_nodes(functions, graph->node, graph->n_node, levels - 1);
        }
    }
    return total;
}

double tw_function_least_nodes(const tw_functions *functions, tw_function *function, int levels)
{
    if (!function->is_counted) {
        function->is_counted = true;
        function->node_count =
            count_nodes(functions, function->proto->node, function->proto->n_node, levels);
    }
    return function->node_count;
}

/* NOLINTEND(misc-no-recursion) */

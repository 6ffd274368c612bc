#include "core/train/parameters.h"

#include <math.h>
#include <string.h>

#include "core/base/scalar.h"
#include "core/passes/lower.h"

#define KIND_KEY "pkg.torch.export.graph_signature.InputSpec.kind"

/* What the file says about one initializer. */
typedef struct evidence {
    const char *kind; /* PyTorch's mark, or NULL */
    bool is_statistic, is_setting;
} evidence;

static evidence *evidence_for(const tw_model *model, evidence *all, const char *name)
{
    const tw_initializer *initializer = tw_map_find_name(&model->initializers_by_name, name);
    return initializer ? &all[initializer - model->initializers.items] : NULL;
}

static void read_marks(const tw_model *model, Onnx__ValueInfoProto *const *infos, size_t count,
                       evidence *all)
{
    for (size_t i = 0; i < count; i++) {
        evidence *found = evidence_for(model, all, infos[i]->name);
        if (found && !found->kind)
            found->kind =
                tw_onnx_metadata(infos[i]->metadata_props, infos[i]->n_metadata_props, KIND_KEY);
    }
}

static void read_uses(const tw_model *model, evidence *all)
{
    const Onnx__GraphProto *graph = model->proto->graph;
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        for (size_t input = 0; input < node->n_input; input++) {
            evidence *found = evidence_for(model, all, node->input[input]);
            if (!found)
                continue;
            tw_operand_role role = tw_onnx_operand_role(node, input);
            found->is_statistic |= role == TW_OPERAND_STATISTIC;
            found->is_setting |= role == TW_OPERAND_SETTING;
        }
    }
}

static bool holds_infinity(const tw_tensor *tensor)
{
    int64_t count = tw_shape_count(tensor->shape);
    for (int64_t i = 0; i < count; i++)
        if (isinf(tw_load_real(tensor->dtype, tensor->data, i)))
            return true;
    return false;
}

static tw_choice choose(const tw_tensor *tensor, const evidence *known, bool file_has_marks)
{
    if (!tw_dtype_is_float(tensor->dtype))
        return (tw_choice){TW_ROLE_CONSTANT, "not a float"};
    if (known->is_statistic)
        return (tw_choice){TW_ROLE_STATISTIC, "a running statistic"};
    if (known->is_setting)
        return (tw_choice){TW_ROLE_CONSTANT, "it configures an op"};
    if (known->kind && strcmp(known->kind, "PARAMETER") == 0)
        return (tw_choice){TW_ROLE_PARAMETER, "the exporter marked it as a parameter"};
    if (known->kind)
        return (tw_choice){TW_ROLE_CONSTANT, "the exporter marked it as a buffer or constant"};
    if (file_has_marks)
        return (tw_choice){TW_ROLE_CONSTANT, "an exporter's constant"};
    if (tensor->shape.rank == 0)
        return (tw_choice){TW_ROLE_CONSTANT, "a scalar"};
    if (holds_infinity(tensor))
        return (tw_choice){TW_ROLE_CONSTANT, "it holds infinities, as masks do"};
    return (tw_choice){TW_ROLE_PARAMETER, "a float tensor"};
}

tw_status tw_choose_parameters(const tw_model *model, tw_arena *arena, tw_choice **out_choices)
{
    size_t count = model->initializers.count;
    evidence *all = tw_arena_allocate(arena, count, sizeof *all);
    tw_choice *choices = tw_arena_allocate(arena, count, sizeof *choices);
    *out_choices = choices;
    if (!all || !choices)
        return tw_out_of_memory();

    const Onnx__GraphProto *graph = model->proto->graph;
    for (size_t i = 0; i < count; i++) {
        const Onnx__TensorProto *proto = model->initializers.items[i].proto;
        all[i].kind = tw_onnx_metadata(proto->metadata_props, proto->n_metadata_props, KIND_KEY);
    }
    read_marks(model, graph->value_info, graph->n_value_info, all);
    read_marks(model, graph->input, graph->n_input, all);
    read_uses(model, all);

    bool file_has_marks = false;
    for (size_t i = 0; i < count; i++)
        file_has_marks |= all[i].kind != NULL;
    for (size_t i = 0; i < count; i++)
        choices[i] = choose(&model->initializers.items[i].tensor, &all[i], file_has_marks);
    return NULL;
}

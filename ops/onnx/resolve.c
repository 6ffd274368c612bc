/* Reading the inputs whose elements decide what a node is lowered to. */
#include "core/graph/fold.h"
#include "ops/onnx/lowering.h"

/* NULL on failure. */
static const void *resolve(tw_lowering *lowering, tw_value *value, const char *name)
{
    if (tw_lowering_failed(lowering))
        return NULL;
    if (value->kind == TW_VALUE_CONSTANT)
        return value->data;
    return tw_value_resolve(value, tw_graph_format(lowering->graph, "the input '%s'", name));
}

tw_integers tw_resolve_integers(tw_lowering *lowering, size_t index, const char *name)
{
    tw_value *list = tw_lowering_optional_input(lowering, index);
    if (!list || !tw_lowering_expect_rank(lowering, index, 0, 1))
        return (tw_integers){0};
    if (!tw_dtype_is_integer(list->dtype))
        tw_lowering_fail(lowering, "the input '%s' has type %s; expected integers", name,
                         tw_dtype_name(list->dtype));

    int64_t count = tw_shape_count(list->shape);
    if (count == 0)
        return (tw_integers){.present = true};
    const void *elements = resolve(lowering, list, name);
    int64_t *items = tw_graph_allocate(lowering->graph, (size_t)count, sizeof *items);
    if (!elements || !items)
        return (tw_integers){0};
    for (int64_t i = 0; i < count; i++)
        items[i] = tw_load_integer(list->dtype, elements, i);
    return (tw_integers){items, (size_t)count, true};
}

/* NULL if the input is left out, and on failure. */
static const void *resolve_scalar(tw_lowering *lowering, size_t index, const char *name)
{
    if (!tw_lowering_optional_input(lowering, index))
        return NULL;
    return resolve(lowering, tw_lowering_scalar(lowering, index), name);
}

int64_t tw_resolve_integer(tw_lowering *lowering, size_t index, const char *name, int64_t fallback)
{
    const void *element = resolve_scalar(lowering, index, name);
    return element ? tw_load_integer(lowering->inputs[index]->dtype, element, 0) : fallback;
}

double tw_resolve_real(tw_lowering *lowering, size_t index, const char *name, double fallback)
{
    const void *element = resolve_scalar(lowering, index, name);
    return element ? tw_load_real(lowering->inputs[index]->dtype, element, 0) : fallback;
}

bool tw_moved_to_input(tw_lowering *lowering, const char *name, size_t index, int opset)
{
    bool moved = lowering->opset >= opset;
    if (moved && tw_attribute_is_set(lowering, name))
        tw_lowering_fail(lowering, "'%s' is given as an attribute; expected an input at opset %d",
                         name, lowering->opset);
    if (!moved && tw_lowering_optional_input(lowering, index))
        tw_lowering_fail(lowering, "'%s' is given as an input; expected an attribute at opset %d",
                         name, lowering->opset);
    return moved;
}

tw_integers tw_moved_integers(tw_lowering *lowering, const char *name, size_t index, int opset)
{
    if (tw_moved_to_input(lowering, name, index, opset))
        return tw_resolve_integers(lowering, index, name);
    return tw_attribute_integers(lowering, name);
}

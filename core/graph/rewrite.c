#include "core/graph/rewrite.h"

#include "core/graph/verify.h"

bool tw_graph_has_op(const tw_graph *graph, const tw_op *op)
{
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (graph->nodes.items[id]->op == op)
            return true;
    return false;
}

tw_status tw_rewriter_start(tw_rewriter *rewriter, const tw_graph *source)
{
    *rewriter = (tw_rewriter){.source = source, .arena.context = source->arena.context};
    TW_TRY(tw_graph_create(source->names, &rewriter->target));

    rewriter->images = tw_rewriter_allocate(rewriter, source->values.count, sizeof(tw_value *));
    if (!rewriter->images) {
        tw_graph_destroy(rewriter->target);
        return tw_out_of_memory();
    }
    for (size_t i = 0; i < source->inputs.count; i++) {
        const tw_value *input = source->inputs.items[i];
        rewriter->images[input->id] =
            tw_graph_input(rewriter->target, input->name, input->dtype, input->shape, NULL);
    }
    return NULL;
}

static void carry_effects(tw_rewriter *rewriter)
{
    const tw_graph *source = rewriter->source;
    for (size_t i = 0; i < source->results.count; i++)
        tw_graph_add_result(tw_rewriter_image(rewriter, source->results.items[i]));
    for (size_t i = 0; i < source->assigned.count; i++) {
        const tw_value *variable = source->assigned.items[i];
        tw_graph_assign(tw_rewriter_image(rewriter, variable),
                        tw_rewriter_image(rewriter, variable->assigned));
    }
    for (size_t i = 0; i < source->kept.count; i++)
        tw_graph_keep(tw_rewriter_image(rewriter, source->kept.items[i]));
    for (size_t i = 0; i < source->checks.count; i++) {
        const tw_check *check = &source->checks.items[i];
        rewriter->target->site.origin = check->origin;
        tw_graph_add_check(tw_rewriter_image(rewriter, check->offender), check->subject,
                           check->expected);
    }
}

tw_status tw_rewriter_finish(tw_rewriter *rewriter, tw_graph **out_graph)
{
    carry_effects(rewriter);
    tw_arena_release(&rewriter->arena);

    tw_status status = tw_graph_take_status(rewriter->target);
#ifndef NDEBUG
    if (!status)
        status = tw_graph_verify(rewriter->target);
#endif
    if (status)
        tw_graph_destroy(rewriter->target);
    *out_graph = status ? NULL : rewriter->target;
    return status;
}

void *tw_rewriter_allocate(tw_rewriter *rewriter, size_t count, size_t item_size)
{
    void *memory = tw_arena_allocate(&rewriter->arena, count, item_size);
    if (!memory)
        tw_graph_fail_with(rewriter->target, tw_out_of_memory());
    return memory;
}

static tw_value *copy_leaf(tw_graph *target, const tw_value *leaf)
{
    if (leaf->kind == TW_VALUE_VARIABLE)
        return tw_graph_variable(target, leaf->name, leaf->dtype, leaf->shape, leaf->variable);
    if (leaf->kind != TW_VALUE_CONSTANT)
        return tw_graph_fail(target, TW_INTERNAL, "a pass used a value before building it");

    tw_value *constant = tw_graph_borrow_constant(target, leaf->dtype, leaf->shape, leaf->data);
    if (tw_graph_failed(target))
        return constant;
    constant->variable = leaf->variable;
    constant->uniformity = leaf->uniformity;
    return constant;
}

tw_value *tw_rewriter_image(tw_rewriter *rewriter, const tw_value *value)
{
    tw_value **image = &rewriter->images[value->id];
    if (!*image)
        *image = copy_leaf(rewriter->target, value);
    return *image;
}

tw_value **tw_rewriter_inputs(tw_rewriter *rewriter, const tw_node *node)
{
    tw_value **inputs = tw_rewriter_allocate(rewriter, node->input_count, sizeof(tw_value *));
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = tw_rewriter_image(rewriter, node->inputs[i]);
    return tw_graph_failed(rewriter->target) ? NULL : inputs;
}

void tw_rewriter_replace(tw_rewriter *rewriter, const tw_value *value, tw_value *image)
{
    if (image->dtype != value->dtype || !tw_shape_equal(image->shape, value->shape))
        tw_graph_fail(rewriter->target, TW_INTERNAL, "a pass replaced %s %s with %s %s",
                      tw_dtype_name(value->dtype), tw_shape_format(value->shape).text,
                      tw_dtype_name(image->dtype), tw_shape_format(image->shape).text);
    rewriter->images[value->id] = image;
}

void tw_rewriter_copy(tw_rewriter *rewriter, const tw_node *node, tw_site site)
{
    rewriter->target->site = site;
    tw_value **inputs = tw_rewriter_inputs(rewriter, node);
    tw_value *const *outputs = tw_graph_apply(rewriter->target, node->op, inputs, node->input_count,
                                              node->attributes, node->attributes_size);
    for (size_t i = 0; outputs && i < node->output_count; i++)
        tw_rewriter_replace(rewriter, node->outputs[i], outputs[i]);
}

size_t *tw_rewriter_count_effects(tw_rewriter *rewriter)
{
    const tw_graph *source = rewriter->source;
    size_t *uses = tw_rewriter_allocate(rewriter, source->values.count, sizeof *uses);
    if (!uses)
        return NULL;
    for (size_t i = 0; i < source->results.count; i++)
        uses[source->results.items[i]->id]++;
    for (size_t i = 0; i < source->assigned.count; i++)
        uses[source->assigned.items[i]->assigned->id]++;
    for (size_t i = 0; i < source->checks.count; i++)
        uses[source->checks.items[i].offender->id]++;
    for (size_t i = 0; i < source->kept.count; i++)
        uses[source->kept.items[i]->id]++;
    return uses;
}

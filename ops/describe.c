#include "ops/describe.h"

#include <inttypes.h>

#include "ops/ops.h"
#include "ops/primitives/transpose.h"
#include "ops/registry.h"

static void describe_list(const char *label, const int64_t *items, int64_t count, tw_text *text)
{
    tw_text_append(text, "%s [", label);
    for (int64_t i = 0; i < count; i++)
        tw_text_append(text, "%s%" PRId64, i > 0 ? ", " : "", items[i]);
    tw_text_append(text, "]");
}

/* ---- Elementwise programs ---- */

static void describe_operand(const tw_instruction *code, size_t position, tw_text *text)
{
    const tw_instruction *source = &code[position];
    if (source->opcode == TW_EW_LOAD)
        tw_text_append(text, "in%d", source->args[0]);
    else if (source->opcode != TW_EW_CONSTANT)
        tw_text_append(text, "t%zu", position);
    else if (tw_dtype_is_float(source->dtype))
        tw_text_append(text, "%g", source->immediate.real);
    else
        tw_text_append(text, "%" PRId64, source->immediate.integer);
}

static void describe_operation(const tw_instruction *code, size_t position, tw_text *text)
{
    const tw_instruction *instruction = &code[position];
    tw_text_append(text, "t%zu = %s(", position, tw_opcode_name(instruction->opcode));
    for (int i = 0; i < tw_opcode_arity(instruction->opcode); i++) {
        tw_text_append(text, "%s", i > 0 ? ", " : "");
        describe_operand(code, instruction->args[i], text);
    }
    if (instruction->opcode == TW_EW_CAST || instruction->opcode == TW_EW_BITCAST)
        tw_text_append(text, ", %s", tw_dtype_name(instruction->dtype));
    tw_text_append(text, ")");
}

void tw_describe_program(const tw_node *node, tw_text *text)
{
    const tw_instruction *code = node->attributes;
    const char *separator = "";
    for (size_t i = 0; i < node->attributes_size / sizeof *code; i++) {
        if (code[i].opcode == TW_EW_LOAD || code[i].opcode == TW_EW_CONSTANT)
            continue;
        tw_text_append(text, "%s", separator);
        separator = "; ";
        if (code[i].opcode == TW_EW_STORE) {
            tw_text_append(text, "out%d = ", code[i].args[1]);
            describe_operand(code, code[i].args[0], text);
        } else {
            describe_operation(code, i, text);
        }
    }
}

/* ---- Other primitives ---- */

static const char *const reductions[] = {
    [TW_REDUCE_SUM] = "sum", [TW_REDUCE_PRODUCT] = "product", [TW_REDUCE_MAX] = "max",
    [TW_REDUCE_MIN] = "min", [TW_REDUCE_ARGMAX] = "argmax",   [TW_REDUCE_ARGMIN] = "argmin",
};

void tw_describe_reduce(const tw_node *node, tw_text *text)
{
    const tw_reduce_attributes *reduce = node->attributes;
    int64_t axes[TW_MAX_RANK];
    int64_t count = 0;
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        if (reduce->axes & tw_axis(axis))
            axes[count++] = axis;
    tw_text_append(text, "%s, ", reductions[reduce->reduction]);
    describe_list("axes", axes, count, text);
}

void tw_describe_scan(const tw_node *node, tw_text *text)
{
    const tw_scan_attributes *scan = node->attributes;
    tw_text_append(text, "%s, axis %d", reductions[scan->reduction], scan->axis);
}

static void describe_window(const tw_window *window, tw_text *text)
{
    describe_list(", window", window->sizes, window->rank, text);
    describe_list(", strides", window->strides, window->rank, text);
    describe_list(", dilations", window->dilations, window->rank, text);
    describe_list(", pads", window->pads_begin, window->rank, text);
    describe_list(" and", window->pads_end, window->rank, text);
}

void tw_describe_conv(const tw_node *node, tw_text *text)
{
    const tw_conv_attributes *conv = node->attributes;
    tw_text_append(text, "groups %" PRId64, conv->groups);
    describe_window(&conv->window, text);
}

void tw_describe_pool(const tw_node *node, tw_text *text)
{
    const tw_pool_attributes *pool = node->attributes;
    tw_text_append(text, "%s", pool->pooling == TW_POOL_MAX ? "max" : "mean");
    describe_window(&pool->window, text);
}

void tw_describe_gather(const tw_node *node, tw_text *text)
{
    const tw_axis_attributes *gather = node->attributes;
    tw_text_append(text, "axis %d", gather->axis);
}

void tw_describe_scatter(const tw_node *node, tw_text *text)
{
    static const char *const combiners[] = {
        [TW_COMBINE_REPLACE] = "replace",   [TW_COMBINE_ADD] = "add",
        [TW_COMBINE_MULTIPLY] = "multiply", [TW_COMBINE_MAX] = "max",
        [TW_COMBINE_MIN] = "min",
    };
    const tw_scatter_attributes *scatter = node->attributes;
    tw_text_append(text, "%s, axis %d", combiners[scatter->combiner], scatter->axis);
}

void tw_describe_sort(const tw_node *node, tw_text *text)
{
    const tw_sort_attributes *sort = node->attributes;
    tw_text_append(text, "%s, axis %d", sort->descending ? "descending" : "ascending", sort->axis);
}

void tw_describe_random(const tw_node *node, tw_text *text)
{
    const tw_random_attributes *random = node->attributes;
    tw_text_append(text, "stream %" PRIx64, random->stream);
}

void tw_describe_transpose(const tw_node *node, tw_text *text)
{
    const tw_transpose_attributes *transpose = node->attributes;
    int64_t axes[TW_MAX_RANK];
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        axes[axis] = transpose->permutation[axis];
    describe_list("axes", axes, node->outputs[0]->shape.rank, text);
}

void tw_describe_box(const tw_node *node, tw_text *text)
{
    const tw_box *box = node->attributes;
    describe_list("starts", box->starts, node->outputs[0]->shape.rank, text);
    describe_list(", steps", box->steps, node->outputs[0]->shape.rank, text);
}

/* ---- Composites ---- */

void tw_describe_softmax(const tw_node *node, tw_text *text)
{
    const tw_softmax_attributes *softmax = node->attributes;
    tw_text_append(text, "%s", softmax->logarithm ? "logarithm" : "plain");
}

void tw_describe_norm(const tw_node *node, tw_text *text)
{
    const tw_norm_attributes *norm = node->attributes;
    tw_text_append(text, "epsilon %g", norm->epsilon);
    if (norm->groups > 0)
        tw_text_append(text, ", groups %" PRId64, norm->groups);
}

void tw_describe_dropout(const tw_node *node, tw_text *text)
{
    const tw_dropout_attributes *dropout = node->attributes;
    tw_text_append(text, "ratio %g, stream %" PRIx64, dropout->ratio, dropout->stream);
}

void tw_describe_attention(const tw_node *node, tw_text *text)
{
    const tw_attention_attributes *attention = node->attributes;
    tw_text_append(text, "scale %g, dropout %g", attention->scale, attention->dropout.ratio);
    if (attention->causal)
        tw_text_append(text, ", causal with offset %" PRId64, attention->causal_offset);
}

void tw_describe_sgd(const tw_node *node, tw_text *text)
{
    const tw_sgd_attributes *sgd = node->attributes;
    tw_text_append(text, "%smomentum %g, weight decay %g", sgd->nesterov ? "nesterov " : "",
                   sgd->momentum, sgd->weight_decay);
}

void tw_describe_adam(const tw_node *node, tw_text *text)
{
    const tw_adam_attributes *adam = node->attributes;
    tw_text_append(text, "betas %g and %g, epsilon %g, %sweight decay %g", adam->beta1, adam->beta2,
                   adam->epsilon, adam->decay != TW_ADAM_DECAY_GRADIENT ? "decoupled " : "",
                   adam->weight_decay);
}

void tw_describe_lamb(const tw_node *node, tw_text *text)
{
    const tw_lamb_attributes *lamb = node->attributes;
    tw_text_append(text, "betas %g and %g, epsilon %g, weight decay %g, ratio %g to %g",
                   lamb->beta1, lamb->beta2, lamb->epsilon, lamb->weight_decay, lamb->ratio_min,
                   lamb->ratio_max);
}

#include "core/step/separation.h"

#include "core/step/dependence.h"
#include "ops/collectives/hand_over.h"

/* A bit for each stage. */
typedef uint64_t stage_set;

typedef struct value_facts {
    stage_set available; /* where it can be computed */
    stage_set needed;
    bool is_pinned; /* its node has a stage of its own */
    bool is_kept;
    tw_value **copies; /* by stage, once there is one */
} value_facts;

typedef struct separator {
    const tw_separation_request *request;
    const tw_graph *whole;
    tw_separated *result;
    int32_t own_stage, stage_count;
    stage_set all;
    const tw_dependence *dependences; /* by value id */
    value_facts *values;              /* by value id */
} separator;

static stage_set only(int32_t stage)
{
    return (stage_set)1 << stage;
}

static int32_t first_of(stage_set stages)
{
    return __builtin_ctzll(stages);
}

static int32_t last_of(stage_set stages)
{
    return 63 - __builtin_clzll(stages);
}

/* The stage that computes a value for this one. */
static int32_t supplier(const value_facts *facts, int32_t stage)
{
    return last_of(facts->available & (only(stage) | (only(stage) - 1)));
}

/* ---- Where values can be ---- */

static stage_set holders_of(const separator *self, const tw_value *leaf)
{
    if (leaf->kind != TW_VALUE_VARIABLE)
        return self->all;
    size_t weight = tw_weight_of(self->request->weights, leaf);
    stage_set readers = self->request->weight_stages[weight];
    bool is_statistic = self->request->weights->items[weight].choice.role == TW_ROLE_STATISTIC;
    return readers == 0 || is_statistic ? self->all : readers;
}

static void place_node(const separator *self, const tw_node *node)
{
    size_t source = node->site.source;
    int32_t stage = source > 0 ? self->request->team->node_stages[source - 1] : 0;
    stage_set common = self->all;
    bool is_pinned = self->dependences[node->outputs[0]->id] == TW_ON_BOTH;
    for (size_t i = 0; i < node->input_count; i++) {
        const value_facts *input = &self->values[node->inputs[i]->id];
        common &= input->available;
        is_pinned |= input->is_pinned || common == 0;
        if (stage < first_of(input->available))
            stage = first_of(input->available);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        value_facts *output = &self->values[node->outputs[i]->id];
        output->available = is_pinned ? only(stage) : common;
        output->is_pinned = is_pinned;
    }
}

/* A running statistic is read only where it is assigned, so that each micro-batch carries on from
 * the one before. Returns whether that has moved any. */
static bool confine_statistics(const separator *self)
{
    bool has_moved = false;
    for (size_t i = 0; i < self->whole->assigned.count; i++) {
        const tw_value *statistic = self->whole->assigned.items[i];
        stage_set stage = only(last_of(self->values[statistic->assigned->id].available));
        has_moved |= self->values[statistic->id].available != stage;
        self->values[statistic->id].available = stage;
    }
    return has_moved;
}

static void find_availability(const separator *self)
{
    const tw_graph *whole = self->whole;
    for (size_t id = 0; id < whole->values.count; id++)
        self->values[id].available = holders_of(self, whole->values.items[id]);
    do {
        for (size_t id = 0; id < whole->nodes.count; id++)
            place_node(self, whole->nodes.items[id]);
    } while (confine_statistics(self));
}

/* ---- Where they are needed ---- */

static int32_t need_once(const separator *self, const tw_value *value)
{
    value_facts *facts = &self->values[value->id];
    facts->needed |= only(last_of(facts->available));
    return last_of(facts->available);
}

static int32_t need_everywhere(const separator *self, const tw_value *value)
{
    value_facts *facts = &self->values[value->id];
    if (facts->available != self->all)
        return need_once(self, value);
    facts->needed |= only(self->own_stage);
    return TW_EVERY_STAGE;
}

static stage_set stages_that_run(const separator *self, const tw_node *node)
{
    stage_set stages = 0;
    for (size_t i = 0; i < node->output_count; i++) {
        const value_facts *output = &self->values[node->outputs[i]->id];
        for (stage_set left = output->needed; left; left &= left - 1)
            stages |= only(supplier(output, first_of(left)));
        if (output->is_kept && !output->needed)
            stages |= only(last_of(output->available));
    }
    return stages;
}

static void find_needs(const separator *self)
{
    const tw_graph *whole = self->whole;
    for (size_t i = 0; i < whole->results.count; i++) {
        bool is_loss = self->request->ends_with_loss && i + 1 == whole->results.count;
        self->result->result_stages[i] = is_loss ? need_once(self, whole->results.items[i])
                                                 : need_everywhere(self, whole->results.items[i]);
    }
    for (size_t i = 0; i < whole->checks.count; i++)
        self->result->check_stages[i] = need_everywhere(self, whole->checks.items[i].offender);
    for (size_t i = 0; i < whole->assigned.count; i++)
        need_once(self, whole->assigned.items[i]->assigned);
    for (size_t i = 0; i < whole->kept.count; i++)
        self->values[whole->kept.items[i]->id].is_kept = true;

    for (size_t id = whole->nodes.count; id-- > 0;) {
        const tw_node *node = whole->nodes.items[id];
        stage_set stages = stages_that_run(self, node);
        for (size_t i = 0; i < node->input_count; i++)
            self->values[node->inputs[i]->id].needed |= stages;
    }
}

/* ---- Building. Errors stick to the new graph. ---- */

/* NULL on failure. */
static tw_value **copies_of(const separator *self, const tw_value *value)
{
    value_facts *facts = &self->values[value->id];
    if (!facts->copies)
        facts->copies =
            tw_graph_allocate(self->result->graph, (size_t)self->stage_count, sizeof(tw_value *));
    return facts->copies;
}

static tw_value *copy_leaf(const separator *self, const tw_value *leaf, int32_t stage)
{
    tw_graph *graph = self->result->graph;
    if (leaf->kind == TW_VALUE_INPUT)
        return graph->inputs.items[leaf->position];
    if (leaf->kind == TW_VALUE_CONSTANT) {
        tw_value *constant = tw_graph_borrow_constant(graph, leaf->dtype, leaf->shape, leaf->data);
        if (!tw_graph_failed(graph))
            constant->variable = leaf->variable;
        return constant;
    }
    tw_value *copy = tw_graph_variable(graph, leaf->name, leaf->dtype, leaf->shape, leaf->variable);
    if (stage == self->own_stage)
        self->result->own_weights[tw_weight_of(self->request->weights, leaf)] = copy;
    return copy;
}

static tw_value *on_stage(const separator *self, const tw_value *value, int32_t stage)
{
    tw_graph *graph = self->result->graph;
    tw_value **copies = copies_of(self, value);
    if (tw_graph_failed(graph))
        return &graph->placeholder;
    int32_t from = supplier(&self->values[value->id], stage);
    if (!copies[from])
        copies[from] = copy_leaf(self, value, from);
    if (!copies[stage]) {
        graph->site.stage = from;
        copies[stage] = tw_hand_over(copies[from], from, stage);
    }
    return copies[stage];
}

static void build_node(const separator *self, const tw_node *node, int32_t stage)
{
    tw_graph *graph = self->result->graph;
    graph->site = node->site;
    tw_value **inputs = tw_graph_allocate(graph, node->input_count, sizeof(tw_value *));
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = on_stage(self, node->inputs[i], stage);

    graph->site.stage = stage;
    tw_value *const *outputs = tw_graph_apply(graph, node->op, inputs, node->input_count,
                                              node->attributes, node->attributes_size);
    for (size_t i = 0; outputs && i < node->output_count; i++) {
        tw_value **copies = copies_of(self, node->outputs[i]);
        if (copies)
            copies[stage] = outputs[i];
        if (self->values[node->outputs[i]->id].is_kept)
            tw_graph_keep(outputs[i]);
    }
}

static tw_value *effect_on(const separator *self, const tw_value *value, int32_t stage)
{
    return on_stage(self, value, stage == TW_EVERY_STAGE ? self->own_stage : stage);
}

static void build_effects(const separator *self)
{
    const tw_graph *whole = self->whole;
    const tw_separated *result = self->result;
    for (size_t i = 0; i < whole->results.count; i++)
        tw_graph_add_result(effect_on(self, whole->results.items[i], result->result_stages[i]));
    for (size_t i = 0; i < whole->checks.count; i++) {
        const tw_check *check = &whole->checks.items[i];
        result->graph->site.origin = check->origin;
        tw_graph_add_check(effect_on(self, check->offender, result->check_stages[i]),
                           check->subject, check->expected);
    }
    for (size_t i = 0; i < whole->assigned.count; i++) {
        const tw_value *statistic = whole->assigned.items[i];
        if (self->values[statistic->id].available == only(self->own_stage))
            tw_graph_assign(on_stage(self, statistic, self->own_stage),
                            on_stage(self, statistic->assigned, self->own_stage));
    }
}

static void build(const separator *self)
{
    const tw_graph *whole = self->whole;
    for (size_t i = 0; i < whole->inputs.count; i++) {
        const tw_value *input = whole->inputs.items[i];
        tw_graph_input(self->result->graph, input->name, input->dtype, input->shape, NULL);
    }
    for (size_t id = 0; id < whole->nodes.count; id++) {
        const tw_node *node = whole->nodes.items[id];
        for (stage_set left = stages_that_run(self, node); left; left &= left - 1)
            build_node(self, node, first_of(left));
    }
    build_effects(self);
}

tw_status tw_separate_stages(const tw_separation_request *request, const tw_graph *whole,
                             tw_separated *out_separated)
{
    *out_separated = (tw_separated){0};
    TW_TRY(tw_graph_create(whole->names, &out_separated->graph));
    tw_graph *graph = out_separated->graph;
    out_separated->result_stages = tw_graph_allocate(graph, whole->results.count, sizeof(int32_t));
    out_separated->check_stages = tw_graph_allocate(graph, whole->checks.count, sizeof(int32_t));
    out_separated->own_weights =
        tw_graph_allocate(graph, request->weights->count, sizeof(tw_value *));

    int32_t stage_count = request->team->pipeline_group.size;
    separator self = {
        .request = request,
        .whole = whole,
        .result = out_separated,
        .own_stage = request->team->stage,
        .stage_count = stage_count,
        .all = UINT64_MAX >> (64 - stage_count),
        .dependences = tw_find_dependences(whole, &graph->arena),
        .values = tw_graph_allocate(graph, whole->values.count, sizeof(value_facts)),
    };
    TW_TRY(tw_graph_take_status(graph));
    if (!self.dependences)
        return tw_out_of_memory();
    find_availability(&self);
    find_needs(&self);
    build(&self);
    return tw_graph_take_status(graph);
}

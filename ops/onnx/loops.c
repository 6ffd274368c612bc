/* Loop, Scan and SequenceMap, which are unrolled: the body is lowered once for each iteration. */
#include <inttypes.h>

#include "core/graph/fold.h"
#include "core/onnx/elements.h"
#include "ops/onnx/registry.h"
#include "ops/onnx/subgraphs.h"

/* How a body's arguments and results are divided. Each list starts with those that steer the loop,
 * goes on with the states that one iteration hands to the next, and ends with those of one step. */
typedef struct signature {
    size_t argument_count;
    size_t steering_arguments, steering_results;
    size_t state_count;
} signature;

typedef struct loop {
    tw_lowering *lowering;
    signature signature;
    tw_subgraph body;
    tw_nesting nesting;
    int64_t iteration; /* how many are done */

    tw_operand *states; /* within the body's arguments */
    const tw_operand *step_results;
    tw_onnx_sequence *collected; /* each step result, over the iterations */
    size_t collected_count;
} loop;

/* The node's inputs lie at the same positions as the body's arguments. False on failure. */
static bool open_loop(tw_lowering *lowering, signature parts, int64_t most_iterations, loop *self)
{
    *self = (loop){.lowering = lowering, .signature = parts, .nesting = lowering->control->nesting};
    self->nesting.most_iterations = most_iterations;
    self->nesting.loop_start = lowering->graph->values.count;
    if (!tw_subgraph_open(lowering, "body", parts.argument_count, &self->body))
        return false;

    size_t fixed_results = parts.steering_results + parts.state_count;
    if (self->body.result_count < fixed_results) {
        tw_lowering_fail(lowering, "'body' has %zu outputs; expected at least %zu",
                         self->body.result_count, fixed_results);
        return false;
    }
    self->states = self->body.arguments + parts.steering_arguments;
    for (size_t i = 0; i < parts.state_count; i++)
        self->states[i] = tw_lowering_operand(lowering, parts.steering_arguments + i);
    self->step_results = self->body.results + fixed_results;
    self->collected_count = self->body.result_count - fixed_results;
    self->collected =
        tw_graph_allocate(lowering->graph, self->collected_count, sizeof(tw_onnx_sequence));
    return !tw_lowering_failed(lowering);
}

static const Onnx__ValueInfoProto *step_result_info(const loop *self, size_t index)
{
    return self->body.proto->output[self->body.result_count - self->collected_count + index];
}

static tw_value *step_result(const loop *self, size_t index)
{
    if (self->step_results[index].tensor)
        return self->step_results[index].tensor;
    return tw_lowering_fail(self->lowering,
                            "the body's output '%s' is a sequence; expected a tensor",
                            step_result_info(self, index)->name);
}

/* Lowers the body on its current arguments, and hands the states on. False on failure. */
static bool iterate(loop *self)
{
    tw_graph *graph = self->lowering->graph;
    tw_nesting nesting = self->nesting;
    nesting.random_stream = tw_hash_combine(nesting.random_stream, (uint64_t)self->iteration);
    if (!tw_subgraph_lower(self->lowering, &self->body, nesting)) {
        if (self->iteration > 0 && tw_status_code(graph->status) == TW_INVALID_MODEL)
            graph->status = tw_annotate(graph->status, "iteration %" PRId64, self->iteration);
        return false;
    }
    for (size_t i = 0; i < self->signature.state_count; i++)
        self->states[i] = self->body.results[self->signature.steering_results + i];
    for (size_t i = 0; i < self->collected_count; i++)
        tw_onnx_sequence_append(&self->collected[i], step_result(self, i));
    self->iteration++;
    return !tw_graph_failed(graph);
}

/* ---- Outputs ---- */

/* Zeros as the body declares a step result, with sizes of 0 for those that it leaves open. */
static tw_value *declared_step_result(const loop *self, size_t index)
{
    tw_graph *graph = self->lowering->graph;
    tw_tensor declared;
    tw_status status = tw_decode_description(step_result_info(self, index), &declared);
    if (status)
        return tw_graph_fail_with(graph, status);
    if (declared.dtype == TW_NO_DTYPE)
        return tw_lowering_fail(self->lowering,
                                "there is no iteration, and the body's output '%s' has no type",
                                declared.name);

    tw_shape shape = declared.shape.rank == TW_FREE ? TW_SCALAR_SHAPE : declared.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == TW_FREE)
            shape.dims[axis] = 0;
    return tw_full(graph, declared.dtype, shape, 0);
}

/* Without iterations, the stacked outputs are empty but still need types and shapes. This collects
 * a sample of each from a trial of the body, or from its declarations if it is not valid here. */
static void collect_samples(loop *self)
{
    tw_graph *graph = self->lowering->graph;
    tw_effects before = tw_effects_mark(graph);
    if (tw_graph_failed(graph))
        return;
    bool valid = tw_subgraph_lower(self->lowering, &self->body, self->nesting);
    tw_effects_undo(before, graph);
    if (tw_status_code(graph->status) == TW_INVALID_MODEL)
        tw_status_destroy(tw_graph_take_status(graph));

    for (size_t i = 0; i < self->collected_count && !tw_graph_failed(graph); i++) {
        tw_value *sample = valid ? step_result(self, i) : declared_step_result(self, i);
        tw_onnx_sequence_append(&self->collected[i], tw_zeros_like(sample));
    }
}

/* How each of Scan's inputs or outputs lies. An absent list means axis 0, or forward. */
typedef struct orientations {
    tw_integers axes, directions;
} orientations;

static int64_t entry_of(tw_integers list, size_t index)
{
    return index < list.count ? list.items[index] : 0;
}

static tw_value *stack_steps(const loop *self, size_t index, orientations layout)
{
    tw_lowering *lowering = self->lowering;
    int64_t given_axis = entry_of(layout.axes, index);
    tw_value *stacked = tw_onnx_sequence_stack(lowering, self->collected[index], given_axis);
    int axis = tw_lowering_axis(lowering, given_axis, stacked->shape.rank);
    if (self->iteration == 0)
        return tw_narrow(stacked, axis, 0, 0);
    return entry_of(layout.directions, index) ? tw_flip(stacked, axis) : stacked;
}

static bool wants_steps(const loop *self)
{
    for (size_t i = 0; i < self->collected_count; i++)
        if (tw_lowering_wants(self->lowering, self->signature.state_count + i))
            return true;
    return false;
}

/* Sets the final states, and then the stacked step results. Returns the first output. */
static tw_value *give_outputs(loop *self, orientations layout)
{
    tw_lowering *lowering = self->lowering;
    size_t state_count = self->signature.state_count;
    for (size_t i = 0; i < state_count; i++)
        tw_lowering_set_operand(lowering, i, self->states[i]);
    if (self->iteration == 0 && wants_steps(self))
        collect_samples(self);
    for (size_t i = 0; i < self->collected_count && !tw_lowering_failed(lowering); i++)
        if (tw_lowering_wants(lowering, state_count + i))
            tw_lowering_set_output(lowering, state_count + i, stack_steps(self, i, layout));
    return lowering->outputs[0];
}

/* ---- Loop ---- */

enum loop_argument {
    TRIP_COUNT, /* in the body, the iteration's number */
    CONDITION,
    FIRST_STATE,
};

/* The one element of a steering argument, in the shape that the body declares for it. */
static void steer(loop *self, size_t argument, tw_value *scalar)
{
    const Onnx__GraphProto *body = self->body.proto;
    const Onnx__TypeProto *type = argument < body->n_input ? body->input[argument]->type : NULL;
    const Onnx__TensorShapeProto *shape =
        type && type->tensor_type ? type->tensor_type->shape : NULL;
    bool is_vector = shape && shape->n_dim == 1;
    self->body.arguments[argument].tensor = is_vector ? tw_unsqueeze(scalar, 0) : scalar;
}

/* False on failure. */
static bool holds(tw_lowering *lowering, tw_value *condition)
{
    if (!condition || condition->dtype != TW_BOOL || tw_shape_count(condition->shape) != 1) {
        tw_lowering_fail(lowering, "the condition is not one bool");
        return false;
    }
    const bool *element = tw_value_resolve(condition, "the condition");
    return element && tw_load_integer(TW_BOOL, element, 0);
}

static int64_t read_trip_count(tw_lowering *lowering)
{
    const tw_value *count = tw_lowering_optional_input(lowering, TRIP_COUNT);
    bool has_condition = tw_lowering_optional_input(lowering, CONDITION);
    if (!count && !has_condition)
        tw_lowering_fail(lowering, "there is no trip count and no condition, so it never ends");
    if (count && !tw_dtype_is_integer(count->dtype))
        tw_lowering_fail(lowering, "the trip count has type %s; expected an integer",
                         tw_dtype_name(count->dtype));

    int64_t trip_count = tw_resolve_integer(lowering, TRIP_COUNT, "M", INT64_MAX);
    if (!has_condition && trip_count > TW_MOST_STEPS)
        tw_graph_fail(lowering->graph, TW_UNSUPPORTED,
                      "the trip count is %" PRId64
                      "; at most %d iterations are unrolled, so use fewer",
                      trip_count, TW_MOST_STEPS);
    return trip_count;
}

static tw_value *lower_loop(tw_lowering *lowering)
{
    tw_graph *graph = lowering->graph;
    int64_t trip_count = read_trip_count(lowering);
    size_t states = lowering->input_count > FIRST_STATE ? lowering->input_count - FIRST_STATE : 0;
    loop self;
    if (!open_loop(lowering, (signature){FIRST_STATE + states, FIRST_STATE, 1, states}, trip_count,
                   &self))
        return NULL;

    /* Without a condition of its own, the node ignores the body's. */
    tw_value *condition = tw_lowering_optional_input(lowering, CONDITION);
    bool has_condition = condition != NULL;
    steer(&self, CONDITION, tw_integer(graph, TW_BOOL, true));
    steer(&self, TRIP_COUNT, tw_integer(graph, TW_I64, 0));
    while (self.iteration < trip_count && (!has_condition || holds(lowering, condition))) {
        if (self.iteration == TW_MOST_STEPS)
            return tw_graph_fail(graph, TW_UNSUPPORTED,
                                 "it has not ended after %d iterations, the most that are "
                                 "unrolled; give it a smaller trip count",
                                 TW_MOST_STEPS);
        if (!iterate(&self))
            return NULL;
        condition = self.body.results[0].tensor;
        steer(&self, TRIP_COUNT, tw_integer(graph, TW_I64, self.iteration));
    }
    return give_outputs(&self, (orientations){0});
}

/* ---- Scan ---- */

static tw_integers read_per_tensor(tw_lowering *lowering, const char *name, size_t count)
{
    tw_integers list = tw_attribute_integers(lowering, name);
    if (list.present && list.count != count)
        tw_lowering_fail(lowering, "attribute '%s' has length %zu; expected %zu", name, list.count,
                         count);
    return list;
}

static orientations read_orientations(tw_lowering *lowering, const char *axes_name,
                                      const char *directions_name, size_t count)
{
    orientations layout = {read_per_tensor(lowering, axes_name, count),
                           read_per_tensor(lowering, directions_name, count)};
    for (size_t i = 0; i < layout.directions.count; i++)
        if (layout.directions.items[i] != 0 && layout.directions.items[i] != 1)
            tw_lowering_fail(lowering, "attribute '%s' is %s; expected zeros and ones",
                             directions_name, tw_lowering_format(lowering, layout.directions));
    return layout;
}

/* An input's steps in the order in which they are taken. Each has a first axis of size 1. */
static tw_onnx_sequence cut_steps(tw_lowering *lowering, tw_value *x, orientations layout,
                                  size_t index)
{
    int axis = tw_lowering_axis(lowering, entry_of(layout.axes, index), x->shape.rank);
    tw_value *steps = tw_move_axis(x, axis, 0);
    return tw_onnx_sequence_cut(entry_of(layout.directions, index) ? tw_flip(steps, 0) : steps, 0,
                                1);
}

/* What a step of an input that has none would look like. */
static tw_value *sample_step(tw_lowering *lowering, tw_value *x, orientations layout, size_t index)
{
    int axis = tw_lowering_axis(lowering, entry_of(layout.axes, index), x->shape.rank);
    tw_shape shape = x->shape;
    shape.dims[axis] = 1;
    return tw_squeeze(tw_full(lowering->graph, x->dtype, shape, 0), axis);
}

static void expect_length(tw_lowering *lowering, size_t input, size_t length, size_t expected)
{
    if (length != expected)
        tw_lowering_fail(lowering, "input '%s' has length %zu; expected %zu, like the first",
                         lowering->node->input[input], length, expected);
}

/* Takes the scanned inputs, which follow the states, step by step. */
static void scan_inputs(loop *self)
{
    tw_lowering *lowering = self->lowering;
    size_t first = self->signature.state_count;
    size_t count = lowering->input_count - first;
    orientations layout =
        read_orientations(lowering, "scan_input_axes", "scan_input_directions", count);
    tw_onnx_sequence *steps = tw_graph_allocate(lowering->graph, count, sizeof *steps);
    if (!steps)
        return;

    tw_operand *arguments = self->body.arguments + first;
    for (size_t i = 0; i < count; i++) {
        tw_value *x = tw_lowering_input(lowering, first + i);
        steps[i] = cut_steps(lowering, x, layout, i);
        expect_length(lowering, first + i, steps[i].count, steps[0].count);
        if (steps[i].count == 0)
            arguments[i].tensor = sample_step(lowering, x, layout, i);
    }
    self->nesting.most_iterations = (int64_t)steps[0].count;
    for (size_t step = 0; step < steps[0].count && !tw_lowering_failed(lowering); step++) {
        for (size_t i = 0; i < count; i++)
            arguments[i].tensor = tw_squeeze(steps[i].items[step], 0);
        iterate(self);
    }
}

static tw_value *lower_scan(tw_lowering *lowering)
{
    size_t input_count = lowering->input_count;
    tw_attribute_require(lowering, "num_scan_inputs");
    int64_t scanned = tw_attribute_integer(lowering, "num_scan_inputs", 1);
    if (scanned < 1 || (uint64_t)scanned > input_count)
        return tw_lowering_fail(lowering,
                                "attribute 'num_scan_inputs' is %" PRId64 "; expected 1 to %zu",
                                scanned, input_count);

    loop self;
    signature parts = {input_count, .state_count = input_count - (size_t)scanned};
    if (!open_loop(lowering, parts, 0, &self))
        return NULL;
    orientations layout = read_orientations(lowering, "scan_output_axes", "scan_output_directions",
                                            self.collected_count);
    scan_inputs(&self);
    return give_outputs(&self, layout);
}

/* ---- SequenceMap ---- */

static tw_value *lower_sequence_map(tw_lowering *lowering)
{
    size_t length = tw_lowering_sequence(lowering, 0).count;
    for (size_t i = 1; i < lowering->input_count; i++) {
        const tw_onnx_sequence *other = tw_lowering_operand(lowering, i).sequence;
        expect_length(lowering, i, other ? other->count : length, length);
    }
    loop self;
    if (!open_loop(lowering, (signature){.argument_count = lowering->input_count}, (int64_t)length,
                   &self))
        return NULL;

    for (size_t step = 0; step < length; step++) {
        for (size_t i = 0; i < lowering->input_count; i++) {
            tw_operand input = tw_lowering_operand(lowering, i);
            self.body.arguments[i].tensor =
                input.sequence ? input.sequence->items[step] : input.tensor;
        }
        if (!iterate(&self))
            return NULL;
    }
    for (size_t i = 0; i < self.collected_count; i++)
        tw_lowering_set_operand(lowering, i,
                                tw_onnx_sequence_operand(lowering->graph, self.collected[i]));
    return NULL;
}

const tw_onnx_op tw_onnx_loop_ops[] = {
    {"Loop", 1, {0, TW_VARIADIC}, .lower = lower_loop, .sequences = TW_INPUTS_FROM(FIRST_STATE)},
    {"Scan", 8, {1, TW_VARIADIC}, .lower = lower_scan},
    {"SequenceMap",
     17,
     {1, TW_VARIADIC},
     .lower = lower_sequence_map,
     .sequences = TW_INPUTS_FROM(0)},
    {0},
};

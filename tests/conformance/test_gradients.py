"""Whatever runs can be trained: the gradients of ONNX's node tests match central differences."""

from collections import defaultdict

import numpy as np
import onnx
import pytest
from harness import run_json
from node_cases import CASES, FLOAT_TYPES, RANDOM_OPS
from objective import Objective
from own_cases import OWN_CASES

CASES_PER_OP = 5
NUDGE, STEP = 1e-2, 1e-6

# Ops that take and give floats, but whose outputs do not vary smoothly with their inputs.
WITHOUT_GRADIENT = {"BitCast", "Ceil", "EyeLike", "Floor", "Hardmax", "Range", "Round", "Sign"}
WITHOUT_GRADIENT |= RANDOM_OPS
# The positions of float inputs that configure an op or hold its statistics.
SETTINGS = {
    "BatchNormalization": (3, 4),
    "CastLike": (1,),
    "Dropout": (1,),
    "OneHot": (0, 1),
    "Resize": (1, 2),
    "Upsample": (1,),
}


def float_names(values):
    return [value.name for value in values if value.type.tensor_type.elem_type in FLOAT_TYPES]


def parameter_names(case):
    graph = case.model.graph
    settings = {
        name
        for node in graph.node
        for position, name in enumerate(node.input)
        if position in SETTINGS.get(node.op_type, ())
    }
    return [name for name in float_names(graph.input) if name not in settings]


def loss_term_names(case):
    """The float outputs, but for running statistics."""
    graph = case.model.graph
    norms = [node for node in graph.node if node.op_type == "BatchNormalization"]
    statistics = {name for node in norms for name in node.output[1:]}
    return [name for name in float_names(graph.output) if name not in statistics]


def can_be_differentiated(case):
    return (
        "_expanded" not in case.name
        and case.is_in_scope
        and not case.ops & WITHOUT_GRADIENT
        and parameter_names(case)
        and loss_term_names(case)
    )


def features(case):
    """What may lead a test down a path of its own: attributes, and inputs' ranks and kinds."""
    graph = case.model.graph
    attributes = {str(attribute) for node in graph.node for attribute in node.attribute}
    tensors = [value.type.tensor_type for value in (*graph.input, *graph.output)]
    return attributes | {
        (position, tensor.elem_type in FLOAT_TYPES, len(tensor.shape.dim))
        for position, tensor in enumerate(tensors)
    }


def choose_varied(cases):
    """Greedily takes the case that adds the most features, for as long as any adds one."""
    unseen = {case.name: features(case) for case in cases}
    for _ in range(CASES_PER_OP):
        best = max(cases, key=lambda case: len(unseen[case.name]))
        added = unseen[best.name]
        if not added:
            return
        yield best
        unseen = {name: remaining - added for name, remaining in unseen.items()}


def choose_cases():
    by_op = defaultdict(list)
    for case in filter(can_be_differentiated, CASES):
        by_op[case.model.graph.node[-1].op_type].append(case)
    return [case for cases in by_op.values() for case in choose_varied(cases)]


CHOSEN = [*choose_cases(), *OWN_CASES]


def nudge(array, random):
    """Moves elements off ties and kinks, to finite values that f32 holds exactly."""
    finite = np.nan_to_num(array.astype(np.float64), nan=0, posinf=2, neginf=-2)
    moved = finite + NUDGE * random.uniform(0.1, 1, array.shape)
    return np.asarray(moved, np.float32).astype(np.float64)


def central_difference(objective, parameters, direction):
    def loss_at(distance):
        moved = {name: array + distance * direction[name] for name, array in parameters.items()}
        return objective.evaluate(moved)[0]

    return (loss_at(STEP) - loss_at(-STEP)) / (2 * STEP)


def flatten(arrays):
    return np.concatenate([np.ravel(array) for array in arrays.values()])


@pytest.mark.parametrize("case", CHOSEN, ids=lambda case: case.name)
def test_gradient(case, tmp_path):
    random = np.random.default_rng(0)
    inputs = case.read_inputs()
    parameters = {name: nudge(inputs.pop(name), random) for name in parameter_names(case)}
    weightings = {
        name: np.asarray(random.normal(size=array.shape) * np.isfinite(array.astype(np.float64)))
        for name, array in case.read_outputs().items()
        if name in loss_term_names(case)
    }
    objective = Objective(case.model, inputs, weightings, tmp_path)
    loss, gradients = objective.evaluate(parameters)
    gradient = flatten(gradients)
    assert np.isfinite(loss)
    assert np.isfinite(gradient).all()
    assert gradient.any() or gradient.size == 0

    # An error in any element shows along a random direction.
    direction = {name: random.normal(size=array.shape) for name, array in parameters.items()}
    expected = central_difference(objective, parameters, direction)
    tolerance = 1e-6 * np.linalg.norm(gradient) + 1e-8 * max(abs(loss), 1)
    assert gradient @ flatten(direction) == pytest.approx(expected, rel=0, abs=tolerance)

    # The fast kernels are those for f32. The step is rounded at the size of the weights.
    _, on_cpu = objective.evaluate(parameters, np.float32, "cpu")
    rounding = np.finfo(np.float32).eps * np.abs(flatten(parameters)).max(initial=0)
    tolerance = 1e-4 * np.abs(gradient).max(initial=0) + rounding
    np.testing.assert_allclose(flatten(on_cpu), gradient, rtol=0, atol=tolerance, equal_nan=False)


def takes_and_gives_floats(op):
    """If takes its floats from the graph around it."""
    schema = onnx.defs.get_schema(op)
    return op == "If" or all(
        any("tensor(float)" in name for operand in operands for name in operand.types)
        for operands in (schema.inputs, schema.outputs)
    )


def test_no_float_op_lacks_a_checked_gradient():
    supported = run_json("ops")["supported"]
    float_ops = {op["name"] for op in supported if takes_and_gives_floats(op["name"])}
    with_gradient = {op["name"] for op in supported if op["gradient"]}
    assert with_gradient == float_ops - WITHOUT_GRADIENT
    assert with_gradient - {op for case in CHOSEN for op in case.ops} == set()

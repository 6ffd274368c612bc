"""What ONNX's node tests leave out of RNN, GRU and LSTM, against ONNX Runtime."""

import numpy as np
import pytest
from objective import Objective
from single_node import SingleNode, random_floats
from sweep import skip_on_old_onnxruntime

pytestmark = pytest.mark.usefixtures("folder")

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LENGTH, BATCH, FEATURES, SIZE = 5, 4, 2, 3
LENGTHS = np.array([5, 2, 0, 1], np.int32)


def recurrent(op, direction="bidirectional", **attributes):
    """A node with all outputs, and all inputs but the lengths."""
    sides, width = 1 + (direction == "bidirectional"), GATES[op] * SIZE
    shapes = {
        "X": (LENGTH, BATCH, FEATURES),
        "W": (sides, width, FEATURES),
        "R": (sides, width, SIZE),
        "B": (sides, 2 * width),
        "initial_h": (sides, BATCH, SIZE),
    }
    outputs = ("Y", "Y_h")
    if op == "LSTM":
        shapes |= {"initial_c": (sides, BATCH, SIZE), "P": (sides, 3 * SIZE)}
        outputs += ("Y_c",)
    attributes = {"direction": direction, "hidden_size": SIZE} | attributes
    return SingleNode(op, random_floats(**shapes), attributes, outputs, opset=14)


@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", GATES)
def test_directions_and_lengths(op, direction, has_lengths):
    if op == "RNN" and direction != "forward" and has_lengths:
        skip_on_old_onnxruntime("gives an empty reversed sequence a state that is not zero")
    node = recurrent(op, direction)
    if has_lengths:
        node.inputs["sequence_lens"] = LENGTHS
    node.assert_gives(node.run_in_onnxruntime())


ATTRIBUTES = [
    ("RNN", {"clip": 0.4}),
    ("GRU", {"clip": 0.4}),
    ("LSTM", {"clip": 0.4}),
    ("LSTM", {"input_forget": 1}),
    ("GRU", {"linear_before_reset": 1}),
    ("RNN", {"activations": ["Relu", "Softplus"]}),
    ("RNN", {"direction": "forward", "activations": ["Softsign", "Tanh"]}),
    ("GRU", {"activations": ["HardSigmoid", "LeakyRelu", "sigmoid", "Elu"]}),
    (
        "LSTM",
        {
            "activations": ["HardSigmoid", "Tanh", "Affine", "Sigmoid", "Elu", "ScaledTanh"],
            "activation_alpha": [0.3, 0.7, 1.2, 0.9],
            "activation_beta": [0.4, -0.1, 1.3],
        },
    ),
    (
        "GRU",
        {
            "activations": ["Sigmoid", "ThresholdedRelu", "Sigmoid", "LeakyRelu"],
            "activation_alpha": [0.2, 0.3],
        },
    ),
]


@pytest.mark.parametrize(("op", "attributes"), ATTRIBUTES)
def test_attributes(op, attributes):
    node = recurrent(op, **attributes)
    node.assert_gives(node.run_in_onnxruntime())


@pytest.mark.parametrize("left_out", ["B", "initial_h"])
def test_resetting_the_product_without_an_input(left_out):
    node = recurrent("GRU", linear_before_reset=1)
    del node.inputs[left_out]
    node.assert_gives(node.run_in_onnxruntime())


def test_batch_first_layout():
    node = recurrent("LSTM")
    node.inputs["sequence_lens"] = LENGTHS
    y, *states = node.run_in_onnxruntime()
    node.attributes["layout"] = 1
    for name in ("X", "initial_h", "initial_c"):
        node.inputs[name] = node.inputs[name].swapaxes(0, 1).copy()
    node.assert_gives([np.moveaxis(y, 2, 0), *(state.swapaxes(0, 1) for state in states)])


def test_halves_are_rounded_once():
    node = recurrent("LSTM")
    halves = {name: array.astype(np.float16) for name, array in node.inputs.items()}
    node.inputs = {name: array.astype(np.float32) for name, array in halves.items()}
    expected = [output.astype(np.float16) for output in node.run()]
    node.inputs = halves
    node.assert_gives(expected, tolerance=0)


def test_no_steps_leave_the_state():
    node = recurrent("GRU")
    node.inputs["X"] = node.inputs["X"][:0]
    node.assert_gives([np.zeros((0, 2, BATCH, SIZE), np.float32), node.inputs["initial_h"]])


@pytest.mark.parametrize("op", GATES)
def test_padding_reaches_no_gradient(op, folder):
    node = recurrent(op)
    parameters = {name: x.astype(np.float64) for name, x in node.inputs.items() if name != "X"}
    node.inputs["sequence_lens"] = LENGTHS
    weightings = dict(zip(node.outputs, node.run(), strict=True))

    def gradients(padding):
        is_padding = np.arange(LENGTH)[:, None, None] >= LENGTHS[:, None]
        x = np.where(is_padding, padding, node.inputs["X"])
        objective = Objective(node.model, {"X": x, "sequence_lens": LENGTHS}, weightings, folder)
        return objective.evaluate(parameters)[1]

    expected = gradients(padding=1)
    for name, gradient in gradients(padding=np.nan).items():
        assert np.abs(gradient).sum() > 0, name
        np.testing.assert_array_equal(gradient, expected[name], err_msg=name)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ({"sequence_lens": LENGTHS + 1}, {}, "sequence length 6 is out of range; expected 0 to 5"),
        ({"sequence_lens": LENGTHS - 1}, {}, "sequence length -1 is out of range"),
        ({"sequence_lens": LENGTHS[:2]}, {}, "'sequence_lens' has shape [2]; expected [4]"),
        ({"sequence_lens": LENGTHS * 1.0}, {}, "has type f64; expected integers"),
        (random_floats(X=(5, 4)), {}, "'X' has shape [5, 4]; expected a rank of 3"),
        (random_floats(W=(2, 12, 7)), {}, "'W' has shape [2, 12, 7]; expected [2, 12, 2]"),
        (random_floats(P=(2, 12)), {}, "'P' has shape [2, 12]; expected [2, 9]"),
        ({"B": np.zeros((2, 24))}, {}, "'B' has type f64; expected f32"),
        ({}, {"hidden_size": 4}, "'hidden_size' is 4; expected 3"),
        ({}, {"clip": -1.0}, "'clip' is -1; expected a positive number"),
        ({}, {"activations": ["Tanh"] * 3}, "has 3 entries; expected 6"),
        ({}, {"activations": ["Gelu"] * 6}, "has 'Gelu'; expected one of Relu, Tanh"),
    ],
)
def test_bad_nodes_and_data_are_refused(inputs, attributes, message):
    node = recurrent("LSTM", **attributes)
    node.inputs |= inputs
    node.assert_refused(message)

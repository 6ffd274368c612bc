"""--num-classes."""

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_weights, run
from onnx.helper import make_node
from small_models import save_model
from weight_tools import INSPECT, TRAIN, change_model, constant_node, normal, step

pytestmark = pytest.mark.usefixtures("folder")
# The batch is as large as the old number of classes, so that sizes alone cannot find the axis.
BATCH, FEATURES, OLD, NEW = 3, 16, 3, 7
MATRIX = {"w": normal(FEATURES, OLD)}
ROWS = {"w": normal(OLD, FEATURES)}
BIAS = {"b": normal(OLD)}
PRODUCT = make_node("MatMul", ["h", "w"], ["scores"])

HEADS = {
    "gemm": ([make_node("Gemm", ["h", "w", "b"], ["y"], transB=1)], ROWS | BIAS),
    "matmul": ([PRODUCT, make_node("LogSoftmax", ["scores"], ["y"])], MATRIX),
    "transposed weight and add": (
        [
            make_node("Transpose", ["w"], ["turned"]),
            make_node("MatMul", ["h", "turned"], ["scores"]),
            make_node("Add", ["b", "scores"], ["sum"]),
            make_node("Cast", ["sum"], ["y"], to=onnx.TensorProto.FLOAT),
        ],
        ROWS | BIAS,
    ),
    "reshape by an initializer": (
        [PRODUCT, make_node("Reshape", ["scores", "sizes"], ["y"])],
        MATRIX | {"sizes": np.array([BATCH, OLD])},
    ),
    "reshape by concatenated sizes": (
        [
            PRODUCT,
            constant_node("size", [OLD]),
            make_node("Concat", ["size", "size"], ["sizes"], axis=0),
            make_node("Reshape", ["scores", "sizes"], ["y"]),
        ],
        MATRIX,
    ),
    "conv": (
        [
            make_node("Unsqueeze", ["h", "axes"], ["image"]),
            make_node("Conv", ["image", "w", "b"], ["scores"]),
            make_node("GlobalAveragePool", ["scores"], ["pooled"]),
            make_node("Flatten", ["pooled"], ["y"]),
        ],
        {"w": normal(OLD, FEATURES, 1, 1), "axes": np.array([2, 3])} | BIAS,
    ),
}


def save_classifier(nodes, weights):
    body = make_node("MatMul", ["x", "body"], ["h"])
    shapes = {"x": [BATCH, 4]}, {"y": [BATCH, OLD]}
    save_model("model.onnx", [body, *nodes], *shapes, {"body": normal(4, FEATURES)} | weights)
    onnx.shape_inference.infer_shapes_path("model.onnx", data_prop=True)
    np.savez("data.npz", x=normal(BATCH, 4), label=np.array([6, 0, 4]))


def fresh_weights(*flags):
    run(*TRAIN, "--loss=cross-entropy", "--learning-rate=0", *flags)
    return read_weights("saved.onnx")


def declared_sizes(output):
    return [size.dim_value or None for size in output.type.tensor_type.shape.dim]


@pytest.mark.parametrize("head", HEADS)
def test_the_saved_model_has_the_new_number_of_classes(head):
    nodes, weights = HEADS[head]
    save_classifier(nodes, weights)
    after, told = step(f"--num-classes={NEW}", loss="cross-entropy")
    assert f"{NEW} classes in place of {OLD}" in told
    for name in weights.keys() & {"w", "b"}:
        assert after[name].size == weights[name].size // OLD * NEW
    assert declared_sizes(onnx.load("saved.onnx").graph.output[0]) == [BATCH, NEW]
    run("run", "saved.onnx", "--input=data.npz", "--output-dir=out")
    assert np.load("out/y.npy").shape == (BATCH, NEW)


def test_the_layer_starts_as_pytorchs_does_and_follows_the_seed():
    save_classifier(*HEADS["gemm"])
    first, same, other = (fresh_weights("--num-classes=500", f"--seed={s}") for s in (1, 1, 2))
    np.testing.assert_array_equal(first["body"], normal(4, FEATURES))
    for name in ("w", "b"):
        scaled = first[name] * FEATURES**0.5
        assert -1 <= scaled.min() < -0.95
        assert 0.95 < scaled.max() <= 1
        assert scaled.std() == pytest.approx(3**-0.5, rel=0.1)
        np.testing.assert_array_equal(first[name], same[name])
        assert not np.array_equal(first[name], other[name])


def test_other_outputs_and_declared_weights_are_corrected_too():
    shares = make_node("Softmax", ["scores"], ["shares"])
    doubled = make_node("Concat", ["y", "y"], ["doubled"], axis=1)
    save_classifier([*HEADS["matmul"][0], shares, doubled], MATRIX)

    def declare(model):
        def describe(name, shape):
            return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        model.graph.input.append(describe("w", [FEATURES, OLD]))
        model.graph.output.append(describe("shares", [BATCH, OLD]))
        model.graph.output.append(describe("doubled", [BATCH, 2 * OLD]))

    change_model(declare)
    step(f"--num-classes={NEW}", loss="cross-entropy")
    graph = onnx.load("saved.onnx").graph
    assert declared_sizes(graph.input[1]) == [FEATURES, NEW]
    assert declared_sizes(graph.output[1]) == [BATCH, NEW]
    assert declared_sizes(graph.output[2])[1] is None


def test_a_tied_layer_is_refused_until_it_is_untied():
    save_classifier(HEADS["matmul"][0], MATRIX | {"table": MATRIX["w"].T.copy()})
    assert_refused([*INSPECT, "--num-classes=7"], "num-classes", "tied", "--untie 'w'")
    after = fresh_weights("--num-classes=7", "--untie=w")
    assert after["w"].shape == (FEATURES, NEW)
    np.testing.assert_array_equal(after["table"], MATRIX["w"].T)


@pytest.mark.parametrize(
    ("nodes", "count", "fragments"),
    [
        ([PRODUCT, make_node("Mul", ["scores", "scores"], ["y"])], NEW, ["'y' comes from Mul"]),
        (
            [make_node("Abs", ["w"], ["made"]), make_node("MatMul", ["h", "made"], ["y"])],
            NEW,
            ["has the weight 'made'", "expected an initializer"],
        ),
        (HEADS["matmul"][0], 2**62, ["'w'", "too large"]),
    ],
)
def test_a_layer_that_cannot_be_replaced_is_an_error(nodes, count, fragments):
    save_classifier(nodes, MATRIX)
    assert_refused([*INSPECT, f"--num-classes={count}"], "num-classes", *fragments)

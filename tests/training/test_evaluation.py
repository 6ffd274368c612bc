"""A model's own loss is evaluated as if all the examples were one batch."""

import numpy as np
import onnx
import pytest
from harness import run_json
from onnx.helper import make_node
from small_models import CLASSES, log_softmax, save_model

EXAMPLES = 11


def cross_entropy(labels, output, reduction):
    return [
        make_node("Cast", [labels], [f"{labels}.classes"], to=onnx.TensorProto.INT64),
        make_node(
            "SoftmaxCrossEntropyLoss",
            ["x", f"{labels}.classes"],
            [output],
            ignore_index=-100,
            reduction=reduction,
        ),
    ]


def terms(x, labels):
    counted = labels >= 0
    return -log_softmax(x)[counted, labels[counted].astype(int)]


def two_means_and_a_penalty(x, first, second):
    nodes = [
        *cross_entropy("first", "a", "mean"),
        *cross_entropy("second", "b", "mean"),
        make_node("Mul", ["b", "half"], ["halved"]),
        make_node("ReduceSumSquare", ["weight"], ["penalty"], keepdims=0),
        make_node("ReduceMean", ["x"], ["level"], keepdims=0),
        make_node("Sum", ["a", "halved", "penalty", "level"], ["loss"]),
    ]
    return nodes, terms(x, first).mean() + terms(x, second).mean() / 2 + 25 + x.mean()


def two_sums(x, first, _):
    nodes = [
        *cross_entropy("first", "a", "sum"),
        make_node("ReduceSum", ["x"], ["b"], keepdims=0),
        make_node("Sub", ["a", "b"], ["loss"]),
    ]
    return nodes, terms(x, first).sum() - x.sum()


@pytest.mark.parametrize("loss", [two_means_and_a_penalty, two_sums])
@pytest.mark.parametrize(("declared", "size"), [("batch", 1), ("batch", 4), ("batch", 11), (4, 4)])
def test_the_batch_size_does_not_matter(folder, loss, declared, size):
    random = np.random.default_rng(0)
    x = random.normal(size=(EXAMPLES, CLASSES))
    first, second = random.integers(CLASSES, size=(2, EXAMPLES)).astype(np.float64)
    first[[0, 1, 2, 3, 9]] = second[[5, 10]] = -100
    np.savez("data.npz", x=x, first=first, second=second)

    nodes, expected = loss(x, first, second)
    inputs = {"x": [declared, CLASSES], "first": [declared], "second": [declared]}
    weights = {"half": np.array(0.5), "weight": np.array([3.0, 4.0])}
    save_model("model.onnx", nodes, inputs, {"loss": []}, weights, np.float64)
    metrics = run_json("eval", "model.onnx", "--test-data=data.npz", f"--batch-size={size}")
    assert metrics["loss"] == pytest.approx(expected, rel=1e-12)

"""Losses agree with numpy's, in f64."""

import numpy as np
import pytest
from harness import read_weights, run, run_json
from onnx.helper import make_node
from small_models import (
    CLASSES,
    FEATURES,
    Classifier,
    linear_node,
    log_softmax,
    negative_log_likelihood,
    save_model,
)

pytestmark = pytest.mark.parametrize("device", ["cpu", "reference"])

LOSSES = {
    "cross-entropy": lambda y, label: negative_log_likelihood(log_softmax(y), label),
    "nll": negative_log_likelihood,
    "mse": lambda y, label: np.mean((y - label) ** 2),
    "l1": lambda y, label: np.mean(np.abs(y - label)),
    "bce": lambda y, label: np.mean(np.logaddexp(0, y) - y * label),
}
CLASSIFYING = {"cross-entropy", "nll"}


@pytest.fixture
def exact(folder):
    return Classifier.save(dtype=np.float64)


def central_differences(loss_of, weights, name, step=1e-6):
    gradient = np.zeros_like(weights[name])
    for index in np.ndindex(gradient.shape):
        nudge = np.zeros_like(gradient)
        nudge[index] = step
        above, below = (loss_of(weights | {name: weights[name] + s * nudge}) for s in (1, -1))
        gradient[index] = (above - below) / (2 * step)
    return gradient


def assert_loss_and_gradient(loss_of, weights, *flags):
    """Evaluates in unequal batches, and takes one step of SGD at a rate of 1. Returns metrics."""
    metrics = run_json("eval", "model.onnx", "--test-data", "data.npz", "--batch-size", 7, *flags)
    assert metrics["loss"] == pytest.approx(loss_of(weights), rel=1e-12)

    step = ["--optimizer", "sgd", "--learning-rate", 1, "--steps", 1, "--save-model", "out.onnx"]
    run("train", "model.onnx", "--train-data", "data.npz", *step, *flags)
    for name, after in read_weights("out.onnx").items():
        expected = central_differences(loss_of, weights, name)
        np.testing.assert_allclose(weights[name] - after, expected, rtol=0, atol=1e-8)
    return metrics


@pytest.mark.parametrize("loss", LOSSES)
def test_attached_loss(exact, device, loss):
    targets = np.random.default_rng(1).uniform(size=(len(exact.x), CLASSES))
    label = exact.label if loss in CLASSIFYING else targets
    np.savez("data.npz", x=exact.x, label=label)

    def loss_of(weights):
        return LOSSES[loss](exact.logits(weights), label)

    metrics = assert_loss_and_gradient(loss_of, exact.weights, "--loss", loss, "--device", device)
    if loss in CLASSIFYING:
        assert metrics["accuracy"] == pytest.approx(exact.accuracy())
    elif loss == "bce":
        assert metrics["accuracy"] == pytest.approx(np.mean((exact.logits() > 0) == (label > 0.5)))
    else:
        assert "accuracy" not in metrics


def test_ignored_labels(exact, device):
    kept = np.arange(len(exact.x)) % 5 > 1
    np.savez("data.npz", x=exact.x, label=np.where(kept, exact.label, -100))
    flags = ["--loss", "cross-entropy", "--device", device]
    assert_loss_and_gradient(lambda weights: exact.loss(weights, kept), exact.weights, *flags)


def test_loss_in_the_graph(exact, device):
    nodes = [
        linear_node(),
        make_node("Sub", ["y", "target"], ["error"]),
        make_node("Mul", ["error", "error"], ["square"]),
        make_node("ReduceMean", ["square"], ["loss"], keepdims=0),
    ]
    inputs = {"x": ["batch", FEATURES], "target": ["batch", CLASSES]}
    outputs = {"y": ["batch", CLASSES], "loss": []}
    save_model("model.onnx", nodes, inputs, outputs, exact.weights, np.float64)
    target = np.eye(CLASSES)[exact.label]
    np.savez("data.npz", x=exact.x, target=target)

    def loss_of(weights):
        return LOSSES["mse"](exact.logits(weights), target)

    assert "accuracy" not in assert_loss_and_gradient(loss_of, exact.weights, "--device", device)

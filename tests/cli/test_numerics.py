"""Losses and optimizers agree with numpy's, in f64."""

import numpy as np
import pytest
from harness import read_log, read_weights, run, run_json
from onnx.helper import make_node
from small_models import (
    CLASSES,
    FEATURES,
    TRAIN,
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


RATE = 0.05


def sgd(weight, momentum=0.0, nesterov=False, weight_decay=0.0):
    """Like the next two: is sent gradients, and yields the weights that follow."""
    velocity = 0
    while True:
        gradient = (yield weight) + weight_decay * weight
        velocity = momentum * velocity + gradient
        weight = weight - RATE * (gradient + momentum * velocity if nesterov else velocity)


def adam(weight, beta1=0.9, beta2=0.999, epsilon=1e-8, weight_decay=0.0, shrinkage=0.0):
    mean = square = step = 0
    while True:
        gradient = (yield weight) + weight_decay * weight
        step += 1
        mean = beta1 * mean + (1 - beta1) * gradient
        square = beta2 * square + (1 - beta2) * gradient**2
        direction = mean / (1 - beta1**step) / (np.sqrt(square / (1 - beta2**step)) + epsilon)
        weight = weight - RATE * (direction + shrinkage * weight)


def adamw(weight, weight_decay=0.0, **settings):
    return adam(weight, shrinkage=weight_decay, **settings)


ADAM_SETTINGS = {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.01, "weight_decay": 0.1}


@pytest.mark.parametrize(
    ("optimizer", "settings"),
    [
        (sgd, {}),
        (sgd, {"momentum": 0.9}),
        (sgd, {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
        (adam, {}),
        (adam, ADAM_SETTINGS),
        (adamw, {}),
        (adamw, ADAM_SETTINGS),
    ],
)
def test_optimizer(exact, device, optimizer, settings):
    flags = [f"--{name}={str(value).lower()}" for name, value in settings.items()]
    flags += ["--optimizer", optimizer.__name__, "--learning-rate", RATE, "--device", device]
    flags += ["--batch-size", 10, "--epochs", 4, "--no-shuffle"]
    run(*TRAIN, *flags, "--save-model", "out.onnx", "--log-csv", "log.csv")

    states = {name: optimizer(weight, **settings) for name, weight in exact.weights.items()}
    weights = {name: next(state) for name, state in states.items()}
    losses = []
    for rows in [slice(0, 10), slice(10, 20), slice(20, 24)] * 4:
        losses.append(exact.loss(weights, rows))
        gradients = exact.gradients(weights, rows)
        weights = {name: state.send(gradients[name]) for name, state in states.items()}

    assert read_log("log.csv", "loss") == pytest.approx(losses, rel=1e-8)
    saved = read_weights("out.onnx")
    for name, expected in weights.items():
        np.testing.assert_allclose(saved[name], expected, rtol=0, atol=1e-11)

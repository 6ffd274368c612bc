"""Batch norm and dropout in training, in evaluation and in the saved model."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import read_log, read_weights, run, run_json
from onnx.helper import make_node
from small_models import save_model

pytestmark = pytest.mark.parametrize("device", ["--device=cpu", "--device=reference"])

CHANNELS, EPSILON, MOMENTUM = 3, 1e-5, 0.9
SGD = ("--optimizer=sgd", "--no-shuffle", "--batch-size=4")


def batch_norm(name, x, y, training):
    inputs = [x, *(f"{name}.{part}" for part in ("scale", "bias", "mean", "variance"))]
    outputs = [y, f"{name}.new_mean", f"{name}.new_variance"] if training else [y]
    return make_node("BatchNormalization", inputs, outputs, name, training_mode=int(training))


def batch_norm_weights(name, random):
    parts = ("scale", "bias", "mean", "variance")
    return {f"{name}.{part}": random.uniform(0.5, 1.5, CHANNELS).astype("f4") for part in parts}


def dropout(x, y):
    return [
        make_node("Constant", [], [f"{y}.ratio"], value_float=0.5),
        make_node("Constant", [], [f"{y}.on"], value=onnx.numpy_helper.from_array(np.array(True))),
        make_node("Dropout", [x, f"{y}.ratio", f"{y}.on"], [y]),
    ]


def per_channel(vector):
    return vector.reshape(-1, 1, 1).astype(np.float64)


@pytest.fixture
def images(folder):
    """Three batches of [4, 3, 5, 5] with mean 5, and targets, in data.npz."""
    random = np.random.default_rng(0)
    x = random.normal(5, 2, (12, CHANNELS, 5, 5)).astype("f4")
    np.savez("data.npz", x=x, label=np.zeros_like(x))
    return x


def save_image_model(nodes, weights):
    shape = ["batch", CHANNELS, 5, 5]
    save_model("model.onnx", nodes, {"x": shape}, {"y": shape}, weights)


def train(device, *flags):
    run("train", "model.onnx", "--train-data=data.npz", "--loss=mse", device, *SGD, *flags)


def test_running_statistics_follow_the_batches(images, device):
    random = np.random.default_rng(1)
    weights = batch_norm_weights("norm", random)
    weights["kernel"] = random.normal(size=(CHANNELS, CHANNELS, 1, 1)).astype("f4")
    nodes = [
        make_node("Conv", ["x", "kernel"], ["mixed"]),
        batch_norm("norm", "mixed", "normal", training=True),
        make_node("Relu", ["normal"], ["y"]),
    ]
    save_image_model(nodes, weights)
    # The test after the epoch is an evaluation, which must change nothing.
    train(device, "--learning-rate=0", "--test-data=data.npz", "--save-model=trained.onnx")

    mean, variance = weights["norm.mean"], weights["norm.variance"]
    mixed = np.einsum("nchw,oc->nohw", images.astype(np.float64), weights["kernel"][:, :, 0, 0])
    for batch in np.split(mixed, 3):
        mean = MOMENTUM * mean + (1 - MOMENTUM) * batch.mean(axis=(0, 2, 3))
        variance = MOMENTUM * variance + (1 - MOMENTUM) * batch.var(axis=(0, 2, 3), ddof=1)
    trained = read_weights("trained.onnx")
    np.testing.assert_allclose(trained["norm.mean"], mean, rtol=1e-5)
    np.testing.assert_allclose(trained["norm.variance"], variance, rtol=1e-5)


def test_each_batch_norm_has_its_own_mode(images, device):
    random = np.random.default_rng(1)
    weights = batch_norm_weights("backbone", random) | batch_norm_weights("head", random)
    nodes = [
        batch_norm("backbone", "x", "features", training=False),
        batch_norm("head", "x", "normal", training=True),
        make_node("Add", ["features", "normal"], ["y"]),
    ]
    save_image_model(nodes, weights)
    train(device, "--learning-rate=1", "--steps=1", "--save-model=trained.onnx")
    trained = read_weights("trained.onnx")

    for name in ("backbone.mean", "backbone.variance"):
        assert trained[name].tobytes() == weights[name].tobytes()
    assert not np.any(trained["head.mean"] == weights["head.mean"])

    x, axes = images[:4].astype(np.float64), (0, 2, 3)
    statistics = {
        "backbone": (weights["backbone.mean"], weights["backbone.variance"]),
        "head": (x.mean(axis=axes), x.var(axis=axes)),
    }
    normal = {
        name: (x - per_channel(mean)) / np.sqrt(per_channel(variance) + EPSILON)
        for name, (mean, variance) in statistics.items()
    }
    y = sum(
        normal[name] * per_channel(weights[f"{name}.scale"]) + per_channel(weights[f"{name}.bias"])
        for name in normal
    )
    for name in normal:
        gradient = (2 * y / y.size * normal[name]).sum(axis=axes)
        found = weights[f"{name}.scale"] - trained[f"{name}.scale"]
        np.testing.assert_allclose(found, gradient, rtol=1e-4)


def save_dropout_model():
    """y is the sum of two dropouts, each of 10,000 weights that start as ones."""
    nodes = [
        *dropout("first", "kept_first"),
        *dropout("second", "kept_second"),
        make_node("Add", ["kept_first", "kept_second"], ["both"]),
        make_node("Mul", ["both", "x"], ["scaled"]),
        make_node("ReduceSum", ["scaled"], ["y"], keepdims=0),
    ]
    weights = {"first": np.ones(10_000, "f4"), "second": np.ones(10_000, "f4")}
    save_model("model.onnx", nodes, {"x": [1, 1]}, {"y": []}, weights)
    np.savez("data.npz", x=np.ones((1, 1), "f4"))


def dropout_gradients(device, *flags):
    """The sum of each weight's gradients over the steps, and the first loss."""
    flags = ("--optimizer=sgd", "--learning-rate=1", "--log-csv=log.csv", *flags)
    run("train", "model.onnx", "--train-data=data.npz", device, "--save-model=out.onnx", *flags)
    trained = read_weights("out.onnx")
    return 1 - trained["first"], 1 - trained["second"], read_log("log.csv", "loss")[0]


def test_dropout_keeps_half_and_its_gradient_uses_the_same_mask(folder, device):
    save_dropout_model()
    first, second, loss = dropout_gradients(device, "--steps=1")
    assert set(first) == {0, 2}
    assert np.mean(first == 2) == pytest.approx(0.5, abs=0.02)
    assert loss == first.sum() + second.sum()
    assert run_json("eval", "model.onnx", "--test-data=data.npz", device)["loss"] == 20_000


def test_dropout_masks_differ_by_node_step_and_seed_but_not_by_device(folder, device):
    save_dropout_model()
    first, second, _ = dropout_gradients(device, "--steps=1")
    next_step = dropout_gradients(device, "--steps=2")[0] - first
    other_seed = dropout_gradients(device, "--steps=1", "--seed=1")[0]
    for other in (second, next_step, other_seed):
        assert np.mean(first == other) == pytest.approx(0.5, abs=0.02)
    np.testing.assert_array_equal(dropout_gradients("--device=cpu", "--steps=1")[0], first)


def test_the_saved_model_is_a_clean_inference_model(images, device):
    random = np.random.default_rng(1)
    weights = batch_norm_weights("norm", random)
    weights["kernel"] = random.normal(size=(CHANNELS, CHANNELS, 3, 3)).astype("f4")
    weights["linear"] = random.normal(size=(5, 5)).astype("f4")
    nodes = [
        make_node("Conv", ["x", "kernel"], ["mixed"], pads=[1, 1, 1, 1]),
        batch_norm("norm", "mixed", "normal", training=True),
        *dropout("normal", "kept"),
        make_node("MatMul", ["kept", "linear"], ["y"]),
    ]
    save_image_model(nodes, weights)
    original = onnx.load("model.onnx")
    onnx.helper.set_model_props(original, {"licence": "MIT"})
    onnx.save(original, "model.onnx")
    train(device, "--learning-rate=0.01", "--save-model=trained.onnx")

    onnx.checker.check_model("trained.onnx", full_check=True)
    saved = onnx.load("trained.onnx")
    assert (saved.graph.input, saved.graph.output) == (original.graph.input, original.graph.output)
    assert saved.opset_import == original.opset_import
    assert saved.metadata_props == original.metadata_props

    (theirs,) = onnxruntime.InferenceSession("trained.onnx").run(None, {"x": images})
    np.save("x.npy", images)
    run("run", "trained.onnx", "--input=x=x.npy", "--output-dir=out", device)
    np.testing.assert_allclose(np.load(Path("out/y.npy")), theirs, rtol=1e-4, atol=1e-4)
    ours = run_json("eval", "trained.onnx", "--test-data=data.npz", "--loss=mse", device)
    assert ours["loss"] == pytest.approx(np.mean(theirs.astype(np.float64) ** 2), rel=1e-5)

"""The standardize option, and the models that it saves."""

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import assert_refused, read_log, read_weights, run, run_json
from onnx.helper import make_graph, make_node, make_tensor_value_info
from small_models import CLASSES, FEATURES, TRAIN, linear_node, save_model

SAVE = ("--standardize", "--save-model=trained.onnx")


@pytest.fixture
def raw(classifier):
    """Saves features of very different scales, the last of them constant, and returns them."""
    x = (classifier.x * [1, 1000, 0.001, 0] + [0, 5000, 0.01, 0.1]).astype(np.float32)
    np.savez("data.npz", x=x, label=classifier.label)
    return x


def standardized(x):
    x = x.astype(np.float64)
    return (x - x.mean(axis=0)) / np.append(x.std(axis=0)[:-1], 1)


def assert_takes_raw_values(path, raw):
    onnx.checker.check_model(path, full_check=True)
    weights = read_weights(path)
    expected = standardized(raw) @ weights["weight"] + weights["bias"]
    (actual,) = onnxruntime.InferenceSession(path).run(None, {"x": raw})
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("accumulation", [1, 2])
def test_training_equals_that_on_standardized_data(classifier, raw, accumulation):
    options = ("--batch-size=8", "--epochs=2", f"--gradient-accumulation-steps={accumulation}")
    run(*TRAIN, *options, *SAVE, "--log-csv=actual.csv")
    assert_takes_raw_values("trained.onnx", raw)
    metrics = run_json("eval", "trained.onnx", "--test-data=data.npz", "--loss=cross-entropy")

    classifier.x = standardized(raw)
    assert metrics["loss"] == pytest.approx(classifier.loss(read_weights("trained.onnx")), 1e-5)
    np.savez("data.npz", x=classifier.x, label=classifier.label)
    run(*TRAIN, *options, "--log-csv=expected.csv")
    assert read_log("actual.csv", "loss") == pytest.approx(read_log("expected.csv", "loss"), 1e-5)


@pytest.mark.parametrize("option", ["--seed=1", "--standardize", "--train=*"])
def test_further_training_keeps_the_statistics(classifier, raw, option):
    run(*TRAIN, *SAVE)
    np.savez("data.npz", x=2 * raw, label=classifier.label)
    run("train", "trained.onnx", *TRAIN[2:], option, "--save-model=further.onnx")
    assert_takes_raw_values("further.onnx", raw)
    assert (read_weights("further.onnx")["bias"] != read_weights("trained.onnx")["bias"]).all()


def test_a_resumed_run_is_exact(raw):
    run(*TRAIN, *SAVE, "--steps=4")
    whole = read_weights("trained.onnx")
    for steps in (2, 4):
        run(*TRAIN, *SAVE, f"--steps={steps}", "--checkpoint-dir=checkpoints", "--resume")
    np.testing.assert_equal(read_weights("trained.onnx"), whole)


def test_subgraphs_read_the_standardized_input(classifier, raw):
    result = make_tensor_value_info("copy", onnx.TensorProto.FLOAT, None)
    branch = make_graph([make_node("Identity", ["x"], ["copy"])], "branch", [], [result])
    nodes = [
        make_node("Constant", [], ["yes"], value=onnx.numpy_helper.from_array(np.array(True))),
        make_node("If", ["yes"], ["x_mean"], then_branch=branch, else_branch=branch),
        make_node("Gemm", ["x_mean", "weight", "bias"], ["y"]),
    ]
    shapes = {"x": ["batch", FEATURES]}, {"y": ["batch", CLASSES]}
    save_model("model.onnx", nodes, *shapes, classifier.weights)
    run(*TRAIN, *SAVE)
    assert_takes_raw_values("trained.onnx", raw)


def test_a_free_width_is_refused(classifier):
    shapes = {"x": ["batch", "width"]}, {"y": ["batch", CLASSES]}
    save_model("model.onnx", [linear_node()], *shapes, classifier.weights)
    assert_refused([*TRAIN, *SAVE], "standardize", "'x'", "fixed sizes")


def test_values_that_are_not_finite_are_refused(classifier):
    classifier.x[5, 1] = np.nan
    np.savez("data.npz", x=classifier.x, label=classifier.label)
    assert_refused([*TRAIN, *SAVE], "standardize", "data.npz", "example 5")

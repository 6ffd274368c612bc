"""Loss scaling, and the skipping of updates that are not finite."""

import os

import numpy as np
import pytest
from harness import assert_refused, read_log, read_weights, run
from onnx.helper import make_node
from small_models import CLASSES, FEATURES, TRAIN, save_model

PRECISIONS = ["--precision=f32", "--precision=bf16", "--precision=f16"]
LOGGED = (*TRAIN, "--batch-size=24", "--log-csv=log.csv")
SGD_STEP = ("--optimizer=sgd", "--learning-rate=1", "--steps=1", "--save-model=out.onnx")
UPDATE_SIZE = 8


def test_f16_recovers_from_an_overflow(classifier):
    """Fused, this model's one layer would never hold a gradient in f16."""
    flags = ("--precision=f16", "--no-fusion", "--learning-rate=0.05", "--steps=30")
    result = run(*LOGGED, *flags, f"--initial-loss-scale={2**24}")
    assert "warning" not in result.stderr
    assert read_log("log.csv", "step") == list(range(1, 31))
    losses = read_log("log.csv", "loss")
    assert losses[0] == pytest.approx(classifier.loss(), rel=2e-3)
    assert losses[-1] < losses[0] / 2

    # The scale stops halving as soon as the largest gradient fits.
    gradients = classifier.gradients(classifier.weights, slice(None))
    largest_scale = np.finfo(np.float16).max / np.abs(gradients["weight"]).max()
    assert read_log("log.csv", "loss_scale")[0] == 2 ** np.floor(np.log2(largest_scale)) < 2**24


def test_the_scale_doubles_after_its_window(classifier):
    run(*LOGGED, "--precision=f16", "--initial-loss-scale=4", "--loss-scale-window=3", "--steps=7")
    assert read_log("log.csv", "loss_scale") == [4, 4, 4, 8, 8, 8, 16]


@pytest.mark.parametrize("micro_batches", [1, 2])
@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-6), ("bf16", 2e-2), ("f16", 2e-3)])
def test_a_static_scale_leaves_the_true_gradients(classifier, precision, tolerance, micro_batches):
    window = (
        f"--batch-size={24 // micro_batches}",
        f"--gradient-accumulation-steps={micro_batches}",
    )
    scaling = (f"--precision={precision}", "--loss-scale=1000", "--log-csv=log.csv")
    run(*TRAIN, *SGD_STEP, *window, *scaling)
    assert read_log("log.csv", "loss_scale") == [1000]
    trained = read_weights("out.onnx")
    for name, expected in classifier.gradients(classifier.weights, slice(None)).items():
        found = classifier.weights[name] - trained[name]
        np.testing.assert_allclose(found, expected, atol=tolerance, equal_nan=False)


def test_the_scale_keeps_small_gradients_from_vanishing(folder):
    nodes = [make_node("MatMul", ["x", "w"], ["h"]), make_node("Mul", ["h", "tiny"], ["y"])]
    weights = {"w": np.zeros((2, 2), "f4"), "tiny": np.array(2**-28, "f4")}
    save_model("model.onnx", nodes, {"x": [2, 2]}, {"y": [2, 2]}, weights)
    np.savez("data.npz", x=np.eye(2, dtype="f4"), label=np.ones((2, 2), "f4"))
    train = ("train", "model.onnx", "--train-data=data.npz", "--loss=mse", "--precision=f16")

    run(*train, *SGD_STEP, "--loss-scale=1")
    assert (read_weights("out.onnx")["w"] == 0).all()
    run(*train, *SGD_STEP)
    assert (read_weights("out.onnx")["w"] == 2**-29).all()


def save_fragile_model():
    """A row of zeros gives it a finite loss, but no finite gradient."""
    random = np.random.default_rng(0)
    parts = ["scale", "bias", "mean", "variance"]
    weights = {part: random.uniform(0.5, 1.5, CLASSES).astype("f4") for part in parts}
    weights["weight"] = random.uniform(0.5, 1.5, (FEATURES, CLASSES)).astype("f4")
    nodes = [
        make_node("MatMul", ["x", "weight"], ["product"]),
        make_node("Sqrt", ["product"], ["root"]),
        make_node("BatchNormalization", ["root", *parts], ["y", "m", "v"], training_mode=1),
    ]
    save_model("model.onnx", nodes, {"x": ["batch", FEATURES]}, {"y": ["batch", CLASSES]}, weights)
    return weights


@pytest.mark.parametrize("micro_batches", [1, 2])
@pytest.mark.parametrize(("poison", "cause"), [(0, "gradients are"), (np.nan, "loss is")])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_skipped_update_leaves_no_trace(folder, precision, poison, cause, micro_batches):
    """The update after it would show a change in the moments."""
    initial = save_fragile_model()
    x = np.random.default_rng(1).uniform(0.1, 2, (3 * UPDATE_SIZE, FEATURES)).astype("f4")
    label = np.arange(len(x)) % CLASSES
    x[2 * UPDATE_SIZE - 1] = poison

    def train(rows):
        np.savez("data.npz", x=x[rows], label=label[rows])
        result = run(
            *TRAIN,
            precision,
            "--loss-scale=64",
            f"--batch-size={UPDATE_SIZE // micro_batches}",
            f"--gradient-accumulation-steps={micro_batches}",
            "--no-shuffle",
            "--steps=2",
            "--save-model=out.onnx",
        )
        return read_weights("out.onnx"), result.stderr

    expected, _ = train(np.arange(len(x)) // UPDATE_SIZE != 1)
    found, messages = train(slice(None))
    assert f"step 2 was skipped because the {cause} not finite" in messages
    for name, array in initial.items():
        assert found[name].tobytes() == expected[name].tobytes() != array.tobytes(), name


@pytest.mark.parametrize("precision", PRECISIONS)
def test_endless_skipping_is_an_error(folder, precision):
    save_fragile_model()
    np.savez("data.npz", x=np.zeros((UPDATE_SIZE, FEATURES), "f4"), label=[0] * UPDATE_SIZE)
    assert_refused((*TRAIN, precision, "--steps=1"), "50 updates in a row were skipped")


@pytest.mark.parametrize(("precision", "notices"), [("f32", 0), ("bf16", 1), ("f16", 1)])
def test_a_processor_without_the_arithmetic_gets_one_notice(classifier, precision, notices):
    flags = (f"--precision={precision}", "--device=cpu", "--test-data=data.npz", "--steps=2")
    result = run(*TRAIN, *flags, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert result.stderr.count(f"cpu has no fast {precision} arithmetic") == notices

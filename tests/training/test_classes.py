"""Class axes, and labels that are ignored or wrong."""

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_log, read_weights, run
from onnx.helper import make_node
from small_models import save_model

TRAIN = ("train", "model.onnx", "--train-data=data.npz", "--no-shuffle", "--log-csv=log.csv")
ONE_SGD_STEP = ("--optimizer=sgd", "--learning-rate=1", "--steps=1", "--save-model=out.onnx")


def save_logits_model(shape, label):
    """The logits are x + offsets, where x is zero, so the offsets get the logits' gradient."""
    offsets = np.random.default_rng(0).normal(size=shape)
    nodes = [make_node("Add", ["x", "offsets"], ["y"])]
    save_model("model.onnx", nodes, {"x": shape}, {"y": shape}, {"offsets": offsets}, np.float64)
    np.savez("data.npz", x=np.zeros(shape), label=label)
    return offsets


def cross_entropy(logits, label, axis):
    """The mean loss and its gradient."""
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=axis, keepdims=True)
    one_hot = np.moveaxis(np.eye(logits.shape[axis])[label], -1, axis)
    loss = -(one_hot * np.log(probabilities)).sum() / label.size
    return loss, (probabilities - one_hot) / label.size


@pytest.mark.parametrize(
    ("shape", "axis", "flags"),
    [
        ((2, 5, 5, 5), 1, ["--class-axis=1"]),
        ((2, 5, 5, 5), -1, ["--class-axis=-1"]),
        ((2, 7, 5), 2, []),
        ((2, 5, 7), 1, []),
        ((5, 5, 3, 4), 1, []),
    ],
)
def test_class_axis(folder, shape, axis, flags):
    label = np.random.default_rng(1).integers(shape[axis], size=np.delete(shape, axis))
    logits = save_logits_model(shape, label)
    run(*TRAIN, "--loss=cross-entropy", *ONE_SGD_STEP, *flags)

    loss, gradient = cross_entropy(logits, label, axis)
    assert read_log("log.csv", "loss") == pytest.approx([loss], rel=1e-8)
    np.testing.assert_allclose(logits - read_weights("out.onnx")["offsets"], gradient, atol=1e-12)


def test_an_ambiguous_class_axis_is_not_guessed(folder):
    save_logits_model((2, 5, 5, 5), np.zeros((2, 5, 5), np.int64))
    assert_refused((*TRAIN, "--loss=cross-entropy"), "[2, 5, 5, 5]", "--class-axis")


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_one_hot_labels_are_refused_with_what_is_expected(folder, dtype):
    save_logits_model((4, 3), np.eye(3, dtype=dtype)[[0, 1, 2, 0]])
    assert_refused((*TRAIN, "--loss=cross-entropy"), "[4, 3]", "i64 and shape [4]", "one-hot")


CLASS_WEIGHTS = np.array([0.5, 1, 2])


def save_weighted_model(labels):
    """A weighted cross-entropy inside the graph, on batches of two."""
    logits = np.random.default_rng(0).normal(size=(2, 3))
    nodes = [
        make_node("Constant", [], ["weights"], value=onnx.numpy_helper.from_array(CLASS_WEIGHTS)),
        make_node("Cast", ["labels"], ["classes"], to=onnx.TensorProto.INT64),
        make_node(
            "SoftmaxCrossEntropyLoss",
            ["logits", "classes", "weights"],
            ["loss"],
            "criterion",
            ignore_index=-100,
        ),
    ]
    save_model("model.onnx", nodes, {"labels": [2]}, {"loss": []}, {"logits": logits}, np.float64)
    np.savez("data.npz", labels=np.array(labels, np.float64))
    return logits


@pytest.mark.parametrize("device", ["--device=cpu", "--device=reference"])
class TestWeightedClasses:
    def test_an_ignored_label_contributes_nothing(self, folder, device):
        logits = save_weighted_model([-100, 2])
        run(*TRAIN, *ONE_SGD_STEP, device)
        loss, gradient = cross_entropy(logits[1:], np.array([2]), 1)
        assert read_log("log.csv", "loss") == pytest.approx([loss], rel=1e-8)
        found = logits - read_weights("out.onnx")["logits"]
        np.testing.assert_allclose(found, [np.zeros(3), gradient[0]], atol=1e-12)

    @pytest.mark.parametrize("label", [3, -2])
    def test_a_label_out_of_range_is_an_error(self, folder, device, label):
        save_weighted_model([0, label])
        assert_refused((*TRAIN, device), "'criterion'", f"label {label} is out of range")

    def test_a_wholly_ignored_batch_does_not_poison_adam(self, folder, device):
        logits = save_weighted_model([-100, -100, 0, 1])
        run(*TRAIN, device, "--optimizer=adam", "--save-model=out.onnx")
        assert read_log("log.csv", "loss")[0] == 0
        trained = read_weights("out.onnx")["logits"]
        assert np.all(np.isfinite(trained))
        assert trained[0, 0] > logits[0, 0]

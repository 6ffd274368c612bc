"""Accumulated batches equal the large one."""

import json

import numpy as np
import onnx
import pytest
from harness import ROOT, read_log, read_weights, run
from onnx.helper import make_node
from small_models import CLASSES, FEATURES, linear_node, save_model

FIXTURES = ROOT / "tests/cases/fixtures"


def train(model, *flags, batch_size, accumulation):
    """The losses and the weights."""
    run(
        *("train", model, "--optimizer=sgd", "--learning-rate=0.5", "--momentum=0.9", "--epochs=2"),
        *("--save-model=out.onnx", "--log-csv=log.csv", f"--batch-size={batch_size}"),
        f"--gradient-accumulation-steps={accumulation}",
        *flags,
    )
    return read_log("log.csv", "loss"), read_weights("out.onnx")


def assert_equals_the_large_batch(model, *flags, sizes, tolerance):
    size, count = sizes
    losses, weights = train(model, *flags, batch_size=size * count, accumulation=1)
    found_losses, found = train(model, *flags, batch_size=size, accumulation=count)
    assert found_losses == pytest.approx(losses, rel=max(tolerance, 1e-8))
    for name, expected in weights.items():
        np.testing.assert_allclose(found[name], expected, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize("name", ["bert-script17", "gpt2-script17", "lstm-script14"])
def test_exported_models_with_a_short_last_window(folder, name):
    case = FIXTURES / name
    loss = json.loads((case / "case.json").read_text())["loss"]
    flags = (f"--train-data={case / 'train.npz'}", "--learning-rate=0.05", "--max-grad-norm=1")
    flags += (f"--loss={loss}",) if loss else ()
    # 24 examples make a window of 5 + 5 + 5 and one of 5 + 4.
    assert_equals_the_large_batch(case / "model.onnx", *flags, sizes=(5, 3), tolerance=1e-5)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("sizes", [(1, 7), (4, 2), (3, 100)])
def test_own_loss_with_class_weights_a_mean_and_a_penalty(folder, reduction, sizes):
    random = np.random.default_rng(0)
    classes = random.integers(CLASSES, size=17).astype(np.float64)
    classes[random.random(17) < 0.5] = -100
    np.savez("data.npz", x=random.normal(size=(17, FEATURES)), classes=classes)
    nodes = [
        linear_node(),
        make_node("Cast", ["classes"], ["labels"], to=onnx.TensorProto.INT64),
        make_node(
            "SoftmaxCrossEntropyLoss",
            ["y", "labels", "class_weights"],
            ["entropy"],
            ignore_index=-100,
            reduction=reduction,
        ),
        make_node("ReduceMean", ["y"], ["level"], keepdims=0),
        make_node("ReduceL1", ["bias"], ["penalty"], keepdims=0),
        make_node("Sum", ["entropy", "level", "penalty"], ["loss"]),
    ]
    weights = {
        "weight": random.normal(size=(FEATURES, CLASSES)),
        "bias": random.normal(size=CLASSES),
        "class_weights": np.array([0.5, 1, 2]),
    }
    inputs = {"x": ["batch", FEATURES], "classes": ["batch"]}
    save_model("model.onnx", nodes, inputs, {"loss": []}, weights, np.float64)
    assert_equals_the_large_batch(
        "model.onnx", "--train-data=data.npz", sizes=sizes, tolerance=1e-12
    )

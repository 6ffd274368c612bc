"""Models learn, and there is a diagnosis where they will not."""

import csv
import json

import numpy as np
import pytest
from harness import ROOT, read_log, read_weights, run, run_json
from onnx.helper import make_node
from small_models import CLASSES, FEATURES, TRAIN, linear_node, save_model

FIXTURES = ROOT / "tests/cases/fixtures"
ARCHITECTURES = {path.name.partition("-")[0]: path for path in sorted(FIXTURES.glob("*-*"))}


def case_command(case):
    description = json.loads((case / "case.json").read_text())
    flags = [f"--freeze={name}" for name in description["freeze"]]
    flags += [f"--loss={description['loss']}"] if description["loss"] else []
    return (case / "model.onnx", f"--batch-size={description['batch_size']}", *flags)


def test_the_mnist_example_overfits_16_examples(folder):
    random = np.random.default_rng(0)
    np.savez("data.npz", input=random.normal(size=(16, 784)), label=random.integers(10, size=16))
    flags = ("--loss=cross-entropy", "--test-data=data.npz")
    model = ROOT / "examples/mnist/mlp.onnx"
    run("train", model, *flags, "--train-data=data.npz", "--steps=50", "--save-model=out.onnx")
    metrics = run_json("eval", "out.onnx", *flags)
    assert metrics["accuracy"] == 1
    assert metrics["loss"] < 0.01


@pytest.mark.parametrize("case", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_each_architecture_overfits_16_examples(folder, case):
    with np.load(case / "train.npz") as arrays:
        np.savez("data.npz", **{name: array[:16] for name, array in arrays.items()})
    flags = ("--train-data=data.npz", "--epochs=300", "--learning-rate=0.01", "--log-csv=log.csv")
    run("train", *case_command(case), *flags)
    epochs = np.reshape(read_log("log.csv", "loss"), (300, -1)).mean(axis=1)
    assert epochs.min() < epochs[0] / 3


@pytest.mark.parametrize("case", sorted(FIXTURES.glob("llama-*")), ids=lambda case: case.name)
def test_fusion_does_not_change_training(folder, case):
    for name, flag in (("fused", "--fusion"), ("unfused", "--no-fusion")):
        flags = ("--optimizer=sgd", "--learning-rate=0.1", f"--save-model={name}.onnx")
        run("train", *case_command(case), f"--train-data={case / 'train.npz'}", flag, *flags)
    fused, unfused = read_weights("fused.onnx"), read_weights("unfused.onnx")
    for name, weights in fused.items():
        np.testing.assert_allclose(weights, unfused[name], rtol=1e-5, atol=1e-6, equal_nan=False)

    fused_launches, unfused_launches = (
        len(run_json("inspect", *case_command(case), flag)["plan"]["placement"])
        for flag in ("--fusion", "--no-fusion")
    )
    assert fused_launches < unfused_launches


def test_gradient_norms_are_logged_for_each_parameter(classifier):
    run(*TRAIN, "--steps=1", "--log-csv=log.csv", "--gradient-norms")
    with open("log.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    for name, gradient in classifier.gradients(classifier.weights, slice(None)).items():
        found = float(row[f"gradient_norm:{name}"])
        assert found == pytest.approx(np.linalg.norm(gradient), rel=1e-5)


@pytest.mark.parametrize(
    ("last_op", "loss", "warns"),
    [
        ("Softmax", "cross-entropy", True),
        ("Softmax", "nll", True),
        ("Sigmoid", "bce", True),
        ("LogSoftmax", "nll", False),
        ("Sigmoid", "mse", False),
    ],
)
def test_a_loss_that_takes_logits_warns_of_probabilities(classifier, last_op, loss, warns):
    nodes = [linear_node(), make_node(last_op, ["y"], ["out"], "last")]
    shapes = {"x": ["batch", FEATURES]}, {"out": ["batch", CLASSES]}
    save_model("model.onnx", nodes, *shapes, classifier.weights)
    if loss in ("bce", "mse"):
        np.savez("data.npz", x=classifier.x, label=np.eye(CLASSES)[classifier.label])
    result = run("train", "model.onnx", "--train-data=data.npz", f"--loss={loss}")
    assert (f"warning: the model ends in {last_op} 'last'" in result.stderr) == warns


def test_ops_without_a_gradient_off_the_path_do_not_block_training(classifier):
    nodes = [
        linear_node(),
        make_node("ArgMax", ["y"], ["best"], axis=1),
        make_node("Cast", ["best"], ["shift"], to=1),
        make_node("Add", ["y", "shift"], ["out"]),
    ]
    shapes = {"x": ["batch", FEATURES]}, {"out": ["batch", CLASSES]}
    save_model("model.onnx", nodes, *shapes, classifier.weights)
    run(*TRAIN, "--optimizer=sgd", "--learning-rate=1", "--save-model=out.onnx")

    # Cross-entropy ignores a shift of a whole row.
    trained = read_weights("out.onnx")
    for name, gradient in classifier.gradients(classifier.weights, slice(None)).items():
        np.testing.assert_allclose(classifier.weights[name] - trained[name], gradient, atol=1e-5)

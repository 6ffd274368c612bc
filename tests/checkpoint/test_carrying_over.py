"""What checkpoints and weight files carry besides weights: columns, classes and statistics."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import assert_refused, read_weights, run, run_json
from onnx.helper import make_node
from safetensors import safe_open
from safetensors.numpy import load_file
from small_models import EVAL, TRAIN, linear_node, save_model

SAVE, LOAD = "--save-weights=w.st", "--load-weights=w.st"
RESUME = ("--checkpoint-dir=run", "--resume")


def train(data, *flags):
    return run("train", "model.onnx", "--loss=cross-entropy", f"--train-data={data}", *flags).stderr


def loss(model, data, *flags):
    return run_json("eval", model, "--loss=cross-entropy", f"--test-data={data}", *flags)["loss"]


@pytest.fixture
def tables(classifier):
    def write(path, columns, labels):
        lines = [[*(f"f{column}" for column in columns), "label"]]
        for row, label in zip(classifier.x * [9, 1, 3, 1] + 2, classifier.label, strict=True):
            if label in labels:
                lines.append([*(f"{value:.4f}" for value in row[columns]), "abc"[label]])
        Path(path).write_text("".join(",".join(line) + "\n" for line in lines))

    write("all.csv", [0, 1, 2, 3], (0, 1, 2))
    write("swapped.csv", [1, 0, 2, 3], (0, 1, 2))
    write("some.csv", [1, 0, 2, 3], (1, 2))


@pytest.mark.parametrize("path", ["w.st", "run/step-00000001/weights.safetensors"])
def test_weights_evaluate_as_the_saved_model_does(tables, path):
    train("all.csv", "--standardize", SAVE, *RESUME, "--save-model=out.onnx")
    assert loss("model.onnx", "some.csv", f"--load-weights={path}") == loss("out.onnx", "some.csv")
    with safe_open(path, "np") as file:
        assert json.loads(file.metadata()["trainwright.csv"])["classes"] == ["a", "b", "c"]


@pytest.mark.parametrize("flags", [(), ("--standardize",)])
def test_weights_train_on_as_the_saved_model_does(tables, flags):
    train("all.csv", "--standardize", SAVE, "--save-model=out.onnx")
    train("some.csv", LOAD, *flags, "--save-weights=found")
    Path("out.onnx").replace("model.onnx")
    train("some.csv", "--save-weights=expected")
    np.testing.assert_equal(load_file("found"), load_file("expected"))
    np.testing.assert_equal(load_file("found")["x_mean"], load_file("w.st")["x_mean"])


def test_statistics_that_the_weights_lack_are_measured(classifier):
    run(*TRAIN, SAVE)
    run(*TRAIN, LOAD, SAVE, "--standardize")
    np.testing.assert_allclose(load_file("w.st")["x_mean"][0], classifier.x.mean(axis=0), atol=1e-6)


def test_resuming_keeps_columns_and_statistics(tables):
    train("all.csv", "--standardize", "--steps=4", "--save-weights=whole")
    train("all.csv", "--standardize", "--steps=2", *RESUME)
    train("swapped.csv", "--standardize", "--steps=4", *RESUME, SAVE)
    assert Path("w.st").read_bytes() == Path("whole").read_bytes()

    train("some.csv", "--standardize", "--steps=5", *RESUME, SAVE)
    np.testing.assert_equal(load_file("w.st")["x_mean"], load_file("whole")["x_mean"])
    with safe_open("w.st", "np") as found, safe_open("whole", "np") as expected:
        assert found.metadata() == expected.metadata()


@pytest.mark.parametrize("count", [3, 5])
def test_a_head_of_the_new_shape_is_loaded(classifier, count):
    head = f"--num-classes={count}"
    run(*TRAIN, head, SAVE, "--save-model=out.onnx")
    assert loss("model.onnx", "data.npz", head, LOAD) == loss("out.onnx", "data.npz")
    assert "afresh" not in run(*TRAIN, head, LOAD).stderr
    assert "afresh" in run(*EVAL, head).stderr


def test_a_head_of_another_shape_is_passed_over_with_its_classes(tables):
    train("all.csv", "--standardize", SAVE)
    messages = train("some.csv", "--num-classes=2", LOAD, "--save-model=out.onnx")
    assert "no last layer for 2 classes" in messages
    assert "afresh" in messages
    assert "0 'b', 1 'c'" in messages
    np.testing.assert_equal(read_weights("out.onnx")["x_mean"], load_file("w.st")["x_mean"])


def test_a_missing_option_is_named(classifier):
    run(*TRAIN, "--num-classes=5", SAVE)
    assert_refused((*EVAL, LOAD), "expected f32 [4, 3]", "num-classes")


def test_tied_weights_can_be_run(classifier):
    first, second = np.random.default_rng(0).normal(size=(2, 4, 4)).astype("f4")
    nodes = [make_node("MatMul", ["x", "a"], ["h"]), make_node("MatMul", ["h", "b"], ["y"])]
    save_model("model.onnx", nodes, {"x": ["n", 4]}, {"y": ["n", 4]}, {"a": first, "b": second})
    run(*TRAIN, "--tie=a=b", SAVE)
    assert_refused((*EVAL, LOAD), "lacks", "tie")

    np.save("x.npy", classifier.x)
    run("run", "model.onnx", "--input=x=x.npy", "--output-dir=out", "--tie=a=b", LOAD)
    (tied,) = load_file("w.st").values()
    np.testing.assert_allclose(np.load("out/y.npy"), classifier.x @ tied @ tied, atol=1e-4)


def test_resuming_with_other_initial_weights_gets_a_warning(classifier):
    run(*TRAIN, *RESUME)
    assert "warning" not in run(*TRAIN, *RESUME, "--steps=2").stderr
    weights = classifier.weights | {"bias": classifier.weights["bias"] + 1}
    save_model("model.onnx", [linear_node()], {"x": ["n", 4]}, {"y": ["n", 3]}, weights)
    assert "has other weights" in run(*TRAIN, *RESUME, "--steps=3").stderr


@pytest.mark.parametrize("option", ["checkpoint-dir", "tensorboard"])
def test_outputs_may_lie_in_new_folders_but_not_replace_them(classifier, option):
    run(*TRAIN, f"--{option}=run", "--save-model=run/model.onnx")
    assert Path("run/model.onnx").is_file()
    assert_refused((*TRAIN, f"--{option}=out", "--save-model=out", "--log-csv=log"), "save-model")
    assert not Path("log").exists()


@pytest.mark.parametrize(
    "flag",
    [
        "--save-model=run/step-00000001/model.onnx",
        "--save-weights=./run/../run/step-00000002",
        "--log-csv=link/log",
        "--tensorboard=run/step-00000009/board",
    ],
)
def test_outputs_inside_checkpoints_are_refused(classifier, flag):
    run(*TRAIN, *RESUME)
    Path("link").symlink_to("run/step-00000001")
    assert_refused((*TRAIN, *RESUME, "--steps=2", flag), "part of a checkpoint")
    assert [path.name for path in Path("run").iterdir()] == ["step-00000001"]

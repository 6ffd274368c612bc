"""Weights and data as safetensors, to and from the safetensors package."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import assert_refused, read_weights, run, run_json
from onnx.helper import make_node
from safetensors.numpy import load_file, save_file
from small_models import EVAL, TRAIN, save_model

LOAD = "--load-weights=w.safetensors"


def test_saved_weights_are_the_trained_ones(classifier):
    run(*TRAIN, "--save-weights=w.safetensors", "--save-model=out.onnx", "--freeze=bias")
    np.testing.assert_equal(load_file("w.safetensors"), read_weights("out.onnx"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_loaded_weights_are_converted(classifier, dtype):
    stored = {name: (-array).astype(dtype) for name, array in classifier.weights.items()}
    save_file(stored, "w.safetensors", metadata={"format": "np"})
    weights = {name: array.astype(np.float64) for name, array in stored.items()}
    assert run_json(*EVAL, LOAD)["loss"] == pytest.approx(classifier.loss(weights), rel=1e-5)

    np.save("x.npy", classifier.x)
    run("run", "model.onnx", "--input=x=x.npy", "--output-dir=out", LOAD)
    np.testing.assert_allclose(np.load("out/y.npy"), classifier.logits(weights), atol=1e-5)


def test_tensors_that_do_not_fit_are_named(classifier):
    weights = classifier.weights
    save_file({"weight": weights["weight"]}, "w.safetensors")
    assert_refused((*EVAL, LOAD), "w.safetensors lacks", "'bias'")
    save_file(weights | {"bias": np.zeros(5, "f4")}, "w.safetensors")
    assert_refused((*EVAL, LOAD), "'bias' is f32 [5], expected f32 [3]")
    save_file(weights | {"bias": np.zeros(3, "i4")}, "w.safetensors")
    assert_refused((*EVAL, LOAD), "'bias' is i32 [3], expected f32 [3]")
    assert_refused((*EVAL, "--load-weights=data.npz"), "data.npz", "not in safetensors format")
    save_file(weights | {"spare": np.zeros(1)}, "w.safetensors")
    assert "'spare'" in run(*EVAL, LOAD).stderr


@pytest.mark.parametrize("path", ["model.onnx", "data.npz", "log.csv", "absent/w"])
def test_bad_target_is_refused_before_training(classifier, path):
    assert_refused((*TRAIN, f"--save-weights={path}", "--log-csv=log.csv"), "save-weights", path)
    assert not Path("log.csv").exists()


def test_tied_narrow_weight_is_stored_once_in_f32(folder):
    matrix = np.random.default_rng(0).normal(size=(3, 2)).astype("f2")
    nodes = [make_node("MatMul", ["x", "in"], ["h"]), make_node("MatMul", ["h", "out"], ["y"])]
    shapes = {"x": ["n", 3]}, {"y": ["n", 3]}
    save_model("model.onnx", nodes, *shapes, {"in": matrix, "out": matrix.T}, np.float16)
    np.savez("data.npz", x=np.eye(3, dtype="f2"), label=np.arange(3))
    run(*TRAIN, "--checkpoint-dir=run", "--save-weights=w.safetensors")
    for path in ("w.safetensors", "run/step-00000001/weights.safetensors"):
        assert [array.dtype for array in load_file(path).values()] == [np.float32]


def test_data_gives_the_same_training_as_from_npz(classifier):
    unused = {"empty": np.zeros((0, 2), "u2"), "flag": np.array(True)}
    save_file({"x": classifier.x, "label": classifier.label} | unused, "data.safetensors")
    run(*TRAIN, "--save-weights=expected")
    run(*(word.replace(".npz", ".safetensors") for word in TRAIN), "--save-weights=found")
    assert Path("found").read_bytes() == Path("expected").read_bytes()


def test_only_new_weights_may_replace_those_that_are_loaded(classifier, folder):
    run(*TRAIN, "--save-weights=w.safetensors")
    before = (folder / "w.safetensors").read_bytes()
    loading = (*TRAIN, "--load-weights=w.safetensors")
    for option in ("save-model", "log-csv", "profile-trace"):
        assert_refused((*loading, f"--{option}=w.safetensors"), option, "the weights to load")
    assert (folder / "w.safetensors").read_bytes() == before
    run(*loading, "--save-weights=w.safetensors")
    assert (folder / "w.safetensors").read_bytes() != before

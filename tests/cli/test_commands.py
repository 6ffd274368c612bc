"""The results of eval, run, inspect and devices."""

import re

import numpy as np
import pytest
from harness import assert_refused, run, run_json
from onnx.helper import make_node
from small_models import EVAL, Classifier, save_model

INSPECT = ("inspect", "model.onnx", "--loss", "cross-entropy")


def test_eval_prints_the_same_metrics_as_text_and_as_json(classifier):
    expected = {"loss": classifier.loss(), "examples": 24, "accuracy": classifier.accuracy()}
    text = dict(line.split() for line in run(*EVAL).stdout.splitlines())
    assert {name: float(value) for name, value in text.items()} == pytest.approx(expected, rel=1e-5)
    assert run_json(*EVAL, "--eval-batch-size", 5) == pytest.approx(expected, rel=1e-5)


def test_eval_gives_null_for_a_loss_that_is_not_finite(classifier):
    classifier.x[3, 0] = np.nan
    np.savez("data.npz", x=classifier.x, label=classifier.label)
    assert run_json(*EVAL)["loss"] is None


def test_run_saves_each_output_in_a_new_folder(classifier):
    np.save("x.npy", classifier.x)
    result = run("run", "model.onnx", "--input", "x=x.npy", "--output-dir", "new/folder/")
    assert result.stdout == "y  f32  [24, 3]  new/folder/y.npy\n"
    output = np.load("new/folder/y.npy")
    assert output.dtype == np.float32
    np.testing.assert_allclose(output, classifier.logits(), rtol=0, atol=1e-5)


RUN = ("run", "model.onnx", "--input=data.npz", "--output-dir=.")


@pytest.mark.parametrize(("axis", "size"), [("n", 5), ("n", 100), (1, 1), (7, 7), (32, 32)])
def test_run_joins_the_outputs_of_batches(folder, axis, size):
    classifier = Classifier.save(batch=axis)
    assert "y  f32  [24, 3]" in run(*RUN, f"--run-batch-size={size}").stdout
    np.testing.assert_allclose(np.load("y.npy"), classifier.logits(), rtol=0, atol=1e-5)


def test_run_refuses_batches_that_the_model_does_not_allow(folder):
    Classifier.save(batch=7)
    assert_refused([*RUN, "--run-batch-size=5"], "run-batch-size is 5", "fixed batch size of 7")
    nodes = [make_node("ReduceMean", ["x"], ["mean"], axes=[0])]
    save_model("model.onnx", nodes, {"x": ["n", 4]}, {"mean": [1, 4]})
    assert_refused([*RUN, "--run-batch-size=5"], "'mean'", "[1, 4]", "leave run-batch-size out")


def test_run_gives_each_output_a_safe_file_of_its_own(folder):
    stems = {
        "a/b": "a_b_3",
        "a_b": "a_b",
        "a:b": "a_b_4",
        "a_b_2": "a_b_2",
        "../up": "_._up",
        "größe": "gr__e",
        "v1.0-x": "v1.0-x",
        "n" * 300: "n" * 200,
    }
    offsets = {f"offset{i}": np.float32(i) for i in range(len(stems))}
    nodes = [make_node("Add", ["x", f"offset{i}"], [name]) for i, name in enumerate(stems)]
    save_model("model.onnx", nodes, {"x": []}, {name: [] for name in stems}, offsets)
    np.save("x.npy", np.float32(100))

    run("run", "model.onnx", "--input", "x=x.npy", "--output-dir", "out")
    saved = {path.stem: np.load(path).item() for path in (folder / "out").iterdir()}
    assert saved == {stem: 100 + i for i, stem in enumerate(stems.values())}


def test_inspect_describes_the_model(classifier):
    report = run_json(*INSPECT)
    facts = {"model": "model.onnx", "ir_version": 8, "opset": 17, "parameter_count": 15}
    assert {key: report[key] for key in facts} == facts
    assert report["producer"].startswith("tests")
    assert report["inputs"] == [{"name": "x", "dtype": "f32", "shape": [None, 4]}]
    assert report["outputs"] == [{"name": "y", "dtype": "f32", "shape": [None, 3]}]
    assert report["unsupported"] == []
    initializers = [
        (each["name"], each["shape"], each["trained"]) for each in report["initializers"]
    ]
    assert initializers == [("weight", [4, 3], True), ("bias", [3], True)]


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_inspect_plans_with_the_options(classifier, device):
    flags = ["--batch-size", 6, "--device", device]
    plan = run_json(*INSPECT, *flags)["plan"]
    assert plan["kind"] == "training"
    assert {each["name"]: each["shape"] for each in plan["inputs"]} == {"x": [6, 4], "label": [6]}
    assert {each["segment"] for each in plan["placement"]} == {"forward", "backward", "update"}
    assert {each["device"].partition(":")[0] for each in plan["placement"]} == {device}

    without_moments = run_json(*INSPECT, *flags, "--optimizer", "sgd")["plan"]
    assert plan["memory"][0]["variable_bytes"] > without_moments["memory"][0]["variable_bytes"] > 0


def test_inspect_without_a_loss_plans_inference_and_says_why(classifier):
    report = run_json("inspect", "model.onnx")
    assert report["plan"]["kind"] == "inference"
    assert "loss" in report["plan_note"]
    assert report["plan_note"] in run("inspect", "model.onnx").stdout


def test_inspect_refuses_an_impossible_class_axis(classifier):
    assert "class axis" in run(*INSPECT, "--class-axis", 5, status=2).stderr


def test_inspect_prints_aligned_text(classifier):
    flags = ["--batch-size", 1024, "--device", "reference"]
    text = run(*INSPECT, *flags).stdout
    plan = run_json(*INSPECT, *flags)["plan"]
    segments = [launch["segment"] for launch in plan["placement"]]

    assert "\nInputs\n  x  f32  [?, 4]\n" in text
    assert "\n  weight  f32  [4, 3]  trained" in text
    assert "\n  bias    f32  [3]     trained" in text
    assert "  ".join(f"{s} {segments.count(s)}" for s in ("forward", "backward", "update")) in text
    assert f"arena {plan['memory'][0]['arena_bytes'] / 1024:.1f} KiB" in text
    assert not re.search(" $", text, re.MULTILINE)


def test_devices_lists_the_plugin_and_the_reference():
    providers = {each["name"]: each for each in run_json("devices")["providers"]}
    assert providers["reference"]["path"] is None
    assert providers["cpu"]["path"].endswith(".so")

    text = run("devices").stdout
    for name in ("cpu", "reference"):
        assert providers[name]["available"]
        assert f"{name}: available\n" in text
        assert providers[name]["devices"][0]["description"] in text


def test_devices_says_why_a_plugin_is_unavailable(folder, monkeypatch):
    cpu = next(each for each in run_json("devices")["providers"] if each["name"] == "cpu")
    file_name = cpu["path"].rpartition("/")[2].replace("cpu", "broken")
    (folder / file_name).write_text("This is no library.")
    monkeypatch.setenv("TRAINWRIGHT_PLUGIN_PATH", str(folder))

    broken = next(each for each in run_json("devices")["providers"] if each["name"] == "broken")
    assert not broken["available"]
    assert broken["detail"]
    assert re.search(r"broken: unavailable\n.*\n  reason  \S", run("devices").stdout)

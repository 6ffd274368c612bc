"""Every path that is taken or made may hold spaces, accents, and bytes that are not UTF-8."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import BUILD, assert_refused, read_log, read_weights, run, run_json
from record_files import save_records
from small_models import TRAIN
from trainwright import Trainer

PLUGIN = "libtrainwright-provider-example.so"
WEIGHTS_FILE = "poids é 100%s.bin"


@pytest.fixture(params=["été 模型 %s%n 'a' \"b\"", os.fsdecode(b"\xe9t\xe9 latin")], ids=ascii)
def place(request, classifier):
    """Gives a path of that name in a folder of that name, which holds a model and its weights."""
    odd = request.param
    Path("plain").mkdir()
    external = {"location": WEIGHTS_FILE, "size_threshold": 0, "save_as_external_data": True}
    onnx.save(onnx.load("model.onnx"), "plain/model.onnx", **external)
    Path("plain/model.onnx").rename(f"plain/{odd}.onnx")
    Path("plain").rename(odd)
    return lambda suffix: Path(odd, odd + suffix)


def as_reported(path):
    return os.fsencode(path).decode(errors="backslashreplace")


def weights_in(path):
    """The onnx package opens only paths in UTF-8."""
    return read_weights(shutil.copy(path, "copy.onnx"))


def test_training_reads_and_writes_them(place):
    run(*TRAIN, "--steps=4", "--save-model=expected.onnx")
    shutil.copy("data.npz", place(".npz"))
    place(".json").write_text('{"loss": "cross-entropy"}')
    paths = {
        "config": ".json",
        "train-data": ".npz",
        "test-data": ".npz",
        "checkpoint-dir": " checkpoints",
        "log-csv": ".csv",
        "tensorboard": " runs",
        "profile-trace": " trace.json",
        "dump-dir": " graphs",
        "save-weights": ".safetensors",
        "save-model": " trained.onnx",
    }
    options = [f"--{option}={place(suffix)}" for option, suffix in paths.items()]
    for steps in (2, 4):
        run("train", place(".onnx"), *options, "--dump-graph=fuse", "--resume", f"--steps={steps}")

    np.testing.assert_equal(weights_in(place(" trained.onnx")), read_weights("expected.onnx"))
    assert read_log(place(".csv"), "step") == [1, 2, 3, 4]
    assert len(list(place(" runs").iterdir())) == 2
    assert json.loads(place(" trace.json").read_text())["traceEvents"]
    assert list(place(" graphs").glob("*-fuse.txt"))
    evaluation = ("--test-data=data.npz", "--loss=cross-entropy")
    loaded = run_json("eval", "model.onnx", *evaluation, f"--load-weights={place('.safetensors')}")
    assert loaded == run_json("eval", "expected.onnx", *evaluation)


def test_each_kind_of_source_and_the_outputs(place, classifier):
    np.save(place(".npy"), classifier.x)
    np.savetxt(place(".csv"), classifier.x, delimiter=",")
    save_records(place(" records") / place(".pb").name, {"x": classifier.x})
    for source in (f"x={place('.npy')}", place(".csv"), place(" records")):
        run("run", place(".onnx"), f"--input={source}", f"--output-dir={place(' outputs')}")
        np.testing.assert_allclose(np.load(place(" outputs") / "y.npy"), classifier.logits(), 1e-4)
        shutil.rmtree(place(" outputs"))


def test_reports_and_errors_show_them(place, monkeypatch):
    assert run_json("inspect", place(".onnx"))["model"] == as_reported(place(".onnx"))
    assert_refused(["inspect", place(" absent")], as_reported(place(" absent")))

    plugin = shutil.copy(BUILD / "lib" / PLUGIN, place("").with_name(PLUGIN))
    report = run_json("inspect", "model.onnx", "--loss=mse", f"--device={plugin},cpu")
    assert report["plan"]
    monkeypatch.setenv("TRAINWRIGHT_PLUGIN_PATH", str(plugin.parent))
    (found,) = (each for each in run_json("devices")["providers"] if each["name"] == "example")
    assert (found["available"], found["path"]) == (True, as_reported(plugin))


def test_python_and_the_c_api(place):
    run(*TRAIN, "--steps=2", "--save-model=expected.onnx")
    shutil.copy("data.npz", place(".npz"))
    place(".json").write_text('{"loss": "cross-entropy"}')
    options = {"config": place(".json"), "steps": 2, "log_csv": str(place(".csv"))}
    with Trainer(place(".onnx"), **options) as trainer:
        trainer.fit(place(".npz"), progress_bar=False)
        trainer.save_checkpoint(place(" checkpoint"))
    with Trainer(str(place(".onnx")), **options) as trainer:
        trainer.load_checkpoint(place(" checkpoint"))
        trainer.save_as_onnx(place(" trained.onnx"))
    np.testing.assert_equal(weights_in(place(" trained.onnx")), read_weights("expected.onnx"))
    assert read_log(place(".csv"), "step") == [1, 2]

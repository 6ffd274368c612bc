"""The MNIST example learns Fashion-MNIST as well as PyTorch does, from the command and from C."""

import gzip
import os
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import BUILD, ROOT, TIMEOUT_SECONDS, run, run_json

MODEL = ROOT / "examples/mnist/mlp.onnx"
DATA = Path("/usr/share/datasets/fashion-mnist")
MEAN, DEVIATION = 0.1307, 0.3081
TASK_FLAGS = ["--loss=cross-entropy", f"--normalize={MEAN},{DEVIATION}"]
LEAST_ACCURACY = 0.825


def images_path(part):
    return DATA / f"{part}-images-idx3-ubyte.gz"


def labels_path(part):
    return DATA / f"{part}-labels-idx1-ubyte.gz"


def data_flags(flag, part):
    return [f"{flag}=input={images_path(part)}", f"{flag}=label={labels_path(part)}"]


def train_with_command(trained):
    run(
        "train",
        MODEL,
        *data_flags("--train-data", "train"),
        *TASK_FLAGS,
        "--optimizer=sgd",
        "--learning-rate=0.01",
        "--batch-size=20",
        "--epochs=1",
        f"--save-model={trained}",
    )


def train_with_c_example(trained):
    command = [BUILD / "bin/mnist-example", MODEL, DATA, trained]
    subprocess.run(command, check=True, timeout=TIMEOUT_SECONDS)


def accuracy_in_onnx_runtime(model):
    pixels = np.frombuffer(gzip.decompress(images_path("t10k").read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress(labels_path("t10k").read_bytes()), np.uint8, offset=8)
    images = (pixels.reshape(-1, 784).astype(np.float32) / 255 - MEAN) / DEVIATION

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    (logits,) = session.run(["logits"], {"input": images})
    return np.mean(logits.argmax(axis=1) == labels)


@pytest.mark.skipif(
    not images_path("train").is_file(),
    reason=f"Fashion-MNIST is not in {DATA}; it comes with the package dataset-fashion-mnist",
)
@pytest.mark.parametrize("train", [train_with_command, train_with_c_example])
def test_one_epoch_reaches_the_accuracy(train, tmp_path):
    trained = tmp_path / "trained.onnx"
    train(trained)

    metrics = run_json("eval", trained, *data_flags("--test-data", "t10k"), *TASK_FLAGS)
    assert metrics["examples"] == 10_000
    assert metrics["accuracy"] >= LEAST_ACCURACY

    confirmed = accuracy_in_onnx_runtime(trained)
    assert confirmed >= LEAST_ACCURACY
    # Rounding may decide a near tie differently.
    assert confirmed == pytest.approx(metrics["accuracy"], abs=2.5 / 10_000)


@pytest.mark.skipif(
    os.environ.get("TRAINWRIGHT_TEST_TORCH") != "1",
    reason="needs PyTorch, which scripts/test --torch installs",
)
def test_export_script_writes_the_model(tmp_path):
    script = shutil.copy(MODEL.with_name("export.py"), tmp_path)
    runpy.run_path(script, run_name="__main__")

    exported, kept = onnx.load(tmp_path / MODEL.name).graph, onnx.load(MODEL).graph
    assert (exported.input, exported.node, exported.output) == (kept.input, kept.node, kept.output)
    for found, expected in zip(exported.initializer, kept.initializer, strict=True):
        assert found.name == expected.name
        arrays = onnx.numpy_helper.to_array(found), onnx.numpy_helper.to_array(expected)
        np.testing.assert_allclose(*arrays, rtol=0, atol=1e-7, equal_nan=False)

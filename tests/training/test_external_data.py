"""Models whose weights lie in files beside them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import large, read_weights, run
from onnx.helper import make_node
from small_models import CLASSES, FEATURES, save_model


def move_weights_out(source, target):
    """Saves a copy whose tensors lie at odd offsets of weights.bin."""
    model = onnx.load(source)
    with open(target.with_name("weights.bin"), "wb") as data:
        for tensor in model.graph.initializer:
            data.write(b"gap")
            offset, length = data.tell(), data.write(tensor.raw_data)
            onnx.external_data_helper.set_external_data(tensor, "weights.bin", offset, length)
            tensor.ClearField("raw_data")
    target.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("loss", ["cross-entropy", "nll", "mse", "l1", "bce"])
def test_external_data_trains_like_one_file_and_stays_unchanged(classifier, folder, loss):
    label = classifier.label
    if loss in ("mse", "l1", "bce"):
        label = np.eye(CLASSES, dtype=np.float32)[label]
    np.savez("data.npz", x=classifier.x, label=label)
    elsewhere = folder / "elsewhere"
    elsewhere.mkdir()
    move_weights_out("model.onnx", elsewhere / "model.onnx")
    before = {path: path.read_bytes() for path in elsewhere.iterdir()}

    for source, target in (("model.onnx", "plain.onnx"), ("elsewhere/model.onnx", "moved.onnx")):
        run("train", source, "--train-data=data.npz", f"--loss={loss}", f"--save-model={target}")

    onnx.checker.check_model("moved.onnx", full_check=True)
    np.testing.assert_equal(read_weights("moved.onnx"), read_weights("plain.onnx"))
    assert not np.array_equal(read_weights("moved.onnx")["weight"], classifier.weights["weight"])
    assert {path: path.read_bytes() for path in elsewhere.iterdir()} == before


@large
def test_a_model_over_2_gb_is_trained_and_saved_with_external_data(folder):
    width = 140_000_000
    nodes = [
        make_node("MatMul", ["x", "wide"], ["all"]),
        make_node("Slice", ["all", "starts", "ends", "axes"], ["y"]),
    ]
    bounds = {"starts": np.array([-1]), "ends": np.array([width]), "axes": np.array([1])}
    save_model("model.onnx", nodes, {"x": [1, FEATURES]}, {"y": [1, 1]}, bounds)
    model = onnx.load("model.onnx")
    wide = model.graph.initializer.add(name="wide", dims=[FEATURES, width], raw_data=b"")
    wide.data_type = onnx.TensorProto.FLOAT
    onnx.external_data_helper.set_external_data(wide, "zeros.bin")
    wide.ClearField("raw_data")
    Path("model.onnx").write_bytes(model.SerializeToString())
    with open("zeros.bin", "wb") as zeros:
        zeros.truncate(FEATURES * width * 4)

    x = np.ones((1, FEATURES), np.float32)
    np.savez("data.npz", x=x, label=np.ones((1, 1), np.float32))
    flags = ("--loss=mse", "--optimizer=sgd", "--learning-rate=0.125", "--save-model=out.onnx")
    run("train", "model.onnx", "--train-data=data.npz", *flags)

    assert Path("out.onnx.data").stat().st_size > 2**31
    assert onnxruntime.InferenceSession("out.onnx").run(None, {"x": x})[0] == [[1]]

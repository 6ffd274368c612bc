"""Folders of .pb records, as the onnx package serializes their tensors."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_log, run
from record_files import feature, sample, save_records, sized
from small_models import FEATURES, save_model

TRAIN = ("train", "model.onnx", "--loss=cross-entropy", "--batch-size=5", "--epochs=2")
X = feature("x", np.zeros(FEATURES, np.float32))
LABEL = feature("label", [1])
GOOD = sample(X, LABEL)


def altered_x(**fields):
    tensor = onnx.TensorProto(name="x", data_type=onnx.TensorProto.FLOAT, dims=[FEATURES], **fields)
    return sample(tensor.SerializeToString(), LABEL)


@pytest.mark.parametrize("order", ["--shuffle", "--no-shuffle"])
def test_records_train_as_the_same_arrays_do(classifier, order):
    for name, rows, typed in (("b", slice(20, 24), 0), ("a", slice(9, 20), 1), ("B", slice(9), 0)):
        arrays = {"x": classifier.x[rows], "label": classifier.label[rows, None]}
        save_records(Path(f"records/{name}.pb"), arrays, typed)
    Path("records/.hidden.pb").write_text("no records")
    Path("records/notes.txt").write_text("no records")
    Path("records/folder.pb").mkdir()

    run(*TRAIN, order, "--train-data=data.npz", "--log-csv=arrays.csv")
    run(*TRAIN, order, "--train-data=records/", "--log-csv=records.csv")
    assert read_log("records.csv", "loss") == read_log("arrays.csv", "loss")


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float16", "float64"])
def test_every_list_of_elements_is_read(folder, dtype, typed):
    x = np.array([[[0, 1], [-2, 3]], [[4, -5], [6, 100]]]).astype(dtype)
    node = onnx.helper.make_node("Identity", ["x"], ["y"])
    save_model("model.onnx", [node], {"x": x.shape}, {"y": x.shape}, dtype=dtype)
    save_records(Path("records/0.pb"), {"x": x}, typed)
    run("run", "model.onnx", "--input=records", "--output-dir=out")
    np.testing.assert_array_equal(np.load("out/y.npy"), x, strict=True)


DAMAGED = {
    "cut in its size": (GOOD[:2], "it is cut short: found 2 bytes of its size"),
    "cut": (GOOD[:-1], f"it is cut short: found {len(GOOD) - 5} bytes, expected {len(GOOD) - 4}"),
    "padding": (bytes(4), "it has no features"),
    "long feature": (sized(sized(X)[:-1]) + GOOD, "feature 0: it is cut short"),
    "cut tensor": (sample(X[:-1], LABEL), "is cut off or damaged"),
    "wrong wire type": (sample(b"\x40\x01", LABEL), "no TensorProto"),
    "no name": (sample(feature("", [1])), "it has no name"),
    "missing": (sample(X), "it lacks 'label'"),
    "extra": (sample(X, LABEL, feature("z", [1])), "feature 2: found 'z'"),
    "twice": (sample(X, X), "has 'x' twice"),
    "type": (sample(X, feature("label", [1.0])), "'label' is f64 [], expected i64 []"),
    "shape": (sample(X, feature("label", [1, 2])), "'label' is i64 [2], expected i64 []"),
    "few bytes": (altered_x(raw_data=b"abc"), "it has 3 bytes of data, expected 16"),
    "few elements": (altered_x(float_data=[1]), "it has 1 elements in float_data, expected 4"),
    "external": (altered_x(data_location=onnx.TensorProto.EXTERNAL), "'x' has external data"),
    "text": (sample(feature("x", np.array(["a"], object))), "tensor 'x'"),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_bad_sample_is_named(classifier, damage):
    content, message = DAMAGED[damage]
    Path("records").mkdir()
    Path("records/0.pb").write_bytes(GOOD * 3)
    Path("records/1.pb").write_bytes(GOOD + content)
    assert_refused([*TRAIN, "--train-data=records"], "records/1.pb: sample 1: ", message)


def test_a_folder_without_samples_is_refused(classifier):
    Path("records").mkdir()
    assert_refused([*TRAIN, "--train-data=records"], "records is a folder without .pb files")
    assert_refused([*TRAIN, "--train-data=x=records"], "leave out 'x='")
    Path("records/0.pb").touch()
    assert_refused([*TRAIN, "--train-data=records"], "records/0.pb: the file is empty")


def test_integers_must_fit_their_input(folder):
    node = onnx.helper.make_node("Identity", ["x"], ["y"])
    save_model("model.onnx", [node], {"x": [3]}, {"y": [3]}, dtype=np.int8)
    save_records(Path("records/0.pb"), {"x": [1, 2, 300]}, typed=True)
    arguments = ["run", "model.onnx", "--input=records", "--output-dir=out"]
    assert_refused(arguments, "array 'x': example 2 holds 300")

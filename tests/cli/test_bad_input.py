"""Bad models, data and paths give one clear message, and lose nothing."""

import os
import resource

import numpy as np
import pytest
from harness import assert_refused, read_weights, run, run_json
from onnx.helper import make_node
from small_models import EVAL, TRAIN, save_model

RUN = ("run", "model.onnx", "--input", "data.npz", "--output-dir", "out")
INSPECT = ("inspect", "model.onnx")


def name_command(arguments):
    return arguments[0]


every_command = pytest.mark.parametrize("command", [TRAIN, EVAL, RUN, INSPECT], ids=name_command)
with_labels = pytest.mark.parametrize("command", [TRAIN, EVAL], ids=name_command)
with_data = pytest.mark.parametrize("command", [TRAIN, EVAL, RUN], ids=name_command)


@every_command
@pytest.mark.parametrize("damage", ["absent", "empty", "truncated", "text", "zip"])
def test_damaged_model(classifier, folder, command, damage):
    model = folder / "model.onnx"
    contents = {
        "empty": b"",
        "truncated": model.read_bytes()[:100],
        "text": b"This is no model.\n",
        "zip": (folder / "data.npz").read_bytes(),
    }
    model.unlink()
    if damage in contents:
        model.write_bytes(contents[damage])
    assert_refused(command, "model.onnx")


@with_data
def test_truncated_data(classifier, command):
    os.truncate("data.npz", 200)
    assert_refused(command, "data.npz")


@with_data
def test_missing_array(classifier, command):
    np.savez("data.npz", features=classifier.x, label=classifier.label)
    assert_refused(command, "no array", "'x'", "features")


@with_labels
def test_missing_labels(classifier, command):
    np.savez("data.npz", x=classifier.x)
    assert_refused(command, "no array", "'label'")


@with_data
def test_wrong_shape(classifier, command):
    np.savez("data.npz", x=np.zeros((24, 5), np.float32), label=classifier.label)
    assert_refused(command, "data.npz", "'x'", "5]", "4]")


@with_data
def test_wrong_type(classifier, command):
    np.savez("data.npz", x=classifier.x.astype(np.complex64), label=classifier.label)
    assert_refused(command, "data.npz", "'x'", "complex")


@with_labels
def test_labels_of_the_wrong_type(classifier, command):
    np.savez("data.npz", x=classifier.x, label=classifier.label + 0.5)
    assert_refused(command, "label", "f64")


@with_labels
def test_arrays_of_unequal_length(classifier, command):
    np.savez("data.npz", x=classifier.x, label=classifier.label[:23])
    assert_refused(command, "label", "23", "24")


@with_labels
@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("label", [3, 77, -1])
def test_label_out_of_range(classifier, command, device, label):
    classifier.label[17] = label
    np.savez("data.npz", x=classifier.x, label=classifier.label)
    assert_refused([*command, "--device", device], "label", str(label))


def test_model_without_a_loss(classifier):
    assert_refused(TRAIN[:4], "loss")


@every_command
@pytest.mark.parametrize("device", ["absent", "./absent.so", "./data.npz"])
def test_missing_plugin(classifier, command, device):
    assert_refused([*command, "--device", device], device.removeprefix("./"))


UNSUPPORTED = {"first": "Frobnicate", "second": "StringNormalizer", "third": "Twiddle"}


@pytest.fixture
def unsupported_model(folder):
    nodes = [
        make_node("Frobnicate", ["x"], ["a"], name="first"),
        make_node("Relu", ["a"], ["b"], name="sound"),
        make_node("StringNormalizer", ["b"], ["c"], name="second"),
        make_node("Twiddle", ["c"], ["y"], name="third", domain="org.example"),
    ]
    save_model("model.onnx", nodes, {"x": ["batch", 4]}, {"y": ["batch", 4]})


@with_data
def test_unsupported_nodes_are_named_at_once_before_data_is_opened(unsupported_model, command):
    result = assert_refused(command, *UNSUPPORTED.keys(), *UNSUPPORTED.values())
    assert "sound" not in result.stderr


def test_inspect_lists_unsupported_nodes(unsupported_model):
    report = run_json(*INSPECT, status=2)
    assert [node["node"] for node in report["unsupported"]] == list(UNSUPPORTED)
    assert report["plan"] is None

    text = assert_refused(INSPECT, "3 unsupported nodes").stdout
    for node in report["unsupported"]:
        assert UNSUPPORTED[node["node"]] in node["op"]
        assert node["reason"] in text


@pytest.mark.parametrize("flag", ["--save-model", "--log-csv"])
@pytest.mark.parametrize("path", ["absent/file", "data.npz/file", "taken"])
def test_unwritable_path_is_refused_before_training(classifier, folder, flag, path):
    (folder / "taken").mkdir()
    result = assert_refused([*TRAIN, flag, path], path)
    assert "epoch" not in result.stdout + result.stderr


@pytest.mark.parametrize("path", ["data.npz", "data.npz/out"])
def test_unusable_output_folder(classifier, path):
    assert_refused([*RUN, "--output-dir", path], path, "Not a directory")


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_failed_training_keeps_the_existing_model(classifier, folder):
    classifier.label[-1] = 9
    np.savez("data.npz", x=classifier.x, label=classifier.label)
    (folder / "out.onnx").write_bytes(b"an earlier result")
    before = snapshot(folder)

    flags = ["--no-shuffle", "--batch-size", 4, "--save-model", "out.onnx"]
    assert_refused([*TRAIN, *flags], "label")
    assert snapshot(folder) == before


def test_failed_write_keeps_the_existing_model(classifier, folder):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    before = snapshot(folder)
    arguments = [*TRAIN, "--save-model", "model.onnx"]
    assert_refused(arguments, "model.onnx", status=1, preexec_fn=limit_file_size)
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("flag", "path"),
    [
        ("--log-csv", "model.onnx"),
        ("--log-csv", "out.onnx"),
        ("--log-csv", "./out.onnx"),
        ("--log-csv", "data.npz"),
        ("--log-csv", "test.npz"),
        ("--save-model", "data.npz"),
        ("--save-model", "test.npz"),
    ],
)
def test_an_output_may_not_overwrite_the_other_files(classifier, folder, flag, path):
    np.savez("test.npz", x=classifier.x, label=classifier.label)
    before = snapshot(folder)
    flags = ["--test-data", "test.npz", "--save-model", "out.onnx", flag, path]
    assert_refused([*TRAIN, *flags], path)
    assert snapshot(folder) == before


def test_lost_standard_output_does_not_cost_the_model(classifier):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        arguments = [*TRAIN, "--epochs", 3, "--save-model", "out.onnx"]
        assert_refused(arguments, "standard output", status=1, stdout=pipe)
    assert read_weights("out.onnx").keys() == classifier.weights.keys()


def test_control_characters_in_names_are_escaped(folder):
    name = "é\x1b[2J\x07\r\x9b"
    save_model(
        "model.onnx", [make_node("Relu", [name], [name + "y"])], {name: [2]}, {name + "y": [2]}
    )
    np.save("x.npy", np.zeros(2, np.float32))

    forward = ["run", "model.onnx", "--output-dir", "out", "--input"]
    refusal = assert_refused([*forward, "x=x.npy"])
    for text in (run(*INSPECT).stdout, run(*forward, f"{name}=x.npy").stdout, refusal.stderr):
        assert r"é\x1b[2J\x07\x0d\xc2\x9b" in text
        assert text.replace("\n", "").isprintable()

    assert run(*INSPECT, "--json").stdout.replace("\n", "").isprintable()
    assert run_json(*INSPECT)["inputs"][0]["name"] == name


def test_a_loss_that_is_not_finite_keeps_the_existing_model(classifier, folder):
    before = (folder / "model.onnx").read_bytes()
    classifier.x[5, 1] = np.nan
    np.savez("data.npz", x=classifier.x, label=classifier.label)
    assert_refused((*TRAIN, "--save-model", "model.onnx"), "every update was skipped")
    assert (folder / "model.onnx").read_bytes() == before
    assert run_json(*EVAL) == {"loss": None, "examples": len(classifier.x)}


def test_bce_label_out_of_range(classifier):
    np.savez("data.npz", x=classifier.x, label=np.full((len(classifier.x), 3), 255, np.uint8))
    assert_refused((*TRAIN, "--loss", "bce"), "data.npz", "example 0", "label 255", "0 to 1")


def test_a_last_batch_that_cannot_run_is_found_before_training(classifier, folder):
    nodes = [
        make_node("Reshape", ["x", "shape"], ["fixed"], "hard-coded"),
        make_node("MatMul", ["fixed", "weight"], ["y"]),
    ]
    weights = classifier.weights | {"shape": np.array([16, 4])}
    save_model("model.onnx", nodes, {"x": ["batch", 4]}, {"y": ["batch", 3]}, weights)
    arguments = (*TRAIN, "--batch-size", 16, "--log-csv", "log.csv")
    assert_refused(arguments, "the last batch, of 8 examples", "hard-coded")
    assert not (folder / "log.csv").exists()

"""Data of every format is read under a cap on private memory that is half of its size."""

import gzip
import json
import os
import resource
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import assert_refused, attempt, run
from onnx.helper import make_node
from record_files import feature, sample
from small_models import save_model

MEBIBYTE = 1 << 20
CAP_BYTES = 8 * MEBIBYTE
ROWS, WIDTH = 2048, 1024  # twice the cap, as f64
PERIOD = 16  # rows repeat, so that files are quickly made; each row's label tells it from the rest

random = np.random.default_rng(0)
BLOCK = random.integers(10, size=(PERIOD, WIDTH)).astype(np.float64)
WEIGHT = random.normal(size=(WIDTH, 1)) / WIDTH
X = np.tile(BLOCK, (ROWS // PERIOD, 1))
LABEL = np.arange(ROWS, dtype=np.float64).reshape(ROWS, 1) % PERIOD
LOSS = np.mean((X @ WEIGHT - LABEL) ** 2)
OPTIONS = ("model.onnx", "--loss=mse", "--device=reference")


def cap_memory():
    """The kernel counts the heap, stacks and all other private writable memory, at every moment."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_STACK, (MEBIBYTE, MEBIBYTE))


@pytest.fixture(autouse=True)
def model(folder, monkeypatch):
    if attempt("--version", preexec_fn=cap_memory).returncode != 0:
        pytest.skip("a sanitized build does not start under a cap on memory")
    nodes = [make_node("MatMul", ["x", "weight"], ["y"])]
    shapes = {"x": ["n", WIDTH]}, {"y": ["n", 1]}
    save_model("model.onnx", nodes, *shapes, {"weight": WEIGHT}, np.float64)
    np.save("label.npy", LABEL)
    Path("temporary é").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder / "temporary é"))


def write(path, content):
    Path(path).write_bytes(gzip.compress(content, 1) if path.endswith(".gz") else content)
    return path


def npy(elements):
    np.save("x.npy", elements)
    return "x=x.npy", "label=label.npy"


def npz(save):
    save("data.npz", x=X, label=LABEL)
    return ("data.npz",)


def idx(path):
    header = b"\0\0\x0e\2" + struct.pack(">II", ROWS, WIDTH)
    return "x=" + write(path, header + X.astype(">f8").tobytes()), "label=label.npy"


def safetensors(path):
    entry = {"dtype": "F64", "shape": X.shape, "data_offsets": [0, X.nbytes]}
    header = json.dumps({"x": entry}).encode()
    return write(path, struct.pack("<Q", len(header)) + header + X.tobytes()), "label=label.npy"


def table():
    header = ",".join(f"x{column}" for column in range(WIDTH)) + ",label\n"
    rows = [",".join(f"{x:.0f}" for x in row) + f",{i}\n" for i, row in enumerate(BLOCK)]
    return (write("data.csv", (header + "".join(rows) * (ROWS // PERIOD)).encode()),)


def records():
    samples = [sample(feature("x", row), feature("label", float(i))) for i, row in enumerate(BLOCK)]
    Path("records").mkdir()
    write("records/all.PB", b"".join(samples) * (ROWS // PERIOD))
    return ("records",)


FORMATS = {
    "npy": lambda: npy(X),
    "npy big-endian": lambda: npy(X.astype(">f8")),
    "npy in Fortran order": lambda: npy(np.asfortranarray(X)),
    "npz stored": lambda: npz(np.savez),
    "npz deflated": lambda: npz(np.savez_compressed),
    "idx": lambda: idx("x.idx"),
    "idx gzipped": lambda: idx("x.idx.gz"),
    "safetensors": lambda: safetensors("x.safetensors"),
    "safetensors gzipped": lambda: safetensors("x.safetensors.gz"),
    "csv": table,
    "records": records,
}


def train_under_cap(sources, *options):
    """Trains for a step that changes nothing, and returns the loss on the same data."""
    data = [f"--{use}-data={source}" for source in sources for use in ("train", "test")]
    arguments = ("train", *OPTIONS, *data, "--steps=1", "--learning-rate=0", *options)
    result = run(*arguments, preexec_fn=cap_memory)
    assert os.listdir(os.environ["TMPDIR"]) == []
    return float(result.stdout.split("test loss ")[1].split()[0].rstrip(","))


@pytest.mark.parametrize("name", FORMATS)
def test_format(name):
    assert train_under_cap(FORMATS[name]()) == pytest.approx(LOSS, 1e-5)


def test_only_a_run_in_batches_fits_the_cap():
    """Its output is as large as its input."""
    shapes = {"x": ["n", WIDTH]}, {"y": ["n", WIDTH]}
    save_model("model.onnx", [make_node("Neg", ["x"], ["y"])], *shapes, dtype=np.float64)
    np.save("x.npy", X)
    arguments = ["run", "model.onnx", "--device=reference", "--input=x=x.npy", "--output-dir=."]
    assert_refused(arguments, "memory", "run-batch-size", status=1, preexec_fn=cap_memory)
    run(*arguments, "--run-batch-size=30", preexec_fn=cap_memory)
    np.testing.assert_array_equal(np.load("y.npy"), -X)


def test_many_small_records():
    """Their index, of 16 bytes each, is as large as the cap."""
    nodes = [make_node("Mul", ["x", "weight"], ["y"])]
    save_model("model.onnx", nodes, {"x": ["n"]}, {"y": ["n"]}, {"weight": np.float32([2])})
    Path("records").mkdir()
    one = sample(feature("x", np.float32(3)), feature("label", np.float32(1)))
    write("records/all.pb", one * (CAP_BYTES // 16))
    arguments = ("eval", *OPTIONS, "--test-data=records", "--batch-size=4096", "--json")
    metrics = json.loads(run(*arguments, preexec_fn=cap_memory).stdout)
    assert (metrics["examples"], metrics["loss"]) == (CAP_BYTES // 16, 25)


def test_token_file():
    nodes = [make_node("Gather", ["table", "input_ids"], ["logits"])]
    shapes = {"input_ids": ["n", WIDTH]}, {"logits": ["n", WIDTH, 10]}
    table = {"table": np.zeros((10, 10), np.float32)}
    save_model("model.onnx", nodes, *shapes, table, types={"input_ids": np.int64})
    np.tile(X.astype(np.uint16), 4).tofile("tokens.BIN")
    arguments = ["train", "model.onnx", "--device=reference", "--loss=cross-entropy"]
    arguments += ["--train-data=tokens.BIN", "--batch-size=1", "--steps=1"]
    assert f"loss {np.log(10):.5f}" in run(*arguments, preexec_fn=cap_memory).stdout


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (3 * MEBIBYTE, 3 * MEBIBYTE))


@pytest.mark.parametrize("name", ["idx gzipped", "npy big-endian", "csv"])
def test_a_temporary_folder_without_room_is_named(name):
    sources = FORMATS[name]()
    arguments = ["eval", *OPTIONS, *(f"--test-data={source}" for source in sources)]
    fragments = sources[0].removeprefix("x="), "temporary é", "TMPDIR"
    assert_refused(arguments, *fragments, "too large", status=1, preexec_fn=fill_disk)
    assert os.listdir("temporary é") == []
    Path("temporary é").rmdir()
    assert_refused(arguments, *fragments, "No such file", status=1)

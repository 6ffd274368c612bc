"""Private memory in training on data of MNIST's size and ten times that. -s prints it."""

import gzip
import io
import json
import re
import shutil
import struct
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from harness import command_line, large
from onnx.helper import make_node
from record_files import feature, sample
from small_models import linear_node, save_model

MNIST, PIXELS, CLASSES = 60_000, 784, 10
BLOCK_ROWS = 1000  # files repeat one block
ORDER_BYTES, SLACK_BYTES = 8, 3 << 20

random = np.random.default_rng(0)
IMAGES = random.integers(256, size=(BLOCK_ROWS, PIXELS), dtype=np.uint8)
IMAGES[random.random(IMAGES.shape) < 0.8] = 0


def write(file, header, block, rows):
    file.write(header)
    for _ in range(rows // BLOCK_ROWS):
        file.write(block)


def save(path, header, block, rows):
    with open(path, "wb") as file:
        write(file, header, block, rows)
    return path


def npy_header(rows):
    header = io.BytesIO()
    description = {"descr": "|u1", "fortran_order": False, "shape": (rows, PIXELS)}
    np.lib.format.write_array_header_1_0(header, description)
    return header.getvalue()


def npz(rows, method):
    with (
        zipfile.ZipFile("data/x.npz", "w", method, compresslevel=1) as archive,
        archive.open("x.npy", "w") as member,
    ):
        write(member, npy_header(rows), IMAGES.tobytes(), rows)
    return "data/x.npz"


def idx(rows, pack):
    header = b"\0\0\x08\2" + struct.pack(">II", rows, PIXELS)
    return "x=" + save("data/x.idx", pack(header), pack(IMAGES.tobytes()), rows)


def safetensors(rows):
    entry = {"dtype": "U8", "shape": [rows, PIXELS], "data_offsets": [0, rows * PIXELS]}
    header = json.dumps({"x": entry}).encode()
    return save("data/x.st", struct.pack("<Q", len(header)) + header, IMAGES.tobytes(), rows)


def table(rows):
    header = ",".join(f"x{column}" for column in range(PIXELS)) + "\n"
    block = "".join(",".join(map(str, image)) + "\n" for image in IMAGES.tolist())
    return save("data/x.csv", header.encode(), block.encode(), rows)


def records(rows):
    save("data/x.pb", b"", b"".join(sample(feature("x", image)) for image in IMAGES), rows)
    return "data"


FORMATS = {
    "npy": lambda rows: "x=" + save("data/x.npy", npy_header(rows), IMAGES.tobytes(), rows),
    "npz stored": lambda rows: npz(rows, zipfile.ZIP_STORED),
    "npz deflated": lambda rows: npz(rows, zipfile.ZIP_DEFLATED),
    "idx": lambda rows: idx(rows, bytes),
    "idx gzipped": lambda rows: idx(rows, gzip.compress),
    "safetensors": safetensors,
    "csv": table,
    "records": records,
}


def peak_private_bytes(*options):
    command = command_line("train", "model.onnx", "--loss=cross-entropy", "--threads=1", *options)
    peak = 0
    with subprocess.Popen([*command, "--quiet"], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s*(\d+) kB", status):
                peak = max(peak, int(found[1]) << 10)
            time.sleep(0.02)
    assert process.returncode == 0
    return peak


def compare_sizes(name, prepare):
    """prepare writes that many examples into the folder data, and returns the options for them."""
    peaks = []
    for rows in (MNIST, 10 * MNIST):
        Path("data").mkdir()
        peaks.append(peak_private_bytes(*prepare(rows)))
        shutil.rmtree("data")
    print(f"{name}: {peaks[0] / 2**20:.1f} MiB, then {peaks[1] / 2**20:.1f} MiB")
    assert peaks[1] - peaks[0] < 9 * MNIST * ORDER_BYTES + SLACK_BYTES


@large
@pytest.mark.parametrize("name", FORMATS)
def test_images(folder, name):
    weights = {"weight": np.zeros((PIXELS, CLASSES), "f"), "bias": np.zeros(CLASSES, "f")}
    save_model("model.onnx", [linear_node()], {"x": ["n", PIXELS]}, {"y": ["n", CLASSES]}, weights)

    def prepare(rows):
        np.save("data/label.npy", np.arange(rows) % CLASSES)
        return f"--train-data={FORMATS[name](rows)}", "--train-data=label=data/label.npy"

    compare_sizes(name, prepare)


@large
def test_tokens(folder):
    """Windows have the bytes of an image. A whole epoch would be slow, so this takes 200 steps."""
    length = PIXELS // 2
    nodes = [make_node("Gather", ["table", "input_ids"], ["logits"])]
    shapes = {"input_ids": ["n", length]}, {"logits": ["n", length, CLASSES]}
    weights = {"table": np.zeros((CLASSES, CLASSES), "f")}
    save_model("model.onnx", nodes, *shapes, weights, types={"input_ids": np.int64})
    block = random.integers(CLASSES, size=(BLOCK_ROWS, length), dtype=np.uint16).tobytes()

    def prepare(rows):
        return f"--train-data={save('data/x.bin', b'', block, rows)}", "--steps=200"

    compare_sizes("tokens", prepare)

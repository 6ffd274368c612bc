"""A model with every kind of state that a checkpoint must hold, and a look into checkpoints."""

import json
import zlib
from pathlib import Path

import numpy as np
from harness import run
from onnx.helper import make_node
from safetensors.numpy import load_file
from small_models import CLASSES, FEATURES, TRAIN, save_model

EXAMPLES, HIDDEN = 18, 6
# An epoch has five updates, of which the last is short.
BASE = (*TRAIN, "--batch-size=4", "--learning-rate=0.05", "--seed=3")
FILES = ("manifest.json", "weights.safetensors", "optimizer.safetensors")


def save_network(activation="Tanh", seed=0, plain=False):
    """Unless it is plain, it has batch norm and dropout, which depend on how batches are cut."""
    random = np.random.default_rng(seed)
    weights = {
        "first": random.normal(size=(FEATURES, HIDDEN)).astype("f4"),
        "last": random.normal(size=(HIDDEN, CLASSES)).astype("f4"),
    }
    nodes = [make_node("MatMul", ["x", "first"], ["a"]), make_node(activation, ["a"], ["b"])]
    if not plain:
        norm = ("scale", "shift", "mean", "variance")
        weights |= {name: random.uniform(0.5, 1, HIDDEN).astype("f4") for name in norm}
        weights |= {"ratio": np.array(0.25, "f4"), "training": np.array(True)}
        nodes += [
            make_node("BatchNormalization", ["b", *norm], ["c", "m", "v"], training_mode=1),
            make_node("Dropout", ["c", "ratio", "training"], ["d"]),
        ]
    nodes.append(make_node("MatMul", [nodes[-1].output[0], "last"], ["y"]))
    save_model("model.onnx", nodes, {"x": ["n", FEATURES]}, {"y": ["n", CLASSES]}, weights)
    x = random.normal(size=(EXAMPLES, FEATURES)).astype("f4")
    np.savez("data.npz", x=x, label=x[:, :CLASSES].argmax(axis=1))


def arguments(folder, steps, *flags):
    return (*BASE, f"--checkpoint-dir={folder}", f"--steps={steps}", *flags)


def train(folder, steps, *flags, **process_options):
    """Returns the notices and warnings."""
    return run(*arguments(folder, steps, *flags), **process_options).stderr


def checkpoint(folder, step):
    return Path(folder) / f"step-{step:08}"


def listing(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def contents(path):
    return {name: (path / name).read_bytes() for name in FILES}


def tensors(path):
    return load_file(path / FILES[1]) | load_file(path / FILES[2])


def assert_close(first, second):
    expected = tensors(second)
    assert tensors(first).keys() == expected.keys()
    for name, array in tensors(first).items():
        np.testing.assert_allclose(array, expected[name], rtol=1e-3, atol=1e-5, err_msg=name)


def manifest(path):
    return json.loads((path / FILES[0]).read_text())


def edit_manifest(path, old, new):
    """Gives the result a valid checksum."""
    body = (path / FILES[0]).read_text().rpartition(',\n  "crc32"')[0].replace(old, new)
    (path / FILES[0]).write_text(f'{body},\n  "crc32": "{zlib.crc32(body.encode()):08x}"\n}}\n')

"""The commands for the models in tests/cases/fixtures, and a deep model of any length."""

import json

import numpy as np
from harness import DEVICE_FLAGS, ROOT
from onnx.helper import make_node
from small_models import save_model

WIDTH, EXAMPLES = 16, 256


def fixture_arguments(name):
    """Returns what inspect and train share, and the flag for the data."""
    folder = ROOT / "tests" / "cases" / "fixtures" / name
    case = json.loads((folder / "case.json").read_text())
    shared = [folder / "model.onnx", f"--batch-size={case['batch_size']}", *DEVICE_FLAGS["cpu"]]
    if case["loss"]:
        shared.append(f"--loss={case['loss']}")
    return shared, f"--train-data={folder / 'train.npz'}"


def deep_arguments(depth):
    """The same for residual blocks with dropout, which it saves in the working directory."""
    random = np.random.default_rng(0)
    weights = {"ratio": np.array(0.25, np.float32), "training": np.array(True)}
    nodes = []
    for i in range(depth):
        weights[f"weight{i}"] = random.normal(scale=0.1, size=(WIDTH, WIDTH)).astype(np.float32)
        nodes += [
            make_node("MatMul", [f"x{i}", f"weight{i}"], [f"product{i}"]),
            make_node("Tanh", [f"product{i}"], [f"active{i}"]),
            make_node("Dropout", [f"active{i}", "ratio", "training"], [f"dropped{i}"]),
            make_node("Add", [f"x{i}", f"dropped{i}"], [f"x{i + 1}"]),
        ]
    shape = ["batch", WIDTH]
    save_model("deep.onnx", nodes, {"x0": shape}, {f"x{depth}": shape}, weights)
    x = random.normal(size=(2 * EXAMPLES, WIDTH)).astype(np.float32)
    np.savez("deep.npz", x0=x, label=x.argmax(axis=1))
    shared = ["deep.onnx", "--loss=cross-entropy", f"--batch-size={EXAMPLES}"]
    return shared + DEVICE_FLAGS["cpu"], "--train-data=deep.npz"

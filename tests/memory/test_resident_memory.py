"""The memory of the whole process, as the system counts it."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from harness import BUILD, command_line
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from small_models import save_model

from bench.process import output_of
from bench.results import Lengths

MIB = 2**20

# A child's peak starts from its parent's, so a small process stands between it and pytest.
PEAK_OF_COMMAND = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_of_chain(depth, is_external):
    """Trains the first of some matrices of 4 MiB each."""
    width = 1024
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.random((width, width), np.float32) / width for i in range(depth)}
    nodes = [make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(depth)]
    shape = ["batch", width]
    path = f"chain{depth}.onnx"
    save_model(path, nodes, {"x0": shape}, {f"x{depth}": shape}, weights)
    if is_external:
        onnx.save(onnx.load(path), path, save_as_external_data=True, location=f"{path}.data")
    np.savez("chain.npz", x0=np.ones((2, width), np.float32), label=np.arange(2))

    command = command_line("train", path, "--train-data=chain.npz", "--loss=cross-entropy")
    command += ["--freeze=*", "--train=w0", "--device=cpu", "--threads=1"]
    return int(subprocess.check_output([sys.executable, "-c", PEAK_OF_COMMAND, *command]))


@pytest.mark.parametrize("is_external", [False, True], ids=["one file", "external data"])
def test_weights_are_never_resident_twice(folder, is_external):
    growth = peak_of_chain(26, is_external) - peak_of_chain(2, is_external)
    assert growth < 1.25 * 24 * 4 * MIB


def save_attention(path, words, width):
    nodes = [
        make_node("Gather", ["table", "tokens"], ["x"]),
        make_node("MatMul", ["x", "weight"], ["queries"]),
        make_node("Transpose", ["x"], ["keys"], perm=[0, 2, 1]),
        make_node("MatMul", ["queries", "keys"], ["scores"]),
        make_node("Softmax", ["scores"], ["shares"]),
        make_node("MatMul", ["shares", "x"], ["y"]),
        make_node("Mul", ["y", "y"], ["squares"]),
        make_node("ReduceMean", ["squares"], ["loss"], keepdims=0),
    ]
    random = np.random.default_rng(0)
    shapes = {"table": (words, width), "weight": (width, width)}
    graph = helper.make_graph(
        nodes,
        "attention",
        [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["batch", "length"])],
        [helper.make_tensor_value_info("loss", TensorProto.FLOAT, [])],
        [numpy_helper.from_array(random.random(s, np.float32), name) for name, s in shapes.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def test_memory_stays_flat_over_twice_the_lengths_that_plans_are_kept_for(folder):
    model, data = folder / "attention.onnx", folder / "tokens.npz"
    save_attention(model, words=16, width=8)
    np.savez(data, tokens=np.arange(2 * 132).reshape(2, 132) % 16)
    program = BUILD / "bench" / "changing-lengths"
    resident = output_of([program, "train", model, data, "f32", 2000]).split()

    peaks = Lengths("f32", [], list(map(int, resident))).quarter_peaks
    assert peaks[3] - peaks[1] < MIB

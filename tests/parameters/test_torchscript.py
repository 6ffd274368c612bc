"""The nameless weights and the scalars in the TorchScript exporter's files."""

import numpy as np
import pytest
from onnx.helper import make_node
from weight_tools import (
    decisions,
    mark_as_torchscript,
    moved,
    normal,
    save_regression,
    step,
)

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("op", "node_name", "shown"),
    [
        ("MatMul", "/layers.0/fc/MatMul", "layers.0.fc.weight"),
        ("MatMul", "/layers/layers.0/layers.0.1/MatMul", "layers.0.1.weight"),
        ("MatMul", "/layers.0/MatMul_1", "layers.0.MatMul_1"),
        ("MatMul", "/layers.0/taken/MatMul", "layers.0.taken.MatMul"),
        ("Mul", "/layers.0/Mul", "layers.0.Mul"),
    ],
)
def test_a_nameless_weight_goes_by_its_module(op, node_name, shown):
    weights = {
        "onnx::Folded_1": normal(4, 4) if op == "MatMul" else normal(4),
        "onnx::MatMul_2": normal(4, 4, seed=1),
        "layers.0.taken.weight": normal(4, seed=2),
    }
    nodes = [
        make_node(op, ["x", "onnx::Folded_1"], ["h"], name=node_name),
        make_node("MatMul", ["h", "onnx::MatMul_2"], ["y"], name="/layers.1/fc/MatMul"),
    ]
    save_regression(nodes, weights)
    mark_as_torchscript()
    assert decisions()["onnx::Folded_1"]["source"] == shown
    assert moved(weights, "--freeze=layers.0.*") == {"onnx::MatMul_2"}
    assert moved(weights, "--freeze=*", f"--train={shown}") == {"onnx::Folded_1"}


def test_scalars_are_told_of_until_an_option_settles_them():
    nodes = [
        make_node("Identity", ["gain"], ["shift"], name="Identity_0"),
        make_node("Mul", ["x", "gain"], ["h"]),
        make_node("Sum", ["h", "shift", "bias", "onnx::Add_7"], ["y"]),
    ]
    save_regression(nodes, {"gain": np.float32(1), "bias": normal(4), "onnx::Add_7": np.float32(2)})
    mark_as_torchscript()
    _, told = step()
    assert "not training 'gain' and 'shift'," in told
    assert "--train NAME" in told
    assert "separated" not in told

    _, told = step("--freeze=gain", "--train=shift")
    assert "not training" not in told
    assert "separated 'shift'" in told

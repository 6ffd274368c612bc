"""Equal parameters that calls know only as views, which the default exporter folded and merged."""

import numpy as np
import onnx
import pytest
from harness import run_json
from onnx.helper import make_node
from weight_tools import INSPECT, decisions, from_call, mark_as_exported, save_regression, step

pytestmark = pytest.mark.usefixtures("folder")


def save_views(modules, parameters, source, in_file=()):
    """Each module in turn multiplies by a view of its own, and all became the first."""
    flow = ["x", *(f"mul_{i}" for i in range(1, len(modules))), "y"]
    nodes = []
    for i, module in enumerate(modules):
        node = make_node("Mul", [flow[i], "view_0"], [flow[i + 1]])
        nodes.append(from_call(node, "mul", f"%{flow[i]}, %view_{i}", module))
    save_regression(nodes, dict.fromkeys(["view_0", *in_file], np.ones(4, np.float32)))
    mark_as_exported(parameters, folded={"view_0": [source]})


def sources_in_order_of_use():
    step()
    shown = {name: entry["source"] for name, entry in decisions().items()}
    return [shown[node.input[1]] for node in onnx.load("saved.onnx").graph.node]


def test_each_view_gets_its_own_parameter_within_and_across_modules():
    names = [f"{module}.scale_{i}" for module in "ab" for i in (1, 2, 3)]
    save_views("aaabbb", names, names[0])
    assert sources_in_order_of_use() == names
    assert run_json(*INSPECT)["warnings"] == []
    assert run_json("inspect", "saved.onnx")["warnings"] == []


def test_views_of_one_parameter_stay_together():
    save_views("aabb", ["a.gain", "b.gain"], "a.gain")
    assert sources_in_order_of_use() == ["a.gain", "a.gain", "b.gain", "b.gain"]
    assert run_json(*INSPECT)["warnings"] == []


def test_a_view_does_not_take_what_belongs_to_another_survivor():
    save_views("abb", ["a.g1", "a.g2", "b.g1", "b.g2"], "a.g1", in_file=["a.g2"])
    assert sources_in_order_of_use() == ["a.g1", "b.g1", "b.g1"]


@pytest.mark.parametrize(
    ("modules", "parameters", "fragment"),
    [
        ("aa", ["a.g1", "a.shift"], "the file lacks 'a.shift'"),
        ("aa", ["a.g0", "a.g1"], "the file lacks 'a.g0'"),
        ("aaa", ["a.g1", "a.g2"], "several nodes share 'a.g1'"),
    ],
)
def test_a_doubtful_separation_is_told(modules, parameters, fragment):
    save_views(modules, parameters, "a.g1")
    (warning,) = run_json(*INSPECT)["warnings"]
    assert fragment in warning
    assert "optimize=False" in warning

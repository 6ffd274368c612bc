"""The registry of ops agrees with ONNX's definitions, with what models meet, and with the docs."""

from collections import defaultdict

import onnx
import pytest
from harness import ROOT, assert_refused, run, run_json
from node_cases import REFUSED_OPS

OLDEST_OPSET, NEWEST_OPSET = 9, 26


@pytest.fixture(scope="module")
def report():
    return run_json("ops")


@pytest.fixture(scope="module")
def versions():
    """The schemas of each default-domain op, oldest first."""
    by_name = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        if schema.domain == "" and schema.since_version <= NEWEST_OPSET:
            by_name[schema.name].append(schema)
    return by_name


def meaning(schema):
    """All of a definition but its types. Cast's text changed only to describe a new type."""
    operands = [(operand.name, operand.option) for operand in (*schema.inputs, *schema.outputs)]
    attributes = {name: (a.type, a.required) for name, a in schema.attributes.items()}
    return operands, attributes, schema.name == "Cast" or schema.doc


def oldest_opset(schemas):
    """The first opset in which the op is as in the oldest that is supported in full."""
    old = [schema for schema in schemas if schema.since_version <= OLDEST_OPSET] or schemas[:1]
    return min(schema.since_version for schema in old if meaning(schema) == meaning(old[-1]))


def save_bare_nodes(path, ops, opset):
    """A node named after each op. Nothing plans them, so they need no inputs or attributes."""
    nodes = [onnx.helper.make_node(op, [], [op], name=op) for op in ops]
    outputs = [onnx.ValueInfoProto(name=op) for op in ops]
    graph = onnx.helper.make_graph(nodes, "bare", [], outputs)
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)]), path
    )


def test_every_op_is_supported_or_refused(report, versions):
    supported, refused = ([op["name"] for op in report[key]] for key in ("supported", "refused"))
    assert (report["oldest_opset"], report["newest_opset"]) == (OLDEST_OPSET, NEWEST_OPSET)
    assert refused == sorted(REFUSED_OPS)
    assert supported == sorted(versions.keys() - REFUSED_OPS)


def test_ops_are_supported_from_the_right_opset(report, versions):
    found = {op["name"]: op["oldest_opset"] for op in report["supported"]}
    assert found == {name: oldest_opset(versions[name]) for name in found}


@pytest.mark.parametrize("opset", [1, 6, 7, 8, OLDEST_OPSET, 17, NEWEST_OPSET])
def test_inspect_gives_each_node_its_reason(opset, report, versions, folder):
    expected = {op["name"]: op["reason"] for op in report["refused"]}
    for op in report["supported"]:
        first = versions[op["name"]][0].since_version
        if opset < first:
            expected[op["name"]] = f"from opset {first} on, but the model has opset {opset}"
        elif opset < op["oldest_opset"]:
            expected[op["name"]] = f"opset {opset}; convert the model to opset 9 or later"

    names = [op["name"] for op in (*report["supported"], *report["refused"])]
    save_bare_nodes("model.onnx", names, opset)
    unsupported = run_json("inspect", "model.onnx", status=2)["unsupported"]
    found = {node["op"]: node["reason"] for node in unsupported}
    assert found.keys() == expected.keys()
    assert {name: reason for name, reason in found.items() if expected[name] not in reason} == {}


def test_future_opset_is_refused_with_the_supported_ones(folder):
    save_bare_nodes("model.onnx", ["Relu"], NEWEST_OPSET + 1)
    assert_refused(["inspect", "model.onnx"], "opset 27", "9 to 26")


def test_page_is_current():
    page = (ROOT / "docs" / "ops.md").read_text(encoding="utf-8")
    assert page == run("ops").stdout, "run: trainwright ops > docs/ops.md"

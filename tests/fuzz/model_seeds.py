"""Tiny models for the model target: ONNX's node tests, exporters' files, and model_seeds.txt."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS / "conformance"))

from node_cases import CASES, FLOAT_TYPES  # noqa: E402

LARGEST_NODE_CASE = 2500
LARGEST_EXPORT = 12000
CASES_FOR_EACH_FORM = 2
PARAMETER_MARK = {"pkg.torch.export.graph_signature.InputSpec.kind": "PARAMETER"}


def add_stored(graph, name, array):
    tensor = numpy_helper.from_array(np.asarray(array), name)
    if tensor.data_type in FLOAT_TYPES:
        helper.set_metadata_props(tensor, PARAMETER_MARK)
    graph.initializer.append(tensor)


def trainable(case):
    """The first input stays one, and is scaled by a parameter. The others are stored."""
    model, arrays = onnx.load(case.path), case.read_inputs()
    graph = model.graph
    inputs = list(graph.input)
    keeps_first = bool(inputs) and inputs[0].type.tensor_type.elem_type in FLOAT_TYPES
    del graph.input[keeps_first:]
    for value in inputs[keeps_first:]:
        add_stored(graph, value.name, arrays[value.name])
    if keeps_first:
        add_stored(graph, "gain", np.ones((), arrays[inputs[0].name].dtype))
        graph.node.insert(0, helper.make_node("Mul", ["given", "gain"], [inputs[0].name]))
        graph.input[0].name = "given"
    model.producer_name = graph.name = ""
    return model


def form(case):
    """Cases of one form differ only in their numbers."""
    (node, *_) = case.model.graph.node
    texts = {attribute.name: attribute.s for attribute in node.attribute}
    return node.op_type, tuple(map(bool, node.input)), len(node.output), *sorted(texts.items())


def node_test_seeds():
    taken = Counter()
    for case in CASES:
        data = case.path.with_name("test_data_set_0")
        size = sum(path.stat().st_size for path in (case.path, *data.glob("input*")))
        if size > LARGEST_NODE_CASE or not case.is_supported:
            continue
        key = form(case) if len(case.model.graph.node) == 1 else frozenset(case.ops)
        taken[key] += 1
        if taken[key] <= CASES_FOR_EACH_FORM:
            yield trainable(case)


def parse(text):
    """The graph's float inputs after the first become initializers, unless their names end in _."""
    options, _, text = text.partition("\n")
    header = '<ir_version: 10, opset_import: ["": 23, "local": 1, "com.microsoft": 1]>'
    function = '<domain: "local", opset_import: ["": 23, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} {text.replace('FUNCTION', function)}")
    settings = dict(option.split("=", 1) for option in options.split())
    model.producer_name = settings.pop("producer", "")
    helper.set_model_props(model, settings)
    graph = model.graph
    for value in list(graph.input)[1:]:
        declared = value.type.tensor_type
        if declared.elem_type == TensorProto.FLOAT and not value.name.endswith("_"):
            shape = [size.dim_value for size in declared.shape.dim]
            array = np.linspace(0.1, 1, np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)
            graph.initializer.append(numpy_helper.from_array(array, value.name))
            graph.input.remove(value)
    return model


def stored_otherwise(model):
    """The first initializer as external data, as a list of halves, and as a sparse constant."""
    for storage in ("external", "listed", "sparse"):
        copy = onnx.ModelProto.FromString(model.SerializeToString())
        tensor = copy.graph.initializer[0]
        values = numpy_helper.to_array(tensor).ravel()
        if storage == "external":
            onnx.external_data_helper.set_external_data(tensor, "weights", 8, values.nbytes)
            tensor.ClearField("raw_data")
        elif storage == "listed":
            tensor.CopyFrom(helper.make_tensor("half", TensorProto.FLOAT16, tensor.dims, values))
            name = model.graph.initializer[0].name
            copy.graph.node.append(helper.make_node("Cast", ["half"], [name], to=TensorProto.FLOAT))
        else:
            parts = map(numpy_helper.from_array, (values[:2], np.array([0, 2])))
            sparse = helper.make_sparse_tensor(*parts, tensor.dims)
            copy.graph.node.append(
                helper.make_node("Constant", [], [tensor.name], sparse_value=sparse)
            )
            del copy.graph.initializer[0]
        yield copy


def model_seeds():
    # Each model follows a line that starts with @ and gives its options.
    texts = Path(__file__).with_suffix(".txt").read_text().split("@ options")[1:]
    written = [parse(text) for text in texts]
    for model in (*written, *stored_otherwise(written[0]), *node_test_seeds()):
        yield model.SerializeToString()
    for path in sorted(TESTS.glob("cases/fixtures/*/model.onnx")):
        if path.stat().st_size <= LARGEST_EXPORT:
            yield path.read_bytes()

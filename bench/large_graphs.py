"""Models with any number of nodes, in the forms that make careless algorithms quadratic.

Their tensors are tiny, so that the size of the graph alone costs time. Each form continues a value
of shape [batch, LENGTH, WIDTH] with about as many nodes as it is asked for.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

LENGTH, WIDTH, HEADS = 2, 4, 2
SHAPE: list[str | int] = ["batch", LENGTH, WIDTH]
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]

# It keeps norms, so that gradients neither vanish nor overflow over thousands of layers.
ROTATION = np.roll(np.eye(WIDTH, dtype=np.float32), 1, axis=1)


def describe(name: str, shape: Sequence[str | int], dtype: int = TensorProto.FLOAT) -> Any:
    return helper.make_tensor_value_info(name, dtype, shape)


class Builder:
    def __init__(self) -> None:
        self.model = onnx.ModelProto(ir_version=8, opset_import=OPSETS)
        self.model.graph.name = "large"
        self.nodes = self.model.graph.node
        self.name_count = 0
        self.constants: dict[str, str] = {}

    def new_name(self, stem: str) -> str:
        self.name_count += 1
        return f"{stem}{self.name_count}"

    def several(self, op: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        outputs = [self.new_name("v") for _ in range(count)]
        node = self.nodes.add(op_type=op, input=inputs, output=outputs)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        return outputs

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, inputs, 1, **attributes)[0]

    def initializer(self, array: np.ndarray[Any, Any], stem: str) -> str:
        name = self.new_name(stem)
        self.model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def parameter(self, values: ArrayLike) -> str:
        return self.initializer(np.asarray(values, np.float32), "weight")

    def vector(self, value: float) -> str:
        return self.parameter([value] * WIDTH)

    def constant(self, values: float | list[int]) -> str:
        """A float scalar or integers, neither of which trains. Equal ones share an initializer."""
        if repr(values) not in self.constants:
            array = np.asarray(values, np.float32 if isinstance(values, float) else np.int64)
            self.constants[repr(values)] = self.initializer(array, "constant")
        return self.constants[repr(values)]

    def input(self, shape: Sequence[str | int], dtype: int = TensorProto.FLOAT) -> str:
        name = self.new_name("input")
        self.model.graph.input.append(describe(name, shape, dtype))
        return name

    def output(self, name: str, shape: Sequence[str | int]) -> None:
        self.model.graph.output.append(describe(name, shape))

    def subgraph(self, inputs: Sequence[Any], build: Callable[[], Sequence[Any]]) -> Any:
        """build adds the nodes, and describes the outputs."""
        graph = onnx.GraphProto(name=self.new_name("graph"), input=inputs)
        outer, self.nodes = self.nodes, graph.node
        graph.output.extend(build())
        self.nodes = outer
        return graph


def layer(builder: Builder, x: str, weight: str, bias: str) -> str:
    return builder.op("Tanh", builder.op("Add", builder.op("MatMul", x, weight), bias))


def chain(builder: Builder, x: str, size: int) -> str:
    for _ in range(size // 2):
        x = builder.op("Tanh", builder.op("Neg", x))
    return x


def mlp(builder: Builder, x: str, size: int) -> str:
    for _ in range(size // 3):
        x = layer(builder, x, builder.parameter(ROTATION), builder.vector(0))
    return x


def reverse(builder: Builder, x: str, size: int) -> str:
    """An MLP whose nodes are listed from the last to the first."""
    first = len(builder.nodes)
    x = mlp(builder, x, size)
    nodes = builder.nodes[first:]
    del builder.nodes[first:]
    builder.nodes.extend(reversed(nodes))
    return x


def shared_weight(builder: Builder, x: str, size: int) -> str:
    weight, bias = "shared", builder.vector(0)
    builder.model.graph.initializer.append(numpy_helper.from_array(ROTATION, weight))
    for _ in range(size // 3):
        x = layer(builder, x, weight, bias)
    return x


def spell_layer_norm(builder: Builder, x: str) -> str:
    op, constant = builder.op, builder.constant
    centered = op("Sub", x, op("ReduceMean", x, axes=[-1]))
    variance = op("ReduceMean", op("Pow", centered, constant(2.0)), axes=[-1])
    normalized = op("Div", centered, op("Sqrt", op("Add", variance, constant(1.0))))
    return op("Add", op("Mul", normalized, builder.vector(1)), builder.vector(0))


def linear(builder: Builder, x: str, gain: float = 1) -> str:
    weight = builder.op("Transpose", builder.parameter(gain * ROTATION))
    return builder.op("Add", builder.op("MatMul", x, weight), builder.vector(0))


def spell_attention(builder: Builder, x: str, mask: str) -> str:
    op, constant = builder.op, builder.constant

    def heads(order: list[int]) -> str:
        parted = op("Reshape", linear(builder, x), constant([0, LENGTH, HEADS, WIDTH // HEADS]))
        return op("Transpose", parted, perm=order)

    scores = op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    weights = op("Softmax", op("Add", op("Mul", scores, constant(0.5)), mask))
    mixed = op("Transpose", op("MatMul", weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return op("Reshape", mixed, constant([0, LENGTH, WIDTH]))


def spell_gelu(builder: Builder, x: str) -> str:
    op, constant = builder.op, builder.constant
    gate = op("Add", op("Erf", op("Div", x, constant(math.sqrt(2)))), constant(1.0))
    return op("Mul", op("Mul", x, gate), constant(0.5))


def transformer(builder: Builder, x: str, size: int) -> str:
    """Residual blocks whose norms, attentions and GELUs are spelled out, and which share a mask."""
    end = len(builder.nodes) + size
    mask = builder.input(["batch", HEADS, LENGTH, LENGTH])
    while len(builder.nodes) < end:
        attended = spell_attention(builder, spell_layer_norm(builder, x), mask)
        x = builder.op("Add", x, linear(builder, attended, 1 / size))
        hidden = spell_gelu(builder, linear(builder, spell_layer_norm(builder, x)))
        x = builder.op("Add", x, linear(builder, hidden, 1 / size))
    return x


def batch_norms(builder: Builder, x: str, size: int) -> str:
    for _ in range(size // 2):
        operands = [builder.parameter([value] * LENGTH) for value in (1e-3, 0, 0, 1)]
        y = builder.several("BatchNormalization", [x, *operands], 3, training_mode=1)[0]
        x = builder.op("Relu", y)
    return x


def wide_sum(builder: Builder, x: str, size: int) -> str:
    return builder.op("Sum", *(builder.op("Mul", x, builder.vector(1 / size)) for _ in range(size)))


def wide_concat(builder: Builder, x: str, size: int) -> str:
    """Branches that one Concat joins and one Split parts again."""
    count = size // 2
    branches = [builder.op("MatMul", x, builder.parameter(ROTATION)) for _ in range(count)]
    parts = builder.several("Split", [builder.op("Concat", *branches, axis=2)], count, axis=2)
    return builder.op("Mean", *(builder.op("Tanh", part) for part in parts))


def slices(builder: Builder, x: str, size: int) -> str:
    """A recurrence over the slices of one long tensor."""
    count = size // 3
    table = builder.parameter(np.zeros((count, WIDTH)))
    for row in range(count):
        bounds = [builder.constant([bound]) for bound in (row, row + 1)]
        x = builder.op("Tanh", builder.op("Add", x, builder.op("Slice", table, *bounds)))
    return x


def views(builder: Builder, x: str, size: int) -> str:
    """A chain of views, each of which is also read."""
    weight = builder.parameter(ROTATION)
    for _ in range(size // 2):
        weight = builder.op("Transpose", weight)
        x = builder.op("MatMul", x, weight)
    return x


def lookups(builder: Builder, x: str, size: int) -> str:
    """Lookups whose indices are checked, among the rows of products and of tables."""
    for _ in range(size // 4):
        indices = builder.op("Abs", builder.input(["batch", LENGTH], TensorProto.INT64))
        table = builder.op("MatMul", builder.parameter(ROTATION), builder.parameter(ROTATION))
        x = builder.op("Add", x, builder.op("Gather", table, indices))
    return x


def ports(builder: Builder, x: str, size: int) -> str:
    """An input and an output for each node."""
    for _ in range(size):
        x = builder.op("Add", x, builder.input(SHAPE))
        builder.output(x, SHAPE)
    return x


def functions(builder: Builder, x: str, size: int) -> str:
    """An MLP in which each layer is a function of its own."""
    for _ in range(size // 4):
        body = builder.subgraph([], lambda: [describe(layer(builder, "x", "w", "b"), SHAPE)])
        function = helper.make_function(
            "local", body.name, ["x", "w", "b"], [body.output[0].name], body.node, OPSETS
        )
        builder.model.functions.append(function)
        x = builder.op(body.name, x, builder.parameter(ROTATION), builder.vector(0))
        builder.nodes[-1].domain = "local"
    return x


def branches(builder: Builder, x: str, size: int) -> str:
    """If nodes on data, whose subgraphs read outer values."""
    condition = builder.op("Less", builder.op("ReduceMax", x, keepdims=0), builder.constant(0.0))

    def branch(op: str, *inputs: str) -> Any:
        return builder.subgraph([], lambda: [describe(builder.op(op, *inputs), SHAPE)])

    for _ in range(size // 3):
        shifted = branch("Add", x, builder.vector(0))
        x = builder.op("If", condition, then_branch=branch("Tanh", x), else_branch=shifted)
    return x


def loop(builder: Builder, x: str, size: int) -> str:
    """One Loop that unrolls to this size, and stacks its states."""
    weight, bias = builder.parameter(ROTATION), builder.vector(0)
    count, going, state = (builder.new_name(stem) for stem in ("count", "going", "state"))

    def build() -> list[Any]:
        y = layer(builder, state, weight, bias)
        still_going = describe(builder.op("Identity", going), [], TensorProto.BOOL)
        return [still_going, describe(y, SHAPE), describe(builder.op("Neg", y), SHAPE)]

    scalars = [describe(count, [], TensorProto.INT64), describe(going, [], TensorProto.BOOL)]
    body = builder.subgraph([*scalars, describe(state, SHAPE)], build)
    trips = builder.initializer(np.array(size // 5, np.int64), "constant")
    _, states = builder.several("Loop", [trips, "", x], 2, body=body)
    return builder.op("ReduceMean", states, axes=[0], keepdims=0)


Form = Callable[[Builder, str, int], str]

SINGLE_FORMS: dict[str, Form] = {
    "chain": chain,
    "mlp": mlp,
    "reverse": reverse,
    "shared-weight": shared_weight,
    "transformer": transformer,
    "batch-norms": batch_norms,
    "wide-sum": wide_sum,
    "wide-concat": wide_concat,
    "slices": slices,
    "views": views,
    "lookups": lookups,
    "ports": ports,
    "functions": functions,
    "branches": branches,
    "loop": loop,
}


def mixture(builder: Builder, x: str, size: int) -> str:
    """All other forms in turn."""
    for form in SINGLE_FORMS.values():
        x = form(builder, x, size // len(SINGLE_FORMS))
    return x


FORMS = {**SINGLE_FORMS, "mixture": mixture}


def build_model(form: str, size: int) -> onnx.ModelProto:
    """Its last output is its loss."""
    builder = Builder()
    x = builder.op("Add", builder.input(SHAPE), builder.vector(0.5))
    y = FORMS[form](builder, x, size)
    builder.output(builder.op("ReduceMean", builder.op("Mul", y, y), keepdims=0), [])
    return builder.model

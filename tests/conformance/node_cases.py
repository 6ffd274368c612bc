"""The node tests that come with the onnx package: each a model, its inputs and its outputs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
from onnx import TensorProto

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"

FLOAT_TYPES = {TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE}
ELEMENT_TYPES = FLOAT_TYPES | {
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
    TensorProto.BOOL,
}

REFUSED_OPS = {
    *("Optional", "OptionalGetElement", "OptionalHasElement"),
    *("RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"),
    *("ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"),
    *("DequantizeLinear", "DynamicQuantizeLinear", "QuantizeLinear"),
    *("Compress", "ImageDecoder", "NonMaxSuppression", "NonZero", "Unique"),
    *("DFT", "MelWeightMatrix", "STFT", "DeformConv", "Det", "RoiAlign"),
}
# These are supported as far as they resolve once shapes are known, which not every test's do.
STATIC_ONLY_OPS = {
    *("Loop", "Scan", "ConcatFromSequence", "SplitToSequence", "SequenceAt", "SequenceConstruct"),
    *("SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength", "SequenceMap"),
}
RANDOM_OPS = {
    *("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"),
    *("RandomUniform", "RandomUniformLike"),
}


def graphs_in(graph):
    """The graph and all those nested in it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def nodes_in(graph):
    return [node for nested in graphs_in(graph) for node in nested.node]


@dataclass
class NodeCase:
    name: str

    @property
    def path(self):
        return FOLDER / f"test_{self.name}" / "model.onnx"

    @cached_property
    def model(self):
        return onnx.load(self.path)

    @cached_property
    def ops(self):
        return {node.op_type for node in nodes_in(self.model.graph)}

    @property
    def has_plain_tensors(self):
        """Whether the inputs and outputs are all tensors of supported types."""
        values = (*self.model.graph.input, *self.model.graph.output)
        return all(value.type.tensor_type.elem_type in ELEMENT_TYPES for value in values)

    @property
    def is_supported(self):
        """Whether nothing in its types, domains and ops is refused."""
        return (
            self.has_plain_tensors
            and not any(node.domain for node in nodes_in(self.model.graph))
            and not self.ops & REFUSED_OPS
        )

    @property
    def is_in_scope(self):
        """Whether it counts in the score, which leaves out what is random or may be dynamic."""
        return self.is_supported and not self.ops & (STATIC_ONLY_OPS | RANDOM_OPS)

    def read_inputs(self):
        return self._read("input", self.model.graph.input)

    def read_outputs(self):
        return self._read("output", self.model.graph.output)

    def _read(self, kind, values):
        """Arrays by name. Values other than tensors of supported types are left out."""
        data = self.path.with_name("test_data_set_0")
        return {
            value.name: onnx.numpy_helper.to_array(onnx.load_tensor(data / f"{kind}_{index}.pb"))
            for index, value in enumerate(values)
            if value.type.tensor_type.elem_type in ELEMENT_TYPES
        }


CASES = [NodeCase(path.name.removeprefix("test_")) for path in sorted(FOLDER.iterdir())]

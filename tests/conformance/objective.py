"""Turns a model and its inputs into a loss that can be trained, and reads gradients from a step."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from harness import DEVICE_FLAGS, read_weights, run
from node_cases import FLOAT_TYPES, graphs_in
from onnx.helper import make_node, make_tensor_value_info, np_dtype_to_tensor_dtype
from onnx.numpy_helper import from_array, to_array

PARAMETER_MARK = {"pkg.torch.export.graph_signature.InputSpec.kind": "PARAMETER"}
# A parameter of value 1 that multiplies the loss. Its gradient is the loss, to the last digit.
PROBE = "objective.probe"
STORED = "objective.stored."  # before the name of a parameter's initializer


def retype_floats(graph, dtype):
    """Gives every float in the graph and its subgraphs one type."""
    number = np_dtype_to_tensor_dtype(np.dtype(dtype))
    for nested in graphs_in(graph):
        for value in (*nested.input, *nested.output, *nested.value_info):
            if value.type.tensor_type.elem_type in FLOAT_TYPES:
                value.type.tensor_type.elem_type = number
        for node in nested.node:
            names = {attribute.name for attribute in node.attribute}
            if "stash_type" in onnx.defs.get_schema(node.op_type).attributes.keys() - names:
                node.attribute.append(onnx.helper.make_attribute("stash_type", number))
        attributes = [attribute for node in nested.node for attribute in node.attribute]
        for attribute in attributes:
            if attribute.name in ("to", "dtype", "stash_type") and attribute.i in FLOAT_TYPES:
                attribute.i = number
        for tensor in (*nested.initializer, *(attribute.t for attribute in attributes)):
            if tensor.data_type in FLOAT_TYPES:
                tensor.CopyFrom(from_array(to_array(tensor).astype(dtype), tensor.name))


def add_initializers(graph, arrays):
    graph.initializer.extend(from_array(np.asarray(array), name) for name, array in arrays.items())


def prepend_parameters(graph, parameters):
    """Adds 0 to each, since an initializer that is itself a bound of Clip, say, is not trained."""
    add_initializers(graph, {"objective.zero": np.zeros(())})
    for name, array in parameters.items():
        add_initializers(graph, {STORED + name: array})
        graph.node.insert(0, make_node("Add", [STORED + name, "objective.zero"], [name]))


def append_loss(graph, weightings):
    """Replaces the outputs by their weighted sum. A weight of 0 hides even an infinity."""
    terms = ["objective.batch"]
    for name, weighting in weightings.items():
        weights, counted, zeros, kept, weighted, total = (
            f"objective.{name}.{part}"
            for part in ("weights", "counted", "zeros", "kept", "weighted", "total")
        )
        add_initializers(
            graph, {weights: weighting, counted: weighting != 0, zeros: np.zeros_like(weighting)}
        )
        graph.node.append(make_node("Where", [counted, name, zeros], [kept]))
        graph.node.append(make_node("Mul", [kept, weights], [weighted]))
        graph.node.append(make_node("ReduceSum", [weighted], [total], keepdims=0))
        terms.append(total)
    graph.node.append(make_node("Sum", terms, ["objective.sum"]))
    graph.node.append(make_node("Mul", ["objective.sum", PROBE], ["objective.loss"]))

    # Training needs data, so the sum starts from a batch of one zero.
    del graph.input[:], graph.output[:]
    graph.input.append(make_tensor_value_info(terms[0], onnx.TensorProto.DOUBLE, [1]))
    graph.output.append(make_tensor_value_info("objective.loss", onnx.TensorProto.DOUBLE, [1]))


@dataclass
class Objective:
    model: onnx.ModelProto
    constants: dict  # the inputs that are not trained
    weightings: dict  # an array for each float output
    folder: Path

    def save(self, parameters, dtype):
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        append_loss(model.graph, self.weightings)
        prepend_parameters(model.graph, parameters)
        add_initializers(model.graph, self.constants)
        retype_floats(model.graph, dtype)
        for tensor in model.graph.initializer:
            if tensor.name.startswith(STORED):
                onnx.helper.set_metadata_props(tensor, PARAMETER_MARK)
        onnx.save(model, self.folder / "model.onnx")

    def evaluate(self, parameters, dtype=np.float64, device="reference"):
        """The loss in training mode and its gradients, from one step of SGD at the rate 1."""
        parameters = parameters | {PROBE: np.ones(1)}
        self.save(parameters, dtype)
        np.save(self.folder / "batch.npy", np.zeros(1, dtype))
        run(
            *("train", self.folder / "model.onnx", *DEVICE_FLAGS[device]),
            f"--train-data=objective.batch={self.folder / 'batch.npy'}",
            *("--optimizer=sgd", "--learning-rate=1", "--steps=1"),
            f"--save-model={self.folder / 'stepped.onnx'}",
        )
        stepped = read_weights(self.folder / "stepped.onnx")
        gradients = {name: array - stepped[STORED + name] for name, array in parameters.items()}
        return gradients.pop(PROBE).item(), gradients

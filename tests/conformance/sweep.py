"""Many independent nodes in one model, so that a sweep over attributes starts few processes."""

import re
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import DEVICE_FLAGS, run
from objective import Objective
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array
from onnx.reference import ReferenceEvaluator

STEP = 1e-6


def skip_on_old_onnxruntime(fault):
    """Python 3.10 gets an old release."""
    if onnxruntime.__version__.startswith("1.23."):
        pytest.skip(f"ONNX Runtime 1.23, the oracle here, {fault}")


@dataclass
class Sweep:
    opset: int = 22
    producer: str = ""
    nodes: list = field(default_factory=list)
    inputs: dict = field(default_factory=dict)  # fed when the model runs, or else trained
    constants: dict = field(default_factory=dict)

    def __post_init__(self):
        self.random = np.random.default_rng(0)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def integers(self, least, most, count):
        return self.random.integers(least, most + 1, count).tolist()

    def normal(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def add(self, op, inputs, constants=(), **attributes):
        """The constants are the node's later inputs, of which None leaves one out."""
        name = f"n{len(self.nodes)}"
        operands = []
        for position, array in enumerate((*inputs, *constants)):
            operands.append("" if array is None else f"{name}_{position}")
            if array is not None:
                (self.inputs if position < len(inputs) else self.constants)[operands[-1]] = array
        self.nodes.append(make_node(op, operands, [name], name=name, **attributes))

    @property
    def model(self):
        inputs = [
            make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=node.name) for node in self.nodes]
        constants = [from_array(array, name) for name, array in self.constants.items()]
        graph = make_graph(self.nodes, "sweep", inputs, outputs, constants)
        opsets = [make_opsetid("", self.opset)]
        return make_model(graph, opset_imports=opsets, ir_version=10, producer_name=self.producer)

    def from_onnxruntime(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)
        return session.run(None, self.inputs)

    def from_onnx(self):
        return ReferenceEvaluator(self.model).run(None, self.inputs)

    def command(self, folder):
        """Saves the model and its inputs, and returns the arguments that run it."""
        onnx.save(self.model, folder / "sweep.onnx")
        for name, array in self.inputs.items():
            np.save(folder / f"{name}.npy", array)
        flags = [f"--input={name}={folder / name}.npy" for name in self.inputs]
        return ["run", folder / "sweep.onnx", f"--output-dir={folder / 'out'}", *flags]

    def describe(self, node):
        shapes = [self.inputs[name].shape for name in node.input if name in self.inputs]
        constants = [self.constants[name] for name in node.input if name in self.constants]
        return f"{onnx.helper.printable_node(node)} on {shapes} with {constants}"

    def assert_outputs(self, expected, folder):
        """On both devices."""
        command = self.command(folder)
        for flags in DEVICE_FLAGS.values():
            paths = re.findall(r"  (/.*\.npy)$", run(*command, *flags).stdout, re.M)
            for node, path, array in zip(self.nodes, paths, expected, strict=True):
                np.testing.assert_allclose(
                    np.load(path),
                    array,
                    rtol=1e-4,
                    atol=2e-5,
                    equal_nan=False,
                    strict=True,
                    err_msg=self.describe(node),
                )

    def assert_gradients(self, outputs, folder):
        """The reference device's match a central difference, and the CPU's match those.

        Only the shapes of the outputs matter. Returns the gradients by name.
        """
        weightings = {
            node.name: self.random.normal(size=array.shape)
            for node, array in zip(self.nodes, outputs, strict=True)
        }
        indices = {name: x for name, x in self.inputs.items() if x.dtype.kind != "f"}
        objective = Objective(self.model, indices, weightings, folder)
        parameters = {
            name: x.astype(np.float64) for name, x in self.inputs.items() if name not in indices
        }
        _, gradients = objective.evaluate(parameters)

        direction = {name: self.random.normal(size=x.shape) for name, x in parameters.items()}
        ahead, behind = (
            objective.evaluate({name: x + step * direction[name] for name, x in parameters.items()})
            for step in (STEP, -STEP)
        )
        slope = sum(np.vdot(gradients[name], direction[name]) for name in parameters)
        np.testing.assert_allclose(
            slope, (ahead[0] - behind[0]) / (2 * STEP), rtol=1e-6, atol=1e-5, equal_nan=False
        )

        _, on_cpu = objective.evaluate(parameters, np.float32, "cpu")
        for node in self.nodes:
            for name in gradients.keys() & node.input:
                np.testing.assert_allclose(
                    on_cpu[name],
                    gradients[name],
                    atol=1e-4 * np.abs(gradients[name]).max() + 1e-6,
                    equal_nan=False,
                    err_msg=self.describe(node),
                )
        return gradients

    def assert_all(self, expected, folder):
        self.assert_outputs(expected, folder)
        return self.assert_gradients(expected, folder)

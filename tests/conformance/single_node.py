"""A model of one node, made from its input arrays, and ways to run it."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime
from harness import DEVICE_FLAGS, assert_refused, run
from onnx.helper import make_node, make_tensor_value_info, np_dtype_to_tensor_dtype


@dataclass
class SingleNode:
    """Inputs and outputs go by the specification's names. Files go to the working directory."""

    op: str
    inputs: dict
    attributes: dict = field(default_factory=dict)
    outputs: tuple = ("Y",)
    opset: int = 24

    @property
    def model(self):
        schema = onnx.defs.get_schema(self.op, self.opset)
        node = make_node(
            self.op,
            operand_names(schema.inputs, self.inputs),
            operand_names(schema.outputs, self.outputs),
            name="tested",
            **self.attributes,
        )
        inputs = [
            make_tensor_value_info(name, np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.inputs.items()
        ]
        dtype = inputs[0].type.tensor_type.elem_type
        outputs = [make_tensor_value_info(name, dtype, None) for name in self.outputs]
        return onnx.helper.make_model(
            onnx.helper.make_graph([node], "single", inputs, outputs),
            ir_version=10,
            opset_imports=[onnx.helper.make_opsetid("", self.opset)],
        )

    def command(self):
        onnx.save(self.model, "model.onnx")
        for name, array in self.inputs.items():
            np.save(f"{name}.npy", array)
        flags = [f"--input={name}={name}.npy" for name in self.inputs]
        return ["run", "model.onnx", "--output-dir=out", *flags, *DEVICE_FLAGS["cpu"]]

    def run(self):
        run(*self.command())
        return [np.load(f"out/{name}.npy") for name in self.outputs]

    def run_in_onnxruntime(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)
        return session.run(None, self.inputs)

    def assert_gives(self, expected, tolerance=1e-5):
        for name, found, wanted in zip(self.outputs, self.run(), expected, strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
            np.testing.assert_allclose(
                found, wanted, rtol=tolerance, atol=tolerance, equal_nan=False, err_msg=name
            )

    def assert_refused(self, message):
        assert_refused(self.command(), "'tested'", message)


def operand_names(operands, present):
    names = [operand.name if operand.name in present else "" for operand in operands]
    while not names[-1]:
        names.pop()
    return names


def random_floats(**shapes):
    random = np.random.default_rng(0)
    return {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}

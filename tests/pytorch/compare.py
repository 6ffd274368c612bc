"""Exports a PyTorch module, trains it with the command, and compares with PyTorch in f64.

    exported = export(module, {"x": torch.randn(4, 3)}, tmp_path, exporter="dynamo")
    assert_gradients_match(exported)
    assert_losses_match(exported)

The module is exported in the mode that it is in, and takes the inputs in order. If it gives
anything but a scalar, the loss is a fixed random weighting of all its float outputs.
"""

import copy
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from harness import DEVICE_FLAGS, read_log, read_weights, run
from torch.utils._pytree import tree_leaves

EXPORTERS = ("dynamo", "script")
# A gradient is read from the change in the weights. A large step keeps their rounding out of it.
SGD_RATE = 32
TOLERANCE = 1e-4


class WeightedSum(torch.nn.Module):
    """A loss over all of a module's float outputs. Its parameters' names start with "module."."""

    def __init__(self, module, outputs):
        super().__init__()
        self.module = module
        self.training = module.training
        generator = torch.Generator().manual_seed(0)
        self.weightings = [
            torch.randn(output.shape, generator=generator) / output.numel() ** 0.5
            for output in float_leaves(outputs)
        ]

    def forward(self, *inputs):
        pairs = zip(float_leaves(self.module(*inputs)), self.weightings, strict=True)
        return sum((output * weighting).sum() for output, weighting in pairs)


def float_leaves(outputs):
    tensors = [leaf for leaf in tree_leaves(outputs) if isinstance(leaf, torch.Tensor)]
    return [tensor for tensor in tensors if tensor.is_floating_point()]


@dataclass
class Exported:
    module: torch.nn.Module  # gives the loss
    inputs: dict  # one batch, with the examples on axis 0 of each tensor
    folder: Path

    @property
    def path(self):
        return self.folder / "model.onnx"

    def train(self, *flags, device="cpu"):
        """Every step takes the whole batch."""
        np.savez(self.folder / "data.npz", **{name: x.numpy() for name, x in self.inputs.items()})
        return run(
            *("train", self.path, f"--train-data={self.folder / 'data.npz'}", "--no-shuffle"),
            f"--batch-size={len(next(iter(self.inputs.values())))}",
            *DEVICE_FLAGS[device],
            *flags,
        )

    def in_double(self):
        """A copy of the module, and its inputs."""
        inputs = [x.double() if x.is_floating_point() else x for x in self.inputs.values()]
        return copy.deepcopy(self.module).double(), inputs


def export_as_is(module, inputs, path, exporter, **options):
    """The options go to torch.onnx.export. By default, parameters keep their names and layouts."""
    defaults = {
        "dynamo": {"dynamo": True, "optimize": False, "verbose": False},
        "script": {
            "dynamo": False,
            "do_constant_folding": False,
            "training": torch.onnx.TrainingMode.PRESERVE,
        },
    }[exporter]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Tracing runs the module, which would move its running statistics.
        torch.onnx.export(
            copy.deepcopy(module),
            tuple(inputs.values()),
            path,
            **{"input_names": list(inputs)} | defaults | options,
        )


def export(module, inputs, folder, exporter="dynamo", **options):
    """Like export_as_is, but with a loss if the module has none."""
    outputs = copy.deepcopy(module)(*inputs.values())
    if not (isinstance(outputs, torch.Tensor) and outputs.ndim == 0):
        module = WeightedSum(module, outputs)
    exported = Exported(module, inputs, Path(folder))
    export_as_is(module, inputs, exported.path, exporter, **options)
    return exported


def read_starting_weights(path):
    """Includes those that the TorchScript exporter merged, which it names with Identity nodes."""
    weights = read_weights(path)
    for node in onnx.load(path, load_external_data=False).graph.node:
        is_alias = node.op_type == "Identity" and node.name.startswith("Identity_")
        if is_alias and node.input[0] in weights and weights[node.input[0]].dtype.kind == "f":
            weights[node.output[0]] = weights[node.input[0]]
    return weights


def assert_gradients_match(exported, *flags, device="cpu"):
    """Checks each parameter's gradient, and that no other initializer moves but a buffer."""
    module, inputs = exported.in_double()
    module(*inputs).backward()
    parameters = dict(module.named_parameters(remove_duplicate=False))
    gradients = {name: p.grad.numpy() for name, p in parameters.items() if p.grad is not None}
    # Small entries are sums that cancel, so their errors scale with the large ones.
    largest = max(np.abs(gradient).max() for gradient in gradients.values())

    stepped = exported.folder / "stepped.onnx"
    step_flags = ("--optimizer=sgd", f"--learning-rate={SGD_RATE}", "--steps=1")
    exported.train(*step_flags, f"--save-model={stepped}", *flags, device=device)
    onnx.checker.check_model(stepped)
    before, after = read_starting_weights(exported.path), read_weights(stepped)

    # A tied parameter has several names, of which the file needs only one.
    in_file = {id(parameters[name]) for name in gradients if name in before}
    assert [name for name in gradients if id(parameters[name]) not in in_file] == []
    buffers = dict(module.named_buffers(remove_duplicate=False))
    for name, array in before.items():
        if name in gradients:
            found = (array.astype(np.float64) - after[name]) / SGD_RATE
            np.testing.assert_allclose(
                found,
                gradients[name],
                rtol=TOLERANCE,
                atol=1e-5 * largest,
                equal_nan=False,
                err_msg=name,
            )
        elif name not in buffers:
            np.testing.assert_array_equal(after[name], array, err_msg=name)


def assert_losses_match(exported, *flags, device="cpu", steps=4, learning_rate=3e-3):
    """Checks the losses of a few steps of AdamW. This needs no names to survive the export."""
    module, inputs = exported.in_double()
    optimizer = torch.optim.AdamW(module.parameters(), lr=learning_rate, weight_decay=0.01)
    expected = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = module(*inputs)
        loss.backward()
        optimizer.step()
        expected.append(loss.item())

    log = exported.folder / "log.csv"
    exported.train(
        *("--optimizer=adamw", f"--learning-rate={learning_rate}", "--weight-decay=0.01"),
        *(f"--steps={steps}", f"--log-csv={log}", *flags),
        device=device,
    )
    tolerance = TOLERANCE * max(map(abs, expected))
    np.testing.assert_allclose(read_log(log, "loss"), expected, atol=tolerance, equal_nan=False)

"""A process that writes a workload's ONNX files and data.

Usage: python -m bench.export WORKLOAD_JSON FOLDER {torchscript,default}
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from bench.files import Files
from bench.models import build_model, draw_data
from bench.workloads import Workload, from_json

AXIS_NAMES = ("batch", "sequence")


def free_axes(workload: Workload, tensor: torch.Tensor) -> range:
    return range(min(tensor.dim(), 2 if workload.is_sequence else 1))


def output_name(workload: Workload) -> str:
    return "loss" if workload.has_own_loss else "logits"


def example_inputs(workload: Workload) -> tuple[torch.Tensor, ...]:
    arrays = draw_data(workload, batches=1)
    return tuple(torch.tensor(arrays[name][:2]) for name in workload.inputs)


def export_with_torchscript(workload: Workload, model: nn.Module, path: Path) -> None:
    examples = example_inputs(workload)
    axes = {
        name: {axis: AXIS_NAMES[axis] for axis in free_axes(workload, tensor)}
        for name, tensor in zip(workload.inputs, examples, strict=True)
    }
    if not workload.has_own_loss:
        axes["logits"] = axes["input"]
    torch.onnx.export(
        model,
        examples,
        path,
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        opset_version=17,
        do_constant_folding=False,
        input_names=list(workload.inputs),
        output_names=[output_name(workload)],
        dynamic_axes=axes,
    )


def export_with_default(workload: Workload, model: nn.Module, path: Path) -> None:
    examples = example_inputs(workload)
    shapes = tuple(
        {axis: AXIS_NAMES[axis] for axis in free_axes(workload, tensor)} for tensor in examples
    )
    torch.onnx.export(
        model,
        examples,
        path,
        input_names=list(workload.inputs),
        output_names=[output_name(workload)],
        dynamic_shapes=(shapes,) if workload.has_own_loss else shapes,
        verbose=False,
    )


def write_without_dropout(source: Path, target: Path) -> None:
    """A Dropout node that has no ratio and no mode does nothing."""
    model = onnx.load(source)
    for node in model.graph.node:
        if node.op_type == "Dropout":
            del node.input[1:]
    onnx.save(model, target)


def main() -> None:
    workload, files, exporter = from_json(sys.argv[1]), Files(Path(sys.argv[2])), sys.argv[3]
    model = build_model(workload)
    if exporter == "default":
        export_with_default(workload, model, files.default_model)
        return

    export_with_torchscript(workload, model, files.model)
    write_without_dropout(files.model, files.model_without_dropout)
    np.savez(files.data, allow_pickle=False, **draw_data(workload, workload.data_batches))
    np.savez(files.one_batch, allow_pickle=False, **draw_data(workload, batches=1))
    files.parameter_count.write_text(str(sum(p.numel() for p in model.parameters())))


if __name__ == "__main__":
    main()

"""The exported fixtures get the composites that their architectures have, and train the same."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from harness import ROOT, read_log, read_weights, run

FOLDERS = sorted(path for path in (ROOT / "tests/cases/fixtures").iterdir() if path.is_dir())

HEAD = {"linear_cross_entropy": 1}
COMPOSITES = {
    # Each transformer has two layers. BERT's two heads add a GELU and a norm.
    "bert": {"attention": 2, "gelu": 3, "layer_norm": 6, "linear_cross_entropy": 2},
    "gpt2": {"attention": 2, "gelu": 2, "layer_norm": 5} | HEAD,
    "llama": {"attention": 2, "rms_norm": 5} | HEAD,
    "vit": {"attention": 2, "gelu": 2, "layer_norm": 5} | HEAD,
    "wordlm": {"attention": 2, "layer_norm": 4} | HEAD,
    # A block that projects its shortcut adds two norms before one ReLU.
    "resnet": {"batch_norm_relu": 5, "batch_norm": 1} | HEAD,
    "resnet_eval": HEAD,
    "folded_eval": HEAD,
    "lenet": HEAD,
    "mlp": HEAD,
    "lstm": {},
    # These get their logits from a mean and from a convolution.
    "tied": {"cross_entropy": 1},
    "unet": {"cross_entropy": 1},
}
COUNTED = {"softmax"}.union(*COMPOSITES.values())
# A model that has one of these as a single node gets it without any fusion.
ONNX_COMPOSITES = {"softmax", "cross_entropy", "gelu", "layer_norm", "batch_norm"}
FUSIONS = [
    "attention",
    "gelu",
    "layer-norm",
    "rms-norm",
    "batch-norm-relu",
    "cross-entropy",
    "linear-cross-entropy",
    "algebra",
]


def train(folder, output, *flags):
    """Returns the counts of composites in the first step, the losses and the new weights."""
    case = json.loads((folder / "case.json").read_text())
    output.mkdir()
    run(
        "train",
        folder / "model.onnx",
        f"--train-data={folder / 'train.npz'}",
        f"--batch-size={case['batch_size']}",
        *([f"--loss={case['loss']}"] if case["loss"] else []),
        *(f"--freeze={pattern}" for pattern in case["freeze"]),
        "--optimizer=sgd",
        "--learning-rate=0.1",
        "--steps=3",
        "--dump-graph=dead-code",
        f"--dump-dir={output}",
        f"--log-csv={output / 'log.csv'}",
        f"--save-model={output / 'model.onnx'}",
        *flags,
    )
    dumps = [path.read_text() for path in sorted(output.glob("*-dead-code.txt"))]
    step = next(dump for dump in dumps if "# backward" in dump)
    ops = Counter(op for op in re.findall(r" = (\w+)\(", step) if op in COUNTED)
    return dict(ops), read_log(output / "log.csv", "loss"), read_weights(output / "model.onnx")


def assert_trains_the_same(folder, tmp_path, *flags):
    ops, losses, weights = train(folder, tmp_path / "fused", *flags)
    disabled = [f"--disable-fusion={name}" for name in FUSIONS]
    plain_ops, plain_losses, plain_weights = train(folder, tmp_path / "plain", *flags, *disabled)

    assert ops == COMPOSITES[folder.name.partition("-")[0]]
    assert plain_ops.keys() <= ONNX_COMPOSITES
    assert losses == pytest.approx(plain_losses, rel=1e-5)
    for name, expected in plain_weights.items():
        np.testing.assert_allclose(
            weights[name], expected, rtol=1e-4, atol=1e-5, equal_nan=False, err_msg=name
        )


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_whole_steps(folder, tmp_path):
    assert_trains_the_same(folder, tmp_path)


@pytest.mark.parametrize("flag", ["--gradient-accumulation-steps=3", "--recompute"])
@pytest.mark.parametrize("name", ["bert-script14", "llama-dynamo", "resnet-script14"])
def test_other_kinds_of_step(name, flag, tmp_path):
    assert_trains_the_same(FOLDERS[0].with_name(name), tmp_path, flag)

"""Freshly initialised modules, exported with all defaults, whose equal values the export merges."""

import copy

import numpy as np
import onnx
import pytest
import torch
import torchvision
from compare import EXPORTERS, assert_gradients_match, assert_losses_match, export, export_as_is
from harness import read_weights, run, run_json
from torch import nn

DEFAULTS = {
    "dynamo": {"optimize": True},
    "script": {"do_constant_folding": True, "training": torch.onnx.TrainingMode.EVAL},
}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def export_with_defaults(module, x, folder, exporter):
    return export(module.eval(), {"x": x}, folder, exporter, **DEFAULTS[exporter])


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_an_mlp_with_two_layer_norms_follows_pytorch(exporter, tmp_path):
    hidden = [nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU()]
    mlp = nn.Sequential(*hidden, nn.Linear(8, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
    exported = export_with_defaults(mlp, torch.randn(6, 8), tmp_path, exporter)
    assert "module.4.weight" not in read_weights(exported.path)
    assert_losses_match(exported, steps=6, learning_rate=0.03)
    assert run_json("inspect", exported.path)["warnings"] == []


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(8))

    def forward(self, x):
        return x * self.gain.view(1, 1, 8)


class Sharing(nn.Module):
    """Has copies that must come apart, and ties that must stay."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(11, 8, padding_idx=2)
        self.first = nn.Linear(8, 8)
        self.copied = copy.deepcopy(self.first)
        self.twice, self.partner = nn.Linear(8, 8, bias=False), nn.Linear(8, 8)
        self.tied = nn.Linear(8, 8)
        self.tied.weight = self.partner.weight
        self.groups = nn.ModuleList(nn.GroupNorm(1, 5) for _ in range(2))
        self.scales = nn.Sequential(Scale(), Scale())
        self.norm, self.plain = nn.LayerNorm(8), nn.LayerNorm(8, elementwise_affine=False)
        self.batch_norm = nn.BatchNorm1d(5)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        x = self.table(ids)
        layers = [self.first, self.groups[0], self.copied, self.groups[1], self.twice]
        layers += [self.groups[1], self.twice, self.scales, self.partner, self.norm, self.tied]
        for layer in [*layers, self.plain, self.batch_norm]:
            x = x + layer(x).tanh()
        return self.head(x)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_copies_come_apart_and_ties_stay(exporter, tmp_path):
    exported = export_with_defaults(Sharing(), torch.randint(4, (3, 5)), tmp_path, exporter)
    # Only the default exporter records the padding row.
    flags = ["--padding-index=module.table.weight=2"] if exporter == "script" else []
    report = run_json("inspect", exported.path)
    assert report["warnings"] == []
    assert report["parameter_count"] == sum(p.numel() for p in exported.module.parameters())
    assert_losses_match(exported, *flags, steps=5, learning_rate=0.03)


class LayerScales(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)
        self.scale_1, self.scale_2 = (nn.Parameter(torch.full((8,), 0.1)) for _ in range(2))

    def forward(self, x):
        x = x + self.scale_1.view(1, 1, 8) * self.first(x).tanh()
        return x + self.scale_2.view(1, 1, 8) * self.second(x).tanh()


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_equal_parameters_of_one_module_come_apart(exporter, tmp_path):
    blocks = nn.Sequential(LayerScales(), LayerScales())
    exported = export_with_defaults(blocks, torch.randn(3, 5, 8), tmp_path, exporter)
    assert run_json("inspect", exported.path)["warnings"] == []
    assert_losses_match(exported, steps=5, learning_rate=0.03)

    report = run_json("inspect", exported.path, "--freeze=module.0.*")
    assert report["parameter_count"] == sum(p.numel() for p in blocks[1].parameters())


class Distillation(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        teacher = self.layer(x.flip(1)).sigmoid().detach()
        return (self.layer(x) - teacher).square().mean()


def test_stop_gradient_reproduces_detach(tmp_path):
    exported = export(Distillation(), {"x": torch.randn(5, 4)}, tmp_path, "script")
    assert_gradients_match(exported, "--stop-gradient=/Sigmoid_output_0")


def test_resnet18_trains_all_its_convolutions_and_fine_tunes_to_seven_classes(folder):
    images = torch.randn(7, 3, 32, 32)
    network = torchvision.models.resnet18().eval()
    export_as_is(network, {"x": images}, "model.onnx", "dynamo", **DEFAULTS["dynamo"])
    np.savez("data.npz", x=images.numpy(), label=np.arange(7))
    (warning,) = run_json("inspect", "model.onnx")["warnings"]
    assert "folded batch norms" in warning

    flags = ("--loss=cross-entropy", "--num-classes=7", "--learning-rate=1e-4", "--steps=12")
    run("train", "model.onnx", "--train-data=data.npz", *flags, "--save-model=saved.onnx")
    onnx.checker.check_model("saved.onnx", full_check=True)
    before, after = read_weights("model.onnx"), read_weights("saved.onnx")
    convolutions = [name for name, array in before.items() if array.ndim == 4]
    assert len(convolutions) == 20
    assert [name for name in convolutions if np.array_equal(before[name], after[name])] == []
    assert after["fc.weight"].shape == (7, 512)
    metrics = run_json("eval", "saved.onnx", "--test-data=data.npz", "--loss=cross-entropy")
    assert metrics["accuracy"] == 1

"""The layers of U-Nets, spatial transformers and detectors give PyTorch's gradients."""

from functools import partial
from itertools import product

import pytest
import torch
import torchvision
from compare import EXPORTERS, assert_gradients_match, assert_losses_match, export
from torch import nn
from torch.nn import functional


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


class Calls(nn.Module):
    """Calls each function on parameters of its own, so that an error shows whose it is."""

    def __init__(self, calls):
        super().__init__()
        self.functions = [function for function, *_ in calls]
        self.arguments = nn.ModuleList(nn.ParameterList(arguments) for _, *arguments in calls)

    def forward(self, gain):
        pairs = zip(self.functions, self.arguments, strict=True)
        return [function(*arguments) * gain for function, arguments in pairs]


def assert_calls_match(calls, folder, exporter="script"):
    exported = export(Calls(calls), {"gain": torch.ones(1)}, folder, exporter, opset_version=20)
    assert_gradients_match(exported)


def interpolation(shape, **options):
    return partial(functional.interpolate, **options), torch.randn(2, 2, *shape)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_interpolate(exporter, tmp_path):
    targets = [{"scale_factor": 2}, {"scale_factor": (0.7, 1.5)}, {"size": (4, 13)}]
    calls = [interpolation((10, 5), mode="nearest", **target) for target in targets]
    for mode, align, target in product(("bilinear", "bicubic"), (False, True), targets):
        calls.append(interpolation((10, 5), mode=mode, align_corners=align, **target))
    calls.append(interpolation((7,), mode="linear", scale_factor=1.5))
    calls.append(interpolation((3, 4, 5), mode="trilinear", size=(5, 3, 8)))
    assert_calls_match(calls, tmp_path, exporter)


def test_grid_sample(tmp_path):
    calls = []
    for mode, padding, align, rank in product(
        ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection"), (False, True), (2, 3)
    ):
        if (mode, rank) != ("bicubic", 3):
            options = {"mode": mode, "padding_mode": padding, "align_corners": align}
            x, grid = torch.randn(2, 2, *(3, 4, 5)[:rank]), 1.5 * torch.randn(2, *[3] * rank, rank)
            calls.append((partial(functional.grid_sample, **options), x, grid))
    assert_calls_match(calls, tmp_path)


def warp(x, theta, align, **options):
    grid = functional.affine_grid(theta, x.shape, align_corners=align)
    return functional.grid_sample(x, grid, align_corners=align, **options)


def test_spatial_transformer(tmp_path):
    calls = [
        (partial(warp, align=align), torch.randn(2, 2, *sizes), torch.randn(2, rank, rank + 1))
        for align, sizes in product((False, True), ((4, 5), (3, 4, 2)))
        for rank in [len(sizes)]
    ]
    # Training starts from the identity, which puts every point on a kink and some on the border.
    for padding in ("zeros", "border", "reflection"):
        function = partial(warp, align=True, padding_mode=padding)
        calls.append((function, torch.randn(1, 2, 5, 3), torch.eye(2, 3)[None]))
    assert_calls_match(calls, tmp_path, "dynamo")


def test_conv_transpose(tmp_path):
    forms = [
        (functional.conv_transpose1d, (3,), {"stride": 3, "padding": 2, "output_padding": 2}),
        (functional.conv_transpose1d, (2,), {"dilation": 3, "padding": 1, "output_padding": 2}),
        (functional.conv_transpose2d, (4, 3), {"stride": (2, 1), "padding": 1, "groups": 2}),
        (functional.conv_transpose2d, (3, 3), {"stride": 2, "output_padding": 1, "dilation": 2}),
        (functional.conv_transpose3d, (2, 2, 2), {"stride": 2, "groups": 4}),
    ]
    calls = [
        (
            partial(function, **options),
            torch.randn(2, 4, *[4] * len(kernel)),
            torch.randn(4, 3, *kernel),
            torch.randn(3 * options.get("groups", 1)),
        )
        for function, kernel, options in forms
    ]
    assert_calls_match(calls, tmp_path)


def test_roi_pool_gives_ties_to_the_first(tmp_path):
    regions = torch.tensor([[0, 0, 0, 16, 12], [1, 3, 5, 9, 30], [1, -4, 2, 5, 3]])

    def pool(x):
        return torchvision.ops.roi_pool(x, regions.to(x.dtype), (2, 3), spatial_scale=0.5)

    assert_calls_match([(pool, torch.randint(3, (2, 3, 7, 9)).float())], tmp_path)


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU())


class UNet(nn.Module):
    """Goes up one level by interpolation, and the other by a transposed convolution."""

    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(3, 4), block(4, 8)])
        self.bottom = block(8, 8)
        self.enlarge = nn.ModuleList(
            [nn.Upsample(scale_factor=2, mode="bilinear"), nn.ConvTranspose2d(8, 4, 2, stride=2)]
        )
        self.up = nn.ModuleList([block(16, 8), block(8, 4)])
        self.head = nn.Conv2d(4, 3, 1)

    def forward(self, x, label):
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            x = up(torch.cat([enlarge(x), skips.pop()], dim=1))
        return functional.cross_entropy(self.head(x), label)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_unet(exporter, tmp_path):
    inputs = {"x": torch.randn(2, 3, 16, 16), "label": torch.randint(3, (2, 16, 16))}
    exported = export(UNet(), inputs, tmp_path, exporter)
    assert_gradients_match(exported)
    assert_losses_match(exported)

"""Convolution, pooling and their inverses follow ONNX's conventions for every attribute."""

import numpy as np
import pytest
from harness import assert_refused
from sweep import Sweep, skip_on_old_onnxruntime

NODES = 40
AUTO_PADS = ("VALID", "SAME_UPPER", "SAME_LOWER")


def draw_window(sweep, auto_pads=AUTO_PADS):
    """Attributes with uneven pads, and spatial sizes in which such a window fits."""
    rank = sweep.pick(1, 2, 2, 3)
    kernel = sweep.integers(1, 3, rank)
    window = {"kernel_shape": kernel, "strides": sweep.integers(1, 3, rank)}
    if auto_pads and sweep.pick(True, False, False):
        # ONNX Runtime takes no dilations with automatic padding.
        window["auto_pad"] = sweep.pick(*auto_pads)
        window["strides"] = np.minimum(window["strides"], kernel).tolist()
    else:
        window["dilations"] = sweep.integers(1, 2, rank)
        window["pads"] = sweep.random.integers(0, kernel * 2).tolist()
    return window, sweep.integers(5, 7, rank)


def draw_channels(sweep):
    """The number of groups, and of channels in each on both sides."""
    return sweep.pick(1, 1, 2, 3), sweep.pick(1, 2, 3), sweep.pick(1, 2, 4)


def test_conv(tmp_path):
    sweep = Sweep()
    for _ in range(NODES):
        window, sizes = draw_window(sweep)
        groups, inputs, outputs = draw_channels(sweep)
        x = sweep.normal(2, groups * inputs, *sizes)
        weights = sweep.normal(groups * outputs, inputs, *window["kernel_shape"])
        sweep.add("Conv", [x, weights, sweep.normal(groups * outputs)], group=groups, **window)
    sweep.assert_all(sweep.from_onnxruntime(), tmp_path)


@pytest.mark.parametrize(
    ("op", "choices"),
    [
        ("MaxPool", {}),
        ("AveragePool", {"count_include_pad": (0, 1)}),
        ("LpPool", {"p": (1, 2, 3)}),
    ],
)
def test_pool(op, choices, tmp_path):
    if op == "AveragePool":
        skip_on_old_onnxruntime("leaves auto_pad's padding out of count_include_pad")
    sweep = Sweep()
    for _ in range(NODES):
        window, sizes = draw_window(sweep)
        window |= {name: sweep.pick(*values) for name, values in choices.items()}
        if "auto_pad" not in window:
            window["ceil_mode"] = sweep.pick(0, 1)
        sweep.add(op, [sweep.normal(2, 2, *sizes)], **window)
    sweep.assert_all(sweep.from_onnxruntime(), tmp_path)


def test_dilated_windows_with_automatic_padding(tmp_path):
    """The window spans 5, so 4 positions at a stride of 2 need 3 more than 8 elements."""
    automatic, explicit = Sweep(), Sweep()
    window = {"kernel_shape": [3], "strides": [2], "dilations": [2]}
    x, weights = automatic.normal(2, 2, 8), automatic.normal(3, 2, 3)
    for op, inputs in (("Conv", [x, weights]), ("MaxPool", [x]), ("AveragePool", [x])):
        for mode, pads in (("SAME_UPPER", [1, 2]), ("SAME_LOWER", [2, 1]), ("VALID", [0, 0])):
            automatic.add(op, inputs, auto_pad=mode, **window)
            explicit.add(op, inputs, pads=pads, **window)
    automatic.assert_outputs(explicit.from_onnxruntime(), tmp_path)


def test_ceil_mode_starts_no_window_in_the_padding(tmp_path):
    sweep = Sweep()
    x = np.float32([[[1, 2, 3, 4, 5]]])
    for op in ("MaxPool", "AveragePool"):
        sweep.add(op, [x], kernel_shape=[3], strides=[3], pads=[1, 1], ceil_mode=1)
    sweep.assert_all([np.float32([[[2, 5]]]), np.float32([[[1.5, 4]]])], tmp_path)


@pytest.mark.parametrize("order", [2, 3])
def test_norm_of_zeros_has_no_gradient(order, tmp_path):
    sweep = Sweep()
    x = np.float32([[[0, 0], [0, -2]]])
    sweep.add("LpPool", [x], kernel_shape=[2], p=order)
    sweep.add("GlobalLpPool", [x], p=order)
    gradients = sweep.assert_all([np.float32([[[0], [2]]])] * 2, tmp_path)
    for gradient in gradients.values():
        np.testing.assert_array_equal(gradient != 0, x != 0)


def test_conv_transpose(tmp_path):
    sweep = Sweep()
    for _ in range(NODES):
        window, sizes = draw_window(sweep)
        strides = np.array(window["strides"])
        if "auto_pad" not in window:
            window["output_padding"] = sweep.random.integers(0, strides).tolist()
        if sweep.pick(True, False, False):
            window["output_shape"] = (strides * (np.array(sizes) - 1) + sweep.pick(0, 1)).tolist()
        groups, inputs, outputs = draw_channels(sweep)
        x = sweep.normal(2, groups * inputs, *sizes)
        weights = sweep.normal(groups * inputs, outputs, *window["kernel_shape"])
        bias = sweep.pick(None, sweep.normal(groups * outputs))
        sweep.add("ConvTranspose", [x, weights, bias], group=groups, **window)
    sweep.assert_all(sweep.from_onnxruntime(), tmp_path)


def test_conv_transpose_past_its_windows(tmp_path):
    """Where no window reaches, the output is the bias."""
    sweep = Sweep()
    inputs = [np.float32([[[1, 2]]]), np.float32([[[1, 10]]]), np.float32([0.5])]
    cases = [
        ({"dilations": [3], "output_padding": [2], "pads": [1, 0]}, [2, 0, 10, 20, 0, 0]),
        ({"dilations": [3], "output_padding": [2], "pads": [5, 0]}, [0, 0]),
        ({"output_shape": [6]}, [1, 12, 20, 0, 0, 0]),
        ({"output_shape": [1, 1, 2]}, [12, 20]),
        ({"strides": [4], "auto_pad": "SAME_UPPER"}, [1, 10, 0, 0, 2, 20, 0, 0]),
        ({"strides": [4], "pads": [2, 3]}, [0]),
    ]
    for attributes, _ in cases:
        sweep.add("ConvTranspose", inputs, **attributes)
    sweep.assert_all([np.float32([[y]]) + 0.5 for _, y in cases], tmp_path)


def test_col2im(tmp_path):
    sweep = Sweep()
    for _ in range(NODES // 2):
        window, sizes = draw_window(sweep, auto_pads=())
        block = np.array(window.pop("kernel_shape"))
        padded = sizes + np.reshape(window["pads"], (2, -1)).sum(axis=0)
        positions = (padded - (block - 1) * window["dilations"] - 1) // window["strides"] + 1
        x = sweep.normal(2, 2 * block.prod(), positions.prod())
        sweep.add("Col2Im", [x], [np.array(sizes), block], **window)
    sweep.assert_all(sweep.from_onnx(), tmp_path)


def test_max_unpool(tmp_path):
    """Indices repeat, as they do where the pooling's windows overlap."""
    sweep = Sweep()
    for _ in range(NODES // 2):
        window, sizes = draw_window(sweep, auto_pads=())
        del window["dilations"]
        x = sweep.normal(2, 2, *sizes)
        padding = np.reshape(window["pads"], (2, -1)).sum(axis=0)
        unpooled = (np.array(sizes) - 1) * window["strides"] + window["kernel_shape"] - padding
        indices = sweep.random.integers(0, 4 * unpooled.prod(), x.shape)
        larger = sweep.pick(None, np.array([2, 2, *(unpooled + 1)]))
        sweep.add("MaxUnpool", [x], [indices, larger], **window)
    sweep.assert_all(sweep.from_onnx(), tmp_path)


def draw_regions(sweep, image, scale):
    """Some leave the image, some are inside out, and many have corners that round from halves."""
    examples = sweep.random.integers(0, image[0], (12, 1))
    corners = sweep.random.integers(-6, 2 * max(image[2:]) + 6, (12, 2, 2)) / (2 * scale)
    corners[2:] = np.sort(corners[2:], axis=1)
    return np.hstack([examples, corners.reshape(-1, 4)]).astype(np.float32)


def test_max_roi_pool(tmp_path):
    sweep = Sweep(opset=21)
    for image in [(1, 1, 1, 1), (2, 3, 8, 5), (3, 2, 9, 16), (1, 2, 3, 70)]:
        for bins, scale in [([1, 1], 1.0), ([2, 3], 0.25), ([7, 7], 0.3)]:
            regions = draw_regions(sweep, image, scale)
            sweep.add(
                "MaxRoiPool",
                [sweep.normal(*image)],
                [regions],
                pooled_shape=bins,
                spatial_scale=scale,
            )
    sweep.assert_all(sweep.from_onnxruntime(), tmp_path)


IMAGE = np.zeros((1, 2, 3, 3), np.float32)
KERNEL = np.zeros((2, 1, 2, 2), np.float32)
COLUMNS = np.zeros((1, 4, 3), np.float32)
POOLED = {"pooled_shape": [2, 2]}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("ConvTranspose", [IMAGE, KERNEL], {"pads": [2, 0, 2, 0]}, "are 2 and 2; expected a sum"),
        ("ConvTranspose", [IMAGE, KERNEL], {"output_shape": [4]}, "'output_shape' is [4]"),
        ("ConvTranspose", [IMAGE, KERNEL, np.zeros(2, np.float32)], {}, "[2]; expected [1]"),
        ("ConvTranspose", [IMAGE[:, :, :0], KERNEL], {}, "expected spatial sizes from 1"),
        ("LpPool", [IMAGE], {"kernel_shape": [2, 2], "p": 0}, "'p' is 0"),
        ("Col2Im", [COLUMNS, np.array([3, 3]), np.array([2, 2])], {}, "a multiple of 4, 4]"),
        ("Col2Im", [COLUMNS, np.array([3, 3]), np.array([2])], {}, "'block_shape' is [2]"),
        ("Col2Im", [COLUMNS, np.array([3, 3]), np.array([4, 1])], {}, "a multiple of 4, 0]"),
        ("MaxUnpool", [COLUMNS, np.full((1, 4, 3), 16)], {"kernel_shape": [2]}, "index 16 is out"),
        (
            "MaxUnpool",
            [COLUMNS, np.full((1, 4, 3), 0), np.array([1, 4, 3])],
            {"kernel_shape": [2]},
            "expected at least [1, 4, 4]",
        ),
        ("MaxRoiPool", [IMAGE, np.float32([[1, 0, 0, 1, 1]])], POOLED, "batch index 1 is out"),
        ("MaxRoiPool", [IMAGE, np.float32([[0, 0, 1, 1]])], POOLED, "expected [1, 5]"),
        ("MaxRoiPool", [IMAGE, np.zeros((1, 5), np.float32)], {}, "'pooled_shape' is []"),
    ],
)
def test_bad_node_is_refused(op, inputs, attributes, message, tmp_path):
    sweep = Sweep()
    sweep.add(op, inputs, **attributes)
    assert_refused(sweep.command(tmp_path), op, message)

"""Resize, Upsample, GridSample and AffineGrid, in the combinations that ONNX's tests leave out."""

from itertools import product

import numpy as np
import pytest
from harness import assert_refused
from sweep import Sweep

ALIGNMENTS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
# f32 holds these exactly, so every implementation agrees on which coordinates are ties.
SCALES = (0.375, 0.5, 0.75, 1, 1.25, 2, 3)


def add_resize(sweep, alignment, **attributes):
    """Resizes two of three axes, to at least two elements."""
    axes = sweep.random.permutation(3)[:2].tolist()
    shape = [sweep.pick(6, 7) if axis in axes else 2 for axis in range(3)]
    roi, scales, sizes = None, None, None
    if alignment == "tf_crop_and_resize":
        roi = sweep.random.uniform(-0.2, 1.2, 4).astype(np.float32)
        attributes["extrapolation_value"] = 2.5
    if sweep.pick(True, False):
        scales = np.float32([sweep.pick(*SCALES) for _ in axes])
    else:
        sizes = np.array(sweep.integers(3, 9, 2))
        attributes["keep_aspect_ratio_policy"] = sweep.pick("stretch", "not_larger", "not_smaller")
    attributes |= {"axes": axes, "coordinate_transformation_mode": alignment}
    sweep.add("Resize", [sweep.normal(*shape)], [roi, scales, sizes], **attributes)


def test_nearest(tmp_path):
    sweep = Sweep(opset=19)
    for alignment, rounding in product(ALIGNMENTS, ROUNDINGS):
        add_resize(sweep, alignment, nearest_mode=rounding)
    sweep.assert_all(sweep.from_onnx(), tmp_path)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_filters(mode, tmp_path):
    sweep = Sweep(opset=19)
    for alignment, antialias, exclude_outside in product(ALIGNMENTS, (0, 1), (0, 1)):
        if (mode, antialias, exclude_outside) == ("linear", 0, 1):
            continue  # ONNX's reference fails on it.
        options = {"antialias": antialias, "exclude_outside": exclude_outside}
        add_resize(sweep, alignment, mode=mode, cubic_coeff_a=sweep.pick(-0.5, -0.75), **options)
    sweep.assert_all(sweep.from_onnx(), tmp_path)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_early_opsets(op, opset, tmp_path):
    sweep = Sweep(opset)
    scales = [
        (2, 3),
        (1.5, 1.25),
        (1, 2.75),
        *([(0.5, 0.75), (0.375, 2)] if op == "Resize" else []),
    ]
    for mode, pair in product(("nearest", "linear"), scales):
        sweep.add(op, [sweep.normal(2, 2, 6, 7)], [np.float32([1, 1, *pair])], mode=mode)
    sweep.assert_all(sweep.from_onnxruntime(), tmp_path)


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_empty_inputs_and_single_outputs(opset, tmp_path):
    sweep = Sweep(opset)
    empty = np.float32([])
    forms = [("nearest", "tf_half_pixel_for_nn")] if opset == 11 else []
    forms += product(("linear", "cubic"), ("pytorch_half_pixel", "align_corners", "half_pixel"))
    for mode, alignment in forms:
        attributes = {"mode": mode, "coordinate_transformation_mode": alignment}
        constants = [empty, empty, np.array([2, 2, 1, 9])]
        sweep.add("Resize", [sweep.normal(2, 2, 5, 4)], constants, **attributes)
    sweep.assert_outputs(sweep.from_onnxruntime(), tmp_path)


def test_inexact_scales_mean_their_fractions(tmp_path):
    """In f32, 0.7 is a little less and 0.6 a little more. Neither costs or moves an element."""
    sweep = Sweep()
    for scale in (0.7, 0.6):
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        sweep.add("Resize", [np.arange(10)], [None, np.float32([scale])], **attributes)
    sweep.assert_outputs([np.arange(7) * 10 // 7, np.arange(6) * 10 // 6], tmp_path)


@pytest.mark.parametrize(("producer", "expected"), [("", [0, 8 / 3]), ("pytorch", [0, 4])])
def test_corners_of_a_fractional_size(producer, expected, tmp_path):
    sweep = Sweep(producer=producer)
    aligned = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    sweep.add("Resize", [np.arange(5, dtype=np.float32)], [None, np.float32([0.5])], **aligned)
    sweep.assert_outputs([np.float32(expected)], tmp_path)


def test_other_types(tmp_path):
    sweep = Sweep()
    scales = [None, np.float32([1.5, 0.75])]
    for dtype, mode in product((np.uint8, np.int8, np.int32, np.float64), ("linear", "cubic")):
        extremes = sweep.random.choice([-128, 127, 30], (5, 8)).astype(dtype)
        sweep.add("Resize", [extremes], scales, mode=mode)
    sweep.add("Resize", [sweep.random.integers(-9, 9, (5, 8))], scales)
    sweep.assert_outputs(sweep.from_onnx(), tmp_path)


def test_resize_keeps_infinities_local_and_takes_empty_batches(tmp_path):
    sweep = Sweep()
    aligned = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    sweep.add("Resize", [np.float32([1, 3, np.inf])], [None, None, np.array([5])], **aligned)
    sweep.add("Resize", [sweep.normal(0, 3)], [None, np.float32([1, 2])], mode="cubic")
    sweep.assert_outputs([np.float32([1, 2, 3, np.inf, np.inf]), sweep.normal(0, 6)], tmp_path)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, tmp_path):
    sweep = Sweep()
    for rank, padding, align in product((1, 2, 3, 4), ("zeros", "border", "reflection"), (0, 1)):
        if mode == "cubic" and rank == 4:
            continue  # ONNX's reference is too slow.
        # Unlike PyTorch, the reference stops the cubic filter at the border.
        reach = 1 if (mode, padding) == ("cubic", "border") else sweep.pick(1.3, 4)
        x = sweep.normal(2, 2, *sweep.integers(2, 4, rank))
        grid = sweep.random.uniform(-reach, reach, (2, *[1] * (rank - 1), 5, rank))
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
        sweep.add("GridSample", [x, grid.astype(np.float32)], **attributes)
    sweep.assert_all(sweep.from_onnx(), tmp_path)


def test_grid_sample_at_opset_16(tmp_path):
    sweep = Sweep(opset=16)
    for mode in ("bilinear", "nearest", "bicubic"):
        sweep.add("GridSample", [sweep.normal(2, 3, 4, 5), sweep.normal(2, 3, 2, 2)], mode=mode)
    sweep.assert_outputs(sweep.from_onnxruntime(), tmp_path)


def test_grid_sample_far_away_and_of_integers(tmp_path):
    sweep = Sweep()
    x, far = np.float32([[[[1, 2], [3, 4]]]]), np.float32([[[[1e30, -1e30], [-1e30, 1e30]]]])
    sweep.add("GridSample", [x, far])
    sweep.add("GridSample", [x, far], padding_mode="border")
    sweep.add("GridSample", [x[..., :1, :1], far], padding_mode="reflection", align_corners=1)
    sweep.add("GridSample", [x.astype(np.int32), np.zeros_like(far)])
    expected = [np.float32([[[y]]]) for y in ([0, 0], [2, 3], [1, 1])]
    sweep.assert_outputs([*expected, np.int32([[[[2, 2]]]])], tmp_path)


IMAGE = np.zeros((2, 1, 3, 3), np.float32)
DOUBLING = np.float32([1, 1, 2, 2])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Resize", [IMAGE], {}, "neither 'scales' nor 'sizes'"),
        ("Resize", [IMAGE, None, DOUBLING, np.array([2, 1, 6, 6])], {}, "both 'scales' and"),
        ("Resize", [IMAGE, None, DOUBLING[2:]], {}, "has shape [2]; expected [4]"),
        ("Resize", [IMAGE, None, -DOUBLING], {}, "the scale of axis 0 is -1"),
        ("Resize", [IMAGE, None, DOUBLING * np.nan], {}, "expected a positive number"),
        ("Resize", [IMAGE, None, DOUBLING * 1e30], {}, "too many elements"),
        ("Resize", [IMAGE, None, None, np.array([2, 1, -6, 6])], {}, "has a negative size"),
        ("Resize", [IMAGE[:0], None, None, np.array([2, 1, 6, 6])], {}, "axis 0 is empty"),
        ("Resize", [IMAGE, None, DOUBLING[2:]], {"axes": [3, -1]}, "name axis 3 twice"),
        ("Resize", [IMAGE, None, DOUBLING], {"mode": "area"}, "area"),
        ("GridSample", [IMAGE, IMAGE], {}, "expected [2, 1, 3, 2]"),
        ("GridSample", [IMAGE, np.zeros((2, 1, 1, 2), np.int64)], {}, "expected floats"),
        ("AffineGrid", [IMAGE[:, 0], np.array([2, 1, 4, 4])], {}, "expected [2, 2, 3]"),
        ("AffineGrid", [IMAGE[:, 0], np.array([4, 4])], {}, "expected 4 or 5 numbers"),
    ],
)
def test_bad_node_is_refused(op, inputs, attributes, message, tmp_path):
    sweep = Sweep()
    sweep.add(op, inputs, **attributes)
    assert_refused(sweep.command(tmp_path), op, message)

"""Each of ONNX's node tests passes or is refused. None crashes or gives a wrong result."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from harness import DEVICE_FLAGS, ERROR_PREFIX, attempt
from ml_dtypes import bfloat16
from node_cases import CASES, RANDOM_OPS

# Tests of supported ops that are refused, each with the part of the message that gives the reason.
REFUSED = {
    "affine_grid_3d_align_corners_expanded": "both branches must give the same type and shape",
    "scan_sum": "the op has changed since the model's opset 8",
}
# Tests in scope that expect the very mask that NumPy drew. Only their types and shapes can match.
NUMPY_MASKS = {f"training_dropout{suffix}" for suffix in ("", "_mask", "_default", "_default_mask")}


def storable(array):
    """A .npy file cannot hold bf16, so the command reads and writes it as f32."""
    return array.astype(np.float32) if array.dtype == bfloat16 else array


def run_case(case, device):
    """Returns the outputs in order and no message, or no outputs and the refusal's message."""
    # Unlike tmp_path, this does not slow down with thousands of tests.
    with TemporaryDirectory() as name:
        folder = Path(name)
        flags = [f"--output-dir={folder / 'out'}", *DEVICE_FLAGS[device]]
        for index, (input_name, array) in enumerate(case.read_inputs().items()):
            np.save(folder / f"{index}.npy", storable(array))
            flags.append(f"--input={input_name}={folder / f'{index}.npy'}")
        result = attempt("run", case.path, *flags)
        if result.returncode == 0:
            return [np.load(path) for path in re.findall(r"  (/.*\.npy)$", result.stdout, re.M)], ""
    assert result.returncode == 2, result.stderr
    assert result.stderr.count(ERROR_PREFIX) == 1, result.stderr
    return None, result.stderr.partition(ERROR_PREFIX)[2]


def assert_outputs_match(case, outputs):
    for found, (name, stored) in zip(outputs, case.read_outputs().items(), strict=True):
        expected = storable(stored)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
        if case.ops & RANDOM_OPS or case.name in NUMPY_MASKS:
            continue
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(
                found.astype(np.float64), expected, rtol=1e-3, atol=1e-5, err_msg=name
            )
        else:
            np.testing.assert_array_equal(found, expected, err_msg=name)


@pytest.mark.parametrize("device", DEVICE_FLAGS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, device):
    outputs, refusal = run_case(case, device)
    if not case.is_supported:
        assert "supported" in refusal or "none of ONNX's default domain" in refusal
    elif case.name in REFUSED:
        assert REFUSED[case.name] in refusal
    else:
        assert not refusal
        assert_outputs_match(case, outputs)


def test_enough_tests_have_to_pass():
    in_scope = {case.name for case in CASES if case.is_in_scope}
    assert (len(in_scope), len(CASES)) == (1344, 1678)
    assert len(in_scope - REFUSED.keys() - NUMPY_MASKS) >= 1320

"""Training-mode batch norm in each narrow type, and with its scale and bias frozen."""

import ml_dtypes
import numpy as np
import pytest
from harness import read_log, read_weights, run
from onnx import TensorProto
from onnx.helper import make_node, np_dtype_to_tensor_dtype
from small_models import save_model

pytestmark = pytest.mark.parametrize("device", ["--device=cpu", "--device=reference"])

SHAPE, AXES, MOMENTUM = (4, 3, 5), (0, 2), 0.9
PARTS = ("scale", "bias", "mean", "variance")


def save_batch_norm(dtype):
    """y = batch_norm(x) + shift, with the norm and its weights in dtype. Returns x and those."""
    random = np.random.default_rng(0)
    x = random.normal(5, 2, SHAPE).astype(dtype).astype(np.float64)
    weights = {part: random.uniform(0.5, 1.5, SHAPE[1]).astype(dtype) for part in PARTS}
    nodes = [
        make_node("Cast", ["x"], ["narrow"], to=np_dtype_to_tensor_dtype(np.dtype(dtype))),
        make_node("BatchNormalization", ["narrow", *PARTS], ["normal", "m", "v"], training_mode=1),
        make_node("Cast", ["normal"], ["wide"], to=TensorProto.FLOAT),
        make_node("Add", ["wide", "shift"], ["y"]),
    ]
    shift = {"shift": np.zeros(SHAPE[2], "f4")}
    save_model("model.onnx", nodes, {"x": SHAPE}, {"y": SHAPE}, weights | shift)
    np.savez("data.npz", x=x.astype("f4"), label=np.zeros(SHAPE, "f4"))
    return x, {part: array.astype(np.float64) for part, array in weights.items()}


def train_one_step(*flags):
    data = ("--train-data=data.npz", "--loss=mse", "--strict-placement")
    step = ("--optimizer=sgd", "--learning-rate=0.5", "--steps=1")
    run("train", "model.onnx", *data, *step, "--log-csv=log.csv", "--save-model=out.onnx", *flags)
    return read_weights("out.onnx")


def assert_statistics_moved(trained, x, weights, tolerance):
    for part, batch in {"mean": x.mean(AXES), "variance": x.var(AXES, ddof=1)}.items():
        expected = MOMENTUM * weights[part] + (1 - MOMENTUM) * batch
        np.testing.assert_allclose(trained[part].astype(np.float64), expected, rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_batch_norm_trains(folder, device, dtype):
    x, weights = save_batch_norm(dtype)
    trained = train_one_step(device)
    tolerance = float(ml_dtypes.finfo(dtype).eps)
    assert all(trained[part].dtype == dtype for part in PARTS)
    assert_statistics_moved(trained, x, weights, tolerance)

    normal = (x - x.mean(AXES, keepdims=True)) / np.sqrt(x.var(AXES, keepdims=True) + 1e-5)
    y = normal * weights["scale"][:, None] + weights["bias"][:, None]
    assert read_log("log.csv", "loss") == pytest.approx([np.mean(y**2)], rel=tolerance)
    for part, terms in {"scale": y * normal, "bias": y}.items():
        expected = weights[part] - terms.sum(AXES) / y.size
        np.testing.assert_allclose(trained[part].astype(np.float64), expected, rtol=tolerance)


def test_statistics_move_while_scale_and_bias_are_frozen(folder, device):
    x, weights = save_batch_norm(np.float32)
    trained = train_one_step(device, "--freeze=scale", "--freeze=bias")
    assert_statistics_moved(trained, x, weights, 1e-6)
    for part in ("scale", "bias"):
        np.testing.assert_array_equal(trained[part], weights[part])

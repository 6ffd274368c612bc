"""Examples that take long enough to gather for the background thread to take over.

Half floats for an f32 input are converted one by one. Their batches must train the same bits as
the same numbers in f32, which are only copied, and so fast enough to be gathered in line.
"""

import numpy as np
import pytest
from harness import read_weights, run
from small_models import CLASSES, TRAIN, linear_node, save_model

EXAMPLES, WIDTH, BATCH = 75, 1 << 14, 8


def train(x, label, *flags):
    np.savez("data.npz", x=x, label=label)
    flags += ("--test-data=data.npz", f"--batch-size={BATCH}", "--epochs=2")
    report = run(*TRAIN, *flags, "--save-model=out.onnx").stdout
    losses = [line.rpartition("(")[0] for line in report.splitlines()]
    return losses, {name: array.tobytes() for name, array in read_weights("out.onnx").items()}


@pytest.mark.parametrize(("batch", "accumulation"), [("batch", 1), ("batch", 3), (BATCH, 2)])
def test_slow_and_fast_batches_give_the_same_bits(folder, batch, accumulation):
    random = np.random.default_rng(0)
    weights = {
        "weight": np.zeros((WIDTH, CLASSES), np.float32),
        "bias": np.zeros(CLASSES, np.float32),
    }
    save_model(
        "model.onnx", [linear_node()], {"x": [batch, WIDTH]}, {"y": [batch, CLASSES]}, weights
    )
    x = (random.normal(size=(EXAMPLES, WIDTH)) / 100).astype(np.float16)
    label = random.choice([*range(CLASSES), -100], EXAMPLES)
    flag = f"--gradient-accumulation-steps={accumulation}"
    assert train(x, label, flag) == train(x.astype(np.float32), label, flag)

"""In bf16 and f16, the fixtures' gradients are off by about as much as the type rounds."""

import ml_dtypes
import numpy as np
import pytest
from harness import read_weights
from test_cases import FIXTURES, SGD_RATE, Case

# Smooth models: an input of ReLU or max pooling that is rounded across a kink errs by any amount.
NAMES = ["lstm-script14", "vit-script17", "gpt2-script17", "bert-script17", "llama-dynamo"]
TYPES = {"bf16": ml_dtypes.bfloat16, "f16": np.float16}


@pytest.mark.parametrize("precision", TYPES)
@pytest.mark.parametrize(
    "case",
    [*(Case(FIXTURES / name, "cpu") for name in NAMES), Case(FIXTURES / NAMES[0], "reference")],
    ids=lambda case: f"{case.folder.name}-{case.device}",
)
def test_gradient_error_is_of_the_types_size(folder, case, precision):
    step = ("--optimizer=sgd", f"--learning-rate={SGD_RATE}", "--steps=1")
    case.train(*step, f"--precision={precision}", "--save-model=stepped.onnx")
    before, after = read_weights(case.model), read_weights("stepped.onnx")
    gradients = case.gradients
    assert all(after[name].dtype == np.float32 for name in gradients)

    found = np.concatenate([(before[name] - after[name]).ravel() / SGD_RATE for name in gradients])
    expected = np.concatenate([gradient.ravel() for gradient in gradients.values()])
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    epsilon = float(ml_dtypes.finfo(TYPES[precision]).eps)
    assert epsilon / 10 < error < epsilon * 10

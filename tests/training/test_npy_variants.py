"""However NumPy stores the same numbers, they train the same weights."""

import numpy as np
import pytest
from harness import read_weights, run


def train(x, label):
    np.save("x.npy", x)
    np.save("label.npy", label)
    sources = ("--train-data=x=x.npy", "--train-data=label=label.npy")
    run("train", "model.onnx", *sources, "--loss=cross-entropy", "--save-model=out.onnx")
    return {name: array.tobytes() for name, array in read_weights("out.onnx").items()}


@pytest.mark.parametrize(
    ("real", "integer", "order"),
    [(">f4", ">i8", "C"), ("<f4", "<i8", "F"), ("<f8", "<i4", "C"), (">f8", ">i4", "F")],
)
def test_byte_order_layout_and_width(classifier, real, integer, order):
    found = train(classifier.x.astype(real, order=order), classifier.label.astype(integer))
    assert found == train(classifier.x, classifier.label)

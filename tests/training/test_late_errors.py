"""An error that only running a batch can find does not cost what was learnt before it."""

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_log, read_weights, run
from onnx.helper import make_node
from small_models import save_model

ROWS = 5
TRAIN = ("train", "model.onnx", "--loss=cross-entropy", "--batch-size=2", "--no-shuffle")


@pytest.fixture(autouse=True)
def table(folder):
    """A lookup, with good.npz and with bad.npz, whose last index is out of range."""
    nodes = [
        make_node("Cast", ["x"], ["ids"], to=onnx.TensorProto.INT64),
        make_node("Gather", ["table", "ids"], ["y"], "lookup"),
    ]
    weights = {"table": np.ones((ROWS, 3), np.float32)}
    save_model("model.onnx", nodes, {"x": ["batch"]}, {"y": ["batch", 3]}, weights)
    for name, last in (("good.npz", 0), ("bad.npz", ROWS)):
        np.savez(name, x=np.array([0, 1, 2, 3, 4, last], np.float32), label=np.arange(6) % 3)


def test_bad_test_data_is_reported_after_the_model_is_saved():
    run(*TRAIN, "--train-data=good.npz", "--epochs=2", "--save-model=expected.onnx")
    flags = ("--train-data=good.npz", "--test-data=bad.npz", "--epochs=2", "--save-model=out.onnx")
    result = assert_refused((*TRAIN, *flags), "the test", "'lookup'", "out of range")
    assert "training goes on without tests" in result.stderr
    np.testing.assert_equal(read_weights("out.onnx"), read_weights("expected.onnx"))


def test_bad_training_data_leaves_a_checkpoint_to_resume_from():
    run(*TRAIN, "--train-data=good.npz", "--save-model=expected.onnx")
    assert_refused((*TRAIN, "--train-data=bad.npz", "--checkpoint-dir=run"), "step 3", "'lookup'")
    flags = ("--checkpoint-dir=run", "--resume", "--log-csv=log.csv", "--save-model=out.onnx")
    run(*TRAIN, "--train-data=good.npz", *flags)
    assert read_log("log.csv", "step") == [3]
    np.testing.assert_equal(read_weights("out.onnx"), read_weights("expected.onnx"))


def test_skipped_updates_are_counted_at_the_end(classifier):
    classifier.x[0, 0] = np.nan
    np.savez("data.npz", x=classifier.x, label=classifier.label)
    assert "1 of 12 updates were skipped" in run(*TRAIN, "--train-data=data.npz").stderr

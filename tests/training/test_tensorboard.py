"""Event files, as TensorBoard's own reader sees them."""

import resource
import signal

import numpy as np
import pytest
from harness import assert_refused, read_log, run, run_json
from small_models import EVAL, TRAIN
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

LOGGED = (*TRAIN, "--batch-size=8", "--tensorboard=runs/first")


def read_scalars():
    """Maps each tag to its values by step."""
    events = EventAccumulator("runs/first", size_guidance={"scalars": 0}).Reload()
    assert events.file_version == 2
    tags = events.Tags()["scalars"]
    return {tag: {event.step: event.value for event in events.Scalars(tag)} for tag in tags}


def test_events_agree_with_the_csv_log(classifier):
    run(*LOGGED, "--epochs=2", "--gradient-norms", "--log-csv=log.csv")
    scalars = read_scalars()
    norms = {"gradient_norm", "gradient_norm:weight", "gradient_norm:bias"}
    assert set(scalars) == {"loss", "learning_rate", "seconds"} | norms
    for tag, values in scalars.items():
        assert list(values) == [1, 2, 3, 4, 5, 6]
        np.testing.assert_allclose(list(values.values()), read_log("log.csv", tag), 1e-6, 1e-9)


def test_each_epoch_logs_its_test(classifier):
    run(*LOGGED, "--epochs=2", "--test-data=data.npz", "--save-model=model.onnx")
    scalars = read_scalars()
    for name in ("loss", "accuracy"):
        assert list(scalars[f"test/{name}"]) == [3, 6]
        assert scalars[f"test/{name}"][6] == pytest.approx(run_json(*EVAL)[name])


def test_a_resumed_run_adds_a_file(classifier, folder):
    for steps in (2, 5):
        run(*LOGGED, f"--steps={steps}", "--checkpoint-dir=checkpoints", "--resume")
    assert len(list((folder / "runs/first").iterdir())) == 2
    assert list(read_scalars()["loss"]) == [1, 2, 3, 4, 5]


def test_a_run_hides_the_steps_that_it_makes_again(classifier):
    run(*LOGGED, "--steps=2", "--checkpoint-dir=checkpoints")
    run(*LOGGED, "--steps=6")
    run(*LOGGED, "--steps=4", "--checkpoint-dir=checkpoints", "--resume")
    assert list(read_scalars()["loss"]) == [1, 2, 3, 4]


def test_the_folder_is_checked_before_training(classifier):
    result = assert_refused([*TRAIN, "--tensorboard=data.npz/runs"], "tensorboard", "data.npz/runs")
    assert not result.stdout


def test_a_run_that_never_starts_leaves_no_file(classifier, folder):
    np.savez("data.npz", x=classifier.x)
    assert_refused(LOGGED, "'label'")
    assert not list((folder / "runs/first").iterdir())


def test_a_failed_write_ends_the_log_but_not_the_training(classifier, folder):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    arguments = [*LOGGED, "--epochs=20", "--save-model=trained.onnx"]
    result = assert_refused(arguments, "is incomplete", status=1, preexec_fn=limit_file_size)
    assert "epoch 20/20" in result.stdout
    assert (folder / "trained.onnx").exists()
    assert 1 in read_scalars()["loss"]

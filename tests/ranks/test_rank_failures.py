"""What goes wrong on one rank is an error on all, and never a hang."""

import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import ERROR_PREFIX, assert_refused, command_line, read_log
from mpi_runs import TIMEOUT_SECONDS, needs_mpi, run_each, started
from onnx.helper import make_node
from small_models import save_model
from teams import TRAIN, Backend, save_network

pytestmark = needs_mpi

# The shell outlives its rank, so mpirun does not end the others for it.
WRAPPER = '"$@" & echo $! >"$0.pid"; wait $!; echo $? >"$0.status"; exec sleep 1000'


def assert_all_say(result, count, *fragments):
    errors = result.stderr.split(ERROR_PREFIX)[1:]
    assert len(errors) == count, result.stderr
    for fragment in fragments:
        assert all(fragment in error for error in errors), result.stderr


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_number(path):
    wait_until(lambda: Path(path).exists() and Path(path).read_text().endswith("\n"))
    return int(Path(path).read_text())


def signal_last_rank(backend, signal_number, survivors, *flags):
    """Gives the exit statuses of the survivors among three ranks, and what all have printed."""
    command = (*save_network(examples=30), "--batch-size=2", "--steps=1000000000", *backend.flags)
    line = command_line(*command, "--log-csv=log.csv", "--quiet", *flags)
    commands = [["sh", "-c", WRAPPER, rank, *line] for rank in range(3)]
    with (
        open("errors.txt", "w") as errors,
        started(commands, backend.environment, stdout=errors, stderr=errors),
    ):
        wait_until(Path("log.csv").exists)
        victim = read_number("2.pid")
        os.kill(victim, signal_number)
        try:
            statuses = [read_number(f"{rank}.status") for rank in survivors]
            wait_until(lambda: Path("errors.txt").read_text().count(ERROR_PREFIX) == len(survivors))
        finally:
            if signal_number == signal.SIGSTOP:
                os.kill(victim, signal.SIGKILL)
    return statuses, Path("errors.txt").read_text()


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "stop"])
def test_a_lost_rank_ends_the_others_naming_the_step_and_the_collective(backend, signal_number):
    flags = ("--collective-timeout=5", "--save-model=out.onnx")
    statuses, errors = signal_last_rank(backend, signal_number, [0, 1], *flags)
    assert statuses == [1, 1]
    assert len(re.findall(r"step \d+: .*: all-(reduce|gather): ", errors)) == 2, errors
    assert not Path("out.onnx").exists()


def test_a_rank_that_is_lost_during_a_test_ends_the_training(folder):
    """Nearly all of the run's time goes to its tests."""
    save_network(examples=100000)
    Path("data.npz").rename("test.npz")
    flags = ("--collective-timeout=5", "--test-data=test.npz", "--eval-batch-size=1")
    statuses, errors = signal_last_rank(Backend(), signal.SIGKILL, [0, 1], *flags)
    assert statuses == [1, 1]
    assert len(re.findall(r"step \d+: .*: all-(reduce|gather): .*timed out", errors)) == 2, errors


def test_interrupting_one_rank_stops_all_at_one_checkpoint(backend):
    flags = ("--checkpoint-dir=run", "--zero-stage=1")
    statuses, errors = signal_last_rank(backend, signal.SIGTERM, [0, 1, 2], *flags)
    assert statuses == [1, 1, 1]
    last = int(read_log("log.csv", "step")[-1])
    assert errors.count(f"interrupted after step {last} ") == 3
    assert [path.name for path in Path("run").iterdir()] == [f"step-{last:08}"]


def test_different_options_are_named(folder):
    command = save_network(examples=8)
    others = ("--freeze=scale", "--learning-rate=0.5", "--threads=1")
    result = run_each([command, (*command, "--learning-rate=1e-3"), (*command, *others)], status=2)
    assert_all_say(
        result,
        3,
        "the option freeze is not set on rank 0, but scale on rank 2",
        "the option learning-rate is 0.001 on rank 0, but 0.5 on rank 2",
        "the initializer 'scale' is a trained f32 [5] on rank 0, but a frozen f32 [5] on rank 2",
    )
    assert "threads" not in result.stderr


def test_different_models_are_named(folder):
    command = save_network(examples=8)
    model = onnx.load("model.onnx")
    model.graph.node[1].attribute.append(onnx.helper.make_attribute("epsilon", 0.5))
    onnx.save(model, "other.onnx")
    result = run_each([command, ("train", "other.onnx", *command[2:])], status=2)
    assert_all_say(result, 2, "node 1 is LayerNormalization 'normal' with the checksum")


def test_different_amounts_of_data_are_named(folder):
    save_network(examples=6)
    Path("data.npz").rename("less.npz")
    command = (*save_network(examples=8), "--batch-size=2")
    other = [word.replace("data.npz", "less.npz") for word in command]
    result = run_each([command, other], status=2)
    assert_all_say(result, 2, "training examples is 8 on rank 0, but 6 on rank 1")


def test_a_file_that_one_rank_lacks_fails_all(folder):
    command = save_network(examples=8)
    result = run_each([command, ("train", "absent.onnx", *command[2:])], status=2)
    assert_all_say(result, 2, "absent.onnx")
    assert "rank 1: " in result.stderr


@pytest.mark.parametrize("accumulation", [1, 2])
def test_bad_data_on_one_rank_fails_all_and_keeps_the_updates_before(backend, accumulation):
    node = make_node("Gather", ["table", "rows"], ["y"])
    cast = make_node("Cast", ["x"], ["rows"], to=onnx.TensorProto.INT64)
    table = {"table": np.ones((4, 2), "f4")}
    save_model("model.onnx", [cast, node], {"x": ["batch"]}, {"y": ["batch", 2]}, table)
    np.savez("data.npz", x=np.array([0, 1, 2, 3, 0, 1, 2, 9], "f4"), label=np.zeros((8, 2), "f4"))

    flags = (f"--batch-size={2 // accumulation}", f"--gradient-accumulation-steps={accumulation}")
    flags += ("--loss=mse", "--no-shuffle", "--checkpoint-dir=run", "--zero-stage=1")
    assert_all_say(backend.run(2, *TRAIN, *flags, status=2), 2, "step 2: ", "9 is out of range")
    assert [path.name for path in Path("run").iterdir()] == ["step-00000001"]


def test_ranks_may_not_share_an_output_folder(folder):
    save_network(examples=2)
    command = ("run", "model.onnx", "--input=data.npz")
    result = run_each([(*command, f"--output-dir={path}") for path in ("out", "./out/")], status=2)
    assert_all_say(result, 2, "ranks 0 and 1 have the same output-dir")


def test_ranks_do_not_run_in_batches(folder):
    save_network(examples=2)
    command = ("run", "model.onnx", "--input=data.npz", "--run-batch-size=1")
    result = run_each([(*command, f"--output-dir={path}") for path in "ab"], status=2)
    assert_all_say(result, 2, "run-batch-size is for a single rank")


def test_a_missing_plugin_is_an_error_and_not_a_run_alone(folder):
    launched = os.environ | {"PMI_SIZE": "2"}
    command = (*save_network(examples=2), "--collectives=mip")
    assert_refused(command, "the 2 ranks", "no plugin for the collectives 'mip'", env=launched)

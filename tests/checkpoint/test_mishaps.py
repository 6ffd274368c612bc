"""Signals, full disks, and checkpoints that are damaged or foreign."""

import contextlib
import random
import re
import resource
import signal
import subprocess
import time

import pytest
from harness import TIMEOUT_SECONDS, assert_refused, command_line, read_log
from resumable import (
    FILES,
    arguments,
    checkpoint,
    contents,
    edit_manifest,
    listing,
    save_network,
    train,
)

ENDLESS = 10**9


@pytest.fixture(autouse=True)
def network(folder):
    save_network()


@contextlib.contextmanager
def endless_run(*flags):
    """Gives the process once it has made an update."""
    command = command_line(*arguments("run", ENDLESS, "--resume", "--log-csv=log", *flags))
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **streams) as process:
        try:
            assert any(f"/{ENDLESS}" in line for line in process.stderr)
            yield process
        finally:
            process.kill()


def newest_step():
    return max(int(name[5:]) for name in listing("run") if re.fullmatch(r"step-\d+", name))


def assert_resumes_as_if_unbroken():
    end = newest_step() + 2
    assert "warning" not in train("run", end, "--resume", "--log-csv=log")
    train("whole", end)
    assert contents(checkpoint("run", end)) == contents(checkpoint("whole", end))
    assert read_log("log", "step") == list(range(1, end + 1))
    assert all(re.fullmatch(r"step-\d+", name) for name in listing("run"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_checkpoints_the_current_update(number):
    with endless_run() as process:
        process.send_signal(number)
        message = process.stderr.read()
        assert process.wait(TIMEOUT_SECONDS) == 1
    assert re.search(f"interrupted after step {newest_step()} .* --resume", message)
    assert read_log("log", "step")[-1] == newest_step()
    assert_resumes_as_if_unbroken()


def test_killed_writer_leaves_a_whole_checkpoint():
    moments = random.Random(0)
    for _ in range(20):
        with endless_run("--checkpoint-every=1", "--keep-checkpoints=1"):
            time.sleep(moments.uniform(0, 0.02))
    assert not any("damaged" in name for name in listing("run"))
    assert_resumes_as_if_unbroken()


def test_folder_serves_one_run_at_a_time():
    with endless_run():
        assert_refused(arguments("run", 1, "--resume"), "another run is using")


@pytest.mark.parametrize("name", FILES)
def test_failing_write_spares_the_last_checkpoint(name):
    train("run", 1, "--log-csv=log")
    limit = (checkpoint("run", 1) / name).stat().st_size - 40

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    message = train("run", 2, "--resume", "--keep-checkpoints=1", status=1, preexec_fn=limit_files)
    assert re.search(f"checkpoint of step 2: cannot write .*{name}", message)
    assert listing("run") == ["step-00000001"]
    assert_resumes_as_if_unbroken()


def test_partial_checkpoint_is_ignored_and_removed():
    train("run", 2, "--checkpoint-every=1", "--log-csv=log")
    checkpoint("run", 2).rename("run/step-00000002.partial")
    assert_resumes_as_if_unbroken()


def truncate(path):
    path.write_bytes(path.read_bytes()[:-1])


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-30] ^= 1
    path.write_bytes(content)


def remove(path):
    path.unlink()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", [truncate, flip_bit, remove])
def test_damaged_checkpoint_is_passed_over(name, damage):
    train("run", 2, "--checkpoint-every=1")
    whole = contents(checkpoint("run", 2))
    damage(checkpoint("run", 2) / name)
    messages = train("run", 2, "--resume")
    assert f"step-00000002 is damaged: {name}" in messages
    assert "resuming after step 1" in messages
    assert contents(checkpoint("run", 2)) == whole
    assert "step-00000002.damaged-1" in listing("run")


def test_resume_is_refused_if_none_is_whole():
    train("run", 1)
    flip_bit(checkpoint("run", 1) / FILES[1])
    assert_refused(arguments("run", 2, "--resume"), "every checkpoint in run is damaged")
    assert listing("run") == ["step-00000001"]


def test_foreign_checkpoint_is_named_and_not_passed_over():
    train("run", 2, "--checkpoint-every=1", "--freeze=first")
    resume = arguments("run", 3, "--resume")
    assert_refused((*resume, "--optimizer=sgd"), "another optimizer's", "adamw", "sgd")
    save_network(activation="Relu")
    assert_refused(resume, "step-00000002 is another model's", "model.onnx")
    save_network(seed=1)
    assert_refused(resume, "another model's", "frozen weight 'first'")
    edit_manifest(checkpoint("run", 2), '"format_version": 1', '"format_version": 2')
    assert_refused(resume, "format version 2, expected 1")
    assert listing("run") == ["step-00000001", "step-00000002"]


def test_misnamed_checkpoint_is_refused():
    """The run would otherwise take step 3 for saved, and end without a checkpoint of it."""
    save_network()
    train("run", 2)
    checkpoint("run", 2).rename(checkpoint("run", 3))
    assert_refused(arguments("run", 3, "--resume"), "is of step 2", "to run/step-00000002")
    assert listing("run") == ["step-00000003"]

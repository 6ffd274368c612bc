"""Training as someone watches it: the progress bar, and interruptions."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import numpy as np
import pytest
from harness import TIMEOUT_SECONDS, command_line, read_log, read_weights, run
from small_models import TRAIN

ENDLESS = (*TRAIN, "--batch-size", 1, "--epochs", 10**9)
FRAME = r"\r([^\r\n\x1b]*)\x1b\[K"


@contextlib.contextmanager
def start(*arguments, **process_options):
    with subprocess.Popen(command_line(*arguments), **process_options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(descriptor, pattern=None):
    """Reads until the text matches, or until its end."""
    text = ""
    while not (pattern and re.search(pattern, text)):
        assert select.select([descriptor], [], [], TIMEOUT_SECONDS)[0], text
        try:
            piece = os.read(descriptor, 65536)
        except OSError:  # how a terminal tells of its end
            piece = b""
        if not piece:
            break
        text += piece.decode()
    return text


def watch(columns, until, kind="xterm"):
    """All that training writes to a terminal, when it is interrupted once a pattern shows."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    environment = os.environ | {"TERM": kind}
    with start(*ENDLESS, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        text = read_until(screen, until)
        process.send_signal(signal.SIGINT)
        text += read_until(screen)
    os.close(screen)
    return text


def test_bar_shows_the_figures_and_makes_way_for_messages(classifier):
    text = watch(140, until=" left")
    figures = r"\[[#.]+\] epoch \d+/\d+  step \d+/\d+  loss [\d.]+  [\d.]+ ex/s  .+ left"
    assert any(re.fullmatch(figures, frame) for frame in re.findall(FRAME, text))

    *lines, last = (line.rpartition("\r\x1b[K")[2] for line in text.split("\r\n")[:-1])
    assert all(re.fullmatch(r"epoch \d+/\d+: train loss .*", line) for line in lines)
    assert last.startswith("trainwright: error: interrupted")
    assert text.endswith("\r\n")


@pytest.mark.parametrize("columns", [10, 50, 80])
def test_bar_fits_the_terminal(classifier, columns):
    frames = re.findall(FRAME, watch(columns, until=FRAME))
    assert max(map(len, frames)) == columns - 1


def test_dumb_terminal_gets_plain_lines(classifier):
    text = watch(80, until="step 1/", kind="dumb")
    assert "step 1/" in text
    assert text.replace("\r\n", "").isprintable()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interruption_saves_the_model_so_far(classifier, number):
    outputs = ["--save-model", "out.onnx", "--log-csv", "log.csv"]
    with start(*ENDLESS, *outputs, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        read_until(process.stderr.fileno(), "step 1/")
        process.send_signal(number)
        message = read_until(process.stderr.fileno())
        assert process.wait(TIMEOUT_SECONDS) == 1

    steps = int(re.search(r"interrupted after step (\d+) .* saved in out\.onnx", message)[1])
    assert read_log("log.csv", "step")[-1] == steps
    run(*ENDLESS, "--steps", steps, "--save-model", "whole.onnx")
    np.testing.assert_equal(read_weights("out.onnx"), read_weights("whole.onnx"))


def test_second_interruption_kills(classifier):
    os.mkfifo("unread.onnx")  # saving waits for a reader, so the first signal cannot end the run
    arguments = [*ENDLESS, "--save-model", "unread.onnx"]
    with start(*arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        read_until(process.stderr.fileno(), "step 1/")
        for _ in range(TIMEOUT_SECONDS):
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
                break
        assert process.returncode == -signal.SIGINT

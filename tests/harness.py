"""Running the command of the build that TRAINWRIGHT_BUILD names, and reading what it writes."""

import csv
import json
import os
import subprocess
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TRAINWRIGHT_BUILD", ROOT / "build")).resolve()
TIMEOUT_SECONDS = 600
ERROR_PREFIX = "trainwright: error: "
DEVICE_FLAGS = {
    "cpu": ["--device=cpu", "--strict-placement"],
    "reference": ["--device=reference"],
}

large = pytest.mark.skipif(
    os.environ.get("TRAINWRIGHT_TEST_LARGE") != "1",
    reason="needs gigabytes of memory and disk; run scripts/test --large",
)


def command_line(*arguments):
    return [str(word) for word in (BUILD / "bin" / "trainwright", *arguments)]


def attempt(*arguments, **process_options):
    """Returns the finished process, whatever its exit status."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(
        command_line(*arguments),
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
        check=False,
        **streams | process_options,
    )


def run(*arguments, status=0, **process_options):
    """Asserts the exit status and returns the finished process."""
    result = attempt(*arguments, **process_options)
    assert result.returncode == status, result.stderr
    return result


def run_json(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def assert_refused(arguments, *fragments, status=2, **process_options):
    """Asserts that the command fails with one error, which holds every fragment."""
    result = run(*arguments, status=status, **process_options)
    assert result.stderr.count(ERROR_PREFIX) == 1, result.stderr
    message = result.stderr.partition(ERROR_PREFIX)[2]
    for fragment in fragments:
        assert fragment in message
    return result


def read_log(path, column):
    with open(path, newline="", encoding="utf-8") as file:
        return [float(row[column]) for row in csv.DictReader(file)]


def read_weights(path):
    tensors = onnx.load(path).graph.initializer
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}

"""The profile, its trace, and dumps of graphs."""

import json
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from harness import assert_refused, run, run_json
from small_models import TRAIN

pytestmark = pytest.mark.usefixtures("classifier")

BATCH = "--batch-size=8"
INSPECT = ("inspect", "model.onnx", "--loss=cross-entropy", BATCH)
MOST_EVENTS = 100_000


def traced(steps, *flags):
    run(*TRAIN, BATCH, f"--steps={steps}", "--profile-trace=trace.json", *flags)
    return json.loads(Path("trace.json").read_text(encoding="utf-8"))


def planned_launches():
    launches = run_json(*INSPECT)["plan"]["placement"]
    return [(launch["node"], launch["op"], launch["segment"]) for launch in launches]


def test_the_trace_has_every_launch_but_those_of_the_first_run():
    events = traced(3)["traceEvents"]
    launches = [(event["name"], event["args"]["op"], event["cat"]) for event in events]
    assert launches == 2 * planned_launches()
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert all(first["ts"] <= second["ts"] for first, second in pairwise(events))


def test_the_trace_is_bounded():
    per_step = len(planned_launches())
    timed_steps = MOST_EVENTS // per_step + 1
    trace = traced(1 + timed_steps, "--threads=1", "--quiet")
    assert len(trace["traceEvents"]) == MOST_EVENTS
    assert trace["otherData"]["launches_left_out"] == timed_steps * per_step - MOST_EVENTS


@pytest.mark.parametrize(
    ("name", "shown"), [(b'a"\\\xc3\xa9z', "éz"), (b"line\xff\xfe", r"line\xff\xfe")]
)
def test_odd_names_stay_valid_json(name, shown):
    model = Path("model.onnx")
    model.write_bytes(model.read_bytes().replace(b"linear", name))
    assert any(shown in event["name"] for event in traced(2)["traceEvents"])


@pytest.mark.parametrize("path", ["missing/trace.json", "model.onnx", "data.npz", "log.csv", "."])
def test_a_bad_trace_path_is_refused_before_training(path):
    assert_refused([*TRAIN, "--log-csv=log.csv", f"--profile-trace={path}"], "profile-trace")
    assert not Path("log.csv").exists()


def test_the_table_sums_launches_and_is_sorted_by_share():
    output = run(*TRAIN, BATCH, "--steps=3", "--profile").stdout
    rows = re.findall(r"([\d.]+)% +[\d.]+ +(\d+) +(\w+) +cpu +(\w+) +(.+)", output)
    counts = {(node, op, segment): int(count) for _, count, segment, op, node in rows}
    assert counts == Counter(2 * planned_launches())
    shares = [float(row[0]) for row in rows]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.05 * len(shares))


def test_the_table_by_op_sums_over_nodes():
    output = run(*TRAIN, BATCH, "--steps=3", "--profile").stdout
    rows = re.findall(r"([\d.]+)% +[\d.]+ +(\d+) +(\w+)$", output, re.MULTILINE)
    assert {op: int(count) for _, count, op in rows} == Counter(
        op for _, op, _ in 2 * planned_launches()
    )
    shares = [float(row[0]) for row in rows]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.05 * len(shares))


def test_a_single_step_leaves_the_profile_empty():
    assert "profile is empty" in run(*TRAIN, "--steps=1", "--profile").stdout


def test_there_is_a_dump_for_each_pass():
    refusal = assert_refused([*INSPECT, "--dump-graph=fsue"], "did you mean 'fuse'").stderr
    passes = re.search(r"one of all, (.*);", refusal)[1].split(", ")
    run(*INSPECT, "--dump-graph=all", "--dump-dir=graphs")
    dumps = {path.name: path.read_text() for path in Path("graphs").iterdir()}
    assert set(dumps) == {f"1-train.{number}-{name}.txt" for number, name in enumerate(passes)}
    assert all("Gemm 'linear'" in text and "return" in text for text in dumps.values())


def test_dumps_are_of_the_named_passes_and_show_attributes(folder):
    run(*TRAIN, BATCH, "--optimizer=adam", "--dump-graph=partition", "--dump-graph=fuse")
    assert len(list(folder.glob("*.txt"))) == 2
    text = next(folder.glob("*-fuse.txt")).read_text()
    assert re.search(r"elementwise\(.*\) \{.*t\d+ = equal\(in0, .*; out0 = t\d+", text)
    assert "{sum, axes [0]}" in text
    assert "{betas 0.9 and 0.999" in text


@pytest.mark.parametrize("path", ["model.onnx", "model.onnx/graphs"])
def test_a_bad_dump_folder_is_refused(path):
    assert_refused([*INSPECT, "--dump-graph=all", f"--dump-dir={path}"], "dump-dir", path)

"""The memory limit accepts exactly what inspect says that training needs."""

import numpy as np
import pytest
from fixture_models import deep_arguments, fixture_arguments
from harness import assert_refused, run, run_json
from onnx.helper import make_node
from small_models import EVAL, TRAIN, save_model

pytestmark = pytest.mark.usefixtures("folder")

ACCUMULATE = "--gradient-accumulation-steps=2"


def need(shared, *flags):
    return run_json("inspect", *shared, *flags)["plan"]["memory"][0]


@pytest.mark.parametrize("flags", [[], [ACCUMULATE], ["--recompute"]], ids=str)
def test_the_exact_need_is_accepted_and_a_byte_less_is_not(flags):
    shared, data = fixture_arguments("resnet-script14")
    total = need(shared, *flags)["total_bytes"]
    train = ["train", *shared, data, "--steps=2", *flags]
    run(*train, f"--memory-limit={total}")
    assert_refused(
        [*train, f"--memory-limit={total - 1}"],
        "step 1: device cpu",
        f"{total} bytes: variables",
        f"({total - 1} bytes)",
        "gradient-accumulation-steps",
        status=1,
    )


def test_accumulation_counts_the_moments_and_the_accumulators():
    shared, _ = deep_arguments(4)
    weights = need(shared, "--optimizer=sgd")["variable_bytes"]
    assert need(shared, "--optimizer=adam")["variable_bytes"] == 3 * weights
    accumulating = need(shared, "--optimizer=adam", ACCUMULATE)
    assert accumulating["variable_bytes"] == 4 * weights
    kinds = ["variable_bytes", "constant_bytes", "arena_bytes"]
    assert accumulating["total_bytes"] == sum(accumulating[kind] for kind in kinds)


def test_a_large_evaluation_is_refused_before_training():
    shared, data = fixture_arguments("resnet-script14")
    limit = f"--memory-limit={need(shared)['total_bytes']}"
    test = [data.replace("--train-data", "--test-data"), "--eval-batch-size=64"]
    assert_refused(["train", *shared, data, *test, limit], "step 1:", "eval-batch-size", status=1)


def test_the_refusal_comes_before_the_allocation():
    """No machine has the terabytes that this step takes, so allocating first would fail first."""
    nodes = [
        make_node("Mul", ["x", "weight"], ["scaled"]),
        make_node("Expand", ["scaled", "size"], ["wide"]),
        make_node("Softmax", ["wide"], ["shares"]),
        make_node("ReduceMax", ["shares"], ["y"], axes=[1]),
    ]
    weights = {"weight": np.ones(1, np.float32), "size": np.array([1, 2**42])}
    save_model("huge.onnx", nodes, {"x": [1, 1]}, {"y": [1, 1]}, weights)
    np.savez("huge.npz", x=np.ones((1, 1), np.float32), label=np.ones((1, 1), np.float32))
    train = ["train", "huge.onnx", "--train-data=huge.npz", "--loss=mse", "--memory-limit=2GiB"]
    assert_refused(train, "TiB", "memory-limit is 2.0 GiB", "set recompute", status=1)


@pytest.mark.usefixtures("classifier")
def test_the_way_out_suits_the_cause():
    assert_refused([*TRAIN, "--memory-limit=8"], "freeze some weights", status=1)
    assert_refused([*EVAL, "--memory-limit=100"], "eval-batch-size", status=1)


@pytest.mark.parametrize(
    ("text", "size"),
    [("9B", 9), ("1KiB", 1024), ("1.5 kib", 1536), ("2kB", 2000), (".01MB", 10000)],
)
def test_sizes_take_suffixes(text, size):
    shared, _ = deep_arguments(1)
    assert_refused(["inspect", *shared, f"--memory-limit={text}"], f"({size} bytes)", status=1)


@pytest.mark.parametrize("text", ["0", "-1", "GiB", "2GiBs", "1..2", "0.1", "9999999TiB"])
def test_bad_sizes_are_refused(text):
    assert_refused([*TRAIN, f"--memory-limit={text}"], "memory-limit", text)

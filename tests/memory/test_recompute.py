"""Recomputing activations saves memory and changes no bit."""

from pathlib import Path

import pytest
from fixture_models import deep_arguments, fixture_arguments
from harness import read_log, run, run_json

pytestmark = pytest.mark.usefixtures("folder")

MODELS = ["gpt2-script17", "llama-dynamo", "unet-dynamo", "lstm-script14"]
VARIANTS = ["--gradient-accumulation-steps=2", "--precision=bf16", "--no-fusion"]
NORMS = ("batch_norm", "batch_norm_relu")
FLAG_SETS = [[], *([flag] for flag in VARIANTS)]


def plan(shared, *flags):
    return run_json("inspect", *shared, *flags)["plan"]


def arena_bytes(described_plan):
    return described_plan["memory"][0]["arena_bytes"]


def outcome(shared, data, *flags):
    run("train", *shared, data, "--steps=2", "--save-model=out.onnx", "--log-csv=log.csv", *flags)
    return read_log("log.csv", "loss"), Path("out.onnx").read_bytes()


def assert_same_bits_in_less_memory(shared, data, *flags):
    assert outcome(shared, data, *flags) == outcome(shared, data, *flags, "--recompute")
    assert arena_bytes(plan(shared, *flags, "--recompute")) < arena_bytes(plan(shared, *flags))


@pytest.mark.parametrize("name", MODELS)
def test_exported_models(name):
    assert_same_bits_in_less_memory(*fixture_arguments(name))


@pytest.mark.parametrize("flag", VARIANTS)
def test_a_transformer_with_other_options(flag):
    assert_same_bits_in_less_memory(*fixture_arguments("gpt2-script17"), flag)


@pytest.mark.parametrize("flags", [[], ["--precision=bf16"]], ids=str)
def test_gelus_are_repeated_unasked(flags):
    shared, data = fixture_arguments("bert-script17")
    keeping = "--disable-fusion=gelu-repeat"
    assert outcome(shared, data, *flags) == outcome(shared, data, *flags, keeping)
    roomy = [*shared, *flags, "--batch-size=64"]
    assert arena_bytes(plan(roomy)) < arena_bytes(plan(roomy, keeping))


@pytest.mark.parametrize("flags", FLAG_SETS, ids=str)
def test_batch_norm_repeats_without_moving_its_statistics(flags):
    """This shallow network's arena is that of its first layer, so it does not shrink."""
    shared, data = fixture_arguments("resnet-script14")
    launches = plan(shared, *flags, "--recompute")["placement"]
    assert any(it["op"] in NORMS and it["segment"] == "backward" for it in launches)
    assert outcome(shared, data, *flags) == outcome(shared, data, *flags, "--recompute")


@pytest.mark.parametrize("flags", FLAG_SETS, ids=str)
def test_dropout_repeats_its_masks(flags):
    assert_same_bits_in_less_memory(*deep_arguments(9), *flags)


def test_the_arena_grows_with_the_square_root_of_the_depth():
    shallow = arena_bytes(plan(deep_arguments(16)[0], "--recompute"))
    shared, _ = deep_arguments(64)
    deep = arena_bytes(plan(shared, "--recompute"))
    assert deep < 2.2 * shallow
    assert deep < arena_bytes(plan(shared)) / 4


def test_no_node_is_repeated_more_than_once():
    shared, _ = deep_arguments(16)
    usual = plan(shared)["placement"]
    forward = [launch for launch in usual if launch["segment"] == "forward"]
    repeats = len(plan(shared, "--recompute")["placement"]) - len(usual)
    assert 0 < repeats < len(forward)

"""The random ops draw from their distributions, independently, and as the seed decides."""

import math

import numpy as np
import pytest
from harness import DEVICE_FLAGS, assert_refused, run
from onnx import TensorProto
from sweep import Sweep

COUNT = 20_000
# By the Dvoretzky-Kiefer-Wolfowitz inequality, a true sample strays this far once in 10^6 times.
LARGEST_GAP = math.sqrt(math.log(2e6) / (2 * COUNT))
LARGEST_CORRELATION = 5 / math.sqrt(COUNT)

on_each_device = pytest.mark.parametrize("device", DEVICE_FLAGS)


def draw(sweep, folder, device="cpu", seed=0):
    run(*sweep.command(folder), *DEVICE_FLAGS[device], f"--seed={seed}")
    return [np.load(folder / "out" / f"{node.name}.npy") for node in sweep.nodes]


def assert_follows(sample, distribution):
    """Compares the share of the sample up to each of its values with the distribution's."""
    assert sample.size == COUNT
    values, counts = np.unique(sample.astype(np.float64), return_counts=True)
    assert np.abs(counts.cumsum() / COUNT - distribution(values)).max() < LARGEST_GAP


def standard_normal(values):
    return (1 + np.vectorize(math.erf)(values / math.sqrt(2))) / 2


@on_each_device
def test_uniform(device, tmp_path):
    sweep = Sweep()
    sweep.add("RandomUniform", [], shape=[COUNT // 4, 4], low=-3.0, high=5.0)
    sweep.add("RandomUniformLike", [np.zeros(COUNT)])
    sweep.add("RandomUniformLike", [np.zeros(COUNT, np.int8)], dtype=TensorProto.BFLOAT16)
    wide, doubles, halves = draw(sweep, tmp_path, device)

    assert (wide.dtype, wide.shape, doubles.dtype) == (np.float32, (COUNT // 4, 4), np.float64)
    assert len(np.unique(doubles)) == COUNT
    for unit in ((wide + 3) / 8, doubles, halves):
        assert_follows(unit, lambda values: values)
        assert 0 <= unit.min() < unit.max() < 1


@on_each_device
def test_normal(device, tmp_path):
    sweep = Sweep()
    sweep.add("RandomNormal", [], shape=[COUNT], mean=2.0, scale=0.5, dtype=TensorProto.DOUBLE)
    sweep.add("RandomNormalLike", [np.zeros(COUNT, np.float16)])
    moved, standard = draw(sweep, tmp_path, device)

    assert (moved.dtype, standard.dtype) == (np.float64, np.float16)
    assert_follows((moved - 2) / 0.5, standard_normal)
    assert_follows(standard, standard_normal)
    assert 3 < np.abs(standard).max() < 6


@on_each_device
def test_bernoulli(device, tmp_path):
    chances = np.array([0, 0.1, 0.5, 1], np.float32)
    sweep = Sweep()
    sweep.add("Bernoulli", [np.tile(chances, (COUNT, 1))], dtype=TensorProto.BOOL)
    (hits,) = draw(sweep, tmp_path, device)

    assert hits.dtype == bool
    np.testing.assert_allclose(hits.mean(axis=0), chances, rtol=0, atol=LARGEST_GAP)
    assert hits[:, -1].all()
    assert not hits[:, 0].any()


@on_each_device
def test_multinomial(device, tmp_path):
    chances = np.array([[0, 0.1, 0.2, 0, 0.3, 0.4, 0], [0.5, 0, 0, 0, 0, 0.25, 0.25]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances).astype(np.float32) + 500
    sweep = Sweep()
    sweep.add("Multinomial", [logits], sample_size=COUNT)
    sweep.add("Multinomial", [logits[:, 5:6]], dtype=TensorProto.INT64)
    samples, without_choice = draw(sweep, tmp_path, device)

    assert samples.dtype == np.int32
    for sample, row in zip(samples, chances, strict=True):
        assert set(sample) == set(np.flatnonzero(row))
        assert_follows(sample, lambda classes, row=row: row.cumsum()[classes.astype(int)])
    np.testing.assert_array_equal(without_choice, np.zeros((2, 1), np.int64), strict=True)


def draw_twins(folder, device="cpu", run_seed=0, **attributes):
    """Two nodes of each op, which differ in their names alone."""
    sweep = Sweep()
    for _ in range(2):
        sweep.add("RandomUniform", [], shape=[COUNT], **attributes)
        sweep.add("RandomNormal", [], shape=[COUNT], **attributes)
        sweep.add("Bernoulli", [np.full(COUNT, 0.5, np.float32)], **attributes)
        sweep.add("Multinomial", [np.zeros((COUNT, 2), np.float32)], **attributes)
    return np.array([sample.ravel() for sample in draw(sweep, folder, device, run_seed)])


def test_one_seed_gives_the_same_numbers_on_each_device(tmp_path):
    first = draw_twins(tmp_path, run_seed=7)
    np.testing.assert_array_equal(draw_twins(tmp_path, run_seed=7), first)
    np.testing.assert_allclose(
        draw_twins(tmp_path, "reference", run_seed=7), first, rtol=0, atol=1e-5
    )


def test_nodes_seeds_and_seed_attributes_are_independent(tmp_path):
    samples = np.concatenate(
        [draw_twins(tmp_path), draw_twins(tmp_path, run_seed=1), draw_twins(tmp_path, seed=3.0)]
    )
    correlations = np.corrcoef(samples) - np.eye(len(samples))
    assert np.abs(correlations).max() < LARGEST_CORRELATION


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("RandomUniform", [], {}, "attribute 'shape' is required"),
        ("RandomNormal", [], {"shape": [2, -1]}, "[2, -1] has a negative size"),
        ("RandomNormalLike", [np.zeros(2, np.int64)], {}, "expected 'dtype' to name a float"),
        ("Bernoulli", [np.zeros(2, np.int64)], {}, "expected a float type"),
        ("Multinomial", [np.zeros((2, 0))], {}, "expected at least one class"),
        ("Multinomial", [np.zeros((2, 2))], {"sample_size": -1}, "'sample_size' is -1"),
    ],
)
def test_faults_name_the_node(op, inputs, attributes, message, tmp_path):
    sweep = Sweep()
    sweep.add(op, inputs, **attributes)
    assert_refused(sweep.command(tmp_path), f"{op} 'n0'", message)

"""Large graphs: they train on a small stack, and no function's work outgrows their size."""

import resource
import shutil
import subprocess
from collections import Counter

import numpy as np
import onnx
import pytest
from harness import BUILD, TIMEOUT_SECONDS, large, read_log, read_weights, run

from bench.large_graphs import LENGTH, WIDTH, build_model
from bench.scaling import Case

# ---- Depth ----

STACK_BYTES = 128 * 1024
RATE = 1e6  # the gradients are tiny, and are read from the change in the weights


def limit_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))


def differentiate_mlp(x, offset, layers):
    """Returns the loss and the gradients, in the order of the model's initializers."""
    activations = [x + offset]
    for weight, bias in layers:
        activations.append(np.tanh(activations[-1] @ weight + bias))
    y = activations[-1]

    gradients = []
    flowing = 2 * y / y.size
    for weight, _ in reversed(layers):
        flowing = flowing * (1 - activations.pop() ** 2)
        gradients += [flowing.sum(axis=0), activations[-1].T @ flowing]
        flowing = flowing @ weight.T
    return np.mean(y**2), [flowing.sum(axis=0), *reversed(gradients)]


@pytest.mark.parametrize("size", [10_000, pytest.param(100_000, marks=large)])
def test_a_deep_graph_trains_on_a_small_stack(folder, size):
    model = build_model("reverse", size)
    # In f32, so many layers would round too much to tell a right gradient from a wrong one.
    for tensor in model.graph.initializer:
        array = onnx.numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    onnx.save(model, "model.onnx")
    x = np.random.default_rng(0).normal(size=(2, LENGTH, WIDTH))
    np.savez("data.npz", **{model.graph.input[0].name: x})

    run(
        *("train", "model.onnx", "--train-data=data.npz", "--batch-size=2", "--steps=1"),
        *("--device=reference", "--recompute", "--optimizer=sgd", f"--learning-rate={RATE}"),
        *("--log-csv=log.csv", "--save-model=trained.onnx"),
        preexec_fn=limit_stack,
    )

    before, after = read_weights("model.onnx"), read_weights("trained.onnx")
    offset, *rest = before.values()
    layers = list(zip(rest[::2], rest[1::2], strict=True))
    loss, expected = differentiate_mlp(x.reshape(-1, WIDTH), offset, layers)
    assert read_log("log.csv", "loss") == pytest.approx([loss], rel=1e-6)
    found = [(before[name] - after[name]) / RATE for name in before]
    np.testing.assert_allclose(
        np.concatenate(found, axis=None), np.concatenate(expected, axis=None), rtol=1e-6, atol=1e-18
    )


# ---- Growth ----

SMALL_SIZE = 180
# At four times the size, linear work is 4 times as much, and quadratic work 16 times.
MOST_GROWTH = 9
LEAST_JUDGED_INSTRUCTIONS = 10_000

# Between them, these run nearly every pass.
CASES = {
    "training": Case(
        "mixture",
        (
            *("device=example,reference", "precision=bf16", "recompute=true"),
            *("gradient-norms=true", "untie=shared", "freeze=weight*1"),
        ),
    ),
    "ranks": Case(
        "mixture",
        (
            *("device=reference", "tensor-parallel-size=2", "pipeline-parallel-size=2"),
            *("zero-stage=1", "bucket-size=1KiB"),
        ),
        "inspect",
    ),
}


def count_instructions(case, size, folder):
    """By function. Unlike a time, the counts are the same on a busy machine."""
    folder.mkdir()
    model, counts = folder / "model.onnx", folder / "counts"
    onnx.save(build_model(case.form, size), model)
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
    command = [*counter, *map(str, case.command(BUILD, model, folder))]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
    )
    assert result.returncode == 0, result.stderr

    instructions = Counter()
    for line in counts.read_text().splitlines():
        if line.startswith("fn="):
            function = line.removeprefix("fn=")
        elif line[:1].isdigit():
            instructions[function] += int(line.split()[1])
    return instructions


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind to count instructions")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_no_function_outgrows_the_graph(folder, case):
    small = count_instructions(case, SMALL_SIZE, folder / "small")
    big = count_instructions(case, 4 * SMALL_SIZE, folder / "big")
    assert big["tw_graph_apply"] > 2 * small["tw_graph_apply"] > 0
    growths = {
        function: count / small[function]
        for function, count in big.items()
        if count > LEAST_JUDGED_INSTRUCTIONS and small[function] > 0
    }
    assert {name: growth for name, growth in growths.items() if growth > MOST_GROWTH} == {}

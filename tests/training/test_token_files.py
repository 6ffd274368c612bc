"""Token files give the windows, labels and further inputs that numpy cuts from them."""

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_log, run, run_json
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info
from small_models import log_softmax, negative_log_likelihood

VOCABULARY, LENGTH = 7, 5
TRAIN = ("train", "model.onnx", "--train-data=tokens.bin", "--loss=cross-entropy")
EVAL = ("eval", "model.onnx", "--test-data=tokens.bin", "--loss=cross-entropy")
WINDOWS = f"--sequence-length={LENGTH}"

random = np.random.default_rng(0)
TABLES = {
    name: random.normal(size=(VOCABULARY, VOCABULARY)).astype(np.float32)
    for name in ("input_ids", "attention_mask", "position_ids", "token_type_ids")
}
TOKENS = random.integers(VOCABULARY, size=6 * LENGTH + 3)


def save_decoder(inputs=("input_ids",), length="length", extra_inputs=(), classes=VOCABULARY):
    """Each input selects a row of its table, and the logits are their sum."""
    nodes = [make_node("Gather", [f"{name}.table", name], [f"{name}.rows"]) for name in inputs]
    nodes.append(make_node("Sum", [node.output[0] for node in nodes], ["logits"]))
    graph = onnx.helper.make_graph(
        nodes,
        "decoder",
        [make_tensor_value_info(name, TensorProto.INT64, ["batch", length]) for name in inputs]
        + list(extra_inputs),
        [make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", length, classes])],
        [
            onnx.numpy_helper.from_array(table[:, :classes], f"{name}.table")
            for name, table in zip(inputs, TABLES.values(), strict=False)
        ],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), "model.onnx")


def past(*shape):
    return make_tensor_value_info("past_key_values.0.key", TensorProto.FLOAT, shape)


def expected_loss(first, count, length=LENGTH, offset=0):
    """Over count windows from first on. offset is what the other inputs add to the logits."""
    span = TOKENS[first * length : (first + count) * length + 1]
    logits = TABLES["input_ids"][span[:-1].reshape(count, length)].astype(np.float64) + offset
    return negative_log_likelihood(log_softmax(logits.reshape(-1, VOCABULARY)), span[1:])


@pytest.fixture(autouse=True)
def files(folder):
    save_decoder()
    TOKENS.astype("<u2").tofile("tokens.bin")


@pytest.mark.parametrize(("token_type", "dtype"), [("u16", "<u2"), ("u32", "<u4")])
def test_each_window_is_labelled_with_the_next_tokens(token_type, dtype):
    TOKENS.astype(dtype).tofile("tokens.bin")
    result = run(
        *(*TRAIN, WINDOWS, f"--token-type={token_type}", "--batch-size=1", "--no-shuffle"),
        *("--learning-rate=0", "--log-csv=log.csv"),
    )
    expected = [expected_loss(window, 1) for window in range(6)]
    np.testing.assert_allclose(read_log("log.csv", "loss"), expected, rtol=1e-5)
    assert "6 windows of 5 tokens" in result.stderr
    assert "the attached loss gets the next tokens" in result.stderr
    assert "warning" not in result.stderr


@pytest.mark.parametrize(("token_count", "window_count"), [(6, 1), (30, 5), (31, 6)])
def test_a_window_needs_its_last_label(token_count, window_count):
    TOKENS[:token_count].astype("<u2").tofile("tokens.bin")
    metrics = run_json(*EVAL, WINDOWS, "--batch-size=4")
    assert metrics["examples"] == window_count
    assert metrics["loss"] == pytest.approx(expected_loss(0, window_count), rel=1e-5)


def test_missing_inputs_are_filled():
    save_decoder(TABLES, extra_inputs=[past("batch", 2, "past", 4)])
    offset = TABLES["attention_mask"][1] + TABLES["token_type_ids"][0]
    offset = offset + TABLES["position_ids"][:LENGTH]
    loss = run_json(*EVAL, WINDOWS)["loss"]
    assert loss == pytest.approx(expected_loss(0, 6, offset=offset), rel=1e-5)


def test_a_given_array_takes_the_place_of_a_filling():
    save_decoder(["input_ids", "attention_mask"])
    mask = np.arange(6 * LENGTH).reshape(6, LENGTH) % 2
    np.save("mask.npy", mask)
    loss = run_json(*EVAL, WINDOWS, "--test-data=attention_mask=mask.npy")["loss"]
    offset = TABLES["attention_mask"][mask]
    assert loss == pytest.approx(expected_loss(0, 6, offset=offset), rel=1e-5)


def test_a_cache_switch_is_filled():
    save_decoder(extra_inputs=[make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1])])
    assert "'use_cache_branch' gets false" in run(*TRAIN, WINDOWS).stderr


@pytest.mark.parametrize("is_fixed", [False, True])
def test_as_many_positions_as_classes(is_fixed):
    save_decoder(["ids"], length=VOCABULARY if is_fixed else "length")
    flags = [] if is_fixed else [f"--sequence-length={VOCABULARY}"]
    loss = run_json(*EVAL, *flags)["loss"]
    assert loss == pytest.approx(expected_loss(0, 4, VOCABULARY), rel=1e-5)


def test_inspect_plans_for_the_length():
    save_decoder(TABLES, extra_inputs=[past("batch", 2, "past", 4)])
    flags = ("--loss=cross-entropy", f"--sequence-length={VOCABULARY}", "--batch-size=3")
    report = run_json("inspect", "model.onnx", *flags)
    shapes = [tensor["shape"] for tensor in report["plan"]["inputs"]]
    assert shapes == [[3, VOCABULARY]] * 4 + [[3, 2, 0, 4], [3, VOCABULARY]]
    assert report["plan_note"] is None


@pytest.mark.parametrize("signature", [b"\x1f\x8b\x08\x00", b"\x00\x00\x08\x01", b"PK\x03\x04"])
def test_tokens_that_spell_another_format_are_tokens(folder, signature):
    (folder / "tokens.bin").write_bytes(signature + bytes(20))
    assert_refused([*EVAL, WINDOWS], "the embedding")


@pytest.mark.parametrize(
    ("content", "flags", "fragments"),
    [
        (b"", [], ["empty"]),
        (bytes(21), [], ["21 bytes", "multiple of 2"]),
        (bytes(42), ["--token-type=u32"], ["42 bytes", "multiple of 4"]),
        (bytes(10), [], ["found 5 tokens", "one more"]),
        (bytes(20) + b"\7\0", [], ["token 10 is 7", "0 to 6", "'input_ids.table'"]),
        (b"\1\0" * 20, ["--token-type=u32"], ["token 0 is 65537", "--token-type"]),
    ],
)
def test_bad_files(folder, content, flags, fragments):
    (folder / "tokens.bin").write_bytes(content)
    assert_refused([*TRAIN, WINDOWS, *flags], "tokens.bin", *fragments)


def test_wide_tokens_read_as_narrow_get_a_warning():
    TOKENS.astype("<u4").tofile("tokens.bin")
    assert "probably needs --token-type u32" in run(*EVAL, WINDOWS).stderr


@pytest.mark.parametrize(
    ("model", "flags", "fragments"),
    [
        ({}, [], ["--sequence-length"]),
        ({"length": 4}, [WINDOWS], ["sequence-length is 5", "fixed length of 4"]),
        ({"classes": 3}, [WINDOWS], ["tokens.bin", "0 to 2 for the model's classes"]),
        ({"extra_inputs": [past("batch", 2, 3, 4)]}, [WINDOWS], ["empty past", "[?, 2, 3, 4]"]),
        ({"inputs": ["input_ids", "other"]}, [WINDOWS], ["no array for the input 'other'"]),
    ],
)
def test_models_that_do_not_fit(model, flags, fragments):
    save_decoder(**model)
    assert_refused([*TRAIN, *flags], *fragments)


def test_a_model_without_an_input_for_tokens(classifier):
    assert_refused([*TRAIN, WINDOWS], "no input for tokens")


def test_a_length_without_a_token_file_gets_a_warning():
    np.savez("data.npz", input_ids=TOKENS[None, :3], label=TOKENS[None, 1:4])
    result = run("eval", "model.onnx", "--test-data=data.npz", "--loss=cross-entropy", WINDOWS)
    assert "sequence-length has no effect" in result.stderr


def test_a_token_file_is_not_run_or_overwritten():
    assert_refused(["run", "model.onnx", "--input=tokens.bin", "--output-dir=out"], "not run")
    assert_refused([*TRAIN, WINDOWS, "--save-model=tokens.bin"], "holds data")

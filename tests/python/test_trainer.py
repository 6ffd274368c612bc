"""The Python Trainer on ONNX models, against NumPy."""

import copy
import ctypes
import gc
import json
import logging
import signal
import subprocess
import sys
import threading
import tracemalloc
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import trainwright
from mpi_runs import attempt_programs, needs_mpi, run_programs
from onnx.helper import make_node
from small_models import save_model
from trainwright import InvalidArgumentError, InvalidDataError, Trainer, _c

RATE = 0.1
ALL = slice(None)


def create(model="model.onnx", **options):
    defaults = {"loss": "cross-entropy", "optimizer": "sgd", "learning_rate": RATE, "threads": 1}
    return Trainer(model, **defaults | options)


def descended(classifier, steps=1, rows=ALL):
    weights = classifier.weights
    for _ in range(steps):
        gradients = classifier.gradients(weights, rows)
        weights = {name: weights[name] - RATE * gradients[name] for name in weights}
    return weights


def assert_weights(found, expected):
    assert set(found) == set(expected)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-6, err_msg=name)


# ---- Models, options and inputs ----


@pytest.mark.parametrize("read", [str, Path, lambda path: Path(path).read_bytes(), onnx.load])
def test_a_step_descends_from_any_form_of_model(classifier, read):
    trainer = create(read("model.onnx"))
    assert (trainer.input_names, trainer.output_names) == (("x", "label"), ("y",))
    assert trainer.train_step(classifier.x, classifier.label) == pytest.approx(classifier.loss())
    assert_weights(trainer.state_dict(), descended(classifier))


def test_inputs_come_in_any_form_and_layout(classifier):
    trainer, x, label = create(), classifier.x, classifier.label
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    trainer.train_step([x, label])
    trainer.train_step({"label": label, "x": x})
    trainer.train_step(label=label.tolist(), x=np.asfortranarray(x))
    trainer.train_step(x.astype(">f4"), label=np.repeat(label, 2)[::2])
    trainer.train_step(unaligned, label)
    assert_weights(trainer.state_dict(), descended(classifier, 5))


def test_dense_inputs_are_not_copied(classifier):
    x, label = np.tile(classifier.x, (1000, 1)), np.tile(classifier.label, 1000)
    trainer = create()
    tracemalloc.start()
    trainer.train_step(x, label)
    trainer.evaluate((x, label))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < label.nbytes / 2


def test_bad_inputs_are_named_and_change_nothing(classifier):
    trainer, x, label = create(), classifier.x, classifier.label
    trainer.eval_step(x, label)
    faults = [
        (InvalidDataError, "no tensor 'label'", (x,), {}),  # though the last batch had one
        (InvalidDataError, "'x' is f64", (x.astype(np.float64), label), {}),
        (InvalidDataError, "'x' holds complex64", (x.astype(np.complex64), label), {}),
        (InvalidDataError, "no examples", (x[:0], label[:0]), {}),
        (InvalidDataError, "label", (x, label + 3), {}),
        (TypeError, "found 3 inputs", (x, label, x), {}),
        (TypeError, "'labels', but the model takes 'x', 'label'", (x,), {"labels": label}),
        (TypeError, "both by position and by name", (x, label), {"x": x}),
        (trainwright.NotFoundError, "no output 'z'", (x, label), {"outputs": ["z"]}),
    ]
    for error, message, positional, named in faults:
        with pytest.raises(error, match=message):
            trainer.train_step(*positional, **named)
    assert_weights(trainer.state_dict(), classifier.weights)


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (InvalidArgumentError, "learning-rate", {"learning_rat": 1}),
        (InvalidArgumentError, "momentum", {"momentum": -1}),
        (InvalidArgumentError, "pass the data to fit", {"train_data": "data.npz"}),
        (InvalidArgumentError, "comma", {"parameter_group": {"match": "a,b"}}),
        (TypeError, "epochs is a list", {"epochs": [1]}),
        (ValueError, "null character", {"freeze": "bias\0"}),
        (TypeError, "loss_fn is only for a torch", {"loss_fn": max}),
        (TypeError, "the model is a int", {"model": 3}),
        (trainwright.NotFoundError, "absent.onnx", {"model": "absent.onnx"}),
        (trainwright.InvalidModelError, "ONNX", {"model": b"nonsense"}),
    ],
)
def test_bad_arguments_are_named(classifier, error, message, arguments):
    with pytest.raises(error, match=message):
        create(**arguments)


def test_keywords_override_a_configuration_and_groups_are_dicts(classifier):
    Path("options.json").write_text(json.dumps({"learning-rate": 9, "freeze": ["weight"]}))
    groups = [{"match": ["bias"], "learning_rate": np.float32(0)}]
    trainer = create(freeze=[], parameter_group=groups, shuffle=False, config=Path("options.json"))
    trainer.train_step(classifier.x, classifier.label)
    expected = descended(classifier) | {"bias": classifier.weights["bias"]}
    assert_weights(trainer.state_dict(), expected)


# ---- Steps ----


def test_outputs_are_copies_from_before_the_update(classifier):
    trainer, x, label = create(), classifier.x, classifier.label
    before = trainer.train_step(x, label, outputs=["y"])["y"]
    after = trainer.eval_step(x, outputs=["y"])["y"]
    weights = descended(classifier)
    assert trainer.eval_step(x, label) == pytest.approx(classifier.loss(weights))
    trainer.train_step(x * 2, label, outputs=["y"])
    trainer.close()
    np.testing.assert_allclose(before, classifier.logits(), atol=1e-5)
    np.testing.assert_allclose(after, classifier.logits(weights), atol=1e-5)


@pytest.mark.parametrize("outputs", [None, ["y"]])
def test_last_update_tells_accumulation_from_updates_and_overflows(classifier, outputs):
    trainer = create(gradient_accumulation_steps=2, learning_rate=5, loss_scale=2)
    trainer.set_learning_rate(RATE)
    events = []
    for scale, factor in (8, 1), (3e38, 1e3):
        trainer.set_loss_scale(scale)
        for rows in slice(12), slice(12, 24):
            trainer.train_step(classifier.x[rows] * factor, classifier.label[rows], outputs=outputs)
            events.append(trainer.last_update)
    assert [event and event.event for event in events] == [None, "update", None, "skip"]
    assert events[1].details["loss_scale"] == 8
    assert events[1].loss == pytest.approx(classifier.loss())
    assert trainer.update_count == 1
    assert_weights(trainer.state_dict(), descended(classifier))


def test_warnings_point_at_the_caller_and_notices_are_logged(classifier, caplog):
    with pytest.warns(trainwright.TrainingWarning, match="skipped") as caught:
        create().train_step(classifier.x * np.nan, classifier.label)
    assert caught[0].filename == __file__
    with caplog.at_level(logging.INFO, "trainwright"):
        create(checkpoint_dir="run", resume=True).fit("data.npz", progress_bar=False)
    assert "checkpoint" in caplog.text


# ---- State ----


def test_a_state_dict_holds_frozen_weights_and_loads_whole_or_not_at_all(classifier):
    trainer = create(freeze="bias")
    assert trainer.parameter_names == ("weight",)
    state = descended(classifier)
    with pytest.raises(InvalidDataError, match="lacks 'bias' and has the unknown 'b'"):
        trainer.load_state_dict({"weight": state["weight"], "b": 0})
    with pytest.raises(InvalidDataError, match=r"'bias' has the shape \(1, 3\)"):
        trainer.load_state_dict(state | {"bias": state["bias"][None]})
    assert_weights(trainer.state_dict(), classifier.weights)

    trainer.load_state_dict({"bias": state["bias"], "b": 0}, strict=False)
    assert_weights(trainer.state_dict(), classifier.weights | {"bias": state["bias"]})
    trainer.load_state_dict(state)
    trainer.save_as_onnx("saved.onnx")
    assert_weights(create("saved.onnx").state_dict(), state)


def test_frozen_bf16_weights_are_widened_and_rounded(folder):
    bf16 = ml_dtypes.bfloat16
    nodes = [make_node("Mul", ["x", "w"], ["y"])]
    save_model("model.onnx", nodes, {"x": ["n", 3]}, {"y": ["n", 3]}, {"w": np.ones(3, bf16)}, bf16)
    trainer = Trainer("model.onnx", freeze="w")
    values = np.array([1.00390625, 1.01171875, -3.14159], np.float32)  # two ties, which go to even
    trainer.load_state_dict({"w": values})
    output = trainer.eval_step(np.ones((1, 3), bf16), outputs=["y"])["y"]
    np.testing.assert_array_equal(output[0], values.astype(bf16).astype(np.float32))
    np.testing.assert_array_equal(trainer.state_dict()["w"].astype(bf16), values.astype(bf16))


def test_a_checkpoint_brings_back_moments_and_counters(classifier):
    first, second = create(optimizer="adam"), create(optimizer="adam")
    first.train_step(classifier.x, classifier.label)
    first.save_checkpoint(Path("checkpoint"))
    second.load_checkpoint("checkpoint")
    assert second.update_count == 1
    gradient = classifier.gradients(classifier.weights, ALL)["weight"]
    expected = {"moment1": 0.1 * gradient, "moment2": 0.001 * gradient**2}
    assert_weights(second.optimizer_state()["weight"], expected)
    assert create().optimizer_state() == {"weight": {}, "bias": {}}

    for trainer in first, second:
        trainer.train_step(classifier.x, classifier.label)
    np.testing.assert_equal(second.state_dict(), first.state_dict())


# ---- fit ----


@pytest.mark.parametrize("form", ["file", "tuple", "dict"])
def test_fit_trains_tests_and_draws_a_bar(classifier, capsys, form):
    arrays = {"x": classifier.x.astype(np.float64), "label": classifier.label}
    data = {"file": "data.npz", "tuple": tuple(arrays.values()), "dict": arrays}[form]
    trainer = create(epochs=3)
    epochs = trainer.fit(data, data, progress_bar=True)

    weights = descended(classifier, 3)
    assert_weights(trainer.state_dict(), weights)
    assert [epoch.epoch for epoch in epochs] == [1, 2, 3]
    assert epochs[-1].test == trainer.evaluate(data)
    assert epochs[-1].test.loss == pytest.approx(classifier.loss(weights))
    assert epochs[-1].test.accuracy == pytest.approx(classifier.accuracy(weights))
    shown = capsys.readouterr().err
    assert "epoch 1/3 [######..............] 1/3" in shown
    assert f"test loss {classifier.loss(weights):.4f}" in shown


def test_fit_refuses_what_is_not_arrays_of_one_length(classifier):
    with pytest.raises(TypeError, match="call train_step"):
        create().fit(iter([(classifier.x, classifier.label)]))
    with pytest.raises(InvalidDataError, match="23"):
        create().fit((classifier.x, classifier.label[1:]))


def test_a_callback_stops_fit_which_can_then_go_on(classifier):
    trainer = create(steps=5)
    trainer.fit("data.npz", callback=lambda progress: progress.step < 2, progress_bar=False)
    assert trainer.update_count == 2
    with pytest.raises(InvalidArgumentError, match="cannot close"):
        trainer.fit("data.npz", callback=lambda _: trainer.close(), progress_bar=False)
    with pytest.raises(InvalidArgumentError, match="during fit"):
        trainer.fit("data.npz", callback=lambda _: trainer.fit("data.npz"), progress_bar=False)
    trainer.fit("data.npz", progress_bar=False)
    assert_weights(trainer.state_dict(), descended(classifier, 5))


@pytest.fixture
def default_interrupts():
    """A process in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("default_interrupts")
def test_ctrl_c_stops_fit_after_a_checkpoint(classifier):
    trainer = create(steps=10**9, checkpoint_dir="run")
    has_begun = threading.Event()

    def interrupt():
        has_begun.wait()
        signal.raise_signal(signal.SIGINT)

    sender = threading.Thread(target=interrupt, daemon=True)
    sender.start()
    with pytest.raises(KeyboardInterrupt):
        trainer.fit("data.npz", callback=lambda _: has_begun.set(), progress_bar=False)
    sender.join()
    assert Path(f"run/step-{trainer.update_count:08}").is_dir()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.usefixtures("default_interrupts")
def test_ctrl_c_works_with_a_handler_that_a_callback_has_set_aside(classifier):
    set_aside = []

    def ignore_ctrl_c(_progress):
        set_aside.append(signal.signal(signal.SIGINT, signal.SIG_IGN))

    create(steps=1).fit("data.npz", callback=ignore_ctrl_c, progress_bar=False)
    signal.signal(signal.SIGINT, set_aside[0])
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


# ---- Lifetimes and threads ----


def test_a_closed_trainer_refuses_every_call(classifier):
    with create() as trainer:
        pass
    trainer.close()
    batch = classifier.x, classifier.label
    calls = [
        lambda: trainer.train_step(batch),
        lambda: trainer.eval_step(batch),
        lambda: trainer.fit(batch),
        lambda: trainer.evaluate(batch),
        lambda: trainer.set_learning_rate(1),
        lambda: trainer.load_state_dict(classifier.weights),
        lambda: trainer.save_as_onnx("saved.onnx"),
        lambda: trainer.last_update,
        lambda: trainer.update_count,
        trainer.state_dict,
        trainer.optimizer_state,
    ]
    for call in calls:
        with pytest.raises(InvalidArgumentError, match="closed"):
            call()


def test_a_trainer_keeps_no_input_and_is_freed_without_the_collector(classifier, monkeypatch):
    destroyed, destroy = [], _c.trainer_destroy
    monkeypatch.setattr(_c, "trainer_destroy", lambda handle: destroyed.append(destroy(handle)))
    trainer, x = create(steps=2), classifier.x.copy()
    with pytest.raises(TypeError, match="save_checkpoint"):
        copy.copy(trainer)
    trainer.train_step(x, classifier.label)
    trainer.fit((x, classifier.label), progress_bar=False)
    reference = weakref.ref(x)
    gc.disable()
    try:
        del x
        assert reference() is None
        del trainer
        assert len(destroyed) == 1
    finally:
        gc.enable()


def test_threads_take_turns_and_steps_release_the_gil(classifier):
    assert not _c.trainer_step._flags_ & ctypes._FUNCFLAG_PYTHONAPI
    trainer = create()

    def train():
        for _ in range(25):
            trainer.train_step(classifier.x.copy(), classifier.label.copy())
            trainer.eval_step(classifier.x[:3].copy(), outputs=["y"])

    threads = [threading.Thread(target=train) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    alone = create()
    for _ in range(75):
        alone.train_step(classifier.x, classifier.label)
    np.testing.assert_equal(trainer.state_dict(), alone.state_dict())


PREAMBLE = """
import sys, threading, numpy as np, trainwright
data = np.load("data.npz")
x, label = data["x"], data["label"]
options = dict(loss="cross-entropy", optimizer="sgd", learning_rate=0.1, momentum=0.5, threads=1)
"""


def test_a_process_may_end_during_a_step_and_needs_only_numpy(classifier):
    script = """
trainer = trainwright.Trainer("model.onnx", steps=10**9, **options)
has_begun = threading.Event()
keywords = dict(callback=lambda _: has_begun.set(), progress_bar=False)
threading.Thread(target=trainer.fit, args=[(x, label)], kwargs=keywords, daemon=True).start()
has_begun.wait()
assert not {"torch", "onnx"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", PREAMBLE + script], check=True, timeout=60)


@needs_mpi
def test_ranks_train_together_and_end_well_without_closing(classifier):
    script = """
trainer = trainwright.Trainer("model.onnx", zero_stage=1, **options)
rows = slice(4, None) if trainer.rank else slice(4)
assert not any(state["moment1"].any() for state in trainer.optimizer_state().values())
assert len(trainer.train_step(x[rows], label[rows], outputs=["y"])["y"]) == len(x[rows])
moments = {name: state["moment1"] for name, state in trainer.optimizer_state().items()}
np.savez(f"moments{trainer.rank}.npz", **moments)
np.savez(f"weights{trainer.rank}.npz", **trainer.state_dict())

second = trainwright.Trainer("model.onnx", steps=9, **options)
try:
    second.fit((x, label), callback=lambda progress: second.rank == 0 or progress.step < 2)
    assert second.rank == 1
except trainwright.CancelledError:
    assert second.rank == 0
assert 2 <= second.update_count < 9
"""
    run_programs([[sys.executable, "-c", PREAMBLE + script]] * 2)
    for rank in range(2):
        assert_weights(np.load(f"weights{rank}.npz"), descended(classifier))
        assert_weights(np.load(f"moments{rank}.npz"), classifier.gradients(classifier.weights, ALL))


@needs_mpi
def test_an_exception_on_one_rank_ends_the_job_before_the_timeout(classifier):
    script = """
with trainwright.Trainer("model.onnx", **options) as trainer:
    assert trainer.rank == 0, "only this rank fails"
    trainer.train_step(x, label)
"""
    result = attempt_programs([[sys.executable, "-c", PREAMBLE + script]] * 2)
    assert result.returncode != 0
    assert "AssertionError: only this rank fails" in result.stderr

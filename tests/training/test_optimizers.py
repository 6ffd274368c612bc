"""Optimizers, schedules, parameter groups and clipping agree with numpy."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import assert_refused, read_log, read_weights, run
from onnx.helper import make_node
from small_models import CLASSES, FEATURES, TRAIN, Classifier, linear_node, save_model
from update_rules import RATE, Comparison, adam, adamw, flags_for, lamb, scheduled_rates, sgd


@pytest.fixture(
    params=[
        ("reference", np.float64, 1e-11),
        ("cpu", np.float64, 1e-11),
        ("cpu", np.float32, 1e-5),
    ],
    ids=["reference-f64", "cpu-f64", "cpu-f32"],
)
def both(request, folder):
    device, dtype, tolerance = request.param
    return Comparison(Classifier.save(dtype=dtype), device, tolerance)


def without(settings, name):
    return {other: value for other, value in settings.items() if other != name}


MOMENTS = {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.01, "weight_decay": 0.1}


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        (sgd, {}),
        (sgd, {"momentum": 0.9}),
        (sgd, {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
        (adam, {}),
        (adam, MOMENTS | {"bias_correction": False}),
        (adamw, {}),
        (adamw, MOMENTS),
        (adamw, MOMENTS | {"decay_mode": "after-update"}),
        (adamw, {"epsilon": 0.01, "decay_mode": "after-update"}),
        (adamw, MOMENTS | {"decay_mode": "after-update", "bias_correction": False}),
        (lamb, {}),
        (lamb, MOMENTS | {"bias_correction": True}),
        (lamb, {"min_trust_ratio": 0.25, "max_trust_ratio": 0.3}),
    ],
)
def test_optimizer_matches_and_each_option_matters(both, rule, settings):
    found = both.train("--optimizer", rule.__name__, *flags_for(settings))
    both.assert_equal(found, both.expected(rule, settings))
    for name in settings:
        both.assert_different(found, both.expected(rule, without(settings, name)))


def test_adamw_with_gradients_below_epsilon(both):
    settings = {"epsilon": 1e-6, "weight_decay": 0.1}
    found = both.train(*flags_for(settings), loss="loss=cross-entropy,weight=1e-7", steps=10)

    def expected(**changes):
        def shrink(gradients):
            return {name: 1e-7 * gradient for name, gradient in gradients.items()}

        return both.expected(adamw, settings | changes, scheduled_rates(10), alter=shrink)

    both.assert_equal(found, expected())
    both.assert_different(found, expected(decay_mode="after-update"))


def test_lamb_with_a_zero_weight_and_a_zero_gradient(both):
    model = both.model
    model.weights["bias"][:] = 0
    model.x[:] = 0
    shapes = {"x": ["batch", FEATURES]}, {"y": ["batch", CLASSES]}
    save_model("model.onnx", [linear_node()], *shapes, model.weights, model.x.dtype)
    np.savez("data.npz", x=model.x, label=model.label)

    found = both.train("--optimizer", "lamb")
    both.assert_equal(found, both.expected(lamb))
    np.testing.assert_array_equal(found["weight"], model.weights["weight"])
    assert found["bias"].all()


# ---- Schedules ----


@pytest.mark.parametrize(
    "settings",
    [
        {"warmup_ratio": 0.25},
        {"lr_schedule": "linear"},
        {"lr_schedule": "linear", "warmup_ratio": 0.33},
        {"lr_schedule": "cosine", "warmup_ratio": 0.01},
        {"lr_schedule": "cosine", "warmup_ratio": 0.1, "lr_cycles": 1.75},
        {"lr_schedule": "poly", "warmup_ratio": 0.98},
        {"lr_schedule": "poly", "warmup_ratio": 0.1, "lr_end": 0.01, "lr_power": 2.5},
    ],
)
def test_schedule_matches_and_each_option_matters(both, settings):
    rates = scheduled_rates(**settings)
    found = both.train(*flags_for(settings))
    assert read_log("log.csv", "learning_rate") == pytest.approx(rates, rel=1e-8)
    both.assert_equal(found, both.expected(adamw, rates=rates))
    for name in settings.keys() - {"lr_schedule"}:
        others = scheduled_rates(**without(settings, name))
        both.assert_different(found, both.expected(adamw, rates=others))


def test_schedule_spans_the_updates_of_all_epochs(classifier):
    flags = ["--batch-size", 5, "--gradient-accumulation-steps", 2, "--epochs", 2]
    run(*TRAIN, *flags, "--learning-rate", RATE, "--lr-schedule", "linear", "--log-csv", "log.csv")
    assert read_log("log.csv", "learning_rate") == pytest.approx(scheduled_rates(6, "linear"))


# ---- Groups ----


@pytest.mark.parametrize(
    ("rule", "general", "own"),
    [
        (adamw, {"weight_decay": 0.1}, {"weight_decay": 0}),
        (adamw, MOMENTS, {"learning_rate": 0.2, "beta1": 0.5, "decay_mode": "after-update"}),
        (sgd, {}, {"momentum": 0.9, "nesterov": True}),
        (lamb, {"weight_decay": 0.1}, {"max_trust_ratio": 0.1, "bias_correction": True}),
    ],
)
def test_group_has_its_own_settings_and_the_common_schedule(both, rule, general, own):
    schedule = {"lr_schedule": "poly", "warmup_ratio": 0.2, "lr_end": 0.01}
    group = ",".join(["match=b*"] + [flag.removeprefix("--") for flag in flags_for(own)])
    flags = flags_for(general | schedule | {"optimizer": rule.__name__, "parameter_group": group})
    found = both.train(*flags)

    rates = scheduled_rates(**schedule)
    both.assert_equal(found, both.expected(rule, general, rates, own={"bias": own}))
    both.assert_different(found, both.expected(rule, general, rates))
    assert read_log("log.csv", "learning_rate") == pytest.approx(rates, rel=1e-8)


def test_last_group_has_a_parameter_whole(both):
    groups = [
        {"match": "linear", "learning_rate": 0.01, "weight_decay": 0.5},
        {"match": ["bi?s", "bias"], "beta2": 0.5, "bias_correction": False},
    ]
    Path("run.json").write_text(json.dumps({"parameter-group": groups}), encoding="utf-8")
    own = {"weight": without(groups[0], "match"), "bias": without(groups[1], "match")}
    both.assert_equal(both.train("--config", "run.json"), both.expected(adamw, own=own))


def test_tied_weights_are_grouped_by_either_name(folder):
    nodes = [
        make_node("MatMul", ["x", "first"], ["hidden"]),
        make_node("Gemm", ["hidden", "second", "bias"], ["y"]),
    ]
    square = np.eye(FEATURES, dtype=np.float32)
    weights = {"first": square, "second": 2 * square, "bias": square[0]}
    Classifier.save()
    save_model("model.onnx", nodes, {"x": ["batch", FEATURES]}, {"y": ["batch", FEATURES]}, weights)
    for name in ["first", "second"]:
        flags = ["--tie", "first=second", "--parameter-group", f"match={name},learning-rate=0"]
        run(*TRAIN, *flags, "--save-model", "out.onnx")
        saved = read_weights("out.onnx")
        np.testing.assert_array_equal(saved["second"], square)
        assert not np.array_equal(saved["bias"], weights["bias"])


def test_pattern_must_match_a_parameter_but_that_may_be_frozen(classifier):
    run(*TRAIN, "--freeze", "bias", "--parameter-group", "match=bias")
    assert_refused([*TRAIN, "--parameter-group", "match=bais"], "'bais' matches no", "mean 'bias'")

    nodes = [make_node("Gemm", ["x", "weight"], ["raw"]), make_node("Mul", ["raw", "scale"], ["y"])]
    weights = {"weight": classifier.weights["weight"], "scale": np.array(2, np.float32)}
    save_model("model.onnx", nodes, {"x": ["batch", FEATURES]}, {"y": ["batch", CLASSES]}, weights)
    assert_refused([*TRAIN, "--parameter-group", "match=sc*"], "matches 'scale' but no parameter")


# ---- Clipping ----


@pytest.mark.parametrize("rule", [sgd, adamw, lamb])
def test_clipping_scales_all_gradients_by_their_joint_norm(both, rule):
    limit = 1.2
    norms = []

    def clip(gradients):
        norms.append(np.sqrt(sum(np.sum(gradient**2) for gradient in gradients.values())))
        factor = min(1, limit / (norms[-1] + 1e-6))
        return {name: factor * gradient for name, gradient in gradients.items()}

    settings = {"weight_decay": 0.1}
    found = both.train("--optimizer", rule.__name__, "--max-grad-norm", limit, *flags_for(settings))
    both.assert_equal(found, both.expected(rule, settings, alter=clip))
    both.assert_different(found, both.expected(rule, settings))
    assert min(norms) < limit < max(norms)
    assert read_log("log.csv", "gradient_norm") == pytest.approx(norms, rel=1e-5)

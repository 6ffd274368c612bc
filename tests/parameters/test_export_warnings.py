"""What an export has lost for good is told, with the remedy."""

import numpy as np
import pytest
from harness import run_json
from onnx.helper import make_node
from weight_tools import (
    INSPECT,
    constant_node,
    from_call,
    mark_as_exported,
    normal,
    save_regression,
    step,
    trained,
)

pytestmark = pytest.mark.usefixtures("folder")
WEIGHT = {"fc.weight": normal(4, 4)}


def assert_warns(*fragments):
    (warning,) = run_json(*INSPECT)["warnings"]
    assert step()[1].count(warning) == 1
    for fragment in fragments:
        assert fragment in warning


def test_a_deleted_bias_is_told():
    layer = make_node("Gemm", ["x", "fc.weight"], ["y"])
    save_regression([from_call(layer, "linear", "%x, %p_fc_weight, %p_fc_bias")], WEIGHT)
    mark_as_exported(["fc.weight", "fc.bias"])
    assert_warns("deleted 'fc.bias',", "optimize=False", "dynamo=False")


def test_a_parameter_that_vanished_with_its_node_is_told():
    save_regression([make_node("MatMul", ["x", "fc.weight"], ["y"])], WEIGHT)
    mark_as_exported(["fc.weight", "gain"], buffers=["mask"])
    assert_warns("left out 'gain',", "unused", "optimize=False")


def test_what_an_unoptimized_export_left_out_is_not_told():
    nodes = [
        constant_node("two", np.float32(2)),
        make_node("MatMul", ["x", "fc.weight"], ["h"]),
        make_node("Mul", ["h", "two"], ["y"]),
    ]
    save_regression(nodes, WEIGHT)
    mark_as_exported(["other_name", "fc.weight"])
    assert run_json(*INSPECT)["warnings"] == []
    assert run_json(*INSPECT, "--train=fc.*")["warnings"] == []


def test_the_other_name_of_a_tied_weight_is_not_told():
    layer = make_node("MatMul", ["x", "fc.weight"], ["y"])
    save_regression([from_call(layer, "linear", "%x, %p_fc_weight", "twin")], WEIGHT)
    mark_as_exported(["twin.weight", "fc.weight"])
    assert run_json(*INSPECT)["warnings"] == []


def test_a_folded_batch_norm_is_told_and_its_layer_trains():
    weights = WEIGHT | {"x_bias": normal(4)}
    layer = make_node("Gemm", ["x", *weights], ["y"])
    from_call(layer, "batch_norm", "%linear, %p_bn_weight, %p_bn_bias", "bn")
    save_regression([layer], weights)
    mark_as_exported(["fc.weight", "fc.bias", "bn.weight", "bn.bias"], unmarked=["fc.weight"])
    assert_warns("batch norms into 'fc.weight'", "optimize=False")
    assert trained() == set(weights)


def test_a_parameter_folded_into_something_else_is_told():
    weights = {"exp": normal(4), "view_1": normal(4, seed=1)}
    save_regression([make_node("Sum", ["x", *weights], ["y"])], weights)
    mark_as_exported(["log_scale", "shift"], folded={"exp": ["log_scale"], "view_1": ["shift"]})
    assert_warns("folded 'log_scale' into something else", "optimize=False")


def test_a_warning_names_a_parameter_once():
    weights = {f"exp_{i}": normal(4, seed=i) for i in range(4)}
    save_regression([make_node("Sum", ["x", *weights], ["y"])], weights)
    mark_as_exported(["h"], folded={name: ["h"] for name in weights})
    assert_warns("folded 'h' into something else")


def test_a_batch_norm_that_lost_its_training_mode_is_told():
    weights = {name: np.ones(4, np.float32) for name in ("scale", "bias", "mean", "variance")}
    norm = make_node("BatchNormalization", ["x", *weights], ["y"])
    save_regression([from_call(norm, "_native_batch_norm_legit_functional", "%x", "bn")], weights)
    assert_warns("'bn' in evaluation mode", "dynamo=False")


@pytest.mark.parametrize("trace", ["node", "call"])
@pytest.mark.parametrize("other_is_on", [False, True])
def test_dropout_that_is_off_is_told_only_if_other_dropout_is_on(trace, other_is_on):
    weights = WEIGHT | {"ratio": np.float32(0.1), "mode": np.array(other_is_on)}
    lost = make_node("Dropout", ["h", "ratio"], ["attended"])
    if trace == "call":
        lost = make_node("Softmax", ["h"], ["attended"])
        from_call(lost, "scaled_dot_product_attention", "%h, %h, %h, None, 0.1")
    nodes = [
        make_node("MatMul", ["x", "fc.weight"], ["h"]),
        lost,
        make_node("Dropout", ["attended", "ratio", "mode"], ["y"]),
    ]
    save_regression(nodes, weights)
    if other_is_on:
        assert_warns("dropout is off in 'attended'", 'attn_implementation="eager"')
    else:
        assert run_json(*INSPECT)["warnings"] == []

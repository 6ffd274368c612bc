"""Which initializers train, by the file and by --freeze and --train."""

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_weights, run, run_json
from onnx.helper import make_node
from small_models import save_model
from weight_tools import (
    INSPECT,
    TRAIN,
    assert_close,
    constant_node,
    decisions,
    mark_as_exported,
    moved,
    mse_gradient,
    normal,
    save_regression,
    step,
    trained,
)

pytestmark = pytest.mark.usefixtures("folder")
STATISTICS = {"bn.mean", "bn.var"}


@pytest.fixture
def network(folder):
    """A layer, a batch norm in training mode and a head, among tensors that are no weights."""
    weights = {
        "body.weight": normal(4, 4),
        "bn.weight": normal(4, seed=1),
        "bn.bias": normal(4, seed=2),
        "bn.mean": normal(4, seed=3),
        "bn.var": np.ones(4, np.float32),
        "fc.weight": normal(4, 4, seed=4),
        "fc.bias": normal(4, seed=5),
        "fc.scale": np.float32(0.5),
        "fc.mask": np.array([0, 0, 0, -np.inf], np.float32),
        "shape": np.array([-1, 4]),
        "unused": normal(3),
    }
    norm_inputs = ["h", "bn.weight", "bn.bias", "bn.mean", "bn.var"]
    nodes = [
        make_node("Transpose", ["body.weight"], ["turned"], name="turn"),
        make_node("MatMul", ["x", "turned"], ["h"], name="first"),
        make_node("BatchNormalization", norm_inputs, ["n", "m", "v"], "norm", training_mode=1),
        make_node("Gemm", ["n", "fc.weight", "fc.bias"], ["scores"], name="last"),
        make_node("Mul", ["scores", "fc.scale"], ["scaled"]),
        make_node("Add", ["scaled", "fc.mask"], ["masked"]),
        make_node("Softmax", ["masked"], ["shares"]),
        make_node("Reshape", ["shares", "shape"], ["y"]),
    ]
    save_regression(nodes, weights)
    return weights


BODY = {"body.weight", "bn.weight", "bn.bias"}
HEAD = {"fc.weight", "fc.bias"}


def test_only_real_weights_train_and_each_decision_has_a_reason(network):
    assert moved(network) == BODY | HEAD | STATISTICS
    found = decisions()
    assert trained() == BODY | HEAD
    reasons = {
        "bn.mean": "statistic",
        "fc.scale": "scalar",
        "fc.mask": "infinities",
        "shape": "not a float",
        "unused": "does not depend",
    }
    for name, reason in reasons.items():
        assert reason in found[name]["reason"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--freeze=body.*", "--freeze=bn.bias"], HEAD | STATISTICS | {"bn.weight"}),
        (["--freeze=first"], HEAD | STATISTICS | {"bn.weight", "bn.bias"}),
        (["--freeze=norm"], HEAD | STATISTICS | {"body.weight"}),
        (["--freeze=bn.mean", "--freeze=bn.var"], BODY | HEAD),
        (["--freeze=*", "--train=fc.*"], HEAD),
        (["--freeze=*", "--train=bn.*"], STATISTICS | {"bn.weight", "bn.bias"}),
        (["--freeze=*", "--train=fc.*", "--freeze=fc.bias"], {"fc.weight"}),
        (["--freeze=*", "--train=fc.scale"], {"fc.scale"}),
        (["--freeze=*", "--train=*sc?le"], {"fc.scale"}),
        (["--freeze=[bd]*"], HEAD),
    ],
)
def test_patterns_choose_what_changes(network, flags, expected):
    assert moved(network, *flags) == expected


def test_freezing_leaves_the_other_gradients_as_they_were(network):
    whole, _ = step()
    head_only, _ = step("--freeze=*", "--train=fc.*")
    for name in HEAD:
        assert_close(head_only[name], whole[name])


@pytest.mark.parametrize(
    ("flag", "fragments"),
    [
        ("--freeze=fc.wieght", ["freeze", "'fc.wieght'", "did you mean 'fc.weight'"]),
        ("--train=bdy.*", ["train", "'bdy.*'", "did you mean"]),
        ("--train=shape", ["'shape' is i64", "only floats"]),
        ("--freeze=*", ["no parameter"]),
    ],
)
def test_a_useless_pattern_is_an_error(network, flag, fragments):
    assert_refused([*TRAIN, "--loss=mse", flag], *fragments)


def test_an_operand_that_configures_an_op_cannot_be_trained():
    weights = {"w": normal(4, 4), "ratio": np.float32(0.5)}
    nodes = [make_node("MatMul", ["x", "w"], ["h"]), make_node("Dropout", ["h", "ratio"], ["y"])]
    save_regression(nodes, weights)
    assert_refused([*INSPECT, "--train=ratio"], "'ratio' configures an op")


def test_brackets_in_names_match_literally():
    weights = {"w[0].a": normal(4, 4), "w0.a": normal(4, 4, seed=1)}
    nodes = [make_node("MatMul", ["x", "w[0].a"], ["h"]), make_node("MatMul", ["h", "w0.a"], ["y"])]
    save_regression(nodes, weights)
    assert trained("--freeze=w[0].a") == trained("--freeze=w[0].*") == {"w0.a"}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_infinity_is_found_in_every_type(dtype):
    largest = np.full(4, np.finfo(dtype).max, dtype)
    weights = {"mask": np.array([0, 0, 0, -np.inf], dtype), "large": largest}
    nodes = [make_node("Sum", ["x", "mask", "large"], ["y"])]
    save_model("model.onnx", nodes, {"x": [1, 4]}, {"y": [1, 4]}, weights, dtype)
    assert trained() == {"large"}


def test_weights_train_behind_transpose_and_identity_and_as_named_constant_nodes():
    weights = {"turned": normal(4, 4), "copied": normal(4, 4, seed=1)}
    matrix, bias = normal(4, 4, seed=2), normal(4)
    nodes = [
        constant_node("matrix", matrix),
        make_node("Constant", [], ["bias"], name="bias_node", value_floats=bias.tolist()),
        constant_node("half", np.float32(0.5)),
        make_node("Transpose", ["turned"], ["a"]),
        make_node("Identity", ["copied"], ["b"]),
        make_node("MatMul", ["x", "a"], ["h"]),
        make_node("MatMul", ["h", "b"], ["features"]),
        make_node("Gemm", ["features", "matrix", "bias"], ["scores"]),
        make_node("Mul", ["scores", "half"], ["y"]),
    ]
    x, label = save_regression(nodes, weights)
    assert moved(weights) == set(weights)
    assert list(onnx.load("saved.onnx").graph.node) == nodes

    flags = ("--train=mat*", "--train=bias_node")
    assert run_json(*INSPECT, *flags)["parameter_count"] == 3 * 16 + 4
    assert set(decisions(*flags)) == {*weights, "matrix", "bias"}
    after, _ = step(*flags)
    saved = onnx.load("saved.onnx").graph.node
    assert set(after) == set(weights)
    assert list(saved[2:]) == nodes[2:]
    features = x @ weights["turned"].T @ weights["copied"]
    gradient = mse_gradient((features @ matrix + bias) / 2, label) / 2
    values = [onnx.numpy_helper.to_array(node.attribute[0].t) for node in saved[:2]]
    assert_close(values[0], matrix - features.T @ gradient)
    assert_close(values[1], bias - gradient.sum(axis=0))


def test_a_model_with_nothing_to_train_is_an_error():
    save_regression([constant_node("w", normal(4, 4)), make_node("MatMul", ["x", "w"], ["y"])], {})
    assert_refused([*TRAIN, "--loss=mse"], "no parameter")


def test_the_exporters_marks_decide_and_folded_weights_go_by_their_source():
    vectors = ["gain", "buffer", "table", "plain", "zeros"]
    weights = {"val_1": normal(4, 4)} | {name: normal(4, seed=i) for i, name in enumerate(vectors)}
    weights["zeros"][:] = 0
    nodes = [make_node("MatMul", ["x", "val_1"], ["h"]), make_node("Sum", ["h", *vectors], ["y"])]
    save_regression(nodes, weights)
    folded = {"val_1": ["fc.weight"], "table": ["buffer", "cos"], "zeros": ["gain", "val_2"]}
    mark_as_exported(["fc.weight", "gain"], ["buffer"], folded)

    assert moved(weights) == {"val_1", "gain"}
    assert decisions()["val_1"]["source"] == "fc.weight"
    assert "fc.weight (val_1)" in run(*INSPECT).stdout
    assert moved(weights, "--freeze=fc.*", "--train=buffer") == {"gain", "buffer"}
    assert "also makes parameters of 'buffer'" in step("--train=buf*")[1]


def test_training_only_the_head_plans_no_moments_and_keeps_no_activations():
    width, depth = 128, 12
    weights = {f"layer{i}": normal(width, width, seed=i) for i in range(depth)}
    weights["head"] = normal(width, 2)
    nodes, latest = [], "x"
    for name in weights:
        nodes.append(make_node("MatMul", [latest, name], [f"{name}.product"]))
        nodes.append(make_node("Tanh", [f"{name}.product"], [latest := f"{name}.out"]))
    save_model("model.onnx", nodes, {"x": [1024, width]}, {latest: [1024, 2]}, weights)

    def memory(*flags):
        (planned,) = run_json(*INSPECT, "--loss=mse", "--device=cpu", *flags)["plan"]["memory"]
        return planned

    whole, head_only = memory(), memory("--freeze=layer*")
    weight_bytes = sum(array.nbytes for array in weights.values())
    counter_bytes = whole["variable_bytes"] - 3 * weight_bytes
    assert 0 <= counter_bytes < weights["head"].nbytes
    moment_bytes = 2 * weights["head"].nbytes
    assert head_only["variable_bytes"] == weight_bytes + moment_bytes + counter_bytes
    assert head_only["arena_bytes"] < whole["arena_bytes"] / 3


@pytest.mark.parametrize("element_type", [onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16])
def test_updates_smaller_than_a_narrow_weights_spacing_add_up(element_type):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type)
    nodes = [
        make_node("Cast", ["w"], ["wide"], to=onnx.TensorProto.FLOAT),
        make_node("Mul", ["x", "wide"], ["terms"]),
        make_node("ReduceSum", ["terms"], ["loss"], keepdims=0),
    ]
    save_model("model.onnx", nodes, {"x": [1, 2]}, {"loss": []}, {"w": np.ones(2, dtype)})
    np.savez("data.npz", x=np.array([[1, 2]], np.float32))
    run(*TRAIN, "--optimizer=sgd", f"--learning-rate={2**-14}", "--steps=128")
    saved = read_weights("saved.onnx")["w"]
    assert saved.dtype == dtype
    assert saved.astype(np.float32).tolist() == [1 - 2**-7, 1 - 2**-6]

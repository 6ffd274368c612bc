"""Functions, branches and loops through the command: training, saving and reports."""

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import read_weights, run, run_json

pytestmark = pytest.mark.usefixtures("folder")

HEADER = '<ir_version: 10, opset_import: ["": 17, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 17, "local": 1]>'


def save(text, header=HEADER):
    onnx.save(onnx.parser.parse_model(header + text), "model.onnx")


def train(x, batch_size):
    """One epoch of SGD at the rate 1."""
    np.save("x.npy", x)
    run(
        *("train", "model.onnx", "--train-data=x=x.npy", f"--batch-size={batch_size}"),
        *("--no-shuffle", "--epochs=1", "--optimizer=sgd", "--learning-rate=1"),
        "--save-model=trained.onnx",
    )
    return read_weights("trained.onnx")


@pytest.mark.parametrize("test", ["Size(x)", "ReduceSum<keepdims = 0>(x)"], ids=["shape", "data"])
def test_one_trainer_takes_both_branches(test):
    save(f"""
        model (float[N, 2] x) => (float loss) <float[2] w = {{3, 5}}> {{
            measure = {test}
            real = Cast<to = 1>(measure)
            three = Constant<value = float {{3}}>()
            large = Greater(real, three)
            y = If(large) <
                then_branch = product () => (float[N, 2] a) {{ a = Mul(x, w) }},
                else_branch = square () => (float[2] b) {{ s = Mul(w, w)  b = Add(s, x) }}
            >
            loss = ReduceSum<keepdims = 0>(y)
        }}""")
    x = np.array([[1, 2], [4, 1], [1, 1]], np.float32)
    after_product = np.array([3, 5]) - x[:2].sum(axis=0)
    np.testing.assert_array_equal(train(x, batch_size=2)["w"], after_product - 2 * after_product)


def test_modes_that_callers_pass_in_are_saved_for_inference():
    save(f"""
        model (float[N, 1] x) => (float loss)
            <float[1] scale = {{2}}, float[1] mean = {{1}}, float[1] variance = {{4}}> {{
            on = Constant<value = bool {{1}}>()
            y = local.Block<training = 1>(x, scale, mean, variance, on)
            loss = ReduceSum<keepdims = 0>(y)
        }}
        {FUNCTION} Block <training> (x, s, m, v, drop) => (y) {{
            normal, new_m, new_v = BatchNormalization<
                training_mode: int = @training, momentum = 0.5, epsilon = 0.0>(x, s, s, m, v)
            y = Dropout(normal, "", drop)
        }}""")
    weights = train(np.array([[2], [8]], np.float32), batch_size=2)
    assert (weights["mean"], weights["variance"]) == ((1 + 5) / 2, (4 + 18) / 2)

    onnx.checker.check_model("trained.onnx", full_check=True)
    x = np.arange(64, dtype=np.float32).reshape(-1, 1)
    (loss,) = onnxruntime.InferenceSession("trained.onnx").run(None, {"x": x})
    expected = weights["scale"] * ((x - 3) / np.sqrt(11) + 1)
    assert loss == pytest.approx(expected.sum(), rel=1e-5)


def test_only_functions_need_import_the_default_domain():
    graph = "model (float[2] x) => (float[2] y) { y = local.F(x) }"
    header = '<ir_version: 10, opset_import: ["local": 1]>'
    save(f"{graph} {FUNCTION} F (a) => (b) {{ b = Neg(a) }}", header)
    assert run_json("inspect", "model.onnx")["unsupported"] == []


def test_inspect_lists_each_node_that_lowering_refuses():
    save(f"""
        model (float[1, 1, 1, 1, 1, 1] x) => (float y) {{
            a = Conv(x, x)
            b = local.F(x)
            y = Add(a, b)
        }}
        {FUNCTION} F (x) => (inner) {{ inner = Conv(x, x) }}""")
    reason = "there are 4 spatial axes; at most 3 are supported"
    assert run_json("inspect", "model.onnx", status=2)["unsupported"] == [
        {"node": "a", "op": "Conv", "reason": reason},
        {"node": "inner", "op": "Conv", "reason": f"in local.F 'b': {reason}"},
    ]


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("(seq(float[1]) x) => (int64 y) { y = SequenceLength(x) }", "input 'x': it is a sequence"),
        ("(optional(float[1]) x) => (float y) { y = Identity(x) }", "input 'x': it is an optional"),
        ("(float x) => (seq(float) y) { y = SequenceConstruct(x) }", "'y': it is a sequence"),
    ],
)
def test_only_tensors_enter_and_leave_a_model(graph, reason):
    save(f"model {graph}")
    (node,) = run_json("inspect", "model.onnx", status=2)["unsupported"]
    assert reason in node["reason"]

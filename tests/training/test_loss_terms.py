"""Three heads with weighted losses, and a fourth that is not used."""

import numpy as np
import onnx
import pytest
from harness import assert_refused, read_log, read_weights, run, run_json
from library import Trainer
from onnx.helper import make_node
from small_models import log_softmax, negative_log_likelihood, save_model

EXAMPLES, WIDTH = 6, 3
HEADS = ("size", "flags", "kind", "unused")
FACTORS = {"size": 0.5, "flags": 2.0, "kind": 0.25}
TERMS = (
    "--loss-term=output=size,loss=mse,label=sizes,weight=0.5",
    "--loss-term=output=flags,loss=bce,label=flag_values,weight=2",
    "--loss-term=name=class,output=kind,loss=cross-entropy,label=kinds,weight=0.25",
)
TRAIN = ("train", "model.onnx", "--train-data=data.npz")
ONE_STEP = ("--optimizer=sgd", "--learning-rate=1", "--save-model=out.onnx", "--log-csv=log.csv")


class Heads:
    def __init__(self):
        random = np.random.default_rng(0)
        self.weights = {f"{head}.w": random.normal(size=(WIDTH, WIDTH)) for head in HEADS}
        self.data = {
            "x": random.normal(size=(EXAMPLES, WIDTH)),
            "sizes": random.normal(size=(EXAMPLES, WIDTH)),
            "flag_values": random.integers(2, size=(EXAMPLES, WIDTH)).astype(np.float64),
            "kinds": random.integers(WIDTH, size=EXAMPLES),
        }
        self.nodes = [make_node("MatMul", ["x", f"{head}.w"], [head]) for head in HEADS]
        shape = ["batch", WIDTH]
        outputs = dict.fromkeys(HEADS, shape)
        save_model("model.onnx", self.nodes, {"x": shape}, outputs, self.weights, np.float64)
        np.savez("data.npz", **self.data)

    def terms(self):
        """Each term's value, and its gradient with respect to its head's output."""
        size, flags, kind = (self.data["x"] @ self.weights[f"{head}.w"] for head in FACTORS)
        error, targets, kinds = (
            size - self.data["sizes"],
            self.data["flag_values"],
            self.data["kinds"],
        )
        return {
            "size": (np.mean(error**2), 2 * error / error.size),
            "flags": (
                np.mean(np.logaddexp(0, flags) - flags * targets),
                (1 / (1 + np.exp(-flags)) - targets) / flags.size,
            ),
            "kind": (
                negative_log_likelihood(log_softmax(kind), kinds),
                (np.exp(log_softmax(kind)) - np.eye(WIDTH)[kinds]) / EXAMPLES,
            ),
        }

    def total(self):
        return sum(FACTORS[head] * value for head, (value, _) in self.terms().items())

    def assert_stepped(self):
        trained = read_weights("out.onnx")
        np.testing.assert_array_equal(trained["unused.w"], self.weights["unused.w"])
        for head, (_, gradient) in self.terms().items():
            expected = self.weights[f"{head}.w"] - FACTORS[head] * self.data["x"].T @ gradient
            np.testing.assert_allclose(trained[f"{head}.w"], expected, atol=1e-12)


@pytest.fixture
def heads(folder):
    return Heads()


@pytest.mark.parametrize("flags", [(), ("--batch-size=4", "--gradient-accumulation-steps=2")])
def test_attached_terms_are_weighted_and_logged(heads, flags):
    run(*TRAIN, *TERMS, *ONE_STEP, *flags)
    heads.assert_stepped()
    assert read_log("log.csv", "loss") == pytest.approx([heads.total()])
    for column, (value, _) in zip(("size", "flags", "class"), heads.terms().values(), strict=True):
        assert read_log("log.csv", f"loss:{column}") == pytest.approx([value])


def test_terms_are_evaluated(heads):
    metrics = run_json("eval", "model.onnx", "--test-data=data.npz", *TERMS, "--batch-size=4")
    assert metrics["loss"] == pytest.approx(heads.total(), rel=1e-12)


def test_terms_inside_the_graph(heads):
    nodes = [
        *heads.nodes,
        make_node("Sub", ["size", "sizes"], ["error"]),
        make_node("Mul", ["error", "error"], ["squares"]),
        make_node("ReduceMean", ["squares"], ["mse"], keepdims=0),
        make_node("Softplus", ["flags"], ["soft"]),
        make_node("Mul", ["flags", "flag_values"], ["hits"]),
        make_node("Sub", ["soft", "hits"], ["surprises"]),
        make_node("ReduceMean", ["surprises"], ["bce"], keepdims=0),
        make_node("Cast", ["kinds"], ["classes"], to=onnx.TensorProto.INT64),
        make_node("SoftmaxCrossEntropyLoss", ["kind", "classes"], ["entropy"]),
    ]
    inputs = {name: ["batch", *array.shape[1:]] for name, array in heads.data.items()}
    outputs = {"mse": [], "bce": [], "entropy": []}
    save_model("model.onnx", nodes, inputs, outputs, heads.weights, np.float64)
    np.savez("data.npz", **{name: array.astype(np.float64) for name, array in heads.data.items()})

    factors = zip(outputs, FACTORS.values(), strict=True)
    run(*TRAIN, *(f"--loss-term=output={name},weight={w}" for name, w in factors), *ONE_STEP)
    heads.assert_stepped()


def test_terms_computed_by_the_caller(heads):
    with Trainer("model.onnx", optimizer="sgd", learning_rate=1) as trainer:
        trainer.forward(list(FACTORS), x=heads.data["x"])
        terms = heads.terms()
        trainer.backward(**{head: FACTORS[head] * terms[head][1] for head in terms})
        trainer.update()
        trainer.save("out.onnx")
    heads.assert_stepped()


def test_positions_choose_what_is_labelled(folder):
    random = np.random.default_rng(0)
    logits = random.normal(size=(2, 5, 4))
    nodes = [make_node("Add", ["x", "logits"], ["y"])]
    save_model("model.onnx", nodes, {"x": [2, 5, 4]}, {"y": [2, 5, 4]}, {"logits": logits}, "f8")
    places, label = np.array([[1, 4, 0], [2, 0, 0]]), np.array([[3, 1, 0], [2, 0, 0]])
    np.savez("data.npz", x=np.zeros_like(logits), places=places, label=label)

    run(
        *TRAIN,
        "--loss-term=loss=cross-entropy,positions=places,ignore=0",
        "--no-shuffle",
        *ONE_STEP,
    )
    chosen = log_softmax(logits[[0, 0, 1], [1, 4, 2]])
    assert read_log("log.csv", "loss") == pytest.approx(
        [negative_log_likelihood(chosen, [3, 1, 2])]
    )
    moved = np.any(read_weights("out.onnx")["logits"] != logits, axis=2)
    assert np.argwhere(moved).tolist() == [[0, 1], [0, 4], [1, 2]]


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        (["--loss-term=output=sizes"], "the nearest is 'size'"),
        (["--loss-term=wieght=2"], "did you mean 'weight'"),
        (["--loss-term=loss=mes"], "did you mean 'mse'"),
        (["--loss-term=weight=heavy"], "expected a finite number"),
        (["--loss-term=mse"], "expected KEY=VALUE"),
        (["--loss-term=label=sizes"], "a label needs a loss"),
        (["--loss-term=output=size"], "expected one float"),
        ([TERMS[0], TERMS[0]], "two terms are called 'size'"),
        ([TERMS[0], "--loss=mse"], "not both"),
    ],
)
def test_bad_terms(heads, flags, fragment):
    assert_refused((*TRAIN, *flags), fragment)

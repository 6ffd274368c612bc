"""Small ONNX models and data, with numpy's account of what they compute."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx.helper import make_node

FEATURES, CLASSES = 4, 3


def save_model(path, nodes, inputs, outputs, weights=None, dtype=np.float32, types=None):
    """inputs and outputs map names to shapes, weights to arrays, and types to other dtypes."""

    def element_type(name):
        return onnx.helper.np_dtype_to_tensor_dtype(np.dtype((types or {}).get(name, dtype)))

    def describe(shapes):
        return [
            onnx.helper.make_tensor_value_info(name, element_type(name), shape)
            for name, shape in shapes.items()
        ]

    initializers = [
        onnx.numpy_helper.from_array(array, name) for name, array in (weights or {}).items()
    ]
    graph = onnx.helper.make_graph(nodes, "test", describe(inputs), describe(outputs), initializers)
    domains = {node.domain for node in nodes} - {""}
    opsets = [onnx.helper.make_opsetid(domain, 1) for domain in sorted(domains)]
    opsets.append(onnx.helper.make_opsetid("", 17))
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="tests")
    onnx.save(model, path)


def linear_node():
    return make_node("Gemm", ["x", "weight", "bias"], ["y"], name="linear")


def log_softmax(logits):
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def negative_log_likelihood(log_probabilities, label):
    return -log_probabilities[np.arange(len(label)), label].mean()


@dataclass
class Classifier:
    """The model y = x weight + bias in model.onnx, with examples for it in data.npz."""

    weights: dict
    x: np.ndarray
    label: np.ndarray

    @classmethod
    def save(cls, examples=24, batch="batch", dtype=np.float32):
        random = np.random.default_rng(0)
        weights = {
            "weight": random.normal(size=(FEATURES, CLASSES)).astype(dtype),
            "bias": random.normal(size=CLASSES).astype(dtype),
        }
        x = random.normal(size=(examples, FEATURES)).astype(dtype)
        label = x[:, :CLASSES].argmax(axis=1)
        shapes = {"x": [batch, FEATURES]}, {"y": [batch, CLASSES]}
        save_model("model.onnx", [linear_node()], *shapes, weights, dtype)
        np.savez("data.npz", x=x, label=label)
        return cls(weights, x, label)

    def logits(self, weights=None):
        weights = weights or self.weights
        return self.x.astype(np.float64) @ weights["weight"] + weights["bias"]

    def loss(self, weights=None, rows=slice(None)):
        return negative_log_likelihood(log_softmax(self.logits(weights)[rows]), self.label[rows])

    def accuracy(self, weights=None):
        return (self.logits(weights).argmax(axis=1) == self.label).mean()

    def gradients(self, weights, rows):
        """Of the mean cross-entropy over the rows."""
        errors = np.exp(log_softmax(self.logits(weights))) - np.eye(CLASSES)[self.label]
        errors = errors[rows] / len(errors[rows])
        return {"weight": self.x[rows].T @ errors, "bias": errors.sum(axis=0)}


# The commands for a saved Classifier.
TRAIN = ("train", "model.onnx", "--train-data", "data.npz", "--loss", "cross-entropy")
EVAL = ("eval", "model.onnx", "--test-data", "data.npz", "--loss", "cross-entropy")

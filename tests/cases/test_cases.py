"""Training agrees with what PyTorch computed for the models in fixtures/."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import DEVICE_FLAGS, read_log, read_weights, run

FIXTURES = Path(__file__).with_name("fixtures")
FOLDERS = sorted(path for path in FIXTURES.iterdir() if path.is_dir())

# A gradient is read from the change in the weights. A large step keeps their rounding out of it.
SGD_RATE = 32
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Case:
    folder: Path
    device: str

    @property
    def description(self):
        return json.loads((self.folder / "case.json").read_text())

    @property
    def model(self):
        return self.folder / "model.onnx"

    @property
    def gradients(self):
        with np.load(self.folder / "gradients.npz") as arrays:
            return dict(arrays)

    def train(self, *flags):
        loss = self.description["loss"]
        run(
            "train",
            self.model,
            f"--train-data={self.folder / 'train.npz'}",
            f"--batch-size={self.description['batch_size']}",
            "--no-shuffle",
            *([f"--loss={loss}"] if loss else []),
            *(f"--freeze={pattern}" for pattern in self.description["freeze"]),
            *DEVICE_FLAGS[self.device],
            *flags,
        )


@pytest.fixture(
    scope="module",
    params=[Case(folder, device) for folder in FOLDERS for device in DEVICE_FLAGS],
    ids=lambda case: f"{case.folder.name}-{case.device}",
)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def stepped_model(case, tmp_path_factory):
    """The path of the model as saved after one step of plain SGD."""
    path = tmp_path_factory.mktemp("sgd") / "stepped.onnx"
    case.train(
        "--optimizer=sgd", f"--learning-rate={SGD_RATE}", "--steps=1", f"--save-model={path}"
    )
    return path


def running_statistics(path):
    """Those of the batch norms that are in training mode, which have further outputs."""
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == "BatchNormalization"]
    return {name for node in nodes if len(node.output) > 1 for name in node.input[3:]}


def constants_of(path, changing):
    initializers = {
        name: (array.dtype, array.shape, array.tobytes())
        for name, array in read_weights(path).items()
        if name not in changing
    }
    return initializers, [node for node in onnx.load(path).graph.node if node.op_type == "Constant"]


def test_sgd_follows_the_gradients(case, stepped_model):
    before, after = read_weights(case.model), read_weights(stepped_model)
    gradients = case.gradients
    # Small entries are sums that cancel, so their errors scale with the large ones.
    largest = max(np.abs(gradient).max() for gradient in gradients.values())

    for name, expected in gradients.items():
        assert after[name].shape == expected.shape, name
        found = (before[name].astype(np.float64) - after[name]) / SGD_RATE
        np.testing.assert_allclose(
            found, expected, rtol=TOLERANCE, atol=1e-5 * largest, equal_nan=False, err_msg=name
        )


def test_constants_stay_as_they_were(case, stepped_model):
    changing = case.gradients.keys() | running_statistics(case.model)
    assert constants_of(stepped_model, changing) == constants_of(case.model, changing)


def test_saved_model_is_valid_and_keeps_its_interface(case, stepped_model):
    onnx.checker.check_model(stepped_model, full_check=True)
    saved, original = onnx.load(stepped_model).graph, onnx.load(case.model).graph
    assert saved.input == original.input
    assert saved.output == original.output


def test_adamw_gives_the_losses(case, tmp_path):
    expected = case.description["adamw_losses"]
    log = tmp_path / "log.csv"
    case.train(
        "--optimizer=adamw",
        "--learning-rate=0.003",
        "--weight-decay=0.01",
        f"--steps={len(expected)}",
        f"--log-csv={log}",
    )
    assert read_log(log, "loss") == pytest.approx(expected, rel=TOLERANCE)

"""A workload's exported files, which are kept until what they are made from changes."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from bench.process import ROOT, module_command, output_of
from bench.workloads import Workload, to_json

SOURCES = ("bench/export.py", "bench/models.py", "requirements/torch.txt")


@dataclass(frozen=True)
class Files:
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "torchscript.onnx"

    @property
    def model_without_dropout(self) -> Path:
        return self.folder / "torchscript-no-dropout.onnx"

    @property
    def default_model(self) -> Path:
        return self.folder / "default.onnx"

    @property
    def data(self) -> Path:
        return self.folder / "data.npz"

    @property
    def one_batch(self) -> Path:
        return self.folder / "one-batch.npz"

    @property
    def parameter_count(self) -> Path:
        return self.folder / "parameters.txt"


def read_through(model: Path) -> None:
    """Brings a model and its external data into the page cache, so that no run times the disk."""
    for path in model.parent.glob(f"{model.name}*"):
        with path.open("rb") as file:
            while file.read(2**20):
                pass


def fingerprint(workload: Workload) -> str:
    digest = hashlib.sha256(to_json(workload).encode())
    for source in SOURCES:
        digest.update((ROOT / source).read_bytes())
    return digest.hexdigest()


def export(workload: Workload, cache: Path, exporter: str = "torchscript") -> Files:
    """The default exporter adds default_model alone; TorchScript's gives all the other files."""
    folder = cache / workload.folder_name
    stamp = folder / f"{exporter}.stamp"
    if not stamp.exists() or stamp.read_text() != fingerprint(workload):
        folder.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        output_of(module_command("export", to_json(workload), folder, exporter))
        stamp.write_text(fingerprint(workload))
    return Files(folder)

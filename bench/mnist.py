"""Times the MNIST example's training step in Trainwright and in PyTorch, side by side.

Every run is a process of its own that trains examples/mnist/mlp.onnx on Fashion-MNIST, and the
set-ups take turns, so that a drifting machine treats them alike. Trainwright's step includes
assembling the batch; PyTorch's batches are tensors beforehand. Needs requirements/torch.txt.

Usage: python -m bench.mnist [OPTION...]
"""

import argparse
import csv
import gzip
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from bench.process import ROOT, ProcessError, find_tcmalloc, module_command, output_of

MODEL = ROOT / "examples/mnist/mlp.onnx"
BATCH_SIZE = 20
LEARNING_RATE = 0.01
MEAN, DEVIATION = 0.1307, 0.3081
EPOCH_STEPS = 60_000 // BATCH_SIZE
WARM_UP_STEPS = 50  # left out of the timing, with the planning or compiling that they hold

TRAINWRIGHT = "Trainwright"
TORCH_MODES = {
    "eager": "PyTorch eager",
    "fused": "PyTorch eager, fused SGD",
    "compile": "torch.compile, fused SGD",
}


@dataclass(frozen=True)
class Run:
    step_seconds: float  # the median
    accuracy: float


def summarize(step_seconds: list[float], accuracy: float) -> Run:
    return Run(statistics.median(step_seconds[WARM_UP_STEPS:]), accuracy)


def data_files(folder: Path, part: str) -> tuple[Path, Path]:
    return folder / f"{part}-images-idx3-ubyte.gz", folder / f"{part}-labels-idx1-ubyte.gz"


# ---- Trainwright ----


def data_flags(flag: str, folder: Path, part: str) -> list[str]:
    images, labels = data_files(folder, part)
    return [f"{flag}=input={images}", f"{flag}=label={labels}"]


def run_trainwright(options: argparse.Namespace) -> Run:
    common = [
        "--loss=cross-entropy",
        f"--normalize={MEAN},{DEVIATION}",
        "--device=cpu",
        f"--threads={options.threads}",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        log, trained = Path(scratch, "log.csv"), Path(scratch, "trained.onnx")
        training = [
            *data_flags("--train-data", options.data, "train"),
            "--optimizer=sgd",
            f"--learning-rate={LEARNING_RATE}",
            f"--batch-size={BATCH_SIZE}",
            f"--steps={options.steps}",
            f"--log-csv={log}",
            f"--save-model={trained}",
        ]
        output_of([options.binary, "train", MODEL, *common, *training])
        with log.open(newline="") as rows:
            step_seconds = [float(row["seconds"]) for row in csv.DictReader(rows)]

        testing = data_flags("--test-data", options.data, "t10k")
        report = output_of([options.binary, "eval", trained, *common, *testing, "--json"])
    return summarize(step_seconds, json.loads(report)["accuracy"])


# ---- PyTorch ----


def load_tensors(folder: Path, part: str) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = (gzip.decompress(path.read_bytes()) for path in data_files(folder, part))
    pixels = torch.tensor(np.frombuffer(images, np.uint8, offset=16)).reshape(-1, 784)
    classes = torch.tensor(np.frombuffer(labels, np.uint8, offset=8))
    return (pixels / 255 - MEAN) / DEVIATION, classes.long()


def load_torch_model() -> nn.Module:
    """The example's model, with the initial weights that Trainwright starts from."""
    model = nn.Sequential(nn.Linear(784, 500), nn.ReLU(), nn.Linear(500, 10))
    weights = onnx.load(MODEL).graph.initializer
    model.load_state_dict({w.name: torch.tensor(onnx.numpy_helper.to_array(w)) for w in weights})
    return model


def train_with_torch(options: argparse.Namespace) -> Run:
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    model = load_torch_model()
    fused = options.worker != "eager"
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE, fused=fused)

    def compute_loss(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(model(images), labels)

    forward = torch.compile(compute_loss) if options.worker == "compile" else compute_loss

    images, labels = load_tensors(options.data, "train")
    order = torch.randperm(len(labels)).split(BATCH_SIZE)[: options.steps]
    batches = [(images[rows], labels[rows]) for rows in order]
    step_seconds = []
    for batch in batches:
        start = time.perf_counter()
        optimizer.zero_grad()
        forward(*batch).backward()
        optimizer.step()
        step_seconds.append(time.perf_counter() - start)

    images, labels = load_tensors(options.data, "t10k")
    with torch.no_grad():
        accuracy = (model(images).argmax(dim=1) == labels).double().mean().item()
    return summarize(step_seconds, accuracy)


def run_torch(options: argparse.Namespace, mode: str, allocator: str | None) -> Run:
    flags = [f"--data={options.data}", f"--threads={options.threads}", f"--steps={options.steps}"]
    environment = {"LD_PRELOAD": allocator} if allocator else None
    report = output_of(module_command("mnist", f"--worker={mode}", *flags), environment)
    return Run(**json.loads(report))


# ---- The comparison ----


def list_setups(options: argparse.Namespace) -> dict[str, Callable[[], Run]]:
    tcmalloc = find_tcmalloc()
    if not tcmalloc:
        print("tcmalloc is not installed, so PyTorch may be short of its best", file=sys.stderr)

    setups: dict[str, Callable[[], Run]] = {TRAINWRIGHT: partial(run_trainwright, options)}
    for mode, name in TORCH_MODES.items():
        setups[name] = partial(run_torch, options, mode, None)
        if tcmalloc:
            setups[f"{name}, tcmalloc"] = partial(run_torch, options, mode, tcmalloc)
    return setups


def print_table(runs: dict[str, list[Run]]) -> None:
    print("| Set-up | Median step, ms | Range over rounds, ms | Test accuracy |")
    print("|---|---|---|---|")
    medians = {}
    for name, rounds in runs.items():
        times = [1000 * run.step_seconds for run in rounds]
        medians[name] = statistics.median(times)
        spread = f"{min(times):.3f} to {max(times):.3f}"
        accuracy = statistics.median(run.accuracy for run in rounds)
        print(f"| {name} | {medians[name]:.3f} | {spread} | {accuracy:.2%} |")

    ours = medians.pop(TRAINWRIGHT)
    best = min(medians, key=medians.__getitem__)
    print(f"\nPyTorch's best ({best}) takes {medians[best] / ours:.2f} times as long.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, default=ROOT / "build/bin/trainwright", help="the command")
    add("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="gzipped IDX files")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    add("--rounds", type=int, default=5, help="runs of each set-up (default: %(default)s)")
    add("--steps", type=int, default=EPOCH_STEPS, help="in each run (default: one epoch)")
    add("--worker", choices=TORCH_MODES, help=argparse.SUPPRESS)

    options = parser.parse_args()
    options.binary, options.data = options.binary.resolve(), options.data.resolve()
    if not WARM_UP_STEPS < options.steps <= EPOCH_STEPS:
        parser.error(f"--steps must be from {WARM_UP_STEPS + 1} to {EPOCH_STEPS}")
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    if not options.worker and not options.binary.is_file():
        parser.error(f"{options.binary} does not exist; scripts/quickstart builds it")
    return options


def main() -> None:
    options = parse_options()
    if options.worker:
        print(json.dumps(asdict(train_with_torch(options))))
        return

    setups = list_setups(options)
    runs: dict[str, list[Run]] = {name: [] for name in setups}
    for round_number in range(1, options.rounds + 1):
        for name, run in setups.items():
            print(f"round {round_number} of {options.rounds}: {name}", file=sys.stderr)
            runs[name].append(run())

    print(f"{options.steps} steps on {options.threads} threads, PyTorch {torch.__version__}\n")
    print_table(runs)


if __name__ == "__main__":
    try:
        main()
    except ProcessError as error:
        sys.exit(str(error))

"""How the time and memory of each stage grow with the number of a model's nodes.

scripts/bench --scaling runs this and explains its options.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import onnx

from bench.large_graphs import FORMS, build_model
from bench.process import ROOT, Command, ProcessError, output_of
from bench.report import mebibytes, table

SIZES = (1_000, 10_000, 100_000)
STAGES = ("load", "create", "plan", "step", "checkpoint", "export")


@dataclass(frozen=True)
class Case:
    form: str
    options: tuple[str, ...] = ()
    verb: str = "train"  # or inspect, which plans for ranks without starting them

    def command(self, build: Path, model: Path, folder: Path) -> Command:
        defaults = ["device=cpu", "threads=1", "batch-size=2"]
        return [build / "bench/stage-times", self.verb, model, folder, *defaults, *self.options]


def mixed(*options: str, verb: str = "train") -> Case:
    return Case("mixture", options, verb)


CASES = {
    **{form: Case(form) for form in FORMS},
    "bf16": mixed("precision=bf16"),
    "recompute": mixed("recompute=true", "memory-limit=1GiB"),
    "lamb": mixed("optimizer=lamb", "max-grad-norm=1", "gradient-norms=true"),
    "accumulation": mixed("gradient-accumulation-steps=2"),
    "parameters": mixed("freeze=weight*1", "train=weight*11", "untie=shared"),
    "two-devices": mixed("device=example,cpu"),
    "data-parallel": mixed("world-size=2", "zero-stage=1", "bucket-size=1KiB", verb="inspect"),
    "tensor-parallel": mixed("tensor-parallel-size=2", verb="inspect"),
    "pipeline": mixed("pipeline-parallel-size=2", "pipeline-micro-batches=2", verb="inspect"),
}


def measure(case: Case, model: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        lines = output_of(case.command(ROOT / "build", model, Path(folder))).splitlines()
    return {name: float(value) for name, value in map(str.split, lines)}


def describe(name: str, size: int, figures: dict[str, float]) -> list[str]:
    seconds = [f"{figures[stage]:.3f}" if stage in figures else "" for stage in STAGES]
    per_node = sum(figures.get(stage, 0) for stage in STAGES) / size
    return [name, f"{size:,}", *seconds, f"{per_node * 1e6:.0f}", mebibytes(figures["peak"])]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench --scaling")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    options = parser.parse_args()

    header = ["Case", "Nodes", *map(str.capitalize, STAGES), "All, µs a node", "Peak memory, MiB"]
    print(table(header, []), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.cases:
            for size in options.sizes:
                case = CASES[name]
                model = Path(folder, f"{case.form}-{size}.onnx")
                if not model.exists():
                    onnx.save(build_model(case.form, size), model)
                row = describe(name, size, measure(case, model))
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except ProcessError as error:
        sys.exit(str(error))

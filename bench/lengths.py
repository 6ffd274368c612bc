"""Measuring bert under changing sequence lengths, which only the C API can feed."""

from pathlib import Path

from bench.files import export
from bench.process import output_of
from bench.results import Lengths
from bench.workloads import Workload, narrowed

PLANNED_LENGTHS = 10
TRAINED_STEPS = 2000


def measure_lengths(bert: Workload, precision: str, programs: Path, cache: Path) -> Lengths:
    def run(mode: str, workload: Workload, count: int) -> list[str]:
        files = export(workload, cache)
        program = programs / "changing-lengths"
        return output_of([program, mode, files.model, files.one_batch, precision, count]).split()

    return Lengths(
        precision,
        planning_seconds=[float(word) for word in run("plan", bert, PLANNED_LENGTHS)],
        resident_bytes=[int(word) for word in run("train", narrowed(bert), TRAINED_STEPS)],
    )

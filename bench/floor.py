"""The hardware's floor: the time of a step's products and of its update's memory traffic."""

from dataclasses import dataclass
from pathlib import Path

from bench.process import Command, ProcessError, module_command, output_of
from bench.workloads import OPTIMIZER_BYTES, Workload

# As MxKxN. No one shape is the fastest on every processor, and the best of them counts.
PRODUCTS = ("1024x768x3072", "1024x3072x768", "2048x2048x2048")
# Those are too small to keep many cores busy, and this one takes too long on few.
HUGE_PRODUCT = "8192x4096x8192"
MANY_CORES = 16
SECONDS_PER_PRODUCT = 0.3


@dataclass(frozen=True)
class Rates:
    gflops: float  # GFLOP/s in large products
    bandwidth: float  # GB/s, read and written together


def floor_seconds(workload: Workload, parameter_count: int, rates: Rates) -> float:
    gigabytes = OPTIMIZER_BYTES[workload.optimizer] * parameter_count / 1e9
    return workload.gflop / rates.gflops + gigabytes / rates.bandwidth


def products_for(cores: int) -> tuple[str, ...]:
    return (*PRODUCTS, HUGE_PRODUCT) if cores >= MANY_CORES else PRODUCTS


class Gauge:
    """Tries each library once, and from then on measures with the fastest."""

    def __init__(self, programs: Path, precision: str, cores: int) -> None:
        self.programs = programs
        arguments = [precision, SECONDS_PER_PRODUCT, *products_for(cores)]
        self.commands: dict[str, Command] = {
            "oneDNN": [programs / "matmul-rate", *arguments],
            "PyTorch": module_command("torch_matmul", *arguments),
        }
        self.gflops_by_library = {"PyTorch": self.measure_products("PyTorch")}
        self.remark = ""
        try:
            self.gflops_by_library["oneDNN"] = self.measure_products("oneDNN")
        except (FileNotFoundError, ProcessError) as error:
            reason = str(error).splitlines()[-1]
            self.remark = f"oneDNN is not measured, so the floor may be too high: {reason}"

    def measure_products(self, library: str) -> float:
        return max(map(float, output_of(self.commands[library]).split()))

    def measure(self) -> Rates:
        fastest = max(self.gflops_by_library, key=self.gflops_by_library.__getitem__)
        bandwidth = float(output_of([self.programs / "bandwidth"]))
        return Rates(self.measure_products(fastest), bandwidth)

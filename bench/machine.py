"""What the processor is."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

BF16_FEATURES = {"avx512_bf16", "amx_bf16", "bf16"}
NAMED_FEATURES = {"avx2", "avx512f", "sve", *BF16_FEATURES}


@dataclass(frozen=True)
class Machine:
    processor: str
    cores: int  # that this process may use
    features: list[str]  # those that decide the speed of products
    has_smt: bool  # whether several of those cores may be threads of one physical core

    @property
    def has_bf16(self) -> bool:
        return not BF16_FEATURES.isdisjoint(self.features)


def parse_machine(cpuinfo: str, cores: int) -> Machine:
    lines = (line.partition(":") for line in cpuinfo.splitlines())
    fields = {name.strip(): value.strip() for name, _, value in lines}
    features = fields.get("flags", fields.get("Features", "")).split()
    processor = fields.get("model name", platform.machine())
    has_smt = fields.get("siblings") != fields.get("cpu cores")
    return Machine(processor, cores, sorted(NAMED_FEATURES.intersection(features)), has_smt)


def this_machine() -> Machine:
    return parse_machine(Path("/proc/cpuinfo").read_text(), len(os.sched_getaffinity(0)))

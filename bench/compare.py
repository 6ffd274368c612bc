"""Measuring one workload in one precision."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from bench.files import export, read_through
from bench.floor import Gauge, floor_seconds
from bench.machine import Machine
from bench.process import ProcessError, Run
from bench.results import Comparison, LossCheck, Timing
from bench.trainers import TorchSetup, Trainers, other_thread_counts, torch_setups

# A run has as many steps as would take this long at the floor, within the limits below.
SECONDS_AT_FLOOR = 2.0
FEWEST_TIMED_STEPS, MOST_TIMED_STEPS = 1, 3000
# The second loss depends on the gradients and the update.
CHECKED_STEPS = 2


@dataclass(frozen=True)
class Steps:
    warm_up: int  # left out of the timing, with the planning or compiling in them
    timed: int

    @property
    def total(self) -> int:
        return self.warm_up + self.timed

    @property
    def halved(self) -> "Steps":
        return Steps(self.warm_up, max(1, self.timed // 2))

    def timing_of(self, run: Run) -> Timing:
        """The first step's excess over the others is set-up: planning, compiling and copying."""
        step = median(run.step_seconds[self.warm_up :])
        first_step_start = run.first_step_end - min(step, run.step_seconds[0])
        return Timing(step, first_step_start, run.first_step_end, run.peak_bytes)


def choose_steps(floor: float) -> Steps:
    timed = min(max(round(SECONDS_AT_FLOOR / floor), FEWEST_TIMED_STEPS), MOST_TIMED_STEPS)
    return Steps(warm_up=1 + timed // 10, timed=timed)


class Contest:
    """Fills a Comparison with the parts that are asked for."""

    def __init__(
        self, trainers: Trainers, gauge: Gauge, machine: Machine, parts: Collection[str]
    ) -> None:
        self.trainers = trainers
        self.files = trainers.files
        self.gauge = gauge
        self.machine = machine
        self.parts = parts
        self.parameter_count = int(self.files.parameter_count.read_text())
        self.steps = choose_steps(
            floor_seconds(trainers.workload, self.parameter_count, gauge.measure())
        )
        self.result = Comparison(trainers.workload.name, trainers.precision)

    def announce(self, activity: str) -> None:
        print(f"{self.result.workload}, {self.result.precision}: {activity}", file=sys.stderr)

    def time_ours(self, model: Path, steps: Steps, *flags: str) -> Timing:
        read_through(model)
        run = self.trainers.trainwright(model, self.files.data, steps.total, *flags)
        return steps.timing_of(run)

    def time_torch(self, setup: TorchSetup, steps: Steps) -> Timing:
        # Its heap still grows in the second step, the first with the optimizer's state in it.
        steps = Steps(steps.warm_up + 1, steps.timed)
        return steps.timing_of(self.trainers.torch(setup, self.files.data, steps.total))

    def check_loss(self) -> None:
        self.announce("comparing the losses")
        batch = self.files.one_batch
        ours = self.trainers.trainwright(self.files.model_without_dropout, batch, CHECKED_STEPS)
        torch = self.trainers.torch(TorchSetup(), batch, CHECKED_STEPS, "--no-dropout")
        self.result.loss_check = LossCheck(self.result.precision, ours.losses, torch.losses)

    def export_with_default(self) -> bool:
        """Whether the default exporter gives a file that is worth timing."""
        if self.trainers.workload.has_batch_norm:
            self.result.remarks.append("The default exporter cannot keep batch norm training.")
            return False
        self.announce("exporting with the default exporter")
        try:
            export(self.trainers.workload, self.files.folder.parent, "default")
        except ProcessError as error:
            print(error, file=sys.stderr)
            self.result.remarks.append("The default exporter failed on this workload.")
            return False
        if self.trainers.workload.is_sequence:
            self.result.remarks.append(
                "The default exporter can lose some dropout, which leaves its file less to do."
            )
        return True

    def try_torch(self, setup: TorchSetup) -> None:
        self.announce(f"trying {setup.name}")
        try:
            self.result.torch_trials[setup.name] = self.time_torch(setup, self.steps.halved)
        except ProcessError as error:
            if not setup.compiles:
                raise
            print(error, file=sys.stderr)
            self.result.remarks.append(
                f"**{setup.name} failed, so PyTorch may be short of its best.** If an earlier run "
                f"was interrupted, remove {self.trainers.compiler_cache}."
            )

    def fastest_of(self, setups: list[TorchSetup]) -> TorchSetup:
        """Tries those that have not been tried."""
        for setup in setups:
            if setup.name not in self.result.torch_trials:
                self.try_torch(setup)
        return next(setup for setup in setups if setup.name == self.result.best_torch_setup)

    def find_best_torch(self) -> TorchSetup:
        best = self.fastest_of(torch_setups("compile" in self.parts))
        counts = other_thread_counts(self.machine, self.result.torch_trials[best.name].step)
        return self.fastest_of([best, *(replace(best, threads=count) for count in counts)])

    def play_round(self, best_torch: TorchSetup | None, has_default_export: bool) -> None:
        result = self.result
        rates = self.gauge.measure()
        result.rates.append(rates)
        result.floors.append(floor_seconds(self.trainers.workload, self.parameter_count, rates))
        result.ours.append(self.time_ours(self.files.model, self.steps))
        if has_default_export:
            result.default_export.append(self.time_ours(self.files.default_model, self.steps))
        if best_torch:
            result.torch_best.append(self.time_torch(best_torch, self.steps))

    def compare_threads(self) -> None:
        self.announce("one thread against two")
        for threads in (1, 2):
            timing = self.time_ours(self.files.model, self.steps, f"--threads={threads}")
            self.result.by_threads[threads] = timing

    def run(self, rounds: int) -> Comparison:
        if "loss" in self.parts:
            self.check_loss()
        has_default_export = "default-export" in self.parts and self.export_with_default()
        best_torch = self.find_best_torch() if "pytorch" in self.parts else None
        for number in range(1, rounds + 1):
            self.announce(f"round {number} of {rounds}")
            self.play_round(best_torch, has_default_export)
        if "threads" in self.parts and self.result.workload == "bert":
            self.compare_threads()
        return self.result

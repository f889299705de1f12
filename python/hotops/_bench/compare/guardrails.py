"""`bench compare`: whether other builds' calls are slower than the first one's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any, NamedTuple

from hotops._bench.compare.builds import Build
from hotops._bench.compare.stats import Estimate, Verdict, judge, paired_bootstrap
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import Machine, describe_machine
from hotops._bench.harness.report import QUICK_NOTE, announce, format_quantity
from hotops._bench.harness.selection import select_rows
from hotops._bench.harness.timing import there_and_back
from hotops._tables import format_table

GUARDRAILS = {"repeated": 0.03, "alternating": 0.05, "64-warm": 0.05, "new": 0.10}

_LABELS = "ABC"

Block = dict[str, dict[str, float]]
"""Seconds per call, by build's label and by scenario."""


class Run(NamedTuple):
    """One run's finding on one build and scenario."""

    baseline_seconds: float
    seconds: float
    block_ratios: list[float]
    estimate: Estimate
    verdict: Verdict


@dataclass
class Guardrail:
    build: str
    scenario: str
    runs: list[Run]  # the first, and its confirmation if it was inconclusive

    @property
    def verdict(self) -> Verdict:
        return self.runs[-1].verdict


@dataclass
class Comparison:
    machine: Machine
    quick: bool
    framework: str
    builds: dict[str, Build]
    guardrails: list[Guardrail]

    @property
    def failed(self) -> bool:
        return not self.quick and any(rail.verdict == "fail" for rail in self.guardrails)

    def as_json(self) -> dict[str, Any]:
        return {
            "benchmark": "compare",
            "machine": self.machine.as_json(),
            "quick": self.quick,
            "framework": self.framework,
            "builds": {
                label: {"given": build.given, **build.description}
                for label, build in self.builds.items()
            },
            "rows": [
                {
                    "name": rail.scenario,
                    "build": rail.build,
                    "guardrail": GUARDRAILS[rail.scenario],
                    "runs": [self._run_as_json(run) for run in rail.runs],
                    "verdict": None if self.quick else rail.verdict,
                }
                for rail in self.guardrails
            ],
        }

    def __str__(self) -> str:
        lines = [str(self.machine), ""]
        for label, build in self.builds.items():
            about = build.description
            versions = ", ".join(" ".join(pair) for pair in about["versions"].items())
            lines.append(f"{label}: {about['package']} ({about['isa']}, {versions})")
        heading = ["row", "build", "run", "A", "its time", "change", "95% interval", "guardrail"]
        table = [[*heading, "verdict"]]
        for rail in self.guardrails:
            for name, run in zip(("first", "confirmation"), rail.runs, strict=False):
                ratio, low, high = (f"{each - 1:+.1%}" for each in run.estimate)
                times = [format_quantity(each, "s") for each in (run.baseline_seconds, run.seconds)]
                figures = [*times, ratio, f"{low} to {high}", f"{GUARDRAILS[rail.scenario]:+.0%}"]
                verdict = "-" if self.quick else run.verdict
                table.append([rail.scenario, rail.build, name, *figures, verdict])
        lines += ["", format_table(table, "<<<>>>>><"), ""]
        lines.append(f"Each call is a float32 16x16 gemm on {self.framework} tensors.")
        return "\n".join([*lines, QUICK_NOTE] if self.quick else lines)

    def _run_as_json(self, run: Run) -> dict[str, Any]:
        return {
            "baseline_seconds": run.baseline_seconds,
            "seconds": run.seconds,
            "block_ratios": run.block_ratios,
            **run.estimate._asdict(),
            "verdict": None if self.quick else run.verdict,
        }


def compare(
    given: Sequence[str], patterns: list[str], framework: str | None, quick: bool
) -> Comparison:
    if not 2 <= len(given) <= len(_LABELS):
        raise BenchError(f"compare takes two or three builds, got {len(given)}")
    scenarios = select_rows(dict.fromkeys(GUARDRAILS, "numpy"), patterns, [])
    builds = {label: Build(each) for label, each in zip(_LABELS, given, strict=False)}
    chosen = _choose_framework(list(builds.values()), framework)
    block_count, rounds, calls_per_round = (2, 3, 200) if quick else (7, 9, 20_000)

    def time_in_fresh_process(label: str) -> dict[str, float]:
        """Seconds per call: the median of its rounds."""
        return builds[label].run("time", chosen, rounds, calls_per_round, *scenarios)

    def run_blocks(name: str) -> list[Block]:
        blocks = []
        for number in range(1, block_count + 1):
            announce(f"[{number}/{block_count}] {name} run")
            blocks.append(run_block(list(builds), time_in_fresh_process))
        return blocks

    announce("An inconclusive guardrail will get one confirmation run, whose verdict stands.")
    machine = describe_machine(1, [chosen])
    return Comparison(machine, quick, chosen, builds, check_guardrails(run_blocks))


def run_block(labels: list[str], time_build: Callable[[str], dict[str, float]]) -> Block:
    processes: dict[str, list[dict[str, float]]] = {label: [] for label in labels}
    for label in there_and_back(labels):
        processes[label].append(time_build(label))
    return {
        label: {name: geometric_mean([first[name], second[name]]) for name in first}
        for label, (first, second) in processes.items()
    }


def check_guardrails(run_blocks: Callable[[str], list[Block]]) -> list[Guardrail]:
    """Judges each build against A. Only what is inconclusive is judged again, and only once."""
    blocks = run_blocks("first")
    guardrails = [
        Guardrail(label, scenario, [_judge_run(blocks, label, scenario)])
        for label in list(blocks[0])[1:]
        for scenario in blocks[0][label]
    ]
    if undecided := [rail for rail in guardrails if rail.verdict == "inconclusive"]:
        blocks = run_blocks("confirmation")
        for rail in undecided:
            rail.runs.append(_judge_run(blocks, rail.build, rail.scenario))
    return guardrails


def _judge_run(blocks: list[Block], label: str, scenario: str) -> Run:
    baseline = [block[_LABELS[0]][scenario] for block in blocks]
    seconds = [block[label][scenario] for block in blocks]
    ratios = [theirs / first for theirs, first in zip(seconds, baseline, strict=True)]
    estimate = paired_bootstrap(ratios)
    verdict = judge(estimate, GUARDRAILS[scenario])
    return Run(geometric_mean(baseline), geometric_mean(seconds), ratios, estimate, verdict)


def _choose_framework(builds: list[Build], asked: str | None) -> str:
    without = [build.given for build in builds if "torch" not in build.description["versions"]]
    if asked == "torch" and without:
        raise BenchError(f"the build '{without[0]}' has no torch; try --framework numpy")
    return asked or ("numpy" if without else "torch")

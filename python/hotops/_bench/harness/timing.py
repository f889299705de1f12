"""Interleaved timing."""

import math
import statistics
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

Name = TypeVar("Name")

Stopwatch = Callable[[int], float]
"""Makes that many calls, and gives the seconds that they took together."""


class Effort(NamedTuple):
    warm_up_calls: int
    samples: int
    calls_per_sample: int
    rounds: int


def call_effort(quick: bool) -> Effort:
    return Effort(20, 3, 100, 1) if quick else Effort(200, 15, 1000, 5)


def there_and_back(names: Sequence[Name]) -> list[Name]:
    """A-B-B-A, or A-B-C-C-B-A: a steady drift then weighs on all alike."""
    return [*names, *reversed(names)]


def interleave(turns: Mapping[Name, Callable[[], list[float]]], rounds: int) -> dict[Name, float]:
    """The median of the samples that each contender's turns give."""
    samples: dict[Name, list[float]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name in there_and_back(list(turns)):
            samples[name] += turns[name]()
    return {name: statistics.median(taken) for name, taken in samples.items()}


def take_turn(stopwatch: Stopwatch, effort: Effort) -> list[float]:
    stopwatch(effort.warm_up_calls)
    calls = effort.calls_per_sample
    return [stopwatch(calls) / calls for _ in range(effort.samples)]


def seconds_per_call(stopwatches: Mapping[str, Stopwatch], effort: Effort) -> dict[str, float]:
    turns = {name: partial(take_turn, watch, effort) for name, watch in stopwatches.items()}
    return interleave(turns, effort.rounds)


def calls_to_fill(stopwatch: Stopwatch, seconds: float) -> tuple[int, float]:
    """How many calls last `seconds`, and how long one took."""
    calls = 1
    while (taken := stopwatch(calls)) < seconds / 2:
        calls *= 2
    return math.ceil(calls * seconds / taken), taken / calls


def stopwatch_of(call: Callable[[], object]) -> Stopwatch:
    return timeit.Timer(call).timeit


def wait_until_idle() -> None:
    """Outwait this process's thread pools, which spin after work and would slow the next turn."""
    window = 0.008  # two scheduler ticks, at which other threads' time is added up
    for _ in range(50):
        before = time.process_time()
        time.sleep(window)
        if time.process_time() - before < window / 4:
            return

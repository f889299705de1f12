"""The statistics that compare two builds."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

BOOTSTRAP_SAMPLES = 20_000

Verdict = Literal["pass", "fail", "inconclusive"]


class Estimate(NamedTuple):
    """A ratio of times and its 95% interval."""

    ratio: float
    low: float
    high: float


def paired_bootstrap(block_ratios: Sequence[float]) -> Estimate:
    """The geometric mean, with a percentile interval.

    Whole blocks are resampled, so the two builds' times stay paired. The seed is fixed, so the
    same measurements always give the same verdict.
    """
    logs = np.log(block_ratios)
    resampled = np.random.default_rng(0).choice(logs, (BOOTSTRAP_SAMPLES, len(logs)))
    low, high = np.exp(np.percentile(resampled.mean(axis=1), [2.5, 97.5]))
    return Estimate(float(np.exp(logs.mean())), float(low), float(high))


def judge(estimate: Estimate, allowed_slowdown: float) -> Verdict:
    if estimate.high < 1 + allowed_slowdown:
        return "pass"
    if estimate.low > 1 + allowed_slowdown:
        return "fail"
    return "inconclusive"

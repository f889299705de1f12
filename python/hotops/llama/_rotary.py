"""The angles by which queries and keys turn, for each way of stretching a model's context."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotops.llama._settings import Settings


class Rotary(NamedTuple):
    frequencies: tuple[float, ...]  # radians per position, for each pair of features that turns
    magnitude: float = 1.0  # of the cosines and sines
    long_frequencies: tuple[float, ...] = ()  # LongRoPE's, for sequences past `short_context`
    short_context: int = 0
    reach: int = 0  # the context that YaRN stretches to

    def table(self, length: int, is_long: bool = False) -> NDArray[np.float32]:
        """Gives the `cos_sin_cache` of `rotary_embedding`."""
        frequencies = (is_long and self.long_frequencies) or self.frequencies
        angles = np.outer(np.arange(length), frequencies)
        return np.array(self.magnitude * np.hstack([np.cos(angles), np.sin(angles)]), np.float32)


def plain_frequencies(base: float, size: int) -> tuple[float, ...]:
    return tuple(base ** (-index / size) for index in range(0, size, 2))


def slowed(frequencies: Sequence[float], factors: Sequence[float] | float) -> tuple[float, ...]:
    return tuple(np.divide(frequencies, factors).tolist())


def yarn(
    base: float, size: int, factor: float, context: int, turns: tuple[float, float], truncate: bool
) -> Rotary:
    """Keeps the pairs that made more than `turns[0]` turns in `context`, slows those that made
    fewer than `turns[1]`, and blends the others."""
    per_pair = 2 * math.log(base) / size or math.ulp(1)
    low, high = (math.log(context / math.tau / count) / per_pair for count in turns)
    if truncate:
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, size - 1)
    ramp = np.clip((np.arange(size // 2) - low) / (high - low or 0.001), 0, 1)
    frequencies = np.multiply(plain_frequencies(base, size), 1 - ramp + ramp / factor)
    reach = int(min(context * factor, 2**31))
    return Rotary(tuple(frequencies.tolist()), _yarn_magnitude(factor), reach=reach)


def read_rotary(settings: Settings, head_size: int, context: int, may_be_partial: bool) -> Rotary:
    """`settings` are transformers' `rope_parameters`."""
    kind = settings.choice("rope_type", "default", "linear", "llama3", "yarn", "longrope")
    if not may_be_partial:
        settings.choice("partial_rotary_factor", 1)
    share = settings.positive("partial_rotary_factor", 1)
    if share > 1 or (size := int(head_size * share)) % 2 or not size:
        raise settings.refusal("partial_rotary_factor", f"an even part of {head_size} features")
    frequencies = plain_frequencies(base := settings.positive("rope_theta"), size)
    if kind == "default":
        return Rotary(frequencies)
    if kind == "linear":
        return Rotary(slowed(frequencies, settings.positive("factor")))
    if kind == "llama3":
        return Rotary(tuple(_llama3_frequency(each, settings) for each in frequencies))

    original = settings.size("original_max_position_embeddings")
    factor = settings.positive("factor", context / original)
    if kind == "yarn":
        turns = settings.positive_or("beta_fast", 32), settings.positive_or("beta_slow", 1)
        truncate = bool(settings.values.get("truncate", True))
        rotary = yarn(base, size, factor, original, turns, truncate)
        if all(scales := [settings.positive_or(name, 0) for name in ("mscale", "mscale_all_dim")]):
            own, common = (_yarn_magnitude(factor, scale) for scale in scales)
            rotary = rotary._replace(magnitude=own / common)
    else:
        short, long = (
            slowed(frequencies, settings.positives(name, size // 2))
            for name in ("short_factor", "long_factor")
        )
        magnitude = math.sqrt(1 + math.log(max(factor, 1), max(original, 2)))
        rotary = Rotary(short, magnitude, long, original)
    return rotary._replace(magnitude=settings.positive("attention_factor", rotary.magnitude))


def _yarn_magnitude(factor: float, scale: float = 1) -> float:
    return 1 + 0.1 * scale * math.log(max(factor, 1))


def _llama3_frequency(frequency: float, rotary: Settings) -> float:
    """Slows the pairs that turned few times in the training context, and keeps the fast ones."""
    few, many = rotary.positive("low_freq_factor"), rotary.positive("high_freq_factor")
    turns = rotary.size("original_max_position_embeddings") * frequency / math.tau
    kept = 0.0 if turns <= few else 1.0 if turns >= many else (turns - few) / (many - few)
    return frequency * (kept + (1 - kept) / rotary.positive("factor"))

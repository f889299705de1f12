"""Turns logits into tokens."""

import math
import sys
from numbers import Integral, Real

import hotops
from hotops import Tensor
from hotops.llama._mirror import Mirror
from hotops.llama._ranks import OneRank


class Sampler:
    def __init__(
        self,
        batch: int,
        ranks: OneRank,
        temperature: float | None,
        top_k: int | None,
        top_p: float | None,
        seed: int | None,
    ) -> None:
        for name, value, kind in [
            ("temperature", temperature, Real),
            ("top_k", top_k, Integral),
            ("top_p", top_p, Real),
            ("seed", seed, Integral),
        ]:
            if value is not None and not isinstance(value, kind):
                expected = "an integer" if kind is Integral else "a number"
                raise TypeError(f"'{name}' is {value!r}, expected {expected}")
        if temperature is None:
            temperature = 0.0 if top_k is None and top_p is None and seed is None else 1.0
        if not 0 <= temperature < math.inf:
            raise ValueError(f"'temperature' is {temperature}, expected a number from 0 up")
        if top_k is not None and top_k < -1:
            raise ValueError(f"'top_k' is {top_k}, expected at least 1, or 0 or -1 for no cut")
        if top_p is not None and not 0 < top_p <= 1:
            raise ValueError(f"'top_p' is {top_p}, expected more than 0 and at most 1")
        if seed is not None and not -1 <= seed < 2**63:
            raise ValueError(f"'seed' is {seed}, expected 0 to 2**63 - 1, or -1 for a fresh one")
        self._top_k = 0 if top_k is None else min(int(top_k), sys.maxsize)
        self._top_p = 1.0 if top_p is None else float(top_p)
        self._seed = None if seed is None or seed == -1 else int(seed)
        self._ranks, self._temperature, self._draws = ranks, float(temperature), 0
        self._tokens = Mirror((batch,), "int64", ranks.device)

    def draw(self, logits: Tensor) -> list[int]:
        """Gives a token for each row of `logits`."""
        if self._ranks.rank == 0:
            self._choose(logits, self._tokens.tensor)
        self._ranks.share_first(self._tokens.tensor)
        self._tokens.download()
        tokens: list[int] = self._tokens.array.tolist()
        return tokens

    def _choose(self, logits: Tensor, tokens: Tensor) -> None:
        if self._temperature == 0:
            hotops.argmax(logits, -1, False, tokens)
        else:
            hotops.top_k_top_p_sampling_from_logits(
                logits,
                self._top_k,
                self._top_p,
                seed=self._seed,
                offset=self._draws,
                out=tokens,
                temperature=self._temperature,
            )
            self._draws += 1

"""Turns logits into tokens."""

import math

import numpy as np

import hotops
from hotops import Tensor

_COLDEST = 1e-5  # dividing by less could overflow, and draws the likeliest token anyway


class Sampler:
    def __init__(
        self,
        batch: int,
        temperature: float,
        top_k: int,
        top_p: float,
        seed: int | None,
        device: str,
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise ValueError(f"'temperature' is {temperature}, expected a number from 0 up")
        if top_k < 1:
            raise ValueError(f"'top_k' is {top_k}, expected at least 1")
        if not 0 < top_p <= 1:
            raise ValueError(f"'top_p' is {top_p}, expected more than 0 and at most 1")
        if seed is not None and not 0 <= seed < 2**63:
            raise ValueError(f"'seed' is {seed}, expected 0 to 2**63 - 1")
        self._greedy = temperature < _COLDEST
        self._top_k, self._top_p, self._seed = top_k, top_p, seed
        self._draws = 0
        self._scale = hotops.empty((), "float32", device)
        hotops.fill(self._scale, 1 / max(temperature, _COLDEST), self._scale)
        self._tokens = hotops.empty((batch,), "int64", device)
        self._host_tokens = np.empty(batch, np.int64)

    def draw(self, logits: Tensor) -> list[int]:
        """Gives a token for each row of `logits`, which it may overwrite."""
        if self._greedy:
            hotops.argmax(logits, -1, out=self._tokens)
        else:
            hotops.mul(logits, self._scale, logits)
            hotops.top_k_top_p_sampling_from_logits(
                logits,
                self._top_k,
                self._top_p,
                seed=self._seed,
                offset=self._draws,
                out=self._tokens,
            )
            self._draws += 1
        hotops.copy(self._tokens, self._host_tokens)  # the step's only wait for the device
        tokens: list[int] = self._host_tokens.tolist()
        return tokens

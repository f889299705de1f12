"""Turns logits into tokens."""

import math

import hotops
from hotops import Tensor
from hotops.llama._mirror import Mirror
from hotops.llama._ranks import OneRank

_COLDEST = 1e-5  # dividing by less could overflow, and draws the likeliest token anyway


class Sampler:
    def __init__(
        self,
        batch: int,
        temperature: float,
        top_k: int,
        top_p: float,
        seed: int | None,
        ranks: OneRank,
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
        self._ranks = ranks
        self._scale = hotops.empty((), "float32", ranks.device)
        hotops.fill(self._scale, 1 / max(temperature, _COLDEST), self._scale)
        self._tokens = Mirror((batch,), "int64", ranks.device)

    def draw(self, logits: Tensor) -> list[int]:
        """Gives a token for each row of `logits`, which it may overwrite."""
        if self._ranks.rank == 0:
            self._choose(logits, self._tokens.tensor)
        self._ranks.share_first(self._tokens.tensor)
        self._tokens.download()
        tokens: list[int] = self._tokens.array.tolist()
        return tokens

    def _choose(self, logits: Tensor, tokens: Tensor) -> None:
        if self._greedy:
            hotops.argmax(logits, -1, False, tokens)
        else:
            hotops.mul(logits, self._scale, logits)
            hotops.top_k_top_p_sampling_from_logits(
                logits,
                self._top_k,
                self._top_p,
                seed=self._seed,
                offset=self._draws,
                out=tokens,
            )
            self._draws += 1

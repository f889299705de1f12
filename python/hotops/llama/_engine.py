"""Chunked prefill and batched decode. A step counts only once it has run to its end."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import hotops
from hotops import Tensor
from hotops.llama._config import Config
from hotops.llama._finite import LogitCheck
from hotops.llama._paging import PagedBatch, pages_for
from hotops.llama._ranks import OneRank
from hotops.llama._recording import RecordedStep
from hotops.llama._transformer import AddUp, Transformer
from hotops.llama._weights import Weights

Result = TypeVar("Result")

_MOST_RECORDED_STEPS = 16


class Engine:
    """For one thread at a time. A step lends its logits to `use`, and gives what that returns."""

    def __init__(
        self,
        config: Config,
        weights: Weights,
        ranks: OneRank,
        dtype: str,
        max_batch: int,
        cache_tokens: int,
        chunk_tokens: int,
    ) -> None:
        self.steps = 0  # that were begun
        self._config, self._ranks, self._dtype = config, ranks, dtype
        self._chunk_tokens = chunk_tokens
        pages = min(pages_for(cache_tokens), max_batch * pages_for(config.context_length))
        max_rows, device = max(chunk_tokens, max_batch), ranks.device
        self._batch = PagedBatch(pages, max_batch, max_rows, device)
        self._transformer = Transformer(config, weights, pages, max_rows, dtype, device)

        # Logits are float32 whatever the activations are: in 16 bits, the best two often tie.
        self._last_states = hotops.empty((max_batch, config.hidden_size), "float32", device)
        logits = hotops.empty((max_batch, config.vocab_size), "float32", device)
        self._logits = [logits[:size] for size in range(max_batch + 1)]
        self._check = LogitCheck(max_batch, config.vocab_size, device)
        self._recorded: dict[tuple[int, int], RecordedStep] = {}
        self._step: RecordedStep
        self._routine_steps = 0  # for how many more tokens replaying `_step` is all there is to do
        self._is_unfinished = False

    @property
    def lengths(self) -> tuple[int, ...]:
        return self._batch.committed_lengths

    def check_lengths(self, lengths: Sequence[int]) -> None:
        longest, context_length = max(lengths), self._config.context_length
        if longest > context_length:
            raise ValueError(
                f"prompt {lengths.index(longest)} comes to {longest} tokens, past the model's "
                f"context length of {context_length}"
            )
        self._batch.check_room(lengths)

    def prefill(self, prompts: list[list[int]], use: Callable[[Tensor], Result]) -> Result:
        if self._is_unfinished:
            self._recover()
        self.steps += 1
        self._is_unfinished, self._routine_steps = True, 0
        self._batch.restart(len(prompts))
        waiting, done, add_up = [prompt.copy() for prompt in prompts], 0, self._ranks.add_up
        while done < len(waiting):
            pieces, room = [], self._chunk_tokens
            for tokens in waiting:
                pieces.append(tokens[:room])
                del tokens[:room]
                room -= len(pieces[-1])
            step = self._batch.append_pieces(pieces, [not tokens for tokens in waiting])
            states = self._transformer.forward(step, add_up)
            hotops.copy(states, self._last_states[done : done + len(states)])
            done += len(states)
        self._write_logits(self._last_states[:done], add_up)
        return self._finish(prompts, use)

    def decode(self, tokens: list[int | None], use: Callable[[Tensor], Result]) -> Result:
        if self._is_unfinished:
            self._recover()
        # A step pushes the interpreter out of the caches, so the usual path runs little Python.
        if self._routine_steps:
            self.steps += 1
            self._is_unfinished = True
            self._routine_steps -= 1
            self._batch.append_tokens(tokens)
            self._step.replay()
        else:
            self._decode_with_checks(tokens)
        return self._finish(tokens, use)

    def _decode_with_checks(self, tokens: list[int | None]) -> None:
        """For a step that may need a page or another recording, or pass the context's end."""
        batch, recorded = self._batch, self._recorded
        lengths = [n + (t is not None) for n, t in zip(batch.lengths, tokens, strict=True)]
        self.check_lengths(lengths)
        self.steps += 1
        self._is_unfinished = True
        batch.append_tokens(tokens)
        if (shape := batch.decode_shape()) in recorded:
            recorded[shape].replay()
        else:
            if len(recorded) == _MOST_RECORDED_STEPS:
                del recorded[next(iter(recorded))]
            recorded[shape] = RecordedStep(self._run_decode_step, self._ranks.add_up)
        self._step = recorded[shape]
        self._routine_steps = min(batch.room_in_pages(), self._config.context_length - max(lengths))

    def _run_decode_step(self, add_up: AddUp) -> None:
        self._write_logits(self._transformer.forward(self._batch.decode_step(), add_up), add_up)

    def _write_logits(self, states: Tensor, add_up: AddUp) -> None:
        logits = self._logits[len(states)]
        self._transformer.write_logits(states, logits, add_up)
        self._check.submit(logits)

    def _finish(self, inputs: Sequence[object], use: Callable[[Tensor], Result]) -> Result:
        """`inputs` has None for a row of padding."""
        for row in self._check.bad_rows(len(inputs)):
            if inputs[row] is not None:
                self._roll_back()  # every rank has the same logits, so they stay in step
                raise self._not_finite(row)
        result = use(self._logits[len(inputs)])
        self._batch.commit()
        self._is_unfinished = False
        return result

    def _recover(self) -> None:
        if self._ranks.count > 1:
            raise RuntimeError(
                "a step ended early on this rank, so the ranks are out of step: start them again"
            )
        self._roll_back()

    def _roll_back(self) -> None:
        self._batch.roll_back()
        self._routine_steps, self._is_unfinished = 0, False

    def _not_finite(self, row: int) -> RuntimeError:
        cause = "a weight is NaN or infinite, or so large that an activation overflows"
        if self._dtype == "float16":
            cause = (
                "an activation is beyond 65,504, the largest float16, so use the dtype 'bfloat16' "
                "or 'float32'; or else a weight is NaN or infinite"
            )
        return RuntimeError(f"the logits of prompt {row} are not finite: {cause}")

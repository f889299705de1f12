"""Chunked prefill and batched decode. A step counts only once it has run to its end."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, cast

import hotops
from hotops import Tensor
from hotops.llama._cache import KvCache
from hotops.llama._mirror import Mirror
from hotops.llama._paging import PagedBatch, Step
from hotops.llama._ranks import AddUp, OneRank
from hotops.llama._recording import RecordedStep

Result = TypeVar("Result")

_MOST_RECORDED_STEPS = 16


class Network(Protocol):
    """All that the engine knows of a model."""

    hidden_size: int
    vocab_size: int
    context_length: int
    short_context: int  # a sequence that outgrows it is computed again; 0 for none
    dtype: str
    cache: KvCache

    def forward(self, step: Step, add_up: AddUp) -> Tensor:
        """Caches the step's keys, and gives the final state of its kept rows, in float32."""

    def write_logits(self, states: Tensor, logits: Tensor, add_up: AddUp) -> None: ...


class Engine:
    """For one thread at a time. A step lends its logits to `use`, and gives what that returns."""

    def __init__(
        self, network: Network, ranks: OneRank, max_batch: int, pages: int, chunk_tokens: int
    ) -> None:
        self.steps = 0  # that were begun
        self._network, self._ranks, self._chunk_tokens = network, ranks, chunk_tokens
        device, rows = ranks.device, max(chunk_tokens, max_batch)
        self._batch = PagedBatch(pages, max_batch, rows, network.short_context, device)
        # Logits are float32 whatever the activations are: in 16 bits, the best two often tie.
        self._last_states = hotops.empty((max_batch, network.hidden_size), "float32", device)
        logits = hotops.empty((max_batch, network.vocab_size), "float32", device)
        self._logits = [logits[:size] for size in range(max_batch + 1)]
        # A row's mean is finite only if all the row is, so one number leaves the device for it.
        self._averager = hotops.empty((1, network.vocab_size), "float32", device)
        hotops.fill(self._averager, 1 / network.vocab_size, self._averager)
        self._means = Mirror((max_batch,), "float32", device)
        self._host_means = self._means.array.data
        self._recorded: dict[tuple[int, int], RecordedStep] = {}
        self._step: RecordedStep
        self._routine_steps = 0  # for how many more tokens replaying `_step` is all there is to do
        self._is_unfinished = False

    @property
    def lengths(self) -> tuple[int, ...]:
        return self._batch.committed_lengths

    def check_lengths(self, lengths: Sequence[int]) -> None:
        longest, context_length = max(lengths), self._network.context_length
        if longest > context_length:
            raise ValueError(
                f"prompt {lengths.index(longest)} comes to {longest} tokens, past the model's "
                f"context length of {context_length}"
            )
        self._batch.check_room(lengths)

    def prefill(
        self, prompts: list[list[int]], use: Callable[[Tensor], Result], reuse: bool = False
    ) -> Result:
        if self._is_unfinished:
            self._recover()
        self.steps += 1
        self._is_unfinished, self._routine_steps = True, 0
        self._run_in_chunks(self._batch.restart(prompts, reuse), gives_logits=True)
        self._write_logits(self._last_states[: len(prompts)], self._ranks.add_up)
        return self._finish(self.prefill, prompts, use)

    def decode(self, tokens: list[int | None], use: Callable[[Tensor], Result]) -> Result:
        if self._is_unfinished:
            self._recover()
        # A step pushes the interpreter out of the caches, so the usual path runs little Python.
        batch, is_routine = self._batch, self._routine_steps > 0
        if not is_routine:  # it may need a page or another recording, or pass the context's end
            pairs = zip(batch.lengths, tokens, strict=True)
            self.check_lengths([length + (token is not None) for length, token in pairs])
        self.steps += 1
        self._is_unfinished = True
        if not is_routine:
            self._run_in_chunks(batch.rewind_outgrown(tokens), gives_logits=False)
        batch.append_tokens(tokens)
        if is_routine:
            self._routine_steps -= 1
            self._step.replay()
        else:
            self._replay_or_record()
        return self._finish(self.decode, tokens, use)

    def _run_in_chunks(self, waiting: list[list[int]], gives_logits: bool) -> None:
        done = 0
        while any(waiting):
            pieces, room = [], self._chunk_tokens
            for tokens in waiting:
                pieces.append(tokens[:room])
                del tokens[:room]
                room -= len(pieces[-1])
            step = self._batch.append_pieces(pieces, [gives_logits and not t for t in waiting])
            states = self._network.forward(step, self._ranks.add_up)
            hotops.copy(states, self._last_states[done : done + len(states)])
            done += len(states)

    def _replay_or_record(self) -> None:
        batch, recorded = self._batch, self._recorded
        if (shape := batch.decode_shape()) in recorded:
            recorded[shape].replay()
        else:
            if len(recorded) == _MOST_RECORDED_STEPS:
                del recorded[next(iter(recorded))]
            recorded[shape] = RecordedStep(self._run_decode_step, self._ranks.add_up)
        self._step = recorded[shape]
        room = self._network.context_length - max(batch.lengths)
        self._routine_steps = min(batch.routine_room(), room)

    def _run_decode_step(self, add_up: AddUp) -> None:
        self._write_logits(self._network.forward(self._batch.decode_step(), add_up), add_up)

    def _write_logits(self, states: Tensor, add_up: AddUp) -> None:
        logits = self._logits[len(states)]
        self._network.write_logits(states, logits, add_up)
        hotops.linear(logits, self._averager, out=self._means.tensor[: len(logits), None])

    def _finish(
        self, step: Callable[..., object], inputs: Sequence[object], use: Callable[[Tensor], Result]
    ) -> Result:
        """`inputs` has None for a row of padding."""
        self._means.download()
        if not math.isfinite(sum(means := self._host_means[: len(inputs)])):
            for row, mean in enumerate(means):
                if inputs[row] is not None and not math.isfinite(mean):
                    self._roll_back()  # every rank has the same logits, so they stay in step
                    if not self._network.cache.can_widen:
                        raise self._not_finite(row)
                    self._recorded.clear()
                    self._network.cache.widen()
                    return cast(Result, step(inputs, use))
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
        if self._network.dtype == "float16":
            cause = (
                "an activation is beyond 65,504, the largest float16, so use the dtype 'bfloat16' "
                "or 'float32'; or else a weight is NaN or infinite"
            )
        elif self._network.cache.dtype == "float16":
            cause = (
                "a key or value is beyond 65,504, the largest float16, so use the 'cache_dtype' "
                "'bfloat16' or 'float32'; or else a weight is NaN or infinite"
            )
        return RuntimeError(f"the logits of prompt {row} are not finite: {cause}")

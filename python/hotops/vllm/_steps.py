"""Runs a model's steps, and replays those that decode a small batch without the model's Python."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from vllm.forward_context import get_forward_context
from vllm.sequence import IntermediateTensors

import hotops
from hotops._torch_watcher import Watcher
from hotops._watchers import Contents
from hotops.vllm._glue import Glue

# A graph keeps its intermediate results, and Python matters less beside a larger step.
_MOST_REPLAYED = 16
# Recording costs about as much as so many replays save, and some sizes of batch soon pass.
_STEPS_BEFORE_RECORDING = 9


class Staging:
    """Copies the host's bookkeeping to a place on the device that a replay can count on."""

    def __init__(self, rows: int, device: torch.device, dtype: torch.dtype | None = None) -> None:
        self._rows, self._device, self._dtype = rows, device, dtype
        self._buffer: torch.Tensor | None = None

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        if self._buffer is None:
            shape = (self._rows, *tensor.shape[1:])
            self._buffer = tensor.new_empty(shape, dtype=self._dtype, device=self._device)
        return self._buffer[: len(tensor)].copy_(tensor)


class Steps:
    """Takes the place of a model's `forward`."""

    def __init__(self, forward: Callable[..., Any], config: Any) -> None:
        self._forward, self._device = forward, config.device_config.device
        rows, model = config.scheduler_config.max_num_batched_tokens, config.model_config
        generates = model.runner_type == "generate"
        # An embedding would make int64 of the tokens anyway, but as torch's work.
        self._tokens = Staging(rows, self._device, torch.int64 if generates else None)
        self._positions = Staging(rows, self._device)
        self._graphs: dict[int, tuple[hotops.Graph, torch.Tensor]] = {}
        self._steps_of_size: Counter[int] = Counter()
        # A graph cannot hold the ranks' collectives.
        is_alone = config.parallel_config.world_size == 1
        self._may_replay = generates and is_alone and not model.enforce_eager

    def __call__(self, input_ids: Any, positions: torch.Tensor, **others: Any) -> Any:
        inputs = {name: self._on_device(value) for name, value in others.items()}
        inputs["input_ids"] = None if input_ids is None else self._tokens(input_ids)
        inputs["positions"] = self._positions(positions.t()).t()  # M-RoPE has three rows
        rows = positions.shape[-1]
        is_small = self._may_replay and rows <= _MOST_REPLAYED
        if not (is_small and all(each is None for each in others.values()) and _is_decoding()):
            return self._forward(**inputs)
        if rows in self._graphs:
            graph, result = self._graphs[rows]
            graph.replay()
            return result
        self._steps_of_size[rows] += 1
        if self._steps_of_size[rows] < _STEPS_BEFORE_RECORDING:
            return self._forward(**inputs)
        if self._steps_of_size[rows] == _STEPS_BEFORE_RECORDING:
            return self._rehearse(inputs)
        with hotops.record() as graph, Glue():
            result = self._forward(**inputs)
        self._graphs[rows] = graph, result
        return result

    def _rehearse(self, inputs: dict[str, Any]) -> Any:
        """Looks for torch's work in a step. A recording would raise at it, in mid-layer."""
        made: set[int] = set()
        watcher = Watcher(lambda address, size, shape, strides, contents: made.add(contents))
        watcher.start()
        try:
            with Glue():
                return self._forward(**inputs)
        finally:
            watcher.close()
            self._may_replay = made <= {Contents.BLANK}

    def _on_device(self, value: Any) -> Any:
        if isinstance(value, IntermediateTensors):
            return IntermediateTensors(
                {name: each.to(self._device) for name, each in value.items()}
            )
        return value.to(self._device) if isinstance(value, torch.Tensor) else value


def _is_decoding() -> bool:
    batches = get_forward_context().attn_metadata
    return bool(next(iter(batches.values())).max_query_len == 1)

"""What blocks are made of. Each function asks for its weights and buffers, and gives what runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import hotops
from hotops import Tensor
from hotops.llama._builder import Builder, Later, Projection
from hotops.llama._paging import Step
from hotops.llama._ranks import AddUp


@dataclass
class State:
    """What goes from part to part, with a row for each token."""

    step: Step
    add_up: AddUp | None  # None on a single rank
    residual: Tensor  # float32: as a running sum, it would gather most of the rounding error
    hidden: Tensor  # a part's input and then its result, in the model's dtype
    wide: Tensor  # float32, for the final norm; the same memory if the model's dtype is that
    has_result: bool = False  # `hidden` is still to be added to `residual`
    next_part: "Part | None" = None

    def rows_of(self, buffer: Later[Tensor]) -> Tensor:
        return buffer.value[: len(self.hidden)]

    def end_with(self, input: Tensor, projection: Projection) -> None:
        """Makes the product the part's result, by the shortest way to the next part."""
        norm = self.next_part if isinstance(self.next_part, Norm) and not self.add_up else None
        if norm and (norm.is_final or self.hidden.dtype == "float32"):
            project(input, projection, self.residual, residual=self.residual)
        else:
            project(input, projection, self.hidden)
            self.gather()

    def gather(self) -> None:
        """Makes the sum of the ranks' `hidden` the part's result."""
        if self.add_up:
            self.add_up(self.hidden)
        self.has_result = True

    def add_result(self) -> None:
        if self.has_result and self.hidden.dtype == "float32":
            hotops.add(self.residual, self.hidden, out=self.residual)
        elif self.has_result:  # only this operator adds 16 bits to float32
            hotops.fused_add_rms_norm(self.hidden, self.residual)
        self.has_result = False

    def drop_rows(self, q: Tensor) -> None:
        """Goes on with the step's kept rows alone, which ascend."""
        kept = self.step.kept_rows
        for place, row in enumerate(kept):
            if place != row:
                hotops.copy(q[row], q[place])
                hotops.copy(self.residual[row], self.residual[place])
        self.step = self.step._replace(query_starts=self.step.kept_starts, longest_query=1)
        self.residual, self.wide, self.hidden = (
            tensor[: len(kept)] for tensor in (self.residual, self.wide, self.hidden)
        )


Part = Callable[[State], object]


def project(input: Tensor, projection: Projection, out: Tensor, **epilogue: Any) -> None:
    for weight, format, columns, bias, order in projection.value:
        part, rows = out if len(projection.value) == 1 else out[:, columns], input
        if order:
            rows = order.buffer[: len(input)]
            hotops.embedding(order.indices, input.transpose(0, 1), rows.transpose(0, 1))
        if format:
            hotops.quantized_linear(rows, weight, format, bias, part, **epilogue)
        else:
            hotops.linear(rows, weight, bias, part, **epilogue)


class Norm:
    """Adds the last result to the residual stream, and leaves its norm for the next part."""

    def __init__(self, layer: Builder, role: str) -> None:
        self._weight = layer.norm_weight(role, layer.config.hidden_size)
        self._eps, self.is_final = layer.config.norm_eps, layer.index is None

    def __call__(self, state: State) -> None:
        is_narrow = state.hidden.dtype != "float32"
        if self.is_final and is_narrow:
            state.add_result()
        if state.has_result:
            hotops.fused_add_rms_norm(state.hidden, state.residual, self._weight.value, self._eps)
            state.has_result = False
        else:
            hotops.rms_norm(state.residual, self._weight.value, self._eps, state.wide)
            if is_narrow and not self.is_final:  # the embeddings, before the first layer
                hotops.cast(state.wide, state.hidden)


def no_norm(state: State) -> None:
    """Adds the last result to the residual stream, and gives the next part the stream itself."""
    state.add_result()
    hotops.cast(state.residual, state.hidden)


def result_norm(layer: Builder, role: str) -> Part:
    weight, eps = layer.norm_weight(role, layer.config.hidden_size), layer.config.norm_eps
    return lambda state: hotops.rms_norm(state.hidden, weight.value, eps, state.hidden)


def scaled_result(factor: float) -> Part:
    return lambda state: hotops.mul(state.hidden, factor, state.hidden)


def scaled_embeddings(factor: float) -> Part:
    return lambda state: hotops.mul(state.residual, factor, state.residual)

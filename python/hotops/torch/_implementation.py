"""One call of `hotops.TORCH_IMPLEMENTATION`: PyTorch's arithmetic inside hotops' contract."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from hotops import _native
from hotops.torch._autograd import compute_refusing_gradients
from hotops.torch._checks import check_call, device_of, tensors_in
from hotops.torch._equivalents import EQUIVALENTS
from hotops.torch._signature import (
    Arguments,
    Signature,
    as_returned,
    expect_not_meant_as_output,
    written_names,
)
from hotops.torch._views import View, hand_over, on_stream


class Call:
    """Building it makes every check that needs no data."""

    def __init__(
        self,
        signature: Signature,
        arguments: Arguments,
        stream: int | None,
        dry_run: _native.DryRun | None,
    ) -> None:
        self._signature, self._arguments, self._stream = signature, arguments, stream
        self._written = written_names(signature, arguments)
        self._sources = {name: tensor for _, name, tensor in tensors_in(signature, arguments)}
        with self._named_errors():
            plain = self._sources | {
                p.name: arguments[p.name].unpack()
                for p in signature.parameters
                if p.may_be_packed and isinstance(arguments[p.name], _native.Packed)
            }
            self._views = {
                name: View(tensor, name, name in self._written) for name, tensor in plain.items()
            }
        self.device = device_of(signature, arguments, self._views)
        with self._named_errors(), self._on_stream():
            self._tensors = {name: view.in_torch() for name, view in self._views.items()}
        self._outputs = check_call(signature, self._with(self._tensors), dry_run)

    def expect_output_not_mistaken(self, name: str | None) -> None:
        if name is not None:
            shape, dtype = next(iter(self._outputs.values()))
            result = SimpleNamespace(shape=tuple(shape), dtype=dtype)
            expect_not_meant_as_output(self._signature, name, self._tensors, result)

    def run(self) -> Any:
        return compute_refusing_gradients(self._signature, self._arguments, self._run)

    def _run(self) -> Any:
        # Only in inference mode may torch write to a tensor that was made there.
        is_inference = any(self._tensors[name].is_inference() for name in self._written)
        with (
            self._named_errors(),
            self._on_stream(),
            torch.inference_mode() if is_inference else torch.no_grad(),
            torch._C._DisableAutocast(),
        ):
            made = self._compute()
            for name in self._written:
                _native.note_write(self._sources[name])
            return as_returned(
                [
                    hand_over(made[name], self._model()) if name in made else self._arguments[name]
                    for name in self._outputs
                ]
            )

    def _compute(self) -> dict[str, torch.Tensor]:
        """Writes the tensors that were given, and gives the outputs that were not."""
        new = {name: each for name, each in self._outputs.items() if name not in self._written}
        shapes = [self._tensors[name].shape for name in self._written]
        if all(0 in shape for shape in shapes + [shape for shape, _ in new.values()]):
            return {n: torch.empty(s, dtype=d, device=self.device) for n, (s, d) in new.items()}

        reversed_axes = {n: v.reversed_axes for n, v in self._views.items() if v.reversed_axes}
        tensors = self._tensors | {
            n: _flipped(self._tensors[n], a) for n, a in reversed_axes.items()
        }
        arguments = SimpleNamespace(**self._with(tensors))
        for p in self._signature.parameters:
            setattr(arguments, p.name, _plain(p.kind, getattr(arguments, p.name)))
        # They are all new tensors, so each input has been read by now.
        values = EQUIVALENTS[self._signature.name](arguments)
        values = values if isinstance(values, dict) else {"out": values}
        made = {name: values[name].to(dtype).contiguous() for name, (_, dtype) in new.items()}
        for name in self._written:
            if name in values:
                tensors[name].copy_(values[name])
            if name in reversed_axes:
                self._tensors[name].copy_(_flipped(tensors[name], reversed_axes[name]))
        return made

    def _with(self, tensors: dict[str, torch.Tensor]) -> Arguments:
        """The arguments, with these tensors in place of the caller's."""
        arguments = {name: tensors.get(name, value) for name, value in self._arguments.items()}
        for p in self._signature.parameters:
            if p.kind == "tensor_list" and isinstance(items := arguments[p.name], list | tuple):
                arguments[p.name] = [tensors[f"{p.name}[{i}]"] for i in range(len(items))]
        return arguments

    def _model(self) -> Any:
        """The argument in whose framework results are allocated."""
        floats = (
            name
            for name, tensor in self._tensors.items()
            if tensor.is_floating_point()
            and tensor.device == self.device
            and name not in self._outputs
            and not isinstance(self._sources[name], _native.Packed)
        )
        return self._sources[next(floats, next(iter(self._sources)))]

    def _on_stream(self) -> contextlib.AbstractContextManager[None]:
        return on_stream(self._stream, self.device, list(self._views.values()))

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            lacks_memory = isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(
                error
            )
            kind = MemoryError if lacks_memory else type(error)
            raise kind(f"{self._signature.name}: {error}") from None


def _flipped(tensor: torch.Tensor, axes: Any) -> torch.Tensor:
    if tensor.element_size() > 1:
        return tensor.flip(axes)
    return tensor.view(torch.uint8).flip(axes).view(tensor.dtype)  # torch cannot flip float8


def _plain(kind: str, value: Any) -> Any:
    """An attribute that has passed the checks, as torch takes it."""
    if value is None or isinstance(value, torch.Tensor):
        return value
    if kind == "dtype":
        return getattr(torch, _native.empty(0, value).dtype)
    if kind in ("bool", "int", "float"):
        return {"bool": bool, "int": int, "float": float}[kind](value)
    return value.item() if isinstance(value, np.generic) else value

"""Copies a file's tensors to where the operators read them, so that the file may change later."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

import hotops
from hotops import Tensor
from hotops._formats import BLOCKS, QuantizeFormat, block_length, element_dtype, elements_for
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._files import CheckpointError
from hotops.llama._finite import find_overflow
from hotops.llama._gguf_file import GgufFile

Source = Checkpoint | GgufFile
Key = TypeVar("Key")

_ALIGNMENT = 128  # elements
_BAND = 1 << 20  # values that are read at a time


class Part(NamedTuple):
    """A window on one of the file's tensors, or the same window on one for each expert."""

    names: tuple[str, ...]
    shape: tuple[int, ...]  # of each of them
    rows: range  # a vector's elements count as rows
    columns: range | None = None


class Stack(NamedTuple):
    """Parts whose rows follow each other in one operator's weight."""

    parts: list[Part]
    dtype: str  # a vector is converted to it, and a float matrix if it has 16 bits
    quantize: str | None = None
    experts: int = 0  # the length of a leading axis, if there is one


class Piece(NamedTuple):
    """Consecutive rows of a stack that are one tensor."""

    tensor: Tensor
    format: str
    rows: int


class _Run(NamedTuple):
    parts: list[Part]
    format: str


def load_stacks(source: Source, stacks: Mapping[Key, Stack], device: str) -> dict[Key, list[Piece]]:
    """Checks every tensor, and then makes as few pieces of each stack as its formats allow."""
    runs = {key: _join(source, stack) for key, stack in stacks.items()}
    sizes: Counter[str] = Counter()
    for key, stack in stacks.items():
        for run in runs[key]:
            sizes[element_dtype(run.format)] += _aligned(math.prod(_shape(stack, run)))
    # One allocation for each dtype, since only large ones get huge pages.
    free = {dtype: hotops.empty((size,), dtype, device) for dtype, size in sizes.items()}

    def place(stack: Stack, run: _Run) -> Tensor:
        dtype, shape = element_dtype(run.format), _shape(stack, run)
        size = math.prod(shape)
        tensor, free[dtype] = free[dtype][:size].reshape(shape), free[dtype][_aligned(size) :]
        _fill(source, run, tensor)
        return tensor

    return {
        key: [Piece(place(stack, run), run.format, _rows(run)) for run in runs[key]]
        for key, stack in stacks.items()
    }


def are_same_matrix(source: Source, first: str, second: str) -> bool:
    _, shape = description = source.describe(first)
    if len(shape) != 2 or source.describe(second) != description:
        return False
    for band in _bands(range(shape[0]), shape[1]):
        one, other = (source.read(name, (band, slice(0, shape[1]))) for name in (first, second))
        if one.tobytes() != other.tobytes():
            return False
    return True


def _join(source: Source, stack: Stack) -> list[_Run]:
    runs: list[_Run] = []
    for part in stack.parts:
        format = _loaded_format(_stored_format(source, part), part, stack)
        if runs and runs[-1].format == format:
            runs[-1].parts.append(part)
        else:
            runs.append(_Run([part], format))
    return runs


def _stored_format(source: Source, part: Part) -> str:
    formats = set()
    for name in part.names:
        format, shape = source.describe(name)
        if shape != part.shape:
            raise CheckpointError(
                f"{source.path}: tensor '{name}' has shape {shape}; the settings imply {part.shape}"
            )
        formats.add(format)
    if len(formats) > 1 and formats & BLOCKS.keys():
        raise CheckpointError(f"tensor '{part.names[0]}' and its fellow experts differ in type")
    return formats.pop() if len(formats) == 1 else "float32"


def _loaded_format(stored: str, part: Part, stack: Stack) -> str:
    name = part.names[0]
    if part.columns is None:
        if stored in BLOCKS:
            raise CheckpointError(f"tensor '{name}' has the type {stored.upper()}, expected floats")
        return stack.dtype
    if stack.quantize is None:
        # Float32 activations can meet a matrix of any float type, so it stays as small as it is.
        return stored if stored in BLOCKS or stack.dtype == "float32" else stack.dtype
    if stored in BLOCKS:
        raise CheckpointError(f"cannot quantize tensor '{name}': it is {stored.upper()} already")
    if part.shape[-1] % (length := block_length(stack.quantize)):
        raise CheckpointError(
            f"cannot quantize tensor '{name}': its rows have {part.shape[-1]} values, which is "
            f"not a multiple of {length}"
        )
    return stack.quantize


def _fill(source: Source, run: _Run, tensor: Tensor) -> None:
    outs = [tensor[expert] for expert in range(len(tensor))] if tensor.ndim == 3 else [tensor]
    row = 0
    for part in run.parts:
        for expert, out in enumerate(outs):
            _fill_part(source, part, expert, run.format, out[row : row + len(part.rows)])
        row += len(part.rows)


def _fill_part(source: Source, part: Part, expert: int, format: str, out: Tensor) -> None:
    is_stacked = len(part.shape) == 3
    name, leading = (part.names[0], [expert]) if is_stacked else (part.names[expert], [])
    is_as_stored = source.describe(name)[0] == format and part.columns == range(part.shape[-1])
    if is_as_stored and isinstance(source, GgufFile) and out.device == "cpu":
        source.read_rows(name, [*leading, part.rows.start], out)
        return
    columns = [slice(part.columns.start, part.columns.stop)] if part.columns else []
    for band in _bands(part.rows, part.shape[-1] if columns else 1):
        values = source.read(name, (*(slice(e, e + 1) for e in leading), band, *columns))
        rows = slice(band.start - part.rows.start, band.stop - part.rows.start)
        _store(values[0] if is_stacked else values, format, out[rows], name)


def _store(values: Any, format: str, out: Tensor, name: str) -> None:
    if format in BLOCKS and values.dtype != np.uint8:
        try:
            values = hotops.quantize(values, cast(QuantizeFormat, format))
        except ValueError as error:
            raise CheckpointError(f"cannot make {format} of tensor '{name}': {error}") from error
    elif largest := find_overflow(values, format):
        raise CheckpointError(
            f"cannot make {format} of tensor '{name}': it holds a value of magnitude {largest:g}, "
            "so use the dtype 'float32'"
        )
    hotops.copy(values, out)


def _bands(rows: range, width: int) -> Iterator[slice]:
    """Cuts rows into runs that stay in the processor's cache, and add little to peak memory."""
    step = max(1, _BAND // max(1, width))
    return (slice(start, min(start + step, rows.stop)) for start in rows[::step])


def _rows(run: _Run) -> int:
    return sum(len(part.rows) for part in run.parts)


def _shape(stack: Stack, run: _Run) -> tuple[int, ...]:
    columns = run.parts[0].columns
    if columns is None:
        return (_rows(run),)
    matrix = (_rows(run), elements_for(len(columns), run.format))
    return (stack.experts, *matrix) if stack.experts else matrix


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT

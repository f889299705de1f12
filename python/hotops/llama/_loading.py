"""Puts a file's tensors where the operators read them: mapped, copied, or quantized."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar, cast

from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

import hotops
from hotops import Tensor
from hotops._formats import BLOCKS, QuantizeFormat, block_length, element_dtype, elements_for
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._files import CheckpointError
from hotops.llama._gguf_file import GgufFile

Source = Checkpoint | GgufFile
Key = TypeVar("Key")

_ALIGNMENT = 128  # elements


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
    mapped: NDArray[Any] | None


def load_stacks(source: Source, stacks: Mapping[Key, Stack], device: str) -> dict[Key, list[Piece]]:
    """Makes as few pieces of each stack as its formats and its place in a mapped file allow."""
    may_map = isinstance(source, GgufFile) and device.partition(":")[0] == "cpu"
    runs = {key: _join(source, stack, may_map) for key, stack in stacks.items()}
    sizes: Counter[str] = Counter()
    for key, stack in stacks.items():
        for run in runs[key]:
            if run.mapped is None:
                sizes[element_dtype(run.format)] += _aligned(math.prod(_shape(stack, run)))
    # One allocation for each dtype, since only large ones get huge pages.
    free = {dtype: hotops.empty((size,), dtype, device) for dtype, size in sizes.items()}

    def place(stack: Stack, run: _Run) -> Tensor:
        if run.mapped is not None:
            # A replay checks each array for having moved, which a map cannot. A capsule hides it.
            return hotops.from_dlpack(hotops.from_dlpack(run.mapped).__dlpack__(max_version=(1, 0)))
        dtype, shape = element_dtype(run.format), _shape(stack, run)
        size = math.prod(shape)
        tensor, free[dtype] = free[dtype][:size].reshape(shape), free[dtype][_aligned(size) :]
        _fill(source, run, tensor)
        return tensor

    return {
        key: [Piece(place(stack, run), run.format, _rows(run)) for run in runs[key]]
        for key, stack in stacks.items()
    }


def _join(source: Source, stack: Stack, may_map: bool) -> list[_Run]:
    runs: list[_Run] = []
    for part in stack.parts:
        stored = _stored_format(source, part)
        format = _loaded_format(stored, part, stack)
        mapped = None
        if (
            may_map
            and format == stored
            and part.columns
            and len(part.shape) == 2 + bool(stack.experts)
        ):
            mapped = source.read(part.names[0], _window(part))
        last = runs[-1] if runs and runs[-1].format == format else None
        if last and last.mapped is None and mapped is None:
            last.parts.append(part)
        elif last and (both := _spanning(last.mapped, mapped)) is not None:
            runs[-1] = _Run([*last.parts, part], format, both)
        else:
            runs.append(_Run([part], format, mapped))
    return runs


def _spanning(first: NDArray[Any] | None, second: NDArray[Any] | None) -> NDArray[Any] | None:
    """Gives one matrix for two that follow each other in the file."""
    if first is None or second is None or first.ndim != 2 or first.strides != second.strides:
        return None
    if first.ctypes.data + len(first) * first.strides[0] != second.ctypes.data:
        return None
    shape = (len(first) + len(second), first.shape[1])
    return as_strided(first, shape, first.strides, writeable=False)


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
    row = 0
    for part in run.parts:
        rows = slice(row, row + len(part.rows))
        out = tensor[:, rows] if tensor.ndim == 3 else tensor[rows]
        for expert, name in enumerate(part.names):
            values: Any = source.read(name, _window(part))
            if run.format in BLOCKS and values.dtype != "uint8":
                values = hotops.quantize(values, cast(QuantizeFormat, run.format))
            hotops.copy(values, out[expert] if values.ndim < out.ndim else out)
        row = rows.stop
    if isinstance(source, GgufFile):
        source.advise("MADV_DONTNEED")  # or what was copied would count twice


def _window(part: Part) -> tuple[slice, ...]:
    axes = [part.rows] if part.columns is None else [part.rows, part.columns]
    leading = [range(size) for size in part.shape[: -len(axes)]]
    return tuple(slice(axis.start, axis.stop) for axis in leading + axes)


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

"""Copies a file's tensors to where the operators read them, so that the file may change later."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

import hotops
from hotops import PackedWeight, Tensor
from hotops._formats import (
    BLOCKS,
    BlockFormat,
    QuantizeFormat,
    block_length,
    element_dtype,
    elements_for,
)
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._files import CheckpointError
from hotops.llama._gguf_file import GgufFile

Source = Checkpoint | GgufFile

_BAND = 1 << 20  # values that are read at a time
# The least magnitude that becomes infinite.
_OVERFLOWS = {"float16": 65520.0, "bfloat16": 2.0**128 - 2.0**119}


class Window(NamedTuple):
    """A part of one of the file's tensors, or the same part of one for each expert."""

    names: tuple[str, ...]
    shape: tuple[int, ...]  # of each of them
    rows: range  # a vector's elements count as rows
    columns: range | None = None

    @property
    def is_stacked(self) -> bool:
        """Whether the tensor has all the experts."""
        return len(self.shape) == 2 + (self.columns is not None)


class Stack(NamedTuple):
    """Windows whose rows follow each other in one operator's weight."""

    windows: list[Window]
    dtype: str  # a vector is converted to it, and a float matrix if it has 16 bits
    quantize: str | None = None
    experts: int = 0  # the length of a leading axis, if there is one
    is_packed: bool = False
    alternates: bool = False  # the windows take turns, row by row
    # Gives a buffer for rows of so many inputs, if the product can take them in another order.
    scratch: Callable[[int], Tensor] | None = None


class InputOrder(NamedTuple):
    """The product takes the columns `indices` of its input, gathered into `buffer`."""

    indices: Tensor
    buffer: Tensor


class Matrix(NamedTuple):
    """Consecutive rows of a stack that are one tensor."""

    weight: Tensor | PackedWeight
    format: BlockFormat | None  # None for floats
    columns: slice  # of the product with the stack
    bias: Tensor | None = None
    order: InputOrder | None = None


@dataclass(eq=False)
class _Run:
    """Windows of a stack that follow each other, and load in one format."""

    windows: list[Window]
    format: str
    shape: tuple[int, ...]  # in elements of that format
    columns: slice
    stack: Stack
    order: bytes  # the indices of its inputs as int32, unless they are in order

    @property
    def blocks(self) -> BlockFormat | None:
        return cast(BlockFormat, self.format) if self.format in BLOCKS else None


def load_stacks(
    source: Source, stacks: Sequence[Stack], device: str, progress: Callable[[float], object] | None
) -> list[list[Matrix]]:
    """Checks every tensor, and then makes as few matrices of each stack as its formats allow."""
    joined = [list(_join(source, stack)) for stack in stacks]
    # The largest come first, so that the plain copy of one adds nothing to the peak.
    runs = sorted(itertools.chain(*joined), key=lambda r: (-math.prod(r.shape), r.shape, r.format))
    matrices, done, total = {}, 0, sum(math.prod(run.shape) for run in runs)
    for _, alike in itertools.groupby(runs, lambda run: (run.shape, run.format)):
        for run, weight in _load_alike(source, alike, device):
            matrices[run] = Matrix(weight, run.blocks, run.columns, None, _load_order(run, device))
            done += math.prod(run.shape)
            if progress:
                progress(done / total)
    return [[matrices[run] for run in each] for each in joined]


def _load_order(run: _Run, device: str) -> InputOrder | None:
    if not run.order or not run.stack.scratch:
        return None
    order = np.frombuffer(run.order, np.int32)
    indices = hotops.copy(order, out=hotops.empty(order.shape, "int32", device))
    return InputOrder(indices, run.stack.scratch(len(order)))


def _load_alike(
    source: Source, runs: Iterator[_Run], device: str
) -> Iterator[tuple[_Run, Tensor | PackedWeight]]:
    """Those that are packed go through one plain tensor, which spares its page faults."""
    plain = None
    for run in runs:
        if plain is None:
            plain = hotops.empty(run.shape, element_dtype(run.format), device)
        outs = [plain[expert] for expert in range(len(plain))] if run.stack.experts else [plain]
        row = 0
        for turn, window in enumerate(run.windows):
            rows = slice(row, row := row + len(window.rows))
            if run.stack.alternates:
                rows = slice(turn, None, len(run.windows))
            for expert, out in enumerate(outs):
                _fill(source, window, expert, run.format, out[rows])
        if run.stack.is_packed:
            yield run, hotops.pack(plain, run.blocks)
        else:
            yield run, plain
            plain = None


def are_same_matrix(source: Source, first: str, second: str) -> bool:
    _, shape = description = source.describe(first)
    if len(shape) != 2 or source.describe(second) != description:
        return False
    for band in _bands(range(shape[0]), shape[1]):
        one, other = (source.read(name, (band, slice(0, shape[1]))) for name in (first, second))
        if one.tobytes() != other.tobytes():
            return False
    return True


def _join(source: Source, stack: Stack) -> Iterator[_Run]:
    def form_of(window: Window) -> tuple[str, bytes]:
        format = _loaded_format(_stored_format(source, window), window, stack)
        return format, _order_of(source, window, stack)

    row = 0
    for (format, order), run in itertools.groupby(stack.windows, form_of):
        windows = list(run)
        if stack.alternates and len(windows) < len(stack.windows):
            names = " and ".join(f"'{window.names[0]}'" for window in stack.windows)
            raise CheckpointError(f"{source.path}: tensors {names} differ in type")
        rows = sum(len(each.rows) for each in windows)
        shape = [stack.experts] * bool(stack.experts) + [rows]
        if (columns := windows[0].columns) is not None:
            shape.append(elements_for(len(columns), format))
        yield _Run(windows, format, tuple(shape), slice(row, row := row + rows), stack, order)


def _order_of(source: Source, window: Window, stack: Stack) -> bytes:
    for name in window.names:
        if (order := source.input_order(name)) is None:
            continue
        if stack.experts or not stack.scratch:
            raise CheckpointError(
                f"tensor '{name}' has an activation order ('desc_act' or 'actorder'), which is "
                "not implemented for experts or the vocabulary"
            )
        if window.columns != range(len(order)):
            raise CheckpointError(
                f"tensor '{name}' has an activation order ('desc_act' or 'actorder'), which "
                "scatters its groups, so ranks cannot share it"
            )
        return order.astype(np.int32).tobytes()
    return b""


def _stored_format(source: Source, window: Window) -> str:
    formats, implied = set(), window.shape
    for name in window.names:
        format, shape = source.describe(name)
        if shape != implied:
            raise CheckpointError(
                f"{source.path}: tensor '{name}' has shape {shape}; the settings imply {implied}"
            )
        formats.add(format)
    if len(formats) > 1 and formats & BLOCKS.keys():
        raise CheckpointError(f"tensor '{window.names[0]}' and its fellow experts differ in type")
    return formats.pop() if len(formats) == 1 else "float32"


def _loaded_format(stored: str, window: Window, stack: Stack) -> str:
    name = window.names[0]
    if window.columns is None:
        if stored in BLOCKS:
            raise CheckpointError(f"tensor '{name}' has the type {stored.upper()}, expected floats")
        return stack.dtype
    if stack.quantize is None:
        # Float32 activations can meet a matrix of any float type, so it stays as small as it is.
        return stored if stored in BLOCKS or stack.dtype == "float32" else stack.dtype
    if stored in BLOCKS:
        raise CheckpointError(f"cannot quantize tensor '{name}': it is {stored.upper()} already")
    if window.shape[-1] % (length := block_length(stack.quantize)):
        raise CheckpointError(
            f"cannot quantize tensor '{name}': its rows have {window.shape[-1]} values, which is "
            f"not a multiple of {length}"
        )
    return stack.quantize


def _fill(source: Source, window: Window, expert: int, format: str, out: Tensor) -> None:
    is_stacked = window.is_stacked
    name, leading = (window.names[0], [expert]) if is_stacked else (window.names[expert], [])
    is_as_stored = source.describe(name)[0] == format and window.columns == range(window.shape[-1])
    is_dense = out.device == "cpu" and out.strides[0] == out.shape[-1]
    if is_as_stored and is_dense and isinstance(source, GgufFile):
        source.read_rows(name, [*leading, window.rows.start], out)
        return
    columns = [slice(window.columns.start, window.columns.stop)] if window.columns else []
    for band in _bands(window.rows, window.shape[-1] if columns else 1):
        values = source.read(name, (*(slice(e, e + 1) for e in leading), band, *columns))
        rows = slice(band.start - window.rows.start, band.stop - window.rows.start)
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


def find_overflow(values: NDArray[Any], dtype: str) -> float | None:
    """Gives the largest finite magnitude of float `values`, if `dtype` cannot hold it."""
    if dtype not in _OVERFLOWS or values.dtype.name in (dtype, "float16"):
        return None
    # Magnitudes order as their bits do, and NumPy is quick with integers but not with bfloat16.
    bits = values.view(f"i{values.itemsize}")
    magnitudes = bits & np.iinfo(bits.dtype).max
    largest, infinity = magnitudes.max(), np.array(math.inf, values.dtype).view(bits.dtype)
    if largest >= infinity:
        largest = magnitudes.max(where=magnitudes < infinity, initial=0)
    value = float(np.array(largest).view(values.dtype))
    return value if value >= _OVERFLOWS[dtype] else None


def _bands(rows: range, width: int) -> Iterator[slice]:
    """Cuts rows into runs that stay in the processor's cache, and add little to peak memory."""
    step = max(1, _BAND // max(1, width))
    return (slice(start, min(start + step, rows.stop)) for start in rows[::step])

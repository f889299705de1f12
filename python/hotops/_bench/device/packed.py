"""Products of bfloat16 rows with packed weights. torch gets the same values as bfloat16."""

from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, float64_of, repeating
from hotops._bench.workloads.base import Forms, Tensors, Workload, close_to, sample_of
from hotops._bench.workloads.quantized import make_ordinary
from hotops._formats import BlockFormat, elements_for

_DTYPE = "bfloat16"


def decode(
    tensors: Tensors, format: BlockFormat, rows: int, outputs: int, width: int, copies: int
) -> Workload:
    """One replay goes through all the copies, so that each is long out of the cache."""
    inputs, blocks = repeating(1, rows, width), _blocks(format, outputs, width)
    x, source = tensors.holding(inputs, _DTYPE), tensors.holding(blocks, "uint8")
    weights = [hotops.pack(source, format) for _ in range(copies)]
    out = tensors.unwritten((rows, outputs), _DTYPE)
    with hotops.record() as graph:
        for weight in weights:
            hotops.quantized_linear(x, weight, format, out=out)
    hotops.fill(out, np.nan, out=out)

    def replay() -> Any:
        graph.replay()
        return out

    return _checked({"replay": replay}, inputs[None], blocks[None], format)


def prefill(
    tensors: Tensors, library: str, format: BlockFormat, rows: int, outputs: int, width: int
) -> Workload:
    inputs, blocks = repeating(1, rows, width), _blocks(format, outputs, width)
    x, out = tensors.holding(inputs, _DTYPE), tensors.unwritten((rows, outputs), _DTYPE)
    forms: Forms
    if library == "torch":
        transposed = tensors.holding(hotops.dequantize(blocks, format), _DTYPE).T
        forms = {"mm": lambda: tensors.torch.mm(x, transposed, out=out)}
    else:
        weight = hotops.pack(tensors.holding(blocks, "uint8"), format)
        forms = {"quantized_linear": lambda: hotops.quantized_linear(x, weight, format, out=out)}
    return _checked(forms, inputs[None], blocks[None], format)


def expert_prefill(
    tensors: Tensors,
    library: str,
    format: BlockFormat | None,
    experts: int,
    rows: int,
    outputs: int,
    width: int,
) -> Workload:
    """Each expert has `rows`, so that for torch the work is one batched product."""
    inputs, shape = repeating(1, experts, rows, width), (experts, outputs, width)
    stored = _blocks(format, *shape) if format else repeating(2, *shape)
    x, out = tensors.holding(inputs, _DTYPE), tensors.unwritten((experts, rows, outputs), _DTYPE)
    forms: Forms
    if library == "torch":
        transposed = tensors.holding(_values(stored, format), _DTYPE).mT
        forms = {"bmm": lambda: tensors.torch.bmm(x, transposed, out=out)}
    else:
        weights = hotops.pack(tensors.holding(stored, "uint8" if format else _DTYPE), format)
        offsets = tensors.holding(np.arange(experts + 1, dtype=np.int32) * rows, "int32")
        x, out = (each.reshape((experts * rows, -1)) for each in (x, out))
        forms = {"grouped": lambda: hotops.grouped_linear(x, weights, offsets, format, out=out)}
    return _checked(forms, inputs, stored, format)


def _blocks(format: BlockFormat, *shape: int) -> Array:
    size = (*shape[:-1], elements_for(shape[-1], format))
    blocks = np.random.default_rng(1).integers(0, 256, size, np.uint8)
    make_ordinary(blocks, format)
    return blocks


def _values(stored: Array, format: BlockFormat | None) -> Array:
    return np.asarray(hotops.dequantize(stored, format)) if format else stored


def _checked(forms: Forms, inputs: Array, stored: Array, format: BlockFormat | None) -> Workload:
    """Both arrays have an axis of experts. Each checked column is brought to the same size."""
    experts, rows, _ = inputs.shape
    columns = sample_of(stored.shape[1])
    weights = float64_of(_values(stored[:, columns], format))
    sizes = np.linalg.norm(weights, axis=-1)[:, None]
    expected = float64_of(inputs) @ weights.swapaxes(1, 2) / sizes

    def sampled(result: Any) -> Any:
        return float64_of(result).reshape(experts, rows, -1)[..., columns] / sizes

    return Workload(forms, close_to(expected, _DTYPE, sampled))

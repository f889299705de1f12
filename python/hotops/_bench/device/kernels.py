"""Large operators, against the device's copy bandwidth and against torch."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from hotops._bench.device import packed, workloads
from hotops._bench.device.site import Site
from hotops._bench.harness.arrays import ITEM_SIZES
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.report import Row, Target
from hotops._bench.harness.timing import Effort, Stopwatch, calls_to_fill, interleave, take_turn
from hotops._bench.workloads.attention import causal_attention
from hotops._bench.workloads.base import Tensors, Workload
from hotops._bench.workloads.experts import expert_layer
from hotops._bench.workloads.rows import fused_add_rms_norm, row_wise
from hotops._bench.workloads.sampling import sample
from hotops._formats import QUANTIZE_FORMATS, BlockFormat, elements_for

_SAMPLE_SECONDS = 0.02
_OF_COPY, _OF_TORCH = Target(">=", 0.85), Target(">=", 0.98)
_OF_FLOATS, _OF_ATTENTION = Target(">=", 0.85), Target(">=", 0.9)
_ATTENTION_BACK_ENDS = ("flash", "cudnn", "efficient")
_FOUR_BITS: tuple[BlockFormat, ...] = ("q4_0", "q4_k", "int4_g128", "mxfp4")


class Streamed(NamedTuple):
    """Work that memory bounds."""

    build: Callable[[Tensors], Workload]
    moved_bytes: float  # read and written, each once
    target: Target | None = _OF_COPY
    operators: tuple[str, ...] = ()  # those of its operators that a back end may lack


class Raced(NamedTuple):
    build: Callable[[Tensors, str], Workload]
    target: Target | None
    operators: tuple[str, ...] = ()


def _matrix_shape(quick: bool) -> dict[str, Any]:
    """In 16 bits it takes 256 MiB, several times the largest cache."""
    return {"rows": 8, "width": 256} if quick else {"rows": 32768, "width": 4096}


def cases(quick: bool) -> dict[str, Streamed | Raced]:
    found: dict[str, Streamed | Raced] = {
        **_streamed_cases(quick),
        **_raced_cases(quick),
        **_block_cases(quick),
        **_packed_cases(quick),
        **_expert_cases(quick),
        **_sampling_cases(quick),
    }
    return {f"kernels/{name}": case for name, case in found.items()}


def _streamed_cases(quick: bool) -> dict[str, Streamed]:
    found = {}
    sizes: dict[str, Any]
    shape = _matrix_shape(quick)
    elements = shape["rows"] * shape["width"]
    passes = {"add": 3, "mul": 3, "silu": 2, "gelu": 2, "silu_and_mul": 1.5}
    for name, count in {**passes, "rms_norm": 2, "layer_norm": 2, "softmax": 2}.items():
        for dtype in ["float32"] * (name in ("add", "rms_norm")) + ["bfloat16"]:
            build = partial(row_wise, library="hotops", name=name, dtype=dtype, **shape)
            target = None if name == "softmax" else _OF_COPY
            found[f"{name}/{dtype}"] = Streamed(build, count * elements * ITEM_SIZES[dtype], target)
    build = partial(fused_add_rms_norm, library="hotops", dtype="bfloat16", **shape)
    found["fused_add_rms_norm/bfloat16"] = Streamed(build, 4 * elements * 2)

    heads, size = (1, 64) if quick else (8, 128)
    for batch, context in [(2, 32), (1, 64)] if quick else [(32, 4096), (1, 131072)]:
        sizes = {"batch": batch, "context": context, "key_heads": heads, "head_size": size}
        found[f"decode-attention/bfloat16/{batch}x{context}"] = Streamed(
            partial(workloads.decode_attention, dtype="bfloat16", **sizes),
            2 * batch * context * heads * size * 2,
        )
    batch, context = (2, 16) if quick else (64, 4096)
    found[f"decode-attention/latent/{batch}x{context}"] = Streamed(
        partial(workloads.latent_attention, batch=batch, context=context, heads=2 if quick else 16),
        batch * context * workloads.LATENT_KEY * 2,
    )
    for rows in (1, 8):
        sizes = {"rows": rows, "outputs": shape["rows"], "width": shape["width"]}
        build = partial(workloads.decode_linear, **sizes)
        found[f"decode-linear/bfloat16-weight/{rows}"] = Streamed(build, elements * 2, None)
    return found


def _raced_cases(quick: bool) -> dict[str, Raced]:
    found = {}
    sizes: dict[str, Any]
    large, larger = (32, 48) if quick else (4096, 8192)
    for dtype, size in [*((each, large) for each in ITEM_SIZES), ("bfloat16", larger)]:
        build = partial(workloads.gemm, dtype=dtype, size=size)
        found[f"gemm/{dtype}/{size}"] = Raced(build, _OF_TORCH)
    for index in (0, 1):
        build = partial(workloads.linear, dtype="bfloat16", size=large, implementation=index)
        found[f"linear-bias/bfloat16/implementation-{index}"] = Raced(build, _OF_TORCH)
    heads, short, long = (1, 16, 32) if quick else (32, 2048, 8192)
    for dtype, tokens, size in [
        ("bfloat16", short, 128),
        ("bfloat16", long, 128),
        ("float16", long, 64),
    ]:
        sizes = {"heads": heads, "tokens": tokens, "head_size": size}
        build = partial(causal_attention, dtype=dtype, back_ends=_ATTENTION_BACK_ENDS, **sizes)
        found[f"prefill-attention/{dtype}/{tokens}x{size}"] = Raced(build, _OF_ATTENTION)
    return found


def _block_cases(quick: bool) -> dict[str, Streamed]:
    found = {}
    shape = _matrix_shape(quick)
    elements = shape["rows"] * shape["width"]
    for format in QUANTIZE_FORMATS:
        stored = elements_for(elements, format)
        for name, build, moved in [
            ("quantize", workloads.quantize, stored + 2 * elements),
            ("dequantize", workloads.dequantize, stored + 2 * elements),
            ("quantized_linear", workloads.quantized_linear, stored),
        ]:
            found[f"{name}/{format}"] = Streamed(
                partial(build, format=format, **shape), moved, None, (name,)
            )
    return found


def _packed_cases(quick: bool) -> dict[str, Streamed | Raced]:
    """In the shapes of Llama-3-8B's stacked gate and up, and of its attention's output."""
    found: dict[str, Streamed | Raced] = {}
    sizes: dict[str, Any]
    large, small, width = (16, 8, 256) if quick else (28672, 4096, 4096)
    weights: list[tuple[BlockFormat, int]] = [(format, large) for format in _FOUR_BITS]
    weights += [("q4_0", small), ("q8_0", large)]
    for format, outputs in weights:
        name = f"packed-linear/{format}/{outputs}x{width}"
        sizes = {"format": format, "outputs": outputs, "width": width}
        stored = outputs * elements_for(width, format)
        copies = 2 if quick else math.ceil(2**28 / stored)
        is_judged, needs = format in _FOUR_BITS, ("quantized_linear",)
        for rows in (1, 16):
            decode = partial(packed.decode, rows=rows, copies=copies, **sizes)
            target = _OF_COPY if is_judged else None
            found[f"{name}/{rows}"] = Streamed(decode, copies * stored, target, needs)
        rows = 17 if quick else 512
        prefill = partial(packed.prefill, rows=rows, **sizes)
        found[f"{name}/{rows}"] = Raced(prefill, _OF_FLOATS if is_judged else None, needs)

    # Half of Mixtral's stacked gate and up along each axis, and Qwen3-30B-A3B's.
    shapes = [(2, 13, 16, 32)] if quick else [(8, 512, 14336, 2048), (128, 128, 1536, 2048)]
    for (experts, rows, outputs, width), kind in itertools.product(shapes, (None, "q4_0")):
        sizes = {"format": kind, "rows": rows, "outputs": outputs, "width": width}
        found[f"expert-prefill/{kind or 'bfloat16'}/{experts}x{rows}"] = Raced(
            partial(packed.expert_prefill, experts=experts, **sizes),
            _OF_FLOATS,
            ("grouped_linear",),
        )
    return found


def _sampling_cases(quick: bool) -> dict[str, Raced]:
    vocabulary = 200 if quick else 128256
    return {
        f"sampling/{name}/{rows}": Raced(
            partial(sample, dtype="float32", rows=rows, vocabulary=vocabulary, top_k=top_k),
            None,
            ("top_k_top_p_sampling_from_logits",),
        )
        for name, top_k in {"top-k": 50, "top-p": vocabulary}.items()
        for rows in (1, 2 if quick else 64)
    }


def _expert_cases(quick: bool) -> dict[str, Raced]:
    # Half of Mixtral's expert along each axis.
    sizes: dict[str, Any] = (
        {"hidden": 32, "inner": 48} if quick else {"hidden": 2048, "inner": 7168}
    )
    operators = ("topk_softmax", "moe_permute", "grouped_linear", "moe_unpermute")
    return {
        f"expert-layer/bfloat16/{tokens}": Raced(
            partial(expert_layer, dtype="bfloat16", tokens=tokens, **sizes), None, operators
        )
        for tokens in (1, 12 if quick else 256)
    }


class Kernels:
    """Measures rows, and keeps what they share."""

    def __init__(self, site: Site, notes: list[str], quick: bool) -> None:
        self._site, self._notes, self._quick = site, notes, quick
        self._copies: dict[str, Stopwatch] = {}

    def row(self, name: str) -> Row:
        case = cases(self._quick)[name]
        if isinstance(case, Streamed):
            return self.streamed_row(name, case)
        workload = case.build(self._site.ours, "hotops")
        return Row(name, *self._race(workload, self._of_peer(name, case.build)), case.target)

    def streamed_row(self, name: str, case: Streamed) -> Row:
        shape = _matrix_shape(self._quick)
        if not self._copies:
            copy: Callable[[Tensors, str], Workload] = partial(
                workloads.copy, dtype="bfloat16", **shape
            )
            self._copies = {
                **self._checked("hotops", copy(self._site.ours, "hotops")),
                **self._of_peer("copy bandwidth", copy),
            }
        ours, fastest, theirs = self._race(case.build(self._site.ours), self._copies)
        bandwidth = theirs and 2 * shape["rows"] * shape["width"] * 2 / theirs
        return Row(name, case.moved_bytes / ours, fastest, bandwidth, case.target, "share", "B/s")

    def _race(
        self, workload: Workload, rivals: dict[str, Stopwatch]
    ) -> tuple[float, str, float | None]:
        """hotops' seconds per call, and the fastest rival with its own."""
        (ours,) = self._checked("hotops", workload).values()
        turns = {label: self._turn(watch) for label, watch in {"": ours, **rivals}.items()}
        seconds = interleave(turns, 1 if self._quick else 5)
        fastest = min(rivals, key=seconds.__getitem__, default="torch")
        return seconds[""], fastest, seconds.get(fastest)

    def _turn(self, stopwatch: Stopwatch) -> Callable[[], list[float]]:
        if self._quick:
            return partial(take_turn, stopwatch, Effort(0, 1, 1, 1))
        calls, _ = calls_to_fill(stopwatch, _SAMPLE_SECONDS)
        return partial(take_turn, stopwatch, Effort(calls, 3, calls, 1))

    def _of_peer(self, row: str, build: Callable[[Tensors, str], Workload]) -> dict[str, Stopwatch]:
        rivals: dict[str, Stopwatch] = {}
        if self._site.peer is None:
            return rivals
        with self._noting_refusal(row):
            workload = build(self._site.peer, "torch")
            for name, form in workload.forms.items():
                with self._noting_refusal(f"{row} by {name}"):
                    rivals |= self._checked("torch", workload._replace(forms={name: form}))
        return rivals

    @contextmanager
    def _noting_refusal(self, what: str) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # torch warns of each kernel that it passes over
                yield
        except BenchError:
            raise
        except (ImportError, RuntimeError) as error:  # such as a build without the flash kernel
            self._notes.append(f"torch could not run {what}: {' '.join(str(error).split())}")

    def _checked(self, library: str, workload: Workload) -> dict[str, Stopwatch]:
        forms = {f"{library} {name}": form for name, form in workload.forms.items()}
        for label, form in forms.items():
            workload.check(label, form())
        return {label: self._site.device_time(form) for label, form in forms.items()}

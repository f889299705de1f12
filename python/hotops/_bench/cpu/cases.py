"""The rows of `bench kernels`: sizes, peers and targets."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple, get_args

from hotops._bench.harness.arrays import ITEM_SIZES
from hotops._bench.harness.bandwidth import beyond_cache_bytes
from hotops._bench.harness.machine import is_installed
from hotops._bench.workloads import (
    arithmetic,
    attention,
    convolutions,
    experts,
    model_attention,
    products,
    quantized,
    references,
    routing,
    rows,
    sampling,
)
from hotops._bench.workloads.base import Tensors, Workload, import_torch
from hotops._formats import BlockFormat

_DTYPES = ("float32", "bfloat16")


class Case(NamedTuple):
    name: str
    build: Callable[[str], Workload]  # given the library
    least: float  # the speedup over the fastest peer, or the share of read bandwidth
    threads: int
    peers: tuple[str, ...] = ("torch",)
    needs: str = "torch"
    streamed_bytes: int = 0  # per call, if the case is judged against read bandwidth


def _on_host(build: Callable[..., Workload], *given: Any, **named: Any) -> Callable[..., Workload]:
    """Torch is imported only once the case is built."""
    return lambda library: build(Tensors("cpu", import_torch()[0]), library, *given, **named)


def gemm_cases(threads: int, quick: bool) -> list[Case]:
    sizes = (64, 100) if quick else (64, 100, 128, 256, 512, 1000, 1024, 2048)
    return [
        Case(
            f"gemm/float32/{threads}-thread/{size}x{size}",
            partial(products.gemm, size=size),
            0.9,
            threads,
            ("torch", "numpy"),
            "numpy",
        )
        for size in sizes
    ]


def all_cases(threads: int, quick: bool) -> dict[str, Case]:
    count, width = (16, 128) if quick else (256, 2048)
    heads, tokens = (2, 64) if quick else (32, 2048)
    cases = [
        *gemm_cases(1, quick),
        *gemm_cases(threads, quick),
        Case(
            f"linear/bfloat16/{count}x{width}x{width}",
            partial(products.linear, dtype="bfloat16", rows=count, width=width),
            1.0,
            threads,
        ),
        *_streamed_cases(threads, quick),
        *(
            case
            for rows_at_once in (1, 8 if quick else 512)
            for dtype in _DTYPES
            for case in _row_cases(threads, dtype, rows_at_once, quick)
        ),
        *(
            Case(
                f"attention/{dtype}/{heads}x{tokens}x{attention.HEAD_SIZE}",
                _on_host(attention.causal_attention, dtype, heads, tokens, attention.HEAD_SIZE),
                1.2,
                threads,
            )
            for dtype in _DTYPES
        ),
        *_model_attention_cases(threads, quick),
        *_expert_cases(threads, quick),
        *_convolution_cases(threads, quick),
    ]
    return {case.name: case for case in cases}


def _streamed_cases(threads: int, quick: bool) -> Iterator[Case]:
    for dtype in _DTYPES:
        matrix_bytes = math.prod(products.STREAMED_WEIGHT_SHAPE) * ITEM_SIZES[dtype]
        matrices = beyond_cache_bytes(quick=quick) // matrix_bytes
        peers = ("torch", "numpy") if dtype == "float32" else ("torch",)
        for count in (1, 8) if quick else range(1, 9):
            yield Case(
                f"linear-beyond-cache/{dtype}/{count}-row",
                partial(products.streamed_linear, dtype=dtype, rows=count, matrices=matrices),
                0.85,
                threads,
                peers if count == 1 else (),  # they only set the bandwidth, and one row is best
                "numpy" if dtype == "float32" else "torch",
                matrices * matrix_bytes,
            )
    for format in get_args(BlockFormat):
        matrix_bytes = quantized.streamed_matrix_bytes(format)
        matrices = beyond_cache_bytes(quick=quick) // matrix_bytes
        yield Case(
            f"quantized_linear-beyond-cache/{format}/1-row",
            partial(quantized.streamed_linear, format=format, matrices=matrices),
            0.8,
            threads,
            (),
            "numpy",
            matrices * matrix_bytes,
        )


def _model_attention_cases(threads: int, quick: bool) -> Iterator[Case]:
    needs = "transformers" if is_installed("torch") else "torch"
    keys, prompt = (32, 16) if quick else (4096, 512)
    for dtype, heads in product(_DTYPES, (2,) if quick else (16, 128)):
        if (dtype, heads) == ("bfloat16", 128):
            continue  # without bfloat16 instructions, each of transformers' calls takes seconds
        build = _on_host(model_attention.latent_decode, dtype, heads, keys)
        yield Case(f"latent-attention/{dtype}/{heads}x{keys}", build, 3.0, threads, needs=needs)
    for dtype, (queries, seen) in product(_DTYPES, [(1, keys), (prompt, prompt)]):
        build = _on_host(model_attention.sinks, dtype, queries, seen)
        yield Case(f"sink-attention/{dtype}/{queries}x{seen}", build, 2.0, threads, needs=needs)


def _expert_cases(threads: int, quick: bool) -> Iterator[Case]:
    needs = "transformers" if is_installed("torch") else "torch"
    # An expert as large as the MLP of SmolLM2-135M, and a quarter of Mixtral's along each axis.
    widths = [(64, 96)] if quick else [(576, 1536), (1024, 3584)]
    for (hidden, inner), dtype, tokens in product(widths, _DTYPES, (1, 16 if quick else 256)):
        build = _on_host(experts.expert_layer, dtype, tokens, hidden, inner)
        name = f"expert-layer/{dtype}/{tokens}x{hidden}x{inner}"
        yield Case(name, build, 1.5, threads, needs=needs)


def _convolution_cases(threads: int, quick: bool) -> Iterator[Case]:
    for name, layer in convolutions.layers(quick).items():
        build = _on_host(convolutions.convolution, layer)
        yield Case(f"convolution/float32/{name}", build, 1.0, threads)
    needs = "transformers" if is_installed("torch") else "torch"
    heads, size = (2, 16) if quick else (32, 128)
    for dtype, tokens in product(_DTYPES, (1, 8 if quick else 2048)):
        build = _on_host(convolutions.gated_delta_rule, dtype, tokens, heads, size)
        name = f"gated_delta_rule/{dtype}/{tokens}x{heads}x{size}"
        yield Case(name, build, 3.0, threads, needs=needs)


def _row_cases(threads: int, dtype: str, tokens: int, quick: bool) -> Iterator[Case]:
    stage, least = ("decode", 2.0) if tokens == 1 else ("prefill", 1.0)
    width, keys, vocabulary = (256, 64, 1024) if quick else (4096, 512, 49_152)
    sequences = min(tokens, 16)

    def case(name: str, build: Callable[..., Workload], *sizes: int, least: float = least) -> Case:
        name = f"{name}/{dtype}/{stage}/{'x'.join(map(str, sizes))}"
        return Case(name, _on_host(build, dtype, *sizes), least, threads)

    for name in ("rms_norm", "layer_norm", "silu_and_mul", *references.ACTIVATIONS):
        wanted = 2.0 if name in ("rms_norm", "silu_and_mul") else least
        yield case(name, partial(rows.row_wise, name=name), tokens, width, least=wanted)
    for name in arithmetic.REFERENCES:
        yield case(name, partial(arithmetic.elementwise, name=name), tokens, width)
    yield case("swigluoai_and_mul", arithmetic.swigluoai_and_mul, tokens, width)
    for name, dim in product(("sum", "mean"), (0, 1)):
        build = partial(arithmetic.reduction, name=name, dim=dim)
        yield case(f"{name}-axis-{dim}", build, tokens, width)
        if name == "sum" and tokens > 1:
            yield case(f"sum-axis-{dim}", build, tokens * width // 16, 3)
    for name in ("topk_sigmoid", "grouped_topk"):
        yield case(name, partial(routing.router, name=name), tokens, 256)
    for name in ("moe_align_block_size", "get_cutlass_moe_mm_data") if dtype == "float32" else ():
        lists = _on_host(routing.expert_lists, tokens, 256, name=name)
        yield Case(f"{name}/int32/{stage}/{tokens}x256", lists, least, threads)
    yield case("fused_add_rms_norm", rows.fused_add_rms_norm, tokens, width)
    yield case("causal_softmax", rows.causal_softmax, 32 if tokens == 1 else 8, tokens, keys)
    yield case("rotary_embedding", attention.rotary_embedding, tokens)
    for name, top_k in (("sample-top-k-top-p", 50), ("sample-top-p", vocabulary)):
        yield case(name, partial(sampling.sample, top_k=top_k), sequences, vocabulary)
    yield case("sample-argmax", sampling.argmax, sequences, vocabulary)
    yield case("sample-penalties", sampling.penalties, sequences, vocabulary)
    yield case("sample-log_softmax", sampling.log_softmax, sequences, vocabulary)
    yield case("sample-topk", partial(sampling.topk, k=20), sequences, vocabulary)

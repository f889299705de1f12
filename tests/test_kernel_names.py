"""Which of the CPU's kernels a plan chooses, and what it calls them."""

import json

import pytest
import torch

import hotops
from hotops import _native


@pytest.fixture(params=_native.supported_cpu_isas())
def isa(request):
    previous = _native.cpu_isa()
    _native.set_cpu_isa(request.param)
    yield request.param
    _native.set_cpu_isa(previous)


@pytest.mark.parametrize(
    ("kernel", "a", "b"),
    [
        ("registers", torch.ones(9, 4), torch.ones(4, 4)),
        ("direct", torch.ones(20, 40), torch.ones(40, 64)),
        ("dots", torch.ones(2, 512), torch.ones(100, 512).T),
        ("dots", torch.ones(100, 512), torch.ones(7, 512).T),  # transposed
        ("row_sums", torch.ones(2, 512), torch.ones(512, 100)),
        ("tiles_in_place", torch.ones(100, 40), torch.ones(40, 67)),
        ("tiles", torch.ones(100, 300), torch.ones(300, 200)),
    ],
    ids=range(7),
)
def test_a_product_takes_the_kernel_for_its_shape(isa, kernel, a, b):
    plan = hotops.Matmul(a, b)
    assert plan.kernel == f"{kernel}_{isa}"
    assert torch.equal(plan(a, b), a @ b)


@pytest.mark.parametrize(("rows", "kernel"), [(1, "dots"), (100, "tiles")])
def test_an_extension_is_used_only_by_a_machine_and_a_cap_that_have_it(isa, rows, kernel):
    with open("/proc/cpuinfo") as info:
        in_pairs = isa == "avx512" and "avx512_bf16" in info.read().split()
    plan = hotops.Linear(torch.ones(rows, 512).bfloat16(), torch.ones(64, 512).bfloat16())
    assert plan.kernel == f"{kernel}_{'avx512bf16' if in_pairs else isa}"


@pytest.mark.parametrize(("queries", "kernel"), [(1, "decode"), (16, "decode"), (17, "tiles")])
def test_attention_takes_the_kernel_for_its_queries(isa, queries, kernel):
    q, kv = torch.ones(1, 2, queries, 8), torch.ones(1, 2, 30, 8)
    assert hotops.ScaledDotProductAttention(q, kv, kv).kernel == f"{kernel}_{isa}"


def test_sequences_of_any_lengths_each_choose_for_themselves(isa):
    x, starts = torch.ones(40, 2, 8), torch.tensor([0, 1, 40], dtype=torch.int32)
    plan = hotops.FlashAttnVarlenFunc(x, x, x, starts, starts, 39, 39)
    assert plan.kernel == f"ragged_{isa}"


def test_a_quantized_product_names_its_dot_product(isa):
    with open("/proc/cpuinfo") as info:
        flag = {"avx2": "avx_vnni", "avx512": "avx512_vnni", "neon": "asimddp"}.get(isa)
        kernel = "fused_bytes" if flag in info.read().split() else "bytes"
    blocks = torch.zeros(4, 34, dtype=torch.uint8)
    plan = hotops.QuantizedLinear(torch.ones(1, 32), blocks, format="q8_0")
    assert plan.kernel == f"{kernel}_{isa}"


def test_a_plan_with_nothing_to_choose_has_no_name():
    assert hotops.Matmul(torch.ones(2, 0), torch.ones(0, 2)).kernel is None
    assert hotops.Matmul(torch.ones(0, 2), torch.ones(2, 2)).kernel is None
    assert hotops.Cat([torch.ones(2)]).kernel is None


def test_a_trace_tells_apart_the_kernels_of_one_shape(isa, tmp_path):
    a, b = torch.ones(2, 512), torch.ones(512, 512)
    with hotops.record() as graph:
        hotops.matmul(a, b)
    with hotops.trace(tmp_path / "run.json") as summary:
        hotops.matmul(a, b)
        hotops.matmul(a, b.T)
        graph.replay()
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    kernels = [event["args"]["kernel"] for event in events if event["name"] == "matmul"]
    assert kernels == [f"row_sums_{isa}", f"dots_{isa}", f"row_sums_{isa}"]
    names = (f"dots_{isa}", f"row_sums_{isa}")
    assert [total.kernels for total in summary.shapes + summary.operators] == [names, names]
    assert str(summary).splitlines()[1].endswith(", ".join(names))

"""What the Ascend back end does with executors, and when it uses CANN's fused operators."""

import contextlib
import math

import pytest
import torch

import hotops
from support import assert_close, assert_same_bits, random_values, run_python
from support.attention import attend_flash, paged, rotary_tables, starts_of


@pytest.fixture
def npu(emulator, accelerator):
    """Puts a tensor on the device."""
    if accelerator.backend != "ascend":
        pytest.skip("needs the emulated Ascend back end")
    hotops.clear_cache()
    return accelerator.tensor


def created(emulator, action):
    before = emulator.objects().created
    action()
    return emulator.objects().created - before


@contextlib.contextmanager
def refusing_reuse(emulator):
    emulator.library.emulator_refuse_reuse(True)
    try:
        yield
    finally:
        emulator.library.emulator_refuse_reuse(False)


def test_each_misalignment_gets_an_executor_up_to_a_limit(npu, emulator):
    values = random_values((64,))
    live, x, out = emulator.objects().live, npu(values), npu(torch.zeros(64))
    # All are in one alignment class, and so share a plan.
    starts = [(a, b) for a in (1, 3, 5) for b in (1, 7)]

    def run(first, second):
        made = created(emulator, lambda: hotops.silu(x[first:][:9], out[second:][:9]))
        assert_close(out.cpu()[second:][:9], torch.nn.functional.silu(values[first:][:9].double()))
        return made

    assert all(run(a, b) for a, b in starts)
    assert [run(a + 8, b + 16) > 0 for a, b in starts] == [False] * 4 + [True] * 2
    hotops.clear_cache()
    assert emulator.objects().live == live


def test_where_reuse_is_refused_every_call_runs_both_phases(npu, emulator):
    weight, live = random_values((24,)), emulator.objects().live
    with refusing_reuse(emulator):
        for seed in range(3):
            x = random_values((3, 24), seed=seed)
            tensors = npu(x), npu(weight), npu(torch.zeros(3, 24))
            assert created(emulator, lambda t=tensors: hotops.rms_norm(t[0], t[1], out=t[2]))
            assert emulator.objects().live == live
            expected = torch.nn.functional.rms_norm(x.double(), (24,), weight.double(), 1e-6)
            assert_close(tensors[2].cpu(), expected)


@pytest.mark.parametrize("failure", ["blas", "launch"])
def test_a_failure_in_either_phase_gives_the_vendors_text(npu, emulator, failure):
    x, live = npu(torch.ones(4)), emulator.objects().live
    emulator.fail(failure)
    text = {"blas": "prepare aclnnMul: .*no kernel", "launch": "launch aclnnMul: too many"}
    with pytest.raises(RuntimeError, match=text[failure]):
        hotops.mul(x, x, x)
    hotops.mul(x, npu(torch.full((4,), 2.0)), x)
    assert x.cpu().tolist() == [2] * 4
    hotops.clear_cache()
    assert emulator.objects().live == live


def test_it_loads_after_another_library_has_started_the_runtime(npu, emulator):
    run_python(f"""
        import ctypes, hotops
        assert ctypes.CDLL({str(emulator.path)!r}).aclInit(None) == 0
        assert hotops.backends()["ascend"].loaded
        hotops.empty(4, "float32", "npu:1")
    """)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_add_and_norm_is_one_launch_that_follows_its_epsilon(npu, emulator, dtype):
    x, residual, weight = (random_values(s, dtype, seed=len(s)) for s in ((3, 8), (3, 8), (8,)))
    for epsilon, is_new in (0.5, True), (0.5, False), (2.0, True):
        tensors = npu(x), npu(residual), npu(weight)
        before = emulator.counters().launches
        made = created(emulator, lambda t=tensors, e=epsilon: hotops.fused_add_rms_norm(*t, e))
        assert (made > 0, emulator.counters().launches - before) == (is_new, 1)
        total = x + residual
        assert_same_bits(tensors[1].cpu(), total)
        expected = torch.nn.functional.rms_norm(total.double(), (8,), weight.double(), epsilon)
        assert_close(tensors[0].cpu(), expected)


@pytest.mark.parametrize("is_neox", [True, False])
@pytest.mark.parametrize(("index", "launches"), [(torch.int64, 16), (torch.int32, 12)])
def test_fused_rotary_gives_nan_outside_the_table(npu, emulator, is_neox, index, launches):
    table = torch.cat(rotary_tables(6, 16, torch.float16), 1)
    positions = torch.tensor([5, -1, 0, 6, 3], dtype=index)
    values = random_values((5, 4, 64), torch.float16)
    qkv, on_device = npu(values), (npu(positions), npu(table))
    counts = emulator.counted(
        lambda: hotops.rotary_embedding(
            on_device[0], qkv[:, :2], qkv[:, 2:3], on_device[1], 64, is_neox
        )
    )
    assert counts["launches"] == launches
    expected, good = values.double(), [0, 2, 4]
    expected[[1, 3], :3] = torch.nan
    cos, sin = table.double()[positions[good].long(), None].chunk(2, -1)
    halves = (slice(16), slice(16, 32)) if is_neox else (slice(0, 32, 2), slice(1, 32, 2))
    first, second = (expected[good, :3, half] for half in halves)
    expected[good, :3, halves[0]] = first * cos - second * sin
    expected[good, :3, halves[1]] = second * cos + first * sin
    assert_close(qkv.cpu(), expected, magnitude=4.0)


class Batch:
    """Sequences with four heads on two key heads."""

    def __init__(self, npu, queries, keys, *, page=None, by_head=False):
        def rows(lengths, heads, seed):
            return random_values((sum(lengths), heads, 16), torch.float16, seed=seed).split(lengths)

        self.npu, self.queries, self.keys, self.table = npu, queries, keys, None
        self.rows = rows(queries, 4, 0), rows(keys, 2, 1), rows(keys, 2, 2)
        self.q, *caches = map(torch.cat, self.rows)
        if page:
            caches, tables = zip(*(paged(each, page) for each in self.rows[1:]), strict=True)
            self.table = tables[0].int()
        if by_head:
            caches = [each.transpose(1, 2).contiguous().transpose(1, 2) for each in caches]
        self.caches = [npu(each) for each in caches]
        self.out = npu(torch.full_like(self.q, math.nan))

    def varlen(self, **options):
        starts = [self.npu(starts_of(each)) for each in (self.queries, self.keys)]
        given = self.npu(self.q), *self.caches, *starts, max(self.queries), max(self.keys)
        table = None if self.table is None else self.npu(self.table)
        return lambda **more: hotops.flash_attn_varlen_func(
            *given, block_table=table, out=self.out, **options | more
        )

    def check(self, **options):
        for out, *rows in zip(self.out.cpu().split(self.queries), *self.rows, strict=True):
            attend_flash(*rows, **options).check(out)


@pytest.mark.parametrize(
    ("queries", "keys", "layout", "causal", "launches"),
    [
        ([3, 1, 5], [3, 9, 6], {}, True, 3),
        ([3, 1, 5], [2, 9, 6], {}, False, 1),
        ([2, 4], [130, 4], {"page": 128}, True, 3),
        ([1, 1, 1], [1, 40, 16], {"page": 16}, True, 1),
        ([1, 1, 1], [1, 40, 16], {"page": 16, "by_head": True}, True, 1),
    ],
)
def test_fused_attention_of_ragged_batches(npu, emulator, queries, keys, layout, causal, launches):
    batch, live = Batch(npu, queries, keys, **layout), emulator.objects().live
    call = batch.varlen(causal=causal, softmax_scale=0.3)
    counts = emulator.counted(call)
    assert (counts["launches"], counts["waits"] > 0) == (launches, True)
    assert emulator.objects().live == live
    batch.check(causal=causal, softmax_scale=0.3)


@pytest.mark.parametrize("page", [None, 16])
def test_fused_decoding_follows_growing_lengths(npu, emulator, page):
    batch = Batch(npu, [1, 1], [20, 20], page=page)
    caches = batch.caches if page else [each.view(2, 20, 2, 16) for each in batch.caches]
    q, table = npu(batch.q[:, None]), page and npu(batch.table)
    for lengths in [3, 16], [4, 17]:
        given = {"cache_seqlens": npu(torch.tensor(lengths)), "block_table": table}
        given["out"] = batch.out[:, None]
        counts = emulator.counted(lambda g=given: hotops.flash_attn_with_kvcache(q, *caches, **g))
        assert counts["launches"] == 1
        for out, length, query, k, v in zip(batch.out.cpu(), lengths, *batch.rows, strict=True):
            attend_flash(query, k[:length], v[:length]).check(out[None])


@pytest.mark.parametrize(
    "flaw", ["no keys", "more queries", "no queries", "bad block", "shared blocks", "softcap"]
)
def test_what_fused_attention_cannot_take_is_composed(npu, emulator, flaw):
    queries = {"more queries": [3, 1], "no queries": [2, 0]}.get(flaw, [1, 1])
    keys = {"no keys": [0, 5], "more queries": [2, 5]}.get(flaw, [40, 40])
    batch = Batch(npu, queries, keys, page=None if flaw == "more queries" else 16)
    if flaw == "bad block":
        batch.table[1, 2] = 7
    if flaw == "shared blocks":
        batch.table[:] = 0
        batch.caches = [npu(each[0][None, :16]) for each in batch.rows[1:]]
    call = batch.varlen(causal=True, softcap=2.0 * (flaw == "softcap"))
    launches = emulator.counted(call)["launches"]
    given = batch.out.cpu()
    assert emulator.counted(lambda: call(implementation_index=1))["launches"] == launches > 3
    assert_same_bits(given, batch.out.cpu())


def test_attention_that_the_vendor_refuses_is_composed(npu, emulator):
    batch = Batch(npu, [1, 1], [5, 20], page=16)
    call = batch.varlen()
    emulator.fail("blas")
    assert emulator.counted(call)["launches"] > 3
    batch.check()


def test_the_second_call_finds_its_workspace(npu, emulator):
    x, weight, stream = npu(torch.ones(40_000, 4)), npu(torch.ones(4)), emulator.stream()
    hotops.rms_norm(x, weight, out=x, stream=stream)
    counts = emulator.counted(lambda: hotops.rms_norm(x, weight, out=x, stream=stream))
    assert set(counts) == {"launches"}


def test_under_capture_attention_is_composed(npu, emulator):
    batch, stream = Batch(npu, [1, 1], [5, 20], page=16), emulator.stream()
    call = batch.varlen()
    with emulator.capture(stream) as graph:
        call(stream=stream)
    graph.launch(stream)
    emulator.synchronize()
    batch.check()

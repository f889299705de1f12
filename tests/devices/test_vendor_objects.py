"""The descriptors and executors that plans own, on the back ends that are composed."""

import pytest
import torch

import hotops
from hotops import _native
from support import assert_close, random_values, run_python
from support.examples import example_of, map_uses

# CANN refuses to reuse the executor of a scatter.
SCATTERS = (
    *("reshape_and_cache", "reshape_and_cache_flash", "flash_attn_with_kvcache"),
    *("apply_logit_bias", "apply_penalties", "moe_permute", "causal_conv1d", "gated_delta_rule"),
)


@pytest.fixture
def live(emulator, accelerator):
    """How many objects are alive, beyond those that outlast an empty cache."""
    if not accelerator.is_composed:
        pytest.skip("needs a back end that is composed of a vendor's calls")
    x = accelerator.tensor(torch.ones(4))
    hotops.silu(x, x)  # makes the thread's handle
    hotops.clear_cache()
    before = emulator.objects().live
    return lambda: emulator.objects().live - before


@pytest.mark.parametrize("operator", _native.operator_names())
def test_a_warm_call_creates_nothing_and_clearing_leaves_nothing(
    emulator, accelerator, live, operator
):
    def call():
        arguments = map_uses(example_of(operator), lambda use: accelerator.tensor(use.values))
        before = emulator.objects().created
        getattr(hotops, operator)(**arguments)
        kept.append(arguments)  # so that the next call has new addresses
        return emulator.objects().created - before

    kept = []
    assert call() > 0
    held = live()
    assert held > 0
    assert (call() > 0) == (accelerator.backend == "ascend" and operator in SCATTERS)
    assert live() == held
    hotops.clear_cache()
    assert live() == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_a_warm_plan_follows_its_addresses_and_numbers(emulator, accelerator, live, dtype):
    """Nothing waits until the end, so an object that was freed too early would fault."""
    calls = []
    for seed, (alpha, beta) in enumerate([(2, 0.5), (2, 0.5), (-3, 0.5), (2, 4), (2, 0.5)]):
        values = [random_values((6, 6), dtype, 3 * seed + i) for i in range(3)]
        calls.append((values, [*map(accelerator.tensor, values + values[:2])], alpha, beta))
    misses = hotops.cache_info().misses
    made = []
    for _, (a, b, c, product, total), alpha, beta in calls:
        before = emulator.objects().created
        hotops.gemm(a, b, c=c, alpha=alpha, beta=beta, out=product)
        hotops.add(a, b, alpha, total)
        made.append(emulator.objects().created > before)
    assert hotops.cache_info().misses == misses + 2
    assert made == [True, False, True, True, True]
    for values, tensors, alpha, beta in calls:
        a, b, c = (each.double() for each in values)
        assert_close(tensors[3].cpu(), alpha * a @ b + beta * c, magnitude=40.0)
        assert_close(tensors[4].cpu(), a + alpha * b, magnitude=10.0)
    hotops.clear_cache()
    assert live() == 0


def test_numbers_that_keep_changing_do_not_pile_up_objects(emulator, accelerator, live):
    x, counts = accelerator.tensor(torch.zeros(4)), []
    for alpha in range(2, 12):
        hotops.add(x, x, alpha, x)
        emulator.synchronize()
        counts.append(live())
    assert counts[-1] == counts[1]


def test_an_evicted_plan_is_freed_after_its_work_and_without_a_wait(emulator, accelerator, live):
    hotops.set_cache_limit(1)
    values, stream = random_values((40,)), emulator.stream()
    x, out = accelerator.tensor(values), accelerator.tensor(torch.zeros(8, 40))
    hotops.silu(x[:1], out[0, :1], stream=stream)
    one_plan = live()

    def evict(rows):
        for row in rows:
            hotops.silu(x[: row + 1], out[row, : row + 1], stream=stream)

    assert "waits" not in emulator.counted(lambda: evict(range(1, 7)))
    assert live() == 7 * one_plan
    emulator.synchronize(stream)
    evict([7])
    assert live() <= 2 * one_plan
    emulator.synchronize(stream)
    expected = torch.nn.functional.silu(values.double()).expand(8, 40).tril()
    assert_close(out.cpu(), expected)


def test_a_frameworks_graph_holds_its_objects_until_it_is_gone(emulator, accelerator, live):
    x, stream = accelerator.tensor(torch.ones(4)), emulator.stream()
    with emulator.capture(stream) as graph:
        hotops.add(x, x, x, stream=stream)
    hotops.clear_cache()
    assert live() > 0
    graph.launch()
    assert x.cpu().tolist() == [2] * 4
    graph.destroy()
    hotops.clear_cache()
    assert live() == 0


def test_a_process_exits_with_plans_alive_and_work_pending(accelerator, live):
    finished = run_python(f"""
        import hotops
        x = hotops.empty((4, 4), "float32", {accelerator.device!r})
        hotops.fill(x, 1, x)
        hotops.set_cache_limit(1)
        hotops.softmax(hotops.matmul(x, x), out=x)
        print("done")
    """)
    assert (finished.stdout, finished.stderr) == ("done\n", "")

"""A replay runs only hotops' calls, so they may not read what a framework made in the block."""

import contextlib
import itertools
import sys
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops

refused = pytest.raises(RuntimeError, match=r"'input' of relu holds values that the framework made")


def ones(framework, *shape):
    return np.ones(shape, np.float32) if framework is np else torch.ones(shape)


def doubled_in_place(y):
    y *= 2
    return y


def with_one_element_set(y):
    y[1, 1] = 7
    return y


def through_a_view_of_numpys(y):
    np.asarray(y)[0] += 1
    return y


WORK = {
    "new": lambda y: y * 2,
    "view-of-new": lambda y: (y * 2).T[1:],
    "wrapped": lambda y: hotops.from_dlpack(y * 2),
    "handed-on": lambda y: torch.from_dlpack(y * 2),
    "copying-reshape": lambda y: y.T.reshape(-1),
    "indexed": lambda y: y[[1, 0]],
    "through-python": lambda y: torch.tensor(y.tolist()),
    "filled-from-a-tensor": lambda y: torch.full((3,), torch.as_tensor(y)[0, 0]),
    "picked-by-a-tensor": lambda y: torch.as_tensor(y)[torch.tensor(1)],
    "random": lambda y: torch.rand(3),
    "in-place": doubled_in_place,
    "one-element": with_one_element_set,
    "numpy-view": through_a_view_of_numpys,
}
MODES = [
    (np, contextlib.nullcontext),
    (torch, contextlib.nullcontext),
    (torch, torch.inference_mode),
]
frameworks = pytest.mark.parametrize(("framework", "mode"), MODES, ids=["np", "torch", "inference"])


@frameworks
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_a_call_that_reads_it_is_refused(framework, mode, work):
    with mode():
        x = ones(framework, 2, 3)
        with refused, hotops.record():
            hotops.relu(work(hotops.relu(x)))


@frameworks
def test_so_is_work_that_only_the_next_replay_would_read(framework, mode):
    with mode():
        x = ones(framework, 2, 3)
        with refused, hotops.record():
            x += hotops.relu(x)


@frameworks
def test_and_work_that_an_inner_replay_reads(framework, mode):
    with mode():
        x = ones(framework, 2, 3)
        with hotops.record() as inner:
            hotops.relu(x)
        with refused, hotops.record():
            hotops.add(x, x, x)
            x *= 2
            inner.replay()


def test_torchs_writes_are_seen_on_any_device_and_whatever_they_change(target):
    x, buffer = (target.inout(torch.zeros(4)).tensor for _ in range(2))
    if not isinstance(x, torch.Tensor):
        pytest.skip("torch does not drive this device")
    for write in (lambda y: y.mul_(2), buffer.copy_, lambda y: torch.neg(y, out=buffer)):
        with refused, hotops.record():
            hotops.relu(write(hotops.relu(x)))


@pytest.mark.parametrize("is_viewed_before", [False, True])
def test_numpys_writes_into_our_own_memory(is_viewed_before):
    x = hotops.fill(hotops.empty(4, "float32"), 1)
    view = np.asarray(x) if is_viewed_before else None
    with refused, hotops.record():
        hotops.add(x, x, x)
        (view if is_viewed_before else np.asarray(x))[0] = 5
        hotops.relu(x)


def test_a_constant_of_torchs_may_be_read_unless_a_call_then_writes_it():
    x = torch.ones(3)
    with hotops.record() as graph:
        y = hotops.add(x, torch.arange(3.0))
    x.fill_(5)
    graph.replay()
    assert y.tolist() == [5, 6, 7]
    with refused, hotops.record():
        total = torch.zeros(3)
        hotops.add(hotops.relu(total), x, total)


def test_jax():
    jnp = pytest.importorskip("jax.numpy")
    x, out = jnp.ones(4), np.empty(4, np.float32)
    with refused, hotops.record():
        hotops.relu(x * 2, out)


@frameworks
def test_views_buffers_and_work_that_no_call_reads_are_welcome(framework, mode):
    with mode():
        x = ones(framework, 2, 3)
        with hotops.record() as graph:
            halves, cleared = framework.zeros_like(x), framework.empty_like(x)
            hotops.relu(x[:, :1], halves[:, :1])
            hotops.add(x[:, 1:], x[:, 1:], halves[:, 1:])
            hotops.fill(cleared, 0, cleared)
            y = hotops.add(torch.from_numpy(np.asarray(halves)).reshape(-1), cleared.reshape(6))
            total = float((y * 2).sum())
        x[...] = 3
        graph.replay()
    assert (total, y.tolist()) == (20, [3, 6, 6, 3, 6, 6])


windows = st.tuples(st.slices(5), st.slices(6))


@given(written=st.lists(windows, max_size=4), read=windows)
def test_exactly_the_elements_that_no_call_rewrote_are_refused(written, read):
    is_rewritten = np.zeros((5, 6), bool)
    for window in written:
        is_rewritten[window] = True
    expectation = contextlib.nullcontext() if is_rewritten[read].all() else refused
    with expectation, hotops.record():
        made = np.ones((5, 6), np.float32)
        for window in written:
            hotops.fill(made[window], 2, made[window])
        hotops.relu(made[read])


def test_memory_that_is_freed_in_the_block_is_not_read_again():
    x = torch.ones(2**22)
    with pytest.raises(RuntimeError, match="has moved"), hotops.record():
        hotops.relu(x[:4])
        hotops.relu(x)
        x.resize_(2**23)


def test_a_block_leaves_no_watcher_behind():
    def watchers():
        return torch._C._len_torch_dispatch_stack(), np._core.multiarray.get_handler_name()

    before = watchers()
    with contextlib.suppress(KeyError), hotops.record(), hotops.record():
        assert watchers() != before
        raise KeyError
    hotops.record().__enter__()
    assert watchers() == before


def test_nor_does_an_interrupt_at_any_moment():
    def interrupt(*_):
        if next(events) == moment:
            raise KeyboardInterrupt

    for moment in range(60):  # noqa: B007
        events, graph = itertools.count(), hotops.record()
        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            with graph:
                pass
            sys.setprofile(None)
        assert torch._C._len_torch_dispatch_stack() == 0


def test_threads_take_turns_at_a_graph():
    count, one, scratch = (np.full(2**18, value, np.float32) for value in (0, 1, 0))
    with hotops.record() as graph:
        hotops.add(count, one, scratch)
        hotops.copy(scratch, count)
    threads = [
        threading.Thread(target=lambda: [graph.replay() for _ in range(50)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (count == 201).all()


def test_a_torch_that_is_hidden_is_not_watched(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with hotops.record():
        assert torch._C._len_torch_dispatch_stack() == 0

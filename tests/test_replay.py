"""Recording calls and running them again. tests/devices/test_graphs.py has a device's own side."""

import gc
import weakref

import numpy as np
import pytest
import torch

import hotops
from hotops import _native
from support import Placed, assert_same_bits, class_of, random_values, to_torch
from support.cache_model import counted
from support.examples import example_of, map_uses, names_with_role
from support.frameworks import Duck, ExportOnly
from support.processes import run_python
from support.threads import on_new_thread


def counter():
    """An array, and a call that adds 1 to it."""
    count, one = np.zeros(4, np.float32), np.ones(4, np.float32)
    return count, lambda: hotops.add(count, one, count)


def recording_of(action):
    with hotops.record() as graph:
        action()
    return graph


def restart_like(argument, model):
    """Gives a call's argument the values that another call's had before it ran."""
    if isinstance(argument, Placed):
        argument.tensor.copy_(model.initial)
    elif isinstance(argument, list):
        for item, other in zip(argument, model, strict=True):
            restart_like(item, other)


@pytest.mark.parametrize("operator", _native.operator_names())
@pytest.mark.parametrize("form", ["function", "class", "allocating"])
def test_a_replay_has_the_bits_of_the_call(target, operator, form):
    """On other values than it was recorded with, after its plans have left the cache."""
    example = example_of(operator, seed=1)
    outputs, updated = names_with_role(example, "output"), names_with_role(example, "updated")
    fresh = map_uses(example, lambda use: use.place(target))
    target.call(getattr(hotops, operator), **fresh)

    arguments = map_uses(example_of(operator), lambda use: use.place(target))
    left_out = outputs if form == "allocating" and "out" in outputs and operator != "cast" else []
    given = {name: value for name, value in arguments.items() if name not in left_out}
    call = (
        target.call(class_of(operator), **given) if form == "class" else getattr(hotops, operator)
    )
    with hotops.record() as graph:
        result = target.call(call, **given)
    arguments |= zip(left_out, result if len(outputs) > 1 else [result], strict=False)
    del call
    hotops.clear_cache()
    for name, argument in given.items():
        restart_like(argument, fresh[name])

    assert counted(graph.replay) == {}
    for name in updated + outputs:
        assert_same_bits(to_torch(arguments[name]), fresh[name].read())


def test_an_output_that_overlaps_its_input(target):
    values = random_values((100,))
    tensor = target.tensor(values)
    graph = recording_of(lambda: hotops.copy(tensor[1:], tensor[:-1]))
    graph.replay()
    graph.replay()
    assert_same_bits(to_torch(tensor)[:-3], values[3:])


def test_an_unseeded_sampler_draws_anew_and_a_seeded_one_does_not(target):
    logits = target.tensor(torch.zeros(16, 50))
    with hotops.record() as graph:
        tokens = [
            hotops.top_k_top_p_sampling_from_logits(logits, 50, 1.0, seed=s) for s in (None, 3)
        ]
    first = [to_torch(each).clone() for each in tokens]
    graph.replay()
    assert [torch.equal(to_torch(a), b) for a, b in zip(tokens, first, strict=True)] == [
        False,
        True,
    ]


@pytest.mark.smoke
def test_calls_run_while_they_are_recorded_and_once_in_each_replay():
    count, step = counter()
    with hotops.record() as graph:
        step()
        assert count[0] == len(graph) == 1
        doubled = hotops.add(count, count)
    step()
    assert graph.replay() is None
    assert (len(graph), count[0], doubled[0]) == (2, 3, 6)


def test_numbers_belong_to_each_call_though_the_plan_is_shared():
    x = np.ones(3, np.float32)
    with hotops.record() as graph:
        sums = [hotops.add(x, x, alpha=alpha) for alpha in (2, 5)]
    x[:] = 10
    graph.replay()
    assert [each[0] for each in sums] == [30, 60]


def test_with_the_cache_off_and_on_another_thread():
    count, step = counter()
    hotops.set_cache_limit(0)
    graph = on_new_thread(lambda: recording_of(step))
    on_new_thread(graph.replay)
    assert count[0] == 2


def test_an_empty_graph_and_empty_tensors():
    graph = recording_of(lambda: None)
    assert graph
    graph.replay()
    for empty in np.empty((0, 3), np.float32), torch.empty(0, 3), hotops.empty((0, 3), "float32"):
        graph = recording_of(lambda x=empty: hotops.relu(x))
        graph.replay()
        assert len(graph) == 1


PRODUCERS = {
    "torch": lambda x: x,
    "numpy": torch.Tensor.numpy,
    "own": hotops.from_dlpack,
    "duck": Duck,
    "protocol": ExportOnly,
    "capsule": torch.Tensor.__dlpack__,
}


@pytest.mark.parametrize("producer", PRODUCERS)
def test_any_producers_memory_is_kept_and_read_again(producer):
    x, present = torch.ones(1000), PRODUCERS[producer]
    with hotops.record() as graph:
        # Only the graph holds the tensors in the middle, and the addend.
        total = hotops.add(hotops.mul(present(x), present(x)), present(torch.ones(1000)))
    litter = [torch.full((1000,), -1.0) for _ in range(8)]
    x.fill_(3)
    graph.replay()
    assert to_torch(total).eq(10).all()
    assert all(each.eq(-1).all() for each in litter)


def test_jax_arrays_are_inputs_but_no_results():
    numpy = pytest.importorskip("jax.numpy")
    x, out = numpy.arange(4.0), np.empty(4, np.float32)
    with hotops.record() as graph:
        hotops.add(x, x, out)
        with pytest.raises(ValueError, match=r"add: 'out' is left out .* immutable"):
            hotops.add(x, x)
    x.delete()
    out[:] = 0
    graph.replay()
    assert (len(graph), out.tolist()) == (1, [0, 2, 4, 6])


def test_a_producer_that_exports_copies_is_refused():
    class Copying(ExportOnly):
        def __dlpack__(self, **options):
            return next(exports).__dlpack__(**options)

    copies = [torch.ones(3) for _ in range(2)]
    exports = iter(copies)
    with hotops.record(), pytest.raises(ValueError, match="'input' does not keep its address"):
        hotops.relu(Copying(torch.ones(3)), torch.ones(3))


MOVES = {
    "resize_": (torch, lambda x: x.resize_(100_000)),
    "set_": (torch, lambda x: x.set_(torch.ones(8))),
    "data": (torch, lambda x: setattr(x, "data", torch.ones(8))),
    "freed": (torch, lambda x: x.untyped_storage().resize_(0)),
    "resize": (np, lambda x: x.resize(100_000, refcheck=False)),
    "shrink": (np, lambda x: x.resize(2, refcheck=False)),
}
VIEWS = {
    "whole": lambda x: x,
    "view": lambda x: x[1:],
    "wrapped": lambda x: hotops.from_dlpack(x)[1:],
}


class TestChangedTensors:
    def assert_refused(self, tensor, change, message):
        count, step = counter()
        with hotops.record() as graph:
            step()
            hotops.relu(tensor, tensor)
        change()
        with pytest.raises(RuntimeError, match=f"replay: 'input' of relu {message}.* recorded"):
            graph.replay()
        assert count[0] == 1

    @pytest.mark.parametrize(
        ("move", "view"),
        # A wrapper keeps the memory that torch's tensor had.
        [(m, v) for m in MOVES for v in VIEWS if v != "wrapped" or m not in ("set_", "data")],
    )
    def test_moved_memory_is_an_error_before_anything_runs(self, move, view):
        framework, change = MOVES[move]
        base = framework.zeros(8, dtype=framework.float32)
        self.assert_refused(
            VIEWS[view](base), lambda: change(base), "(has moved|.*shrunk|has changed)"
        )

    def test_so_is_a_new_shape_or_a_lock(self):
        x, y, z = torch.ones(2, 3), np.ones(8), np.ones(8)
        self.assert_refused(x, x.t_, r"has changed from float32\(2, 3\) .* to float32\(3, 2\)")
        self.assert_refused(y, lambda: setattr(y, "dtype", np.int64), "has changed from float64")
        self.assert_refused(z, lambda: z.setflags(write=False), "has become read-only")

    def test_and_a_duck_that_points_elsewhere(self):
        duck, other = Duck(torch.ones(3)), torch.ones(3)
        self.assert_refused(duck, lambda: setattr(duck, "address", other.data_ptr()), "has moved")

    def test_a_base_may_change_its_shape(self):
        base = torch.ones(8)
        graph = recording_of(lambda: hotops.add(base[2:], base[2:], base[2:]))
        base.unsqueeze_(0)
        graph.replay()
        assert base[0, 2] == 4

    def test_a_move_inside_the_block_fails_at_its_end(self):
        x = torch.ones(3)
        with (
            pytest.raises(RuntimeError, match="record: 'input' of relu has moved"),
            hotops.record(),
        ):
            hotops.relu(x)
            x.data = torch.ones(3)
            hotops.relu(x)

    def test_each_tensor_is_read_once(self):
        duck, reads = Duck(torch.ones(3)), []
        graph = recording_of(lambda: [hotops.add(duck, duck, duck) for _ in range(5)])
        duck.data_ptr = lambda: reads.append(0) or duck.address
        graph.replay()
        assert len(reads) == 1


@pytest.mark.parametrize("padding", [0, 40], ids=["short", "without-gil"])
def test_a_bad_index_stops_the_replay_at_its_call(padding):
    (before, first), (after, last) = counter(), counter()
    index, table = np.array([1]), np.eye(3, dtype=np.float32)
    with hotops.record() as graph:
        first()
        row = hotops.embedding(index, table)
        for _ in range(1 + padding):
            last()
    index[0], after[:] = 3, 0
    with pytest.raises(IndexError, match=f"replay: call 2 of {3 + padding}, embedding: 'input'"):
        graph.replay()
    assert (before[0], row.tolist(), after[0]) == (2, [[0, 1, 0]], 0)
    index[0] = 2
    graph.replay()
    assert (before[0], row.tolist(), after[0]) == (3, [[0, 0, 1]], 1 + padding)


def test_a_failed_call_is_left_out_and_a_failed_block_is_void():
    count, step = counter()
    index, table = np.array([9]), np.eye(3)
    with hotops.record() as graph:
        with pytest.raises(IndexError):
            hotops.embedding(index, table)
        hotops.Relu(count, count)  # which runs nothing
        step()
    assert len(graph) == 1
    with pytest.raises(KeyError), hotops.record() as void:
        step()
        raise KeyError
    with pytest.raises(RuntimeError, match="replay: the graph's recording ended in an error"):
        void.replay()


def test_misuse():
    graph = hotops.record()
    with pytest.raises(RuntimeError, match="nothing was recorded"):
        graph.replay()
    with graph, pytest.raises(RuntimeError, match="still being recorded"):
        graph.replay()
    with pytest.raises(RuntimeError, match="entered before"), graph:
        pass
    with pytest.raises(ValueError, match="replay: 'stream' is 5, expected None or 0"):
        graph.replay(stream=5)
    with pytest.raises(TypeError, match="replay: 'stream'"):
        graph.replay(stream="main")
    graph.replay(stream=0)
    with pytest.raises(TypeError):
        hotops.Graph()


def test_an_outer_recording_has_inner_ones_and_replays():
    count, step = counter()
    with hotops.record() as outer:
        step()
        inner = recording_of(step)
        inner.replay()
    assert (len(inner), len(outer), count[0]) == (1, 3, 3)
    del inner
    outer.replay()
    assert count[0] == 6


def test_each_thread_records_its_own_calls():
    (mine, my_step), (theirs, their_step) = counter(), counter()
    with hotops.record() as graph:
        my_step()
        on_new_thread(their_step)
        other = on_new_thread(lambda: recording_of(their_step))
    graph.replay()
    assert (len(graph), len(other), mine[0], theirs[0]) == (1, 1, 2, 2)


def test_a_long_replay_lets_other_threads_run():
    """The replay's only way to end is an index that another thread spoils while it runs."""
    finished = run_python("""
        import sys, threading, numpy as np, hotops
        index, table, x = np.array([0]), np.eye(2), np.ones((256, 256))
        with hotops.record() as graph:
            hotops.gemm(x, x)
            hotops.embedding(index, table)
        sys.setswitchinterval(1000)
        go = threading.Event()
        threading.Thread(target=lambda: go.wait() and index.__setitem__(0, 5)).start()
        go.set()
        try:
            while True:
                graph.replay()
        except IndexError:
            print("spoilt")
        """)
    assert finished.stdout == "spoilt\n"


@pytest.mark.parametrize("state", ["recorded", "recording"])
def test_a_graph_lets_go_of_its_tensors_even_in_a_cycle(state):
    x = torch.ones(3)
    x.graph = hotops.record().__enter__()
    hotops.relu(x, x)
    if state == "recorded":
        x.graph.__exit__(None, None, None)
    alive = weakref.ref(x)
    del x
    assert alive() is not None
    gc.collect()
    assert alive() is None


def test_after_fork_and_at_exit():
    finished = run_python("""
        import atexit, os, threading, numpy as np, hotops
        hotops.set_num_threads(2)
        x = np.ones((256, 256), np.float32)
        with hotops.record() as graph:
            y = hotops.gemm(x, x)
        if (child := os.fork()) == 0:
            x[:] = 2
            graph.replay()
            os._exit(int(y[0, 0] != 1024))
        print(os.waitpid(child, 0)[1], y[0, 0])

        def spin():
            with hotops.record():
                while True:
                    graph.replay()

        threading.Thread(target=spin, daemon=True).start()
        atexit.register(graph.replay)
        unfinished = hotops.record().__enter__()
        hotops.relu(x)
        """)
    assert (finished.stdout, finished.stderr) == ("0 256.0\n", "")

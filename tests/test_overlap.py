"""Outputs that share memory with inputs, or with each other."""

import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from hotops import _native
from support import assert_same_bits, random_values, run_python, to_torch
from support.examples import example_of, map_uses, names_with_role


@st.composite
def views(draw, shape):
    """A function that takes a view of `shape` out of 40 elements."""
    strides = [draw(st.integers(-6, 6)) for _ in shape]
    reaches = [stride * (size - 1) for size, stride in zip(shape, strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    start = draw(st.integers(-low, 39 - high))
    return lambda memory: np.ndarray(
        shape, memory.dtype, memory, start * 4, [stride * 4 for stride in strides]
    )


@settings(max_examples=300)
@given(a=views((3, 3)), b=views((3, 3)), out=views((3, 3)), name=st.sampled_from(["add", "matmul"]))
def test_any_three_views_of_one_buffer(a, b, out, name):
    memory = np.arange(40, dtype=np.float32)
    expected = memory.copy()
    if len(np.unique(out(memory))) < 9:
        with pytest.raises(ValueError, match=r"'out' .*overlaps itself"):
            getattr(hotops, name)(a(memory), b(memory), out(memory))
    else:
        out(expected)[...] = getattr(np, name)(a(memory), b(memory))
        getattr(hotops, name)(a(memory), b(memory), out(memory))
    np.testing.assert_array_equal(memory, expected)


@given(
    steps=st.tuples(*[st.sampled_from([1, -1, 2, 70, -90])] * 3),
    order=st.permutations(range(3)),
    repeats=st.booleans(),
)
def test_an_overlapped_input_with_wide_gaps(steps, order, repeats):
    memory = np.empty((181, 181, 181), np.float32)
    whole = memory[tuple(slice(None, None, step) for step in steps)][:3, :3, :3].transpose(order)
    whole[...] = random_values((3, 3, 3)).numpy()
    source, out = np.broadcast_to(whole[:1], whole.shape) if repeats else whole, whole[::-1]
    expected = hotops.matmul(source, source)
    assert_same_bits(to_torch(hotops.matmul(source, source, out)), to_torch(expected))


def test_an_overlapped_input_may_span_more_than_there_is_memory(tmp_path):
    table = np.memmap(tmp_path / "sparse", np.int32, "w+", shape=(5, 2**35))
    table[:, :2] = np.arange(10).reshape(5, 2)
    hotops.copy(table[:-1, :2], table[1:, :2])
    assert table[:, :2].tolist() == [[0, 1], [0, 1], [2, 3], [4, 5], [6, 7]]


def test_long_slices_of_different_strides_are_known_to_interleave():
    n = 5_000_000
    memory = np.ones(4 * n, np.float32)
    hotops.fused_add_rms_norm(memory[: 2 * n : 2], memory[1::4])
    assert (memory[1::4] == 2).all()


def sharing_memory(target, example, first, second, shift):
    """The arguments, with `second` starting `shift` bytes after `first` and written over it."""
    arguments = map_uses(example, lambda use: target.tensor(use.values))
    room = 64 + max(example[first].values.nbytes, example[second].values.nbytes) + 64
    memory = target.tensor(torch.zeros(room, dtype=torch.uint8))
    for name, start in ((first, 64), (second, 64 + shift)):
        values = example[name].values
        view = memory[start : start + values.nbytes].view(values.dtype).view(values.shape)
        arguments[name] = view.copy_(values)
    return arguments


@pytest.mark.parametrize("shift", [0, 8, -8])
@pytest.mark.parametrize("operator", [name for name in _native.operator_names() if name != "cat"])
def test_every_operator_reads_its_inputs_first(target, operator, shift):
    function, example = getattr(hotops, operator), example_of(operator, tokens=6)
    written = names_with_role(example, "updated", "output")
    pairs = [(out, source) for out in written for source in names_with_role(example, "input")]
    assert pairs, "an operator that takes a list tests this by itself, as cat does"
    for out, source in pairs:
        arguments = sharing_memory(target, example, out, source, shift)
        apart = arguments | {
            name: target.tensor(to_torch(arguments[name])) for name in (*written, source)
        }
        target.call(function, **apart)
        target.call(function, **arguments)
        for name in written:
            assert_same_bits(arguments[name], apart[name])


@pytest.mark.parametrize(
    "operator",
    [
        name
        for name in _native.operator_names()
        if len(names_with_role(example_of(name), "updated", "output")) > 1
    ],
)
@pytest.mark.parametrize("shift", [0, 8])
def test_two_written_tensors_may_not_share_an_element(target, operator, shift):
    example = example_of(operator)
    first, *others = names_with_role(example, "updated", "output")
    for second in others:
        arguments = sharing_memory(target, example, first, second, shift)
        before = to_torch(arguments[first]).clone()
        with pytest.raises(ValueError, match=f"^{operator}: .*'{second}'.* share"):
            target.call(getattr(hotops, operator), **arguments)
        assert_same_bits(arguments[first], before)


def test_two_written_tensors_may_interleave(target):
    values = random_values((5, 48))
    fused, x, residual = map(target.tensor, (values, values[:, :24], values[:, 24:]))
    hotops.fused_add_rms_norm(x, residual)
    hotops.fused_add_rms_norm(fused[:, :24], fused[:, 24:])
    assert_same_bits(fused, torch.cat([to_torch(x), to_torch(residual)], 1))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_exact_in_place_use_and_disjoint_slices_cost_no_copy():
    finished = run_python("""
        import numpy as np
        import hotops

        def peak_mib():
            fields = open("/proc/self/status").read().split()
            return int(fields[fields.index("VmHWM:") + 1]) / 1024

        x, row = np.ones((8192, 1024), np.float32), np.ones(1024, np.float32)
        calls = {
            "add": lambda: hotops.add(x, x, x),
            "mul": lambda: hotops.mul(row, x, x),
            "rms_norm": lambda: hotops.rms_norm(x, row, x),
            "layer_norm": lambda: hotops.layer_norm(x, (1024,), out=x),
            "softmax": lambda: hotops.softmax(x, out=x),
            "causal_softmax": lambda: hotops.causal_softmax(*[x.reshape(-1, 8, 1024)] * 2),
            "gelu": lambda: hotops.gelu(x, out=x),
            "relu": lambda: hotops.relu(x, x),
            "silu": lambda: hotops.silu(x, x),
            "sigmoid": lambda: hotops.sigmoid(x, x),
            "fill": lambda: hotops.fill(x, 1.0, x),
            "gemm": lambda: hotops.gemm(x[:, :1].copy(), row[None], c=x, out=x),
            "interleaved": lambda: hotops.add(x[:, :512], x[:, :512], x[:, 512:]),
            "shifted": lambda: hotops.add(x[1:], row, x[:-1]),
        }
        for name, call in calls.items():
            before = peak_mib()
            call()
            if peak_mib() - before > 16:
                print(name)
    """)
    # The last one has to copy, which shows that the measurement would see it.
    assert finished.stdout.split() == ["shifted"]

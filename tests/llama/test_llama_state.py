"""A model stays right across later calls, threads, interrupts and changes to its files."""

import contextvars
import itertools
import os
import shutil
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotops
from hotops.llama import CheckpointError, Model, _model
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._gguf_file import GgufFile
from support import assert_same_bits, to_torch
from support.gguf_models import write_gguf
from support.llama_models import assert_within_rounding, columns, random_tokens


@pytest.fixture
def model(tiny):
    return Model(tiny, max_batch=2, cache_tokens=512, chunk_tokens=64)


def test_logits_stay_what_they_were(tiny, device):
    model = Model(tiny, device=device, cache_tokens=64)
    results, copies = [], []
    for call, argument in (model.prefill, [[1, 2]]), (model.decode, [3]), (model.decode, [4]):
        results.append(call(argument))
        copies.append(to_torch(results[-1]).clone())
    assert all(type(result) is hotops.Tensor for result in results)
    list(model.generate([[5]], 3, temperature=0.5))
    for result, copy in zip(results, copies, strict=True):
        assert_same_bits(to_torch(result), copy)


def test_threads_take_turns(model):
    prompts = [random_tokens(length, seed=length) for length in (200, 70, 130)]

    def run(prompt):
        logits = np.array(model.prefill([prompt])).tobytes()
        try:
            return logits, np.array(model.decode([1])).tobytes(), list(model.generate([prompt], 2))
        except RuntimeError as error:
            assert "another thread" in str(error) or "mid-generation" in str(error)
            return (logits,)

    expected = list(map(run, prompts))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(run, prompts * 20))
    finally:
        sys.setswitchinterval(interval)
    for found, alone in zip(results, itertools.cycle(expected)):
        assert found == alone[: len(found)]


def test_a_thread_does_not_decode_the_batch_that_replaced_its_own(model):
    model.prefill([[1]])
    with ThreadPoolExecutor(1) as other:
        other.submit(model.decode, [2]).result()  # a batch may be handed over
        model.decode([3])
        other.submit(model.prefill, [[4]]).result()
    with pytest.raises(RuntimeError, match="another thread"):
        model.decode([5])


def test_jobs_with_their_own_context_may_run_on_any_thread(model):
    model.prefill([[4]])
    expected = to_torch(model.decode([5]))
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        jobs = (one, model.prefill, [[1]]), (other, model.prefill, [[4]]), (one, model.decode, [5])
        for thread, *call in jobs:  # as asyncio.to_thread runs them
            logits = thread.submit(contextvars.copy_context().run, *call).result()
    assert_same_bits(to_torch(logits), expected)


def test_a_generation_notices_a_step_between_two_of_its_own(model):
    steps = model.generate([[1]], stop_tokens=())
    next(steps)
    model.decode([2])
    with pytest.raises(RuntimeError, match="mid-generation"):
        next(steps)


def is_interrupted(call, argument, point):
    """Python runs signal handlers as a function starts and after a built-in one returns."""
    points = itertools.count()

    def interrupt(frame, event, _):
        is_ours = frame.f_globals["__name__"].startswith("hotops")
        if is_ours and event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        call(argument)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


# The comprehensions that an interrupt leaves unfinished take another as they are closed.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("step", ["routine", "new page", "recorded"])
def test_interrupt_anywhere_in_decode(model, step):
    prompts = [[7] * (63 if step == "new page" else 2), [8]]

    def begin():
        model.prefill([[9] * 65, [9] * 3])  # so that no key is right by chance
        model.prefill(prompts)
        model.decode([1, 2])

    begin()
    expected = [to_torch(model.decode(tokens)) for tokens in ([3, 4], [5, 6])]
    for point in itertools.count():
        begin()
        if step == "recorded":
            model._engine._recorded.clear()
            model._engine._routine_steps = 0
        lengths = model.lengths
        if not is_interrupted(model.decode, [3, 4], point):
            break
        assert not hotops._native.is_recording()
        if model.lengths == lengths:
            assert_same_bits(to_torch(model.decode([3, 4])), expected[0])
        assert_same_bits(to_torch(model.decode([5, 6])), expected[1])
    assert point > 10


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupt_anywhere_in_prefill(tiny):
    model, old, new = Model(tiny, chunk_tokens=2), [1], [2, 3, 4]
    expected = {len(p): to_torch(model.prefill([[*p, 5]])) for p in (old, new)}
    outcomes = set()
    for point in itertools.count():
        model.prefill([old])
        if not is_interrupted(model.prefill, [new], point):
            break
        outcomes.add(lengths := model.lengths)
        if lengths:
            assert_within_rounding(to_torch(model.decode([5])), expected[lengths[0]])
        else:
            with pytest.raises(ValueError, match="prefill began 0"):
                model.decode([5])
    assert outcomes >= {(), (len(old),)}


def test_interrupted_generation(model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (expected,) = columns(model.generate([[7]], 6, stop_tokens=()))
    steps = model.generate([[7]], 6, stop_tokens=())
    next(steps), next(steps)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(hotops, "argmax", interrupt)
        next(steps)
    assert to_torch(model.decode([expected[1]])).argmax() == expected[2]
    assert columns(model.generate([[7]], 6, stop_tokens=())) == [expected]


def write_through_a_map(path):
    times = path.stat()
    np.memmap(path, mode="r+")[:] = 0
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def replace(path):
    path.with_suffix(".new").write_bytes(b"other")
    path.with_suffix(".new").replace(path)


@pytest.fixture(scope="module")
def gguf_file(tiny, tmp_path_factory):
    write_gguf(tiny, path := tmp_path_factory.mktemp("gguf") / "model.gguf")
    return path


@pytest.mark.parametrize(
    "change",
    [write_through_a_map, lambda path: os.truncate(path, 0), replace, os.unlink],
    ids=["rewritten", "truncated", "replaced", "deleted"],
)
@pytest.mark.parametrize("name", ["model.gguf", "model.safetensors"])
def test_a_loaded_model_outlives_its_file(editable, gguf_file, name, change):
    shutil.copy(gguf_file, editable)
    model = Model(editable / name if name.endswith("gguf") else editable)
    expected = [to_torch(model.prefill([[1, 2]])), to_torch(model.decode([3]))]
    change(editable / name)
    assert_same_bits(to_torch(model.prefill([[1, 2]])), expected[0])
    assert_same_bits(to_torch(model.decode([3])), expected[1])


def test_a_loaded_model_lets_go_of_its_file(tiny, monkeypatch):
    opened = weakref.WeakSet()

    def open_weights(*arguments):
        opened.add(weights := Checkpoint(*arguments))
        return weights

    monkeypatch.setattr(_model, "Checkpoint", open_weights)
    model = Model(tiny)
    assert not opened and model.prefill([[1]]).shape[0] == 1


@pytest.mark.parametrize("change", [replace, os.unlink, lambda path: os.utime(path, (0, 0))])
def test_file_that_changes_while_it_loads(gguf_file, tmp_path, change):
    file = GgufFile(path := shutil.copy(gguf_file, tmp_path / "model.gguf"))
    change(path)
    with pytest.raises(CheckpointError, match="changed while it was being loaded"):
        file.read("output.weight")

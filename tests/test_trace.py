"""Traces: the file, the summary and their limits."""

import itertools
import json
import threading

import numpy as np
import pytest

import hotops
from support.processes import run_python

X, W = np.ones((2, 8), np.float32), np.ones((4, 8), np.float16)


@pytest.fixture
def path(tmp_path):
    hotops.clear_cache()
    return tmp_path / "run.json"


def events_in(path, *categories):
    """In order of time."""
    events = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
    return sorted((e for e in events if e.get("cat") in categories), key=lambda e: e["ts"])


def calls_in(path):
    return [(event["name"], event["args"]) for event in events_in(path, "operator")]


def span_of(event):
    start = round(event["ts"] * 1000)
    return start, start + round(event["dur"] * 1000)


def inside(outer, events):
    start, end = span_of(outer)
    return [e for e in events if start <= span_of(e)[0] and span_of(e)[1] <= end]


@pytest.mark.smoke
def test_a_call_has_its_operator_tensors_implementation_and_plan(path):
    plan = hotops.Linear(X, W)
    with hotops.trace(path):
        hotops.linear(X, W)
        hotops.linear(X, W)
        hotops.gemm(X, X.T, implementation_index=1)
        plan(X, W)
        hotops.cat([X, X[:1]])
    tensors = {"input": "float32(2, 8)", "weight": "float16(4, 8)", "out": "float32(2, 4)"}
    squared = {"a": "float32(2, 8)", "b": "float32(8, 2)", "out": "float32(2, 2)"}
    items = {"tensors[0]": "float32(2, 8)", "tensors[1]": "float32(1, 8)", "out": "float32(3, 8)"}
    tensors["kernel"], squared["kernel"] = plan.kernel, "reference"
    assert calls_in(path) == [
        ("linear", {"cache": "miss", "implementation": 0, **tensors}),
        ("linear", {"cache": "hit", "implementation": 0, **tensors}),
        ("gemm", {"cache": "miss", "implementation": 1, **squared}),
        ("linear", {"cache": "held", "implementation": 0, **tensors}),
        ("cat", {"cache": "miss", "implementation": 0, **items}),
    ]


def test_the_ranges_lie_in_their_call_and_are_the_profiles(path):
    with hotops.profile() as totals, hotops.trace(path):
        hotops.relu(X)
        hotops.relu(X)
    ranges = events_in(path, "range")
    assert [[e["name"] for e in inside(call, ranges)] for call in events_in(path, "operator")] == [
        ["tensor.convert", "cache.lookup", "cache.construct", "kernel"],
        ["tensor.convert", "cache.lookup", "kernel"],
    ]
    assert all(span_of(a)[1] <= span_of(b)[0] for a, b in itertools.pairwise(ranges))
    for name, total in totals.items():
        microseconds = sum(event["dur"] for event in ranges if event["name"] == name)
        assert microseconds == pytest.approx(total.seconds * 1e6)


def test_a_replay_holds_its_calls(path):
    index = np.array([0])
    with hotops.record() as graph:
        hotops.relu(hotops.embedding(index, X))
    with hotops.trace(path) as summary:
        graph.replay()
        index[0] = 2
        with pytest.raises(IndexError):
            graph.replay()
    good, bad = events_in(path, "graph")
    calls = events_in(path, "operator")
    assert [e["name"] for e in inside(good, calls)] == ["embedding", "relu"]
    assert [e["name"] for e in inside(bad, calls)] == ["embedding"]
    assert calls[1]["args"] == {
        "cache": "replay",
        "implementation": 0,
        **dict.fromkeys(["input", "out"], "float32(1, 8)"),
    }
    assert "call 1 of 2" in bad["args"]["error"]
    totals = {total.operator: (total.calls, total.failures) for total in summary.operators}
    assert totals == {"embedding": (2, 1), "relu": (1, 0)}


def test_failed_calls_have_their_error_and_the_block_may_fail_too(path):
    with pytest.raises(TypeError), hotops.trace(path) as summary:
        with pytest.raises(ValueError) as raised:
            hotops.gemm(X, X)
        hotops.relu()
    shapes = {"a": "float32(2, 8)", "b": "float32(2, 8)"}
    assert calls_in(path) == [
        ("gemm", {"cache": "miss", **shapes, "error": f"ValueError: {raised.value}"}),
        ("relu", {"error": "TypeError: relu: 'input' is missing, and has no default"}),
    ]
    assert [total.failures for total in summary.operators] == [1, 1]


@pytest.mark.parametrize(
    "text", ['"}],\\', "a\nb\t\x01", "%s%n", "模型🙂", "模" * 300], ids=range(5)
)
def test_a_users_text_stays_text(path, text):
    def work():
        with pytest.raises(TypeError):
            hotops.relu(X, **{text: 1})

    with hotops.trace(path):
        thread = threading.Thread(target=work, name=text + "\udc80")
        thread.start()
        thread.join()
    ((_, arguments),) = calls_in(path)
    # A long message is cut, which may be within a character.
    assert text[:100] in arguments["error"]
    assert len(arguments["error"]) < 500
    (named,) = (
        e for e in json.loads(path.read_bytes())["traceEvents"] if e["name"] == "thread_name"
    )
    assert (named["tid"], named["args"]["name"]) == (thread.native_id, text + "?")


def test_each_thread_has_its_own_calls(path):
    big = np.ones((300, 300), np.float32)
    threads = [
        threading.Thread(target=lambda: [hotops.silu(big) for _ in range(50)]) for _ in range(3)
    ]
    with hotops.trace(path):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    calls = events_in(path, "operator")
    for thread in threads:
        caches = [call["args"]["cache"] for call in calls if call["tid"] == thread.native_id]
        assert caches == ["miss"] + 49 * ["hit"]


def test_the_summary_names_the_slow_operator_and_the_shape_that_keeps_missing(path):
    with hotops.trace(path) as summary:
        for _ in range(5):
            hotops.Silu.clear_cache()
            hotops.silu(X)
            hotops.relu(X)
        for length in range(1, 13):
            hotops.sigmoid(np.ones(length))
    totals = {total.operator: total for total in summary.operators}
    assert {name: (total.calls, total.misses) for name, total in totals.items()} == {
        "silu": (5, 5),
        "relu": (5, 1),
        "sigmoid": (12, 12),
    }
    calls = events_in(path, "operator")
    spent = {name: sum(e["dur"] for e in calls if e["name"] == name) / 1e6 for name in totals}
    assert {name: total.seconds for name, total in totals.items()} == pytest.approx(spent)

    by_time, by_misses = (table.splitlines() for table in str(summary).split("\n\n"))
    assert [line.split()[0] for line in by_time[1:]] == sorted(spent, key=spent.get, reverse=True)
    assert by_misses[1] == "silu         5       5  input=float32(2, 8), out=float32(2, 8)"
    assert by_misses[-1] == "and 4 more shapes"


def test_the_file_stops_at_a_whole_call_and_the_summary_goes_on(path):
    with hotops.trace(path, max_events=12) as summary:
        for _ in range(10):
            hotops.relu(X)
    assert (len(calls_in(path)), len(events_in(path, "range"))) == (2, 7)
    assert json.loads(path.read_text())["otherData"] == {"dropped_events": 32}
    assert (summary.dropped_events, summary.operators[0].calls) == (32, 10)
    assert "lacks the last 32 events" in str(summary)


def test_endless_new_shapes_take_bounded_memory(path):
    items = [X[0, :1]] * 300
    with hotops.trace(path, max_events=0) as summary:
        for length in range(600):
            hotops.cat([*items, np.ones(length, np.float32)])
    (lumped,) = (total for total in summary.shapes if not total.tensors)
    assert 0 < lumped.calls == 601 - len(summary.shapes)


def test_a_bad_path_or_limit_fails_at_entry(path):
    for error, arguments, limit in [
        (FileNotFoundError, path / "run.json", 1),
        (IsADirectoryError, path.parent, 1),
        (ValueError, "a\0b", 1),
        (TypeError, None, 1),
        (ValueError, path, -1),
        (TypeError, path, 1.5),
    ]:
        with pytest.raises(error), hotops.trace(arguments, max_events=limit):
            pytest.fail("the block ran")
    assert not path.exists()


def test_a_full_disk_is_an_error_at_the_end():
    with pytest.raises(OSError, match="No space left"), hotops.trace("/dev/full"):
        hotops.relu(X)


def test_one_at_a_time_and_the_file_is_chosen_at_entry(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with hotops.trace(path.name) as summary:
        monkeypatch.chdir("/")
        with pytest.raises(RuntimeError, match="another trace is open"), hotops.trace(path):
            pass
    hotops.relu(X)
    assert calls_in(path) == summary.shapes == []
    assert str(summary).startswith("operator")


def test_a_child_of_fork_leaves_the_file_to_its_parent(path):
    run_python(f"""
        import os, numpy as np, hotops
        x = np.ones(3)
        with hotops.trace({str(path)!r}):
            hotops.relu(x)
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
            else:
                with hotops.trace({f"{path}.child"!r}):
                    hotops.silu(x)
        """)
    for file, operator in (path, "relu"), (path.with_name("run.json.child"), "silu"):
        (call,) = events_in(file, "operator")
        assert (call["name"], call["tid"]) == (operator, call["pid"])

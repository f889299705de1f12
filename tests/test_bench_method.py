"""The benchmarks' statistics, order of turns, checks and verdicts, on made-up times."""

import math
import os

import numpy as np
import pytest

from hotops._bench.compare.guardrails import Comparison, check_guardrails, run_block
from hotops._bench.compare.stats import Estimate, judge, paired_bootstrap
from hotops._bench.cpu import kernels
from hotops._bench.cpu.cases import all_cases, gemm_cases
from hotops._bench.harness.arrays import check_close, normal, tensor_of, unwritten
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import Machine
from hotops._bench.harness.report import Report, Row, Target, format_quantity
from hotops._bench.harness.selection import matching
from hotops._bench.harness.timing import call_effort, interleave, seconds_per_call
from hotops._bench.harness.worker import Worker
from hotops._tables import format_table

MACHINE = Machine("Some CPU", "avx2", 2, {"numpy": "2.0"})


def test_bootstrap_of_equal_ratios_has_no_width():
    assert paired_bootstrap([1.25] * 7) == pytest.approx((1.25, 1.25, 1.25))


def test_bootstrap_matches_the_binomial_distribution():
    # A resample holds K ~ Binomial(7, 3/7) of the twos and has the mean 2^(K/7).
    # P(K = 0) is 2.0% and P(K <= 1) 12%; P(K <= 4) is 87% and P(K <= 5) 97.1%.
    estimate = paired_bootstrap([2, 2, 2, 1, 1, 1, 1])
    assert estimate == pytest.approx((2 ** (3 / 7), 2 ** (1 / 7), 2 ** (6 / 7)))


def test_bootstrap_of_many_blocks_matches_the_normal_interval():
    logs = np.random.default_rng(1).normal(0.1, 0.2, 200)
    half_width = 1.96 * logs.std() / math.sqrt(len(logs))
    estimate = paired_bootstrap(np.exp(logs).tolist())
    assert math.log(estimate.ratio / estimate.low) == pytest.approx(half_width, rel=0.04)
    assert math.log(estimate.high / estimate.ratio) == pytest.approx(half_width, rel=0.04)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.90, 1.029, "pass"),
        (1.031, 1.20, "fail"),
        (1.00, 1.031, "inconclusive"),
        (1.029, 1.20, "inconclusive"),
    ],
)
def test_a_guardrail_is_judged_by_the_whole_interval(low, high, verdict):
    assert judge(Estimate(math.sqrt(low * high), low, high), 0.03) == verdict


def test_a_block_of_three_builds_cancels_a_steady_drift():
    order = []

    def time_build(label):
        order.append(label)
        return {"new": {"A": 1, "B": 2, "C": 3}[label] * 1.1 ** len(order)}

    block = run_block(["A", "B", "C"], time_build)
    assert order == list("ABCCBA")
    assert block["B"]["new"] / block["A"]["new"] == pytest.approx(2)
    assert block["C"]["new"] / block["A"]["new"] == pytest.approx(3)


def judged(*runs):
    """Each run gives B's block ratios by scenario. A's time differs tenfold between blocks."""
    waiting = list(runs)

    def run_blocks(_name):
        ratios = waiting.pop(0)
        return [
            {
                "A": dict.fromkeys(ratios, 10.0**block),
                "B": {name: 10.0**block * each[block] for name, each in ratios.items()},
            }
            for block in range(7)
        ]

    guardrails = check_guardrails(run_blocks)
    assert not waiting
    return guardrails


def verdicts(guardrails):
    return {rail.scenario: [run.verdict for run in rail.runs] for rail in guardrails}


NOISY = [0.8, 1.3, 0.9, 1.2, 1.0, 1.4, 0.85]


def test_each_scenario_has_its_own_guardrail_and_clear_ones_run_once():
    slower = {"repeated": 1.04, "alternating": 1.04, "64-warm": 1.06, "new": 1.09}
    guardrails = judged({name: [ratio] * 7 for name, ratio in slower.items()})
    assert verdicts(guardrails) == {
        "repeated": ["fail"],
        "alternating": ["pass"],
        "64-warm": ["fail"],
        "new": ["pass"],
    }
    assert Comparison(MACHINE, False, "numpy", {}, guardrails).failed


def test_only_an_inconclusive_guardrail_is_confirmed_and_only_once():
    guardrails = judged(
        {"repeated": NOISY, "alternating": NOISY, "new": [1.0] * 7},
        {"repeated": [1.0] * 7, "alternating": NOISY, "new": [2.0] * 7},
    )
    assert verdicts(guardrails) == {
        "repeated": ["inconclusive", "pass"],
        "alternating": ["inconclusive", "inconclusive"],
        "new": ["pass"],
    }
    comparison = Comparison(MACHINE, False, "numpy", {}, guardrails)
    assert not comparison.failed
    assert str(comparison).count("confirmation") == 2
    assert [row["verdict"] for row in comparison.as_json()["rows"]] == [
        "pass",
        "inconclusive",
        "pass",
    ]


def test_calls_are_warmed_up_and_sampled_in_five_abba_rounds():
    log = []

    def stopwatch(name, seconds):
        return lambda calls: log.append((name, calls)) or calls * seconds

    stopwatches = {"A": stopwatch("A", 2.0), "B": stopwatch("B", 5.0)}
    assert seconds_per_call(stopwatches, call_effort(quick=False)) == {"A": 2.0, "B": 5.0}
    assert log == [(name, calls) for name in "ABBA" * 5 for calls in [200] + [1000] * 15]


def test_the_figure_is_the_median_of_all_samples():
    turns = iter([[1, 2, 1000], [3, 4]])
    assert interleave({"A": lambda: next(turns)}, rounds=1) == {"A": 3}


@pytest.mark.parametrize(
    ("ours", "baseline", "goal", "measure", "result", "met"),
    [
        (1, 4, Target(">=", 4), "speedup", 4, True),
        (4, 1, Target(">=", 1), "speedup", 0.25, False),
        (3, 2, Target("<=", 1.15), "multiple", 1.5, False),
        (9, 10, Target(">=", 0.85), "share", 0.9, True),
        (100, 130, Target("<=", 25), "gap", 30, False),
        (116, 100, Target("<", 16), "growth", 16, False),
        (80, 100, Target("<", 16), "growth", -20, True),
        (1, 2, None, "speedup", 2, None),
    ],
)
def test_a_row_is_held_against_its_target(ours, baseline, goal, measure, result, met):
    row = Row("row", ours, "peer", baseline, goal, measure)
    assert (row.result, row.met) == (pytest.approx(result), met)


def test_a_report_shows_ratio_target_and_verdict():
    rows = [
        Row("fast", 1e-7, "peer", 4e-7, Target(">=", 3.5)),
        Row("slow", 2e-3, "peer", 1e-3, Target(">=", 1)),
    ]
    report = Report("calls", MACHINE, False, rows)
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert lines[:2] == ["Some CPU, avx2, 2 threads", "numpy 2.0"]
    assert "fast 100 ns peer 400 ns 4.00x as fast >= 3.50x yes" in lines
    assert "slow 2.00 ms peer 1.00 ms 0.50x as fast >= 1.00x NO" in lines
    assert lines[-1] == "1 of 2 targets met."
    assert [row["met"] for row in report.as_json()["rows"]] == [True, False]


def test_tables_and_quantities_are_formatted():
    assert format_table([["a", "1"], ["long", "200"]], "<>") == "a       1\nlong  200"
    assert format_quantity(0, "s") == "0.00 ns"
    assert format_quantity(12.34e-6, "s") == "12.3 us"
    assert format_quantity(-(2**19), "B") == "-0.50 MiB"


def test_only_a_complete_series_of_sizes_gets_a_geometric_mean():
    small, large = (case.name for case in gemm_cases(1, quick=True))
    rows = [Row(small, 1, "peer", 8), Row(large, 2, "peer", 1)]
    assert kernels._with_gemm_means(rows[:1], 1, quick=True) == rows[:1]
    assert kernels._with_gemm_means(rows, 1, quick=True)[-1].ratio == pytest.approx(2)


def test_patterns_pick_rows_in_their_own_order():
    names = ["gemm/1-thread/64", "gemm/2-thread/64", "silu/decode"]
    assert matching(names, ["decode", "gemm*2-"]) == names[1:]
    assert matching(names, []) == names


@pytest.mark.parametrize("result", [[1.0, 2.01], [1.0, math.nan], [[1.0, 2.0]]])
def test_a_wrong_result_stops_the_benchmark(result):
    check_close("it", np.array([1.0, 2.00001]), np.array([1.0, 2.0]))
    with pytest.raises(BenchError, match=r"^it gave"):
        check_close("it", np.array(result), np.array([1.0, 2.0]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_inputs_are_aligned_and_outputs_start_wrong(dtype):
    pytest.importorskip("torch")
    values = normal(0, 3, 5)
    tensor = tensor_of(values, "torch", dtype)
    assert tensor.data_ptr() % 64 == 0
    np.testing.assert_allclose(tensor.float(), values, rtol=2**-7)
    assert unwritten((3, 5), "torch", dtype).isnan().all()


def spoilt(result):
    if isinstance(result, tuple):
        return tuple(map(spoilt, result))
    return result * 1.1 if "float" in str(result.dtype) else (result + 1) % 1024


def test_every_kernel_case_notices_a_wrong_result():
    pytest.importorskip("torch")
    for case in all_cases(2, quick=True).values():
        workload = case.build("torch")
        result = next(iter(workload.forms.values()))()
        workload.check(case.name, result)
        with pytest.raises(BenchError):
            workload.check(case.name, spoilt(result))


def test_a_worker_is_another_process_and_its_failures_are_one_line():
    with Worker("test", {"HOTOPS_TEST_MARK": "set"}) as worker:
        assert worker.call(os.getpid) != os.getpid()
        assert worker.call(os.getenv, "HOTOPS_TEST_MARK") == "set"
        assert worker.call(print, "noise on stdout") is None
        with pytest.raises(BenchError, match=r"^in the test process: ValueError: .*$"):
            worker.call(math.sqrt, -1)
        with pytest.raises(BenchError, match=r"^the test process failed: "):
            worker.call(os._exit, 3)

"""Thread counts, instruction sets, back ends and the environment."""

import os
import platform
import re
import sys

import numpy as np
import pytest

import hotops
from hotops import _native
from support import run_python

PRINT_THREADS = "import hotops; print(hotops.get_num_threads())"
PRINT_ISA = "from hotops import _native; print(_native.cpu_isa())"
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses affinity and /proc")


@pytest.mark.smoke
def test_the_thread_count_reads_back():
    for count in (1, 5):
        hotops.set_num_threads(count)
        assert hotops.get_num_threads() == count


@pytest.mark.parametrize(
    "count, error", [(0, ValueError), (-2, ValueError), (2**40, ValueError), (2.0, TypeError)]
)
def test_a_bad_thread_count_changes_nothing(count, error):
    hotops.set_num_threads(3)
    with pytest.raises(error, match="set_num_threads"):
        hotops.set_num_threads(count)
    assert hotops.get_num_threads() == 3


@pytest.mark.parametrize(
    "environment, expected",
    [
        ({"HOTOPS_NUM_THREADS": "5", "OMP_NUM_THREADS": "7"}, 5),
        ({"HOTOPS_NUM_THREADS": "", "OMP_NUM_THREADS": "7"}, 7),
        ({"OMP_NUM_THREADS": "7,2"}, 7),
    ],
)
def test_the_environment_sets_the_thread_count(environment, expected):
    assert int(run_python(PRINT_THREADS, **environment).stdout) == expected


@needs_linux
def test_otherwise_the_cores_allowed_do():
    assert 1 <= int(run_python(PRINT_THREADS).stdout) <= len(os.sched_getaffinity(0))
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert int(run_python(pin + PRINT_THREADS).stdout) == 1


@pytest.mark.parametrize(
    "name, value",
    [("HOTOPS_NUM_THREADS", "0"), ("HOTOPS_NUM_THREADS", "2x"), ("HOTOPS_CPU_ISA", "sse9")],
)
def test_a_bad_variable_is_a_python_error_that_names_it(name, value):
    finished = run_python(f"{PRINT_THREADS}; {PRINT_ISA}", check=False, **{name: value})
    assert finished.returncode == 1
    assert f"{name} is '{value}', expected" in finished.stderr


@needs_linux
def test_threads_start_only_for_large_work_and_within_the_count():
    finished = run_python("""
        import os
        import numpy as np

        others = len(os.listdir("/proc/self/task"))
        import hotops

        def workers_after(threads, size):
            hotops.set_num_threads(threads)
            hotops.gemm(*[np.ones((size, size), np.float32)] * 2)
            return len(os.listdir("/proc/self/task")) - others

        print(workers_after(3, 16), workers_after(1, 512), workers_after(3, 512))
    """)
    assert finished.stdout.split() == ["0", "0", "2"]


def test_the_environment_caps_the_instruction_set():
    supported = _native.supported_cpu_isas()
    for isa in supported:
        assert run_python(PRINT_ISA, HOTOPS_CPU_ISA=isa).stdout.strip() == isa
    best = run_python(PRINT_ISA).stdout.strip()
    assert best.removesuffix("+amx") == supported[-1]
    assert run_python(PRINT_ISA, HOTOPS_CPU_ISA="avx512+amx").stdout.strip() == best
    stand_in = "baseline+amx_stand_in"
    assert run_python(PRINT_ISA, HOTOPS_CPU_ISA=stand_in).stdout.strip() == stand_in


@needs_linux
def test_every_instruction_set_of_the_machine_is_offered():
    with open("/proc/cpuinfo") as info:
        flags = set(info.read().split())
    expected = {"baseline"}
    if platform.machine() == "aarch64":
        expected.add("neon")
    if {"avx2", "fma", "f16c", "bmi2"} <= flags:
        expected.add("avx2")
    if {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= flags:
        expected.add("avx512")
    assert set(_native.supported_cpu_isas()) == expected


def test_an_instruction_set_that_cannot_run_is_refused():
    before = _native.cpu_isa()
    for isa in {"neon", "avx2", "avx512", "avx2+amx", "sse9"} - set(_native.supported_cpu_isas()):
        with pytest.raises(ValueError, match=re.escape(isa)):
            _native.set_cpu_isa(isa)
    assert _native.cpu_isa() == before


@pytest.mark.smoke
def test_back_ends_and_their_implementations():
    assert hotops.backends()["cpu"] == (True, None, False)
    assert hotops.Gemm.active_implementation_indices("cpu")[:2] == [0, 1]
    assert hotops.Gemm.active_implementation_indices("no such back end") == []
    assert hotops.TORCH_IMPLEMENTATION not in (0, 1)
    for name, status in hotops.backends().items():
        assert bool(hotops.Add.active_implementation_indices(name)) == status.loaded


def test_the_default_implementation_is_the_tuned_one_and_the_reference_is_another():
    a = np.random.default_rng(0).standard_normal((64, 700), np.float32)
    default, tuned, reference = (
        hotops.gemm(a, a.T, implementation_index=index) for index in (None, 0, 1)
    )
    assert np.array_equal(default, tuned)
    assert not np.array_equal(tuned, reference)  # they sum in different orders


def test_a_call_on_numpy_arrays_imports_no_other_framework():
    finished = run_python("""
        import sys
        import numpy as np
        import hotops

        hotops.add(np.ones(3), np.ones(3))
        print(*{"torch", "jax", "ml_dtypes", "tvm_ffi", "transformers"} & set(sys.modules))
    """)
    assert finished.stdout.split() == []

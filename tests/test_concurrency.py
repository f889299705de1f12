"""Calls from many threads, across fork and at exit, and when the GIL is released."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import hotops
from support import Duck, ExportOnly, random_values, run_python, to_torch


@pytest.fixture
def switch_interval():
    previous = sys.getswitchinterval()
    yield sys.setswitchinterval
    sys.setswitchinterval(previous)


def test_threads_call_while_others_clear_and_reconfigure(switch_interval):
    switch_interval(1e-5)
    factors = [random_values((size, size), seed=size) for size in (3, 16, 17, 70, 200)]
    expected = [hotops.gemm(a, a) for a in factors]
    plans = [hotops.Gemm(a, a) for a in factors]

    def work(present):
        for step in range(150):
            which = step * step % 7 % len(factors)
            a = present(factors[which])
            result = (plans[which] if step % 3 == 0 else hotops.gemm)(a, a)
            assert torch.equal(to_torch(result), expected[which])
            if step % 10 == 0:
                hotops.clear_cache()
                hotops.set_cache_limit(step % 4)
                hotops.set_num_threads(1 + step % 3)

    routes = [torch.asarray, torch.Tensor.numpy, Duck, ExportOnly, hotops.from_dlpack]
    with ThreadPoolExecutor(len(routes)) as threads:
        list(threads.map(work, routes))


def lets_another_thread_run(call, attempts):
    """With the interpreter's own switching off, only a call that releases the GIL can."""
    gate, ran = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    other.start()
    gate.release()
    for _ in range(attempts):
        call()
        if ran:
            break
    has_run = bool(ran)
    other.join()
    return has_run


@pytest.mark.parametrize(
    "operator",
    ["gemm", "matmul", "linear", "add", "mul", "cat", "rms_norm", "silu_and_mul", "Gemm"],
)
def test_long_kernels_release_the_gil_and_short_ones_keep_it(switch_interval, operator):
    def call_of_size(size):
        x = np.ones((size, size), np.float32)
        special = {"cat": ([x, x],), "rms_norm": (x, x[0]), "silu_and_mul": (x,)}
        arguments = special.get(operator, (x, x))
        function = hotops.Gemm(x, x) if operator == "Gemm" else getattr(hotops, operator)
        out = function(*arguments)
        return lambda: function(*arguments, out=out)

    short, long = call_of_size(16), call_of_size(1024)
    hotops.set_num_threads(1)
    switch_interval(1000)
    assert not lets_another_thread_run(short, 20_000)
    assert lets_another_thread_run(long, 2_000)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
def test_a_child_forked_in_mid_kernel_computes_with_threads_of_its_own():
    finished = run_python("""
        import os, signal, threading
        import numpy as np
        import hotops

        hotops.set_num_threads(3)
        a = np.random.default_rng(0).standard_normal((400, 400), np.float32)
        expected, stop = hotops.gemm(a, a), threading.Event()

        def keep_busy():
            while not stop.is_set():
                hotops.gemm(a, a)

        busy = threading.Thread(target=keep_busy)
        busy.start()
        for _ in range(8):
            if (child := os.fork()) == 0:
                signal.alarm(120)
                right = np.array_equal(hotops.gemm(a, a), expected)
                os._exit(0 if right and len(os.listdir("/proc/self/task")) == 3 else 1)
            print(os.waitpid(child, 0)[1])
        stop.set()
        busy.join()
        print(np.array_equal(hotops.gemm(a, a), expected))
    """)
    assert finished.stdout.split() == ["0"] * 8 + ["True"]


@pytest.mark.parametrize("present", ["array", "wrapped", "exported", "duck"])
def test_exit_while_daemon_threads_are_in_kernels(present):
    finished = run_python(f"""
        import threading, time
        import numpy as np
        import hotops

        class Exported:
            def __init__(self, array): self.array = array
            def __dlpack__(self, **kwargs): return self.array.__dlpack__(**kwargs)
            def __dlpack_device__(self): return (1, 0)

        class Duck:
            dtype, device = "float32", "cpu"
            def __init__(self, array): self.array, self.shape = array, array.shape
            def data_ptr(self): return self.array.ctypes.data
            def stride(self): return (self.shape[1], 1)

        class Lingerer:
            # Holds the interpreter in its teardown, so that kernels end and ask for the GIL in it.
            def __del__(self, sleep=time.sleep): sleep(0.2)

        def spin(size):
            kinds = dict(array=np.asarray, wrapped=hotops.from_dlpack, exported=Exported, duck=Duck)
            a = kinds[{present!r}](np.ones((size, size), np.float32))
            plan = hotops.Gemm(a, a)
            started.wait()
            while True:
                hotops.gemm(a, a), plan(a, a)

        hotops.set_num_threads(3)
        started = threading.Barrier(4)
        for size in (8, 200, 700):
            threading.Thread(target=spin, args=(size,), daemon=True).start()
        started.wait()
        time.sleep(0.02)
        import sys, types
        sys.modules["lingering"] = types.ModuleType("lingering")
        sys.modules["lingering"].lingerer = Lingerer()
    """)
    assert finished.stderr == ""


def test_calls_from_atexit_and_from_destructors():
    finished = run_python("""
        import atexit, os
        import numpy as np
        import hotops

        class Late:
            def __init__(self):
                self.gemm, self.write = hotops.gemm, os.write
                self.a = np.ones((300, 300), np.float32)
                self.wrapped = hotops.from_dlpack(self.a)
                self.plan = hotops.Gemm(self.a, self.a)

            def __del__(self):
                total = self.gemm(self.a, self.wrapped)[0, 0] + self.plan(self.a, self.a)[0, 0]
                self.write(1, b"%d " % total)

        late = Late()
        atexit.register(late.__del__)
        exported = np.from_dlpack(hotops.empty((3,), "float32"))
    """)
    assert (finished.stdout.split(), finished.stderr) == (["600", "600"], "")

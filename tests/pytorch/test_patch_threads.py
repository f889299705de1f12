"""A patched module's large calls run on torch's threads, which would spin beside its own."""

import sys

import pytest

from support import run_python


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_large_calls_borrow_torchs_threads_but_not_after_a_fork():
    code = """
        import os, signal, torch, hotops
        from hotops.torch import _forward

        def threads():
            return len(os.listdir("/proc/self/task"))

        torch.set_grad_enabled(False)
        torch.set_num_threads(3)
        hotops.set_num_threads(1)
        _forward.install(layer := torch.nn.Linear(512, 512))
        x = torch.randn(128, 512) + 1
        expected, before = layer(x).numpy().tobytes(), threads()

        hotops.set_num_threads(2)
        assert layer(x).numpy().tobytes() == expected and threads() == before
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(layer(x).numpy().tobytes() != expected or threads() != 2)
        assert os.waitpid(child, 0)[1] == 0

        before = threads()  # a BLAS may have ended its own for the fork
        layer(x[:8])
        assert threads() == before + 1
        hotops.set_num_threads(4)  # more than torch has
        assert layer(x).numpy().tobytes() == expected and threads() == before + 3
    """
    run_python(code, OMP_WAIT_POLICY="passive")

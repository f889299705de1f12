"""Builds tests/consumer, which includes examples/cpp, against the Python package.

ctest does so for `cmake --install`.
"""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hotops

pytestmark = pytest.mark.xdist_group("consumer")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("consumer")
    package = run(sys.executable, "-m", "hotops", "cmake-dir").strip()
    run(
        "cmake", "-S", Path(__file__).with_name("consumer"), "-B", folder, f"-Dhotops_DIR={package}"
    )
    run("cmake", "--build", folder)
    return folder


def test_program_runs_without_python(built):
    assert run(built / "consumer", env={}) == "ok\n"
    libraries = [line.split()[0] for line in run("ldd", built / "consumer").splitlines()]
    assert "libhotops.so" in libraries
    assert not [name for name in libraries if "python" in name or "torch" in name]


def test_example_prints_what_the_manual_shows(built):
    manual = (Path(__file__).parent.parent / "docs/cpp.md").read_text()
    assert f"```text\n{run(built / 'example/example', env={})}```" in manual


def test_extension_shares_the_cache_with_python(built):
    x, w = np.random.default_rng(0).standard_normal((2, 2, 3), np.float32)
    bias = np.array([1, -2], np.float32)
    from_python, from_cpp = np.empty((2, 2, 2), np.float32)
    hotops.clear_cache()
    hotops.gemm(x, w, c=bias, trans_b=True, out=from_python)
    before = hotops.cache_info()
    run_layer = ctypes.CDLL(built / "example/liblayer.so").run_layer
    run_layer(x.ctypes, w.ctypes, bias.ctypes, from_cpp.ctypes, *map(ctypes.c_int64, (2, 3, 2)))
    after = hotops.cache_info()
    assert (after.misses, after.hot_hits) == (before.misses, before.hot_hits + 1)
    np.testing.assert_allclose(from_cpp, x.astype(np.float64) @ w.T + bias, atol=1e-6)

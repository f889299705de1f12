"""`python -m hotops`, end to end. Nothing here depends on how long anything took."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib import metadata, util
from pathlib import Path

import pytest

import hotops
from hotops import _native

COMMAND = [sys.executable, "-m", "hotops"]
ROW_FIELDS = {
    *("name", "unit", "hotops", "against", "baseline"),
    *("ratio", "measure", "result", "target", "met"),
}

needs_torch = pytest.mark.skipif(not util.find_spec("torch"), reason="torch is not installed")


def run(*words, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    environment = {**os.environ, **(env or {})}
    return subprocess.run([*COMMAND, *words], text=True, env=environment, check=False, **options)


def succeed(*words, env=None):
    done = run(*words, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_one_line(done, status, fragment):
    assert (done.returncode, done.stdout or "") == (status, "")
    (line,) = done.stderr.splitlines()
    assert line.startswith("hotops: ")
    assert fragment in line


def quick_targets(benchmark, *words):
    """Checks the shape of a quick run's JSON, and gives each row's target."""
    report = json.loads(succeed("bench", benchmark, "--quick", "--json", *words))
    assert (report["benchmark"], report["quick"]) == (benchmark, True)
    assert set(report["machine"]) == {"cpu", "isa", "threads", "versions"}
    assert report["machine"]["isa"].removesuffix("+amx") in _native.supported_cpu_isas()
    assert report["machine"]["versions"]["torch"] == metadata.version("torch")
    for row in report["rows"]:
        assert set(row) == ROW_FIELDS
        assert row["met"] is None
        ratio = row["hotops"] / row["baseline"]
        assert row["ratio"] == pytest.approx(1 / ratio if row["measure"] == "speedup" else ratio)
    return {row["name"]: row["target"] and tuple(row["target"].values()) for row in report["rows"]}


@pytest.fixture
def numpy_only(tmp_path):
    """An environment in which the other frameworks cannot be found."""
    hidden = "import sys\nsys.modules.update(dict.fromkeys(['torch', 'jax', 'ml_dtypes']))\n"
    (tmp_path / "sitecustomize.py").write_text(hidden)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}


@pytest.fixture
def folder_build(tmp_path):
    """A copy of this build. An editable install keeps its sources and binaries apart."""
    folder = tmp_path / "build"
    for module in (_native, hotops):
        shutil.copytree(Path(module.__file__).parent, folder / "hotops", dirs_exist_ok=True)
    return folder


def test_demo_covers_each_installed_framework():
    output = succeed()
    assert "back end cpu: loaded" in output
    for framework in filter(util.find_spec, ["numpy", "torch", "jax"]):
        for work in ("16x16 product", "MLP block, 1 token"):
            assert re.search(rf"^{framework} +{work} .*s .*s +[\d.]+x$", output, re.MULTILINE)


def test_demo_needs_only_numpy(numpy_only):
    output = succeed(env={**numpy_only, "HOTOPS_CPU_ISA": "baseline", "HOTOPS_NUM_THREADS": "1"})
    assert output.splitlines()[0].endswith(", baseline, 1 thread")
    assert re.search(r"^numpy +MLP block", output, re.MULTILINE)
    assert "torch is not installed" in output


@needs_torch
def test_calls_has_every_target():
    targets = quick_targets("calls")
    assert targets["into-out/torch"] == (">=", 3.5)
    assert targets["into-out/numpy"] == (">=", 4)
    for framework in ("torch", "numpy"):
        assert targets[f"allocating/{framework}"] == (">=", 1.5)
        assert targets[f"explicit-implementation/{framework}"] == ("<=", 25e-9)
        assert targets[f"duck-cache-hit/{framework}"] == (">=", 1.2)


@needs_torch
def test_cache_has_every_target():
    assert {name: target for name, target in quick_targets("cache").items() if target} == {
        "python/torch/alternating": ("<=", 1.05),
        "python/torch/64-warm": ("<=", 1.15),
        "python/torch/new": ("<=", 4),
        "c++/repeated": (">=", 3),
        "c++/alternating": (">=", 3),
        "c++/64-warm": (">=", 2),
        "c++/new": (">=", 1),
        "memory/8000-keys": ("<", 16 * 2**20),
    }


def test_packed_has_its_target_for_floats_and_blocks():
    report = succeed("bench", "packed", "--quick", "--json", "--only=q4_k/6", "--only=bfloat16/8")
    targets = {row["name"]: row["target"]["bound"] for row in json.loads(report)["rows"]}
    assert targets == dict.fromkeys(["q4_k/6", "q4_k/64", "bfloat16/8"], 1.3)


@needs_torch
def test_kernels_runs_every_listed_row():
    targets = quick_targets("kernels", "--threads", "2")
    listed = succeed("bench", "kernels", "--quick", "--threads", "2", "--list").split()
    assert [name for name in targets if "geometric-mean" not in name] == listed
    expected = {
        "gemm/float32/1-thread/64x64": (">=", 0.9),
        "gemm/float32/1-thread/geometric-mean": (">=", 1),
        "gemm/float32/2-thread/geometric-mean": (">=", 1),
        "linear/bfloat16/16x128x128": (">=", 1),
        "linear-beyond-cache/bfloat16/8-row": (">=", 0.85),
        "quantized_linear-beyond-cache/q4_0/1-row": (">=", 0.8),
        "rms_norm/float32/prefill/8x256": (">=", 2),
        "silu_and_mul/float32/prefill/8x256": (">=", 2),
        "softmax/float32/decode/1x256": (">=", 2),
        "softmax/float32/prefill/8x256": (">=", 1),
        "attention/float32/2x64x128": (">=", 1.2),
        "expert-layer/bfloat16/1x64x96": (">=", 1.5),
        "expert-layer/float32/16x64x96": (">=", 1.5),
        "attention-memory/float32/10x-length": ("<=", 10),
    }
    assert {name: targets[name] for name in expected} == expected


def test_a_table_of_chosen_rows_without_torch(numpy_only):
    words = ["--quick", "--only", "1-thread/64x", "--only", "float32/1-row", "--only", "relu"]
    done = run("bench", "kernels", *words, env=numpy_only)
    assert done.returncode == 0, done.stderr
    heading, product, streamed = done.stdout.split("\n\n")[1].splitlines()
    assert product.startswith("gemm/float32/1-thread/64x64 ")
    assert heading.index("against") == product.index("numpy") == streamed.index("read bandwidth")
    assert "torch is not installed, which leaves out 4 of the rows" in done.stdout
    assert done.stderr.startswith("[1/2] gemm/")


def test_compare_takes_interpreters_and_folders(folder_build, numpy_only):
    builds = [sys.executable, str(folder_build), sys.executable]
    words = ["--quick", "--json", "--only", "repeated", "--only", "new"]
    report = json.loads(succeed("bench", "compare", *builds, *words, env=numpy_only))
    assert report["framework"] == "numpy"
    assert report["builds"]["A"]["package"] == str(Path(hotops.__file__).parent)
    assert report["builds"]["B"]["package"] == str(folder_build / "hotops")
    assert [(row["build"], row["name"], row["guardrail"]) for row in report["rows"]] == [
        (build, *rail) for build in "BC" for rail in [("repeated", 0.03), ("new", 0.10)]
    ]
    for row in report["rows"]:
        assert len(row["runs"]) in (1, 2)
        for each in row["runs"]:
            assert each["low"] <= each["ratio"] <= each["high"]
            assert each["ratio"] == pytest.approx(each["seconds"] / each["baseline_seconds"])


def test_compare_refuses_a_build_with_wrong_results(folder_build):
    with (folder_build / "hotops" / "__init__.py").open("a") as source:
        source.write("\ngemm = lambda a, b, out: out\n")
    done = run("bench", "compare", sys.executable, folder_build, "--quick", "--framework", "numpy")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"'{folder_build}' failed" in done.stderr.splitlines()[-1]
    assert "wrong result" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("words", "fragment"),
    [
        (["nonsense"], "invalid choice: 'nonsense'"),
        (["bench"], "required"),
        (["bench", "all"], "required: --device"),
        (["bench", "all", "--device", "cpu"], "expected an accelerator"),
        (["bench", "calls", "--device", "nowhere"], "nowhere"),
        (["bench", "kernels", "--threads", "0"], "--threads: got '0', expected 1 to 1024"),
        (["bench", "calls", "--only", "nothing"], "no row matches 'nothing'"),
        (["bench", "calls", "--only", "torch"], "need torch"),
        (["bench", "compare", sys.executable], "two or three builds, got 1"),
        (["bench", "compare", "no/such/build", sys.executable], "'no/such/build' is neither"),
        (["bench", "compare", "true", sys.executable], "is not a Python interpreter"),
        (["bench", "compare", *[sys.executable] * 2, "--framework", "torch"], "has no torch"),
    ],
)
def test_a_bad_command_is_one_line(words, fragment, numpy_only):
    assert_one_line(run(*words, env=numpy_only), 2, fragment)


@pytest.mark.parametrize("variable", ["HOTOPS_NUM_THREADS", "HOTOPS_CPU_ISA"])
def test_a_bad_variable_is_one_line(variable):
    assert_one_line(run(env={variable: "plenty"}), 2, f"{variable} is 'plenty'")


def test_version():
    assert succeed("--version") == f"hotops {hotops.__version__}\n"


def test_a_closed_pipe_is_one_line():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert_one_line(run("bench", "calls", "--list", stdout=closed), 141, "closed")


def test_ctrl_c_is_one_line_and_leaves_no_process():
    with subprocess.Popen(
        [*COMMAND, "bench", "kernels", "--only", "gemm"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith("[1/")
        assert process.stderr.readline().startswith("[2/")  # the workers are running by now
        process.send_signal(signal.SIGINT)
        rest = [line for line in process.stderr if not line.startswith("[")]
    assert (process.returncode, rest) == (130, ["hotops: interrupted\n"])
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize("words", [["generate"], ["chat"], ["bench", "model"]])
def test_the_model_commands_are_wired_in(words, numpy_only):
    assert "--model" in succeed(*words, "--help", env=numpy_only)

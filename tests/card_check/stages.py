"""The stages of a check, as the commands that each runs."""

import os
import shutil
import sys
from typing import NamedTuple

# More processes only take turns on the card, and each holds some of its memory.
_MOST_PROCESSES = 8
_SANITIZED_TESTS = ["tests/ops", "tests/test_every_operator.py", "tests/devices/test_card_model.py"]
_SANITIZER_OPTIONS = [
    "--error-exitcode=1",
    "--target-processes=all",
    "--max-connections=64",
    "--launch-timeout=0",
    "--padding=256",  # so that one allocation's end is not the next one's start
    "--report-api-errors=no",  # tests ask for devices and sizes that there are not
    "--print-limit=50",
    "--show-backtrace=device",
]


class Step(NamedTuple):
    name: str
    command: list
    variables: dict | None = None


class Skipped(Exception):
    """A stage cannot run on this machine, which is no fault of hotops."""


def build(check, wheels):
    words = [*check.as_words(), *([wheels] if wheels else [])]
    return [Step("build", [sys.executable, "-m", "card_check.build", *words])]


def tests(check, wheels):
    return [_module(check, "probe"), _pytest(check, "tests", wheels, "tests")]


def benchmarks(check, wheels):
    return [_module(check, "probe"), _module(check, "benchmarks")]


def sanitizer(check, wheels):
    subset = _pytest(check, "sanitizer", wheels, "--no-guards", "--cases=2", *_SANITIZED_TESTS)
    if check.emulated:  # the emulator checks each access itself
        return [_module(check, "probe"), subset]
    if check.vendor != "nvidia":
        raise Skipped("compute-sanitizer is for NVIDIA's cards")
    toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    tool = shutil.which("compute-sanitizer", path=os.pathsep.join([os.environ["PATH"], toolkit]))
    if not tool:
        raise Skipped(f"compute-sanitizer is neither on the PATH nor in {toolkit}")
    # Without torch's cache each tensor is an allocation, so a stray access is seen.
    variables = subset.variables | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    command = [tool, *_SANITIZER_OPTIONS, *subset.command]
    return [_module(check, "probe"), Step("compute-sanitizer", command, variables)]


STAGES = {stage.__name__: stage for stage in (build, tests, benchmarks, sanitizer)}


def outcomes_file(check, stage):
    return check.folder / f"{stage}.jsonl"


def _variables(check):
    emulated = check.cmake_folder / "emulated" / f"libhotops_{check.vendor}.so"
    return {"HOTOPS_BACKEND_PATH": str(emulated) if check.emulated else ""}


def _module(check, name):
    command = [check.python, "-m", f"card_check.{name}", *check.as_words()]
    return Step(name, command, _variables(check))


def _pytest(check, stage, wheels, *words):
    command = [
        *(check.python, "-m", "pytest", "-pxdist", "-phypothesispytest", "-pcard_check.plugin"),
        *(f"--backend={check.vendor}", f"--outcomes={outcomes_file(check, stage)}"),
        *("--numprocesses=logical", f"--maxprocesses={_MOST_PROCESSES}", "--dist=worksteal"),
        "--max-worker-restart=1000",  # each test of a kernel that faults takes a process with it
        *("--continue-on-collection-errors", "--tb=short", "-rfE", "--durations=10", *words),
    ]
    # The machine's own plugins could change what runs.
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OMP_NUM_THREADS": "2"}
    if wheels:
        variables["HF_HUB_OFFLINE"] = "1"
    return Step("pytest", command, _variables(check) | variables)

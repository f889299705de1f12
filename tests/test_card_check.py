"""The check of a card goes on after a failure, and keeps its results as it goes."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from card_check import __main__ as command
from card_check import benchmarks, build, probe, report, requirements, runner, stages, wheels
from card_check.layout import ROOT, Check


@pytest.fixture
def check(tmp_path):
    return Check("nvidia", False, tmp_path / "work")


@pytest.fixture
def run(check, tmp_path, monkeypatch):
    """Runs stages that are a line of shell each, and gives the verdict and the report."""

    def run_stages(minutes=5, **scripts):
        for stage, script in scripts.items():
            steps = [stages.Step("its step", ["sh", "-c", script])]
            monkeypatch.setitem(stages.STAGES, stage, lambda *_, steps=steps: steps)
        passed = runner.Runner(check, wheels=None, out=tmp_path / "out", minutes=minutes).run(
            scripts
        )
        return passed, (tmp_path / "out" / "report.md").read_text()

    return run_stages


@pytest.mark.parametrize(
    ("script", "words"),
    [("exit 3", "ended with status 3"), ("kill -SEGV $$", "was killed by signal 11")],
)
def test_the_others_report_after_a_broken_stage(run, tmp_path, script, words):
    passed, text = run(
        build="echo built", tests=f"echo last' 'words; {script}", benchmarks="echo 1", sanitizer=":"
    )
    assert not passed
    assert f"| tests | failed: its step {words} |" in text
    assert "\nlast words\n" in text
    for stage in "build", "benchmarks", "sanitizer":
        assert f"| {stage} | passed |" in text
    assert (tmp_path / "out" / "benchmarks.log").read_text().endswith("\n1\n")


def test_a_stage_that_hangs_is_stopped_with_all_that_it_started(run, tmp_path):
    os.mkfifo(held := tmp_path / "held")
    reader = os.open(held, os.O_RDONLY | os.O_NONBLOCK)
    run(build=":")
    _, text = run(0.01, tests=f"(trap '' INT; exec sleep 600 >{held}) & wait")
    assert "| tests | failed: its step was stopped at the limit of 0.01 minutes |" in text
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # once its last writer is gone
    os.close(reader)


def test_stages_run_one_by_one_add_to_a_report_until_the_next_build(run, tmp_path):
    run(build=":", tests="exit 1")
    shutil.rmtree(tmp_path / "out")
    passed, text = run(benchmarks=f"until grep -q unfinished {tmp_path}/out/report.md; do :; done")
    assert passed
    assert "| tests | failed" in text
    assert "| sanitizer | not run |" in text
    assert len(list((tmp_path / "out").glob("*.log"))) == 3

    _, text = run(build="exit 1", tests=":")
    assert "| tests | failed: there is no build to check |" in text
    assert "| benchmarks | not run |" in text


def test_a_stage_that_cannot_apply_says_so(run, check):
    run(build=":")
    other = check._replace(vendor="moore")
    assert runner.Runner(other, wheels=None, out=check.results, minutes=1).run(["sanitizer"])
    assert "skipped: compute-sanitizer is for" in (check.results / "report.md").read_text()


def test_the_report_has_a_builds_first_error():
    log = ["a.cu(3): error: no such name", *(f"[{n}/99] Building" for n in range(99))]
    assert report.excerpt("\n".join(log)).startswith(log[0])


def test_a_card_that_torch_cannot_use_is_a_failure():
    def refuse(*_, **__):
        raise RuntimeError("no kernel image is available")

    for peer in None, SimpleNamespace(torch=SimpleNamespace(ones=refuse)):
        with pytest.raises(RuntimeError, match="torch cannot use the card"):
            probe.require_torch(SimpleNamespace(peer=peer, device="cuda:0"))


@pytest.mark.parametrize(
    ("vendor", "setting"),
    [("nvidia", "CMAKE_CUDA_ARCHITECTURES=22-real"), ("moore", "HOTOPS_MOORE_ARCHITECTURES=mp_22")],
)
def test_the_build_is_for_the_cards_that_are_there(check, monkeypatch, vendor, setting):
    cards = SimpleNamespace(device_count=lambda: 2, get_device_capability=lambda index: (2, 2))
    monkeypatch.delenv("CUDAARCHS", raising=False)
    settings = build.build_settings(check._replace(vendor=vendor), cards)
    assert settings[-1] == f"cmake.define.{setting}"


def test_it_installs_all_that_a_build_requires():
    toml = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
    project = toml.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["build-system"]["requires"]) <= set(requirements.BUILD)


def test_an_overlay_sees_this_environment_and_comes_first(tmp_path):
    overlay = build.Overlay(tmp_path / "venv", None)
    (own,) = tmp_path.glob("venv/lib/*/site-packages")
    (own / "pytest.py").write_text("import iniconfig")
    overlay.run("-c", f"import pytest; assert pytest.__file__.startswith({str(own)!r})")


def test_a_second_fill_replaces_only_the_first(tmp_path):
    folder = tmp_path / "wheels"
    for name in "first.whl", "second.whl":
        (tmp_path / name).touch()
        wheels.replace_wheels(folder, [tmp_path / name])
        (folder / "own.whl").touch()
    assert {wheel.name for wheel in folder.glob("*.whl")} == {"own.whl", "second.whl"}


def test_optional_wheels_come_only_if_all_fit(tmp_path):
    def wheel(name, mebibytes):
        (path := tmp_path / f"{name}-py3-none-any.whl").touch()
        os.truncate(path, mebibytes * wheels.MIB)
        return path

    needed = [wheel("cmake-4.0", 30), wheel("ml_dtypes-0.5", 20)]
    optional = [wheel("transformers-5.0", 14), wheel("tokenizers-1.0", 1)]
    assert wheels.choose(needed + needed, optional, ["cmake==3.0"]) == needed
    assert wheels.choose(needed, optional, ["ML-dtypes==0.5"]) == needed[:1] + optional


@pytest.mark.parametrize("words", [["test"], ["--wheels=/no/such"], ["--minutes=0"]], ids=str)
def test_bad_arguments_are_refused(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        command.parse(["nvidia", *words])
    assert words[0].rpartition("=")[2] in capsys.readouterr().err.splitlines()[-1]


def test_each_row_is_saved_at_once_and_a_crash_loses_only_its_own(check, tmp_path, monkeypatch):
    (tmp_path / "some_rows.py").write_text(
        f"""
import json, os
from hotops._bench.harness.machine import Machine
from hotops._bench.harness.report import Report, Row

def begin(device):
    return Report("all", Machine("", "", 1, {{}}), False), ["first", "wrong", "crash", "last"]

def measure(device, name):
    if name == "wrong":
        raise RuntimeError("a wrong result")
    if name == "crash":
        os._exit(1)
    if name == "last":
        assert json.load(open("{check.results}/benchmarks.json"))["waiting"] == ["last"]
    return [Row(name, 1.0, "torch", 2.0)], ["A note."]
"""
    )
    monkeypatch.syspath_prepend(tmp_path)
    rows = importlib.import_module("some_rows")
    check.results.mkdir(parents=True)
    assert not benchmarks.run(check, rows.begin, rows.measure)
    saved = json.loads((check.results / "benchmarks.json").read_text())
    assert [row["name"] for row in saved["rows"]] == ["first", "last"]
    assert list(saved["failures"]) == ["wrong", "crash"]
    assert "FAILED wrong: RuntimeError: a wrong result" in report.render(check, {})


def test_pytest_skips_for_optional_packages_alone_and_can_drop_the_guards(check, tmp_path):
    missing = "raise ModuleNotFoundError('absent', name={!r})".format
    files = {
        "folder/conftest.py": missing("transformers"),
        "folder/test_below.py": "def test(): pass",
        "test_optional.py": missing("jax"),
        "test_needed.py": missing("gguf"),
        "test_others.py": f"""
import pytest, torch, support
def test_late(): {missing("cupy")}
@pytest.mark.parametrize("size", range(1, 6))
def test_guards(size):
    assert support.Placed([size], torch.uint8).tensor.untyped_storage().nbytes() == size
""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    check.folder.mkdir()
    options = "--no-guards", "--cases=2", f"--outcomes={stages.outcomes_file(check, 'tests')}"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-pcard_check.plugin",
            *options,
            "--continue-on-collection-errors",
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    text = report.render(check, {})
    assert "2 passed, 1 failed, 3 skipped." in text
    assert "test_needed.py: E ModuleNotFoundError" in text
    assert "folder needs transformers, which is not installed" in text

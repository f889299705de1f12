"""Runs fork_cases.py, in a process of its own since torch takes only one plugin."""

import subprocess
import sys
from pathlib import Path

import pytest


def run_cases(*options):
    cases = Path(__file__).with_name("fork_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", cases, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


def test_a_fork_on_its_back_end(emulator, accelerator):
    if accelerator.device == "cuda":
        pytest.skip("this vendor's torch is no plugin")
    run_cases(f"--backend={accelerator.backend}")


def test_a_fork_without_a_back_end(monkeypatch):
    monkeypatch.delenv("HOTOPS_BACKEND_PATH", raising=False)
    run_cases("-k", "without_a_back_end")

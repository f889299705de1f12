"""Tests that need an interpreter of their own."""

import os
import subprocess
import sys
import textwrap


def run_python(code, *, check=True, **environment):
    """Runs `code` in a fresh interpreter that has none of hotops' variables but those given."""
    settings = ("HOTOPS_NUM_THREADS", "OMP_NUM_THREADS", "HOTOPS_CPU_ISA")
    inherited = {name: value for name, value in os.environ.items() if name not in settings}
    finished = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=300,  # only so that a deadlock ends as a failure
        check=False,
    )
    if check:
        assert finished.returncode == 0, finished.stderr
    return finished

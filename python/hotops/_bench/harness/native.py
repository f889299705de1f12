"""Runs `_bench_native`, the program built from cpp/bench."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

from hotops import _native
from hotops._bench.harness.errors import BenchError, process_failure


def run_native(command: str, *numbers: int) -> Any:
    program = Path(_native.__file__).with_name("_bench_native")
    if not program.is_file():
        raise BenchError(f"this build of hotops has no {program}")
    done = subprocess.run(
        [str(program), command, *map(str, numbers)], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise process_failure(f"{program.name} {command}", done.returncode, done.stderr)
    return json.loads(done.stdout)

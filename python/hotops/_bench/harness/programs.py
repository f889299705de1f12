"""Other programs, run to their end."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hotops import _native
from hotops._bench.harness.errors import BenchError, process_failure


def output_of(name: str, command: Sequence[object], environment: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, **environment},
            check=False,
        )
    except OSError as error:
        raise BenchError(f"{name} cannot be started: {error.strerror}") from None
    if done.returncode != 0:
        raise process_failure(name, done.returncode, done.stderr)
    return done.stdout


def run_native(command: str, *numbers: int) -> Any:
    """The answer of the program that is built from cpp/bench."""
    program = Path(_native.__file__).with_name("_bench_native")
    return json.loads(output_of(f"{program} {command}", [program, command, *numbers], {}))

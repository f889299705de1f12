"""A child process that runs functions of this package, one line of JSON each way."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from hotops._bench.harness.errors import BenchError, process_failure

# Otherwise glibc gives large temporaries back to the system, and a peer that allocates them
# pays for page faults on every call.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_MAX_": "0"}


def thread_environment(library: str, threads: int) -> dict[str, str]:
    """Gives `library` its threads, and one to each other library in the process."""
    variables = {
        "HOTOPS_NUM_THREADS": "hotops",
        "OMP_NUM_THREADS": "torch",
        "MKL_NUM_THREADS": "torch",
        "OPENBLAS_NUM_THREADS": "numpy",
        "VECLIB_MAXIMUM_THREADS": "numpy",
    }
    counts = {name: threads if owner == library else 1 for name, owner in variables.items()}
    if library == "numpy":  # it may be built on MKL
        counts = dict.fromkeys(variables, threads)
    return {name: str(count) for name, count in counts.items()}


class Worker:
    def __init__(self, name: str, environment: dict[str, str]) -> None:
        self._name = name
        self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            text=True,
            env={**os.environ, "JAX_PLATFORMS": "cpu", **environment},
        )

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._stderr.close()

    def call(self, function: Callable[..., object], *arguments: object) -> Any:
        """Runs a module-level function there. Arguments and the result travel as JSON."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        request = json.dumps([function.__module__, function.__name__, arguments])
        with contextlib.suppress(BrokenPipeError):  # a dead worker is reported below
            print(request, file=requests, flush=True)
        line = replies.readline()
        if not line:
            status = self._process.wait()
            self._stderr.seek(0)
            raise process_failure(f"the {self._name} process", status, self._stderr.read())
        reply = json.loads(line)
        if "error" in reply:
            raise BenchError(f"in the {self._name} process: {reply['error']}")
        return reply["result"]


def _serve() -> None:
    # Whatever a library prints goes to stderr, and so stays out of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        module, function, arguments = json.loads(line)
        try:
            reply = {"result": getattr(importlib.import_module(module), function)(*arguments)}
        except BenchError as error:
            reply = {"error": str(error)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve()

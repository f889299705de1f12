"""Starts one server at a time, on loopback, and stops all of its processes."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from hotops._bench.harness.errors import BenchError, process_failure
from hotops._bench.harness.worker import thread_environment
from hotops._bench.model.options import Peer
from hotops._bench.serve.client import HOST, SERVED_NAME, is_healthy

LLAMA_SERVER = "llama-server"
_SECONDS_TO_START, _SECONDS_TO_STOP = 900, 20

Server = AbstractContextManager[int]  # gives its port


def hotops_server(model: str, threads: int) -> Server:
    command = [sys.executable, "-m", "hotops", "serve", model, "--served-model-name", SERVED_NAME]
    return _running("hotops' server", command, thread_environment("hotops", threads))


def llama_server(peer: Peer, model: str, threads: int, requests: int, length: int) -> Server:
    """Switches that `peer` does not fix are on, since each trial would take a whole run."""
    program = peer.folder / LLAMA_SERVER
    # ik_llama.cpp's status is 1 after its help.
    options = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    is_on = {"fa": True, "mmap": True, "rtr": True} | peer.fixed
    command = [program, "-m", model, "-t", threads, "-tb", threads, "-ngl", 0, "-np", requests]
    command += ["-c", requests * max(512, length), "-fa", "on" if is_on["fa"] else "off"]
    if "--cache-ram" in options:  # no prompt comes twice, so saving them would only cost it time
        command += ["--cache-ram", 0]
    if is_on["rtr"] and "-rtr" in options:
        command.append("-rtr")
    elif not is_on["mmap"]:
        command += ["--load-mode", "none"] if "--load-mode" in options else ["--no-mmap"]
    return _running(str(program), command, thread_environment("numpy", threads))


@contextmanager
def _running(name: str, command: Sequence[object], environment: Mapping[str, str]) -> Iterator[int]:
    with socket.create_server((HOST, 0)) as unused:
        port = unused.getsockname()[1]
    with (
        tempfile.TemporaryDirectory(prefix="hotops-") as folder,  # some builds leave a log file
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        process = subprocess.Popen(
            [*map(str, command), "--host", HOST, "--port", str(port)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=folder,
            env={**os.environ, **environment},
            preexec_fn=os.setpgrp,
        )
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not is_healthy(port):
                if (status := process.poll()) is not None:
                    log.seek(0)
                    raise process_failure(name, status, log.read())
                if time.monotonic() > deadline:
                    raise BenchError(f"{name} did not start in {_SECONDS_TO_START} seconds")
                time.sleep(0.2)
            yield port
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

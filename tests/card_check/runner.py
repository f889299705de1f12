"""Runs stages one after another, and keeps their logs and the report up to date meanwhile."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time

from card_check import report
from card_check.layout import ROOT, write_whole
from card_check.stages import STAGES, Skipped, outcomes_file

_REFRESH_SECONDS = 2
_SECONDS_TO_SUM_UP = 15


class Runner:
    """The results of earlier runs on the same build are kept, so stages can run one by one."""

    def __init__(self, check, *, wheels, out, minutes):
        self._check, self._wheels, self._out, self._minutes = check, wheels, out, minutes
        self._state_file = check.folder / "stages.json"
        self._states = json.loads(self._state_file.read_text()) if self._state_file.exists() else {}
        for folder in check.results, out:
            folder.mkdir(parents=True, exist_ok=True)

    def run(self, stages):
        """Whether none of them failed."""
        for stage in stages:
            for outdated in STAGES if stage == "build" else [stage]:
                self._forget(outdated)
            print(f"== {stage}", flush=True)
            self._run_stage(stage)
        print("== results")
        for stage, state in self._states.items():
            print(f"{stage}: {report.verdict(state)}")
        print(f"The report is {self._out / 'report.md'}")
        return all(self._states[stage]["result"] in ("passed", "skipped") for stage in stages)

    def _forget(self, stage):
        self._states.pop(stage, None)
        files = [outcomes_file(self._check, stage), self._check.folder / f"{stage}.txt"]
        for folder in self._check.results, self._out:
            files.append(folder / f"{stage}.log")
            if stage == "benchmarks":
                files.append(folder / "benchmarks.json")
        if stage == "build":
            files.append(self._check.folder / "machine.txt")
        for file in files:
            file.unlink(missing_ok=True)

    def _run_stage(self, stage):
        state = {"result": "unfinished", "reasons": [], "tails": [], "seconds": 0}
        self._states[stage], self._start = state, time.monotonic()
        try:
            if stage != "build" and self._states.get("build", {}).get("result") != "passed":
                state["reasons"].append("there is no build to check")
            else:
                for step in STAGES[stage](self._check, self._wheels):
                    self._run_step(stage, step)
            state["result"] = "failed" if state["reasons"] else "passed"
        except Skipped as reason:
            state.update(result="skipped", reasons=[str(reason)])
        finally:
            self._publish(stage)

    def _run_step(self, stage, step):
        log = self._check.results / f"{stage}.log"
        with log.open("a") as writer, log.open(errors="replace") as reader:
            start = reader.seek(0, os.SEEK_END)
            print("+", shlex.join(map(str, step.command)), file=writer, flush=True)
            try:
                failure = self._supervise(stage, step, writer, reader)
            except OSError as error:
                failure = f"could not run: {error}"
            sys.stdout.write(reader.read())
            if failure:
                reader.seek(start)
                self._states[stage]["reasons"].append(f"{step.name} {failure}")
                self._states[stage]["tails"].append(report.excerpt(reader.read()))

    def _supervise(self, stage, step, writer, reader):
        """How the step failed, if it did."""
        process = subprocess.Popen(
            step.command,
            cwd=ROOT,
            env=os.environ | {"PYTHONUNBUFFERED": "1"} | (step.variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=subprocess.STDOUT,
            preexec_fn=os.setpgrp,
        )
        try:
            while (left := self._start + 60 * self._minutes - time.monotonic()) > 0:
                print(reader.read(), end="", flush=True)
                self._publish(stage)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return _failure(process.wait(min(left, _REFRESH_SECONDS)))
            return f"was stopped at the limit of {self._minutes:g} minutes"
        finally:
            _stop(process)

    def _publish(self, stage):
        self._states[stage]["seconds"] = time.monotonic() - self._start
        write_whole(self._state_file, json.dumps(self._states))
        write_whole(self._check.results / "report.md", report.render(self._check, self._states))
        if not self._out.samefile(self._check.results):
            for file in self._check.results.glob("[!.]*"):
                write_whole(self._out / file.name, file.read_bytes())


def _failure(status):
    if status < 0:
        return f"was killed by signal {-status}"
    return f"ended with status {status}" if status else None


def _stop(process):
    """With all that it started, or those would go on holding the card."""
    with contextlib.suppress(ProcessLookupError):
        try:
            os.killpg(process.pid, signal.SIGINT)  # on which pytest prints its failures
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_SUM_UP)
        finally:
            os.killpg(process.pid, signal.SIGKILL)

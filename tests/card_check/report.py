"""The report of a check, from whatever its stages have written so far."""

import functools
import json
import re
import subprocess
import time
from collections import Counter

from card_check.layout import ROOT
from card_check.stages import STAGES, outcomes_file

_MOST_FAILURES, _MOST_TRACEBACKS = 300, 20
_LINES_OF_LOG = 30
_TROUBLE = re.compile(r"\berror\b|^========= (Invalid|Misaligned|Out-of)", re.IGNORECASE)


def render(check, states):
    kind = "an emulated device, which proves nothing of a card" if check.emulated else "a card"
    parts = [
        f"# hotops on {check.vendor}",
        f"Checked on {kind}. Source: {_source()}. Written {time.strftime('%F %T %Z')}.",
        _table_of_stages(states),
        "## Machine",
        _block(_text_of(check.folder / "machine.txt") + _compilers(check)),
    ]
    for stage in STAGES:
        details = [
            *_tests(outcomes_file(check, stage)),
            _block(_text_of(check.folder / f"{stage}.txt")),
        ]
        for tail in states.get(stage, {}).get("tails", []):
            details += [f"From {stage}.log:", _block(tail)]
        if any(details):
            parts += [f"## {stage.capitalize()}", *details]
    return "\n\n".join(filter(None, parts)) + "\n"


def verdict(state):
    return ": ".join(filter(None, [state["result"], "; ".join(state["reasons"])]))


def excerpt(log):
    """Its end, and before that its first errors, which a parallel build leaves far behind."""
    lines = log.splitlines()
    earlier, last = lines[:-_LINES_OF_LOG], lines[-_LINES_OF_LOG:]
    errors = [
        line
        for number in [n for n, line in enumerate(earlier) if _TROUBLE.search(line)][:5]
        for line in [*earlier[number : number + 3], "..."]
    ]
    return "\n".join(line[:300] for line in errors + last)


def _table_of_stages(states):
    lines = ["| Stage | Result | Minutes |", "|---|---|---|"]
    for stage in STAGES:
        state = states.get(stage)
        cells = f"{verdict(state)} | {state['seconds'] / 60:.1f}" if state else "not run |"
        lines.append(f"| {stage} | {cells} |")
    return "\n".join(lines)


def _tests(file):
    # The last line is empty, or is still being written.
    outcomes = [json.loads(line) for line in _text_of(file).split("\n")[:-1]]
    if not outcomes:
        return []
    failed = {}
    for each in outcomes:
        if each["outcome"] == "failed":
            failed.setdefault(each["test"], each)
    others = [each for each in outcomes if each["test"] not in failed]
    passed = sum(each["outcome"] == "passed" for each in others)
    skips = Counter(each["message"] for each in others if each["outcome"] == "skipped")
    parts = [f"{passed} passed, {len(failed)} failed, {skips.total()} skipped."]
    if failed:
        lines = [f"{test}: {each['message']}" for test, each in failed.items()]
        parts += ["### Failures", _block("\n".join(lines[:_MOST_FAILURES]))]
        # The cases of one test mostly fail alike.
        firsts = {test.partition("[")[0]: each for test, each in reversed(failed.items())}
        for each in list(firsts.values())[::-1][:_MOST_TRACEBACKS]:
            parts.append(_block(f"{each['test']}\n{each['traceback']}"))
    if skips:
        lines = [f"{count:5} {reason}" for reason, count in skips.most_common()]
        parts += ["### Skips", _block("\n".join(lines))]
    return parts


def _compilers(check):
    """As CMake recorded them."""
    files = sorted(check.cmake_folder.glob("CMakeFiles/*/CMake*Compiler.cmake"))
    pattern = r'set\(CMAKE_(\w+)_COMPILER_ID "(.+)"\)\nset\(CMAKE_\w+_COMPILER_VERSION "(.+)"\)'
    found = re.findall(pattern, "".join(map(_text_of, files)))
    return "".join(f"{language} compiler: {name} {version}\n" for language, name, version in found)


@functools.cache
def _source():
    described = subprocess.run(
        "git describe --always --dirty", shell=True, cwd=ROOT, capture_output=True, text=True
    )
    return described.stdout.strip() or "not a git checkout"


def _text_of(file):
    try:
        return file.read_text(errors="replace")
    except FileNotFoundError:
        return ""


def _block(text):
    return f"````\n{text.rstrip()}\n````" if text.strip() else ""

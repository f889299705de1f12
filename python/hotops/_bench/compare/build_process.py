"""The script that `bench compare` runs under each build.

    build_process.py FOLDER describe
    build_process.py FOLDER time FRAMEWORK ROUNDS CALLS SCENARIO...

FOLDER holds the build's `hotops`, or is empty for the interpreter's own. Every build is measured
by this file and ../workloads/scenarios.py, whatever benchmarks it has itself.
"""

import json
import platform
import runpy
import statistics
import sys
from collections.abc import Sequence
from importlib import import_module, machinery, metadata, util
from pathlib import Path

_WARM_UP_CALLS = 200


class _FolderFinder:
    """Goes first, since an editable install's finder would win over anything on sys.path."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> machinery.ModuleSpec | None:
        if name.partition(".")[0] != "hotops":
            return None
        spec = machinery.PathFinder.find_spec(name, path or [self._folder])
        if spec is None:
            raise ModuleNotFoundError(f"{self._folder} has no module {name}", name=name)
        return spec


def _describe() -> dict[str, object]:
    hotops = import_module("hotops")
    frameworks = [name for name in ("numpy", "torch") if util.find_spec(name)]
    return {
        "package": str(Path(str(hotops.__file__)).parent),
        "isa": import_module("hotops._native").cpu_isa(),
        "versions": {
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in frameworks},
        },
    }


def _time(framework: str, rounds: str, calls: str, *names: str) -> dict[str, float]:
    scenarios = runpy.run_path(str(Path(__file__).parents[1] / "workloads" / "scenarios.py"))
    stopwatches = {name: scenarios["ScenarioStopwatch"](name, framework) for name in names}
    samples: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(int(rounds)):
        for name, stopwatch in stopwatches.items():
            stopwatch(_WARM_UP_CALLS)
            samples[name].append(stopwatch(int(calls)) / int(calls))
    return {name: statistics.median(taken) for name, taken in samples.items()}


def _main(folder: str, command: str, *arguments: str) -> None:
    # Python puts the script's folder first, where its neighbours could shadow other modules.
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    if folder:
        sys.meta_path.insert(0, _FolderFinder(folder))
    print(json.dumps(_describe() if command == "describe" else _time(*arguments)))


if __name__ == "__main__":
    _main(*sys.argv[1:])

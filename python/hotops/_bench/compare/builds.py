"""A build of hotops that `bench compare` starts fresh processes of."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.programs import output_of
from hotops._bench.harness.worker import thread_environment


class Build:
    """`given` is a Python interpreter, a folder that holds `hotops`, or a virtual environment."""

    def __init__(self, given: str) -> None:
        self.given = given
        self._interpreter, self._folder = _locate(given)
        self.description: dict[str, Any] = self.run("describe")

    def run(self, *arguments: object) -> dict[str, Any]:
        """The answer of build_process.py, in a fresh process."""
        script = Path(__file__).with_name("build_process.py")
        name = f"the build '{self.given}'"
        command = [self._interpreter, script, self._folder, *arguments]
        printed = output_of(name, command, thread_environment("hotops", 1))
        try:
            return dict(json.loads(printed.splitlines()[-1]))
        except (IndexError, TypeError, ValueError):
            raise BenchError(f"{name} is not a Python interpreter") from None


def _locate(given: str) -> tuple[str, str]:
    path = Path(given)
    if (path / "hotops" / "__init__.py").is_file():
        return sys.executable, str(path.absolute())
    interpreter = shutil.which(str(path / "bin" / "python") if path.is_dir() else given)
    if interpreter is None:
        raise BenchError(
            f"'{given}' is neither a Python interpreter nor a folder with hotops installed in it"
        )
    return interpreter, ""

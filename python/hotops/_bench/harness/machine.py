"""What a report says about where it was measured."""

import platform
from collections.abc import Iterable
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

from hotops import _native


class Machine(NamedTuple):
    cpu: str
    isa: str
    threads: int
    versions: dict[str, str]
    device: str | None = None

    def as_json(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        lines = [self.device, f"{self.cpu}, {self.isa}, {threads}", versions]
        return "\n".join(filter(None, lines))


def describe_machine(threads: int, peers: Iterable[str]) -> Machine:
    versions = {name: _version(name) for name in ("hotops", *peers) if is_installed(name)}
    return Machine(
        _cpu_name(), _native.cpu_isa(), threads, {"python": platform.python_version(), **versions}
    )


def is_installed(module: str) -> bool:
    return util.find_spec(module) is not None


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "of unknown version"


def _cpu_name() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    fields = {key.strip(): value.strip() for key, _, value in (li.partition(":") for li in lines)}
    name = fields.get("model name") or platform.processor() or platform.machine()
    # A virtual machine often gives the same name to several generations.
    if "cpu family" in fields and "model" in fields:
        return f"{name} (family {fields['cpu family']}, model {fields['model']})"
    return name

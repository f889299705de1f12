"""What one check is of, and where it keeps its files."""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
WHEELS = ROOT / "build" / "wheels"


class Vendor(NamedTuple):
    device: str  # torch's name for it
    status_command: str  # prints the cards and the driver's version


VENDORS = {
    "nvidia": Vendor("cuda", "nvidia-smi"),
    "iluvatar": Vendor("cuda", "ixsmi"),
    "metax": Vendor("cuda", "mx-smi"),
    "moore": Vendor("musa", "mthreads-gmi"),
    "cambricon": Vendor("mlu", "cnmon"),
    "ascend": Vendor("npu", "npu-smi info"),
}


class Check(NamedTuple):
    vendor: str
    emulated: bool
    folder: Path

    @property
    def device(self):
        return VENDORS[self.vendor].device

    @property
    def results(self):
        return self.folder / "results"

    @property
    def cmake_folder(self):
        return self.folder / "cmake"

    @property
    def environment(self):
        """The virtual environment that hotops is installed into."""
        return self.folder / "venv"

    @property
    def python(self):
        return self.environment / "bin" / "python"

    def as_words(self):
        """For a step's command line."""
        return [self.vendor, "emulated" if self.emulated else "real", str(self.folder)]

    @classmethod
    def from_words(cls, vendor, kind, folder):
        return cls(vendor, kind == "emulated", Path(folder))


def write_whole(path, data):
    """A reader, or whoever kills the writer, never finds half a file."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data if isinstance(data, bytes) else data.encode())
    partial.replace(path)

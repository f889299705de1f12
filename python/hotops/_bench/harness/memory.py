"""This process's resident memory, as Linux reports it."""

from pathlib import Path

from hotops._bench.harness.errors import BenchError


def resident_bytes() -> int:
    return _status_bytes("VmRSS")


def peak_resident_bytes() -> int:
    """Unlike getrusage's figure, it is not inherited from the parent."""
    return _status_bytes("VmHWM")


def _status_bytes(field: str) -> int:
    status = Path("/proc/self/status")
    for line in status.read_text().splitlines() if status.exists() else []:
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) << 10
    raise BenchError(f"the rows on memory need {field} in {status}; pick the others with --only")

"""The one failure that the benchmarks raise."""


class BenchError(RuntimeError):
    """A benchmark cannot run, or a result that it checked was wrong."""


def process_failure(name: str, status: int, stderr: str) -> BenchError:
    """Sum up a child process's failure in one line: its last words, else how it ended."""
    if status < 0:
        return BenchError(f"{name} was killed by signal {-status}")
    lines = stderr.strip().splitlines()
    return BenchError(f"{name} failed: {lines[-1] if lines else f'exit status {status}'}")

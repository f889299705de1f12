"""The benchmarks behind `python -m hotops bench`."""

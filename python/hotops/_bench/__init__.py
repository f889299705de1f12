"""The benchmarks behind `python -m hotops bench`.

`commands` reads the arguments, and hands over to `cpu`, `device`, `model` or `compare`. Those
time `workloads` with `harness`, which knows no benchmark.
"""

"""`python -m hotops` without a command: what is loaded, that it is right, and how fast it is."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, check_close, float64_of, normal, to_framework
from hotops._bench.harness.machine import describe_machine, is_installed
from hotops._bench.harness.report import format_quantity
from hotops._bench.harness.timing import (
    Effort,
    calls_to_fill,
    interleave,
    stopwatch_of,
    take_turn,
    wait_until_idle,
)
from hotops._tables import format_table

_Function = Callable[..., Any]

_FRAMEWORKS = ("numpy", "torch", "jax")
_HIDDEN, _INTERMEDIATE, _EPS = 576, 1536, 1e-5  # a layer of SmolLM2-135M


def run() -> int:
    print(describe_machine(hotops.get_num_threads(), _FRAMEWORKS))
    for name, status in hotops.backends().items():
        state = status.reason or ("loaded, emulated" if status.emulated else "loaded")
        print(f"back end {name}: {state}", flush=True)

    table = [["framework", "work, in float32", "hotops", "its own", "speedup"]]
    notes = ["Every result was checked against float64. Both sides allocate their results."]
    for framework in _FRAMEWORKS:
        if not is_installed(framework):
            notes.append(f"{framework} is not installed.")
            continue
        try:
            module = importlib.import_module(framework)
        except (ImportError, OSError, RuntimeError) as error:
            notes.append(f"{framework} is installed but cannot be imported: {error}")
            continue
        table += _rows(framework, module)
        if framework == "jax":
            notes.append(
                "JAX's own is compiled with jit; it hands arrays to hotops by a slow route."
            )
    print("", format_table(table, "<<>>>"), "", *notes, sep="\n")
    print("For careful figures, see: python -m hotops bench --help")
    return 0


def _rows(framework: str, module: Any) -> list[list[str]]:
    own_product, own_block = _own_functions(framework, module)
    factors = [normal(1, 16, 16), normal(2, 16, 16)]
    works: dict[str, tuple[_Function, _Function, _Function, list[Array]]]
    works = {"16x16 product": (hotops.gemm, own_product, np.matmul, factors)}
    for tokens, label in ((1, "MLP block, 1 token"), (64, "MLP block, 64 tokens")):
        works[label] = (_hotops_block, own_block, partial(_block, np), _block_inputs(tokens))

    rows = []
    for label, (ours, theirs, reference, arrays) in works.items():
        expected = reference(*map(float64_of, arrays))
        tensors = [to_framework(array, framework) for array in arrays]
        calls = {"hotops": partial(ours, *tensors), framework: partial(theirs, *tensors)}
        for name, call in calls.items():
            check_close(f"{name}'s {label}", call(), expected)
        seconds = interleave({name: _turn_of(call) for name, call in calls.items()}, rounds=1)
        times = [format_quantity(each, "s") for each in seconds.values()]
        rows.append([framework, label, *times, f"{seconds[framework] / seconds['hotops']:.2f}x"])
    return rows


def _turn_of(call: Callable[[], object]) -> Callable[[], list[float]]:
    stopwatch = stopwatch_of(call)
    calls, _ = calls_to_fill(stopwatch, 0.003)

    def turn() -> list[float]:
        wait_until_idle()
        return take_turn(stopwatch, Effort(calls, 7, calls, 1))

    return turn


def _block_inputs(tokens: int) -> list[Array]:
    gate_up, down = normal(5, 2 * _INTERMEDIATE, _HIDDEN), normal(6, _HIDDEN, _INTERMEDIATE)
    gate_up /= _HIDDEN**0.5
    down /= _INTERMEDIATE**0.5
    return [normal(3, tokens, _HIDDEN), normal(4, _HIDDEN), gate_up, down]


def _hotops_block(x: Any, norm: Any, gate_up: Any, down: Any) -> Any:
    hidden = hotops.silu_and_mul(hotops.linear(hotops.rms_norm(x, norm, _EPS), gate_up))
    return hotops.add(x, hotops.linear(hidden, down))


def _block(xp: Any, x: Any, norm: Any, gate_up: Any, down: Any) -> Any:
    """The same in NumPy or jax.numpy."""
    normed = x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + _EPS) * norm
    gate, up = xp.split(normed @ gate_up.T, 2, axis=-1)
    return x + (gate / (1 + xp.exp(-gate)) * up) @ down.T


def _torch_block(functional: Any, x: Any, norm: Any, gate_up: Any, down: Any) -> Any:
    normed = functional.rms_norm(x, (_HIDDEN,), norm, _EPS)
    gate, up = functional.linear(normed, gate_up).chunk(2, -1)
    return x + functional.linear(functional.silu(gate) * up, down)


def _own_functions(framework: str, module: Any) -> tuple[_Function, _Function]:
    """The framework's product and its MLP block."""
    if framework == "torch":
        return module.mm, partial(_torch_block, module.nn.functional)
    if framework == "jax":
        product, block = module.jit(module.numpy.dot), module.jit(partial(_block, module.numpy))
        return (
            lambda *arrays: product(*arrays).block_until_ready(),
            lambda *arrays: block(*arrays).block_until_ready(),
        )
    return np.dot, partial(_block, np)

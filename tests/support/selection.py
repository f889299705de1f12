"""Which tests run where."""

import torch

from support.targets import Target

MARKERS = (
    "operator(name): the operator whose implementations the `target` fixture covers",
    "cpu_only(reason): leave out the targets that are accelerators",
    "accelerator_only(reason): leave out the CPU's targets",
    "not_emulated(reason): leave out the emulated targets",
    "moves_float64: keep the cases that have float64 as a parameter on accelerators too",
)


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _names_float64(value):
    if isinstance(value, tuple | list):
        return any(map(_names_float64, value))
    return value is torch.float64


def applies(item):
    """Whether a test makes sense on its target."""
    parameters, marked = _parameters(item), item.get_closest_marker
    target = parameters.get("target")
    if not isinstance(target, Target):
        return True
    if target.is_cpu:
        return not marked("accelerator_only")
    if marked("cpu_only") or (target.is_emulated and marked("not_emulated")):
        return False
    return bool(marked("moves_float64")) or not _names_float64(list(parameters.values()))


def is_for_backend(item, backend):
    """Whether a test runs on an accelerator back end. Only one is ever loaded."""
    parameters = _parameters(item)
    if isinstance(parameters.get("target"), Target):
        return parameters["target"].backend == backend
    if "device" in parameters:
        return str(parameters["device"]) != "cpu"
    return not {"accelerator", "emulator"}.isdisjoint(item.fixturenames)

"""Which tests run where."""

import torch

from support.targets import Target, targets_of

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


def _target_of(item):
    """By its `target` or `device` fixture; None if it has neither."""
    parameters = _parameters(item)
    if isinstance(parameters.get("target"), Target):
        return parameters["target"]
    if "device" in parameters:
        return next((each for each in targets_of() if each.device == parameters["device"]), None)
    return None


def applies(item):
    """Whether a test makes sense on its target."""
    target, marked = _target_of(item), item.get_closest_marker
    if target is None:
        return True
    if target.is_cpu:
        return not marked("accelerator_only")
    if marked("cpu_only") or (target.is_emulated and marked("not_emulated")):
        return False
    return bool(marked("moves_float64")) or not _names_float64(list(_parameters(item).values()))


def is_for_backend(item, backend):
    """Whether a test runs on an accelerator back end. Only one is ever loaded."""
    if target := _target_of(item):
        return target.backend == backend
    return not {"accelerator", "emulator"}.isdisjoint(item.fixturenames)

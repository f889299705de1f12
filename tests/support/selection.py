"""Which tests run where."""

import torch

from hotops import _native
from support.targets import Target, targets_of

MARKERS = (
    "operator(name): the operator whose implementations the `target` fixture covers",
    "cpu_only(reason): leave out the targets that are accelerators",
    "accelerator_only(reason): leave out the CPU's targets",
    "not_emulated(reason): leave out the emulated targets",
    "own_kernels(reason): leave out the targets that are composed of a vendor's calls",
    "shared_code(reason): of the emulated targets, keep one GPU and one that is composed",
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


def _targets_used(item):
    if target := _target_of(item):
        return [target]
    uses_accelerator = not {"accelerator", "emulator"}.isdisjoint(item.fixturenames)
    return [each for each in targets_of() if not each.is_cpu] if uses_accelerator else []


def missing_operator(item):
    """The operator that a test is about, if the manual's table says that its target lacks it."""
    marker = item.get_closest_marker("operator")
    operator = _parameters(item).get("operator", marker and marker.args[0])
    if operator not in _native.operator_names():
        return None
    return None if all(each.has(operator) for each in _targets_used(item)) else operator


def applies(item):
    """Whether a test makes sense on its target."""
    target, marked = _target_of(item), item.get_closest_marker
    if marked("own_kernels") and any(each.is_composed for each in _targets_used(item)):
        return False
    if target is None:
        return True
    if target.is_cpu:
        return not marked("accelerator_only")
    if marked("cpu_only") or (target.is_emulated and marked("not_emulated")):
        return False
    if target.is_emulated and marked("shared_code") and target.backend not in ("nvidia", "ascend"):
        return False
    return bool(marked("moves_float64")) or not _names_float64(list(_parameters(item).values()))


def is_for_backend(item, backend):
    """Whether a test runs on an accelerator back end. Only one is ever loaded."""
    return any(each.backend == backend for each in _targets_used(item))

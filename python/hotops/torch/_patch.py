"""Puts hotops into a transformers model, and takes it out again."""

from __future__ import annotations

from typing import Any, TypeVar

import torch

from hotops.torch import _forward
from hotops.torch._modules import fast_forward, is_of_a_family

Model = TypeVar("Model", bound=torch.nn.Module)


def patch(model: Model) -> Model:
    """Makes a transformers model run on hotops, in place, and returns it.

    The modules keep their classes, parameters and hooks, and nothing outside them changes.
    """
    outer = _outermost(model)
    classes = set(map(type, model.modules())) if outer else ()
    if not any(is_of_a_family(cls) and fast_forward(cls) for cls in classes):
        found = f"a '{outer.config.model_type}' model" if outer else f"a {type(model).__name__}"
        raise TypeError(
            f"patch: 'model' is {found}, expected a transformers model with RMS norms, rotary "
            "attention or experts"
        )
    for module in model.modules():
        _forward.install(module)
    return model


def unpatch(model: Model) -> Model:
    """Undoes `patch` in a model or a part of one, and returns it."""
    for module in model.modules():
        _forward.remove(module)
    return model


def _outermost(model: object) -> Any:
    """The transformers model that `model` is, or wraps."""
    from transformers import PreTrainedModel

    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return next((module for module in modules if isinstance(module, PreTrainedModel)), None)

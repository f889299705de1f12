"""Puts hotops into a transformers model, and takes it out again."""

from __future__ import annotations

from typing import Any, TypeVar

import torch

Model = TypeVar("Model", bound=torch.nn.Module)

_PREVIOUS_ATTENTION = "_attention_before_hotops"


def patch(model: Model) -> Model:
    """Makes a Llama, Mistral, Qwen2 or Qwen3 model run on hotops, in place, and returns it.

    The modules keep their parameters and hooks. A module of any other class is left alone.
    """
    from hotops.torch import _modules  # it imports transformers

    outer = _outermost(model)
    if outer is None or outer.config.model_type not in _modules.FAMILIES:
        found = f"a '{outer.config.model_type}' model" if outer else f"a {type(model).__name__}"
        raise TypeError(
            f"patch: 'model' is {found}, expected a transformers model of the type "
            + " or ".join(_modules.FAMILIES)
        )
    # transformers allows that setting only with its eager attention.
    keeps_attention = outer.config.output_attentions
    if outer.config._attn_implementation != _modules.ATTENTION and not keeps_attention:
        previous = outer.config._attn_implementation
        outer.set_attn_implementation(_modules.ATTENTION)
        setattr(outer, _PREVIOUS_ATTENTION, previous)
    for module in model.modules():
        module.__class__ = _modules.PATCHED.get(type(module), type(module))
    return model


def unpatch(model: Model) -> Model:
    """Undoes `patch`, and returns the model."""
    from hotops.torch import _modules

    originals = {patched: original for original, patched in _modules.PATCHED.items()}
    for module in model.modules():
        module.__class__ = originals.get(type(module), type(module))
        previous = vars(module).pop(_PREVIOUS_ATTENTION, None)
        owner: Any = module
        if previous is not None and owner.config._attn_implementation == _modules.ATTENTION:
            owner.set_attn_implementation(previous)
    return model


def _outermost(model: object) -> Any:
    """The transformers model that `model` is, or wraps."""
    from transformers import PreTrainedModel

    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return next((module for module in modules if isinstance(module, PreTrainedModel)), None)

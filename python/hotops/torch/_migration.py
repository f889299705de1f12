"""Opens pickles of models that version 0.1.0 patched, by giving modules classes of its own."""

from __future__ import annotations

import importlib
from typing import Any

from torch import nn

from hotops.torch import _forward

_FAMILIES = {"llama": "Llama", "mistral": "Mistral", "qwen2": "Qwen2", "qwen3": "Qwen3"}


def stored_class(name: str) -> type | None:
    """A class whose instance turns into the original, patched, as it is unpickled."""
    original = _original(name.removeprefix("Hotops"))
    if original is None:
        return None

    def restore(module: nn.Module, state: dict[str, Any]) -> None:
        module.__class__ = original
        module.__setstate__(state)  # type: ignore[no-untyped-call]
        config: Any = state.get("config")
        if getattr(config, "_attn_implementation", None) == "hotops":
            config._attn_implementation = "sdpa"
        _forward.install(module)

    return type(name, (original,), {"__setstate__": restore})


def _original(name: str) -> Any:
    for family, prefix in _FAMILIES.items():
        if name.startswith(prefix):
            module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
            return getattr(module, name, None)
    return nn.Linear if name == "Linear" else None

"""Lets threadpoolctl see and limit the CPU's threads, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from hotops import _native

_MODULE = "threadpoolctl"


def register() -> None:
    """Now if threadpoolctl has been imported, and otherwise when it is."""
    if module := sys.modules.get(_MODULE):
        _register_with(module)
    else:
        sys.meta_path.insert(0, _Finder())


def _register_with(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before 3.2
        return

    class HotopsController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "hotops"
        filename_prefixes = ("libhotops.so",)

        def get_num_threads(self) -> int:
            return _native.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # One limit goes to every library, so one that is out of range here must not fail.
            _native.set_num_threads(min(max(num_threads, 1), _native.MAX_THREADS))

        def get_version(self) -> str:
            return _native.__version__

    threadpoolctl.register(HotopsController)


class _Finder:
    """Finds threadpoolctl as the finders after it would, and has a `_Loader` load it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _MODULE or name in sys.modules:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _register_with(module)

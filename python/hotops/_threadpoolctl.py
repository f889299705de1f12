"""Lets threadpoolctl see and limit the CPU's threads."""

import importlib
import os
from typing import Any

from hotops import _native

# Importing threadpoolctl sets this for the whole process and its children.
_ITS_VARIABLE = "KMP_DUPLICATE_LIB_OK"


def register() -> None:
    """threadpoolctl has no entry points: it finds only BLAS, OpenMP and what is registered."""
    was_set = _ITS_VARIABLE in os.environ
    try:
        threadpoolctl: Any = importlib.import_module("threadpoolctl")
    except ImportError:
        return
    if not was_set:
        os.environ.pop(_ITS_VARIABLE, None)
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

"""A platform plugin that runs vLLM on hotops. It does nothing unless HOTOPS_VLLM=1.

vLLM finds `platform` and `register` by their entry points. Start reading at `_platform.py`, which
settles the configuration, and `_worker.py`, which loads a model and hands it to `_layers.py`.
"""

import importlib.metadata
import os
from typing import Any

TESTED_VERSIONS = ("0.36.0",)
# vLLM's own list of dependencies brings CUDA and Triton, and so does xgrammar's.
INSTALL_COMMAND = (
    f"pip install '.[serve]' && pip install --no-deps vllm=={TESTED_VERSIONS[-1]} xgrammar==0.2.9"
)


def is_enabled() -> bool:
    return os.environ.get("HOTOPS_VLLM") == "1"


def check_version() -> None:
    try:
        version = importlib.metadata.version("vllm")
    except importlib.metadata.PackageNotFoundError:
        raise ImportError(
            f"serving needs vLLM: in hotops's folder, run {INSTALL_COMMAND}"
        ) from None
    if version.partition("+")[0] not in TESTED_VERSIONS:
        tested = " or ".join(TESTED_VERSIONS)
        raise ImportError(f"hotops runs with vLLM {tested}, and {version} is installed")


def platform() -> str | None:
    return f"{__name__}.Platform" if is_enabled() else None


def register() -> None:
    if is_enabled():
        check_version()
        from hotops.vllm._platform import register_extensions

        register_extensions()


def __getattr__(name: str) -> Any:
    # The version is checked here since vLLM goes on without a plugin whose entry point raises.
    if name != "Platform":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    check_version()
    from hotops.vllm._platform import HotopsPlatform

    return HotopsPlatform

"""Importing hotops.torch changes what other calls do, so only these tests may see it."""

import importlib

import pytest

from hotops import _native


@pytest.fixture(autouse=True)
def integration():
    """The module hotops.torch, which has not yet said what it falls back on."""
    module = importlib.import_module("hotops.torch")
    module._fallback._announced.clear()
    _native.set_fallback(module._fallback)
    yield module
    _native.set_fallback(None)

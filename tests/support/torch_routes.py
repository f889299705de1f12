"""The two ways in which the bindings ask torch about a call."""

import pytest

from hotops import _native


@pytest.fixture(params=["libtorch", "python"], autouse=True)
def asked_through(request):
    """A torch that lacks one of the symbols is asked through Python, with the same answers."""
    is_direct = request.param == "libtorch"
    if _native.use_torch_library(is_direct) != is_direct:
        pytest.skip("this torch lacks one of the symbols")
    yield
    _native.use_torch_library(True)

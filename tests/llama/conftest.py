import shutil

import pytest

from support.llama_models import write_model
from support.targets import targets_of


@pytest.fixture(autouse=True)
def skip_without_operator(request):
    """Not every back end has the operators for quantized weights and experts."""
    marker = request.node.get_closest_marker("operator")
    if marker and "device" in request.fixturenames:
        device, (name,) = request.getfixturevalue("device"), marker.args
        if all(target.device != device for target in targets_of(name)):
            pytest.skip(f"{device} has no {name}")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small random model, which tests must leave as it is."""
    return write_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def editable(tiny, tmp_path):
    """A copy of `tiny`."""
    return shutil.copytree(tiny, tmp_path / "model")

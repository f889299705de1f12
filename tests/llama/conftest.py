import shutil

import pytest

from support.llama_models import write_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small random model, which tests must leave as it is."""
    return write_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def editable(tiny, tmp_path):
    """A copy of `tiny`."""
    return shutil.copytree(tiny, tmp_path / "model")

"""The plugin's entry points and `serve`, as far as they go without vLLM."""

import importlib.metadata
from pathlib import Path

import pytest

import hotops.vllm
from hotops._cli import main


def pretend_installed(monkeypatch, version):
    def find(name):
        if version is None:
            raise importlib.metadata.PackageNotFoundError(name)
        return version

    monkeypatch.setattr(importlib.metadata, "version", find)


@pytest.mark.parametrize("setting", ["", "0"])
def test_the_plugin_does_nothing_unless_asked(monkeypatch, setting):
    monkeypatch.setenv("HOTOPS_VLLM", setting)
    pretend_installed(monkeypatch, "0.1.0")
    assert (hotops.vllm.platform(), hotops.vllm.register()) == (None, None)


def test_another_version_is_refused(monkeypatch):
    monkeypatch.setenv("HOTOPS_VLLM", "1")
    pretend_installed(monkeypatch, "0.35.2")
    message = r"^hotops runs with vLLM 0\.36\.0, and 0\.35\.2 is installed$"
    with pytest.raises(ImportError, match=message):
        hotops.vllm.register()
    with pytest.raises(ImportError, match=message):
        getattr(hotops.vllm, hotops.vllm.platform().rpartition(".")[2])


def test_serve_without_vllm_gives_the_manuals_command(monkeypatch, capsys):
    pretend_installed(monkeypatch, None)
    assert main(["serve", "some/model", "--port", "8001"]) == 2
    assert hotops.vllm.INSTALL_COMMAND in capsys.readouterr().err
    assert hotops.vllm.INSTALL_COMMAND in (Path(__file__).parents[1] / "docs/vllm.md").read_text()

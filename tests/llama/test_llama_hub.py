"""Models given by name, from a mirror of the hub."""

import pytest
from huggingface_hub import constants

from hotops.llama import Model
from hotops.llama._files import find_folder
from support import assert_same_bits, to_torch
from support.checkpoints import fetch_checkpoint
from support.hub import MIRRORED, mirror
from support.llama_models import assert_refused, edit_json, write_model


@pytest.fixture
def hub(editable, tmp_path, monkeypatch):
    with mirror(editable, tmp_path / "cache", monkeypatch) as server:
        yield server


def logits(model):
    return to_torch(Model(model).prefill([[1, 2, 3]]))


@pytest.mark.parametrize("shard_size", ["1GB", "40KB"])
def test_download_and_then_offline(hub, tmp_path, monkeypatch, shard_size):
    hub.folder = write_model(tmp_path / "served", shard_size=shard_size)
    (hub.folder / "generation_config.json").unlink()
    assert_same_bits(logits(MIRRORED), logits(hub.folder))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requested.clear()
    assert_same_bits(logits(MIRRORED), logits(hub.folder))
    assert_refused("other/model", "other/model", "could not be downloaded")
    assert hub.requested == []


@pytest.mark.parametrize("statuses", [{}, {"absent.json": 404}], ids=["hub", "bare 404"])
def test_files_that_the_model_lacks_are_left_out(hub, statuses):
    hub.statuses = statuses
    assert (find_folder(MIRRORED, ["absent.json"]) / "config.json").exists()
    assert (find_folder(MIRRORED, ["absent.json", "tokenizer.json"]) / "tokenizer.json").exists()


def test_a_file_that_fails_is_not_taken_for_absent(hub):
    hub.statuses["generation_config.json"] = 400
    assert_refused(MIRRORED, "generation_config.json could not be downloaded")


def test_missing_shard(hub, tmp_path):
    hub.folder = write_model(tmp_path / "served", shard_size="40KB")
    shard = min(hub.folder.glob("*.safetensors"))
    shard.unlink()
    assert_refused(MIRRORED, shard.name, "404")


@pytest.mark.parametrize(("name", "cause"), [("other/model", "404"), ("a/b/c d", "Repo id")])
def test_unknown_name(hub, name, cause):
    assert_refused(name, name, cause)


def test_missing_folder_is_not_looked_for_on_the_hub(hub, tiny):
    for path in (tiny / "absent", str(tiny / "absent"), "./absent"):
        assert_refused(path, str(path), "is not a folder")
    assert hub.requested == []


@pytest.mark.parametrize(
    ("status", "outcome"),
    [(403, pytest.skip.Exception), (404, pytest.skip.Exception), (400, OSError)],
)
def test_tests_of_a_real_model_skip_only_if_it_is_not_served(hub, status, outcome):
    assert (fetch_checkpoint(MIRRORED, ["config.json"]) / "config.json").exists()
    hub.statuses["model.safetensors"] = status
    with pytest.raises((pytest.skip.Exception, OSError)) as raised:
        fetch_checkpoint(MIRRORED, ["config.json", "model.safetensors"])
    assert isinstance(raised.value, outcome)


def test_weights_are_downloaded_only_if_the_config_can_run(hub, editable):
    edit_json(editable / "config.json", hidden_act="gelu")
    assert_refused(MIRRORED, "gelu")
    assert "config.json" in hub.requested
    assert not any("safetensors" in name for name in hub.requested)

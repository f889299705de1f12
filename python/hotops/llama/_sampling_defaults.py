"""The sampling settings that a model's authors recommend."""

from typing import Any

from hotops.llama._files import ModelName, find_file, find_folder, read_json
from hotops.llama._gguf_file import GgufFile
from hotops.llama._model import CONFIG_FILES
from hotops.llama._settings import Settings


def read_sampling_defaults(model: ModelName) -> dict[str, Any]:
    """Gives options of `Model.generate`. A temperature of 0 recommends nothing for sampling."""
    if path := find_file(model):
        settings = GgufFile(path).settings._replace(prefix="general.sampling.")
    else:
        path = find_folder(model, CONFIG_FILES) / "generation_config.json"
        settings = Settings(path.name, read_json(path, optional=True))
    if (top_p := settings.positive_or("top_p", 1)) > 1:
        raise settings.refusal("top_p", "at most 1")
    return {
        "temperature": settings.positive_or("temp" if settings.prefix else "temperature", 1),
        "top_k": 0 if settings.get("top_k") == -1 else settings.count("top_k"),
        "top_p": top_p,
    }

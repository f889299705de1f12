"""Chat templates, which come with the model and so are rendered in Jinja's sandbox."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from hotops.llama._files import CheckpointError, read_json, read_text, require

CHAT_FILES = ("chat_template.jinja", "tokenizer_config.json", "special_tokens_map.json")

# Marks the assistant's words for training, and does not change the text.
_GENERATION_TAG = re.compile(r"(\{%[-+]?)\s*(?:end)?generation\s*([-+]?%\})")


class ChatTemplate(NamedTuple):
    file: str
    source: str
    special_tokens: dict[str, str]

    def render(self, messages: Sequence[Mapping[str, str]]) -> str:
        environment = require("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.globals.update(raise_exception=_refuse, strftime_now=time.strftime)
        environment.filters["tojson"] = _to_json
        try:
            template = environment.from_string(_GENERATION_TAG.sub(r"\1 set _ = 0 \2", self.source))
            text: str = template.render(
                messages=messages,
                add_generation_prompt=True,
                tools=None,
                documents=None,
                **self.special_tokens,
            )
        except Exception as error:  # a template is a program, and can raise anything
            raise CheckpointError(f"the chat template in {self.file} failed: {error}") from error
        return text


def read_chat_template(folder: Path) -> ChatTemplate | None:
    own_file, config_file, tokens_file = (folder / name for name in CHAT_FILES)
    settings = read_json(tokens_file, optional=True) | read_json(config_file, optional=True)
    path = own_file if own_file.exists() else config_file
    source = read_text(own_file) if path == own_file else settings.get("chat_template")
    if isinstance(source, list):
        source = {entry.get("name"): entry.get("template") for entry in source}.get("default")
    if not source:
        return None
    special_tokens = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in settings.items()
        if name.endswith("_token") and isinstance(token, str | dict)
    }
    return ChatTemplate(str(path), source, special_tokens)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: object, **options: Any) -> str:
    """Replaces Jinja's filter, which escapes HTML and sorts keys."""
    options.setdefault("ensure_ascii", False)
    return json.dumps(value, **options)

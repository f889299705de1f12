"""Text to tokens and back."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hotops.llama._chat import CHAT_FILES, read_chat_template
from hotops.llama._files import (
    CheckpointError,
    ModelName,
    find_file,
    find_folder,
    read_json,
    require,
)
from hotops.llama._gguf_file import GgufFile
from hotops.llama._gguf_tokenizer import read_gguf_chat_template, read_gguf_tokenizer

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Tokenizer:
    """The tokenizer and chat template of a GGUF file, a Hugging Face folder or its
    tokenizer.json, or a model to download."""

    def __init__(self, model: ModelName) -> None:
        self._name = model
        path = find_file(model)
        if path and path.suffix.lower() != ".json":
            definition, self._chat_template = read_gguf_tokenizer(GgufFile(path).settings)
        else:
            path = path or find_folder(model, ("tokenizer.json", *CHAT_FILES)) / "tokenizer.json"
            definition, self._chat_template = read_json(path), read_chat_template(path.parent)
        self._tokenizer = _build(definition, path)
        added = [token["id"] + 1 for token in definition.get("added_tokens") or ()]
        self._size: int = max([len(definition["model"]["vocab"]), *added])

    @property
    def has_chat_template(self) -> bool:
        return self._chat_template is not None

    def encode(self, text: str) -> list[int]:
        """Gives the tokens of plain text, after a start token if the model uses one."""
        return self._encode(text, add_special_tokens=True)

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """Gives the prompt for the reply to `messages`, each with a "role" and a "content"."""
        if self._chat_template is None:
            raise CheckpointError(f"{self._name} has no chat template")
        return self._encode(self._chat_template.render(messages), add_special_tokens=False)

    def decode(self, tokens: Sequence[int]) -> str:
        """Gives the text of `tokens`, leaving out special ones."""
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def stream(self, tokens: Iterable[int | None], after: Sequence[int] = ()) -> Iterator[str]:
        """Yields the text of `tokens` as they come, in whole characters. None is skipped.

        Give the prompt as `after` when the text continues it, or a leading space may be lost.
        """
        # A token's text depends on its neighbours, so each piece is decoded behind the one before.
        before, piece = list(after), []
        shown = len(self.decode(before))
        for token in tokens:
            if token is None:
                continue
            piece.append(token)
            text = self.decode(before + piece)[shown:]
            if text and not text.endswith(_INCOMPLETE):
                yield text
                before, piece = piece, []
                shown = len(self.decode(before))
        if rest := self.decode(before + piece)[shown:]:
            yield rest

    def _encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        text.encode()  # a lone surrogate gets a clearer error here than from the tokenizer
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)


def borrow_tokenizer(source: ModelName, model: ModelName) -> Tokenizer:
    """The tokenizer of `source`, with the chat template of `model` if it has none."""
    tokenizer = Tokenizer(source)
    if tokenizer._chat_template is None:
        path = find_file(model)
        tokenizer._chat_template = (
            read_gguf_chat_template(GgufFile(path).settings)
            if path
            else read_chat_template(find_folder(model, CHAT_FILES))
        )
    return tokenizer


def describe_mismatch(tokenizer: Tokenizer, vocab_size: int) -> str | None:
    """Models pad their vocabulary, but only by a little."""
    if abs(tokenizer._size - vocab_size) <= max(vocab_size // 20, 128):
        return None
    return f"Warning: the tokenizer has {tokenizer._size} tokens and the model {vocab_size}."


def _build(definition: dict[str, Any], path: Path) -> Any:
    tokenizers = require("tokenizers")
    # Some files keep the truncation that was used in training, which would silently cut a prompt.
    definition = definition | {"truncation": None, "padding": None}
    try:
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # new in 1.0
    except Exception as error:  # before 1.0, the library raises Exception itself
        raise CheckpointError(f"{path} does not describe a tokenizer: {error}") from error

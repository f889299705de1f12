"""The tokenizer that a GGUF file holds, with llama.cpp's results."""

import functools
import string
from collections.abc import Mapping
from typing import Any

from hotops.llama._chat import ChatTemplate, Message, render
from hotops.llama._gguf_vocabulary import (
    BYTE,
    CONTROL,
    NORMAL,
    UNKNOWN,
    USER_DEFINED,
    Vocabulary,
)
from hotops.llama._gguf_words import ADVICE, ByteLevel, SentencePiece
from hotops.llama._pieces import from_byte_token
from hotops.llama._settings import Settings

_TEMPLATE_ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}


class GgufTokenizer:
    def __init__(self, file_settings: Settings) -> None:
        self._vocabulary = vocabulary = Vocabulary(file_settings)
        settings = vocabulary.settings
        if (kind := settings.get("model")) not in ("gpt2", "llama"):
            raise settings.refusal("model", f"'gpt2' or 'llama'; or {ADVICE}")
        if not vocabulary.texts:
            raise settings.refusal("tokens", f"a vocabulary; or {ADVICE}")
        self._words = ByteLevel(vocabulary) if kind == "gpt2" else SentencePiece(vocabulary)
        self.size, self.end_tokens = len(vocabulary.texts), vocabulary.end_tokens
        self.template = _chat_template(file_settings, vocabulary)

        def added(role: str, by_default: bool) -> list[int]:
            token = vocabulary.token(role)
            is_wanted = settings.get(f"add_{role}_token", by_default)
            return [token] if is_wanted and token is not None else []

        self._start, self._end = added("bos", self._words.adds_start), added("eos", False)
        markers = [
            text
            for text, token in vocabulary.ids.items()
            if text and vocabulary.kinds[token] in (UNKNOWN, CONTROL, USER_DEFINED)
        ]
        self._markers = sorted(markers, key=lambda text: -len(text.encode()))
        # Phi-3's markers swallow the white space after them, for which a file has no setting.
        name = str(file_settings.get("general.name")).lower()
        is_phi3 = "phi-3" in name or "phi3" in name
        self._stripping = set(markers) - {"<unk>", "<s>", "<|endoftext|>"} if is_phi3 else set()

    def encode(self, text: str) -> list[int]:
        return self._start + self._encode(text) + self._end

    def encode_chat(
        self, template: ChatTemplate, messages: list[Message], variables: Mapping[str, Any]
    ) -> list[int]:
        tokens = self._encode(render(template, messages, variables))
        return tokens if tokens[:1] == self._start else self._start + tokens

    def piece(self, token: int, is_first: bool) -> bytes | None:
        if token >= self.size:
            return None
        text, kind = self._vocabulary.texts[token], self._vocabulary.kinds[token]
        if kind == NORMAL:
            piece = self._words.decode(text)
        elif kind == USER_DEFINED:
            piece = text.encode()
        elif kind == BYTE:
            piece = from_byte_token(text) or b""
        else:
            return None
        return piece.removeprefix(b" ") if is_first and self._words.adds_space else piece

    def _encode(self, text: str) -> list[int]:
        tokens: list[int] = []
        encode_word = functools.cache(self._words.encode)
        for part in self._cut_at_markers(text):
            if isinstance(part, int):
                tokens.append(part)
            elif part:
                for word in self._words.split(part):
                    tokens += encode_word(word)
        return tokens

    def _cut_at_markers(self, text: str) -> list[str | int]:
        """Where two markers overlap, the longer one wins, and not the earlier."""
        parts: list[str | int] = [text]
        for marker in filter(text.__contains__, self._markers):
            uncut, parts = parts, []
            stripped = string.whitespace if marker in self._stripping else ""
            for part in uncut:
                first, *others = part.split(marker) if isinstance(part, str) else [part]
                parts.append(first)
                for other in others:
                    parts += self._vocabulary.ids[marker], str(other).lstrip(stripped)
        return parts


def read_gguf_chat_template(settings: Settings) -> ChatTemplate | None:
    return _chat_template(settings, Vocabulary(settings))


def _chat_template(settings: Settings, vocabulary: Vocabulary) -> ChatTemplate | None:
    keys = {"default": "tokenizer.chat_template", "tool_use": "tokenizer.chat_template.tool_use"}
    sources = {name: settings.get(key) for name, key in keys.items()}
    special_tokens = {
        f"{name}_token": vocabulary.texts[token]
        for name, role in _TEMPLATE_ROLES.items()
        if (token := vocabulary.token(role)) is not None
    }
    return ChatTemplate.among(settings.file, sources, special_tokens)

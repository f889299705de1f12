"""Text to tokens and back."""

import codecs
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hotops.llama._chat import checked_messages, checked_variables
from hotops.llama._files import CheckpointError, ModelName, find_file
from hotops.llama._folder_tokenizer import FolderTokenizer, read_folder_chat_template
from hotops.llama._gguf_file import GgufFile
from hotops.llama._gguf_tokenizer import GgufTokenizer, read_gguf_chat_template


class Tokenizer:
    """The tokenizer and chat template of a GGUF file, a Hugging Face folder or its
    tokenizer.json, or a model to download."""

    def __init__(self, model: ModelName) -> None:
        self._name = model
        path = find_file(model)
        self._source = (
            GgufTokenizer(GgufFile(path).settings)
            if path and path.suffix.lower() != ".json"
            else FolderTokenizer(model, path)
        )

    @property
    def has_chat_template(self) -> bool:
        return self._source.template is not None

    @property
    def eos_tokens(self) -> tuple[int, ...]:
        """The tokens that end a reply, by the tokenizer's own files."""
        return self._source.end_tokens

    def encode(self, text: str) -> list[int]:
        """Gives the tokens of plain text, after a start token if the model uses one."""
        if not isinstance(text, str):
            raise TypeError(f"'text' is a {type(text).__name__}, expected a str")
        text.encode()  # a lone surrogate gets a clearer error here than from the tokenizer
        return self._source.encode(text)

    def encode_chat(self, messages: Sequence[Mapping[str, Any]], **variables: Any) -> list[int]:
        """Gives the prompt for the reply to `messages`, each with a "role" and a "content".

        `variables`, such as `tools` and `enable_thinking`, go to the template, which must use them.
        """
        if (template := self._source.template) is None:
            raise CheckpointError(f"{self._name} has no chat template")
        return self._source.encode_chat(
            template, checked_messages(messages), checked_variables(template, variables)
        )

    def decode(self, tokens: Sequence[int]) -> str:
        """Gives the text of `tokens`, leaving out special ones."""
        return "".join(self.stream(tokens))

    def stream(self, tokens: Iterable[int | None], after: Sequence[int] = ()) -> Iterator[str]:
        """Yields the text of `tokens` as they come, in whole characters. None is skipped.

        Give the prompt as `after` when the text continues it, which keeps a leading space.
        """
        characters = codecs.getincrementaldecoder("utf-8")(errors="replace")
        is_first = True
        for part, is_shown in (after, False), (tokens, True):
            for token in part:
                piece = None if token is None else self._source.piece(_checked(token), is_first)
                if piece is not None:
                    is_first = False
                    if (text := characters.decode(piece)) and is_shown:
                        yield text
        if rest := characters.decode(b"", final=True):
            yield rest


def borrow_tokenizer(source: ModelName, model: ModelName) -> Tokenizer:
    """The tokenizer of `source`, with the chat template of `model` if it has none."""
    tokenizer = Tokenizer(source)
    if not tokenizer.has_chat_template:
        path = find_file(model)
        tokenizer._source.template = (
            read_gguf_chat_template(GgufFile(path).settings)
            if path
            else read_folder_chat_template(model)
        )
    return tokenizer


def describe_mismatch(tokenizer: Tokenizer, vocab_size: int) -> str | None:
    """Models pad their vocabulary, but only by a little."""
    size = tokenizer._source.size
    if abs(size - vocab_size) <= max(vocab_size // 20, 128):
        return None
    return f"Warning: the tokenizer has {size} tokens and the model {vocab_size}."


def _checked(token: int) -> int:
    if (token := operator.index(token)) < 0:
        raise ValueError(f"token {token} is negative")
    return token

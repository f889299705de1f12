"""The tokenizer of a Hugging Face folder, which transformers reads."""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from hotops.llama._chat import ChatTemplate, Message
from hotops.llama._files import (
    CheckpointError,
    ModelName,
    find_folder,
    read_json,
    read_text,
    require,
)
from hotops.llama._pieces import from_byte_token, from_glyphs

_VOCABULARY = "tokenizer.json"
_CHAT_FILES = ("chat_template.jinja", "tokenizer_config.json", "special_tokens_map.json")
_TEXT_FILES = (_VOCABULARY, *_CHAT_FILES, "added_tokens.json", "config.json")
_TOOL_TEMPLATE = "additional_chat_templates/tool_use.jinja"
# By the state of their files, so that a model need not load its tokenizer a second time.
_IN_USE: "WeakValueDictionary[object, FolderTokenizer]" = WeakValueDictionary()


class FolderTokenizer:
    """`file` stands in for its folder's tokenizer.json, whatever its name."""

    def __init__(self, model: ModelName, file: Path | None = None) -> None:
        folder = file.parent if file else find_folder(model, (*_TEXT_FILES, _TOOL_TEMPLATE))
        files, state = {path.name: path for path in folder.iterdir()}, _state(folder)
        self._tokenizer = _load(folder, files | ({_VOCABULARY: file} if file else {}))
        self._backend: Any = getattr(self._tokenizer, "backend_tokenizer", None)
        self._added = self._tokenizer.added_tokens_decoder
        self.size = len(self._tokenizer)
        # Without its vocabulary, transformers makes a tokenizer of the special tokens alone.
        if self._backend is None or self.size <= len(self._added):
            raise CheckpointError(f"{model} has no vocabulary in a {_VOCABULARY}")
        end = self._tokenizer.eos_token_id
        self.end_tokens: tuple[int, ...] = () if end is None else (end,)
        self.template = _chat_template(self._tokenizer, folder)
        self._has_glyphs = self._join(["a", "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}"]) == "a "
        self._has_byte_tokens = self._join(["<0x61>"]) == "a"
        _IN_USE[state, file] = self

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, verbose=False))

    def encode_chat(
        self, template: ChatTemplate, messages: list[Message], variables: Mapping[str, Any]
    ) -> list[int]:
        with template.naming_failures():
            tokens = self._tokenizer.apply_chat_template(
                messages,
                chat_template=template.source(variables),
                return_dict=False,
                tokenizer_kwargs={"verbose": False},
                **variables,
            )
        return list(tokens)

    def piece(self, token: int, is_first: bool) -> bytes | None:
        """The library's own decoding garbles accents in added tokens, and gives up on a whole run
        of byte tokens if one is amiss. It is asked only for tokens that are whole text."""
        added = self._added.get(token)
        if added and added.special:
            return None
        text: str | None = self._backend.id_to_token(token) if token < 2**32 else None
        if text is None:
            return None
        if self._has_glyphs:
            is_learnt = not added or self._backend.model.token_to_id(text) is not None
            return from_glyphs(text) if is_learnt else text.encode()
        if self._has_byte_tokens and (byte := from_byte_token(text)) and not byte.isascii():
            return byte
        return (self._join([text]) if is_first else self._join(["a", text])[1:]).encode()

    def _join(self, texts: list[str]) -> str:
        decoder = self._backend.decoder
        return " ".join(texts) if decoder is None else str(decoder.decode(texts))


def folder_end_tokens(model: ModelName) -> tuple[int, ...]:
    """Chat fine-tunes often name their end token only in the tokenizer's files."""
    try:
        folder = find_folder(model, _TEXT_FILES)
        return (_IN_USE.get((_state(folder), None)) or FolderTokenizer(folder)).end_tokens
    except CheckpointError:  # weights serve without a tokenizer, or with one from elsewhere
        return ()


def read_folder_chat_template(model: ModelName) -> ChatTemplate | None:
    """Works without the folder's vocabulary."""
    folder, tokenizers = find_folder(model, _CHAT_FILES), require("tokenizers")
    files = {name: folder / name for name in _CHAT_FILES if (folder / name).exists()}
    empty = tokenizers.Tokenizer(tokenizers.models.BPE())
    return _chat_template(_load(folder, files, tokenizer_object=empty), folder)


def _state(folder: Path) -> object:
    found = (path.stat() for name in _TEXT_FILES if (path := folder / name).exists())
    return folder.resolve(), *((each.st_ino, each.st_size, each.st_ctime_ns) for each in found)


def _load(folder: Path, files: Mapping[str, Path], **options: object) -> Any:
    transformers = import_transformers()
    # transformers wants fixed names, and would take a byte order mark for text.
    with tempfile.TemporaryDirectory() as clean:
        for name, path in files.items():
            if name in _TEXT_FILES:
                Path(clean, name).write_text(read_text(path), encoding="utf-8")
            else:
                Path(clean, name).symlink_to(path.absolute())
        try:
            return transformers.AutoTokenizer.from_pretrained(
                clean, trust_remote_code=False, mistral_format=False, **options
            )
        except Exception as error:  # the libraries raise anything, even Exception itself
            cause = f"{type(error).__name__}: {error}".replace(clean, str(folder))
            raise _refusal(folder, files, cause) from error


def _refusal(folder: Path, files: Mapping[str, Path], cause: str) -> CheckpointError:
    for name in files.keys() & _TEXT_FILES:
        if name.endswith(".json"):
            read_json(files[name])  # unlike transformers, this names a damaged file
    if "trust_remote_code" in cause:
        return CheckpointError(f"{folder}: the tokenizer needs its own code, which is never run")
    if _VOCABULARY not in files:
        return CheckpointError(f"{folder} has no {_VOCABULARY}, and nothing else serves: {cause}")
    return CheckpointError(f"{files[_VOCABULARY]} does not describe a tokenizer: {cause}")


def import_transformers() -> Any:
    """Without torch it announces that models will not be available, which is untrue of ours."""
    require("tokenizers")
    logger = logging.getLogger("transformers")
    logger.addFilter(keep := lambda record: "PyTorch" not in record.getMessage())
    try:
        return require("transformers")
    finally:
        logger.removeFilter(keep)


def _chat_template(tokenizer: Any, folder: Path) -> ChatTemplate | None:
    sources = tokenizer.chat_template
    sources = sources if isinstance(sources, dict) else {"default": sources}
    own_file = folder / "chat_template.jinja"
    origin = own_file if own_file.exists() else folder / "tokenizer_config.json"
    return ChatTemplate.among(str(origin), sources, tokenizer.special_tokens_map)

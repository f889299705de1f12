"""Describes the tokenizer that a GGUF file holds as a tokenizer.json would."""

from typing import Any, NamedTuple

from hotops.llama._chat import ChatTemplate
from hotops.llama._settings import Settings

Definition = dict[str, Any]

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4  # kinds of token
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
_ADVICE = "name a tokenizer from elsewhere (--tokenizer)"
# Many files name only the end of a document as their end token, and their replies end with these.
_END_TEXTS = {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>"}

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_BEFORE_WORD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _words_and(number: str) -> str:
    word, marks = _BEFORE_WORD + r"\p{L}+", r" ?[^\s\p{L}\p{N}]+[\r\n]*"
    return "|".join([_CONTRACTION, word, number, marks, _SPACES])


def _cased_words_and(number: str) -> str:
    words = f"{_BEFORE_WORD}{_UPPER}*{_LOWER}+|{_BEFORE_WORD}{_UPPER}+{_LOWER}*"
    return "|".join([words, number, r" ?[^\s\p{L}\p{N}]+[\r\n/]*", _SPACES])


class _Splitting(NamedTuple):
    """How a byte-level tokenizer cuts text into words, of which a file has only the name."""

    patterns: tuple[str, ...]
    whole_words: bool = False  # a word of the vocabulary is one token, whatever the merges say
    adds_start: bool = False  # unless the file says otherwise
    composes: bool = False  # Unicode's NFC


_SPLITTINGS = {
    "gpt-2": _Splitting((_GPT2,)),
    **dict.fromkeys(["smollm", "starcoder", "refact"], _Splitting((r"\p{N}", _GPT2))),
    **dict.fromkeys(
        ["llama-bpe", "llama3", "llama-v3"],
        _Splitting((_words_and(r"\p{N}{1,3}"),), whole_words=True, adds_start=True),
    ),
    **dict.fromkeys(["dbrx", "smaug-bpe"], _Splitting((_words_and(r"\p{N}{1,3}"),))),
    **dict.fromkeys(
        ["qwen2", "deepseek-r1-qwen"], _Splitting((_words_and(r"\p{N}"),), composes=True)
    ),
    "tekken": _Splitting((_cased_words_and(r"\p{N}"),), whole_words=True, adds_start=True),
}


class _Vocabulary:
    def __init__(self, file_settings: Settings) -> None:
        self.settings = file_settings._replace(prefix="tokenizer.ggml.")
        self.texts: list[str] = self.listed("tokens", str)
        self.kinds: list[int] = self.for_each_token("token_type", _NORMAL)

    def listed(self, name: str, item_type: type) -> list[Any]:
        items = self.settings.get(name, [])
        if not isinstance(items, list) or any(type(item) is not item_type for item in items[:1]):
            raise self.settings.refusal(name, f"a list of {item_type.__name__}")
        return items

    def for_each_token(self, name: str, default: object) -> list[Any]:
        items = self.listed(name, type(default)) or [default] * len(self.texts)
        if len(items) != len(self.texts):
            raise self.settings.refusal(name, f"an item for each of {len(self.texts)} tokens")
        return items

    def token(self, role: str) -> int | None:
        token = self.settings.get(f"{role}_token_id")
        return token if type(token) is int and 0 <= token < len(self.texts) else None


def end_tokens(settings: Settings) -> tuple[int, ...]:
    vocabulary = _Vocabulary(settings)
    tokens = [t for r in ("eos", "eot", "eom") for t in vocabulary.settings.tokens(f"{r}_token_id")]
    tokens += [
        token
        for token, text in enumerate(vocabulary.texts)
        if text in _END_TEXTS and vocabulary.kinds[token] != _NORMAL
    ]
    return tuple(dict.fromkeys(tokens))


def read_gguf_tokenizer(settings: Settings) -> tuple[Definition, ChatTemplate | None]:
    vocabulary = _Vocabulary(settings)
    kind = vocabulary.settings.get("model")
    if kind not in ("gpt2", "llama"):
        raise vocabulary.settings.refusal("model", f"'gpt2' or 'llama'; or {_ADVICE}")
    if not vocabulary.texts:
        raise vocabulary.settings.refusal("tokens", f"a vocabulary; or {_ADVICE}")
    ids = {text: token for token, text in enumerate(vocabulary.texts)}
    definition = (_byte_level if kind == "gpt2" else _sentencepiece)(vocabulary, ids)
    definition["added_tokens"] = [
        {"id": ids[text], "content": text, "special": kind != _USER_DEFINED}
        | dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        for text, kind in zip(vocabulary.texts, vocabulary.kinds, strict=True)
        if text and kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
    ]
    return {"version": "1.0", **definition}, _chat_template(settings, vocabulary)


def read_gguf_chat_template(settings: Settings) -> ChatTemplate | None:
    return _chat_template(settings, _Vocabulary(settings))


def _byte_level(vocabulary: _Vocabulary, ids: dict[str, int]) -> Definition:
    splitting = _SPLITTINGS.get(str(vocabulary.settings.get("pre")))
    if splitting is None:
        raise vocabulary.settings.refusal("pre", f"one of {', '.join(_SPLITTINGS)}; or {_ADVICE}")
    as_bytes = {"type": "ByteLevel"}
    flags = dict.fromkeys(["add_prefix_space", "trim_offsets", "use_regex"], False)
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in splitting.patterns
    ]
    return {
        "normalizer": {"type": "NFC"} if splitting.composes else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, {**as_bytes, **flags}]},
        "model": {
            "type": "BPE",
            "vocab": ids,
            "merges": vocabulary.listed("merges", str),
            "ignore_merges": splitting.whole_words,
        },
        "post_processor": _framing(vocabulary, splitting.adds_start),
        "decoder": {**as_bytes, **flags},
    }


def _sentencepiece(vocabulary: _Vocabulary, ids: dict[str, int]) -> Definition:
    # SentencePiece has no list of merges: it joins the two neighbours that give the best score.
    scores = vocabulary.for_each_token("scores", 0.0)
    merges = [
        (text[:cut], text[cut:])
        for text in sorted(ids, key=lambda text: -scores[ids[text]])
        if vocabulary.kinds[ids[text]] == _NORMAL
        for cut in range(len(text) - 1, 0, -1)
        if text[:cut] in ids and text[cut:] in ids
    ]
    normalizers: list[Definition] = [_replacing(" ", _SPACE)]
    decoders: list[Definition] = [_replacing(_SPACE, " "), {"type": "ByteFallback"}]
    decoders.append({"type": "Fuse"})
    if vocabulary.settings.get("add_space_prefix", True):
        normalizers.append({"type": "Prepend", "prepend": _SPACE})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": None,
        "model": {
            "type": "BPE",
            "vocab": ids,
            "merges": merges,
            "unk_token": vocabulary.texts[vocabulary.token("unknown") or 0],
            "byte_fallback": True,
        },
        "post_processor": _framing(vocabulary, adds_start=True),
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _replacing(old: str, new: str) -> Definition:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def _framing(vocabulary: _Vocabulary, adds_start: bool) -> Definition:
    """Puts the start and end tokens around plain text, if the model wants them."""
    special: Definition = {}

    def added(role: str, by_default: bool) -> list[Definition]:
        token = vocabulary.token(role)
        if token is None or not vocabulary.settings.get(f"add_{role}_token", by_default):
            return []
        special[role] = {"id": role, "ids": [token], "tokens": [vocabulary.texts[token]]}
        return [{"SpecialToken": {"id": role, "type_id": 0}}]

    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [*added("bos", adds_start), first, *added("eos", False)],
        "pair": [first, second],
        "special_tokens": special,
    }


def _chat_template(settings: Settings, vocabulary: _Vocabulary) -> ChatTemplate | None:
    source = settings.get("tokenizer.chat_template")
    if not source:
        return None
    roles = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
    special_tokens = {
        f"{name}_token": vocabulary.texts[token]
        for name, role in roles.items()
        if (token := vocabulary.token(role)) is not None
    }
    return ChatTemplate(settings.file, str(source), special_tokens)

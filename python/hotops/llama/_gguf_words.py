"""Cuts the text between markers into tokens, for each kind of GGUF vocabulary."""

import re
from typing import NamedTuple

from hotops.llama._files import require
from hotops.llama._gguf_vocabulary import NORMAL, Vocabulary
from hotops.llama._merging import merge
from hotops.llama._pieces import from_byte_token, from_glyphs

ADVICE = "name a tokenizer from elsewhere (--tokenizer)"

_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
_WORD_START = re.compile(f"(?<=[^{_SPACE}])(?={_SPACE})")

_CONTRACTION = r"'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])"
_BEFORE_WORD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
# To llama.cpp, a letter outside ASCII has both cases.
_UPPER, _LOWER = r"[\p{L}\p{M}&&[^a-z]]", r"[\p{L}\p{M}&&[^A-Z]]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _words_and(number: str) -> str:
    word, marks = _BEFORE_WORD + r"\p{L}+", r" ?[^\s\p{L}\p{N}]+[\r\n]*"
    return "|".join([_CONTRACTION, word, number, marks, _SPACES])


def _cased_words_and(number: str, ending: str = "") -> str:
    words = (f"{_BEFORE_WORD}{_UPPER}{up}{_LOWER}{low}{ending}" for up, low in ("*+", "+*"))
    return "|".join([*words, number, r" ?[^\s\p{L}\p{N}]+[\r\n/]*", _SPACES])


class _Splitting(NamedTuple):
    """How a byte-level tokenizer cuts text into words, of which a file has only the name."""

    patterns: tuple[str, ...]
    whole_words: bool = False  # a word of the vocabulary is one token, whatever the merges say
    adds_start: bool = False  # unless the file says otherwise


_SPLITTINGS = {
    **dict.fromkeys(["gpt-2", "olmo"], _Splitting((_GPT2,))),
    **dict.fromkeys(["smollm", "starcoder", "refact"], _Splitting((r"\p{N}", _GPT2))),
    **dict.fromkeys(
        ["llama-bpe", "llama3", "llama-v3"],
        _Splitting((_words_and(r"\p{N}{1,3}"),), whole_words=True, adds_start=True),
    ),
    **dict.fromkeys(["dbrx", "smaug-bpe"], _Splitting((_words_and(r"\p{N}{1,3}"),))),
    "glm4": _Splitting((_words_and(r"\p{N}{1,3}"),), whole_words=True),
    "gpt-4o": _Splitting((_cased_words_and(r"\p{N}{1,3}", f"(?:{_CONTRACTION})?"),)),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], _Splitting((_words_and(r"\p{N}"),))),
    "tekken": _Splitting((_cased_words_and(r"\p{N}"),), whole_words=True, adds_start=True),
}


class ByteLevel:
    """GPT-2's kind: patterns cut the words, and a list ranks the merges."""

    adds_space = False

    def __init__(self, vocabulary: Vocabulary) -> None:
        settings = vocabulary.settings
        splitting = _SPLITTINGS.get(str(settings.get("pre")))
        if splitting is None:
            raise settings.refusal("pre", f"one of {', '.join(_SPLITTINGS)}; or {ADVICE}")
        self.adds_start, self._whole_words = splitting.adds_start, splitting.whole_words
        self._ids = vocabulary.ids
        self._ranks: dict[str, int] = {}
        for rank, pair in enumerate(vocabulary.listed("merges", str)):
            self._ranks.setdefault(pair, rank)
        if not self._ranks and any(len(text) > 1 for text in _normal_texts(vocabulary)):
            raise settings.refusal("merges", f"a list of pairs; or {ADVICE}")

        tokenizers = require("tokenizers")
        steps = tokenizers.pre_tokenizers
        splits = [steps.Split(tokenizers.Regex(each), "isolated") for each in splitting.patterns]
        to_glyphs = steps.ByteLevel(add_prefix_space=False, use_regex=False)
        self._splitter = steps.Sequence([*splits, to_glyphs])

    def split(self, text: str) -> list[str]:
        return [word for word, _ in self._splitter.pre_tokenize_str(text)]

    def encode(self, word: str) -> list[int]:
        ids = self._ids
        if self._whole_words and word in ids:
            return [ids[word]]
        pieces = merge(word, lambda left, right: self._ranks.get(f"{left} {right}"))
        parts = (part for piece in pieces for part in ([piece] if piece in ids else piece))
        return [ids[part] for part in parts if part in ids]

    def decode(self, text: str) -> bytes:
        return from_glyphs(text)


class SentencePiece:
    """Llama 2's kind: neighbours join by the score of the piece that they make."""

    adds_start = True

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.adds_space = bool(vocabulary.settings.get("add_space_prefix", True))
        self._ids, self._unknown = vocabulary.ids, vocabulary.token("unknown") or 0
        self._ranks = _sentencepiece_ranks(vocabulary)
        self._has_phrases = any(_SPACE in text.lstrip(_SPACE) for text in self._ranks)

    def split(self, text: str) -> list[str]:
        """Cuts only where no piece can cross, to keep the work on a long text small."""
        text = (" " * self.adds_space + text).replace(" ", _SPACE)
        return [text] if self._has_phrases else _WORD_START.split(text)

    def encode(self, word: str) -> list[int]:
        ids, tokens = self._ids, []
        for piece in merge(word, lambda left, right: self._ranks.get(left + right)):
            spelling = [piece] if piece in ids else [f"<0x{byte:02X}>" for byte in piece.encode()]
            is_known = all(part in ids for part in spelling)
            tokens += [ids[part] for part in spelling] if is_known else [self._unknown]
        return tokens

    def decode(self, text: str) -> bytes:
        return from_byte_token(text) or text.replace(_SPACE, " ").encode()


def _sentencepiece_ranks(vocabulary: Vocabulary) -> dict[str, float]:
    scores, ids = vocabulary.for_each_token("scores", 0.0, float, int), vocabulary.ids
    if len({scores[ids[text]] for text in _normal_texts(vocabulary)}) > 1:
        return {text: -scores[token] for text, token in ids.items()}
    # A file made from a folder without tokenizer.model has lost its scores. SentencePiece numbers
    # pieces by falling score, except for runs of spaces, which all have the lowest.
    return {text: token if text.strip(_SPACE) else len(scores) for text, token in ids.items()}


def _normal_texts(vocabulary: Vocabulary) -> list[str]:
    return [text for text, token in vocabulary.ids.items() if vocabulary.kinds[token] == NORMAL]

"""The tokenizer in a GGUF file gives llama.cpp's tokens, text and stops."""

import ast
import itertools
import json
import random
import subprocess

import pytest
import tokenizers
import transformers
from gguf import TokenType
from hypothesis import given
from hypothesis import strategies as st

from hotops.llama import Model, Tokenizer
from support.gguf_models import llama_cpp_tool, tokenizer_settings, write_file, write_gguf
from support.llama_models import EOS, assert_refused

MESSAGES = [{"role": "user", "content": "Hi"}]
WORDS = [" the", "It", "'s", "'LL", "camelCase", "2024", "19", " ", "  ", "\n", "\r\n", "\t", "?!"]
WORDS += ["./", "é", "東京", "🙂", "<|im_end|>"]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=12).map("".join)
LONG_TEXT = "".join(random.Random(0).choices(WORDS, k=600))

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
PIECES = ["▁", "a", "b", "c", "▁a", "ab", "bc", "▁ab", "abc", "ca", "cab", "▁▁", "▁c", "bb"]
SCORES = dict(
    zip(PIECES, [-20, -21, -22, -23, -3, -2, -1, -5, -4, -7, -6, -30, -8, -9], strict=True)
)
SENTENCEPIECE = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", *BYTES, *PIECES, "<my tag>"],
    "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * len(PIECES) + [4],
    "tokenizer.ggml.scores": [0.0] * 259 + [float(SCORES[piece]) for piece in PIECES] + [0.0],
    "tokenizer.ggml.bos_token_id": 1,
    "tokenizer.ggml.eos_token_id": 2,
    "tokenizer.chat_template": "{{ bos_token + messages[0].content + eos_token }}",
}


def with_tokens(settings, kinds):
    """Appends tokens, given as their types by text."""
    added = {"tokens": kinds, "token_type": map(int, kinds.values()), "scores": [0.0] * len(kinds)}
    keys = {f"tokenizer.ggml.{name}": items for name, items in added.items()}
    return settings | {key: [*settings[key], *keys[key]] for key in keys.keys() & settings.keys()}


def texts_of(settings, tokens):
    return [settings["tokenizer.ggml.tokens"][token] for token in tokens]


@pytest.fixture(params=["byte-level", "sentencepiece"])
def small(request, tiny):
    """The settings of each kind of vocabulary, which adds nothing to a text."""
    plain = {"tokenizer.ggml.add_bos_token": False, "tokenizer.ggml.add_space_prefix": False}
    return (tokenizer_settings(tiny) if request.param == "byte-level" else SENTENCEPIECE) | plain


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write_vocabulary(settings, **changes):
        changed = {f"tokenizer.ggml.{name}": value for name, value in changes.items()}
        return write_file(tmp_path_factory.mktemp("vocabulary") / "v.gguf", settings | changed)

    return write_vocabulary


@pytest.fixture(scope="module")
def byte_level(checkpoint):
    """A real vocabulary, with merges that cross where only some splittings cut."""
    settings = tokenizer_settings(checkpoint)
    tokens = settings["tokenizer.ggml.tokens"]
    for merge in ["2 0", "20 2", "202 4", "1 9", "l C", "' L", "'L L", "! Ċ", "Ċ /", "Ġ 1"]:
        if (joined := merge.replace(" ", "")) not in tokens:
            tokens.append(joined)
            settings["tokenizer.ggml.token_type"].append(1)
            settings["tokenizer.ggml.merges"].insert(len(tokens) % 7, merge)
    return settings


@pytest.fixture(scope="module")
def smollm(checkpoint, write):
    original = tokenizers.Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    return Tokenizer(write(tokenizer_settings(checkpoint))), original


@pytest.fixture(scope="module")
def sentencepiece(write):
    return Tokenizer(write(SENTENCEPIECE))


def sentencepiece_tokens(text):
    """Joins the neighbours whose piece has the best score, the leftmost first, while any can."""
    symbols = list(text.replace(" ", "▁"))
    while pairs := [
        (-SCORES[left + right], at)
        for at, (left, right) in enumerate(itertools.pairwise(symbols))
        if left + right in SCORES
    ]:
        _, at = min(pairs)
        symbols[at : at + 2] = [symbols[at] + symbols[at + 1]]
    spelt = ([s] if s in SCORES else [BYTES[byte] for byte in s.encode()] for s in symbols)
    return [SENTENCEPIECE["tokenizer.ggml.tokens"].index(p) for pieces in spelt for p in pieces]


@given(text=TEXTS)
def test_real_tokenizer(smollm, text):
    converted, original = smollm
    tokens = converted.encode(text)
    assert tokens == original.encode(text).ids
    assert "".join(converted.stream(tokens)) == text.replace("<|im_end|>", "")


def test_real_chat_template(smollm, checkpoint):
    assert smollm[0].encode_chat(MESSAGES) == Tokenizer(checkpoint).encode_chat(MESSAGES)


def test_qwen_splits_as_in_transformers(byte_level, write):
    theirs = transformers.Qwen2Tokenizer(
        vocab={text: token for token, text in enumerate(byte_level["tokenizer.ggml.tokens"])},
        merges=[tuple(merge.split(" ")) for merge in byte_level["tokenizer.ggml.merges"]],
        eos_token="<|im_end|>",
    )
    assert Tokenizer(write(byte_level, pre="qwen2")).encode(LONG_TEXT) == theirs.encode(LONG_TEXT)


@pytest.mark.parametrize(
    "pre",
    ["gpt-2", "smollm", "llama-bpe", "dbrx", "qwen2", "tekken", "olmo", "glm4", "gpt-4o", None],
)
def test_tokens_are_those_of_llama_cpp(byte_level, write, tmp_path, pre):
    tool, text = llama_cpp_tool("llama-tokenize"), LONG_TEXT
    if pre is None:
        text = "".join(random.Random(0).choices([*"abc  é\n", "</s>", "<my tag>"], k=600))
    path = write(byte_level, pre=pre, bos_token_id=1) if pre else write(SENTENCEPIECE)
    words = [tool, "--model", path, "--stdin", "--ids", "--no-escape", "--log-disable"]
    printed = subprocess.run(words, input=text.encode(), capture_output=True, check=True).stdout
    assert Tokenizer(path).encode(text) == ast.literal_eval(printed.decode())


@given(text=st.text(st.sampled_from([*"abc é\n🙂"]), min_size=1, max_size=30))
def test_sentencepiece(sentencepiece, text):
    tokens = sentencepiece.encode(text)
    assert tokens == [1, *sentencepiece_tokens(" " + text)]
    assert "".join(sentencepiece.stream(tokens)) == text


def test_special_tokens_of_sentencepiece(sentencepiece):
    assert sentencepiece.encode_chat(MESSAGES) == [1, *sentencepiece_tokens(" Hi"), 2]
    tag = len(SENTENCEPIECE["tokenizer.ggml.tokens"]) - 1
    assert sentencepiece.encode("<my tag></s>") == [1, tag, 2]
    assert sentencepiece.decode([1, tag, 2]) == "<my tag>"


def test_the_file_says_what_is_added(write):
    path = write(SENTENCEPIECE, add_bos_token=False, add_eos_token=True, add_space_prefix=False)
    assert Tokenizer(path).encode("ab c") == [*sentencepiece_tokens("ab c"), 2]
    assert Tokenizer(path).decode(sentencepiece_tokens(" c")) == " c"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model": "bert"}, ["ggml.model", "bert", "--tokenizer"]),
        ({"model": None}, ["ggml.model", "missing", "--tokenizer"]),
        ({"pre": "viking"}, ["ggml.pre", "viking", "--tokenizer"]),
        ({"pre": None}, ["ggml.pre", "missing", "--tokenizer"]),
        ({"tokens": None, "token_type": None}, ["ggml.tokens", "missing", "--tokenizer"]),
        ({"tokens": [1, 2]}, ["ggml.tokens", "list of str"]),
        ({"token_type": [1] * 260}, ["ggml.merges", "missing", "--tokenizer"]),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
def test_tokenizers_that_are_refused(tiny, write, changes, words):
    assert_refused(write(tokenizer_settings(tiny), **changes), "v.gguf", *words, load=Tokenizer)


@pytest.mark.parametrize(
    ("kind", "is_marker", "is_shown"),
    [
        (TokenType.UNKNOWN, True, False),
        (TokenType.CONTROL, True, False),
        (TokenType.USER_DEFINED, True, True),
        (TokenType.UNUSED, False, False),
    ],
    ids=str,
)
@pytest.mark.parametrize("text", ["Straße", "č Ġ▁", "<0x61>!"])
def test_each_type_of_token(small, write, kind, is_marker, is_shown, text):
    token = len(small["tokenizer.ggml.tokens"])
    tokenizer = Tokenizer(write(with_tokens(small, {text: kind})))
    (a,) = tokenizer.encode("a")
    assert (tokenizer.encode(f"a{text}a") == [a, token, a]) == is_marker
    assert tokenizer.decode([a, token, a]) == f"a{text * is_shown}a"


@given(data=st.lists(st.sampled_from([*"a\n é鑫🦙".encode(), 0xFF]), max_size=12).map(bytes))
def test_a_bad_byte_spoils_only_itself(sentencepiece, data):
    tokens = [3 + byte for byte in b"a" + data]
    assert sentencepiece.decode(tokens) == "a" + data.decode(errors="replace")


def test_the_longer_of_two_overlapping_markers_wins(small, write):
    settings = with_tokens(small, {"ab!": TokenType.CONTROL, "!long": TokenType.USER_DEFINED})
    tokenizer = Tokenizer(write(settings))
    tokens = tokenizer.encode("ab!longab!")
    assert texts_of(settings, tokens[-2:]) == ["!long", "ab!"]
    assert tokens[:-2] == tokenizer.encode("ab")


def test_markers_of_phi3_swallow_white_space(write):
    tokens = Tokenizer(write(SENTENCEPIECE | {"general.name": "Phi3"})).encode("</s>\n a<s>\na")
    assert texts_of(SENTENCEPIECE, tokens) == ["<s>", "</s>", "▁a", "<s>", "▁", "<0x0A>", "a"]


def test_equal_scores_join_from_the_left(write):
    scores = [0.0] * 259 + [-1.0 if piece in ("bc", "ab") else -9.0 for piece in PIECES] + [0.0]
    scores[259 + PIECES.index("ca")] = -1.0
    tokens = Tokenizer(write(SENTENCEPIECE, scores=scores, add_space_prefix=False)).encode("bca")
    assert texts_of(SENTENCEPIECE, tokens) == ["<s>", "bc", "a"]
    tokens = Tokenizer(write(SENTENCEPIECE, scores=scores, add_space_prefix=False)).encode("cabb")
    assert texts_of(SENTENCEPIECE, tokens) == ["<s>", "cab", "b"]


@pytest.mark.parametrize("score", [None, -1000.0, 0])
def test_lost_scores_are_recovered(write, score):
    texts = ["<unk>", "<s>", "</s>", "▁▁", "bc", "ab", "▁c", *"▁abc"]
    settings = {"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": texts}
    scores = None if score is None else [score] * len(texts)
    tokens = Tokenizer(write(settings, scores=scores)).encode("abc  c?")
    assert texts_of(settings, tokens) == ["<s>", "▁", "a", "bc", "▁", "▁c", "<unk>"]


def test_a_piece_may_span_words(write):
    settings = with_tokens(SENTENCEPIECE, {"c▁": TokenType.NORMAL})
    tokens = Tokenizer(write(settings, add_space_prefix=False)).encode("c b")
    assert texts_of(settings, tokens) == ["<s>", "c▁", "b"]


@pytest.mark.parametrize("template", ["{{ bos_token }}a", "a"])
@pytest.mark.parametrize("adds_start", [True, False])
def test_a_chat_starts_with_one_start_token(write, template, adds_start):
    path = write(SENTENCEPIECE | {"tokenizer.chat_template": template}, add_bos_token=adds_start)
    starts = ["<s>"] * (adds_start or template != "a")
    assert texts_of(SENTENCEPIECE, Tokenizer(path).encode_chat(MESSAGES)) == [*starts, "▁a"]


@pytest.mark.parametrize(
    ("kinds", "named", "ends"),
    [
        ({"<|eot_id|>": 3, "<|end_of_text|>": 3}, {"eos": 1}, {"<|eot_id|>", "<|end_of_text|>"}),
        ({"<|im_end|>": 1, "</s>": 3, "<|im_start|>": 3}, {}, {"<|im_end|>", "</s>"}),
        ({"<|im_end|>": 4, "</s>": 1}, {}, {"<|im_end|>"}),
        ({"x": 3, "y": 3, "z": 3}, {"eot": 1, "eom": 2, "padding": 3}, {"x", "y"}),
        (
            {"<|fim_pad|>": 4, "<|file_sep|>": 3, "<|fim_prefix|>": 3},
            {},
            {"<|fim_pad|>", "<|file_sep|>"},
        ),
        ({"x": 3, "<|fim_pad|>": 3}, {"fim_pad": 1}, {"x"}),
        ({"<|end|>": 3, "<|call|>": 3, "<|return|>": 3}, {}, {"<|call|>", "<|return|>"}),
    ],
)
def test_end_tokens(write, kinds, named, ends):
    empty = {"tokenizer.ggml.tokens": ["a"], "tokenizer.ggml.token_type": [1]}
    settings = with_tokens(empty, kinds)
    ids = {f"{role}_token_id": token for role, token in named.items()}
    tokenizer = Tokenizer(write(settings, model="gpt2", pre="qwen2", merges=["a a"], **ids))
    assert set(texts_of(settings, tokenizer.eos_tokens)) == ends
    assert tokenizer.decode(tokenizer.eos_tokens) == ""
    assert all(tokenizer.encode(text) == [1 + [*kinds].index(text)] for text in ends)


def test_the_model_has_its_tokenizers_ends(tiny, tmp_path):
    texts = tokenizer_settings(tiny)["tokenizer.ggml.tokens"]
    texts[-1] = "<|end_of_text|>"
    write_gguf(tiny, tmp_path / "model.gguf", settings={"tokenizer.ggml.tokens": texts})
    assert Model(tmp_path / "model.gguf").config.eos_tokens == (EOS, len(texts) - 1)

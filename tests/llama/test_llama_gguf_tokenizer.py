"""The tokenizer in a GGUF file gives the tokens of the one that it was converted from."""

import ast
import itertools
import json
import random
import subprocess

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from hotops.llama import Tokenizer
from support.gguf_models import llama_cpp_tool, tokenizer_settings, write_file
from support.llama_models import assert_refused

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
    return Tokenizer(write(tokenizer_settings(checkpoint))), Tokenizer(checkpoint)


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
    assert tokens == original.encode(text)
    assert "".join(converted.stream(tokens)) == text.replace("<|im_end|>", "")


def test_real_chat_template(smollm):
    converted, original = smollm
    assert converted.encode_chat(MESSAGES) == original.encode_chat(MESSAGES)


def test_qwen_splits_and_composes_as_in_transformers(byte_level, write):
    theirs = transformers.Qwen2Tokenizer(
        vocab={text: token for token, text in enumerate(byte_level["tokenizer.ggml.tokens"])},
        merges=[tuple(merge.split(" ")) for merge in byte_level["tokenizer.ggml.merges"]],
        eos_token="<|im_end|>",
    )
    text = LONG_TEXT + "e\N{COMBINING ACUTE ACCENT}"
    assert Tokenizer(write(byte_level, pre="qwen2")).encode(text) == theirs.encode(text)


@pytest.mark.parametrize("pre", ["gpt-2", "smollm", "llama-bpe", "dbrx", "qwen2", "tekken", None])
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
        ({"merges": ["no such"]}, ["does not describe a tokenizer"]),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
def test_tokenizers_that_are_refused(tiny, write, changes, words):
    assert_refused(write(tokenizer_settings(tiny), **changes), "v.gguf", *words, load=Tokenizer)

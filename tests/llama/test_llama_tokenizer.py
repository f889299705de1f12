"""A folder gives transformers' tokens, and their text whole."""

import shutil

import pytest
import tokenizers
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import decoders, models, normalizers, processors

from hotops.llama import CheckpointError, Tokenizer
from hotops.llama._folder_tokenizer import folder_end_tokens
from support.llama_models import BOS, EOS, TURN, VOCAB, assert_refused, edit_json

MESSAGES = [{"role": "system", "content": "Be <brief> & süß."}, {"role": "user", "content": "Hi"}]
TEMPLATE = """{{ bos_token }}
{% for message in messages %}
    {% if message.role == 'tool' %}{% continue %}{% endif %}
    {%- generation %}
<turn>{{ message | tojson }}{{ eos_token }}
    {% endgeneration %}
{% endfor %}
{% if tools is not none %}tools{% endif %}
{% if add_generation_prompt %}{{ strftime_now('%%') }}assistant:{% endif %}"""
TEXTS = st.text(st.sampled_from(list("ab \n.é東🙂\N{REPLACEMENT CHARACTER}")), max_size=20)


@pytest.fixture(scope="module")
def byte_level(tiny):
    return Tokenizer(tiny)


@pytest.fixture(scope="module")
def sentencepiece_folder(tmp_path_factory):
    """As Llama 2's: it adds a start token, drops a leading space and falls back on bytes."""
    pieces = ["<unk>", "<s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    bpe = models.BPE(vocabulary, [("▁", "a")], unk_token="<unk>", byte_fallback=True)
    tokenizer = tokenizers.Tokenizer(bpe)
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    spaces, first_space = decoders.Replace("▁", " "), decoders.Strip(" ", left=1)
    steps = [spaces, decoders.ByteFallback(), decoders.Fuse(), first_space]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.enable_truncation(4)
    folder = tmp_path_factory.mktemp("sentencepiece")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text("<s>{{ messages[-1].content }}")
    return folder


@pytest.fixture(scope="module")
def sentencepiece(sentencepiece_folder):
    return Tokenizer(sentencepiece_folder)


@pytest.mark.parametrize("place", ["config", "named list", "own file"])
def test_chat_template_renders_as_in_transformers(editable, place):
    named = [{"name": "rag", "template": "no"}, {"name": "default", "template": TEMPLATE}]
    edit_json(
        editable / "tokenizer_config.json",
        chat_template={"config": TEMPLATE, "named list": named, "own file": "overridden"}[place],
        bos_token="<s>",
        eos_token={"__type": "AddedToken", "content": "</s>", "special": True},
        add_bos_token=False,
    )
    if place == "own file":
        (editable / "chat_template.jinja").write_text(TEMPLATE)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(editable)
    expected = theirs.apply_chat_template(MESSAGES, add_generation_prompt=True, return_dict=True)
    tokenizer = Tokenizer(editable)
    assert tokenizer.has_chat_template
    assert tokenizer.encode_chat(MESSAGES) == expected["input_ids"]
    assert {BOS, EOS, TURN} <= set(expected["input_ids"])


def test_special_tokens_in_their_own_file(editable):
    edit_json(editable / "special_tokens_map.json", bos_token={"content": "<s>"})
    (editable / "chat_template.jinja").write_text("{{ bos_token }}")
    assert Tokenizer(editable).encode_chat(MESSAGES) == [BOS]


def test_no_chat_template(byte_level):
    assert not byte_level.has_chat_template
    with pytest.raises(CheckpointError, match="no chat template"):
        byte_level.encode_chat(MESSAGES)


def test_start_token_is_added_once_and_nothing_is_truncated(sentencepiece):
    tokens = sentencepiece.encode("b" * 10)
    assert (tokens[0], len(tokens)) == (1, 12)
    assert sentencepiece.encode_chat(MESSAGES).count(1) == 1


def test_lone_surrogate(byte_level):
    with pytest.raises(ValueError, match="surrogate"):
        byte_level.encode("caf\udce9")


def test_each_character_is_streamed_as_soon_as_it_is_whole(byte_level):
    tokens = iter(byte_level.encode("aé東🙂b"))
    seen = [(text, tokens.__length_hint__()) for text in byte_level.stream(tokens)]
    assert seen == [("a", 10), ("é", 8), ("東", 5), ("🙂", 1), ("b", 0)]


@given(text=TEXTS)
def test_streaming_never_splits_a_character(byte_level, sentencepiece, text):
    for tokenizer in (byte_level, sentencepiece):
        assert "".join(tokenizer.stream(tokenizer.encode(text))) == text


@given(tokens=st.lists(st.integers(0, TURN), max_size=30))
def test_streaming_any_bytes_gives_what_decode_does(byte_level, tokens):
    assert "".join(byte_level.stream([*tokens, None])) == byte_level.decode(tokens)


def test_a_continuation_keeps_its_leading_space(sentencepiece):
    prompt, whole = sentencepiece.encode("a東"), sentencepiece.encode("a東 a b")
    assert "".join(sentencepiece.stream(whole[len(prompt) :], after=prompt)) == " a b"


@given(data=st.lists(st.sampled_from([*"a\n é鑫🦙".encode(), 0xFF]), max_size=12).map(bytes))
def test_a_bad_byte_spoils_only_itself(sentencepiece, data):
    tokens = [2 + byte for byte in b"a" + data]
    assert sentencepiece.decode(tokens) == "a" + data.decode(errors="replace")


def test_a_continuation_finishes_its_prompts_character(byte_level):
    tokens = byte_level.encode("a東b")
    assert "".join(byte_level.stream(tokens[2:], after=tokens[:2])) == "東b"


def test_tokens_outside_the_vocabulary(byte_level):
    assert byte_level.decode([VOCAB, 2**40, *byte_level.encode("a")]) == "a"
    with pytest.raises(ValueError, match="token -100 is negative"):
        byte_level.decode([-100])
    with pytest.raises(TypeError):
        byte_level.decode("ab")
    with pytest.raises(TypeError, match="'text' is a list"):
        byte_level.encode(["a"])


@pytest.mark.parametrize("decoder", [decoders.Metaspace(), decoders.WordPiece("▁"), None])
def test_other_decoders_give_the_librarys_text(tmp_path, decoder):
    theirs = tokenizers.Tokenizer(models.WordLevel({"▁a": 0, "é": 1, "▁": 2, "<0xFF>": 3}, "é"))
    theirs.decoder = decoder
    theirs.save(str(tmp_path / "tokenizer.json"))
    for tokens in [0, 1, 0, 3], [2, 0], [1, 2, 2]:
        assert Tokenizer(tmp_path).decode(tokens) == theirs.decode(tokens)


@pytest.mark.parametrize("text", ["<think>", "Straße", "četiri Ġ"])
def test_tokens_that_only_the_configuration_lists(editable, text):
    added = {VOCAB: {"content": text, "special": False}}
    edit_json(editable / "tokenizer_config.json", added_tokens_decoder=added)
    tokenizer = Tokenizer(editable)
    assert tokenizer.encode(text) == [VOCAB]
    assert tokenizer.decode(tokenizer.encode(f"é{text}é")) == f"é{text}é"


@pytest.mark.parametrize(
    ("settings", "pieces"),
    [
        ({"legacy": True}, ["▁a", "<s>", "▁a"]),
        ({"legacy": False}, ["▁a", "<s>", "a"]),
        ({"add_prefix_space": False}, ["a", "<s>", "a"]),
    ],
)
def test_the_configuration_decides_about_spaces(sentencepiece_folder, tmp_path, settings, pieces):
    folder = shutil.copytree(sentencepiece_folder, tmp_path / "copy")
    edit_json(folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizer", **settings)
    theirs, tokens = (
        transformers.AutoTokenizer.from_pretrained(folder),
        Tokenizer(folder).encode("a<s>a"),
    )
    assert tokens == theirs.encode("a<s>a")
    assert theirs.convert_ids_to_tokens(tokens[1:]) == pieces


@pytest.mark.parametrize("file", ["tokenizer_config.json", "special_tokens_map.json"])
def test_end_token(editable, file):
    assert Tokenizer(editable).eos_tokens == ()
    edit_json(editable / file, eos_token="<turn>")
    assert Tokenizer(editable).eos_tokens == folder_end_tokens(editable) == (TURN,)
    (editable / "tokenizer.json").unlink()
    assert folder_end_tokens(editable) == ()


def test_files_as_windows_saves_them(editable):
    edit_json(editable / "tokenizer_config.json", bos_token="<s>")
    (editable / "chat_template.jinja").write_text("{{ bos_token }}\né\n")
    expected = Tokenizer(editable).encode_chat(MESSAGES)
    for path in [*editable.glob("*.json"), editable / "chat_template.jinja"]:
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Tokenizer(editable).encode_chat(MESSAGES) == expected


def test_a_tokenizer_file_of_any_name(editable, sentencepiece_folder, sentencepiece):
    other = shutil.copy(sentencepiece_folder / "tokenizer.json", editable / "other (1).json")
    assert Tokenizer(other).encode("a b") == sentencepiece.encode("a b")


def test_a_configuration_without_its_vocabulary(editable):
    edit_json(editable / "tokenizer_config.json", tokenizer_class="LlamaTokenizer")
    (editable / "tokenizer.json").unlink()
    assert_refused(editable, "tokenizer.json", load=Tokenizer)


@pytest.mark.parametrize("model_type", ["qwen2", "own"])
def test_a_models_own_code_is_neither_run_nor_offered(editable, monkeypatch, model_type):
    asked, ran = [], editable / "ran"
    monkeypatch.setattr("builtins.input", lambda question: asked.append(question) or "y")
    (editable / "own.py").write_text(f"open({str(ran)!r}, 'w')")
    edit_json(editable / "config.json", model_type=model_type, auto_map={"AutoConfig": "own.C"})
    classes = {"AutoTokenizer": ["own.Own", None]}
    edit_json(editable / "tokenizer_config.json", tokenizer_class="Own", auto_map=classes)
    if model_type == "own":
        assert_refused(editable, "own code, which is never run", load=Tokenizer)
    else:
        assert Tokenizer(editable).encode("<turn>") == [TURN]
    assert not asked and not ran.exists()

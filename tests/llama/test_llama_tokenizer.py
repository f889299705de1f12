"""Encoding, chat templates and streaming."""

import pytest
import tokenizers
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import decoders, models, normalizers, processors

from hotops.llama import CheckpointError, Tokenizer
from support.llama_models import BOS, EOS, TURN, edit_json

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


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% for %}", "Expected an expression"),
    ],
)
def test_failing_template_is_named(editable, template, message):
    (editable / "chat_template.jinja").write_text(template)
    with pytest.raises(CheckpointError, match=f"chat_template.jinja.*{message}"):
        Tokenizer(editable).encode_chat(list(MESSAGES))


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

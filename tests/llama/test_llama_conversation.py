"""`python -m hotops chat`."""

import io
import json
from types import SimpleNamespace

import pytest

import hotops
from hotops import _cli
from hotops.llama import Model, Tokenizer
from support.llama_models import EOS, columns, edit_json

TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }};{% endfor %}"


@pytest.fixture
def model(editable):
    (editable / "chat_template.jinja").write_text(TEMPLATE)
    return editable


@pytest.fixture
def chat(model, capsys, monkeypatch):
    def run(text, *words, is_terminal=False):
        stdin = io.TextIOWrapper(io.BytesIO(text.encode()))
        stdin.isatty = lambda: is_terminal
        monkeypatch.setattr("sys.stdin", stdin)
        capsys.readouterr()
        return _cli.main(["chat", f"--model={model}", *words]), *capsys.readouterr()

    return run


@pytest.fixture
def scripted(model, monkeypatch):
    """The model says each of `replies` in turn, where "!" is Ctrl-C, and notes its `prompts`."""
    script = SimpleNamespace(replies=[], prompts=[])

    def generate(_, prompts, max_tokens, **__):
        tokenizer = Tokenizer(model)
        script.prompts.append(tokenizer.decode(prompts[0]))
        said, interrupt, _ = script.replies.pop(0).partition("!")
        tokens = tokenizer.encode(said) + [EOS] * (not interrupt)
        yield from ([token] for token in tokens[:max_tokens])
        if interrupt:
            raise KeyboardInterrupt

    monkeypatch.setattr(Model, "generate", generate)
    return script


def test_turns_go_on_from_the_cache(chat, model, monkeypatch):
    tokenizer, fresh, history, replies = Tokenizer(model), Model(model), "s:Be brief;", []
    for message in "Hello", "Grüße":
        history += f"u:{message};"
        (tokens,) = columns(fresh.generate([tokenizer.encode(history)], 6))
        replies.append(tokenizer.decode(tokens))
        history += f"a:{replies[-1]};"
    counts, unpack = [], hotops.unpack_rows
    monkeypatch.setattr(hotops, "unpack_rows", lambda t, *a: counts.append(len(t)) or unpack(t, *a))
    note = "The reply was cut short by --max-tokens.\n"
    result = chat("\ufeffHello\r\n \nGrüße", "--system=Be brief", "--max-tokens=6")
    assert result == (0, "".join(f"{reply}\n" for reply in replies), note * 2)
    assert [n for n in counts if n > 1] == [19, len(f"a:{replies[0]};u:Grüße;".encode())]


def test_a_full_context_forgets_the_first_turns(chat, scripted):
    scripted.replies = ["1", "2", "3", "4" * 60, "5"]
    text = f"aaaaaaaa\nbbbbbbbb\n{'x' * 70}\ncccccccc\nd\ne\n"
    status, out, err = chat(text, "--cache-tokens=64", "--system=S")
    assert scripted.prompts[2:] == [
        "s:S;u:aaaaaaaa;a:1;u:bbbbbbbb;a:2;u:cccccccc;",
        "s:S;u:cccccccc;a:3;u:d;",
        "s:S;u:e;",
    ]
    assert (status, out.split()) == (0, ["1", "2", "3", "4" * 41, "5"])
    notes = ["comes to 77 tokens", "first 4 messages", "cut short", "first 4 messages"]
    assert all(note in line for note, line in zip(notes, err.splitlines(), strict=True))


def test_ctrl_c_stops_only_the_reply_on_a_terminal(chat, scripted):
    scripted.replies = ["Wel!", "!", "Fine"]
    status, out, err = chat("a\nb\nc\n", is_terminal=True)
    assert (status, out, err.count("Interrupted")) == (0, "Wel\nFine\n", 2)
    assert scripted.prompts[-1] == "u:a;a:Wel;u:c;"
    scripted.replies = ["Wel!", "Fine"]
    assert chat("a\nb\n") == (130, "Wel\n", "hotops: interrupted\n")


def test_a_reply_in_parts_is_remembered_by_its_last(chat, model, scripted):
    added = json.loads((model / "tokenizer.json").read_text())["added_tokens"]
    for token, name in enumerate(["channel", "message", "end"], 260):
        added.append(added[0] | {"id": token, "content": f"<|{name}|>"})
    edit_json(model / "tokenizer.json", added_tokens=added)
    parts = "<|channel|>analysis<|message|>Hm.<|end|>assistant<|channel|>final<|message|>Yes."
    scripted.replies = [parts, parts]
    assert chat("a\nb\n")[:2] == (0, "Hm.\n\nYes.\n" * 2)
    assert scripted.prompts[-1] == "u:a;a:Yes.;u:b;"


@pytest.mark.parametrize("option", ["--top-p=2", "--max-tokens=0", "--temperature=-1"])
def test_a_bad_option_is_refused_before_anything_is_typed(chat, option):
    status, _, error = chat("", option)
    assert status != 0
    assert option[2:].partition("=")[0].replace("-", "_") in error


def test_what_cannot_chat(chat, model, monkeypatch):
    assert "'cache_tokens' is 0" in chat("a\n", "--cache-tokens=0")[2]
    assert chat("") == (0, "", "")
    (model / "chat_template.jinja").unlink()
    assert "has no chat template" in chat("a\n")[2]
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "share standard input" in chat("a\n")[2]

"""`python -m hotops generate`."""

import io
import json
import re

import pytest

from hotops import _cli
from hotops.llama import Model, Tokenizer
from support import run_python
from support.gguf_models import write_file, write_gguf
from support.llama_models import BLOCK_SIZES, CONTEXT, columns, edit_json, write_model

RATES = r"prefill: {} tokens, [\d.]+ tokens/s\ndecode: {} tokens, [\d.]+ tokens/s\n\Z"


@pytest.fixture
def generate(capsys):
    def run(model, *words):
        capsys.readouterr()  # what setting up has printed
        try:
            status = _cli.main(["generate", "--model", str(model), *words])
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def chat_model(editable):
    (editable / "chat_template.jinja").write_text("<turn>{{ messages[0].content }}<turn>")
    return editable


def reply(folder, text, max_tokens, quantize=None, **options):
    tokenizer, model = Tokenizer(folder), Model(folder, quantize=quantize)
    (tokens,) = columns(model.generate([tokenizer.encode(text)], max_tokens, **options))
    return tokenizer.decode(tokens) + "\n"


def run_command(words, without, **environment):
    """Runs `python -m hotops` in a fresh process in which some modules cannot be imported."""
    code = f"""
        import runpy, sys
        sys.modules.update(dict.fromkeys({without!r}))
        sys.argv[1:] = {list(map(str, words))!r}
        runpy.run_module("hotops", run_name="__main__")
    """
    return run_python(code, check=False, **environment)


def test_real_model_answers_from_a_pipe_without_importing_torch(checkpoint):
    done = run_python(f"""
        import io, sys
        from hotops import _cli
        sys.stdin = io.TextIOWrapper(io.BytesIO(b"What is the capital of France?\\n"))
        assert _cli.main(["generate", "-", "--model", {str(checkpoint)!r}]) == 0
        assert "torch" not in sys.modules
    """)
    assert done.stdout == "The capital of France is Paris.\n"
    assert re.match(RATES.format(37, 7), done.stderr)


def test_gguf_file_without_transformers_on_an_ascii_terminal(tiny, tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(tiny, path, settings={"tokenizer.chat_template": "{{ messages[0].content }}"})
    words = ["generate", "Hello", "--model", path, "--max-tokens", 20]
    done = run_command(words, without=["torch", "transformers"], PYTHONIOENCODING="ascii")
    assert done.returncode == 0, done.stderr
    expected = reply(tiny, "Hello", 20).encode("ascii", "replace").decode()
    assert done.stdout.split() == expected.split() and "?" in expected


@pytest.mark.parametrize("missing", ["tokenizers", "transformers", "ml_dtypes", "jinja2"])
def test_missing_library_names_the_extra(chat_model, missing):
    done = run_command(["generate", "Hello", "--model", chat_model], without=[missing])
    assert done.returncode == 2
    assert re.fullmatch(f"hotops: error: .*{missing}.*'llm' extra\n", done.stderr)


def test_gguf_file_with_its_own_tokenizer_or_another(generate, chat_model):
    path, template = chat_model / "model.gguf", "{{ messages[0].content }}!"
    write_gguf(chat_model, path, settings={"tokenizer.chat_template": template})
    assert generate(path, "Hello", "--max-tokens=12")[:2] == (0, reply(chat_model, "Hello!", 12))

    write_gguf(chat_model, path, settings={"tokenizer.ggml.pre": "viking"})
    status, _, err = generate(path, "Hello")
    assert status == 2 and re.fullmatch("hotops: error: .*'viking'.*--tokenizer.*\n", err)
    for tokenizer in chat_model, chat_model / "tokenizer.json":
        status, out, _ = generate(path, "Hello", "--max-tokens=12", f"--tokenizer={tokenizer}")
        assert (status, out) == (0, reply(chat_model, "<turn>Hello<turn>", 12))


def test_a_bare_tokenizer_takes_the_models_template(generate, editable):
    path, template = editable / "model.gguf", "{{ messages[0].content }}!"
    settings = {"tokenizer.chat_template": template, "tokenizer.ggml.pre": "viking"}
    write_gguf(editable, path, settings=settings)
    status, out, err = generate(path, "Hello", "--max-tokens=12", f"--tokenizer={editable}")
    assert (status, out) == (0, reply(editable, "Hello!", 12))
    assert re.match(RATES.format(6, 11), err)


def test_another_models_tokenizer_is_pointed_out(generate, tiny, tmp_path):
    larger = write_model(tmp_path, vocab_size=1000)
    _, _, err = generate(larger, "Hello", "--raw", "--max-tokens=1", f"--tokenizer={tiny}")
    assert "tokenizer has 260 tokens and the model 1000" in err


def test_an_unknown_architecture_is_named_before_its_tokenizer(generate, tmp_path):
    write_file(tmp_path / "model.gguf", {"tokenizer.ggml.model": "rwkv"}, {}, "falcon")
    status, _, err = generate(tmp_path / "model.gguf", "Hello")
    assert status == 2 and "falcon" in err and "--tokenizer" not in err


def test_slips_in_a_path_are_named(generate, tiny, tmp_path):
    (tmp_path / "Q8_0.gguf").touch()
    assert "holds GGUF files: name one" in generate(tmp_path, "Hello")[2]
    assert "name its folder" in generate(tiny / "model.safetensors", "Hello")[2]
    assert "No such file" in generate(tiny, "Hello", "--tokenizer=absent/tokenizer.json")[2]


def test_quantize(generate, tmp_path):
    folder = write_model(tmp_path, **BLOCK_SIZES)
    status, out, _ = generate(folder, "Hello", "--max-tokens=40", "--quantize=q4_0")
    assert status == 0
    assert reply(folder, "Hello", 40) != out == reply(folder, "Hello", 40, quantize="q4_0")


def test_chat_template_is_applied_unless_raw(generate, chat_model):
    for flags, text, length in [([], "<turn>Hello<turn>", 7), (["--raw"], "Hello", 5)]:
        status, out, err = generate(chat_model, "Hello", "--max-tokens", "12", *flags)
        assert (status, out) == (0, reply(chat_model, text, 12))
        assert re.match(RATES.format(length, 11), err)


def test_model_without_a_template_continues_the_prompt(generate, tiny):
    status, out, err = generate(tiny, "Hello", "--max-tokens", "12")
    assert (status, out) == (0, reply(tiny, "Hello", 12))
    assert "no chat template" in err


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--temperature 1.5 --top-k 5", {"temperature": 1.5, "top_k": 5}),
        ("--top-p 0.5", {"top_p": 0.5}),
        ("", {}),
        ("--top-k 0", {}),
        ("--top-k -1", {}),
        ("--temperature 0", {"temperature": 0}),
    ],
)
def test_sampling_flags(generate, tiny, flags, options):
    _, out, _ = generate(tiny, "Hello", "--max-tokens", "30", "--seed", "0", *flags.split())
    assert out == reply(tiny, "Hello", 30, seed=0, **options)


@pytest.mark.parametrize("is_gguf", [False, True])
def test_sampling_takes_the_models_settings(generate, editable, is_gguf):
    own = {"temperature": 2.5, "top_k": 3, "top_p": 0.75}
    edit_json(editable / "generation_config.json", **own)
    model = editable / "model.gguf" if is_gguf else editable
    keys = (f"general.sampling.{name}" for name in ("temp", "top_k", "top_p"))
    write_gguf(editable, editable / "model.gguf", settings=zip(keys, own.values(), strict=True))
    for flags, options in [
        ([], {}),
        (["--sample", "--temperature=0"], {}),
        (["--seed=1"], own | {"seed": 1}),
        (["--seed=1", "--top-k=0"], own | {"seed": 1, "top_k": 0}),
    ]:
        out = generate(model, "Hello", "--max-tokens=30", *flags)[1]
        assert out == reply(editable, "Hello", 30, **options)
    assert len({generate(model, "Hello", "--max-tokens=40", "--sample")[1] for _ in range(3)}) > 1


def test_a_bad_sampling_setting_matters_only_to_sampling(generate, editable):
    edit_json(editable / "generation_config.json", top_p=7)
    assert generate(editable, "Hello", "--max-tokens=1")[0] == 0
    assert "generation_config.json: 'top_p' is 7" in generate(editable, "Hello", "--sample")[2]


def test_system_message(generate, editable):
    assert "has no chat template" in generate(editable, "Hello", "--system=Be brief")[2]
    template = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}"
    (editable / "chat_template.jinja").write_text(template)
    _, out, _ = generate(editable, "Hello", "--max-tokens=12", "--system=Be brief")
    assert out == reply(editable, "system:Be brief;user:Hello;", 12)


def test_a_terminal_shows_the_loading(generate, tiny, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    err = generate(tiny, "Hello", "--raw", "--max-tokens=1")[2]
    shares = list(map(int, re.findall(r"\rLoading the model: (\d+)%", err)))
    assert shares == sorted(set(shares)) and shares[0] < 50 and shares[-1] == 100
    assert re.search(r"%\r +\rprefill", err)


def test_chat_template_kwargs(generate, editable):
    (editable / "chat_template.jinja").write_text("{{ messages[0].content }}{{ mood }}")
    _, out, _ = generate(editable, "Hello", "--max-tokens=12", '--chat-template-kwargs={"mood": 5}')
    assert out == reply(editable, "Hello5", 12)
    status, _, err = generate(editable, "Hello", '--chat-template-kwargs={"mode": 5}')
    assert status == 2 and "has no use for 'mode'" in err
    status, _, err = generate(editable, "Hello", '--chat-template-kwargs={"tools": {"name": "f"}}')
    assert status == 2 and "--chat-template-kwargs: 'tools' must be a list" in err


@pytest.mark.parametrize(
    "data", ["é\n b\n".encode(), "é\n b".encode(), "é\r\n b\r\n".encode("utf-8-sig")]
)
def test_prompt_on_standard_input(generate, tiny, monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data), encoding="ascii"))
    assert generate(tiny, "-", "--max-tokens=12")[:2] == (0, reply(tiny, "é\n b", 12))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n", "is empty"),
        ("café".encode("cp1252"), "is not UTF-8"),
        ("Hi".encode("utf-16"), "is not UTF-8"),
        ("Hi".encode("utf-16-le"), "is not UTF-8"),
    ],
)
def test_standard_input_that_is_no_prompt(generate, tiny, monkeypatch, data, message):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    status, out, err = generate(tiny, "-")
    assert (status, out) == (2, "") and f"standard input {message}" in err


def test_ranks_do_not_compete_for_standard_input(generate, tiny, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    status, _, err = generate(tiny, "-")
    assert status == 2 and "share standard input" in err


@pytest.mark.parametrize(("error", "status"), [(RuntimeError, 2), (KeyboardInterrupt, 130)])
def test_a_reply_that_is_cut_short_ends_its_line(generate, tiny, monkeypatch, error, status):
    def steps(*_, **__):
        yield Tokenizer(tiny).encode("a")
        raise error

    monkeypatch.setattr(Model, "generate", steps)
    assert generate(tiny, "Hello")[:2] == (status, "a\n")


def test_a_borrowed_tokenizers_end_token_ends_the_reply(generate, tiny, editable):
    (first,) = next(Model(tiny).generate([Tokenizer(tiny).encode("...")]))
    vocabulary = json.loads((tiny / "tokenizer.json").read_text())["model"]["vocab"]
    edit_json(editable / "tokenizer_config.json", eos_token=[*vocabulary][first])
    status, out, err = generate(tiny, "...", f"--tokenizer={editable}")
    assert (status, out) == (0, "\n")
    assert err.endswith("decode: 0 tokens\n")


def test_a_folder_without_a_vocabulary_lends_its_template(generate, tiny, editable):
    (editable / "tokenizer.json").unlink()
    template = "{{ bos_token }}{{ messages[0].content }}"
    settings = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<turn>"}
    edit_json(editable / "tokenizer_config.json", chat_template=template, **settings)
    status, out, _ = generate(editable, "Hello", "--max-tokens=12", f"--tokenizer={tiny}")
    assert (status, out) == (0, reply(tiny, "<turn>Hello", 12))


def test_eos_token_is_not_printed(generate, editable):
    (first,) = next(Model(editable).generate([Tokenizer(editable).encode("Hello")]))
    edit_json(editable / "generation_config.json", eos_token_id=first)
    status, out, err = generate(editable, "Hello", "--raw")
    assert (status, out) == (0, "\n")
    assert err.endswith("decode: 0 tokens\n")


@pytest.mark.parametrize("limit", ["1000000000000", "-1"])
def test_unlimited_reply_stops_at_the_context(generate, editable, limit):
    edit_json(editable / "generation_config.json", eos_token_id=-1)
    status, _, err = generate(editable, "x" * (CONTEXT - 2), "--raw", "--max-tokens", limit)
    assert status == 0
    assert re.match(RATES.format(CONTEXT - 2, 2), err)


def test_empty_message_is_a_prompt_only_inside_a_template(generate, chat_model):
    assert generate(chat_model, "", "--max-tokens", "2")[0] == 0
    status, out, err = generate(chat_model, "", "--raw")
    assert (status, out) == (2, "")
    assert "is empty, expected at least one token" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x" * 400], "400 tokens, past the model's context length of 300"),
        (["x", "--max-tokens", "0"], "'max_tokens' is 0"),
        (["x", "--temperature", "-1"], "'temperature' is -1"),
        (["x", "--top-k", "-2"], "'top_k' is -2"),
        (["x", "--tokenizer="], "--tokenizer: it is empty"),
        (["x", "--chat-template-kwargs=[]"], "'[]' is not a JSON object"),
        (["x", '--chat-template-kwargs={"a": 1}'], "not allowed with argument --raw"),
        (["x", "--system=y"], "--system: not allowed with argument --raw"),
        (["x", "--top-p", "2"], "'top_p' is 2"),
        (["x", "--device", "abacus"], "abacus"),
        (["x", "--model", "./absent"], "'./absent' is not a folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_take_one_line(generate, tiny, words, message):
    status, out, err = generate(tiny, "--raw", *words)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"hotops: error: .*{re.escape(message)}.*\n", err)

"""Chat templates behave alike in a folder, where transformers renders them, and in a GGUF file."""

import pytest

from hotops.llama import CheckpointError, Tokenizer
from support.gguf_models import tokenizer_settings, write_file
from support.llama_models import edit_json

MESSAGES = [{"role": "user", "content": "Hi"}]
TOOLS = [{"type": "function", "function": {"name": "größe", "description": "a < b"}}]


@pytest.fixture(params=["folder", "gguf"])
def with_template(request, editable):
    def load(default, tool_use=None):
        if request.param == "gguf":
            templates = {
                "tokenizer.chat_template": default,
                "tokenizer.chat_template.tool_use": tool_use,
            }
            return Tokenizer(
                write_file(editable / "v.gguf", tokenizer_settings(editable) | templates)
            )
        named = {"default": default, "tool_use": tool_use}
        templates = [{"name": name, "template": text} for name, text in named.items() if text]
        edit_json(editable / "tokenizer_config.json", chat_template=templates)
        return Tokenizer(editable)

    return load


def rendered(tokenizer, messages=MESSAGES, **variables):
    return tokenizer.decode(tokenizer.encode_chat(messages, **variables))


def test_variables_reach_the_template(with_template):
    tokenizer = with_template(
        "{% if enable_thinking is not defined %}{% set enable_thinking = true %}{% endif %}"
        "{{ enable_thinking }} {{ add_generation_prompt }} {{ documents }}"
    )
    assert rendered(tokenizer) == rendered(tokenizer, enable_thinking=None) == "True True None"
    assert rendered(tokenizer, enable_thinking=False) == "False True None"
    assert rendered(tokenizer, add_generation_prompt=False, documents=[{}]) == "True False [{}]"


def test_tools_choose_their_own_template(with_template):
    tokenizer = with_template("plain", tool_use="{{ tools[0].function | tojson }}")
    assert rendered(tokenizer) == rendered(tokenizer, tools=[]) == "plain"
    assert rendered(tokenizer, tools=TOOLS) == '{"name": "größe", "description": "a < b"}'


def test_the_dialect_of_jinja(with_template):
    tokenizer = with_template("""{% for n in range(9) %}
    {% if n == 2 %}{% break %}{% endif %}
    {%- generation %}
{{ n }}{{ strftime_now('%%') }}
    {% endgeneration %}
{% endfor %}""")
    assert rendered(tokenizer) == "0%\n1%\n"


@pytest.mark.parametrize(
    "variables", [{"tools": TOOLS}, {"enable_thinkng": False}, {"truncation": True}], ids=str
)
def test_a_variable_without_effect_is_refused(with_template, variables):
    with pytest.raises(ValueError, match=f"has no use for '{next(iter(variables))}'"):
        with_template("{{ enable_thinking }} tools").encode_chat(MESSAGES, **variables)


def test_messages_as_openais_interface_has_them(with_template):
    tokenizer = with_template(
        "{% for m in messages %}{{ m.content }}{{ 'tool_calls' in m }};{% endfor %}"
    )
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    messages = [
        {"role": "user", "content": parts, "tool_calls": None},
        {"role": "assistant", "content": None, "tool_calls": TOOLS},
    ]
    assert rendered(tokenizer, messages) == "a\nbFalse;True;"


def test_malformed_arguments(with_template):
    tokenizer = with_template("{{ messages[0].content }}{{ tools }}")
    for messages in "Hi", MESSAGES[0], ["Hi"], [MESSAGES]:
        with pytest.raises(TypeError, match="'messages' must be a list of dictionaries"):
            tokenizer.encode_chat(messages)
    picture = [{"type": "image_url", "image_url": {}}]
    for message in (
        {"content": "Hi"},
        {"role": "user", "text": "Hi"},
        {"role": "user", "content": picture},
    ):
        with pytest.raises(TypeError, match="message 1 is"):
            tokenizer.encode_chat([*MESSAGES, message])
    with pytest.raises(ValueError, match="'messages' is empty"):
        tokenizer.encode_chat([])
    with pytest.raises(ValueError, match="surrogate"):
        tokenizer.encode_chat([{"role": "user", "content": "caf\udce9"}])
    with pytest.raises(TypeError, match="'tools' must be a list of dictionaries"):
        tokenizer.encode_chat(MESSAGES, tools=[len])


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% for %}", "Expected an expression"),
    ],
)
def test_failing_template_is_named(with_template, template, message):
    with pytest.raises(CheckpointError, match=f"(config.json|v.gguf) failed: .*{message}"):
        with_template(template).encode_chat(MESSAGES)

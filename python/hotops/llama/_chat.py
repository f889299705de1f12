"""Chat templates, which come with the model and so are rendered in Jinja's sandbox."""

import contextlib
import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from hotops.llama._files import CheckpointError, require

Message = dict[str, Any]

# Marks the assistant's words for training, and does not change the text.
_GENERATION_TAG = re.compile(r"(\{%[-+]?)\s*(?:end)?generation\s*([-+]?%\})")


class ChatTemplate(NamedTuple):
    origin: str
    default: str
    for_tools: str
    special_tokens: Mapping[str, Any]

    @classmethod
    def among(
        cls, origin: str, sources: Mapping[str, object], special_tokens: Mapping[str, Any]
    ) -> "ChatTemplate | None":
        """`sources` has a model's templates by name."""
        if not (default := sources.get("default")):
            return None
        return cls(origin, str(default), str(sources.get("tool_use") or default), special_tokens)

    def source(self, variables: Mapping[str, Any]) -> str:
        return self.for_tools if variables.get("tools") else self.default

    @contextlib.contextmanager
    def naming_failures(self) -> Iterator[None]:
        try:
            yield
        except ImportError:
            raise
        except Exception as error:  # a template is a program, and can raise anything
            raise CheckpointError(f"the chat template in {self.origin} failed: {error}") from error


def checked_messages(messages: Sequence[Mapping[str, Any]]) -> list[Message]:
    """Templates render what they do not expect as nothing, or as Python would print it."""
    if not _is_list_of_mappings(messages):
        raise TypeError("'messages' must be a list of dictionaries with a 'role' and a 'content'")
    if not messages:
        raise ValueError("'messages' is empty, expected at least one")
    checked = []
    for index, given in enumerate(messages):
        message = {name: value for name, value in given.items() if value is not None}
        content: Any = message.get("content", "" if "tool_calls" in message else None)
        if _is_list_of_mappings(content) and all(isinstance(p.get("text"), str) for p in content):
            content = "\n".join(part["text"] for part in content)
        if not isinstance(message.get("role"), str) or not isinstance(content, str):
            raise TypeError(
                f"message {index} is {given!r:.200}, expected text in 'role' and 'content'"
            )
        content.encode()  # a lone surrogate gets a clearer error here than from the tokenizer
        checked.append(message | {"content": content})
    return checked


def checked_variables(template: ChatTemplate, given: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses a variable that would have no effect. None counts as not given, as do no tools."""
    variables = {name: value for name, value in given.items() if value is not None}
    for name in "tools", "documents":
        if not _is_list_of_mappings(variables.get(name, [])):
            raise TypeError(f"'{name}' must be a list of dictionaries")
        if not variables.get(name):
            variables.pop(name, None)
    with template.naming_failures():
        tree = _environment().parse(_without_generation_tags(template.source(variables)))
    read = {node.name for node in tree.find_all(require("jinja2.nodes").Name) if node.ctx == "load"}
    if ignored := sorted(variables.keys() - read - {"add_generation_prompt"}):
        raise ValueError(
            f"the chat template in {template.origin} has no use for {', '.join(map(repr, ignored))}"
        )
    return {"add_generation_prompt": True, **template.special_tokens, **variables}


def render(template: ChatTemplate, messages: list[Message], variables: Mapping[str, Any]) -> str:
    """Renders as transformers does, which a GGUF file must not have to import."""
    with template.naming_failures():
        program = _environment().from_string(_without_generation_tags(template.source(variables)))
        return str(
            program.render({"tools": None, "documents": None, **variables}, messages=messages)
        )


def _environment() -> Any:
    environment = require("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.globals.update(raise_exception=_refuse, strftime_now=time.strftime)
    environment.filters["tojson"] = _to_json
    return environment


def _without_generation_tags(source: str) -> str:
    return _GENERATION_TAG.sub(r"\1 set _ = 0 \2", source)


def _is_list_of_mappings(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Replaces Jinja's filter, which escapes HTML and sorts keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)

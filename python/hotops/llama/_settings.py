"""Checked access to a model's settings, with errors that name the file and the setting."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from hotops.llama._files import CheckpointError


class Settings(NamedTuple):
    """A setting that is null counts as absent."""

    file: str
    values: Mapping[str, Any]
    prefix: str = ""  # of every name
    is_gguf: bool = False

    def get(self, name: str, default: object = None) -> Any:
        value = self.values.get(self.prefix + name)
        return default if value is None else value

    def choice(self, name: str, *implemented: object) -> Any:
        """Gives the setting, which is the first of `implemented` if it is absent."""
        value = self.get(name, implemented[0])
        if value not in implemented:
            only = " or ".join(map(repr, implemented))
            raise self.refusal(name, f"{only}, as nothing else is implemented")
        return value

    def positive(self, name: str, default: float | None = None) -> float:
        value = self.get(name, default)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not is_number or not 0 < value <= sys.float_info.max:
            raise self.refusal(name, "a positive number")
        return float(value)

    def size(self, name: str, default: int | None = None, most: int = 2**32) -> int:
        value = self.positive(name, default)
        if not value.is_integer() or value > most:
            raise self.refusal(name, f"an integer up to {most}")
        return int(value)

    def tokens(self, name: str) -> tuple[int, ...]:
        value = self.get(name, [])
        tokens = value if isinstance(value, list) else [value]
        if any(type(token) is not int for token in tokens):
            raise self.refusal(name, "an integer or a list of them")
        return tuple(tokens)

    def refusal(self, name: str, expected: str) -> CheckpointError:
        value = self.get(name)
        found = "missing" if value is None else f"{value!r:.200}"
        return CheckpointError(
            f"{self.file}: '{self.prefix}{name}' is {found}, expected {expected}"
        )

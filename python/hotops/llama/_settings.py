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
        if not _is_positive(value := self.get(name, default)):
            raise self.refusal(name, "a positive number")
        return float(value)

    def size(self, name: str, default: int | None = None, most: int = 2**32) -> int:
        value = self.positive(name, default)
        if not value.is_integer() or value > most:
            raise self.refusal(name, f"an integer up to {most}")
        return int(value)

    def positive_or(self, name: str, otherwise: float) -> float:
        """For a setting in which 0 means the same as none."""
        return self.positive(name) if self.get(name) else otherwise

    def count(self, name: str) -> int:
        return self.size(name) if self.get(name) else 0

    def positives(self, name: str, count: int) -> list[float]:
        values = self.get(name)
        if (
            not isinstance(values, list)
            or len(values) != count
            or not all(map(_is_positive, values))
        ):
            raise self.refusal(name, f"{count} positive numbers")
        return values

    def pattern(self, name: str, layers: int, period: int) -> tuple[bool, ...]:
        """Gives a flag for each layer, from a list or a period, whose last layer has False."""
        if not isinstance(flags := self.get(name), list):
            period = period if flags is None else self.count(name)
            return tuple(not period or (layer + 1) % period > 0 for layer in range(layers))
        if len(flags) < layers or any(flag not in (0, 1) for flag in flags):
            raise self.refusal(name, f"0 or 1 for each of {layers} layers")
        return tuple(map(bool, flags[:layers]))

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


def _is_positive(value: Any) -> bool:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return is_number and 0 < value <= sys.float_info.max

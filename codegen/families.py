"""What a family supplies to the schema of a member."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from codegen.formula import Formula


@dataclass(frozen=True)
class Family:
    name: str
    inputs: dict[str, str]  # their docs, where `{dtypes}` says which the member takes
    variables: dict[str, str]  # the input that each is taken from
    out: dict[str, Any]
    shape: str

    def parameters(self, own: dict[str, Any], takes_integers: bool) -> dict[str, Any]:
        """A member's own stand before `out`, unless they are keyword-only."""
        dtypes = "float or integer" if takes_integers else "float"
        inputs = {
            name: {"kind": "tensor", "doc": doc.format(dtypes=dtypes, Dtypes=dtypes.capitalize())}
            for name, doc in self.inputs.items()
        }
        last = {n: p for n, p in own.items() if isinstance(p, dict) and p.get("keyword_only")}
        first = {name: p for name, p in own.items() if name not in last}
        return {**inputs, **first, "out": {"kind": "tensor", "role": "output", **self.out}, **last}


@dataclass(frozen=True)
class Member:
    family: Family
    takes_integers: bool
    number: str | None  # the parameter that its formulas may name
    choice: str | None  # the parameter that picks one of them
    formulas: tuple[Formula, ...]


UNARY = Family(
    "unary",
    {"input": "{Dtypes}."},
    {"x": "input"},
    {"in_place": ["input"], "doc": "Like `input`."},
    "input.shape",
)
BINARY = Family(
    "binary",
    {"input": "{Dtypes}.", "other": "Broadcasts with `input`."},
    {"x": "input", "y": "other"},
    {"in_place": ["input", "other"], "doc": "The broadcast shape."},
    "broadcast(input, other)",
)
GATED = Family(
    "gated",
    {"input": "`[..., 2 * n]`, {dtypes}."},
    {"x": "input", "y": "input"},
    {"doc": "`[..., n]`."},
    "*input.shape[:-1], input.shape[-1] // 2",
)
FAMILIES = {family.name: family for family in (UNARY, BINARY, GATED)}

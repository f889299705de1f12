"""What a family supplies to the schema of a member."""

from dataclasses import dataclass, replace
from typing import Any

from codegen.formula import Formula


@dataclass(frozen=True)
class Family:
    name: str
    inputs: dict[str, dict[str, Any]]  # `{dtypes}` in a doc says which the member takes
    variables: tuple[str, ...]
    out: dict[str, Any]
    shape: str
    most_numbers: int = 2

    def parameters(self, own: dict[str, Any], takes_integers: bool) -> dict[str, Any]:
        """A member's own stand before `out`, unless they are keyword-only."""
        dtypes = "float or integer" if takes_integers else "float"
        inputs = {name: dict(fields) for name, fields in self.inputs.items()}
        doc = inputs["input"]["doc"].format(dtypes=dtypes).capitalize()
        inputs["input"] |= {"takes": dtypes.replace(" ", "_"), "doc": doc}
        last = {n: p for n, p in own.items() if isinstance(p, dict) and p.get("keyword_only")}
        first = {name: p for name, p in own.items() if name not in last}
        return {**inputs, **first, "out": self.out, **last}


@dataclass(frozen=True)
class Member:
    family: Family
    takes_integers: bool
    numbers: dict[str, float | None]  # those that its formulas may name, and what None means
    choice: str | None  # the parameter that picks one of them
    formulas: tuple[Formula, ...]


UNARY = Family(
    "unary",
    {"input": {"doc": "{dtypes}."}},
    ("x",),
    {"in_place": ["input"], "doc": "Like `input`."},
    "input.shape",
)
BINARY = Family(
    "binary",
    {
        "input": {"doc": "{dtypes}."},
        "other": {
            "kind": "tensor_or_number",
            "dtype_of": "input",
            "may_be_on_host": False,
            "doc": "A tensor that broadcasts with `input`, or a number. That is an integer for "
            "integers, and is not rounded to 16 bits.",
        },
    },
    ("x", "y"),
    {"in_place": ["input", "other"], "doc": "The broadcast shape."},
    "broadcast(input, other)",
    most_numbers=1,  # `other` may be the second
)
GATED = Family(
    "gated",
    {"input": {"least_rank": 1, "doc": "`[..., 2 * n]`, {dtypes}."}},
    ("x", "y"),
    {"doc": "`[..., n]`."},
    "*input.shape[:-1], half_length(input)",
)
INTERLEAVED = replace(GATED, name="interleaved")
REDUCING = Family(
    "reducing",
    {
        "input": {"doc": "{dtypes}."},
        "dim": {"kind": "ints", "optional": True, "doc": "The axes. None or `()` means all."},
        "keepdim": {"default": False, "doc": "Keep the axes, with length 1."},
    },
    ("x",),
    {"doc": "In the dtype of `input`."},
    "reduced(input, dim, keepdim)",
    most_numbers=0,
)
FAMILIES = {family.name: family for family in (UNARY, BINARY, GATED, INTERLEAVED, REDUCING)}

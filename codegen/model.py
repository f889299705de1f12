"""What a schema says, free of any target language."""

from dataclasses import dataclass
from enum import Enum

from codegen.expressions import Expression
from codegen.families import Member

MAX_RANK = 8
EXPECTATIONS: dict[str, type] = {"takes": str, "dtype_of": str, "dtype_or_wider": str}
EXPECTATIONS |= {"rank": int, "least_rank": int, "shape": str, "broadcasts_to": str}

Default = bool | int | float | str | tuple[int, ...] | None


class Kind(Enum):
    TENSOR = "tensor"
    TENSOR_LIST = "tensor_list"
    TENSOR_OR_INT = "tensor_or_int"
    TENSOR_OR_FLOAT = "tensor_or_float"
    TENSOR_OR_NUMBER = "tensor_or_number"
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    NUMBER = "number"
    CHOICE = "choice"
    DTYPE = "dtype"
    INTS = "ints"


EITHER_KINDS = (Kind.TENSOR_OR_INT, Kind.TENSOR_OR_FLOAT, Kind.TENSOR_OR_NUMBER)


class Role(Enum):
    INPUT = "input"
    UPDATED = "updated"
    OUTPUT = "output"


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    doc: str
    role: Role
    optional: bool
    required: bool
    default: Default
    planned: bool
    choices: tuple[str, ...]
    needs: str | None
    written_with: str | None
    in_place: tuple[str, ...]
    may_be_on_host: bool
    may_be_packed: bool
    is_read: bool
    keyword_only: bool
    not_negative: bool
    absent: float | None  # what a formula takes for a number that is None
    expects: dict[str, str | int]  # those of EXPECTATIONS that it has

    @property
    def has_slot(self) -> bool:
        return self.kind is Kind.TENSOR or self.kind in EITHER_KINDS

    @property
    def is_ints_or_choice(self) -> bool:
        return self.kind is Kind.INTS and bool(self.choices)

    @property
    def is_attribute(self) -> bool:
        return self.kind not in (Kind.TENSOR, Kind.TENSOR_LIST)

    @property
    def takes_none(self) -> bool:
        return self.optional or (self.role is Role.OUTPUT and not self.required)

    @property
    def may_be_absent(self) -> bool:
        """Whether checks and kernels can find it without a value."""
        return self.optional and self.default is None


@dataclass(frozen=True)
class Result:
    name: str
    shape: Expression
    dtype: Expression
    indices_below: Expression | None
    only_if: Expression | None


@dataclass(frozen=True)
class Operator:
    name: str
    summary: str
    description: str
    parameters: tuple[Parameter, ...]
    short_form: tuple[str, ...]
    short_form_least: int
    checks_layouts: bool
    checks_numbers: bool
    reduces_to: str | None
    results: tuple[Result, ...] = ()
    member: Member | None = None

    @property
    def class_name(self) -> str:
        return camel_case(self.name)

    @property
    def outputs(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.role is Role.OUTPUT)

    @property
    def positional(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if not p.keyword_only)

    @property
    def mistakable(self) -> tuple[str, ...]:
        """Optional inputs that a caller may take for the output. New keys and values are a pair."""
        paired = {p.written_with for p in self.parameters}
        inputs = (p for p in self.positional if (p.kind, p.role) == (Kind.TENSOR, Role.INPUT))
        return tuple(
            p.name for p in inputs if self.outputs and not p.required and p.name not in paired
        )

    def index_of(self, name: str) -> int:
        return [p.name for p in self.parameters].index(name)

    def parameter(self, name: str) -> Parameter:
        return self.parameters[self.index_of(name)]

    def unused_name(self, wanted: str) -> str:
        while any(p.name == wanted for p in self.parameters):
            wanted += "_"
        return wanted


def camel_case(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))

"""Emits the struct by which checks, kernels and bindings know an operator."""

from dataclasses import dataclass, field

from codegen.cpp_text import BANNER, boolean, braced, identifier, string
from codegen.emit_checks import number_checks
from codegen.emit_families import member_parts
from codegen.model import EITHER_KINDS, MAX_RANK, Kind, Operator, Parameter, Role, camel_case

CHECKS = """\
  static void check(const Spec& spec);
  static void check(const Spec& spec, const Numbers& numbers);
  static void check_request(const PlanRequest& request);
  static void check_numbers(const PlanRequest& request, const Number* values);
"""
# Of a call that has been checked. The operator's file in cpp/ops defines them.
REDUCTIONS = {
    "product": "Product product_of(const {0}::Spec&);\n\n",
    "attention": "Attention attention_of(const {0}::Spec&);\n"
    "AttentionArguments arguments_of(const {0}::Args&, const Attention&);\n\n",
}


@dataclass
class Places:
    """Where each parameter lies in a call's three arrays, and what those hold by default."""

    slot: dict[str, int] = field(default_factory=dict)
    setting: dict[str, int] = field(default_factory=dict)
    number: dict[str, int] = field(default_factory=dict)
    default_settings: list[str] = field(default_factory=list)
    default_numbers: list[str] = field(default_factory=list)


def default_setting(p: Parameter) -> list[str]:
    if p.kind is Kind.INTS:
        items = p.default if isinstance(p.default, tuple) else ()
        return [str(word) for word in (len(items), *items, *[0] * (MAX_RANK - len(items)))]
    if p.default is None:
        return ["kAbsentSetting" if p.kind is Kind.INT else "0"]
    if isinstance(p.default, str):
        return [str(p.choices.index(p.default))]
    if isinstance(p.default, float):
        return [f"std::bit_cast<int64_t>({p.default!r})"]
    return [f"{p.default:d}"]


def default_number(p: Parameter) -> str:
    if p.default is None:
        return "Number{}"
    if isinstance(p.default, float):
        return f"Number::of_real({p.default!r})"
    return f"Number::of_integer({p.default:d})"


def place(operator: Operator) -> Places:
    tensors = [p for p in operator.parameters if p.has_slot]
    tensors.sort(key=lambda p: p.role is Role.OUTPUT)
    places = Places({p.name: slot for slot, p in enumerate(tensors)})
    for p in operator.parameters:
        if p.planned:
            places.setting[p.name] = len(places.default_settings)
            places.default_settings += default_setting(p)
        elif p.is_attribute:
            places.number[p.name] = len(places.default_numbers)
            places.default_numbers.append(default_number(p))
    return places


# Each of the next three gives a member's type and initialiser, or None if it has no such member.


def spec_member(p: Parameter, places: Places, index: int) -> tuple[str, str] | None:
    if p.kind is Kind.TENSOR_LIST:
        return "std::span<const Operand>", f"request.operands.subspan({len(places.slot)})"
    if p.has_slot:
        reference = "Operand&" if p.role is Role.OUTPUT else "const Operand&"
        return reference, f"request.operands[{places.slot[p.name]}]"
    if not p.planned:
        return None
    word = f"request.settings[{places.setting[p.name]}]"
    if p.is_ints_or_choice:
        return "IntegersOrChoice", f"IntegersOrChoice::of(&{word}, kChoices{index})"
    if p.kind is Kind.INT and p.may_be_absent:
        return "std::optional<int64_t>", f"optional_setting({word})"
    return {
        Kind.BOOL: ("bool", f"{word} != 0"),
        Kind.INT: ("int64_t", word),
        Kind.FLOAT: ("double", f"std::bit_cast<double>({word})"),
        Kind.CHOICE: ("std::string_view", f"kChoices{index}[{word}]"),
        Kind.DTYPE: ("DType", f"static_cast<DType>({word})"),
        Kind.INTS: ("Shape", f"integers_setting(&{word})"),
    }[p.kind]


def numbers_member(p: Parameter, places: Places) -> tuple[str, str] | None:
    if p.name not in places.number:
        return None
    number = f"numbers[{places.number[p.name]}]"
    if p.kind is Kind.BOOL:
        return "bool", f"{number}.integer != 0"
    if p.kind not in (Kind.INT, Kind.FLOAT):
        return "Number", number
    scalar, part = ("int64_t", "integer") if p.kind is Kind.INT else ("double", "real")
    if p.may_be_absent:
        return f"std::optional<{scalar}>", f"{number}.optional_{part}()"
    return scalar, f"{number}.{part}"


def args_member(p: Parameter, places: Places) -> tuple[str, str] | None:
    if p.kind is Kind.TENSOR_LIST:
        return "const void* const*", f"frame.data + {len(places.slot)}"
    if p.has_slot:
        data = f"frame.data[{places.slot[p.name]}]"
        if p.kind in EITHER_KINDS:
            return "TensorOrNumber", f"{{{data}, frame.numbers[{places.number[p.name]}]}}"
        return "const void*" if p.role is Role.INPUT else "void*", data
    member = numbers_member(p, places)
    return member and (member[0], f"frame.{member[1]}")


def struct_and_reader(
    operator: Operator,
    name: str,
    source: str,
    members: list[tuple[str, str] | None],
    methods: str = "",
    with_stream: bool = False,
) -> str:
    fields = [
        (member[0], identifier(operator, p.name), member[1])
        for p, member in zip(operator.parameters, members, strict=True)
        if member
    ]
    if with_stream:
        fields.append(("void*", "stream", "frame.stream"))
    declarations = "".join(f"    {kind} {field_name};\n" for kind, field_name, _ in fields)
    return (
        f"  struct {name} {{\n{declarations}{methods}  }};\n"
        f"  static {name} {name.lower()}_of([[maybe_unused]] {source}) {{\n"
        f"    return {braced(value for _, _, value in fields)};\n  }}\n"
    )


def parameter_row(operator: Operator, index: int, places: Places) -> str:
    p = operator.parameters[index]
    return braced(
        [
            string(p.name),
            "Kind::k" + ("DType" if p.kind is Kind.DTYPE else camel_case(p.kind.value)),
            "Role::k" + camel_case(p.role.value),
            boolean(p.required),
            boolean(p.takes_none),
            boolean(p.optional),
            boolean(p.may_be_on_host),
            places.slot.get(p.name, -1),
            places.setting.get(p.name, -1),
            places.number.get(p.name, -1),
            operator.index_of(p.needs) if p.needs else -1,
            places.slot[p.written_with] if p.written_with else -1,
            sum(1 << places.slot[name] for name in p.in_place),
            f"kChoices{index}" if p.choices else "{}",
            boolean(p.may_be_packed),
        ]
    )


def array(element: str, name: str, items: list[str] | list[int]) -> str:
    return f"  static constexpr std::array<{element}, {len(items)}> {name}{{{braced(items)}}};\n"


def emit_description(operator: Operator, operator_id: int) -> str:
    places = place(operator)
    parameters = operator.parameters
    lists = [i for i, p in enumerate(parameters) if p.kind is Kind.TENSOR_LIST]
    leader = next(p for p in parameters if not p.is_attribute)

    text = "".join(
        array("const char*", f"kChoices{i}", [string(choice) for choice in p.choices])
        for i, p in enumerate(parameters)
        if p.choices
    )
    rows = ["\n      " + parameter_row(operator, i, places) for i in range(len(parameters))]
    text += array("Parameter", "kParameters", rows)
    text += array("int8_t", "kSlots", [operator.index_of(name) for name in places.slot])
    text += array("int8_t", "kShortForm", [operator.index_of(n) for n in operator.short_form])
    text += array("int64_t", "kSettings", places.default_settings)
    text += array("Number", "kNumbers", places.default_numbers) + "\n"

    member = operator.member
    in_spec, in_args = member_parts(operator, member) if member else ("", "")
    members = [spec_member(p, places, i) for i, p in enumerate(parameters)]
    text += struct_and_reader(operator, "Spec", "const PlanRequest& request", members, in_spec)
    members = [args_member(p, places) for p in parameters]
    text += struct_and_reader(
        operator, "Args", "const Frame& frame", members, in_args, with_stream=True
    )
    members = [numbers_member(p, places) for p in parameters]
    text += struct_and_reader(operator, "Numbers", "const Number* numbers", members)
    text += "".join(f"  static Shape shape_of_{r.name}(const Spec&);\n" for r in operator.results)
    text += CHECKS
    number_check = "check_numbers" if number_checks(operator) else "nullptr"
    if member and places.number and not operator.checks_numbers:
        # Only a float can be wrong, so that a call of tensors alone calls no check.
        reals = " || ".join(
            f"values[{i}].kind == Number::Kind::kReal" for i in places.number.values()
        )
        number_check = "check_reals"
        text += (
            "  static void check_reals(const PlanRequest& request, const Number* values) {\n"
            f"    if ({reals}) check_numbers(request, values);\n  }}\n"
        )
    schema = [
        string(operator.name),
        operator_id,
        "kParameters",
        "kSlots",
        lists[0] if lists else -1,
        places.slot.get(leader.name, len(places.slot)),
        "kShortForm",
        operator.short_form_least,
        "kSettings",
        "kNumbers",
        sum(1 << places.slot[p.name] for p in parameters if p.role is not Role.INPUT),
        "check_request",
        number_check,
        len(operator.positional),
    ]
    text += f"\n  static constexpr Schema schema{braced(schema)};\n"
    includes, reductions = f'#include "{"ops/families.h" if member else "core/schema.h"}"\n', ""
    if any(p.is_ints_or_choice for p in parameters):
        includes += '#include "core/integers_or_choice.h"\n'
    if operator.reduces_to:
        includes += f'#include "ops/{operator.reduces_to}.h"\n'
        reductions = REDUCTIONS[operator.reduces_to].format(operator.class_name)
    return (
        f"{BANNER}#pragma once\n\n{includes}\nnamespace hotops::ops {{\n\n"
        f"struct {operator.class_name} {{\n{text}}};\n\n{reductions}"
        "}  // namespace hotops::ops\n"
    )

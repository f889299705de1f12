"""Names and literals as C++ spells them."""

import json
from collections.abc import Iterable

from codegen.model import Operator

BANNER = "// Generated from codegen/schemas. Do not edit.\n"

# Keywords, lower-case macros of the C library and compiler, and types that generated code names.
RESERVED_TEXT = """
    alignas alignof and_eq asm auto bitand bitor bool case catch char co_await co_return co_yield
    compl concept const const_cast consteval constexpr constinit decltype default delete do double
    dynamic_cast enum explicit export extern false float friend goto inline int long mutable
    namespace new noexcept not_eq nullptr operator or_eq private protected public register
    reinterpret_cast requires short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true typedef typeid typename typeof union unsigned using
    virtual void volatile xor xor_eq errno linux unix stderr stdin stdout
"""
RESERVED = frozenset(RESERVED_TEXT.split())


def identifier(operator: Operator, name: str) -> str:
    """A parameter's name, changed where it could be a keyword, a macro or a type."""
    risky = name in RESERVED or name.endswith("_t") or (name[0].isupper() and len(name) > 1)
    if not risky:
        return name
    # Distinct from every other parameter's, whether that is changed or not.
    return operator.unused_name(f"{name}_{operator.index_of(name)}")


def known_names(operator: Operator) -> dict[str, str]:
    """Of the parameters that a plan sees."""
    known = (p.name for p in operator.parameters if p.planned or p.has_slot or not p.is_attribute)
    return {name: identifier(operator, name) for name in known}


def schema_includes(operators: Iterable[Operator]) -> str:
    return "".join(f'#include "schemas/{operator.name}.h"\n' for operator in operators)


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def boolean(value: object) -> str:
    return "true" if value else "false"


def braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def comment(text: str, indent: str = "") -> str:
    # A line that ended in a backslash would swallow the next.
    return "".join(f"{indent}// {line}".rstrip("\\ ") + "\n" for line in text.splitlines())

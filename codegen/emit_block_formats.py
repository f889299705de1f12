"""Emits the table of block formats, for C++ and for Python."""

from codegen.block_formats import CHOICE_SETS, FORMATS, Format
from codegen.cpp_text import braced, string

BANNER = "Generated from codegen/block_formats.py. Do not edit.\n"
# As BlockLayout lists them.
ROLES = ["scale", "offset", "zero_point", "factors", "high_factors", "low", "high"]


def member(format: Format) -> str:
    return f"k{format.name.upper()}"


def layout(format: Format) -> str:
    parts = ["{}"] * len(ROLES)
    for i, part in enumerate(format.parts):
        at, serves = format.bytes_of(format.parts[:i]), part.serves or format.length
        parts[ROLES.index(part.role)] = braced([at, part.bits, serves, part.run])
    size = format.bytes_of(format.parts)
    kinds = [f"FactorKind::k{format.factors}", f"CodeKind::k{format.codes}"]
    return braced([format.length, size, format.zero, *parts, *kinds, braced(format.table)])


def switch(results: list[str]) -> str:
    cases = "".join(
        f"    case BlockFormat::{member(format)}: return {result};\n"
        for format, result in zip(FORMATS, results, strict=True)
    )
    return f"{{\n  switch (format) {{\n{cases}  }}\n  __builtin_unreachable();\n}}"


def header() -> str:
    visits = [f"visit(FormatTag<BlockFormat::{member(format)}>{{}})" for format in FORMATS]
    written = sum(format.is_written << i for i, format in enumerate(FORMATS))
    return f"""// {BANNER}#pragma once

#include "ops/block_layout.h"

namespace hotops::ops {{

enum class BlockFormat : uint8_t {braced(map(member, FORMATS))};
constexpr int kBlockFormatCount = {len(FORMATS)};
constexpr uint64_t kWrittenFormats = {written};  // a bit for each that `quantize` takes
constexpr const char* kBlockFormatNames[] = {braced(string(format.name) for format in FORMATS)};

static constexpr BlockLayout layout_of(BlockFormat format) {switch([*map(layout, FORMATS)])}

// Calls `visit` with the format's tag.
template <class Visit>
static constexpr auto visit_format(BlockFormat format, Visit visit) {switch(visits)}

}}  // namespace hotops::ops
"""


def module() -> str:
    sizes = {format.name: (format.length, format.bytes_of(format.parts)) for format in FORMATS}
    return f"""# {BANNER}from typing import Literal

BlockFormat = Literal{CHOICE_SETS["*block_formats"]}
QuantizeFormat = Literal{CHOICE_SETS["*written_formats"]}

# The values in a block, and its bytes.
BLOCKS = {sizes}
"""


def emit_block_formats() -> dict[str, str]:
    return {"block_formats.h": header(), "python/hotops/_block_formats.py": module()}

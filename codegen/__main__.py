"""`python -m codegen --out FOLDER` writes the generated sources; CMake runs it."""

import argparse
import sys
from pathlib import Path

from codegen.emit_block_formats import emit_block_formats
from codegen.emit_checks import emit_checks
from codegen.emit_cpp_api import emit_cpp_header, emit_cpp_source
from codegen.emit_description import emit_description
from codegen.emit_docs import emit_reference
from codegen.emit_families import emit_attentions, emit_families
from codegen.emit_python import emit_bindings, emit_module, emit_stub
from codegen.emit_torch import emit_signatures
from codegen.model import Operator
from codegen.parse import SchemaError, parse_schema


def sources(operators: list[Operator]) -> dict[str, str]:
    return {
        **{f"schemas/{op.name}.h": emit_description(op, i) for i, op in enumerate(operators)},
        **emit_block_formats(),
        **emit_families(operators),
        **emit_checks(operators),
        "attentions.h": emit_attentions(operators),
        "include/hotops/hotops.h": emit_cpp_header(operators),
        "cpp_api.cc": emit_cpp_source(operators),
        "bindings.cc": emit_bindings(operators),
        "python/hotops/_operators.py": emit_module(operators),
        "python/hotops/_operators.pyi": emit_stub(operators),
        "python/hotops/_signatures.py": emit_signatures(operators),
    }


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def load(folder: Path, chosen: list[str]) -> list[Operator]:
    known = sorted(path.stem for path in folder.glob("*.toml"))
    for name in chosen:
        if name not in known:
            raise SchemaError(f"there is no operator {name!r}, expected one of {', '.join(known)}")
    return [parse_schema(folder / f"{name}.toml") for name in known if name in (chosen or known)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m codegen", description=__doc__)
    parser.add_argument("operators", nargs="*", help="all of them, if none is named")
    parser.add_argument("--schemas", type=Path, default=Path(__file__).with_name("schemas"))
    parser.add_argument("--out", type=Path, help="the folder for the sources")
    parser.add_argument("--reference", type=Path, help="the file for the reference page")
    arguments = parser.parse_args()
    try:
        operators = load(arguments.schemas, arguments.operators)
    except SchemaError as error:
        sys.exit(f"error: {error}")
    if arguments.out:
        for name, text in sources(operators).items():
            write_if_changed(arguments.out / name, text)
    if arguments.reference:
        write_if_changed(arguments.reference, emit_reference(operators))


if __name__ == "__main__":
    main()

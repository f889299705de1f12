"""No code that is compiled for one instruction set can run on a machine that lacks it."""

import subprocess
from pathlib import Path

import pytest

BUILDS = Path(__file__).parent.parent / "build"


def leaks(isa, objects):
    """Functions that other objects may define too, and those that run as the library loads."""
    listing = subprocess.check_output(["nm", "-AC", "--defined-only", *objects], text=True)
    symbols = (line.rpartition(".o:")[2].split(" ", 2) for line in listing.splitlines())
    return {
        name
        for _, kind, name in symbols
        if (kind in "TW" and f"hotops::cpu::{isa}::" not in name and not name.startswith("__clang"))
        or name.startswith("_GLOBAL__sub_I")
    }


def test_the_built_objects_keep_their_code_to_themselves():
    # A sanitizer adds its own initialisers.
    folders = [
        folder
        for folder in BUILDS.glob("*/cpp/backends/cpu/CMakeFiles/hotops_avx*.dir")
        if "sanitizer" not in str(folder.relative_to(BUILDS)) and any(folder.rglob("*.o"))
    ]
    if not folders:
        pytest.skip("build/ has no objects for AVX2 or AVX-512")
    for folder in folders:
        assert leaks(folder.stem.removeprefix("hotops_"), folder.rglob("*.o")) == set(), folder


def test_a_shared_inline_function_and_an_initialiser_are_found(tmp_path):
    source = """
        inline int shared() { return 1; }
        namespace hotops::cpu::avx2 {
        inline int own() { return shared(); }
        int loaded = own();
        }
    """
    built = tmp_path / "bad.o"
    subprocess.run(["c++", "-xc++", "-c", "-o", built, "-"], input=source, text=True, check=True)
    initialiser, inline = sorted(leaks("avx2", [built]))
    assert initialiser.startswith("_GLOBAL__sub_I")
    assert inline == "shared()"

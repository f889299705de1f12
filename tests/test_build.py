"""Builds a copy of the project through pip, with an operator added the way the manual says."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from build_backend import hotops_build

ROOT = Path(__file__).parent.parent
SOURCES = (
    "build_backend cmake codegen cpp python CMakeLists.txt CMakePresets.json README.md LICENSE"
)

# C++ keywords and macros, and whatever generated code or its templates call something.
AWKWARD_NAMES = """
    default int errno EOF int64_t self options options_ request frame numbers spec schema module
    args kwargs p0 std Spec default_1 call values keywords hotops
""".split()  # noqa: SIM905

SCHEMA = "\n".join(
    [
        'summary = "Weighs its \\"\\"\\" attributes. \\\\"',
        "checks_numbers = true",
        "[parameters]",
        'this = { kind = "tensor", doc = "Ignored." }',
        *(
            f'{name} = {{ kind = "int", default = 0, planned = false, doc = "A number." }}'
            for name in AWKWARD_NAMES
        ),
        'out = { kind = "tensor", role = "output", doc = "All the numbers." }',
        'late = { kind = "int", default = 0, keyword_only = true, doc = "Ignored." }',
        "[results]",
        f'out = {{ shape = "(*this.shape[:0], {len(AWKWARD_NAMES)})", dtype = "int64" }}',
    ]
)
MEMBER = """
summary = "Uses all the arithmetic of a formula."
family = "binary"
formula = "3 * x * y - (-x + 1) + (y + gain) * 2"
integers = true
[parameters]
gain = { kind = "number", default = 1, keyword_only = true, doc = "Added." }
"""
FIELDS = ", ".join(f"n{i}" for i in range(len(AWKWARD_NAMES)))
CHECKS = """
#include "schemas/awkward.h"
namespace hotops::ops {
void Awkward::check(const Spec&) {}
void Awkward::check(const Spec&, const Numbers&) {}
}
"""
KERNEL = f"""
#include "backends/cpu/backend.h"
#include "schemas/awkward.h"
namespace hotops::cpu {{
struct Awkward {{
  explicit Awkward(const ops::Awkward::Spec&) {{}}
  void run(const ops::Awkward::Args& args) const {{
    const auto& [tensor, {FIELDS}, out, stream] = args;
    auto* next = static_cast<int64_t*>(out);
    for (int64_t number : {{{FIELDS}}}) *next++ = number;
  }}
  bool is_long() const {{ return false; }}
}};
const Registration<ops::Awkward, Awkward> registration(backend(), 3);
}}
"""

# Looking up the default leaves no trace, so in the copy it reports an int8 tensor that it consults.
LOOKUP = "  const Backend* backend = find_backend("
TRAP = """
  if (const Layout& leader = layouts[schema.leading_slot]; leader.dtype() == DType::kInt8) {
    fail(ErrorKind::kRuntime, "default from ", leader.shape[0]);
  }
"""


def pip_install(source, target, *settings):
    command = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]
    command += ["--target", target, source, *(f"--config-settings={s}" for s in settings)]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture(scope="module")
def run_in_build(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("target")
    for name in [*SOURCES.split(), "pyproject.toml"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    (source / "codegen/schemas/awkward.toml").write_text(SCHEMA)
    (source / "codegen/schemas/blend.toml").write_text(MEMBER)
    (source / "cpp/ops/awkward.cc").write_text(CHECKS)
    (source / "cpp/backends/cpu/ops/awkward.cc").write_text(KERNEL)
    dispatch = source / "cpp/core/dispatch.h"
    dispatch.write_text(dispatch.read_text().replace(LOOKUP, TRAP + LOOKUP))
    built = pip_install(
        source,
        target,
        "preset=cpu",
        "cmake.define.HOTOPS_OPERATORS=awkward,blend,cat,mul",
        "cmake.build-type=None",  # unoptimised, so quick to compile
    )
    assert built.returncode == 0, built.stdout

    def run(code):
        program = "import json, hotops, numpy as np\n" + textwrap.dedent(code)
        environment = {**os.environ, "PYTHONPATH": str(target)}
        done = subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


# One worker builds once for all of these.
@pytest.mark.xdist_group("build")
class TestBuilt:
    def test_smoke_build_has_only_the_chosen_operators(self, run_in_build):
        code = "print(json.dumps([hotops._native.operator_names(), hasattr(hotops, 'gemm')]))"
        assert run_in_build(code) == [["awkward", "blend", "cat", "mul"], False]

    def test_a_member_of_a_family_needs_only_its_schema(self, run_in_build):
        results = run_in_build("""
            results = []
            for dtype in ("float32", "int16"):
                x, y = np.array([1, -2], dtype), np.array([[3], [4]], dtype)
                results.append(hotops.blend(x, y, None, gain=5).tolist())
            try:
                hotops.blend(x, y, None, 5)
            except TypeError as error:
                print(json.dumps([*results, str(error)]))
        """)
        assert results[:2] == [[[25, -5], [30, -9]]] * 2
        assert "expected at most 3" in results[2]

    def test_arguments_may_have_any_name(self, run_in_build):
        given = {name: 10 + i for i, name in enumerate(AWKWARD_NAMES)}
        results = run_in_build(f"""
            import pathlib
            stub = pathlib.Path(hotops.__file__).with_name("_operators.pyi")
            compile(stub.read_text(), stub, "exec")
            x, given = np.zeros(1), {given}
            results = [
                hotops.awkward(this=x, **given),
                hotops.awkward(x, *given.values()),
                hotops.Awkward(x, **given)(x),
            ]
            print(json.dumps([result.tolist() for result in results]))
        """)
        assert results == [list(given.values())] * 3

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            ("mul(five, one", "mul: default from 5"),
            ("Mul(five, one", "mul: default from 5"),
            ("cat([five, one], out=np.empty(6, np.int8)", "cat: default from 5"),
        ],
    )
    def test_first_tensor_chooses_the_default_only_without_an_index(
        self, run_in_build, call, message
    ):
        found = run_in_build(f"""
            five, one = np.ones(5, np.int8), np.ones(1, np.int8)
            hotops.{call}, implementation_index=0)
            try:
                hotops.{call})
            except RuntimeError as error:
                print(json.dumps(str(error)))
        """)
        assert found == message


def test_unknown_preset_lists_the_known_ones(tmp_path):
    failed = pip_install(ROOT, tmp_path, "preset=cuda")
    assert failed.returncode != 0
    assert (
        "unknown preset 'cuda'; choose one of cpu, nvidia, iluvatar, metax, moore" in failed.stdout
    )


@pytest.mark.parametrize("given", ["-DA=1;-DB=2", ["-DA=1", "-DB=2"]])
def test_users_cmake_arguments_do_not_drop_the_preset(monkeypatch, given):
    monkeypatch.chdir(ROOT)
    settings = hotops_build.with_preset({"preset": "sanitizer", "cmake.args": given})
    assert settings["cmake.args"] == ["--preset=sanitizer", "-DA=1", "-DB=2"]
    assert settings["build-dir"].startswith("build/sanitizer-")

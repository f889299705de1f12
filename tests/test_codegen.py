"""The generator by itself. test_build.py compiles and calls what it writes."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import hotops
from codegen.__main__ import load, sources, write_if_changed
from codegen.emit_docs import emit_reference
from codegen.parse import SchemaError, parse_schema

pytestmark = pytest.mark.smoke

ROOT = Path(__file__).parent.parent
OPERATORS = load(ROOT / "codegen" / "schemas", [])
X = 'x = { kind = "tensor", doc = "In." }'
OUT = 'out = { kind = "tensor", role = "output", doc = "Out." }'
CHOICE = 'how = { kind = "choice", choices = ["a", "b"], doc = "" }'


def schema(*parameters, head=""):
    return "\n".join(['summary = "Does it."', head, "[parameters]", *parameters])


def between(line):
    return schema(X, line, OUT)


def result(fields):
    return between('n = { kind = "float", doc = "" }') + f"\n[results]\nout = {{ {fields} }}"


def member(formula, more=""):
    return schema(head=f'family = "unary"\nformula = "{formula}"\n{more}')


BAD_SCHEMAS = [
    ("summary", f"[parameters]\n{X}\n{OUT}"),
    ("parameters", 'summary = "Does it."'),
    ("sumary", schema(X, OUT, head='sumary = ""')),
    ("short_form", schema(X, OUT, head='short_form = ["x", "y"]')),
    ("short_form", schema(X, OUT, head='short_form = ["x", "x"]')),
    ("short_form_least", schema(X, OUT, head='short_form = ["x"]\nshort_form_least = 2')),
    ("checks_numbers", schema(X, OUT, head="checks_numbers = 1")),
    ("parameters", schema(X)),
    ("parameters", schema(OUT, X)),
    ("parameters", schema(X, OUT, 'n = { kind = "int", doc = "" }')),
    ("parameters.n", between("n = 3")),
    ("parameters.lambda", between('lambda = { kind = "int", doc = "" }')),
    ("parameters.stream", between('stream = { kind = "int", doc = "" }')),
    ("parameters.n.kind", between('n = { kind = "integer", doc = "" }')),
    ("parameters.n.doc", between('n = { kind = "int" }')),
    ("parameters.n.default", between('n = { kind = "int", default = 0.5, doc = "" }')),
    ("parameters.n.default", between('n = { kind = "tensor", default = 1, doc = "" }')),
    ("parameters.n.default", between('n = { kind = "bool", optional = true, doc = "" }')),
    ("parameters.n.choices", between('n = { kind = "choice", doc = "" }')),
    ("parameters.n.role", between('n = { kind = "int", role = "output", doc = "" }')),
    ("parameters.n.needs", between('n = { kind = "int", needs = "m", doc = "" }')),
    ("parameters", between('n = { kind = "int", default = 0, keyword_only = true, doc = "" }')),
    ("parameters.n.keyword_only", between('n = { kind = "int", keyword_only = true, doc = "" }')),
    ("parameters.n.takes", between('n = { kind = "tensor", takes = "real", doc = "" }')),
    ("parameters.n.shape", between('n = { kind = "tensor", shape = "y.shape", doc = "" }')),
    ("parameters.n.rank", between('n = { kind = "int", rank = 1, doc = "" }')),
    ("results.out", schema(X, OUT)),
    ("results.out.dtype", result('shape = "x.shape"')),
    ("results.out.shape", result('like = "y"')),
    ("results.out.shape", result('like = "x", shape = "(n,)"')),
    ("results.out.shape", result('like = "x", shape = "x.shape[::2]"')),
    ("results.out.only_if", result('like = "x", only_if = "x"')),
    ("family", schema(head='family = "ternary"')),
    ("formula", schema(head='family = "unary"')),
    ("formula", member("x +")),
    ("formula", member("x * y")),
    ("formula", member("erf(x)")),
    ("formula", member("sum(x)")),
    ("formula", schema(head='family = "reducing"\nformula = "2 * sum(x)"')),
    ("family", schema(head='family = "reducing"\nformula = "sum(x)"\nintegers = true')),
    ("formula", member("sigmoid(x)", "integers = true")),
    ("formula", member("0.5 * x", "integers = true")),
    ("formula", member("x / 2", "integers = true")),
    ("formula", member("at_least(x)")),
    ("parameters", member("x") + '\nn = { kind = "number", optional = true, doc = "" }'),
    ("formula", member("relu(x + 1)", "integers = true")),
    ("parameters", member("x") + '\nn = { kind = "int", doc = "" }'),
    ("formula.b", schema(CHOICE, head='family = "unary"\nformula = { a = "x" }')),
    ("parameters.out.in_place", schema(X, OUT.replace("doc", 'in_place = ["y"], doc'))),
]


@pytest.mark.parametrize(("field", "text"), BAD_SCHEMAS, ids=[field for field, _ in BAD_SCHEMAS])
def test_bad_schema_names_the_file_and_field(tmp_path, field, text):
    path = tmp_path / "op.toml"
    path.write_text(text)
    with pytest.raises(SchemaError) as caught:
        parse_schema(path)
    assert str(caught.value).startswith(f"{path}: {field}: ")


def test_a_keyword_only_parameter_leaves_out_in_its_place(tmp_path):
    path = tmp_path / "op.toml"
    late = 'n = { kind = "int", default = 3, keyword_only = true, doc = "" }'
    path.write_text(schema(X, OUT, late, "[results]", 'out = { like = "x" }'))
    operator = parse_schema(path)
    made = sources([operator])
    stub = ast.parse(made["python/hotops/_operators.pyi"])
    declared = next(node for node in stub.body if isinstance(node, ast.FunctionDef)).args
    assert [argument.arg for argument in declared.args] == ["x", "out"]
    assert declared.kwonlyargs[0].arg == "n"
    assert "op(x, out=None, *, n=3)" in emit_reference([operator])
    assert "(Tensor x, *, SymInt n=3, Tensor(a1!) out, " in made["python/hotops/_signatures.py"]


def test_schema_saved_on_windows_means_the_same(tmp_path):
    original = ROOT / "codegen" / "schemas" / "gemm.toml"
    saved = tmp_path / "gemm.toml"
    saved.write_bytes(b"\xef\xbb\xbf" + original.read_bytes().replace(b"\n", b"\r\n"))
    assert parse_schema(saved) == parse_schema(original)


@pytest.mark.parametrize(
    ("arguments", "expected"), [([], "op.toml: "), (["nope"], "'nope', expected one of op")]
)
def test_command_reports_an_error_in_one_line(tmp_path, arguments, expected):
    (tmp_path / "op.toml").write_text("summary = ")
    command = [sys.executable, "-m", "codegen", "--schemas", tmp_path, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert expected in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_unchanged_file_is_not_rewritten(tmp_path):
    path = tmp_path / "file"
    path.write_text("same")
    path.chmod(0o444)
    before = path.stat().st_mtime_ns
    write_if_changed(path, "same")
    assert path.stat().st_mtime_ns == before


def test_reference_page_is_up_to_date():
    assert (ROOT / "docs" / "operators.md").read_text() == emit_reference(OPERATORS)


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator.name)
def test_stub_signature_and_docstring_agree_with_the_schema(operator):
    names = [p.name for p in operator.parameters] + ["stream", "implementation_index"]
    stub = ast.parse(sources([operator])["python/hotops/_operators.pyi"])
    declared = next(node for node in stub.body if isinstance(node, ast.FunctionDef)).args
    assert [argument.arg for argument in declared.args + declared.kwonlyargs] == names

    function = getattr(hotops, operator.name)
    assert list(inspect.signature(function).parameters) == names
    assert list(inspect.signature(getattr(hotops, operator.class_name)).parameters) == names
    assert function.__doc__.startswith(operator.summary)
    assert {operator.name, operator.class_name} <= set(hotops.__all__)

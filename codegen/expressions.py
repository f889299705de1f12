"""A schema's expressions for shapes and dtypes, in Python's syntax, and their translations."""

import ast
from typing import NamedTuple

# cpp/ops/results.h declares these, and hotops/torch/_shapes.py has them for symbolic sizes.
FUNCTIONS = (
    *("broadcast", "convolved", "half_length", "joined", "reduced", "resized"),
    *("activated_length", "packed_length", "unpacked_length"),
    *("accumulation_dtype", "padded_choices"),
)
DTYPES = {"uint8": "kUInt8", "int32": "kInt32", "int64": "kInt64", "float32": "kFloat32"}
SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//"}


class Expression(NamedTuple):
    cpp: str  # of `spec`
    python: str  # of the arguments `a` and the functions `f`


def translate(text: str, names: dict[str, str]) -> Expression:
    """Raises ValueError or SyntaxError. `names` has what C++ calls each parameter."""

    def both(cpp: str, python: str, *nodes: ast.expr) -> Expression:
        parts = [visit(node) for node in nodes]
        return Expression(
            cpp.format(*(p.cpp for p in parts)), python.format(*(p.python for p in parts))
        )

    def visit(node: ast.expr) -> Expression:
        match node:
            case ast.Name(name) if name in names:
                return both(f"spec.{names[name]}", f"a.{name}")
            case ast.Name(name) if name in DTYPES:
                return both(f"DType::{DTYPES[name]}", f"torch.{name}")
            case ast.Constant(int()) | ast.UnaryOp(ast.USub(), ast.Constant(int())):
                return Expression(*[str(int(ast.literal_eval(node)))] * 2)
            case ast.Attribute(tensor, "shape" | "dtype" as field):
                return both(f"{{}}.{field}", f"{{}}.{field}", tensor)
            case ast.Call(ast.Attribute(tensor, "numel"), [], []):
                return both("{}.shape.count()", "{}.numel()", tensor)
            case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
                call = f"{name}({', '.join(['{}'] * len(arguments))})"
                return both(call, f"f.{call}", *arguments)
            case ast.Subscript(shape, ast.Slice(begin, end, None)):
                bounds = begin or ast.Constant(0), end or ast.Constant(99)
                return both("slice({}, {}, {})", "{}[{}:{}]", shape, *bounds)
            case ast.Subscript(whole, index):
                return both("{}[{}]", "{}[{}]", whole, index)
            case ast.Tuple(items):
                places = ["{}"] * len(items)
                return both(f"shape_of({', '.join(places)})", f"({'{}, ' * len(items)})", *items)
            case ast.Starred(shape):
                return both("{}", "*{}", shape)
            case ast.BinOp(left, operator, right) if sign := SIGNS.get(type(operator)):
                return both(f"({{}} {sign[0]} {{}})", f"({{}} {sign} {{}})", left, right)
            case ast.BoolOp(ast.Or(), [first, second]):
                return visit(ast.IfExp(first, first, second))
            case ast.IfExp(test, yes, no):
                python = "({1} if f.is_given({0}) else {2})"
                return both("(is_given({}) ? {} : {})", python, test, yes, no)
        raise ValueError(f"has `{ast.unparse(node)}`, which no plan can know or compute")

    return visit(ast.parse(f"({text})", mode="eval").body)

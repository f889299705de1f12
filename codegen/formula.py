"""The scalar expression of a family's member, in Python's syntax, and its translations."""

import ast

# Each back end defines these in its `functions` header, and hotops.torch in _equivalents.py.
BOUNDING = ("at_least", "at_most")  # of a value and its bound
COMPARING = ("relu", *BOUNDING)
TRANSCENDENTAL = ("exp", "tanh", "sigmoid", "silu", "gelu", "gelu_tanh")
REDUCTIONS = ("sum", "mean")


class Formula:
    """Raises ValueError or SyntaxError unless every back end can compute `text`."""

    def __init__(
        self, text: str, names: dict[str, str], takes_integers: bool, reduces: bool
    ) -> None:
        self._names = names  # what C++ calls each
        tree = ast.parse(text, mode="eval").body
        self.text, self.averages = ast.unparse(tree), False
        match tree:
            case ast.Call(ast.Name(name), [term], []) if reduces and name in REDUCTIONS:
                tree, self.averages = term, name == "mean"
            case _ if reduces:
                raise ValueError("must be sum(...) or mean(...)")
        nodes = list(ast.walk(tree))
        uses = [ast.unparse(node) for node in nodes]
        # A number that is only used negated is negated before the call, so `sub` has add's kernels.
        self.negated = {
            name
            for name in names.keys() - {"x", "y"}
            if 0 < uses.count(name) == uses.count(f"-{name}")
        }
        self.cpp = self._cpp(tree)  # of one term, if it reduces
        calls = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
        self.steps = len(calls) + sum(isinstance(node, ast.BinOp | ast.UnaryOp) for node in nodes)
        self.is_cheap = set(calls).isdisjoint(TRANSCENDENTAL)
        self.compares = not set(calls).isdisjoint(COMPARING)
        has_fraction = any(isinstance(getattr(node, "value", 0), float) for node in nodes)
        divides = any(isinstance(node, ast.Div) for node in nodes)
        if takes_integers and (has_fraction or divides or not self.is_cheap):
            raise ValueError("cannot be computed in integers")
        if takes_integers and self.compares and self.steps > len(calls):
            raise ValueError("may compare integers or wrap them around, but not both")

    def _cpp(self, node: ast.expr) -> str:
        """Sums are written as `fma`, so that no compiler has a choice of what to fuse."""
        match node:
            case ast.Name(name) if name in self._names:
                return self._names[name]
            case ast.Constant(int() | float() as value):
                return f"constant(x, {value + 0!r})"
            case ast.Call(ast.Name(name), arguments, []) if (
                name in COMPARING + TRANSCENDENTAL and len(arguments) == 1 + (name in BOUNDING)
            ):
                return f"{name}({', '.join(map(self._cpp, arguments))})"
            case ast.UnaryOp(ast.USub(), ast.Name(name)) if name in self.negated:
                return self._names[name]
            case ast.UnaryOp(ast.USub(), operand):
                return f"(constant(x, -1) * {self._cpp(operand)})"
            case ast.BinOp(left, ast.Mult(), right):
                return f"({self._cpp(left)} * {self._cpp(right)})"
            case ast.BinOp(left, ast.Div(), right):
                return f"({self._cpp(left)} / {self._cpp(right)})"
            case ast.BinOp(rest, ast.Add(), ast.BinOp(a, ast.Mult(), b)) | ast.BinOp(
                ast.BinOp(a, ast.Mult(), b), ast.Add(), rest
            ):
                return f"fma({self._cpp(a)}, {self._cpp(b)}, {self._cpp(rest)})"
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                factor = 1 if isinstance(sign, ast.Add) else -1
                return f"fma(constant(x, {factor}), {self._cpp(right)}, {self._cpp(left)})"
        known = ", ".join([*self._names, *COMPARING, *TRANSCENDENTAL])
        raise ValueError(f"has `{ast.unparse(node)}`, expected numbers, +, -, *, /, {known}")

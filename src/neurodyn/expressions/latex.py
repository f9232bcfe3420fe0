"""Formulas as LaTeX mathematics, in the commands of amsmath."""

import math
import re
from collections.abc import Callable

from neurodyn.expressions.tree import ONE, Expr, make_name, make_number, sum_terms

_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # precedences
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_COMMANDS = {name: "\\" + name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "min", "max")} | {
    "asin": r"\arcsin",
    "acos": r"\arccos",
    "atan": r"\arctan",
    "log": r"\ln",
    "gamma": r"\Gamma",
    "sign": r"\operatorname{sgn}",
}


def format_number(value: float) -> str:
    """Return `value` with up to 15 significant digits, which omits the rounding error of a product such as 0.9*0.1."""
    if abs(value) in (math.pi, math.inf):
        return "-" * (value < 0) + (r"\pi" if abs(value) == math.pi else r"\infty")
    mantissa, _, exponent = repr(float(f"{value:.15g}") + 0.0).removesuffix(".0").partition("e")
    if not exponent:
        return mantissa
    return (mantissa[:-1] if mantissa in ("1", "-1") else mantissa + r" \cdot ") + f"10^{{{int(exponent)}}}"


def format_name(name: str) -> str:
    """Return the identifier `name`. Trailing digits and the parts after each underscore are subscripts."""
    head, *parts = [part for part in name.split("_") if part] or [r"\_"]
    stem, digits = re.fullmatch(r"(.+?)(\d*)", head).groups()  # type: ignore[union-attr]
    subscripts = [*filter(None, [digits]), *map(format_name, parts)]
    stem = _GREEK.get(stem, stem)
    symbol = "\\" + stem if stem in _GREEK.values() else stem if len(stem) == 1 else rf"\mathrm{{{stem}}}"
    return f"{symbol}_{{{','.join(subscripts)}}}" if subscripts else symbol


def format_formula(expr: Expr, format_leaf: Callable[[str], str] = format_name) -> str:
    """Return `expr`, with each name written by `format_leaf`."""
    return _FormulaWriter(format_leaf).format_node(expr)


def format_factor(expr: Expr, format_leaf: Callable[[str], str] = format_name) -> str:
    """As `format_formula`, in parentheses if `expr` has a sign or several terms."""
    return _FormulaWriter(format_leaf).format_node(expr, _PRODUCT)


def format_condition(expr: Expr) -> str:
    """Return the logical formula `expr`. A single comparison is written without its indicator function."""
    return _FormulaWriter(format_name).format_comparison(expr) if expr.op == "step" else format_formula(expr)


def join_terms(terms: list[str]) -> str:
    """Return the sum of `terms`, each of which may start with a minus sign."""
    rest = (f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in terms[1:])
    return terms[0] + "".join(rest) if terms else "0"


def parenthesize(text: str) -> str:
    return rf"\left({text}\right)" if re.search(r"\\frac|\\int|\\sum", text) else f"({text})"


class _FormulaWriter:
    def __init__(self, format_leaf: Callable[[str], str]) -> None:
        self._format_leaf = format_leaf

    def format_node(self, node: Expr, parent_precedence: int = _SUM) -> str:
        text, precedence = self._format_operation(node)
        return parenthesize(text) if (_SUM if text.startswith("-") else precedence) < parent_precedence else text

    def _format_operation(self, node: Expr) -> tuple[str, int]:
        format_node, args = self.format_node, node.args
        match node.op:
            case "number":
                return format_number(node.value), _PRODUCT if "e" in repr(node.value) else _ATOM
            case "name":
                return self._format_leaf(node.value), _ATOM
            case "latex":  # a leaf that holds its own text
                return node.value, _PRODUCT
            case "imaginary":
                return r"\mathrm{i}", _ATOM
            case "delayed":
                return format_name(node.value) + parenthesize(format_node(args[0])), _POWER
            case "derivative":
                return f"{{{format_name(args[0].value)}}}'{parenthesize(format_node(args[0].args[0]))}", _POWER
            case "signal":
                signal = format_name(node.value.name or "signal") + parenthesize(format_node(args[0]))
                table = ", ".join(map(format_number, node.value.table or ()))
                return rf"({table})_{{\operatorname{{mode}} {signal}}}" if table else signal, _POWER
            case "add":
                return join_terms(list(map(format_node, args))), _SUM
            case "neg":
                return "-" + format_node(args[0], _PRODUCT), _SUM
            case "mul":
                left = format_node(args[0], _PRODUCT if args[0].op == "add" else _SUM)
                right = format_node(args[1], _PRODUCT)
                return left + (r" \cdot " if right[0].isdigit() else r"\,") + right, _PRODUCT
            case "div":
                return rf"\frac{{{format_node(args[0])}}}{{{format_node(args[1])}}}", _PRODUCT
            case "pow":
                return f"{{{format_node(args[0], _ATOM)}}}^{{{format_node(args[1])}}}", _POWER
            case "abs":
                return rf"\left|{format_node(args[0])}\right|", _ATOM
            case "sqrt" | "cbrt":
                return rf"\sqrt{'[3]' * (node.op == 'cbrt')}{{{format_node(args[0])}}}", _POWER
            case "floor":
                return rf"\left\lfloor {format_node(args[0])} \right\rfloor", _ATOM
            case "step" if node.value != 0.5:
                return rf"\mathbf{{1}}[{self.format_comparison(node)}]", _POWER
            case "where":
                condition = (
                    self.format_comparison(args[0]) if args[0].op == "step" else rf"{format_node(args[0])} \ne 0"
                )
                cases = rf"{format_node(args[1])} & {condition} \\ {format_node(args[2])} & \text{{otherwise}}"
                return rf"\left\{{\begin{{matrix}} {cases} \end{{matrix}}\right\}}", _POWER
            case "distributed":
                return self._format_integral(node), _SUM
            case "polygamma":
                return rf"\psi^{{({node.value:g})}}" + parenthesize(format_node(args[0])), _POWER
        name = "heaviside" if node.op == "step" else node.op
        if name == "min" and args[1] == ONE and args[0].op == "max" and args[0].args[1] == make_number(-1):
            name, args = "sat", args[0].args[:1]
        command = _COMMANDS.get(name, rf"\operatorname{{{name}}}")
        return command + parenthesize(", ".join(map(format_node, args))), _POWER

    def format_comparison(self, step: Expr) -> str:
        """Return the condition under which `step` is not zero, with the negative terms on its right."""
        terms = step.args[0].args if step.args[0].op == "add" else step.args
        negative = [term for term in terms if term.op == "neg" or (term.op == "number" and term.value < 0)]
        left, right = sum_terms(term for term in terms if term not in negative), sum_terms(-term for term in negative)
        return self.format_node(left) + (r" \ge " if step.value else " > ") + self.format_node(right)

    def _format_integral(self, node: Expr) -> str:
        kernel, integrand, window = node.args
        factor = "" if kernel == ONE else self.format_node(kernel, _PRODUCT) + r"\,"
        time = rf"\left.{self.format_node(integrand, _PRODUCT)}\right|_{{t \to {self.format_node(make_name('t'))} - s}}"
        return rf"\int_0^{{{self.format_node(window)}}} {factor}{time} \,\mathrm{{d}}s"

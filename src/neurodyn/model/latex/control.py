"""The control law of a drive and its response."""

from typing import Any

from neurodyn.expressions import parse_formula
from neurodyn.expressions.latex import format_condition, format_factor, format_name, join_terms
from neurodyn.model.control_wrappers import ControlWrapper, EventTriggered, Intermittent, Quantized, Sampled
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.latex.couplings import format_coupling
from neurodyn.model.latex.document import EquationDocument


def add_control_law(document: EquationDocument, pair: Any) -> None:
    """Add the rows that define u for the `DriveResponse` `pair`, from the outermost wrapper inward."""
    law, network, output = pair.law, pair.law.network, "u"
    for wrapper in reversed(law.wrappers):
        inner = document.reserve_symbol("v", "w", "z")
        document.add_equation(f"{output}_i(t)", *_format_wrapper(wrapper, inner))
        output = inner
    terms = []
    if law.on_error:
        terms.append(format_coupling(document, law.on_error, network.algebra, "e"))
    if law.on_difference:
        difference = format_coupling(document, law.on_difference, network.algebra, "y")
        terms.append(rf"\left[{difference}\right]_{{y\,=\,y - e}}^{{y}}")
    if terms:
        inner = document.reserve_symbol("p", "q")
        document.add_equation(f"{output}_i", join_terms([f"{inner}_i", *terms]))
        output = inner
    controlled = set(pair.controlled or network.names)
    controls = zip(network.names, law.control, strict=True)
    document.add_equations([(f"{output}_{{{format_name(x)}}}", u) for x, u in controls if x in controlled])


def _format_wrapper(wrapper: ControlWrapper, inner: str) -> tuple[str, str]:
    """Return the output of `wrapper` in terms of the signal `inner`, and the condition that defines its symbols."""
    match wrapper:
        case Sampled():
            return f"{inner}_i(t_k)", rf"t_k = t_0 + k \cdot {_format_scalar(wrapper.period)} \le t < t_{{k + 1}}"
        case Intermittent():
            condition = rf"(t - t_0) \bmod {_format_scalar(wrapper.period)} < {_format_scalar(wrapper.width)}"
            return rf"\mathbf{{1}}[{condition}]\,{inner}_i(t)", ""
        case Quantized(step=FormulaArray() as step):
            return rf"\operatorname{{quantize}}({inner}_i(t))", rf"\text{{to multiples of }} {_format_scalar(step)}"
        case Quantized(density=FormulaArray() as density):
            levels = rf"\pm {_format_scalar(wrapper.level)} \cdot {{{_format_scalar(density)}}}^k"
            return rf"\operatorname{{quantize}}({inner}_i(t))", rf"\text{{to the levels }} {levels}"
    assert isinstance(wrapper, EventTriggered)
    condition = r"\text{updated when } " + format_condition(parse_formula(wrapper.when, "when"))
    if wrapper.period:
        condition += rf" \text{{ at multiples of }} {_format_scalar(wrapper.period)}"
    if wrapper.min_interval:
        condition += rf",\ t - t_{{\mathrm{{held}}}} \ge {_format_scalar(wrapper.min_interval)}"
    return rf"{inner}_i(t_{{\mathrm{{held}}}})", condition


def _format_scalar(array: FormulaArray) -> str:
    return format_factor(array.get_entry(()))

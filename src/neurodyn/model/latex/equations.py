"""The equations of each kind of model.

`Model` calls this module, so models are matched by their constructor's arguments and not by their classes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurodyn.expressions import Expr, make_name
from neurodyn.expressions.latex import (
    format_condition,
    format_factor,
    format_formula,
    format_name,
    format_number,
    join_terms,
    parenthesize,
)
from neurodyn.expressions.tree import ONE, ZERO
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.latex.control import add_control_law
from neurodyn.model.latex.couplings import format_coupling
from neurodyn.model.latex.document import MAX_ROW_COUNT, EquationDocument, find_common_entry, multiply_texts
from neurodyn.model.noise import Wiener
from neurodyn.model.orders import VariableOrder
from neurodyn.model.signals.modes import MarkovChain, Switched
from neurodyn.model.signals.recorded import Signal


def format_model(model: Any) -> str:
    """Return the equations of `model` and the values of their symbols, as an `aligned` environment."""
    document = EquationDocument([*model.params, *model.names[: 10 * MAX_ROW_COUNT]])
    _add_model(document, model)
    if isinstance(grid := model.order, VariableOrder):
        orders = r",\ ".join(map(format_formula, FormulaArray.from_value(grid.orders, "orders").get_entries()))
        steps = rf" \text{{ for {grid.steps} steps each}}" if grid.steps else ""
        document.add_definition(r"\nu", rf"{orders}{steps}, \quad h = {format_number(grid.h)}")
    _define_parameters(document, model.params)
    return document.format_rows()


def _define_parameters(document: EquationDocument, params: Mapping[str, Any]) -> None:
    numbers = []
    for name, value in params.items():
        symbol = format_name(name)
        if isinstance(value, MarkovChain):
            generator = document.reserve_symbol("Q")
            values = ", ".join(map(format_formula, value.values.get_entries()))
            chain = rf"\{{{values}\}}, \text{{ a Markov chain with the generator }} {generator}"
            document.add_definition(f"{symbol}(t)", chain, r"\in")
            document.define_array(generator, value.generator)
        elif isinstance(value, Signal):
            document.add_definition(f"{symbol}(t)", rf"\text{{a signal of {len(value.times)} samples}}")
        elif isinstance(value, Switched):
            document.add_definition(f"{symbol}(t)", format_formula(value.build_formulas().item()))
        else:
            numbers.append((symbol, format_number(value)))
    for first in range(0, len(numbers), 4):
        (symbol, number), *rest = numbers[first : first + 4]
        document.add_definition(symbol, number + "".join(rf", \quad {symbol} = {number}" for symbol, number in rest))


def _add_model(document: EquationDocument, model: Any) -> None:
    match model.get_arguments():
        case {"network": drive}:
            _add_pair(document, model, drive)
        case {"node": node}:
            _add_links(document, model, model.get_arguments())
            _add_model(document, node)
        case {"equations": _}:
            derivatives = (_format_derivative(model, format_name(x), k) for k, x in enumerate(model.names))
            sides = list(model.right_hand_sides)
            for term in model.noise:
                symbol, processes = _define_processes(document, term), term.get_process_indices(model.size)
                for k, gain in enumerate(term.gains.get_entries()):
                    sides[k] += gain * Expr("latex", (), _format_increment(term, symbol, str(processes[k] + 1)))
            document.add_equations(list(zip(derivatives, sides, strict=True)))
            _add_jumps(document, model)
        case _:
            _add_network(document, model)
            _add_jumps(document, model)


def _format_derivative(model: Any, state: str, index: int = 0, order: str | None = None) -> str:
    """Return the derivative of `state`, with the order of state `index` of `model` unless `order` is given."""
    if isinstance(model.order, VariableOrder):
        return (r"\nabla" if model.order.scheme == "implicit" else r"\Delta") + rf"_h^{{\nu}} {state}"
    order = order or format_formula(model.order.get_entry((index,)))
    return rf"\frac{{\mathrm{{d}}{state}}}{{\mathrm{{d}}t}}" if order == "1" else f"D^{{{order}}} {state}"


def _add_network(document: EquationDocument, network: Any) -> None:
    decay = document.name_entries(network.decay, "i", "c")
    terms = ["-" + multiply_texts(decay, "x_i")] * (decay != "0")
    terms += [format_coupling(document, coupling, network.algebra) for coupling in network.couplings]
    terms += _format_input(document, network, network.input, "I") + _format_noise(document, network, network.noise)
    order = None
    if not isinstance(network.order, VariableOrder):
        order = document.name_entries(network.order, "i", r"\alpha", format_entry=format_formula)
    lines = [join_terms(terms[first : first + 4]) for first in range(0, len(terms), 4)] or ["0"]
    document.add_equation(_format_derivative(network, "x_i", order=order), r" \\ &\quad + ".join(lines))
    if network.neurons != tuple(f"x{i + 1}" for i in range(network.n)):
        document.define_array("x", FormulaArray.from_value(list(map(make_name, network.neurons)), "names"))


def _format_input(document: EquationDocument, model: Any, array: FormulaArray, symbol: str) -> list[str]:
    """Return the term of `array`, which has the shape of the state of `model`, in a list that is empty for zero."""
    entry = find_common_entry(array)
    if entry is not None and (entry == ZERO or not model.algebra):
        return [format_formula(entry)] * (entry != ZERO)
    document.define_array(symbol := document.reserve_symbol(symbol), array, model.algebra)
    return [f"{symbol}_i"]


def _format_noise(document: EquationDocument, model: Any, noise: Sequence[Wiener]) -> list[str]:
    """Return the terms of `noise`, whose gains have the shape of the state of `model`."""
    terms = []
    for term in noise:
        symbol, index = _define_processes(document, term), "i"
        if not isinstance(term.shared, bool):
            index = document.name_entries(FormulaArray.from_value(np.add(term.shared, 1), "shared"), "i", "m")
        for gain in _format_input(document, model, term.gains, r"\sigma"):
            factor = gain if find_common_entry(term.gains) is None else parenthesize(gain)
            terms.append(rf"{factor}\,{_format_increment(term, symbol, index)}")
    return terms


def _define_processes(document: EquationDocument, term: Wiener) -> str:
    symbol = document.reserve_symbol("W", "V")
    if term.correlation is not None:
        document.define_array(rf"\operatorname{{corr}}({symbol})", term.correlation)
    return symbol


def _format_increment(term: Wiener, symbol: str, index: str) -> str:
    subscript = "" if term.shared is True else f"_{{{index}}}"
    return r"\circ " * (term.calculus == "stratonovich") + rf"\frac{{\mathrm{{d}}{symbol}{subscript}}}{{\mathrm{{d}}t}}"


def _add_links(document: EquationDocument, model: Any, arguments: dict[str, Any]) -> None:
    strength, state = format_factor(arguments["strength"].get_entry(())), r"\mathbf{x}"
    delay = document.name_entries(arguments["delay"], "kl", r"\sigma")
    document.define_array(r"\Gamma", FormulaArray.from_value(arguments["inner"], "inner"))
    if model.grid:
        link = rf"\Gamma\,\nabla^2 {state}_k"
    else:
        link = rf"\sum_l G_{{kl}}\,\Gamma\,({state}_l{f'(t - {delay})' * (delay != '0')} - {state}_k)"
        if isinstance(graph := arguments["graph"], Switched):
            document.add_definition("G", rf"G^{{[\operatorname{{mode}} {format_name(graph.by)}(t)]}}")
            for k, adjacency in enumerate(graph.values[:MAX_ROW_COUNT]):
                document.define_array(f"G^{{[{k}]}}", adjacency)
        else:
            document.define_array("G", FormulaArray.from_value(model.adjacency, "graph"))
    terms = [f"F({state}_k)", multiply_texts(strength, link)]
    if arguments["pinned"] is not None:
        gain = format_factor(arguments["pin_gain"].get_entry(()))
        terms.append(multiply_texts(gain, rf"\mathbf{{1}}[k \text{{ is pinned}}]\,\Gamma\,(\mathbf{{s}} - {state}_k)"))
    document.add_equation(f"D {state}_k", join_terms(terms), rf"\text{{where }} D {state} = F({state}) \text{{ is:}}")


def _add_pair(document: EquationDocument, pair: Any, drive: Any) -> None:
    terms = ["G_i(y)" if pair.response_model else "F_i(y)", *["u_i"] * bool(pair.controller)]
    terms += _format_input(document, drive, pair.disturbance, "d") + _format_noise(document, drive, pair.noise)
    document.add_equation("D y_i", join_terms(terms), r"\text{where } D x = F(x) \text{ is:}")
    _add_model(document, drive)
    if pair.response_model:
        document.add_equation("D x", "G(x)", r"\text{is:}")
        _add_model(document, pair.response_model)
    scale = document.name_entries(pair.scale, "i", "a") if pair.scale else "1"
    reference = "x_i" + (f"(t - {format_factor(pair.lag.get_entry(()))})" if pair.lag else "(t_0)" * pair.hold)
    document.add_equation("e_i", f"y_i - {multiply_texts(scale, reference)}")
    if pair.controller:
        add_control_law(document, pair)
    for key, gain in pair.gains.items():
        names = [f"{key}_{owner}" for owner in gain.owners]
        derivatives = (_format_derivative(pair, format_name(name), pair.state_indices[name]) for name in names)
        document.add_equations(list(zip(derivatives, gain.right_hand_sides, strict=True)))
    errors = {name: make_name(f"e_{name}") for name in drive.names}
    _add_jumps(document, pair, errors)


def _add_jumps(document: EquationDocument, model: Any, renamed: dict[str, Expr] | None = None) -> None:
    """Add the impulses and events of `model`. `renamed` gives the signal that each state's name stands for."""
    signals = renamed or {name: make_name(name) for name in model.names if model.impulses}
    for train in model.impulses:
        values = (value.substitute_names(signals) for value in model.build_impulse_map(train))
        jumps = [(x, value) for x, value in zip(signals.values(), values, strict=True) if value != x]
        if train.every is None:
            times = rf"t \in \{{{', '.join(map(format_formula, train.times.get_entries()[:MAX_ROW_COUNT]))}"
            times += r", \ldots\}" if train.times.numbers.size > MAX_ROW_COUNT else r"\}"
        else:
            first = format_formula(train.first.get_entry(())) if train.first else "t_0"
            times = rf"t = {first} + k \cdot {format_factor(train.every.get_entry(()))}"
        document.add_equations(
            [(f"{format_name(x.value)}(t^+)", value) for x, value in jumps], rf"\text{{at }} {times}"
        )
    for event, conditions, assignments in model.law.events if renamed else model.resolved_events:
        for condition, assignment in list(zip(conditions, assignments, strict=True))[:MAX_ROW_COUNT]:
            sides = [(f"{format_name(x)}(t^+)", value) for x, value in assignment.items()]
            sides += [(r"\mathrm{stop}", ONE)] * event.terminal
            document.add_equations(sides, rf"\text{{when }} {format_condition(condition)}")

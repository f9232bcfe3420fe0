"""Exact rewriting of a `System` as a `Network`, and of a `FormulaControl` as a structured controller.

Only the ring axioms are used, and no constant is folded, so the result has the same right-hand side in exact
arithmetic. A term that is no coefficient times a function of one state becomes part of the input.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, make_name, make_operation, sum_terms
from neurodyn.expressions.products import cancel_opposite_terms, multiply_factors, split_factors
from neurodyn.expressions.tree import ONE, ZERO
from neurodyn.model.activations import Activation, multilevel, to_activation
from neurodyn.model.base import Model
from neurodyn.model.control_wrappers import unwrap_controller
from neurodyn.model.controllers import (
    AdaptiveControl,
    Controller,
    DelayedFeedback,
    FixedTimeControl,
    FormulaControl,
    LinearControl,
)
from neurodyn.model.coupling import Coupling
from neurodyn.model.drive_response import DriveResponse
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.lookups import HISTORY_OPERATIONS, get_delay
from neurodyn.model.network import Network
from neurodyn.model.system import System

MAX_WEIGHT_COUNT = 50_000_000  # entries of all weight matrices of a recognized network
_X, _TIME = make_name("x"), make_name("t")


class _Signal(NamedTuple):
    """`activation`, a formula in x, of `state` or its derivative at t - `delay`.

    `kernel` is (kernel, window), or None.
    """

    state: str
    activation: Expr = _X
    delay: Expr = ZERO
    kernel: tuple[Expr, Expr] | None = None
    is_derivative: bool = False


type _Terms = dict[_Signal | None, Expr]  # the coefficient of each signal; None has the sum of all other terms
type _Edges = list[tuple[int, int, _Signal, Expr]]  # receiver, sender, signal and weight


def recognize_model(model: Model) -> Model:
    """Return `model` with a network in place of a `System`, and with any equal controller for a `FormulaControl`."""
    if isinstance(model, System):
        return recognize_network(model)
    if isinstance(model, DriveResponse):
        if isinstance(model.network, System):
            return recognize_model(model.replace(network=recognize_network(model.network)))
        inner, wrappers = unwrap_controller(model.controller)
        with suppress(ModelError):  # the controller's constructor may be stricter, as for a negative rate
            pair = model.replace(controller=inner) if wrappers and isinstance(inner, FormulaControl) else model
            if isinstance(inner, FormulaControl) and (controller := recognize_controller(pair)):
                for wrapper in wrappers:
                    controller = replace(wrapper, controller=controller)  # type: ignore[type-var]
                return model.replace(controller=controller)
    return model


def recognize_network(system: System) -> Network:
    """Return the network with the equations, order and impulses of `system`."""
    decay, inputs = [], []
    edges: _Edges = []
    for i, (state, rhs) in enumerate(zip(system.names, system.right_hand_sides, strict=True)):
        if "x" in system.params:  # it would be shadowed in an activation
            rhs = rhs.substitute_names({"x": system.params["x"]})
        terms = _collect_terms(rhs, system.state_indices)
        decay.append(-terms.pop(_Signal(state), ZERO))
        inputs.append(terms.pop(None, ZERO))
        edges += [(i, system.state_indices[signal.state], signal, w) for signal, w in terms.items() if signal]
    couplings = _build_couplings(edges, system.size)
    return Network(decay, couplings, inputs, system.order, system.params, None, system.impulses, system.names)


def recognize_controller(pair: DriveResponse) -> Controller | None:
    """Return a structured controller that equals the `FormulaControl` of `pair`, or None."""
    network = pair.network
    if network.algebra:
        return None
    errors = {f"e_{x}": j for j, x in enumerate(network.names)}
    responses = {f"y_{x}": j for j, x in enumerate(network.names)}
    states = {*errors, *responses, *network.names}
    p, sign = [], []
    error_edges: _Edges = []
    difference_edges: _Edges = []
    for i, (state, control) in enumerate(zip(network.names, pair.control, strict=True)):
        sign_gain, remainder = _split_sign_terms(control.rewrite_nodes(_rewrite_difference), f"e_{state}")
        terms = _collect_terms(remainder, states)
        p.append(terms.pop(_Signal(f"e_{state}"), ZERO))
        sign.append(sign_gain - terms.pop(_Signal(f"e_{state}", make_operation("sign", _X)), ZERO))
        if terms.pop(None, ZERO) != ZERO or any(w.get_free_names() & states for w in terms.values()):
            return None
        for signal, weight in list(terms.items()):
            assert signal is not None
            if signal.delay.get_free_names() & states or signal.is_derivative:
                return None
            if signal.state in errors:
                error_edges.append((i, errors[signal.state], signal, terms.pop(signal)))
            elif signal.state in responses:
                drive_weight = terms.pop(signal._replace(state=signal.state.removeprefix("y_")), ZERO)
                if cancel_opposite_terms(weight + drive_weight) != ZERO:
                    return None
                if signal == _Signal(f"y_{state}"):
                    p[-1] += terms.pop(signal)
                else:
                    difference_edges.append((i, responses[signal.state], signal, terms.pop(signal)))
        if terms:
            return None
    if pair.gains:
        return None if error_edges or difference_edges else _recognize_adaptive_control(pair, p, sign)
    edges = error_edges + difference_edges
    if len(couplings := _build_couplings(edges, pair.law.network.n)) > 1:
        return None
    if not couplings:
        return _recognize_fixed_time_control(pair, p, sign) or LinearControl(p, 0.0, sign)
    is_undelayed = all(signal.delay == ZERO and not signal.kernel for _, _, signal, _ in edges)
    if is_undelayed and all(signal.activation == _X for _, _, signal, _ in error_edges):
        return LinearControl(p, couplings[0].matrices[0], sign, couplings[0].activation)
    return None if difference_edges or set(sign) != {ZERO} else DelayedFeedback([-gain for gain in p], couplings[0])


def _split_sign_terms(control: Expr, error: str) -> tuple[Expr, Expr]:
    """Return (gain, remainder) with `control` = remainder - gain sign(`error`). The gain may depend on the states."""
    switch, gains, others = make_operation("sign", make_name(error)), [], []
    for term in control.args if control.op == "add" else (control,):
        sign, factors = split_factors(term)
        if switch in factors:
            factors.remove(switch)
            gains.append(multiply_factors(-sign, factors))
        else:
            others.append(term)
    return sum_terms(gains), sum_terms(others)


def _recognize_fixed_time_control(pair: DriveResponse, p: list[Expr], sign: list[Expr]) -> FixedTimeControl | None:
    """Match each of `sign` with k1 |e|^a + k2 |e|^b plus other terms, for common constants 0 < a < 1 < b."""
    remainders, power_gains = [], []
    for state, gain in zip(pair.network.names, sign, strict=True):
        remainder, gains = ZERO, defaultdict[Expr, Expr](lambda: ZERO)
        base = make_operation("abs", make_name(f"e_{state}"))
        for term in gain.args if gain.op == "add" else (gain,):
            term_sign, factors = split_factors(term)
            powers = [f for f in factors if f.op == "pow" and f.args[0] == base]
            if len(powers) == 1 and powers[0].args[1].get_free_names() <= set(pair.params):
                factors.remove(powers[0])
                gains[powers[0].args[1]] += multiply_factors(term_sign, factors)
            else:
                remainder += term
        remainders.append(remainder)
        power_gains.append(gains)
    if len(exponents := list(power_gains[0])) != 2 or any(gains.keys() != {*exponents} for gains in power_gains):
        return None
    values = FormulaArray.from_value(exponents, "controller.u").evaluate_constant(pair.params)
    if not 0 < values.min() < 1 < values.max():
        return None
    exponents = [exponents[k] for k in values.argsort()]
    return FixedTimeControl(p, remainders, [[gains[power] for gains in power_gains] for power in exponents], exponents)


def _recognize_adaptive_control(pair: DriveResponse, p: list[Expr], sign: list[Expr]) -> AdaptiveControl | None:
    """Match `p` and `sign` with a constant plus a multiple of one gain, which integrates e^2 and |e|, respectively."""
    gains = {
        f"{key}_{owner}": (rhs, start)
        for key, gain in pair.gains.items()
        for owner, rhs, start in zip(gain.owners, gain.right_hand_sides, gain.start.get_entries(), strict=True)
    }
    arguments: dict[str, list[Expr]] = defaultdict(list)
    unused_gains = set(gains)
    laws = (("gain", p, (_X**2, _X * _X), -ONE), ("sign", sign, (make_operation("abs", _X),), ONE))
    for key, coefficients, integrands, orientation in laws:
        for state, coefficient in zip(pair.network.names, coefficients, strict=True):
            terms, rate = _collect_terms(coefficient, gains), ZERO
            start = terms.pop(None, ZERO)
            for signal, factor in terms.items():
                if signal is None or signal != _Signal(signal.state) or len(terms) > 1:
                    return None
                rhs, gain_start = gains[signal.state]
                law = _collect_terms(rhs.rewrite_nodes(_rewrite_difference), {f"e_{state}"})
                if not law.keys() <= {_Signal(f"e_{state}", integrand) for integrand in integrands}:
                    return None
                rate, start = orientation * factor * sum_terms(law.values()), start + factor * gain_start
                unused_gains.discard(signal.state)
                if not factor.get_free_names() <= set(pair.params):
                    return None
            if not rate.get_free_names() | start.get_free_names() <= set(pair.params):
                return None
            arguments[key].append(start)
            arguments[f"{key}_rate"].append(rate)
    return None if unused_gains else AdaptiveControl(**arguments, order=next(iter(pair.gains.values())).order)


def _rewrite_difference(node: Expr) -> Expr:
    """Write y_x1 - x1 as e_x1, if both are read at the same time."""
    if node.op == "add" and len(node.args) == 2 and node.args[0].op in ("name", "delayed"):
        response, state = node.args[0], node.args[0].value.removeprefix("y_")
        if response.value != state and node.args[1] == -Expr(response.op, response.args, state):
            return Expr(response.op, response.args, f"e_{state}")
    return node


def _collect_terms(expr: Expr, states: Collection[str]) -> _Terms:
    """Write `expr` as a sum of coefficients times signals of `states`."""
    coefficients: dict[_Signal | None, list[Expr]] = defaultdict(list)
    for coefficient, signal in _expand_terms(expr, ONE, states):
        coefficients[signal].append(coefficient)
    return {signal: sum_terms(terms) for signal, terms in coefficients.items()}


def _expand_terms(expr: Expr, scale: Expr, states: Collection[str]) -> Iterator[tuple[Expr, _Signal | None]]:
    """Yield the (coefficient, signal) pairs whose products add up to `scale` times `expr`."""
    for term in expr.args if expr.op == "add" else (expr,):
        sign, factors = split_factors(term)
        dependent = [factor for factor in factors if _find_inputs(factor, states) - {_TIME}]
        signals = [factor for factor in dependent if not _is_switched_weight(factor, states)] or dependent
        if len(signals) > 1 and not _match_signal(multiply_factors(1, signals), states):
            signals = _select_signal_factor(signals, states)
        coefficient = scale * multiply_factors(sign, [factor for factor in factors if factor not in signals])
        if len(signals) == 1:  # of equal factors, the others belong to the coefficient
            coefficient = coefficient * multiply_factors(1, signals * (factors.count(signals[0]) - 1))
        body = multiply_factors(1, signals)
        signal = _match_signal(body, states)
        if body.op == "add" and not (signal and sum(arg.has_operation(["abs", "min", "max"]) for arg in body.args) > 1):
            yield from _expand_terms(body, coefficient, states)  # but |x + 1| - |x - 1| is one activation
        elif body.op == "distributed":
            yield from _expand_integral(body, coefficient, states)
        else:
            yield (coefficient, signal) if signal else (coefficient * body, None)


def _select_signal_factor(factors: list[Expr], states: Collection[str]) -> list[Expr]:
    """Return the one of `factors`, if any, that is expanded into signals. The others become its coefficient.

    A sum in one state that multiplies a sum in several is an amplification, as in a Cohen-Grossberg network.
    """
    signals = [factor for factor in factors if _match_signal(factor, states)]
    sums = [factor for factor in factors if factor.op == "add" and factor not in signals]
    return sums[-1:] if sums and signals and signals[-1].op == "add" else signals[-1:]


def _expand_integral(node: Expr, scale: Expr, states: Collection[str]) -> list[tuple[Expr, _Signal | None]]:
    """Move constant coefficients out of the distributed delay `node`, and multiply them by `scale`."""
    kernel, integrand, window = node.args
    terms: list[tuple[Expr, _Signal | None]] = []
    for weight, signal in _expand_terms(integrand, ONE, states):
        if not signal or signal.kernel or _find_inputs(weight, states) or _find_inputs(signal.delay, states):
            return [(scale * node, None)]
        terms.append((scale * weight, signal._replace(kernel=(kernel, window))))
    return terms


def _find_inputs(expr: Expr, states: Collection[str]) -> set[Expr]:
    """Return the outermost nodes of `expr` that are t, one of `states`, a delayed state or an integral."""
    if expr.op in HISTORY_OPERATIONS or expr == _TIME or (expr.op == "name" and expr.value in states):
        return {expr}
    return set().union(*(_find_inputs(arg, states) for arg in expr.args))


def _is_switched_weight(factor: Expr, states: Collection[str]) -> bool:
    return factor.op == "where" and not any(_find_inputs(arg, states) - {_TIME} for arg in factor.args[1:])


def _match_signal(expr: Expr, states: Collection[str]) -> _Signal | None:
    """Return `expr` as a signal, if it is a function of one current or delayed state and of nothing else."""
    inputs = _find_inputs(expr, states)
    if len(inputs) != 1:
        return None
    is_derivative = (lookup := inputs.pop()).op == "derivative"
    if (state := (lookup.args[0] if is_derivative else lookup).value) not in states:
        return None

    def abstract_lookup(node: Expr) -> Expr:
        return _X if node == lookup else node.with_args(map(abstract_lookup, node.args))

    return _Signal(state, abstract_lookup(expr), get_delay(lookup), None, is_derivative)


@lru_cache(maxsize=1024)
def _make_activation(formula: Expr) -> tuple[Activation, Expr]:
    """Return (f, sign) with `formula` = sign f. A built-in f has proved properties."""
    if formula.op == "sin" and formula.args[0].op == "mul" and formula.args[0].args[0].value in range(1, 2000, 2):
        candidate = multilevel(int(formula.args[0].args[0].value + 1) // 2)
        if candidate.expr in (formula, -formula):
            return candidate, ONE if candidate.expr == formula else -ONE
    return to_activation(str(formula)), ONE


def _build_couplings(edges: _Edges, n: int) -> list[Coupling]:
    """Group `edges` between `n` neurons by activation and kernel, with at most one edge for each connection."""
    groups: dict[tuple[object, ...], dict[tuple[int, int], tuple[_Signal, Expr]]] = defaultdict(dict)
    for i, j, signal, weight in edges:
        key, layer = (signal.activation, signal.kernel, signal.delay == ZERO, signal.is_derivative), 0
        while (i, j) in groups[*key, layer]:
            layer += 1
        groups[*key, layer][i, j] = signal, weight
    if len(groups) * n * n > MAX_WEIGHT_COUNT:
        raise ModelError(f"its weight matrices would have more than {MAX_WEIGHT_COUNT:,} entries")
    couplings = []
    for group in groups.values():
        indices, (signals, weights) = list(group), zip(*group.values(), strict=True)
        (activation, sign), delays = _make_activation(signals[0].activation), [signal.delay for signal in signals]
        kernel, window = signals[0].kernel or (None, None)
        couplings.append(
            Coupling(
                _build_matrix(indices, [weight if sign == ONE else -weight for weight in weights], n),
                activation,
                delays[0] if len(set(delays)) == 1 else _build_matrix(indices, delays, n),
                kernel,
                None if window is None or window.value == math.inf else window,
                signals[0].is_derivative,
            )
        )
    return couplings


def _build_matrix(indices: Sequence[tuple[int, int]], entries: Sequence[Expr], n: int) -> FormulaArray:
    numbers = np.zeros((n, n))
    formulas: dict[tuple[int, ...], Expr] = {}
    for index, entry in zip(indices, entries, strict=True):
        if entry.op == "number" and math.isfinite(entry.value):
            numbers[index] = entry.value
        else:
            formulas[index] = entry
    return FormulaArray(numbers, formulas, "weights")

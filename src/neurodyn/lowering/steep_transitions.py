"""Smooth approximations of discontinuous terms, such as tanh(1e10 g), g/(|g| + 1e-12) and g/(norm(g) + 1e-12).

A state that such a term holds in a layer far thinner than its tolerance cannot be resolved there, and slides as on the
discontinuity. They are recognized by their values, so that equal formulas are treated alike. The width of a layer is
in the units of g, so only the run can compare it with the tolerance. A penalty such as 1e10 max(g, 0) is a
transition from zero to a large bound; a step that slides ends where the state leaves the layer.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from neurodyn.expressions import Expr, evaluate_formula, make_name, make_operation
from neurodyn.lowering.discontinuous_forms import multiply_factors, split_leading_factor, split_product

_MAX_WIDTH = 1e-6  # of a layer that is recognized
_LAYER_ERROR = 0.01  # beyond its layer, a term is within this fraction of its limit
_MIN_PENALTY_GAIN, _MAX_PENALTY = 1e8, 1e6
_DISTANCES = np.logspace(-40, 12, 209)
_VARIABLE = make_name("g")
_SATURATING_OPERATIONS = frozenset({"tanh", "sigmoid", "erf", "atan", "min", "max"})


class Transition(NamedTuple):
    """A monotone function of `guard` that is near center + amplitude sign(guard) where |guard| exceeds `width`."""

    guard: Expr
    shape: Expr  # the function, of the name g
    center: float
    amplitude: float
    width: float


class Norm(NamedTuple):
    """A function of the vector `components` that is near `shape` where their length exceeds `width`."""

    components: list[Expr]
    shape: Expr  # positive and homogeneous, of the names 0, 1, ...
    degree: float
    width: float


def has_extreme_number(expr: Expr) -> bool:
    """Whether `expr` has a number that could make a layer narrower than `_MAX_WIDTH`."""
    return any(
        node.op == "number" and node.value and not 1e-6 <= abs(node.value) <= 1e6 for node in expr.iterate_nodes()
    )


def replace_transitions(expr: Expr, replace: Callable[[Expr, Transition], Expr]) -> Expr:
    """`expr` with replace(term, transition) for each innermost steep term."""

    def rewrite_node(node: Expr) -> Expr:
        if node.op not in (*_SATURATING_OPERATIONS, "mul", "div") or not has_extreme_number(node):
            return node
        factors = split_product(node)
        for guard in dict.fromkeys(guard for guard in _iterate_guards(node) if guard.op != "abs"):
            shapes = [(_substitute_guard(base, guard), exponent) for base, exponent in factors]
            members = [k for k, shape in enumerate(shapes) if multiply_factors([shape]).get_free_names() == {"g"}]
            transition = _measure_transition(guard, multiply_factors(shapes[k] for k in members)) if members else None
            if members and not transition:
                members += [k for k, (base, exponent) in enumerate(factors) if base.op == exponent.op == "number"]
                transition = _measure_penalty(guard, multiply_factors(shapes[k] for k in members))
            if transition:
                term = replace(multiply_factors(factors[k] for k in members), transition)
                return multiply_factors(each for k, each in enumerate(factors) if k not in members) * term
        return node

    return expr.rewrite_nodes(rewrite_node)


def _iterate_guards(expr: Expr) -> Iterator[Expr]:
    """The normalized arguments of the functions in `expr`."""
    for node in expr.iterate_nodes():
        if node.op in (*_SATURATING_OPERATIONS, "exp", "abs", "pow"):
            yield from (split_leading_factor(arg)[0] for arg in node.args if arg.get_free_names())


def _substitute_guard(expr: Expr, guard: Expr) -> Expr:
    if expr.op == "number":
        return expr
    normalized, factor = split_leading_factor(expr)
    return (
        factor * _VARIABLE
        if normalized == guard
        else expr.with_args(_substitute_guard(arg, guard) for arg in expr.args)
    )


def _measure_transition(guard: Expr, shape: Expr) -> Transition | None:
    values = evaluate_formula(shape, {"g": np.outer([-1, 1], _DISTANCES)})
    low, high = values[:, -1].tolist()
    if not np.isfinite(values).all() or low == high:
        return None
    fractions = (2 * values - low - high) / (high - low)
    deviations = 1 - fractions * [[-1], [1]]
    is_monotone = (np.diff(deviations) <= 1e-12).all() and (deviations[:, -20] < 1e-12).all()
    width = _measure_width(deviations)
    return (
        Transition(guard, shape, (low + high) / 2, (high - low) / 2, width)
        if is_monotone and width <= _MAX_WIDTH
        else None
    )


def _measure_penalty(guard: Expr, shape: Expr) -> Transition | None:
    slopes = evaluate_formula(shape, {"g": np.outer([-1, 1], _DISTANCES)}) / _DISTANCES
    low, high = slopes[:, -1].tolist()
    if (low and high) or not _MIN_PENALTY_GAIN <= abs(low + high) < np.inf or not np.allclose(slopes, slopes[:, -1:]):
        return None
    width = min(1 / _MIN_PENALTY_GAIN, _MAX_PENALTY / abs(low + high))
    return Transition(guard, shape, width * (low + high) / 2, width * (high - low) / 2, width)


def _measure_width(deviations: np.ndarray) -> float:
    """The distance from which on all `deviations`, of shape (direction, distance), are below `_LAYER_ERROR`."""
    is_inside = ~(np.abs(deviations) < _LAYER_ERROR).all(axis=0)
    return float(2 * _DISTANCES[is_inside].max(initial=0.0))


def find_norm(expr: Expr) -> Norm | None:
    """`expr` as a power of a norm of two or more components, such as |x| + |y| or x^2 + x y + y^2 + 1e-20."""
    components: dict[Expr, int] = {}
    offsets: list[float] = []

    def extract_component(node: Expr) -> Expr:
        component, factor = split_leading_factor(node)
        return factor * Expr("name", (), components.setdefault(component, len(components)))

    def extract_shape(node: Expr, keeps_offsets: bool) -> Expr:
        def extract_operand(arg: Expr) -> Expr:
            return extract_component(arg) if arg.op in ("add", "name") else extract_shape(arg, keeps_offsets)

        if node.op in ("add", "max"):
            offsets.extend(arg.value for arg in node.args if arg.op == "number")
            args = [extract_shape(arg, keeps_offsets) for arg in node.args if keeps_offsets or arg.op != "number"]
            return node.with_args(args) if len(args) > 1 else args[0]
        if node.op == "abs":
            return make_operation("abs", extract_component(node.args[0]))
        if node.op in ("neg", "sqrt") or (node.op == "pow" and node.args[1].op == "number" and node.args[1].value % 1):
            return node.with_args(extract_shape(arg, keeps_offsets) for arg in node.args)
        if node.op in ("mul", "div", "pow"):
            return node.with_args(map(extract_operand, node.args))
        return node if node.op == "number" else extract_component(node)

    shape = extract_shape(expr, False)
    count = len(components)
    if count < 2 or not all(0 < offset <= _MAX_WIDTH for offset in offsets):
        return None
    directions = np.hstack([np.eye(count), -np.eye(count), np.random.default_rng(0).normal(size=(count, 200))])
    directions /= np.linalg.norm(directions, axis=0)
    values, doubled = (evaluate_formula(shape, dict(enumerate(scale * directions))) for scale in (1, 2))
    if not (values > 0).all():
        return None
    degree, width = round(float(np.log2(doubled[0] / values[0])), 9), 0.0
    if degree <= 0 or not np.allclose(doubled / values, 2**degree, 1e-8, 0):
        return None
    if offsets:
        points = dict(enumerate(directions[:, -20:, None] * _DISTANCES))
        with np.errstate(all="ignore"):
            width = _measure_width(
                evaluate_formula(extract_shape(expr, True), points) / evaluate_formula(shape, points) - 1
            )
    return Norm(list(components), shape, degree, width) if width <= _MAX_WIDTH else None

"""The equations of a real model as formulas in plain names, and enclosures of their Jacobian.

By the mean value theorem, applied to one argument at a time, the error e between two solutions satisfies

    D e_i = sum over edges (i, j) of J(t) e_j(t - delay),

where each J(t) lies in the edge's interval, and an edge may also have a kernel.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurodyn.certificates.errors import InconclusiveError, SkipError
from neurodyn.certificates.structure import features
from neurodyn.certificates.structure.formulas import build_controls, build_right_hand_sides, enclose_uncertain_weights
from neurodyn.certificates.structure.kernels import KernelMoments, get_kernel_moments
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.expressions import Expr, make_name, make_operation, sum_terms
from neurodyn.expressions.products import cancel_opposite_terms, multiply_factors, split_factors
from neurodyn.expressions.ranges.identities import replace_remainder
from neurodyn.expressions.ranges.scalar import REAL_LINE, Range, enclose_formula, enclose_operation
from neurodyn.expressions.ranges.slopes import enclose_slopes
from neurodyn.expressions.ranges.subdivision import enclose_difference_quotients, enclose_range, is_defined
from neurodyn.expressions.tree import ONE, ZERO
from neurodyn.model.lookups import get_delay
from neurodyn.numerics.floating_point import multiply_up
from neurodyn.numerics.intervals import Interval

COVERS = features.DELAYS | (features.COEFFICIENTS - {features.MEMRISTIVE}) | {features.KERNEL}
CONTROL_FEATURES = frozenset(
    {
        features.RESPONSE,
        features.TARGET,
        features.LINEAR,
        features.FEEDBACK,
        features.FORMULA_CONTROL,
        features.FIXED_TIME,
    }
)


class Edge(NamedTuple):
    """The dependence of the equation `row` on the state `col` at t - `delay`, convolved with any `kernel`."""

    row: int
    col: int
    delay: Expr = ZERO
    kernel: KernelMoments | None = None

    @property
    def is_instantaneous_loop(self) -> bool:
        return self == Edge(self.row, self.row)


type Jacobian = dict[Edge, Range]


class _Lookup(NamedTuple):
    state: str
    delay: Expr
    kernel: KernelMoments | None


@dataclass(frozen=True)
class _Integral:
    kernel: KernelMoments
    integrand: Expr


class Equations:
    """The right-hand sides of `problem`, each the product of an entry of `amplifications` and one of `rows`.

    If `is_factored`, an amplification holds the factors of the right-hand side that are proved positive; otherwise it
    is 1. `controls` are added to the response. Each delayed state and integral is replaced by a name. So is each
    sinusoid of t and each fractional part of a function of t: `oscillators` has their formulas by name.
    """

    def __init__(self, problem: CertificationProblem, is_factored: bool = False) -> None:
        self.problem, self.size = problem, problem.net.size
        self.oscillators: dict[str, Expr] = {}
        self._lookups: dict[str, _Lookup] = {}
        self._integrals: dict[str, _Integral] = {}
        self._constant_ranges = enclose_uncertain_weights(problem)
        self._error_indices = {f"e_{x}": j for x, j in problem.net.state_indices.items() if problem.drive_response}
        self.rows = [self._abstract_formula(rhs) for rhs in problem.compute_once(build_right_hand_sides)]
        self.controls = [self._abstract_formula(u) for u in problem.compute_once(build_controls)]
        self.amplifications = [ONE] * self.size
        if problem.drive_response:
            self._require_vanishing_controls()
        elif is_factored:
            ranges = self.build_ranges()
            for i, row in enumerate(self.rows):
                self.amplifications[i], self.rows[i] = _split_amplification(row, ranges)

    def replace_rows(self, rows: list[Expr]) -> Equations:
        """Return these equations with other `rows` in the same names."""
        equations = copy(self)
        equations.rows = rows
        for key in ("edges", "_dependencies"):
            vars(equations).pop(key, None)
        return equations

    def build_ranges(self, box: Interval | None = None, has_remote_past: bool = False) -> dict[str, Range]:
        """Return the range of each name while the states stay in `box`, by default the whole space.

        With `has_remote_past`, a kernel of infinite support also reads states outside `box`.
        """
        ranges = {**self._constant_ranges, "t": self.problem.bounds.time_domain["t"]}
        for name, (state, _, kernel) in self._lookups.items():
            j = self.problem.net.state_indices.get(state)
            if box is None or j is None or (has_remote_past and kernel and kernel.window == math.inf):
                ranges[name] = REAL_LINE
            else:
                ranges[name] = float(box.lo[j]), float(box.hi[j])
        for name, integral in self._integrals.items():
            magnitude = enclose_formula(make_operation("abs", integral.integrand), {**ranges, "t": REAL_LINE})[1]
            bound = float(multiply_up(magnitude, integral.kernel.bound_moment(0.0)))
            ranges[name] = -bound, bound
        return ranges

    def require_defined(self, ranges: Mapping[str, Range]) -> None:
        """Raise `InconclusiveError` unless every formula is defined throughout `ranges`, and causal."""
        for _, delay, kernel in self._lookups.values():
            self.enclose_delay(Edge(0, 0, delay, kernel))
        if not all(integral.kernel.bound_moment(0.0) < math.inf for integral in self._integrals.values()):
            raise InconclusiveError("the integral under a kernel is not shown to converge")
        past_ranges = {**ranges, "t": REAL_LINE}
        if not (
            all(is_defined(expr, "t", ranges) for expr in (*self.rows, *self.amplifications, *self.controls))
            and all(is_defined(integral.integrand, "t", past_ranges) for integral in self._integrals.values())
        ):
            raise InconclusiveError("a right-hand side is not shown to be defined for all states in question")

    def enclose_jacobian(
        self, ranges: Mapping[str, Range], phase_ranges: Mapping[str, Range] | None = None
    ) -> Jacobian:
        """Enclose the slopes of `rows` and `controls` on `ranges`, in which `require_defined` must hold.

        `phase_ranges` narrows the ranges of `oscillators` at the current time, and so does not apply in an integrand.
        """
        jacobian: Jacobian = {}
        current_ranges, past_ranges = {**ranges, **(phase_ranges or {})}, {**ranges, "t": REAL_LINE}
        phase_names = set(phase_ranges or ())
        for edge, chain in self._dependencies:
            formula, name = chain[0]
            # Term by term, an oscillator is a constant factor of a cached enclosure.
            terms = formula.args if phase_ranges and formula.op == "add" else (formula,)
            slopes = enclose_operation(
                Expr("add"), [enclose_slopes(term, name, current_ranges, phase_names) for term in terms]
            )
            for integrand, name in chain[1:]:
                slopes = enclose_operation(Expr("mul"), [slopes, enclose_slopes(integrand, name, past_ranges)])
            add_slopes(jacobian, edge, slopes)
        return jacobian

    def enclose_delay(self, edge: Edge) -> Range:
        """Enclose the delay of `edge`, and require it to be nonnegative."""
        return self.problem.compute_once(_enclose_delay, edge.delay, edge.kernel is not None)

    def bound_delay_slope(self, edge: Edge) -> float:
        """Return a nonnegative upper bound on the derivative of the delay of `edge`."""
        if edge.delay.get_free_names() - {"t"}:
            return math.inf
        time_domain = {} if edge.kernel else self.problem.bounds.time_domain
        return max(enclose_difference_quotients(edge.delay, "t", time_domain)[1], 0.0)

    @cached_property
    def edges(self) -> list[Edge]:
        return list(dict.fromkeys(edge for edge, _ in self._dependencies))

    @property
    def has_state_dependent_delay(self) -> bool:
        """Whether a delay differs between two solutions. A control may also read the drive at such a delay."""
        return any(edge.delay.get_free_names() - {"t"} for edge in self.edges) or any(
            lookup.delay.get_free_names() & self._error_indices.keys() for lookup in self._lookups.values()
        )

    @property
    def has_state_dependent_amplification(self) -> bool:
        return any(a.get_free_names() & {*self._lookups, *self._integrals} for a in self.amplifications)

    @property
    def is_autonomous(self) -> bool:
        """Whether `rows` depend on time through their delays only."""
        formulas = (*self.rows, *(integral.integrand for integral in self._integrals.values()))
        return not any(expr.get_free_names() & {"t", *self.oscillators} for expr in formulas)

    @property
    def coefficient_oscillators(self) -> dict[str, Expr]:
        """The `oscillators` that share a term with a state."""
        names = set[str]().union(*(chain[0][0].get_free_names() for _, chain in self._dependencies))
        return {name: expr for name, expr in self.oscillators.items() if name in names}

    def is_equilibrium(self, point: np.ndarray) -> bool:
        """Whether every row is exactly zero at `point`, at all times."""
        if any(term.role == "difference" for term in self.problem.terms):  # `rows` include a part of the control
            return False
        ranges = self.build_ranges(Interval(point))
        return all(enclose_formula(row, ranges) == (0, 0) for row in self.rows)

    @cached_property
    def _dependencies(self) -> list[tuple[Edge, list[tuple[Expr, str]]]]:
        """Each edge with its chain of (formula, name): the terms of a row, and then those of any integrand."""
        dependencies = []
        for formulas, indices in ((self.rows, self.problem.net.state_indices), (self.controls, self._error_indices)):
            for i, formula in enumerate(formulas):
                for outer in _group_terms_by_name(formula):
                    integral = self._integrals.get(outer[1])
                    chains = (
                        [[outer, inner] for inner in _group_terms_by_name(integral.integrand)]
                        if integral
                        else [[outer]]
                    )
                    for chain in chains:
                        if (lookup := self._lookups.get(chain[-1][1])) and lookup.state in indices:
                            dependencies.append((Edge(i, indices[lookup.state], lookup.delay, lookup.kernel), chain))
        return dependencies

    def _require_vanishing_controls(self) -> None:
        def set_error_to_zero(node: Expr) -> Expr:
            if node.op in ("name", "delayed") and node.value in self._error_indices:
                return ZERO
            return cancel_opposite_terms(sum_terms(node.args)) if node.op == "add" else node

        values = [
            self._abstract_formula(u.rewrite_nodes(set_error_to_zero))
            for u in self.problem.compute_once(build_controls)
        ]
        ranges = self.build_ranges()
        if any(enclose_formula(value, ranges) != (0, 0) for value in values):
            raise InconclusiveError("the control is not shown to vanish with the error")

    def _abstract_formula(self, expr: Expr, kernel: KernelMoments | None = None) -> Expr:
        """Replace the lookups, integrals and oscillators of `expr` by names. `kernel` is the enclosing one."""
        state_indices = self.problem.net.state_indices
        if expr.op == "delayed" or (
            expr.op == "name" and (expr.value in state_indices or expr.value in self._error_indices)
        ):
            lookup = _Lookup(expr.value, get_delay(expr), kernel)
            name = expr.value if lookup[1:] == (ZERO, None) else f"{expr} {kernel and (kernel.expr, kernel.window)}"
            self._lookups[name] = lookup
            return make_name(name)
        if expr.op == "derivative":
            raise SkipError("does not cover the derivative of a state")
        if expr.op == "distributed":
            window = expr.args[2]
            min_window, max_window = (math.inf,) * 2 if window.value == math.inf else enclose_formula(window, {})
            if kernel or min_window < 0:
                raise SkipError("does not cover nested integrals or negative windows")
            moments = get_kernel_moments(expr.args[0], max_window)
            self._integrals[str(expr)] = _Integral(moments, self._abstract_formula(expr.args[1], moments))
            return make_name(str(expr))
        if expr.op in ("sin", "cos") and self._is_function_of_time(expr, kernel):
            return self._add_oscillator(expr, (-1.0, 1.0))
        if expr.op == "add":

            def abstract_remainder(dividend: Expr, modulus: Expr) -> Expr:
                quotient = make_operation("div", dividend, modulus)
                floor = make_operation("floor", quotient)
                if self._is_function_of_time(quotient, kernel):
                    return modulus * self._add_oscillator(floor, (0.0, 1.0))
                return Expr("mul", (ONE, dividend)) - modulus * floor  # the factor prevents another match

            expr = replace_remainder(expr, abstract_remainder)
        return expr.with_args(self._abstract_formula(arg, kernel) for arg in expr.args)

    def _is_function_of_time(self, expr: Expr, kernel: KernelMoments | None) -> bool:
        time_domain = {} if kernel else self.problem.bounds.time_domain
        return (
            expr.get_free_names() == {"t"}
            and not expr.has_operation(["distributed"])
            and is_defined(expr, "t", time_domain)
        )

    def _add_oscillator(self, expr: Expr, values: Range) -> Expr:
        """Name `expr`: a sine or cosine, or floor(u) for the fractional part of u."""
        self.oscillators[str(expr)], self._constant_ranges[str(expr)] = expr, values
        return make_name(str(expr))


def add_slopes(jacobian: Jacobian, edge: Edge, slopes: Range) -> None:
    """Add `slopes` to the entry `edge` of `jacobian`."""
    jacobian[edge] = enclose_operation(Expr("add"), [jacobian[edge], slopes]) if edge in jacobian else slopes


def _enclose_delay(problem: CertificationProblem, delay: Expr, is_in_integrand: bool) -> Range:
    low, high = enclose_range(delay, "t", {}) if is_in_integrand else problem.bounds.enclose_values(delay)
    if low < 0:
        raise InconclusiveError(f"the delay {delay} is not shown to be nonnegative")
    return low, high


def _group_terms_by_name(expr: Expr) -> list[tuple[Expr, str]]:
    """Return, for each name in `expr`, the sum of the terms of `expr` that contain it, and the name."""
    groups: dict[str, list[Expr]] = defaultdict(list)
    for term in expr.args if expr.op == "add" else (expr,):
        for name in sorted(term.get_free_names()):
            groups[name].append(term)
    return [(sum_terms(terms), name) for name, terms in groups.items()]


def _split_amplification(row: Expr, ranges: Mapping[str, Range]) -> tuple[Expr, Expr]:
    """Return (a, g) with `row` = a g, where a holds the factors that are bounded away from zero, made positive."""
    sign, factors = split_factors(row)
    amplification, remaining = [], []
    for factor in factors:
        low, high = enclose_formula(factor, ranges)
        if (low > 0 or high < 0) and factor.get_free_names():
            amplification.append(factor if low > 0 else -factor)
            sign *= 1 if low > 0 else -1
        else:
            remaining.append(factor)
    return (multiply_factors(1, amplification), multiply_factors(sign, remaining)) if amplification else (ONE, row)

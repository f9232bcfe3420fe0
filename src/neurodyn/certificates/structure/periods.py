"""Exact common periods of the oscillators of `Equations`, and their ranges on each part of a period."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from neurodyn.expressions import Expr, differentiate_formula, make_name, sum_terms
from neurodyn.expressions.products import multiply_factors, split_factors
from neurodyn.expressions.ranges.identities import enclose_frequency
from neurodyn.expressions.ranges.scalar import Range, enclose_formula, enclose_operation
from neurodyn.expressions.tree import ZERO
from neurodyn.numerics.intervals import Interval
from neurodyn.numerics.multiprecision import enclose_fraction, iv, round_outward

_MAX_HARMONIC = 16


@dataclass(frozen=True)
class Period:
    """An enclosure `length` of one exact period of all `oscillators`, which are formulas by name."""

    length: Interval
    oscillators: Mapping[str, Expr]

    def is_period_of(self, expr: Expr) -> bool:
        """Whether `expr` has no variable outside the sinusoids in `oscillators`."""
        if expr.op in ("sin", "cos") and str(expr) in self.oscillators:
            return True
        return expr.op not in ("name", "delayed", "distributed") and all(map(self.is_period_of, expr.args))

    def enclose_oscillators(self, index: int, cell_count: int) -> dict[str, Range]:
        """Enclose each oscillator on the cell `index` of `cell_count` equal cells, in every period from t = 0."""
        times = Interval(index, index + 1) * self.length / cell_count
        time_range = {"t": (float(times.lo), float(times.hi))}
        ranges = {}
        for name, expr in self.oscillators.items():
            low, high = ranges[name] = enclose_formula(expr, time_range)
            if expr.op == "floor":  # it stands for the fractional part of its argument
                fraction = enclose_operation(Expr("add"), [enclose_formula(expr.args[0], time_range), (-low, -low)])
                ranges[name] = fraction if low == high else (0.0, 1.0)
        return ranges


def collect_sinusoids(formulas: Iterable[Expr]) -> dict[str, Expr]:
    """Return the sines and cosines in `formulas` that depend on t alone, by their names as oscillators."""
    nodes = (node for expr in formulas for node in expr.iterate_nodes())
    return {str(node): node for node in nodes if node.op in ("sin", "cos") and node.get_free_names() == {"t"}}


def extract_sinusoidal_decay(row: Expr, state: str, oscillators: Mapping[str, Expr]) -> tuple[Expr, float]:
    """Remove from `row` each term A sin(w t + phase) `state` with a constant A, for the sinusoids in `oscillators`.

    Return the remaining row, and an upper bound on the sum of |A/w|: the amplitude of their integral.
    """
    amplitude = Interval(0.0)

    def remove_terms(expr: Expr, scale: list[Expr]) -> Expr:
        """Return the rest of `expr`, whose other factors in `row` are `scale`."""
        nonlocal amplitude
        if expr.op == "add":
            return sum_terms(remove_terms(term, scale) for term in expr.args)
        sign, factors = split_factors(expr)
        constants = [factor for factor in scale + factors if not factor.get_free_names()]
        variables = [factor for factor in scale + factors if factor.get_free_names()]
        if len(variables) != 2 or make_name(state) not in variables:
            return expr
        variables.remove(make_name(state))
        if (other := variables[0]) in factors and other.op == "add":
            factors.remove(other)
            return multiply_factors(sign, [*factors, remove_terms(other, scale + factors)])
        sinusoid = oscillators.get(other.value) if other.op == "name" else None
        if not sinusoid or sinusoid.op == "floor" or not (frequency := enclose_frequency(sinusoid.args[0], "t")):
            return expr
        magnitude = Interval(*enclose_formula(multiply_factors(1, constants), {})).magnitude
        amplitude = amplitude + Interval(magnitude) / frequency[0]
        return ZERO

    return remove_terms(row, []), float(amplitude.hi)


def find_periods(oscillators: Mapping[str, Expr]) -> list[Period]:
    """Return the periods of the commensurate groups among `oscillators`, in a reproducible order.

    A frequency is a rational number times a product of other constants. Those with equal products are commensurate.
    """
    groups: dict[tuple[bool, Expr], dict[str, Fraction]] = defaultdict(dict)
    for name, expr in sorted(oscillators.items()):
        if enclose_frequency(expr.args[0], "t"):
            ratio, irrational_factors = Fraction(1), []
            for factor in split_factors(differentiate_formula(expr.args[0], "t"))[1]:
                if factor.op == "number":
                    ratio *= Fraction(factor.value)
                elif factor.op == "div" and factor.args[1].op == "number":
                    ratio /= abs(Fraction(factor.args[1].value))
                else:
                    irrational_factors.append(factor)
            groups[expr.op == "floor", multiply_factors(1, irrational_factors)][name] = ratio
    periods = []
    for (is_remainder, unit), ratios in groups.items():
        values = set(ratios.values())
        common = Fraction(math.gcd(*(x.numerator for x in values)), math.lcm(*(x.denominator for x in values)))
        for fundamental in [common] if max(values) <= _MAX_HARMONIC * common else sorted(values):
            frequency = enclose_fraction(fundamental) * abs(iv.mpf(list(enclose_formula(unit, {}))))
            members = {name: oscillators[name] for name, x in ratios.items() if (x / fundamental).denominator == 1}
            periods.append(Period(Interval(*round_outward((1 if is_remainder else 2 * iv.pi) / frequency)), members))
    return periods

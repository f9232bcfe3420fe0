"""The three functions that are generated for each structure of a problem, and that the Taylor stepper calls in turn.

A series is in s = (t - START)/SCALE; see `engine.taylor_state` for the names in capitals. A vector holds one value of
each lane or, in a single lane, adjacent values.

- `expand` computes the coefficients, and chooses END from the last two and from the error of the dense output. It
  returns a bit for each lane whose step may hold a kink.
- `advance` sums the series at END, and estimates the error. The defect there, the right-hand side minus the
  derivative of the series, reveals whatever the coefficients at START could not. It is added as one more term, which
  removes most of the truncation error. A quiet step, one that is accurate and that no other part of the driver needs
  to see, is accepted at once, and its lane's bit is returned.
- `convert` reduces the series to the polynomial of the dense output, by interpolation at Chebyshev points.

The series of the states do not depend on the inactive branch of a kink. So the series of a kink's argument, unless that
is linear in the states, has its own error control, relative to the argument's magnitude.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from neurodyn.engine import taylor_state as rows
from neurodyn.engine.compiled.tolerances import AMPLITUDE_RETENTION
from neurodyn.engine.state import POLYNOMIAL_LENGTH, IntegrationOptions
from neurodyn.engine.taylor.series import Expansion, Node, SeriesGraph
from neurodyn.expressions.functions import FUNCTIONS
from neurodyn.native.target import Target
from neurodyn.native.tracing import (
    Operand,
    Trace,
    Value,
    estimate_exp2,
    estimate_log2,
    round_product,
    select,
    shuffle_elements,
)
from neurodyn.numerics.floating_point import EPSILON

_PANELS_POSITION = 6  # in the tape entry of a dense matrix; see `compiled.products`
_TARGET_ERROR = 0.3  # in tolerances; the approximate logarithm may double it
_MIN_FRACTION = 0.02  # of SCALE; a state that leaves zero has no tolerance from which to choose a step
_MIDPOINT_POWERS = (1.0, 0.5, 0.25, 0.125)  # of s, for the magnitude of a series over SCALE
_MAX_STRETCH = 0.04  # of the step size, to end the step at LIMIT
_STABILITY_LIMIT = 0.4  # times the order: a step with h |lambda| above this counts as limited by stability
_MIN_STIFF_STEPS = 3000.0  # that must remain for stiffness to matter

# A formula of high degree, such as sin(t)^16, may be flat at both ends of a step, so its defect is also checked inside.
_MIN_FLAT_DEGREE = 5
_INTERIOR_FRACTIONS = (0.21, 0.5, 0.83)

# The weights of the error estimates, for about the global error that the Runge-Kutta stepper has at equal tolerances.
_TAIL_WEIGHT = 2.0
_DEFECT_WEIGHT = 2.0
_DENSE_WEIGHT = 16.0
_FORCING_WEIGHT = 0.5
_PREVIOUS_TERM_WEIGHT = 0.25  # the last term of a series may vanish by symmetry, so the one before it counts too
_KINK_MARGIN_FRACTION = 0.02  # of its distance from zero: an error of a kink's argument that cannot change its sign
_MIN_KINK_RTOL = 1e-10  # above the rounding errors of an argument; the error of a state is quadratic in its error


class MonitoredArgument(NamedTuple):
    """The `node` whose range goes to the values at `minimum_offset` and `maximum_offset`; see `FeatureMonitor`."""

    node: int
    size: int  # elements in use
    minimum_offset: int
    maximum_offset: int
    scale_width: float  # 0 if the feature is at a zero of the argument


class KernelStructure(NamedTuple):
    """All that the generated code depends on. It holds no number of the model."""

    nodes: tuple[Node, ...]
    rhs: tuple[int, ...]  # the node of each vector of states
    kinks: tuple[tuple[int, int], ...]  # the node of each, and its elements in use
    arguments: tuple[MonitoredArgument, ...]
    forcing_offsets: tuple[int, ...]  # of each forcing vector in a row of samples
    sample_size: int  # floats in that row
    array_size: int
    lane_count: int  # in a vector
    width: int  # of a vector
    pitch: int  # from one vector of an array to the next; with a loop, the size of the array
    order: int
    loop_count: int  # 0, or the number of vectors for which each node stands; see `Trace`

    def count_instructions(self) -> int:
        """An estimate of the size of the generated code."""
        graph, count = SeriesGraph(self.nodes), 200 * len(self.rhs) + 120 * len(self.forcing_offsets)
        for (op, args, _), is_varying in zip(graph.nodes, graph.is_varying, strict=True):
            is_linear = op in ("add", "neg", "pack", "output") or (op == "mul" and not graph.is_varying[args[0]])
            count += is_varying * self.order * (1 if is_linear or not args else 3 * self.order // 2)
        return count

    def count_rows(self) -> int:
        """An upper bound of the rows of `TaylorWorkspace.coefficients`."""
        series_count = len(self.kinks) + len(self.rhs) + len(self.arguments) + len(self.forcing_offsets)
        return series_count * (self.order + rows.KINK_SERIES) + self.count_spill_rows()

    def count_spill_rows(self) -> int:
        """An upper bound of the vectors that outlive a loop. Their rows are the last."""
        function_count = sum(node.op in FUNCTIONS and node.op not in ("neg", "mul") for node in self.nodes)
        vector_count = self.order + 2 + 2 * len(_INTERIOR_FRACTIONS)  # of each node
        return (len(self.nodes) + 12 * function_count) * vector_count if self.loop_count else 0


def _take_maximum(a: Value, b: Operand) -> Value:
    return select(a > b, a, b)


def _take_minimum(a: Value, b: Operand) -> Value:
    return select(a < b, a, b)


@cache
def _compute_forcing_tables() -> tuple[np.ndarray, np.ndarray]:
    """The matrices from the samples to Chebyshev coefficients, and from those to the coefficients in s."""
    count = rows.NODE_COUNT
    points = -np.cos(np.pi * np.arange(count) / (count - 1))
    columns = [Chebyshev.basis(k, [0, 1]).convert(kind=Polynomial).coef for k in range(count)]
    to_monomials = np.array([np.pad(column, (0, count - len(column))) for column in columns]).T
    return np.linalg.inv(np.polynomial.chebyshev.chebvander(points, count - 1)), to_monomials


@cache
def _compute_dense_tables(order: int) -> tuple[np.ndarray, np.ndarray]:
    """For each s^k, the interpolant of degree 7 in phi = 2 s - 1, and the first Chebyshev coefficient that it omits."""
    nodes = Polynomial.fromroots(np.cos(np.pi * np.arange(POLYNOMIAL_LENGTH) / (POLYNOMIAL_LENGTH - 1)))
    interpolants, omitted = np.zeros((order + 1, POLYNOMIAL_LENGTH)), np.zeros(order + 1)
    for k in range(order + 1):
        power = Polynomial([0.5, 0.5]) ** k
        remainder = (power % nodes).coef
        interpolants[k, : len(remainder)] = remainder
        omitted[k] = power.convert(kind=Chebyshev).coef[POLYNOMIAL_LENGTH] if k >= POLYNOMIAL_LENGTH else 0.0
    return interpolants, omitted


class _KernelTracer:
    """Traces one of the functions. Their arguments are `kernel_arguments` and the `IntegrationOptions`."""

    def __init__(self, structure: KernelStructure) -> None:
        self.structure, self.graph, self.trace = structure, SeriesGraph(structure.nodes), Trace(2, structure.loop_count)
        arrays = [self.trace.pointers[0].load_pointer(k) for k in range(rows.ARGUMENT_COUNT)]
        self.lane_values, self.coefficients, self.values, self.weights, self.samples = arrays[:5]
        self.x, self.rhs, self.x_new, self.rhs_new, self.polynomial = arrays[5:10]
        self.atol, self.retentions, self.product_tape, self.product_values, self.state_mask = arrays[10:]
        self.width, self.pitch, self.order = structure.width, structure.pitch, structure.order
        row_count = structure.count_rows()
        self.trace.spill_buffer = self.coefficients
        self.trace.spill_rows = range(0, row_count * self.pitch, self.pitch)[row_count - structure.count_spill_rows() :]
        self._product_results: dict[tuple[object, ...], dict[int, Value]] = {}

        # The first row of each stored series. A monitored state is stored once.
        self.states = [self.graph.add_node("state", (), i) for i in range(len(structure.rhs))]
        stored = dict.fromkeys([*self.states, *(argument.node for argument in structure.arguments)])
        pitch, first = self.order + rows.KINK_SERIES, len(structure.kinks)
        self.series_rows = {node: (first + k) * pitch for k, node in enumerate(stored)}
        self.kink_rows = {node: k * pitch for k, (node, _) in enumerate(structure.kinks)}
        self.nonlinear_kinks = [(node, size) for node, size in structure.kinks if not self.graph.is_linear[node]]
        self.forcing_rows = [(first + len(stored) + k) * pitch for k in range(len(structure.forcing_offsets))]

    def load_option(self, name: str) -> Value:
        return self.trace.pointers[1].load(getattr(IntegrationOptions.layout, name).offset // 8, 1)

    def load_lanes(self, row: int) -> Value:
        return self.lane_values.load(row, self.structure.lane_count)

    def store_lanes(self, row: int, value: Operand) -> None:
        self.lane_values.store(row, self.structure.lane_count, value)

    def load_row(self, row: int) -> Value:
        return self.coefficients.load(row * self.pitch, self.width)

    def store_rows(self, first: int, values: Sequence[Operand]) -> None:
        for row, value in enumerate(values, first):
            self.coefficients.store(row * self.pitch, self.width, value)

    def count_terms(self, node: int) -> int:
        """The stored coefficients of `node`."""
        return self.order + (self.graph.nodes[node].op == "state")

    def reduce_vectors(self, combine: Callable[[Value, Value], Value], vectors: Sequence[Value]) -> Value:
        """`combine` over all elements of `vectors` that belong to each lane."""
        result = self.trace.reduce_loop(combine, reduce(combine, vectors))
        while result.width > self.structure.lane_count:
            half = result.width // 2
            result = combine(shuffle_elements(result, range(half)), shuffle_elements(result, range(half, 2 * half)))
        return result

    def clear_padding(self, vector: Value, size: int) -> Value:
        """`vector`, with zeros after its first `size` elements in a single lane."""
        if self.structure.lane_count > 1 or vector.width == 1:
            return vector
        return shuffle_elements(vector, [k if k < size else vector.width for k in range(vector.width)])

    def create_expansion(
        self, get_variable: Callable[[Expansion, Node, int], Operand], signs: dict[int, Value] | None = None
    ) -> Expansion:
        """An expansion in which `get_variable` supplies the coefficients of the states, the time and the forcing."""

        def get_leaf(expansion: Expansion, index: int, k: int) -> Operand:
            node = self.graph.nodes[index]
            if node.op == "constant":
                return self.values.load(node.value[0], node.value[1] * self.structure.lane_count)
            if node.op == "weight":
                offset, size, entry = node.value
                weights = self.weights if entry is None else self.product_tape.load_pointer(entry + _PANELS_POSITION)
                return weights.load(offset, size)
            if node.op == "masked":
                value = expansion.get_coefficient(node.args[0], k)  # which may end a loop, and flags do not outlive it
                return select(self.state_mask.load(0, self.width) > 0.0, value, 0.0)
            if node.op == "output":
                return self._call_product(expansion, node.args[0], k)[node.value]
            return get_variable(expansion, node, k)

        return Expansion(self.graph, get_leaf, len(self.states) <= 3 and not self.structure.loop_count, signs)

    def _call_product(self, expansion: Expansion, index: int, k: int) -> dict[int, Value]:
        """Coefficient `k` of the outputs of the product `index`, by offset. Equal inputs share one call."""
        _, args, (entry_offset, offsets) = self.graph.nodes[index]
        inputs = [expansion.get_coefficient(arg, k) for arg in args]
        key = (index, *(getattr(each, "name", each) for each in inputs))
        if key not in self._product_results:
            for offset, value in zip(offsets, inputs, strict=True):
                self.product_values.store(offset, self.width, value)
            self.trace.call_entry(self.product_tape, entry_offset, self.product_values)
            outputs = (node.value for node in self.graph.nodes if node.op == "output" and node.args == (index,))
            self._product_results[key] = {offset: self.product_values.load(offset, self.width) for offset in outputs}
        return self._product_results[key]

    def compute_powers(self, fraction: Value) -> list[Operand]:
        powers: list[Operand] = [1.0, fraction]
        for k in range(2, self.order + 1):
            powers.append(powers[k // 2] * powers[k - k // 2])
        return powers

    def load_fraction(self) -> Value:
        """The value of s at END."""
        return (self.load_lanes(rows.END) - self.load_lanes(rows.START)) / self.load_lanes(rows.SCALE)


def _sum_products(factors: Sequence[Operand], weights: Iterable[Operand]) -> Operand:
    """The sum of the products of `factors` and `weights`, from the last to the first."""
    products = [a * b for a, b in zip(factors, weights, strict=False)][::-1]
    if sum(isinstance(product, Value) for product in products) < 8:
        return sum(products)
    return sum(products[::2]) + sum(products[1::2])  # two chains halve the latency


def _interpolate_forcing(tracer: _KernelTracer, index: int) -> list[Operand]:
    """The coefficients in s of the forcing vector `index`. Its last two Chebyshev terms are stored after them."""
    structure, half = tracer.structure, rows.NODE_COUNT // 2
    to_chebyshev, to_monomials = _compute_forcing_tables()
    offsets = (j * structure.sample_size + structure.forcing_offsets[index] for j in range(rows.NODE_COUNT))
    samples = [tracer.samples.load(offset, tracer.width) for offset in offsets]
    odd = [samples[j] - samples[-1 - j] for j in range(half)]
    even = [(samples[j] + samples[-1 - j]) - (samples[half - 1] + samples[half]) for j in range(half - 1)]
    chebyshev = [0.0, *(_sum_products(odd if k % 2 else even, to_chebyshev[k]) for k in range(1, rows.NODE_COUNT))]
    series = [samples[0], *(_sum_products(chebyshev, row) for row in to_monomials[1:])]
    tracer.store_rows(tracer.forcing_rows[index], [*series, _PREVIOUS_TERM_WEIGHT * chebyshev[-2], chebyshev[-1]])
    return series


def _trace_expand(tracer: _KernelTracer) -> Value | None:
    structure, order, width = tracer.structure, tracer.order, tracer.width
    start, scale = tracer.load_lanes(rows.START), tracer.load_lanes(rows.SCALE)
    forcing = [_interpolate_forcing(tracer, index) for index in range(len(structure.forcing_offsets))]

    def get_variable(expansion: Expansion, node: Node, k: int) -> Operand:
        if node.op != "state":
            series = [start, scale] if node.op == "time" else forcing[node.value]
            return series[k] if k < len(series) else 0.0
        if k:
            return expansion.get_coefficient(structure.rhs[node.value], k - 1) * (scale * (1.0 / k))
        return tracer.x.load(node.value * tracer.pitch, width)

    expansion = tracer.create_expansion(get_variable)
    for k in range(order + 1):  # one order at a time, which bounds the depth of the recursion
        for node, first_row in tracer.series_rows.items():
            if k < tracer.count_terms(node):
                tracer.store_rows(first_row + k, [expansion.get_coefficient(node, k)])
    series = [[expansion.get_coefficient(node, k) for k in range(order + 1)] for node in tracer.states]
    kink_series = {node: _expand_kink_argument(tracer, expansion, node) for node, _ in structure.kinks}
    fraction = _choose_step(tracer, series, kink_series)
    bounds = [
        _store_kink(tracer, node, size, expansion.get_sign(node), kink_series[node], fraction)
        for node, size in structure.kinks
    ]
    return tracer.reduce_vectors(_take_minimum, bounds) < 0.0 if bounds else None


def _choose_step(
    tracer: _KernelTracer, state_series: list[list[Operand]], kink_series: dict[int, list[Operand]]
) -> Value:
    """Store END, OPTIMAL_STEP and IS_STIFF, and return the value of s at END."""
    order, width, omitted = tracer.order, tracer.width, _compute_dense_tables(tracer.order)[1]
    start, scale, limit = map(tracer.load_lanes, (rows.START, rows.SCALE, rows.LIMIT))
    max_step = tracer.load_option("max_step")
    zero = select(scale > 0.0, 0.0, 0.0)
    last_terms, previous_terms, lower_terms, dense_errors = [], [], [], []
    for i, series in enumerate(state_series):
        magnitude = _take_maximum(abs(series[0]), abs(_sum_products(series, _MIDPOINT_POWERS)))
        weight = 1.0 / (tracer.atol.load(i * tracer.pitch, width) + tracer.load_option("rtol") * magnitude)
        previous, last = ((weight * term if isinstance(term, Value) else zero) for term in series[-2:])
        previous_terms.append(previous)
        last_terms.append(last)
        lower_terms += [weight * term if isinstance(term, Value) else zero for term in series[-6:-4]]
        dense_errors.append(weight * _sum_products(series, omitted) + zero)
    estimates = [
        (last_terms, _TAIL_WEIGHT, order),
        (previous_terms, _TAIL_WEIGHT * _PREVIOUS_TERM_WEIGHT, order - 1),
        (dense_errors, _DENSE_WEIGHT, POLYNOMIAL_LENGTH),
    ]
    for node, size in tracer.nonlinear_kinks:
        series = kink_series[node]
        weight = 1.0 / _compute_kink_tolerance(tracer, series, _MIDPOINT_POWERS)
        for power, factor in ((order - 1, 1.0), (order - 2, _PREVIOUS_TERM_WEIGHT)):
            estimates.append(([tracer.clear_padding(weight * series[power] + zero, size)], factor, power))
    logarithms = [
        (math.log2(_TARGET_ERROR / weight) - estimate_log2(tracer.reduce_vectors(_take_maximum, list(map(abs, terms)))))
        * (1.0 / power)
        for terms, weight, power in estimates
    ]
    optimal_step = scale * _take_maximum(estimate_exp2(reduce(_take_minimum, logarithms)), _MIN_FRACTION)
    step = _take_minimum(optimal_step, _take_minimum(rows.MAX_GROWTH * scale, max_step))
    reach = _take_minimum((1.0 + _MAX_STRETCH) * step, max_step + 16 * EPSILON * abs(limit))
    end = select(limit - start <= reach, limit, start + step)
    tracer.store_lanes(rows.END, end)
    tracer.store_lanes(rows.OPTIMAL_STEP, optimal_step)

    # Where a mode lambda dominates, term k is proportional to (h lambda)^k/k!. One of two adjacent terms may vanish if
    # lambda is complex, so the last pair is compared with the pair that is four orders lower.
    last_square, lower_square = (
        tracer.reduce_vectors(Value.__add__, [_sum_products(terms, terms)])
        for terms in (last_terms + previous_terms, lower_terms)
    )
    fraction, min_ratio = (end - start) / scale, (_STABILITY_LIMIT * order) ** 4 / math.perm(order - 1, 4)
    is_stiff = tracer.compute_powers(fraction)[8] * last_square > min_ratio**2 * lower_square
    is_long = tracer.load_option("t_end") - start > _MIN_STIFF_STEPS * step
    tracer.store_lanes(rows.IS_STIFF, select(is_stiff & is_long, 1.0, 0.0))
    return fraction


def _expand_kink_argument(tracer: _KernelTracer, expansion: Expansion, node: int) -> list[Operand]:
    """KINK_SERIES of the kink `node`. It is raised by the rounding error, which a crossing must exceed."""
    argument, sign = tracer.graph.add_kink_argument(node), expansion.get_sign(node)
    series = [sign * expansion.get_coefficient(argument, k) for k in range(tracer.order)]
    rounding_error = 16 * EPSILON * expansion.get_rounding_error(argument)
    series[0] += rounding_error
    tracer.store_rows(tracer.kink_rows[node] + rows.KINK_ROUNDING, [rounding_error])
    return series


def _store_kink(
    tracer: _KernelTracer, node: int, size: int, sign: Value, series: list[Operand], fraction: Value
) -> Value:
    """Store the rows of the kink `node`, and return KINK_BOUND."""
    powers = tracer.compute_powers(fraction)
    bound = series[0] + series[1] * fraction - _sum_products(list(map(abs, series[2:])), powers[2:])
    bound = tracer.clear_padding(bound, size)
    tracer.store_rows(tracer.kink_rows[node] + rows.KINK_BOUND, [bound, sign])
    tracer.store_rows(tracer.kink_rows[node] + rows.KINK_SERIES, series)
    return bound


def _compute_kink_tolerance(tracer: _KernelTracer, series: list[Operand], powers: Sequence[Operand]) -> Value:
    """The tolerance of a kink's argument, from as many terms of its `series` as there are `powers` of s."""
    magnitude = _sum_products(list(map(abs, series)), powers)
    return (tracer.load_option("rtol") + _MIN_KINK_RTOL) * magnitude + 1e-300


class _CheckPoint:
    """The graph at the time `t` of the step, on the series of the states and with the branches of its start.

    `perturbation_row` selects one of the last two Chebyshev terms of the forcing, which is then added to it.
    """

    def __init__(self, tracer: _KernelTracer, t: Value, perturbation_row: int | None = None) -> None:
        self._tracer, self._t, self._perturbation_row = tracer, t, perturbation_row
        self.powers = tracer.compute_powers((t - tracer.load_lanes(rows.START)) / tracer.load_lanes(rows.SCALE))
        self.state_series = [
            [tracer.load_row(tracer.series_rows[node] + k) for k in range(tracer.order + 1)] for node in tracer.states
        ]
        self.states = [series[0] + _sum_products(series[1:], self.powers[1:]) for series in self.state_series]
        signs = {node: tracer.load_row(first + rows.KINK_SIGN) for node, first in tracer.kink_rows.items()}
        self._expansion = tracer.create_expansion(self._get_variable, signs)

    def _get_variable(self, expansion: Expansion, node: Node, k: int) -> Operand:
        if node.op != "forcing":
            return self._t if node.op == "time" else self.states[node.value]
        first_row = self._tracer.forcing_rows[node.value]
        series = [self._tracer.load_row(first_row + j) for j in range(rows.NODE_COUNT + 2)]
        value = _sum_products(series[: rows.NODE_COUNT], self.powers)
        return value if self._perturbation_row is None else value + series[self._perturbation_row]

    def evaluate_node(self, node: int) -> Operand:
        return self._expansion.get_coefficient(node, 0)

    def compute_defect(self, i: int) -> Operand:
        """The right-hand side of the vector of states `i` minus the derivative of its series, times t - START."""
        rhs, elapsed = self.evaluate_node(self._tracer.structure.rhs[i]), self._t - self._tracer.load_lanes(rows.START)
        return elapsed * rhs - _sum_products(self.state_series[i], (k * power for k, power in enumerate(self.powers)))


def _estimate_kink_errors(
    tracer: _KernelTracer, node: int, size: int, points: list[_CheckPoint], perturbed_ends: list[_CheckPoint]
) -> tuple[Value, Value]:
    """The errors of the argument of the kink `node` from truncation and from the forcing, in units of its tolerance."""
    first_row, argument, powers = tracer.kink_rows[node], tracer.graph.add_kink_argument(node), points[0].powers
    bound, sign, rounding_error, *series = (
        tracer.load_row(first_row + k) for k in range(rows.KINK_SERIES + tracer.order)
    )
    margin = _KINK_MARGIN_FRACTION * _take_maximum(bound, 0.0) + 2.0 * rounding_error
    defects = [abs(sign * point.evaluate_node(argument) - _sum_products(series, point.powers)) for point in points]
    truncation_error = _take_maximum(abs(series[-1] * powers[tracer.order - 1]), sum(defects))
    changes = (abs(point.evaluate_node(argument) - points[0].evaluate_node(argument)) for point in perturbed_ends)
    truncation_error /= _compute_kink_tolerance(tracer, series[:-2], powers) + margin
    forcing_error = sum(changes) / (_compute_kink_tolerance(tracer, series, _MIDPOINT_POWERS) + margin)
    return tracer.clear_padding(truncation_error, size), tracer.clear_padding(forcing_error, size)


def _trace_advance(tracer: _KernelTracer) -> Value:
    structure, order, width = tracer.structure, tracer.order, tracer.width
    start, scale, end = map(tracer.load_lanes, (rows.START, rows.SCALE, rows.END))
    step, forcing, points = end - start, tracer.forcing_rows, [_CheckPoint(tracer, end)]
    if max(tracer.graph.degrees) >= _MIN_FLAT_DEGREE:
        points += [_CheckPoint(tracer, start + fraction * step) for fraction in _INTERIOR_FRACTIONS]
    perturbed_ends = [_CheckPoint(tracer, end, row) for row in (-2, -1) if forcing]
    state_series, x_new, powers = points[0].state_series, points[0].states, points[0].powers
    rhs_new, *perturbed_rhs = (list(map(point.evaluate_node, structure.rhs)) for point in (points[0], *perturbed_ends))
    dense_weights = [
        _DENSE_WEIGHT * w * power for w, power in zip(_compute_dense_tables(order)[1], powers, strict=True)
    ]
    corrected, errors, forcing_errors = [], [], []
    for i, series in enumerate(state_series):
        magnitude = _take_maximum(abs(series[0]), abs(x_new[i]))
        weight = 1.0 / (tracer.atol.load(i * tracer.pitch, width) + tracer.load_option("rtol") * magnitude)
        correction = points[0].compute_defect(i) * (1.0 / (order + 1))
        tracer.store_rows(tracer.series_rows[tracer.states[i]] + order + 1, [correction])
        corrected.append(x_new[i] + correction)
        defect = _DEFECT_WEIGHT * abs(correction) + sum(abs(point.compute_defect(i)) for point in points[1:])
        tail = abs(series[order]) * (_TAIL_WEIGHT * powers[order])
        errors.append(weight * _take_maximum(_take_maximum(tail, abs(_sum_products(series, dense_weights))), defect))
        forcing_errors += [scale * weight * sum(abs(rhs[i] - rhs_new[i]) for rhs in perturbed_rhs)] if forcing else []
    for node, size in tracer.nonlinear_kinks:
        truncation_error, forcing_error = _estimate_kink_errors(tracer, node, size, points, perturbed_ends)
        errors.append(truncation_error)
        forcing_errors += [forcing_error] if forcing else []
    error = tracer.reduce_vectors(_take_maximum, errors)

    next_step = tracer.load_lanes(rows.OPTIMAL_STEP)
    if forcing:
        forcing_error = _FORCING_WEIGHT * tracer.reduce_vectors(_take_maximum, forcing_errors)
        error = _take_maximum(error, forcing_error)
        growth = estimate_exp2((math.log2(_TARGET_ERROR) - estimate_log2(forcing_error)) * (1.0 / rows.NODE_COUNT))
        next_step = _take_minimum(1.1 * next_step, growth * scale)
    next_step = _take_minimum(next_step, _take_maximum(tracer.load_lanes(rows.PROPOSAL), rows.MAX_GROWTH * step))

    # A maximum or a branch may drop a NaN, so it is carried by a sum.
    kink_values = [tracer.load_row(first + rows.KINK_BOUND) for first in tracer.kink_rows.values()]
    total = tracer.reduce_vectors(Value.__add__, [*errors, *forcing_errors, *kink_values])
    total = round_product(total)
    error += total - total
    suspicion = _store_ranges(tracer, points)
    for i in range(len(x_new)):
        tracer.x_new.store(i * tracer.pitch, width, corrected[i])
        tracer.rhs_new.store(i * tracer.pitch, width, rhs_new[i])
    for row, value in ((rows.ERROR, error), (rows.NEXT_STEP, next_step), (rows.IS_SUSPECT, suspicion)):
        tracer.store_lanes(row, value)
    if forcing:
        return error < 0.0

    quiet_count, largest_step = tracer.load_lanes(rows.QUIET_COUNT), tracer.load_lanes(rows.LARGEST_STEP)
    is_quiet = (error <= 1.0) & (quiet_count > 0.0) & (end < tracer.load_lanes(rows.QUIET_UNTIL))
    is_quiet &= (tracer.load_lanes(rows.IS_STIFF) + suspicion <= 0.0) & (next_step > 1e-3 * largest_step)
    for i, series in enumerate(state_series):
        tracer.x.store(i * tracer.pitch, width, select(is_quiet, corrected[i], series[0]))
        tracer.rhs.store(
            i * tracer.pitch, width, select(is_quiet, rhs_new[i], tracer.rhs.load(i * tracer.pitch, width))
        )
    updates = {
        rows.START: end,
        rows.SCALE: next_step,
        rows.PROPOSAL: next_step,
        rows.QUIET_COUNT: quiet_count - 1.0,
        rows.LARGEST_STEP: _take_maximum(largest_step, step),
    }
    for row, value in updates.items():
        tracer.store_lanes(row, select(is_quiet, value, tracer.load_lanes(row)))
    retention = select(is_quiet, AMPLITUDE_RETENTION, 1.0)
    tracer.retentions.store(0, structure.lane_count, retention)
    return is_quiet


def _store_ranges(tracer: _KernelTracer, points: list[_CheckPoint]) -> Operand:
    """Store an enclosure of each monitored argument. Returns 1 where `features.screen` may flag one, else 0."""
    excesses, powers = [], points[0].powers
    for argument in tracer.structure.arguments:
        series = [
            tracer.load_row(tracer.series_rows[argument.node] + k) for k in range(tracer.count_terms(argument.node))
        ]
        half_change = series[1] * (0.5 * powers[1])
        center = series[0] + half_change
        radius = abs(half_change) + _sum_products(list(map(abs, series[2:])), powers[2:])
        for point in () if tracer.graph.is_linear[argument.node] else points:  # the omitted terms may dominate
            radius = _take_maximum(abs(point.evaluate_node(argument.node) - center), radius)
        for offset, bound in ((argument.minimum_offset, center - radius), (argument.maximum_offset, center + radius)):
            if argument.size == 1 and tracer.structure.lane_count == 1:
                tracer.values.store(offset, 1, shuffle_elements(bound, [0]))
            else:
                tracer.values.store(offset, tracer.width, bound)
        excess = 1.6 * radius - (0.5 * argument.scale_width or abs(center))
        excesses.append(tracer.clear_padding(excess, argument.size))
    return select(tracer.reduce_vectors(_take_maximum, excesses) > 0.0, 1.0, 0.0) if excesses else 0.0


def _trace_convert(tracer: _KernelTracer) -> None:
    interpolants, powers = _compute_dense_tables(tracer.order + 1)[0], tracer.compute_powers(tracer.load_fraction())
    for i, node in enumerate(tracer.states):
        terms = [tracer.load_row(tracer.series_rows[node] + k) * power for k, power in enumerate([*powers, 1.0])]
        for j in range(POLYNOMIAL_LENGTH):
            offset = j * tracer.structure.array_size + i * tracer.pitch
            tracer.polynomial.store(offset, tracer.width, _sum_products(terms, interpolants[:, j]))


def compile_kernel(structure: KernelStructure, name: str, target: Target) -> bytes:
    """The machine code of the function `name`: "expand", "advance" or "convert"."""
    tracer = _KernelTracer(structure)
    flags = {"expand": _trace_expand, "advance": _trace_advance, "convert": _trace_convert}[name](tracer)
    return tracer.trace.compile_function(flags, target)

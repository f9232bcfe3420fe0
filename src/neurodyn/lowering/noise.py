"""Lowering of noise terms, and the structure that decides which scheme integrates them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, fold_constants, make_operation, sum_terms
from neurodyn.expressions.functions import DISCONTINUOUS_FUNCTIONS
from neurodyn.expressions.partition import PartitionSizeError, partition_interval
from neurodyn.expressions.tree import ONE, ZERO
from neurodyn.lowering.builder import ProblemBuilder
from neurodyn.lowering.events import Assignment, Event, Schedule
from neurodyn.lowering.operations import DerivativeOperation, Slots
from neurodyn.lowering.surfaces import PointwiseSurfaceRegistry
from neurodyn.model.base import Model
from neurodyn.model.drive_response import DriveResponse
from neurodyn.model.graphs.coupled import CoupledNodes
from neurodyn.model.noise import Wiener
from neurodyn.model.system import System
from neurodyn.model.traversal import get_equation_formulas

_MAX_JUMP_PIECES = 100_000


@dataclass(frozen=True, eq=False)
class LoweredNoise:
    """State i receives sum_k gain_slots[k, i] dB_ki, where dB is a sparse matrix times independent increments.

    Each k is a layer, which gives a state at most one gain. The matrix has `weights` at (`rows`, `columns`), with the
    row k state_count + i. Column j is the process `process_ids[j]` of the generator.

    The noise `is_separable` if there is one layer, and each gain depends only on those current states that have no
    noise or that of its own process. The Ito-Taylor expansion then has no mixed iterated integrals.
    """

    gain_slots: Slots
    decay_slots: Slots  # contiguous, by state
    is_stratonovich: np.ndarray  # by layer
    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    process_ids: np.ndarray
    is_additive: bool
    is_separable: bool
    has_delayed_gains: bool
    time_formulas: list[Expr]  # the parts of the drift and the gains that depend on the name "t" alone


class _Gain(NamedTuple):
    formula: Expr  # in slots
    process: int


@dataclass
class _Layer:
    is_stratonovich: bool
    gains: dict[int, _Gain] = field(default_factory=dict)  # by the slot of the state


def prepare_builder(builder: ProblemBuilder) -> None:
    """Make `builder` evaluate discontinuous functions pointwise: a noisy path crosses a surface infinitely often."""
    builder.surfaces = PointwiseSurfaceRegistry(builder.graph, is_implicit=False)


def lower_noise(model: Model, builder: ProblemBuilder) -> LoweredNoise:
    """Add the noise of `model`, whose drift `builder` already holds."""
    x, collector = builder.state_slots[0], _NoiseCollector(builder)
    if isinstance(model, DriveResponse):
        drive, response, size = model.network, model.response_model or model.network, model.network.size
        drive_processes = [] if model.hold else collector.add_copy(drive, x[:size], [])
        with builder.override_parameters(response.params if model.response_model else {}):
            collector.add_copy(response, x[size : 2 * size], drive_processes)
        scope = dict(zip(model.names, x.tolist(), strict=True))
        for term in model.noise:
            gains = builder.resolve_formulas(list(map(model.expand_errors, term.gains.get_entries())), scope)
            collector.add_term(term, gains, x[size : 2 * size], collector.add_processes(term, size))
    else:
        collector.add_copy(model.copies if isinstance(model, CoupledNodes) else model, x, [])
    formulas = (fold_constants(expr, builder.fixed_parameters) for expr in get_equation_formulas(model))
    noise = collector.emit_noise(list(dict.fromkeys(part for expr in formulas for part in _iterate_time_parts(expr))))
    _add_jump_stops(model, builder)
    if any(isinstance(block.operation, DerivativeOperation) for block in builder.graph.blocks):
        raise ModelError(
            "noise cannot be combined with a neutral term (a delayed derivative), since a noisy path has no derivative"
        )
    return noise


def _add_jump_stops(model: Model, builder: ProblemBuilder) -> None:
    """End a step just before and just after each jump of a formula in t alone, so that no long step spans one.

    A formula with a parameter is left out: a member of a sweep must take the same steps when it is repeated alone.
    """
    parts = (part for expr in get_equation_formulas(model) for part in _iterate_time_parts(fold_constants(expr, {})))
    if formulas := tuple(dict.fromkeys(part for part in parts if part.has_operation(DISCONTINUOUS_FUNCTIONS))):
        no_slots = np.zeros(0, int)
        builder.events.append(Event(Schedule(partial(_compute_jump_stops, formulas)), Assignment(no_slots, no_slots)))


@lru_cache(maxsize=8)
def _compute_jump_stops(formulas: tuple[Expr, ...], t0: float, t_end: float) -> np.ndarray:
    try:
        edges, is_nonsmooth = partition_interval(formulas, t0, t_end, max_piece_count=_MAX_JUMP_PIECES)
    except PartitionSizeError:  # the choice of the step then has to resolve the jumps
        return np.zeros(0)
    margin = max(1e-10 * (t_end - t0), 1e-13 * max(abs(t0), abs(t_end)))
    times = np.unique(np.add.outer([t0, *edges[is_nonsmooth], t_end], [-margin, margin]))
    return times[(times > t0) & (times < t_end)]


class _Processes(NamedTuple):
    """Process first + k is row k of `factor`, or else of the identity, times the independent ones from `first` on."""

    first: int
    indices: np.ndarray  # k, by state
    factor: np.ndarray | None
    is_common: bool


class _NoiseCollector:
    def __init__(self, builder: ProblemBuilder) -> None:
        self._builder, self._layers, self._process_count = builder, list[_Layer](), 0
        self._correlated: dict[int, tuple[int, np.ndarray]] = {}  # by process: the first one, and its row of `factor`
        self._states = set(builder.state_slots[0].tolist())

    def add_copy(self, model: Model, x: Slots, drive_processes: list[_Processes]) -> list[_Processes]:
        """Add the noise of `model` for the states `x`, reusing `drive_processes` where they are common."""
        builder, scope, processes = self._builder, dict(zip(model.names, x.tolist(), strict=True)), []
        if isinstance(model, System):
            self._set_linear_decay(builder.resolve_formulas(model.right_hand_sides, scope), x)
        for k, term in enumerate(model.noise):
            processes.append(self.add_processes(term, model.size, drive_processes[k : k + 1]))
            self.add_term(term, builder.resolve_formulas(term.gains.get_entries(), scope), x, processes[-1])
        return processes

    def add_processes(self, term: Wiener, state_count: int, reusable: Collection[_Processes] = ()) -> _Processes:
        """The processes of `term`: one of `reusable` that has the same structure, or else new ones."""
        indices, factor = term.get_process_indices(state_count), None
        if (correlation := term.evaluate_correlation(state_count, self._builder.fixed_parameters)) is not None:
            eigenvalues, vectors = np.linalg.eigh(correlation)
            factor = vectors * np.sqrt(eigenvalues * (eigenvalues > 1e-12)) @ vectors.T  # the unique symmetric root
        for other in reusable:
            is_equal = np.array_equal(other.indices, indices) and np.array_equal(other.factor, factor)  # type: ignore[arg-type]
            if is_equal and other.is_common and term.common is not False:
                return other
        first, self._process_count = self._process_count, self._process_count + int(indices.max()) + 1
        self._correlated |= {first + k: (first, row) for k, row in enumerate(() if factor is None else factor)}
        return _Processes(first, indices, factor, term.common is not False)

    def add_term(self, term: Wiener, formulas: list[Expr], x: Slots, processes: _Processes) -> None:
        gains = {
            state: _Gain(formula.rewrite_nodes(self._truncate_root), processes.first + index)
            for state, formula, index in zip(x.tolist(), formulas, processes.indices.tolist(), strict=True)
            if formula != ZERO
        }
        is_stratonovich = term.calculus == "stratonovich" and any(self._reads_state(g.formula) for g in gains.values())
        for layer in self._layers:
            if layer.is_stratonovich == is_stratonovich and layer.gains.keys().isdisjoint(gains):
                layer.gains |= gains
                return
        if gains:
            self._layers.append(_Layer(is_stratonovich, gains))

    def emit_noise(self, time_formulas: list[Expr]) -> LoweredNoise:
        builder, layers = self._builder, self._layers or [_Layer(False)]
        outputs = [builder.add_resolved_formulas([gain.formula for gain in each.gains.values()]) for each in layers]
        states, orders = np.concatenate(builder.state_slots), np.concatenate(builder.orders)
        gain_slots = np.full((len(layers), len(states)), builder.graph.add_constants(0.0)[0])
        entries: list[tuple[int, int, float]] = []  # row, process and weight
        for k, (layer, slots) in enumerate(zip(layers, outputs, strict=True)):
            indices = np.searchsorted(states, list(layer.gains))
            gain_slots[k, indices] = slots
            gain_slots[k] = builder.graph.make_contiguous(gain_slots[k].copy())
            for row, gain in zip((k * len(states) + indices).tolist(), layer.gains.values(), strict=True):
                first, weights = self._correlated.get(gain.process, (gain.process, (1.0,)))
                entries += [(row, first + j, weight) for j, weight in enumerate(weights) if abs(weight) > 1e-14]
        noisy_states = [state for layer in layers for state in layer.gains]
        is_stratonovich = np.array([layer.is_stratonovich for layer in layers])
        if is_stratonovich.any() and orders[np.searchsorted(states, noisy_states)].min() < 1:
            raise ModelError(
                "noise.calculus: under a Caputo order the Stratonovich correction of a state-dependent gain is "
                "infinite, because the kernel is; use calculus='ito'"
            )
        decay_slots = np.full(len(states), builder.graph.add_constants(0.0)[0])
        for slots, _, decay in builder.right_hand_sides:
            if decay is not None:
                decay_slots[np.searchsorted(states, slots)] = decay
        rows, processes, entry_weights = np.reshape(sorted(entries), (-1, 3)).T
        process_ids, columns = np.unique(processes.astype(int), return_inverse=True)
        formulas = [gain.formula for layer in layers for gain in layer.gains.values()]
        return LoweredNoise(
            gain_slots=gain_slots,
            decay_slots=builder.graph.make_contiguous(decay_slots),
            is_stratonovich=is_stratonovich,
            rows=rows.astype(int),
            columns=columns,
            weights=entry_weights,
            process_ids=process_ids,
            is_additive=not any(map(self._reads_state, formulas)),
            is_separable=len(layers) == 1 and _is_separable(layers[0].gains),
            time_formulas=time_formulas,
            has_delayed_gains=any(node.op == "delayed" for each in formulas for node in each.iterate_nodes()),
        )

    def _reads_state(self, expr: Expr) -> bool:
        nodes = expr.iterate_nodes()
        return any(n.op == "integral" or (n.op in ("name", "delayed") and n.value in self._states) for n in nodes)

    def _truncate_root(self, node: Expr) -> Expr:
        """A root in a gain is zero where a step has carried its argument below zero, as in sqrt(x) dW."""
        is_root = node.op == "sqrt" or (node.op == "pow" and node.args[1].op == "number" and node.args[1].value % 1)
        if not is_root or node.args[0].op == "abs" or not self._reads_state(node.args[0]):
            return node
        return node.with_args([make_operation("max", node.args[0], 0.0), *node.args[1:]])

    def _set_linear_decay(self, formulas: list[Expr], x: Slots) -> None:
        """Declare the decay of a `System` as a formula, since the schemes integrate it exactly also where it varies."""
        decays = [fold_constants(-self._find_factor(rhs, slot), {}) for rhs, slot in zip(formulas, x, strict=True)]
        sides = self._builder.right_hand_sides
        index = next(k for k, (states, _, _) in enumerate(sides) if states[0] == x[0])
        sides[index] = *sides[index][:2], self._builder.add_resolved_formulas(decays)

    def _find_factor(self, expr: Expr, slot: Any) -> Expr:
        """The factor of the state `slot` in those terms of `expr` that are linear in it and free of other states."""
        if expr.op == "name":
            return ONE if expr.value == slot else ZERO
        if expr.op == "add":
            return sum_terms(each for arg in expr.args if (each := self._find_factor(arg, slot)) != ZERO)
        if expr.op in ("neg", "mul", "div"):
            index, *others = [k for k, arg in enumerate(expr.args) if self._reads_state(arg)] or [0]
            is_linear = not others and not (expr.op == "div" and index)
            if is_linear and (factor := self._find_factor(expr.args[index], slot)) != ZERO:
                return expr.with_args([*expr.args[:index], factor, *expr.args[index + 1 :]])
        return ZERO


def _iterate_time_parts(expr: Expr) -> Iterator[Expr]:
    if expr.args and expr.get_free_names() == {"t"} and not expr.has_operation(["signal", "distributed"]):
        yield expr
    elif expr.op not in ("signal", "distributed"):
        for arg in expr.args:
            yield from _iterate_time_parts(arg)


def _is_separable(gains: dict[int, _Gain]) -> bool:
    return all(
        gains.get(slot, gain).process == gain.process
        for gain in gains.values()
        for slot in _iterate_current_slots(gain.formula)
    )


def _iterate_current_slots(expr: Expr) -> Iterator[Any]:
    """The slots that `expr` reads at the current time, outside integrals."""
    if expr.op == "name":
        yield expr.value
    for arg in () if expr.op == "integral" else expr.args:
        yield from _iterate_current_slots(arg)

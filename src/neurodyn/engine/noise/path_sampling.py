"""Evaluating and integrating the formulas of a problem between the points of a stored path, with NumPy."""

from typing import Any, NamedTuple

import numpy as np

from neurodyn.expressions import Expr
from neurodyn.expressions.local_features import FeatureKind, LocalFeature
from neurodyn.lowering.graph import concatenate_slots
from neurodyn.lowering.interpret import Interpreter
from neurodyn.lowering.operations import DelayedOperation, Slots
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.lowering.signal_operations import ModeTableOperation
from neurodyn.numerics.piecewise_polynomials import TimeFunction

_GAUSS_NODES = 0.5 + np.array([-1, 1]) / np.sqrt(12)  # irrational, so that no grid shares them


class PathInterpreter(Interpreter):
    """The slots at `times` on the linear interpolant of the states `x`, of shape (time, state), at the times `t`.

    Each switching signal is in the given `mode`, modulo its number of modes.
    """

    def __init__(
        self, problem: LoweredProblem, t: np.ndarray, x: np.ndarray, varied: Any, times: np.ndarray, mode: int = 0
    ) -> None:
        self._t, self._x, self._mode = t, x, mode
        super().__init__(
            problem, times, lambda times: self._interpolate_states(times[:, None], np.arange(x.shape[1])), varied
        )

    def _interpolate_states(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        positions = np.nan_to_num(np.interp(times, self._t, np.arange(len(self._t))))
        rows = np.minimum(positions.astype(int), len(self._t) - 2)
        before = self._x[rows, states]
        return before + (positions - rows) * (self._x[rows + 1, states] - before)

    def _evaluate_block(self, index: int) -> np.ndarray:
        operation = self.problem.graph.blocks[index].operation
        if isinstance(operation, ModeTableOperation):
            return operation.table[None, self._mode % len(operation.table)]
        if not isinstance(operation, DelayedOperation):
            return super()._evaluate_block(index)
        delays = self.evaluate_slots(operation.delays if np.ptp(operation.delays) else operation.delays[:1])
        return self._interpolate_states(self.times[:, None] - delays, self.problem.slot_offsets[operation.states])


class FeatureGroup(NamedTuple):
    """The `features` of formulas whose names are the keys of `inputs`."""

    inputs: dict[Any, Slots]
    features: list[LocalFeature]

    def evaluate_operands(self, interpreter: Interpreter) -> dict[Any, np.ndarray]:
        return {name: interpreter.evaluate_slots(slots) for name, slots in self.inputs.items()}

    def get_slots(self, expr: Expr) -> Slots:
        return concatenate_slots(self.inputs[name] for name in expr.get_free_names())


def is_unresolved(feature: LocalFeature, samples: np.ndarray) -> np.ndarray:
    """Whether the argument may hold `feature` in the interval of the `samples` on the first axis."""
    low, high = samples.min(axis=0), samples.max(axis=0)
    low, high = low - (high - low) / 4, high + (high - low) / 4  # covers an extremum between the samples
    if feature.scale:
        return ~feature.scale.is_resolved(low, high) & (low < high)
    return np.floor(low) < np.floor(high) if feature.kind is FeatureKind.INTEGER_JUMP else (low < 0) & (high > 0)


def measure_defects(function: TimeFunction, bounds: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean of `function` in each cell, its defect and the hidden part, as arrays of shape (cell, component).

    `bounds` has the start and the end of each cell, in ascending order. The `points` divide the cells into pieces.
    """
    edges = np.union1d(bounds, points)
    cells = np.searchsorted(bounds[:, 0], edges[:-1], side="right") - 1
    is_inside = (cells >= 0) & (edges[1:] <= bounds[cells, 1])
    starts, widths, cells = edges[:-1][is_inside], np.diff(edges)[is_inside], cells[is_inside]
    first, middle, last = np.split(function(np.concatenate([bounds[:, 0], bounds.mean(axis=1), bounds[:, 1]])), 3)
    chords = 0.5 * (first + last)
    means = 0.5 * sum(np.split(function((starts + np.outer(_GAUSS_NODES, widths)).ravel()), 2))
    defects, weights = np.zeros(chords.shape), widths / np.diff(bounds)[cells, 0]
    np.add.at(defects, cells, weights[:, None] * (means - chords[cells]))
    visible = np.abs(middle - chords)
    defects = np.where(np.isfinite(defects + visible), defects, 0.0)  # the interpolant may leave a function's domain
    return (
        np.nan_to_num(chords + defects, posinf=0, neginf=0),
        defects,
        np.sign(defects) * np.fmax(np.abs(defects) - visible, 0.0),
    )

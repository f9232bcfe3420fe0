"""The error that halving a step cannot show, because both grids miss the same pulse or alias the same oscillation.

The drift and the squared gains are integrated over cells of the coarser grid along one trial path, by Gauss's rule on
pieces that resolve the local features. The defect is the difference from the trapezoidal rule. Up to the size of the
second difference at the cell's midpoint it is visible to the finer grid, as for a smooth function, a kink or a jump.
The excess is hidden. The same test applies to the history and to the truth of conditions.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neurodyn.engine.batch import Members, Outcome
from neurodyn.engine.noise.path_sampling import FeatureGroup, PathInterpreter, is_unresolved, measure_defects
from neurodyn.engine.options import Options
from neurodyn.expressions import Expr, evaluate_formula, make_operation
from neurodyn.expressions.functions import PERIODIC_SCALE
from neurodyn.expressions.local_features import FeatureKind, find_local_features
from neurodyn.lowering.conditions import list_tests
from neurodyn.lowering.graph import STATE, TIME, concatenate_slots, find_referenced_slots, make_slot_reference
from neurodyn.lowering.interpret import Interpreter
from neurodyn.lowering.operations import DelayedOperation, MapOperation, Operation, ScalarsOperation, Slots
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.lowering.signal_operations import ModeTableOperation
from neurodyn.model.history import get_breakpoints, get_sample_times
from neurodyn.numerics.piecewise_polynomials import TimeFunction

_MAX_VALUES = 2**21  # slots times samples, in one evaluation
_MIN_SAMPLES, _MAX_SAMPLES, _MAX_REGULAR_CELLS = 128, 2**14, 512
_MAX_MODES = 16
_MAX_DEPTH = 12  # divisions of a piece into four
_SAMPLES_PER_INTERVAL = 512  # of the sample count, for each interval in which a recurring feature is followed
_TRANSIENT_WEIGHT = 0.1  # of the errors that are no lasting shift: one cell's whole defect, and a hidden deviation
_HISTORY_FRACTION = 1 / 16  # of the history's length: the time over which a hidden area is averaged
_MAX_EXCURSION = 0.25  # of a state's magnitude; below it the grid shows most of a pulse that an event starts
_JUMP_KINDS = (FeatureKind.JUMP, FeatureKind.INTEGER_JUMP)
_ACTIVATION = make_operation("tanh", make_slot_reference(0))  # monotone, so of a state it is no pulse

type PathRunner = Callable[
    [float, np.ndarray], Outcome
]  # the member with its auxiliary states, at this step and these times
type PathEvaluator = Callable[..., Interpreter]  # the slots at these times, and optionally in this `mode`


class _Cells(NamedTuple):
    """Some cells of the coarser grid, with the `points` that divide them into pieces."""

    bounds: np.ndarray  # (cell, 2)
    points: np.ndarray
    durations: np.ndarray  # (cell, 1): the time that each represents


class HiddenErrorEstimator:
    """Measures that error for the first of `members`."""

    def __init__(self, problem: LoweredProblem, members: Members, options: Options) -> None:
        assert problem.noise
        self._problem, self._noise, self._members, self._options = problem, problem.noise, members, options
        self._varied = members.varied[:1] if members.varied.size else ()
        self._sample_count = min(max(_MAX_VALUES // problem.graph.slot_count, _MIN_SAMPLES), _MAX_SAMPLES)
        self._program = problem.graph.select_operations([problem.rhs_slots, problem.noise.gain_slots])
        self._groups = [group for group in map(self._find_operation_features, self._program) if group.features]
        state_features = [
            (group, feature)
            for group in self._groups
            for feature in group.features
            if problem.graph.get_dependencies(group.get_slots(feature.argument)) & STATE
        ]
        self.has_state_jumps = any(feature.kind in _JUMP_KINDS for _, feature in state_features)
        self._phases = [(group, each.argument) for group, each in state_features if each.scale is PERIODIC_SCALE]
        mode_counts = (len(each.table) for each in self._program if isinstance(each, ModeTableOperation))
        self._mode_count = min(max(mode_counts, default=1), _MAX_MODES)
        self._tests = self._find_smooth_tests()
        slots: set[Any] = set().union(*(test.get_free_names() for test in self._tests))
        self._test_group = self._find_features(self._tests, {slot: np.array([slot]) for slot in slots})
        self._groups += [self._test_group] if self._test_group.features else []

    def estimate_error(
        self, run_path: PathRunner, step: float, sampling_step: float, history_start: float, peaks: np.ndarray
    ) -> float:
        """The largest hidden error of runs at `step` and at twice that, relative to each state's entry of `peaks`.

        The formulas are examined along a path at `sampling_step`, which is `step` times a power of two.
        """
        errors = [0.0]
        with np.errstate(all="ignore"):
            if callable(history := self._members.histories) and history_start < self._options.t0:
                errors.append(self._estimate_history_error(history, history_start, 2 * step, peaks))
            if self._problem.has_delays and self._problem.events:
                errors.append(self._measure_event_excursion(run_path, step, peaks))
            if self._groups:
                t, interpret_in_mode = self._sample_path(run_path, sampling_step, history_start)
                for mode in range(self._mode_count if len(t) > 1 else 0):
                    interpret = partial(interpret_in_mode, mode=mode)
                    cells = self._select_cells(interpret, t, 2 * step)
                    errors.append(self._estimate_formula_error(interpret, cells, peaks))
                    errors.append(self._measure_missed_events(interpret, cells) if self._tests else 0.0)
        return max(errors)

    def measure_phase_error(self, times: np.ndarray, coarse: np.ndarray, fine: np.ndarray) -> float:
        """The largest root mean square difference of a sine's argument between two runs, in periods.

        The runs have the shape (path, time, state). A phase may grow without bound, so its relative error says little.
        """
        squares = [0.0] * len(self._phases)
        for paths in zip(coarse, fine, strict=True) if self._phases else ():
            first, second = (
                PathInterpreter(self._problem, times, self._append_auxiliary_states(x), self._varied, times)
                for x in paths
            )
            with np.errstate(all="ignore"):
                for k, (group, phase) in enumerate(self._phases):
                    a, b = (evaluate_formula(phase, group.evaluate_operands(each)) for each in (first, second))
                    squares[k] += np.where(np.isfinite(a - b), a - b, 0.0) ** 2
        return float(np.sqrt(max(map(np.max, squares), default=0.0) / len(fine)) / (2 * np.pi))

    def _append_auxiliary_states(self, path: np.ndarray) -> np.ndarray:
        """`path`, of shape (time, state), with the initial values of the states that a run does not return."""
        return np.hstack([path, np.repeat(self._members.initial[:1, path.shape[1] :], len(path), axis=0)])

    def _find_features(self, formulas: Sequence[Expr], inputs: dict[Any, Slots]) -> FeatureGroup:
        group = FeatureGroup(inputs, [])

        def get_constant(expr: Expr) -> np.ndarray | None:
            is_varying = self._problem.graph.get_dependencies(group.get_slots(expr)) & (TIME | STATE)
            return None if is_varying else np.array(expr.value if expr.op == "number" else np.nan)

        return group._replace(features=find_local_features(Expr("add", tuple(formulas)), get_constant))

    def _find_operation_features(self, operation: Operation) -> FeatureGroup:
        graph, templates = self._problem.graph, operation.templates if isinstance(operation, ScalarsOperation) else ()
        if isinstance(operation, MapOperation):
            source = graph.blocks[graph.get_block_indices(operation.inputs[0][0])].operation
            is_activation = operation.template == _ACTIVATION and isinstance(source, DelayedOperation | None)
            templates = () if is_activation else (operation.template,)
        return self._find_features(templates, dict(enumerate(operation.inputs)))

    def _find_smooth_tests(self) -> list[Expr]:
        """The conditions and comparisons that read only constants, the time, and states without noise or jumps."""
        problem, events = self._problem, self._problem.events
        if not problem.conditions:
            return []
        states = np.delete(problem.state_slots, self._noise.rows % problem.state_count)
        targets = concatenate_slots(event.action.targets for event in events)
        smooth_slots = np.append(np.setdiff1d(states, targets), problem.time_slots)

        def is_smooth(test: Expr) -> bool:
            others = np.setdiff1d(find_referenced_slots(test), smooth_slots)
            return not (problem.graph.get_dependencies(others) or np.isin(others, targets).any())

        tests = dict.fromkeys([*list_tests(events), *(each.node for each in problem.conditions.comparisons)])
        return list(filter(is_smooth, tests))

    def _measure_event_excursion(self, run_path: PathRunner, step: float, peaks: np.ndarray) -> float:
        """How far each delayed state is, at a scheduled event, from the values that the grid's history keeps of it."""
        problem, t0, t_end = self._problem, self._options.t0, self._options.t_end
        times = problem.compute_event_schedule(t0, t_end)[0]
        if not len(times := times[:: len(times) // _MAX_REGULAR_CELLS + 1]):
            return 0.0
        starts = t0 + step * np.floor((times - t0) / step)
        t, rows = np.unique(np.clip([starts, times, starts + step], t0, t_end), return_inverse=True)
        before, x, after = run_path(step, t).x[0, rows.reshape(3, -1), : len(peaks)]
        excursions = np.nan_to_num(np.abs(x - np.clip(x, np.minimum(before, after), np.maximum(before, after))))
        delayed = concatenate_slots(each.states for each in self._program if isinstance(each, DelayedOperation))
        excursions *= np.isin(problem.state_slots[: len(peaks)], delayed)
        excursion = _find_relative_maximum(excursions.max(axis=0), np.fmax.reduce(np.abs(x)), peaks)
        return excursion if excursion > _MAX_EXCURSION else 0.0

    def _estimate_history_error(self, history: TimeFunction, start: float, width: float, peaks: np.ndarray) -> float:
        t0 = self._options.t0
        points = np.union1d(get_sample_times(history, start, t0), get_breakpoints(history, start, t0))
        cells = np.unique(np.floor((points - t0) / width))
        _, defects, hidden = measure_defects(
            history, np.maximum(t0 + width * np.add.outer(cells, [0, 1]), start), points
        )
        areas = np.maximum(np.abs(hidden.cumsum(axis=0)), _TRANSIENT_WEIGHT * np.abs(defects)).max(axis=0) * width
        magnitudes = np.trapezoid(np.abs(history(points)), points, axis=0) / (t0 - start)
        return _find_relative_maximum(areas / max(_HISTORY_FRACTION * (t0 - start), width), magnitudes, peaks)

    def _select_cells(self, interpret: PathEvaluator, t: np.ndarray, width: float) -> _Cells:
        """Evenly spaced cells of the length `width` in the range of `t`, and those with an unresolved feature."""
        t0 = self._options.t0
        points = self._refine_features(interpret, np.append(t[:-1:4], t[-1]))
        cell_count = np.ceil((t[-1] - t0) / width - 1e-6)
        stride = np.ceil(cell_count / min(self._sample_count // 4, _MAX_REGULAR_CELLS))
        cells = np.union1d(
            np.arange(0, cell_count, stride), np.minimum(np.floor((points - t0) / width), cell_count - 1)
        )
        bounds = np.minimum(t0 + width * np.add.outer(cells, [0, 1]), t[-1])
        return _Cells(bounds, points, width * np.where(cells % stride, 1.0, stride)[:, None])

    def _measure_missed_events(self, interpret: PathEvaluator, cells: _Cells) -> float:
        """The largest fraction of a test's changes that are reversed before the finer grid sees them."""

        def evaluate_tests(times: np.ndarray) -> np.ndarray:
            operands = self._test_group.evaluate_operands(interpret(times))
            return np.hstack([np.broadcast_to(evaluate_formula(x, operands), (len(times), 1)) for x in self._tests])

        _, defects, hidden = (np.abs(x) > 1e-9 for x in measure_defects(evaluate_tests, cells.bounds, cells.points))
        return float((hidden.sum(axis=0) / np.maximum(defects.sum(axis=0), 1)).max())

    def _estimate_formula_error(self, interpret: PathEvaluator, cells: _Cells, peaks: np.ndarray) -> float:
        problem, (bounds, points, durations) = self._problem, cells

        def evaluate_rates(times: np.ndarray) -> np.ndarray:
            interpreter = interpret(times)
            variances = sum(interpreter.evaluate_slots(slots) ** 2 for slots in self._noise.gain_slots)
            return np.hstack([interpreter.evaluate_slots(problem.rhs_slots), variances])

        def evaluate_in_chunks(times: np.ndarray) -> np.ndarray:
            return np.vstack([*map(evaluate_rates, np.array_split(times, len(times) // self._sample_count + 1))])

        means, defects, hidden = measure_defects(evaluate_in_chunks, bounds, points)
        lifetimes = 1 / np.abs(interpret(bounds[:, 0]).evaluate_slots(self._noise.decay_slots).min(axis=0).clip(0))

        def integrate_rates(rates: np.ndarray, durations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The largest shift and the largest standard deviation of each state, under its linear decay."""
            totals = np.abs((rates * durations).cumsum(axis=0)).max(axis=0).reshape(2, -1)
            shifts, variances = np.fmin(totals, np.abs(rates).max(axis=0).reshape(2, -1) * lifetimes)
            return shifts, np.sqrt(variances)

        shifts, deviations = integrate_rates(hidden, durations)
        cell_errors = np.abs(defects[:, : problem.state_count]).max(axis=0) * np.minimum(
            np.diff(bounds).max(), lifetimes
        )
        errors = np.maximum(shifts, _TRANSIENT_WEIGHT * np.maximum(cell_errors, deviations))
        magnitudes = _TRANSIENT_WEIGHT * np.maximum(*integrate_rates(means, np.diff(bounds)))
        return _find_relative_maximum(errors, magnitudes, peaks)

    def _sample_path(self, run_path: PathRunner, step: float, history_start: float) -> tuple[np.ndarray, PathEvaluator]:
        """Times at multiples of 2 `step`, while the path lasts, and the evaluator of the slots on that path."""
        t0, t_end, history = self._options.t0, self._options.t_end, self._members.histories
        spacing = 2 * step * np.ceil((t_end - t0) / (2 * step) / self._sample_count)
        t = np.append(t0 + np.arange(0, t_end - t0 - 0.5 * step, spacing), t_end)
        path = run_path(step, t).x[0]
        t = t[np.isfinite(path).all(axis=1)]
        x = path[: len(t)]
        past = np.linspace(history_start, t0, _MIN_SAMPLES * (history_start < t0), endpoint=False)
        if callable(history):
            past_states = history(past) if len(past) else x[:0]
        else:
            past_states = np.repeat(history[:1], len(past), axis=0)
        return t, partial(PathInterpreter, self._problem, np.append(past, t), np.vstack([past_states, x]), self._varied)

    def _refine_features(self, interpret: PathEvaluator, edges: np.ndarray) -> np.ndarray:
        """The points that divide the intervals between `edges` until each feature is resolved or located.

        A feature that recurs is followed in an evenly spaced selection of its intervals.
        """
        starts, widths, points = edges[:-1], np.diff(edges), [np.zeros(0)]
        max_count = 2 + self._sample_count // _SAMPLES_PER_INTERVAL
        for _ in range(_MAX_DEPTH):
            times = starts + np.outer(np.arange(5) / 4, widths)
            interpreter, is_selected = interpret(times.ravel()), np.zeros(len(starts), bool)
            for group in self._groups:
                operands = group.evaluate_operands(interpreter)
                for feature in group.features:
                    samples = evaluate_formula(feature.argument, operands).reshape(5, len(starts), -1)
                    rows = np.flatnonzero(is_unresolved(feature, samples).any(axis=1))
                    is_selected[rows[:: len(rows) // max_count + 1]] = True
            if not is_selected.any():
                break
            starts, widths = times[:4, is_selected].T.ravel(), np.repeat(widths[is_selected] / 4, 4)
            points.append(times[:, is_selected].ravel())
        return np.concatenate(points)


def _find_relative_maximum(errors: np.ndarray, magnitudes: np.ndarray, peaks: np.ndarray) -> float:
    """The largest of the model states' `errors`, relative to the larger of `peaks` and `magnitudes`."""
    errors = errors[: len(peaks)]
    return float(np.where(errors > 0, errors / np.fmax(peaks, magnitudes[: len(peaks)]), 0.0).max())

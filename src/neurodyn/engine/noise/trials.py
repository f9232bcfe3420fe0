"""Runs of one member's trial paths at successively halved steps, and the measures of their difference."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.engine import status
from neurodyn.engine.batch import Members, Outcome
from neurodyn.engine.noise.aliasing import HiddenErrorEstimator
from neurodyn.engine.noise.run import run_noisy
from neurodyn.engine.options import Options
from neurodyn.engine.state import VECTOR_WIDTH, StepObserver
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.progress import ProgressCallback

_MAX_PATHS = 32
_PROBE_COUNT = 64
_ROUNDING_LEVEL = 1e-12  # of the largest state
_SCALE_FLOOR = 0.1  # of a state's largest root mean square
_MAX_ASYMPTOTIC_DIFFERENCE = 0.05  # below it a path is roughly right, and all paths converge at about the same rate
_MIN_SAVED_COST = 4e6  # nanoseconds of one drift evaluation in each cell, below which all paths are kept


class Trials:
    """`fine` is the run at `step`, and `coarse` that at twice the step. The first run is at half of the given `step`.

    `difference` is the relative difference of the runs, and `peaks` has each state's largest root mean square.
    """

    def __init__(
        self,
        problem: LoweredProblem,
        member: Members,
        options: Options,
        step: float,
        tolerance: float,
        estimator: HiddenErrorEstimator,
        progress: ProgressCallback | None,
    ) -> None:
        self._problem, self._member, self._options, self._progress = problem, member, options, progress
        self._estimator, self._tolerance = estimator, tolerance
        self._atol = np.broadcast_to(0.0 if options.has_adaptive_atol else options.atol, problem.model_state_count)
        self._path_count = min(max(_MAX_PATHS**2 // problem.model_state_count, 2), _MAX_PATHS)
        self.has_many_paths = self._path_count == _MAX_PATHS
        self._lane_count = VECTOR_WIDTH if self.has_many_paths else 1
        self._calibration: float | None = None  # the ratio of the difference of all paths to that of the kept ones
        self._min_ratio = 0.0
        self._sampling_step: float | None = None  # the largest from which on the runs have roughly agreed
        span = options.t_end - options.t0
        spacing = step * (span // step // _PROBE_COUNT)
        first_offsets = step * 2.0 ** np.arange(math.log2(spacing / step))
        offsets = np.concatenate([first_offsets, np.arange(spacing, span, spacing)])
        self._times = np.append(options.t0 + offsets, options.t_end)
        self.step, self.difference, self.peaks = step, math.nan, np.zeros(0)
        self.coarse = self.fine = self._run_paths(self._path_count, step, self._times)

    def halve_step(self) -> None:
        self.step, self.coarse = self.step / 2, self.fine
        self.fine = self._run_paths(self._path_count, self.step, self._times)
        difference, self.peaks = self._measure_difference()
        if self._calibration:
            difference = max(self._calibration * difference, self._min_ratio * self.difference)
        self.difference = difference
        is_asymptotic = difference < _MAX_ASYMPTOTIC_DIFFERENCE and (self.fine.statuses == status.DONE).all()
        self._sampling_step = (self._sampling_step or self.step) if is_asymptotic else None

    def drop_paths(self, min_ratio: float) -> None:
        """If the runs are expensive, keep only one path for each lane, to measure how fast `difference` falls.

        A halving then multiplies it by at least `min_ratio`. The moments must already agree.
        """
        cell_count = (self._options.t_end - self._options.t0) / self.step
        cost = cell_count * self._problem.rhs_cost * (self._path_count - self._lane_count)
        if cost < _MIN_SAVED_COST or not self._sampling_step or self.fine.stats["rejected"]:
            return
        path_count, self._path_count = self._path_count, self._lane_count
        if difference := self._measure_difference()[0]:
            self._calibration, self._min_ratio = self.difference / difference, min_ratio
        else:
            self._path_count = path_count

    def have_equal_moments(self) -> bool:
        return bool(self._calibration) or _have_equal_moments(self.coarse.x, self.fine.x, self.peaks, self._atol)

    def estimate_hidden_error(self) -> float:
        """See `HiddenErrorEstimator`. A further call is at a smaller step, since this one's paths were wrong."""
        sampling_step, self._sampling_step = self._sampling_step or self.step, None
        run_path = partial(self._run_paths, 1, outputs_auxiliary_states=True)
        return self._estimator.estimate_error(run_path, self.step, sampling_step, self.fine.history_start, self.peaks)

    def _run_paths(self, count: int, step: float, times: np.ndarray, outputs_auxiliary_states: bool = False) -> Outcome:
        member, rows = self._member, np.zeros(count, int)
        histories = member.histories if callable(member.histories) else member.histories[rows]
        members = Members(member.initial[rows], histories, member.varied[rows] if member.varied.size else member.varied)
        options = replace(self._options, times=times, dense=False, step=step)
        return run_noisy(
            self._problem,
            options,
            members,
            self._lane_count,
            self._progress,
            StepObserver(),
            None,
            outputs_auxiliary_states,
        )

    def _measure_difference(self) -> tuple[float, np.ndarray]:
        runs, count = (self.coarse, self.fine), self._path_count
        coarse, fine = (run.x[:count] for run in runs)
        start = self._member.initial[0, : len(self._atol)]
        difference, peaks = _compare_runs(coarse, fine, start, self._atol / self._tolerance)
        difference = max(difference, self._estimator.measure_phase_error(self._times, coarse, fine))
        durations = [run.end_times[:count] - self._options.t0 for run in runs]
        if durations[1].any():
            difference = max(difference, math.dist(*durations) / math.hypot(*durations[1]))
        return difference, peaks


def _compare_runs(
    coarse: np.ndarray, fine: np.ndarray, start: np.ndarray, floors: np.ndarray
) -> tuple[float, np.ndarray]:
    """The largest relative root mean square of the difference over paths, and each state's largest root mean square.

    The runs have the shape (path, time, state). A path counts while it lasts in both.
    """
    is_valid = np.isfinite(coarse) & np.isfinite(fine)
    if not is_valid.any():
        return 0.0, np.abs(start)
    coarse, fine, counts = np.where(is_valid, coarse, 0.0), np.where(is_valid, fine, 0.0), is_valid.sum(axis=0)
    differences, scales = (
        np.hypot.reduce(x, axis=0, initial=0) / np.sqrt(np.maximum(counts, 1)) for x in (coarse - fine, fine)
    )
    peaks = np.maximum(scales.max(axis=0), np.abs(start))
    peaks = np.maximum(np.maximum(peaks, _ROUNDING_LEVEL * peaks.max()), floors)
    scales = np.maximum(np.maximum(scales, _SCALE_FLOOR * peaks), floors)
    return float((differences / np.where(scales > 0, scales, 1.0)).max()), peaks


def _have_equal_moments(coarse: np.ndarray, fine: np.ndarray, peaks: np.ndarray, atol: np.ndarray) -> bool:
    """Whether each state's variance and mean, averaged over time, agree in both runs to four standard errors and 2%.

    That is 2% of the variance itself, which may be far below the square of the state, and 2% of the state's peak.
    """
    is_valid, scales = np.isfinite(coarse) & np.isfinite(fine), np.where(peaks > 0, peaks, 1.0)
    runs = np.where(is_valid, np.stack([coarse, fine]), 0.0) / scales  # (run, path, time, state)
    means = runs.sum(axis=1, keepdims=True) / np.maximum(is_valid.sum(axis=0), 1)
    squares = np.where(is_valid, runs - means, 0.0) ** 2
    variance_floors = (np.maximum(_ROUNDING_LEVEL * peaks.max(), atol) / scales) ** 2
    for (first, second), allowances in ((squares, 0.02 * squares[1].mean(axis=(0, 1)) + variance_floors), (runs, 0.02)):
        changes = (first - second).mean(axis=1 if len(fine) == _MAX_PATHS else 0)  # few paths: sample the times
        if (np.abs(changes.mean(axis=0)) > 4 * changes.std(axis=0) / math.sqrt(len(changes)) + allowances).any():
            return False
    return True

"""Choosing the step of a model with noise, by halving it on the same Brownian paths until two runs agree."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurodyn.engine import status
from neurodyn.engine.batch import Members
from neurodyn.engine.noise.aliasing import HiddenErrorEstimator
from neurodyn.engine.noise.trials import Trials
from neurodyn.engine.noise.workspace import select_scheme
from neurodyn.engine.options import Options
from neurodyn.errors import SolverError
from neurodyn.expressions import Expr
from neurodyn.expressions.partition import PartitionSizeError, partition_interval
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.progress import ProgressCallback, rescale_progress

_BASE_STEP = 0.01  # steps are this times a power of two, so that all share their Brownian paths
_FIRST_CELL_COUNT = 128  # at least, in the coarsest run
_MAX_INPUT_CELLS = 2**20
_MAX_HIDDEN_CELLS = 2**22  # the most that are spent on an error that halving does not show
_MAX_HIDDEN_ERROR = 0.03  # also for a larger path_rtol, and where single paths are sensitive
_JUMP_ORDER = 0.75  # the best possible where the drift jumps at a value of a noisy state
_CONVERGENCE_RATIO = 0.6  # of successive errors, below which further halving is worth the budget
# The root mean square of the drift's correction in one step, relative to the state, at which the drift is resolved.
_DRIFT_TOLERANCE, _FRACTIONAL_DRIFT_TOLERANCE = 1e-3, 1e-2
# Cell counts: the fewest at which an unreachable tolerance is given up, and the most that are spent on a reachable one.
_MIN_CELLS, _MIN_FRACTIONAL_CELLS, _CELL_BUDGET, _EXPLICIT_CELL_BUDGET, _MAX_CELLS = 2**13, 2**10, 2**17, 2**24, 2**27


class StepChoice(NamedTuple):
    step: float
    error: float  # relative
    tolerance: float
    resolves_moments: bool = True


def select_step(
    cases: Iterable[tuple[LoweredProblem, Members]], options: Options, progress: ProgressCallback | None = None
) -> Options:
    """`options` with the `step` that suits all `cases`, each a problem with one member, and its `path_error`."""
    if options.t_end == options.t0:
        return replace(options, step=_BASE_STEP, path_error=0.0)
    choices, expects_sensitivity = [], False
    for problem, member in cases:
        choices.append(_refine_step(problem, member, options, rescale_progress(progress, 0.0, 0.0)))
        expects_sensitivity |= problem.is_fractional or problem.conditions is not None
    step, error = min(choice.step for choice in choices), max(choice.error for choice in choices)
    message = ""
    if error > (tolerance := min(choice.tolerance for choice in choices)):
        message = (
            f"at step = {step:g} the drift is resolved, but single paths have the relative error {error:.2g}, above "
            f"path_rtol = {tolerance:g}: they converge slowly or are sensitive, as under chaos. Rely on statistics "
            "over paths, and give `step` to accept this"
        )
    elif not all(choice.resolves_moments for choice in choices):
        message = (
            f"at step = {step:g} paths have the relative error {error:.2g}, but a state's variance is so small that "
            "it still depends on the step. Give a smaller `step` to resolve it, or this one to accept that"
        )
    if message and not expects_sensitivity:
        warnings.warn(message, RuntimeWarning, skip_file_prefixes=(str(Path(__file__).parents[2]),))
    return replace(options, step=step, path_error=error)


def _refine_step(
    problem: LoweredProblem, member: Members, options: Options, progress: ProgressCallback | None
) -> StepChoice:
    assert problem.noise
    order, span = select_scheme(problem, problem.noise)[1], options.t_end - options.t0
    estimator = HiddenErrorEstimator(problem, member, options)
    order = min(order, 0.5 if problem.conditions else _JUMP_ORDER if estimator.has_state_jumps else order)
    is_smooth = not (problem.conditions or estimator.has_state_jumps)  # otherwise rare paths dominate the error
    tolerance = options.path_rtol or (1e-3 if order >= 1 else 1e-2)
    min_cells = _MIN_FRACTIONAL_CELLS if problem.is_fractional else _MIN_CELLS
    drift_tolerance = _FRACTIONAL_DRIFT_TOLERANCE if problem.is_fractional else _DRIFT_TOLERANCE
    max_step = min(
        span / _FIRST_CELL_COUNT, 2 * options.max_step, _find_max_input_step(problem.noise.time_formulas, options)
    )
    step = _BASE_STEP * 2.0 ** math.floor(math.log2(max_step / _BASE_STEP))
    trials, budget, error = Trials(problem, member, options, step, tolerance, estimator, progress), math.inf, math.nan
    while span / step <= _MAX_CELLS:
        trials.halve_step()
        step, fine, cell_count = trials.step, trials.fine, span / trials.step
        duration = fine.end_times.max() - options.t0
        if (fine.statuses == status.TERMINATED).all() and 0 < duration < span / 4:
            return _refine_step(problem, member, replace(options, t_end=options.t0 + 2 * duration), progress)
        previous_error, error = error, _estimate_path_error(trials.difference, order)
        if not np.isin(fine.statuses, (status.DONE, status.TERMINATED)).all():
            if cell_count >= min_cells:
                return StepChoice(step, error, math.inf)  # the run itself reports the failure
            continue
        # Two runs also agree if both subdivide their steps alike.
        is_subdivided = fine.stats["rejected"] > 0.02 * fine.stats["steps"] and cell_count < _CELL_BUDGET
        assert fine.drift_corrections is not None
        if budget == math.inf and (fine.drift_corrections <= drift_tolerance * trials.peaks).all():
            budget = max(_EXPLICIT_CELL_BUDGET if options.path_rtol else _CELL_BUDGET, 64 * cell_count)
        is_unreachable = cell_count >= min_cells and error > tolerance * max(budget / cell_count, 1) ** order
        resolves_moments, is_converging = trials.have_equal_moments(), error < _CONVERGENCE_RATIO * previous_error
        if resolves_moments and is_smooth and tolerance < error < 0.5 ** (order / 2) * previous_error:
            trials.drop_paths(min(0.5**order, error / previous_error))
        if is_unreachable and (resolves_moments or not trials.has_many_paths):
            if options.path_rtol:
                break
            if is_converging and cell_count < _CELL_BUDGET:
                continue
        elif error > tolerance or is_subdivided or not (resolves_moments or cell_count >= _CELL_BUDGET):
            continue
        hidden_error = trials.estimate_hidden_error()
        if hidden_error <= min(max(tolerance, error), _MAX_HIDDEN_ERROR):
            return StepChoice(step, max(error, hidden_error), tolerance, resolves_moments)
        if cell_count >= _MAX_HIDDEN_CELLS:
            raise SolverError(
                f"a formula, a condition or the history has a pulse or an oscillation that step = {step:g} does not "
                f"resolve, with the relative error {hidden_error:.2g}. Give a smaller step, or a shorter time span",
                options.t0,
            )
        budget = max(budget, _MAX_HIDDEN_CELLS)  # the drift only seemed to be resolved
    raise SolverError(
        f"no step reaches path_rtol = {tolerance:g}: at step = {step:g} the relative error of a path is {error:.2g}, "
        f"and it falls no faster than step^{order:.2g}. Give a larger path_rtol, or give step",
        options.t0,
    )


def _estimate_path_error(difference: float, order: float) -> float:
    """The finer run's relative error, from the sum of the squares of this and all further differences.

    That sum diverges as `order` tends to zero, but two independent paths differ by only sqrt(2).
    """
    return float(max(difference, min(difference * (4**order - 1) ** -0.5, math.sqrt(2))))


def _find_max_input_step(formulas: list[Expr], options: Options) -> float:
    """A step that cannot miss a pulse of `formulas` in t. Two runs that both miss one would agree."""
    span = options.t_end - options.t0
    try:
        edges, is_nonsmooth = partition_interval(formulas, options.t0, options.t_end, skips_dense_terms=True)
    except PartitionSizeError:  # such formulas vary everywhere
        return math.inf
    is_smooth_piece = ~(is_nonsmooth[:-1] | is_nonsmooth[1:])
    widths = np.append(np.diff(edges)[is_smooth_piece], np.diff(edges[is_nonsmooth]))
    return max(widths[widths > 1e-9 * span].min(initial=math.inf), span / _MAX_INPUT_CELLS)

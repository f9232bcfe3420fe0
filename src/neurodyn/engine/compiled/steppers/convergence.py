"""The rules that both forms of the collocation stepper share: tolerances, prediction, and the end of the iteration."""

import math

from neurodyn.engine.state import IntegratorState, Lane
from neurodyn.native.compiler import inline_function
from neurodyn.native.elementary import maximum
from neurodyn.native.simd import Vec, fabs
from neurodyn.numerics.floating_point import EPSILON

MAX_ITERATIONS = 30
NEAREST_STAGES = (0, 0, 3, 4)  # to each defect point
UNDECIDED, CONVERGED, DIVERGED = -1.0, 0.0, math.inf  # the last two also serve as the error of the attempt
_RESIDUAL_TOLERANCE = 0.3  # of the error tolerance; sufficient however inaccurate the iteration matrix is
_INCREMENT_TOLERANCE = 1e-3  # of the error tolerance; small because the iteration's errors accumulate over the steps


@inline_function
def get_max_iterations(solver: IntegratorState) -> int:
    return max(MAX_ITERATIONS, solver.neutral.max_iterations)


@inline_function
def may_extrapolate(lane: Lane) -> bool:
    """Whether the previous step predicts the stages of the attempt in `lane`."""
    max_rejections = 2 if lane.control.last_rejected_error < math.inf else 1
    return not lane.needs_restart and lane.control.consecutive_rejections < max_rejections


@inline_function
def compute_stage_tolerances(solver: IntegratorState, x: Vec, x_new: Vec, atol: Vec, base: Vec) -> tuple[Vec, Vec]:
    """The tolerances and rounding errors of states that move from `x` to `x_new`, with Caputo base values `base`."""
    lane, magnitude = solver.lanes, maximum(fabs(x), fabs(x_new))
    # Near a singularity, the rounding error of the time changes the state by more than the tolerance.
    is_affected = solver.problem.min_order < 1.0 and lane.t != 0.0
    time_error = 4 * lane.time_tolerance / (lane.control.step_end - lane.t) if is_affected else 0.0
    tolerance = atol + solver.options.rtol * magnitude + min(time_error, 1.0) * fabs(x_new - x)
    return tolerance + 8 * EPSILON * fabs(base), 4 * EPSILON * (magnitude + fabs(base))


@inline_function
def judge_iteration(
    solver: IntegratorState, iteration: int, norm: float, previous_norm: float, previous_contraction: float
) -> tuple[float, float]:
    """UNDECIDED, CONVERGED or DIVERGED after an increment of the weighted `norm`, and the iteration's contraction.

    A small increment does not prove convergence: an iteration matrix that overstates the stiffness makes it small far
    from the solution. So the residual must be small too, unless the iterates oscillate about the solution, as they do
    at the level of rounding errors and around a point of infinite slope.
    """
    newton, tolerance = solver.newton, max(_INCREMENT_TOLERANCE, 4 * EPSILON / solver.options.rtol)
    contraction = norm / previous_norm
    smoothed = max(contraction, 0.5 * previous_contraction)  # one small ratio does not prove fast convergence
    is_small = norm < 0.3 * tolerance or norm * max(smoothed, 0.05) < tolerance * (1.0 - smoothed)
    if newton.residual_norm < _RESIDUAL_TOLERANCE and (is_small if iteration else norm < 1e-3 * tolerance):
        return CONVERGED, contraction
    is_oscillating = iteration > 1 and newton.correction_alignment < 0.0
    if is_oscillating and (norm < 10 * tolerance if iteration > 4 else norm < tolerance and contraction > 0.5):
        return CONVERGED, contraction
    if iteration > 5 or (iteration > 2 and contraction > 1.5 and norm > 10 * tolerance):
        excess = max(norm / tolerance, newton.residual_norm / _RESIDUAL_TOLERANCE)
        if excess * min(contraction, 1.0) ** (get_max_iterations(solver) + 8 - iteration) > 1.0:
            return DIVERGED, contraction
    return UNDECIDED, contraction

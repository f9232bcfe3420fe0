"""Detecting a run that does not advance: try the other stepper, and then end the member with the cause.

The step size is averaged over windows of attempts and extrapolated to t_end. A fast transient or a burst may be slow
for several windows, so the smaller the projected number of steps, the more windows must confirm it.
"""

from neurodyn.engine.compiled.argument_stall import resolve_argument_stall
from neurodyn.engine.compiled.members import finish_member
from neurodyn.engine.compiled.tolerances import get_peak_atol
from neurodyn.engine.safeguard_state import PROGRESS_WINDOW
from neurodyn.engine.state import METHOD_AUTO, IntegratorState, Lane
from neurodyn.engine.status import NO_PROGRESS, STIFF, TOO_LARGE
from neurodyn.native.compiler import compile_function

_MIN_SLOW_STEPS = 3e4  # projected; fewer are not worth a trial of the other stepper
_TRIAL_STEP_RATIO = 1e-2  # of the largest step so far
_COLLAPSED_STEP_RATIO = 1e-5
_MAX_BURST_COST = 6e10  # estimated nanoseconds


@compile_function
def _has_resolved_motion(solver: IntegratorState, lane_index: int, h: float) -> bool:
    """Whether a step of size `h` changes some state by many tolerances, as in a burst and unlike in chatter."""
    problem, step, has_motion = solver.problem, solver.step, False
    for i in range(lane_index, problem.state_count * problem.lane_count, problem.lane_count):
        tolerance = get_peak_atol(solver, i) + min(solver.options.rtol, 1e-5) * solver.tolerances.peaks[i]
        has_motion |= h * abs(step.rhs[i]) > 1e3 * tolerance
    return has_motion


@compile_function
def _is_stalled(solver: IntegratorState, lane: Lane, mean_step: float, remaining_steps: float) -> bool:
    progress, is_collapsed = lane.progress, mean_step < _COLLAPSED_STEP_RATIO * lane.control.largest_step
    if remaining_steps > 1e8 and mean_step < 1e5 * lane.time_tolerance:
        is_spiral = solver.surfaces.count > 1 and solver.problem.min_order < 1.0  # it converges slowly to its capture
        return progress.slow_window_count >= (100 if is_spiral else 10)
    window_count = progress.slow_window_count
    if 100 * mean_step < lane.control.largest_step:  # a burst may end, so it is followed for longer
        window_cost = 12 * PROGRESS_WINDOW * (solver.problem.rhs_cost + 30.0)
        window_count = window_count if window_count * window_cost > _MAX_BURST_COST else progress.chatter_window_count
    if remaining_steps > 1e12:
        return window_count >= 10
    return window_count >= 1000 and remaining_steps > (1e8 if is_collapsed else 1e11)


@compile_function
def check_progress(solver: IntegratorState, lane_index: int) -> None:
    """End the window of attempts of lane `lane_index`."""
    options, lane = solver.options, solver.lanes[lane_index]
    progress, stiffness, largest_step = lane.progress, lane.stiffness, lane.control.largest_step
    advance = lane.t - progress.window_start
    mean_step = advance / PROGRESS_WINDOW
    remaining_steps = (options.t_end - lane.t) / (mean_step + 1e-300)
    if remaining_steps < _MIN_SLOW_STEPS or advance > 2 * progress.previous_advance:
        progress.slow_window_count, progress.next_trial_window, progress.previous_advance = 0, 1, advance
        progress.chatter_window_count = 0
    progress.countdown, progress.window_start = PROGRESS_WINDOW, lane.t
    progress.slow_window_count += 1
    is_burst = _has_resolved_motion(solver, lane_index, mean_step)
    progress.chatter_window_count = max(progress.chatter_window_count + (-1 if is_burst else 1), 0)
    if mean_step < _TRIAL_STEP_RATIO * largest_step:
        resolve_argument_stall(solver)
    is_steady = progress.slow_window_count >= 100 and 100 * mean_step > largest_step
    if _is_stalled(solver, lane, mean_step, remaining_steps):
        finish_member(solver.io, lane, NO_PROGRESS, mean_step)
    elif is_steady and remaining_steps > 10 * options.max_stored_steps:
        finish_member(solver.io, lane, TOO_LARGE, remaining_steps)
    elif (
        options.method == METHOD_AUTO
        and remaining_steps > _MIN_SLOW_STEPS
        and mean_step < _TRIAL_STEP_RATIO * largest_step
        and progress.slow_window_count >= progress.next_trial_window
    ):
        # `detect_stiffness` undoes the change unless the other stepper's steps are longer.
        progress.next_trial_window = 4 * progress.slow_window_count
        stiffness.is_stiff, stiffness.step_count, stiffness.explicit_step_size = not stiffness.is_stiff, 0, mean_step
        lane.needs_restart = 1
        if solver.problem.lane_count > 1:
            finish_member(solver.io, lane, STIFF, 0.0)

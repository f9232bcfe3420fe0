"""The inspection of a flagged step, which accepts it, bounds its error, or arranges a shorter one.

A kink is located only if the step fails with it inside, and only if the step holds few. Otherwise its error is bounded
by the defect there, so a large network does not stop at every crossing.
"""

import math

from neurodyn.engine.compiled.breakpoints import insert_breakpoint
from neurodyn.engine.compiled.features.arguments import add_probe, find_features, has_unresolved_probe
from neurodyn.engine.compiled.features.domains import update_allowances
from neurodyn.engine.compiled.features.poles import stop_at_pole
from neurodyn.engine.compiled.features.sampling import (
    get_time,
    measure_defect,
    measure_uncertainties,
    reset_ranges,
)
from neurodyn.engine.compiled.features.screen import MAX_SKIPPED_SEGMENTS, RANGE_FLAG
from neurodyn.engine.compiled.features.segments import count_passed_segments
from neurodyn.engine.compiled.step_control import STIFFNESS_THRESHOLD, select_stepper
from neurodyn.engine.feature_state import KINK_DEPTH, MIN_INSPECTED_STEP
from neurodyn.engine.state import STIFF_PROBLEMS, IntegratorState, Lane
from neurodyn.native.compiler import compile_function, inline_function

_MAX_LOCATED_KINKS = 3  # in one step
_MAX_RETRIES = 4  # of one step, to end it at a kink
_MAX_INTERVAL_SEGMENTS = 3  # that a delayed argument passes in one inspected interval
_COLLAPSED_STEP_RATIO = 1e-3  # of the largest step so far
_CHEAP_RHS_COST = 2000.0  # nanoseconds


@inline_function
def _shorten_step(lane: Lane, end: float) -> int:
    control = lane.control
    h = control.step_end - lane.t
    control.step_size = min(max(end - lane.t, 0.5 * MIN_INSPECTED_STEP * lane.time_tolerance), 0.85 * h)
    control.last_rejected_step, control.last_rejected_error = h, math.inf
    control.consecutive_rejections += 1
    return 1


@compile_function
def _locate_kink(solver: IntegratorState, lane_index: int) -> bool:
    """Make the first kink a breakpoint, if that is likely to make the step succeed. Returns whether it is."""
    monitor, lane = solver.features, solver.lanes[lane_index]
    # Rounding must not put the kink inside the step that ends there, where a state may still be exactly zero.
    t, margin = monitor.first_kink_time - 2 * lane.time_tolerance, 4 * lane.time_tolerance
    if monitor.retry_times[lane_index] != lane.t:
        monitor.retry_times[lane_index], monitor.retry_counts[lane_index] = lane.t, 0
    if (
        monitor.kink_count > _MAX_LOCATED_KINKS
        or monitor.retry_counts[lane_index] >= _MAX_RETRIES
        or not lane.t + margin < t < lane.control.event_time - margin
    ):
        return False
    monitor.retry_counts[lane_index] += 1
    if lane.control.error > 1.0 and lane.t == lane.breakpoints.last_time:  # the step may also be too long to be stable
        lane.control.step_size = min(lane.control.step_size, max(t - lane.t, 0.3 * (lane.control.step_end - lane.t)))
    insert_breakpoint(lane.breakpoints.pending, t, min(KINK_DEPTH, solver.options.switch_depth), 0.0)
    return True


@compile_function
def _inspect_interval(solver: IntegratorState, lane_index: int, start: float, end: float, is_part: bool) -> int:
    """Inspect the step from `start` to `end`. If `is_part`, delayed states may vary faster than the stages resolve."""
    monitor, lane = solver.features, solver.lanes[lane_index]
    control = lane.control
    monitor.probe_count = monitor.kink_count = 0
    monitor.first_kink_time = monitor.resolved_until = math.inf
    if monitor.row_count:
        find_features(solver, lane_index, start, end)
    if control.error > 1.0:
        return int(_locate_kink(solver, lane_index))
    if monitor.resolved_until < math.inf:
        return 1 if _locate_kink(solver, lane_index) else _shorten_step(lane, monitor.resolved_until)
    if is_part:
        duration = min(end - start, 0.25 * (control.event_time - lane.t))
        add_probe(monitor, get_time(start, end, -0.4), duration, math.inf)
        add_probe(monitor, get_time(start, end, 0.4), duration, math.inf)
    # If the error estimate is not negligible, the stages resolve the step, and the strongest kinks are representative.
    max_probes = 12 if solver.problem.rhs_cost < _CHEAP_RHS_COST else 3
    probe_count = monitor.probe_count if control.error < 1e-3 else min(monitor.probe_count, max_probes)
    is_implicit, error = solver.steppers[select_stepper(solver)].features & STIFF_PROBLEMS != 0, 0.0
    for k in range(probe_count):
        if error <= 1.0:
            t, duration = monitor.probe_times[k], monitor.probe_durations[k]
            error = max(error, measure_defect(solver, lane_index, t, duration, is_implicit))
    if error <= 1.0 and not (probe_count and has_unresolved_probe(solver, lane_index)):
        return 0
    if _locate_kink(solver, lane_index):
        return 1
    if is_part:
        return _shorten_step(lane, start if start > lane.t else end)
    control.error = error if error > 1.0 else 100.0
    return 0


@inline_function
def _may_hover(solver: IntegratorState, lane: Lane) -> bool:
    """Whether a state may stay within its tolerance of a feature, where the interpolant is only noise.

    That is so if it is stiff or constrained. Shortened steps would also hide from the stiffness detector the
    chattering that precedes its verdict.
    """
    control, stiffness, surfaces = lane.control, lane.stiffness, solver.surfaces
    if stiffness.is_stiff or surfaces.sliding_count:
        return True
    return control.step_end - lane.t < _COLLAPSED_STEP_RATIO * control.largest_step and (
        stiffness.step_count > 0 or stiffness.estimate > STIFFNESS_THRESHOLD or lane.t == lane.breakpoints.last_time
    )


@compile_function
def _inspect_step(solver: IntegratorState, lane_index: int) -> int:
    monitor, surfaces, lane = solver.features, solver.surfaces, solver.lanes[lane_index]
    start, step_end, min_width = lane.t, lane.control.event_time, MIN_INSPECTED_STEP * lane.time_tolerance
    is_rejected = lane.control.error > 1.0
    if step_end - start < min_width:
        is_collapsed = lane.control.step_end - start < min_width  # and not a long step that an event ends early
        return stop_at_pole(solver, lane_index) if monitor.has_poles and is_collapsed and not is_rejected else 0
    # A failed attempt has no located switch, and a kink of a switched term usually lies on its surface.
    if is_rejected and (surfaces.count or lane.control.error > 1e9):
        return 0
    is_resolved = (
        is_rejected or count_passed_segments(solver, lane_index, start, step_end, True) <= MAX_SKIPPED_SEGMENTS
    )
    if is_resolved and not monitor.flagged_lanes >> lane_index & RANGE_FLAG:
        return 0
    monitor.has_uncertainties, monitor.has_rhs_samples = _may_hover(solver, lane), 0
    if monitor.has_uncertainties and monitor.row_count:
        measure_uncertainties(solver, lane_index)
    if is_resolved:
        return _inspect_interval(solver, lane_index, start, step_end, False)
    width = step_end - start
    while start < step_end:
        end = min(start + 2 * width, step_end)
        while (
            end - start > min_width
            and count_passed_segments(solver, lane_index, start, end, False) > _MAX_INTERVAL_SEGMENTS
        ):
            end = 0.5 * (start + end)
        if _inspect_interval(solver, lane_index, start, end, True):
            return 1
        start, width = end, end - start
    return 0


def inspect_attempt(solver: IntegratorState, lane_index: int) -> int:
    """Inspect the attempt of a flagged lane, up to `control.event_time`. Returns 1 if it must be repeated, else 0."""
    lane, must_repeat = solver.lanes[lane_index], 0
    history = lane.history
    diagnostics = history.max_advance, history.max_advance_time, history.earliest_missing_time
    if lane.control.error < math.inf:
        must_repeat = _inspect_step(solver, lane_index)
    else:
        update_allowances(solver, lane_index)
    reset_ranges(solver.features, lane_index, solver.problem.lane_count)
    history.max_advance, history.max_advance_time, history.earliest_missing_time = diagnostics
    return must_repeat

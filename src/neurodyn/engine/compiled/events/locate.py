"""Locating the first guard crossing in an attempted step.

A guard is the function of a switching surface, or the argument of a varying delay. Each has an interval in which no
event occurs: one side of the surface, or the times between two passed breakpoints. A `point` is a time of the step,
scaled to [-1, 1]; `first` and `end` delimit a range of guards.
"""

import math

import numpy as np

from neurodyn.engine.compiled.breakpoints import get_delay_tolerance, insert_breakpoint
from neurodyn.engine.compiled.evaluation import execute_tape
from neurodyn.engine.compiled.history_buffer import interpolate_step
from neurodyn.engine.neutral_state import APPROACH_BAND
from neurodyn.engine.state import (
    ABOVE,
    BELOW,
    FLOOR_LEVEL,
    GUARD_SAMPLE_COUNT,
    ON_SURFACE,
    SLIDING,
    GuardTrigger,
    IntegratorState,
    Lane,
)
from neurodyn.engine.switching_state import Surfaces
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer
from neurodyn.native.struct import Floats
from neurodyn.numerics.floating_point import EPSILON

_MAX_ARGUMENT_SPEED = 30.0  # the assumed bound of a delayed argument's derivative
_POINTS = -np.cos(np.pi * np.arange(GUARD_SAMPLE_COUNT) / (GUARD_SAMPLE_COUNT - 1))
_TO_CHEBYSHEV = np.linalg.inv(np.polynomial.chebyshev.chebvander(_POINTS, GUARD_SAMPLE_COUNT - 1))


@inline_function
def _get_samples(guards: GuardTrigger, j: int) -> Floats:
    return offset_pointer(guards.samples, j * guards.count)


@inline_function
def _get_time(lane: Lane, point: float) -> float:
    step_end = lane.control.step_end
    return step_end if point >= 1.0 else lane.t + 0.5 * (step_end - lane.t) * (point + 1.0)


@compile_function
def _evaluate_guards(solver: IntegratorState, lane_index: int, t: float, output: Floats) -> None:
    """Write all guards at time `t` of the attempted step to `output`."""
    problem, surfaces, values, lane = solver.problem, solver.surfaces, solver.values, solver.lanes[lane_index]
    x = offset_pointer(values, lane_index)
    interpolate_step(lane.history, problem.stride, t, problem.state_count, x, problem.lane_count)
    values[problem.time_index + lane_index], solver.step.at_step_end = t, t == lane.control.step_end
    execute_tape(solver, problem.guard_tape)
    solver.step.at_step_end = 0
    for k in range(surfaces.count):
        output[k] = values[surfaces.guard_indices[k]]
    for k in range(problem.varying_delay_count):
        output[surfaces.count + k] = t - values[problem.varying_delay_indices[k] + lane_index]


@inline_function
def _is_any_outside(guards: GuardTrigger, guard_values: Floats, first: int, end: int) -> bool:
    lower, upper, is_outside = guards.lower_bounds, guards.upper_bounds, False
    for k in range(first, end):
        is_outside |= guard_values[k] < lower[k] or guard_values[k] > upper[k]
    return is_outside


@compile_function
def _find_exit_time(solver: IntegratorState, lane_index: int, a: float, b: float, first: int, end: int) -> float:
    """The first time in (a, b] at which a guard is outside its interval, as one is at `b`, by the Illinois method."""
    guards = solver.events.guards
    lower, upper = guards.lower_bounds, guards.upper_bounds
    left, right, trial = guards.left_values, guards.right_values, guards.trial_values
    _evaluate_guards(solver, lane_index, a, left)
    _evaluate_guards(solver, lane_index, b, right)
    weight, last_side, precision = 1.0, 0, EPSILON * max(abs(a), abs(b), 4 * (b - a))
    for iteration in range(200):
        if b - a <= 2 * precision:
            break
        fraction = 1.0
        for k in range(first, end):
            if right[k] < lower[k] or right[k] > upper[k]:
                bound = lower[k] if right[k] < lower[k] else upper[k]
                left_distance = weight * abs(left[k] - bound)
                fraction = min(fraction, left_distance / (left_distance + abs(right[k] - bound)))
        t = min(max(a + (b - a) * (fraction if iteration < 12 or iteration & 1 else 0.5), a + precision), b - precision)
        _evaluate_guards(solver, lane_index, t, trial)
        side = 1 if _is_any_outside(guards, trial, first, end) else -1
        a, b = (a, t) if side > 0 else (t, b)
        replaced = right if side > 0 else left
        for k in range(first, end):
            replaced[k] = trial[k]
        weight, last_side = weight * (0.5 if side > 0 else 2.0) if side == last_side else 1.0, side
    return b


@inline_function
def _get_margin(guards: GuardTrigger, k: int, value: float) -> float:
    """The distance from `value` to the nearer bound of guard `k`; negative outside its interval."""
    return min(value - guards.lower_bounds[k], guards.upper_bounds[k] - value)


@inline_function
def _interpolate_margin(guards: GuardTrigger, k: int, series: Floats, point: float) -> float:
    """The margin of guard `k` at `point`, from its Chebyshev `series` by Clenshaw's recurrence."""
    current, previous = 0.0, 0.0
    for j in range(GUARD_SAMPLE_COUNT - 1, 0, -1):
        current, previous = series[j] + 2 * point * current - previous, current
    return _get_margin(guards, k, series[0] + point * current - previous)


@compile_function
def _find_grazing_point(solver: IntegratorState, lane: Lane, k: int) -> float:
    """The first point between samples at which the interpolant of guard `k` is outside its interval, or infinity.

    The interpolation error is added to the step's error, so that step-size control resolves the guard.
    """
    guards, control = solver.events.guards, lane.control
    series, margins = solver.step.scratch, offset_pointer(solver.step.scratch, GUARD_SAMPLE_COUNT)
    minimum, maximum, min_margin = math.inf, -math.inf, math.inf
    for j in range(GUARD_SAMPLE_COUNT):
        value = _get_samples(guards, j)[k]
        margins[j] = _get_margin(guards, k, value)
        minimum, maximum, min_margin = min(minimum, value), max(maximum, value), min(min_margin, margins[j])
    variation = maximum - minimum
    if not min_margin < 50 * variation:
        return math.inf
    for i in range(GUARD_SAMPLE_COUNT):
        series[i] = 0.0
        for j in range(GUARD_SAMPLE_COUNT):
            series[i] += _TO_CHEBYSHEV[i, j] * _get_samples(guards, j)[k]
    surfaces = solver.surfaces
    tolerance = (
        max(surfaces.guard_tolerances[k], surfaces.hysteresis_widths[k])
        if k < surfaces.count
        else 100 * get_delay_tolerance(lane)
    )
    is_resolvable = control.step_end - lane.t > 1e-9 * (solver.options.t_end - solver.options.t0)
    if is_resolvable:
        max_tail = 0.003 * variation + 0.05 * max(min_margin, 0.0) + tolerance + 1e-300
        control.error = max(control.error, (abs(series[6]) + abs(series[7]) + abs(series[8])) / max_tail)
    for j in range(GUARD_SAMPLE_COUNT):
        before, after = max(j - 1, 0), min(j + 1, GUARD_SAMPLE_COUNT - 1)
        if 0.0 <= margins[j] <= min(margins[before], margins[after], 0.2 * variation):
            a, b = _POINTS[before], _POINTS[after]
            for _ in range(24):  # ternary search for the local minimum
                c, d = a + 0.45 * (b - a), a + 0.55 * (b - a)
                is_left = _interpolate_margin(guards, k, series, c) < _interpolate_margin(guards, k, series, d)
                a, b = (a, d) if is_left else (c, b)
            margin = _interpolate_margin(guards, k, series, 0.5 * (a + b))
            if is_resolvable and a > -1.0 and b < 1.0:  # the interpolant must determine the sign of the margin
                tail = abs(series[8]) + 0.1 * abs(series[7])
                control.error = max(control.error, tail / (0.5 * abs(margin) + 1e-8 * variation + tolerance + 1e-300))
            if margin < 0.0:
                return 0.5 * (a + b)
    return math.inf


@compile_function
def _find_first_exit(solver: IntegratorState, lane_index: int, first: int, end: int) -> float:
    """The first time at which one of the sampled guards leaves its interval, or the end of the step."""
    guards, lane, point = solver.events.guards, solver.lanes[lane_index], math.inf
    for j in range(GUARD_SAMPLE_COUNT - 1, 0, -1):
        if _is_any_outside(guards, _get_samples(guards, j), first, end):
            point = _POINTS[j]
    for k in range(first, end):
        candidate = _find_grazing_point(solver, lane, k)
        if candidate < point:
            _evaluate_guards(solver, lane_index, _get_time(lane, candidate), guards.trial_values)
            point = candidate if _is_any_outside(guards, guards.trial_values, first, end) else point
    if point == math.inf or (lane.control.error > 1.0 and first < solver.surfaces.count):
        return lane.control.step_end
    previous_point = -1.0
    for j in range(GUARD_SAMPLE_COUNT):
        previous_point = _POINTS[j] if _POINTS[j] < point else previous_point
    return _find_exit_time(solver, lane_index, _get_time(lane, previous_point), _get_time(lane, point), first, end)


@compile_function
def _set_surface_bounds(guards: GuardTrigger, surfaces: Surfaces, values: Floats) -> None:
    lower, upper = guards.lower_bounds, guards.upper_bounds
    for k in range(surfaces.count):
        mode, tolerance, level = surfaces.modes[k], surfaces.hysteresis_widths[k], values[surfaces.switch_indices[k]]
        g = _get_samples(guards, 0)[k] - surfaces.offsets[k]
        hysteresis = 0.0 if abs(g) >= tolerance and (mode == FLOOR_LEVEL or mode * g > 0.0) else tolerance
        if mode == FLOOR_LEVEL:
            lower[k], upper[k] = level - hysteresis, level + 1.0 + hysteresis
        elif mode == SLIDING and surfaces.is_floor[k]:  # the state may leave the surface, up to the next level
            lower[k], upper[k] = surfaces.offsets[k] - 1.0, surfaces.offsets[k] + 1.0
        elif mode == SLIDING and surfaces.layer_widths[k]:  # the term's own formula applies outside its layer
            upper[k] = 200 * surfaces.guard_tolerances[k] + abs(g)
            lower[k] = -upper[k]
        else:
            lower[k] = -hysteresis if mode in (ABOVE, ON_SURFACE) else -math.inf
            upper[k] = hysteresis if mode in (BELOW, ON_SURFACE) else math.inf


@inline_function
def _record_excursions(guards: GuardTrigger, surfaces: Surfaces, lane: Lane) -> None:
    for j in range(GUARD_SAMPLE_COUNT):
        samples = _get_samples(guards, j)
        for k in range(surfaces.count if _get_time(lane, _POINTS[j]) <= lane.control.event_time else 0):
            surfaces.excursions[k] = max(surfaces.excursions[k], abs(samples[k] - surfaces.offsets[k]))


@compile_function
def _set_delay_bounds(solver: IntegratorState, lane_index: int) -> bool:
    """Returns whether a delayed argument may have reached a breakpoint, even if it returned within the step."""
    guards, lane, first, is_near = solver.events.guards, solver.lanes[lane_index], solver.surfaces.count, False
    passed, lower, upper, end_values = (
        lane.breakpoints.passed,
        guards.lower_bounds,
        guards.upper_bounds,
        guards.trial_values,
    )
    _evaluate_guards(solver, lane_index, lane.control.step_end, end_values)
    has_band = solver.neutral.max_iterations > 0 and lane.control.ends_at_breakpoint > 0
    band = APPROACH_BAND * get_delay_tolerance(lane) if has_band else 0.0
    for k in range(first, guards.count):
        position = lane.breakpoints.positions[k - first]
        lower[k] = passed.times[position - 1] - 2 * get_delay_tolerance(lane) if position > passed.first else -math.inf
        upper[k] = passed.times[position] if position < passed.end else math.inf
        if upper[k] < end_values[k] <= upper[k] + band:  # at a tangency, rounding would move the crossing far back
            upper[k] += band
        is_near |= _get_margin(guards, k, end_values[k]) < _MAX_ARGUMENT_SPEED * (lane.control.step_end - lane.t)
    return is_near


def locate_event(solver: IntegratorState, lane_index: int) -> int:
    """Set `control.event_time` of lane `lane_index`. Returns 1 if the attempt must be repeated, else 0."""
    guards, lane, surface_count, must_repeat = solver.events.guards, solver.lanes[lane_index], solver.surfaces.count, 0
    control, history, breakpoints, step_end = lane.control, lane.history, lane.breakpoints, lane.control.step_end
    diagnostics = history.max_advance, history.max_advance_time, history.earliest_missing_time
    control.event_time, breakpoints.crossed_in_step = step_end, 0
    may_switch = surface_count > 0 and control.error <= 1.0
    may_cross = (
        solver.problem.varying_delay_count > 0
        and breakpoints.passed.first < breakpoints.passed.end
        and _set_delay_bounds(solver, lane_index)
    )
    if may_switch or may_cross:
        for j in range(GUARD_SAMPLE_COUNT):
            _evaluate_guards(solver, lane_index, _get_time(lane, _POINTS[j]), _get_samples(guards, j))
    if may_switch:
        _set_surface_bounds(guards, solver.surfaces, solver.values)
        control.event_time = _find_first_exit(solver, lane_index, 0, surface_count)
        if control.error <= 1.0:
            _record_excursions(guards, solver.surfaces, lane)
    crossing_time = _find_first_exit(solver, lane_index, surface_count, guards.count) if may_cross else step_end
    if crossing_time < control.event_time:
        # Switching variables are constant during a step, but a crossed breakpoint makes F non-smooth inside it.
        end_margin = max(1e-6 * (step_end - lane.t), 8 * lane.time_tolerance)
        is_inside = lane.t + 4 * lane.time_tolerance < crossing_time < step_end - end_margin
        control.event_time, breakpoints.crossed_in_step = crossing_time, is_inside and control.error < 0.5
        if is_inside and not breakpoints.crossed_in_step:
            insert_breakpoint(breakpoints.pending, crossing_time, 0, 0.0)
            must_repeat = 1
    history.max_advance, history.max_advance_time, history.earliest_missing_time = diagnostics
    return must_repeat

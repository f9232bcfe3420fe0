"""Selecting the mode of a switching surface: the side on which the state is, or how the surface constrains it.

`k` indexes a surface. `resolution` is the distance from the surface to which an event can be located.

Crossings accumulate where the state spirals into an intersection of surfaces, or into a sliding mode of higher order.
Once the oscillation is within the tolerance or too fast to resolve, the surface is captured: its crossings are not
located, and the collocation stepper solves for its variables as on an attracting surface.
"""

import math

from neurodyn.engine.compiled.events.delayed_switches import propagate_source_breakpoint
from neurodyn.engine.compiled.events.guards import (
    clamp_switch,
    depends_on_state,
    differentiate_guard,
    get_guard_value,
    get_saturated_side,
    is_captured,
    is_component,
    is_held_indirectly,
    is_layer_resolved,
    is_settling,
)
from neurodyn.engine.compiled.events.sensitivities import have_parallel_effects, measure_gain
from neurodyn.engine.compiled.events.unit_vectors import select_solved_vector
from neurodyn.engine.compiled.tolerances import get_peak_atol
from neurodyn.engine.state import ABOVE, BELOW, CONTINUOUS, FLOOR_LEVEL, ON_SURFACE, SLIDING, IntegratorState
from neurodyn.engine.switching_state import CHATTER_THRESHOLD, Surfaces
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer
from neurodyn.numerics.floating_point import EPSILON

_ARRIVAL_WINDOW = 32  # arrivals over which their mean interval is measured
_MAX_LAYER_ENTRIES = 12  # while the state stays near; more occur if a penalty exceeds the range of its variable
_TOLERANCE_FRACTION = 0.01  # the ratio of a guard's tolerance to the error tolerance


@inline_function
def _get_state_tolerance(solver: IntegratorState, i: int, value: float) -> float:
    return get_peak_atol(solver, i) + solver.options.rtol * abs(value)


@inline_function
def _update_tolerances(solver: IntegratorState, k: int) -> None:
    surfaces, values, n, tolerance, rounding_error = (
        solver.surfaces,
        solver.values,
        solver.problem.state_count,
        0.0,
        0.0,
    )
    for entry in range(surfaces.gradient_rows[k], surfaces.gradient_rows[k + 1]):
        i, slope = surfaces.gradient_columns[entry], abs(values[surfaces.gradient_indices[entry]])
        source = max(solver.tolerances.source_states[i], 0)  # of a delayed state
        tolerance += slope * _TOLERANCE_FRACTION * _get_state_tolerance(solver, source, values[i])
        if i < n:  # a Caputo state is a sum of terms that may be far larger than the state
            base = abs(solver.memory.base_values[i]) if solver.problem.min_order < 1.0 else 0.0
            rounding_error += 8 * EPSILON * slope * max(base, abs(values[i]))
    if not tolerance < math.inf:
        tolerance = rounding_error = 0.0
    sliding_error = (
        surfaces.guard_rounding_errors[k] if surfaces.modes[k] == SLIDING or is_component(surfaces, k) else 0.0
    )
    surfaces.guard_tolerances[k] = surfaces.hysteresis_widths[k] = max(tolerance + rounding_error, sliding_error)
    # In an oscillation that converges at a higher order, the guard is far smaller than the states that drive it.
    t, interval = solver.lanes.t, surfaces.arrival_intervals[k]
    is_oscillating = t - surfaces.arrival_times[k] < 10 * interval < t - solver.options.t0
    if is_oscillating and not surfaces.is_floor[k] and depends_on_state(solver, k):
        surfaces.hysteresis_widths[k] = 1e-7 * tolerance + rounding_error


@inline_function
def _is_attracting(solver: IntegratorState, k: int) -> bool:
    return solver.surfaces.has_jump[k] != 0 and measure_gain(solver, solver.surfaces.variable_offsets[k]) < 0.0


@compile_function
def _select_mode_on_approach(solver: IntegratorState, k: int, resolution: float) -> int:
    """The mode of surface `k` if the state has not crossed it."""
    surfaces, lane = solver.surfaces, solver.lanes
    distance = abs(get_guard_value(surfaces, solver.values, k))
    # Surfaces that are reached simultaneously slide together, as the thresholds of a drive and its response must.
    # Steps approach a surface on which the right-hand side has an infinite slope, but may never cross it.
    is_stalled = lane.control.step_size < 1e3 * lane.time_tolerance and distance < abs(
        surfaces.previous_guard_values[k]
    )
    if distance < resolution and (surfaces.entered_sliding or is_stalled) and _is_attracting(solver, k):
        return SLIDING
    return surfaces.modes[k]


@compile_function
def _select_mode_after_sliding(solver: IntegratorState, k: int, resolution: float, side_mode: int) -> int:
    """The mode of surface `k` if it was sliding. `side_mode` is the mode that the guard's sign gives."""
    surfaces, lane, values = solver.surfaces, solver.lanes, solver.values
    g, previous_g = get_guard_value(surfaces, values, k), surfaces.previous_guard_values[k]
    tolerance, side = surfaces.guard_tolerances[k], get_saturated_side(surfaces, k, values[surfaces.switch_indices[k]])
    is_leaving = side * g > max(0.1 * tolerance + surfaces.guard_rounding_errors[k], side * previous_g)
    max_distance = (
        resolution + tolerance / _TOLERANCE_FRACTION + (2 * surfaces.excursions[k] if is_settling(solver, k) else 0.0)
    )
    if is_leaving or not abs(g) <= max_distance:
        surfaces.chatter_counts[k] = min(surfaces.chatter_counts[k], CHATTER_THRESHOLD - 1)
        return side_mode
    is_unchanged = abs(g) <= tolerance and side == 0.0 and not lane.needs_restart
    return SLIDING if is_unchanged or is_captured(surfaces, k) or _is_attracting(solver, k) else side_mode


@compile_function
def _is_crossing_brief(solver: IntegratorState, k: int, interval: float) -> bool:
    """Whether an oscillation about surface `k` with the half-period `interval` is negligible, or cannot be resolved."""
    surfaces = solver.surfaces
    if (
        interval < 1e5 * solver.lanes.time_tolerance
        or surfaces.excursions[k] < 30 * surfaces.hysteresis_widths[k] < 15 * surfaces.guard_tolerances[k]
    ):
        return True
    if not surfaces.has_jump[k]:
        return surfaces.excursions[k] < surfaces.guard_tolerances[k] / _TOLERANCE_FRACTION
    c, has_effect = surfaces.variable_offsets[k], False
    measure_gain(solver, c)
    for entry in range(surfaces.column_offsets[c], surfaces.column_offsets[c + 1]):
        i = surfaces.column_states[entry]
        order = solver.collocation.orders[i] if solver.problem.min_order < 1.0 else 1.0
        effect = abs(surfaces.sensitivities[entry]) * interval**order
        if effect > 3 * _get_state_tolerance(solver, i, solver.values[i]):
            return False
        has_effect |= effect > 0.0
    return has_effect and surfaces.excursions[k] < 10 * surfaces.guard_tolerances[k] / _TOLERANCE_FRACTION


@compile_function
def _capture_surface(solver: IntegratorState, k: int, interval: float) -> None:
    surfaces = solver.surfaces
    direct_effect = abs(measure_gain(solver, surfaces.variable_offsets[k])) * interval**solver.problem.min_order
    surfaces.is_higher_order[k] = surfaces.has_jump[k] != 0 and direct_effect <= 0.01 * surfaces.excursions[k]
    surfaces.chatter_counts[k], surfaces.arrival_intervals[k] = CHATTER_THRESHOLD, interval


@compile_function
def _count_crossing(solver: IntegratorState, k: int) -> None:
    """Record an arrival at surface `k`, and capture the surface if its crossings have accumulated."""
    surfaces, lane = solver.surfaces, solver.lanes
    interval = lane.t - surfaces.arrival_times[k]
    if interval == 0.0:
        return
    is_brief = depends_on_state(solver, k) and _is_crossing_brief(solver, k, interval)
    surfaces.chatter_counts[k] = surfaces.chatter_counts[k] + 1 if is_brief else 0
    surfaces.arrival_counts[k] += 1
    if surfaces.arrival_counts[k] % _ARRIVAL_WINDOW == 0:
        # Under Caputo memory a spiral may converge like a power of the number of turns, at many steps for each.
        mean_interval, surfaces.arrival_window_starts[k] = (
            (lane.t - surfaces.arrival_window_starts[k]) / _ARRIVAL_WINDOW,
            lane.t,
        )
        time_scale = min(lane.t - solver.options.t0, 30 * lane.control.largest_step)
        if solver.problem.min_order < 1.0 and mean_interval < 2e-7 * time_scale and depends_on_state(solver, k):
            surfaces.chatter_counts[k], interval = CHATTER_THRESHOLD, 4 * mean_interval
    if is_captured(surfaces, k):
        _capture_surface(solver, k, interval)
        # A short step would differentiate the guard's rounding error into a large one of the other states.
        lane.control.step_size = max(lane.control.step_size, (500 if surfaces.is_higher_order[k] else 30) * interval)
        surfaces.capture_interval = max(surfaces.capture_interval, interval)
    elif solver.problem.min_order == 1.0 and surfaces.arrival_counts[k] > 2 and depends_on_state(solver, k):
        # The rounding error of a far longer step's polynomial would sustain the oscillation.
        lane.control.step_size = min(lane.control.step_size, max(100 * interval, 1e6 * lane.time_tolerance))
    surfaces.arrival_times[k], surfaces.arrival_intervals[k], surfaces.excursions[k] = lane.t, interval, 0.0


@compile_function
def _select_mode_on_arrival(solver: IntegratorState, k: int, speed: float, side_mode: int) -> int:
    """The mode of surface `k` if its guard has just reached it at `speed`. The next step decides whether it stays."""
    surfaces = solver.surfaces
    if surfaces.modes[k] in (ABOVE, BELOW, FLOOR_LEVEL):
        _count_crossing(solver, k)
    if surfaces.has_jump[k] and (is_captured(surfaces, k) or _is_attracting(solver, k)):
        surfaces.entered_sliding = 1
        return SLIDING
    is_undecided = surfaces.modes[k] not in (ABOVE, BELOW) and get_guard_value(surfaces, solver.values, k) == 0.0
    if is_undecided and surfaces.has_jump[k] and math.isnan(surfaces.nonunique_time):
        half_jump = measure_gain(solver, surfaces.variable_offsets[k]) * (0.5 if surfaces.is_floor[k] else 1.0)
        if speed < half_jump:  # the surface repels on both sides
            surfaces.nonunique_time = solver.lanes.t
    return side_mode


@compile_function
def _is_redundant(solver: IntegratorState, k: int) -> bool:
    """Whether a surface of higher order acts through the same input as surface `k`, as x does beside x'."""
    surfaces = solver.surfaces
    for a in range(0 if is_held_indirectly(surfaces, k) or surfaces.is_floor[k] else surfaces.sliding_count):
        other = surfaces.sliding_surfaces[a]
        if is_held_indirectly(surfaces, other) and have_parallel_effects(
            solver, surfaces.variable_offsets[k], surfaces.variable_offsets[other]
        ):
            return True
    return False


@compile_function
def _select_mode(solver: IntegratorState, k: int) -> int:
    surfaces, lane = solver.surfaces, solver.lanes
    g, mode, tolerance = get_guard_value(surfaces, solver.values, k), surfaces.modes[k], surfaces.guard_tolerances[k]
    side_mode = FLOOR_LEVEL if surfaces.is_floor[k] else ABOVE if g > 0.0 else BELOW if g < 0.0 else ON_SURFACE
    speed = abs(differentiate_guard(solver, k, offset_pointer(solver.values, solver.problem.rhs_index)))
    resolution = 3 * tolerance + 2 * lane.time_tolerance**solver.problem.min_order * speed
    # The other surfaces of an oscillation follow the one that was captured.
    follows_capture = (
        surfaces.arrival_counts[k] > 0 and lane.t - surfaces.arrival_times[k] < 5 * surfaces.capture_interval
    )
    width = 3 * tolerance / _TOLERANCE_FRACTION + (5 * max(abs(g), surfaces.excursions[k]) if follows_capture else 0.0)
    if surfaces.higher_order_count and solver.collocation.order_count:
        width += 300 * abs(differentiate_guard(solver, k, solver.collocation.rounding_errors))
    if surfaces.higher_order_count and abs(g) < width and _is_redundant(solver, k):
        surfaces.hysteresis_widths[k], surfaces.chatter_counts[k] = 3 * width, 0
        return ON_SURFACE
    if (
        follows_capture
        and surfaces.has_jump[k]
        and depends_on_state(solver, k)
        and not (is_captured(surfaces, k) or surfaces.higher_order_count)
    ):
        _capture_surface(solver, k, surfaces.capture_interval)
        return SLIDING
    if mode in (ABOVE, BELOW) and (
        side_mode == mode or (abs(g) < surfaces.hysteresis_widths[k] and not lane.needs_restart)
    ):
        return _select_mode_on_approach(solver, k, resolution)
    if mode == SLIDING:
        return _select_mode_after_sliding(solver, k, resolution, side_mode)
    if mode == ON_SURFACE and abs(g) <= tolerance and (g == 0.0 or not lane.needs_restart):
        return mode
    return _select_mode_on_arrival(solver, k, speed, side_mode) if abs(g) <= resolution else side_mode


@compile_function
def _select_transition_mode(solver: IntegratorState, k: int) -> int:
    """The mode of a steep transition: it slides while it holds the state in a layer that cannot be resolved."""
    surfaces = solver.surfaces
    if is_layer_resolved(surfaces, k):
        return CONTINUOUS
    if surfaces.modes[k] == SLIDING:
        return _select_mode_after_sliding(solver, k, 0.0, CONTINUOUS)
    distance, tolerance = (
        abs(get_guard_value(surfaces, solver.values, k)),
        surfaces.guard_tolerances[k] / _TOLERANCE_FRACTION,
    )
    if distance > 100 * tolerance:
        surfaces.arrival_counts[k] = 0
    elif distance < tolerance and surfaces.arrival_counts[k] < _MAX_LAYER_ENTRIES and _is_attracting(solver, k):
        surfaces.arrival_counts[k] += 1
        return SLIDING
    return CONTINUOUS


@compile_function
def _select_solved_powers(solver: IntegratorState, k: int, mode: int) -> bool:
    """Decide which finite-time terms of surface `k` are solved for. Returns whether all are."""
    surfaces, are_all_solved = solver.surfaces, True
    distance, near_distance = abs(get_guard_value(surfaces, solver.values, k)), 1e3 * surfaces.guard_tolerances[k]
    if mode != SLIDING and distance > near_distance and is_captured(surfaces, k):
        surfaces.chatter_counts[k] = 0
    is_approaching = distance < 0.1 * surfaces.guard_peaks[k] + near_distance or solver.problem.min_order < 1.0
    for c in range(surfaces.variable_offsets[k] + 1, surfaces.variable_offsets[k + 1]):
        if not 0.0 < solver.values[surfaces.exponent_indices[c]] < 1.0 or not depends_on_state(solver, k):
            surfaces.is_solved[c] = 0
        elif mode == SLIDING or is_captured(surfaces, k):
            surfaces.is_solved[c] = 1
        elif surfaces.is_solved[c]:
            surfaces.is_solved[c] = surfaces.gains[c] < 0.0  # as measured in the last step
        else:
            surfaces.is_solved[c] = is_approaching and measure_gain(solver, c) < 0.0
        are_all_solved &= surfaces.is_solved[c] != 0
    return are_all_solved


@inline_function
def _has_unresolved_levels(surfaces: Surfaces, k: int) -> bool:
    """Whether the levels of floor `k` are closer than the error tolerance, as where they accumulate."""
    levels = surfaces.guard_tolerances[k] / _TOLERANCE_FRACTION
    return levels > 1.0 or (surfaces.modes[k] == CONTINUOUS and not 0.0 < levels < 0.3)


@compile_function
def update_surface(solver: IntegratorState, k: int) -> bool:
    """Set the mode and the switching variable of surface `k`. Returns whether either changed."""
    surfaces, values, previous_values = solver.surfaces, solver.values, solver.surfaces.previous_guard_values
    g, previous_mode, switch_index = values[surfaces.guard_indices[k]], surfaces.modes[k], surfaces.switch_indices[k]
    _update_tolerances(solver, k)
    surfaces.guard_peaks[k] = max(surfaces.guard_peaks[k], abs(g))
    if is_component(surfaces, k):
        surfaces.modes[k], previous_values[k] = CONTINUOUS, g
        select_solved_vector(solver, k)
        return False
    is_pointwise = surfaces.is_floor[k] != 0 and _has_unresolved_levels(surfaces, k)
    if surfaces.is_floor[k] and previous_mode != SLIDING and not is_pointwise:
        if not abs(g) < 2.0**52:
            return False
        level, surfaces.offsets[k] = surfaces.offsets[k], math.floor(g + 0.5)
        distance = max(abs(g - level), abs(previous_values[k]))
        stayed_on_level = level == surfaces.offsets[k] and distance < surfaces.guard_tolerances[k]
        previous_values[k] = get_guard_value(surfaces, values, k)
        if level != surfaces.offsets[k]:
            surfaces.chatter_counts[k] = 0
        if previous_mode == FLOOR_LEVEL and (stayed_on_level or math.floor(g) == values[switch_index]):
            return False
    if surfaces.layer_widths[k]:
        mode = _select_transition_mode(solver, k)
        is_pointwise = mode == CONTINUOUS
    else:
        mode = CONTINUOUS if is_pointwise else _select_mode(solver, k)
    if _select_solved_powers(solver, k, mode) and not surfaces.has_jump[k]:
        mode = CONTINUOUS
    previous_values[k] = get_guard_value(surfaces, values, k)
    if mode == previous_mode and mode != FLOOR_LEVEL:
        return False
    if solver.delayed_switches.count and SLIDING in (mode, previous_mode):
        propagate_source_breakpoint(solver, k, solver.lanes.t)
    surfaces.modes[k], values[surfaces.on_surface_indices[k]] = mode, mode == ON_SURFACE or is_pointwise
    surfaces.is_solved[surfaces.variable_offsets[k]] = mode == SLIDING
    if mode in (SLIDING, CONTINUOUS):
        values[switch_index] = clamp_switch(surfaces, k, values[switch_index])
    else:
        values[switch_index] = math.floor(g) if mode == FLOOR_LEVEL else mode
    return True

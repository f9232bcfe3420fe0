"""Filippov sliding and finite-time terms, inside the collocation stepper: the variables at stages and defect points.

At each stage, either the stage value is on a sliding surface and the switching variable is within its range, or that
variable is the sign of the side to which the state is leaving. For floor(g) on the surface g = L, the range is
[L - 1, L]. The constraint is imposed through the collocation formula, so it holds under Caputo memory too.

`k` indexes a surface, `c` a variable, and `row` a stage or defect point.
"""

import math

from neurodyn.engine.compiled.evaluation import execute_tape
from neurodyn.engine.compiled.events.graphs import get_graph_deviation
from neurodyn.engine.compiled.events.guards import (
    clamp_switch,
    collect_sliding_surfaces,
    evaluate_signed_power,
    get_guard_value,
    get_recorded_variable,
    get_saturated_side,
    get_side_value,
    is_captured,
    is_component,
    is_held_indirectly,
    is_sliding,
)
from neurodyn.engine.compiled.events.iterate import get_iterate, interpolate_variable, load_iterate
from neurodyn.engine.compiled.events.sensitivities import measure_color
from neurodyn.engine.compiled.events.unit_vectors import begin_vector_attempt, is_unit_vector, set_defect_vector
from neurodyn.engine.state import FLOOR_LEVEL, STAGE_COUNT, VECTOR_WIDTH, IntegratorState
from neurodyn.engine.switching_state import DISTANCE, ITERATE_ROW_COUNT, VALUE, VALUE_SLOPE, Sliding
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.elementary import clamp
from neurodyn.native.simd import Vec, fabs, horizontal_sum, load, splat, sqrt, store

_REMAINING_UPDATES = 30.0  # a bound on the sum of a variable's further Newton updates, in units of the last
_MAX_RELATIVE_CHANGE = 0.1  # of a variable in the last update


@compile_function
def begin_sliding_attempt(solver: IntegratorState) -> None:
    """Make the variables constant over the stages, as the first iterate, and let the tapes read the solved terms."""
    surfaces, sliding, values = solver.surfaces, solver.sliding, solver.values
    for a in range(surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        switch, end, g = (
            surfaces.variable_offsets[k],
            surfaces.variable_offsets[k + 1],
            surfaces.previous_guard_values[k],
        )
        # A finite-time term may balance the other terms at a distance that is below the tolerance.
        is_beside = end > switch + 1 and g * get_saturated_side(surfaces, k, values[surfaces.switch_indices[k]]) > 0.0
        distance = g if is_beside or not is_sliding(surfaces, k) else 0.0
        sliding.initial_deviations[k], sliding.noise_levels[k] = (
            0.0 if is_held_indirectly(surfaces, k) else g - distance,
            0.0,
        )
        store(get_iterate(sliding, switch, DISTANCE), 0, splat(distance))
        for c in range(switch, end):
            index = surfaces.variable_indices[c]
            if c > switch and surfaces.is_solved[c]:
                values[index], values[surfaces.flag_indices[c]] = evaluate_signed_power(solver, c, distance), 1.0
            sliding.initial_values[c], sliding.weights[c] = values[index], 0.0
            store(get_iterate(sliding, c, VALUE), 0, splat(values[index]))
            store(get_iterate(sliding, c, VALUE_SLOPE), 0, splat(0.0))
        if is_component(surfaces, k):
            begin_vector_attempt(solver, k)


@compile_function
def end_sliding_attempt(solver: IntegratorState, is_accepted: bool) -> None:
    """Set the switching variables to those at the end of the attempt if `is_accepted`, else to those before it."""
    surfaces, sliding = solver.surfaces, solver.sliding
    for a in range(surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        switch = surfaces.variable_offsets[k]
        value = get_iterate(sliding, switch, VALUE)[STAGE_COUNT - 1] if is_accepted else sliding.initial_values[switch]
        solver.values[surfaces.switch_indices[k]] = value
        for c in range(switch + 1, surfaces.variable_offsets[k + 1]):
            solver.values[surfaces.flag_indices[c]] = 0.0
            if is_accepted:
                surfaces.end_values[c] = get_iterate(sliding, c, VALUE)[STAGE_COUNT - 1]


@compile_function
def release_surfaces(solver: IntegratorState) -> bool:
    """Put the state beside each captured surface or, if none is captured, each sliding one. Returns whether any was.

    This is for the end of a branch of sliding, where the switching variables jump or the state leaves.
    """
    surfaces, values, has_released = solver.surfaces, solver.values, solver.surfaces.captured_count > 0
    for a in range(surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        if is_sliding(surfaces, k) and (is_captured(surfaces, k) or not surfaces.captured_count):
            side = (
                0.0 if is_captured(surfaces, k) else get_saturated_side(surfaces, k, values[surfaces.switch_indices[k]])
            )
            side = side or (-1.0 if surfaces.previous_guard_values[k] < 0.0 else 1.0)
            surfaces.modes[k], has_released = FLOOR_LEVEL if surfaces.is_floor[k] else int(side), True
            surfaces.is_solved[surfaces.variable_offsets[k]] = 0
            values[surfaces.switch_indices[k]] = get_side_value(surfaces, k, side)
        surfaces.chatter_counts[k] = 0
    collect_sliding_surfaces(surfaces)
    if has_released:
        solver.lanes.breakpoints.last_time = solver.lanes.t
    return has_released


@inline_function
def _get_deviation(solver: IntegratorState, k: int, row: int) -> float:
    """The distance of guard `k` at `row` from the parabola that leads from its initial deviation to the surface."""
    node = solver.collocation.nodes[row]
    return (
        get_guard_value(solver.surfaces, solver.values, k) - (1.0 - node * node) * solver.sliding.initial_deviations[k]
    )


@compile_function
def set_stage_variables(solver: IntegratorState, stage: int) -> None:
    """Copy the variables of `stage` to `solver.values`."""
    surfaces = solver.surfaces
    for a in range(surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        for c in range(surfaces.variable_offsets[k], surfaces.variable_offsets[k + 1]):
            solver.values[surfaces.variable_indices[c]] = get_iterate(solver.sliding, c, VALUE)[stage]


@compile_function
def record_stage_guards(solver: IntegratorState, stage: int) -> None:
    """Store the guards and their gradients at `stage`, which was just evaluated."""
    surfaces, sliding = solver.surfaces, solver.sliding
    for a in range(surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        sliding.deviations[k * VECTOR_WIDTH + stage] = _get_deviation(solver, k, stage)
        sliding.deviations[k * VECTOR_WIDTH + STAGE_COUNT] = 0.0
        for entry in range(surfaces.gradient_rows[k], surfaces.gradient_rows[k + 1]):
            slope = solver.values[surfaces.gradient_indices[entry]]
            sliding.gradients[entry * VECTOR_WIDTH + stage] = slope if abs(slope) < math.inf else 0.0


@compile_function
def measure_stage_sensitivities(solver: IntegratorState, first_stage: int, end_stage: int) -> None:
    """Use the sensitivities at the point just evaluated for the stages first_stage..end_stage-1."""
    surfaces = solver.surfaces
    for color in range(surfaces.color_count):
        is_measured = False
        for position in range(surfaces.color_offsets[color], surfaces.color_offsets[color + 1]):
            c = surfaces.colored_variables[position]
            if surfaces.is_solved[c]:
                if not is_measured:
                    measure_color(solver, color, True)
                is_measured = True
                for entry in range(surfaces.column_offsets[c], surfaces.column_offsets[c + 1]):
                    for stage in range(first_stage, end_stage):
                        solver.sliding.sensitivities[entry * VECTOR_WIDTH + stage] = surfaces.sensitivities[entry]


@compile_function
def save_switches(solver: IntegratorState) -> None:
    """Keep the switching variables of the stages for `are_switches_settled`."""
    surfaces, sliding = solver.surfaces, solver.sliding
    for a in range(surfaces.sliding_count):
        c = surfaces.variable_offsets[surfaces.sliding_surfaces[a]]
        store(sliding.saved_iterate, c * ITERATE_ROW_COUNT * VECTOR_WIDTH, load_iterate(sliding, c, VALUE))


@compile_function
def are_switches_settled(solver: IntegratorState) -> bool:
    """Whether the change of each switching variable since `save_switches` is small, and cannot end outside its range.

    The stage values stay on the surface meanwhile, so they do not show that change. It stays large where a variable's
    gain falls to zero or changes its sign in the step, which ends the sliding. On a surface that repels, only
    the value zero is settled.
    """
    surfaces, sliding, collocation = solver.surfaces, solver.sliding, solver.collocation
    for a in range(0 if surfaces.captured_count else surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        c, low, high = surfaces.variable_offsets[k], get_side_value(surfaces, k, -1.0), get_side_value(surfaces, k, 1.0)
        values, previous = get_iterate(sliding, c, VALUE), c * ITERATE_ROW_COUNT * VECTOR_WIDTH
        magnitude = max_change = excess = 0.0
        for stage in range(STAGE_COUNT if is_sliding(surfaces, k) else 0):
            change = values[stage] - sliding.saved_iterate[previous + stage]
            limit = values[stage] + _REMAINING_UPDATES * change
            excess = max(excess, max(limit - high, low - limit) / _REMAINING_UPDATES)
            magnitude, max_change = max(magnitude, abs(values[stage])), max(max_change, abs(change))
        excess = max(excess, magnitude if surfaces.gains[c] > 0.0 else max_change - _MAX_RELATIVE_CHANGE * magnitude)
        for entry in range(surfaces.column_offsets[c], surfaces.column_offsets[c + 1] if excess > 1e-13 else 0):
            i = surfaces.column_states[entry]
            effect = abs(sliding.sensitivities[entry * VECTOR_WIDTH]) * collocation.scales[i]
            if excess * effect * collocation.error_weights[i] > 1.0:
                return False
    return True


@compile_function
def set_defect_variables(solver: IntegratorState, row: int) -> float:
    """Set the variables at the defect point `row`. Returns the largest violation of a constraint there, as an error."""
    surfaces, sliding, values, violation = solver.surfaces, solver.sliding, solver.values, 0.0
    execute_tape(solver, solver.problem.guard_tape)
    for a in range(surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        switch, distance = surfaces.variable_offsets[k], _get_deviation(solver, k, row)
        if is_sliding(surfaces, k):
            value = clamp_switch(surfaces, k, interpolate_variable(solver, switch, row))
            values[surfaces.switch_indices[k]] = sliding.point_values[switch] = value
            # Interpolating equal values need not reproduce them.
            if (
                get_saturated_side(surfaces, k, value + math.copysign(1e-12 * (1.0 + abs(value)), distance)) * distance
                <= 0.0
            ):
                tolerance = 50.0 * surfaces.guard_tolerances[k] + abs(surfaces.previous_guard_values[k]) + 1e-300
                violation, distance = max(violation, abs(distance) / tolerance), 0.0
        for c in range(switch + 1, surfaces.variable_offsets[k + 1]):
            values[surfaces.variable_indices[c]] = evaluate_signed_power(solver, c, distance)
        if is_component(surfaces, k):
            violation = max(violation, set_defect_vector(solver, k, row))
    return violation


@compile_function
def save_iterate(solver: IntegratorState) -> None:
    """Keep the converged variables, and make the guards agree with them, so that only a defect changes them."""
    surfaces, sliding = solver.surfaces, solver.sliding
    for a in range(surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        store(sliding.deviations, k * VECTOR_WIDTH, get_graph_deviation(surfaces, sliding, k))
        for row in range(
            surfaces.variable_offsets[k] * ITERATE_ROW_COUNT, surfaces.variable_offsets[k + 1] * ITERATE_ROW_COUNT
        ):
            store(sliding.saved_iterate, row * VECTOR_WIDTH, load(sliding.iterate, row * VECTOR_WIDTH))


@compile_function
def restore_iterate(solver: IntegratorState, stage: int) -> None:
    """Undo the changes since `save_iterate`, and add those of the switching variables at `stage` to `point_values`."""
    surfaces, sliding = solver.surfaces, solver.sliding
    for a in range(surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        switch, c = surfaces.variable_offsets[k], get_recorded_variable(surfaces, k)
        changed_value = get_iterate(sliding, c, VALUE)[stage]
        for row in range(switch * ITERATE_ROW_COUNT, surfaces.variable_offsets[k + 1] * ITERATE_ROW_COUNT):
            store(sliding.iterate, row * VECTOR_WIDTH, load(sliding.saved_iterate, row * VECTOR_WIDTH))
        sliding.point_values[c] += changed_value - get_iterate(sliding, c, VALUE)[stage]


@inline_function
def _sample_variable(sliding: Sliding, c: int) -> Vec:
    """The interpolant of variable `c` at the start of the step and between the stages."""
    samples = splat(0.0)
    for j in range(STAGE_COUNT):
        samples = samples + get_iterate(sliding, c, VALUE)[j] * load(sliding.midpoint_weights, j * VECTOR_WIDTH)
    return samples


@compile_function
def estimate_saturation_error(solver: IntegratorState) -> float:
    """The error, in tolerances, from switching variables whose interpolant leaves its range between the stages."""
    surfaces, sliding, collocation, error = solver.surfaces, solver.sliding, solver.collocation, 0.0
    for a in range(0 if surfaces.captured_count else surfaces.sliding_count):
        k = surfaces.sliding_surfaces[a]
        c = surfaces.variable_offsets[k]
        if is_unit_vector(solver, k):
            c, square = c + 1, splat(0.0)
            for other in range(surfaces.vector_starts[k], surfaces.vector_ends[k]):
                samples = _sample_variable(sliding, surfaces.variable_offsets[other] + 1)
                square = square + samples * samples
            excesses = clamp(sqrt(square) - 1.0, 0.0, 1e300)
        elif is_sliding(surfaces, k) and horizontal_sum(load_iterate(sliding, c, VALUE_SLOPE)) != 0.0:
            samples = _sample_variable(sliding, c)
            excesses = samples - clamp(samples, get_side_value(surfaces, k, -1.0), get_side_value(surfaces, k, 1.0))
        else:
            continue
        mean_excess = horizontal_sum(fabs(excesses)) / VECTOR_WIDTH - 1e-13
        for entry in range(surfaces.column_offsets[c], surfaces.column_offsets[c + 1] if mean_excess > 0.0 else 0):
            i = surfaces.column_states[entry]
            effect = abs(sliding.sensitivities[entry * VECTOR_WIDTH]) * collocation.scales[i]
            error = max(error, 6.0 * mean_excess * effect * collocation.error_weights[i])
    return error

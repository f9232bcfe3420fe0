"""The default absolute tolerance, which follows each state's recent amplitude.

It is the sum of `Tolerances.amplitude_factor` times that amplitude, and of these floors:

- The rounding error of the terms of the state's right-hand side over a step, which is measured by perturbing them.
- A held floor, where a state leaves or reaches zero in finite time. Its relative error is then independent of the step
  size. The floor is released once the state is far above it.
- The underflow threshold, below which the state is flushed to zero.
"""

import math

from neurodyn.engine.compiled.evaluation import execute_tape, set_tape_inputs
from neurodyn.engine.compiled.surface_state import set_solved_flags
from neurodyn.engine.state import (
    ABOVE,
    BELOW,
    DECAY_JACOBIAN,
    DENSE_JACOBIAN,
    FLOOR_LEVEL,
    RAY_SAMPLE_COUNT,
    STIFF_PROBLEMS,
    VECTOR_WIDTH,
    IntegratorState,
    Lane,
    Stepper,
)
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.elementary import maximum, minimum
from neurodyn.native.simd import fabs, load, select, splat, store
from neurodyn.numerics.floating_point import EPSILON

AMPLITUDE_RETENTION = 0.02  # per accepted step; below the decay of a state in one accurate step
_COLLAPSED_STEP_RATIO = 1e-6  # of the largest step so far
_ROUNDING_INTERVAL = 64  # attempts between measurements of the rounding errors, while they are negligible
_ACTIVE_ROUNDING_INTERVAL = 4
_ROUNDING_SAFETY_FACTOR = 8.0
_NOISE_RATIO = 1e-3  # of its peak: a state whose floor is above this is noise
_ULPS, _NOISE_FLOORS, _ALL_FLOORS = range(3)  # kinds of perturbations
_DECAYED_RATIO = 1e-7  # of a state's peak


@inline_function
def get_peak_atol(solver: IntegratorState, i: int) -> float:
    """The absolute tolerance of state `i` at its peak amplitude, which scales the bands around switching surfaces."""
    return max(solver.options.atol[i], solver.tolerances.amplitude_factor * solver.tolerances.peaks[i])


@compile_function
def reset_tolerances(solver: IntegratorState, lane_index: int) -> None:
    """Start the amplitudes of lane `lane_index` from its initial state."""
    problem, tolerances, x, smallest = solver.problem, solver.tolerances, solver.step.x, 1.0
    for i in range(lane_index, problem.state_count * problem.lane_count, problem.lane_count):
        smallest = min(smallest, abs(x[i]) or 1.0)
    for i in range(lane_index, problem.state_count * problem.lane_count, problem.lane_count):
        tolerances.amplitudes[i] = tolerances.peaks[i] = abs(x[i])
        tolerances.rounding_errors[i] = 0.0
        tolerances.held_floors[i] = tolerances.zero_state_floor * smallest if x[i] == 0.0 else 0.0
        if tolerances.amplitude_factor:
            solver.options.atol[i] = tolerances.amplitude_factor * abs(x[i]) + tolerances.held_floors[i] + 1e-305
    control = solver.lanes[lane_index].control
    control.rounding_countdown, control.has_rounding_floor = _ROUNDING_INTERVAL, 0


@inline_function
def update_tolerances(solver: IntegratorState) -> None:
    """Update the peaks of all lanes, and the amplitudes and `options.atol` unless the caller specified `atol`."""
    problem, tolerances, options, x = solver.problem, solver.tolerances, solver.options, solver.step.x
    retention = load(tolerances.retentions, 0) if problem.lane_count > 1 else splat(tolerances.retentions[0])
    store(tolerances.retentions, 0, splat(1.0))
    for i in range(0, problem.array_size, VECTOR_WIDTH):
        magnitude = fabs(load(x, i))
        peak = maximum(load(tolerances.peaks, i), magnitude)
        store(tolerances.peaks, i, peak)
        if tolerances.amplitude_factor:
            underflow = 1e-20 * minimum(maximum(peak, splat(1e-270)), splat(1e-250))
            amplitude = maximum(maximum(retention * load(tolerances.amplitudes, i), magnitude), underflow)
            held_floor = load(tolerances.held_floors, i)
            held_floor = select(options.rtol * magnitude > 10.0 * held_floor, 0.0, held_floor)
            store(tolerances.amplitudes, i, amplitude)
            store(tolerances.held_floors, i, held_floor)
            floor = held_floor + load(tolerances.rounding_errors, i) + underflow
            store(
                options.atol,
                i,
                tolerances.amplitude_factor * (amplitude + load(tolerances.peak_weights, i) * peak) + floor,
            )
            is_flushed = select(magnitude > 0.0, magnitude, 1.0) < 10.0 * underflow
            store(x, i, select(is_flushed, 0.0, load(x, i)))
            store(solver.step.rhs, i, select(is_flushed, 0.0, load(solver.step.rhs, i)))


@inline_function
def _is_step_collapsed(lane: Lane) -> bool:
    return lane.control.step_size < max(_COLLAPSED_STEP_RATIO * lane.control.largest_step, 1e4 * lane.time_tolerance)


@inline_function
def _forget_transient_peak(solver: IntegratorState, i: int) -> None:
    """Lower a peak above 1 that neither the size nor the speed of state `i` supports, as after a start at 1e12."""
    tolerances, lane = solver.tolerances, solver.lanes[i % solver.problem.lane_count]
    if tolerances.peaks[i] > 1.0 and solver.problem.min_order == 1.0:
        scale = 10.0 * (tolerances.amplitudes[i] + abs(solver.step.rhs[i]) * (lane.t - solver.options.t0))
        tolerances.peaks[i] = min(tolerances.peaks[i], max(scale, 1.0))
        tolerances.held_floors[i] = min(tolerances.held_floors[i], tolerances.amplitude_factor * tolerances.peaks[i])


@inline_function
def _hold_peak_floor(solver: IntegratorState, i: int) -> None:
    tolerances = solver.tolerances
    tolerances.held_floors[i] = max(tolerances.held_floors[i], tolerances.amplitude_factor * tolerances.peaks[i])


@compile_function
def _hold_constrained_states(solver: IntegratorState) -> None:
    """Hold the floor of each state that a surface constrains, since it is located only to within a band."""
    surfaces = solver.surfaces
    for i in range(solver.problem.model_state_count):
        if abs(solver.step.x[i]) > 1e-3 * solver.tolerances.held_floors[i]:  # not held at zero
            _forget_transient_peak(solver, i)
    for k in range(surfaces.count):
        is_smooth = surfaces.layer_widths[k] and not surfaces.is_solved[surfaces.variable_offsets[k + 1] - 1]
        if surfaces.modes[k] not in (ABOVE, BELOW, FLOOR_LEVEL) and not is_smooth:
            for entry in range(surfaces.gradient_rows[k], surfaces.gradient_rows[k + 1]):
                if surfaces.gradient_columns[entry] < solver.problem.state_count:
                    _hold_peak_floor(solver, surfaces.gradient_columns[entry])


@compile_function
def _hold_vanishing_states(solver: IntegratorState, lane_index: int) -> None:
    """Hold the floor of each state that changes by a large fraction of itself even in a collapsed step."""
    problem, step, h = solver.problem, solver.step, solver.lanes[lane_index].control.step_size
    for i in range(lane_index, problem.state_count * problem.lane_count, problem.lane_count):
        if h * abs(step.rhs[i]) > 1e-3 * abs(step.x[i]):
            if not solver.tolerances.held_floors[i]:
                _forget_transient_peak(solver, i)
            _hold_peak_floor(solver, i)


@compile_function
def hold_emerging_states(solver: IntegratorState, stepper: Stepper, lane_index: int) -> None:
    """After a rejected attempt, take the scale of each state that leaves zero from its value at the attempt's end.

    An explicit attempt may be wrong by any factor, so it counts only once it is near the spacing of floats, and only
    if the slope at its end explains that value, which that of an unstable attempt does not.
    """
    problem, tolerances, lane = solver.problem, solver.tolerances, solver.lanes[lane_index]
    h, factor = lane.control.step_end - lane.t, tolerances.amplitude_factor * 1e-3**problem.min_order
    time_error = min(4 * lane.time_tolerance / h, 1.0)
    is_explicit = not stepper.features & STIFF_PROBLEMS
    if is_explicit:
        if time_error < 1e-4:
            return
        factor = 0.0
    if not lane.control.error * solver.options.rtol < 10.0:  # not even the magnitude is reliable
        return
    for i in range(lane_index, problem.state_count * problem.lane_count, problem.lane_count):
        magnitude = abs(solver.step.x_new[i])
        is_plausible = not is_explicit or 0.1 < h * solver.step.rhs_new[i] / (solver.step.x_new[i] or 1.0) < 1e3
        if magnitude > 1e3 * tolerances.amplitudes[i] and is_plausible:
            floor = (factor + time_error) * magnitude
            if not tolerances.held_floors[i] and tolerances.peaks[i]:  # the state already has a scale
                floor = min(floor, tolerances.amplitude_factor * tolerances.peaks[i] + time_error * magnitude)
            tolerances.held_floors[i] = max(tolerances.held_floors[i], floor)


@inline_function
def _get_damping_rate(solver: IntegratorState, i: int) -> float:
    """The magnitude of entry (i, i) of the Jacobian that the implicit stepper uses."""
    newton = solver.newton
    if newton.jacobian_kind == DECAY_JACOBIAN:
        return abs(solver.tolerances.saved_values[solver.problem.decay_indices[i]])
    if newton.jacobian_kind == DENSE_JACOBIAN:
        return abs(newton.jacobian[i * solver.problem.state_count + i])
    return abs(solver.tolerances.jacobian_diagonal[i])


@compile_function
def _estimate_floor(solver: IntegratorState, stepper: Stepper, lane_index: int, k: int, noise: float) -> float:
    """The effect on state `k`, over one step, of the error `noise` in its right-hand side."""
    tolerances, control = solver.tolerances, solver.lanes[lane_index].control
    i, h = k * solver.problem.lane_count + lane_index, min(control.step_size, solver.options.max_step)
    # A floor in proportion to the step size would give the controller no reason to lengthen a short step.
    margin, duration = min(max(control.largest_step / h, 1.0), 30.0), min(h, solver.options.t_end - solver.options.t0)
    if stepper.features & STIFF_PROBLEMS:
        duration **= solver.collocation.orders[k]
        duration /= 1.0 + duration * _get_damping_rate(solver, k)
    error = _ROUNDING_SAFETY_FACTOR * duration * noise
    relative_error = error / tolerances.peaks[i] if tolerances.peaks[i] else 1.0
    if relative_error < _NOISE_RATIO:  # the state is more than noise, so the margin must not cost accuracy
        margin = min(margin, max(tolerances.amplitude_factor / (relative_error + 1e-300), 1.0))
    return margin * error if error < math.inf else 0.0


@compile_function
def _perturb_inputs(solver: IntegratorState, lane_index: int, kind: int, sign: float) -> None:
    """Evaluate the right-hand side with a few ulps, times `sign`, added to its inputs, constants and terms.

    Unless `kind` is _ULPS, states are also perturbed by their floors, which a state that they drive cannot resolve.
    """
    tolerances, values, lane_count = solver.tolerances, solver.values, solver.problem.lane_count
    saved, row = tolerances.saved_values, kind & 1
    for slot in range(tolerances.slot_count):
        perturbation = sign * tolerances.perturbations[row * tolerances.slot_count + slot]
        shift, i = perturbation * saved[slot], tolerances.source_states[slot] * lane_count + lane_index
        if kind != _ULPS and i >= 0:
            floor = tolerances.rounding_errors[i] + tolerances.held_floors[i]
            if kind == _ALL_FLOORS or floor > _NOISE_RATIO * tolerances.peaks[i]:
                floor = min(floor, tolerances.amplitudes[i]) / _ROUNDING_SAFETY_FACTOR
                shift = math.copysign(max(abs(shift), floor), perturbation)
        values[slot * lane_count + lane_index] = saved[slot] + shift
    tolerances.term_perturbation[0] = sign * (1 - 2 * row) * 2 * EPSILON
    execute_tape(solver, tolerances.undelayed_tape)
    tolerances.term_perturbation[0] = 0.0
    solver.step.evaluation_count += 1


@compile_function
def _measure_responses(solver: IntegratorState, stepper: Stepper, lane_index: int, kind: int) -> None:
    """Raise `rounding_errors` by the response of the right-hand side to the perturbations of `kind`.

    A response to only one sign is that of a nearby kink, and no noise. Under a stiff term a floor would amplify itself,
    so that of a state which is more than noise passes on at most the tolerance at the driven state's peak.
    """
    problem, tolerances, responses = solver.problem, solver.tolerances, solver.tolerances.ray_samples
    for sign in (1.0, -1.0):
        _perturb_inputs(solver, lane_index, kind, sign)
        for k in range(problem.state_count):
            rhs = solver.values[problem.rhs_index + k * problem.lane_count + lane_index]
            response = abs(rhs - tolerances.saved_values[problem.rhs_index // problem.lane_count + k])
            responses[k] = response if sign > 0.0 else min(response, responses[k])
    for k in range(problem.state_count):
        i, floor = k * problem.lane_count + lane_index, _estimate_floor(solver, stepper, lane_index, k, responses[k])
        if kind == _ALL_FLOORS:
            floor = min(floor, tolerances.amplitude_factor * tolerances.peaks[i])
        tolerances.rounding_errors[i] = max(tolerances.rounding_errors[i], floor)


@compile_function
def _measure_quantization(solver: IntegratorState, stepper: Stepper, lane_index: int) -> None:
    """Detect a cancellation such as that in exp(x) - exp(-x) near x = 0, which a few ulps of x do not reveal.

    The decayed states move along a ray in equal increments. Only rounding gives the right-hand side second differences
    of both signs there.
    """
    problem, tolerances, values, n = solver.problem, solver.tolerances, solver.values, solver.problem.state_count
    lane_count, saved, samples = problem.lane_count, tolerances.saved_values, tolerances.ray_samples
    for j in range(RAY_SAMPLE_COUNT):
        for slot in range(tolerances.slot_count):
            i, shift = tolerances.source_states[slot] * lane_count + lane_index, 0.0
            if i >= 0 and tolerances.amplitudes[i] < _DECAYED_RATIO * tolerances.peaks[i]:
                shift = (j + 1) * 3e-13 * (1 + (0.618 * slot) % 1.0) * tolerances.peaks[i]
            values[slot * lane_count + lane_index] = saved[slot] + math.copysign(shift, saved[slot])
        execute_tape(solver, tolerances.undelayed_tape)
        for k in range(n):
            samples[k * RAY_SAMPLE_COUNT + j] = values[problem.rhs_index + k * lane_count + lane_index]
    for k in range(n):
        first, highest, lowest = k * RAY_SAMPLE_COUNT, 0.0, 0.0
        for j in range(first, first + RAY_SAMPLE_COUNT - 2):
            difference = samples[j] - 2 * samples[j + 1] + samples[j + 2]
            highest, lowest = max(highest, difference), min(lowest, difference)
        noise, increment = min(highest, -lowest), abs(samples[first + 1] - samples[first])
        if 1e-8 * increment < noise < 0.05 * increment:
            i, floor = k * lane_count + lane_index, _estimate_floor(solver, stepper, lane_index, k, 2 * noise)
            tolerances.rounding_errors[i] = max(tolerances.rounding_errors[i], floor)
    solver.step.evaluation_count += RAY_SAMPLE_COUNT


@compile_function
def _measure_rounding_errors(solver: IntegratorState, stepper: Stepper, lane_index: int) -> None:
    """Update `rounding_errors` of lane `lane_index`, and schedule the next measurement."""
    problem, tolerances, values, lane = solver.problem, solver.tolerances, solver.values, solver.lanes[lane_index]
    lane_count, errors, is_relevant, has_decayed = problem.lane_count, tolerances.rounding_errors, False, False
    end = problem.state_count * lane_count
    set_tape_inputs(solver, lane_index, lane.t)
    execute_tape(solver, problem.rhs_tape)
    solver.step.evaluation_count += 1
    for slot in range(tolerances.slot_count):
        tolerances.saved_values[slot] = values[slot * lane_count + lane_index]
    for i in range(lane_index, end, lane_count):
        tolerances.previous_errors[i], errors[i] = errors[i], 0.0
        has_decayed |= 1e-18 * tolerances.peaks[i] < tolerances.amplitudes[i] < _DECAYED_RATIO * tolerances.peaks[i]
    if has_decayed:
        _measure_quantization(solver, stepper, lane_index)
    for kind in range(1 if _is_step_collapsed(lane) else 3):  # near a singularity a floor would amplify itself
        _measure_responses(solver, stepper, lane_index, kind)
    for slot in range(tolerances.slot_count):
        values[slot * lane_count + lane_index] = tolerances.saved_values[slot]
    for i in range(lane_index, end, lane_count):
        errors[i] = max(errors[i], 0.1 * tolerances.previous_errors[i])  # one measurement may be low by chance
        is_relevant |= errors[i] > 1e-3 * solver.options.rtol * tolerances.amplitudes[i]
    for i in range(lane_index, 0 if is_relevant else end, lane_count):  # they would be stale once the states decay
        errors[i] = 0.0
    lane.control.has_rounding_floor = is_relevant
    lane.control.rounding_countdown = _ACTIVE_ROUNDING_INTERVAL if is_relevant else _ROUNDING_INTERVAL


@inline_function
def _is_measurement_due(lane: Lane) -> bool:
    """Rounding errors that limit the step size cause rejections, so those trigger a measurement earlier."""
    control = lane.control
    control.rounding_countdown -= 1
    if control.consecutive_rejections or control.has_rounding_floor:
        return control.rounding_countdown <= 0 or control.consecutive_rejections == 3
    return control.rounding_countdown < -8 * _ROUNDING_INTERVAL


@inline_function
def count_attempts_until_measurement(solver: IntegratorState, lane: Lane) -> int:
    """The further attempts of `lane` for which `update_floors` would measure nothing, if none is rejected."""
    if not solver.tolerances.amplitude_factor:
        return 8 * _ROUNDING_INTERVAL
    return lane.control.rounding_countdown + (-1 if lane.control.has_rounding_floor else 8 * _ROUNDING_INTERVAL)


@inline_function
def update_floors(solver: IntegratorState, stepper: Stepper, lane_index: int) -> None:
    """Update the floors of lane `lane_index` before an attempt."""
    lane = solver.lanes[lane_index]
    if solver.surfaces.count:
        _hold_constrained_states(solver)
    if _is_step_collapsed(lane):
        _hold_vanishing_states(solver, lane_index)
    if _is_measurement_due(lane):
        set_solved_flags(solver, 1.0)  # the infinite slope of a solved term does not amplify errors
        _measure_rounding_errors(solver, stepper, lane_index)
        set_solved_flags(solver, 0.0)

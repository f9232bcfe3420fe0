"""Evaluating the features' arguments and the right-hand side along the polynomial of the attempted step."""

import math

import numpy as np

from neurodyn.engine.compiled.evaluation import execute_tape, set_tape_inputs
from neurodyn.engine.compiled.history_buffer import get_segment, interpolate_step
from neurodyn.engine.compiled.tolerances import get_peak_atol
from neurodyn.engine.feature_state import SAMPLE_COUNT, FeatureMonitor
from neurodyn.engine.state import POLYNOMIAL_LENGTH, IntegratorState
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer
from neurodyn.native.struct import Ints
from neurodyn.numerics.floating_point import EPSILON

SAMPLE_POINTS = -np.cos(np.pi * np.arange(SAMPLE_COUNT) / (SAMPLE_COUNT - 1))
_TO_MONOMIALS = np.linalg.inv(np.vander(SAMPLE_POINTS, increasing=True))


@inline_function
def get_time(start: float, end: float, point: float) -> float:
    """The time of `point` in [-1, 1], on the interval from `start` to `end`."""
    return end if point >= 1.0 else start + 0.5 * (end - start) * (point + 1.0)


@compile_function
def reset_ranges(monitor: FeatureMonitor, lane_index: int, lane_count: int) -> None:
    minima, maxima = monitor.minima, monitor.maxima
    for i in range(lane_index, monitor.row_count * lane_count, lane_count):
        minima[i], maxima[i] = math.inf, -math.inf


@compile_function
def execute_at_time(solver: IntegratorState, lane_index: int, tape: Ints, t: float) -> None:
    """Execute `tape` at the time `t` of the attempted step."""
    problem, lane = solver.problem, solver.lanes[lane_index]
    x = offset_pointer(solver.values, lane_index)
    interpolate_step(lane.history, problem.stride, t, problem.state_count, x, problem.lane_count)
    solver.values[problem.time_index + lane_index], solver.step.at_step_end = t, t == lane.control.step_end
    execute_tape(solver, tape)
    solver.step.at_step_end = 0


@compile_function
def evaluate_argument(solver: IntegratorState, lane_index: int, row: int, t: float) -> float:
    """The argument of `row` at the time `t` of the attempted step, or infinity if it is NaN."""
    monitor, index = solver.features, row * solver.problem.lane_count + lane_index
    monitor.minima[index] = math.inf
    execute_at_time(solver, lane_index, monitor.argument_tape, t)
    return monitor.minima[index]


@compile_function
def _take_sample(monitor: FeatureMonitor, lane_index: int, lane_count: int, sample: int) -> None:
    """Move the values that one evaluation has recorded to row `sample` of `samples`. NaN becomes infinity."""
    row, minima = offset_pointer(monitor.samples, sample * monitor.row_count), monitor.minima
    for k in range(monitor.row_count):
        row[k], minima[k * lane_count + lane_index] = minima[k * lane_count + lane_index], math.inf


@compile_function
def sample_arguments(solver: IntegratorState, lane_index: int, start: float, end: float) -> None:
    """Fill `samples` on the interval from `start` to `end`, and reset the recorded ranges."""
    monitor, lane_count = solver.features, solver.problem.lane_count
    reset_ranges(monitor, lane_index, lane_count)
    for j in range(SAMPLE_COUNT):
        execute_at_time(solver, lane_index, monitor.argument_tape, get_time(start, end, SAMPLE_POINTS[j]))
        _take_sample(monitor, lane_index, lane_count, j)
    reset_ranges(monitor, lane_index, lane_count)


@compile_function
def interpolate_samples(monitor: FeatureMonitor, row: int) -> float:
    """Fill `polynomial` from the samples of `row`, and return an estimate of its error."""
    samples, count, polynomial = offset_pointer(monitor.samples, row), monitor.row_count, monitor.polynomial
    center = samples[SAMPLE_COUNT // 2 * count]
    for i in range(SAMPLE_COUNT):
        total = 0.0
        for j in range(SAMPLE_COUNT):
            total += _TO_MONOMIALS[i, j] * (samples[j * count] - center)
        polynomial[i] = total if i else center
        polynomial[SAMPLE_COUNT + (i - 1) % SAMPLE_COUNT] = i * total
    return abs(polynomial[7]) / 64 + abs(polynomial[8]) / 128  # the last two Chebyshev coefficients


@compile_function
def _raise_uncertainties(monitor: FeatureMonitor, lane_index: int, lane_count: int) -> None:
    """Raise `uncertainties` to the differences between the recorded values and row 0 of `samples`."""
    _take_sample(monitor, lane_index, lane_count, 1)
    for k in range(monitor.row_count):
        change = abs(monitor.samples[monitor.row_count + k] - monitor.samples[k])
        if monitor.uncertainties[k] < change < math.inf:
            monitor.uncertainties[k] = change


@compile_function
def measure_uncertainties(solver: IntegratorState, lane_index: int) -> None:
    """Fill `uncertainties` at the start of the step, and row 0 of `samples` with the arguments there.

    The inputs are perturbed with four patterns of signs, so that their effects do not cancel in all.
    """
    problem, tolerances, monitor, values = solver.problem, solver.tolerances, solver.features, solver.values
    lane, lane_count, count = solver.lanes[lane_index], problem.lane_count, monitor.row_count
    for k in range(count):
        monitor.uncertainties[k] = monitor.rounding_errors[k]
    reset_ranges(monitor, lane_index, lane_count)
    for pattern in range(4):
        set_tape_inputs(solver, lane_index, lane.t)
        execute_tape(solver, monitor.argument_tape)
        _take_sample(monitor, lane_index, lane_count, 0)
        values[problem.time_index + lane_index] += lane.time_tolerance * (1 - 2 * (pattern & 1))
        for k in range(tolerances.slot_count):
            if tolerances.source_states[k] >= 0:
                index, state = k * lane_count + lane_index, tolerances.source_states[k] * lane_count + lane_index
                is_negative = (pattern + (k if pattern == 2 else (k * 40503) >> 15 if pattern == 3 else 0)) & 1
                tolerance = get_peak_atol(solver, state) + solver.options.rtol * abs(values[index])
                values[index] += (1 - 2 * is_negative) * tolerance
        execute_tape(solver, tolerances.undelayed_tape)
        _raise_uncertainties(monitor, lane_index, lane_count)


@compile_function
def add_rounding_uncertainties(solver: IntegratorState, lane_index: int) -> None:
    """Raise `uncertainties` by the response to a few ulps in all inputs, constants and terms of sums."""
    tolerances, monitor, values = solver.tolerances, solver.features, solver.values
    lane_count, saved = solver.problem.lane_count, tolerances.saved_values
    for row in range(2):
        set_tape_inputs(solver, lane_index, solver.lanes[lane_index].t)
        execute_tape(solver, monitor.argument_tape)
        _take_sample(monitor, lane_index, lane_count, 0)
        for k in range(tolerances.slot_count):
            saved[k] = values[k * lane_count + lane_index]
            values[k * lane_count + lane_index] *= 1.0 + tolerances.perturbations[row * tolerances.slot_count + k]
        tolerances.term_perturbation[0] = (1 - 2 * row) * 8 * EPSILON
        execute_tape(solver, tolerances.undelayed_tape)
        tolerances.term_perturbation[0] = 0.0
        for k in range(tolerances.slot_count):
            values[k * lane_count + lane_index] = saved[k]
        _raise_uncertainties(monitor, lane_index, lane_count)


@compile_function
def _sample_rhs(solver: IntegratorState, lane_index: int) -> None:
    problem, monitor, lane = solver.problem, solver.features, solver.lanes[lane_index]
    for j in range(SAMPLE_COUNT):
        execute_at_time(
            solver, lane_index, problem.rhs_tape, get_time(lane.t, lane.control.event_time, SAMPLE_POINTS[j])
        )
        for i in range(problem.state_count):
            value = solver.values[problem.rhs_index + i * problem.lane_count + lane_index]
            monitor.rhs_samples[j * problem.state_count + i] = value
    solver.step.evaluation_count += SAMPLE_COUNT
    monitor.has_rhs_samples = 1


@inline_function
def _set_rhs_weights(monitor: FeatureMonitor, point: float) -> None:
    """The Lagrange basis of the sample points, at `point`."""
    for j in range(SAMPLE_COUNT):
        weight = 0.0
        for i in range(SAMPLE_COUNT - 1, -1, -1):
            weight = weight * point + _TO_MONOMIALS[i, j]
        monitor.rhs_weights[j] = weight


@compile_function
def measure_defect(solver: IntegratorState, lane_index: int, t: float, duration: float, is_implicit: bool) -> float:
    """The error, in units of the tolerance, if the defect at the time `t` of the attempted step lasts for `duration`.

    The defect is the right-hand side minus the derivative of the polynomial. With stiffness, sliding or Caputo orders
    that has no meaning, so for an implicit step it is the right-hand side minus its own interpolant.
    """
    problem, options, monitor, step = solver.problem, solver.options, solver.features, solver.step
    lane, count, error = solver.lanes[lane_index], problem.state_count, 0.0
    scale = 2.0 / ((lane.control.event_time if is_implicit else lane.control.step_end) - lane.t)
    point, segment = (t - lane.t) * scale - 1.0, get_segment(lane.history, problem.stride, lane.history.count)
    if is_implicit:
        if not monitor.has_rhs_samples:
            _sample_rhs(solver, lane_index)
        _set_rhs_weights(monitor, point)
    execute_at_time(solver, lane_index, problem.rhs_tape, t)
    step.evaluation_count += 1
    for i in range(count):
        index, approximation, gain = i * problem.lane_count + lane_index, 0.0, duration
        if is_implicit:
            first_sample = monitor.rhs_samples[i]
            for j in range(1, SAMPLE_COUNT):
                approximation += monitor.rhs_weights[j] * (monitor.rhs_samples[j * count + i] - first_sample)
            approximation += first_sample
            gain = duration ** solver.collocation.orders[i] if problem.min_order < 1.0 else duration
            gain /= 1.0 + gain * max(solver.values[problem.decay_indices[i] + lane_index], 0.0)
        else:
            for j in range(POLYNOMIAL_LENGTH - 1, 0, -1):
                approximation = approximation * point + j * segment[j * problem.stride + i]
            approximation *= scale
        tolerance = options.atol[index] + options.rtol * max(abs(step.x[index]), abs(step.x_new[index]))
        state_error = gain * abs(solver.values[problem.rhs_index + index] - approximation) / tolerance
        if state_error > error:  # NaN, at a removable singularity for example, is no evidence
            error = min(state_error, 1e100)
    return error

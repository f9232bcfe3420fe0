"""Step observers that accumulate reductions of a trajectory from its polynomials, so that it need not be stored.

A step is split at its turning points into monotone pieces. Extrema, peaks and crossings follow from the pieces' ends.
"""

import math

import numpy as np

from neurodyn.engine.compiled.history_buffer import get_segment
from neurodyn.engine.compiled.tolerances import get_peak_atol
from neurodyn.engine.reduction_state import DERIVATIVE_SAMPLE_COUNT, ReductionState
from neurodyn.engine.state import POLYNOMIAL_LENGTH, VECTOR_WIDTH, IntegratorState, Lane
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import make_record_cast, offset_pointer
from neurodyn.native.simd import load, splat, store
from neurodyn.native.struct import Floats

_SAMPLE_FRACTIONS = np.arange(1, DERIVATIVE_SAMPLE_COUNT + 1) / DERIVATIVE_SAMPLE_COUNT
_MIN_PROMINENCE = 20.0  # of a peak, in error tolerances

cast_to_reduction_state = make_record_cast(ReductionState)


@inline_function
def _evaluate_polynomial(polynomial: Floats, phi: float) -> float:
    total = polynomial[POLYNOMIAL_LENGTH - 1]
    for j in range(POLYNOMIAL_LENGTH - 2, -1, -1):
        total = total * phi + polynomial[j]
    return total


@compile_function
def _find_crossing(polynomial: Floats, level: float, low: float, high: float) -> float:
    """The phi at which `polynomial` equals `level`, which must lie between its values at `low` and `high`."""
    left, right = _evaluate_polynomial(polynomial, low) - level, _evaluate_polynomial(polynomial, high) - level
    while high - low > 1e-5:
        middle = 0.5 * (low + high)
        value = _evaluate_polynomial(polynomial, middle) - level
        if (value > 0.0) == (left > 0.0):
            low, left = middle, value
        else:
            high, right = middle, value
    return low + (high - low) * min(max(left / (left - right), 0.0), 1.0) if left != right else low


@compile_function
def _split_at_turning_points(state: ReductionState, low: float, high: float) -> int:
    """Fill `state.piece_ends` for `state.polynomial` on [low, high], with both bounds, and return their number."""
    derivative, samples, ends = state.derivative, state.derivative_samples, state.piece_ends
    variation_bound, count = 0.0, 1
    for j in range(1, POLYNOMIAL_LENGTH):
        derivative[j - 1] = j * state.polynomial[j]
        variation_bound += abs(derivative[j - 1]) if j > 1 else 0.0
    derivative[POLYNOMIAL_LENGTH - 1], ends[0] = 0.0, low
    if abs(derivative[0]) < variation_bound:
        for k in range(DERIVATIVE_SAMPLE_COUNT):
            samples[k] = low + (high - low) * _SAMPLE_FRACTIONS[k]
        for k in range(0, DERIVATIVE_SAMPLE_COUNT, VECTOR_WIDTH):
            total = splat(0.0)
            for j in range(POLYNOMIAL_LENGTH - 2, -1, -1):
                total = total * load(samples, k) + derivative[j]
            store(samples, k, total)
        is_rising, spacing = _evaluate_polynomial(derivative, low) > 0.0, (high - low) / DERIVATIVE_SAMPLE_COUNT
        for k in range(DERIVATIVE_SAMPLE_COUNT):
            if (samples[k] > 0.0) != is_rising:
                ends[count] = _find_crossing(derivative, 0.0, low + k * spacing, low + (k + 1) * spacing)
                is_rising, count = not is_rising, count + 1
    ends[count] = high
    return count + 1


@compile_function
def add_point(state: ReductionState, member: int, k: int, t: float, x: float) -> None:
    """Add the value `x` of reduced state `k` at time `t`. A peak counts once x is _MIN_PROMINENCE below it."""
    index = member * state.state_count + k
    is_first = state.minima[index] > state.maxima[index]
    state.minima[index], state.maxima[index] = min(state.minima[index], x), max(state.maxima[index], x)
    if not state.peak_capacity:
        return
    direction, extreme = state.directions[index], state.extreme_values[index]
    displacement = direction * (x - extreme)
    if is_first:
        state.directions[index] = -1.0
    elif displacement < -_MIN_PROMINENCE * (state.atol[index] + state.rtol * max(abs(x), abs(extreme))):
        if direction > 0.0:
            row = member * state.peak_capacity + state.peak_counts[index] % state.peak_capacity
            peak_index = row * state.state_count + k
            state.peaks[peak_index], state.peak_times[peak_index] = extreme, state.extreme_times[index]
            state.peak_counts[index] += 1
        state.directions[index] = -direction
    elif displacement <= 0.0:
        return
    state.extreme_values[index], state.extreme_times[index] = x, t


@inline_function
def reset_member(state: ReductionState, member: int, t0: float) -> None:
    for index in range(member * state.state_count, (member + 1) * state.state_count):
        state.minima[index], state.maxima[index] = math.inf, -math.inf
        state.integrals[index], state.peak_counts[index] = 0.0, 0
    state.last_exceedance_times[member] = t0


@inline_function
def _get_last_segment(lane: Lane, stride: int) -> tuple[float, float, Floats]:
    """The start, the scale and the coefficients of the last accepted step of `lane`."""
    history, number = lane.history, (lane.history.count - 1) & lane.history.mask
    return history.starts[number], history.scales[number], get_segment(history, stride, number)


@compile_function
def _reduce_step(state: ReductionState, lane: Lane, stride: int) -> None:
    start, scale, coefficients = _get_last_segment(lane, stride)
    polynomial = state.polynomial
    low, high = max(state.start_time - start, 0.0) * scale - 1.0, (lane.t - start) * scale - 1.0
    for k in range(state.state_count):
        integral, high_power, low_power = 0.0, high, low
        for j in range(POLYNOMIAL_LENGTH):
            polynomial[j] = coefficients[j * stride + state.state_indices[k]]
            integral += polynomial[j] * (high_power - low_power) * (1.0 / (j + 1))
            high_power, low_power = high_power * high, low_power * low
        state.integrals[lane.member * state.state_count + k] += integral / scale
        for piece in range(0 if start < state.start_time else 1, _split_at_turning_points(state, low, high)):
            phi = state.piece_ends[piece]
            add_point(state, lane.member, k, start + (phi + 1.0) / scale, _evaluate_polynomial(polynomial, phi))


@compile_function
def _update_last_exceedance(state: ReductionState, lane: Lane, stride: int) -> None:
    """Record the last time in the last step of `lane` at which a synchronization error was above the threshold."""
    start, scale, coefficients = _get_last_segment(lane, stride)
    polynomial, last_times = state.polynomial, state.last_exceedance_times
    for i in range(state.error_count):
        bound, factor = 0.0, state.scales[lane.member * state.error_count + i]
        for j in range(POLYNOMIAL_LENGTH):
            polynomial[j] = coefficients[j * stride + state.error_count + i] - factor * coefficients[j * stride + i]
            bound += abs(polynomial[j])
        count = _split_at_turning_points(state, -1.0, (lane.t - start) * scale - 1.0) if bound > state.threshold else 0
        for piece in range(count - 1, -1, -1):
            phi = state.piece_ends[piece]
            value = _evaluate_polynomial(polynomial, phi)
            if abs(value) > state.threshold:
                if piece < count - 1:
                    level = math.copysign(state.threshold, value)
                    phi = _find_crossing(polynomial, level, phi, state.piece_ends[piece + 1])
                last_times[lane.member] = max(last_times[lane.member], start + (phi + 1.0) / scale)
                break


@inline_function
def exceeds_threshold(state: ReductionState, member: int, x: Floats, spacing: int) -> bool:
    """Whether a synchronization error of the states in `x`, `spacing` floats apart, is above the threshold."""
    norm, scales = 0.0, offset_pointer(state.scales, member * state.error_count)
    for i in range(state.error_count):
        norm = max(norm, abs(x[(state.error_count + i) * spacing] - scales[i] * x[i * spacing]))
    return norm > state.threshold


def observe_step(solver: IntegratorState, lane_index: int) -> int:
    """Reduce the last step of lane `lane_index`, if any, and then its current state, which may follow an impulse."""
    state, problem, lane = cast_to_reduction_state(solver.observer.data), solver.problem, solver.lanes[lane_index]
    x, member, has_stepped = offset_pointer(solver.step.x, lane_index), lane.member, lane.t > solver.options.t0
    for k in range(state.state_count if state.peak_capacity else 0):
        i = state.state_indices[k] * problem.lane_count + lane_index
        state.atol[member * state.state_count + k] = get_peak_atol(solver, i)
    if not has_stepped:
        reset_member(state, member, lane.t)
    if has_stepped and lane.t > state.start_time:
        _reduce_step(state, lane, problem.stride)
    if lane.t >= state.start_time or solver.options.t_end - lane.t <= lane.time_tolerance:
        for k in range(state.state_count):
            add_point(state, member, k, lane.t, x[state.state_indices[k] * problem.lane_count])
    if exceeds_threshold(state, member, x, problem.lane_count):
        state.last_exceedance_times[member], state.sync_times[member] = lane.t, math.inf
    else:
        if has_stepped:
            _update_last_exceedance(state, lane, problem.stride)
        state.sync_times[member] = state.last_exceedance_times[member]
    return 0


def observe_grid_point(solver: IntegratorState, lane_index: int) -> int:
    """As `observe_step`, in discrete time, where `lane_index` is 0 and there is only the current state."""
    state, member, t, x = (
        cast_to_reduction_state(solver.observer.data),
        solver.lanes.member,
        solver.lanes.t,
        solver.step.x,
    )
    if t == solver.options.t0:
        reset_member(state, member, t)
        state.sync_times[member] = t
    for k in range(state.state_count if t >= state.start_time else 0):
        add_point(state, member, k, t, x[state.state_indices[k]])
        state.integrals[member * state.state_count + k] += x[state.state_indices[k]]
    state.sync_times[member] = math.inf if exceeds_threshold(state, member, x, 1) else min(state.sync_times[member], t)
    return 0

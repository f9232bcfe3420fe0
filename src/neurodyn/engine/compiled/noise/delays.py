"""The history on the grid of cells, and the tape operation that interpolates it linearly."""

import math

import numpy as np

from neurodyn.engine.compiled.evaluation import copy_vectors
from neurodyn.engine.noise.state import GridHistory, NoiseState
from neurodyn.engine.state import VECTOR_WIDTH
from neurodyn.engine.status import RUNNING
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import ints_at, make_record_cast, offset_pointer
from neurodyn.native.simd import extract_element, fabs, fma, horizontal_sum, load, load1, splat, store
from neurodyn.native.struct import Floats, Ints

_cast_to_noise_state = make_record_cast(NoiseState)


@inline_function
def get_row(history: GridHistory, array_size: int, row: int) -> Floats:
    return offset_pointer(history.rows, (row & history.mask) * array_size)


@inline_function
def store_row(state: NoiseState, row: int) -> None:
    size = state.solver.problem.array_size
    if state.history.mask >= 0:
        copy_vectors(get_row(state.history, size, row), state.solver.step.x, size)


@compile_function
def load_history(state: NoiseState, lane_index: int) -> None:
    """Fill the rows before t0 for the member in lane `lane_index`."""
    history, problem, io = state.history, state.solver.problem, state.solver.io
    constant = offset_pointer(io.constant_histories, state.solver.lanes[lane_index].member * problem.state_count)
    for row in range(history.first_row, 0):
        initial = offset_pointer(history.initial_rows, (row - history.first_row) * problem.state_count)
        source, target = constant if history.is_constant else initial, get_row(history, problem.array_size, row)
        for i in range(problem.state_count):
            target[i * problem.lane_count + lane_index] = source[i]


@inline_function
def _locate_argument(state: NoiseState, t: float, delay: float) -> tuple[float, float]:
    """The row before the time t - delay, as a float, and the weight of the next row."""
    # An explicit fma is never fused with later sums, so that every caller gets the same rounding.
    position = extract_element(fma(splat(t - state.solver.options.t0 - delay), state.inverse_step, 0.0), 0)
    if state.history.is_constant and position < -1e-6:
        return -1.0, 0.0
    row = np.floor(position + 1e-9)
    return row, max(position - row, 0.0)


@compile_function
def _read_state(state: NoiseState, values: Floats, lane_index: int, index: int, delay: float) -> float:
    """The element `index` of the states at any `delay`. After the last row, the path leads to the tape's state."""
    solver, history, lane = state.solver, state.history, state.solver.lanes[lane_index]
    t, size = values[solver.problem.time_index + lane_index], solver.problem.array_size
    if lane.status != RUNNING or delay != delay:
        return delay
    if delay <= 0.0:
        if -delay > max(lane.history.max_advance, lane.time_tolerance):
            lane.history.max_advance, history.has_fault = -delay, 1
        return values[index]
    row, weight = _locate_argument(state, t, delay)
    if row < history.first_row:
        lane.history.earliest_missing_time = min(lane.history.earliest_missing_time, t - delay)
        history.has_fault = 1
        row = history.first_row
    if row >= state.cell:
        last, elapsed = get_row(history, size, state.cell)[index], t - solver.options.t0 - state.cell * state.step
        return values[index] + (last - values[index]) * (delay / elapsed if elapsed > delay else 1.0)
    before = load1(get_row(history, size, int(row)), index)
    return extract_element(fma(load1(get_row(history, size, int(row) + 1), index) - before, weight, before), 0)


def read_delayed_states(entry: Ints, values: Floats, solver: Ints) -> int:
    """Any states at any delays.

    The arguments in `entry` are the addresses of the `NoiseState`, of the states' value indices and of those of the
    delays, and the number of states from one change of the delay to the next; that is 1 unless they are adjacent.
    """
    state, states, delay_indices = _cast_to_noise_state(entry[4]), ints_at(entry[5]), ints_at(entry[6])
    history, problem, count, run_length = state.history, state.solver.problem, entry[2], entry[7]
    lane_count, size, output = problem.lane_count, problem.array_size, offset_pointer(values, entry[3])
    times = offset_pointer(values, problem.time_index)
    for k in range(0, count, run_length):
        delays = offset_pointer(values, delay_indices[k])
        is_uniform = run_length > 1
        if lane_count > 1:
            is_uniform = horizontal_sum(fabs(load(times, 0) - times[0]) + fabs(load(delays, 0) - delays[0])) == 0.0
        row, weight = _locate_argument(state, times[0], delays[0]) if is_uniform else (math.nan, 0.0)
        if history.first_row <= row < state.cell and delays[0] > 0.0 and not history.holds_outputs:
            before, after = get_row(history, size, int(row)), get_row(history, size, int(row) + 1)
            for i in range(0, run_length * lane_count, VECTOR_WIDTH):
                value = load(before, states[k] + i)
                store(output, k * lane_count + i, fma(load(after, states[k] + i) - value, weight, value))
            continue
        for i in range(k, k + run_length):
            for lane_index in range(lane_count):
                if not (history.holds_outputs and delays[lane_index] > 0.0):
                    value = _read_state(state, values, lane_index, states[i] + lane_index, delays[lane_index])
                    output[i * lane_count + lane_index] = value
    return 0

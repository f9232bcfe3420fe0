"""The integration loop of a model with noise. All lanes start together, and pass through the cells together."""

import math

import numpy as np

from neurodyn.engine.compiled.breakpoints import get_next_event_time
from neurodyn.engine.compiled.evaluation import copy_vectors, execute_tape
from neurodyn.engine.compiled.events.actions import STATE_JUMP, apply_scheduled_events, is_event_due
from neurodyn.engine.compiled.members import finish_member, write_current_output
from neurodyn.engine.compiled.noise.brownian import (
    advance_tree,
    ensure_areas,
    evaluate_bridge,
    reset_bridge,
    start_tree,
)
from neurodyn.engine.compiled.noise.delays import load_history, store_row
from neurodyn.engine.compiled.noise.scheme import attempt_step, set_increments
from neurodyn.engine.noise.state import BLOCK_LENGTH, MAX_CELLS, ROESSLER, NoiseState
from neurodyn.engine.state import VECTOR_WIDTH, EnsembleIO, Lane
from neurodyn.engine.status import (
    BLOW_UP,
    DONE,
    FINISHED,
    IDLE,
    NEEDS_CAPACITY,
    NEEDS_HISTORY,
    NEGATIVE_DELAY,
    NO_PROGRESS,
    NOT_FINITE,
    PAUSED,
    RUNNING,
)
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import call_address, offset_pointer
from neurodyn.native.simd import Vec, fabs, fma, horizontal_sum, load, select, splat, store
from neurodyn.native.struct import Floats

_MIN_FRACTION = 0.5**30  # of a cell; such a step is accepted if its result is finite
_MAX_REJECTIONS, _MAX_REJECTIONS_PER_CELL = 100_000, 20  # of one member: the first plus the second for each cell


@inline_function
def _get_times(state: NoiseState, positions: Vec) -> Vec:
    return fma(positions + float(state.cell), state.step, state.solver.options.t0)


@inline_function
def _get_position(state: NoiseState, lane: Lane, t: float) -> float:
    """The position of the time `t` in the current cell, or 1 if it is at or after the cell's end."""
    position = (t - state.solver.options.t0) * state.inverse_step - state.cell
    return position if position < 1.0 - lane.time_tolerance * state.inverse_step else 1.0


@inline_function
def _fill_vector(state: NoiseState, vector: Floats) -> None:
    if state.solver.problem.lane_count == 1:
        store(vector, 0, splat(vector[0]))


@inline_function
def _finish_on_history_fault(io: EnsembleIO, lane: Lane) -> bool:
    """End the member if it has read a state before its stored history or in the future. Returns whether it has."""
    history = lane.history
    if history.earliest_missing_time < math.inf:
        finish_member(io, lane, NEEDS_HISTORY, history.earliest_missing_time)
        return True
    if history.max_advance > 0.0:
        finish_member(io, lane, NEGATIVE_DELAY, history.max_advance)
        return True
    return False


@compile_function
def _process_point(state: NoiseState, lane_index: int) -> None:
    """At the lane's new time, handle in turn the events, the output and the end of the run."""
    solver, io, lane = state.solver, state.solver.io, state.solver.lanes[lane_index]
    has_event = lane.has_due_trigger != 0 or is_event_due(solver.events.schedule, lane, lane.t)
    for side in range(1 + has_event):  # the left and the right limit
        if side:
            if io.saves_every_step:
                write_current_output(solver, lane_index, lane.t)
            fire = solver.events.conditions.fire
            effect = call_address(fire, solver, lane_index) if fire else apply_scheduled_events(solver, lane_index)
            lane.next_output -= io.saves_every_step != 0 and effect != STATE_JUMP
            state.scheme.time_tape_is_stale = 1
        if state.history.has_fault and _finish_on_history_fault(io, lane):
            return
        if solver.observer.callback:
            call_address(solver.observer.callback, solver, lane_index)
        if solver.recorder.record_step:
            call_address(solver.recorder.record_step, solver)
    is_finished = solver.options.t_end - lane.t <= lane.time_tolerance
    lane.t = solver.options.t_end if is_finished else lane.t
    write_current_output(solver, lane_index, lane.t + lane.time_tolerance)
    if is_finished and lane.status == RUNNING:
        finish_member(io, lane, DONE, 0.0)


@compile_function
def _start_members(state: NoiseState) -> None:
    """Load the next members into the lanes. A lane without a member repeats the last one, and stays idle."""
    solver, problem, io, tree = state.solver, state.solver.problem, state.solver.io, state.tree
    values, lane_count, x, options = solver.values, problem.lane_count, solver.step.x, solver.options
    state.cell = state.is_inside_cell = state.history.has_fault = 0
    for lane_index in range(lane_count):
        lane, member = solver.lanes[lane_index], min(io.next_member, io.member_count - 1)
        lane.status, io.next_member = RUNNING if member == io.next_member else IDLE, member + 1
        lane.member, lane.t, lane.next_event, lane.next_output = member, options.t0, 0, 0
        lane.timer_time = -math.inf if solver.events.schedule.timer_count else math.inf
        lane.has_due_trigger, state.rejection_counts[lane_index] = solver.events.conditions.trigger_count > 0, 0
        lane.history.max_advance, lane.history.earliest_missing_time = 0.0, math.inf
        values[problem.time_index + lane_index] = solver.step.end_times[lane_index] = options.t0
        for i in range(problem.state_count):
            x[i * lane_count + lane_index] = io.initial_states[member * problem.state_count + i]
        for k in range(problem.parameter_count):
            value = io.parameter_values[member * problem.parameter_count + k]
            values[problem.parameter_indices[k] + lane_index] = value
        for k in range(problem.discrete_state_count):
            values[problem.discrete_state_indices[k] + lane_index] = problem.discrete_state_values[k]
        for i in range(lane_index, tree.size, lane_count):
            tree.keys[i] = tree.keys[i] >> 32 << 32 | io.member_indices[member]
        if state.history.mask >= 0:
            load_history(state, lane_index)
    if problem.min_order < 1.0:
        copy_vectors(solver.memory.base_values, x, problem.array_size)
        for i in range(problem.state_count * lane_count * solver.memory.mode_capacity):
            solver.memory.modes[i] = 0.0
    execute_tape(solver, problem.setup_tape)
    start_tree(tree)
    store_row(state, 0)
    for lane_index in range(lane_count):
        if solver.lanes[lane_index].status == RUNNING:
            _process_point(state, lane_index)
    store_row(state, 0)
    for i in range(0, problem.array_size, VECTOR_WIDTH):
        store(state.scheme.peaks, i, fabs(load(x, i)))
    store(state.scheme.coefficient_steps, 0, splat(-1.0))
    state.scheme.time_tape_is_stale = 1
    _find_next_stop(state)


@compile_function
def _find_next_stop(state: NoiseState) -> None:
    """Count the running lanes, and find the first cell that contains or ends at an event or an output time."""
    solver, io, t = state.solver, state.solver.io, state.solver.options.t_end
    state.running_count = 0
    for lane_index in range(solver.problem.lane_count):
        lane = solver.lanes[lane_index]
        state.running_flags[lane_index] = 1.0 if lane.status == RUNNING else 0.0
        if lane.status == RUNNING:
            state.running_count += 1
            t = min(t, get_next_event_time(solver.events.schedule, lane))
            if not io.saves_every_step and lane.next_output < io.output_capacity:
                t = min(t, io.output_times[lane.next_output])
    _fill_vector(state, state.running_flags)
    position = (t - 2.0 * solver.lanes.time_tolerance - solver.options.t0) * state.inverse_step
    state.next_stop = 0 if state.stops_at_every_cell else int(min(position, MAX_CELLS))


@inline_function
def _accept_step(state: NoiseState, flags: Vec) -> None:
    """Advance the states of the lanes whose `flags` are 1."""
    scheme, step = state.scheme, state.solver.step
    if state.memory.accept_step:
        store(state.accepted_flags, 0, flags)
        call_address(state.memory.accept_step, state)
    x, x_new, peaks, corrections, sums = (
        step.x,
        step.x_new,
        scheme.peaks,
        scheme.drift_corrections,
        scheme.squared_corrections,
    )
    for i in range(0, state.solver.problem.array_size, VECTOR_WIDTH):
        value = select(flags > 0.0, load(x_new, i), load(x, i))
        store(x, i, value + 0.0)  # not a masked store, which is slow on AMD
        store(peaks, i, select(fabs(value) > load(peaks, i), fabs(value), load(peaks, i)) + 0.0)
        store(sums, i, load(sums, i) + select(flags > 0.0, load(corrections, i) * load(corrections, i), 0.0))


@inline_function
def _finish_cell(state: NoiseState) -> None:
    state.cell, state.is_inside_cell = state.cell + 1, 0
    store_row(state, state.cell)
    if state.cell % BLOCK_LENGTH == 0 and state.running_count:
        advance_tree(state.tree, state.cell // BLOCK_LENGTH)


@inline_function
def _attempt_whole_cell(state: NoiseState) -> None:
    tree, first = state.tree, state.cell % BLOCK_LENGTH * state.tree.size
    set_increments(state, offset_pointer(tree.increments, first), offset_pointer(tree.areas, first))
    attempt_step(state, _get_times(state, splat(0.0)), splat(state.step), _get_times(state, splat(1.0)))


@compile_function
def _attempt_targets(state: NoiseState) -> bool:
    """Attempt the steps from `positions` to `targets`. Returns whether each is the whole cell."""
    tree, size, starts, ends = state.tree, state.tree.size, load(state.positions, 0), load(state.targets, 0)
    if horizontal_sum(starts + (1.0 - ends)) == 0.0:
        _attempt_whole_cell(state)
        return True
    ensure_areas(tree, state.cell)
    evaluate_bridge(tree, state.cell, state.targets)
    widths, first = select(ends > starts, ends - starts, 1.0), state.cell % BLOCK_LENGTH * size
    for i in range(0, size, VECTOR_WIDTH):
        start = load(tree.start_values, i)
        w = load(tree.end_values, i) - start
        area = (load(tree.end_values, size + i) - load(tree.start_values, size + i)) / widths - start - 0.5 * w
        store(tree.step_values, i, w)
        store(tree.step_values, size + i, select(widths == 1.0, load(tree.areas, first + i), area))
    set_increments(state, tree.step_values, offset_pointer(tree.step_values, size))
    state.scheme.time_tape_is_stale = 1
    attempt_step(state, _get_times(state, starts), widths * state.step, _get_times(state, ends))
    return False


@compile_function
def _select_targets(state: NoiseState) -> None:
    """End each lane's step at the next multiple of its `max_fractions`, or earlier at an event or at t_end."""
    solver = state.solver
    for lane_index in range(solver.problem.lane_count):
        lane, position, target = solver.lanes[lane_index], state.positions[lane_index], 1.0
        if lane.status == RUNNING and position < 1.0:
            fraction = state.max_fractions[lane_index]
            lane.control.event_time = min(get_next_event_time(solver.events.schedule, lane), solver.options.t_end)
            target = min((np.floor(position / fraction) + 1.0) * fraction, 1.0)
            target = min(target, _get_position(state, lane, lane.control.event_time))
        state.targets[lane_index] = target
    _fill_vector(state, state.targets)


@compile_function
def _judge_step(state: NoiseState, lane_index: int) -> bool:
    """Whether the attempt of lane `lane_index` is accepted. If not, shorten its next step, or finish its member."""
    solver, lane, violation = state.solver, state.solver.lanes[lane_index], state.scheme.violations[lane_index]
    fraction, history = state.targets[lane_index] - state.positions[lane_index], lane.history
    is_minimal = fraction <= _MIN_FRACTION
    if violation == 0.0 or (is_minimal and violation > 0.0):
        return not _finish_on_history_fault(solver.io, lane)
    history.max_advance, history.earliest_missing_time = 0.0, math.inf
    lane.counts.rejected += 1
    state.rejection_counts[lane_index] += 1
    while state.max_fractions[lane_index] > 0.75 * fraction and not is_minimal:
        state.max_fractions[lane_index] *= 0.5
    if is_minimal:
        magnitude = 0.0
        for i in range(lane_index, solver.problem.state_count * solver.problem.lane_count, solver.problem.lane_count):
            magnitude = max(magnitude, abs(solver.step.x[i]))
        finish_member(solver.io, lane, BLOW_UP if magnitude > 1e20 else NOT_FINITE, magnitude)
    elif state.rejection_counts[lane_index] > _MAX_REJECTIONS + _MAX_REJECTIONS_PER_CELL * state.cell:
        finish_member(solver.io, lane, NO_PROGRESS, fraction * state.step)
    return False


@compile_function
def _write_inner_output(state: NoiseState) -> bool:
    """Write the output inside the accepted steps, each by a step to its time. Returns whether there was any."""
    solver, io, problem, has_output = state.solver, state.solver.io, state.solver.problem, False
    copy_vectors(state.saved_targets, state.targets, VECTOR_WIDTH)
    while not io.saves_every_step:
        lanes = 0
        for lane_index in range(problem.lane_count):
            lane, end = solver.lanes[lane_index], state.saved_targets[lane_index]
            state.targets[lane_index] = end
            if state.accepted_flags[lane_index] and lane.next_output < io.output_capacity:
                position = _get_position(state, lane, io.output_times[lane.next_output])
                if position < end - lane.time_tolerance * state.inverse_step:
                    state.targets[lane_index], lanes = position, lanes | 1 << lane_index
        _fill_vector(state, state.targets)
        if not lanes:
            break
        _attempt_targets(state)
        has_output = True
        for lane_index in range(problem.lane_count):
            lane = solver.lanes[lane_index]
            if lanes >> lane_index & 1:
                first = (lane.member * io.output_capacity + lane.next_output) * problem.model_state_count
                for i in range(problem.model_state_count):
                    io.output[first + i] = solver.step.x_new[i * problem.lane_count + lane_index]
                lane.next_output += 1
    return has_output


@inline_function
def _set_lane_times(state: NoiseState) -> None:
    """Set them to the start of the cell. Plain steps leave them behind."""
    for lane_index in range(state.solver.problem.lane_count):
        if state.solver.lanes[lane_index].status == RUNNING:
            state.solver.lanes[lane_index].t = state.solver.options.t0 + state.cell * state.step


@compile_function
def _advance_lanes(state: NoiseState) -> None:
    """Attempt one step in each lane that has not finished the cell."""
    solver, tree, lane_count = state.solver, state.tree, state.solver.problem.lane_count
    if not state.is_inside_cell:
        state.is_inside_cell = 1
        store(state.positions, 0, splat(0.0))
        store(state.max_fractions, 0, splat(1.0))
        reset_bridge(tree)
        _set_lane_times(state)
    _select_targets(state)
    is_whole_cell, is_uniform, state.history.has_fault = _attempt_targets(state), True, 0
    for lane_index in range(lane_count):
        is_active = solver.lanes[lane_index].status == RUNNING and state.positions[lane_index] < 1.0
        is_accepted = is_active and _judge_step(state, lane_index)
        state.accepted_flags[lane_index] = 1.0 if is_accepted else 0.0
        is_uniform &= is_accepted or not is_active
    _fill_vector(state, state.accepted_flags)
    if _write_inner_output(state):
        _attempt_targets(state)
    flags = load(state.accepted_flags, 0)
    _accept_step(state, flags)
    for i in range(0, 0 if is_whole_cell else 2 * tree.size, VECTOR_WIDTH):
        store(tree.start_values, i, select(flags > 0.0, load(tree.end_values, i), load(tree.start_values, i)))
    positions = select(flags > 0.0, load(state.targets, 0), load(state.positions, 0))
    store(state.positions, 0, positions)
    store(solver.values, solver.problem.time_index, _get_times(state, positions))
    state.scheme.time_tape_is_stale = not (is_whole_cell and is_uniform and state.scheme.kind != ROESSLER)
    if state.check_conditions:
        call_address(state.check_conditions, state)
    is_cell_finished = True
    for lane_index in range(lane_count):
        lane, position = solver.lanes[lane_index], state.positions[lane_index]
        if state.accepted_flags[lane_index]:
            lane.t = solver.values[solver.problem.time_index + lane_index]
            if lane.control.event_time <= lane.t + lane.time_tolerance:
                lane.t = lane.control.event_time
            lane.counts.steps += 1
            fraction = 2.0 * state.max_fractions[lane_index]
            if position / fraction == np.floor(position / fraction):
                state.max_fractions[lane_index] = fraction
            _process_point(state, lane_index)
        is_cell_finished &= lane.status != RUNNING or position == 1.0
    _find_next_stop(state)
    if is_cell_finished:
        _finish_cell(state)


def advance_paths(state: NoiseState) -> int:
    """Integrate the members. Returns FINISHED, PAUSED after `max_attempts_per_call`, or NEEDS_CAPACITY."""
    solver, scheme, io = state.solver, state.scheme, state.solver.io
    for _ in range(solver.options.max_attempts_per_call):
        if not state.running_count:
            if io.next_member == io.member_count:
                return FINISHED
            _start_members(state)
            continue
        if state.cell < state.next_stop and not state.is_inside_cell:
            _attempt_whole_cell(state)
            flags = load(state.running_flags, 0)
            if (
                horizontal_sum(select(flags > 0.0, load(scheme.violations, 0), 0.0)) == 0.0
                and not state.history.has_fault
            ):
                _accept_step(state, flags)
                state.plain_step_count += state.running_count
                scheme.time_tape_is_stale = scheme.kind == ROESSLER
                _finish_cell(state)
                continue
        if solver.recorder.is_full or (io.saves_every_step and solver.lanes.next_output + 2 > io.output_capacity):
            return NEEDS_CAPACITY
        _advance_lanes(state)
    if not state.is_inside_cell:
        _set_lane_times(state)
    return PAUSED

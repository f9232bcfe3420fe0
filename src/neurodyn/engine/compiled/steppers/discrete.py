"""The discrete-time loop.

After step j, mode m of a state is weight_m sum_i (1 - decay_fraction_m)^(j-i) increment_i.
"""

import math

from neurodyn.engine.compiled.evaluation import execute_tape, set_tape_inputs
from neurodyn.engine.compiled.events.actions import NO_JUMP, apply_scheduled_events, is_event_due
from neurodyn.engine.compiled.history_buffer import commit_segment, is_history_full, store_constant_segment
from neurodyn.engine.compiled.members import finish_member, reset_caputo_memory, start_member, write_current_output
from neurodyn.engine.compiled.steppers.discrete_solve import INTERRUPTED, NOT_CONVERGED, SOLVED, solve_step
from neurodyn.engine.discrete_state import DiscreteWorkspace
from neurodyn.engine.state import VECTOR_WIDTH, IntegratorState
from neurodyn.engine.status import (
    BLOW_UP,
    DONE,
    FINISHED,
    IDLE,
    NEEDS_CAPACITY,
    NEEDS_HISTORY,
    NEGATIVE_DELAY,
    NOT_FINITE,
    OFF_GRID,
    PAUSED,
    RUNNING,
    UNSOLVED,
)
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import call_address, offset_pointer
from neurodyn.native.simd import horizontal_sum, load, splat, store
from neurodyn.native.struct import Ints


@compile_function
def _check_delays(solver: IntegratorState, h: float, delay_indices: Ints, count: int) -> None:
    """Finish the member unless each of `count` delays is a non-negative multiple of `h`."""
    lane = solver.lanes
    for k in range(count):
        delay = solver.values[delay_indices[k]]
        steps = delay / h
        if lane.status == RUNNING and steps < -1e-6:
            finish_member(solver.io, lane, NEGATIVE_DELAY, -delay)
        elif lane.status == RUNNING and abs(steps - math.floor(steps + 0.5)) > 1e-6:
            finish_member(solver.io, lane, OFF_GRID, delay)


@compile_function
def _start_interval(solver: IntegratorState, work: DiscreteWorkspace) -> None:
    """Begin an interval of constant order, with an empty memory."""
    reset_caputo_memory(solver.problem, solver.memory, solver.step.x)
    for i in range(solver.problem.state_count):
        work.history_term[i] = solver.step.x[i]
    work.jacobian_is_stale = 1


@compile_function
def _update_history_term(solver: IntegratorState, work: DiscreteWorkspace) -> None:
    """Recompute the history term after a change of the memory."""
    memory = solver.memory
    for i in range(solver.problem.state_count):
        total = splat(0.0)
        for m in range(0, memory.mode_capacity, VECTOR_WIDTH):
            total += load(memory.modes, i * memory.mode_capacity + m)
        work.history_term[i] = memory.base_values[i] + horizontal_sum(total)


@compile_function
def _process_step_end(solver: IntegratorState, work: DiscreteWorkspace) -> None:
    """At the new grid point, apply the scheduled events, write the output and store the state in the history."""
    problem, lane = solver.problem, solver.lanes
    if is_event_due(solver.events.schedule, lane, lane.t):
        if apply_scheduled_events(solver, 0) != NO_JUMP:
            _update_history_term(solver, work)
        _check_delays(solver, work.h, problem.varying_delay_indices, problem.varying_delay_count)
        if lane.status != RUNNING:
            return
    if solver.recorder.record_step:
        call_address(solver.recorder.record_step, solver)
    if lane.history.earliest_missing_time < math.inf:
        finish_member(solver.io, lane, NEEDS_HISTORY, lane.history.earliest_missing_time)
        return
    write_current_output(solver, 0, lane.t + lane.time_tolerance)
    if solver.observer.callback:
        lane.needs_restart = 0
        call_address(solver.observer.callback, solver, 0)
        if lane.needs_restart:
            _update_history_term(solver, work)
    if work.step_index == work.step_count:
        finish_member(solver.io, lane, DONE, 0.0)
    elif problem.has_delays:
        store_constant_segment(problem, lane.history, lane.t, solver.step.x, 1)
        commit_segment(lane.history, lane.t, work.h)


@compile_function
def _start_discrete_member(solver: IntegratorState, work: DiscreteWorkspace) -> None:
    problem, lane = solver.problem, solver.lanes
    start_member(solver, 0)
    lane.time_tolerance, lane.history.earliest_missing_time = 0.25 * work.h, math.inf
    work.step_index = work.uses_newton = work.pending_request = 0
    work.may_have_zero_delay = problem.varying_delay_count > 0 or lane.history.min_delay < lane.time_tolerance
    for k in range(problem.varying_delay_count):  # each is checked also before its first evaluation
        solver.values[problem.varying_delay_indices[k]] = 0.0
    _check_delays(solver, work.h, problem.constant_delay_indices, problem.constant_delay_count)
    _start_interval(solver, work)
    if lane.status == RUNNING:
        _process_step_end(solver, work)


@inline_function
def _accept_increment(solver: IntegratorState, work: DiscreteWorkspace, order_index: int) -> None:
    """Set the new state, and advance the modes of order `order_index` to give the next step's history term."""
    memory, capacity, decay_fractions = solver.memory, solver.memory.mode_capacity, work.decay_fractions
    weights, x, history_term = (
        offset_pointer(work.mode_weights, order_index * capacity),
        solver.step.x,
        work.history_term,
    )
    if weights[0] == 1.0:  # order 1 needs no memory, and without it a decaying state keeps its relative accuracy
        for i in range(solver.problem.state_count):
            x[i] = memory.base_values[i] = history_term[i] = history_term[i] + work.increment[i]
        return
    for i in range(solver.problem.state_count):
        increment, modes, total = work.increment[i], offset_pointer(memory.modes, i * capacity), splat(0.0)
        for m in range(0, capacity, VECTOR_WIDTH):
            mode = load(modes, m)
            mode += load(weights, m) * increment - load(decay_fractions, m) * mode
            store(modes, m, mode)
            total += mode
        x[i] = history_term[i] + increment
        history_term[i] = memory.base_values[i] + horizontal_sum(total)


@compile_function
def _set_failure_status(solver: IntegratorState, result: int) -> None:
    magnitude = 0.0
    for i in range(solver.problem.state_count):
        magnitude = max(magnitude, abs(solver.step.x[i]))
    status = BLOW_UP if magnitude > 1e50 else UNSOLVED if result == NOT_CONVERGED else NOT_FINITE
    finish_member(solver.io, solver.lanes, status, magnitude)


@inline_function
def _take_step(solver: IntegratorState, work: DiscreteWorkspace) -> int:
    """Returns a result of `solve_step`; it is SOLVED for an explicit step."""
    problem, lane, t0, interval = (
        solver.problem,
        solver.lanes,
        solver.options.t0,
        work.step_index // work.steps_per_interval,
    )
    if work.step_index == interval * work.steps_per_interval and work.step_index and not work.pending_request:
        _start_interval(solver, work)
    order_index = work.order_indices[interval]
    work.scale = work.scales[order_index]
    t, t_next, result = t0 + work.step_index * work.h, t0 + (work.step_index + 1) * work.h, SOLVED
    if work.is_implicit:
        lane.t = solver.values[problem.time_index] = t_next
        result = solve_step(solver, work)
        if result == INTERRUPTED:
            return result
        lane.t = t
    else:
        set_tape_inputs(solver, 0, t)
        execute_tape(solver, problem.rhs_tape)
        solver.step.evaluation_count += 1
        for i in range(problem.state_count):
            work.increment[i] = work.scale * solver.values[problem.rhs_index + i]
    is_finite = True
    for i in range(problem.state_count):
        is_finite &= abs(work.history_term[i] + work.increment[i]) < math.inf
    _check_delays(solver, work.h, problem.varying_delay_indices, problem.varying_delay_count)
    if lane.status != RUNNING:
        return result
    if lane.history.earliest_missing_time < math.inf:
        finish_member(solver.io, lane, NEEDS_HISTORY, lane.history.earliest_missing_time)
    elif result != SOLVED or not is_finite:
        _set_failure_status(solver, result)
    else:
        _accept_increment(solver, work, order_index)
        lane.t = t_next
        work.step_index += 1
        lane.counts.steps += 1
        _process_step_end(solver, work)
    return result


def advance_members(solver: IntegratorState, work: DiscreteWorkspace) -> int:
    """Iterate the members. Returns FINISHED, PAUSED after `max_attempts_per_call`, or a request to Python."""
    lane = solver.lanes
    for _ in range(solver.options.max_attempts_per_call):
        if lane.status == IDLE:
            if solver.io.next_member == solver.io.member_count:
                return FINISHED
            _start_discrete_member(solver, work)
        elif solver.recorder.is_full or (solver.problem.has_delays and is_history_full(lane.history)):
            return NEEDS_CAPACITY
        elif _take_step(solver, work) == INTERRUPTED:
            return work.pending_request
    return PAUSED

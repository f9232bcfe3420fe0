"""What is done at the end of each step of a noisy path: conditions, reductions and recorded signals."""

import math

from neurodyn.engine.compiled.conditions.truth import get_guards, is_positive, update_triggers
from neurodyn.engine.compiled.evaluation import copy_vectors, execute_tape
from neurodyn.engine.compiled.reductions import add_point, cast_to_reduction_state, exceeds_threshold, reset_member
from neurodyn.engine.compiled.signals import append_step
from neurodyn.engine.event_state import SIGNAL_NODES, SIGNAL_SAMPLE_COUNT
from neurodyn.engine.noise.state import NoiseState
from neurodyn.engine.state import IntegratorState
from neurodyn.native.pointers import offset_pointer


def check_conditions(state: NoiseState) -> int:
    """Set `has_due_trigger` of the lanes whose `accepted_flags` are set. The tape's times must be the lanes'."""
    solver, conditions = state.solver, state.solver.events.conditions
    copy_vectors(solver.values, solver.step.x, solver.problem.array_size)
    execute_tape(solver, conditions.guard_tape)
    for lane_index in range(solver.problem.lane_count):
        guards, has_changed = get_guards(conditions, lane_index), False
        for k in range(conditions.guard_count if state.accepted_flags[lane_index] else 0):
            truth = 1.0 if is_positive(guards[k], solver.values[guards[k].value_index], 0.0) else 0.0
            has_changed |= truth != solver.values[guards[k].truth_index]
            solver.values[guards[k].truth_index] = truth
        if has_changed:
            solver.lanes[lane_index].has_due_trigger = update_triggers(solver, lane_index)
    return 0


def observe_step(solver: IntegratorState, lane_index: int) -> int:
    """Reduce the current state of lane `lane_index`, with a linear path from the previous point."""
    state, lane_count = cast_to_reduction_state(solver.observer.data), solver.problem.lane_count
    lane, x = solver.lanes[lane_index], offset_pointer(solver.step.x, lane_index)
    t, member, previous_time = lane.t, lane.member, lane.breakpoints.last_time
    if t == solver.options.t0:
        reset_member(state, member, t)
        state.sync_times[member], previous_time = t, t
    duration = t - max(previous_time, state.start_time)
    for k in range(state.state_count):
        index = state.state_indices[k] * lane_count
        value, previous = x[index], solver.step.rhs_new[index + lane_index]
        if duration > 0.0:
            mean = value + 0.5 * (previous - value) * duration / (t - previous_time)
            state.integrals[member * state.state_count + k] += duration * mean
        if t + lane.time_tolerance >= state.start_time:
            add_point(state, member, k, t, value)
        solver.step.rhs_new[index + lane_index] = value  # the schemes leave this array unused
    is_above = exceeds_threshold(state, member, x, lane_count)
    state.sync_times[member] = math.inf if is_above else min(state.sync_times[member], t)
    lane.breakpoints.last_time = t
    return 0


def record_point(solver: IntegratorState) -> int:
    """Evaluate the signals of the only lane. At a later time than the previous point, append the line between them."""
    recorder, values, t = solver.recorder, solver.values, solver.lanes.t
    copy_vectors(values, solver.step.x, solver.problem.array_size)
    values[solver.problem.time_index] = t
    execute_tape(solver, recorder.signal_tape)
    previous, previous_time, count = solver.step.scratch, solver.step.end_times[0], recorder.signal_count
    if t > previous_time:
        samples = offset_pointer(recorder.step_samples, recorder.step_count * SIGNAL_SAMPLE_COUNT * count)
        for j in range(SIGNAL_SAMPLE_COUNT):
            for i in range(count):
                samples[j * count + i] = previous[i] + SIGNAL_NODES[j] * (
                    values[recorder.signal_indices[i]] - previous[i]
                )
        append_step(recorder, previous_time, t)
    for i in range(count):
        previous[i] = values[recorder.signal_indices[i]]
    solver.step.end_times[0] = t
    return 0

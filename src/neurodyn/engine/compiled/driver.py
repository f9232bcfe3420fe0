"""The continuous-time integration loop: select a step in each lane, attempt it, and accept or reject it."""

import math

from neurodyn.engine.compiled.argument_stall import resolve_argument_stall
from neurodyn.engine.compiled.breakpoints import compact_queue, insert_breakpoint, propagate_breakpoint
from neurodyn.engine.compiled.evaluation import execute_tape, set_tape_inputs
from neurodyn.engine.compiled.events.actions import NO_JUMP, STATE_JUMP, apply_scheduled_events, is_event_due
from neurodyn.engine.compiled.history_buffer import (
    commit_segment,
    interpolate_step,
    is_history_full,
    store_constant_segment,
    store_segment,
)
from neurodyn.engine.compiled.members import (
    finish_member,
    start_member,
    write_current_output,
    write_interpolated_output,
)
from neurodyn.engine.compiled.progress import check_progress
from neurodyn.engine.compiled.step_control import (
    STIFFNESS_THRESHOLD,
    detect_stiffness,
    estimate_initial_step,
    get_min_step,
    select_step_end,
    select_stepper,
    update_step_after_accept,
    update_step_after_reject,
)
from neurodyn.engine.compiled.stepper_choice import LOAD_TAYLOR, USE_TAYLOR, choose_explicit_stepper, reset_choice
from neurodyn.engine.compiled.surface_state import reset_surfaces
from neurodyn.engine.compiled.tolerances import (
    AMPLITUDE_RETENTION,
    hold_emerging_states,
    update_floors,
    update_tolerances,
)
from neurodyn.engine.state import (
    METHOD_AUTO,
    STIFF_PROBLEMS,
    EnsembleIO,
    IntegrationOptions,
    IntegratorState,
    Lane,
    ProblemData,
    Stepper,
)
from neurodyn.engine.status import (
    BLOW_UP,
    DONE,
    FINISHED,
    IDLE,
    NEEDS_CAPACITY,
    NEEDS_HISTORY,
    NEEDS_STEPPER,
    NEEDS_TAYLOR_CODE,
    NEGATIVE_DELAY,
    NOT_FINITE,
    PAUSED,
    RUNNING,
    STEP_SIZE_UNDERFLOW,
    STIFF,
)
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import call_address, offset_pointer


@inline_function
def _has_capacity(problem: ProblemData, io: EnsembleIO, lane: Lane) -> bool:
    """Whether the buffers of `lane` and the output can hold what one more step may add."""
    if is_history_full(lane.history) or (io.saves_every_step and lane.next_output + 2 > io.output_capacity):
        return False
    pending, passed = lane.breakpoints.pending, lane.breakpoints.passed
    max_new_breakpoints = 2 * problem.constant_delay_count + 2
    if pending.end + max_new_breakpoints >= pending.capacity:
        compact_queue(pending)
    return pending.end + max_new_breakpoints < pending.capacity and passed.end + 2 < passed.capacity


@inline_function
def _has_negative_delay(options: IntegrationOptions, lane: Lane) -> bool:
    return lane.history.max_advance > 10.0 * options.rtol * lane.time_scale + lane.time_tolerance


@inline_function
def _check_delayed_arguments(options: IntegrationOptions, io: EnsembleIO, lane: Lane) -> bool:
    """Finish the member if a delayed argument was outside the history buffer. Returns whether it is still running."""
    if _has_negative_delay(options, lane):
        finish_member(io, lane, NEGATIVE_DELAY, lane.history.max_advance)
    elif lane.history.earliest_missing_time < math.inf:
        finish_member(io, lane, NEEDS_HISTORY, lane.history.earliest_missing_time)
    return lane.status == RUNNING


@inline_function
def _fire_events(solver: IntegratorState, lane_index: int) -> int:
    """Apply the due events. At t0 their delays and signals may read switching variables, which have no values yet."""
    surfaces, fire, lane = solver.surfaces, solver.events.conditions.fire, solver.lanes[lane_index]
    needs_switches = surfaces.count > 0 and lane.t == solver.options.t0
    if needs_switches:
        nonunique_time = surfaces.nonunique_time
        call_address(solver.events.guards.update_state, solver, lane_index)
        surfaces.nonunique_time = nonunique_time
    lane.history.max_advance, lane.history.earliest_missing_time = 0.0, math.inf
    effect = call_address(fire, solver, lane_index) if fire else apply_scheduled_events(solver, lane_index)
    _check_delayed_arguments(solver.options, solver.io, lane)
    if needs_switches:
        reset_surfaces(solver)
    return effect


@compile_function
def _process_step_end(solver: IntegratorState, lane_index: int) -> None:
    """At the lane's new time, handle in turn events, breakpoints, output, the observer and guard events."""
    options, io, lane = solver.options, solver.io, solver.lanes[lane_index]
    depth, last_output_time = 0, lane.t
    lane.control.ends_at_breakpoint = 0
    if solver.neutral.finish_step:
        call_address(solver.neutral.finish_step, solver, lane_index)
    if lane.has_due_trigger or is_event_due(solver.events.schedule, lane, lane.t):
        if io.saves_every_step:  # the left limit, which is kept only if a state jumps
            write_current_output(solver, lane_index, last_output_time)
        effect = _fire_events(solver, lane_index)
        if io.saves_every_step and effect != STATE_JUMP:
            lane.next_output -= 1
        last_output_time += lane.time_tolerance
        if effect != NO_JUMP:
            lane.needs_restart, depth = 1, options.jump_depth if effect == STATE_JUMP else options.switch_depth
    pending = lane.breakpoints.pending
    while pending.first < pending.end and pending.times[pending.first] <= lane.t + lane.time_tolerance:
        lane.needs_restart, depth = 1, max(depth, pending.depths[pending.first])
        pending.first += 1
        lane.counts.breaks += 1
    is_finished = options.t_end - lane.t <= lane.time_tolerance
    write_current_output(solver, lane_index, options.t_end if is_finished else last_output_time)
    if solver.observer.callback:
        call_address(solver.observer.callback, solver, lane_index)
    if lane.status != RUNNING:
        return
    if is_finished:
        finish_member(io, lane, DONE, 0.0)
    elif solver.events.guards.update_state:
        depth = max(depth, call_address(solver.events.guards.update_state, solver, lane_index))
    if lane.needs_restart:
        lane.breakpoints.last_time = lane.t
        propagate_breakpoint(solver, lane_index, lane.t, depth)


@compile_function
def _restart_lane(solver: IntegratorState, stepper: Stepper, lane_index: int) -> None:
    """Evaluate the right-hand side of lane `lane_index` at a time at which it may have jumped."""
    problem, step, lane = solver.problem, solver.step, solver.lanes[lane_index]
    set_tape_inputs(solver, lane_index, lane.t)
    if problem.has_delays:
        store_constant_segment(problem, lane.history, lane.t, offset_pointer(step.x, lane_index), problem.lane_count)
    lane.history.max_advance, lane.history.earliest_missing_time = 0.0, math.inf
    if solver.neutral.solve_slopes:
        call_address(solver.neutral.solve_slopes, solver, lane_index)
    execute_tape(solver, problem.rhs_tape)
    step.evaluation_count += 1
    for i in range(lane_index, problem.state_count * problem.lane_count, problem.lane_count):
        step.rhs[i] = solver.values[problem.rhs_index + i]
    if lane.control.step_size == 0.0:
        lane.control.step_size = estimate_initial_step(solver, stepper, lane_index)
        lane.time_scale = max(lane.time_scale, lane.control.step_size)
    _check_delayed_arguments(solver.options, solver.io, lane)


@compile_function
def _set_failure_status(solver: IntegratorState, lane_index: int) -> None:
    """Finish the member in lane `lane_index`, whose step was rejected at the minimum step size."""
    problem, lane = solver.problem, solver.lanes[lane_index]
    magnitude, is_nan, has_blown_up = 0.0, math.isnan(lane.control.error), False
    for i in range(problem.state_count):
        index = i * problem.lane_count + lane_index
        x, initial = abs(solver.step.x[index]), abs(solver.io.initial_states[lane.member * problem.state_count + i])
        magnitude = max(magnitude, x)
        # A state that starts at zero has no scale, so it must grow by its own size in a negligible time.
        is_explosive = initial > 0.0 or 1e-6 * (lane.t - solver.options.t0) * abs(solver.step.rhs[index]) > x > 0.0
        is_at_peak = x >= solver.tolerances.peaks[index]
        has_blown_up |= x > 1e50 * (initial or 1.0) or (
            not is_nan and is_explosive and is_at_peak and x > 1e3 * initial
        )
    finish_member(
        solver.io, lane, BLOW_UP if has_blown_up else NOT_FINITE if is_nan else STEP_SIZE_UNDERFLOW, magnitude
    )


@compile_function
def _cross_surface(solver: IntegratorState, lane: Lane) -> bool:
    """Steps only approach a surface beyond which the current branch is NaN, so cross it with a tiny Euler step.

    Returns whether that case applies.
    """
    problem, control = solver.problem, lane.control
    is_at_breakpoint = lane.t == lane.breakpoints.last_time
    if not solver.surfaces.count or not math.isnan(control.error) or is_at_breakpoint or problem.min_order < 1.0:
        return False
    h = min(4 * lane.time_tolerance, solver.options.t_end - lane.t)
    for i in range(problem.state_count):
        solver.step.x[i] += h * solver.step.rhs[i]
    lane.t, lane.needs_restart, control.error = lane.t + h, 1, 1.0
    control.step_end = lane.t + 100 * h
    _process_step_end(solver, 0)
    return True


@inline_function
def _accept_step(solver: IntegratorState, stepper: Stepper, lane_index: int, end_time: float) -> None:
    """Advance lane `lane_index` to `end_time`, which is the end of the attempted step or an event inside it."""
    problem, step, lane = solver.problem, solver.step, solver.lanes[lane_index]
    control, stiffness, lane_count = lane.control, lane.stiffness, problem.lane_count
    control.event_time = end_time
    if solver.recorder.record_step:
        call_address(solver.recorder.record_step, solver)
    update_step_after_accept(stepper, lane)
    lane.taylor.countdown -= 1
    if stepper.attempt == solver.taylor_stepper.attempt:
        control.step_size, lane.counts.taylor_steps = lane.taylor.next_step_size, lane.counts.taylor_steps + 1
    control.step_size = min(control.step_size, control.stability_limit)
    has_event = is_event_due(solver.events.schedule, lane, end_time)
    write_interpolated_output(problem, solver.io, lane, end_time - lane.time_tolerance if has_event else end_time)
    if end_time < control.step_end:
        x = offset_pointer(step.x, lane_index)
        interpolate_step(lane.history, problem.stride, end_time, problem.state_count, x, lane_count)
    else:
        for i in range(lane_index, problem.state_count * lane_count, lane_count):
            step.x[i], step.rhs[i] = step.x_new[i], step.rhs_new[i]
    lane.needs_restart = end_time < control.step_end
    if stepper.accept:
        call_address(stepper.accept, solver)
    is_implicit = stepper.features & STIFF_PROBLEMS != 0
    lane.t, solver.tolerances.retentions[lane_index] = end_time, AMPLITUDE_RETENTION
    lane.counts.steps += 1
    lane.counts.implicit_steps += is_implicit
    if step.needs_polynomial:
        commit_segment(lane.history, end_time, lane.time_tolerance)
    if solver.options.method == METHOD_AUTO and (
        stiffness.is_stiff or (not is_implicit and (stiffness.step_count or stiffness.estimate > STIFFNESS_THRESHOLD))
    ):
        detect_stiffness(lane, solver.options.t_end)
    _process_step_end(solver, lane_index)
    if stiffness.is_stiff and lane_count > 1 and lane.status == RUNNING:
        finish_member(solver.io, lane, STIFF, 0.0)


@compile_function
def _accept_or_reject_step(solver: IntegratorState, stepper: Stepper, lane_index: int) -> None:
    problem, options, surfaces, lane = solver.problem, solver.options, solver.surfaces, solver.lanes[lane_index]
    control, history = lane.control, lane.history
    h, end_time, min_step = control.step_end - lane.t, control.step_end, get_min_step(options, lane.t)
    is_min_step = h <= 5.0 * min_step or control.step_size < min_step
    is_singular = lane.t - lane.breakpoints.last_time < (1e5 if surfaces.count else 1e3) * lane.time_tolerance
    is_singular |= surfaces.sliding_count > 0 and control.error < 1e3  # an equivalent control may jump by itself
    is_singular |= surfaces.captured_count > 0  # it jumps by much where an intersection releases the state
    if is_min_step and is_singular and problem.min_order < 1.0 and control.error < math.inf:
        control.error = min(control.error, 1e-3)  # the singularity is narrower than the spacing of floats
    if solver.step.needs_polynomial and control.error < math.inf:
        store_segment(problem, solver.step, lane, lane_index)
    if solver.events.guards.locate_event and control.error < 1e12:
        if call_address(
            solver.events.guards.locate_event, solver, lane_index
        ):  # the next attempt ends at a new breakpoint
            lane.counts.rejected += 1
            return
        end_time = min(end_time, max(control.event_time, lane.t + min_step))
    if solver.features.flagged_lanes >> lane_index & 1:
        control.event_time = end_time
        if call_address(solver.features.inspect_attempt, solver, lane_index):
            lane.counts.rejected += 1
            return
    if not control.error <= 1.0:
        is_repeated = control.consecutive_rejections or (
            math.isnan(control.error) and control.last_rejected_step <= 2 * h
        )
        if is_min_step and is_repeated and not _cross_surface(solver, lane) and not resolve_argument_stall(solver):
            _set_failure_status(solver, lane_index)
        if solver.tolerances.amplitude_factor:
            hold_emerging_states(solver, stepper, lane_index)
        update_step_after_reject(stepper, lane, problem.min_order)
        if control.ends_at_breakpoint:  # or else the next attempt could be stretched to the same end
            control.step_size = min(control.step_size, 0.9 * max(h - lane.time_tolerance, min_step))
        return
    if problem.has_delays:
        if _has_negative_delay(options, lane) and not is_min_step and h > 1e-4 * lane.time_scale:
            if history.max_advance_time > lane.t + lane.time_tolerance:  # bisect towards the loss of causality
                insert_breakpoint(lane.breakpoints.pending, history.max_advance_time, 0, 0.0)
            control.step_size = 0.5 * h
            return
        if not _check_delayed_arguments(options, solver.io, lane):
            return
    if solver.events.conditions.locate:
        control.event_time = end_time
        call_address(solver.events.conditions.locate, solver, lane_index)
        end_time = min(end_time, max(control.event_time, lane.t + min_step))
        if problem.has_delays and not _check_delayed_arguments(options, solver.io, lane):
            return
    if not stepper.features & STIFF_PROBLEMS or not solver.delay_stability.check_step:
        control.stability_limit = math.inf
    elif call_address(solver.delay_stability.check_step, solver):
        control.step_size = max(0.25 * h, control.stability_limit)  # the instability may begin inside the step
        control.stability_limit = math.inf if control.step_size > control.stability_limit else control.stability_limit
        control.consecutive_rejections, lane.counts.rejected = 1, lane.counts.rejected + 1
        return
    _accept_step(solver, stepper, lane_index, end_time)


@inline_function
def _fill_lanes(solver: IntegratorState) -> bool:
    """Start a member in each idle lane. Returns whether every running lane has the capacity for a step."""
    io = solver.io
    for lane_index in range(solver.problem.lane_count):
        lane = solver.lanes[lane_index]
        if lane.status == IDLE and io.next_member < io.member_count:
            start_member(solver, lane_index)
            reset_choice(lane)
            if lane.status == RUNNING:
                _process_step_end(solver, lane_index)
        lane.progress.countdown -= lane.status == RUNNING
        if lane.status == RUNNING and lane.progress.countdown <= 0:
            check_progress(solver, lane_index)
        if lane.status == RUNNING and (solver.recorder.is_full or not _has_capacity(solver.problem, io, lane)):
            return False
    return True


@inline_function
def _prepare_attempt(solver: IntegratorState, stepper: Stepper) -> bool:
    """Select the step of each lane, and fill in `solver.step`. Returns whether any lane is running."""
    problem, step, io, is_running = solver.problem, solver.step, solver.io, False
    is_repeated = solver.features.flagged_lanes != 0 and not step.needs_polynomial  # perhaps only for another lane
    step.is_every_step_read = (
        problem.has_delays
        or solver.events.guards.locate_event
        or solver.events.conditions.locate
        or solver.recorder.record_step
        or (solver.observer.callback and not solver.observer.is_sparse)
        or solver.options.history_length > 0.0
    )
    step.needs_polynomial = step.is_every_step_read or solver.features.flagged_lanes
    for lane_index in range(problem.lane_count):
        lane = solver.lanes[lane_index]
        control, history = lane.control, lane.history
        if lane.status == RUNNING and lane.needs_restart:
            _restart_lane(solver, stepper, lane_index)
        is_running |= lane.status != IDLE
        if lane.status == RUNNING:
            if solver.tolerances.amplitude_factor and not is_repeated:
                update_floors(solver, stepper, lane_index)
            select_step_end(solver, stepper, lane)
            history.last_readable = history.count if lane.needs_restart else history.count - 1
            if lane.next_output < io.output_capacity and not io.saves_every_step:
                step.needs_polynomial |= io.output_times[lane.next_output] < control.step_end
        else:
            control.step_end = lane.t
        step.start_times[lane_index], step.end_times[lane_index] = lane.t, control.step_end
        step.step_sizes[lane_index] = control.step_end - lane.t
    update_tolerances(solver)
    return is_running


def advance_members(solver: IntegratorState) -> int:
    """Integrate the members. Returns FINISHED, PAUSED after `max_attempts_per_call`, or a request to Python."""
    for _ in range(solver.options.max_attempts_per_call):
        # These requests precede the selection of steps, which would otherwise be repeated for some lanes.
        if not _fill_lanes(solver):
            return NEEDS_CAPACITY
        stepper_index = select_stepper(solver)
        stepper = solver.steppers[stepper_index]
        if stepper_index == 0 and 0.0 < solver.taylor.min_step_count < math.inf:
            choice = choose_explicit_stepper(solver)
            if choice == LOAD_TAYLOR:
                return NEEDS_TAYLOR_CODE
            stepper = solver.taylor_stepper if choice == USE_TAYLOR else stepper
        if not stepper.attempt:
            solver.requested_stepper = stepper_index
            return NEEDS_STEPPER
        if not _prepare_attempt(solver, stepper):
            if solver.io.next_member == solver.io.member_count:
                return FINISHED
            continue
        request = call_address(stepper.attempt, solver)
        if request:
            return request
        if solver.features.screen_attempt and call_address(solver.features.screen_attempt, solver):
            continue
        for lane_index in range(solver.problem.lane_count):
            if solver.lanes[lane_index].status == RUNNING:
                _accept_or_reject_step(solver, stepper, lane_index)
    return PAUSED

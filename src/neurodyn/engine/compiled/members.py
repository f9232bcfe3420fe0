"""Loading a member into a lane, and writing its output and its final status."""

import math

from neurodyn.engine.compiled.breakpoints import propagate_breakpoint, propagate_history_breakpoints
from neurodyn.engine.compiled.evaluation import copy_vectors, execute_tape
from neurodyn.engine.compiled.history_buffer import interpolate_step, store_constant_segment
from neurodyn.engine.compiled.step_control import get_min_step
from neurodyn.engine.compiled.surface_state import reset_surfaces
from neurodyn.engine.compiled.tolerances import reset_tolerances
from neurodyn.engine.feature_state import FeatureMonitor
from neurodyn.engine.safeguard_state import PROGRESS_WINDOW
from neurodyn.engine.state import (
    DECAY_JACOBIAN,
    METHOD_IMPLICIT,
    POLYNOMIAL_LENGTH,
    VECTOR_WIDTH,
    CaputoMemory,
    EnsembleIO,
    IntegrationOptions,
    IntegratorState,
    Lane,
    ProblemData,
)
from neurodyn.engine.status import IDLE, NEGATIVE_DELAY, RUNNING
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer
from neurodyn.native.simd import splat, store
from neurodyn.native.struct import Floats


@inline_function
def finish_member(io: EnsembleIO, lane: Lane, status: int, cause: float) -> None:
    """Record `status` and `cause` for the member in `lane`, and make the lane idle."""
    io.statuses[lane.member], io.end_times[lane.member], io.causes[lane.member] = status, lane.t, cause
    lane.status = IDLE


@compile_function
def _load_initial_history(problem: ProblemData, io: EnsembleIO, lane: Lane) -> None:
    history, initial = lane.history, io.initial_history
    history.first = history.count = 0
    if initial.segment_count:
        for k in range(initial.segment_count):
            history.starts[k], history.scales[k] = initial.starts[k], initial.scales[k]
        for i in range(initial.segment_count * POLYNOMIAL_LENGTH * problem.stride):
            history.coefficients[i] = initial.coefficients[i]
        history.count = initial.segment_count
    elif problem.has_delays:
        x = offset_pointer(io.constant_histories, lane.member * problem.state_count)
        store_constant_segment(problem, history, -1e300, x, 1)
        history.count = 1


@inline_function
def _reset_lane(options: IntegrationOptions, lane: Lane, member: int) -> None:
    control, stiffness, breakpoints = lane.control, lane.stiffness, lane.breakpoints
    lane.status, lane.member, lane.needs_restart, lane.next_event, lane.next_output = RUNNING, member, 1, 0, 0
    lane.t = breakpoints.last_time = stiffness.window_start = control.low_order_estimate_until = options.t0
    lane.time_tolerance = 4 * get_min_step(options, options.t0)
    lane.time_scale, control.largest_step = options.delay_scale, 0.0
    control.stability_limit, lane.progress.countdown, lane.progress.window_start = math.inf, PROGRESS_WINDOW, options.t0
    lane.progress.previous_advance, lane.progress.slow_window_count, lane.progress.next_trial_window = 0.0, 0, 1
    lane.progress.ramp_width = 0.0
    control.step_size, control.last_rejected_step, control.last_rejected_error = 0.0, math.inf, 0.0
    control.ends_at_breakpoint = control.consecutive_rejections = breakpoints.crossed_in_step = 0
    stiffness.is_stiff, stiffness.step_count, stiffness.backoff = options.method == METHOD_IMPLICIT, 0, 1
    breakpoints.pending.first = breakpoints.pending.end = breakpoints.passed.first = breakpoints.passed.end = 0


@inline_function
def _reset_features(monitor: FeatureMonitor, lane_index: int, lane_count: int) -> None:
    for k in range(monitor.row_count):
        index = k * lane_count + lane_index
        monitor.minima[index], monitor.maxima[index] = math.inf, -math.inf
        monitor.allowances[index], monitor.retry_counts[lane_index] = monitor.rounding_errors[k], 0


@inline_function
def _reset_collocation(solver: IntegratorState) -> None:
    newton = solver.newton
    newton.jacobian_kind, newton.uses_fine_differences = DECAY_JACOBIAN, 0
    newton.jacobian_net_saving = newton.factorized_step_size = solver.collocation.previous_step = 0.0
    for i in range(solver.problem.state_count if solver.collocation.order_count else 0):
        solver.collocation.predictor_slope[i] = 0.0


@compile_function
def reset_caputo_memory(problem: ProblemData, memory: CaputoMemory, x: Floats) -> None:
    """Make the current time, at which the state is `x`, the lower limit of the derivative."""
    memory.mode_count = memory.mode_capacity
    copy_vectors(memory.base_values, x, problem.stride)
    for i in range(0, problem.state_count * memory.mode_capacity, VECTOR_WIDTH):
        store(memory.modes, i, splat(0.0))


@compile_function
def start_member(solver: IntegratorState, lane_index: int) -> None:
    """Load the next member into the idle lane `lane_index`, and reset all that the previous member left."""
    problem, options, io, values = solver.problem, solver.options, solver.io, solver.values
    lane, member = solver.lanes[lane_index], io.next_member
    io.next_member += 1
    _reset_lane(options, lane, member)
    lane.timer_time = -math.inf if solver.events.schedule.timer_count else math.inf
    lane.has_due_trigger = solver.events.conditions.trigger_count > 0
    for i in range(problem.state_count):
        solver.step.x[i * problem.lane_count + lane_index] = io.initial_states[member * problem.state_count + i]
    reset_tolerances(solver, lane_index)
    for k in range(problem.parameter_count):
        values[problem.parameter_indices[k] + lane_index] = io.parameter_values[member * problem.parameter_count + k]
    for k in range(problem.discrete_state_count):
        values[problem.discrete_state_indices[k] + lane_index] = problem.discrete_state_values[k]
    execute_tape(solver, problem.setup_tape)
    _load_initial_history(problem, io, lane)
    reset_surfaces(solver)
    _reset_collocation(solver)
    _reset_features(solver.features, lane_index, problem.lane_count)
    if problem.min_order < 1.0:
        reset_caputo_memory(problem, solver.memory, solver.step.x)
    for k in range(problem.varying_delay_count):
        lane.breakpoints.positions[k] = -1
    history = lane.history
    history.length, history.min_delay = options.history_length, math.inf
    for k in range(problem.constant_delay_count):
        delay = values[problem.constant_delay_indices[k] + lane_index]
        if not delay >= 0.0:
            finish_member(io, lane, NEGATIVE_DELAY, -delay)
        history.length = max(history.length, delay)
        history.min_delay = min(history.min_delay, delay if k < problem.rhs_delay_count else math.inf)
    propagate_history_breakpoints(solver, lane_index)
    propagate_breakpoint(solver, lane_index, options.t0, options.start_depth)


@inline_function
def _get_output_row(problem: ProblemData, io: EnsembleIO, lane: Lane) -> Floats:
    return offset_pointer(io.output, (lane.member * io.output_capacity + lane.next_output) * problem.model_state_count)


@compile_function
def write_interpolated_output(problem: ProblemData, io: EnsembleIO, lane: Lane, end_time: float) -> None:
    """Write the output for the times before `end_time`, from the polynomial of the attempted step."""
    while (
        not io.saves_every_step
        and lane.next_output < io.output_capacity
        and io.output_times[lane.next_output] < end_time
    ):
        t, target = io.output_times[lane.next_output], _get_output_row(problem, io, lane)
        interpolate_step(lane.history, problem.stride, t, problem.model_state_count, target, 1)
        lane.next_output += 1


@compile_function
def write_current_output(solver: IntegratorState, lane_index: int, last_time: float) -> None:
    """Write the lane's state: once if every step is saved, else for each output time up to `last_time`."""
    problem, io, lane = solver.problem, solver.io, solver.lanes[lane_index]
    while lane.next_output < io.output_capacity and (
        io.saves_every_step or io.output_times[lane.next_output] <= last_time
    ):
        target = _get_output_row(problem, io, lane)
        for i in range(problem.model_state_count):
            target[i] = solver.step.x[i * problem.lane_count + lane_index]
        lane.next_output += 1
        if io.saves_every_step:
            io.output_times[lane.next_output - 1] = lane.t
            break

"""The Taylor stepper: it samples the forcing, and calls the functions that `engine.taylor.kernel` generates.

The series determine the step size, so the stepper sets `control.step_end` itself. Where nothing reads the steps, it
accepts the quiet ones without returning to the driver. A lane that is among such steps when another lane needs the
driver has the status COASTING, and its time is in `lane_values`.
"""

import math

import numpy as np

from neurodyn.engine.compiled.breakpoints import insert_breakpoint
from neurodyn.engine.compiled.evaluation import execute_tape
from neurodyn.engine.compiled.step_control import get_min_step
from neurodyn.engine.compiled.steppers.overlap import check_overlap
from neurodyn.engine.compiled.steppers.taylor_kinks import locate_kinks
from neurodyn.engine.compiled.tolerances import count_attempts_until_measurement, update_tolerances
from neurodyn.engine.feature_state import KINK_DEPTH
from neurodyn.engine.state import VECTOR_WIDTH, IntegratorState, Lane
from neurodyn.engine.status import COASTING, RUNNING
from neurodyn.engine.taylor_state import (
    ARGUMENT_COUNT,
    END,
    ERROR,
    IS_STIFF,
    IS_SUSPECT,
    LARGEST_STEP,
    LIMIT,
    NEXT_STEP,
    NODE_COUNT,
    PROPOSAL,
    QUIET_COUNT,
    QUIET_UNTIL,
    SCALE,
    START,
)
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import call_address, floats_at, offset_pointer
from neurodyn.native.simd import load, splat, store
from neurodyn.native.struct import Floats, Ints

_NODES = 0.5 - 0.5 * np.cos(np.pi * np.arange(NODE_COUNT) / (NODE_COUNT - 1))
_MAX_QUIET_STEPS = 64  # between two visits of the driver
_STIFFNESS_ESTIMATE = 10.0  # that a step limited by stability reports


@inline_function
def _call_kernel(solver: IntegratorState, address: int, lanes: int) -> int:
    """Call the function at `address` for each vector that holds one of `lanes`, and return their flags."""
    taylor, flags = solver.taylor, 0
    if taylor.vector_lane_count == solver.problem.lane_count:
        return call_address(address, taylor.kernel_arguments, solver.options) & lanes
    if lanes & 0x0F:
        flags = call_address(address, taylor.kernel_arguments, solver.options)
    if lanes & 0xF0:
        flags |= call_address(address, offset_pointer(taylor.kernel_arguments, ARGUMENT_COUNT), solver.options) << 4
    return flags & lanes


@inline_function
def _take_over_lane(solver: IntegratorState, lane: Lane, lane_index: int) -> None:
    """Copy the step that the driver has selected to `lane_values`."""
    options, io, control = solver.options, solver.io, lane.control
    lane_values, quiet_count = offset_pointer(solver.taylor.lane_values, lane_index), 0
    lane_values[START], lane_values[PROPOSAL], lane.history.has_overlap = lane.t, control.step_size, 0
    if solver.problem.has_delays or solver.taylor.forcing_count or control.consecutive_rejections:
        lane_values[SCALE], lane_values[LIMIT] = control.step_end - lane.t, control.step_end
    else:
        lane_values[SCALE], lane_values[LIMIT] = control.step_size, control.step_limit
        if not (solver.step.is_every_step_read or io.saves_every_step or lane.stiffness.step_count > 1):
            quiet_count = min(lane.progress.countdown - 1, count_attempts_until_measurement(solver, lane))
            until = control.step_limit - 8 * get_min_step(options, control.step_limit)
            if lane.next_output < io.output_capacity:
                until = min(until, io.output_times[lane.next_output])
            if solver.observer.callback:
                quiet_count = min(quiet_count, lane.taylor.observer_step_count - 1 - lane.taylor.unobserved_step_count)
                until = min(until, lane.taylor.observer_time)
            quiet_count = max(min(quiet_count, _MAX_QUIET_STEPS), 0)
            lane_values[QUIET_UNTIL], lane_values[LARGEST_STEP] = until, control.largest_step
    lane_values[QUIET_COUNT] = lane.taylor.quiet_count = quiet_count
    lane.history.max_advance, lane.history.earliest_missing_time = 0.0, math.inf  # another lane's restart sets them


@inline_function
def _hand_over_lane(solver: IntegratorState, lane: Lane, lane_index: int) -> None:
    """Account for the quiet steps of `lane`, and present the one that follows them as the attempt."""
    control, io, lane_values = lane.control, solver.io, offset_pointer(solver.taylor.lane_values, lane_index)
    step_count = lane.taylor.quiet_count - int(lane_values[QUIET_COUNT])
    if step_count:
        lane.t, control.step_size, control.largest_step = (
            lane_values[START],
            lane_values[SCALE],
            lane_values[LARGEST_STEP],
        )
        lane.time_scale = max(lane.time_scale, control.largest_step)
        lane.stiffness.window_start = lane.t
        lane.counts.steps += step_count
        lane.counts.taylor_steps += step_count
        lane.taylor.unobserved_step_count += step_count
        lane.progress.countdown -= step_count
        control.rounding_countdown -= step_count
    lane.status, lane_values[QUIET_COUNT], lane.taylor.quiet_count = RUNNING, 0.0, 0
    control.step_end, control.error = lane_values[END], lane_values[ERROR]
    if not control.step_end > lane.t:  # the series are NaN, or the step is below the spacing of floats
        control.step_end, control.error = min(lane.t + control.step_size, lane_values[LIMIT]), math.nan
    lane.stiffness.estimate = _STIFFNESS_ESTIMATE * lane_values[IS_STIFF]
    scale, next_step = lane_values[SCALE], lane_values[NEXT_STEP]
    if next_step > 3.0 * scale:  # the series of a step that a breakpoint shortened are mostly rounding errors
        next_step = max(next_step, control.step_size)
    lane.taylor.next_step_size = min(next_step, control.step_size if control.consecutive_rejections else math.inf)
    has_output = lane.next_output < io.output_capacity and io.output_times[lane.next_output] < control.step_end
    solver.step.needs_polynomial |= has_output or lane_values[IS_SUSPECT] > 0.0 or not control.error < math.inf


@inline_function
def _multiply_samples(entry: Ints, x: Floats, output: Floats, spacing: int) -> None:
    """Apply the dense matrix of the tape `entry` to NODE_COUNT vectors that are `spacing` floats apart."""
    row_count, column_count = entry[2], entry[5]
    for row in range(0, row_count, VECTOR_WIDTH):
        panel = offset_pointer(floats_at(entry[6]), row * column_count)
        for first in range(0, NODE_COUNT * spacing, 4 * spacing):
            a = b = c = d = splat(0.0)
            for j in range(column_count):
                column, inputs = load(panel, VECTOR_WIDTH * j), offset_pointer(x, first + j)
                a, b = a + column * inputs[0], b + column * inputs[spacing]
                c, d = c + column * inputs[2 * spacing], d + column * inputs[3 * spacing]
            store(output, first + row, a)
            store(output, first + row + spacing, b)
            store(output, first + row + 2 * spacing, c)
            store(output, first + row + 3 * spacing, d)


@compile_function
def _sample_forcing(solver: IntegratorState) -> None:
    problem, taylor, values = solver.problem, solver.taylor, solver.values
    lane_values, samples, indices, count = (
        taylor.lane_values,
        taylor.samples,
        taylor.forcing_indices,
        taylor.forcing_count,
    )
    start, scale, end = splat(lane_values[START]), splat(lane_values[SCALE]), splat(lane_values[LIMIT])
    if problem.lane_count > 1:
        start, scale, end = load(lane_values, START), load(lane_values, SCALE), load(lane_values, LIMIT)
    for j in range(NODE_COUNT):
        solver.step.at_step_end = j == NODE_COUNT - 1
        store(values, problem.time_index, end if j == NODE_COUNT - 1 else start + _NODES[j] * scale)
        execute_tape(solver, taylor.forcing_tape)
        for k in range(count):
            store(samples, (j * count + k) * VECTOR_WIDTH, load(values, indices[k]))
    solver.step.at_step_end = 0
    for k in range(taylor.batched_count):
        offsets = offset_pointer(taylor.batched_products, 3 * k)
        x, output = offset_pointer(samples, offsets[1]), offset_pointer(samples, offsets[2])
        _multiply_samples(offset_pointer(taylor.product_tape, offsets[0]), x, output, count * VECTOR_WIDTH)


@inline_function
def _compute_step(solver: IntegratorState, lanes: int, is_repeated: bool) -> int:
    """Compute a step, and locate the kinks in `lanes`. Returns those of them whose step was quiet."""
    taylor = solver.taylor
    if taylor.forcing_count:
        _sample_forcing(solver)
    kink_lanes, taylor.kink_lanes = _call_kernel(solver, taylor.expand, lanes), 0
    for lane_index in range(solver.problem.lane_count if kink_lanes else 0):
        if kink_lanes >> lane_index & 1:
            locate_kinks(solver, lane_index, is_repeated)
    solver.step.evaluation_count += 2
    return _call_kernel(solver, taylor.advance, lanes)


@inline_function
def _finish_attempt(solver: IntegratorState, lane: Lane, lane_index: int) -> None:
    control = lane.control
    if solver.problem.has_delays and solver.taylor.kink_lanes >> lane_index & 1 and control.error <= 1.0:
        depth = min(KINK_DEPTH, solver.options.switch_depth)
        insert_breakpoint(lane.breakpoints.pending, control.step_end, depth, 0.0)
        control.ends_at_breakpoint = 1
    else:
        control.ends_at_breakpoint = control.step_end == control.step_limit
    lane.time_tolerance = 4 * get_min_step(solver.options, max(abs(lane.t), abs(control.step_end)))


def attempt_step(solver: IntegratorState) -> int:
    """Attempt a step in every running lane, after any quiet steps."""
    problem, taylor, monitor, lanes = solver.problem, solver.taylor, solver.features, 0
    for lane_index in range(problem.lane_count):
        lane = solver.lanes[lane_index]
        if lane.status == RUNNING:
            _take_over_lane(solver, lane, lane_index)
        lanes |= int(lane.status in (RUNNING, COASTING)) << lane_index
    for i in range(0, monitor.row_count * problem.lane_count, VECTOR_WIDTH):  # a restart records values in all lanes
        store(monitor.minima, i, splat(math.inf))
        store(monitor.maxima, i, splat(-math.inf))
    slow_lanes, iteration = 0, 0
    while lanes:
        quiet_lanes = _compute_step(solver, lanes, iteration > 0)
        if quiet_lanes == lanes:
            update_tolerances(solver)
            continue
        lanes &= ~quiet_lanes
        for lane_index in range(problem.lane_count):
            if quiet_lanes >> lane_index & 1:
                solver.lanes[lane_index].status = COASTING
            elif lanes >> lane_index & 1:
                _hand_over_lane(solver, solver.lanes[lane_index], lane_index)
        if solver.step.needs_polynomial:
            _call_kernel(solver, taylor.convert, lanes)
        must_repeat = False
        for lane_index in range(problem.lane_count if problem.has_delays else 0):
            lane, lane_values = solver.lanes[lane_index], offset_pointer(taylor.lane_values, lane_index)
            if lanes >> lane_index & 1 and lane.history.has_overlap:
                is_repeated, slow_lanes = check_overlap(solver, lane_index, iteration, slow_lanes)
                if is_repeated:
                    lane.control.ends_at_breakpoint &= lane_values[END] == lane_values[LIMIT]
                    lane_values[SCALE], lane_values[LIMIT] = lane_values[END] - lane.t, lane_values[END]
                    must_repeat = True
        iteration += 1
        if not must_repeat:
            break
    for lane_index in range(problem.lane_count):
        if lanes >> lane_index & 1:
            _finish_attempt(solver, solver.lanes[lane_index], lane_index)
    return 0

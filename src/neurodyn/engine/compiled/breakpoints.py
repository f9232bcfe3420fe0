"""Breakpoints: a discontinuity at time b recurs, one derivative higher, wherever a delayed argument equals b."""

import math

from neurodyn.engine.state import BreakpointQueue, IntegratorState, Lane, ScheduleTrigger
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.numerics.floating_point import EPSILON

# Of the history's breakpoints under several delays. More are not propagated again, which takes quadratic time.
_MAX_IMAGES_AT_FULL_DEPTH = 20_000


@inline_function
def get_delay_tolerance(lane: Lane) -> float:
    """The rounding error of a varying delayed argument. Near t = 0, that of 1 - exp(-t) far exceeds that of t."""
    return max(lane.time_tolerance, 4 * EPSILON * lane.time_scale)


@inline_function
def get_next_event_time(schedule: ScheduleTrigger, lane: Lane) -> float:
    """The time of the next scheduled event or timer of `lane`, or infinity."""
    return min(schedule.times[lane.next_event] if lane.next_event < schedule.count else math.inf, lane.timer_time)


@compile_function
def insert_breakpoint(queue: BreakpointQueue, time: float, depth: int, tolerance: float) -> None:
    """Insert `time` into `queue`. An entry within `tolerance` of it is kept instead, with the larger `depth`."""
    times, low, high = queue.times, queue.first, queue.end
    while low < high:
        middle = (low + high) >> 1
        if times[middle] < time - tolerance:
            low = middle + 1
        else:
            high = middle
    if low < queue.end and times[low] <= time + tolerance:
        queue.depths[low] = max(queue.depths[low], depth)
    elif queue.end < queue.capacity:
        for i in range(queue.end, low, -1):
            times[i], queue.depths[i] = times[i - 1], queue.depths[i - 1]
        times[low], queue.depths[low] = time, depth
        queue.end += 1


@inline_function
def compact_queue(queue: BreakpointQueue) -> None:
    """Move the entries of `queue` to the start of its buffers."""
    for i in range(queue.first, queue.end):
        queue.times[i - queue.first], queue.depths[i - queue.first] = queue.times[i], queue.depths[i]
    queue.first, queue.end = 0, queue.end - queue.first


@compile_function
def propagate_breakpoint(solver: IntegratorState, lane_index: int, time: float, depth: int) -> None:
    """Schedule the images of a discontinuity at `time`, which is not after the lane's time, if `depth` is positive."""
    problem, lane = solver.problem, solver.lanes[lane_index]
    if depth <= 0:
        return
    for k in range(problem.rhs_delay_count):
        image = time + solver.values[problem.constant_delay_indices[k] + lane_index]
        if lane.t + lane.time_tolerance < image < solver.options.t_end:
            tolerance = 0.5 * lane.time_tolerance + 1e-15 * abs(image)
            insert_breakpoint(lane.breakpoints.pending, image, depth - 1, tolerance)
    if problem.varying_delay_count:
        insert_breakpoint(lane.breakpoints.passed, time, depth, 0.5 * lane.time_tolerance)


@compile_function
def propagate_history_breakpoints(solver: IntegratorState, lane_index: int) -> None:
    """As `propagate_breakpoint` for all breakpoints of the initial function, by one merge for each delay."""
    problem, lane, initial = solver.problem, solver.lanes[lane_index], solver.io.initial_history
    pending, sources, depth = lane.breakpoints.pending, initial.breakpoints, solver.options.jump_depth
    if problem.rhs_delay_count > 1 and initial.breakpoint_count * problem.rhs_delay_count > _MAX_IMAGES_AT_FULL_DEPTH:
        depth = min(depth, 1)
    if depth <= 0:
        return
    for k in range(problem.rhs_delay_count):
        delay, first, end = solver.values[problem.constant_delay_indices[k] + lane_index], 0, initial.breakpoint_count
        while first < end and not sources[first] + delay > lane.t + lane.time_tolerance:
            first += 1
        while end > first and sources[end - 1] + delay >= solver.options.t_end:
            end -= 1
        unmoved_end = pending.end
        pending.end += end - first
        while end > first:
            target, image = unmoved_end + end - first - 1, sources[end - 1] + delay
            if unmoved_end > pending.first and pending.times[unmoved_end - 1] > image:
                unmoved_end -= 1
                pending.times[target] = pending.times[unmoved_end]
            else:
                pending.times[target], end = image, end - 1
    for i in range(pending.first, pending.end):
        pending.depths[i] = depth - 1
    for i in range(initial.breakpoint_count if problem.varying_delay_count else 0):
        insert_breakpoint(lane.breakpoints.passed, sources[i], depth, 0.5 * lane.time_tolerance)

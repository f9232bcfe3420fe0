"""The test that every attempted step passes through. It flags the lanes whose step needs an inspection."""

import math

from neurodyn.engine.feature_state import MIN_INSPECTED_STEP, RANGE_MARGIN, FeatureMonitor
from neurodyn.engine.state import VECTOR_WIDTH, HistoryBuffer, IntegratorState
from neurodyn.engine.status import RUNNING
from neurodyn.native.compiler import inline_function
from neurodyn.native.simd import Vec, extract_element, horizontal_sum, load, select, splat, store

RANGE_FLAG = 1 << VECTOR_WIDTH  # in `flagged_lanes`, shifted by the lane index: the range of an argument is the cause
MAX_SKIPPED_SEGMENTS = 8  # the stages resolve a delayed state if its argument passes at most this many segments


@inline_function
def _flag_ranges(monitor: FeatureMonitor, lane_count: int) -> Vec:
    """Reset the recorded ranges. Element k of the result is 1 if a range in that element of any vector was flagged."""
    flags = splat(0.0)
    for i in range(0, monitor.row_count * lane_count, VECTOR_WIDTH):
        low, high, limit = load(monitor.minima, i), load(monitor.maxima, i), load(monitor.flat_beyond, i)
        store(monitor.minima, i, splat(math.inf))
        store(monitor.maxima, i, splat(-math.inf))
        margin = RANGE_MARGIN * (high - low)
        low, high = low - margin, high + margin
        low, high = select(low > -limit, low, -limit), select(high < limit, high, limit)
        distance = select(low > 0.0, low, select(high < 0.0, -high, 0.0))
        max_width = load(monitor.widths, i) + load(monitor.screen_growths, i) * distance
        flags = select(high - low > max_width, select(margin > 0.0, 1.0, flags), flags)
    return flags


@inline_function
def _may_skip_segments(history: HistoryBuffer, cursor_count: int, span: float) -> bool:
    """Whether an interval of length `span` around any cursor may hold more than MAX_SKIPPED_SEGMENTS segments."""
    starts, mask, half, may_skip = history.starts, history.mask, MAX_SKIPPED_SEGMENTS // 2, False
    if cursor_count > max(history.count - history.first, 32):  # it is faster to test every segment
        for number in range(history.first + half, history.count):
            may_skip |= starts[number & mask] - starts[(number - half) & mask] < span
        return may_skip
    for k in range(cursor_count):
        number = history.cursors[k]
        if history.first <= number - half and number <= history.count:
            may_skip |= starts[number & mask] - starts[(number - half) & mask] < span
        if history.first <= number and number + half + 1 < history.count:
            may_skip |= starts[(number + half + 1) & mask] - starts[(number + 1) & mask] < span
    return may_skip


def screen_attempt(solver: IntegratorState) -> int:
    """Set `flagged_lanes`. Returns 1 if a lane is flagged and the attempt has no polynomial."""
    problem, monitor, flagged_lanes = solver.problem, solver.features, 0
    flags = _flag_ranges(monitor, problem.lane_count)
    has_flags = horizontal_sum(flags) > 0.0
    max_speed = 2.0 if problem.varying_delay_count else 1.0  # of a delayed argument
    for lane_index in range(problem.lane_count):
        lane = solver.lanes[lane_index]
        if lane.status != RUNNING:
            continue
        if not lane.control.error < math.inf:
            is_flagged = monitor.has_domain_edges != 0
        elif has_flags and (problem.lane_count == 1 or extract_element(flags, lane_index) > 0.0):
            is_flagged = True
            flagged_lanes |= RANGE_FLAG << lane_index
        elif monitor.has_poles and lane.control.step_end - lane.t < MIN_INSPECTED_STEP * lane.time_tolerance:
            is_flagged = True
        else:
            span = max_speed * (lane.control.step_end - lane.t)
            is_flagged = _may_skip_segments(lane.history, monitor.cursor_count, span)
        flagged_lanes |= int(is_flagged) << lane_index
    monitor.flagged_lanes = flagged_lanes
    return int(flagged_lanes != 0 and not solver.step.needs_polynomial)

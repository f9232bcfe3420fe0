"""How many segments of the history the delayed arguments pass in a step.

The segments resolve the solution, so a step that passes many may skip a pulse of a delayed state.
"""

import math

from neurodyn.engine.compiled.features.sampling import execute_at_time
from neurodyn.engine.compiled.features.screen import MAX_SKIPPED_SEGMENTS
from neurodyn.engine.compiled.history_buffer import get_segment
from neurodyn.engine.state import POLYNOMIAL_LENGTH, HistoryBuffer, IntegratorState
from neurodyn.native.compiler import compile_function

# With more delays than this, their kinks shorten whole stretches of segments, and an inspection costs more than the
# steps. Only narrow segments then count: a pulse takes at least six, so wider ones reach from one stage to the next.
_MANY_DELAYS = 1000
_NARROW_FRACTION = 1 / 6  # of the step, for four consecutive segments


@compile_function
def _find_segment_number(history: HistoryBuffer, t: float, guess: int) -> int:
    if guess < history.count and history.starts[guess & history.mask] <= t < history.starts[(guess + 1) & history.mask]:
        return guess
    low, high = history.first, history.count
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if history.starts[middle & history.mask] <= t else (low, middle - 1)
    return low


@compile_function
def _sum_weights(solver: IntegratorState, lane_index: int, first: int, end: int) -> float:
    """The weighted number of the segments first..end-1, or minus that of end..first-1.

    One that is far shorter than its accuracy requires, because of a breakpoint for example, counts in proportion to
    its length. The terms of degree 4 and above measure that.
    """
    problem, options, lane, total = solver.problem, solver.options, solver.lanes[lane_index], 0.0
    history, has_many_delays = lane.history, problem.rhs_delay_count > _MANY_DELAYS
    for number in range(min(first, end), max(first, end)):
        earlier, later = max(number - 2, history.first), min(number + 2, history.count)
        width = history.starts[later & history.mask] - history.starts[earlier & history.mask]
        if has_many_delays and width > _NARROW_FRACTION * (lane.control.step_end - lane.t):
            continue
        segment, ratio = get_segment(history, problem.stride, number), 0.0
        for i in range(problem.state_count):
            high_terms = 0.0
            for j in range(4, POLYNOMIAL_LENGTH):
                high_terms += abs(segment[j * problem.stride + i])
            index = i * problem.lane_count + lane_index
            magnitude = solver.tolerances.peaks[index] if has_many_delays else abs(segment[i])
            ratio = max(ratio, high_terms / (options.atol[index] + options.rtol * magnitude))
        if not has_many_delays:
            total += min(math.sqrt(math.sqrt(ratio)), 3.0)
        elif ratio > 1.0:  # else a state near zero has shortened it
            total += 3.0
    return total if first <= end else -total


@compile_function
def count_passed_segments(
    solver: IntegratorState, lane_index: int, start: float, end: float, is_weighted: bool
) -> float:
    """The largest number of segments that a delayed argument passes from the time `start` to `end`.

    If `is_weighted`, a number above MAX_SKIPPED_SEGMENTS is replaced by that of `_sum_weights`.
    """
    problem, history, values = solver.problem, solver.lanes[lane_index].history, solver.values
    count, first_numbers = 0.0, solver.features.segment_numbers
    first = last = summed_first = summed_last = history.first
    weight = 0.0  # of the segments summed_first..summed_last-1
    for k in range(problem.rhs_delay_count):  # the fixed delays are sorted, so most repeat the previous segments
        delay = values[problem.constant_delay_indices[k] + lane_index]
        first, last = (
            _find_segment_number(history, start - delay, first),
            _find_segment_number(history, end - delay, last),
        )
        if not is_weighted or last - first <= MAX_SKIPPED_SEGMENTS:
            count = max(count, float(last - first))
        elif first != summed_first or last != summed_last:
            if first >= summed_last or last <= summed_first:
                summed_first, summed_last, weight = first, first, 0.0
            weight += _sum_weights(solver, lane_index, first, summed_first)
            weight += _sum_weights(solver, lane_index, summed_last, last)
            summed_first, summed_last, count = first, last, max(count, weight)
    for side in range(2 if problem.varying_delay_count else 0):
        t = end if side else start
        execute_at_time(solver, lane_index, problem.guard_tape, t)
        for k in range(problem.varying_delay_count):
            last = _find_segment_number(history, t - values[problem.varying_delay_indices[k] + lane_index], last)
            if side and is_weighted and abs(last - first_numbers[k]) > MAX_SKIPPED_SEGMENTS:
                count = max(count, abs(_sum_weights(solver, lane_index, first_numbers[k], last)))
            elif side:
                count = max(count, float(abs(last - first_numbers[k])))
            first_numbers[k] = last
    return count

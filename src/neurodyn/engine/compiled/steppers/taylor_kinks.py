"""Ending a Taylor step at the first kink of abs, min or max. The series keep one branch, so they hold up to there."""

import math

from neurodyn.engine.state import IntegratorState
from neurodyn.engine.taylor_state import END, KINK_BOUND, KINK_SERIES, SCALE, START
from neurodyn.native.compiler import compile_function
from neurodyn.native.pointers import offset_pointer
from neurodyn.native.struct import Floats
from neurodyn.numerics.floating_point import EPSILON

_PRECISION = 1e-10  # in s; the step ends this far beyond the kink, with an error of the square of this
_MAX_ITERATIONS = 40
_SHORT_STEP = 1e-5  # in s


@compile_function
def _find_first_zero(series: Floats, spacing: int, term_count: int, end: float) -> float:
    """The first zero in [0, end] of a polynomial that is not negative at 0, or `end`.

    Each iterate advances to the zero of a parabola that is below the polynomial, so it passes no zero.
    """
    curvature, s = 0.0, 0.0
    for k in range(term_count - 1, 1, -1):
        curvature = curvature * end + k * (k - 1) * abs(series[k * spacing])
    value, slope = series[0], series[spacing]
    for _ in range(_MAX_ITERATIONS):
        root = math.sqrt(slope * slope + 2.0 * curvature * max(value, 0.0))
        advance = 2.0 * max(value, 0.0) / (root - slope) if slope < 0.0 else (root + slope) / curvature
        s += advance
        if not s < end:
            return end
        if advance < _PRECISION:
            break
        value, slope = 0.0, 0.0
        for k in range(term_count - 1, -1, -1):
            value, slope = value * s + series[k * spacing], slope * s + value
    return s


@compile_function
def locate_kinks(solver: IntegratorState, lane_index: int, is_repeated: bool) -> None:
    """Shorten the step of lane `lane_index` to its first kink, if there is one, and set its bit of `kink_lanes`."""
    taylor, choice = solver.taylor, solver.lanes[lane_index].taylor
    lane_values, pitch = offset_pointer(taylor.lane_values, lane_index), taylor.pitch
    start, scale = lane_values[START], lane_values[SCALE]
    fraction = first_zero = (lane_values[END] - start) / scale
    for k in range(taylor.kink_count):
        for element in range(lane_index, lane_index + taylor.kink_sizes[k]):
            kink = offset_pointer(taylor.coefficients, k * (KINK_SERIES + taylor.order) * pitch + element)
            if kink[KINK_BOUND * pitch] < 0.0:
                first_zero = _find_first_zero(
                    offset_pointer(kink, KINK_SERIES * pitch), pitch, taylor.order, first_zero
                )
    if first_zero < fraction:
        end = start + scale * (first_zero + _PRECISION) + 4 * EPSILON * abs(start)
        lane_values[END] = min(end, lane_values[END])
        taylor.kink_lanes |= 1 << lane_index
    if not is_repeated:  # other lanes may cause the repetition
        choice.short_step_count = choice.short_step_count + 1 if first_zero < min(fraction, _SHORT_STEP) else 0

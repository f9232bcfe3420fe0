"""Finding the features that the arguments reach in an interval of the attempted step, from their interpolants.

The results are in `FeatureMonitor`: the probes, the kinks, and the time up to which all scales are resolved.
"""

import math

from neurodyn.engine.compiled.features.polynomials import evaluate_with_slope, find_root, find_turning_points
from neurodyn.engine.compiled.features.sampling import (
    SAMPLE_POINTS,
    add_rounding_uncertainties,
    evaluate_argument,
    get_time,
    interpolate_samples,
    measure_uncertainties,
    sample_arguments,
)
from neurodyn.engine.feature_state import (
    DOMAIN_EDGE,
    KINK,
    MAX_PROBES,
    NONLINEAR_KINK,
    NONLINEAR_MARGIN,
    PADDING,
    RANGE_MARGIN,
    SAMPLE_COUNT,
    SCALE,
    FeatureMonitor,
)
from neurodyn.engine.state import IntegratorState
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer

KINK_DURATION = 0.25  # the error that a kink causes in a step of size h is about this times h times the defect there
_MIN_KINK_OFFSET = 1e-5  # in half-intervals; a kink nearer to the start counts as located
_PEAK_RATIO = 0.2  # an argument whose magnitude falls below this fraction of its variation is near a singularity
_SCALE_SAFETY_FACTOR = 0.8
_MAX_BISECTIONS = 32
_INTERPOLATION_SAFETY_FACTOR = 20.0  # the last Chebyshev terms underestimate the error at a narrow peak


@compile_function
def add_probe(monitor: FeatureMonitor, t: float, duration: float, priority: float) -> None:
    """Insert a probe into the list, which is sorted by falling priority and keeps the first MAX_PROBES."""
    times, durations, priorities = monitor.probe_times, monitor.probe_durations, monitor.probe_priorities
    k = monitor.probe_count
    monitor.probe_count = min(k + 1, MAX_PROBES)
    while k > 0 and priorities[k - 1] < priority:
        if k < MAX_PROBES:
            times[k], durations[k], priorities[k] = times[k - 1], durations[k - 1], priorities[k - 1]
        k -= 1
    if k < MAX_PROBES:
        times[k], durations[k], priorities[k] = t, duration, priority


@inline_function
def _add_kink(monitor: FeatureMonitor, start: float, end: float, point: float, priority: float) -> None:
    t = get_time(start, end, point)
    add_probe(monitor, t, KINK_DURATION * (end - start), priority)
    if point > _MIN_KINK_OFFSET - 1.0:
        monitor.kink_count += 1
        monitor.first_kink_time = min(monitor.first_kink_time, t)


@compile_function
def _find_kinks(monitor: FeatureMonitor, start: float, end: float) -> None:
    """Add the zeros of the interpolant, and a probe at each extremum next to one, where a brief excursion peaks."""
    polynomial, points, count = monitor.polynomial, monitor.turning_points, find_turning_points(monitor)
    left_value, had_zero = evaluate_with_slope(polynomial, -1.0)[0], False
    for j in range(1, count):
        value = evaluate_with_slope(polynomial, points[j])[0]
        has_zero = (value > 0.0) != (left_value > 0.0)
        if has_zero:
            root = find_root(polynomial, points[j - 1], points[j])
            _add_kink(monitor, start, end, root, abs(evaluate_with_slope(polynomial, root)[1]))
        if j > 1 and (has_zero or had_zero):
            add_probe(monitor, get_time(start, end, points[j - 1]), KINK_DURATION * (end - start), 4 * abs(left_value))
        left_value, had_zero = value, has_zero


@compile_function
def _may_hide_zeros(monitor: FeatureMonitor, row: int, error: float) -> bool:
    """Whether an extremum of the interpolant, or two adjacent samples of `row`, are within `error` of zero."""
    samples, count, may_hide = offset_pointer(monitor.samples, row), monitor.row_count, False
    for j in range(1, find_turning_points(monitor) - 1):
        may_hide |= abs(evaluate_with_slope(monitor.polynomial, monitor.turning_points[j])[0]) < error
    for j in range(1, SAMPLE_COUNT):
        may_hide |= max(abs(samples[(j - 1) * count]), abs(samples[j * count])) < error
    return may_hide


@compile_function
def _check_kink_errors(solver: IntegratorState, lane_index: int, start: float, end: float) -> None:
    """Lower `resolved_until` if one of `kink_errors` is more than tolerances and rounding explain."""
    monitor = solver.features
    if not monitor.has_uncertainties:
        measure_uncertainties(solver, lane_index)
    add_rounding_uncertainties(solver, lane_index)
    sample_arguments(solver, lane_index, start, end)  # the measurements overwrite the samples
    for row in range(monitor.row_count):
        if monitor.kink_errors[row] > 4.0 * monitor.uncertainties[row]:
            monitor.resolved_until = min(monitor.resolved_until, get_time(start, end, 0.0))


@compile_function
def _find_tangencies(monitor: FeatureMonitor, start: float, end: float, variation: float) -> None:
    """Add the extrema at which the interpolant is nearly zero as kinks, like that of sqrt(u^2)."""
    for j in range(1, find_turning_points(monitor) - 1):
        if abs(evaluate_with_slope(monitor.polynomial, monitor.turning_points[j])[0]) < _PEAK_RATIO * variation:
            _add_kink(monitor, start, end, monitor.turning_points[j], variation)


@compile_function
def _find_peak(solver: IntegratorState, lane_index: int, row: int, start: float, end: float) -> None:
    """Probe the peak at the smallest magnitude of the argument of `row`, on both flanks, since its center may be 0/0.

    The minimum may be below the error of the interpolant, so a bracket is halved on the argument itself.
    """
    monitor, nearest = solver.features, 0
    samples, count = offset_pointer(monitor.samples, row), monitor.row_count
    for j in range(1, SAMPLE_COUNT):
        nearest = j if abs(samples[j * count]) < abs(samples[nearest * count]) else nearest
    first = min(max(nearest - 1, 0), SAMPLE_COUNT - 3)
    left, right = get_time(start, end, SAMPLE_POINTS[first]), get_time(start, end, SAMPLE_POINTS[first + 2])
    for _ in range(_MAX_BISECTIONS):
        smallest, largest, best, spacing = math.inf, 0.0, 0, 0.25 * (right - left)
        for j in range(5):
            value = abs(evaluate_argument(solver, lane_index, row, min(left + j * spacing, end)))
            best = j if value < smallest else best
            smallest, largest = min(smallest, value), max(largest, value)
        if largest < 4 * smallest or spacing < 4 * solver.lanes[lane_index].time_tolerance:
            break
        left += spacing * min(max(best - 1, 0), 2)
        right = left + 2 * spacing
    add_probe(monitor, left + 0.3 * (right - left), right - left, math.inf)
    add_probe(monitor, left + 0.7 * (right - left), right - left, math.inf)


@inline_function
def _get_width_ratio(solver: IntegratorState, row: int, low: float, high: float) -> float:
    """The width of the range from `low` to `high` of the argument of `row`, over the largest that is resolved."""
    monitor, index = solver.features, row * solver.problem.lane_count
    low, high = max(low, -monitor.flat_beyond[index]), min(high, monitor.flat_beyond[index])
    max_width = monitor.widths[index] + monitor.growths[row] * max(low, -high, 0.0)
    return (high - low) / max_width


@compile_function
def _find_resolved_end(solver: IntegratorState, row: int, count: int) -> float:
    """The point up to which the interpolant, with `count` turning points, is resolved; 0 if it is so throughout."""
    polynomial, points = solver.features.polynomial, solver.features.turning_points
    low = high = evaluate_with_slope(polynomial, -1.0)[0]
    for j in range(1, count):
        value = evaluate_with_slope(polynomial, points[j])[0]
        if _get_width_ratio(solver, row, min(low, value), max(high, value)) > _SCALE_SAFETY_FACTOR:
            left, right = points[j - 1], points[j]
            for _ in range(40):
                middle = 0.5 * (left + right)
                value = evaluate_with_slope(polynomial, middle)[0]
                is_resolved = _get_width_ratio(solver, row, min(low, value), max(high, value)) < _SCALE_SAFETY_FACTOR
                left, right = (middle, right) if is_resolved else (left, middle)
            return left
        low, high = min(low, value), max(high, value)
    return 0.0


@compile_function
def _check_scale(solver: IntegratorState, row: int, start: float, end: float, interpolation_error: float) -> None:
    """Lower `resolved_until` if the argument of `row` spans too many scales, and else probe its sharp extrema."""
    monitor, low, high = solver.features, math.inf, -math.inf
    count, points = find_turning_points(monitor), monitor.turning_points
    for j in range(count):
        value = evaluate_with_slope(monitor.polynomial, points[j])[0]
        low, high = min(low, value), max(high, value)
    if _get_width_ratio(solver, row, low - interpolation_error, high + interpolation_error) > 1.0:
        min_fraction = min(max(10 * interpolation_error / (high - low), 1e-9), 0.25)
        point = max(_find_resolved_end(solver, row, count), 2 * min_fraction - 1.0)
        monitor.resolved_until = min(monitor.resolved_until, get_time(start, end, point))
    elif high - low > monitor.widths[row * solver.problem.lane_count]:
        for j in range(1, count - 1):
            add_probe(monitor, get_time(start, end, points[j]), KINK_DURATION * (end - start), high - low)


@inline_function
def _get_sampled_range(monitor: FeatureMonitor, row: int) -> tuple[float, float]:
    low = high = monitor.samples[row]
    for j in range(1, SAMPLE_COUNT):
        value = monitor.samples[j * monitor.row_count + row]
        low, high = min(low, value), max(high, value)
    return low, high


@compile_function
def find_features(solver: IntegratorState, lane_index: int, start: float, end: float) -> None:
    """Sample all arguments from `start` to `end`, and add the features that they reach."""
    monitor, has_kink_errors = solver.features, False
    sample_arguments(solver, lane_index, start, end)
    for row in range(monitor.row_count):
        kind, index = monitor.kinds[row], row * solver.problem.lane_count
        low, high = _get_sampled_range(monitor, row)
        variation, monitor.kink_errors[row] = high - low, 0.0
        if (
            kind == PADDING
            or not (monitor.uncertainties[row] if monitor.has_uncertainties else 0.0) < variation < 1e300
        ):
            continue
        margin = (NONLINEAR_MARGIN if kind == NONLINEAR_KINK else 0.5 * RANGE_MARGIN) * variation
        if kind == SCALE:
            limit = monitor.flat_beyond[index]
            if min(high + margin, limit) - max(low - margin, -limit) > monitor.widths[index]:
                _check_scale(solver, row, start, end, interpolate_samples(monitor, row))
        elif low - margin < 0.0 < high + margin:
            error = interpolate_samples(monitor, row)
            if (
                kind == NONLINEAR_KINK
                and error > solver.options.rtol * variation
                and _may_hide_zeros(monitor, row, _INTERPOLATION_SAFETY_FACTOR * error)
            ):
                monitor.kink_errors[row], has_kink_errors = error, True
            if kind in (KINK, NONLINEAR_KINK):
                _find_kinks(monitor, start, end)
            elif kind == DOMAIN_EDGE:
                _find_tangencies(monitor, start, end, variation)
            elif (low > 0.0 or high < 0.0) and find_turning_points(monitor) > 2:
                _find_peak(solver, lane_index, row, start, end)
    if has_kink_errors:
        _check_kink_errors(solver, lane_index, start, end)


@compile_function
def has_unresolved_probe(solver: IntegratorState, lane_index: int) -> bool:
    """Whether the values at the probes extend the sampled range of an argument beyond its scale."""
    monitor = solver.features
    for row in range(monitor.row_count):
        index = row * solver.problem.lane_count + lane_index
        if monitor.kinds[row] == SCALE:
            low, high = _get_sampled_range(monitor, row)
            ratio = _get_width_ratio(solver, row, min(low, monitor.minima[index]), max(high, monitor.maxima[index]))
            is_noise = monitor.has_uncertainties and high - low <= monitor.uncertainties[row]
            if ratio > 1.5 and high - low < 1e300 and not is_noise:
                return True
    return False

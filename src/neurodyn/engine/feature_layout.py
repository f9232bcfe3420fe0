"""Filling the record of the feature monitor."""

import numpy as np

from neurodyn.engine.feature_state import (
    DOMAIN_EDGE,
    KINK,
    MAX_PROBES,
    NONLINEAR_KINK,
    NONLINEAR_MARGIN,
    PADDING,
    POLE,
    SAMPLE_COUNT,
    SCALE,
)
from neurodyn.engine.state import IntegratorState
from neurodyn.engine.tape import Tapes
from neurodyn.expressions.functions import Scale
from neurodyn.expressions.local_features import FeatureKind
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.native.loader import assign_on_first_call, load_function
from neurodyn.native.struct import allocate_aligned
from neurodyn.numerics.floating_point import EPSILON

_KIND_CODES = {
    FeatureKind.KINK: KINK,
    FeatureKind.DOMAIN_EDGE: DOMAIN_EDGE,
    FeatureKind.POLE: POLE,
    FeatureKind.SCALE: SCALE,
}
_ZERO_CROSSING = Scale(0.0, growth=1e300)  # flags the ranges that contain zero
_NEAR_ZERO = Scale(0.0, growth=1.0 / NONLINEAR_MARGIN)


def fill_feature_monitor(solver: IntegratorState, problem: LoweredProblem, tapes: Tapes) -> None:
    """Fill `solver.features`, unless `problem` is discrete or has neither features nor delays."""
    table, lane_count = tapes.feature_table, tapes.lane_count
    count = table.row_count
    solver.features.skips_scales = solver.values[-1:]
    if problem.grid or not (count or problem.has_delays):
        return
    kinds, rounding_errors = np.full(count, PADDING), np.zeros(count)
    scales = np.full((count, 3), np.inf)
    for each in (each for rows in table.rows.values() for each in rows):
        kinds[each.rows], scales[each.rows] = _KIND_CODES[each.feature.kind], each.feature.scale or _ZERO_CROSSING
        if each.is_nonlinear:
            kinds[each.rows], scales[each.rows] = NONLINEAR_KINK, _NEAR_ZERO
        rounding_errors[each.rows] = 16 * EPSILON * each.magnitudes
    widths, growths, flat_beyond = scales.T
    # A function that becomes flat has exponential tails, in which a peak of the argument is also a narrow pulse.
    screen_growths = np.where(flat_beyond < np.inf, 0.0, growths)
    lane_constants = allocate_aligned(3, count * lane_count)
    lane_constants[:] = np.repeat([widths, screen_growths, flat_beyond], lane_count, axis=1)
    minima, maxima, allowances = solver.values[tapes.feature_offset : -2].reshape(3, -1)
    assign_on_first_call(
        solver.features, "inspect_attempt", "neurodyn.engine.compiled.features.inspection", "inspect_attempt", 2
    )
    solver.features.set_fields(
        screen_attempt=load_function("neurodyn.engine.compiled.features.screen", "screen_attempt").address,
        row_count=count,
        cursor_count=tapes.cursor_count,
        minima=minima,
        maxima=maxima,
        allowances=allowances,
        widths=lane_constants[0],
        screen_growths=lane_constants[1],
        flat_beyond=lane_constants[2],
        growths=growths.copy(),
        kinds=kinds,
        rounding_errors=rounding_errors,
        has_domain_edges=bool((kinds == DOMAIN_EDGE).any()),
        has_poles=bool((kinds == POLE).any()),
        argument_tape=tapes.feature_arguments,
        samples=np.zeros((SAMPLE_COUNT, count)),
        uncertainties=np.zeros(count),
        kink_errors=np.zeros(count),
        polynomial=np.zeros(2 * SAMPLE_COUNT),
        turning_points=np.zeros(SAMPLE_COUNT),
        rhs_samples=np.zeros((SAMPLE_COUNT, problem.state_count)),
        rhs_weights=np.zeros(SAMPLE_COUNT),
        **{name: np.zeros(MAX_PROBES) for name in ("probe_times", "probe_durations", "probe_priorities")},
        segment_numbers=np.zeros(solver.problem.varying_delay_count, np.int64),
        retry_times=np.zeros(lane_count),
        retry_counts=np.zeros(lane_count, np.int64),
    )

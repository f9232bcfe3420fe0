"""Sampling of trajectories: enough points for smooth curves, and few enough to draw quickly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurodyn.numerics.piecewise_polynomials import PiecewisePolynomial

_MAX_MAGNITUDE = 1e300  # above it Matplotlib's axis limits overflow
_MIN_CURVE_POINTS = 2000
_MAX_TOTAL_POINTS = 2_000_000  # of all curves together, unless the output itself is larger
_BIN_COUNT = 2000  # exceeds the width of a panel in pixels


@dataclass(frozen=True)
class Trajectory:
    """The states `x`, of shape (time, state), at the times `t`, with an optional interpolant `dense`."""

    t: np.ndarray
    x: np.ndarray
    dense: PiecewisePolynomial | None = None
    is_discrete: bool = False


def sample_curves(
    trajectory: Trajectory, columns: Sequence[int], after: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return times from `after` on, and the `columns` of the state at them, from the dense output if there is one.

    Both ends of each step are included, so a discontinuity is drawn as a vertical line.
    """
    t, dense = trajectory.t, None if trajectory.is_discrete else trajectory.dense
    step_count = 0 if dense is None else len(dense.starts) - 1
    points_per_step = min(
        max(8, _MIN_CURVE_POINTS // max(step_count, 1)), _MAX_TOTAL_POINTS // max(step_count * len(columns), 1)
    )
    if dense is None or len(t) < 2 or not step_count or points_per_step < 2:
        x = trajectory.x[:, columns]
    else:
        grid = dense.starts[:-1, None] + np.diff(dense.starts)[:, None] * np.linspace(0, 1, points_per_step)
        grid[:, -1] = np.nextafter(dense.starts[1:], dense.starts[:-1])
        t = np.concatenate([t[:1], grid[(grid > t[0]) & (grid < t[-1])], t[-1:]])
        x = replace(dense, coefficients=dense.coefficients[..., columns])(t)
    x[np.abs(x) > _MAX_MAGNITUDE] = np.nan
    return (t, x) if after is None else (t[t >= after], x[t >= after])


def sample_snapshots(
    trajectory: Trajectory, columns: Sequence[int], after: float | None, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `max_count` times from `after` on, and the `columns` of the state at them."""
    t = trajectory.t
    if trajectory.dense is not None and len(t) > 1 and len(columns) <= 1000:
        t, x = sample_curves(trajectory, columns, after)
        rows = np.minimum(np.searchsorted(t, np.linspace(t[0], t[-1], max_count)), len(t) - 1)
        return t[rows], x[rows]
    offset = 0 if after is None else int(np.searchsorted(t, after))
    rows = offset + select_evenly(len(t) - offset, max_count)
    return t[rows], trajectory.x[np.ix_(rows, columns)]


def decimate_series(t: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reduce a long series `x` to its first, minimum, maximum and last value in each bin of the times `t`."""
    if len(t) <= 4 * _BIN_COUNT:
        return t, x
    starts = np.unique(np.searchsorted(t, np.linspace(t[0], t[-1], _BIN_COUNT, endpoint=False)))
    ends = np.append(starts[1:], len(t)) - 1
    values = [x[starts], np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts), x[ends]]
    midpoints = (t[starts] + t[ends]) / 2
    times = [t[starts], midpoints, midpoints, t[ends]]
    return np.stack(times, axis=1).ravel(), np.stack(values, axis=1).reshape(-1, *x.shape[1:])


def select_evenly(count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices below `count`, including the first and the last."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)

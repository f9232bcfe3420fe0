"""The collocation equations of a periodic orbit, and its Floquet multipliers.

With the phase s = t/T, the equations are x'(s) = T f(x(s), x(s - delay/T), ...) at every node of a mesh. Radau points
are used because they damp stiff modes, to which Gauss points would give spurious multipliers near the unit circle.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neurodyn.analysis.continuation.mesh import Mesh
from neurodyn.analysis.continuation.orbit_equations import OrbitEquations
from neurodyn.analysis.continuation.tracing import StepFailure
from neurodyn.numerics.index_sets import sort_distinct

MULTIPLIER_COUNT = 12  # that are reported, besides any more outside of the unit circle
MAX_ENTRIES = 30_000_000  # of the Jacobian
_MAX_DENSE_SIZE = 250  # of a linear system, unless its matrix is nearly full
_MAX_DENSE_HISTORY = 150  # values; the multipliers of a longer history come from Arnoldi's method


class Linearization(NamedTuple):
    """The residual of the collocation equations, with its derivatives. Each row is divided by its state's scale.

    The derivative by the profile has the `values` at (`rows`, `columns`), for the profile in scaled states. A negative
    column is a node of an earlier period.
    """

    residual: np.ndarray
    by_period: np.ndarray
    by_parameter: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def evaluate_signals(
    equations: OrbitEquations, mesh: Mesh, profile: np.ndarray, period: float, value: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the inputs of `equations` at the nodes, and each signal's delay, node indices and coefficients."""
    inputs, channels, states = (
        equations.build_inputs(profile, value),
        equations.signal_channels,
        equations.signal_states,
    )
    delays = equations.evaluate_delays(inputs)
    if not period > 0 or not (delays < 1e3 * period).all():
        raise StepFailure("the period vanishes, or a delay exceeds 1,000 periods")
    if delays.min() < -1e-12 * period:
        raise StepFailure("a delay becomes negative")
    stencil = mesh.build_stencil(mesh.nodes[:, None] - np.maximum(delays, 0) / period)
    indices, coefficients, slopes = (array[:, channels] for array in stencil)
    samples, count = profile[indices % len(profile), states[:, None]], len(states)
    inputs[:, equations.state_count : count] = np.vecdot(coefficients, samples)[:, equations.state_count :]
    inputs[:, count : 2 * count] = np.vecdot(slopes, samples) / period
    return inputs, delays[:, channels], indices, coefficients


def linearize_collocation(
    equations: OrbitEquations, mesh: Mesh, profile: np.ndarray, period: float, value: float, scales: np.ndarray
) -> Linearization:
    """Return the collocation equations at `profile`, `period` and the parameter `value`, for the states' `scales`."""
    (node_count, n), signals, pair_rows = profile.shape, equations.pair_signals, equations.pair_rows
    if 8 * node_count * (len(signals) + n) > MAX_ENTRIES:
        raise StepFailure(f"the collocation equations have more than {MAX_ENTRIES:,} coefficients")
    inputs, delays, indices, coefficients = evaluate_signals(equations, mesh, profile, period, value)
    rhs, by_parameter, slopes = equations.evaluate_rhs(inputs, value)
    signal_count, pair_states = len(equations.signal_states), equations.signal_states[signals]
    stretch = slopes * (inputs[:, signal_count : 2 * signal_count] * delays)[:, signals]
    by_period = -rhs - stretch @ (pair_rows[:, None] == np.arange(n))

    own_indices, own_coefficients = mesh.differentiation_stencil
    slopes = -period * slopes * (scales[pair_states] / scales[pair_rows])
    values = np.concatenate(
        [np.repeat(own_coefficients[:, None], n, 1), slopes[..., None] * coefficients[:, signals]], 1
    )
    columns = np.concatenate([np.repeat(own_indices[:, None], n, 1), indices[:, signals]], 1) * n
    columns += np.append(np.arange(n), pair_states)[:, None]
    rows = np.arange(node_count)[:, None, None] * n + np.append(np.arange(n), pair_rows)[:, None]
    is_used = np.abs(values) > 1e-14 * np.abs(values).max(axis=2, keepdims=True)  # an undelayed signal has one node
    if not np.isfinite(values).all():
        raise StepFailure("the equations or their derivatives are not finite")
    residuals = mesh.differentiate_profile(profile) - period * rhs, by_period, -period * by_parameter
    residual, by_period, by_parameter = ((each / scales).ravel() for each in residuals)
    entries = np.broadcast_to(rows, values.shape)[is_used], columns[is_used], values[is_used]
    return Linearization(residual, by_period, by_parameter, *entries)


def factorize_matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, size: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the solver for the square matrix of `size` with `values` at (`rows`, `columns`); duplicates add up."""
    from scipy.linalg.lapack import dgetrf, dgetrs
    from scipy.sparse.linalg import splu

    if size <= _MAX_DENSE_SIZE or (size <= 8000 and len(values) > 0.03 * size**2):
        matrix = np.bincount(columns * size + rows, values, size * size).reshape(size, size).T
        factors, pivots, _ = dgetrf(matrix, overwrite_a=True)
        return lambda right_side: dgetrs(factors, pivots, right_side)[0]
    try:
        matrix = sparse.csc_array((values, (rows, columns)), shape=(size, size))
        return splu(matrix, permc_spec="NATURAL", diag_pivot_thresh=1e-3).solve
    except RuntimeError:
        raise StepFailure("the collocation equations are singular") from None


def compute_multipliers(linearization: Linearization) -> np.ndarray:
    """Return the largest eigenvalues of the monodromy matrix, by falling modulus.

    Without periodicity, the linearized equations map the values at the nodes of the past to those of one more period.
    Only the values that they read, now or in a later period, are states of that map.
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    size, (rows, columns, values) = len(linearization.residual), linearization[3:]
    is_past = columns < 0
    solve = factorize_matrix(rows[~is_past], columns[~is_past], values[~is_past], size)
    read_columns = sort_distinct(columns[is_past])
    history = sort_distinct(np.concatenate([read_columns + shift for shift in range(0, -read_columns[0], size)]))
    history = history[history < 0]
    is_computed = history + size >= 0
    sources, computed_rows = np.searchsorted(history, history[~is_computed] + size), history[is_computed] + size
    entries = -values[is_past], (rows[is_past], np.searchsorted(history, columns[is_past]))
    forcing = sparse.csr_array(entries, shape=(size, len(history)))

    def advance_history(past: np.ndarray) -> np.ndarray:
        return np.concatenate([past[sources], solve(forcing @ past)[computed_rows]])

    count = MULTIPLIER_COUNT
    try:
        while len(history) > max(_MAX_DENSE_HISTORY, 6 * count):
            operator = LinearOperator((len(history),) * 2, advance_history, dtype=float)
            start = np.random.default_rng(0).normal(size=len(history))
            multipliers = eigs(operator, count + 1, v0=start, tol=1e-12, maxiter=100, return_eigenvectors=False)
            if np.abs(multipliers).min() < 0.9:
                break
            count *= 2
        else:
            multipliers = np.linalg.eigvals(advance_history(np.eye(len(history))))
    except ArpackError, np.linalg.LinAlgError:
        raise StepFailure("the Floquet multipliers cannot be computed") from None
    return multipliers[np.lexsort((-multipliers.imag, -np.abs(multipliers)))].astype(complex)

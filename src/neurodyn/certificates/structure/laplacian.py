"""Bounds on the eigenvalues of M = strength (degrees - adjacency) + diag(pin_gains), for an undirected graph.

Without pinning, the eigenvalue 0 of the synchronous direction is left out.
"""

import math
from typing import Any

import numpy as np

from neurodyn.certificates.errors import SkipError
from neurodyn.model.graphs.grid import Grid
from neurodyn.numerics.floating_point import EPSILON, round_up
from neurodyn.numerics.intervals import Interval
from neurodyn.numerics.multiprecision import iv, round_outward

MAX_DENSE_NODES = 5000


def bound_grid_eigenvalue(grid: Grid) -> float:
    """Bound the least eigenvalue of `grid` at strength 1 from below.

    An axis of n cells with the weight w has 4 w sin(pi/(2 n))^2, or if it is periodic 4 w sin(pi/n)^2. Those of the
    Dirichlet axes add up. Without any, the least one counts.
    """
    values = [
        (boundary == "dirichlet", 4 * (n / iv.mpf(length) * iv.sin(iv.pi / n / (1 + (boundary != "periodic")))) ** 2)
        for n, length, boundary in zip(grid.points, grid.length, grid.boundary, strict=True)
        if n > 1 or boundary == "dirichlet"
    ]
    pinned = [value for is_pinned, value in values if is_pinned]
    candidates = [sum(pinned)] if pinned else [value for _, value in values]
    return min((round_outward(value)[0] for value in candidates), default=0.0) * (1 - 1e-14)  # w is rounded


class Laplacian:
    """M for the sparse `adjacency`. `max_row_sum` bounds its eigenvalues from above.

    If `has_target`, the synchronous direction counts even if all `pin_gains` are 0.
    """

    def __init__(self, adjacency: Any, strength: float, pin_gains: np.ndarray, has_target: bool = False) -> None:
        import scipy.sparse

        if (adjacency != adjacency.T).nnz:
            raise SkipError("needs an undirected graph")
        if min(adjacency.data.min(initial=0), strength, pin_gains.min()) < 0:
            raise SkipError("needs weights, a strength and pinning gains that are not negative")
        self.size, self.is_pinned = len(pin_gains), has_target or bool(pin_gains.any())
        self._links = strength * (adjacency - scipy.sparse.diags_array(adjacency.diagonal())).tocsr()
        self._diagonal = self._links.sum(axis=1) + pin_gains
        self._operation_count = int(np.diff(adjacency.indptr).max()) + 4  # roundings in an entry of M
        self._matrix = (scipy.sparse.diags_array(self._diagonal) - self._links).tocsr()
        self.max_row_sum = float(round_up(2 * self._diagonal.max(), self._operation_count))
        if self.max_row_sum and not 1e-140 < self.max_row_sum < 1e140:
            raise SkipError("needs coupling weights between 1e-140 and 1e140")

    def estimate_eigenvalue(self, is_largest: bool) -> float:
        """Estimate the least or the largest eigenvalue. A least one is 0 if M is singular."""
        import scipy.linalg
        from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

        shift = self.max_row_sum * (1 + 1e-3) if is_largest else 0.0
        matrix = self._build_dense(shift, is_largest)
        try:
            if self.size <= 300:
                distance = np.linalg.eigvalsh(matrix)[0]
            else:
                factor = scipy.linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
                inverse = LinearOperator(matrix.shape, lambda v: scipy.linalg.cho_solve(factor, v, check_finite=False))
                start = np.random.default_rng(0).normal(size=self.size)
                distance = 1 / eigsh(inverse, 1, v0=start, tol=1e-6, return_eigenvectors=False)[0]
        except np.linalg.LinAlgError, ArpackError:
            return shift
        margin = 1e-5 * abs(distance) + self.size * EPSILON * self.max_row_sum
        return float(shift - distance + margin if is_largest else max(distance - margin, 0.0))

    def bound_eigenvalue(self, shift: float, is_largest: bool) -> float:
        """Bound the least eigenvalue from below, or the largest from above, by a Cholesky factor R at `shift`.

        If the factorization of a matrix A completes, R'R - A is at most (size + 1) EPSILON |R'| |R| in each entry.
        """
        import scipy.linalg

        try:
            factor = scipy.linalg.cholesky(self._build_dense(shift, is_largest).T, overwrite_a=True)
        except np.linalg.LinAlgError, ValueError:
            return self.max_row_sum if is_largest else 0.0
        np.abs(factor, out=factor)
        scale = (factor.sum(axis=1) @ factor).max() + 2 * self.max_row_sum + abs(shift)
        error = 2 * (self.size + self._operation_count) * EPSILON * scale + 1e-290
        return float((Interval(shift) + error).hi if is_largest else max((Interval(shift) - error).lo, 0.0))

    def estimate_positive_vector(self) -> np.ndarray:
        """Return a vector for `bound_by_vector`, by inverse iteration with conjugate gradients."""
        import scipy.sparse
        from scipy.sparse.linalg import cg

        kept = self._select_nodes()
        matrix, vector = self._matrix[kept][:, kept], np.zeros(self.size)
        preconditioner = scipy.sparse.diags_array(1 / np.maximum(self._diagonal[kept], 1e-200))
        best = vector = kept * 1.0
        for _ in range(4):
            source, vector = vector[kept], np.zeros(self.size)
            with np.errstate(all="ignore"):
                vector[kept] = cg(matrix, source, rtol=1e-8, maxiter=2000, M=preconditioner)[0]
                vector /= abs(vector).max()
            if not self.bound_by_vector(vector) > self.bound_by_vector(best):
                break
            best = vector
        return best

    def bound_by_vector(self, vector: np.ndarray) -> float:
        """Bound the least eigenvalue from below by the least (M v)_k/v_k for a positive `vector` v.

        Without pinning, the node of largest degree is deleted first; by interlacing that does not raise the eigenvalue.
        """
        kept = self._select_nodes()
        if not ((vector[kept] >= 1e-100) & (vector[kept] <= 1e100)).all():
            return 0.0
        inflow = round_up((self._links @ (vector * kept))[kept] + 1e-290, self._operation_count)
        diagonal = self._diagonal[kept] * (1 - (self._operation_count + 2) * EPSILON)
        return max(float((diagonal - Interval(inflow) / vector[kept]).lo.min(initial=math.inf)), 0.0)

    def _select_nodes(self) -> np.ndarray:
        return np.arange(self.size) != (-1 if self.is_pinned else self._diagonal.argmax())

    def _build_dense(self, shift: float, is_largest: bool) -> np.ndarray:
        """Return `shift` - M, or M - `shift`, in which the synchronous direction has the eigenvalue `max_row_sum`."""
        matrix = (-self._matrix if is_largest else self._matrix).toarray()
        if not (is_largest or self.is_pinned):
            matrix += self.max_row_sum / self.size
        matrix[np.diag_indices_from(matrix)] += shift if is_largest else -shift
        return matrix

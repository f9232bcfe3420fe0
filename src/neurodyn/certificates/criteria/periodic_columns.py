"""The column criterion for Cohen-Grossberg networks with periodic weights, which averages delays and coefficients.

Let H_j be the difference of the integrals of 1/a_j, so |H_j| = |e_j|/a for some a in [m_j, M_j]. The function
V = exp(mu t) sum of w_j(t) |H_j| is bounded if, for a = m_j and for a = M_j,

    w_j' + mu w_j <= a (c_j w_j - S_j).

S_j(u) is the sum of w_i(t) g_ij(t) exp(mu delay)/(1 - delay'(t)) over the terms that read e_j(u) at a time t. The mean
of 1/(1 - delay') over u is 1, whereas constant weights need its supremum. The weights are linear on each cell of a
period, and c and S are bounded by constants there, so the inequality is tested at both ends of each cell.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from neurodyn.certificates.certificate import Certificate, Witness
from neurodyn.certificates.criteria.columns import bisect_rate, build_amplified_certificate, build_amplified_system
from neurodyn.certificates.criteria.criterion import Criterion, read_witness_array
from neurodyn.certificates.criteria.periodic import MAX_PERIOD_COUNT, read_period_index
from neurodyn.certificates.errors import InconclusiveError, SkipError
from neurodyn.certificates.structure.equations import COVERS, Edge, Equations
from neurodyn.certificates.structure.formulas import count_terms
from neurodyn.certificates.structure.jacobian import bound_gains, enclose_local_amplifications, get_self_slopes
from neurodyn.certificates.structure.periods import Period, collect_sinusoids, find_periods
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.expressions.ranges.subdivision import enclose_difference_quotients, enclose_range
from neurodyn.numerics.floating_point import UNDERFLOW_BOUND, exp_up, multiply_up, round_up
from neurodyn.numerics.intervals import Interval

MAX_TERM_COUNT = 60
CELL_COUNT = 64  # part of the report format
_MAX_NODE_VISITS = 200


@dataclass(frozen=True)
class _DelayGroup:
    """The edges that share the delay and the kernel of `edge`. Each array has a first axis for the receiving cell.

    `gains` (cell, receiver, sender) are divided by 1 - delay'. `reads_cell` is a mask of the cells that are read.
    """

    edge: Edge
    max_delays: np.ndarray
    reads_cell: np.ndarray
    gains: np.ndarray

    def bound_gains(self, mu: float) -> np.ndarray:
        """Return `gains` times exp(`mu` delay) and the kernel's moment."""
        moment = self.edge.kernel.bound_moment(mu) if self.edge.kernel else 1.0
        return multiply_up(self.gains, multiply_up(exp_up(round_up(mu * self.max_delays)), moment)[:, None, None])


class _PeriodicColumns:
    """The bounds of `problem` on each cell of the period with the index `period_index`."""

    def __init__(self, problem: CertificationProblem, period_index: int) -> None:
        self.amplifications = problem.compute_once(enclose_local_amplifications)
        equations, period = problem.compute_once(Equations, True), problem.compute_once(_list_periods)[period_index]
        self.step, ranges = period.length / CELL_COUNT, equations.build_ranges()
        jacobians = [
            equations.enclose_jacobian(ranges, period.enclose_oscillators(k, CELL_COUNT)) for k in range(CELL_COUNT)
        ]
        self.decay = np.array([-get_self_slopes(jacobian, equations.size).hi for jacobian in jacobians])
        if not np.isfinite(self.decay).all():
            raise InconclusiveError("a decay has no known bound")
        gains: dict[Edge, np.ndarray] = {}
        for k, jacobian in enumerate(jacobians):
            for edge, gain in bound_gains(equations, jacobian).items():
                if (key := edge._replace(row=0, col=0)) not in gains:
                    gains[key] = np.zeros((CELL_COUNT, equations.size, equations.size))
                gains[key][k, edge.row, edge.col] = gain
        self.groups = [self._build_group(equations, period, edge, array) for edge, array in gains.items()]

    def _build_group(self, equations: Equations, period: Period, edge: Edge, gains: np.ndarray) -> _DelayGroup:
        cells = np.arange(CELL_COUNT)
        low, high, slopes = (
            np.full(CELL_COUNT, x) for x in (*equations.enclose_delay(edge), equations.bound_delay_slope(edge))
        )
        for k in cells if not edge.kernel and period.is_period_of(edge.delay) else ():
            times = Interval(k, k + 1) * self.step
            time_range = {"t": (float(times.lo), float(times.hi))}
            values = enclose_range(edge.delay, "t", time_range, _MAX_NODE_VISITS)
            low[k], high[k] = max(low[k], values[0]), min(high[k], values[1])
            slopes[k] = min(slopes[k], enclose_difference_quotients(edge.delay, "t", time_range, _MAX_NODE_VISITS)[1])
        if not ((offsets := Interval(low, high) / self.step).hi.max() < 1e15 and slopes.max() < 1):
            raise InconclusiveError(f"the delay {edge.delay} is not shown to be bounded with a slope below 1")
        first_cells, last_cells = cells - np.ceil(offsets.hi), cells - np.floor(offsets.lo)
        reads_cell = (cells - first_cells[:, None]) % CELL_COUNT <= (last_cells - first_cells)[:, None]
        gains = (Interval(gains) / (1 - Interval(slopes[:, None, None]))).hi
        return _DelayGroup(edge, high, reads_cell | bool(edge.kernel), gains)

    def bound_slack(self, w: np.ndarray, mu: float) -> float:
        """Return a lower bound on the least slack of the inequality, divided by the node weights `w`."""
        next_w, sources = np.roll(w, -1, axis=0), Interval(np.zeros(w.shape))
        for group in self.groups:
            sums = [multiply_up(group.bound_gains(mu), end[:, :, None]).sum(axis=1) for end in (w, next_w)]
            columns = round_up(np.maximum(*sums), w.shape[1])
            sources = sources + np.where(group.reads_cell[:, :, None], columns[:, None], 0.0).max(axis=0)
        growth = (Interval(next_w) - w) / self.step
        slacks = [
            ((end * self.decay - sources) * self.amplifications - growth - end * mu) / end
            for end in map(Interval, (w, next_w))
        ]
        return float(np.min([slack.lo for slack in slacks]))

    def solve_weights(self, mu: float) -> np.ndarray | None:
        """Return node weights for the rate `mu` by a linear program in w and each group's part of S, or None."""
        import scipy.sparse as sparse
        from scipy.optimize import linprog

        size, scale = self.decay.shape[1], abs(self.decay).max(axis=0)  # the unit of each S_j
        identity = sparse.eye_array(self.decay.size, format="csr")
        ends = identity, identity[np.roll(np.arange(self.decay.size), -size)]
        rows = []
        for end in ends:
            for a in self.amplifications.endpoints:
                factors = sparse.diags_array(np.tile(1 / (a * scale), CELL_COUNT))
                loss = factors @ ((ends[1] - ends[0]) / float(self.step.mid) + mu * end)
                decay = sparse.diags_array((self.decay / scale).ravel() - 1e-5) @ end
                rows.append([loss - decay, *[identity] * len(self.groups)])
        for index, group in enumerate(self.groups):
            if not np.isfinite(gains := group.bound_gains(mu) / scale).all():
                return None
            columns = sparse.block_diag([sparse.coo_array(cell.T) for cell in gains], format="csr")
            cells, sent_cells, senders = np.nonzero(group.reads_cell[:, :, None] & gains.any(axis=1)[:, None])
            parts = [-identity[sent_cells * size + senders] if k == index else None for k in range(len(self.groups))]
            rows += [[(columns @ end)[cells * size + senders], *parts] for end in ends]
        matrix = sparse.block_array(rows)
        is_weight = (np.arange(matrix.shape[1]) < self.decay.size) * 1.0
        bounds = np.column_stack([is_weight, np.full(len(is_weight), math.inf)])
        if (solution := linprog(is_weight, matrix, np.zeros(matrix.shape[0]), bounds=bounds).x) is None:
            return None
        w = solution[: self.decay.size].reshape(self.decay.shape)
        return w if self.bound_slack(w, mu) > 0 else None


def _list_periods(problem: CertificationProblem) -> list[Period]:
    """Return the periods of the delays and the coefficients. Every delay must have a slope below 1."""
    problem.compute_once(build_amplified_system)
    if count_terms(problem) > MAX_TERM_COUNT:
        raise SkipError(f"would take too long with more than {MAX_TERM_COUNT} terms")
    equations = problem.compute_once(Equations, True)
    sinusoids = collect_sinusoids(edge.delay for edge in equations.edges)
    if not (periods := find_periods(sinusoids | equations.coefficient_oscillators)):
        raise SkipError("needs periodic delays or coefficients")
    return periods[:MAX_PERIOD_COUNT]


def _search_witness(problem: CertificationProblem) -> Witness:
    """Bisect the rate for the first period that admits weights."""
    for period_index in range(len(problem.compute_once(_list_periods))):
        system = problem.compute_once(_PeriodicColumns, period_index)
        max_rate = float((system.decay.mean(axis=0) * system.amplifications.lo).min())
        mu = problem.rate or 1e-4 * max_rate
        if max_rate > 0 and (weights := system.solve_weights(mu)) is not None:
            weights, mu = bisect_rate(system.solve_weights, weights, mu, max_rate, 0 if problem.rate else 8)
            return {"period_index": period_index, "weights": weights, "mu": mu}
    raise InconclusiveError("the decay is not shown to outweigh the columns on average")


def _check_witness(problem: CertificationProblem, witness: Witness) -> Certificate:
    system = problem.compute_once(_PeriodicColumns, read_period_index(witness, problem.compute_once(_list_periods)))
    w = read_witness_array(witness, "weights", system.decay.shape, 1e-150)
    mu = float(read_witness_array(witness, "mu", minimum=UNDERFLOW_BOUND))
    result = build_amplified_certificate(problem, Interval(w.min(axis=0), w.max(axis=0)), mu, system.bound_slack(w, mu))
    return replace(result, values={**result.values, "period": float(system.step.mid * CELL_COUNT)})


PERIODIC_COLUMNS = Criterion(
    "cohen-grossberg-periodic", "global-stability", COVERS, _check_witness, _search_witness, is_fallback=True
)

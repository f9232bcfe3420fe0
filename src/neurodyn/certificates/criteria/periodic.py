"""The comparison theorem with periodic weights, for coefficients that are stable only on average.

A period is divided into cells of length h. On cell k the errors satisfy |e_i|' <= -c_ik |e_i| + a sum of gains times
delayed |e_j|. Suppose that |e_j| exp(mu t) is at most W_jk at each node k, and within a cell at most the larger of its
two nodes. Then that sum is at most a constant S_ik exp(-mu t), and the linear equation on the cell gives

    W_i,k+1 > exp(-x) W_ik + h (1 - exp(-x))/x S_ik,    x = (c_ik - mu) h,

as the condition under which no error can be the first to exceed its bound. A decay c_ik may be negative.
"""

import math
from dataclasses import dataclass

import numpy as np

from neurodyn.certificates.certificate import Certificate, Envelope, Witness
from neurodyn.certificates.criteria.comparison import describe_convergence
from neurodyn.certificates.criteria.criterion import Criterion, read_witness_array
from neurodyn.certificates.criteria.jacobian import select_reference
from neurodyn.certificates.errors import InconclusiveError, SkipError
from neurodyn.certificates.structure.equations import CONTROL_FEATURES, COVERS, Edge, Equations
from neurodyn.certificates.structure.formulas import count_terms
from neurodyn.certificates.structure.jacobian import bound_gains, get_self_slopes
from neurodyn.certificates.structure.periods import Period, find_periods
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.numerics.floating_point import UNDERFLOW_BOUND, exp_up, format_lower_bound, multiply_up, round_up
from neurodyn.numerics.intervals import Interval

MAX_TERM_COUNT = 300
CELL_COUNT = 256  # part of the report format
MAX_PERIOD_COUNT = 3


@dataclass(frozen=True)
class _DelayGroup:
    """The `gains` (cell, receiver, sender) of the edges that share the delay and the kernel of `edge`.

    From cell k, the delay reaches the nodes k - `first_offset` to k - `first_offset` + `node_count` - 1.
    """

    edge: Edge
    max_delay: float
    first_offset: int
    node_count: int
    gains: np.ndarray


class _PeriodicSystem:
    """The bounds of `problem` on each cell of the period with the index `period_index`."""

    def __init__(self, problem: CertificationProblem, period_index: int) -> None:
        equations, period = problem.compute_once(Equations, False), problem.compute_once(_list_periods)[period_index]
        equations.require_defined(ranges := equations.build_ranges())
        size, self.step = equations.size, period.length / CELL_COUNT
        self.decay, groups = np.zeros((CELL_COUNT, size)), dict[Edge, _DelayGroup]()
        for k in range(CELL_COUNT):
            jacobian = equations.enclose_jacobian(ranges, period.enclose_oscillators(k, CELL_COUNT))
            self.decay[k] = -get_self_slopes(jacobian, size).hi
            if not np.isfinite(self.decay[k]).all():
                raise InconclusiveError("a decay has no known bound")
            for edge, gain in bound_gains(equations, jacobian).items():
                if (key := edge._replace(row=0, col=0)) not in groups:
                    groups[key] = self._make_group(equations, key)
                groups[key].gains[k, edge.row, edge.col] = gain
        self.groups = list(groups.values())

    def _make_group(self, equations: Equations, edge: Edge) -> _DelayGroup:
        delay = Interval(*equations.enclose_delay(edge))
        if not (offsets := delay / self.step).hi < 1e15:
            raise InconclusiveError(f"the delay {edge.delay} has no known bound")
        first_offset = math.ceil(offsets.hi)
        node_count = CELL_COUNT if edge.kernel else min(first_offset - math.floor(offsets.lo) + 2, CELL_COUNT)
        gains = np.zeros((CELL_COUNT, equations.size, equations.size))
        return _DelayGroup(edge, float(delay.hi), first_offset % CELL_COUNT, node_count, gains)

    def bound_step(self, mu: float) -> tuple[np.ndarray, np.ndarray, list[float]]:
        """Return upper bounds on exp(-x), on h (1 - exp(-x))/x, and on each group's delay factor at the rate `mu`."""
        x = ((Interval(self.decay) - mu) * self.step).lo
        decay, growth = Interval(np.clip(x, 0.0, 1e30)), exp_up(np.maximum(-x, 0.0))
        min_exponential = 1 + decay * (1 + decay * 0.5 * (1 + decay / 3))
        min_divisor = np.maximum((1 + decay * 0.5).lo, decay.lo)
        integral = (Interval(growth) + 1) * 0.5 * self.step / min_divisor
        factors = [
            float(
                multiply_up(
                    exp_up(round_up(mu * g.max_delay)), g.edge.kernel.bound_moment(mu) if g.edge.kernel else 1.0
                )
            )
            for g in self.groups
        ]
        return (Interval(growth) / min_exponential).hi, integral.hi, factors

    def bound_sources(self, weights: np.ndarray, factors: list[float]) -> np.ndarray:
        """Return upper bounds on S for the node `weights` and the delay `factors`."""
        from scipy.ndimage import maximum_filter1d

        sources = np.zeros(weights.shape)
        for group, factor in zip(self.groups, factors, strict=True):
            centered_maxima = maximum_filter1d(weights, group.node_count, axis=0, mode="wrap")
            maxima = np.roll(centered_maxima, group.first_offset - group.node_count // 2, axis=0)
            sources += factor * np.einsum("kij,kj->ki", group.gains, maxima)
        return round_up(sources, weights.shape[1] + len(self.groups) + 2) + UNDERFLOW_BOUND

    def solve_weights(self, mu: float, start: np.ndarray) -> np.ndarray | None:
        """Return node weights for the rate `mu` by power iteration from `start`, or None."""
        weights = start
        with np.errstate(all="ignore"):
            multipliers, integrals, factors = self.bound_step(mu)
            for _ in range(60):
                forcing = integrals * self.bound_sources(weights, factors) * (1 + 1e-9) + 1e-9 * weights
                image = _solve_periodic_recurrence(multipliers, forcing)
                if not (np.isfinite(image).all() and image.min() > 0) or (image > weights).all():
                    return None
                if (image <= weights).all():
                    return image / image.max()
                weights = image + 0.3 * weights
                weights = np.maximum(weights / weights.max(), 1e-100)
        return None


def _solve_periodic_recurrence(multipliers: np.ndarray, forcing: np.ndarray) -> np.ndarray:
    """Return the periodic solution of W[k + 1] = `multipliers`[k] W[k] + `forcing`[k], by a prefix scan."""
    products, sums, shift = multipliers.copy(), forcing.copy(), 1
    while shift < len(sums):
        sums[shift:] += products[shift:] * sums[:-shift]
        products[shift:] = products[shift:] * products[:-shift]
        shift *= 2
    return np.roll(products * (sums[-1] / (1 - products[-1])) + sums, 1, axis=0)


def _list_periods(problem: CertificationProblem) -> list[Period]:
    """Return the periods of the oscillators that multiply a state; those of the inputs cancel in the error."""
    if count_terms(problem) > MAX_TERM_COUNT:
        raise SkipError(f"would take too long with more than {MAX_TERM_COUNT} terms")
    equations = problem.compute_once(Equations, False)
    if not (periods := find_periods(equations.coefficient_oscillators)):
        raise SkipError("needs periodic coefficients")
    return periods[:MAX_PERIOD_COUNT]


def _search_witness(problem: CertificationProblem) -> Witness:
    """Bisect the rate for the first period that admits weights."""
    for period_index in range(len(problem.compute_once(_list_periods))):
        system = problem.compute_once(_PeriodicSystem, period_index)
        mu, infeasible = problem.rate or 0.0, float(system.decay.mean(axis=0).min())
        if (weights := system.solve_weights(mu, np.ones(system.decay.shape))) is None:
            continue
        for _ in range(12 if problem.rate is None else 0):
            trial = (mu + infeasible) / 2
            if (candidate := system.solve_weights(trial, weights)) is None:
                infeasible = trial
            else:
                mu, weights = trial, candidate
        if mu:
            return {"period_index": period_index, "mu": mu, "weights": weights}
    raise InconclusiveError("the decay is not shown to outweigh the gains on average")


def read_period_index(witness: Witness, periods: list[Period]) -> int:
    """Return the "period_index" of `witness`, which must select one of `periods`."""
    if (index := float(read_witness_array(witness, "period_index"))) not in range(len(periods)):
        raise InconclusiveError("the witness's period does not fit the model")
    return int(index)


def _check_witness(problem: CertificationProblem, witness: Witness) -> Certificate:
    system = problem.compute_once(_PeriodicSystem, read_period_index(witness, problem.compute_once(_list_periods)))
    reference = select_reference(problem.compute_once(Equations, False))
    weights = read_witness_array(witness, "weights", system.decay.shape, 1e-150)
    mu = float(read_witness_array(witness, "mu", minimum=UNDERFLOW_BOUND))
    with np.errstate(all="ignore"):
        multipliers, integrals, factors = system.bound_step(mu)
        images = Interval(multipliers) * weights + Interval(integrals) * system.bound_sources(weights, factors)
    if not (images.hi < np.roll(weights, -1, axis=0)).all():
        raise InconclusiveError("the weights fail the periodic comparison inequality")
    factor = float((Interval(weights.max(axis=0)) / weights.min(axis=0)).hi.max())
    envelope = Envelope(problem.net.shape, weights.max(axis=0), mu, factor)
    return Certificate(
        f"{describe_convergence(problem, reference)}, like exp(-{format_lower_bound(mu)} t)",
        rate=mu,
        decay="exponential",
        constant=envelope.overshoot,
        values={"overshoot": envelope.overshoot, "period": float(system.step.mid * CELL_COUNT)},
        envelope=envelope,
        reference=reference,
    )


PERIODIC = Criterion(
    "periodic-weights", "global-stability", COVERS | CONTROL_FEATURES, _check_witness, _search_witness, is_fallback=True
)

"""Criteria on column sums: V = exp(mu t) sum of w_i |e_i| does not increase, up to a term from the history.

A term g |e_j(t - delay)| with a delay of slope at most s < 1 integrates to at most g/(1 - s) times the integral of
|e_j|. So V is bounded if w satisfies the comparison inequality for the transposed gains, divided by 1 - s. Unlike the
row inequality, it allows any positive factor on a column, which covers two classes:

  - Cohen-Grossberg networks x_i' = a_i(x_i) G_i(t, x). In V, e_i becomes the difference of the integrals of 1/a_i,
    whose derivative is the difference of the G_i.
  - Nondecreasing activations with jumps or unbounded slopes. The difference eta_j of the outputs has the sign of e_j,
    and where e_j = 0, |e_j|' may be taken as sign(eta_j) e_j'. So negative self-feedback contributes -|eta_j|, which
    must outweigh the rest of the activation's column.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.certificates.certificate import Certificate, Envelope, Witness
from neurodyn.certificates.criteria import comparison
from neurodyn.certificates.criteria.criterion import Criterion, read_witness_array
from neurodyn.certificates.errors import InconclusiveError, SkipError
from neurodyn.certificates.structure import features
from neurodyn.certificates.structure.comparison_system import ComparisonSystem, GainBlock
from neurodyn.certificates.structure.difference import ErrorEquation
from neurodyn.certificates.structure.equations import COVERS, Equations
from neurodyn.certificates.structure.jacobian import (
    bound_gains,
    build_gain_blocks,
    enclose_global_jacobian,
    enclose_local_amplifications,
    get_self_slopes,
)
from neurodyn.certificates.structure.monotone import find_monotone_outputs
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.numerics.floating_point import UNDERFLOW_BOUND, format_lower_bound, multiply_up, sum_groups_up
from neurodyn.numerics.intervals import Interval

MAX_MONOTONE_STATES = 500


def _transpose_block(block: GainBlock, delay_slopes: np.ndarray | float) -> GainBlock:
    """Return the transpose of `block`, divided by 1 - `delay_slopes`."""
    if not np.max(delay_slopes) < 1:
        raise InconclusiveError("the slope of a delay is not shown to be below 1")
    gains = (Interval(block.gains) / (1 - Interval(delay_slopes))).hi
    return replace(block, rows=block.cols, cols=block.rows, gains=gains)


def _bound_history_weights(system: ComparisonSystem, w: np.ndarray, mu: float) -> Interval:
    """Bound the contribution to V of a history of size 1 in each signal of the transposed `system`."""
    total = Interval(np.zeros(system.size))
    for block in system.blocks:
        duration = block.lag if block.kernels is None else (Interval(1.0) / mu).hi
        values = Interval(block.gains) * w[block.cols] * block.compute_delay_factor(mu, rigorous=True) * duration
        total = total + sum_groups_up(values.hi, block.rows, system.size)
    return total


def _sum_up(values: Interval) -> float:
    return float(sum_groups_up(values.hi, np.zeros(values.shape, int), 1)[0])


def _read_weights(problem: CertificationProblem, witness: Witness) -> tuple[np.ndarray, float]:
    w = read_witness_array(witness, "weights", (problem.net.size,), UNDERFLOW_BOUND)
    return w, float(read_witness_array(witness, "mu", minimum=UNDERFLOW_BOUND))


def _make_certificate(problem: CertificationProblem, envelope: Envelope, margin: float) -> Certificate:
    if not margin > 0:
        raise InconclusiveError("the weights fail the inequality on the columns")
    return Certificate(
        f"{comparison.describe_convergence(problem, 'solution')}, like exp(-{format_lower_bound(envelope.rate)} t)",
        rate=envelope.rate,
        decay="exponential",
        constant=envelope.overshoot,
        margin=margin,
        values={"overshoot": envelope.overshoot},
        envelope=envelope,
        reference="solution",
    )


def build_amplified_system(problem: CertificationProblem) -> tuple[ComparisonSystem, Interval]:
    """Return the transposed system of the G_i, and the ranges of the a_i."""
    amplifications, equations = (
        problem.compute_once(enclose_local_amplifications),
        problem.compute_once(Equations, True),
    )
    jacobian, blocks = problem.compute_once(enclose_global_jacobian, True), []
    gains = bound_gains(equations, jacobian)
    slopes = {edge: equations.bound_delay_slope(edge) for edge in gains}
    for slope in sorted(set(slopes.values())):
        group = {edge: gain for edge, gain in gains.items() if slopes[edge] == slope}
        blocks += [_transpose_block(block, slope) for block in build_gain_blocks(equations, group)]
    return ComparisonSystem(-get_self_slopes(jacobian, equations.size).hi, blocks), amplifications


def _search_amplified(problem: CertificationProblem) -> Witness:
    system, amplifications = problem.compute_once(build_amplified_system)
    witness = comparison.search_weights(problem, system.scale_rows(amplifications.lo))
    if not witness["mu"]:
        raise InconclusiveError("the past may fade too slowly for an exponential rate")
    return witness


def build_amplified_certificate(problem: CertificationProblem, w: Interval, mu: float, margin: float) -> Certificate:
    """Return the proof from weights that stay in `w`, and satisfy the inequality at the rate `mu` with `margin`."""
    system, amplifications = problem.compute_once(build_amplified_system)
    weights = (Interval(amplifications.hi) / w.lo).hi
    factor = _sum_up((Interval(w.hi) / amplifications.lo + _bound_history_weights(system, w.hi, mu)) * weights)
    return _make_certificate(problem, Envelope(problem.net.shape, weights, mu, factor), margin)


def _check_amplified(problem: CertificationProblem, witness: Witness) -> Certificate:
    (system, amplifications), (w, mu) = problem.compute_once(build_amplified_system), _read_weights(problem, witness)
    margin = float(system.scale_rows(amplifications.lo).bound_slack(w, mu).min())
    return build_amplified_certificate(problem, Interval(w), mu, margin)


def _build_monotone_systems(problem: CertificationProblem) -> tuple[ComparisonSystem, ComparisonSystem]:
    """Return the transposed systems of the errors and of the output differences eta."""
    outputs, size = problem.compute_once(find_monotone_outputs), problem.net.size
    if size > MAX_MONOTONE_STATES:
        raise SkipError(f"would take too long with more than {MAX_MONOTONE_STATES} states")
    equation = problem.compute_once(ErrorEquation, "solution")
    decays = [Interval(equation.decay.lo.ravel()), Interval(np.where(outputs.mask, 0.0, 1.0))]
    blocks: list[list[GainBlock]] = [[], []]
    for group in equation.edge_groups:
        is_lipschitz = group.term.is_lipschitz[group.cols, 0]
        slopes = group.term.slopes[group.cols, 0].map_endpoints(lambda s: np.where(is_lipschitz, s, 1.0))  # noqa: B023
        products = group.weights[:, 0] * slopes
        is_loop = (group.rows == group.cols) & (group.kernels is None and not group.lag.any())
        formulas = group.term.delay_formulas if group.lag.any() else ()
        delay_slope = max([0.0, *(problem.bounds.enclose_time_derivative(delay)[1] for delay in formulas)])
        for k, mask in enumerate((is_lipschitz, ~is_lipschitz)):
            decays[k] = decays[k] - np.bincount(group.rows, np.where(mask & is_loop, products.hi, 0.0), size)
            gains = np.where(mask & ~is_loop, products.magnitude, 0.0)
            blocks[k].append(
                _transpose_block(GainBlock(group.rows, group.cols, gains, group.lag, group.kernels), delay_slope)
            )
    return ComparisonSystem(decays[0].lo, blocks[0]), ComparisonSystem(decays[1].lo, blocks[1])


def _solve_common_weights(systems: Sequence[ComparisonSystem], mu: float) -> np.ndarray | None:
    """Return a w that satisfies both `systems` at the rate `mu`, by a linear program, or None."""
    from scipy.optimize import linprog

    with suppress(ValueError), np.errstate(all="ignore"):  # linprog rejects infinite gains
        decays = [systems[0].decay - mu, systems[1].decay]
        if min(decay.min() for decay in decays) > 0:
            identity = np.eye(systems[0].size)
            rows = [
                s.assemble_matrix(mu) / d[:, None] - (1 - 1e-6) * identity for s, d in zip(systems, decays, strict=True)
            ]
            return linprog(np.ones(len(identity)), np.vstack(rows), np.zeros(2 * len(identity)), bounds=(1, None)).x
    return None


def bisect_rate(
    solve_weights: Callable[[float], np.ndarray | None],
    weights: np.ndarray,
    mu: float,
    max_rate: float,
    step_count: int,
) -> tuple[np.ndarray, float]:
    """Return weights and their rate after `step_count` bisections from `mu`, which `weights` prove, to `max_rate`."""
    for _ in range(step_count):
        trial = (mu + max_rate) / 2
        if (candidate := solve_weights(trial)) is None:
            max_rate = trial
        else:
            mu, weights = trial, candidate
    return weights, mu


def _search_monotone(problem: CertificationProblem) -> Witness:
    systems = problem.compute_once(_build_monotone_systems)
    max_rate = float(systems[0].decay.min())
    mu = problem.rate or 1e-6 * max_rate
    if (weights := _solve_common_weights(systems, mu)) is None:
        raise InconclusiveError("the decay and the negative self-feedback do not outweigh their columns")
    if problem.rate is None:
        weights, mu = bisect_rate(partial(_solve_common_weights, systems), weights, mu, max_rate, 12)
    return {"weights": weights, "mu": mu}


def _check_monotone(problem: CertificationProblem, witness: Witness) -> Certificate:
    """Check both systems. A delayed jump adds an "offset": |e| <= (overshoot sup |history| + offset) exp(-mu t)."""
    (errors, outputs), (w, mu) = problem.compute_once(_build_monotone_systems), _read_weights(problem, witness)
    weights = (Interval(1.0) / w).hi
    factor = _sum_up((_bound_history_weights(errors, w, mu) + w) * weights)
    is_dominant = (outputs.bound_gain_sums(w, mu) <= (Interval(outputs.decay) * w).lo).all()
    margin = float(errors.bound_slack(w, mu).min()) if is_dominant else 0.0
    result = _make_certificate(problem, Envelope(problem.net.shape, weights, mu, factor), margin)
    offset = _sum_up(_bound_history_weights(outputs, w, mu) * problem.compute_once(find_monotone_outputs).widths)
    if not offset:
        return result
    values = {**result.values, "offset": float(multiply_up(offset, weights.max()))}
    return replace(result, envelope=None, constant=None, values=values if offset < math.inf else {})


COHEN_GROSSBERG = Criterion(
    "cohen-grossberg", "global-stability", COVERS, _check_amplified, _search_amplified, is_fallback=True
)
MONOTONE = Criterion(
    "monotone-columns",
    "global-stability",
    frozenset({features.DELAY, features.VARYING_DELAY, features.KERNEL, features.VARYING, features.VARYING_INPUT})
    | {features.UNCERTAIN, features.RESPONSE, features.LINEAR},
    _check_monotone,
    _search_monotone,
    is_fallback=True,
)

"""The comparison theorem between any two solutions of a Cohen-Grossberg network x_i' = a_i(x_i) G_i(t, x).

The difference H_i of the integrals of 1/a_i has the difference of the G_i as its derivative, and m_i |H_i| <= |e_i| <=
M_i |H_i|. So |H| obeys the comparison system of G with each decay times m_i and each gain times the sender's M_j. That
costs the ratio M/m, but unlike the criteria on columns it needs no bound on the slopes of the delays.
"""

from dataclasses import replace

from neurodyn.certificates.certificate import Certificate, Witness
from neurodyn.certificates.criteria import comparison
from neurodyn.certificates.criteria.criterion import Criterion
from neurodyn.certificates.errors import InconclusiveError
from neurodyn.certificates.structure.comparison_system import ComparisonSystem
from neurodyn.certificates.structure.equations import COVERS, Equations
from neurodyn.certificates.structure.jacobian import (
    build_row_system,
    enclose_global_jacobian,
    enclose_local_amplifications,
    require_divergent_arguments,
)
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.numerics.floating_point import multiply_up
from neurodyn.numerics.intervals import Interval


def _build_system(problem: CertificationProblem) -> ComparisonSystem:
    amplifications, equations = (
        problem.compute_once(enclose_local_amplifications),
        problem.compute_once(Equations, True),
    )
    if equations.has_state_dependent_delay:
        raise InconclusiveError("a delay depends on the state, which is covered only about a fixed point")
    system = build_row_system(equations, problem.compute_once(enclose_global_jacobian, True))
    blocks = [replace(block, gains=multiply_up(block.gains, amplifications.hi[block.cols])) for block in system.blocks]
    return ComparisonSystem((amplifications * system.decay).lo, blocks)


def _search_witness(problem: CertificationProblem) -> Witness:
    return comparison.search_weights(problem, problem.compute_once(_build_system))


def _check_witness(problem: CertificationProblem, witness: Witness) -> Certificate:
    conclusion = comparison.describe_convergence(problem, "solution")
    result = comparison.check_weights(problem, problem.compute_once(_build_system), witness, "solution", conclusion)
    if result.decay == "asymptotic":
        require_divergent_arguments(problem.compute_once(Equations, True))
    amplifications = problem.compute_once(enclose_local_amplifications)
    weights = multiply_up(result.envelope.weights, amplifications.hi)
    factor = float((Interval(weights) / result.envelope.weights / amplifications.lo).hi.max())
    return comparison.replace_envelope(result, replace(result.envelope, weights=weights, factor=factor))


AMPLIFIED_ROWS = Criterion(
    "cohen-grossberg-rows", "global-stability", COVERS, _check_witness, _search_witness, is_fallback=True
)

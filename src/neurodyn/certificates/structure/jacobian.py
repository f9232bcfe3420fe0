"""From an enclosure of the Jacobian to a comparison system."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from neurodyn.certificates.errors import InconclusiveError, SkipError
from neurodyn.certificates.structure.comparison_system import ComparisonSystem, GainBlock
from neurodyn.certificates.structure.equations import Edge, Equations, Jacobian, add_slopes
from neurodyn.certificates.structure.kernels import KernelMoments
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.certificates.structure.terms import EdgeKernels
from neurodyn.expressions import Expr
from neurodyn.expressions.ranges.scalar import Range, enclose_formula, enclose_operation
from neurodyn.numerics.intervals import Interval


def enclose_global_jacobian(problem: CertificationProblem, is_factored: bool = False) -> Jacobian:
    """Enclose the Jacobian of `Equations(problem, is_factored)` on the whole space."""
    equations = problem.compute_once(Equations, is_factored)
    equations.require_defined(ranges := equations.build_ranges())
    return equations.enclose_jacobian(ranges)


def enclose_amplifications(equations: Equations, ranges: Mapping[str, Range]) -> Interval:
    """Enclose the amplification of each row of `equations` on `ranges`, and require it to be positive."""
    amplifications = Interval(*np.array([enclose_formula(a, ranges) for a in equations.amplifications]).T)
    if not amplifications.lo.min() > 0:
        raise InconclusiveError("an amplification is not shown to be positive")
    return amplifications


def enclose_local_amplifications(problem: CertificationProblem) -> Interval:
    """Enclose the a_i of x_i' = a_i(x_i) G_i(t, x), which must be bounded functions of their own current state."""
    equations = problem.compute_once(Equations, True)
    if not equations.has_state_dependent_amplification:
        raise SkipError("needs a positive factor of a whole right-hand side that depends on the state")
    amplifications = enclose_amplifications(equations, equations.build_ranges())
    if any(a.get_free_names() - {x} for a, x in zip(equations.amplifications, problem.net.names, strict=True)):
        raise InconclusiveError("an amplification depends on more than its own current state")
    if not amplifications.hi.max() < math.inf:
        raise InconclusiveError("an amplification has no known bound")
    return amplifications


def get_self_slopes(jacobian: Jacobian, size: int) -> Interval:
    """Return the slope of each of the `size` equations in its own current state."""
    return Interval(*np.array([jacobian.get(Edge(i, i), (0.0, 0.0)) for i in range(size)]).T)


def bound_gains(equations: Equations, jacobian: Jacobian) -> dict[Edge, float]:
    """Return the finite, nonzero magnitudes in `jacobian`, except those of `get_self_slopes`."""
    gains = {edge: max(-low, high) for edge, (low, high) in jacobian.items() if not edge.is_instantaneous_loop}
    for edge, gain in gains.items():
        if gain == math.inf:
            receiver, sender = (equations.problem.net.names[k] for k in edge[:2])
            raise InconclusiveError(f"the equation of {receiver} is not shown to be Lipschitz in {sender}")
    return {edge: gain for edge, gain in gains.items() if gain}


def build_gain_blocks(equations: Equations, gains: Mapping[Edge, float]) -> list[GainBlock]:
    """Return one block of `gains` for each kernel."""
    groups: dict[KernelMoments | None, list[Edge]] = defaultdict(list)
    for edge in gains:
        groups[edge.kernel].append(edge)
    return [
        GainBlock(
            np.array([edge.row for edge in edges]),
            np.array([edge.col for edge in edges]),
            np.array([gains[edge] for edge in edges]),
            np.array([equations.enclose_delay(edge)[1] for edge in edges]),
            EdgeKernels([kernel], np.zeros((), int)) if kernel else None,
        )
        for kernel, edges in groups.items()
    ]


def build_row_system(equations: Equations, jacobian: Jacobian) -> ComparisonSystem:
    """Return the comparison system of the absolute values of the errors under `jacobian`."""
    blocks = build_gain_blocks(equations, bound_gains(equations, jacobian))
    return ComparisonSystem(-get_self_slopes(jacobian, equations.size).hi, blocks, equations.problem.net.get_orders())


def apply_shears(jacobian: Jacobian, shears: list[tuple[int, int, float]]) -> Jacobian:
    """Return `jacobian` in the coordinates u_v = e_v + shear e_x, for each (x, v, shear) of disjoint pairs `shears`."""
    positions = {v: (x, shear) for x, v, shear in shears}
    velocities = {x: (v, shear) for x, v, shear in shears}
    result = dict(jacobian)
    for edge, slopes in jacobian.items():
        if edge.col in positions:
            x, shear = positions[edge.col]
            add_slopes(result, edge._replace(col=x), enclose_operation(Expr("mul"), [slopes, (-shear, -shear)]))
    for edge, slopes in list(result.items()):
        if edge.row in velocities:
            v, shear = velocities[edge.row]
            add_slopes(result, edge._replace(row=v), enclose_operation(Expr("mul"), [slopes, (shear, shear)]))
    return result


def require_divergent_arguments(equations: Equations) -> None:
    """Raise `InconclusiveError` unless each t - delay tends to infinity, which convergence without a rate requires."""
    for edge in equations.edges:
        if equations.enclose_delay(edge)[1] == math.inf and not equations.bound_delay_slope(edge) < 1:
            raise InconclusiveError(f"the delay {edge.delay} has no known bound, and its slope may reach 1")

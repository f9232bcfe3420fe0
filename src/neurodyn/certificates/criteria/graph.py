"""Synchronization of identical nodes on an undirected graph, from one node and the eigenvalues of the Laplacian.

Let v_i be the Euclidean norm over the nodes of state i's deviation from the mean, or from the target. N v_i^2 is the
sum over all pairs of nodes of their squared differences, so by the Cauchy-Schwarz inequality v obeys the comparison
system of two copies of one node. The links add inner_ii times the least eigenvalue to each decay, and |inner_ij| times
the largest eigenvalue to each other gain. That needs the same delays at all nodes, so none may depend on a state. The
envelope has the factor sqrt(N), which converts the largest initial deviation of any node to a bound on v.

Delayed links keep a synchronous solution only if all degrees equal some d. They add inner_ii d to each decay, and
|inner_ij| max |d - eigenvalue| as delayed gains.
"""

import math
from dataclasses import replace

import numpy as np

from neurodyn.certificates.certificate import Certificate, Witness
from neurodyn.certificates.criteria import comparison
from neurodyn.certificates.criteria.criterion import Criterion, read_witness_array
from neurodyn.certificates.errors import InconclusiveError, SkipError
from neurodyn.certificates.structure import features
from neurodyn.certificates.structure.comparison_system import ComparisonSystem, GainBlock
from neurodyn.certificates.structure.difference import ErrorEquation, list_references
from neurodyn.certificates.structure.laplacian import MAX_DENSE_NODES, Laplacian, bound_grid_eigenvalue
from neurodyn.certificates.structure.problem import CertificationProblem, build_model
from neurodyn.model.graphs.coupled import CoupledNodes
from neurodyn.model.signals.modes import Switched
from neurodyn.numerics.floating_point import format_upper_bound, multiply_up, round_sum, round_up
from neurodyn.numerics.intervals import Interval


class NodeProblem(CertificationProblem):
    """The problem of one node of the coupled model of `problem`, with the links as attributes.

    `degree` encloses the strength times the common degree if the links are delayed, by at most `lag`; else it is None.
    """

    def __init__(self, problem: CertificationProblem) -> None:
        if not isinstance(model := problem.source, CoupledNodes):
            raise SkipError("needs a model from nd.couple")
        arguments, params, adjacency = model.get_arguments(), model.params, model.adjacency
        gains = filter(None, (arguments["strength"], arguments["pin_gain"]))
        if (
            isinstance(arguments["graph"], Switched)
            or not all(isinstance(value, int | float) for value in params.values())
            or any("t" in gain.get_free_names() for gain in gains)
        ):
            raise SkipError("does not cover signals or switched modes")
        strength, pin_gains = float(arguments["strength"].evaluate_constant(params)), np.zeros(adjacency.shape[0])
        if arguments["pinned"] is not None:
            pin_gains[arguments["pinned"]] = float(arguments["pin_gain"].evaluate_constant(params))
        elif model.grid:
            pin_gains = strength * model.grid.build_adjacency()[1]
        self.laplacian = Laplacian(adjacency, strength, pin_gains, has_target=arguments["pinned"] is not None)
        self.has_leader = model.has_leader
        self.grid_eigenvalue = (
            float((Interval(bound_grid_eigenvalue(model.grid)) * strength).lo) if model.grid else None
        )
        if model.target is not None and model.target.get_free_names() - set(params):
            raise SkipError('does not cover a target that depends on t; for a solution of the node, use "leader"')
        target = None
        if self.laplacian.is_pinned and not model.has_leader:
            target = 0.0 if model.target is None else model.target.evaluate_constant(params)
        node = build_model(model.node, None, None, None, target)
        super().__init__(node, target, problem.t0, problem.rate, effort=problem.effort)
        self.inner = np.kron(arguments["inner"], np.eye(model.node.size // len(arguments["inner"])))
        self.delay, self.degree = arguments["delay"], None
        if self.delay.formulas or self.delay.numbers.max():
            if self.delay.shape or self.laplacian.is_pinned:
                raise SkipError("does not cover delayed links with pinning, or a delay for each link")
            rows = {tuple(sorted(row.tolist())) for row in np.split(adjacency.data, adjacency.indptr[1:-1])}
            first = next(iter(rows))
            if any(math.fsum([*row, *(-weight for weight in first)]) for row in rows):
                raise InconclusiveError("delayed links between nodes of different degrees have no synchronous solution")
            self.degree = Interval(round_sum([*first], -math.inf), round_sum([*first], math.inf)) * strength

    @property
    def needs_largest_eigenvalue(self) -> bool:
        return self.degree is not None or bool((self.inner != np.diag(abs(self.inner.diagonal()))).any())


def _bound_spectrum(problem: NodeProblem, witness: Witness) -> Interval:
    laplacian = problem.laplacian
    if problem.grid_eigenvalue is not None:
        return Interval(min(problem.grid_eigenvalue, laplacian.max_row_sum), laplacian.max_row_sum)
    if laplacian.size > MAX_DENSE_NODES:
        vector = read_witness_array(witness, "vector", (laplacian.size,))
        return Interval(laplacian.bound_by_vector(vector), laplacian.max_row_sum)
    low, high = read_witness_array(witness, "eigenvalues", (2,), minimum=0).tolist()
    high = laplacian.bound_eigenvalue(high, True) if problem.needs_largest_eigenvalue else laplacian.max_row_sum
    return Interval(min(laplacian.bound_eigenvalue(low, False), high), high)


def _build_system(problem: NodeProblem, spectrum: Interval) -> ComparisonSystem:
    reference = list_references(problem)[0]
    if (mismatch := problem.compute_once(ErrorEquation, reference).mismatch.max()) > 0:
        cause = "switching, jumps or dependence on the state" if problem.target is None else "the node at the target"
        raise InconclusiveError(f"{cause}: a mismatch of up to {format_upper_bound(mismatch)} remains")
    node = problem.compute_once(comparison.build_comparison_system, reference, "componentwise")
    rows, cols = np.nonzero(problem.inner)
    weights, undelayed = abs(problem.inner[rows, cols]), spectrum if problem.degree is None else problem.degree
    blocks = [*node.blocks, GainBlock(rows, cols, multiply_up(weights * (rows != cols), undelayed.hi), np.zeros(()))]
    if problem.degree is not None:
        lag = problem.bounds.enclose_entries(problem.delay).values
        if lag.lo < 0 or lag.hi == math.inf or not all(map(problem.bounds.is_defined, problem.delay.formulas.values())):
            raise InconclusiveError("the delay of the links is not shown to be defined, nonnegative and bounded")
        blocks.append(GainBlock(rows, cols, multiply_up(weights, (problem.degree - spectrum).magnitude), lag.hi))
    return ComparisonSystem((undelayed * problem.inner.diagonal() + node.decay).lo, blocks, problem.net.get_orders())


def _search_witness(problem: CertificationProblem) -> Witness:
    assert isinstance(problem, NodeProblem)
    laplacian = problem.laplacian
    if problem.grid_eigenvalue is not None:
        witness = {}
    elif laplacian.size > MAX_DENSE_NODES:
        witness = {"vector": laplacian.estimate_positive_vector()}
    else:
        high = laplacian.estimate_eigenvalue(True) if problem.needs_largest_eigenvalue else laplacian.max_row_sum
        witness = {"eigenvalues": np.array([laplacian.estimate_eigenvalue(False), high])}
    spectrum = _bound_spectrum(problem, witness)
    system = _build_system(problem, spectrum * Interval(1 - 1e-9, 1 + 1e-9))
    try:
        return {**witness, **comparison.search_weights(problem, system)}
    except InconclusiveError as error:
        raise InconclusiveError(str(error), **error.values, connectivity=float(spectrum.lo)) from None


def _check_witness(problem: CertificationProblem, witness: Witness) -> Certificate:
    assert isinstance(problem, NodeProblem)
    spectrum, goal = _bound_spectrum(problem, witness), "the leader" if problem.has_leader else "the target"
    conclusion = f"the nodes converge to {goal if problem.laplacian.is_pinned else 'each other'}"
    system = _build_system(problem, spectrum)
    result = comparison.check_weights(problem, system, witness, list_references(problem)[0], conclusion)
    factor = float(round_up(math.sqrt(problem.laplacian.size)))
    result = comparison.replace_envelope(result, replace(result.envelope, factor=factor))
    return replace(result, values={**result.values, "connectivity": float(spectrum.lo)})


LAPLACIAN = Criterion(
    "laplacian",
    "synchronization",
    comparison.COVERS - {features.IMPULSES, features.UNCERTAIN, features.STATE_DELAY},  # the last two differ by node
    _check_witness,
    _search_witness,
    select_problem=NodeProblem,
)

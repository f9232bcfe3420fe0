"""Synchronization of coupled nodes, against the known spectra of graphs."""

import math

import numpy as np
import pytest
import scipy.sparse
from scipy.linalg import expm

import neurodyn as nd
from neurodyn.certificates.criteria import graph
from neurodyn.certificates.structure.laplacian import Laplacian

INTEGRATOR = nd.System({"x": "sin(t)"})

SWITCHING_NODE = nd.Network(0, params={"r": nd.MarkovChain([[-1, 1], [0, 0]])})

STATE_DELAY_NODE = nd.Network(1, nd.Coupling([[0.5]], "x", delay="min(abs(x1), 20)"))


def make_ring(count):
    forward = scipy.sparse.csr_array(np.roll(np.eye(count), 1, axis=0))
    return forward + forward.T


def certify_nodes(model):
    return nd.certify(model, criteria="synchronization")["synchronization"]


@pytest.mark.parametrize("count", [3, 12, 400])
@pytest.mark.parametrize("strength", [1e-8, 1, 1e8])
def test_the_rate_of_a_ring_is_its_second_eigenvalue(count, strength):
    exact = strength * 4 * math.sin(math.pi / count) ** 2
    assert 0.9999 * exact < certify_nodes(nd.couple(INTEGRATOR, make_ring(count), strength)).rate <= exact


@pytest.mark.parametrize(
    "boundary", ["neumann", "periodic", "dirichlet", ("neumann", "dirichlet"), ("periodic", "neumann")]
)
@pytest.mark.parametrize("points", [(5, 4), (1, 2)])
def test_the_rate_of_a_grid_is_its_least_eigenvalue(points, boundary):
    grid = nd.Grid(points, (1, 3), boundary)
    adjacency, boundary_weights = grid.build_adjacency()
    eigenvalues = np.linalg.eigvalsh(np.diag(adjacency.sum(axis=1) + boundary_weights) - adjacency.toarray())
    exact = eigenvalues[0 if boundary_weights.any() else 1]
    assert 0.9999 * exact < certify_nodes(nd.couple(nd.System({"x": 0}), grid)).rate <= exact


@pytest.mark.parametrize("max_dense_nodes", [5, 5000])
def test_pinning_uses_the_least_eigenvalue(monkeypatch, max_dense_nodes):
    monkeypatch.setattr(graph, "MAX_DENSE_NODES", max_dense_nodes)
    ring = make_ring(20)
    exact = np.linalg.eigvalsh(2 * np.eye(20) - ring.toarray() + np.diag(3 * np.eye(20)[0]))[0]
    certificate = certify_nodes(nd.couple(INTEGRATOR, ring, pinned=[0], pin_gain=3, target="leader"))
    assert 0.99 * exact < certificate.rate <= exact
    assert 0 < certify_nodes(nd.couple(INTEGRATOR, ring)).rate <= 4 * math.sin(math.pi / 20) ** 2


def test_a_shift_beyond_the_spectrum_is_not_accepted():
    laplacian = Laplacian(make_ring(6), 1.0, np.zeros(6))  # the eigenvalues are 0, 1, 3 and 4
    assert laplacian.bound_eigenvalue(1.001, is_largest=False) == 0
    assert laplacian.bound_eigenvalue(3.9, is_largest=True) >= 4


def test_delayed_links_on_a_complete_graph():
    """Differences obey e' = -3 e - e(t - 0.5), and the comparison equation has the opposite delayed sign."""
    rate = certify_nodes(nd.couple(INTEGRATOR, 1 - np.eye(4), delay=0.5)).rate
    assert rate == pytest.approx(3 - math.exp(rate / 2), rel=1e-3)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (nd.couple(nd.Network(-1.01), make_ring(6)), "no net decay"),
        (nd.couple(INTEGRATOR, np.kron(np.eye(2), [[0, 1], [1, 0]])), "no net decay"),
        (nd.couple(INTEGRATOR, np.roll(np.eye(4), 1, axis=0)), "undirected"),
        (nd.couple(nd.Network(9, input=1), np.eye(3, k=1) + np.eye(3, k=-1), delay=1), "different degrees"),
        (nd.couple(nd.Network(1), make_ring(4), pinned=[0], pin_gain=9, target=1), "mismatch"),
        (nd.couple(nd.Network(1), make_ring(4), pinned=[0], pin_gain=9, target="sin(t)"), "depends on t"),
        (nd.couple(nd.Network(9, nd.Coupling(nd.Memristive([[1]], [[2]]), "tanh")), make_ring(4)), "mismatch"),
        (nd.couple(SWITCHING_NODE, nd.Switched([make_ring(4), np.zeros((4, 4))], by="r")), "switched modes"),
        (nd.couple(nd.Network(9, noise=1), make_ring(4)), "noise"),
        (nd.couple(STATE_DELAY_NODE, make_ring(4), pinned=[0], pin_gain=1, target=0), "state-dependent delay"),
    ],
)
def test_nodes_outside_the_theorem_get_no_proof(model, reason):
    report = nd.certify(model, criteria=["laplacian", "comparison-componentwise"])
    assert not report.proves("synchronization")
    assert reason in report["laplacian"].statement


def test_a_saved_report_keeps_the_graph(tmp_path):
    model = nd.couple(nd.load_model("two-neuron-chaos"), make_ring(6), strength=8)
    nd.certify(model, criteria="synchronization").save(tmp_path / "report.json")
    report = nd.load_report(tmp_path / "report.json")
    assert report.proves("synchronization") and report.verify(model)
    assert not report.verify(model.replace(strength=7))


def test_the_envelope_takes_the_largest_initial_deviation_of_any_node():
    """On a path, a step profile has the coefficient 4/pi in the slowest eigenvector, so the ends overshoot."""
    model = nd.couple(nd.Network(0), np.eye(8, k=1) + np.eye(8, k=-1))
    certificate, times = certify_nodes(model), np.linspace(0, 20, 11)
    laplacian = np.diag(model.adjacency.sum(axis=1)) - model.adjacency.toarray()
    deviations = np.array([abs(expm(-t * laplacian) @ np.repeat([1, -1], 4)).max() for t in times])
    assert (deviations <= certificate.envelope(times, 1)[:, 0]).all()
    assert 1.2 < (deviations * np.exp(certificate.rate * times)).max() <= certificate.constant


@pytest.mark.parametrize("target", ["leader", 0])
@pytest.mark.parametrize("pinning", [{"pinned": [0], "pin_gain": 0}, {"pinned": [], "pin_gain": 9}])
def test_without_pinning_gains_only_stable_nodes_reach_the_target(pinning, target):
    unstable, stable = (nd.couple(nd.Network(decay), make_ring(4), 5, target=target, **pinning) for decay in (-1, 1))
    assert not certify_nodes(unstable)
    assert certify_nodes(stable).rate == pytest.approx(1)

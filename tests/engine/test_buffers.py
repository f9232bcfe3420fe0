"""Large buffers grow in place and become the result without a copy."""

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.engine import buffers
from neurodyn.engine.workspace import acquire_workspace
from neurodyn.lowering import get_lowered_problem


def make_network(n):
    weights = np.random.default_rng(n).normal(size=(n, n)) * 2 / np.sqrt(n)
    return nd.Network(1, nd.Coupling(weights, "tanh", delay=1), impulses=nd.Impulses(every=40, gain=0.5))


@pytest.mark.parametrize("n", [3, 30, 32])
def test_reallocation_changes_no_result(n, monkeypatch):
    history = np.linspace(-1, 1, n)
    expected = nd.simulate(make_network(n), 200, history, max_step=0.3)
    expected_tail = nd.simulate(make_network(n), 200, history, max_step=0.3, times=[200])
    monkeypatch.setattr(buffers, "LARGE_BUFFER_SIZE", 1000)
    model = make_network(n).replace(names=[f"u{k}" for k in range(n)])  # a new structure, with empty buffers
    solution = nd.simulate(model, 200, history, max_step=0.3)
    nd.simulate(model, 100, -history)  # must not write into the first result
    np.testing.assert_array_equal(nd.simulate(model, 200, history, max_step=0.3, times=[200]).x, expected_tail.x)
    np.testing.assert_array_equal(solution.x, expected.x)
    np.testing.assert_array_equal(solution.dense.coefficients, expected.dense.coefficients)
    np.testing.assert_array_equal(solution(200.0), solution.x[-1])


def test_a_large_result_is_a_view_of_a_buffer_with_few_spare_rows(monkeypatch):
    monkeypatch.setattr(buffers, "LARGE_BUFFER_SIZE", 50_000)
    solution = nd.simulate(make_network(64), 110, np.linspace(-1, 1, 64), max_step=0.05)
    for array in (solution.x, solution.dense.coefficients):
        assert array.nbytes < array.base.nbytes < 1.03 * array.nbytes


@pytest.mark.parametrize("lane_index", [0, 5])
def test_a_workspace_is_not_reused_if_the_history_of_any_lane_cannot_wrap_around(lane_index, monkeypatch):
    monkeypatch.setattr(buffers, "LARGE_BUFFER_SIZE", 10_000)
    problem = get_lowered_problem(make_network(3))
    with acquire_workspace(problem, 8) as workspace:
        workspace.solver.options.history_length = np.inf
        history = workspace.lanes[lane_index].history
        buffers.grow_history(workspace.solver, history, 300)
        assert history.capacity <= history.mask
    assert acquire_workspace(problem, 8) is not workspace

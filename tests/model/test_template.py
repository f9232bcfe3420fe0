"""A model that runs through the template of another gives the result of its own lowering, bit for bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.lowering import problem
from neurodyn.model import template


def make_dense_network(rng, n=11, **arguments):
    a, b = rng.normal(size=(2, n, n)) / np.sqrt(n)
    couplings = [nd.Coupling(a, "tanh"), nd.Coupling(b, "tanh", delay=0.9)]
    return nd.Network(rng.uniform(1, 2, n), couplings, rng.normal(size=n), **arguments)


def make_masked_network(rng, n=70):
    weights = rng.normal(size=(n, n)) * (rng.random((n, n)) < rng.choice([0.02, 0.5])) / np.sqrt(n)
    return nd.Network(1, nd.Coupling(weights, "tanh", delay=1))


def make_network_with_many_delays(rng, n=3):
    weights = rng.normal(size=(n, n)) * (rng.random((n, n)) < 0.7)
    return nd.Network(1, nd.Coupling(weights, "tanh", delay=rng.choice([0.0, 0.5, 1.0], (n, n))))


def make_network_with_two_delays(rng):
    a, b = rng.normal(size=(2, 3, 3))
    return nd.Network(1, [nd.Coupling(a, "tanh", delay=1), nd.Coupling(b, "tanh", delay=rng.choice([1.0, 0.7]))])


def make_controlled_pair(rng):
    return nd.DriveResponse(make_dense_network(rng, 3), nd.LinearControl(-rng.uniform(1, 2)))


CONNECTION_DELAYS = np.linspace(0.5, 1.5, 25).reshape(5, 5)
FACTORIES = {
    "dense": make_dense_network,
    "density": make_masked_network,
    "zeros and delays": make_network_with_many_delays,
    "equal delays": make_network_with_two_delays,
    "orders": lambda rng: make_dense_network(rng, 3, order=rng.choice([0.6, 0.8])),
    "impulses": lambda rng: make_dense_network(rng, 3, impulses=nd.Impulses(every=rng.choice([0.5, 0.7]), gain=0.5)),
    "scales": lambda rng: nd.Network(1, nd.Coupling(np.eye(3), "tanh"), [0, 0, 10.0 ** rng.integers(-90, 1)]),
    "connections": lambda rng: nd.Network(1, nd.Coupling(rng.normal(size=(5, 5)), "tanh", delay=CONNECTION_DELAYS)),
    "events": lambda rng: make_dense_network(rng, 3, events=nd.Event("x2 >= 0.3", set={"x2": 0})),
    "controller": make_controlled_pair,
    "sliding": lambda rng: nd.Network(1, nd.Coupling(-np.diag(rng.uniform(1, 2, 3)), "sign"), rng.uniform(0, 0.5, 3)),
}


def run_model(model):
    return nd.simulate(model, 3, np.linspace(0.5, 0, model.size))


def run_without_templates(models, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(template, "_MAX_STATES", 0)
        return [run_model(model.replace()) for model in models]


@pytest.mark.parametrize("name", FACTORIES)
def test_results_equal_those_of_separate_lowerings(name, monkeypatch):
    rng = np.random.default_rng(1)
    models = [FACTORIES[name](rng) for _ in range(8)]
    expected = run_without_templates(models, monkeypatch)
    for k in [*range(8), 3, 1, 1, 7, 2]:
        solution = run_model(models[k])
        assert solution.model is models[k]
        np.testing.assert_array_equal(solution.x, expected[k].x)
        # The first run in a workspace repeats an evaluation after it has loaded the implicit stepper.
        assert solution.stats | {"evaluations": 0} == expected[k].stats | {"evaluations": 0}


@pytest.mark.parametrize("order", [1, 0.8])
def test_new_weights_decays_and_inputs_are_not_lowered_again(order, monkeypatch):
    rng, lowered_models, lower_model = np.random.default_rng(2), [], problem.lower_model
    monkeypatch.setattr(problem, "lower_model", lambda *pair: lowered_models.append(pair) or lower_model(*pair))
    monkeypatch.setattr(template, "_templates", {})
    for _ in range(6):
        run_model(make_dense_network(rng, 5, order=order))
    assert len(lowered_models) == 2


def test_threads_do_not_share_numbers(monkeypatch):
    rng = np.random.default_rng(3)
    models = [make_dense_network(rng, 6) for _ in range(24)]
    expected = run_without_templates(models, monkeypatch)
    with ThreadPoolExecutor(4) as executor:
        for solution, reference in zip(executor.map(run_model, models * 2), expected * 2, strict=True):
            np.testing.assert_array_equal(solution.x, reference.x)


def test_a_run_inside_a_progress_callback_does_not_change_the_weights_of_the_outer_one(monkeypatch):
    rng = np.random.default_rng(4)
    first, outer, inner = (make_dense_network(rng, 7) for _ in range(3))
    expected = run_without_templates([outer], monkeypatch)[0]
    run_model(first)
    inner_runs = []
    monkeypatch.setattr("neurodyn.engine.host_loop._CALL_SECONDS", 1e-7)
    solution = nd.simulate(outer, 3, np.linspace(0.5, 0, 7), progress=lambda _: inner_runs.append(run_model(inner)))
    assert inner_runs
    np.testing.assert_array_equal(solution.x, expected.x)

"""Networks with a delay for each connection, whose delayed sums the explicit stepper interpolates."""

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.lowering import get_lowered_problem
from neurodyn.lowering.delayed_sums import find_delayed_sums

TIMES = np.linspace(0, 6, 61)


def make_manufactured_network(n, low, high, has_zero_delays=False):
    """A linear network with the solution x_i = sin(t + phases_i) for all t. Returns (network, history, solution)."""
    rng = np.random.default_rng(n)
    weights, delays = rng.normal(size=(n, n)) / np.sqrt(n), rng.uniform(low, high, (n, n))
    delays[np.diag_indices(n)] *= not has_zero_delays
    phases = rng.uniform(0, 6, n)
    forcing = (1 + 1j) * np.exp(1j * phases) - (weights * np.exp(1j * (phases - delays))).sum(axis=1)
    inputs = [f"{abs(each)}*sin(t + {np.angle(each)})" for each in forcing]
    network = nd.Network(1, nd.Coupling(weights, "x", delay=delays), inputs)
    return network, [f"sin(t + {phase})" for phase in phases], np.sin(TIMES[:, None] + phases)


@pytest.mark.parametrize(
    ("n", "low", "high", "has_zero_delays"), [(75, 0.5, 1.5, False), (75, 1e-3, 1, True), (5, 1e-3, 0.1, False)]
)
def test_a_manufactured_solution_is_met_to_tolerance(n, low, high, has_zero_delays):
    network, history, expected = make_manufactured_network(n, low, high, has_zero_delays)
    assert len(find_delayed_sums(get_lowered_problem(network))[0]) == 1
    for tolerance in (1e-5, 1e-10):
        solution = nd.simulate(network, TIMES[-1], history, times=TIMES, rtol=tolerance, atol=tolerance)
        np.testing.assert_allclose(solution.x, expected, rtol=0, atol=3 * tolerance)


def make_receivers(activation, sender_input, sender_count, receiver_count):
    """Integrators that receive the delayed `activation` of equal senders. Returns (network, weights, delays)."""
    rng, n = np.random.default_rng(0), sender_count + receiver_count
    weights, delays = np.zeros((n, n)), rng.uniform(0.5, 4, (n, n))
    block = np.s_[sender_count:, :sender_count]
    weights[block] = rng.normal(size=(receiver_count, sender_count))
    inputs = [sender_input] * sender_count + [0] * receiver_count
    return nd.Network(0, nd.Coupling(weights, activation, delay=delays), inputs), weights[block], delays[block]


@pytest.mark.parametrize(("count", "t_end"), [(5, 6), (72, 0.8)])  # only the smaller one has breakpoints at the jumps
def test_a_jump_at_the_start_arrives_after_each_delay(count, t_end):
    network, weights, delays = make_receivers("tanh", 0, count, count)
    times, start = TIMES[t_end >= TIMES], [1] * count + [0] * count
    solution = nd.simulate(network, t_end, 0, start=start, times=times, rtol=1e-4, atol=1e-4)
    expected = np.tanh(1) * (weights * np.maximum(times[:, None, None] - delays, 0)).sum(axis=2)
    np.testing.assert_allclose(solution.x[:, count:], expected, rtol=1e-3, atol=1e-3)


def test_a_narrow_pulse_of_the_activation_is_not_skipped():
    network, weights, _ = make_receivers("exp(-(1000*x - 1000)^2)", 1, 5, 5)
    solution = nd.simulate(network, 50, 0, times=[50])
    np.testing.assert_allclose(solution.x[0, 5:], weights.sum(axis=1) * np.sqrt(np.pi) / 1000, rtol=1e-5)


@pytest.mark.parametrize("height", [1, 1e-2, 1e-3])
def test_a_pulse_on_one_of_thousands_of_connections_is_not_skipped(height):
    n = 75
    weights, delays = np.zeros((n, n)), np.random.default_rng(0).uniform(25, 35, (n, n))
    weights[2:, 2:] = weights[1, 0] = 1  # all but the first two neurons stay at zero
    inputs = [f"{-200 * height}*(t - 20)*exp(-100*(t - 20)^2)"] + [0] * (n - 1)
    network = nd.Network(0, nd.Coupling(weights, "x", delay=delays), inputs)
    solution = nd.simulate(network, 1000, 0, times=[1000], rtol=1e-6, atol=1e-6)
    assert solution.x[0, 1] == pytest.approx(height * np.sqrt(np.pi) / 10, abs=1e-5)


def test_kinks_of_the_activation_are_resolved():
    network, weights, delays = make_receivers("relu(x - 0.7)", 1, 5, 5)
    expected = (weights * np.maximum(TIMES[:, None, None] - delays - 0.7, 0) ** 2 / 2).sum(axis=2)
    solution = nd.simulate(network, TIMES[-1], 0, times=TIMES, rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(solution.x[:, 5:], expected, rtol=5e-7, atol=5e-7)


def test_two_couplings_and_unequal_gains_agree_with_the_implicit_stepper():
    rng, n = np.random.default_rng(1), 14
    (a, b), (d, e) = rng.normal(size=(2, n, n)) / np.sqrt(n), rng.uniform(0.3, 1, (2, n, n))
    activations = [f"tanh({gain}*x)" for gain in np.linspace(0.5, 2, n)]
    network = nd.Network(1, [nd.Coupling(a, activations, delay=d), nd.Coupling(b, "tanh", delay=e)], "sin(t)")
    assert len(find_delayed_sums(get_lowered_problem(network))[0]) == 2
    history = rng.uniform(-1, 1, n)
    expected = nd.simulate(network, 3, history, times=TIMES / 2, method="implicit", rtol=1e-9, atol=1e-9).x
    np.testing.assert_allclose(nd.simulate(network, 3, history, times=TIMES / 2).x, expected, rtol=0, atol=3e-6)

"""Smooth terms whose layer is thinner than the tolerance, and unit vectors of any norm, against their limits."""

import math

import numpy as np
import pytest

import neurodyn as nd

TRANSITIONS = [
    "tanh(1e12*u)",
    "sat(u/1e-10)",
    "u/(abs(u) + 1e-12)",
    "u/max(abs(u), 1e-11)",
    "u/sqrt(u^2 + 1e-30)",
    "2/(1 + exp(-1e20*u)) - 1",
]


@pytest.mark.parametrize("formula", TRANSITIONS)
def test_a_thin_layer_holds_and_releases_the_state(formula):
    """x reaches 1 at t = 4 - sqrt(8). The term is t/4 until t = 4, and z integrates it."""
    term = f"({formula.replace('u', '(x - 1)')})"
    solution = nd.simulate(nd.System({"x": f"t/4 - {term}", "z": term}), 6, [2, 0], times=[3, 6])
    np.testing.assert_allclose(solution.x, [[1, 1 + 9 / 8], [1.5, 5]], rtol=1e-5)
    assert solution.stats["steps"] < 300


def test_a_delayed_transition_repeats_the_value_that_held_the_state():
    model = nd.System({"x": "0.5*cos(t) - tanh(1e12*(x - 1))", "z": "tanh(1e12*(x(t - 1) - 1))"})
    assert nd.simulate(model, 6, [1, 0])["z"][-1] == pytest.approx(0.5 * math.sin(5), rel=1e-5)


def test_a_steep_activation_slides_in_a_network():
    network = nd.Network(1, nd.Coupling([[-3, 0.5], [0.2, -3]], "tanh(1e13*(x - 1))"), "sin(t)", order=0.8)
    np.testing.assert_allclose(nd.simulate(network, 5, [1.5, 0.5], times=[3, 5]).x, 1, rtol=1e-6)


def test_a_transition_that_is_steep_only_by_its_units_is_resolved():
    """sinh(x/1e-12) decays as exp(-t)."""
    model = nd.System({"x": "-1e-12*tanh(x/1e-12)"})
    expected = 1e-12 * np.arcsinh(math.sinh(3) * np.exp([-5, -60]))
    np.testing.assert_allclose(nd.simulate(model, 60, 3e-12, times=[5, 60])["x"], expected, rtol=1e-5)
    assert nd.lyapunov(model, 60, 0).exponents[0] == pytest.approx(-1, rel=1e-3)


def test_a_kernel_integrates_the_history_of_a_transition_in_small_units():
    model = nd.System({"x": "0", "z": "distributed(exp(-s), tanh(1e9*x))"})
    assert nd.simulate(model, 2, [5e-10, 0])["z"][-1] == pytest.approx(2 * math.tanh(0.5), rel=1e-5)


@pytest.mark.parametrize(
    ("norm", "length"),
    [
        ("abs(u) + abs(v)", 7),
        ("max(abs(u), abs(v))", 4),
        ("sqrt(u^2 + u*v + v^2)", math.sqrt(37)),
        ("sqrt(u^2 + v^2) + 1e-12", 5),
    ],
)
def test_a_unit_vector_releases_the_origin_at_the_boundary_of_its_own_ball(norm, length):
    """The input (3, 4) t/10 has the norm 1 at t = 10/length."""
    norm = norm.replace("u", "(x - 1)").replace("v", "(y + 2)")
    model = nd.System({"x": f"0.3*t - (x - 1)/({norm})", "y": f"0.4*t - (y + 2)/({norm})"})
    t = np.linspace(0, 4, 21)
    expected = np.outer(np.maximum(t - 10 / length, 0) ** 2 / 20, [3, 4]) + np.array([1, -2])
    np.testing.assert_allclose(nd.simulate(model, 4, [1, -2], times=t).x, expected, rtol=1e-5, atol=1e-5)


def test_the_direction_of_an_angle_is_a_unit_vector():
    model = nd.System({"x": "-cos(atan2(y, x))", "y": "-sin(atan2(y, x))"})
    np.testing.assert_allclose(nd.simulate(model, 9, [-3, 4], times=[2.5, 9]).x, [[-1.5, 2], [0, 0]], atol=1e-6)


def test_a_delayed_unit_vector_repeats_the_value_that_held_the_origin():
    """x reaches 0 near t = 1.3. The unit vector is 0.3 cos t - x' throughout, and (1, 0) in the history."""
    norm, delayed_norm = "sqrt(x^2 + y^2)", "sqrt(x(t - 1)^2 + y(t - 1)^2)"
    model = nd.System({"x": f"0.3*cos(t) - x/{norm}", "y": f"-y/{norm}", "z": f"x(t - 1)/{delayed_norm}"})
    assert nd.simulate(model, 10, [1, 0, 0])["z"][-1] == pytest.approx(2 + 0.3 * math.sin(9), rel=1e-5)


@pytest.mark.parametrize("gain", [1e9, 1e14, 1e20])
def test_a_penalty_holds_and_releases_the_state(gain):
    """x is held at 0.5 until t = pi/2, and then touches it once in each period."""
    solution = nd.simulate(nd.System({"x": "cos(t) - gain*relu(x - 0.5)"}, {"gain": gain}), 50, 0)
    assert solution["x"][-1] == pytest.approx(math.sin(50) - 0.5, rel=1e-5)
    assert solution.stats["steps"] < 500


def test_a_penalty_whose_force_touches_zero():
    """On x + y = 1, the difference u = x - y follows u' = 2 - sin t - u, from u = 1."""
    model = nd.System({"x": "2 - x - 1e9*relu(x + y - 1)", "y": "sin(t) - y - 1e9*relu(x + y - 1)"})
    difference = 2 + (math.cos(20) - math.sin(20)) / 2 - 1.5 * math.exp(-20)
    np.testing.assert_allclose(
        nd.simulate(model, 20, [1, 0]).x[-1], [(1 + difference) / 2, (1 - difference) / 2], rtol=1e-5
    )


@pytest.mark.parametrize(("gain", "force"), [(1e8, 2), (1e9, 30), (1e10, 300)])
def test_a_penalty_holds_a_force_beyond_the_range_of_its_variable(gain, force):
    solution = nd.simulate(nd.System({"x": f"{force} - {gain}*relu(x - u)", "u": "cos(t)"}), 7, 0)
    assert solution["x"][-1] == pytest.approx(math.sin(7) + force / gain, rel=1e-6)
    assert solution.stats["steps"] < 500

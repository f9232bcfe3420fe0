"""The collocation stepper with its stages in lanes."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import erfcx, gamma

import neurodyn as nd
from neurodyn.engine import stage_lanes

OREGONATOR = {
    "x": "0.0804*y - 1.6e9*x*y(t - 0.15) + 480*x - 8e7*x^2",
    "y": "-0.0804*y - 1.6e9*x*y(t - 0.15) + 480*x",
}


def test_the_delayed_oregonator_agrees_with_the_method_of_steps():
    def evaluate_rhs(t, state, delayed):
        (x, y), product = state, 1.6e9 * state[0] * delayed(t - 0.15)[1]
        return [0.0804 * y - product + 480 * x - 8e7 * x**2, -0.0804 * y - product + 480 * x]

    def get_history(t):
        return [1e-10, 1e-5]

    delayed = get_history
    for start in 0.15 * np.arange(6):
        options = {"dense_output": True, "args": (delayed,), "rtol": 1e-11, "atol": 1e-22}
        delayed = solve_ivp(evaluate_rhs, (start, start + 0.15), delayed(start), "LSODA", **options).sol
    solution = nd.simulate(nd.System(OREGONATOR), 0.9, [1e-10, 1e-5], method="implicit", rtol=1e-8)
    np.testing.assert_allclose(solution.x[-1], delayed(0.9), rtol=1e-7)


def test_both_forms_of_the_stepper_agree_over_many_relaxation_cycles(monkeypatch):
    def solve_oregonator():
        return nd.simulate(nd.System(OREGONATOR), 100.5, [1e-10, 1e-5], times=np.arange(101), rtol=1e-10)

    solution = solve_oregonator()
    monkeypatch.setattr(stage_lanes, "MAX_STATES", 0)
    np.testing.assert_allclose(solution.x, solve_oregonator().x, rtol=1e-6)
    assert solution.stats["rejected"] < 0.25 * solution.stats["steps"]


@pytest.mark.parametrize("n", [3, 5, stage_lanes.MAX_STATES, stage_lanes.MAX_STATES + 1])
def test_stiff_caputo_networks_with_new_weights_match_their_eigenmodes(n):
    """The later networks reuse the tapes of the first."""
    rng, times = np.random.default_rng(n), np.geomspace(1e-9, 50, 30)
    for _ in range(4):
        basis, rates, start = np.linalg.qr(rng.normal(size=(n, n)))[0], np.geomspace(0.1, 1e4, n), rng.normal(size=n)
        network = nd.Network(0, nd.Coupling(-basis * rates @ basis.T, "x"), order=0.5)
        expected = erfcx(rates * np.sqrt(times)[:, None]) * (start @ basis) @ basis.T
        solution = nd.simulate(network, 50, start, times=times, rtol=1e-8, atol=1e-8)
        np.testing.assert_allclose(solution.x, expected, rtol=0, atol=5e-8)


@pytest.mark.parametrize(
    "order", [0.05, 0.3, 0.6, 0.95]
)  # the integration matrices have real eigenvalues at low orders
def test_a_stiff_caputo_equation_with_a_varying_delay_inside_the_step(order):
    """The solution is x = t, also before t = 0."""
    delay = "0.01 - 0.005*sin(t)"
    formula = f"t^p/c + 1000*(t - x) + 300*(x(t - {delay}) - (t - {delay}))"
    model = nd.System({"x": formula}, params={"p": 1 - order, "c": gamma(2 - order)}, order=order)
    solution = nd.simulate(model, 5, "t", times=[0.1, 1, 5])
    np.testing.assert_allclose(solution["x"], solution.t, rtol=2e-6)


@pytest.mark.parametrize("equilibrium", [0, 1])
def test_rest_on_a_point_of_infinite_slope_takes_few_steps(equilibrium):
    solution = nd.simulate(nd.System({"x": "-cbrt(x - c)"}, params={"c": equilibrium}), 2.5, equilibrium + 1)
    assert solution.x[-1, 0] == pytest.approx(equilibrium, abs=3e-6)
    assert solution.stats["steps"] < 1000


def test_a_state_follows_a_moving_kink_on_its_stiff_side():
    solution = nd.simulate(nd.System({"x": "2 - 1e6*relu(x - sin(t))"}), 7, 0, times=[7])
    assert solution.stats["steps"] < 5000
    assert solution.x[-1, 0] == pytest.approx(np.sin(7) + 1e-6 * (2 - np.cos(7)), rel=1e-7)

"""Pulses and oscillations that the runs at a step and at its half both miss."""

import math

import numpy as np
import pytest

import neurodyn as nd

pytestmark = pytest.mark.filterwarnings("error")

PULSE_AREA = 0.1 * math.sqrt(math.pi)


def simulate_final_state(model, t_end, history, **options):
    return nd.simulate(model, t_end, history, times=[t_end], seed=1, **options).x[0]


@pytest.mark.parametrize(("phase", "frequency", "t_end"), [("t", 50, 100), ("s", 200, 10)])
def test_period_that_divides_the_step(phase, frequency, t_end):
    model = nd.System({"x": f"-x + cos(w*{phase})", "s": 1}, {"w": 2 * math.pi * frequency}, noise={"x": 1e-3})
    assert simulate_final_state(model, t_end, 0, path_rtol=0.05)[0] == pytest.approx(0, abs=3e-3)


def test_gain_whose_period_divides_the_step():
    model = nd.System({"x": 0}, noise="cos(2*pi*50*t)")
    final = nd.ensemble(model, 100, history=0, paths=400, seed=1, path_rtol=0.3).final
    assert np.mean(final**2) == pytest.approx(50, rel=4 * math.sqrt(2 / 400))


@pytest.mark.parametrize(
    ("pulse", "area"),
    [("100*exp(-((s - 3.337)/1e-3)**2)", PULSE_AREA), ("100*step(s - 3.337)*step(3.3383 - s)", 0.13)],
)
def test_pulse_in_a_smooth_state(pulse, area):
    model = nd.System({"s": 1, "y": pulse}, noise={"y": 1e-4})
    assert simulate_final_state(model, 10, [0, 1])[1] == pytest.approx(1 + area, abs=5e-3)


def test_pulse_in_a_later_mode_and_in_an_integral():
    chain = nd.MarkovChain([[-50, 50], [0, 0]], [0, 100])
    model = nd.System(
        {"u": 1, "y": "a*exp(-((distributed(exp(-s), u) - 3.337)/1e-3)**2)"}, {"a": chain}, noise={"y": 1e-4}
    )
    assert simulate_final_state(model, 10, ["t", 1])[1] == pytest.approx(1 + PULSE_AREA, abs=5e-3)


def test_pulse_in_a_state_that_is_otherwise_zero():
    equations = {"s": 1, "y": "-1000*y + 1e5*exp(-((s - 3.337)/1e-3)**2)", "z": "y + u(t - 1)", "u": 0}
    history = {"s": 0, "y": 0, "z": 1, "u": "100*exp(-((t + 0.3337)/1e-3)**2)"}
    final = simulate_final_state(nd.System(equations, noise={"z": 1e-4}), 10, history)
    assert final[2] == pytest.approx(1 + 2 * PULSE_AREA, abs=5e-3)


@pytest.mark.parametrize("delayed_term", ["", "+ 1e-12*y(t - 1)"])
def test_steps_end_at_the_jumps_of_an_input(delayed_term):
    model = nd.System({"y": f"100*(t - floor(t) > 0.3337)*(t - floor(t) < 0.3347) {delayed_term}"}, noise=1e-7)
    assert simulate_final_state(model, 20, 1, step=0.01)[0] == pytest.approx(3, abs=1e-4)


def test_pulse_in_the_history():
    model = nd.System({"x": "x(t - 1)"}, noise=1e-4)
    final = simulate_final_state(model, 1, "1 + 1000*exp(-((t + 0.3337)/1e-4)**2)")
    assert final[0] == pytest.approx(2 + PULSE_AREA, abs=5e-3)


def test_delayed_pulse_from_an_impulse():
    impulses = nd.Impulses([3.322], add={"y": 2000})
    model = nd.System({"x": "y(t - 1)", "y": "-2000*y"}, impulses=impulses, noise={"x": 1e-3})
    assert simulate_final_state(model, 10, 0, path_rtol=0.02)[0] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("condition", "t_end", "expected"),
    [("abs(s - 3.337) < 1e-3", 10, 1), ("s > 3.336 and s < 3.338", 10, 1), ("sin(2*pi*50*t) > 0.5", 100, 5000)],
)
def test_condition_that_is_true_only_between_steps(condition, t_end, expected):
    model = nd.System({"x": 0, "s": 1}, noise={"x": 1e-4}, events=nd.Event(condition, set={"x": "x + 1"}))
    assert simulate_final_state(model, t_end, 0)[0] == pytest.approx(expected, abs=0.01)


def test_negligible_oscillation_needs_no_small_step():
    model = nd.System({"x": "1 - x + a*cos(w*t)"}, {"w": 2e4 * math.pi, "a": 1e-6}, noise=1e-3)
    assert nd.simulate(model, 100, 1, times=[100], seed=1).settings["step"] > 0.01


@pytest.mark.parametrize("member_count", [1, 8])
def test_stratonovich_gain_with_a_delay_below_the_step(member_count):
    """With any positive delay the Stratonovich correction is zero; without one it is x/8."""
    model = nd.System({"x": 0}, {"tau": 1e-6}, noise=nd.Wiener("0.5*x(t - tau)", calculus="stratonovich"))
    delays, options = np.resize([1e-6, 0], member_count), {"seed": 1, "step": 1e-4}
    w = nd.ensemble(nd.System({"w": 0}, noise=1), 2, history=0, paths=member_count, **options).final[:, 0]
    actual = nd.ensemble(model, 2, history=1, params={"tau": delays}, **options).final[:, 0]
    np.testing.assert_allclose(actual, np.exp(0.5 * w - 0.25 * (delays > 0)), rtol=0.02)

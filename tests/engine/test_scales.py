"""No preferred unit of time or state: the default absolute tolerance, and thresholds in other units."""

import math

import numpy as np
import pytest
from scipy.special import erfcx

import neurodyn as nd


@pytest.mark.parametrize("method", ["explicit", "implicit"])
def test_a_state_that_decays_and_grows_again(method):
    """x = exp(40 (cos t - 1)) falls to 2e-35."""
    t = np.linspace(0, 2 * np.pi, 9)
    solution = nd.simulate(nd.System({"x": "-40*sin(t)*x", "y": "cos(t)"}), t[-1], 1, times=t, method=method)
    np.testing.assert_allclose(solution["x"], np.exp(40 * (np.cos(t) - 1)), rtol=1e-5)


def test_each_lane_follows_its_own_amplitude():
    starts = 10.0 ** np.linspace(-40, 40, 21)
    result = nd.ensemble(nd.System({"x": "-40*sin(t)*x"}), 2 * np.pi, starts, times=[np.pi, 2 * np.pi])
    np.testing.assert_allclose(result["x"], np.outer(starts, [math.exp(-80), 1]), rtol=1e-5)


def test_a_decaying_state_keeps_its_sign_and_is_flushed_to_zero():
    solution = nd.simulate(nd.System({"x": "-2*x + 3*abs(x)"}), 1000, -1, times=[30, 1000])
    assert solution["x"][0] == pytest.approx(-math.exp(-150), rel=1e-5, abs=0)
    assert solution["x"][1] == 0


def test_an_explicit_atol_is_used_as_given():
    model = nd.System({"x": "-x"})
    default, absolute = nd.simulate(model, 200, 1), nd.simulate(model, 200, 1, atol=1e-9)
    assert (default.settings["atol"], absolute.settings["atol"]) == (None, 1e-9)
    assert absolute.stats["steps"] < default.stats["steps"] / 4


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_history_kernel_and_order_in_other_units(scale, unit):
    """cos t solves both equations with memory of order 1, and erfcx(sqrt t) the relaxation of order 1/2."""
    params, t, history = {"u": unit}, np.linspace(0, 10, 11), f"{scale}*cos(t/u)"
    delayed = nd.System({"x": "-x(t - u*pi/2)/u"}, params)
    distributed = nd.System({"x": "(x - 2*distributed(exp(-s/u)/u, x))/u"}, params)
    for model in (delayed, distributed):
        solution = nd.simulate(model, 10 * unit, history, times=t * unit)
        np.testing.assert_allclose(solution["x"] / scale, np.cos(t), atol=1e-5)
    relaxation = nd.simulate(nd.System({"x": "-x/sqrt(u)"}, params, order=0.5), 10 * unit, scale, times=t * unit)
    np.testing.assert_allclose(relaxation["x"] / scale, erfcx(np.sqrt(t)), rtol=1e-5)


@pytest.mark.parametrize(
    ("equations", "history"),
    [
        ({"x": "1 - exp(x)"}, 1),
        ({"x": "exp(-x) - exp(x)"}, 1),
        ({"x": "sin(t)^2 + cos(t)^2 - 1 - x"}, 0),
        ({"x": "1 - x - y", "y": "x"}, 0),
    ],
)
def test_rounding_errors_of_cancelling_terms_are_not_resolved(equations, history):
    solution = nd.simulate(nd.System(equations), 200, history)
    assert abs(solution["x"][-1]) < 1e-12
    assert solution.stats["steps"] < 1000


@pytest.mark.parametrize(
    ("formula", "t_end", "expected"),
    [("sqrt(t)", 4, 16 / 3), ("relu(t - 1)^0.3", 2, 1 / 1.3), ("cos(t) - 1e7*relu(x - 0.5)", 50, math.sin(50) - 0.5)],
)
def test_a_state_that_leaves_zero(formula, t_end, expected):
    assert nd.simulate(nd.System({"x": formula}), t_end, 0)["x"][-1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_negative_delay_is_reported_in_any_unit(unit):
    with pytest.raises(nd.CausalityError) as error_info:
        nd.simulate(nd.System({"x": "-x(t - u*(0.5 - sin(t/u)))/u"}, {"u": unit}), 3 * unit, 1)
    assert error_info.value.time / unit == pytest.approx(math.pi / 6, abs=1e-3)


def test_a_time_span_that_floats_cannot_resolve_is_rejected():
    model = nd.System({"x": "-x"})
    with pytest.raises(nd.ModelError, match=r"floats near t0 = 1e\+14"):
        nd.simulate(model, 1e14 + 3, 1, t0=1e14)
    assert nd.simulate(model, 1.7e9 + 3, 1, t0=1.7e9)["x"][-1] == pytest.approx(math.exp(-3), rel=1e-5)


@pytest.mark.parametrize("argument", ["t", "c"])
def test_a_state_that_leaves_zero_on_a_staircase_of_rounding_errors(argument):
    model = nd.System({"x": f"tanh(4*({argument} - 40)) - tanh(4*({argument} - 41))", "c": "1"})
    assert nd.simulate(model, 100, 0)["x"][-1] == pytest.approx(2, rel=1e-5)


@pytest.mark.parametrize(("gain", "other"), [(1, 2e30), (1e-40, 1), (1e-40, 0)])
def test_a_state_that_starts_at_zero_is_accurate_beside_a_far_larger_one(gain, other):
    model = nd.System({"x": "gain*sin(t)*cos(7*t)^2", "y": "0"}, {"gain": gain})
    expected = (1 - math.cos(10)) / 2 + (1 - math.cos(150)) / 60 - (1 - math.cos(130)) / 52
    assert nd.simulate(model, 10, [0, other])["x"][-1] / gain == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("start", [1e8, 1e14])
def test_a_huge_start_does_not_widen_the_band_of_a_surface(start):
    """x' = -1 - x^2 gives x = tan(atan(start) - t), until x = 0."""
    t = np.array([1, 1.5, 1.57, 3])
    solution = nd.simulate(nd.System({"x": "-sign(x)*(1 + x^2)", "y": "sign(x)"}), 3, [start, 0], times=t)
    np.testing.assert_allclose(solution["x"], np.tan(np.maximum(math.atan(start) - t, 0)), rtol=1e-5, atol=1e-6)
    assert solution["y"][-1] == pytest.approx(math.atan(start), rel=1e-5)


def test_implicit_discrete_steps_in_other_units():
    equations = {"x": "-x + u*(20*tanh(y/u) - 30*tanh(x/u) + sin(t))", "y": "-y - u*(25*tanh(x/u) + 10*tanh(y/u))"}
    model = nd.System(equations, {"u": 1}, order=nd.VariableOrder(0.8, h=0.5))
    expected, actual = (nd.simulate(model.with_params(u=u), 20, [u, -u]).x / u for u in (1, 1e-20))
    np.testing.assert_allclose(actual, expected, atol=1e-12)

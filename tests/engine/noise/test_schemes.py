"""Known answers, strong orders, stability and the choice of the step."""

import math

import numpy as np
import pytest

import neurodyn as nd


def assert_within_standard_errors(moments, name, expected, count=4):
    actual, standard_error = getattr(moments, name)[-1], moments.standard_errors[name][-1]
    assert (np.abs(actual - expected) <= count * standard_error).all(), (actual, expected, standard_error)


def compute_moments(model, t_end, history, paths=20_000, **options):
    return nd.ensemble(model, t_end, history=history, paths=paths, seed=1, **options).moments


@pytest.mark.parametrize(("calculus", "exponent"), [("ito", -3.5), ("stratonovich", -3)])
def test_geometric_brownian_motion(calculus, exponent):
    model = nd.System({"x": "-x"}, noise=nd.Wiener("0.5*x", calculus=calculus))
    result = nd.ensemble(model, 2, history=1, paths=10_000, seed=1)
    assert_within_standard_errors(result.moments, "mean_square", math.exp(exponent))
    w = nd.ensemble(nd.System({"w": 0}, noise=1), 2, history=0, paths=10_000, seed=1, step=0.08).final
    expected = np.exp(-2 - 0.25 * (calculus == "ito") + 0.5 * w)
    assert np.linalg.norm(result.final - expected) / np.linalg.norm(expected) < 1.5 * result.path_error < 1.5e-3


def test_stationary_variance_with_delay():
    model = nd.System({"x": "-x - 0.8*x(t - 1)"}, noise=0.5)
    assert_within_standard_errors(compute_moments(model, 12, 0, step=0.02), "variance", 0.1186164)


def test_variance_under_caputo_order():
    model = nd.System({"x": "-x"}, order=0.8, noise=1)
    assert_within_standard_errors(compute_moments(model, 2, 0, step=0.04), "variance", 0.5661617)


@pytest.mark.parametrize("order", [0.55, 0.9])
def test_fractional_integral_of_noise_has_exact_variance(order):
    moments = compute_moments(nd.System({"x": 0}, order=order, noise=1), 1, 0, step=0.1, times=[0.93])
    assert_within_standard_errors(
        moments, "variance", 0.93 ** (2 * order - 1) / (2 * order - 1) / math.gamma(order) ** 2
    )


PLANAR = {"x": "-x + tanh(y)", "y": "-y - 2*tanh(x)"}
DELAYED = {"x": "-x + tanh(y(t - 0.5))", "y": "-y - 2*tanh(x(t - 0.5))"}


@pytest.mark.parametrize(
    ("equations", "noise", "order", "expected"),
    [
        (PLANAR, nd.Wiener(["2*cos(t)", 2], correlation=0.5), 1, 1.5),
        (PLANAR, ["cos(x)", "cos(y)"], 1, 1.5),
        (PLANAR, ["x", "y"], 1, 1.5),
        (PLANAR, nd.Wiener(["cos(y)", "cos(x)"], shared=True), 1, 1.5),
        (PLANAR, nd.Wiener(["cos(x)", "cos(y)"], calculus="stratonovich"), 1, 1),
        (DELAYED, ["cos(x)", "cos(y)"], 1, 1),
        (DELAYED, 0.5, 1, 1),
        (PLANAR, ["cos(y)", "cos(x)"], 1, 0.5),
        (DELAYED, ["cos(x(t - 0.5))", "cos(y(t - 0.5))"], 1, 0.5),
        (PLANAR, ["cos(x)", "cos(y)"], 0.8, 0.3),
    ],
)
def test_strong_order(equations, noise, order, expected):
    model, steps = nd.System(equations, order=order, noise=noise), 0.5 ** np.arange(5, 10)
    x = [nd.ensemble(model, 1, history=0.8, paths=256, seed=1, step=step).final for step in steps]
    differences = np.sqrt((np.diff(x, axis=0) ** 2).mean(axis=(1, 2)))
    assert np.polyfit(np.log(steps[1:]), np.log(differences), 1)[0] == pytest.approx(expected, abs=0.2)


def test_ito_and_stratonovich_forms_agree_for_noncommuting_noise():
    """dx = y o dW1 and dy = x o dW1 + x o dW2 has the Ito drift (x, y)/2."""

    def build_model(equations, calculus):
        terms = [nd.Wiener(["y", "x"], True, calculus), nd.Wiener({"y": "x"}, True, calculus)]
        return nd.System(equations, noise=terms)

    models = build_model({"x": 0, "y": 0}, "stratonovich"), build_model({"x": "x/2", "y": "y/2"}, "ito")
    first, second = (nd.ensemble(model, 0.5, history=1, paths=64, seed=1, step=1e-4).final for model in models)
    assert np.sqrt(np.mean((first - second) ** 2)) < 0.04


@pytest.mark.parametrize("delayed_term", ["", "+ 1e-9*x(t - 1)"])
def test_stiff_decay_has_the_exact_variance_at_a_long_step(delayed_term):
    model = nd.System({"x": f"-k*(x - 1) {delayed_term}"}, {"k": 1e6}, noise=2000)
    moments = compute_moments(model, 1, 5, step=0.1, times=[0.55])
    assert_within_standard_errors(moments, "mean", 1)
    assert_within_standard_errors(moments, "variance", 2)


def test_superlinear_drift_is_subdivided():
    solution = nd.simulate(nd.System({"x": "-x**3"}, noise=1e-6), 1, 1000, seed=1, step=0.01)
    assert solution.stats["rejected"] > 0
    assert solution.x[-1, 0] == pytest.approx(math.sqrt(0.5), rel=0.02)


def test_strong_multiplicative_noise_is_subdivided():
    options = {"paths": 64, "seed": 1, "step": 1}
    w = nd.ensemble(nd.System({"w": 0}, noise=1), 1, history=0, **options).final
    actual = nd.ensemble(nd.System({"x": 0}, noise="3*x"), 1, history=1, **options).final
    np.testing.assert_allclose(actual, np.exp(3 * w - 4.5), rtol=0.2, atol=0.1)


def test_selected_step_resolves_an_early_terminal_event():
    model = nd.System({"v": "2 - v"}, noise=0.01, events=nd.Event("v >= 1", terminal=True))
    assert nd.simulate(model, 1e5, 0, seed=1).t[-1] == pytest.approx(math.log(2), abs=0.03)


def test_stiff_coupling_stays_stable():
    model = nd.System({"x": "-x + 500*tanh(y - x)", "y": "-y + 500*tanh(x - y)"}, noise=1e-6)
    np.testing.assert_allclose(nd.simulate(model, 1, [1, 0], seed=1, step=0.05).x[-1], 0.5 / math.e, atol=0.02)


def test_root_in_a_gain_survives_zero():
    """A Cox-Ingersoll-Ross process that reaches zero."""
    model = nd.System({"x": "0.1 - x"}, noise="sqrt(x)")
    assert_within_standard_errors(compute_moments(model, 1, 0.5, 4000, step=0.002), "mean", 0.1 + 0.4 / math.e)


@pytest.mark.parametrize(
    ("equation", "message"), [("x**2", "blow-up"), ("-3 + 1e-3*log(x)", "NaN"), ("x(t + 0.1*t)", "in the future")]
)
def test_failure_is_reported(equation, message):
    with pytest.raises(nd.SolverError, match=message):
        nd.simulate(nd.System({"x": equation}, noise=0.01), 3, 1, seed=1, step=0.01)


@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_selected_step_meets_the_tolerance_in_any_units(unit):
    model = nd.System({"x": "-x(t - u)/u"}, {"u": unit}, noise="0.3*x/sqrt(u)")
    options = {"history": unit, "paths": 64, "seed": 5}
    result = nd.ensemble(model, 2.5 * unit, **options)
    expected = nd.ensemble(model, 2.5 * unit, step=result.step / 16, **options).final
    assert np.linalg.norm(result.final - expected) / np.linalg.norm(expected) < 1e-3
    assert 256 <= 2.5 * unit / result.step < 20_000


@pytest.mark.parametrize("size", [20, 100])
def test_error_from_fewer_trial_paths_matches_the_closed_form(size):
    """The delayed term is negligible, and selects the scheme of order 1."""
    model = nd.Network(0.5, nd.Coupling(1e-12 * np.eye(size), "tanh", 1), noise="0.5*x")
    options = {"paths": 32, "seed": 2, "times": np.linspace(0, 4, 33)}
    result = nd.ensemble(model, 4, history=1, path_rtol=5e-4, **options)
    w = nd.ensemble(model.replace(decay=0, noise=1), 4, history=0, step=0.08, **options).x
    expected = np.exp(0.5 * w - 0.625 * result.t[:, None])
    error = np.linalg.norm(result.x - expected, axis=(0, 2)) / np.linalg.norm(expected, axis=(0, 2))
    assert 0.2 * result.path_error < error.max() < result.path_error < 5e-4


def test_selected_step_finds_a_narrow_pulse():
    model = nd.System({"x": "1000*exp(-(1000*(t - 3.3333))**2)"}, noise=1e-3)
    assert nd.simulate(model, 10, 0, seed=1, times=[10]).x[0, 0] == pytest.approx(math.sqrt(math.pi), abs=0.02)


def test_selected_step_resolves_a_variance_far_below_the_mean():
    model = nd.System({"x": "-5*(x - c) + 4*(y - c)", "y": "-5*(y - c) + 4*(x - c)"}, {"c": 1e4}, noise=1)
    assert_within_standard_errors(compute_moments(model, 200, 1e4, 2000), "variance", (1 / 2 + 1 / 18) / 2)


def test_selected_step_follows_a_slow_convergence():
    """The phase error of an oscillator grows with time, as under chaos, but it falls with the step."""
    model = nd.System({"x": "y", "y": "-100*x"}, noise={"y": 1e-6})
    with pytest.warns(RuntimeWarning, match="converge slowly"):
        solution = nd.simulate(model, 50, [1, 0], seed=1, times=[50])
    assert solution.x[0, 0] == pytest.approx(math.cos(500), abs=5e-3)


def test_selected_step_resolves_the_difference_of_growing_phases():
    model = nd.System({"a": "100 + sin(b - a)", "b": "100 + sin(a - b)"}, noise=0.3)
    result = nd.ensemble(model, 500, history=0, paths=32, seed=1)
    expected = nd.ensemble(model, 500, history=0, paths=32, seed=1, step=0.01).final
    assert np.sqrt(np.mean(np.diff(result.final - expected) ** 2)) < 2 * math.pi * 1e-3


def test_switch_in_the_drift_has_the_tolerance_of_a_low_order():
    model = nd.System({"x": "-sign(x)"}, noise=1)
    result = nd.ensemble(model, 10, history=0, paths=2000, seed=1)
    assert 1e-3 < result.path_error < 1e-2
    assert_within_standard_errors(result.moments, "variance", 0.5)


def test_sensitive_paths_are_reported():
    model = nd.System({"x": "-x + 6*sin(x(t - 2))"}, noise=0.01)
    with pytest.warns(RuntimeWarning, match="single paths have the relative error"):
        assert nd.simulate(model, 200, 0.5, seed=1, times=[200]).path_error > 0.1
    with pytest.raises(nd.SolverError, match="no step reaches path_rtol"):
        nd.simulate(model, 200, 0.5, seed=1, times=[200], path_rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({}, {"step": 0.1}, "for a model with noise"),
        ({"noise": 1}, {"step": 0}, "step must be"),
        ({"noise": 1}, {"step": 1e-15}, "too small"),
        ({"noise": 1}, {"step": 0.1, "path_rtol": 0.1}, "excludes path_rtol"),
        ({"noise": 1}, {"method": "implicit"}, "without noise"),
        ({"noise": "derivative(x, t - 1)"}, {}, "neutral"),
        ({"noise": nd.Wiener("x", calculus="stratonovich"), "order": 0.8}, {}, "Stratonovich correction"),
    ],
)
def test_invalid_run_is_rejected(arguments, options, message):
    with pytest.raises(nd.ModelError, match=message):
        nd.simulate(nd.System({"x": "-x"}, **arguments), 1, 1, **options)

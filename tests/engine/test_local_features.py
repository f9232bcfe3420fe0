"""Pulses, kinks, branch cuts and domain edges under default settings, against closed forms and quadrature."""

import math

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

import neurodyn as nd
from neurodyn.engine.taylor import cost

PI = math.pi
# A pulse in u of width about w, and its integral over w.
PULSES = {
    "gaussian": ("exp(-(u/w)^2)", math.sqrt(PI)),
    "zero_at_center": ("(u/w)^2*exp(-(u/w)^2)", math.sqrt(PI) / 2),
    "alpha": ("relu(u)/w*exp(-relu(u)/w)", 1),
    "two_sided_alpha": ("abs(u)/w*exp(-abs(u)/w)", 2),
    "sech": ("sech(u/w)^2", 2),
    "tanh_difference": ("tanh(u/w) - tanh(u/w - 3)", 6),
    "lorentzian": ("1/(1 + (u/w)^2)^3", 3 * PI / 8),
    "butterworth": ("1/(1 + (u/w)^12)", PI / 6 / math.sin(PI / 12)),
    "triangle": ("relu(1 - abs(u)/w)", 1),
    "three_ramps": ("sat(u/w) - sat(u/w - 1)", 2),
    "semicircle": ("sqrt(relu(1 - (u/w)^2))", PI / 2),
    "power_of_two": ("2^(-(u/w)^2)", math.sqrt(PI / math.log(2))),
    "thresholded": ("step(sech(u/w) - 0.5)", 2 * math.acosh(2)),
}


def assert_within_tolerance(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def make_pulse_model(formula, **options):
    """x integrates the pulse at c = center, where c = t is a state."""
    rhs = f"({formula.replace('u/', '(c - center)/').replace('(u)', '(c - center)')})/w"
    return nd.System({"x": rhs, "c": "1"}, params={"w": 1.0, "center": 61.7}, **options)


@pytest.mark.parametrize(
    ("argument", "evaluate_argument", "start", "end", "support", "pulse_count"),
    [
        ("sin(c)^15 - 0.9", lambda c: math.sin(c) ** 15 - 0.9, 0, 120 * PI, (1.4, 1.8), 60),
        ("exp(5*sin(c)) - 140", lambda c: math.exp(5 * math.sin(c)) - 140, 0, 120 * PI, (1.4, 1.8), 60),
        ("(1 - c^2)^5 - 0.9", lambda c: (1 - c * c) ** 5 - 0.9, -30, 30, (-0.2, 0.2), 1),
    ],
)
@pytest.mark.parametrize("method", ["auto", "implicit"])
def test_peak_of_a_nonlinear_argument_of_an_inactive_kink_is_integrated(
    argument, evaluate_argument, start, end, support, pulse_count, method, monkeypatch
):
    monkeypatch.setattr(cost, "REPAYING_RUN_COUNT", 1e-30)  # no Taylor steps
    solution = nd.simulate(nd.System({"x": f"relu({argument})", "c": "1"}), end - start, [1, start], method=method)
    area = quad(lambda c: max(evaluate_argument(c), 0), *support, epsabs=1e-11, epsrel=1e-11, limit=200)[0]
    assert_within_tolerance(solution.x[-1, 0], 1 + pulse_count * area)


def test_kink_whose_argument_is_rounding_noise_does_not_shorten_the_steps():
    solution = nd.simulate(nd.System({"x": "1 - x + abs(sin(t)^2 + cos(t)^2 - 1)"}), 10, 0)
    assert solution.stats["steps"] < 100
    assert_within_tolerance(solution.x[-1, 0], 1 - math.exp(-10))


@pytest.mark.parametrize("name", PULSES)
@pytest.mark.parametrize("method", ["auto", "implicit"])
def test_pulse_in_a_state_is_integrated(name, method):
    formula, expected = PULSES[name]
    for width in (0.3, 1e-2, 1e-4):
        solution = nd.simulate(make_pulse_model(formula).with_params(w=width), 100, 0, method=method)
        assert_within_tolerance(solution["x"][-1], expected)
    assert solution.stats["steps"] < 1000  # for the narrowest, which a uniform grid resolves in a million


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_periodic_pulses_in_time_are_integrated_in_any_unit(unit):
    model = nd.System({"x": "exp(-1e4*sin(t/unit)^2)/unit"}, params={"unit": unit})
    expected = 20 * quad(lambda u: math.exp(-1e4 * math.sin(u) ** 2), -0.2, 0.2, epsabs=1e-14)[0]
    assert_within_tolerance(nd.simulate(model, 21 * PI * unit - unit, 0, t0=unit)["x"][-1], expected)


def test_each_neuron_of_a_network_receives_its_own_pulse_train():
    phases = np.linspace(0.3, 2.8, 24)
    network = nd.Network(0, [nd.Coupling(np.zeros((24, 24)))], [f"cos(t - {phase})^4000" for phase in phases])
    assert_within_tolerance(nd.simulate(network, 2 * PI, 0).x[-1], 2 * PI * (math.comb(4000, 2000) / 2**4000))


def test_ensemble_members_have_their_own_pulses():
    parameters = {"center": np.linspace(5, 95, 19), "w": np.geomspace(1e-3, 1, 19)}
    result = nd.ensemble(make_pulse_model("exp(-(u/w)^2)"), 110, history=0, params=parameters, times=[110])
    assert_within_tolerance(result.x[:, -1, 0], math.sqrt(PI))


@pytest.mark.parametrize("name", ["gaussian", "triangle"])
def test_pulse_under_a_caputo_derivative(name):
    formula, _ = PULSES[name]
    pulse = {"gaussian": lambda u: math.exp(-(u**2)), "triangle": lambda u: max(1 - abs(u), 0)}[name]
    integral = quad(lambda u: pulse(u) * (38.3 - 0.01 * u) ** -0.4, -8, 8, points=[-1, 0, 1])[0]
    solution = nd.simulate(make_pulse_model(formula, order=[0.6, 1]).with_params(w=0.01), 100, 0)
    assert_within_tolerance(solution["x"][-1], integral / math.gamma(0.6))


@pytest.mark.parametrize("delay", ["30", "30 + 0.1*t"])
@pytest.mark.parametrize("method", ["auto", "implicit"])
def test_pulse_of_a_computed_delayed_state_is_integrated(delay, method):
    model = nd.System({"x": f"y(t - ({delay}))", "y": "-2e4*(t - 20)*exp(-1e4*(t - 20)^2)"})
    expected = 0.01 * math.sqrt(PI) / (1 if delay == "30" else 0.9)
    solution = nd.simulate(model, 100, [1, 0], method=method, rtol=1e-9, atol=1e-11)
    assert_within_tolerance(solution["x"][-1] - 1, expected)


@pytest.mark.parametrize("method", ["auto", "implicit"])
@pytest.mark.parametrize("level", [0.9, 0.9999])
@pytest.mark.parametrize("signal", ["sin(t)", "y(t - 100)"])
def test_brief_excursions_over_a_kink_are_integrated(signal, level, method):
    model = nd.System({"x": f"relu({signal} - level)", "y": "0"}, params={"level": level})
    expected = 20 * (math.sqrt(1 - level**2) - level * math.acos(level))
    solution = nd.simulate(model, 20 * PI, ["0", "sin(t)"], method=method, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(solution["x"][-1], expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("formula", ["abs(sin(t))", "sqrt(sin(t)^2)", "sqrt(1 - cos(t)^2)", "max(sin(t), -sin(t))"])
def test_equal_formulas_of_a_kink_agree(formula):
    assert_within_tolerance(nd.simulate(nd.System({"x": formula}), 10 * PI, 0)["x"][-1], 20)


@pytest.mark.parametrize("seed", range(4))
def test_saturated_network_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    weights, frequencies, times = rng.normal(size=(5, 5)) / 5, rng.uniform(0.5, 3, 5), np.linspace(0, 10, 101)
    network = nd.Network(1, [nd.Coupling(weights, "sat")], [f"2*sin({w}*t)" for w in frequencies])

    def evaluate_rhs(t, x):
        return weights @ np.clip(x, -1, 1) - x + 2 * np.sin(frequencies * t)

    expected = solve_ivp(evaluate_rhs, (0, 10), np.zeros(5), t_eval=times, rtol=1e-10, atol=1e-11).y.T
    assert np.abs(nd.simulate(network, 10, 0, times=times).x - expected).max() < 2e-6


def test_large_relu_network_does_not_stop_at_every_crossing():
    rng = np.random.default_rng(0)
    inputs = [f"sin({w}*t)" for w in rng.uniform(2, 4, 300)]
    network = nd.Network(1, [nd.Coupling(rng.normal(size=(300, 300)) / 30, "relu")], inputs)
    solution = nd.simulate(network, 10, rng.normal(size=300), rtol=1e-4, atol=1e-4)
    assert solution.stats["steps"] < np.count_nonzero(np.diff(solution.x > 0, axis=0)) / 5


def test_output_times_do_not_change_the_steps():
    model = make_pulse_model("relu(1 - abs(u)/w) + exp(-(u/w - 9)^2)")
    coarse, fine = (nd.simulate(model, 100, 0, times=np.linspace(0, 100, count)) for count in (2, 1001))
    assert (coarse.x[-1] == fine.x[-1]).all()


@pytest.mark.parametrize(
    ("equations", "history", "t_end", "expected"),
    [
        ({"x": "acos(cos(t))"}, 0, 10 * PI, 5 * PI**2),
        ({"x": "sqrt(1 - y^2)", "y": "z", "z": "-y"}, [0, 0, 1], 10 * PI, 20),
        ({"x": "1 + sqrt(1 - sin(t)^2 - cos(t)^2)"}, 0, 10, 10),
        ({"x": "y", "y": "-sqrt(y)"}, [0, 1], 10, 2 / 3),  # y = (1 - t/2)^2 until it is zero
        ({"x": "y^0.3", "y": "-50*y"}, [0, 1], 100, 1 / 15),
        ({"x": "sqrt(1 - t/0.3)"}, 0, 0.1 + 0.2, 0.2),
    ],
)
def test_argument_may_reach_the_edge_of_a_domain(equations, history, t_end, expected):
    actual = nd.simulate(nd.System(equations), t_end, history)
    assert_within_tolerance(actual["x"][-1], expected)


@pytest.mark.parametrize("method", ["auto", "implicit"])
@pytest.mark.parametrize("formula", ["sqrt(y)", "y^0.3", "asin(1 - y)", "acosh(1 + y)", "sqrt(y(t - 1) - 1)"])
def test_exit_from_a_domain_is_an_error_at_its_time(formula, method):
    with pytest.raises(nd.SolverError, match="NaN") as caught:
        nd.simulate(nd.System({"x": formula, "y": "-1"}), 5, ["0", "2 - t"], method=method)
    assert caught.value.time == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("exp(t)/(1 + exp(t))", 1000 - math.log(2)),
        ("exp(t - 10)/(1 + exp(t))", math.exp(-10) * (1000 - math.log(2))),
        ("sinh(t)/cosh(t)", 1000 - math.log(2)),
        ("exp(-t)/(exp(-t) + exp(-2*t))", 1000 - math.log(2)),
        ("exp(t)/(1 + exp(t))^2", 0.5),
        ("exp(t)*exp(-t)", 1000),
        ("log(1 + exp(t))", 5e5 + PI**2 / 12),
        ("2^(2*t)/(1 + 2^(2*t))", 999.5),
    ],
)
def test_parts_of_a_formula_may_overflow(formula, expected):
    assert_within_tolerance(nd.simulate(nd.System({"x": formula}), 1000, 0)["x"][-1], expected)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    "equations", [{"x": "atan2(sin(w*t), cos(w*t))"}, {"x": "atan2(s, c)", "s": "w*c", "c": "-w*s"}]
)
def test_branch_cut_of_atan2_is_located(equations, direction):
    model = nd.System(equations, params={"w": direction})
    solution = nd.simulate(model, 10 * PI + 2, [0, 0, 1][: len(equations)])
    assert_within_tolerance(solution["x"][-1], 2 * direction)


def test_small_angle_of_atan2_keeps_its_relative_accuracy():
    solution = nd.simulate(nd.System({"x": "-atan2(x, y)", "y": "0"}), 30, [1e-8, 1], atol=1e-40)
    assert_within_tolerance(solution["x"][-1], 1e-8 * math.exp(-30))


def test_parts_of_a_history_may_overflow():
    solution = nd.simulate(nd.System({"x": "x(t - 2000)"}), 10, "exp(-t)/(1 + exp(-t))")
    assert_within_tolerance(solution["x"][-1], 10.5)


def test_every_feature_of_a_vectorized_formula_is_monitored_in_lanes():
    """Only the second feature of the first of five equal formulas holds a pulse."""
    centers = [31.7, 200, 300, 400, 500]
    equations = {f"x{k}": f"atan(c{k}*1e-20) + 100*sech((c{k} - {center})*100)^2" for k, center in enumerate(centers)}
    model = nd.System(equations | {f"c{k}": "1" for k in range(5)})
    result = nd.ensemble(model, 100, np.linspace(1, 2, 160).reshape(16, 10), times=[0, 100])
    assert_within_tolerance(np.diff(result["x0"]), 2)


@pytest.mark.parametrize("short_delay_count", [1, 2])
def test_a_delayed_pulse_is_integrated_among_many_delays(short_delay_count):
    delays = [*(0.5 + 0.1 * np.arange(short_delay_count)), *(150 + np.arange(80))]
    idle_terms = " + ".join(f"z(t - {delay})" for delay in delays)
    model = nd.System({"x": "y(t - 30.5)", "y": "-2e4*(t - 20)*exp(-1e4*(t - 20)^2)", "z": idle_terms})
    assert_within_tolerance(nd.simulate(model, 100, [1, 0, 0])["x"][-1], 1 + 0.01 * math.sqrt(PI))


def test_members_at_a_domain_edge_do_not_depend_on_their_order(monkeypatch):
    monkeypatch.setattr(cost, "REPAYING_RUN_COUNT", 1e-30)  # no Taylor steps
    model = nd.System({"u": "v", "v": "-u", "y": "abs(u)^0.3 - y"})
    starts = np.random.default_rng(0).uniform(-1.5, 1.5, (203, 3))
    forward, backward = (nd.ensemble(model, 30, each, threads=1).final for each in (starts, starts[::-1]))
    np.testing.assert_array_equal(backward[::-1], forward)


@pytest.mark.parametrize("variable", ["t", "c"])
@pytest.mark.parametrize(
    "formula", ["1/(u - 1)", "1/abs(u - 1)", "1/cos(pi*u/2)", "abs(u - 1)^-0.9", "gamma(-0.5 - u/2)"]
)
def test_a_run_ends_at_a_pole_that_it_cannot_integrate(formula, variable):
    with pytest.raises(nd.SolverError, match="singularity") as error:
        nd.simulate(nd.System({"x": formula.replace("u", variable), "c": 1}), 2.5, 0)
    assert error.value.time == pytest.approx(1, abs=1e-9)


def test_a_run_passes_an_integrable_pole_and_the_gain_of_prescribed_time_control():
    assert nd.simulate(nd.System({"x": "abs(t - 1)^-0.5"}), 5, 0).x[-1, 0] == pytest.approx(6, rel=1e-6)
    solution = nd.simulate(nd.System({"x": "-where(t < 1, 2/(1 - t), 1)*x"}), 2, 1, times=[0.5, 2])
    assert solution["x"] == pytest.approx([0.25, 0], abs=1e-7)

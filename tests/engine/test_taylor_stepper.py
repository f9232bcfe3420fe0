"""The Taylor stepper against closed forms and SciPy, and the choice between it and the Runge-Kutta stepper."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import neurodyn as nd
from neurodyn.engine.taylor import cost

RNG = np.random.default_rng(5)
A, B = RNG.normal(size=(2, 3, 3)) * 0.8
START = np.array([1.5, -0.7, 0.2])
ACTIVATIONS = {"tanh": np.tanh, "sat": lambda x: np.clip(x, -1, 1), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}


@pytest.fixture
def forced(monkeypatch):
    monkeypatch.setattr(cost, "REPAYING_RUN_COUNT", 1e30)


def solve_reference(evaluate_rhs, start, times, min_delay):
    """The method of steps for x' = evaluate_rhs(t, x, past), where past(t) is the solution at an earlier time."""
    pieces = []

    def evaluate_past(t):
        return start if t <= 0 else pieces[min(int(t / min_delay), len(pieces) - 1)](t)

    for t0 in np.arange(0, times[-1], min_delay):
        options = {"args": (evaluate_past,), "dense_output": True, "rtol": 1e-12, "atol": 1e-12}
        pieces.append(solve_ivp(evaluate_rhs, (t0, t0 + min_delay), evaluate_past(t0), "DOP853", **options).sol)
    return np.array([evaluate_past(t) for t in times])


@pytest.mark.parametrize(
    ("activation", "delay", "evaluate_delay"),
    [
        ("tanh", 0.9, lambda t: 0.9),
        ("tanh", 0.06, lambda t: 0.06),  # shorter than the steps
        ("tanh", "1 + 0.5*sin(t)", lambda t: 1 + 0.5 * np.sin(t)),
        ("sat", 0.9, lambda t: 0.9),
        ("sigmoid", 0.9, lambda t: 0.9),
    ],
)
def test_a_delayed_network_is_within_the_tolerance(forced, activation, delay, evaluate_delay):
    f, times = ACTIVATIONS[activation], np.linspace(0, 8, 41)
    network = nd.Network(1, [nd.Coupling(A, activation), nd.Coupling(B, activation, delay=delay)], "sin(t)")
    solution = nd.simulate(network, 8, START, times=times, rtol=1e-7)

    def evaluate_rhs(t, x, past):
        return -x + A @ f(x) + B @ f(past(t - evaluate_delay(t))) + np.sin(t)

    expected = solve_reference(evaluate_rhs, START, times, min(evaluate_delay(t) for t in times) * 0.99)
    assert solution.stats["taylor_steps"] == solution.stats["steps"]
    np.testing.assert_allclose(solution.x, expected, rtol=0, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize("count", [6, 21])  # several vectors; a loop over vectors, with padding
def test_a_larger_network_follows_new_weights(forced, count):
    times = np.linspace(0, 4, 9)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        (a, b), start = rng.normal(size=(2, count, count)) / count**0.5, rng.normal(size=count)
        network = nd.Network(1, [nd.Coupling(a, "tanh"), nd.Coupling(b, "tanh", delay=1)], "sin(t)")
        solution = nd.simulate(network, 4, start, times=times)

        def evaluate_rhs(t, x, past, a=a, b=b):
            return -x + a @ np.tanh(x) + b @ np.tanh(past(t - 1)) + np.sin(t)

        assert solution.stats["taylor_steps"] == solution.stats["steps"]
        np.testing.assert_allclose(solution.x, solve_reference(evaluate_rhs, start, times, 1), rtol=0, atol=1e-6)


def test_a_brief_excursion_past_a_kink_is_located(forced):
    model = nd.System({"x": "relu(y - 0.9999)", "y": "cos(t)"})
    solution = nd.simulate(model, 20 * np.pi, 0, times=[20 * np.pi], rtol=1e-10)
    assert solution.stats["taylor_steps"] == solution.stats["steps"]
    assert solution.x[-1, 0] == pytest.approx(20 * (np.sqrt(1 - 0.9999**2) - 0.9999 * np.arccos(0.9999)), rel=1e-5)


@pytest.mark.parametrize(
    ("argument", "start", "end", "expected"),
    [
        ("exp(y) - 1", -10, 1, np.e - 2),
        ("1/(1 + y^2) - 0.5", -100, 30, np.pi / 2 - 1),
        ("y^16 - 1", 0, 1.1, (1.1**17 - 1) / 17 - 0.1),  # all terms of the first series are zero
    ],
)
def test_the_argument_of_an_inactive_kink_limits_the_step(forced, argument, start, end, expected):
    model = nd.System({"x": f"relu({argument})", "y": "1"})
    solution = nd.simulate(model, end - start, [1, start], times=[end - start])
    assert 0.5 * solution.stats["steps"] < solution.stats["taylor_steps"] < 50
    assert solution.x[-1, 0] == pytest.approx(1 + expected, rel=1e-7)


def test_a_forcing_that_only_an_inactive_kink_reads_is_resolved(forced):
    model = nd.System({"x": "relu(y + y(t - 1)*cos(t) - 1.99)", "y": "0"})
    solution = nd.simulate(model, 40 * np.pi, 1, times=[40 * np.pi])
    assert solution.stats["taylor_steps"] == solution.stats["steps"]
    expected = 1 + 40 * (np.sqrt(1 - 0.99**2) - 0.99 * np.arccos(0.99))
    assert solution.x[-1, 0] == pytest.approx(expected, rel=1e-6)


def test_a_step_does_not_span_a_pulse_between_two_flat_zeros(forced):
    result = nd.ensemble(nd.System({"x": "sin(t)^16"}), 32 * np.pi, np.ones((16, 1)), times=[32 * np.pi])
    assert result.stats["taylor_steps"] == result.stats["steps"]
    np.testing.assert_allclose(result.final, 1 + 32 * np.pi * math.comb(16, 8) / 2**16, rtol=1e-6)


def test_a_root_that_is_nan_beyond_its_kink_goes_to_the_other_stepper(forced):
    solution = nd.simulate(nd.System({"x": "abs(u)^0.3", "u": "v", "v": "-u"}), 2 * np.pi, [1, 1, 0])
    assert 0 < solution.stats["taylor_steps"] < solution.stats["steps"]
    assert solution.x[-1, 0] == pytest.approx(1 + 2 * np.sqrt(np.pi) * math.gamma(0.65) / math.gamma(1.15), rel=1e-5)


def test_a_pulse_that_the_series_cannot_see_is_resolved(forced):
    model = nd.System({"x": "exp(-((y - 50)/0.01)^2)", "y": "1"})
    solution = nd.simulate(model, 100, [1, 0], times=[100])
    assert solution.stats["taylor_steps"] > 0
    assert solution.x[-1, 0] == pytest.approx(1 + 0.01 * np.sqrt(np.pi), rel=1e-6)


def test_a_singularity_and_stiffness_go_to_the_other_steppers(forced):
    with pytest.raises(nd.SolverError, match="without bound") as failure:
        nd.simulate(nd.System({"x": "x^2"}), 2, 1)
    assert failure.value.solution.t[-1] == pytest.approx(1, abs=1e-5)
    solution = nd.simulate(nd.System({"x": "-1e4*(x - cos(t))"}), 10, 1, times=[10])
    assert solution.stats["taylor_steps"] > 0 and solution.stats["steps"] < 500
    assert solution.x[-1, 0] == pytest.approx((1e8 * np.cos(10) + 1e4 * np.sin(10)) / (1e8 + 1), rel=1e-6)


@pytest.mark.parametrize("eigenvalue", [-8e4 + 5e4j, -5e3 + 1e5j])
def test_stiffness_with_complex_eigenvalues_is_detected(forced, eigenvalue):
    formulas = {"x": "a*(x - sin(t)) - b*y", "y": "b*(x - sin(t)) + a*y"}
    solution = nd.simulate(nd.System(formulas, params={"a": eigenvalue.real, "b": eigenvalue.imag}), 10, 1, times=[10])
    assert solution.stats["taylor_steps"] > 0 and solution.stats["steps"] < 2000
    expected = eigenvalue * (eigenvalue * np.sin(10) + np.cos(10)) / (1 + eigenvalue**2)
    np.testing.assert_allclose(solution.x[-1], [expected.real, expected.imag], rtol=0, atol=1e-6)


def test_a_delay_that_depends_on_the_state_is_declined(forced):
    assert nd.simulate(nd.System({"x": "-x(t - 1 - 0.5*tanh(x))"}), 2, 1).stats["taylor_steps"] == 0


def test_output_times_do_not_change_the_steps(forced):
    network = nd.Network(1, nd.Coupling(3 * A, "tanh"), "sin(t)")
    options = ({"times": [300]}, {"times": np.linspace(0, 300, 77)}, {})
    first, *others = (nd.simulate(network, 300, START, **each) for each in options)
    for other in others:
        assert other.stats["steps"] == first.stats["steps"]
        np.testing.assert_array_equal(other.x[-1], first.x[-1])


def test_only_a_long_run_is_compiled_for_and_the_cache_has_no_effect():
    network = nd.Network(1, nd.Coupling(A, "tanh"), "sin(t)")
    before, long_run, after = (nd.simulate(network, t_end, START, times=[t_end]) for t_end in (20, 5000, 20))
    assert before.stats["taylor_steps"] == after.stats["taylor_steps"] == 0
    assert long_run.stats["taylor_steps"] > 0.99 * long_run.stats["steps"]
    np.testing.assert_array_equal(nd.simulate(network, 5000, START, times=[5000]).x, long_run.x)


@pytest.mark.parametrize("delay", [None, 0.1])
def test_members_do_not_depend_on_threads_or_order(forced, delay):
    couplings = [nd.Coupling(A, "tanh"), *([nd.Coupling(B.T, "sat", delay=delay)] if delay else [])]
    network, starts = nd.Network(1, couplings, "sin(t)"), np.random.default_rng(0).uniform(-3, 3, (37, 3))
    result, order = nd.ensemble(network, 12, starts, times=[5, 12], threads=1), np.random.default_rng(1).permutation(37)
    assert result.stats["taylor_steps"] == result.stats["steps"]
    np.testing.assert_array_equal(nd.ensemble(network, 12, starts[order], times=[5, 12], threads=2).x, result.x[order])
    single = nd.simulate(network, 12, starts[0], times=[5, 12], rtol=1e-10, method="implicit")
    np.testing.assert_allclose(result.x[0], single.x, rtol=0, atol=3e-6)


def test_members_that_need_different_steppers_share_the_lanes(forced):
    model, starts = nd.System({"x": "x^2"}), np.linspace(-1, 1.1, 30)[:, None]
    result, is_finite = nd.ensemble(model, 2, starts, threads=1), starts[:, 0] < 0.5
    assert 0 < result.stats["taylor_steps"] < result.stats["steps"]
    assert (result.ok == is_finite).all()
    np.testing.assert_allclose(result.final[is_finite], (starts / (1 - 2 * starts))[is_finite], rtol=1e-5)
    np.testing.assert_allclose(result.end_times[~is_finite], 1 / starts[~is_finite, 0], rtol=1e-5)
    np.testing.assert_array_equal(nd.ensemble(model, 2, starts[::-1], threads=2).end_times[::-1], result.end_times)


def test_exponents_count_the_steps_that_the_observer_does_not_see(forced):
    weights = np.array([[0.5, -2.0, 0.0], [2.0, 0.5, 0.0], [0.0, 0.0, 0.8]])  # the origin is stable
    spectrum = nd.lyapunov(nd.Network(1, nd.Coupling(weights, "tanh")), 600, START, 3)
    assert spectrum.stats["taylor_steps"] == spectrum.stats["steps"]
    np.testing.assert_allclose(spectrum.exponents, [-0.2, -0.5, -0.5], atol=1e-4)


def test_two_chaotic_copies_that_start_equal_stay_equal(forced):
    lorenz = nd.System({"x": "10*(y - x)", "y": "x*(28 - z) - y", "z": "x*y - 8/3*z"})
    assert not nd.synchronize(lorenz, nd.LinearControl(-0.01), 100, drive=1, response=1).error.any()

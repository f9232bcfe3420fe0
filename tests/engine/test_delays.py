"""Delay equations against closed forms and against a plain method of steps."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import neurodyn as nd

TOLERANCES = [1e-4, 1e-6, 1e-8, 1e-10]
UNIT_DELAY = nd.System({"x": "-x(t - 1)"})


def solve_constant_delay(t):
    return float(sum((-1) ** k * (Fraction(t) - k + 1) ** k / math.factorial(k) for k in range(int(t) + 2)))


def solve_state_dependent(t):
    return t if t <= math.e else math.exp(t / math.e) if t <= math.e**2 else (math.e / (3 - math.log(t))) ** math.e


def solve_pantograph(t):
    """x' = -x(t/2), x(0) = 1, by its power series."""
    return float(sum(Fraction(-t) ** k / math.factorial(k) / 2 ** (k * (k - 1) // 2) for k in range(30)))


def solve_by_method_of_steps(rhs, history, shortest_delay, t_end, max_step=np.inf):
    pieces = []

    def get_delayed(t):
        return history(t) if t <= 0 else pieces[min(int(t / shortest_delay), len(pieces) - 1)](t)

    for start in np.arange(0, t_end, shortest_delay):
        span = (start, start + shortest_delay)
        options = {"rtol": 1e-13, "atol": 1e-13, "dense_output": True, "max_step": max_step}
        pieces.append(solve_ivp(lambda t, x: rhs(t, x, get_delayed), span, get_delayed(start), "DOP853", **options).sol)
    return get_delayed


@pytest.mark.parametrize("method", ["auto", "implicit"])
@pytest.mark.parametrize("tol", TOLERANCES)
@pytest.mark.parametrize(
    ("equation", "t0", "history", "exact"),
    [
        ("-x(t - 1)", 0, 1, solve_constant_delay),
        ("1 - x(exp(1 - 1/t))", 0.1, "log(t)", math.log),
        ("1 - x(exp(1 - 1/t))", 0.1, math.log, math.log),
        ("x*x(log(x))/t", 1, 1, solve_state_dependent),
        ("-x(t/2)", 0, 1, solve_pantograph),
    ],
    ids=["constant", "vanishing", "callable", "state-dependent", "proportional"],
)
def test_known_solutions_within_ten_times_the_tolerance(equation, t0, history, exact, tol, method):
    sol = nd.simulate(nd.System({"x": equation}), 10, history, t0=t0, rtol=tol, atol=tol, method=method)
    times = np.append(np.linspace(t0, 10, 97), sol.t)
    np.testing.assert_allclose(sol(times)[:, 0], [exact(t) for t in times], rtol=10 * tol, atol=10 * tol)


def test_output_times_do_not_change_the_solution():
    ends = [nd.simulate(UNIT_DELAY, 10, 1, times=np.linspace(0, 10, count)).x[-1, 0] for count in (2, 2000)]
    assert ends[0] == ends[1] == nd.simulate(UNIT_DELAY, 10, 1).x[-1, 0] == pytest.approx(10493 / 518400, abs=1e-7)
    pendulum = nd.System({"x": "v", "v": "-sin(x)"})
    few, many = (nd.simulate(pendulum, 10, [1, 0], times=np.linspace(0, 10, count)).x for count in (3, 2001))
    np.testing.assert_array_equal(few, many[::1000])


@pytest.mark.parametrize("delay", [0, 1e-9, 1e-300])
def test_zero_and_tiny_delays_take_few_steps(delay):
    sol = nd.simulate(nd.System({"x": "-x(t - d)"}, {"d": delay}), 1, 1, rtol=1e-10, atol=1e-10)
    assert sol.x[-1, 0] == pytest.approx(math.exp(-1), abs=1e-8)
    assert sol.stats["steps"] < 40


@pytest.mark.parametrize("delay", [1e-3, 0.03, 0.2])
def test_steps_longer_than_the_delay(delay):
    """cos t solves this for every delay."""
    model = nd.System({"x": "-2*x(t - d) + 2*cos(t - d) - sin(t)"}, {"d": delay})
    sol = nd.simulate(model, 50, "cos(t)", rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(sol.x[:, 0], np.cos(sol.t), atol=1e-6)
    assert sol.stats["steps"] < 600


@pytest.mark.parametrize("method", ["explicit", "implicit"])
def test_every_method_approaches_the_logistic_value(method):
    sol = nd.simulate(nd.System({"x": "x*(1 - x(t - 1))"}), 5, 1.2, rtol=1e-12, atol=1e-12, method=method)
    assert sol.x[-1, 0] == pytest.approx(1.029447334466, abs=2e-11)


def test_start_may_differ_from_the_history():
    sol = nd.simulate(UNIT_DELAY, 3, 0, start=1, times=[0, 1, 2, 3])
    np.testing.assert_allclose(sol["x"], [1, 1, 0, -0.5], atol=1e-12)
    assert sol.stats["rejected"] == 0


def test_piecewise_constant_argument():
    """x' = -x(floor(t))/2 halves the state in each unit of time."""
    sol = nd.simulate(nd.System({"x": "-x(floor(t))/2"}), 5, 0, start=1, times=[0.5, 1, 2, 5])
    np.testing.assert_allclose(sol["x"], [0.75, 0.5, 0.25, 1 / 32], rtol=1e-5)


@pytest.mark.parametrize("tol", [1e-5, 1e-8])
@pytest.mark.parametrize("activation", ["tanh", "sat"])
def test_a_delay_per_connection(activation, tol):
    rng = np.random.default_rng(1)
    n, f = 4, {"tanh": np.tanh, "sat": lambda x: np.clip(x, -1, 1)}[activation]
    weights, delays, phase = rng.normal(size=(n, n)), rng.uniform(0.5, 1.5, (n, n)), rng.uniform(0, 6, n)

    def evaluate_rhs(t, x, get_delayed):
        return -x + (weights * f(np.array([[get_delayed(t - d)[j] for j, d in enumerate(row)] for row in delays]))).sum(
            1
        )

    get_delayed = solve_by_method_of_steps(evaluate_rhs, lambda t: 2 * np.cos(t + phase), 0.5, 3)
    net = nd.Network(1, [nd.Coupling(weights, activation, delay=delays)])
    times = np.linspace(0, 3, 31)
    sol = nd.simulate(net, 3, [f"2*cos(t + {p})" for p in phase], times=times, rtol=tol, atol=tol)
    np.testing.assert_allclose(sol.x, [get_delayed(t) for t in times], rtol=10 * tol, atol=10 * tol)


@pytest.mark.parametrize("n", [30, 100])
def test_thousands_of_distinct_delays(n):
    """For t up to twice the shortest delay, x' = sum_j w_ij x_j(t - tau_ij) from history 1 is piecewise quadratic."""
    rng = np.random.default_rng(n)
    weights, delays = rng.normal(size=(n, n)) / np.sqrt(n), rng.uniform(1, 2, (n, n))
    sol = nd.simulate(nd.Network(0, [nd.Coupling(weights, delay=delays)]), 2, 1, rtol=1e-7, atol=1e-7)
    slopes = weights.sum(axis=1)
    np.testing.assert_allclose(sol.x[-1], 1 + 2 * slopes + weights * (2 - delays) ** 2 / 2 @ slopes, atol=1e-6)
    assert sol.stats["steps"] < 3000


@pytest.mark.parametrize(("method", "steps", "order"), [("explicit", (0.25, 0.125), 8), ("implicit", (1, 0.5), 8)])
def test_order_of_convergence_with_a_delay(method, steps, order):
    """With a loose tolerance, max_step sets the step. The dense output of degree 7 limits the order to 8."""
    model = nd.System({"x": "-x(t - 2)/4 + cos(2*t - 4)/4 - 2*sin(2*t)"})
    times = np.linspace(20, 40, 1001)
    runs = [
        nd.simulate(model, 40, "cos(2*t)", times=times, rtol=0, atol=1e-5, max_step=h, method=method) for h in steps
    ]
    errors = [np.abs(run["x"] - np.cos(2 * times)).max() for run in runs]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.3)


@pytest.mark.parametrize("delay", ["0.01", "0.01*(2 + sin(t))", "t/(1 + t)", "1 + 0.5*tanh(x)"])
def test_memory_stays_bounded_on_a_long_run(delay):
    import tracemalloc

    model = nd.System({"x": f"-x - 0.5*x(t - ({delay})) + sin(t)"})
    nd.simulate(model, 10_000, 0.5, times=[1])  # long enough to load every stepper
    tracemalloc.start()
    sol = nd.simulate(model, 40_000, 0.5, times=[40_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sol.stats["steps"] > 20_000
    assert peak < 1_000_000  # the whole history would take 512 bytes a step


def test_dense_output_must_be_requested_and_rejects_times_out_of_range():
    with pytest.raises(nd.ModelError, match="dense=True"):
        nd.simulate(UNIT_DELAY, 2, 1, times=[2])(1.0)
    sol = nd.simulate(UNIT_DELAY, 2, 1, times=[2], dense=True)
    assert sol(0.5) == pytest.approx([0.5])
    with pytest.raises(nd.ModelError, match="from 0 to 2"):
        sol(2.1)


def test_an_empty_horizon_returns_the_start():
    sol = nd.simulate(UNIT_DELAY, 3, 2, t0=3)
    assert (sol.t.tolist(), sol.x.tolist(), sol(3).tolist()) == ([3], [[2]], [2])


@pytest.mark.parametrize("t0", [-7.3, 1e6])
def test_the_time_origin_does_not_matter(t0):
    assert nd.simulate(UNIT_DELAY, t0 + 5, 1, t0=t0).x[-1, 0] == pytest.approx(19 / 120, abs=1e-7)


@pytest.mark.parametrize("order", [1, 0.999999999])
@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("exp(-((t - 61.3)/0.01)^2)", 0.01 * math.sqrt(math.pi)),
        ("max(0, 1 - abs(t - 61.3)/0.01)", 0.01),
        ("tanh(1000*(t - 61.3)) - tanh(1000*(t - 61.32))", 0.04),
        ("(61.3 < t < 61.31)", 0.01),
        ("sin(t)^40000*(t < pi)", math.pi * (math.comb(40000, 20000) / 2**40000)),
    ],
)
def test_a_narrow_pulse_after_a_long_equilibrium_is_resolved(pulse, area, order):
    assert nd.simulate(nd.System({"x": pulse}, order=order), 100, 0).x[-1, 0] == pytest.approx(area, rel=1e-4)


@pytest.mark.parametrize("order", [1, nd.VariableOrder(1, h=0.25)], ids=["continuous", "discrete"])
@pytest.mark.parametrize("time", [1.25, 1.5, 2])
def test_an_impulse_with_a_varying_delay_reads_the_history_but_not_the_future(order, time):
    def simulate_impulse(formula):
        model = nd.System(
            {"x": 1, "y": 0}, order=order, impulses=nd.Impulses([time], add={"y": formula}, memory="keep")
        )
        return nd.simulate(model, 2, ["t", 0], t0=1.25)

    assert simulate_impulse("x(t - 1 - (t > 1))")["y"][-1] == pytest.approx(time - 2, abs=1e-9)
    with pytest.raises(nd.CausalityError):
        simulate_impulse("x(t + sin(t))")

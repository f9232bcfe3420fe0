"""Switching surfaces, sliding and impulses, against closed forms."""

import math

import numpy as np
import pytest
from pymittagleffler import mittag_leffler
from scipy.integrate import quad

import neurodyn as nd


@pytest.mark.parametrize("tol", [1e-4, 1e-7, 1e-10])
def test_switching_on_a_delayed_state(tol):
    sol = nd.simulate(nd.System({"x": "-1 - x + 2*(x(t/2) < 0)"}), 8, 1, times=[1, 3, 8], rtol=tol, atol=tol)
    np.testing.assert_allclose(sol["x"], [2 / math.e - 1, 1 - 6 * math.exp(-3), 66 * math.exp(-8) - 1], atol=10 * tol)


@pytest.mark.parametrize(
    ("rhs", "start", "t_end", "exact"),
    [
        ("-sign(x)", 1, 100, lambda t: np.maximum(1 - t, 0)),
        ("(x < 0) - (x > 0)", -2, 100, lambda t: np.minimum(t - 2, 0)),
        ("-sign(x)^3", 1, 100, lambda t: np.maximum(1 - t, 0)),
        ("-sign(x)*sqrt(abs(x))", 1, 100, lambda t: np.maximum(1 - t / 2, 0) ** 2),
        ("-sign(x) + t/2", 0.5, 5, lambda t: np.where(t < 2, np.maximum(0.5 - t + t**2 / 4, 0), (t - 2) ** 2 / 4)),
        ("-2*sign(x - sin(t))", 0, 30, np.sin),
        ("sign(sin(50*t))", 0, 10, lambda t: np.arccos(np.cos(50 * t)) / 50),
        ("1 if mod(t, 0.1) < 0.05 else -1", 0, 10, lambda t: np.arccos(np.cos(20 * np.pi * t)) / (20 * np.pi)),
        ("floor(t)", 0, 6, lambda t: np.floor(t) * (t - (np.floor(t) + 1) / 2)),
        ("sign(x)", 0, 5, np.zeros_like),
        ("(x(t - 1) > 0) + 2*(x(t - 1) < 0)", 0, 5, np.zeros_like),
        ("sqrt(1 - t) if t < 1 else 0", 0, 3, lambda t: (1 - np.maximum(1 - t, 0) ** 1.5) * 2 / 3),
    ],
)
def test_scalar_filippov_solutions(rhs, start, t_end, exact):
    t = np.linspace(0, t_end, 301)
    sol = nd.simulate(nd.System({"x": rhs}), t_end, start, times=t, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(sol["x"], exact(t), rtol=1e-7, atol=1e-7)
    assert sol.stats["steps"] < 60 + 6 * sol.stats["events"] + 5 * t_end


@pytest.mark.parametrize("depth", [1e-5, 1e-6, 1e-8, 0])
def test_a_brief_crossing_between_samples_is_found(depth):
    model = nd.System({"x": "sin(t) > 1 - depth"}, params={"depth": depth})
    for t_end in np.linspace(60, 62.8, 5):
        sol = nd.simulate(model, t_end, 0)
        assert sol.x[-1, 0] == pytest.approx(20 * math.acos(1 - depth), rel=1e-6)
        assert sol.stats["steps"] < 400


def test_sliding_combines_the_right_hand_sides_of_the_two_regions():
    """On x = 0 the switch is 1/2, so y' is the convex combination 3/4 exp(1) + 1/4 exp(-1), and not exp(1/2)."""
    sol = nd.simulate(nd.System({"x": "0.5 - sign(x)", "y": "exp(sign(2*x))"}), 2, 0)
    assert sol.x[-1] == pytest.approx([0, 1.5 * math.e + 0.5 / math.e])


def test_sliding_on_a_curved_surface():
    model = nd.System({"x": "-y - x*sign(x^2 + y^2 - 1)", "y": "x - y*sign(x^2 + y^2 - 1)"})
    sol = nd.simulate(model, 60, [2, 0], times=np.linspace(0, 60, 200), rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(sol["x"], np.maximum(2 * np.exp(-sol.t), 1) * np.cos(sol.t), atol=1e-7)


def test_sliding_on_several_coupled_surfaces():
    model = nd.System({"x": "-2*sign(x) + sign(y) + 0.3*sin(t)", "y": "-sign(x) - 2*sign(y)", "z": "sign(x)"})
    sol = nd.simulate(model, 10, 0)
    np.testing.assert_allclose(sol.x, np.outer(0.12 * (1 - np.cos(sol.t)), [0, 0, 1]), atol=1e-6)


def test_dependent_surfaces():
    model = nd.System({"x": "-sign(x) - sign(x - y) + 0.5*cos(t)", "y": "-sign(y) + sign(x - y)"})
    sol = nd.simulate(model, 50, [1, -0.5])
    assert np.abs(sol(np.linspace(3, 50, 100))).max() < 1e-8
    assert sol.stats["steps"] < 300


def test_stiff_sliding():
    sol = nd.simulate(nd.System({"x": "-1e6*x + 1e5*y - 2e5*sign(x)", "y": "-1e5*(y - cos(t)) - sin(t)"}), 20, [1, 1])
    np.testing.assert_allclose(sol.x[-1], [0, math.cos(20)], atol=1e-6)
    assert sol.stats["steps"] < 1000


def test_sliding_under_caputo_memory():
    """Before pi/16, x = 4 sqrt(t/pi). Holding x = 1 takes F = (4/pi) asin(sqrt(pi/(16 t))), which is 1 at pi/8."""
    times = [0.1, math.pi / 16, 0.3, math.pi / 8, 1]
    sol = nd.simulate(nd.System({"x": "2 if x < 1 else 1"}, order=0.5), 1, 0, times=times, rtol=1e-8, atol=1e-8)

    def evaluate_rhs(u):
        return min(max(4 / math.pi * math.asin(min(math.sqrt(math.pi / (16 * u)), 1)), 1), 2)

    last = quad(lambda v: 2 * evaluate_rhs(1 - v * v), 0, 1, points=np.sqrt([1 - math.pi / 8, 1 - math.pi / 16]))[0]
    np.testing.assert_allclose(sol["x"], [4 * math.sqrt(0.1 / math.pi), 1, 1, 1, last / math.sqrt(math.pi)], atol=1e-7)


@pytest.mark.parametrize("order", [0.2, 0.7, 0.98])
def test_caputo_relay_reaches_zero_and_stays(order):
    t = np.linspace(0, 30, 301)
    sol = nd.simulate(nd.System({"x": "-sign(x)"}, order=order), 30, 1, times=t)
    np.testing.assert_allclose(sol["x"], np.maximum(1 - t**order / math.gamma(1 + order), 0), atol=5e-6)
    assert sol.stats["steps"] < 1000


@pytest.mark.parametrize("on", ["receiver", "sender"])
def test_a_memristive_neuron_slides_on_its_threshold(on):
    net = nd.Network(1, nd.Coupling(nd.Memristive([[1]], [[-2]], 1, on=on), "sat"), 1)
    sol = nd.simulate(net, 50, 0)
    np.testing.assert_allclose(sol["x1"], np.minimum(sol.t, 1), atol=1e-8)
    assert sol.stats["steps"] < 40


def test_a_start_on_a_repelling_threshold_takes_the_inside_weight_with_a_note():
    sol = nd.simulate(nd.Network(1, nd.Coupling(nd.Memristive([[0]], [[2]], 1), "sat")), 1, 1)
    assert sol.x[-1, 0] == pytest.approx(math.exp(-1))
    assert "not unique" in sol.notes[0]


def test_zeno_behavior_is_reported():
    """The crossings of a guard in t alone accumulate at t = 1, and no state can be held on its surface."""
    with pytest.raises(nd.SolverError, match="Zeno") as error_info:
        nd.simulate(nd.System({"x": "sign(sin(1/(1 - t)))"}), 2, 0)
    assert error_info.value.time == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("times", [None, [2, 3], np.linspace(0, 3, 301)])
def test_delayed_states_use_the_right_limit_at_a_jump(times):
    model = nd.System({"x": "0", "y": "x(t - 1)"}, impulses=nd.Impulses([1], add={"x": 1}))
    sol = nd.simulate(model, 3, 0, times=times, dense=True)
    np.testing.assert_allclose(sol([1 - 1e-9, 1, 2, 3]), [[0, 0], [1, 0], [1, 0], [1, 1]], atol=1e-13)


@pytest.mark.parametrize("schedule", [{"every": 0.04}, {"times": 0.04 * np.arange(1, 1001)}])
def test_no_impulse_is_lost_to_rounding(schedule):
    model = nd.System({"x": "0", "y": "-y(t - 0.3)"}, impulses=nd.Impulses(**schedule, add={"x": 1}))
    times = np.append(np.arange(1001) / 25, 40.02)
    assert nd.simulate(model, 40.02, {"x": 0, "y": 1}, times=times)["x"].tolist() == [*range(1001), 1000]
    assert nd.simulate(model, 0.12, 0).x[-1, 0] == 3


def test_every_step_output_has_both_sides_of_an_impulse():
    sol = nd.simulate(
        nd.System({"x": "0", "y": "0"}, impulses=nd.Impulses([0, 1], to={"x": "y", "y": "2*x"})), 2, [1, 3]
    )
    assert sol.x[sol.t == 0].tolist() == [[1, 3], [3, 2]]
    assert sol.x[sol.t == 1].tolist() == [[3, 2], [2, 6]]


def test_the_two_meanings_of_a_caputo_impulse():
    def compute_relaxation(t):
        return mittag_leffler(complex(-(t**0.6)), 0.6, 1.0).real

    with pytest.raises(nd.ModelError, match="memory='keep'"):
        nd.System({"x": "-x"}, order=0.6, impulses=nd.Impulses([1], add=1))
    expected = {
        "keep": compute_relaxation(3) + compute_relaxation(2),
        "restart": (compute_relaxation(1) + 1) * compute_relaxation(2),
    }
    for memory, value in expected.items():
        model = nd.System({"x": "-x"}, order=0.6, impulses=nd.Impulses([1], add=1, memory=memory))
        sol = nd.simulate(model, 3, 1, rtol=1e-9, atol=1e-9)
        assert sol.x[-1, 0] == pytest.approx(value, abs=1e-8)
        assert memory in sol.notes[0]


@pytest.mark.parametrize("force", [1e-4, 3e-3])
@pytest.mark.parametrize("t_end", [1.7, 2.5, 3])
def test_sliding_ends_where_the_gain_of_the_switch_changes_its_sign(force, t_end):
    """The equivalent control force/cos(t) is outside its range only near pi/2, after which the surface repels."""
    exit_time = np.arccos(force)
    expected = force * (t_end - exit_time) - np.sin(t_end) + np.sin(exit_time)
    solution = nd.simulate(nd.System({"x": f"{force} - cos(t)*sign(x)"}), t_end, 0)
    assert solution.x[-1, 0] == pytest.approx(expected, rel=1e-5)

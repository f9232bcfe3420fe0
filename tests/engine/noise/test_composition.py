"""Noise together with the other terms of a model."""

import math

import numpy as np
import pytest
from scipy.linalg import expm

import neurodyn as nd

WEAK = 1e-9
NETWORK = nd.Network(
    1, [nd.Coupling([[2, -0.1], [-5, 3]], "tanh"), nd.Coupling([[-1.5, -0.1], [-0.2, -2.5]], "tanh", 1)]
)


@pytest.mark.parametrize(
    ("model", "history"),
    [
        (nd.System({"x": "-x(t - 0.7333)"}), "cos(t)"),
        (nd.System({"x": "-x(t - 1 - 0.5*sin(t))"}), "cos(t)"),
        (nd.System({"x": "-x(t/2)"}), 1),
        (nd.System({"x": "-x(t - 1e-4)"}), 1),
        (nd.System({"x": "-x(t - 1 - x**2)"}), lambda t: math.cos(t)),
        (nd.System({"x": "-distributed(exp(-s*s), x)"}), "cos(t)"),
        (nd.System({"x": "-distributed(1, x, 1 + 0.5*sin(t))"}), 1),
        (nd.System({"x": "-sign(x) + 0.5*cos(t)"}), 1),
        (nd.System({"x": "-x(t - 0.5)"}, impulses=nd.Impulses(every=0.7123, gain=-0.8)), 1),
        (nd.System({"x": "-x"}, order=0.7, impulses=nd.Impulses(every=0.7123, add=1, memory="restart")), 1),
        (nd.System({"x": "y", "y": "-x"}, order={"x": 0.7}), 1),
        (nd.System({"x": "2 - x"}, events=nd.Event("x >= 1.5", set={"x": 0})), 0),
        (nd.System({"x": "u(t - 0.2) - x"}, {"u": nd.Signal([-1, 1.234, 4], [0, 2, 1], "previous")}), 0),
        (nd.couple(nd.System({"x": "-x**3"}), [[0, 1], [2, 0]], delay=0.3), [1, -0.5]),
    ],
)
def test_weak_noise_gives_the_deterministic_solution(model, history):
    times = [0.3, 1.1, 2.2, 3]
    expected = nd.simulate(model, 3, history, times=times).x
    actual = nd.simulate(model.replace(noise=WEAK), 3, history, times=times, seed=1, step=5e-4).x
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize(
    "controller",
    [
        nd.AdaptiveControl(2),
        nd.Sampled(nd.LinearControl(-5), period=0.0777),
        nd.Intermittent(nd.LinearControl(-5), period=0.5, width=0.3),
        nd.EventTriggered(nd.LinearControl(-5), when="abs(e - e_held) >= 0.1*abs(e) + 0.05"),
    ],
)
def test_weak_noise_gives_the_deterministic_control(controller):
    options = {"drive": 0.4, "response": -0.5, "times": [0.02, 0.21, 0.55]}
    expected = nd.synchronize(NETWORK, controller, 0.6, **options)
    actual = nd.synchronize(NETWORK, controller, 0.6, noise=WEAK, seed=1, step=2e-5, **options)
    np.testing.assert_allclose(actual.error, expected.error, atol=1e-3)
    np.testing.assert_allclose(actual.control, expected.control, atol=5e-3)
    assert actual.control_energy == pytest.approx(expected.control_energy, rel=2e-3)
    for actual_times, expected_times in zip(actual.event_times, expected.event_times, strict=True):
        np.testing.assert_allclose(actual_times, expected_times, atol=3e-3)


@pytest.mark.parametrize(
    ("noise", "arguments", "variances"),
    [
        (1, {}, [1, 1, 0]),
        (nd.Wiener(1, common=False), {}, [1, 1, 2]),
        (None, {"noise": 2}, [0, 4, 4]),
        (1, {"noise": 2}, [1, 5, 4]),
        (1, {"response_model": nd.System({"x": 0})}, [1, 0, 1]),
        (1, {"response_model": nd.System({"x": "0"}, {"c": 3}, noise="c")}, [1, 9, 4]),
        (1, {"hold": True}, [0, 1, 1]),
    ],
)
def test_noise_on_drive_response_or_both(noise, arguments, variances):
    pair = nd.DriveResponse(nd.System({"x": 0}, noise=noise), **arguments)
    x, y = nd.ensemble(pair, 1, history=0, paths=10_000, seed=1, step=1).final.T
    np.testing.assert_allclose(np.var([x, y, y - x], axis=1), variances, rtol=4 * math.sqrt(2 / 10_000))


def test_mean_square_error_under_noise_on_the_error():
    pair = nd.DriveResponse(nd.System({"x": "-x"}), nd.LinearControl(-1), noise="0.5*e_x")
    moments = nd.ensemble(pair, 1, history=[1, 3], paths=10_000, seed=1, reduce="moments", times=[0.5, 1]).moments
    expected = 4 * np.exp(-3.75 * moments.t)
    assert (np.abs(moments.mean_square_error - expected) < 4 * moments.standard_errors["mean_square_error"]).all()


def test_last_impulse_reads_a_varying_delay():
    def simulate_impulse(value):
        model = nd.System({"x": 1, "y": 0}, noise={"y": WEAK}, impulses=nd.Impulses([2], add={"y": value}))
        return nd.simulate(model, 2, ["t", 0], t0=1.25, seed=1, step=0.01).x[-1, 1]

    assert simulate_impulse("x(t - 1 - (t > 1))") == pytest.approx(0, abs=1e-6)
    with pytest.raises(nd.CausalityError):
        simulate_impulse("x(t + sin(t))")


def test_markov_switching_with_noise():
    generator, drifts, gains = np.array([[-2, 2], [1, -1]]), np.array([0.5, -1]), np.array([0.2, 0.6])
    params = {"a": nd.MarkovChain(generator, drifts), "g": nd.Switched(gains, by="a")}
    result = nd.ensemble(nd.System({"x": "a*x"}, params, noise="g*x"), 2, history=1, paths=10_000, seed=1, step=0.1)
    expected = expm(2 * (generator + np.diag(2 * drifts + gains**2)))[0].sum()
    assert abs(result.moments.mean_square[0, 0] - expected) < 4 * result.moments.standard_errors["mean_square"][0, 0]


def test_first_passage_time():
    """With the drift 1, the mean time to reach 1 is 1. Checks at each step add about 0.58 sigma sqrt(step)."""
    model = nd.System({"x": 1}, noise=0.3, events=nd.Event("x >= 1", terminal=True))
    result = nd.ensemble(model, 10, history=0, paths=2000, seed=1, step=1e-3, times=[0.5, 1, 10])
    assert (result.status == nd.Status.TERMINATED).all()
    assert result.end_times.mean() == pytest.approx(1 + 0.58 * 0.3 * math.sqrt(1e-3), abs=4 * 0.3 / math.sqrt(2000))
    assert result.moments.count.tolist() == [(result.end_times >= t).sum() for t in result.t]


def test_reductions_agree_with_the_stored_path():
    pair = nd.DriveResponse(
        NETWORK.replace(impulses=nd.Impulses([0.555], gain=2)), nd.LinearControl(-40), noise="0.5*e_x1"
    )
    kinds = ["min", "max", "mean", "sync_time"]
    result = nd.ensemble(pair, 3, history=[0.4, 0.6, -1, 1], paths=9, seed=1, step=0.01, reduce=kinds)
    solution = result.member(8)
    t, x = solution.t, solution.x
    last_exceedance = np.flatnonzero(np.abs(x[:, 2:] - x[:, :2]).max(axis=1) > 1e-3)[-1]
    expected = x.min(axis=0), x.max(axis=0), np.trapezoid(x, t, axis=0) / 3, t[last_exceedance + 1]
    for kind, value in zip(kinds, expected, strict=True):
        np.testing.assert_allclose(result.reduced[kind][8], value, atol=1e-10)
    with pytest.raises(nd.ModelError, match="local maxima everywhere"):
        nd.ensemble(pair, 3, history=0, reduce="peaks")


@pytest.mark.parametrize(("activation", "history"), [("tanh(c*x)", "0.5*cos(3*t)"), ("x", 0.5)])
def test_large_network_with_a_delay_for_each_connection(activation, history):
    rng, times = np.random.default_rng(1), [0.0123, 0.5, 2.2345, 3]
    coupling = nd.Coupling(rng.normal(0, 0.2, (35, 35)), activation, rng.uniform(0.03, 0.6, (35, 35)))
    model, gains = nd.Network(1, coupling, params={"c": 1}), [1, 2]
    options = {"params": {"c": gains}, "history": history, "times": times}
    actual = nd.ensemble(model.replace(noise=WEAK), 3, seed=1, step=0.002, **options).x
    np.testing.assert_allclose(actual, nd.ensemble(model, 3, rtol=1e-7, **options).x, atol=2e-5)
